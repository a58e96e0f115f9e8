//! The functions that can end a JSON path.

use super::children;
use crate::Value;
use crate::error::{Result, fail};
use crate::number::Number;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Length,
    Keys,
    First,
    Last,
    Min,
    Max,
    Sum,
    Average,
}

pub const NAMES: &[(&str, Function)] = &[
    ("length", Function::Length),
    ("size", Function::Length),
    ("keys", Function::Keys),
    ("first", Function::First),
    ("last", Function::Last),
    ("min", Function::Min),
    ("max", Function::Max),
    ("sum", Function::Sum),
    ("avg", Function::Average),
];

impl Function {
    pub fn on<'a>(self, value: &Value<'a>) -> Result<Value<'a>> {
        match self {
            Self::Length if value.is_list() || value.is_map() => Ok(children(value)?.len().into()),
            Self::Length => Ok(Value::Null),
            Self::Keys => {
                Ok(value.pairs()?.map_or(Value::Null, |all| Value::list(all.iter().map(|pair| pair.0.clone()))))
            }
            _ => match value.elements()? {
                Some(elements) => self.on_elements(elements),
                None => fail!("the JSON path's function needs an array, found {}", value.describe()),
            },
        }
    }

    /// After a path that starts with `..`, a function takes all the matches together.
    pub fn on_all(self, matches: Vec<Value<'_>>) -> Result<Value<'_>> {
        match self {
            Self::Length => {
                matches.iter().map(|value| Ok(children(value)?.len())).sum::<Result<usize>>().map(Value::from)
            }
            _ => self.on(&Value::list(matches)),
        }
    }

    fn on_elements(self, elements: Vec<Value<'_>>) -> Result<Value<'_>> {
        let numbers = || elements.iter().filter_map(Number::of).map(Number::to_f64);
        let sum = || numbers().reduce(|sum, number| sum + number);
        let result = match self {
            Self::First => elements.first().cloned(),
            Self::Last => elements.last().cloned(),
            Self::Min => numbers().reduce(f64::min).map(Value::Double),
            Self::Max => numbers().reduce(f64::max).map(Value::Double),
            Self::Average => sum().map(|sum| Value::Double(sum / numbers().count() as f64)),
            _ => sum().map(Value::Double),
        };
        result.map_or_else(|| fail!("the JSON path's function found nothing to work on in the array"), Ok)
    }
}
