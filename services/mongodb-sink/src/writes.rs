//! What each message asks of the server.

use std::borrow::Cow;

use leat_core::Message;
use leat_core::app::Entry;
use leat_expr::Value;
use mongodb::bson::oid::ObjectId;
use mongodb::bson::raw::cstr;
use mongodb::bson::{RawArrayBuf, RawBson, RawBsonRef, RawDocumentBuf, rawbson, rawdoc};

use crate::collections::check_name;
use crate::document::{self, ID, field_name};
use crate::options::{Mode, Settings, Target};
use crate::server::{MAX_STATEMENT_BYTES, Verb};

pub struct Write<'a> {
    /// An index into the batch's entries.
    pub entry: usize,
    pub collection: Cow<'a, str>,
    pub verb: Verb,
    pub statement: RawDocumentBuf,
}

impl<'a> Write<'a> {
    /// The writes of all of an entry's messages, or why one of them has none.
    pub fn all_of(settings: &'a Settings, index: usize, entry: &'a Entry) -> Result<Vec<Self>, String> {
        let write = |message: &'a Message| {
            let (verb, statement) = statement(&settings.mode, message)?;
            if statement.as_bytes().len() > MAX_STATEMENT_BYTES {
                return Err("the document is larger than MongoDB's 16 MiB".into());
            }
            Ok(Self { entry: index, collection: collection(&settings.target, message)?, verb, statement })
        };
        entry.to_write().iter().map(write).collect()
    }
}

fn collection<'a>(target: &'a Target, message: &'a Message) -> Result<Cow<'a, str>, String> {
    let name = match target {
        Target::Fixed(name) => return Ok(name.into()),
        Target::PerRecord(expression) => match expression.evaluate(message) {
            Ok(Value::Text(name)) => check_name(&name).map(|()| name),
            Ok(other) => Err(format!("the value is {}, and a name is a String", other.type_name())),
            Err(error) => Err(error.to_string()),
        },
    };
    name.map_err(|cause| format!("--collection-expression: {cause}"))
}

fn statement(mode: &Mode, message: &Message) -> Result<(Verb, RawDocumentBuf), String> {
    let record = &message.record;
    let Some(payload) = &record.value else {
        let Mode::Upsert { key, .. } = mode else {
            return Err("the record is a tombstone, and only --mode=upsert deletes documents".into());
        };
        return Ok((Verb::Delete, rawdoc! { "q": tombstone_filter(key, record.key.as_deref())?, "limit": 1 }));
    };
    let mut document = document::read(payload)?;
    let (filter, update) = match mode {
        Mode::Insert => return Ok((Verb::Insert, document)),
        Mode::Save if get(&document, ID).is_none() => return Ok((Verb::Insert, document)),
        Mode::Save => (filter(&[ID], &document)?, document.into()),
        Mode::InsertOnce { id_field } => {
            let id = leat_core::id::of(record).ok_or("the record has no leat_id header to store in --id-field")?;
            if get(&document, id_field).is_some() {
                return Err(format!("the payload has a field {id_field} of its own; choose another --id-field"));
            }
            let name = field_name(id_field)?;
            document.append(name, id);
            // A document that is being inserted starts out as the fields of its filter.
            let is_new = rawbson!({ "$eq": ["$$ROOT", { "$literal": RawDocumentBuf::from_iter([(name, id)]) }] });
            (filter(&[id_field], &document)?, replace_if(is_new, document))
        }
        Mode::Upsert { key, version } => {
            complete_key(&mut document, key, record.key.as_deref())?;
            let filter = filter(key, &document)?;
            match version {
                Some(version) => (filter, replace_if(is_not_older(version, &document)?, document)),
                None => (filter, document.into()),
            }
        }
    };
    Ok((Verb::Update, rawdoc! { "q": filter, "u": update, "upsert": true }))
}

/// A condition in the filter would make the upsert add a second document, so it stands in the update.
fn replace_if(condition: RawBson, document: RawDocumentBuf) -> RawBson {
    rawbson!([{ "$replaceWith": { "$cond": [condition, { "$literal": document }, "$$ROOT"] } }])
}

/// A stored document with no version counts as the oldest.
fn is_not_older(field: &str, document: &RawDocumentBuf) -> Result<RawBson, String> {
    use RawBsonRef::{DateTime, Decimal128, Double, Int32, Int64};
    match get(document, field) {
        Some(version @ (Int32(_) | Int64(_) | Double(_) | Decimal128(_) | DateTime(_))) => {
            Ok(rawbson!({ "$lte": [format!("${field}"), RawBson::from(version)] }))
        }
        _ => Err(format!(r#"the version field {field} needs a number, or a time as {{"$date": "…"}}"#)),
    }
}

/// Key fields that the payload lacks come from the record's key: its JSON fields by name, the elements of a JSON array
/// in order, or else all of it as text.
fn complete_key(document: &mut RawDocumentBuf, key: &[String], record_key: Option<&[u8]>) -> Result<(), String> {
    let Some(record_key) = record_key else { return Ok(()) };
    for (index, field) in key.iter().enumerate() {
        if get(document, field).is_some() {
            continue;
        }
        if let Some(text) = plain_text(record_key).filter(|_| key.len() == 1) {
            document.append(field_name(field)?, text);
        } else if let Some(part) = leat_core::json::key_part(record_key, index, key.len())? {
            let wrapped = document::read(format!(r#"{{"part":{part}}}"#).as_bytes())?;
            document.append(field_name(field)?, get(&wrapped, "part").unwrap_or(RawBsonRef::Null));
        } else if let Some(value) = document::read(record_key).ok().as_ref().and_then(|fields| get(fields, field)) {
            document.append(field_name(field)?, value);
        }
    }
    Ok(())
}

/// A record's key has no type, so `7` finds the number too, and 24 hex digits an ObjectId.
fn tombstone_filter(key: &[String], record_key: Option<&[u8]>) -> Result<RawDocumentBuf, String> {
    let ([field], Some(text)) = (key, record_key.and_then(plain_text)) else {
        let mut document = RawDocumentBuf::new();
        complete_key(&mut document, key, record_key)?;
        return filter(key, &document);
    };
    let number =
        leat_core::json::read_value(text).filter(|json| *json == text).and_then(|_| document::number(text).ok());
    let object_id = ObjectId::parse_str(text).ok().map(RawBson::from);
    let readings: RawArrayBuf = [Some(text.into()), number, object_id].into_iter().flatten().collect();
    Ok(RawDocumentBuf::from_iter([(field_name(field)?, rawdoc! { "$in": readings })]))
}

fn plain_text(record_key: &[u8]) -> Option<&str> {
    str::from_utf8(record_key).ok().filter(|_| leat_core::json::read_object(record_key, &mut Vec::new()).is_err())
}

/// Under `$eq`, a value is never read as an operator.
fn filter(key: &[impl AsRef<str>], document: &RawDocumentBuf) -> Result<RawDocumentBuf, String> {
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

fn get<'d>(document: &'d RawDocumentBuf, field: &str) -> Option<RawBsonRef<'d>> {
    document.get(field).ok().flatten()
}
