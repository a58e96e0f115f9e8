//! Reading YAML, and so also JSON, with errors that name what people get wrong in it.

use leat_core::text;
use serde::de::DeserializeSeed;
use serde_saphyr::{Error, NonFiniteFloatPolicy, UserMessageFormatter};

use crate::secrets;

/// Whether there is nothing but comments.
pub fn is_empty(text: &str) -> bool {
    text::lines(text).map(str::trim).all(|line| line.is_empty() || line == "---" || line.starts_with('#'))
}

/// Pass [`PhantomData`](std::marker::PhantomData) to read a type that needs no seed.
pub fn read<T>(text: &str, seed: impl for<'de> DeserializeSeed<'de, Value = T>) -> Result<T, String> {
    let options = serde_saphyr::options! {
        // A token such as 12e3456 is text, though it looks like a number that is too large.
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        // `!secret word` would otherwise be read as `word`.
        reject_unsupported_tags: true,
    };
    let read = serde_saphyr::with_deserializer_from_str_with_options(text, options, |yaml| seed.deserialize(yaml));
    read.map_err(|error| {
        let line = error.location().map(|location| location.line() as usize);
        // The snippet is left out, as neighbouring lines may hold secrets.
        match error.without_snippet() {
            // These would quote the tag or the alias, which is most likely a password that lacks its quotes.
            Error::UnsupportedTag { .. } | Error::UnknownAnchor { .. } => {
                format!("line {} has a value that begins with ! or *; put it in quotes", line.unwrap_or_default())
            }
            error => {
                with_likely_cause(&secrets::masked(&error.render_with_formatter(&UserMessageFormatter)), text, line)
            }
        }
    })
}

/// The parser reports where it gave up, which is often a line away from the mistake, and says nothing of its cause.
pub fn with_likely_cause(error: &str, text: &str, at_line: Option<usize>) -> String {
    let mut lines = text::lines(text).zip(1..).take(at_line.map_or(usize::MAX, |line| line + 1));
    let likely = lines.find_map(|(line, number)| {
        let content = line.trim_start_matches([' ', '\t']);
        let cause = if content.starts_with('#') {
            return None;
        } else if content.starts_with('\u{a0}')
            || [":\u{a0}", "=\u{a0}", "-\u{a0}"].iter().any(|it| content.contains(it))
        {
            "has a no-break space; replace it with a plain one"
        } else if content.starts_with("```") {
            "is a Markdown fence; remove it"
        } else if content.starts_with("//") {
            "begins with //, but a comment begins with #"
        } else if at_line == Some(number) && content.contains(": #") {
            "has a value that begins with #, which makes it a comment; put it in quotes"
        } else if at_line == Some(number) && error.starts_with("mapping values are not allowed") {
            "has `: ` inside a value, or is indented too far; put such a value in quotes"
        } else if at_line == Some(number) && error.starts_with("expected string scalar") {
            "must be plain text here; join a list with commas and nested names with dots, or put the value in quotes"
        } else if at_line == Some(number) && error.starts_with("expected mapping start") {
            "must be a map here, with `name: value` on each line"
        } else {
            return None;
        };
        Some(format!(" (line {number} {cause})"))
    });
    format!("{error}{}", likely.unwrap_or_default())
}
