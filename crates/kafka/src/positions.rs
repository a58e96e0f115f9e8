//! The topic `<stream>.leat.positions`, in which sources keep their positions. This is a stored format.
//!
//! | Key | Value |
//! |---|---|
//! | `source/<app>/<group>` | Which *scope* has the positions of that group |
//! | `start/<scope>` | Where the source is to start while it has no positions |
//! | `position/<scope>/<key>` | A position |
//!
//! Positions are not kept under the group, because that changes when a source is given another label. They are not in
//! the metadata of an offset, because Kafka forgets that after a week, and limits it to 4 kB.

use std::collections::BTreeMap;

use leat_core::Record;
use leat_core::app::Positions;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::client::ProducerRecord;
use crate::client::cluster::Cluster;
use crate::failure::Failure;
use crate::scan::Scan;
use crate::topics::Topic;

const VERSION: u32 = 1;

/// A group that reads, or has read, with the positions of a scope.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Owner {
    pub app: String,
    pub group: String,
    pub scope: String,
    pub transactional_id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Beginning {
    Earliest,
    Latest,
    /// It has read a batch. If it has no positions, it had nothing to remember.
    Begun,
}

#[derive(Deserialize, Serialize)]
struct Versioned<T> {
    leat: u32,
    value: T,
}

/// All that is committed in the topic.
#[derive(Default)]
pub struct StoredPositions {
    owners: BTreeMap<String, Owner>,
    beginnings: BTreeMap<String, Beginning>,
    by_scope: BTreeMap<String, Positions>,
}

impl StoredPositions {
    /// It waits for the transactions that are open in the topic.
    pub fn read(cluster: &Cluster, topic: &Topic) -> Result<Self, Failure> {
        let mut stored = Self::default();
        Scan::to_ends(cluster)?.whole(cluster, topic, |at, record| {
            let unknown = || format!("{at} is damaged, or has a format that this release does not know");
            stored.add(&record).map(|()| true).ok_or_else(|| Failure::Stop(unknown()))
        })?;
        Ok(stored)
    }

    pub fn owners(&self) -> impl Iterator<Item = &Owner> {
        self.owners.values()
    }

    pub fn beginning(&self, scope: &str) -> Option<Beginning> {
        self.beginnings.get(scope).copied()
    }

    pub fn take(&mut self, scope: &str) -> Positions {
        self.by_scope.remove(scope).unwrap_or_default()
    }

    fn add(&mut self, record: &Record) -> Option<()> {
        let (kind, name) = str::from_utf8(record.key.as_deref()?).ok()?.split_once('/')?;
        let value = match &record.value {
            Some(json) => {
                Some(serde_json::from_slice::<Versioned<&RawValue>>(json).ok().filter(|it| it.leat == VERSION)?)
            }
            None => None,
        };
        match (kind, value.map(|it| it.value.get())) {
            ("source", Some(json)) => _ = self.owners.insert(name.into(), serde_json::from_str(json).ok()?),
            ("start", Some(json)) => _ = self.beginnings.insert(name.into(), serde_json::from_str(json).ok()?),
            ("start", None) => _ = self.beginnings.remove(name),
            ("position", json) => {
                let (scope, key) = name.split_once('/')?;
                let positions = self.by_scope.entry(scope.into()).or_default();
                match json {
                    Some(json) => positions.insert(key.into(), json.into()),
                    None => positions.remove(key),
                };
            }
            _ => return None,
        }
        Some(())
    }
}

pub fn new_scope() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}

pub fn owner_record(topic: &Topic, owner: &Owner) -> ProducerRecord {
    record(topic, format!("source/{}/{}", owner.app, owner.group), Some(&serde_json::json!(owner).to_string()))
}

pub fn beginning_record(topic: &Topic, scope: &str, beginning: Option<Beginning>) -> ProducerRecord {
    record(topic, format!("start/{scope}"), beginning.map(|it| serde_json::json!(it).to_string()).as_deref())
}

pub fn position_record(topic: &Topic, scope: &str, key: &str, json: Option<&str>) -> ProducerRecord {
    record(topic, format!("position/{scope}/{key}"), json)
}

fn record(topic: &Topic, key: String, json: Option<&str>) -> ProducerRecord {
    let value = json.map(|json| format!(r#"{{"leat":{VERSION},"value":{json}}}"#).into());
    let record = Record { key: Some(key.into()), value, ..Record::default() };
    ProducerRecord { topic: topic.name.clone(), partition: Some(0), record }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_and_a_later_one_does_not() {
        let mut stored = StoredPositions::default();
        let mut add = |key: &'static str, value: Option<&'static str>| {
            stored.add(&Record { key: Some(key.into()), value: value.map(Into::into), ..Record::default() })
        };
        let owner = r#"{"leat":1,"value":{"app":"a","group":"s.a","scope":"7f","transactional_id":"t"}}"#;
        add("source/a/s.a", Some(owner)).unwrap();
        add("start/7f", Some(r#"{"leat":1,"value":"begun"}"#)).unwrap();
        add("position/7f/in/a.csv", Some(r#"{"leat":1,"value":{"offset":1.50}}"#)).unwrap();
        add("position/7f/gone", Some(r#"{"leat":1,"value":1}"#)).unwrap();
        add("position/7f/gone", None).unwrap();
        assert_eq!(add("position/7f/new", Some(r#"{"leat":2,"value":1}"#)), None);
        assert_eq!(stored.owners().map(|it| &*it.scope).collect::<Vec<_>>(), ["7f"]);
        assert_eq!(stored.beginning("7f"), Some(Beginning::Begun));
        assert_eq!(stored.take("7f"), [("in/a.csv".into(), r#"{"offset":1.50}"#.into())].into());
    }
}
