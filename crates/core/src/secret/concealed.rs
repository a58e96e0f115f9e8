//! Keeps what placeholders gave out of messages.
//!
//! The values are known to the whole process, since a message may be made anywhere: by an expression, by a database
//! that quotes a name, or by a service that echoes a header.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{PoisonError, RwLock};

use super::mask_urls;

/// A shorter value is no secret, and would be found in every message.
const SHORTEST: usize = 4;
/// A value of this length is replaced wherever it stands, even as part of a longer word.
const UNMISTAKABLE: usize = 10;

/// Each value in lower case, with what is shown in its place.
static CONCEALED: RwLock<BTreeMap<String, String>> = RwLock::new(BTreeMap::new());

/// From now on, messages of this process have `shown` in place of `value`, in any letter case.
pub fn conceal_as(value: &str, shown: &str) {
    let value = value.trim();
    if value.len() >= SHORTEST {
        // Messages often quote text with its special characters escaped.
        let quoted = format!("{value:?}");
        let spellings = [value, &quoted[1..quoted.len() - 1]].map(|text| (text.to_ascii_lowercase(), shown.to_owned()));
        CONCEALED.write().unwrap_or_else(PoisonError::into_inner).extend(spellings);
    }
}

/// Where quoted text, such as an expression, has concealed values. They are in order and apart, each with what is
/// shown in its place.
pub fn concealed_in(text: &str) -> Vec<(Range<usize>, String)> {
    find(text, SHORTEST)
}

/// For text that a message quotes.
pub fn conceal(text: &str) -> Cow<'_, str> {
    replace(text, concealed_in(text))
}

/// For a whole message. A short value is left alone, since it may well be one of the message's own words.
pub fn conceal_in_message(message: &str) -> Cow<'_, str> {
    replace(message, find(message, UNMISTAKABLE))
}

/// The start of a text, for a message to quote. Its secrets are hidden first, as half of one could no longer be found.
pub fn excerpt(text: &str, max_bytes: usize) -> String {
    shorten(&mask_urls(&conceal(text)), max_bytes)
}

pub(crate) fn shorten(text: &str, max_bytes: usize) -> String {
    let shown = &text[..text.floor_char_boundary(max_bytes)];
    if shown.len() < text.len() { format!("{shown}…") } else { text.to_owned() }
}

fn find(text: &str, shortest: usize) -> Vec<(Range<usize>, String)> {
    let concealed = CONCEALED.read().unwrap_or_else(PoisonError::into_inner);
    if concealed.is_empty() {
        return Vec::new();
    }
    let lower = text.to_ascii_lowercase();
    let is_whole_word = |range: &Range<usize>| {
        !lower[..range.start].ends_with(char::is_alphanumeric) && !lower[range.end..].starts_with(char::is_alphanumeric)
    };
    // A text may have been concealed before, and `${TOKEN}` must stay as it is though the value is `token`.
    let is_its_name =
        |range: &Range<usize>| lower[..range.start].ends_with("${") && lower[range.end..].starts_with('}');
    let mut found = Vec::new();
    for (value, shown) in concealed.iter().filter(|(value, _)| value.len() >= shortest) {
        let ranges = lower.match_indices(value).map(|(start, _)| start..start + value.len());
        let ranges =
            ranges.filter(|range| (value.len() >= UNMISTAKABLE || is_whole_word(range)) && !is_its_name(range));
        found.extend(ranges.map(|range| (range, shown.clone())));
    }
    found.sort_by_key(|(range, _)| (range.start, usize::MAX - range.end));
    found.dedup_by(|(later, _), (earlier, _)| {
        let overlaps = later.start < earlier.end;
        earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
        overlaps
    });
    found
}

fn replace(text: &str, found: Vec<(Range<usize>, String)>) -> Cow<'_, str> {
    let (mut concealed, mut copied) = (String::new(), 0);
    for (range, shown) in found {
        concealed.extend([&text[copied..range.start], &shown]);
        copied = range.end;
    }
    if copied == 0 { text.into() } else { (concealed + &text[copied..]).into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_concealed_when_it_is_escaped_cut_or_in_another_case() {
        conceal_as("Zq7\"kx-91-unique", "${LONG}");
        conceal_as("zq7k", "${ZQ7K}");
        conceal_as("zq7", "${TOO_SHORT}");
        assert_eq!(conceal(r#"xZQ7"KX-91-UNIQUEx "Zq7\"kx-91-unique""#), r#"x${LONG}x "${LONG}""#);
        assert_eq!(conceal(&conceal("zq7k.t zq7kk zq7")), "${ZQ7K}.t zq7kk zq7");
        assert_eq!(conceal_in_message("zq7k: zq7\"kx-91-unique"), "zq7k: ${LONG}");
        assert_eq!(excerpt("Bearer Zq7\"kx-91-unique and more", 16), "Bearer ${LONG} a…");
    }
}
