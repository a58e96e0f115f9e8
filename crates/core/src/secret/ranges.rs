//! Byte ranges of a text, each with something that belongs to it.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

/// Puts them in order, and joins those that overlap to the first and longest of them. Two that only touch are joined
/// if the same belongs to both.
pub(super) fn merge<T: PartialEq>(mut ranges: Vec<(Range<usize>, T)>) -> Vec<(Range<usize>, T)> {
    ranges.sort_by_key(|(range, _)| (range.start, Reverse(range.end)));
    ranges.dedup_by(|(later, of_later), (earlier, of_earlier)| {
        let overlaps = later.start < earlier.end || (later.start == earlier.end && of_later == of_earlier);
        earlier.end = if overlaps { earlier.end.max(later.end) } else { earlier.end };
        overlaps
    });
    ranges
}

/// The ranges must be in order, and must not overlap.
pub fn replace_ranges(text: &str, ranges: impl IntoIterator<Item = (Range<usize>, impl AsRef<str>)>) -> Cow<'_, str> {
    let (mut replaced, mut copied) = (None::<String>, 0);
    for (range, replacement) in ranges {
        replaced.get_or_insert_default().extend([&text[copied..range.start], replacement.as_ref()]);
        copied = range.end;
    }
    replaced.map_or(text.into(), |replaced| (replaced + &text[copied..]).into())
}
