//! From a response to a reply.

use std::borrow::Cow;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use hyper::header::CONTENT_TYPE;
use hyper::{HeaderMap, Response};
use leat_core::options::{OptionError, Options};
use leat_core::wire::{self, HeaderValue};
use leat_core::{Message, PayloadType, Rejection, json};
use leat_expr::{Edit, Expression, Value};
use mime::Mime;

use crate::options::{INTO, REPLY_EXPRESSION, RESPONSE_TYPE};

/// The names that `--reply-expression` can use. `statusCodeValue` is what older Spring calls `statusCode`.
const FIELDS: &[&str] = &["body", "headers", "statusCode", "statusCodeValue", "payload"];

pub struct ReplyMaker {
    /// `None` for the body itself.
    expression: Option<Expression>,
    /// Reads the record's payload, if the expression mentions it.
    payload: Option<Expression>,
    wants_bytes: bool,
    into: Option<Edit>,
}

impl ReplyMaker {
    pub fn from_options(given: &Options) -> Result<Self, OptionError> {
        let text: String = given.require(&REPLY_EXPRESSION)?;
        let expression = (text.trim() != "body").then(|| Expression::parse_on_fields(&text, FIELDS)).transpose();
        let payload = text.contains("payload").then(|| Expression::parse("payload")).transpose();
        let class: String = given.require(&RESPONSE_TYPE)?;
        let wants_bytes = match class.trim().rsplit('.').next().unwrap_or_default().to_ascii_lowercase().as_str() {
            "byte[]" | "[b" => true,
            "string" | "object" | "jsonnode" | "map" | "hashmap" | "linkedhashmap" | "list" | "arraylist" => false,
            _ => return Err(RESPONSE_TYPE.error(format!("{class:?} is not String, byte[], Map or List"))),
        };
        let wrong = |fault| REPLY_EXPRESSION.error(fault);
        let into = given.given(INTO.name).map(Edit::setting).transpose().map_err(|error| INTO.error(error))?;
        Ok(Self { expression: expression.map_err(wrong)?, payload: payload.map_err(wrong)?, wants_bytes, into })
    }

    /// Finds a record that has no room for its reply before the call takes effect.
    pub fn check(&self, input: &Message) -> Result<(), Rejection> {
        let Some(into) = &self.into else { return Ok(()) };
        into.apply_with(input.clone(), &Value::Bool(true))
            .map(drop)
            .map_err(|error| Rejection::new(format!("--into: {error}")))
    }

    /// `None` for null, which is also what an empty body is.
    pub fn make(&self, input: &Message, response: Response<Bytes>) -> Result<Option<Message>, Rejection> {
        let (head, mut body) = response.into_parts();
        let mut reply = Message { payload_type: PayloadType::ByContentType, ..input.clone() };
        if let Some(content_type) = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()) {
            set_content_type(&mut reply, content_type);
            if !self.wants_bytes && !body.is_empty() {
                convert_to_utf8(&mut reply, content_type, &mut body)?;
            }
        }
        // The body of a status that `--ok-on` lets through is about the failure, and must not pass for an answer.
        if self.expression.is_none() && !head.status.is_success() {
            body.clear();
        }
        let bytes = body;
        let body = match str::from_utf8(&bytes) {
            _ if bytes.is_empty() => Value::Null,
            Ok(text) if !self.wants_bytes => Value::Text(text.into()),
            _ => Value::Bytes(Cow::Borrowed(&bytes)),
        };
        let Some(expression) = &self.expression else {
            return match (&self.into, &body) {
                (Some(into), Value::Text(text)) if is_json(text, &head.headers) => {
                    Ok(Some(into.apply_with(input.clone(), &Value::from_json(text)?)?))
                }
                (Some(into), _) => Ok(Some(into.apply_with(input.clone(), &body)?)),
                (None, _) => {
                    reply.record.value = Some(bytes.clone());
                    Ok((!bytes.is_empty()).then_some(reply))
                }
            };
        };
        let (headers, status) = (as_message(&head.headers), Value::Int(head.status.as_u16().into()));
        let fields = [
            ("body", body),
            ("headers", Value::Headers(&headers)),
            ("statusCode", status.clone()),
            ("statusCodeValue", status),
            ("payload", self.payload.as_ref().map_or(Ok(Value::Null), |payload| payload.evaluate(input))?),
        ];
        let root = Value::map(fields.map(|(name, value)| (name.to_owned(), value)));
        let value = expression.evaluate_on(root, input)?;
        match &self.into {
            Some(into) => Ok(Some(into.apply_with(input.clone(), &value)?)),
            None => as_payload(value, &reply),
        }
    }
}

/// Services send JSON under any content type. A bare `007` or `true` is text unless they say otherwise.
fn is_json(body: &str, headers: &HeaderMap) -> bool {
    let says_so = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).is_some_and(|it| it.contains("json"));
    says_so || json::read_value(body).is_some_and(|json| json.starts_with(['{', '[']))
}

/// A copy of `message` that carries `value`. A map or list is JSON, whatever the message was.
pub fn as_payload(value: Value<'_>, message: &Message) -> Result<Option<Message>, Rejection> {
    let is_json = wire::content_type(&message.record.headers).is_none_or(|name| name.contains("json"));
    if is_json || !matches!(value.type_name(), "Map" | "List") {
        return Ok(value.into_payload_of(message)?);
    }
    let mut message = message.clone();
    set_content_type(&mut message, wire::DEFAULT_CONTENT_TYPE);
    Ok(value.into_payload_of(&message)?)
}

fn set_content_type(message: &mut Message, content_type: &str) {
    let headers = &mut message.record.headers;
    // These describe the former payload. Spring prefers the first, and readers of CloudEvents use the second.
    headers.retain(|header| header.name != b"originalContentType" && header.name != b"content-type");
    wire::set(headers, &[(wire::CONTENT_TYPE, HeaderValue::text(content_type))]);
}

/// Later apps read all text as UTF-8.
fn convert_to_utf8(reply: &mut Message, content_type: &str, body: &mut Bytes) -> Result<(), Rejection> {
    let Ok(mime) = content_type.parse::<Mime>() else { return Ok(()) };
    let charset = mime.get_param(mime::CHARSET).and_then(|label| Encoding::for_label(label.as_str().as_bytes()));
    if let Some(charset) = charset.filter(|&charset| charset != UTF_8 && wire::is_text(&reply.record.headers)) {
        let (text, _, is_malformed) = charset.decode(body);
        if is_malformed {
            return Err(Rejection::new(format!("the response is not valid {}", charset.name())));
        }
        *body = text.into_owned().into();
        set_content_type(reply, &format!("{};charset=UTF-8", mime.essence_str()));
    }
    Ok(())
}

/// A message's headers are found in any letter case, as Spring's HTTP headers are. Each is a list, as there.
fn as_message(headers: &HeaderMap) -> Message {
    let list = |name| HeaderValue::texts(headers.get_all(name).iter().map(|value| value.as_bytes()));
    let mut values: Vec<_> = headers.keys().map(|name| (name.as_str(), list(name))).collect();
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    values.extend(content_type.map(|text| (wire::CONTENT_TYPE, HeaderValue::text(text))));
    let mut message = Message::default();
    wire::set(&mut message.record.headers, &values);
    message
}
