//! How a record finds its document.

use leat_core::json::{self, KeyPart, key_string};
use mongodb::bson::oid::ObjectId;
use mongodb::bson::raw::cstr;
use mongodb::bson::{RawArrayBuf, RawBson, RawBsonRef, RawDocumentBuf, rawdoc};

use leat_core::Fraction;

use crate::document::{self, field_name};

/// Key fields that the payload lacks come from the record's key. One that has no type is stored as text.
pub fn complete(document: &mut RawDocumentBuf, key: &[String], record_key: Option<&[u8]>) -> Result<(), String> {
    let Some(record_key) = record_key else { return Ok(()) };
    for (index, field) in key.iter().enumerate() {
        if get(document, field).is_some() {
            continue;
        }
        let value = match json::key_part(record_key, (index, key.len()), |name| name == field)? {
            Some(KeyPart::Text(text)) => Some(RawBson::from(&*text)),
            Some(KeyPart::Untyped(bytes)) => str::from_utf8(bytes).ok().map(RawBson::from),
            Some(KeyPart::Json(part)) => {
                let wrapped = document::read(format!(r#"{{"part":{part}}}"#).as_bytes(), Fraction::Refuse)?;
                get(&wrapped, "part").map(RawBson::from)
            }
            None => None,
        };
        if let Some(value) = value {
            document.append(field_name(field)?, value);
        }
    }
    Ok(())
}

/// A record's key that spells a number or an ObjectId as well as text, so that its document may be stored under either.
pub struct UntypedKey<'a> {
    pub field: &'a str,
    pub readings: Vec<RawBson>,
    /// Which of them the payload has. With none, a new document gets the text.
    pub own: Option<usize>,
}

impl<'a> UntypedKey<'a> {
    /// `None` also if the payload has quite another key.
    pub fn of(key: &'a [String], record_key: Option<&[u8]>, payload: &RawDocumentBuf) -> Option<Self> {
        let ([field], Some(text)) = (key, record_key.and_then(plain_text)) else { return None };
        let readings = Some(readings(text)).filter(|readings| readings.len() > 1)?;
        let own = match get(payload, field) {
            Some(value) => Some(readings.iter().position(|reading| is_same(reading.as_raw_bson_ref(), value))?),
            None => None,
        };
        Some(Self { field, readings, own })
    }

    pub fn other_readings(&self) -> impl Iterator<Item = &RawBson> {
        self.readings.iter().enumerate().filter(|(index, _)| Some(*index) != self.own).map(|(_, reading)| reading)
    }
}

/// To the server, `7` and `7.0` are one key.
fn is_same(left: RawBsonRef<'_>, right: RawBsonRef<'_>) -> bool {
    let number = |value: RawBsonRef<'_>| match value {
        RawBsonRef::Int32(whole) => Some(f64::from(whole)),
        RawBsonRef::Int64(whole) if whole.unsigned_abs() < 1 << f64::MANTISSA_DIGITS => Some(whole as f64),
        other => other.as_f64(),
    };
    left == right || number(left).is_some_and(|left| Some(left) == number(right))
}

pub fn tombstone_filter(key: &[String], record_key: Option<&[u8]>) -> Result<RawDocumentBuf, String> {
    let ([field], Some(text)) = (key, record_key.and_then(plain_text)) else {
        let mut document = RawDocumentBuf::new();
        complete(&mut document, key, record_key)?;
        return filter(key, &document);
    };
    Ok(RawDocumentBuf::from_iter([(field_name(field)?, rawdoc! { "$in": RawArrayBuf::from_iter(readings(text)) })]))
}

/// A record's key has no type, so `7` finds the number too, and 24 hex digits an ObjectId.
fn readings(text: &str) -> Vec<RawBson> {
    let number = json::read_value(text).filter(|json| *json == text).and_then(|_| document::number(text).ok());
    let text = key_string(text.as_bytes()).unwrap_or(text.into());
    let object_id = ObjectId::parse_str(&*text).ok().map(RawBson::from);
    [Some((*text).into()), number, object_id].into_iter().flatten().collect()
}

/// Whether a tombstone with this key would find the document that `upsert` writes.
pub fn would_delete(key: &[String], record_key: &[u8], upsert: &RawDocumentBuf) -> bool {
    let (Ok(deleted), Ok(written)) = (tombstone_filter(key, Some(record_key)), upsert.get_document("q")) else {
        return false;
    };
    deleted.iter().flatten().zip(written.iter().flatten()).all(|((_, deleted), (_, written))| {
        wanted_values(written)
            .iter()
            .all(|value| wanted_values(deleted).iter().any(|deleted| is_same(*deleted, *value)))
    })
}

/// The values of a filter's `$eq` or `$in`.
pub fn wanted_values(condition: RawBsonRef<'_>) -> Vec<RawBsonRef<'_>> {
    match condition.as_document().and_then(|condition| condition.iter().flatten().next()) {
        Some((_, RawBsonRef::Array(values))) => values.into_iter().flatten().collect(),
        other => other.map(|(_, value)| value).into_iter().collect(),
    }
}

fn plain_text(record_key: &[u8]) -> Option<&str> {
    str::from_utf8(record_key).ok().filter(|_| json::read_object(record_key, &mut Vec::new()).is_err())
}

/// Under `$eq`, a value is never read as an operator.
pub fn filter(key: &[impl AsRef<str>], document: &RawDocumentBuf) -> Result<RawDocumentBuf, String> {
    let mut filter = RawDocumentBuf::new();
    for field in key.iter().map(AsRef::as_ref) {
        let value = match get(document, field) {
            None | Some(RawBsonRef::Null) => {
                return Err(format!("neither the payload nor the record's key has a value for the key field {field}"));
            }
            Some(RawBsonRef::Array(_)) => return Err(format!("the key field {field} cannot be an array")),
            Some(value) => value,
        };
        filter.append(field_name(field)?, RawDocumentBuf::from_iter([(cstr!("$eq"), value)]));
    }
    Ok(filter)
}

pub fn get<'d>(document: &'d RawDocumentBuf, field: &str) -> Option<RawBsonRef<'d>> {
    document.get(field).ok().flatten()
}
