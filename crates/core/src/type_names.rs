//! Types as words, for options and for the header in which a source says what JSON cannot show.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::{Type, json};

const EXPECTED: &str = "text, boolean, int16, int32, int64, float32, float64, decimal(PRECISION,SCALE), bytes, uuid, \
                        json, date, time, timestamp or timestamptz, or one of those with [] after it";
/// PostgreSQL's limit for the dimensions of an array.
const MOST_DIMENSIONS: usize = 6;

impl Type {
    /// Has the type of each field of a record's payload, as [`to_header`](Self::to_header) writes them.
    pub const HEADER: &str = "leat_types";

    /// A JSON object with the name of each field's type. This is a stored format: add words, and change none.
    pub fn to_header(&self) -> String {
        let fields: Vec<_> = self.fields().iter().map(|(name, it)| (name, format!("\"{it}\""))).collect();
        json::object(&fields.iter().map(|(name, it)| (name.as_str().into(), it.as_str())).collect::<Vec<_>>())
    }

    /// A word that a later release has added stands for any type.
    pub fn from_header(header: &[u8]) -> Option<Self> {
        let mut fields = Vec::new();
        json::read_object(header, &mut fields).ok()?;
        let field = |(name, word): json::Field<'_>| {
            (name.into_owned(), Arc::new(word.trim_matches('"').parse().unwrap_or(Self::Any)))
        };
        Some(Self::Record(fields.into_iter().map(field).collect()))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any | Self::Map(_) | Self::Record(_) => f.write_str("any"),
            Self::Boolean => f.write_str("boolean"),
            Self::Integer { bytes } => write!(f, "int{}", u32::from(*bytes) * 8),
            Self::Float { is_single } => f.write_str(if *is_single { "float32" } else { "float64" }),
            Self::Decimal { precision: Some(precision), scale: Some(scale) } => {
                write!(f, "decimal({precision},{scale})")
            }
            Self::Decimal { .. } => f.write_str("decimal"),
            Self::Text => f.write_str("text"),
            Self::Bytes => f.write_str("bytes"),
            Self::Bits => f.write_str("bits"),
            Self::Uuid => f.write_str("uuid"),
            Self::JsonText => f.write_str("json"),
            Self::Date => f.write_str("date"),
            Self::Time { digits: 6 } => f.write_str("time"),
            Self::Time { digits } => write!(f, "time({digits})"),
            Self::TimeWithOffset => f.write_str("timetz"),
            Self::Timestamp { digits, has_zone } => {
                f.write_str(if *has_zone { "timestamptz" } else { "timestamp" })?;
                if *digits == 6 { Ok(()) } else { write!(f, "({digits})") }
            }
            Self::Interval => f.write_str("interval"),
            Self::Array(element) => write!(f, "{element}[]"),
        }
    }
}

impl FromStr for Type {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = text.to_ascii_lowercase().replace(' ', "");
        let element = plain.trim_end_matches("[]");
        let dimensions = (plain.len() - element.len()) / 2;
        let its_type = scalar(element).filter(|_| dimensions <= MOST_DIMENSIONS);
        let its_type = its_type.ok_or_else(|| format!("{text:?} is not a type; use {EXPECTED}"))?;
        Ok((0..dimensions).fold(its_type, |element, _| Self::Array(element.into())))
    }
}

fn scalar(text: &str) -> Option<Type> {
    let (word, numbers) = match text.split_once('(') {
        Some((word, rest)) => {
            (word, rest.strip_suffix(')')?.split(',').map(|it| it.parse().ok()).collect::<Option<_>>()?)
        }
        None => (text, Vec::<i32>::new()),
    };
    let digits = || u8::try_from(*numbers.first().unwrap_or(&6)).ok().filter(|digits| *digits <= 9);
    Some(match (word, &numbers[..]) {
        ("any", []) => Type::Any,
        ("boolean", []) => Type::Boolean,
        ("int16", []) => Type::Integer { bytes: 2 },
        ("int32", []) => Type::Integer { bytes: 4 },
        ("int64", []) => Type::Integer { bytes: 8 },
        ("float32", []) => Type::Float { is_single: true },
        ("float64", []) => Type::Float { is_single: false },
        ("decimal", []) => Type::Decimal { precision: None, scale: None },
        ("decimal", &[precision, scale]) => {
            Type::Decimal { precision: Some(precision.try_into().ok()?), scale: Some(scale) }
        }
        ("text", []) => Type::Text,
        ("bytes", []) => Type::Bytes,
        ("bits", []) => Type::Bits,
        ("uuid", []) => Type::Uuid,
        ("json", []) => Type::JsonText,
        ("date", []) => Type::Date,
        ("time", [] | [_]) => Type::Time { digits: digits()? },
        ("timetz", []) => Type::TimeWithOffset,
        ("timestamp", [] | [_]) => Type::Timestamp { digits: digits()?, has_zone: false },
        ("timestamptz", [] | [_]) => Type::Timestamp { digits: digits()?, has_zone: true },
        ("interval", []) => Type::Interval,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_of_the_header_reads_back() {
        let words = "any boolean int16 int32 int64 float32 float64 decimal decimal(10,-2) text bytes bits uuid json date \
                     time time(3) timetz timestamp timestamptz(0) interval text[] bytes[][]";
        let fields: Vec<_> = words.split(' ').map(|word| format!(r#""a \"{word}\"":"{word}""#)).collect();
        let header = format!("{{{}}}", fields.join(","));
        assert_eq!(Type::from_header(header.as_bytes()).unwrap().to_header(), header);
        assert_eq!(Type::from_header(br#"{"a":"vector(3)"}"#).unwrap().to_header(), r#"{"a":"any"}"#);
        assert_eq!(" Decimal (10, 2)".parse(), Ok(Type::Decimal { precision: Some(10), scale: Some(2) }));
        assert!(["time(10)", "int", "decimal(-1,0)", "text[", ""].iter().all(|word| word.parse::<Type>().is_err()));
    }
}
