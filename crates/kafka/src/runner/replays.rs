//! Has an app take its waiting replays before more of its input, when it starts or goes on after a pause.
//!
//! `leat dlq replay` makes sure that no record in the input is newer than a letter of its key. But while the app is not
//! reading, such a record can still come. Fetches bring the two topics in any order, so the replay could then overwrite
//! it. A [`Merge`](super::merge::Merge) prevents that by the records' timestamps, and this is for apps that have none.

use crate::failure::Failure;
use crate::group::{Lane, Member};

/// The lanes of retry topics that have records to give, each with the offset at which those end.
#[derive(Default)]
pub struct WaitingReplays(Vec<(usize, i64)>);

impl WaitingReplays {
    /// An open transaction is not waited for: its command has not yet told anyone that the letters are replayed.
    pub fn find(member: &Member, lanes: &[Lane]) -> Result<Self, Failure> {
        let (retries, mut waiting) =
            (Vec::from_iter(lanes.iter().enumerate().filter(|(_, lane)| lane.is_retry())), Vec::new());
        for of_topic in retries.chunk_by(|(_, a), (_, b)| a.partition.topic == b.partition.topic) {
            let numbers = of_topic.iter().map(|(_, lane)| lane.partition.number);
            let ends = member.stable_ends(&of_topic[0].1.partition.topic, numbers)?;
            waiting.extend(
                of_topic
                    .iter()
                    .zip(ends)
                    .filter(|((_, lane), end)| lane.read < *end)
                    .map(|((index, _), end)| (*index, end)),
            );
        }
        Ok(Self(waiting))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn are_read(&self, lanes: &[Lane]) -> bool {
        self.0.iter().all(|&(index, end)| lanes[index].read >= end)
    }
}
