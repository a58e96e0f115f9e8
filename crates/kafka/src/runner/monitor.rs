//! Watches the cluster from a thread of its own, since an idle runner would notice neither an outage nor a changed
//! topic. It also measures lag.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::App;
use crate::cluster::{Mark, Place};
use crate::failure::Failure;
use crate::topics::{Topic, Topics};

const INTERVAL: Duration = Duration::from_secs(2);
const PART: &str = "cluster";

#[derive(Default)]
pub struct Monitor {
    watched: Mutex<Watched>,
    has_seen_change: AtomicBool,
}

#[derive(Clone, Default)]
struct Watched {
    topics: Vec<Topic>,
    owned: Vec<Place>,
}

impl Monitor {
    pub fn watch_topics(&self, topics: &Topics) {
        self.watched().topics = topics.read().chain(topics.written()).chain(topics.global_table()).cloned().collect();
        self.has_seen_change.store(false, Ordering::Relaxed);
    }

    pub fn watch_partitions(&self, owned: &[Place]) {
        self.watched().owned = owned.to_vec();
    }

    /// Whether a topic has gone, been made again or gained partitions.
    pub fn has_seen_change(&self) -> bool {
        self.has_seen_change.load(Ordering::Relaxed)
    }

    fn watched(&self) -> MutexGuard<'_, Watched> {
        self.watched.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn start(app: Arc<App>) {
    std::thread::spawn(move || {
        let mut measured: Vec<Place> = Vec::new();
        while !app.stop.is_cancelled() {
            std::thread::sleep(INTERVAL);
            let Watched { topics, owned } = app.monitor.watched().clone();
            for (topic, number) in measured.iter().filter(|place| !owned.contains(place)) {
                app.metrics.set_lag(topic, *number, None);
            }
            match compare(&app, &topics) {
                Ok(true) => app.health.fine(PART),
                Ok(false) => app.monitor.has_seen_change.store(true, Ordering::Relaxed),
                Err(Failure::Superseded(_)) => {}
                Err(failure) => app.health.trouble(PART, &failure.to_string()),
            }
            // Lag that cannot be measured keeps its last value; `leat_ready` shows the outage.
            let _ = measure_lag(&app, &owned);
            measured = owned;
        }
    });
}

fn compare(app: &App, topics: &[Topic]) -> Result<bool, Failure> {
    for topic in topics {
        let now = app.cluster.describe(&topic.name)?;
        if now.is_none_or(|now| now.id != *topic.id || now.partitions != topic.partitions) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn measure_lag(app: &App, owned: &[Place]) -> Result<(), Failure> {
    if owned.is_empty() {
        return Ok(());
    }
    let offsets = app.cluster.offsets(owned)?;
    for places in owned.chunk_by(|a, b| a.0 == b.0) {
        let numbers: Vec<_> = places.iter().map(|(_, number)| *number).collect();
        for (place, end) in places.iter().zip(app.cluster.locate(&places[0].0, &numbers, Mark::End)?) {
            app.metrics.set_lag(&place.0, place.1, offsets.get(place).map(|committed| (end - committed.offset).max(0)));
        }
    }
    Ok(())
}
