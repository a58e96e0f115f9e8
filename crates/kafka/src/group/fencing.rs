//! Keeps a zombie from writing to Kafka. A zombie is an instance that has lost its partitions and does not know it yet,
//! as after a long freeze.
//!
//! Two checks by Kafka stop it, and each covers a gap of the other:
//!
//! 1. **The group's generation (KIP-447).** Every transaction carries offsets, with the generation in which its
//!    partitions were assigned. Once the group has rebalanced, Kafka refuses them, and the transaction cannot commit.
//!    That does not stop a transaction whose offsets were accepted before the rebalance. So the new owner waits for
//!    stable offsets before it reads, and goes on from whichever way that transaction ends.
//! 2. **The producer's epoch.** That wait could last as long as `transaction.timeout.ms`, and every reader of the
//!    output would wait too. So the zombie's transactional id is taken from it, which aborts its open
//!    transaction at once.
//!
//! A transactional id is made from its owner's first partition, and the offset metadata of that partition says that it
//! is in use. Whichever member gets that partition takes the id. Those that get the zombie's other partitions only wait
//! for stable offsets, which they have as soon as it has.
//!
//! A zombie that wakes just before it takes its own id fences the rightful owner. That costs the owner one aborted
//! transaction and a new tenure, and no record, since the zombie's first commit fails the first check.
//!
//! A database knows neither generation nor epoch. `runner/sink/claim.rs` has the fencing there.

use super::OffsetMetadata;
use crate::client::WrittenTopic;
use crate::client::cluster::{Cluster, TopicPartition};
use crate::client::writer::Writer;
use crate::failure::Failure;

pub fn transactional_id(group: &str, (topic, number): &TopicPartition) -> String {
    format!("{group}:{topic}:{number}")
}

/// Aborts the open transactions of all whose ids are made from one of these partitions. The caller has already taken the
/// id of the first. `any_topic` only gives each producer something to ask a broker about.
pub fn fence_former_owners(
    cluster: &Cluster,
    group: &str,
    partitions: &[TopicPartition],
    any_topic: &[WrittenTopic],
) -> Result<(), Failure> {
    for (partition, committed) in cluster.committed_offsets(&partitions[1..])? {
        if OffsetMetadata::of(&committed)?.is_some_and(|metadata| metadata.names_transactional_id) {
            Writer::new(&cluster.connection, Some(transactional_id(group, &partition)), any_topic)?;
        }
    }
    Ok(())
}
