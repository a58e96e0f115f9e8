//! What a record looks like to an expression, and how a value goes back into one.

use std::borrow::Cow;

use bytes::Bytes;
use leat_core::wire::{self, HeaderValue};
use leat_core::{Message, PayloadType, id};
use sha2::{Digest, Sha256};

use crate::error::{Result, excerpt, fail};
use crate::number::Number;
use crate::{EvalError, Value, json};

type Reader = for<'a> fn(&'a Message) -> Option<Value<'a>>;

/// The headers that Spring adds to a record that it reads. One of the same name in the record comes first.
const ADDED_HEADERS: &[(&str, Reader)] = &[
    ("kafka_receivedMessageKey", |message| Some(Value::Bytes(message.record.key.as_deref()?.into()))),
    ("kafka_receivedTopic", |message| Some((*message.origin.as_ref()?.topic).into())),
    ("kafka_receivedPartitionId", |message| Some(message.origin.as_ref()?.partition.into())),
    ("kafka_offset", |message| Some(message.origin.as_ref()?.offset.into())),
    ("kafka_receivedTimestamp", |message| message.origin.as_ref().and(message.record.timestamp).map(Value::Long)),
    ("id", |message| id::of(&message.record).map(Value::from)),
    ("timestamp", |message| message.record.timestamp.map(Value::Long)),
];

pub fn payload(message: &Message) -> Result<Value<'_>> {
    let Some(bytes) = &message.record.value else { return Ok(Value::Null) };
    if message.payload_type == PayloadType::ByContentType && !wire::is_text(&message.record.headers) {
        return Ok(payload_bytes(message));
    }
    let text = utf8(bytes)?;
    let value = match message.payload_type {
        PayloadType::ByContentType => return Ok(text.into()),
        PayloadType::Int => text.parse().ok().map(Value::Int),
        PayloadType::Long => text.parse().ok().map(Value::Long),
        PayloadType::Double => match json::parse(&text.into()) {
            Ok(digits @ Value::Digits(_)) if text.contains(['.', 'e', 'E']) => Some(digits),
            _ => text.parse().ok().map(Value::Double),
        },
    };
    value.map_or_else(|| fail!("the payload {} is not a number", excerpt(text)), Ok)
}

/// It says that a payload which reads as JSON, such as `12345`, is a string. Its value is a digest of that payload, so
/// that it says nothing once a later step has made another.
pub const STRING_HEADER: &str = "leat_string";

fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}

/// The payload as the JSON value that it is, if it is one. Clients send JSON under any content type, but in plain text
/// only an object or array is taken for that.
pub fn payload_as_json(message: &Message) -> Result<Value<'_>> {
    let payload = payload(message)?;
    let Value::Text(text) = &payload else { return Ok(payload) };
    if message.record.headers.get(STRING_HEADER).is_some_and(|noted| noted == digest(text).as_bytes()) {
        return Ok(payload);
    }
    let parsed = json::parse(text).ok().filter(|value| matches!(value, Value::Json(_)) || !is_plain_text(message));
    Ok(parsed.unwrap_or(payload))
}

pub fn payload_bytes(message: &Message) -> Value<'_> {
    message.record.value.as_deref().map_or(Value::Null, |bytes| Value::Bytes(bytes.into()))
}

pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes)
        .map_err(|error| EvalError::new(format!("the text is not valid UTF-8, from byte {} on", error.valid_up_to())))
}

pub fn key(message: &Message) -> Value<'_> {
    let Some(key) = message.record.key.as_deref() else { return Value::Null };
    str::from_utf8(key).map_or(Value::Bytes(key.into()), Value::from)
}

pub fn header<'a>(message: &'a Message, name: &str) -> Option<Value<'a>> {
    if name == wire::CONTENT_TYPE {
        return Some(content_type(message));
    }
    let added = || ADDED_HEADERS.iter().find(|(added, _)| *added == name).and_then(|(_, read)| read(message));
    wire::get(&message.record.headers, name).map(from_header).or_else(added)
}

pub fn all_headers(message: &Message) -> Vec<(Value<'_>, Value<'_>)> {
    let mut all: indexmap::IndexMap<_, _> =
        wire::all(&message.record.headers).into_iter().map(|(name, value)| (name, from_header(value))).collect();
    all.insert(wire::CONTENT_TYPE.into(), content_type(message));
    for (name, value) in ADDED_HEADERS.iter().filter_map(|(name, read)| Some((*name, read(message)?))) {
        all.entry(name.into()).or_insert(value);
    }
    all.into_iter().map(|(name, value)| (name.into(), value)).collect()
}

fn content_type(message: &Message) -> Value<'_> {
    wire::content_type(&message.record.headers).unwrap_or(wire::DEFAULT_CONTENT_TYPE.into()).into()
}

fn from_header(header: HeaderValue<'_>) -> Value<'_> {
    match header {
        HeaderValue::Text(text) => Value::Text(text),
        HeaderValue::Bytes(bytes) => Value::Bytes(bytes),
        HeaderValue::Json { text, class } => match (json::parse(&text), &*class) {
            (Ok(Value::Int(number)), "java.lang.Long") => Value::Long(number.into()),
            (Ok(value), "java.lang.Double") => Number::of(&value).map_or(value, |number| number.to_f64().into()),
            (Ok(value), _) => value,
            (Err(_), _) => Value::Text(text),
        },
    }
}

impl Value<'_> {
    /// This value as a header that Spring reads back with its type. `None` for null.
    pub fn to_header(&self) -> Result<Option<HeaderValue<'_>>> {
        let class = match self {
            Self::Null => return Ok(None),
            Self::Bytes(bytes) => return Ok(Some(HeaderValue::Bytes(Cow::Borrowed(bytes)))),
            Self::Bool(_) => "java.lang.Boolean",
            Self::Int(_) => "java.lang.Integer",
            Self::Long(_) => "java.lang.Long",
            Self::Float(_) => "java.lang.Float",
            Self::Double(_) => "java.lang.Double",
            // Spring does not decode `java.math`, and as a `Double` the digits of a large whole number would be lost.
            Self::Digits(_) => "java.lang.Number",
            Self::Object(_) if self.as_decimal().is_some() => "java.lang.Number",
            list if list.is_list() => "java.util.ArrayList",
            Self::Map(_) | Self::Json(_) | Self::Headers(_) => "java.util.LinkedHashMap",
            _ => return Ok(Some(HeaderValue::Text(self.to_text()))),
        };
        Ok(Some(HeaderValue::Json { text: self.to_json()?.into(), class: class.into() }))
    }

    /// A copy of `message` with this value as its payload, written as Spring would for the message's content type.
    /// `None` for null. The payload itself, or a part of it, is not copied.
    pub fn into_payload_of(self, message: &Message) -> Result<Option<Message>> {
        let payload_type = match &self {
            Self::Null => return Ok(None),
            Self::Message(whole) => return Ok(Some((*whole).clone())),
            Self::Int(_) => PayloadType::Int,
            Self::Long(_) => PayloadType::Long,
            Self::Object(_) if self.as_i64().is_some() && !self.to_text().contains('E') => PayloadType::Long,
            real if matches!(real.type_name(), "Double" | "Float" | "BigDecimal") => PayloadType::Double,
            _ => PayloadType::ByContentType,
        };
        let bytes = match self {
            Self::Text(Cow::Borrowed(text)) => share(message, text.as_bytes()),
            Self::Bytes(Cow::Borrowed(bytes)) => share(message, bytes),
            Self::Text(Cow::Owned(text)) => text.into(),
            Self::Bytes(Cow::Owned(bytes)) => bytes.into(),
            Self::List(_) | Self::Map(_) | Self::Entry(_) | Self::Headers(_) if !is_plain_text(message) => {
                self.to_json()?.into()
            }
            _ => self.to_text().into_owned().into(),
        };
        let mut result = Message { payload_type, ..message.clone() };
        result.record.value = Some(bytes);
        Ok(Some(result))
    }

    /// As [`Self::into_payload_of`], for an element of a list that may be put together again. Text that reads as an
    /// object or array is taken for that, as a row of CSV is, unless it is a string of a JSON array.
    pub fn into_part_of(self, message: &Message, is_of_json_array: bool) -> Result<Option<Message>> {
        let is_string = |parsed: Value<'_>| is_of_json_array || !matches!(parsed, Value::Json(_));
        let noted = match &self {
            Self::Text(text) if is_of_json_array || !text.starts_with(['{', '[']) => {
                json::parse(text).is_ok_and(is_string).then(|| digest(text))
            }
            _ => None,
        };
        let mut part = self.into_payload_of(message)?;
        part.iter_mut().zip(noted).for_each(|(part, noted)| part.record.headers.set(STRING_HEADER, noted.as_bytes()));
        Ok(part)
    }

    /// As [`Self::into_payload_of`], for a value that is made from several records. The content type of one of them
    /// says nothing about it, so where that would not fit, it becomes JSON.
    pub fn into_new_payload_of(self, message: &Message) -> Result<Option<Message>> {
        let fits = match &self {
            Self::Bytes(_) | Self::Message(_) => true,
            value if value.is_list() || value.is_map() => wire::content_type(&message.record.headers).is_none(),
            _ => wire::is_text(&message.record.headers),
        };
        if fits {
            return self.into_payload_of(message);
        }
        let mut as_json = message.clone();
        wire::set(&mut as_json.record.headers, &[(wire::CONTENT_TYPE, HeaderValue::text(wire::DEFAULT_CONTENT_TYPE))]);
        self.into_payload_of(&as_json)
    }
}

fn share(message: &Message, bytes: &[u8]) -> Bytes {
    let part = bytes.as_ptr_range();
    let holds = |whole: &&Bytes| whole.as_ptr_range().start <= part.start && part.end <= whole.as_ptr_range().end;
    message
        .record
        .value
        .as_ref()
        .filter(holds)
        .map_or_else(|| Bytes::copy_from_slice(bytes), |all| all.slice_ref(bytes))
}

fn is_plain_text(message: &Message) -> bool {
    let is_text = |name: Cow<str>| name.trim_start().get(..5).is_some_and(|start| start.eq_ignore_ascii_case("text/"));
    wire::content_type(&message.record.headers).is_some_and(is_text)
}
