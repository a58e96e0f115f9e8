//! Keeps a producer from committing what the last holder of its transactional id has aborted, and the reverse.
//!
//! Workaround (Kafka 4.3.0 to 4.4.0, KAFKA-20734): if a partition has no leader when a transaction ends, as while a
//! whole cluster starts again, the coordinator takes it for deleted and sends it no marker. The transaction then hangs
//! there, and the next marker for the same producer id ends it, with the outcome of another transaction. That doubles
//! or loses its records. A transactional id keeps its producer id, so that next marker would be the new holder's.
//!
//! The client can neither see whose an open transaction is, nor how it should have ended. So the new holder waits for
//! all that are open. Any other ends within its timeout, and one that hangs needs an operator.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leat_core::Position;

use crate::client::cluster::{Cluster, OffsetSpec};
use crate::client::member::stable_ends;
use crate::client::standalone::StandaloneConsumer;
use crate::failure::Failure;
use crate::scan;
use crate::topics::Topic;

pub const PAUSE: Duration = Duration::from_millis(20);
pub const ADVICE: &str =
    "If that lasts, Kafka has left it hanging: see \"Hanging transactions\" in Leat's docs/operating.md";
/// Leat's transactions time out after 10 s, and Kafka looks for such ones every 10 s.
const LONGEST_WAIT_IN_COMMAND: Duration = Duration::from_secs(25);

/// Where a topic's partitions ended at one time. A transaction that begins later is of no concern.
pub struct Ends<'a> {
    topic: Arc<str>,
    offsets: Vec<i64>,
    to_commit: &'a [Position],
}

impl<'a> Ends<'a> {
    pub fn of(cluster: &'a Cluster, topic: &str, partitions: i32) -> Result<Self, Failure> {
        let offsets = cluster.list_offsets(topic, &Vec::from_iter(0..partitions), OffsetSpec::Latest)?;
        Ok(Self { topic: topic.into(), offsets, to_commit: &cluster.connection.hanging_to_commit })
    }

    /// Where a transaction starts that is still open. `stable_ends` looks up the last stable offsets of partitions.
    pub fn open_transaction(
        &self,
        stable_ends: impl FnOnce(&str, Range<i32>) -> Result<Vec<i64>, Failure>,
    ) -> Result<Option<Position>, Failure> {
        let stable_ends = (0..).zip(stable_ends(&self.topic, 0..self.offsets.len() as i32)?);
        let open = stable_ends.zip(&self.offsets).filter(|((_, stable), end)| stable < end);
        let mut starts = open.map(|((partition, offset), _)| Position { topic: self.topic.clone(), partition, offset });
        Ok(starts.find(|start| !self.to_commit.contains(start)))
    }
}

/// For a command, once it has taken its transactional id.
pub fn wait_in_command<'a>(cluster: &Cluster, written: impl IntoIterator<Item = &'a Topic>) -> Result<(), Failure> {
    let consumer = StandaloneConsumer::of_group(&cluster.connection, scan::GROUP)?;
    for topic in written {
        let (ends, began) = (Ends::of(cluster, &topic.name, topic.partitions)?, Instant::now());
        while let Some(start) = ends.open_transaction(|topic, numbers| stable_ends(&consumer, topic, numbers))? {
            if began.elapsed() > LONGEST_WAIT_IN_COMMAND {
                return Err(
                    format!("a transaction is open at {start}; run this again once it has ended. {ADVICE}").into()
                );
            }
            std::thread::sleep(PAUSE);
        }
    }
    Ok(())
}
