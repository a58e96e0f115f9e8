//! `String`. Lengths and positions count UTF-16 units, as Java's do.

use std::borrow::Cow;
use std::ops::Range;

use super::format::format;
use super::{Call, Class, Receiver, bytes, def};
use crate::Value;
use crate::error::{Result, fail};
use crate::object::Object;
use crate::pattern::Pattern;
use crate::value::{check_size, range_in, slice};

pub const STRING: Receiver = Receiver {
    name: "String",
    accepts: |value| matches!(value, Value::Text(_)),
    methods: &[
        def("length()", |call| Ok(length(call.string()).into())),
        def("isEmpty()", |call| Ok(call.string().is_empty().into())),
        def("isBlank()", |call| Ok(call.string().chars().all(is_whitespace).into())),
        def("charAt(index)", |call| character_at(call.string(), call.whole(0)?)),
        def("substring(from, to?)", substring),
        def("contains(text)", |call| Ok(call.string().contains(&*call.text(0)?).into())),
        def("startsWith(text, from?)", |call| {
            let (text, prefix) = (call.string(), call.text(0)?);
            Ok(offset(text, call.int_or(1, 0)?).is_ok_and(|from| text[from..].starts_with(&*prefix)).into())
        }),
        def("endsWith(text)", |call| Ok(call.string().ends_with(&*call.text(0)?).into())),
        def("indexOf(text, from?)", |call| index_of(call, call.string())),
        def("lastIndexOf(text, from?)", last_index_of),
        def("equalsIgnoreCase(text)", |call| {
            Ok((!call.arguments[0].is_null() && folded(call.string()).eq(folded(&call.text(0)?))).into())
        }),
        def("compareTo(text)", |call| Ok(difference(call.string(), &call.text(0)?).into())),
        def("compareToIgnoreCase(text)", |call| {
            Ok(difference(&String::from_iter(folded(call.string())), &String::from_iter(folded(&call.text(0)?))).into())
        }),
        def("toUpperCase(locale?)", |call| call.check_locale(0).map(|()| call.string().to_uppercase().into())),
        def("toLowerCase(locale?)", |call| call.check_locale(0).map(|()| call.string().to_lowercase().into())),
        def("trim()", |call| part(call, |text| text.trim_matches(|c| c <= ' '))),
        def("strip()", |call| part(call, |text| text.trim_matches(is_whitespace))),
        def("stripLeading()", |call| part(call, |text| text.trim_start_matches(is_whitespace))),
        def("stripTrailing()", |call| part(call, |text| text.trim_end_matches(is_whitespace))),
        def("concat(text)", |call| Ok([&**call.string(), &call.text(0)?].concat().into())),
        def("repeat(count)", |call| repeat(call.string(), call.whole(0)?)),
        def("replace(text, replacement)", replace),
        def("formatted(values…)", |call| format(call.string(), &call.rest(0)?).map(Value::from)),
        def("getBytes(charset?)", bytes::encode),
        def("matches(regex)", |call| pattern(call)?.matches(call.string()).map(Value::Bool)),
        def("replaceAll(regex, replacement)", |call| {
            pattern(call)?.replace(call.scope, call.string(), &call.text(1)?, usize::MAX).map(Value::from)
        }),
        def("replaceFirst(regex, replacement)", |call| {
            pattern(call)?.replace(call.scope, call.string(), &call.text(1)?, 1).map(Value::from)
        }),
        def("split(regex, limit?)", |call| pattern(call)?.split(call.scope, call.string(), call.int_or(1, 0)?)),
    ],
};

pub const CLASSES: &[Class] = &[
    Class { name: "java.lang.CharSequence", statics: &[] },
    Class {
        name: "java.lang.String",
        statics: &[
            def("new(bytes?, charset?)", bytes::decode),
            def("valueOf(value)", |call| Ok(call.arguments[0].to_exact_text()?.into_owned().into())),
            def("format(template, values…)", |call| {
                let start = usize::from(call.has(1) && call.arguments[0].type_name() == "Locale");
                format(&call.text(start)?, &call.rest(start + 1)?).map(Value::from)
            }),
            def("join(separator, values…)", join),
        ],
    },
    Class {
        name: "java.util.Locale",
        statics: &[
            def("ROOT", |_| Ok(Object::Constant("Locale", "").into())),
            def("ENGLISH", |_| Ok(Object::Constant("Locale", "en").into())),
            def("US", |_| Ok(Object::Constant("Locale", "en_US").into())),
        ],
    },
];

pub fn length(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.chars().map(char::len_utf16).sum() }
}

/// The byte at which the UTF-16 unit `index` starts.
pub fn offset(text: &str, index: i32) -> Result<usize> {
    let Some(wanted) = usize::try_from(index).ok().filter(|wanted| *wanted <= length(text)) else {
        return fail!("there is no index \"{index}\" in a String of length {}", length(text));
    };
    let at = offset_from(text, wanted);
    if length(&text[..at]) == wanted { Ok(at) } else { fail!("index \"{index}\" would cut a character in two") }
}

/// The byte at which the first character at or after the UTF-16 unit `index` starts.
fn offset_from(text: &str, index: usize) -> usize {
    let mut units = 0;
    let is_reached = |(_, character): &(usize, char)| {
        units += character.len_utf16();
        units - character.len_utf16() >= index
    };
    text.char_indices().find(is_reached).map_or(text.len(), |(at, _)| at)
}

pub fn character_at<'a>(text: &Cow<'a, str>, index: i32) -> Result<Value<'a>> {
    Ok(slice(text, offset(text, index)?..offset(text, index.saturating_add(1))?).into())
}

pub fn repeat<'a>(text: &str, count: i32) -> Result<Value<'a>> {
    let Ok(count) = usize::try_from(count) else { return fail!("cannot repeat a String \"{count}\" times") };
    check_size(text.len().saturating_mul(count)).map(|()| text.repeat(count).into())
}

/// The bytes from one UTF-16 unit up to another, or to the end.
pub fn span(text: &str, from: i32, to: Option<i32>) -> Result<Range<usize>> {
    let (start, end) = (offset(text, from)?, to.map_or(Ok(text.len()), |to| offset(text, to))?);
    if start <= end { Ok(start..end) } else { fail!("the start, \"{from}\", lies after the end") }
}

fn substring<'a>(call: &Call<'a, '_>) -> Result<Value<'a>> {
    let to = call.has(1).then(|| call.whole(1)).transpose()?;
    Ok(slice(call.string(), span(call.string(), call.whole(0)?, to)?).into())
}

fn join<'a>(call: &Call<'a, '_>) -> Result<Value<'a>> {
    let (separator, values) = (call.text(0)?, call.rest(1)?);
    let parts = values.iter().map(Value::to_exact_text).collect::<Result<Vec<_>>>()?;
    check_size(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    Ok(parts.join(&separator).into())
}

fn part<'a>(call: &Call<'a, '_>, cut: fn(&str) -> &str) -> Result<Value<'a>> {
    let text = call.string();
    Ok(slice(text, range_in(text, cut(text))).into())
}

/// What `indexOf` looks for: text, or the character with this code.
fn needle<'c>(call: &'c Call) -> Result<Cow<'c, str>> {
    match call.arguments[0] {
        Value::Int(code) => Ok(char::from_u32(code as u32).unwrap_or(char::MAX).to_string().into()),
        _ => call.text(0),
    }
}

pub fn index_of<'a>(call: &Call, text: &str) -> Result<Value<'a>> {
    let from = offset_from(text, call.int_or(1, 0)?.max(0) as usize);
    Ok(text[from..].find(&*needle(call)?).map_or(Value::Int(-1), |at| length(&text[..from + at]).into()))
}

fn last_index_of<'a>(call: &Call<'a, '_>) -> Result<Value<'a>> {
    let (text, needle) = (call.string(), needle(call)?);
    let Ok(from) = usize::try_from(call.int_or(1, i32::MAX)?) else { return Ok(Value::Int(-1)) };
    let after = offset_from(text, from);
    let latest = if length(&text[..after]) > from { after - 1 } else { after };
    let found = text[..text.floor_char_boundary(latest + needle.len())].rfind(&*needle);
    Ok(found.map_or(Value::Int(-1), |at| length(&text[..at]).into()))
}

fn replace<'a>(call: &Call<'a, '_>) -> Result<Value<'a>> {
    let (text, old, new) = (call.string(), call.text(0)?, call.text(1)?);
    if new.len() > old.len() {
        check_size(text.matches(&*old).count().saturating_mul(new.len() - old.len()).saturating_add(text.len()))?;
    }
    Ok(text.replace(&*old, &new).into())
}

fn pattern<'c>(call: &'c Call) -> Result<Cow<'c, Pattern>> {
    Pattern::of(call.scope, &call.arguments[0])
}

/// Java's `compareTo`: the difference of the first units that differ, or of the lengths.
fn difference(left: &str, right: &str) -> i32 {
    let unequal = left.encode_utf16().zip(right.encode_utf16()).find(|(left, right)| left != right);
    unequal
        .map_or_else(|| length(left) as i32 - length(right) as i32, |(left, right)| i32::from(left) - i32::from(right))
}

/// Java ignores case a character at a time, so `ß` is not `ss`.
fn folded(text: &str) -> impl Iterator<Item = char> {
    let upper = |c: char| Some(c.to_uppercase()).filter(|upper| upper.len() == 1).and_then(|mut upper| upper.next());
    text.chars().map(move |c| upper(c).unwrap_or(c).to_lowercase().next().unwrap_or(c))
}

/// Java's `Character.isWhitespace`, which leaves out the spaces that do not break.
fn is_whitespace(character: char) -> bool {
    matches!(character, '\x1c'..='\x1f')
        || character.is_whitespace() && !matches!(character, '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}')
}
