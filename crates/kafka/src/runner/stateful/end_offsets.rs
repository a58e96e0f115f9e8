//! Finds out, on a thread of its own, what a task must have processed to be caught up. Silence alone proves nothing:
//! the broker may be out of reach, or another instance may still hold records for the repartition topic.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use leat_core::now_ms;

use super::input_time::{self, InputTimes, Snapshot, Times};
use crate::client::cluster::{Cluster, OffsetSpec, Offsets, TopicPartition};
use crate::failure::Failure;
use crate::runner::Worker;
use crate::topics::{Topic, Topics};
use leat_core::app::InputKind;

const INTERVAL: Duration = Duration::from_millis(500);

/// Whoever has come to these offsets has seen all that was written before this time.
pub struct EndOffsets {
    pub at_ms: i64,
    ends: BTreeMap<TopicPartition, i64>,
}

impl EndOffsets {
    /// Retry topics are not measured, so their end offset is 0 here.
    pub fn end(&self, topic: &str, number: i32) -> i64 {
        self.ends.get(&(topic.to_owned(), number)).copied().unwrap_or(0)
    }
}

#[derive(Clone, Default)]
pub struct EndOffsetPoller(Arc<Mutex<Polled>>);

#[derive(Default)]
struct Polled {
    topics: Option<Arc<Topics>>,
    end_offsets: Option<Arc<EndOffsets>>,
    input_times: Option<Arc<InputTimes>>,
}

impl EndOffsetPoller {
    pub fn start(worker: Arc<Worker>) -> Self {
        let poller = Self::default();
        let own = poller.clone();
        std::thread::spawn(move || {
            let mut upstream = UpstreamProgress::default();
            while !worker.stop.is_cancelled() {
                std::thread::sleep(INTERVAL);
                let Some(topics) = own.polled().topics.clone() else { continue };
                // The monitor reports an outage. Here it only keeps the end offsets from moving.
                if let Ok((end_offsets, input_times)) = measure(&worker.cluster, &topics, &mut upstream) {
                    let mut polled = own.polled();
                    polled.end_offsets = end_offsets.map(Arc::new).or(polled.end_offsets.take());
                    polled.input_times = input_times.map(Arc::new);
                }
            }
        });
        poller
    }

    pub fn watch(&self, topics: &Topics) {
        self.polled().topics = Some(Arc::new(topics.clone()));
    }

    pub fn end_offsets(&self) -> Option<Arc<EndOffsets>> {
        self.polled().end_offsets.clone()
    }

    /// Only an app with a repartition topic has them.
    pub fn input_times(&self) -> Option<Arc<InputTimes>> {
        self.polled().input_times.clone()
    }

    fn polled(&self) -> MutexGuard<'_, Polled> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What is known of the partitions that are read before a repartition topic.
#[derive(Default)]
struct UpstreamProgress {
    /// The one that the group has yet to reach.
    snapshot: Option<Snapshot>,
    /// As of the last round.
    times: Times,
}

/// With a repartition topic, the partitions that are read before it are measured first. Its own ends count only once
/// the group has come past those, since until then more records are on their way into it.
fn measure(
    cluster: &Cluster,
    topics: &Topics,
    upstream: &mut UpstreamProgress,
) -> Result<(Option<EndOffsets>, Option<InputTimes>), Failure> {
    let inputs = |kinds: &'static [InputKind]| {
        topics.inputs.iter().filter(|input| kinds.contains(&input.kind)).map(|input| &input.topic)
    };
    let (at_ms, sources) = (now_ms(), || inputs(&[InputKind::Main, InputKind::Stream]));
    let Some(repartition) = topics.repartition() else {
        let ends = ends(cluster, sources().chain(inputs(&[InputKind::Table])).chain(topics.global_table()))?;
        return Ok((Some(EndOffsets { at_ms, ends }), None));
    };
    let offsets = cluster.committed_offsets(&sources().flat_map(Topic::topic_partitions).collect::<Vec<_>>())?;
    let times = std::mem::replace(&mut upstream.times, input_time::times_in(&offsets));
    let now = Snapshot { at_ms, times, ends: ends(cluster, sources())? };
    let further = ends(cluster, inputs(&[InputKind::Repartition, InputKind::Table]))?;

    let before = upstream.snapshot.take().unwrap_or_else(|| now.clone());
    let mains: Vec<_> = inputs(&[InputKind::Main]).flat_map(Topic::topic_partitions).collect();
    let other = inputs(&[InputKind::Stream]).next();
    let [by_before, by_now] =
        [&before, &now].map(|snapshot| task_times(snapshot, &upstream.times, &offsets, &mains, other, repartition));
    let input_times = InputTimes {
        times: by_before.into_iter().zip(by_now).map(|(a, b)| a.max(b)).collect(),
        ends: repartition.topic_partitions().map(|partition| further[&partition]).collect(),
    };
    let reached = [&now, &before].into_iter().find(|snapshot| snapshot.is_reached(&offsets));
    let end_offsets = reached.map(|reached| EndOffsets {
        at_ms: reached.at_ms,
        ends: reached.ends.clone().into_iter().chain(further).collect(),
    });
    upstream.snapshot = Some(if end_offsets.is_some() { now } else { before });
    Ok((end_offsets, Some(input_times)))
}

/// Each task is fed by all partitions of the input, and by its own of the other stream.
fn task_times(
    snapshot: &Snapshot,
    now: &Times,
    offsets: &Offsets,
    mains: &[TopicPartition],
    other: Option<&Topic>,
    repartition: &Topic,
) -> Vec<i64> {
    let of_mains = snapshot.bounds(mains.iter(), now, offsets);
    let time = |number| {
        let own = other.map(|topic| (topic.name.to_string(), number));
        of_mains.and(snapshot.bounds(own.iter(), now, offsets)).time()
    };
    (0..repartition.partitions).map(time).collect()
}

fn ends<'a>(
    cluster: &Cluster,
    topics: impl Iterator<Item = &'a Topic>,
) -> Result<BTreeMap<TopicPartition, i64>, Failure> {
    let mut ends = BTreeMap::new();
    for topic in topics {
        ends.extend(topic.topic_partitions().zip(cluster.list_offsets(
            &topic.name,
            &topic.numbers(),
            OffsetSpec::Latest,
        )?));
    }
    Ok(ends)
}
