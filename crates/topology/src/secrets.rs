//! Keeps secrets out of syntax errors, which quote a definition before its options are known.

use std::ops::Range;

use leat_core::Diagnostic;

/// An option whose name has one of these words is taken for a secret.
const MARKS: [&str; 7] = ["password", "secret", "token", "credential", "jaas", "basic-auth", "key.pem"];

pub(crate) fn mask(diagnostic: Diagnostic) -> Diagnostic {
    let (text, help) = (masked(&diagnostic.text), diagnostic.help.as_deref().map(masked));
    Diagnostic { text, help, ..diagnostic }
}

/// Every byte of a secret becomes `*`, so that spans keep their place.
pub(crate) fn masked(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    let mut bytes = text.as_bytes().to_vec();
    for range in secret_values(&lower).chain(url_passwords(&lower)) {
        bytes[range].fill(b'*');
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The definition does not parse, so a value is taken to last until the next option, app or line.
fn secret_values(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut masked_to = 0;
    text.match_indices('=').filter_map(move |(equals, _)| {
        let name = text[..equals].rsplit([' ', '=', '?', '&']).next()?;
        if equals < masked_to || !MARKS.iter().any(|mark| name.contains(mark)) {
            return None;
        }
        let ends_value =
            |at: &usize| [&b" --"[..], b" | ", b"\n"].iter().any(|next| text.as_bytes()[*at..].starts_with(next));
        masked_to = (equals..text.len()).find(ends_value).unwrap_or(text.len());
        Some(equals + 1..masked_to)
    })
}

fn url_passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter_map(|(scheme_end, _)| {
        let start = scheme_end + "://".len();
        let authority = text[start..].split(['/', ' ']).next()?;
        let (colon, at) = (authority.find(':')?, authority.rfind('@')?);
        (colon < at).then_some(start + colon + 1..start + at)
    })
}
