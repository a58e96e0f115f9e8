//! Finds out, on a thread of its own, what a task must have processed to be caught up. Silence alone proves nothing:
//! the broker may be out of reach, or another instance may still hold records for the repartition topic.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use leat_core::now_ms;

use crate::cluster::{Cluster, Mark, Place};
use crate::failure::Failure;
use crate::group::offset_list;
use crate::runner::App;
use crate::topics::{Topic, Topics};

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
}

impl Lookout {
    pub fn start(app: Arc<App>) -> Self {
        let lookout = Self::default();
        let own = lookout.clone();
        std::thread::spawn(move || {
            let (mut upstream, mut trimmed) = (None, Instant::now());
            while !app.stop.is_cancelled() {
                std::thread::sleep(INTERVAL);
                let Some(topics) = own.seen().topics.clone() else { continue };
                // The monitor reports an outage. Here it only keeps the horizon from moving.
                if let Ok(Some(horizon)) = measure(&app.cluster, &topics, &mut upstream) {
                    own.seen().horizon = Some(Arc::new(horizon));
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

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// With a repartition topic, the main input is measured first, as `upstream`, and the rest once the group is past that.
fn measure(cluster: &Cluster, topics: &Topics, upstream: &mut Option<Horizon>) -> Result<Option<Horizon>, Failure> {
    let inputs = |are_main: bool| {
        topics.inputs.iter().filter(move |input| input.side.is_main() == are_main).map(|input| &input.topic)
    };
    let mut horizon = match upstream.take() {
        Some(horizon) => horizon,
        None => Horizon { at_ms: now_ms(), ends: ends(cluster, inputs(true))? },
    };
    if topics.repartition().is_some() {
        let offsets = cluster.offsets(&horizon.ends.keys().cloned().collect::<Vec<_>>())?;
        if horizon.ends.iter().any(|(place, end)| offsets.get(place).is_none_or(|committed| committed.offset < *end)) {
            *upstream = Some(horizon);
            return Ok(None);
        }
    }
    horizon.ends.extend(ends(cluster, inputs(false).chain(topics.global_table()))?);
    Ok(Some(horizon))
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
