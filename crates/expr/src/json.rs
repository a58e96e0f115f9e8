//! JSON that stays text. A scan checks a whole document and notes where its members lie, without building a tree.

use std::borrow::Cow;

use indexmap::IndexMap;
use leat_core::json::{read_array, scan_object};
use leat_core::without_bom;
use serde::de::IgnoredAny;

use crate::error::{Result, excerpt};
use crate::value::{check_size, range_in, slice};
use crate::{EvalError, Value, limits, number};

/// The text of an object or array, known to be valid and without space around it.
#[derive(Clone, Debug)]
pub struct Json<'a>(Cow<'a, str>);

impl<'a> Json<'a> {
    pub(crate) fn text(&self) -> &str {
        &self.0
    }

    pub(crate) fn is_array(&self) -> bool {
        self.0.starts_with('[')
    }

    pub(crate) fn field(&self, name: &str) -> Result<Option<Value<'a>>> {
        field(&self.0, name)
    }

    pub(crate) fn elements(&self) -> Result<Vec<Value<'a>>> {
        self.raw_elements()?.into_iter().map(|raw| decode(&self.0, raw)).collect()
    }

    /// The element at the position that `choose` picks, given the length.
    pub(crate) fn element(&self, choose: impl FnOnce(usize) -> Option<usize>) -> Result<Option<Value<'a>>> {
        let raws = self.raw_elements()?;
        choose(raws.len()).and_then(|index| raws.get(index)).map(|raw| decode(&self.0, raw)).transpose()
    }

    fn raw_elements(&self) -> Result<Vec<&str>> {
        let raws = read_array(&self.0).ok_or_else(|| EvalError::new(format!("{} is no array", excerpt(&self.0))))?;
        check_size(raws.len() * limits::ELEMENT_BYTES).map(|()| raws)
    }

    /// A repeated name keeps its first place and its last value, as in Jackson.
    pub(crate) fn entries(&self) -> Result<Vec<(Value<'a>, Value<'a>)>> {
        let mut members = IndexMap::new();
        scan(&self.0, |name, raw| _ = members.insert(name, raw))?;
        let name = |name| match name {
            Cow::Borrowed(name) => slice(&self.0, range_in(&self.0, name)),
            Cow::Owned(name) => Cow::Owned(name),
        };
        members.into_iter().map(|(key, raw)| Ok((name(key).into(), decode(&self.0, raw)?))).collect()
    }

    /// Appends the text without the space between tokens, and with only the escapes that are needed.
    pub(crate) fn write_compact(&self, out: &mut String) {
        let mut rest = self.text();
        while let Some(at) = rest.bytes().position(|byte| byte <= b' ' || byte == b'"') {
            out.push_str(&rest[..at]);
            rest = &rest[at..];
            let length = if rest.starts_with('"') { write_string(rest, out) } else { 1 };
            rest = &rest[length..];
        }
        out.push_str(rest);
    }
}

/// Copies the string that `text` starts with, and returns its length.
fn write_string(text: &str, out: &mut String) -> usize {
    let (mut end, mut has_escapes) = (1, false);
    while text.as_bytes()[end] != b'"' {
        let is_escape = text.as_bytes()[end] == b'\\';
        has_escapes |= is_escape;
        end += 1 + usize::from(is_escape);
    }
    let quoted = &text[..=end];
    match has_escapes.then(|| serde_json::from_str::<String>(quoted)) {
        Some(Ok(plain)) => quote(&plain, out),
        _ => out.push_str(quoted),
    }
    quoted.len()
}

pub fn quote(text: &str, out: &mut String) {
    if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        out.push_str(&serde_json::Value::from(text).to_string());
    } else {
        out.extend(["\"", text, "\""]);
    }
}

/// A document without the byte order mark and the space around it.
pub fn trim(document: &str) -> &str {
    without_bom(document).trim_matches([' ', '\t', '\r', '\n'])
}

/// Checks a document of any kind and gives its value.
pub fn parse<'a>(document: &Cow<'a, str>) -> Result<Value<'a>> {
    serde_json::from_str::<IgnoredAny>(without_bom(document)).map_err(|error| broken(document, &error))?;
    decode(document, trim(document))
}

/// Checks the text of an object and gives the last member with this name.
pub fn field<'a>(document: &Cow<'a, str>, name: &str) -> Result<Option<Value<'a>>> {
    let mut found = None;
    scan(document, |key, raw| found = if key == name { Some(raw) } else { found })?;
    found.map(|raw| decode(document, raw)).transpose()
}

/// Checks the text of an object, and hands over each member's name and the text of its value.
pub fn scan<'t>(document: &'t str, member: impl FnMut(Cow<'t, str>, &'t str)) -> Result<()> {
    scan_object(without_bom(document), member).map_err(|error| broken(document, &error))
}

/// The value of `raw`, a checked part of `document`.
pub fn decode<'a>(document: &Cow<'a, str>, raw: &str) -> Result<Value<'a>> {
    let part = |part| slice(document, range_in(document, part));
    Ok(match raw.as_bytes().first() {
        Some(b'{' | b'[') => Value::Json(Json(part(raw))),
        Some(b'"') if !raw.contains('\\') => Value::Text(part(&raw[1..raw.len() - 1])),
        Some(b'"') => serde_json::from_str::<String>(raw).map_err(|error| broken(raw, &error))?.into(),
        Some(b't') => Value::Bool(true),
        Some(b'f') => Value::Bool(false),
        Some(b'n') | None => Value::Null,
        Some(_) => number::from_json(part(raw)),
    })
}

#[cold]
fn broken(document: &str, error: &serde_json::Error) -> EvalError {
    EvalError::new(format!("{} is not valid JSON: {error}", excerpt(document)))
}
