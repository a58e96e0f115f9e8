//! Writes rows and changes as records: bare, with the headers of [`change`], or as Debezium's events.

use std::io::Write;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use leat_core::app::SourceBatch;
use leat_core::{Header, Headers, Record, Type, change, id, json};
use leat_sql::postgres::values::push_json;

use crate::options::Envelope;
use crate::pgoutput::Value;
use crate::position::Lsn;
use crate::tables::Table;

const PLACEHOLDER: &str = r#""__debezium_unavailable_value""#;
const ARENA_BYTES: usize = 64 << 10;

/// The columns of a table at some time.
pub struct Shape {
    pub schema: String,
    pub name: String,
    pub columns: Vec<(String, Arc<Type>)>,
    /// Indexes of columns, in the order of the key's index where that is known.
    pub key: Vec<usize>,
    /// The same in the order of the columns, which the log and the snapshot agree on.
    sorted_key: Vec<usize>,
    /// Each column's name in JSON, with its colon.
    labels: Vec<String>,
    types_header: String,
    key_header: String,
}

impl Shape {
    pub fn new((schema, name): (&str, &str), columns: Vec<(String, Arc<Type>)>, key: Vec<usize>) -> Self {
        let mut sorted_key = key.clone();
        sorted_key.sort_unstable();
        Self {
            schema: schema.to_owned(),
            name: name.to_owned(),
            labels: columns.iter().map(|(name, _)| format!("{}:", serde_json::Value::from(&**name))).collect(),
            types_header: Type::Record(columns.clone()).to_header(),
            key_header: Type::Record(sorted_key.iter().map(|&at| columns[at].clone()).collect()).to_header(),
            columns,
            key,
            sorted_key,
        }
    }

    /// A JSON list of the columns whose values are left out, if any are.
    fn unchanged_in(&self, row: &[Value<'_>]) -> Option<String> {
        let columns = self.columns.iter().zip(row).filter(|(_, value)| **value == Value::Unchanged);
        row.contains(&Value::Unchanged)
            .then(|| serde_json::Value::from_iter(columns.map(|((name, _), _)| &**name)).to_string())
    }

    /// An unchanged value gets the `placeholder`, or is left out.
    fn push_object(
        &self,
        json: &mut Vec<u8>,
        row: &[Value<'_>],
        columns: impl Iterator<Item = usize>,
        placeholder: Option<&str>,
    ) {
        let mut separator = b'{';
        for at in columns.filter(|&at| row[at] != Value::Unchanged || placeholder.is_some()) {
            json.push(std::mem::replace(&mut separator, b','));
            json.extend_from_slice(self.labels[at].as_bytes());
            match placeholder.filter(|_| row[at] == Value::Unchanged) {
                Some(placeholder) => json.extend_from_slice(placeholder.as_bytes()),
                None => push_json(json, &self.columns[at].1, row[at].text()),
            }
        }
        json.extend_from_slice(if separator == b'{' { b"{}" } else { b"}" });
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Read,
    Insert,
    Update,
    Delete,
    Truncate,
}

impl Operation {
    /// In a header, and in Debezium's `op`.
    fn names(self) -> (&'static str, char) {
        match self {
            Self::Read => ("read", 'r'),
            Self::Insert => ("insert", 'c'),
            Self::Update => ("update", 'u'),
            Self::Delete => ("delete", 'd'),
            Self::Truncate => (change::TRUNCATE, 't'),
        }
    }
}

/// One thing that has happened to a table. Each row has a value for each column of the shape.
#[derive(Clone, Copy)]
pub struct RowEvent<'a> {
    pub operation: Operation,
    pub shape: &'a Shape,
    /// The row that the record is keyed by. For a delete it is the old one, and may have only its key.
    pub row: &'a [Value<'a>],
    pub before: Option<&'a [Value<'a>]>,
    /// If it is one half of a change of key: the row of the other half.
    pub other_half: Option<&'a [Value<'a>]>,
    /// The row as the log has it, if its unchanged values were read from the table.
    pub logged: Option<&'a [Value<'a>]>,
    pub place: Place,
}

impl<'a> RowEvent<'a> {
    pub fn new(operation: Operation, shape: &'a Shape, row: &'a [Value<'a>], place: Place) -> Self {
        Self { operation, shape, row, before: None, other_half: None, logged: None, place }
    }
}

#[derive(Clone, Copy)]
pub struct Place {
    pub lsn: Lsn,
    /// Counts the changes of a transaction, or the rows of all snapshots.
    pub number: u64,
    pub time_ms: i64,
    /// `None` in a snapshot.
    pub xid: Option<u32>,
}

pub struct RecordWriter {
    database: String,
    source_id: String,
    /// With the name for `source.name`, as JSON.
    envelope: Option<(Envelope, String)>,
    json: Vec<u8>,
    id: Vec<u8>,
    /// Many records share each of its allocations.
    arena: BytesMut,
}

impl RecordWriter {
    pub fn new(database: String, source_id: String, envelope: Option<Envelope>, label: &str) -> Self {
        let with_name =
            |it: Envelope| (it.clone(), serde_json::Value::from(it.name.as_deref().unwrap_or(label)).to_string());
        let (json, id, arena) = Default::default();
        Self { database, source_id, envelope: envelope.map(with_name), json, id, arena }
    }

    pub fn write(&mut self, batch: &mut SourceBatch, event: RowEvent<'_>) {
        let Place { lsn, number, xid, .. } = event.place;
        self.id.clear();
        // Writing to a vector cannot fail.
        let _ = match xid {
            Some(_) => write!(self.id, "{}-{:X}-{number}", self.source_id, lsn.0),
            None => write!(self.id, "{}-r{number}", self.source_id),
        };
        if self.envelope.is_some() { self.write_enveloped(batch, event) } else { self.write_bare(batch, event) }
    }

    /// Makes a dead letter of a change that the log does not have.
    pub fn write_gap(&self, batch: &mut SourceBatch, table: &Table, reason: &str) {
        let mut stand_in = Record::of(Bytes::new());
        for (name, value) in
            [(change::DATABASE, &self.database), (change::SCHEMA, &table.schema), (change::TABLE, &table.name)]
        {
            stand_in.headers.set(name, value.as_bytes());
        }
        batch.push_unreadable(stand_in, reason);
    }

    fn write_bare(&mut self, batch: &mut SourceBatch, event: RowEvent<'_>) {
        let RowEvent { operation, shape, row, other_half, .. } = event;
        let key = match shape.sorted_key[..] {
            _ if operation == Operation::Truncate => None,
            [] => None,
            // As an expression such as `payload.id` would give it, so that other topics can be joined with this.
            [only] => {
                push_json(&mut self.json, &shape.columns[only].1, row[only].text());
                if let Some(text) = json::key_string(&self.json).map(|text| text.into_owned()) {
                    self.json.splice(.., text.into_bytes());
                }
                Some(self.take_json())
            }
            _ => Some(self.key_object(shape, row)),
        };
        let value = match operation {
            Operation::Delete => None,
            Operation::Truncate => Some(Bytes::from_static(change::TRUNCATION_VALUE.as_bytes())),
            _ => {
                shape.push_object(&mut self.json, row, 0..row.len(), None);
                Some(self.take_json())
            }
        };
        let has_row = !matches!(operation, Operation::Delete | Operation::Truncate);
        let unavailable = shape.unchanged_in(row).filter(|_| has_row);
        let key_change = other_half.map(|_| self.id.clone());
        let headers = [
            (change::OPERATION, Some(operation.names().0.as_bytes())),
            (change::KEY_COLUMNS, key.as_ref().map(|_| shape.key_header.as_bytes())),
            (Type::HEADER, has_row.then_some(shape.types_header.as_bytes())),
            (change::UNAVAILABLE, unavailable.as_ref().map(String::as_bytes)),
            (change::KEY_CHANGE, key_change.as_deref()),
        ];
        batch.push(self.record(event, (key, value), &headers));
    }

    fn write_enveloped(&mut self, batch: &mut SourceBatch, event: RowEvent<'_>) {
        let RowEvent { operation, shape, row, before, other_half, place, .. } = event;
        let key = (operation != Operation::Truncate && !shape.key.is_empty()).then(|| self.key_object(shape, row));
        let other_key = other_half.map(|other| self.key_object(shape, other));
        let after = Some(row).filter(|_| !matches!(operation, Operation::Delete | Operation::Truncate));
        for (label, row) in [(r#"{"before":"#, before), (r#","after":"#, after)] {
            self.json.extend_from_slice(label.as_bytes());
            match row {
                Some(row) => shape.push_object(&mut self.json, row, 0..row.len(), Some(PLACEHOLDER)),
                None => self.json.extend_from_slice(b"null"),
            }
        }
        let Some((envelope, name)) = &self.envelope else { return };
        let (Place { lsn: Lsn(lsn), number, time_ms, xid }, has_tombstones) = (place, envelope.has_tombstones);
        let _ = write!(self.json, r#","source":{{"connector":"postgresql","name":{name},"ts_ms":{time_ms}"#);
        for (label, text) in [("db", &self.database), ("schema", &shape.schema), ("table", &shape.name)] {
            let _ = write!(self.json, r#","{label}":"#);
            push_json(&mut self.json, &Type::Text, Some(text.as_bytes()));
        }
        // The sequence tells two changes of one transaction apart, and is the same in both halves of a change of key.
        let _ = write!(
            self.json,
            r#","snapshot":"{}","sequence":"[\"{lsn}\",\"{number}\"]","txId":{},"lsn":{lsn}}},"op":"{}","ts_ms":{time_ms},"transaction":null}}"#,
            xid.is_none(),
            serde_json::Value::from(xid),
            operation.names().1,
        );
        let value = Some(self.take_json());
        let other_key_header = if operation == Operation::Delete { "__debezium.newkey" } else { "__debezium.oldkey" };
        let headers = [
            (change::ROW_TYPES, after.map(|_| shape.types_header.as_bytes())),
            (other_key_header, other_key.as_deref()),
        ];
        batch.push(self.record(event, (key.clone(), value), &headers));
        if operation == Operation::Delete && has_tombstones && key.is_some() {
            batch.push(self.record(event, (key, None), &[]));
        }
    }

    fn record(
        &mut self,
        RowEvent { operation, shape, logged, place, .. }: RowEvent<'_>,
        (key, value): (Option<Bytes>, Option<Bytes>),
        headers: &[(&str, Option<&[u8]>)],
    ) -> Record {
        // One change can be a delete, its tombstone and an insert, and each needs an id of its own.
        self.id.extend((operation == Operation::Delete).then_some(b'd'));
        let common = [
            Header::new(id::HEADER, &self.id),
            Header::new(change::DATABASE, self.database.as_bytes()),
            Header::new(change::SCHEMA, shape.schema.as_bytes()),
            Header::new(change::TABLE, shape.name.as_bytes()),
        ];
        let read_later = logged.and_then(|logged| shape.unchanged_in(logged));
        let read_later = [(change::READ_LATER, read_later.as_ref().map(String::as_bytes))];
        let own = headers.iter().chain(&read_later).filter_map(|(name, value)| Some(Header::new(name, (*value)?)));
        let headers = Headers::pack(common.into_iter().chain(own), &mut self.arena);
        Record { key, value, headers, timestamp: Some(place.time_ms) }
    }

    fn key_object(&mut self, shape: &Shape, row: &[Value<'_>]) -> Bytes {
        shape.push_object(&mut self.json, row, shape.sorted_key.iter().copied(), None);
        self.take_json()
    }

    fn take_json(&mut self) -> Bytes {
        if self.arena.capacity() < self.json.len() + ARENA_BYTES / 16 {
            self.arena = BytesMut::with_capacity(self.json.len() + ARENA_BYTES);
        }
        self.arena.extend_from_slice(&self.json);
        self.json.clear();
        self.arena.split().freeze()
    }
}
