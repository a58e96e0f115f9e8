//! `StringBuilder`. An expression cannot name one twice, so a method may return a changed copy.

use super::text::{character_at, index_of, length, offset, span};
use super::{Call, Class, Receiver, def};
use crate::Value;
use crate::compare::characters;
use crate::error::Result;
use crate::object::Object;

pub const CLASSES: &[Class] = &[Class {
    name: "java.lang.StringBuilder",
    statics: &[def("new(text?)", |call| match call.arguments {
        // A number is a capacity.
        [] | [Value::Int(_)] => builder([]),
        _ => builder([&call.text(0)?]),
    })],
}];

pub const STRING_BUILDER: Receiver = Receiver {
    name: "StringBuilder",
    accepts: |value| matches!(value.as_object(), Some(Object::Builder(_))),
    methods: &[
        def("append(value)", |call| builder([own(call), &call.arguments[0].to_exact_text()?])),
        def("insert(index, value)", |call| {
            let (before, after) = own(call).split_at(offset(own(call), call.whole(0)?)?);
            builder([before, &call.arguments[1].to_exact_text()?, after])
        }),
        def("delete(from, to)", |call| splice(call, call.whole(1)?, "")),
        def("deleteCharAt(index)", |call| {
            let (text, index) = (own(call), call.whole::<i32>(0)?);
            builder([&text[..offset(text, index)?], &text[offset(text, index.saturating_add(1))?..]])
        }),
        def("replace(from, to, text)", |call| splice(call, call.whole(1)?, &call.text(2)?)),
        def("reverse()", |call| Ok(Object::Builder(own(call).chars().rev().collect()).into())),
        def("length()", |call| Ok(length(own(call)).into())),
        def("isEmpty()", |call| Ok(own(call).is_empty().into())),
        def("charAt(index)", |call| character_at(&own(call).to_owned().into(), call.whole(0)?)),
        def("indexOf(text, from?)", |call| index_of(call, own(call))),
        def("substring(from, to?)", |call| {
            let to = call.has(1).then(|| call.whole(1)).transpose()?;
            Ok(own(call)[span(own(call), call.whole(0)?, to)?].to_owned().into())
        }),
    ],
};

fn own<'c>(call: &'c Call) -> &'c str {
    characters(&call.target).unwrap_or_default()
}

fn builder<'a, const N: usize>(parts: [&str; N]) -> Result<Value<'a>> {
    Ok(Object::Builder(parts.concat()).into())
}

/// Replaces from the first argument up to `to`, which may lie past the end.
fn splice<'a>(call: &Call, to: i32, replacement: &str) -> Result<Value<'a>> {
    let text = own(call);
    let cut = span(text, call.whole(0)?, Some(to).filter(|to| i64::from(*to) < length(text) as i64))?;
    builder([&text[..cut.start], replacement, &text[cut.end..]])
}
