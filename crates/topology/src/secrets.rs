//! Finds secrets where no declaration says what is one: in syntax errors, and in the options of outside apps.

use std::ops::Range;

/// An option whose name has one of these words is taken for a secret.
const MARKS: [&str; 7] = ["password", "secret", "token", "credential", "jaas", "basic-auth", "key.pem"];

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    MARKS.iter().any(|mark| name.contains(mark)) || name.replace(['-', '_', '.'], "").ends_with("apikey")
}

/// Every byte of a secret becomes `*`, so that spans keep their place.
pub fn masked(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    starred(text, secret_values(&lower).chain(url_passwords(&lower)))
}

/// Masks the password and the secret parameters of each URL in a text, and leaves the rest.
pub fn without_url_secrets(text: &str) -> String {
    let lower = text.to_ascii_lowercase();
    starred(text, url_passwords(&lower).chain(url_parameters(&lower)))
}

fn starred(text: &str, ranges: impl Iterator<Item = Range<usize>>) -> String {
    let mut bytes = text.as_bytes().to_vec();
    for range in ranges {
        bytes[range].fill(b'*');
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

fn url_parameters(text: &str) -> impl Iterator<Item = Range<usize>> {
    let is_end = |c: char| c.is_whitespace() || "?&'\"".contains(c);
    text.match_indices(['?', '&', ';']).filter_map(move |(start, _)| {
        let (name, value) = text[start + 1..].split(is_end).next()?.split_once('=')?;
        let value_start = start + name.len() + 2;
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        (is_name && is_secret_name(name) && !value.starts_with(['=', '$']))
            .then(|| value_start..value_start + value.len())
    })
}

/// The definition does not parse, so a value is taken to last until the next option, app or line.
fn secret_values(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut masked_to = 0;
    text.match_indices('=').filter_map(move |(equals, _)| {
        let name = text[..equals].rsplit([' ', '=', '?', '&']).next()?;
        if equals < masked_to || !is_secret_name(name) {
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
        let authority = text[start..].split(['/', ' ', '\n']).next()?;
        let (colon, at) = (authority.find(':')?, authority.rfind('@')?);
        (colon < at && !authority[colon..].starts_with(":${")).then_some(start + colon + 1..start + at)
    })
}
