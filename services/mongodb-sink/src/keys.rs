//! How a record finds its document.

use leat_core::json::{self, KeyPart, key_string};
use mongodb::bson::oid::ObjectId;
use mongodb::bson::raw::cstr;
use mongodb::bson::{RawArrayBuf, RawBson, RawBsonRef, RawDocumentBuf, rawdoc};

use crate::document::{self, Fraction, field_name};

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
    pub text: &'a str,
    pub readings: RawArrayBuf,
}

impl<'a> UntypedKey<'a> {
    pub fn of(key: &'a [String], record_key: Option<&'a [u8]>) -> Option<Self> {
        let ([field], Some(text)) = (key, record_key.and_then(plain_text)) else { return None };
        Some(Self { field, text, readings: readings(text) }).filter(|key| key.readings.into_iter().count() > 1)
    }

    /// Whether the document has this very key, as the number or the ObjectId.
    pub fn is_typed_in(&self, document: &RawDocumentBuf) -> bool {
        let value = get(document, self.field).filter(|value| value.as_str().is_none());
        self.readings.into_iter().flatten().any(|reading| Some(reading) == value)
    }
}

pub fn tombstone_filter(key: &[String], record_key: Option<&[u8]>) -> Result<RawDocumentBuf, String> {
    let ([field], Some(text)) = (key, record_key.and_then(plain_text)) else {
        let mut document = RawDocumentBuf::new();
        complete(&mut document, key, record_key)?;
        return filter(key, &document);
    };
    Ok(RawDocumentBuf::from_iter([(field_name(field)?, rawdoc! { "$in": readings(text) })]))
}

/// A record's key has no type, so `7` finds the number too, and 24 hex digits an ObjectId.
fn readings(text: &str) -> RawArrayBuf {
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
        wanted_values(written).iter().all(|value| wanted_values(deleted).contains(value))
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
