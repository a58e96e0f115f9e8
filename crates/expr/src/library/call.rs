use std::borrow::Cow;

use super::numbers::parse_real;
use crate::Value;
use crate::decimal::Decimal;
use crate::error::{Result, fail};
use crate::eval::Scope;
use crate::number::Number;

/// A call in progress. The parser has checked the number of arguments; the accessors convert them as Spring does.
pub struct Call<'a, 'c> {
    pub scope: &'c Scope<'a>,
    /// Null for a function or a static method.
    pub target: Value<'a>,
    pub arguments: &'c [Value<'a>],
}

impl<'a> Call<'a, '_> {
    /// The target of a `String` method.
    pub fn string(&self) -> &Cow<'a, str> {
        if let Value::Text(text) = &self.target { text } else { &Cow::Borrowed("") }
    }

    pub fn has(&self, index: usize) -> bool {
        index < self.arguments.len()
    }

    pub fn text(&self, index: usize) -> Result<Cow<'_, str>> {
        match &self.arguments[index] {
            absent if absent.is_null() || absent.is_map() => fail!("expected a String, found {}", absent.describe()),
            value => self.scope.spend(value.extent()).and_then(|()| value.to_argument()),
        }
    }

    /// The arguments from `index` on or, if there is only one and it is a list, its elements.
    pub fn rest(&self, index: usize) -> Result<Vec<Value<'a>>> {
        let spread = if let [only] = &self.arguments[index..] { only.elements()? } else { None };
        Ok(spread.unwrap_or_else(|| self.arguments[index..].to_vec()))
    }

    /// Every supported locale behaves alike, so an optional one only needs checking.
    pub fn check_locale(&self, index: usize) -> Result<()> {
        match self.arguments.get(index).filter(|locale| locale.type_name() != "Locale") {
            Some(other) => fail!("expected T(java.util.Locale).ROOT, ENGLISH or US, found {}", other.describe()),
            None => Ok(()),
        }
    }

    pub fn whole<T: TryFrom<i128>>(&self, index: usize) -> Result<T> {
        to_whole(&self.arguments[index])
    }

    pub fn int_or(&self, index: usize, default: i32) -> Result<i32> {
        self.arguments.get(index).map_or(Ok(default), to_whole)
    }

    pub fn number(&self, index: usize) -> Result<Number> {
        let number = to_number(&self.arguments[index])?;
        match self.arguments[index].as_decimal() {
            Some(decimal) if !Decimal::of(&number.into()).is_ok_and(|back| back.compare(decimal).is_eq()) => {
                fail!("a double would lose digits of the decimal; use its own methods, or doubleValue() to allow that")
            }
            _ => Ok(number),
        }
    }

    pub fn real(&self, index: usize) -> Result<f64> {
        self.number(index).map(Number::to_f64)
    }
}

pub fn to_whole<T: TryFrom<i128>>(value: &Value) -> Result<T> {
    match (value, to_number(value)?) {
        (Value::Text(_), Number::Double(_)) => fail!("expected a whole number, found {}", value.describe()),
        (_, number) => number.truncate(),
    }
}

fn to_number(value: &Value) -> Result<Number> {
    let parsed = match value {
        Value::Text(text) => {
            text.trim().parse().ok().map(Number::from_whole).or_else(|| parse_real(text).map(Number::Double))
        }
        _ => Number::of(value),
    };
    parsed.map_or_else(|| fail!("expected a number, found {}", value.describe()), Ok)
}
