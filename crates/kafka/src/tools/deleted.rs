//! How late the records can have been that a topic no longer has. Dead letters never expire, so they can be older.

use leat_core::now_ms;

use crate::client::cluster::{Cluster, OffsetSpec};
use crate::failure::Failure;
use crate::later_records::Latest;
use crate::scan::Scan;
use crate::topics::Topic;

/// Stands for all partitions, where nothing shows which has lost a record.
const ANY_PARTITION: i32 = -1;

/// For each partition that may have lost a record from `since` on: the greatest offset and timestamp of such a one.
pub fn deleted_records(cluster: &Cluster, scan: &mut Scan, topic: &Topic, since: i64) -> Result<Vec<Latest>, Failure> {
    let (name, numbers, now) = (&topic.name, topic.numbers(), now_ms());
    let list_offsets = |mark| cluster.list_offsets(name, &numbers, mark);
    let (firsts, starts, ends) = (
        list_offsets(OffsetSpec::Earliest)?,
        list_offsets(OffsetSpec::Timestamp(since))?,
        list_offsets(OffsetSpec::Latest)?,
    );
    let has_size_limit =
        cluster.topic_configs(name)?.get("retention.bytes").is_some_and(|bytes| !bytes.starts_with('-'));
    let expired_until = topic.retention.filter(|_| !has_size_limit).map_or(now, |retention| now - retention.ms);
    let mut deleted = Vec::new();
    for (((&partition, first), start), &end) in numbers.iter().zip(firsts).zip(starts).zip(&ends) {
        if first > 0 && start == first {
            let mut latest = expired_until;
            scan.part(cluster, name, partition, first..end, |_, first_kept| {
                latest = latest.min(first_kept.timestamp.map_or(latest, |time| time - 1));
                Ok::<_, Failure>(false)
            })?;
            deleted.push(Latest { partition, offset: first - 1, timestamp: Some(latest) });
        }
    }
    // Compaction keeps the latest record of each key, unless that is a tombstone.
    if topic.is_compacted && ends.iter().any(|&end| end > 0) {
        let timestamp = Some(now.saturating_sub(topic.tombstone_life_ms));
        deleted.push(Latest { partition: ANY_PARTITION, offset: 0, timestamp });
    }
    Ok(deleted)
}
