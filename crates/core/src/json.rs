//! Reads JSON a level at a time, borrowing its text. Numbers stay text, so they keep every digit.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::without_bom;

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

/// The text of a well-formed JSON string, which is given with its quotes.
pub fn read_string(json: &str) -> Result<Cow<'_, str>, &'static str> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if !text.contains('\\') => Ok(text.into()),
        _ => serde_json::from_str(json).map(Cow::Owned).map_err(|_| "the string has half of a UTF-16 surrogate pair"),
    }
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
