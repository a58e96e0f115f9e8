//! Watches the cluster from a thread of its own, since an idle runner would notice neither an outage nor a changed
//! topic. It also measures lag.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use leat_core::app::Partition;

use super::Worker;
use crate::client::cluster::{OffsetSpec, TopicPartition};
use crate::failure::Failure;
use crate::stream::{self, JournalContents};
use crate::topics::{self, Topic, Topics};

const INTERVAL: Duration = Duration::from_secs(2);
/// Settings take two requests for each topic, and a refused record has them looked up at once anyway.
const ROUNDS_FOR_CONFIGS: u32 = 5;
/// The first look comes no sooner, since apps that are started by hand take their places one by one.
const ROUNDS_FOR_UNREAD_TOPICS: u32 = 8;
const PART: &str = "cluster";
const STUCK: &str = "stuck";

#[derive(Default)]
pub struct Monitor {
    watched: Mutex<Watched>,
    has_seen_change: AtomicBool,
    ends: Mutex<BTreeMap<TopicPartition, i64>>,
}

#[derive(Clone, Default)]
struct Watched {
    topics: Vec<Topic>,
    owned: Vec<TopicPartition>,
}

impl Monitor {
    pub fn watch_topics(&self, topics: &Topics) {
        self.watched().topics = topics.read().chain(topics.written()).chain(topics.global_table()).cloned().collect();
        self.has_seen_change.store(false, Ordering::Relaxed);
    }

    pub fn watch_partitions(&self, owned: &[TopicPartition]) {
        self.watched().owned = owned.to_vec();
    }

    pub fn report_change(&self) {
        self.has_seen_change.store(true, Ordering::Relaxed);
    }

    /// Whether a topic has gone or been made again, or has other partitions, rights or settings.
    pub fn has_seen_change(&self) -> bool {
        self.has_seen_change.load(Ordering::Relaxed)
    }

    /// Where one of the owned partitions ended when its lag was last measured, open transactions included.
    pub fn last_seen_end(&self, partition: &Partition) -> i64 {
        let ends = self.ends.lock().unwrap_or_else(PoisonError::into_inner);
        ends.get(&(partition.topic.to_string(), partition.number)).copied().unwrap_or(0)
    }

    fn watched(&self) -> MutexGuard<'_, Watched> {
        self.watched.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn start(worker: Arc<Worker>) {
    std::thread::spawn(move || {
        let (mut measured, mut unread): (Vec<TopicPartition>, _) = Default::default();
        for round in (0..).take_while(|_| !worker.stop.is_cancelled()) {
            std::thread::sleep(INTERVAL);
            let Watched { topics, owned } = worker.monitor.watched().clone();
            if worker.binding.has_group() {
                worker
                    .metrics
                    .add_assigned_partitions(count_assigned(&worker, &owned) - count_assigned(&worker, &measured));
            }
            for (topic, number) in measured.iter().filter(|partition| !owned.contains(partition)) {
                worker.metrics.set_lag(topic, *number, None);
            }
            match are_unchanged(&worker, &topics, round % ROUNDS_FOR_CONFIGS == ROUNDS_FOR_CONFIGS - 1) {
                Ok(true) => worker.health.clear(PART),
                Ok(false) => worker.monitor.report_change(),
                Err(Failure::Superseded(_)) => {}
                Err(failure) => worker.health.not_ready(PART, &failure.to_string()),
            }
            // A runner that is stuck in a call cannot say so itself, and not every platform asks whether an app is live.
            match worker.health.liveness() {
                Ok(()) => worker.health.clear(STUCK),
                Err(_) => worker.health.not_ready(STUCK, "its work has not moved for minutes; restart it"),
            }
            // Lag that cannot be measured keeps its last value; `leat_ready` shows the outage.
            let _ = measure_lag(&worker, &owned);
            if !owned.is_empty() && round % ROUNDS_FOR_UNREAD_TOPICS == ROUNDS_FOR_UNREAD_TOPICS - 1 {
                warn_of_unread_topics(&worker, &mut unread);
            }
            measured = owned;
        }
    });
}

/// The partitions of retry topics are left out, as they are empty until a replay. A source has only that one.
fn count_assigned(worker: &Worker, owned: &[TopicPartition]) -> i64 {
    let is_for_retries = |name: &str| worker.binding.prefix.retried(name, &worker.binding.group).is_some();
    owned.iter().filter(|(topic, _)| worker.binding.has_position || !is_for_retries(topic)).count() as i64
}

fn are_unchanged(worker: &Worker, topics: &[Topic], with_configs: bool) -> Result<bool, Failure> {
    if with_configs {
        return Ok(!topics::has_changed(&worker.cluster, topics)?);
    }
    let by_name = BTreeMap::from_iter(topics.iter().map(|topic| (&*topic.name, topic)));
    let names = Vec::from_iter(by_name.keys().copied());
    let descriptions = if names.is_empty() { Vec::new() } else { worker.cluster.describe_all(&names)? };
    Ok(by_name.values().zip(descriptions).all(|(topic, now)| topic.is_still(now.as_ref())))
}

/// `known` are those that have been warned of. An outage is reported by the comparison of topics.
fn warn_of_unread_topics(worker: &Worker, known: &mut Vec<(String, String)>) {
    let unread_by =
        |journal: Arc<JournalContents>| stream::unread_topics(&worker.cluster, &worker.journal.stream, &journal);
    // An edit since this app last read the journal may have given such a topic a reader again.
    let confirm =
        |unread: Vec<_>| if unread.is_empty() { Ok(unread) } else { worker.journal.read().and_then(unread_by) };
    let Ok(unread) = unread_by(worker.journal.last_read()).and_then(confirm) else { return };
    for (topic, group) in unread.iter().filter(|found| !known.contains(found)) {
        let remedy = stream::how_to_read(&worker.journal.last_read(), topic, group);
        tracing::warn!(
            "{topic} has records that no app of the stream reads since an edit. If no app is still to be started \
             on it, {remedy} for a while; to give them up, run `leat offsets discard {group}`"
        );
    }
    *known = unread;
}

fn measure_lag(worker: &Worker, owned: &[TopicPartition]) -> Result<(), Failure> {
    if owned.is_empty() {
        return Ok(());
    }
    let offsets = worker.cluster.committed_offsets(owned)?;
    for partitions in owned.chunk_by(|a, b| a.0 == b.0) {
        let numbers: Vec<_> = partitions.iter().map(|(_, number)| *number).collect();
        for (partition, end) in
            partitions.iter().zip(worker.cluster.list_offsets(&partitions[0].0, &numbers, OffsetSpec::Latest)?)
        {
            worker.metrics.set_lag(
                &partition.0,
                partition.1,
                offsets.get(partition).map(|committed| (end - committed.offset).max(0)),
            );
            worker.monitor.ends.lock().unwrap_or_else(PoisonError::into_inner).insert(partition.clone(), end);
        }
    }
    Ok(())
}
