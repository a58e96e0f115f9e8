//! The types that a source of rows declares in headers, since its records are plain JSON.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use leat_core::{Message, Type, change, json};

/// A header for each shape of each table, and one for its key.
const MOST_CACHED: usize = 1024;

#[derive(Default)]
pub(crate) struct DeclaredTypes(Mutex<HashMap<Vec<u8>, Option<Arc<Type>>>>);

impl DeclaredTypes {
    pub fn of_payload(&self, message: &Message, was_in_envelope: bool) -> Option<Arc<Type>> {
        self.parsed(message.record.headers.get(if was_in_envelope { change::ROW_TYPES } else { Type::HEADER })?)
    }

    /// Makes the key of a row an object of its columns, as that of Debezium's event is. A sink takes its key columns from it.
    pub fn name_key_columns(&self, Message { record, types, .. }: &mut Message) {
        let Some(columns) = record.headers.get(change::KEY_COLUMNS).and_then(|header| self.parsed(header)) else {
            return;
        };
        let Some(key) = record.key.as_deref().and_then(|key| str::from_utf8(key).ok()) else { return };
        if let [(name, its_type)] = columns.fields() {
            let may_be_bare = matches!(
                **its_type,
                Type::Boolean | Type::Integer { .. } | Type::Float { .. } | Type::Decimal { .. } | Type::Array(_)
            );
            let is_json = may_be_bare && json::read_value(key).is_some();
            let value = if is_json { key.to_owned() } else { serde_json::Value::from(key).to_string() };
            record.key = Some(json::object([&(name.as_str().into(), value.as_str())]).into());
        }
        types.key = Some(columns);
    }

    fn parsed(&self, header: &[u8]) -> Option<Arc<Type>> {
        let mut cached = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = cached.get(header) {
            return known.clone();
        } else if cached.len() >= MOST_CACHED {
            cached.clear();
        }
        cached.entry(header.to_vec()).or_insert(Type::from_header(header).map(Arc::new)).clone()
    }
}

/// What an app may have made untrue of those headers.
#[derive(Clone, Copy)]
pub(crate) struct Outdated {
    pub key: bool,
    pub payload: bool,
    /// Only its chain of steps changes payloads, and a message that has passed it has the types that still hold.
    pub is_narrowed: bool,
}

impl Outdated {
    pub fn correct(self, Message { record, types, .. }: &mut Message) {
        if self.key {
            record.headers.remove(&[change::KEY_COLUMNS]);
        }
        if self.payload && record.headers.get(Type::HEADER).is_some() {
            match types.payload.as_ref().filter(|_| self.is_narrowed) {
                Some(left) => record.headers.set(Type::HEADER, left.to_header().as_bytes()),
                None => record.headers.remove(&[Type::HEADER]),
            }
        }
    }
}
