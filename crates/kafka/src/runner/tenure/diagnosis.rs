//! What the failure that ends a tenure means for the next one.
//!
//! The hazard is a record that the broker refuses for a reason that Leat cannot check beforehand. That fails the whole
//! transaction, and would fail each retry of it in the same way. So the next tenures search for the record, and make it
//! a dead letter.

use std::time::Instant;

use leat_core::Rejection;

use super::Tenure;
use super::output::{CONFIGS_CHANGED, no_dead_letter};
use crate::failure::Failure;
use crate::topics;

impl Tenure<'_> {
    /// Notes what the next tenure has to do differently, and returns what the worker should do now.
    pub fn diagnose(&mut self, failure: Failure) -> Failure {
        let (bytes, age) = self.output.writer.pending();
        self.retry.transaction_size.learn(bytes, age, false, Instant::now());
        self.retry.needs_new_client |= self.fetcher.is_stuck;
        match &failure {
            Failure::RecordRefused(rejection) => self.search_for_refused(rejection).err().unwrap_or(failure),
            _ => failure,
        }
    }

    /// Fails if no search can help.
    fn search_for_refused(&mut self, rejection: &Rejection) -> Result<(), Failure> {
        let (output, retry) = (&self.output, &mut *self.retry);
        // If a limit was lowered, the next tenure knows it, and rejects the right records without a search.
        if topics::has_changed(&self.worker.cluster, output.topics.written().chain(output.topics.targets()))? {
            return Err(Failure::Superseded(CONFIGS_CHANGED.to_owned()));
        }
        if let Some(digests) = &output.released {
            let refused = output.writer.refused().filter(|digest| digests.contains(digest));
            refused.into_iter().for_each(|digest| retry.refused_results.note(digest, rejection.clone()));
            if refused.is_some() || !output.writer.sends_singly {
                retry.refused_results.is_searching = true;
                return Ok(());
            }
        }
        let (read, dead) = (self.counts.read(), self.counts.dead());
        let (counts, last) = match self.lone_suspect.clone() {
            Some(batch) => ((1, usize::from(dead >= read)), batch),
            None => ((read, dead), self.partitions.last_done()),
        };
        match counts {
            (0, _) => Err(Failure::Pause(format!("cannot write what no one record has caused: {rejection}"))),
            (1, 1) => Err(no_dead_letter(&last, rejection)),
            (records, _) => {
                retry.bisection.failed(records, last, rejection.clone());
                Ok(())
            }
        }
    }
}
