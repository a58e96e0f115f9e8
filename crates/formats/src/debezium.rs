//! Debezium's change events, once they are JSON. An insert or update becomes its row, and a delete a tombstone.

use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{Bytes, BytesMut};
use leat_core::json::{self, Field};
use leat_core::{Header, Headers, Message, Record, Rejection, Type, change};
use serde_json::{Value, json};

use crate::logical::time::Counted;

const PLACEHOLDER: &str = "__debezium_unavailable_value";
/// The two halves of a change of key have these.
const KEY_HEADERS: [&str; 2] = ["__debezium.newkey", "__debezium.oldkey"];

/// What stands for a value that is unavailable, in each type of column, as compact JSON.
static PLACEHOLDERS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let hex: String = PLACEHOLDER.bytes().map(|byte| format!("{byte:02x}")).collect();
    let map = json!({ PLACEHOLDER: PLACEHOLDER });
    // The UUID is the one that Java makes of the placeholder's bytes.
    let texts = [
        PLACEHOLDER,
        &BASE64_STANDARD.encode(PLACEHOLDER),
        &hex,
        &map.to_string(),
        "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
    ];
    let day = |byte: u8| {
        let mut day = Vec::new();
        let _ = Counted::Date { has_infinity: false }.show(byte.into(), &mut day);
        serde_json::from_slice(&day).unwrap_or_default()
    };
    let others = [map, json!(PLACEHOLDER.as_bytes()), Value::Array(PLACEHOLDER.bytes().map(day).collect())];
    texts.iter().flat_map(|text| [json!(text), json!([text])]).chain(others).map(|value| value.to_string()).collect()
});

struct Event<'a> {
    operation: &'a str,
    before: &'a str,
    after: &'a str,
    source: &'a str,
}

impl<'a> Event<'a> {
    fn of(payload: &'a [u8]) -> Option<Self> {
        let members = members(payload)?;
        let member = |name| get(&members, name);
        let (before, after) = (member("before"), member("after"));
        let (operation, source) = (member("op")?.trim_matches('"'), member("source").unwrap_or("null"));
        (operation.len() == 1 && (before.or(after).is_some() || source.starts_with('{'))).then(|| Self {
            operation,
            before: before.unwrap_or("null"),
            after: after.unwrap_or("null"),
            source,
        })
    }
}

pub fn is_event(payload: &[u8]) -> bool {
    Event::of(payload).is_some()
}

/// Whether it is one half of a change of key.
pub fn changes_key(event: &Record) -> bool {
    KEY_HEADERS.iter().any(|name| event.headers.get(name).is_some())
}

/// Replaces the event with its row, and adds the headers of [`change`]. A tombstone does not say where it is from,
/// which is left to [`SourceTables`](crate::SourceTables).
pub fn unwrap(message: &mut Message) -> Result<(), Rejection> {
    let Message { record, types, .. } = message;
    let Some(payload) = record.value.clone() else {
        set_headers(&mut record.headers, "delete", std::iter::empty());
        return Ok(());
    };
    let Event { operation, before, after, source } = Event::of(&payload).ok_or_else(|| {
        Rejection::new(
            "--envelope=debezium needs a change event, with `op` and `after`; for plain rows give --envelope=none",
        )
    })?;
    let operation = match operation {
        "r" => "read",
        "c" => "insert",
        "u" => "update",
        "d" => "delete",
        "t" => return Err(Rejection::new(TRUNCATED)),
        other => return Err(Rejection::new(format!("the event's op is `{other}`, which changes no row; discard it"))),
    };
    let row_type = types.payload.take().and_then(|event| event.field("after").cloned());
    let mut added = Vec::new();
    if operation == "delete" {
        // The events of a table without a primary key have no key.
        if record.key.is_none() && before.starts_with('{') {
            (record.key, types.key) = (Some(payload.slice_ref(before.as_bytes())), row_type);
        }
        record.value = None;
    } else {
        let fields = members(after.as_bytes()).ok_or_else(|| Rejection::new("the event's `after` is not a row"))?;
        let (unavailable, known): (Vec<_>, Vec<_>) =
            fields.iter().partition(|(_, json)| operation != "read" && is_placeholder(json));
        record.value =
            Some(if unavailable.is_empty() { payload.slice_ref(after.as_bytes()) } else { json::object(known).into() });
        types.payload = row_type;
        let names: Vec<_> = unavailable.iter().map(|(name, _)| name).collect();
        added.extend((!names.is_empty()).then(|| (change::UNAVAILABLE, json!(names).to_string())));
    }
    // Both halves have the same place in the database's log.
    if changes_key(record) {
        added.push((change::KEY_CHANGE, format!("{:032x}", xxhash_rust::xxh3::xxh3_128(source.as_bytes()))));
    }
    let source = members(source.as_bytes()).unwrap_or_default();
    for (header, name) in [(change::DATABASE, "db"), (change::SCHEMA, "schema"), (change::TABLE, "table")] {
        added.extend(
            get(&source, name).and_then(|json| json::key_string(json.as_bytes())).map(|text| (header, text.into())),
        );
    }
    set_headers(&mut record.headers, operation, added.iter().map(|(name, value)| (*name, value.as_str())));
    Ok(())
}

const TRUNCATED: &str = "the source table was truncated, and Leat empties no table. Delete the rows from before this \
                         event yourself, and then discard it";

/// A key of one column becomes that column's value, as an expression such as `payload.id` would give it.
pub fn unwrap_key(message: &mut Message) {
    let Some(key) = message.record.key.clone() else { return };
    if let Some([(name, json)]) = members(&key).as_deref() {
        let text = json::key_string(json.as_bytes());
        let its_type: Option<Arc<Type>> = message.types.key.take().and_then(|key| key.field(name).cloned());
        message.types.key = its_type.filter(|_| text.is_none());
        message.record.key =
            Some(text.map_or_else(|| key.slice_ref(json.as_bytes()), |text| Bytes::from(text.into_owned())));
    }
}

fn is_placeholder(json: &str) -> bool {
    const LONGEST: usize = 500;
    if json.len() < PLACEHOLDER.len() || json.len() > LONGEST {
        return false;
    }
    let compact = || json.bytes().filter(|byte| !byte.is_ascii_whitespace());
    PLACEHOLDERS.iter().any(|known| if json.starts_with('"') { known == json } else { known.bytes().eq(compact()) })
}

fn set_headers<'a>(headers: &mut Headers, operation: &'a str, added: impl Iterator<Item = (&'a str, &'a str)>) {
    let added: Vec<_> = added
        .chain([(change::OPERATION, operation)])
        .map(|(name, value)| Header::new(name, value.as_bytes()))
        .collect();
    // The event itself does not say which values were read later.
    let is_replaced = |name: &[u8]| change::ALL.iter().any(|own| own.as_bytes() == name && *own != change::READ_LATER);
    let kept = headers.iter().filter(|header| !is_replaced(header.name));
    *headers = Headers::pack(kept.chain(added), &mut BytesMut::with_capacity(512));
}

fn members(json: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut members = Vec::new();
    json::read_object(json, &mut members).ok().map(|()| members)
}

fn get<'a>(members: &[Field<'a>], wanted: &str) -> Option<&'a str> {
    members.iter().find(|(name, _)| name == wanted).map(|(_, json)| *json)
}
