//! The headers of a record that stands for a change of a database's row, as `postgres-cdc` and `--envelope` make one.
//!
//! They are headers so that they still hold after the record has passed further apps and topics.

mod earlier_values;

pub use self::earlier_values::EarlierValues;
use crate::json::{self, Field};
use crate::{Record, Rejection};

/// `insert`, `update`, `delete`, `read` for a row of a snapshot, or [`TRUNCATE`].
pub const OPERATION: &str = "cdc_operation";
pub const DATABASE: &str = "cdc_database";
pub const SCHEMA: &str = "cdc_schema";
pub const TABLE: &str = "cdc_table";
/// A JSON list of the fields that the change has left as they were, and whose values it does not have. PostgreSQL
/// leaves such a value out of its log if it is large.
pub const UNAVAILABLE: &str = "leat_unavailable";
/// A row whose key changes arrives as a delete and an insert. Both have this header, with the same value. The insert
/// may have unavailable fields, which only the deleted row has.
pub const KEY_CHANGE: &str = "leat_key_change";
/// On such an insert: a JSON list of the fields that the log lacks, and that were read from the table afterwards. They are
/// right for a copy of the row, as any change since is still to come, but have no place in a history.
pub const READ_LATER: &str = "cdc_read_later";

/// The columns of the row's key, as [`Type::to_header`](crate::Type::to_header) writes them. The record's key is the
/// value of the one column, or an object of several.
pub const KEY_COLUMNS: &str = "leat_key_columns";
/// On an event in Debezium's form: the types of its row, as [`Type::HEADER`](crate::Type::HEADER) would have them.
pub const ROW_TYPES: &str = "leat_row_types";
/// A truncation has it once it is no longer sure to come between the earlier and the later changes of its table.
pub const UNORDERED: &str = "leat_unordered";

pub const ALL: [&str; 9] =
    [OPERATION, DATABASE, SCHEMA, TABLE, UNAVAILABLE, KEY_CHANGE, READ_LATER, KEY_COLUMNS, UNORDERED];

pub const TRUNCATE: &str = "truncate";
/// A truncation has this value, and no key.
pub const TRUNCATION_VALUE: &str = "{}";

/// Whether the record says that all the rows of its table were deleted.
pub fn is_truncation(record: &Record) -> bool {
    record.value.as_deref() == Some(TRUNCATION_VALUE.as_bytes())
        && record.headers.get(OPERATION) == Some(TRUNCATE.as_bytes())
}

/// Call it for a record that is spread over partitions, or replayed.
pub fn note_unordered(record: &mut Record) {
    if is_truncation(record) {
        record.headers.set(UNORDERED, b"true");
    }
}

/// For a truncation in an app that does not act on it.
pub fn not_truncated() -> Rejection {
    Rejection::new(
        "the source table was truncated, and this app deletes no rows for that. Delete those from before this record \
         yourself, and then discard it",
    )
}

pub fn unavailable(record: &Record) -> Vec<String> {
    fields_in(record, UNAVAILABLE)
}

pub fn read_later(record: &Record) -> Vec<String> {
    fields_in(record, READ_LATER)
}

fn fields_in(record: &Record, header: &str) -> Vec<String> {
    record.headers.get(header).and_then(|list| serde_json::from_slice(list).ok()).unwrap_or_default()
}

pub fn set_unavailable(record: &mut Record, fields: &[&str]) {
    match fields {
        [] => record.headers.remove(&[UNAVAILABLE]),
        _ => record.headers.set(UNAVAILABLE, serde_json::json!(fields).to_string().as_bytes()),
    }
}

pub fn key_change(record: &Record) -> Option<&[u8]> {
    record.headers.get(KEY_CHANGE)
}

/// The row with its `unavailable` fields taken from an earlier one. A step or a format may have put null in their place.
pub fn merged(own: &[Field<'_>], earlier: &[Field<'_>], unavailable: &[String]) -> String {
    let is_unavailable = |(name, _): &Field<'_>| unavailable.iter().any(|field| field == name);
    let kept = earlier.iter().filter(|field| is_unavailable(field));
    json::object(own.iter().filter(|field| !is_unavailable(field)).chain(kept))
}

/// Whether the record lacks this header only because it is a tombstone whose source could not be told.
pub fn is_unknown(record: &Record, header: &str) -> bool {
    let has = |name| record.headers.get(name).is_some();
    [DATABASE, SCHEMA].contains(&header) && record.value.is_none() && has(OPERATION) && !has(DATABASE) && !has(SCHEMA)
}

/// For a record with an unavailable field, if there is no earlier row to keep that from.
pub fn no_earlier_value(field: &str) -> Rejection {
    Rejection::new(format!(
        "the change event leaves out the unchanged value of `{field}`, and there is no earlier row to keep it from. \
         If the row's insert is a dead letter too, replay both. Otherwise have the row sent again, and set REPLICA \
         IDENTITY FULL on the source table"
    ))
}
