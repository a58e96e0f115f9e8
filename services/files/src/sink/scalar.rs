//! The type of a column of single values, and a JSON value as such a column stores it. Nothing is rounded.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use jiff::{Timestamp, civil};
use leat_core::{Decimal, Type, json};
use serde::{Deserialize, Serialize};

/// What fits in the 16 bytes that readers take.
const MOST_DIGITS: u32 = 38;

/// This is a stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scalar {
    Boolean,
    Int32,
    /// Its values so far would fit a double too.
    SmallInt64,
    Int64,
    Float32,
    Float64,
    Decimal {
        precision: u32,
        scale: u32,
    },
    String,
    /// A string as it is, and any other value as its JSON.
    Text,
    /// The JSON of any value.
    Json,
    /// A string that holds JSON.
    JsonText,
    Bytes,
    Date,
    Time,
    Timestamp {
        has_zone: bool,
        has_nanos: bool,
    },
}

pub enum Cell<'a> {
    Boolean(bool),
    Int32(i32),
    Int64(i64),
    Float32(f32),
    Float64(f64),
    Decimal(i128),
    Bytes(Cow<'a, [u8]>),
}

impl Scalar {
    /// For a type that a schema or an option has declared. `None` leaves it to the data.
    pub fn of(its_type: &Type) -> Option<Self> {
        Some(match *its_type {
            Type::Any | Type::Array(_) | Type::Record(_) => return None,
            Type::Boolean => Self::Boolean,
            Type::Integer { bytes: 8 } => Self::Int64,
            Type::Integer { .. } => Self::Int32,
            Type::Float { is_single } => [Self::Float64, Self::Float32][usize::from(is_single)],
            Type::Decimal { precision: Some(precision @ 1..=MOST_DIGITS), scale: Some(scale @ 0..) }
                if scale as u32 <= precision =>
            {
                Self::Decimal { precision, scale: scale as u32 }
            }
            Type::Decimal { .. } | Type::Text | Type::Bits | Type::Uuid | Type::TimeWithOffset | Type::Interval => {
                Self::Text
            }
            Type::Map(_) => Self::Json,
            Type::JsonText => Self::JsonText,
            Type::Bytes => Self::Bytes,
            Type::Date => Self::Date,
            Type::Time { .. } => Self::Time,
            Type::Timestamp { digits, has_zone } => Self::Timestamp { has_zone, has_nanos: digits > 6 },
        })
    }

    /// The narrowest for a value that is no null, list or object.
    pub fn guess(json: &str) -> Self {
        match json.as_bytes().first() {
            Some(b'"') => Self::String,
            Some(b't' | b'f') => Self::Boolean,
            _ => [Self::SmallInt64, Self::Int64]
                .into_iter()
                .find(|it| json.parse::<i64>().is_ok() && it.cell(json).is_some())
                .unwrap_or(Self::Float64),
        }
    }

    /// The type that holds every value of both, if one of them does.
    pub fn widened(self, other: Self) -> Option<Self> {
        let holds = |wide: Self, narrow: Self| match (wide, narrow) {
            (Self::Int64, Self::Int32 | Self::SmallInt64)
            | (Self::Float64, Self::Int32 | Self::SmallInt64 | Self::Float32) => true,
            (Self::Text, Self::String) => true,
            (Self::Decimal { precision, scale }, Self::Decimal { precision: narrow, scale: fewer }) => {
                scale >= fewer && precision - scale >= narrow - fewer
            }
            _ => wide == narrow,
        };
        [(self, other), (other, self)].into_iter().find(|(wide, narrow)| holds(*wide, *narrow)).map(|(wide, _)| wide)
    }

    /// `None` if the column cannot hold the value as it is.
    pub fn cell(self, json: &str) -> Option<Cell<'_>> {
        let string = || json::read_string(json).ok();
        let bytes = |text| Some(Cell::Bytes(into_bytes(text)));
        Some(match self {
            Self::Boolean => Cell::Boolean(unquoted(json).parse().ok()?),
            Self::Int32 => Cell::Int32(scaled(unquoted(json), 0)?.try_into().ok()?),
            Self::SmallInt64 => Cell::Int64(scaled(json, 0).filter(|number| number.abs() <= 1 << 53)? as i64),
            Self::Int64 => Cell::Int64(scaled(unquoted(json), 0)?.try_into().ok()?),
            Self::Float32 => Cell::Float32(float(unquoted(json), true)?.parse().ok()?),
            Self::Float64 => Cell::Float64(float(unquoted(json), false)?.parse().ok()?),
            Self::Decimal { precision, scale } => {
                Cell::Decimal(scaled(unquoted(json), scale).filter(|number| number.abs() < 10_i128.pow(precision))?)
            }
            Self::String => bytes(string()?)?,
            Self::Text if json.starts_with('"') => bytes(string()?)?,
            Self::JsonText if json.starts_with('"') => {
                bytes(string().filter(|text| json::read_value(text).is_some())?)?
            }
            Self::Text | Self::Json | Self::JsonText => bytes(json.into())?,
            Self::Bytes => Cell::Bytes(BASE64_STANDARD.decode(&*string()?).ok()?.into()),
            Self::Date => Cell::Int32(days(string()?.trim_end_matches('Z'))?),
            Self::Time => {
                let time = string()?.trim_end_matches('Z').parse::<Time>().ok()?.duration_since(Time::midnight());
                Cell::Int64(exactly(time.as_nanos(), 1000)?)
            }
            Self::Timestamp { has_zone, has_nanos } => Cell::Int64(match &*string()? {
                // As DuckDB has them.
                "infinity" => i64::MAX,
                "-infinity" => -i64::MAX,
                text => exactly(nanoseconds(text, has_zone)?, if has_nanos { 1 } else { 1000 })?,
            }),
        })
    }

    pub fn describe(self) -> String {
        match self {
            Self::Boolean => "true or false".to_owned(),
            Self::Int32 | Self::SmallInt64 | Self::Int64 => "whole numbers".to_owned(),
            Self::Float32 | Self::Float64 => "floating-point numbers".to_owned(),
            Self::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
            Self::String | Self::Text => "text".to_owned(),
            Self::Json | Self::JsonText => "JSON".to_owned(),
            Self::Bytes => "bytes in Base64".to_owned(),
            Self::Date => "dates such as 2025-06-01".to_owned(),
            Self::Time => "times of day".to_owned(),
            Self::Timestamp { has_zone: true, .. } => "times such as 2025-06-01T12:00:00Z".to_owned(),
            Self::Timestamp { .. } => "times with no offset, such as 2025-06-01T12:00:00".to_owned(),
        }
    }
}

fn into_bytes(text: Cow<'_, str>) -> Cow<'_, [u8]> {
    match text {
        Cow::Borrowed(text) => text.as_bytes().into(),
        Cow::Owned(text) => text.into_bytes().into(),
    }
}

/// Cells of CSV are strings, so a column that is declared takes a number in quotes too.
fn unquoted(json: &str) -> &str {
    json.trim_matches('"')
}

/// A number times ten to the `scale`, if that is whole.
fn scaled(text: &str, scale: u32) -> Option<i128> {
    // `007` is another key than `7`.
    if matches!(text.trim_start_matches('-').as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..]) {
        return None;
    } else if let (Ok(whole), 0) = (text.parse::<i64>(), scale) {
        return Some(whole.into());
    }
    let number = Decimal::parse(text)?;
    if number.extent().0 == 0 {
        return Some(0);
    }
    let zeros = u32::try_from(i64::from(scale) - number.scale()).ok()?;
    let digits: i128 = format!("{}{}", number.sign(), number.digits().take(40).collect::<String>()).parse().ok()?;
    digits.checked_mul(10_i128.checked_pow(zeros)?)
}

fn float(text: &str, is_single: bool) -> Option<&str> {
    let fits = ["NaN", "Infinity", "-Infinity"].contains(&text)
        || Decimal::parse(text).is_some_and(|it| it.fits_float(is_single));
    fits.then_some(text)
}

fn days(text: &str) -> Option<i32> {
    match text {
        "infinity" => Some(i32::MAX),
        "-infinity" => Some(-i32::MAX),
        // The parser would drop a time of day.
        _ if text.contains(':') => None,
        _ => Some((text.parse::<Date>().ok()?.duration_since(civil::date(1970, 1, 1)).as_hours() / 24) as i32),
    }
}

fn nanoseconds(text: &str, has_zone: bool) -> Option<i128> {
    let pieces = jiff::fmt::temporal::Pieces::parse(text).ok()?;
    let offset = pieces.to_numeric_offset();
    // Not by way of `Timestamp`, which ends before the last day of the year 9999.
    let since = DateTime::from_parts(pieces.date(), pieces.time()?)
        .duration_since(Offset::UTC.to_datetime(Timestamp::UNIX_EPOCH));
    (offset.is_some() == has_zone)
        .then(|| since.as_nanos() - i128::from(offset.map_or(0, Offset::seconds)) * 1_000_000_000)
}

fn exactly(nanoseconds: i128, unit: i128) -> Option<i64> {
    Some(nanoseconds).filter(|it| it % unit == 0).and_then(|it| (it / unit).try_into().ok())
}
