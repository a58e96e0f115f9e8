//! The rows of a text, as one separator divides them.

use std::ops::Range;

use csv::{ReaderBuilder, StringRecord};

use crate::{Lines, Place};

pub const NEVER_CLOSED: &str = "a quote opens a cell and never closes it; write a quote inside a value as \"\"";

pub struct Row {
    pub place: Place,
    /// Where it is in the text, with the line ends before it.
    pub range: Range<usize>,
    pub cells: StringRecord,
    pub follows_blank: bool,
    /// The reader takes any quotes, and would change a value or swallow the later rows.
    pub wrong_quote: Option<&'static str>,
}

impl Row {
    /// How many cells have a value.
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }
}

/// Those that have a value.
pub fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut reader =
        ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let (mut lines, mut was_blank) = (Lines::of(text), false);
    let all = std::iter::from_fn(move || {
        let (start, mut cells) = (reader.position().byte() as usize, StringRecord::new());
        // It reads from memory, rows may differ in length, and the text is UTF-8. So it cannot fail.
        reader.read_record(&mut cells).ok().filter(|has_read| *has_read)?;
        let end = reader.position().byte() as usize;
        let written = text.get(start..end)?.trim_start_matches(['\r', '\n']);
        let before = &text[..end - written.len()];
        let is_after_empty_line = ["\n\n", "\r\r", "\n\r\n"].iter().any(|ends| before.ends_with(ends));
        let (place, follows_blank) = (lines.at(before.len()), was_blank || is_after_empty_line);
        let row =
            Row { place, range: start..end, cells, follows_blank, wrong_quote: wrong_quote(written, separator.into()) };
        was_blank = row.filled() == 0;
        Some(row)
    });
    all.filter(|row| row.filled() > 0)
}

fn wrong_quote(mut rest: &str, separator: char) -> Option<&'static str> {
    loop {
        while let Some(inside) = rest.strip_prefix('"') {
            let Some((_, after)) = inside.split_once('"') else {
                return Some(NEVER_CLOSED);
            };
            if !after.starts_with(['"', separator]) && !after.trim_end_matches(['\r', '\n']).is_empty() {
                return Some("a cell goes on after its closing quote; write a quote inside a value as \"\"");
            }
            rest = after;
        }
        rest = rest.split_once(separator)?.1;
    }
}
