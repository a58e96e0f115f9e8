//! Java's regular expressions, on an engine that searches in linear time.

mod meter;
mod translate;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use regex::{Captures, Regex, RegexBuilder};

use self::meter::Meter;
use crate::error::{Result, excerpt, fail};
use crate::eval::Scope;
use crate::object::Object;
use crate::value::{check_size, slice};
use crate::{EvalError, Value, limits};

#[derive(Clone, Debug)]
pub struct Pattern {
    anywhere: Regex,
    /// Anchored at both ends. Only `matches` needs it.
    whole: OnceLock<Result<Regex>>,
}

impl Pattern {
    pub fn new(java: &str) -> Result<Self> {
        Ok(Self { anywhere: build(&translate::from_java(java)?)?, whole: OnceLock::new() })
    }

    /// The pattern that was compiled with the expression or, if it comes from the record, a new one.
    pub fn of<'v>(scope: &Scope, value: &'v Value) -> Result<Cow<'v, Self>> {
        match (value, value.as_object()) {
            (_, Some(Object::Pattern(pattern))) => Ok(Cow::Borrowed(pattern)),
            (Value::Text(text), _) => scope.spend(limits::REGEX_WORK).and_then(|()| Self::new(text)).map(Cow::Owned),
            _ => fail!("expected a regular expression, found {}", value.describe()),
        }
    }

    pub fn matches(&self, text: &str) -> Result<bool> {
        let whole = self.whole.get_or_init(|| build(&format!(r"\A(?:{})\z", self.anywhere)));
        whole.as_ref().map(|whole| whole.is_match(text)).map_err(Clone::clone)
    }

    /// Unlike the engine's own iterator, Java's finds an empty match right after one that is not empty.
    fn find_all<'t>(&'t self, scope: &Scope, text: &'t str) -> impl Iterator<Item = Result<Range<usize>>> {
        let (mut from, mut meter) = (Some(0), Meter::new(self.anywhere.as_str(), text));
        std::iter::from_fn(move || {
            if let Err(error) = meter.cost_of_search(from?).and_then(|bytes| scope.spend(bytes)) {
                return Some(Err(error));
            }
            let found = self.anywhere.find_at(text, from?)?.range();
            let next_character = || text[found.end..].chars().next().map(|next| found.end + next.len_utf8());
            from = if found.is_empty() { next_character() } else { Some(found.end) };
            Some(Ok(found))
        })
    }

    /// Java's `split`: at most `limit` parts if that is positive, and no empty ones at the end if it is 0.
    pub fn split<'a>(&self, scope: &Scope, text: &Cow<'a, str>, limit: i32) -> Result<Value<'a>> {
        let cuts = self.find_all(scope, text).filter(|cut| *cut != Ok(0..0));
        let (mut parts, mut start) = (Vec::new(), 0);
        for cut in cuts.take(if limit > 0 { limit as usize - 1 } else { usize::MAX }) {
            let cut = cut?;
            check_size(parts.len() * limits::ELEMENT_BYTES)?;
            parts.push(start..cut.start);
            start = cut.end;
        }
        parts.push(start..text.len());
        while limit == 0 && start > 0 && parts.pop_if(|part| part.start == part.end).is_some() {}
        Ok(Value::list(parts.into_iter().map(|part| slice(text, part).into())))
    }

    /// Replaces the first `most` matches. In `replacement`, `$1` and `${name}` are groups and `\` escapes.
    pub fn replace(&self, scope: &Scope, text: &str, replacement: &str, most: usize) -> Result<String> {
        let is_literal = !replacement.contains(['$', '\\']);
        let (mut out, mut copied, mut template_bytes) = (String::with_capacity(text.len()), 0, 0);
        for found in self.find_all(scope, text).take(most) {
            let found = found?;
            out.push_str(&text[copied..found.start]);
            copied = found.end;
            match (!is_literal).then(|| self.anywhere.captures_at(text, found.start)).flatten() {
                Some(groups) => self.expand(replacement, &groups, &mut out)?,
                None => out.push_str(replacement),
            }
            // A template of empty groups writes nothing, but still takes time.
            template_bytes += replacement.len();
            check_size(out.len().max(template_bytes))?;
        }
        Ok(out + &text[copied..])
    }

    fn expand(&self, replacement: &str, groups: &Captures, out: &mut String) -> Result<()> {
        let mut rest = replacement;
        while let Some(at) = rest.find(['$', '\\']) {
            out.push_str(&rest[..at]);
            let after = &rest[at + 1..];
            let piece = if rest[at..].starts_with('$') {
                self.group(after).map(|(index, length)| (groups.get(index).map_or("", |group| group.as_str()), length))
            } else {
                after.chars().next().map(|escaped| (&after[..escaped.len_utf8()], escaped.len_utf8()))
            };
            let Some((text, length)) = piece else {
                return fail!(r"the replacement {} names no group; a plain $ is \$", excerpt(&rest[at..]));
            };
            out.push_str(text);
            check_size(out.len())?;
            rest = &after[length..];
        }
        out.push_str(rest);
        Ok(())
    }

    /// The group that `text` starts by naming, and the length of that name. `$12` is `$1` and `2` unless it exists.
    fn group(&self, text: &str) -> Option<(usize, usize)> {
        if let Some((name, _)) = text.strip_prefix('{').and_then(|inside| inside.split_once('}')) {
            return Some((self.anywhere.capture_names().position(|known| known == Some(name))?, name.len() + 2));
        }
        let digits = text.bytes().take(4).take_while(u8::is_ascii_digit).count();
        let mut numbers = (1..=digits).rev().filter_map(|length| Some((text[..length].parse().ok()?, length)));
        numbers.find(|(index, _)| *index < self.anywhere.captures_len())
    }
}

fn build(pattern: &str) -> Result<Regex> {
    RegexBuilder::new(pattern).size_limit(limits::REGEX_BYTES).nest_limit(limits::REGEX_DEPTH).build().map_err(
        |error| {
            // The report draws the translated pattern, which the user has never seen. Its last line is the cause.
            let report = error.to_string();
            EvalError::new(format!("wrong regular expression: {}", report.rsplit("error: ").next().unwrap_or_default()))
        },
    )
}
