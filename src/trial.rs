//! Feeds a file of records through a topology, with no broker and with the sinks left out.

use std::path::Path;

use leat_core::Record;
use leat_core::app::Role;
use leat_runtime::local::{Event, LocalRunner, TracedRecord};
use leat_runtime::options::is_secret;
use leat_runtime::record_line::RecordLine;
use leat_runtime::status::Status;
use leat_runtime::{Driver, Instance};
use leat_topology::Plan;
use leat_topology::graph::Edge;

use crate::definition::{Loaded, configure, read_text};
use crate::error::{Error, require_no_errors};

/// A record that went along an edge. A rejected one goes to its app's dead-letter topic, with the reason.
pub struct Passage {
    pub edge: Edge,
    pub record: Record,
    pub reason: Option<String>,
}

/// Calls `visit` for each passage, in order. With `runs_out`, a long silence follows the last record. Returns what
/// each app and fused step has counted.
pub fn run(loaded: &mut Loaded, input: &Path, runs_out: bool, mut visit: impl FnMut(Passage)) -> Result<Status, Error> {
    let (mut runner, _) = LocalRunner::new(instances(loaded)?);
    runner.enter_trial();
    let plan = &loaded.plan;
    let wrong = |error| Error::Usage(format!("{}: {error}", input.display()));
    let text = read_text(input)?;
    let lines = RecordLine::read_all(&text).map(|line| {
        let (number, line, record) = line?;
        Ok((entrance(plan, line.topic).map_err(|error| format!("line {number}: {error}"))?, record))
    });
    let lines = lines.collect::<Result<Vec<_>, String>>().map_err(wrong)?;

    let mut failure = None;
    let mut observe = |app: usize, traced: &TracedRecord, event: Event<'_>| {
        let (topic, record) = (traced.topic().unwrap_or_default().to_owned(), traced.record.clone());
        visit(match event {
            Event::Read => Passage { edge: Edge::Read { topic, app }, record, reason: None },
            Event::Wrote => Passage { edge: Edge::Write { app, topic }, record, reason: None },
            Event::Rejected(rejection) => {
                let edge = Edge::Write { app, topic: dead_letter_topic(plan, app, &topic) };
                Passage { edge, record, reason: Some(rejection.reason.clone()) }
            }
            Event::Failed(error) => {
                failure.get_or_insert_with(|| format!("{}: {error}", plan.apps[app].name()));
                return;
            }
        });
    };
    let runtime = tokio::runtime::Builder::new_current_thread().build().map_err(|error| error.to_string())?;
    let (mut timestamp, mut now) = (0, leat_core::now_ms());
    for (entrance, mut record) in lines {
        timestamp = *record.timestamp.get_or_insert(timestamp);
        now = now.max(timestamp);
        match entrance {
            Entrance::Source(app) => runner.submit(app, vec![TracedRecord::new(0, record)], now, &mut observe),
            Entrance::Topic(topic) => runner.publish(topic.into(), TracedRecord::new(0, record)),
        }
        runtime.block_on(runner.run_until_idle(now, &mut observe));
    }
    if runs_out {
        runtime.block_on(runner.run_out(0, now, &mut observe));
    }
    failure
        .map_or(Ok(runner.status()), |failure| Err(leat_core::secret::conceal_in_message(&failure).to_string().into()))
}

/// Nothing connects or listens, so a secret that is not set can be left out.
fn instances(loaded: &mut Loaded) -> Result<Vec<Instance>, Error> {
    for (planned, app) in loaded.plan.apps.iter().zip(&mut loaded.apps) {
        if !app.placeholders.unresolved.is_empty() && loaded.report.errors.is_empty() {
            let mut arguments = planned.arguments.clone();
            let is_unresolved = |name: &str| app.placeholders.unresolved.iter().any(|error| error.option == name);
            arguments.retain(|name, _| !(is_unresolved(name) && is_secret(planned.spec, name)));
            *app = configure(planned, &arguments, &mut loaded.report);
        }
        let is_sink = app.instance.as_ref().is_some_and(|instance| matches!(instance.driver, Driver::Sink(_)));
        if is_sink && planned.output().is_some() {
            loaded.report.warn(&planned.name(), "it is left out like a sink, so nothing reaches the apps after it");
        }
    }
    loaded.report_unresolved(|report, place, error| report.error(place, error));
    // Plain samples need no registry.
    loaded.report_schemas(|_, _, _| {});
    require_no_errors(&loaded.report)?;
    Ok(loaded.apps.iter_mut().filter_map(|app| app.instance.take()).collect())
}

enum Entrance {
    Source(usize),
    Topic(String),
}

/// A line that names no topic goes to the topology's only way in.
fn entrance(plan: &Plan, topic: Option<String>) -> Result<Entrance, String> {
    let read: Vec<_> = plan.readers().into_keys().collect();
    let sources = plan.apps.iter().enumerate().filter(|(_, app)| app.spec.role == Role::Source);
    let Some(topic) = topic else {
        let unwritten = read.iter().filter(|&&topic| plan.apps.iter().all(|app| app.output() != Some(topic)));
        let mut ways =
            sources.map(|(app, _)| Entrance::Source(app)).chain(unwritten.map(|&topic| Entrance::Topic(topic.into())));
        let several = || format!("there are several ways in, so the line needs a `topic`: one of {}", read.join(", "));
        return ways.next().filter(|_| ways.next().is_none()).ok_or_else(several);
    };
    if read.contains(&topic.as_str()) {
        Ok(Entrance::Topic(topic))
    } else {
        Err(format!("no app reads the topic {topic}; these are read: {}", read.join(", ")))
    }
}

/// A source would refuse the record to its client, and has no such topic: it is shown as `error.<app>`.
fn dead_letter_topic(plan: &Plan, app: usize, read: &str) -> String {
    let app = &plan.apps[app];
    match (app.argument("dead-letter-topic"), app.group().filter(|_| !read.is_empty())) {
        (Some(topic), _) => topic.to_owned(),
        (None, Some(group)) => app.prefix().dead_letters(read, group),
        (None, None) => format!("error.{}", app.name()),
    }
}
