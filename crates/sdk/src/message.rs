use bytes::Bytes;
use leat_core::wire::{self, HeaderValue};
use leat_core::{Message, PayloadType, Rejection, without_bom};
use serde::{Deserialize, Serialize};

/// Reads and replaces the parts of a message. With `?`, each error makes the record a dead letter.
pub trait MessageExt {
    /// The key, which a record must have for its state to be found.
    fn key(&self) -> Result<Bytes, Rejection>;

    /// The payload as text. A tombstone has none.
    fn text(&self) -> Result<&str, Rejection>;

    /// The payload as JSON of this type. Avro and Protobuf are JSON here too.
    fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Rejection>;

    /// A header as text, in whichever way Spring or another client has written it.
    fn header(&self, name: &str) -> Option<String>;

    /// Replaces the payload.
    fn set_text(&mut self, text: impl Into<String>);

    /// Replaces the payload, and any content type that is not JSON's.
    fn set_json(&mut self, value: &impl Serialize) -> Result<(), Rejection>;

    /// Sets a header that Spring apps read as text.
    fn set_header(&mut self, name: &str, value: &str);
}

impl MessageExt for Message {
    fn key(&self) -> Result<Bytes, Rejection> {
        let fix = "the record has no key; give it one with --key-expression on the app before, or with --by";
        self.record.key.clone().ok_or_else(|| Rejection::new(fix))
    }

    fn text(&self) -> Result<&str, Rejection> {
        let value = self.record.value.as_deref().ok_or_else(|| Rejection::new("a tombstone has no payload"))?;
        str::from_utf8(value)
            .map(without_bom)
            .map_err(|error| Rejection::new(format!("the payload is not text: {error}")))
    }

    fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Rejection> {
        // The parser's message may quote the record. In double quotes it stays out of the log.
        let unfit = |error: serde_json::Error| {
            format!("the payload is not the JSON that the app takes: {:?}", error.to_string())
        };
        serde_json::from_str(self.text()?).map_err(|error| Rejection::new(unfit(error)))
    }

    fn header(&self, name: &str) -> Option<String> {
        Some(match wire::get(&self.record.headers, name)? {
            HeaderValue::Text(text) | HeaderValue::Json { text, .. } => text.into_owned(),
            HeaderValue::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        })
    }

    fn set_text(&mut self, text: impl Into<String>) {
        (self.record.value, self.payload_type) = (Some(text.into().into()), PayloadType::ByContentType);
    }

    fn set_json(&mut self, value: &impl Serialize) -> Result<(), Rejection> {
        let json = serde_json::to_string(value);
        self.set_text(json.map_err(|error| Rejection::new(format!("the result cannot be written as JSON: {error}")))?);
        if wire::content_type(&self.record.headers).is_some_and(|given| !given.contains("json")) {
            self.set_header(wire::CONTENT_TYPE, wire::DEFAULT_CONTENT_TYPE);
        }
        Ok(())
    }

    fn set_header(&mut self, name: &str, value: &str) {
        wire::set(&mut self.record.headers, &[(name, HeaderValue::text(value))]);
    }
}
