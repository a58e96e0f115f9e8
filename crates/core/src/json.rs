//! Reads JSON a level at a time, borrowing its text. Numbers stay text, so they keep every digit.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Deserialize;
use serde::de::{Error as _, IgnoredAny};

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
pub fn scan_object<'a>(text: &'a str, mut field: impl FnMut(Cow<'a, str>, &'a str)) -> serde_json::Result<()> {
    #[derive(Deserialize)]
    struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

    let scanned = Cursor(text).whole_list(b'{', b'}', |cursor| {
        let (Name(name), _) = cursor.take()?;
        cursor.skip(b':')?;
        cursor.value().map(|value| field(name, value))
    });
    // Only a reading of the whole text can say where its fault is.
    let fault = || serde_json::from_str::<HashMap<String, IgnoredAny>>(text).err();
    scanned.ok_or_else(|| fault().unwrap_or_else(|| serde_json::Error::custom("it is not an object")))
}

/// The text of an object with these fields.
pub fn object<'a>(fields: impl IntoIterator<Item = &'a Field<'a>>) -> String {
    let fields = fields.into_iter().map(|(name, json)| format!("{}:{json}", serde_json::Value::from(&**name)));
    format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
}

/// The JSON text of each element of an array.
pub fn read_array(json: &str) -> Option<Vec<&str>> {
    let mut elements = Vec::new();
    Cursor(json).whole_list(b'[', b']', |cursor| cursor.value().map(|value| elements.push(value)))?;
    Some(elements)
}

/// What a record's key has for one part of a row's key.
#[derive(Debug, PartialEq, Eq)]
pub enum KeyPart<'a> {
    /// The JSON text of a field or an element.
    Json(&'a str),
    /// The text of a key that is a JSON string.
    Text(Cow<'a, str>),
    /// All of the key, which does not say whether `7` is text or a number.
    Untyped(&'a [u8]),
}

/// Part `index` of `count`: an object's field of the right name, all of any other key if there is only one part, or
/// else that element of an array.
pub fn key_part(
    key: &[u8],
    (index, count): (usize, usize),
    is_its_field: impl Fn(&str) -> bool,
) -> Result<Option<KeyPart<'_>>, String> {
    let mut fields = Vec::new();
    if read_object(key, &mut fields).is_ok() {
        return Ok(fields.iter().find(|(name, _)| is_its_field(name)).map(|(_, json)| KeyPart::Json(json)));
    } else if count == 1 {
        return Ok(Some(key_string(key).map_or(KeyPart::Untyped(key), KeyPart::Text)));
    }
    match str::from_utf8(key).ok().and_then(read_array) {
        Some(parts) if parts.len() != count => Err(format!(
            "the record's key is a list of {}, and the key that it should fill has {count} parts; make it a map, such \
             as {{shop: payload.shop}}, which fills them by name",
            parts.len()
        )),
        parts => Ok(parts.and_then(|parts| parts.get(index).copied()).map(KeyPart::Json)),
    }
}

/// What `userId`, `user_id`, `user-id` and `USER ID` have in common. A leading `_` counts, as `_id` is not `id`.
pub fn loose(name: &str) -> String {
    let is_kept = |&(at, character): &(usize, char)| at == 0 || !matches!(character, '_' | '-' | ' ');
    name.char_indices().filter(is_kept).flat_map(|(_, character)| character.to_lowercase()).collect()
}

/// The text of a key that is a JSON string, as a JSON serializer writes one: `k1` for `"k1"`.
pub fn key_string(key: &[u8]) -> Option<Cow<'_, str>> {
    let json = str::from_utf8(key).ok().filter(|text| text.starts_with('"'))?;
    read_string(read_value(json)?).ok()
}

/// The one JSON value that `text` holds, without the space around it.
pub fn read_value(text: &str) -> Option<&str> {
    let mut cursor = Cursor(without_bom(text));
    cursor.value().filter(|_| cursor.rest().is_empty())
}

/// The text of a well-formed JSON string, which is given with its quotes.
pub fn read_string(json: &str) -> Result<Cow<'_, str>, &'static str> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if !text.contains('\\') => Ok(text.into()),
        _ => serde_json::from_str(json).map(Cow::Owned).map_err(|_| "the string has half of a UTF-16 surrogate pair"),
    }
}

/// Steps over the punctuation of one level, and has serde_json read what stands between. Its own `RawValue` would
/// give the same text, but parses it twice.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    /// Reads items between the two brackets, after which the text must end.
    fn whole_list(mut self, open: u8, close: u8, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.skip(open)?;
        if self.skip(close).is_none() {
            item(&mut self)?;
            while self.skip(b',').is_some() {
                item(&mut self)?;
            }
            self.skip(close)?;
        }
        self.rest().is_empty().then_some(())
    }

    fn value(&mut self) -> Option<&'a str> {
        self.take().map(|(IgnoredAny, text)| text)
    }

    /// The next value, and its text.
    fn take<T: Deserialize<'a>>(&mut self) -> Option<(T, &'a str)> {
        let rest = self.rest();
        let mut values = serde_json::Deserializer::from_str(rest).into_iter();
        let (value, text) = (values.next()?.ok()?, rest.get(..values.byte_offset())?);
        self.0 = &rest[text.len()..];
        Some((value, text))
    }

    fn skip(&mut self, mark: u8) -> Option<()> {
        let rest = self.rest();
        (rest.as_bytes().first() == Some(&mark)).then(|| self.0 = &rest[1..])
    }

    fn rest(&self) -> &'a str {
        &self.0[self.0.bytes().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n')).count()..]
    }
}

#[cfg(test)]
mod tests {
    use indexmap::IndexMap;
    use serde_json::value::RawValue;

    use super::*;

    const SOUND: [&str; 4] =
        [r#"{"a":1,"b\u00e9":[true, {"c":"}"}] , "a" : -0.5e3}"#, r#" [ "é\"", null,[],{},12 ] "#, "{\r\n}\t", "1.50"];
    const PIECES: [&str; 14] = ["", "{", "}", "[", "]", ",", ":", "\"", " ", "\x0c", "\\ud800", "7", "é", "\"k\":0"];

    #[test]
    fn sound_and_damaged_texts_read_as_serde_json_reads_them() {
        let (mut random, mut objects) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let mut text = random.choice(SOUND).unwrap().to_owned();
            for _ in 0..random.u8(..3) {
                let from = text.floor_char_boundary(random.usize(..=text.len()));
                let to = text.floor_char_boundary(from + random.usize(..3));
                text.replace_range(from..to, random.choice(PIECES).unwrap());
            }
            assert_eq!(read_value(&text), serde_json::from_str(&text).ok().map(RawValue::get), "{text}");
            let elements = serde_json::from_str::<Vec<&RawValue>>(&text).ok();
            assert_eq!(read_array(&text), elements.map(|all| all.into_iter().map(RawValue::get).collect()), "{text}");

            let mut fields = IndexMap::new();
            let scanned = scan_object(&text, |name, value| _ = fields.insert(name.into_owned(), value));
            match serde_json::from_str::<IndexMap<String, &RawValue>>(&text) {
                Ok(expected) => {
                    assert!(scanned.is_ok() && fields.into_iter().eq(expected.into_iter().map(|(k, v)| (k, v.get()))));
                    objects += 1;
                }
                Err(expected) => assert_eq!(scanned.unwrap_err().to_string(), expected.to_string(), "{text}"),
            }
        }
        assert!((5_000..25_000).contains(&objects), "{objects}");
    }
}
