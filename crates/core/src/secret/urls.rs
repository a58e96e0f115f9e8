//! Finds the passwords and secret parameters of URLs, in any text.

use std::ops::Range;

use super::MASK;
use super::names::is_secret_parameter;
use super::ranges::{merge, replace_ranges};
use crate::placeholder;

/// Leaves the rest of each URL as it is, so that its host and database can still be read. Stars stay as many as they
/// are, since a message may point at a place after them.
pub fn mask_urls(text: &str) -> String {
    let secrets = url_secrets(text).into_iter().filter(|secret| text[secret.clone()].bytes().any(|byte| byte != b'*'));
    replace_ranges(text, secrets.map(|secret| (secret, MASK))).into_owned()
}

/// Every byte of a secret becomes `*`, so that spans of the text keep their place.
pub fn mask_urls_in_place(text: &str) -> String {
    replace_ranges(text, url_secrets(text).into_iter().map(|secret| (secret.clone(), "*".repeat(secret.len()))))
        .into_owned()
}

/// Byte ranges, in order and apart. One that is empty, or only names a variable, is no secret.
pub fn url_secrets(text: &str) -> Vec<Range<usize>> {
    let is_secret = |range: &Range<usize>| !range.is_empty() && !placeholder::is_only_a_name(&text[range.clone()]);
    let secrets = passwords(text).chain(parameters(text)).filter(is_secret).map(|range| (range, ()));
    merge(secrets.collect()).into_iter().map(|(range, ())| range).collect()
}

fn passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter_map(|(scheme_end, separator)| {
        let start = scheme_end + separator.len();
        // Stopping at the next URL keeps the search linear.
        let rest = text[start..].split("://").next()?.lines().next()?;
        let scheme = text[..scheme_end].rsplit(|c: char| !c.is_ascii_alphabetic()).next()?;
        let is_web = ["http", "https"].iter().any(|web| web.eq_ignore_ascii_case(scheme));
        password(rest, is_web).map(|range| start + range.start..start + range.end)
    })
}

/// People do not escape a password, so it may hold `/`, `?`, `@` or a space. In doubt, more is masked.
fn password(after_scheme: &str, is_web: bool) -> Option<Range<usize>> {
    let authority = after_scheme.split(|c: char| c.is_whitespace() || "/?#".contains(c)).next()?;
    let colon = authority.find(':')?;
    let first_at = colon + after_scheme[colon..].find('@')?;
    let port = authority.rsplit(':').next()?;
    let ends_in_port =
        placeholder::is_in(port) || port.trim_end_matches([',', '.', ';', ')', '\'', '"']).parse::<u16>().is_ok();
    let is_past_the_path = after_scheme[..first_at].contains(|c: char| c.is_whitespace() || c == '?');
    if first_at > authority.len() && ends_in_port && (is_web || is_past_the_path) {
        return None;
    }
    let host_and_path = after_scheme[first_at..].split(|c: char| c.is_whitespace() || c == '?').next()?;
    let searched = if is_web { host_and_path.split('/').next()? } else { host_and_path };
    Some(colon + 1..first_at + searched.rfind('@')?)
}

fn parameters<'t>(text: &'t str) -> impl Iterator<Item = Range<usize>> {
    let mut masked_to = 0;
    text.match_indices(['?', '&', ';']).filter_map(move |(separator, _)| {
        let rest = text.get(separator + 1..).filter(|_| separator >= masked_to)?;
        let name = rest.split(|c: char| !c.is_ascii_alphanumeric() && !"_-.%[]".contains(c)).next()?;
        // `a&&token==b` is an expression.
        let value = rest[name.len()..].strip_prefix('=').filter(|value| !value.starts_with('='))?;
        // No more of the value is looked at than its name needs, so that the search stays linear.
        let whole = |value: &'t str| value.split(|c: char| c.is_whitespace() || "&'\"".contains(c)).next();
        let value =
            is_secret_parameter(name, whole(&value[..value.floor_char_boundary(32)])?).then(|| whole(value))??;
        let start = separator + name.len() + 2;
        masked_to = start + value.len();
        Some(start..masked_to)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_secret_part_of_a_url_is_masked() {
        for (before, secret, after) in [
            ("jdbc:postgresql://me:", "hunter2", "@db:5432/shop?user=a@b"),
            ("postgresql://me:", "hun/ter?2", "@db/shop"),
            ("postgresql://me:", "123/x", "@db/shop"),
            ("mongodb://me:", "a@b/c", "@h1:1,h2:2/d"),
            ("--url='mysql://me:", "open sesame", "@db/x' --to=a@b"),
            ("redis://:", "${PW:fallback}", "@cache"),
            ("https://me:", "a/b", "@host/users/@me"),
            ("http://h/?n=1&access_token=", "a?b;token=c", "&m=2"),
            ("https://h/f?X-Amz-Signature=", "0f", " failed"),
            ("https://h/?key=7&code=", "0123456789abcdef", "&author=me"),
            ("https://h/?user%5Bpassword%5D=", "x", "&user[name]=me"),
            ("https://h/?pass=", "hunter2", "&pass=true"),
            ("https://h/?jwt=", "a.b.c", ""),
            ("sqlserver://h;Password=", "é", ""),
        ] {
            assert_eq!(mask_urls(&format!("{before}{secret}{after}")), format!("{before}{MASK}{after}"));
        }
        for clean in [
            "http://host:8080/users/@me",
            "postgresql://h1:5432,h2:5432/db?user=a@b",
            "postgresql://me@db:${PORT}/x?user=a@b",
            "postgresql://me:${PW}@db/x?password=${PW}",
            "http://host:8080, or write to a@b",
            "a&&token=='t'",
        ] {
            assert_eq!(mask_urls(clean), clean);
        }
    }

    #[test]
    fn the_secrets_of_any_text_are_in_order_and_apart() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["a://", "http://", "u", ":", "@", "/", "?", "&token=", ";", "é", " ", "80", "${P}", "\n"];
        for _ in 0..20_000 {
            let text: String = std::iter::repeat_with(|| random.choice(pieces).unwrap()).take(12).collect();
            let secrets = url_secrets(&text);
            assert!(secrets.array_windows().all(|[left, right]| left.end < right.start), "{text}");
            assert_eq!(mask_urls(&text).matches(MASK).count(), secrets.len(), "{text}");
        }
    }
}
