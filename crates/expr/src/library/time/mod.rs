//! `java.time`, and the arguments that its methods take.

mod classes;
pub mod dates;
pub mod methods;

pub use classes::{CLASSES, now};

use super::Call;
use crate::Value;
use crate::error::{Result, fail};
use crate::number::Number;
use crate::object::Object;
use crate::time::{Formatter, Moment, Unit, Zone};

/// `#epochMillis` and `#epochSeconds`. A fraction counts to the microsecond, which is all that a double holds.
pub fn since_epoch<'a>(call: &Call, size: i128) -> Result<Value<'a>> {
    if call.arguments[0].is_null() {
        return Ok(Value::Null);
    }
    let number = call.number(0)?;
    let micros = || Number::Double((number.to_f64() * (size / 1000) as f64).round()).truncate::<i128>();
    let nanos = match number.whole() {
        Some(whole) => whole.saturating_mul(size),
        None => micros()?.saturating_mul(1000),
    };
    Moment::instant(nanos).map(Value::from)
}

impl From<Moment> for Value<'_> {
    fn from(moment: Moment) -> Self {
        Object::Moment(moment).into()
    }
}

fn moment<'v>(value: &'v Value) -> Result<&'v Moment> {
    match value.as_object() {
        Some(Object::Moment(moment)) => Ok(moment),
        _ => fail!("expected a date or time, found {}", value.describe()),
    }
}

fn formatter<'v>(value: &'v Value) -> Result<&'v Formatter> {
    match value.as_object() {
        Some(Object::Formatter(formatter)) => Ok(formatter),
        _ => fail!("expected a DateTimeFormatter, found {}", value.describe()),
    }
}

fn zone(call: &Call, index: usize) -> Result<Zone> {
    match call.arguments[index].as_object() {
        Some(Object::Zone(zone)) => Ok(zone.clone()),
        _ => Zone::named(&call.text(index)?),
    }
}

fn nanos(call: &Call, index: usize, size: i128) -> Result<i128> {
    Ok(i128::from(call.whole::<i64>(index)?) * size)
}

fn between(call: &Call, unit: Unit) -> Result<i128> {
    moment(&call.arguments[0])?.until(moment(&call.arguments[1])?, unit)
}
