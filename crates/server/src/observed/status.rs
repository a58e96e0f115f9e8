//! How an observed stream is doing, in the form that a deployed one's [status](crate::status) has.
//!
//! Readiness and rates are those that its instances report. Lag and dead letters come from Kafka, since they matter
//! most when an app is down.

use std::collections::{BTreeSet, HashMap};

use leat_core::now_ms;
use leat_kafka::Connection;
use leat_kafka::tools::dlq_index::DeadLetterIndex;
use leat_kafka::tools::observer::Observer;
use leat_kafka::tools::streams::{AppView, InstanceReport, StreamView};
use leat_topology::fuse;
use serde_json::{Map, Value, json};

use crate::console::{Console, LetterOwner};
use crate::error::Result;
use crate::gauges::Counter;
use crate::lock;
use crate::status::worst;

const SILENT: &str = "it has stopped reporting: it was killed, is frozen, or cannot reach Kafka";

pub struct Seen {
    pub status: Value,
    /// With the stream's own `--topic-prefix`.
    pub connection: Connection,
    pub topics: BTreeSet<String>,
    /// By label.
    pub letter_owners: HashMap<String, LetterOwner>,
}

pub fn measure(
    observer: &Observer,
    (connection, console): (&Connection, &Console),
    view: StreamView,
    growth: &mut HashMap<String, Counter>,
) -> Result<Seen> {
    let mut connection = connection.clone();
    connection.prefix = view.prefix.clone();
    let (mut apps, mut letter_owners) = (Vec::<Value>::new(), HashMap::new());
    for app in &view.apps {
        let (name, group) = (&app.place.name, &app.place.group);
        let short = name.strip_prefix(&view.name).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name);
        // Apps that are started by hand can have one name.
        let is_taken = apps.iter().any(|other| other["label"] == short);
        let label = if is_taken { format!("{short}-{}", apps.len() + 1) } else { short.to_owned() };
        let members = (!group.is_empty()).then(|| observer.count_members(group)).transpose()?;
        let mut status = app_status(app, &label, members);
        if !app.place.is_source() {
            status["lag"] = json!(observer.lags(group, &app.consumed)?);
        }
        if !app.dead_letter_topics.is_empty() {
            let (connection, topics) = (connection.clone(), app.dead_letter_topics.clone());
            let owner = LetterOwner { connection, group: group.clone(), topics };
            let index =
                console.index(&owner, || Ok(DeadLetterIndex::of_topics(group, owner.topics.clone(), &view.prefix)))?;
            let mut index = lock(&index);
            if observer.refresh(&mut index).is_ok() {
                (status["deadLetters"], status["deadLettersVersion"]) = (index.count().into(), index.version().into());
            }
            letter_owners.insert(label, owner);
        }
        apps.push(status);
    }

    let topics: BTreeSet<_> =
        view.apps.iter().flat_map(|app| app.place.topics_read().chain(outputs(app))).cloned().collect();
    let mut figures = Map::new();
    growth.retain(|topic, _| topics.contains(topic));
    for topic in &topics {
        let (ends, offsets) = (observer.ends(topic)?, growth.entry(topic.clone()).or_default());
        offsets.add(Some(ends.iter().sum::<i64>() as f64));
        // Only of a topic that is named after its writer is it known that no other writes it.
        let writer = view.apps.iter().zip(&apps).find(|(app, _)| app.place.name == *topic && outputs(app).eq([topic]));
        let records = writer.and_then(|(_, status)| status["rateOut"].as_f64());
        let status =
            json!({"partitions": ends.len(), "rate": records.or(offsets.rate()), "countsOffsets": records.is_none()});
        figures.extend((!ends.is_empty()).then(|| (topic.clone(), status)));
    }
    let count = |state: &str| apps.iter().filter(|app| app["state"] == state).count();
    let state = match (count("ready"), count("stopped")) {
        (ready, _) if ready == apps.len() => "running",
        (_, stopped) if stopped == apps.len() => "stopped",
        (0, _) if count("starting") == 0 => "failed",
        _ => "partial",
    };
    Ok(Seen { status: stream_status(&view.name, state, apps, figures, None), connection, topics, letter_owners })
}

/// For a stream that cannot be measured.
pub fn unknown(name: &str, reason: &str) -> Value {
    stream_status(name, "unknown", Vec::new(), Map::new(), Some(reason))
}

fn stream_status(
    name: &str,
    status: &str,
    apps: Vec<Value>,
    topics: Map<String, Value>,
    reason: Option<&str>,
) -> Value {
    json!({
        "name": name,
        "isObserved": true,
        "description": reason.unwrap_or_default(),
        "status": status,
        "apps": apps,
        "topics": topics,
    })
}

fn outputs(app: &AppView) -> impl Iterator<Item = &String> {
    app.place.output.iter().chain(&app.routes)
}

/// `members` is of its group, if it has one.
fn app_status(app: &AppView, label: &str, members: Option<usize>) -> Value {
    let now = now_ms();
    // Its group misses a killed instance after seconds, while its last report would stand for most of a minute.
    let is_live = |it: &InstanceReport| {
        it.is_live(now) && !(members == Some(0) && it.reason.is_none() && it.partitions > Some(0))
    };
    let reports = app.instances.iter().map(|(_, report)| report);
    let has_live = reports.clone().any(is_live);
    let instance = |(index, report): (usize, &InstanceReport)| {
        let (state, reason) = match report.reason.as_deref() {
            reason if report.has_failed => ("failed", reason),
            _ if !is_live(report) => ("failed", Some(SILENT)),
            None => ("ready", None),
            Some(passing @ ("starting" | "stopping")) => (passing, None),
            reason => ("paused", reason),
        };
        json!({"index": index, "host": report.host, "state": state, "reason": reason, "partitions": report.partitions})
    };
    let instances: Vec<_> = reports.clone().filter(|it| !has_live || is_live(it)).enumerate().map(instance).collect();
    let live = || reports.clone().filter(|report| is_live(report));
    let rate = |of: fn(&InstanceReport) -> f64| live().map(of).reduce(|sum, rate| sum + rate);
    // An outside app, or one of an earlier release, sends no reports.
    let unreported = if members > Some(0) { "ready" } else { "stopped" };
    let worst = worst(&instances);
    json!({
        "label": label,
        "app": app.place.app,
        "version": app.place.outside.then_some(""),
        "count": if has_live { live().count() } else { members.unwrap_or(0) },
        "steps": Vec::from_iter(app.place.steps.iter().map(|name| fuse::label_of(name))),
        "inputs": Vec::from_iter(app.place.topics_read()),
        "outputs": Vec::from_iter(outputs(app)),
        "group": Some(&app.place.group).filter(|group| !group.is_empty()),
        "isStateful": app.is_stateful,
        "options": {},
        "state": worst.map_or(unreported.into(), |instance| instance["state"].clone()),
        "reason": worst.map_or(Value::Null, |instance| instance["reason"].clone()),
        "rateIn": rate(|report| report.rate_in),
        "rateOut": rate(|report| report.rate_out),
        "lag": null,
        "deadLetters": null,
        "deadLettersVersion": null,
        "instances": instances,
    })
}
