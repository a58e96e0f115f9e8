//! The dead letters of one app: listing them, and replaying or discarding each once.
//!
//! A replayed record and its marker in `settled.<group>` are written in one transaction.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use leat_core::{DeadLetter, Record, topic};

use super::Group;
use crate::bindings::admin::NewTopic;
use crate::cluster::Cluster;
use crate::connection::Connection;
use crate::settled::{self, Unsettled, Visit};
use crate::topics::{Addressed, Topic};
use crate::writer::Writer;

const LETTERS_PER_TRANSACTION: usize = 500;
const BYTES_PER_TRANSACTION: usize = 1 << 20;

/// Which dead letters are meant. Times are those of the failure, in milliseconds since the epoch.
#[derive(Default)]
pub struct Selection {
    pub since: Option<i64>,
    pub until: Option<i64>,
    /// Part of the reason, in any letter case.
    pub reason: Option<String>,
    pub limit: Option<usize>,
}

pub struct Waiting {
    pub letter: DeadLetter,
    pub failed_at: Option<i64>,
    /// The app has since committed later records of the same partition.
    pub is_overtaken: bool,
    /// Names it in `settled.<group>`.
    marker: Bytes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Settlement {
    Replay,
    Discard,
}

pub struct DeadLetters {
    cluster: Arc<Cluster>,
    group: Group,
}

impl DeadLetters {
    pub fn of(connection: &Connection, group: &str) -> Result<Self, String> {
        let cluster = super::connect(connection)?;
        Ok(Self { group: Group::of_leat(&cluster, group)?, cluster })
    }

    /// Visits those that are neither replayed nor discarded, oldest first within each partition.
    pub fn list(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(Waiting) -> Result<(), String>,
    ) -> Result<(), String> {
        self.select(selection, |waiting| visit(waiting).map(|()| Visit::Left)).map(drop)
    }

    fn select(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(Waiting) -> Result<Visit, String>,
    ) -> Result<Vec<Record>, String> {
        let (mut left, reason) =
            (selection.limit.unwrap_or(usize::MAX), selection.reason.as_deref().unwrap_or_default().to_lowercase());
        let period = selection.since.unwrap_or(i64::MIN)..=selection.until.unwrap_or(i64::MAX);
        let topics: BTreeSet<_> = self.group.inputs.values().map(|input| &*input.dead_letters).collect();
        settled::waiting(&self.cluster, &self.group.name, topics, |Unsettled { letter, failed_at, marker }| {
            if left == 0 {
                Ok(Visit::Enough)
            } else if period.contains(&failed_at.unwrap_or_default()) && letter.reason.to_lowercase().contains(&reason)
            {
                left -= 1;
                visit(Waiting { is_overtaken: self.is_overtaken(&letter), letter, failed_at, marker })
            } else {
                Ok(Visit::Left)
            }
        })
    }

    /// Calls `visit` for each letter that it settles. One that is discarded comes without its record.
    pub fn settle(
        &self,
        selection: &Selection,
        settlement: Settlement,
        mut visit: impl FnMut(&Waiting),
    ) -> Result<(), String> {
        let compacted = NewTopic {
            partitions: Some(1),
            settings: [("cleanup.policy".to_owned(), "compact".to_owned())].into(),
            ..NewTopic::default()
        };
        let markers = Topic::ensure(&self.cluster, &topic::settled(&self.group.name), &compacted)?;
        let mut retries = Vec::new();
        for input in self.group.inputs.keys().filter(|input| !self.group.has_left(input)) {
            retries.extend(
                Topic::find(&self.cluster, &topic::retries(input, &self.group.name))?
                    .map(|topic| (input.as_str(), topic)),
            );
        }
        // Taking this id shuts out any other run for the group, before the markers are read.
        let written: Vec<_> = retries.iter().map(|(_, topic)| topic).chain([&markers]).collect();
        let mut writer = Writer::new(&self.cluster.connection, Some(format!("{}:dlq", self.group.name)), &written)?;
        let outcome = match settlement {
            Settlement::Replay => r#"{"leat":1,"outcome":"replayed"}"#,
            Settlement::Discard => r#"{"leat":1,"outcome":"discarded"}"#,
        };
        // Letters are gathered before their transaction begins, as the scan for them may outlast its timeout.
        let mut write = |letters: &mut Vec<Waiting>, of_partitions: Vec<Record>| {
            for waiting in &*letters {
                if settlement == Settlement::Replay {
                    writer.send(&replay(&waiting.letter, &retries)?)?;
                }
                let record = Record { key: Some(waiting.marker.clone()), ..Record::of(outcome) };
                writer.send(&Addressed { topic: markers.name.clone(), partition: None, record })?;
            }
            for record in of_partitions {
                writer.send(&Addressed { topic: markers.name.clone(), partition: None, record })?;
            }
            writer.commit(None)?;
            letters.drain(..).for_each(|waiting| visit(&waiting));
            Ok(())
        };
        let (mut gathered, mut bytes) = (Vec::new(), 0);
        let of_partitions = self.select(selection, |mut waiting| {
            // Only its marker is written, so large records need not make for more transactions.
            if settlement == Settlement::Discard {
                waiting.letter.record = Record::default();
            }
            bytes += waiting.letter.record.size();
            gathered.push(waiting);
            if gathered.len() < LETTERS_PER_TRANSACTION && bytes < BYTES_PER_TRANSACTION {
                return Ok(Visit::Settled);
            }
            bytes = 0;
            write(&mut gathered, Vec::new()).map(|()| Visit::Settled)
        })?;
        write(&mut gathered, of_partitions)
    }

    fn is_overtaken(&self, DeadLetter { origin, .. }: &DeadLetter) -> bool {
        let committed = self.group.offsets.get(&(origin.topic.to_string(), origin.partition));
        !self.group.inputs.contains_key(&*origin.topic)
            || committed.is_none_or(|committed| committed.offset > origin.offset + 1)
    }
}

fn replay(DeadLetter { origin, record, .. }: &DeadLetter, retries: &[(&str, Topic)]) -> Result<Addressed, String> {
    let found = retries.iter().find(|(input, retries)| **input == *origin.topic || retries.name == origin.topic);
    let (_, topic) = found.ok_or_else(|| {
        format!(
            "cannot replay {origin}: the app no longer reads that topic; put it back as it was, or discard the letter"
        )
    })?;
    topic.admit(record).map_err(|refusal| format!("cannot replay {origin}: {refusal}"))?;
    Ok(Addressed {
        topic: Arc::clone(&topic.name),
        partition: Some(origin.partition % topic.partitions),
        record: record.clone(),
    })
}
