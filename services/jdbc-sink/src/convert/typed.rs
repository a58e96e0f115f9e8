//! What a record's schema adds to the fitting of a value: that a string is Base64, a JSON document or an infinite date.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use leat_core::Type;

use super::{Cell, Fraction, Misfit, array, convert};
use crate::datum::Datum;
use crate::table::ColumnKind;

pub fn convert_as<'a>(
    datum: Datum<'a>,
    its_type: Option<&Type>,
    kind: &ColumnKind,
    fraction: Fraction,
) -> Result<Cell<'a>, Misfit> {
    let (Some(its_type), Datum::Text(text) | Datum::Json(text)) = (its_type, &datum) else {
        return convert(datum, kind, fraction);
    };
    let bytes = || BASE64_STANDARD.decode(&**text).map_err(|_| Misfit::new("22018", text, "is not Base64"));
    let datum = match (its_type, kind) {
        (Type::Bytes, ColumnKind::Any) => return Ok(Cell::Bytes(bytes()?.into())),
        (Type::Bytes, ColumnKind::Binary { .. }) => Datum::Bytes(bytes()?.into()),
        (Type::Uuid, ColumnKind::Binary { length: Some(16) }) => {
            hex::decode(text.replace('-', "")).map_or(datum, |bytes| Datum::Bytes(bytes.into()))
        }
        (Type::JsonText, ColumnKind::Json(_)) => Datum::Bytes(text.as_bytes().to_vec().into()),
        (Type::Bits, ColumnKind::Integer { .. }) => Datum::Number(
            u64::from_str_radix(text, 2).map_err(|_| Misfit::new("22003", text, "is too long"))?.to_string().into(),
        ),
        (Type::Array(element), ColumnKind::Array(of)) => {
            return Ok(Cell::Text(array(text, Some(element), of, fraction, 1)?.into()));
        }
        // PostgreSQL has these values, and the others refuse them or keep the text.
        (Type::Float { .. }, ColumnKind::Float { .. } | ColumnKind::Decimal { .. }) => {
            return Ok(Cell::Text(text.to_string().into()));
        }
        (Type::Decimal { .. }, ColumnKind::Decimal { .. }) if ["NaN", "Infinity", "-Infinity"].contains(&&**text) => {
            return Ok(Cell::Text(text.to_string().into()));
        }
        (Type::Date, ColumnKind::Date) | (Type::Timestamp { .. }, ColumnKind::Timestamp { .. })
            if let Some(spelled) = beyond_four_digits(text) =>
        {
            return Ok(Cell::Text(spelled));
        }
        // Debezium's ISO forms of these end in a Z.
        (Type::Date | Type::Time { .. }, _) if let Some(bare) = text.strip_suffix('Z') => {
            Datum::Text(bare.to_owned().into())
        }
        _ => datum,
    };
    convert(datum, kind, fraction)
}

/// PostgreSQL's spelling of a date or time that is not in the years 1 to 9999. The year before 1 is 1 BC.
fn beyond_four_digits(text: &str) -> Option<Cow<'static, str>> {
    if text.trim_start_matches('-') == "infinity" {
        return Some(text.to_owned().into());
    } else if !text.starts_with(['+', '-']) && !text.starts_with("0000") {
        return None;
    }
    let (year, rest) = text.split_at(text.get(1..)?.find('-')? + 1);
    let (year, rest) = (year.parse::<i64>().ok()?, rest.replace('T', " ").replace('Z', "+00"));
    Some(if year > 0 { format!("{year}{rest}") } else { format!("{:04}{rest} BC", year.unsigned_abs() + 1) }.into())
}
