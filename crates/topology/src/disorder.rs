//! Finds what could bring records to a window further out of order after a stop than they come live.
//!
//! Each instance of Leat's apps reads its backlog in the order of time. Nothing keeps two instances, or two apps, in
//! step: while one is stopped, the records of the other close the windows.

use std::collections::{BTreeMap, BTreeSet};

use leat_core::app::Role;

use crate::{Plan, PlannedApp, Report};

/// With one of these, a partition of the output or of the state gets records of several input partitions.
const MIXING: [&str; 5] = ["by", "on", "key-expression", "partition-key-expression", "partition-expression"];

pub(crate) fn report(plan: &Plan, report: &mut Report) {
    let mut writers = BTreeMap::<_, Vec<_>>::new();
    for (index, app) in plan.apps.iter().enumerate() {
        app.output().into_iter().for_each(|topic| writers.entry(topic).or_default().push(index));
    }
    for (index, app) in plan.apps.iter().enumerate() {
        let has_windows = app.spec.windows.iter().any(|option| app.argument(option).is_some());
        if let Some(cause) = has_windows.then(|| cause(plan, &writers, index)).flatten() {
            report.warn(&app.name(), format!("records can be late after a stop of an earlier app, since {cause}"));
        } else if has_windows
            && app.argument("timestamp-expression").is_some()
            && let Some(earlier) = merger_before(plan, &writers, app)
        {
            let warning = format!(
                "records can be late if they are sent much faster than they happened, since {} orders its partitions \
                 by timestamps, and not by --timestamp-expression. Give --grace room for such a backfill, or send it \
                 through one partition",
                earlier.name()
            );
            report.warn(&app.name(), warning);
        }
    }
}

/// An earlier processor whose input has several partitions, or may have, since the plan does not create it.
fn merger_before<'a>(
    plan: &'a Plan,
    writers: &BTreeMap<&str, Vec<usize>>,
    windowed: &'a PlannedApp,
) -> Option<&'a PlannedApp> {
    let (mut left, mut seen) = (vec![windowed], BTreeSet::new());
    while let Some(reader) = left.pop() {
        let feeders = streams_of(reader).flat_map(|topic| writers.get(topic)).flatten().filter(|it| seen.insert(**it));
        for app in feeders.map(|it| &plan.apps[*it]).filter(|app| app.spec.role != Role::Source) {
            let has_several = app.argument("input-partitions").is_some_and(|count| count.trim() != "1");
            if has_several || app.inputs().any(|topic| !writers.contains_key(topic)) {
                return Some(app);
            }
            left.push(app);
        }
    }
    None
}

/// The first that it finds, going upstream.
fn cause(plan: &Plan, writers: &BTreeMap<&str, Vec<usize>>, windowed: usize) -> Option<String> {
    let repartitions = ["by", "on"].iter().any(|option| plan.apps[windowed].argument(option).is_some());
    let (mut left, mut seen) = (vec![(windowed, repartitions)], BTreeSet::new());
    while let Some((index, is_mixed)) = left.pop() {
        let reader = &plan.apps[index];
        let topics: Vec<_> = streams_of(reader).collect();
        let feeders = || topics.iter().flat_map(|topic| writers.get(topic)).flatten().copied();
        for (feeder, app) in feeders().map(|it| (it, &plan.apps[it])).filter(|(_, app)| app.spec.role != Role::Source) {
            let is_mixed = is_mixed || MIXING.iter().any(|option| app.argument(option).is_some());
            let (name, workers) = (app.name(), app.argument("concurrency").and_then(|it| it.trim().parse().ok()));
            if topics.len() > 1 || feeders().count() > 1 {
                return Some(format!(
                    "{} goes on with its other records while {name} is stopped. Give --grace room for such a stop, \
                     or run the steps of {name} as functions of a later app",
                    reader.name()
                ));
            } else if is_mixed && app.outside.is_some() {
                return Some(format!(
                    "{name} may not read its backlog in the order of time. Give --grace room for that"
                ));
            } else if is_mixed && app.count.max(workers.unwrap_or(1)) > 1 {
                return Some(format!(
                    "the instances or workers of {name} each catch up at their own speed. Run it as one, or give \
                     --grace room for such a stop"
                ));
            }
            left.extend(seen.insert((feeder, is_mixed)).then_some((feeder, is_mixed)));
        }
    }
    None
}

/// The topics whose records go on through the app. Those of a table that is looked up do not.
fn streams_of(app: &PlannedApp) -> impl Iterator<Item = &str> {
    let others = app.spec.also_reads.iter().filter(|option| !app.spec.tables.contains(option));
    app.inputs().chain(others.filter_map(|option| app.argument(option)).map(str::trim))
}
