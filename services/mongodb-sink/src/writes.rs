//! What each message asks of the server.

use std::borrow::Cow;

use leat_core::Message;
use leat_core::app::Entry;
use leat_core::json::key_string;
use leat_expr::Value;
use mongodb::bson::oid::ObjectId;
use mongodb::bson::raw::cstr;
use mongodb::bson::{RawArrayBuf, RawBson, RawBsonRef, RawDocumentBuf, rawbson, rawdoc};

use crate::collections::check_name;
use crate::document::{self, Fraction, ID, field_name};
use crate::options::{Mode, Settings, Target};
use crate::server::{MAX_STATEMENT_BYTES, Verb};

pub struct Write<'a> {
    /// An index into the batch's entries.
    pub entry: usize,
    pub collection: Cow<'a, str>,
    pub verb: Verb,
    pub statement: RawDocumentBuf,
    /// The record has a key, but a tombstone with it would not find this document.
    pub has_stray_key: bool,
    pub is_matched_exactly: bool,
}

impl<'a> Write<'a> {
    /// The writes of all of an entry's messages, or why one of them has none.
    pub fn all_of(settings: &'a Settings, index: usize, entry: &'a Entry) -> Result<Vec<Self>, String> {
        let write = |message: &'a Message| {
            let (verb, statement) = statement(settings, message)?;
            if statement.as_bytes().len() > MAX_STATEMENT_BYTES {
                return Err("the document is larger than MongoDB's 16 MiB".into());
            }
            let has_stray_key = match (&settings.mode, message.record.key.as_deref(), verb) {
                (Mode::Upsert { key, .. }, Some(record_key), Verb::Update) => {
                    !would_delete(key, record_key, &statement)
                }
                _ => false,
            };
            let collection = collection(&settings.target, message)?;
            Ok(Self { entry: index, collection, verb, statement, has_stray_key, is_matched_exactly: false })
        };
        entry.to_write().iter().map(write).collect()
    }

    /// Has a key of text find only that very text. A regular expression ignores the collection's collation, while the
    /// condition beside it still uses the index. An upsert that finds nothing is then refused by that index.
    pub fn match_exactly(&mut self) {
        let Some(filter) = self.statement.get_document("q").ok().filter(|_| self.verb != Verb::Insert) else { return };
        let mut conditions = RawArrayBuf::new();
        for (field, condition) in filter.iter().flatten() {
            if let Some(text) = wanted_values(condition).iter().find_map(|value| value.as_str()) {
                let pattern = format!(r"\A\Q{}\E\z", text.replace(r"\E", r"\E\\E\Q").replace('\0', r"\E\x00\Q"));
                let on_field = |condition| RawDocumentBuf::from_iter([(field, condition)]);
                let (is_it, is_no_text) = (rawdoc! { "$regex": pattern }, rawdoc! { "$not": { "$type": "string" } });
                conditions.push(rawdoc! { "$or": [on_field(is_it), on_field(is_no_text)] });
                self.is_matched_exactly = true;
            }
        }
        if self.is_matched_exactly {
            let mut exact = filter.to_owned();
            exact.append(cstr!("$and"), conditions);
            let rest = self.statement.iter().flatten().filter(|(name, _)| name.as_str() != "q");
            self.statement = rest.chain([(cstr!("q"), RawBsonRef::Document(&exact))]).collect();
        }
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

fn statement(Settings { mode, fraction, .. }: &Settings, message: &Message) -> Result<(Verb, RawDocumentBuf), String> {
    let record = &message.record;
    let Some(payload) = &record.value else {
        let Mode::Upsert { key, .. } = mode else {
            return Err("the record is a tombstone, and only --mode=upsert deletes documents".into());
        };
        return Ok((Verb::Delete, rawdoc! { "q": tombstone_filter(key, record.key.as_deref())?, "limit": 0 }));
    };
    let mut document = document::read(payload, *fraction)?;
    let (filter, update) = match mode {
        Mode::Insert => return Ok((Verb::Insert, document)),
        Mode::Save if get(&document, ID).is_none() => return Ok((Verb::Insert, document)),
        Mode::Save => (filter(&[ID], &document)?, replacement(document)),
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
            let untyped = match (&key[..], record.key.as_deref()) {
                ([field], Some(record_key)) if get(&document, field).is_none() => {
                    let readings = plain_text(record_key).map(readings).filter(|all| all.into_iter().count() > 1);
                    readings.map(|readings| (field, readings))
                }
                _ => None,
            };
            complete_key(&mut document, key, record.key.as_deref())?;
            let condition = version.as_ref().map(|version| is_not_older(version, &document)).transpose()?;
            match (untyped, condition) {
                // The document may be there under the number that the record's key spells, and must then keep that.
                (Some((field, readings)), condition) => {
                    let name = field_name(field)?;
                    let text = RawBson::from(get(&document, field).unwrap_or(RawBsonRef::Null));
                    let kept = rawdoc! { "$ifNull": [format!("${field}"), { "$literal": text }] };
                    let new = rawbson!({ "$mergeObjects": [{ "$literal": document }, RawDocumentBuf::from_iter([(name, kept)])] });
                    let filter = RawDocumentBuf::from_iter([(name, rawdoc! { "$in": readings })]);
                    (
                        filter,
                        rawbson!([{ "$replaceWith": { "$cond": [condition.unwrap_or(true.into()), new, "$$ROOT"] } }]),
                    )
                }
                (None, Some(condition)) => (filter(key, &document)?, replace_if(condition, document)),
                (None, None) => (filter(key, &document)?, replacement(document)),
            }
        }
    };
    Ok((Verb::Update, rawdoc! { "q": filter, "u": update, "upsert": true }))
}

/// In a plain replacement the server would take a field such as `$schema` for an update operator.
fn replacement(document: RawDocumentBuf) -> RawBson {
    let has_dollar = document.iter().flatten().any(|(name, _)| name.as_str().starts_with('$'));
    if has_dollar { rawbson!([{ "$replaceWith": { "$literal": document } }]) } else { document.into() }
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
/// in order, the text of a JSON string, or else all of it as text.
fn complete_key(document: &mut RawDocumentBuf, key: &[String], record_key: Option<&[u8]>) -> Result<(), String> {
    let Some(record_key) = record_key else { return Ok(()) };
    for (index, field) in key.iter().enumerate() {
        if get(document, field).is_some() {
            continue;
        }
        if let Some(text) = key_string(record_key).or(plain_text(record_key).map(Cow::from)).filter(|_| key.len() == 1)
        {
            document.append(field_name(field)?, &*text);
        } else if let Some(part) = leat_core::json::key_part(record_key, index, key.len())? {
            let wrapped = document::read(format!(r#"{{"part":{part}}}"#).as_bytes(), Fraction::Refuse)?;
            document.append(field_name(field)?, get(&wrapped, "part").unwrap_or(RawBsonRef::Null));
        } else if let Some(value) =
            document::read(record_key, Fraction::Refuse).ok().as_ref().and_then(|fields| get(fields, field))
        {
            document.append(field_name(field)?, value);
        }
    }
    Ok(())
}

fn tombstone_filter(key: &[String], record_key: Option<&[u8]>) -> Result<RawDocumentBuf, String> {
    let ([field], Some(text)) = (key, record_key.and_then(plain_text)) else {
        let mut document = RawDocumentBuf::new();
        complete_key(&mut document, key, record_key)?;
        return filter(key, &document);
    };
    Ok(RawDocumentBuf::from_iter([(field_name(field)?, rawdoc! { "$in": readings(text) })]))
}

/// A record's key has no type, so `7` finds the number too, and 24 hex digits an ObjectId.
fn readings(text: &str) -> RawArrayBuf {
    let number =
        leat_core::json::read_value(text).filter(|json| *json == text).and_then(|_| document::number(text).ok());
    let text = key_string(text.as_bytes()).unwrap_or(text.into());
    let object_id = ObjectId::parse_str(&*text).ok().map(RawBson::from);
    [Some((*text).into()), number, object_id].into_iter().flatten().collect()
}

/// Whether a tombstone with this key would find the document that `upsert` writes.
fn would_delete(key: &[String], record_key: &[u8], upsert: &RawDocumentBuf) -> bool {
    let (Ok(deleted), Ok(written)) = (tombstone_filter(key, Some(record_key)), upsert.get_document("q")) else {
        return false;
    };
    deleted.iter().flatten().zip(written.iter().flatten()).all(|((_, deleted), (_, written))| {
        wanted_values(written).iter().all(|value| wanted_values(deleted).contains(value))
    })
}

/// The values of a filter's `$eq` or `$in`.
fn wanted_values(condition: RawBsonRef<'_>) -> Vec<RawBsonRef<'_>> {
    match condition.as_document().and_then(|condition| condition.iter().flatten().next()) {
        Some((_, RawBsonRef::Array(values))) => values.into_iter().flatten().collect(),
        other => other.map(|(_, value)| value).into_iter().collect(),
    }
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
