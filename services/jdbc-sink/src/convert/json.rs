//! Fits a document to a JSON column, where the database does not keep the text as it is.

use std::borrow::Cow;

use leat_core::json;

use super::number::Number;
use super::{Cell, Misfit};
use crate::table::JsonStorage;

/// MySQL's own limit.
const MAX_MYSQL_DEPTH: usize = 100;
/// A long name over many numbers would otherwise make a huge statement of a small document.
const MAX_PATH_BYTES: usize = 4 << 20;

/// `document` is well-formed.
pub fn fit(document: Cow<'_, str>, storage: JsonStorage) -> Result<Cell<'_>, Misfit> {
    match storage {
        JsonStorage::Text => {}
        JsonStorage::TextOrNumber => drop(Number::parse(&document).map(|number| number.as_sqlite()).transpose()?),
        JsonStorage::Parsed => walk(&document, |_, _| Ok(()))?,
        JsonStorage::ParsedWithDoubles => {
            let numbers = numbers_to_set(&document)?;
            if !numbers.is_empty() {
                return Ok(Cell::Json { text: document, numbers });
            }
        }
    }
    Ok(Cell::Text(document))
}

/// MySQL's JSON parser gets the last digit of one long fraction in ten wrong, and rounds what no double holds. Its SQL
/// parser does neither, so such numbers are set again from literals. Each comes with its path.
fn numbers_to_set(document: &str) -> Result<Vec<(String, String)>, Misfit> {
    let (mut numbers, mut path_bytes) = (Vec::new(), 0);
    walk(document, |levels, text| {
        let Some(literal) = Number::parse(text).map(|number| number.in_mysql_json()).transpose()?.flatten() else {
            return Ok(());
        };
        let path: String = levels.iter().take(MAX_MYSQL_DEPTH).map(Level::step).collect();
        path_bytes += path.len();
        if path_bytes > MAX_PATH_BYTES {
            return Err(Misfit::new("54000", document, "has too many numbers of over 15 digits; use a text column"));
        }
        numbers.push((format!("${path}"), literal));
        Ok(())
    })?;
    Ok(numbers)
}

/// An object or array that is open.
enum Level<'a> {
    /// With the names so far, each in its quotes.
    Object(Vec<&'a str>),
    Array(usize),
}

impl Level<'_> {
    fn step(&self) -> String {
        match self {
            Self::Object(names) => format!(".{}", names.last().unwrap_or(&"")),
            Self::Array(index) => format!("[{index}]"),
        }
    }
}

/// Hands over each number, and refuses a name that an object has twice, of which the database would keep one.
/// It is one pass with no recursion, as the document may be nested to any depth.
fn walk<'a>(
    mut rest: &'a str,
    mut number: impl FnMut(&[Level<'a>], &'a str) -> Result<(), Misfit>,
) -> Result<(), Misfit> {
    let mut levels = Vec::new();
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' => string_length(rest),
            '-' | '0'..='9' => rest.find(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c)).unwrap_or(rest.len()),
            other => other.len_utf8(),
        };
        let token;
        (token, rest) = rest.split_at(length);
        match (first, levels.last_mut()) {
            ('{', _) => levels.push(Level::Object(Vec::new())),
            ('[', _) => levels.push(Level::Array(0)),
            (',', Some(Level::Array(index))) => *index += 1,
            ('"', Some(Level::Object(names))) if rest.trim_ascii_start().starts_with(':') => names.push(token),
            ('}' | ']', _) => levels.pop().map_or(Ok(()), refuse_repeated_name)?,
            ('-' | '0'..='9', _) => number(&levels, token)?,
            _ => {}
        }
    }
    Ok(())
}

fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    let closing = text.bytes().skip(1).position(|byte| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    });
    closing.map_or(text.len(), |at| at + 2)
}

fn refuse_repeated_name(level: Level<'_>) -> Result<(), Misfit> {
    let Level::Object(names) = level else { return Ok(()) };
    let mut names =
        names.into_iter().map(json::read_string).collect::<Result<Vec<_>, _>>().map_err(Misfit::of_encoding)?;
    names.sort_unstable();
    match names.array_windows().find(|[left, right]| left == right) {
        Some([name, _]) => Err(Misfit::new("22030", name, "is in one object twice, and the column would keep one")),
        None => Ok(()),
    }
}
