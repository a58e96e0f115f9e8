//! From a response to a reply.

use std::borrow::Cow;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use hyper::header::CONTENT_TYPE;
use hyper::{HeaderMap, Response};
use leat_core::options::{OptionError, Options};
use leat_core::wire::{self, HeaderValue};
use leat_core::{Message, PayloadType, Rejection};
use leat_expr::{Expression, Value};
use mime::Mime;

use crate::options::{REPLY_EXPRESSION, RESPONSE_TYPE};

/// The names that `--reply-expression` can use. `statusCodeValue` is what older Spring calls `statusCode`.
const FIELDS: &[&str] = &["body", "headers", "statusCode", "statusCodeValue", "payload"];

pub struct ReplyMaker {
    /// `None` for the body itself.
    expression: Option<Expression>,
    /// Reads the record's payload, if the expression mentions it.
    payload: Option<Expression>,
    wants_bytes: bool,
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
        Ok(Self { expression: expression.map_err(wrong)?, payload: payload.map_err(wrong)?, wants_bytes })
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
        let Some(expression) = &self.expression else {
            reply.record.value = Some(body.clone());
            return Ok((!body.is_empty()).then_some(reply));
        };
        let body = match str::from_utf8(&body) {
            _ if body.is_empty() => Value::Null,
            Ok(text) if !self.wants_bytes => Value::Text(text.into()),
            _ => Value::Bytes(Cow::Borrowed(&body)),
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
        as_payload(expression.evaluate_on(root, input)?, &reply)
    }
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
