//! Masks the secrets in a definition or a file that does not parse, where no declaration can say what is one.

use std::ops::Range;

use leat_core::secret::{is_secret_name, mask_urls_in_place};

/// Every byte of a secret becomes `*`, so that spans keep their place.
pub fn masked(text: &str) -> String {
    let mut bytes = mask_urls_in_place(text).into_bytes();
    secret_values(text).for_each(|range| bytes[range].fill(b'*'));
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A value is taken to last until the next option, app or line.
fn secret_values(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut masked_to = 0;
    text.match_indices(['=', ' ']).filter_map(move |(equals, separator)| {
        let name = text[..equals].rsplit([' ', '=', '?', '&']).next()?;
        // On a command line, `--password VALUE` is usual.
        if separator == " " && !name.starts_with("--") {
            return None;
        }
        // The headers of a request are where its credentials go.
        if equals < masked_to || !(is_secret_name(name) || name.ends_with("headers-expression")) {
            return None;
        }
        let ends_value =
            |at: &usize| [&b" --"[..], b" | ", b"\n"].iter().any(|next| text.as_bytes()[*at..].starts_with(next));
        masked_to = (equals + 1..text.len()).find(ends_value).unwrap_or(text.len());
        Some(equals + 1..masked_to)
    })
}
