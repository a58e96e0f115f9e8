//! Keeps what placeholders gave out of messages.
//!
//! The values are known to the whole process, since a message may be made anywhere: by an expression, by a database
//! that quotes a name, or by a service that echoes a header.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{PoisonError, RwLock};

use super::mask_urls;
use super::ranges::{merge, replace_ranges};
use super::wording::{is_quoted, reads_like_a_word};

/// A shorter value is guessed in moments, so it cannot be a secret, and it would be found in every message.
const SHORTEST: usize = 4;
/// A value of this length is replaced even as part of a longer word. A shorter one may be in that word by chance.
const UNMISTAKABLE: usize = 10;
/// Messages have names and commands in backticks, and values in these.
const QUOTATION_MARKS: &[char] = &['"', '\''];

/// By each value in lower case.
static CONCEALED: RwLock<BTreeMap<String, Concealed>> = RwLock::new(BTreeMap::new());
static PUBLIC_NAMES: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

#[derive(Clone)]
struct Concealed {
    shown: String,
    reads_like_a_word: bool,
}

/// Keeps the name of a topic or group whole in messages, though a concealed value is part of it. With `${TABLE}` set to
/// `orders2026`, a message must still name the command `leat offsets reset orders2026.jdbc`.
pub fn never_conceal(name: &str) {
    PUBLIC_NAMES.write().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned());
}

/// From now on, messages of this process have `shown` in place of `value`, in any letter case.
pub fn conceal_as(value: &str, shown: &str) {
    let value = value.trim();
    if value.len() >= SHORTEST {
        // Messages often quote text with its special characters escaped.
        let quoted = format!("{value:?}");
        let concealed = Concealed { shown: shown.to_owned(), reads_like_a_word: reads_like_a_word(value) };
        let spellings =
            [value, &quoted[1..quoted.len() - 1]].map(|text| (text.to_ascii_lowercase(), concealed.clone()));
        CONCEALED.write().unwrap_or_else(PoisonError::into_inner).extend(spellings);
    }
}

/// For text that a message quotes, such as an expression.
pub fn conceal(text: &str) -> Cow<'_, str> {
    replace_ranges(text, concealed_in(text))
}

/// For a whole message, whose own wording stays, as do the names of topics and groups. The secrets of its URLs go too.
pub fn conceal_in_message(message: &str) -> String {
    let mut found = find(message, |range| is_quoted(message, range, QUOTATION_MARKS));
    if !found.is_empty() {
        let names = PUBLIC_NAMES.read().unwrap_or_else(PoisonError::into_inner);
        for (start, name) in names.iter().flat_map(|name| message.match_indices(name.as_str())) {
            found.retain(|(range, _)| range.start < start || range.end > start + name.len());
        }
    }
    mask_urls(&replace_ranges(message, found))
}

/// The start of a text, for a message to quote. Its secrets are hidden first, as half of one could no longer be found.
pub fn excerpt(text: &str, max_bytes: usize) -> String {
    shorten(&mask_urls(&conceal(text)), max_bytes)
}

pub(crate) fn shorten(text: &str, max_bytes: usize) -> String {
    let shown = &text[..text.floor_char_boundary(max_bytes)];
    if shown.len() < text.len() { format!("{shown}…") } else { text.to_owned() }
}

/// Where a text has concealed values. They are in order and apart, each with what is shown in its place.
pub fn concealed_in(text: &str) -> Vec<(Range<usize>, String)> {
    find(text, |range| {
        range.len() >= UNMISTAKABLE || is_whole_word(text, range) || is_quoted(text, range, QUOTATION_MARKS)
    })
}

/// For a message about the option that was given `value`, however short or public that is.
pub fn conceal_given(message: &str, value: &str, shown: &str) -> String {
    let ranges = message.match_indices(value).map(|(start, _)| start..start + value.len());
    let is_quotation =
        |range: &Range<usize>| is_whole_word(message, range) && is_quoted(message, range, &['"', '\'', '`']);
    let ranges = ranges.filter(|range| !value.is_empty() && (!reads_like_a_word(value) || is_quotation(range)));
    replace_ranges(message, ranges.map(|range| (range, shown)).collect::<Vec<_>>()).into_owned()
}

/// A value that reads like a word counts only where `is_quotation` says so.
fn find(text: &str, is_quotation: impl Fn(&Range<usize>) -> bool) -> Vec<(Range<usize>, String)> {
    let concealed = CONCEALED.read().unwrap_or_else(PoisonError::into_inner);
    if concealed.is_empty() {
        return Vec::new();
    }
    let lower = text.to_ascii_lowercase();
    // A text may have been concealed before, and `${TOKEN}` must stay as it is though the value is `token`.
    let is_its_name =
        |range: &Range<usize>| lower[..range.start].ends_with("${") && lower[range.end..].starts_with('}');
    let mut found = Vec::new();
    for (value, Concealed { shown, reads_like_a_word }) in concealed.iter() {
        let ranges = lower.match_indices(value).map(|(start, _)| start..start + value.len());
        let ranges = ranges.filter(|range| !is_its_name(range) && (!reads_like_a_word || is_quotation(range)));
        found.extend(ranges.map(|range| (range, shown.clone())));
    }
    merge(found)
}

fn is_whole_word(text: &str, range: &Range<usize>) -> bool {
    !text[..range.start].ends_with(char::is_alphanumeric) && !text[range.end..].starts_with(char::is_alphanumeric)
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
        conceal_as("zq7k2026", "${T}");
        never_conceal("zq7k2026.jdbc");
        assert_eq!(conceal_in_message("zq7k2026.jdbc: no table zq7k2026"), "zq7k2026.jdbc: no table ${T}");
        assert_eq!(excerpt("Bearer Zq7\"kx-91-unique and more", 16), "Bearer ${LONG} a…");
    }

    #[test]
    fn a_word_is_concealed_where_it_is_quoted_and_the_wording_does_not_give_it_away() {
        conceal_as("zebra", "${W}");
        let message =
            r#"the app's zebra "a \" zebra" isn't 'db.zebra'; run `leat zebra --zebra-name`, or ask the zebra's"#;
        let expected =
            r#"the app's zebra "a \" ${W}" isn't 'db.${W}'; run `leat zebra --zebra-name`, or ask the zebra's"#;
        assert_eq!(conceal_in_message(message), expected);
        assert_eq!(conceal_in_message(r#""Zebrax" is no number"#), r#""${W}x" is no number"#);
        assert_eq!(conceal("payload.zebras == 'azebra' + zebra"), "payload.zebras == 'a${W}' + ${W}");
        assert_eq!(conceal_given("`port` is not a port", "port", "${P}"), "`${P}` is not a port");
        assert_eq!(conceal_given("`a` is not a `value`", "a", "${P}"), "`${P}` is not a `value`");
    }
}
