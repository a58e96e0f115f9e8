//! Finds out, on a thread of its own, what a task must have processed to be caught up. Silence alone proves nothing:
//! the broker may be out of reach, or another instance may still hold records for the repartition topic.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use leat_core::now_ms;

use super::input_time::{self, InputTimes, Snapshot, Times};
use crate::cluster::{Cluster, Mark, Offsets, Place};
use crate::failure::Failure;
use crate::group::offset_list;
use crate::runner::App;
use crate::topics::{Side, Topic, Topics};

const INTERVAL: Duration = Duration::from_millis(500);
const TRIM_INTERVAL: Duration = Duration::from_secs(30);

/// Whoever has come to these offsets has seen all that was written before this time.
pub struct Horizon {
    pub at_ms: i64,
    ends: BTreeMap<Place, i64>,
}

impl Horizon {
    /// Replays count for nothing.
    pub fn end(&self, topic: &str, number: i32) -> i64 {
        self.ends.get(&(topic.to_owned(), number)).copied().unwrap_or(0)
    }
}

#[derive(Clone, Default)]
pub struct Lookout(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    topics: Option<Arc<Topics>>,
    horizon: Option<Arc<Horizon>>,
    input_times: Option<Arc<InputTimes>>,
}

impl Lookout {
    pub fn start(app: Arc<App>) -> Self {
        let lookout = Self::default();
        let own = lookout.clone();
        std::thread::spawn(move || {
            let (mut upstream, mut trimmed) = (Upstream::default(), Instant::now());
            while !app.stop.is_cancelled() {
                std::thread::sleep(INTERVAL);
                let Some(topics) = own.seen().topics.clone() else { continue };
                // The monitor reports an outage. Here it only keeps the horizon from moving.
                if let Ok((horizon, input_times)) = measure(&app.cluster, &topics, &mut upstream) {
                    let mut seen = own.seen();
                    seen.horizon = horizon.map(Arc::new).or(seen.horizon.take());
                    seen.input_times = input_times.map(Arc::new);
                }
                if let Some(repartition) = topics.repartition().filter(|_| trimmed.elapsed() > TRIM_INTERVAL) {
                    if let Err(Failure::Pause(reason)) = trim(&app.cluster, repartition) {
                        tracing::warn!("cannot delete the processed records of {}: {reason}", repartition.name);
                    }
                    trimmed = Instant::now();
                }
            }
        });
        lookout
    }

    pub fn watch(&self, topics: &Topics) {
        self.seen().topics = Some(Arc::new(topics.clone()));
    }

    pub fn horizon(&self) -> Option<Arc<Horizon>> {
        self.seen().horizon.clone()
    }

    /// Only an app with a repartition topic has them.
    pub fn input_times(&self) -> Option<Arc<InputTimes>> {
        self.seen().input_times.clone()
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What is known of the partitions that are read before a repartition topic.
#[derive(Default)]
struct Upstream {
    /// The one that the group has yet to reach.
    snapshot: Option<Snapshot>,
    /// As of the last round.
    times: Times,
}

/// With a repartition topic, the partitions that are read before it are measured first. A horizon then takes that the
/// group has come past them.
fn measure(
    cluster: &Cluster,
    topics: &Topics,
    upstream: &mut Upstream,
) -> Result<(Option<Horizon>, Option<InputTimes>), Failure> {
    let inputs = |sides: &'static [Side]| {
        topics.inputs.iter().filter(|input| sides.contains(&input.side)).map(|input| &input.topic)
    };
    let (at_ms, sources) = (now_ms(), || inputs(&[Side::Main, Side::Stream]));
    let Some(repartition) = topics.repartition() else {
        let ends = ends(cluster, sources().chain(inputs(&[Side::Table])).chain(topics.global_table()))?;
        return Ok((Some(Horizon { at_ms, ends }), None));
    };
    let offsets = cluster.offsets(&sources().flat_map(Topic::places).collect::<Vec<_>>())?;
    let times = std::mem::replace(&mut upstream.times, input_time::times_in(&offsets));
    let now = Snapshot { at_ms, times, ends: ends(cluster, sources())? };
    let further = ends(cluster, inputs(&[Side::Rekeyed, Side::Table]))?;

    let before = upstream.snapshot.take().unwrap_or_else(|| now.clone());
    let mains: Vec<_> = inputs(&[Side::Main]).flat_map(Topic::places).collect();
    let other = inputs(&[Side::Stream]).next();
    let [by_before, by_now] =
        [&before, &now].map(|snapshot| task_times(snapshot, &upstream.times, &offsets, &mains, other, repartition));
    let input_times = InputTimes {
        times: by_before.into_iter().zip(by_now).map(|(a, b)| a.max(b)).collect(),
        ends: repartition.places().map(|place| further[&place]).collect(),
    };
    let reached = [&now, &before].into_iter().find(|snapshot| snapshot.is_reached(&offsets));
    let horizon = reached.map(|reached| Horizon {
        at_ms: reached.at_ms,
        ends: reached.ends.clone().into_iter().chain(further).collect(),
    });
    upstream.snapshot = Some(if horizon.is_some() { now } else { before });
    Ok((horizon, Some(input_times)))
}

/// Each task is fed by all partitions of the input, and by its own of the other stream.
fn task_times(
    snapshot: &Snapshot,
    now: &Times,
    offsets: &Offsets,
    mains: &[Place],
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

fn ends<'a>(cluster: &Cluster, topics: impl Iterator<Item = &'a Topic>) -> Result<BTreeMap<Place, i64>, Failure> {
    let mut ends = BTreeMap::new();
    for topic in topics {
        ends.extend(topic.places().zip(cluster.locate(&topic.name, &topic.numbers(), Mark::End)?));
    }
    Ok(ends)
}

/// The repartition topic has no retention, since its records carry event time, which may be of any age.
fn trim(cluster: &Cluster, repartition: &Topic) -> Result<(), Failure> {
    let offsets = cluster.offsets(&repartition.places().collect::<Vec<_>>())?;
    let before = offset_list(offsets.iter().map(|((topic, number), done)| (&**topic, *number, done.offset, None)))?;
    if offsets.is_empty() { Ok(()) } else { cluster.trim(&before) }
}
