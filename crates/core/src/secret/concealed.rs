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

/// A shorter value is guessed in moments, so it cannot be a secret, and it would be found in every message.
const SHORTEST: usize = 4;
/// A value of this length is replaced even as part of a longer word. A shorter one may be in that word by chance.
const UNMISTAKABLE: usize = 10;

/// Each value in lower case, with what is shown in its place.
static CONCEALED: RwLock<BTreeMap<String, String>> = RwLock::new(BTreeMap::new());
static PUBLIC_NAMES: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// Keeps the name of a topic or group whole in messages, though a concealed value is part of it. With `${TABLE}` set to
/// `orders`, a message must still name the command `leat offsets reset orders.jdbc`.
pub fn never_conceal(name: &str) {
    PUBLIC_NAMES.write().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned());
}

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

/// For text that a message quotes, such as an expression.
pub fn conceal(text: &str) -> Cow<'_, str> {
    replace_ranges(text, concealed_in(text))
}

/// For a whole message, which may also have the names of topics and groups in it. The secrets of its URLs go too.
pub fn conceal_in_message(message: &str) -> String {
    let mut found = concealed_in(message);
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
    for (value, shown) in concealed.iter() {
        let ranges = lower.match_indices(value).map(|(start, _)| start..start + value.len());
        let ranges =
            ranges.filter(|range| (value.len() >= UNMISTAKABLE || is_whole_word(range)) && !is_its_name(range));
        found.extend(ranges.map(|range| (range, shown.clone())));
    }
    merge(found)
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
        never_conceal("zq7k.jdbc");
        assert_eq!(conceal_in_message("zq7k.jdbc: no table zq7k"), "zq7k.jdbc: no table ${ZQ7K}");
        assert_eq!(excerpt("Bearer Zq7\"kx-91-unique and more", 16), "Bearer ${LONG} a…");
    }
}
