//! Reads the top of a JSON document in one pass, borrowing its text. Numbers stay text, so they keep every digit.

use std::borrow::Cow;
use std::fmt;

use leat_core::without_bom;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// A value on its way to a column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Datum<'a> {
    Null,
    Bool(bool),
    Number(Cow<'a, str>),
    Text(Cow<'a, str>),
    /// The text of an object or array.
    Json(Cow<'a, str>),
    /// A payload or key, which is whatever its column takes it for.
    Bytes(Cow<'a, [u8]>),
}

impl<'a> Datum<'a> {
    /// `json` must be one well-formed value with no space around it.
    pub fn from_json(json: &'a str) -> Result<Self, String> {
        Ok(match json.as_bytes().first() {
            Some(b'"') if !json.contains('\\') => Self::Text(json[1..json.len() - 1].into()),
            Some(b'"') => {
                let text = serde_json::from_str::<String>(json);
                Self::Text(text.map_err(|_| "the string has half of a UTF-16 surrogate pair")?.into())
            }
            Some(b'{' | b'[') => Self::Json(json.into()),
            Some(b't') => Self::Bool(true),
            Some(b'f') => Self::Bool(false),
            Some(b'n') | None => Self::Null,
            Some(_) => Self::Number(json.into()),
        })
    }

    pub fn into_owned(self) -> Datum<'static> {
        match self {
            Self::Null => Datum::Null,
            Self::Bool(value) => Datum::Bool(value),
            Self::Number(text) => Datum::Number(text.into_owned().into()),
            Self::Text(text) => Datum::Text(text.into_owned().into()),
            Self::Json(text) => Datum::Json(text.into_owned().into()),
            Self::Bytes(bytes) => Datum::Bytes(bytes.into_owned().into()),
        }
    }
}

/// A name, and the JSON text of its value.
pub type Field<'a> = (Cow<'a, str>, &'a str);

/// Replaces `fields` with those of the object in `document`.
pub fn read_object<'a>(document: &'a [u8], fields: &mut Vec<Field<'a>>) -> Result<(), String> {
    fields.clear();
    let text = without_bom(str::from_utf8(document).map_err(|_| "it is not UTF-8")?);
    if !text.trim_ascii_start().starts_with('{') {
        return Err("it does not start with {".into());
    }
    let mut reader = serde_json::Deserializer::from_str(text);
    reader.deserialize_map(Fields(fields)).and_then(|()| reader.end()).map_err(|error| error.to_string())
}

/// The JSON text of each element of an array.
pub fn read_array(json: &str) -> Option<Vec<&str>> {
    Some(serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().map(RawValue::get).collect())
}

/// The one JSON value that `text` holds, without the space around it.
pub fn read_value(text: &str) -> Option<&str> {
    serde_json::from_str::<&RawValue>(without_bom(text)).ok().map(RawValue::get)
}

struct Fields<'a, 'f>(&'f mut Vec<Field<'a>>);

impl<'a> Visitor<'a> for Fields<'a, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        while let Some((Name(name), value)) = map.next_entry::<Name<'a>, &'a RawValue>()? {
            self.0.push((name, value.get()));
        }
        Ok(())
    }
}
