//! What the server measures of running apps, in the background, so that no request waits for an app or for Kafka.
//!
//! Health and rates come from the apps. Lag and dead letters come from Kafka, since they matter most when an app is down.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use leat_core::topic;
use leat_kafka::Connection;
use leat_kafka::tools::dlq::{DeadLetters, Selection};
use leat_kafka::tools::survey::Survey;

use crate::fleet::Instance;
use crate::release::App;
use crate::{Server, lock};

pub const INTERVAL: Duration = Duration::from_secs(1);
pub const KAFKA_INTERVAL: Duration = Duration::from_secs(2);
/// A rate is the mean over this many samples.
const WINDOW: usize = 5;
/// Counting means reading them, so it stops here.
pub const MOST_DEAD_LETTERS: usize = 1000;
const COUNTERS: [&str; 2] = ["leat_records_in_total", "leat_records_out_total"];

#[derive(Default)]
pub struct Gauges {
    /// By the instance's process.
    pulses: Mutex<HashMap<u32, Pulse>>,
    /// By `stream.label`.
    backlogs: Mutex<HashMap<String, Backlog>>,
    /// By cluster and group.
    surveys: Mutex<HashMap<(Connection, String), Survey>>,
}

#[derive(Clone, Default)]
pub struct Pulse {
    /// Why it is not ready.
    pub trouble: Option<String>,
    samples: VecDeque<(Instant, [f64; 2])>,
}

#[derive(Clone)]
pub struct Backlog {
    /// By topic.
    pub lag: HashMap<String, i64>,
    pub dead_letters: usize,
    /// Where the topics ended that `dead_letters` was counted from.
    ends: Vec<Vec<i64>>,
}

impl Pulse {
    /// Records in and out, per second.
    pub fn rates(&self) -> [f64; 2] {
        match (self.samples.front(), self.samples.back()) {
            (Some((then, before)), Some((now, after))) if now > then => {
                [0, 1].map(|index| (after[index] - before[index]) / (*now - *then).as_secs_f64())
            }
            _ => [0.0; 2],
        }
    }
}

impl Gauges {
    pub fn pulse(&self, instance: &Instance) -> Option<Pulse> {
        lock(&self.pulses).get(&instance.process.pid).cloned()
    }

    /// `None` while Kafka does not answer.
    pub fn backlog(&self, app: &App) -> Option<Backlog> {
        lock(&self.backlogs).get(&app.name()).cloned()
    }
}

impl Server {
    pub fn read_metrics(&self) {
        let mut pulses = HashMap::new();
        for instance in self.fleet.all().iter().filter(|instance| self.fleet.addresses(instance).is_some()) {
            let mut pulse =
                Pulse { trouble: self.fleet.trouble(instance), ..self.gauges.pulse(instance).unwrap_or_default() };
            match self.fleet.ask(instance, "/metrics", None) {
                Ok((200, page)) => pulse.samples.push_back((Instant::now(), COUNTERS.map(|name| sum(&page, name)))),
                _ => pulse.samples.clear(),
            }
            pulse.samples.drain(..pulse.samples.len().saturating_sub(WINDOW));
            pulses.insert(instance.process.pid, pulse);
        }
        *lock(&self.gauges.pulses) = pulses;
    }

    pub fn survey_kafka(&self) {
        let mut known = std::mem::take(&mut *lock(&self.gauges.surveys));
        let (mut surveys, mut backlogs, mut unreachable) = (HashMap::new(), HashMap::new(), Vec::new());
        let releases = self.store.all_deployed().unwrap_or_default();
        for app in releases.iter().flat_map(|release| &release.apps).filter(|app| !app.is_source()) {
            let Ok(connection) = self.platform.connection(app) else { continue };
            // Each question to a cluster that is down would wait for seconds. A client that is kept and not asked would
            // pile up its errors.
            if unreachable.contains(&connection) {
                continue;
            }
            let key = (connection.clone(), app.group().to_owned());
            let Ok(survey) = known.remove(&key).map_or_else(|| self.platform.survey(app), Ok) else { continue };
            match backlog(&survey, &connection, app, self.gauges.backlog(app)) {
                Ok(backlog) => drop(backlogs.insert(app.name(), backlog)),
                Err(_) if survey.ends(&app.inputs[0]).is_err() => unreachable.push(connection),
                Err(_) => {}
            }
            surveys.insert(key, survey);
        }
        (*lock(&self.gauges.surveys), *lock(&self.gauges.backlogs)) = (surveys, backlogs);
    }
}

fn backlog(survey: &Survey, connection: &Connection, app: &App, before: Option<Backlog>) -> Result<Backlog, String> {
    let lag = app.inputs.iter().map(|topic| Ok((topic.clone(), survey.lag(topic)?)));
    let lag = lag.collect::<Result<_, String>>()?;
    let topics = app.dead_letter_topics().chain([topic::settled(app.group())]).filter(|_| app.outside.is_none());
    let ends = topics.map(|topic| survey.ends(&topic)).collect::<Result<Vec<_>, _>>()?;
    let mut dead_letters = 0;
    match before.filter(|before| before.ends == ends) {
        Some(before) => dead_letters = before.dead_letters,
        None if ends.iter().flatten().all(|&end| end == 0) => {}
        None => {
            let selection = Selection { limit: Some(MOST_DEAD_LETTERS), ..Selection::default() };
            DeadLetters::of(connection, app.group())?.list(&selection, |_| {
                dead_letters += 1;
                Ok(())
            })?;
        }
    }
    Ok(Backlog { lag, dead_letters, ends })
}

fn sum(page: &str, metric: &str) -> f64 {
    let series = page.lines().filter(|line| line.strip_prefix(metric).is_some_and(|rest| rest.starts_with('{')));
    series.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}
