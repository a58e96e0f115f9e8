//! Cuts a text that holds several events into the JSON of each, for `http --split`, `splitter` and the file sources.
//!
//! The parts are handed over one by one, so that a caller can stop at its limit before they fill the memory.

mod csv;
mod json;

use std::borrow::Cow;
use std::fmt;

pub use self::csv::{Csv, CsvHeader, is_csv_type};
pub use self::json::json_values;

/// Where a part stands in its text, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Line(usize),
    Element(usize),
}

/// The JSON of one event.
pub type Part<'a> = (Place, Cow<'a, str>);

#[derive(Debug, PartialEq, Eq)]
pub struct SplitError {
    pub place: Place,
    pub cause: String,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Element(number) => write!(f, "element {number}"),
        }
    }
}

impl fmt::Display for SplitError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.cause)
    }
}

/// Finds the line of each of a rising series of offsets, in one pass. A carriage return alone ends a line too.
struct Lines<'a> {
    text: &'a [u8],
    offset: usize,
    number: usize,
}

impl<'a> Lines<'a> {
    fn of(text: &'a str) -> Self {
        Self { text: text.as_bytes(), offset: 0, number: 1 }
    }

    fn at(&mut self, offset: usize) -> Place {
        let ends_line = |at: &usize| match self.text[*at..] {
            [b'\r', b'\n', ..] | [b'\r', b'\r', b'\n', ..] => false,
            [first, ..] => matches!(first, b'\n' | b'\r'),
            [] => false,
        };
        self.number += (self.offset..offset).filter(ends_line).count();
        self.offset = offset;
        Place::Line(self.number)
    }
}
