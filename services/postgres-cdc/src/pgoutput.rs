//! Decodes the messages of `pgoutput`, in version 1 of its protocol. With that the server sends a transaction only once it
//! has committed, and keeps a large one on its own disk until then.

use bytes::Buf;
use leat_sql::postgres::take_text;
use leat_sql::postgres::types::TypeId;

use crate::position::Lsn;

/// PostgreSQL counts microseconds from the start of the year 2000.
pub const EPOCH_MS: i64 = 946_684_800_000;

pub enum Event<'a> {
    Begin(Transaction),
    /// With the end of its record in the log.
    Commit(Lsn),
    /// It comes before the first change of a table, and again when the table has been altered.
    Relation(Relation),
    Change(u32, Change<'a>),
    Truncate(Vec<u32>),
    Other,
}

#[derive(Clone, Copy)]
pub struct Transaction {
    pub commit: Lsn,
    pub time_ms: i64,
    pub xid: u32,
}

pub struct Relation {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    /// The log has whole old rows, and then every column is marked as part of the key.
    pub is_identity_full: bool,
    pub columns: Vec<Column>,
}

pub struct Column {
    pub name: String,
    pub is_key: bool,
    pub type_id: TypeId,
}

/// An insert has no `old`, and a delete no `new`. An update has `old` only if its key has changed or is large, or the
/// replica identity is full.
pub struct Change<'a> {
    pub old: Option<Vec<Value<'a>>>,
    pub new: Option<Vec<Value<'a>>>,
    pub is_update: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    Text(&'a [u8]),
    /// A large value that an update has left as it was.
    Unchanged,
}

impl<'a> Value<'a> {
    pub fn text(self) -> Option<&'a [u8]> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl<'a> From<Option<&'a [u8]>> for Value<'a> {
    fn from(text: Option<&'a [u8]>) -> Self {
        text.map_or(Self::Null, Self::Text)
    }
}

/// `None` if the message is malformed.
pub fn decode(mut rest: &[u8]) -> Option<Event<'_>> {
    let rest = &mut rest;
    Some(match rest.try_get_u8().ok()? {
        b'B' => {
            let (commit, time) = (Lsn(rest.try_get_u64().ok()?), rest.try_get_i64().ok()?);
            Event::Begin(Transaction { commit, time_ms: time / 1000 + EPOCH_MS, xid: rest.try_get_u32().ok()? })
        }
        b'C' => Event::Commit(Lsn(rest.get(9..)?.try_get_u64().ok()?)),
        b'R' => {
            let (oid, schema, name) = (rest.try_get_u32().ok()?, take_text(rest)?, take_text(rest)?);
            let (is_identity_full, count) = (rest.try_get_u8().ok()? == b'f', rest.try_get_u16().ok()?);
            let column = |_| {
                let (is_key, name) = (rest.try_get_u8().ok()? & 1 == 1, take_text(rest)?);
                Some(Column { name, is_key, type_id: (rest.try_get_u32().ok()?, rest.try_get_i32().ok()?) })
            };
            Event::Relation(Relation {
                oid,
                schema,
                name,
                is_identity_full,
                columns: (0..count).map(column).collect::<Option<_>>()?,
            })
        }
        kind @ (b'I' | b'U' | b'D') => {
            let (table, mut change) =
                (rest.try_get_u32().ok()?, Change { old: None, new: None, is_update: kind == b'U' });
            while let Some(which) = rest.split_off_first() {
                *(if *which == b'N' { &mut change.new } else { &mut change.old }) = Some(tuple(rest)?);
            }
            Event::Change(table, change)
        }
        b'T' => Event::Truncate(rest.get(5..)?.as_chunks().0.iter().copied().map(u32::from_be_bytes).collect()),
        _ => Event::Other,
    })
}

fn tuple<'a>(rest: &mut &'a [u8]) -> Option<Vec<Value<'a>>> {
    let count = usize::from(rest.try_get_u16().ok()?);
    let mut values = Vec::with_capacity(count);
    for _ in 0..count {
        values.push(match rest.try_get_u8().ok()? {
            b'n' => Value::Null,
            b'u' => Value::Unchanged,
            b't' => {
                let length = rest.try_get_u32().ok()? as usize;
                Value::Text(rest.split_off(..length)?)
            }
            _ => return None,
        });
    }
    Some(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_is_read_and_no_damage_to_it_causes_a_panic() {
        let update = b"U\0\0\x40\0K\0\x02t\0\0\0\x011nN\0\x02t\0\0\0\x012u";
        let Some(Event::Change(0x4000, Change { old, new, is_update: true })) = decode(update) else { panic!() };
        assert_eq!(old.unwrap(), [Value::Text(b"1"), Value::Null]);
        assert_eq!(new.unwrap(), [Value::Text(b"2"), Value::Unchanged]);
        assert!(decode(&update[..update.len() - 1]).is_none());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut damaged = update[..random.usize(1..=update.len())].to_vec();
            let at = random.usize(..damaged.len());
            (damaged[at], damaged[0]) = (random.u8(..), *random.choice(b"BCRIUDT").unwrap());
            decode(&damaged);
        }
    }
}
