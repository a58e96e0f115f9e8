//! JSON as BSON, with no value changed on the way.

use leat_core::Fraction;
use std::collections::HashSet;

use leat_core::Decimal;
use leat_core::json::{self, Field};
use mongodb::bson::oid::ObjectId;
use mongodb::bson::raw::CStr;
use mongodb::bson::{Binary, Bson, DateTime, Decimal128, RawArrayBuf, RawBson, RawDocumentBuf, Uuid};

pub const ID: &str = "_id";
/// MongoDB's own limit.
const MAX_DEPTH: usize = 100;
/// The forms of Extended JSON that hold no number or time to keep exact, and that the driver can therefore read.
const OTHER_TYPES: [&str; 8] =
    ["$binary", "$timestamp", "$regularExpression", "$minKey", "$maxKey", "$code", "$symbol", "$dbPointer"];

pub fn read(payload: &[u8], fraction: Fraction) -> Result<RawDocumentBuf, String> {
    let fields = fields(payload).map_err(|cause| format!("the payload is not a JSON object: {cause}"))?;
    document(&fields, 1, fraction)
}

pub fn field_name(name: &str) -> Result<&CStr, String> {
    name.try_into().map_err(|_| "a field's name cannot hold the character U+0000".into())
}

/// The narrowest type that gives the number back.
pub fn number(text: &str) -> Result<RawBson, String> {
    if let Ok(whole) = text.parse::<i64>() {
        return Ok(i32::try_from(whole).map_or(RawBson::Int64(whole), RawBson::Int32));
    }
    let has_fraction = text.contains(['.', 'e', 'E']);
    let float = double(text).filter(|_| has_fraction);
    float.or_else(|| decimal(text)).ok_or_else(|| "the number fits no MongoDB type without losing digits".into())
}

fn fields(object: &[u8]) -> Result<Vec<Field<'_>>, String> {
    let mut fields = Vec::new();
    json::read_object(object, &mut fields).map(|()| fields)
}

fn document(fields: &[Field<'_>], depth: usize, fraction: Fraction) -> Result<RawDocumentBuf, String> {
    let (mut document, mut names) = (RawDocumentBuf::new(), HashSet::with_capacity(fields.len()));
    for (name, json) in fields {
        if !names.insert(name) {
            return Err(format!("the field {name:?} appears twice, which is ambiguous"));
        }
        let located = |cause| format!("in {:?}: {cause}", leat_core::secret::excerpt(name, 60));
        document.append(field_name(name)?, value(json, depth, fraction).map_err(located)?);
    }
    Ok(document)
}

/// `json` is well-formed, with no space around it, and stands inside `depth` objects and arrays.
fn value(json: &str, depth: usize, fraction: Fraction) -> Result<RawBson, String> {
    Ok(match json.as_bytes().first() {
        Some(b'{' | b'[') if depth >= MAX_DEPTH => return Err(format!("it is nested more than {MAX_DEPTH} deep")),
        Some(b'{') => {
            let fields = fields(json.as_bytes())?;
            match typed(json, &fields, fraction) {
                Some(typed) => typed?,
                None => document(&fields, depth + 1, fraction)?.into(),
            }
        }
        Some(b'[') => {
            let mut array = RawArrayBuf::new();
            for element in json::read_array(json).ok_or("it is not an array")? {
                array.push(value(element, depth + 1, fraction)?);
            }
            array.into()
        }
        Some(b'"') => json::read_string(json)?.into_owned().into(),
        Some(b't') => true.into(),
        Some(b'f') => false.into(),
        Some(b'n') => RawBson::Null,
        _ => number(json)?,
    })
}

/// A value in MongoDB's Extended JSON, such as `{"$oid": "…"}`. `None` for any other object.
fn typed(object: &str, fields: &[Field<'_>], fraction: Fraction) -> Option<Result<RawBson, String>> {
    let [(name, json)] = fields else { return None };
    let text = || json::read_string(json).ok();
    let (value, expected) = match &**name {
        "$oid" => (text().and_then(|text| ObjectId::parse_str(text).ok()).map(RawBson::from), "24 hex digits"),
        "$uuid" => {
            (text().and_then(|text| Uuid::parse_str(text).ok()).map(|uuid| Binary::from_uuid(uuid).into()), "a UUID")
        }
        "$numberInt" => (text().and_then(|text| text.parse().ok()).map(RawBson::Int32), "a 32-bit integer in quotes"),
        "$numberLong" => (text().and_then(|text| text.parse().ok()).map(RawBson::Int64), "a 64-bit integer in quotes"),
        "$numberDouble" => (text().and_then(|text| double(&text)), "a number in quotes that a double holds"),
        "$numberDecimal" => (text().and_then(|text| decimal(&text)), "a number in quotes, of up to 34 digits"),
        "$date" => {
            (date(json, fraction), "milliseconds, or an ISO 8601 time with an offset. --round-times allows a finer one")
        }
        _ if OTHER_TYPES.contains(&&**name) => {
            let typed = serde_json::from_str::<Bson>(object).ok();
            (typed.and_then(|typed| typed.try_into().ok()), "a value in the form that Extended JSON gives it")
        }
        _ => return None,
    };
    Some(value.ok_or_else(|| format!("{name} needs {expected}")))
}

fn double(text: &str) -> Option<RawBson> {
    let is_kept = matches!(text, "NaN" | "Infinity" | "-Infinity") || Decimal::parse(text)?.fits_float(false);
    text.parse().ok().filter(|_| is_kept).map(RawBson::Double)
}

/// The parser refuses to round. It cuts its text by bytes, so it gets nothing but ASCII.
fn decimal(text: &str) -> Option<RawBson> {
    text.is_ascii().then(|| text.parse::<Decimal128>().ok())?.map(RawBson::from)
}

fn date(json: &str, fraction: Fraction) -> Option<RawBson> {
    let milliseconds = if json.starts_with('"') {
        let instant: jiff::Timestamp = json::read_string(json).ok()?.parse().ok()?;
        let rounded = instant.round(jiff::Unit::Millisecond).ok()?;
        (rounded == instant || fraction == Fraction::Round).then(|| rounded.as_millisecond())?
    } else if let Ok([(name, digits)]) = fields(json.as_bytes()).as_deref()
        && name == "$numberLong"
    {
        json::read_string(digits).ok()?.parse().ok()?
    } else {
        json.parse().ok()?
    };
    Some(DateTime::from_millis(milliseconds).into())
}
