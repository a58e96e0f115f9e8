//! The logs of a stream's instances, merged in the order of their times.

use std::collections::BTreeMap;

use axum::response::Response;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::json;

use super::call::{ApiCall, ok};
use crate::Server;
use crate::error::{Error, Result};
use crate::logs::PAGE;
use crate::releasing::apps_of;

#[derive(Default, Serialize)]
struct Logs {
    lines: Vec<Line>,
    /// By label: how many instances have had a log.
    instances: IndexMap<String, usize>,
    /// The `after` that gets only later lines.
    next: String,
}

#[derive(Serialize)]
struct Line {
    app: String,
    /// It counts from 1.
    instance: usize,
    text: String,
}

pub fn lines(server: &Server, call: &ApiCall) -> Result<Response> {
    ok(read(server, call, call.given("app"))?)
}

/// Data Flow's form: one text for each `stream.label`.
pub fn texts(server: &Server, call: &ApiCall) -> Result<Response> {
    let (name, Logs { lines, instances, .. }) = (call.text("name")?, read(server, call, call.in_path("label"))?);
    let text = |label: String| lines.iter().filter(|it| it.app == label).flat_map(|it| [&*it.text, "\n"]).collect();
    let logs = instances.into_keys().map(|label| (leat_core::topic::of_app(name, &label), text(label)));
    ok(json!({"logs": logs.collect::<IndexMap<_, String>>()}))
}

fn read(server: &Server, call: &ApiCall, wanted: Option<&str>) -> Result<Logs> {
    let name = server.stream(call.text("name")?)?.name;
    let apps = apps_of(&server.store.releases(&name)?);
    let after = call.given("after").unwrap_or_default().split(',').filter_map(|entry| entry.split_once(':'));
    let positions: BTreeMap<_, u64> = after.filter_map(|(log, at)| Some((log, at.parse().ok()?))).collect();
    let (secrets, mut logs, mut timed) = (server.platform.secrets_of(&apps), Logs::default(), Vec::new());
    for app in apps.iter().filter(|app| wanted.is_none_or(|wanted| wanted == app.label || wanted == app.name())) {
        if logs.instances.contains_key(&app.label) {
            continue;
        }
        let count = (1..).take_while(|&slot| server.platform.log(app, slot).0.exists()).count() + 1;
        logs.instances.insert(app.label.clone(), count);
        for instance in 1..=count {
            let (log, key) = (server.platform.log(app, instance - 1), format!("{}.{instance}", app.label));
            let (text, position) = match positions.get(&*key) {
                Some(&position) => log.since(position),
                None => log.at_most(PAGE / count as u64, 0),
            };
            logs.next += &format!("{key}:{position},");
            // A line that does not begin with a time stays after the one before it.
            let mut time = None;
            for text in secrets.mask(&text).lines() {
                time = text.split(' ').next().and_then(|word| word.parse::<jiff::Timestamp>().ok()).max(time);
                timed.push((time, Line { app: app.label.clone(), instance, text: text.to_owned() }));
            }
        }
    }
    if let Some(label) = wanted.filter(|_| logs.instances.is_empty()) {
        return Err(Error::unknown(format!("no app called `{label}` has run in `{name}`")));
    }
    timed.sort_by_key(|(time, _)| *time);
    Ok(Logs { lines: timed.into_iter().map(|(_, line)| line).collect(), ..logs })
}
