//! Deletes the records of the repartition topic that the group has processed.
//!
//! That topic has no retention. Its records carry event time, which may be of any age, so retention could delete them
//! before they are read.

use std::sync::Arc;
use std::time::Duration;

use crate::client::cluster::Cluster;
use crate::client::offset_list;
use crate::failure::Failure;
use crate::runner::Worker;

const INTERVAL: Duration = Duration::from_secs(30);

pub fn start(worker: Arc<Worker>) {
    let Some(topic) = worker.stage.repartition_topic().filter(|_| worker.index == 0) else { return };
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(INTERVAL);
            if worker.stop.is_cancelled() {
                break;
            }
            // An app that is not ready may still be waiting for its place, beside old instances that own the topic.
            if worker.health.readiness().is_ok()
                && let Err(Failure::Pause(reason)) = purge(&worker.cluster, &topic)
            {
                tracing::warn!("cannot delete the processed records of {topic}: {reason}");
            }
        }
    });
}

fn purge(cluster: &Cluster, topic: &str) -> Result<(), Failure> {
    let count = cluster.describe(topic)?.map_or(0, |description| description.partitions);
    let offsets = cluster.committed_offsets(&Vec::from_iter((0..count).map(|number| (topic.to_owned(), number))))?;
    let before = offset_list(offsets.iter().map(|((_, number), committed)| (topic, *number, committed.offset, None)))?;
    if offsets.is_empty() { Ok(()) } else { cluster.delete_records(&before) }
}
