//! Keeps a tenure from committing what its former owner has aborted, and from aborting what that one has committed.
//!
//! Workaround (Kafka 4.3.0 to 4.4.0, KAFKA-20734): if a partition has no leader when a transaction ends, as while a
//! whole cluster starts again, the coordinator takes it for deleted and sends it no marker. The transaction then hangs
//! there, and the next marker for the same producer id ends it, with the outcome of another transaction. That doubles
//! or loses its records. A transactional id keeps its producer id, so that next marker would be this tenure's.
//!
//! The client can neither see whose an open transaction is, nor how it should have ended. So after an owner that did not
//! stop cleanly, a tenure waits for all that are open. Any other ends within its timeout, and one that hangs needs an operator.

use std::time::{Duration, Instant};

use leat_runtime::Health;

use super::Tenure;
use crate::client::cluster::OffsetSpec;
use crate::failure::Failure;
use crate::topics::Topic;

/// By then Kafka should have ended a transaction with the default timeout, or be about to.
const LONG_WAIT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(20);
const ADVICE: &str =
    "If that lasts, Kafka has left it hanging: see \"Hanging transactions\" in Leat's docs/operating.md";

impl Tenure<'_> {
    /// Call it once the former owners are fenced, and before the first commit.
    pub(super) fn wait_for_open_transactions(&mut self) -> Result<(), Failure> {
        let is_unclean = |index| self.journaling.entry(index).is_some_and(|former| !former.has_stopped());
        if !self.output.writer.is_transactional() || !(0..self.partitions.len()).any(is_unclean) {
            return Ok(());
        }
        let (cluster, member, topics) = (&self.worker.cluster, self.fetcher.member, &self.output.topics);
        let ends_of = |topic: &Topic| {
            Ok((topic.name.clone(), cluster.list_offsets(&topic.name, &topic.numbers(), OffsetSpec::Latest)?))
        };
        let written = topics.written().map(ends_of).collect::<Result<Vec<_>, Failure>>()?;
        // The former owner may have had other partitions, and this tenure has waited only for the offsets of its own.
        let read = topics.read().flat_map(Topic::topic_partitions);
        let of_others: Vec<_> = read.filter(|partition| !self.assignment.partitions.contains(partition)).collect();

        for (topic, ends) in written {
            self.wait_while(|| {
                let stable_ends = member.stable_ends(&topic, 0..ends.len() as i32)?;
                let open = stable_ends.into_iter().enumerate().find(|(number, stable)| *stable < ends[*number]);
                Ok(open.map(|(number, offset)| format!("at offset {offset} of {topic}[{number}]")))
            })?;
        }
        // One at a time, as those of several busy members may never be stable at once.
        for partition @ (topic, number) in &of_others {
            let place = || format!("on the group's offset for {topic}[{number}]");
            self.wait_while(|| Ok((!member.has_stable_offset(partition)).then(place)))?;
        }
        Ok(())
    }

    /// `open` says where a transaction is still open. The member polls meanwhile, and so stays in its group.
    fn wait_while(&mut self, open: impl Fn() -> Result<Option<String>, Failure>) -> Result<(), Failure> {
        let began = Instant::now();
        while let Some(place) = open()? {
            if self.is_interrupted() {
                return Err(Failure::Superseded(format!("it was waiting for the transaction {place}")));
            } else if began.elapsed() > LONG_WAIT {
                let reason = format!("it waits for a transaction that is open {place}. {ADVICE}");
                self.worker.health.not_ready(Health::RUNNER, &reason);
            }
            self.fetcher.idle(if began.elapsed() > LONG_WAIT { 50 * PAUSE } else { PAUSE })?;
        }
        Ok(())
    }
}
