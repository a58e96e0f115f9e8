//! How far the source has come. This is a stored format.
//!
//! One rule holds at every commit: *each row that has been sent is up to date as of the position in the log.* The rows
//! that have been sent are those of the `copied` tables, and those up to a key in the table that it is `copying`.
//!
//! A snapshot ends with its connection. To go on after that, the source takes a new one, and first reads the log up to
//! that snapshot's place, for the rows that have been sent. The other rows then come from the new snapshot, with those
//! changes in them. So no row is read twice, and none misses a change.
//!
//! A table that has changed in a way that the log does not show is `stale`, and is read again in the same way. It stays
//! among the `copied`, so all its changes are sent meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use leat_sql::Error;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Position {
    /// Random. It starts the id of each record, and tells this source's connections from others.
    pub id: String,
    /// The server's system identifier. A place in the log means nothing on another server.
    pub system: String,
    pub slot: String,
    pub publication: String,
    /// Every transaction that commits before this place has been read.
    pub lsn: Lsn,
    /// The transaction of which only a part has been read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<Within>,
    /// By their OIDs, which outlast a change of name.
    pub copied: BTreeSet<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copying: Option<Copying>,
    /// For each such table, what to read again: its own OID, or those of some partitions.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub stale: BTreeMap<u32, BTreeSet<u32>>,
    /// How many rows snapshots have given.
    pub rows: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Within {
    pub commit: Lsn,
    pub changes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Copying {
    pub table: u32,
    /// The name and the value of each column of the last key that was sent, in the order of the key's index.
    pub after: Vec<(String, String)>,
}

impl Position {
    pub const KEY: &str = "log";

    pub fn has_sent_rows(&self) -> bool {
        !self.copied.is_empty() || self.copying.is_some()
    }

    pub fn has_sent_rows_of(&self, table: u32) -> bool {
        self.copied.contains(&table) || self.copying.as_ref().is_some_and(|copying| copying.table == table)
    }

    pub fn wants_rows_of(&self, table: u32) -> bool {
        !self.copied.contains(&table) || self.stale.contains_key(&table)
    }

    /// If the table is being read again already, that starts over, since the rows so far are stale too.
    pub fn read_again(&mut self, table: u32, relations: BTreeSet<u32>) {
        self.stale.entry(table).or_default().extend(relations);
        self.copying.take_if(|copying| copying.table == table && self.copied.contains(&table));
    }

    /// Its last row has been sent. If that was its first reading, it may have gone stale on the way.
    pub fn finish_copy(&mut self, table: u32) {
        self.copying = None;
        if !self.copied.insert(table) {
            self.stale.remove(&table);
        }
    }

    /// Call it between transactions.
    pub fn move_to(&mut self, lsn: Lsn) {
        self.lsn = self.lsn.max(lsn);
        self.within.take_if(|within| within.commit < lsn);
    }
}

/// A place in PostgreSQL's log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(into = "String", try_from = "String")]
pub struct Lsn(pub u64);

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

impl FromStr for Lsn {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let half = |hex| u32::from_str_radix(hex, 16).ok().map(u64::from);
        let lsn = text.split_once('/').and_then(|(high, low)| Some(half(high)? << 32 | half(low)?));
        lsn.map(Self).ok_or_else(|| Error::Outage(format!("{text:?} is no place in PostgreSQL's log")))
    }
}

impl From<Lsn> for String {
    fn from(lsn: Lsn) -> Self {
        lsn.to_string()
    }
}

impl TryFrom<String> for Lsn {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens() {
        let stored = concat!(
            r#"{"id":"1f","system":"7","slot":"s","publication":"p","lsn":"A/1B","within":{"commit":"A/2C","changes":3},"#,
            r#""copied":[16384],"copying":{"table":16390,"after":[["id","9"]]},"stale":{"16384":[16384]},"rows":12}"#
        );
        let position: Position = serde_json::from_str(stored).unwrap();
        assert_eq!(position.lsn, Lsn(0xA_0000_001B));
        assert_eq!(serde_json::to_string(&position).unwrap(), stored);
    }
}
