//! From a record to a request.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method};
use leat_core::options::{OptionError, Options};
use leat_core::{Message, Position, Rejection, id, wire};
use leat_expr::{Expression, Value};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use url::{Origin, Url};

use crate::hosts::{http_url, written_origin};
use crate::idempotency::{self, IDEMPOTENCY_KEY};
use crate::options::{BODY_EXPRESSION, HEADERS_EXPRESSION, METHOD_EXPRESSION, URL, URL_EXPRESSION};
use crate::reply::as_payload;

static METHODS: [Method; 7] =
    [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::HEAD, Method::OPTIONS];
/// These describe the transfer. One copied from a record would cut the body short or reach another site on the host.
static CLIENTS_OWN: [HeaderName; 8] = [
    header::ACCEPT_ENCODING,
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::EXPECT,
    header::HOST,
    header::TE,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
];

pub struct Request {
    /// Where its record was read.
    pub record: Option<Position>,
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    /// What an error page must not repeat. The path is among it, since that of a webhook is its password.
    pub fn secrets(&self) -> Vec<&str> {
        // A shorter text could be any word of the page.
        const SHORTEST: usize = 8;
        let credentials = self.headers.iter().filter(|(name, _)| leat_core::secret::is_credential(name.as_str()));
        let values = credentials.filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next());
        values.chain([self.url.path()]).filter(|text| text.len() >= SHORTEST).collect()
    }
}

enum Part<T> {
    Fixed(T),
    Computed(Expression),
}

impl<T: Clone> Part<T> {
    fn of(&self, message: &Message, parse: fn(&str) -> Result<T, String>) -> Result<T, Rejection> {
        match self {
            Self::Fixed(value) => Ok(value.clone()),
            Self::Computed(expression) => parse(&expression.evaluate(message)?.to_text()).map_err(Rejection::new),
        }
    }
}

pub struct RequestMaker {
    /// The consumer group, which all instances of an app share, and no other app has.
    group: String,
    /// Whether the expression writes out the host, so that records give only parts of the path and query.
    is_host_written: bool,
    url: Part<Url>,
    method: Part<Method>,
    body: Option<Expression>,
    headers: Option<Expression>,
}

impl RequestMaker {
    pub fn from_options(given: &Options) -> Result<Self, OptionError> {
        let url = match (given.secret::<String>(&URL)?, given.get(&URL_EXPRESSION)?) {
            (Some(url), None) => Part::Fixed(parse_url(url.expose()).map_err(|message| URL.error(message))?),
            (None, Some(expression)) => Part::Computed(expression),
            (Some(_), Some(_)) => return Err(URL.error("cannot stand beside --url-expression; give one of them")),
            (None, None) => return Err(URL_EXPRESSION.error("is required, unless --url gives a fixed URL")),
        };
        let method = match parse_method(&given.require::<String>(&METHOD_EXPRESSION)?) {
            Ok(method) => Part::Fixed(method),
            Err(_) => Part::Computed(given.require(&METHOD_EXPRESSION)?),
        };
        if matches!(&method, Part::Computed(expression) if expression.is_constant()) {
            method.of(&Message::default(), parse_method).map_err(|error| METHOD_EXPRESSION.error(error))?;
        }
        // The usual message would print the expression, and the credentials in it.
        let headers =
            given.secret::<String>(&HEADERS_EXPRESSION)?.map(|text| Expression::parse(text.expose())).transpose();
        let headers = headers.map_err(|fault| {
            let place = fault.span.start + 1;
            HEADERS_EXPRESSION.error(format!("is not valid at byte {place}; write it as {{'X-Name': 'value'}}"))
        })?;
        let is_host_written =
            matches!(&url, Part::Computed(it) if !it.is_constant() && written_origin(it.source()).is_some());
        let group = given.given("group").unwrap_or_default().trim().to_owned();
        Ok(Self { group, is_host_written, url, method, body: given.get(&BODY_EXPRESSION)?, headers })
    }

    /// The scheme, host and port, if no record has a say in them.
    pub fn fixed_origin(&self) -> Result<Option<Origin>, OptionError> {
        match &self.url {
            Part::Computed(expression) if !expression.is_constant() => Ok(written_origin(expression.source())),
            url => match url.of(&Message::default(), parse_url) {
                Ok(url) => Ok(Some(url.origin())),
                Err(error) => Err(URL_EXPRESSION.error(error)),
            },
        }
    }

    pub fn make(&self, message: &Message) -> Result<Request, Rejection> {
        let mut request = Request {
            record: message.origin.clone(),
            method: self.method.of(message, parse_method)?,
            url: self.url.of(message, if self.is_host_written { parse_url_with_record_parts } else { parse_url })?,
            headers: HeaderMap::new(),
            body: Bytes::new(),
        };
        let computed = self.body.as_ref().map(|body| as_payload(body.evaluate(message)?, message)).transpose()?;
        if let Some(Message { record, .. }) = computed.as_ref().map_or(Some(message), Option::as_ref) {
            let content_type = wire::content_type(&record.headers).unwrap_or(wire::DEFAULT_CONTENT_TYPE.into());
            request.add(header::CONTENT_TYPE, content_type.as_bytes())?;
            request.body = record.value.clone().unwrap_or_default();
        }
        request.add(header::USER_AGENT, concat!("leat/", env!("CARGO_PKG_VERSION")).as_bytes())?;
        request.take_login_from_url()?;
        if let Some(id) = id::of(&message.record) {
            request.add(IDEMPOTENCY_KEY, idempotency::key(&self.group, id).to_string().as_bytes())?;
        }
        for name in ["traceparent", "tracestate"] {
            let trace = message.record.headers.get(name).and_then(|value| HeaderValue::from_bytes(value).ok());
            request.headers.extend(trace.map(|value| (HeaderName::from_static(name), value)));
        }
        if let Some(expression) = &self.headers {
            request.headers.extend(computed_headers(expression, message)?);
        }
        Ok(request)
    }
}

impl Request {
    fn add(&mut self, name: HeaderName, value: &[u8]) -> Result<(), Rejection> {
        add(&mut self.headers, name, value)
    }

    fn take_login_from_url(&mut self) -> Result<(), Rejection> {
        let (user, password) = (self.url.username(), self.url.password());
        if user.is_empty() && password.is_none() {
            return Ok(());
        }
        let login: Vec<u8> = percent_decode_str(&format!("{user}:{}", password.unwrap_or_default())).collect();
        self.add(header::AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(login)).as_bytes())
    }
}

fn add(headers: &mut HeaderMap, name: HeaderName, value: &[u8]) -> Result<(), Rejection> {
    let value = HeaderValue::from_bytes(value)
        .map_err(|_| Rejection::new(format!("the value for the header {name} holds a control character")))?;
    headers.try_append(name, value).map(drop).map_err(|_| Rejection::new("there are too many request headers"))
}

fn computed_headers(expression: &Expression, message: &Message) -> Result<HeaderMap, Rejection> {
    const MAX_HEADERS: usize = 100;
    // The cause quotes the expression, and would carry its credentials into the dead letter.
    let result = expression.evaluate(message).map_err(|_| {
        Rejection::new("--headers-expression failed, and may hold secrets; try it on this record with `leat eval`")
    })?;
    let entries = if result.is_null() { Some(Vec::new()) } else { result.entries()? };
    let entries = entries
        .ok_or_else(|| Rejection::new(format!("--headers-expression gave a {}, not a map", result.type_name())))?;
    let mut headers = HeaderMap::new();
    for (name, value) in entries {
        let name = HeaderName::try_from(&name)
            .map_err(|_| Rejection::new(format!("--headers-expression gave {name:?}, which is not a header name")))?;
        if CLIENTS_OWN.contains(&name) {
            continue;
        }
        for value in value.elements()?.unwrap_or_else(|| vec![value]) {
            match &value {
                Value::Null => {}
                Value::Bytes(bytes) => add(&mut headers, name.clone(), bytes)?,
                other => add(&mut headers, name.clone(), other.to_text().as_bytes())?,
            }
            if headers.len() > MAX_HEADERS {
                return Err(Rejection::new(format!("--headers-expression gave more than {MAX_HEADERS} headers")));
            }
        }
    }
    Ok(headers)
}

fn parse_url(text: &str) -> Result<Url, String> {
    http_url(Url::parse(text))
}

/// A URL parser drops tabs, line breaks, trailing spaces and all that follows a `#`, and resolves `..`. In text from a
/// record, any of these would send the call, with its credentials, to a resource that the record does not name.
fn parse_url_with_record_parts(text: &str) -> Result<Url, String> {
    const ALTERED: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'\\');
    let path = text.split('?').next().unwrap_or_default();
    if path.split('/').any(|segment| matches!(&*Cow::from(percent_decode_str(segment)), b"." | b"..")) {
        return Err("the URL has `.` or `..` as a part of its path".to_owned());
    }
    // The host is left as it is written: it may have letters outside ASCII, which are not percent-encoded there.
    let path_start = text.match_indices(['/', '?']).nth(2).map_or(text.len(), |(index, _)| index);
    let (origin, rest) = text.split_at(path_start);
    parse_url(&format!("{origin}{}", utf8_percent_encode(rest, ALTERED)))
}

fn parse_method(text: &str) -> Result<Method, String> {
    let method = METHODS.iter().find(|method| method.as_str().eq_ignore_ascii_case(text.trim()));
    method.cloned().ok_or_else(|| format!("{text:?} is not GET, POST, PUT, PATCH, DELETE, HEAD or OPTIONS"))
}
