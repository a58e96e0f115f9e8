use std::borrow::Cow;

use leat_core::json;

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
            Some(b'"') => Self::Text(json::read_string(json)?),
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
