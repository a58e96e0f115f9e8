//! The conditions of `[?(…)]`. Values of the wrong kind make a condition false, never an error.

use std::cmp::Ordering;

use super::{JsonPath, Search};
use crate::compare::{are_equal, order};
use crate::error::Result;
use crate::number::Number;
use crate::pattern::Pattern;
use crate::{Value, limits};

#[derive(Clone, Debug)]
pub enum Filter {
    Any(Vec<Filter>),
    All(Vec<Filter>),
    Not(Box<Filter>),
    Exists(Box<Operand>),
    Matches(Box<(Operand, Pattern)>),
    Compare(Box<(Operand, Test, Operand)>),
}

#[derive(Clone, Debug)]
pub enum Operand {
    Literal(Value<'static>),
    /// A path from `@`.
    Current(JsonPath),
    /// A path from `$`.
    Root(JsonPath),
}

#[derive(Clone, Copy, Debug)]
pub enum Test {
    Equal,
    NotEqual,
    Is(Ordering),
    IsNot(Ordering),
    In,
    NotIn,
    Contains,
    SubsetOf,
    AnyOf,
    NoneOf,
    Size,
    Empty,
}

/// Longer spellings come before their prefixes.
pub const TESTS: &[(&str, Test)] = &[
    ("==", Test::Equal),
    ("!=", Test::NotEqual),
    ("<=", Test::IsNot(Ordering::Greater)),
    (">=", Test::IsNot(Ordering::Less)),
    ("<", Test::Is(Ordering::Less)),
    (">", Test::Is(Ordering::Greater)),
    ("in", Test::In),
    ("nin", Test::NotIn),
    ("contains", Test::Contains),
    ("subsetof", Test::SubsetOf),
    ("anyof", Test::AnyOf),
    ("noneof", Test::NoneOf),
    ("size", Test::Size),
    ("empty", Test::Empty),
];

impl Filter {
    pub(super) fn accepts<'a>(&self, search: &Search<'a, '_>, current: &Value<'a>) -> Result<bool> {
        let value = |operand: &Operand| operand.value(search, current);
        match self {
            Self::Any(filters) => any(filters, |filter| filter.accepts(search, current)),
            Self::All(filters) => Ok(!any(filters, |filter| Ok(!filter.accepts(search, current)?))?),
            Self::Not(filter) => Ok(!filter.accepts(search, current)?),
            Self::Exists(operand) => Ok(value(operand)?.is_some()),
            Self::Matches(parts) => {
                let Some(value) = value(&parts.0)? else { return Ok(false) };
                let is_scalar = |value: &Value| !(value.is_null() || value.is_list() || value.is_map());
                let candidates = value.elements()?.unwrap_or_else(|| vec![value]);
                any(&candidates, |candidate| Ok(is_scalar(candidate) && parts.1.matches(&candidate.to_text())?))
            }
            Self::Compare(parts) => match (value(&parts.0)?, value(&parts.2)?) {
                (Some(left), Some(right)) => parts.1.holds(search, &left, &right),
                _ => Ok(matches!(parts.1, Test::NotEqual | Test::NotIn)),
            },
        }
    }
}

impl Operand {
    fn value<'a>(&self, search: &Search<'a, '_>, current: &Value<'a>) -> Result<Option<Value<'a>>> {
        let value = match self {
            Self::Literal(value) => Some(value.clone()),
            Self::Current(path) => search.follow(path, 0, current.clone())?.ok(),
            Self::Root(path) => search.at_root(path)?.ok(),
        };
        search.scope.spend(limits::ELEMENT_BYTES + value.as_ref().map_or(0, Value::extent)).map(|()| value)
    }
}

impl Test {
    fn holds(self, search: &Search, left: &Value, right: &Value) -> Result<bool> {
        let has = |list: &[Value], wanted: &Value| {
            any(list, |element| {
                search.scope.spend(limits::ELEMENT_BYTES + element.extent() + wanted.extent())?;
                is_same(element, wanted)
            })
        };
        let is_ordered = |test: &dyn Fn(Ordering) -> bool| {
            let is_comparable = Number::of(left).and(Number::of(right)).is_some()
                || matches!((left, right), (Value::Text(_), Value::Text(_)));
            Ok(is_comparable && order(left, right)?.is_some_and(test))
        };
        match (self, left, right) {
            (Self::Equal, ..) => is_same(left, right),
            (Self::NotEqual, ..) => Ok(!is_same(left, right)?),
            (Self::Is(wanted), ..) => is_ordered(&|order| order == wanted),
            (Self::IsNot(excluded), ..) => is_ordered(&|order| order != excluded),
            (Self::In, ..) => has(&right.items()?.unwrap_or_default(), left),
            (Self::NotIn, ..) => Ok(!has(&right.items()?.unwrap_or_default(), left)?),
            (Self::Contains, Value::Text(text), Value::Text(part)) => Ok(text.contains(&**part)),
            (Self::Contains, ..) => has(&left.items()?.unwrap_or_default(), right),
            (Self::Size, ..) => Ok(size(left)?.is_some_and(|size| Some(size as i64) == right.as_i64())),
            (Self::Empty, _, Value::Bool(wanted)) => Ok(size(left)?.is_some_and(|size| (size == 0) == *wanted)),
            _ => match (self, left.items()?, right.items()?) {
                (Self::SubsetOf, Some(left), Some(right)) => Ok(!any(&left, |element| Ok(!has(&right, element)?))?),
                (Self::AnyOf, Some(left), Some(right)) => any(&left, |element| has(&right, element)),
                (Self::NoneOf, Some(left), Some(right)) => Ok(!any(&left, |element| has(&right, element))?),
                _ => Ok(false),
            },
        }
    }
}

/// Unlike SpEL, Jayway takes a number and its text for equal.
fn is_same(left: &Value, right: &Value) -> Result<bool> {
    match (left, right, Number::of(left), Number::of(right)) {
        (Value::Text(text), number, _, Some(_)) => Ok(*text == number.to_text()),
        (_, Value::Text(text), Some(number), _) => Ok(match (number.whole(), text.parse::<i128>()) {
            (Some(whole), Ok(written)) => whole == written,
            _ => text.parse::<f64>() == Ok(number.to_f64()),
        }),
        _ => are_equal(left, right),
    }
}

fn size(value: &Value) -> Result<Option<usize>> {
    match value {
        Value::Text(text) => Ok(Some(text.encode_utf16().count())),
        _ => Ok(value.items()?.map(|items| items.len())),
    }
}

fn any<T>(items: &[T], test: impl Fn(&T) -> Result<bool>) -> Result<bool> {
    items.iter().map(test).find(|result| *result != Ok(false)).unwrap_or(Ok(false))
}
