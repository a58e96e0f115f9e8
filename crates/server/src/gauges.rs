//! What the server measures of running apps, in the background, so that no request waits for an app or for Kafka.
//!
//! Health and rates come from the apps. Lag and dead letters come from Kafka, since they matter most when an app is
//! down.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use leat_kafka::Connection;
use leat_kafka::tools::dlq::DeadLetters;
use leat_kafka::tools::dlq_index::DeadLetterIndex;
use leat_kafka::tools::group_admin::GroupAdmin;

use crate::error::Result;
use crate::instance::AppInstance;
use crate::release::ReleasedApp;
use crate::{Server, lock};

pub const INTERVAL: Duration = Duration::from_secs(1);
pub const KAFKA_INTERVAL: Duration = Duration::from_secs(2);
/// A rate is the mean over this time, or over the last two samples if they are further apart.
const WINDOW: Duration = Duration::from_millis(4500);
/// An older figure from Kafka is not shown. A round takes this long only if a cluster does not answer.
const LIFETIME: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Gauges {
    /// By the instance's process.
    figures: Mutex<HashMap<u32, InstanceFigures>>,
    /// By `stream.label`.
    backlogs: Mutex<HashMap<String, Backlog>>,
    /// By cluster and group.
    group_admins: Mutex<HashMap<(Connection, String), GroupAdmin>>,
}

#[derive(Clone, Default)]
pub struct InstanceFigures {
    /// Why it is not ready.
    pub not_ready: Option<String>,
    pub records_in: Counter,
    pub records_out: Counter,
    /// How many it reads. It is unknown for a source, and at first.
    pub partitions: Option<u32>,
}

/// What Kafka says of one app.
#[derive(Clone)]
pub struct Backlog {
    measured: Instant,
    /// By topic.
    pub lag: HashMap<String, i64>,
    /// How many are waiting, and a number that changes when they do.
    pub dead_letters: Option<(usize, i64)>,
    /// All that it reads or writes, and that exist.
    pub topics: HashMap<String, Growth>,
}

#[derive(Clone, Default)]
pub struct Growth {
    pub partitions: usize,
    /// The sum of the partitions' end offsets.
    pub offsets: Counter,
}

/// The recent values of a number that only grows.
#[derive(Clone, Default)]
pub struct Counter(VecDeque<(Instant, f64)>);

impl Counter {
    pub fn add(&mut self, value: Option<f64>) {
        // It has begun again, or what happened since the last sample is unknown.
        if value.is_none_or(|value| self.0.back().is_some_and(|(_, last)| *last > value)) {
            self.0.clear();
        }
        self.0.extend(value.map(|value| (Instant::now(), value)));
        while self.0.len() > 2 && self.0.front().is_some_and(|(then, _)| then.elapsed() > WINDOW) {
            self.0.pop_front();
        }
    }

    /// Per second. It takes two samples.
    pub fn rate(&self) -> Option<f64> {
        let ((then, before), (now, after)) = self.0.front().zip(self.0.back())?;
        (now > then).then(|| (after - before) / (*now - *then).as_secs_f64())
    }
}

impl Gauges {
    pub fn figures(&self, instance: &AppInstance) -> Option<InstanceFigures> {
        lock(&self.figures).get(&instance.process.pid).cloned()
    }

    /// `None` while Kafka does not answer.
    pub fn backlog(&self, app: &ReleasedApp) -> Option<Backlog> {
        lock(&self.backlogs).get(&app.name()).filter(|backlog| backlog.measured.elapsed() < LIFETIME).cloned()
    }
}

impl Server {
    /// Each instance is asked on a thread of its own, so that one which is frozen leaves the others' figures fresh.
    pub fn measure_instances(&self) {
        let instances = self.fleet.all();
        lock(&self.gauges.figures).retain(|pid, _| instances.iter().any(|instance| instance.process.pid == *pid));
        std::thread::scope(|scope| {
            for instance in instances.iter().filter(|instance| self.fleet.addresses(instance).is_some()) {
                let measure = || {
                    let figures = self.measure_instance(instance);
                    lock(&self.gauges.figures).insert(instance.process.pid, figures);
                };
                if std::thread::Builder::new().spawn_scoped(scope, measure).is_err() {
                    measure();
                }
            }
        });
    }

    fn measure_instance(&self, instance: &AppInstance) -> InstanceFigures {
        let mut figures = self.gauges.figures(instance).unwrap_or_default();
        let (status, silence) =
            self.fleet.status(instance).map_or_else(|why| (None, Some(why.message)), |it| (it, None));
        figures.records_in.add(status.as_ref().map(|status| status.records_read() as f64));
        figures.records_out.add(status.as_ref().map(|status| status.records_out as f64));
        let partitions = status.as_ref().and_then(|status| status.partitions);
        InstanceFigures { not_ready: silence.or(status.and_then(|status| status.reason)), partitions, ..figures }
    }

    pub fn measure_kafka(&self) {
        let mut known = std::mem::take(&mut *lock(&self.gauges.group_admins));
        let (mut group_admins, mut measured, mut unreachable) = (HashMap::new(), Vec::new(), Vec::new());
        let releases = self.store.all_deployed().unwrap_or_default();
        for app in releases.iter().flat_map(|release| &release.apps) {
            let Ok(connection) = self.platform.connection(app) else { continue };
            // Each question to a cluster that is down would wait for seconds. A client that is kept and not asked would
            // pile up its errors.
            let Some(topic) =
                app.all_inputs().chain(&app.outputs).next().filter(|_| !unreachable.contains(&connection))
            else {
                continue;
            };
            let key = (connection.clone(), app.group().to_owned());
            let kept = group_admins.remove(&key).or_else(|| known.remove(&key));
            let Ok(group_admin) = kept.map_or_else(|| self.platform.group_admin(app), Ok) else { continue };
            match self.backlog_of(app, &group_admin, &connection) {
                Ok(backlog) => {
                    lock(&self.gauges.backlogs).insert(app.name(), backlog);
                    measured.push(app.name());
                }
                Err(_) => {
                    lock(&self.gauges.backlogs).remove(&app.name());
                    unreachable.extend(group_admin.ends(topic).is_err().then_some(connection));
                }
            }
            group_admins.insert(key, group_admin);
        }
        lock(&self.gauges.backlogs).retain(|name, _| measured.contains(name));
        *lock(&self.gauges.group_admins) = group_admins;
    }

    fn backlog_of(&self, app: &ReleasedApp, group_admin: &GroupAdmin, connection: &Connection) -> Result<Backlog> {
        let measured = Instant::now();
        let mut lag = HashMap::new();
        for topic in app.all_inputs() {
            if app.inputs.contains(topic) || group_admin.is_read(topic)? {
                lag.insert(topic.clone(), group_admin.lag(topic)?);
            }
        }
        let (mut before, mut topics) =
            (self.gauges.backlog(app).map(|it| it.topics).unwrap_or_default(), HashMap::new());
        for topic in app.all_inputs().chain(&app.outputs) {
            let (ends, mut offsets) = (group_admin.ends(topic)?, before.remove(topic).unwrap_or_default().offsets);
            offsets.add(Some(ends.iter().sum::<i64>() as f64));
            topics.extend((!ends.is_empty()).then(|| (topic.clone(), Growth { partitions: ends.len(), offsets })));
        }
        let count = || {
            let owner = app.letter_owner(connection.clone());
            let new = || Ok(DeadLetterIndex::new(&DeadLetters::of(connection, app.group())?, owner.topics.clone()));
            let index = self.console.index(&owner, new).ok()?;
            let mut index = lock(&index);
            index.refresh(group_admin).ok().map(|()| (index.count(), index.version()))
        };
        let dead_letters = app.has_dead_letters().then(count).flatten();
        Ok(Backlog { measured, lag, dead_letters, topics })
    }
}
