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
    scan_object(text, |name, value| fields.push((name, value))).map_err(|error| error.to_string())
}

/// Checks the text of an object, and hands over each field's name and the JSON text of its value.
pub fn scan_object<'a>(text: &'a str, field: impl FnMut(Cow<'a, str>, &'a str)) -> serde_json::Result<()> {
    let mut reader = serde_json::Deserializer::from_str(text);
    reader.deserialize_map(Fields(field)).and_then(|()| reader.end())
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

struct Fields<F>(F);

impl<'a, F: FnMut(Cow<'a, str>, &'a str)> Visitor<'a> for Fields<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<(), M::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        while let Some((Name(name), value)) = map.next_entry::<Name<'a>, &'a RawValue>()? {
            (self.0)(name, value.get());
        }
        Ok(())
    }
}
