//! A value that outlives its record, and keeps its type.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use crate::decimal::Decimal;
use crate::error::Result;
use crate::object::Object;
use crate::time::{Kind, Moment, Zone};
use crate::value::deeper;
use crate::{Value, json};

/// It mirrors [`Value`], which borrows and is free to change. This is stored: only add variants, at the end.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Kept {
    Null,
    Bool(bool),
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
    Digits(String),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Kept>),
    Map(Vec<(Kept, Kept)>),
    Json(String),
    /// An index into [`KINDS`], nanoseconds since the epoch, and the zone.
    Moment(usize, i128, String),
    Duration(i64, i32),
    /// Its text, and whether it divides exactly.
    Decimal(String, bool),
    /// Nanoseconds since the epoch.
    Date(i128),
}

/// Their order is stored.
const KINDS: [Kind; 6] =
    [Kind::Instant, Kind::LocalDate, Kind::LocalTime, Kind::LocalDateTime, Kind::OffsetDateTime, Kind::ZonedDateTime];

impl Kept {
    /// Objects other than decimals, dates, times and durations are kept as their text.
    pub fn of(value: &Value) -> Result<Self> {
        Self::at_depth(value, 0)
    }

    fn at_depth(value: &Value, depth: usize) -> Result<Self> {
        let inner = |value: &Value| Self::at_depth(value, deeper(depth)?);
        let pair = |(key, value): &(Value, Value)| Ok((inner(key)?, inner(value)?));
        Ok(match value {
            Value::Null => Self::Null,
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Int(number) => Self::Int(*number),
            Value::Long(number) => Self::Long(*number),
            Value::Float(number) => Self::Float(*number),
            Value::Double(number) => Self::Double(*number),
            Value::Digits(digits) => Self::Digits(digits.to_string()),
            Value::Text(text) => Self::Text(text.to_string()),
            Value::Bytes(bytes) => Self::Bytes(bytes.to_vec()),
            Value::List(items) => Self::List(items.iter().map(inner).collect::<Result<_>>()?),
            Value::Map(pairs) => Self::Map(pairs.iter().map(pair).collect::<Result<_>>()?),
            Value::Entry(entry) => Self::Map(vec![pair(entry)?]),
            Value::Json(_) | Value::Headers(_) | Value::Message(_) => Self::Json(value.to_json()?),
            Value::Object(object) => match &**object {
                Object::Moment(moment) => {
                    let kind = KINDS.iter().position(|kind| *kind == moment.kind).unwrap_or_default();
                    Self::Moment(kind, moment.nanos(), moment.zone.to_string())
                }
                Object::Duration(duration) => Self::Duration(duration.as_secs(), duration.subsec_nanos()),
                Object::Decimal(decimal) => Self::Decimal(decimal.to_string(), decimal.divides_exactly),
                Object::Date(date) => Self::Date(date.nanos()),
                other => Self::Text(other.to_string()),
            },
        })
    }

    pub fn value(&self) -> Result<Value<'_>> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => Value::Bool(*truth),
            Self::Int(number) => Value::Int(*number),
            Self::Long(number) => Value::Long(*number),
            Self::Float(number) => Value::Float(*number),
            Self::Double(number) => Value::Double(*number),
            Self::Digits(digits) => Value::Digits(digits.into()),
            Self::Text(text) => Value::Text(text.into()),
            Self::Bytes(bytes) => Value::Bytes(bytes.into()),
            Self::List(items) => Value::list(items.iter().map(Self::value).collect::<Result<Vec<_>>>()?),
            Self::Map(pairs) => {
                let pairs = pairs.iter().map(|(key, value)| Ok((key.value()?, value.value()?)));
                Value::Map(pairs.collect::<Result<Vec<_>>>()?.into())
            }
            Self::Json(text) => json::parse(&text.into())?,
            Self::Moment(kind, nanos, zone) => {
                let kind = KINDS.get(*kind).copied().unwrap_or(Kind::Instant);
                Object::Moment(Moment::at(kind, *nanos, Zone::named(zone)?)?).into()
            }
            Self::Duration(seconds, nanos) => Object::Duration(SignedDuration::new(*seconds, *nanos)).into(),
            Self::Decimal(text, divides_exactly) => {
                let mut decimal = Decimal::of(&text.as_str().into())?;
                decimal.divides_exactly = *divides_exactly;
                decimal.into()
            }
            Self::Date(nanos) => Object::Date(Moment::at(Kind::ZonedDateTime, *nanos, Zone::system())?).into(),
        })
    }
}
