//! Java's regular expressions, on an engine that runs in linear time.

use std::borrow::Cow;

use regex::{Regex, RegexBuilder};

use crate::error::{Result, fail};
use crate::eval::Scope;
use crate::object::Object;
use crate::value::{check_size, slice};
use crate::{Value, limits};

#[derive(Clone, Debug)]
pub struct Pattern {
    anywhere: Regex,
    whole: Regex,
}

impl Pattern {
    pub fn new(java: &str) -> Result<Self> {
        let translated = java
            .replace("\\W", "[^0-9A-Za-z_]")
            .replace("\\w", "[0-9A-Za-z_]")
            .replace("\\d", "[0-9]")
            .replace("\\s", "[[:space:]]");
        Ok(Self { anywhere: build(&translated)?, whole: build(&format!(r"\A(?:{translated})\z"))? })
    }

    /// The pattern that was compiled with the expression or, if it comes from the record, a new one.
    pub fn of<'v>(scope: &Scope, value: &'v Value) -> Result<Cow<'v, Self>> {
        match (value, value.as_object()) {
            (_, Some(Object::Pattern(pattern))) => Ok(Cow::Borrowed(pattern)),
            (Value::Text(text), _) => {
                scope.spend(limits::REGEX_BYTES / 64).and_then(|()| Self::new(text)).map(Cow::Owned)
            }
            _ => fail!("expected a regular expression, found {}", value.describe()),
        }
    }

    pub fn matches(&self, text: &str) -> Result<bool> {
        Ok(self.whole.is_match(text))
    }

    /// Java's `split`: at most `limit` parts if that is positive, and no empty ones at the end if it is 0.
    pub fn split<'a>(&self, text: &Cow<'a, str>, limit: i32) -> Result<Value<'a>> {
        let cuts = self.anywhere.find_iter(text).filter(|cut| cut.end() > 0);
        let (mut parts, mut start) = (Vec::new(), 0);
        for cut in cuts.take(if limit > 0 { limit as usize - 1 } else { usize::MAX }) {
            check_size(parts.len() * limits::ELEMENT_BYTES)?;
            parts.push(start..cut.start());
            start = cut.end();
        }
        parts.push(start..text.len());
        while limit == 0 && start > 0 && parts.pop_if(|part| part.start == part.end).is_some() {}
        Ok(Value::list(parts.into_iter().map(|part| slice(text, part).into())))
    }

    pub fn replace(&self, text: &str, replacement: &str, most: usize) -> Result<String> {
        Ok(self.anywhere.replacen(text, most, replacement).into_owned())
    }
}

fn build(pattern: &str) -> Result<Regex> {
    RegexBuilder::new(pattern).size_limit(limits::REGEX_BYTES).build().or_else(|error| {
        let report = error.to_string();
        fail!("wrong regular expression: {}", report.rsplit("error: ").next().unwrap_or_default())
    })
}
