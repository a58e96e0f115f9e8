//! Has an app take its waiting replays before more of its input, when it starts or goes on after a pause.
//!
//! `leat dlq replay` makes sure that no record in the input is newer than a letter of its key. But while the app is not
//! reading, such a record can still come. Fetches bring the two topics in any order, so the replay could then overwrite
//! it. So an app fetches only its replays at first or, if it merges by time, waits for them as for any backlog.

use crate::client::member::Member;
use crate::failure::Failure;
use crate::group::PartitionProgress;

/// The indexes of the retry partitions that have records to give, each with the offset at which those end.
#[derive(Default)]
pub struct WaitingReplays(pub Vec<(usize, i64)>);

impl WaitingReplays {
    /// An open transaction is not waited for: its command has not yet told anyone that the letters are replayed.
    pub fn find(member: &Member, partitions: &[PartitionProgress]) -> Result<Self, Failure> {
        let retries: Vec<_> = (0..partitions.len()).filter(|&index| partitions[index].is_retry()).collect();
        let mut waiting = Vec::new();
        for of_topic in retries.chunk_by(|&a, &b| partitions[a].input == partitions[b].input) {
            let numbers = of_topic.iter().map(|&index| partitions[index].partition.number);
            let ends = member.stable_ends(&partitions[of_topic[0]].partition.topic, numbers)?;
            waiting.extend(
                of_topic.iter().copied().zip(ends).filter(|&(index, end)| partitions[index].offsets.read() < end),
            );
        }
        Ok(Self(waiting))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a partition may be fetched now.
    pub fn allow(&self, owned: &PartitionProgress) -> bool {
        self.is_empty() || owned.is_retry()
    }

    pub fn are_read(&self, partitions: &[PartitionProgress]) -> bool {
        self.0.iter().all(|&(index, end)| partitions[index].offsets.read() >= end)
    }
}
