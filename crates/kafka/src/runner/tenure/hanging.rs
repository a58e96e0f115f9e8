//! The wait of [`crate::hanging`] in a tenure. It is only for one whose former owner did not stop cleanly: the last
//! transaction of any other has committed, and it is right for this tenure's commit to end it.

use std::time::{Duration, Instant};

use leat_runtime::Health;

use super::Tenure;
use crate::failure::Failure;
use crate::hanging::{ADVICE, Ends, PAUSE};
use crate::stream::{JournalContents, ProgressEntry};
use crate::topics::Topic;

/// By then Kafka should have ended a transaction with the default timeout, or be about to.
const LONG_WAIT: Duration = Duration::from_secs(10);

impl Tenure<'_> {
    /// Call it once the former owners are fenced, and before the first commit.
    pub(super) fn wait_for_open_transactions(&mut self, journal: &JournalContents) -> Result<(), Failure> {
        let is_unclean = |index| self.journaling.entry(index).is_some_and(ProgressEntry::may_have_aborted);
        if !self.output.writer.is_transactional() || !(0..self.partitions.len()).any(is_unclean) {
            return Ok(());
        }
        let (cluster, member, topics) = (&self.worker.cluster, self.fetcher.member, &self.output.topics);
        let ends_of = |topic: &Topic| Ends::of(cluster, &topic.name, topic.partitions);
        let mut written = topics.written().map(ends_of).collect::<Result<Vec<_>, _>>()?;
        for route in journal.routes_of(&self.worker.binding.place.name) {
            // One that is gone or forbidden must not hold up the app, which may never write it again.
            match cluster.describe(route) {
                Ok(Some(description)) => written.push(Ends::of(cluster, route, description.partitions)?),
                Err(failure) if !cluster.is_forbidden(route)? => return Err(failure),
                _ => {}
            }
        }
        // The former owner may have had other partitions, and this tenure has waited only for the offsets of its own.
        let read = topics.read().flat_map(Topic::topic_partitions);
        let of_others: Vec<_> = read.filter(|partition| !self.assignment.partitions.contains(partition)).collect();

        for ends in written {
            let open = || ends.open_transaction(|topic, numbers| member.stable_ends(topic, numbers));
            self.wait_while(|| Ok(open()?.map(|start| format!("at {start}"))))?;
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
