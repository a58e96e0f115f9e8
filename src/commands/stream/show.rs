//! The server's answers, for people.

use serde_json::Value;

use crate::client::{cell, items};
use crate::output::{line, table};

type Printed = Result<(), String>;

pub fn created(stream: &Value) -> Printed {
    warn(stream);
    let name = cell(&stream["name"]);
    match stream["status"] == "undeployed" {
        true => line(format!("created {name}; start it with `leat stream deploy {name}`")),
        false => line(format!("created and deployed {name}")).and_then(|()| addresses(stream)),
    }
}

pub fn released(outcome: &Value) -> Printed {
    warn(outcome);
    if outcome["isChanged"] == false {
        return line(format!("{} is unchanged, so there is no new release", cell(&outcome["name"])));
    }
    line(format!("{} is at release {}", cell(&outcome["name"]), outcome["version"]))?;
    let is_start =
        items(&outcome["apps"]).len() == items(&outcome["changes"]).iter().filter(|it| it["effect"] == "added").count();
    if is_start || outcome["changes"].is_null() { addresses(outcome) } else { changes(outcome) }
}

pub fn diff(outcome: &Value) -> Printed {
    warn(outcome);
    let verdict = match (outcome["isNew"] == true, outcome["isChanged"] == true) {
        (true, _) => "is new",
        (_, true) if items(&outcome["changes"]).is_empty() => "changes, with no app restarted",
        (_, true) => "changes",
        _ => "is unchanged",
    };
    line(format!("{} {verdict}", cell(&outcome["name"])))?;
    changes(outcome)
}

fn warn(answer: &Value) {
    items(&answer["warnings"])
        .iter()
        .for_each(|warning| eprintln!("warning: {}", warning.as_str().unwrap_or_default()));
}

fn changes(outcome: &Value) -> Printed {
    for change in items(&outcome["changes"]) {
        line(format!("  {}: {}", cell(&change["label"]), cell(&change["effect"])))?;
        for setting in items(&change["settings"]) {
            for (sign, value) in
                [('-', &setting["from"]), ('+', &setting["to"])].into_iter().filter(|(_, it)| !it.is_null())
            {
                line(format!("    {sign} {} = {}", cell(&setting["name"]), cell(value)))?;
            }
        }
    }
    Ok(())
}

fn addresses(stream: &Value) -> Printed {
    let mut listening = items(&stream["apps"]).iter().filter(|app| app["url"].is_string());
    listening.try_for_each(|app| line(format!("  {} listens on {}", cell(&app["label"]), cell(&app["url"]))))
}

pub fn list(streams: &Value) -> Printed {
    let row = |stream: &Value| {
        [&stream["name"], &stream["status"], &stream["version"], &recipe(stream)["definition"]].map(cell)
    };
    table(["NAME", "STATUS", "RELEASE", "DEFINITION"], items(streams).iter().map(row))
}

pub fn info(stream: &Value) -> Printed {
    let release = stream["version"].as_u64().map(|version| format!(", release {version}")).unwrap_or_default();
    line(format!("{}: {}{release}", cell(&stream["name"]), cell(&stream["status"])))?;
    [&stream["description"], &recipe(stream)["definition"]]
        .into_iter()
        .filter(|text| **text != "")
        .try_for_each(|text| line(format!("  {}", cell(text))))?;
    for (name, value) in recipe(stream)["properties"].as_object().into_iter().flatten() {
        line(format!("  {name}={}", cell(value)))?;
    }
    line("")?;
    let row = |app: &Value| {
        let rate = |field| app[field].as_f64().map_or("-".to_owned(), |rate| format!("{rate:.1}"));
        let lag = app["lag"].as_object().map(|lags| lags.values().filter_map(Value::as_i64).sum::<i64>());
        let ready = items(&app["instances"]).iter().filter(|instance| instance["state"] == "ready").count();
        let version = app["version"].as_str().map(|version| format!(" {version}")).unwrap_or_default();
        [
            cell(&app["label"]),
            cell(&app["app"]) + &version,
            cell(&app["state"]),
            format!("{ready}/{}", app["count"]),
            rate("rateIn"),
            rate("rateOut"),
            cell(&lag.into()),
            cell(&app["deadLetters"]),
            cell(&app["url"]),
        ]
    };
    let heading = ["LABEL", "APP", "STATE", "READY", "IN/S", "OUT/S", "LAG", "DEAD LETTERS", "URL"];
    table(heading, items(&stream["apps"]).iter().map(row))?;
    for app in items(&stream["apps"]).iter().filter(|app| app["reason"].is_string()) {
        line(format!("\n{}: {}", cell(&app["label"]), cell(&app["reason"])))?;
    }
    for app in items(&stream["apps"]) {
        let idle = items(&app["instances"]).iter().filter(|it| it["state"] == "ready" && it["partitions"] == 0).count();
        if idle > 0 {
            line(format!("\n{}: {idle} of its instances stand by, with no partition", cell(&app["label"])))?;
        }
    }
    warn(stream);
    if stream["status"] == "undeployed" { Ok(()) } else { failure(&stream["latest"]) }
}

pub fn history(releases: &Value) -> Printed {
    let row = |release: &Value| {
        let created = release["created"].as_i64().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
        let changes =
            items(&release["changes"]).iter().map(|it| format!("{} {}", cell(&it["label"]), cell(&it["effect"])));
        let [version, state, action] = ["version", "state", "action"].map(|field| cell(&release[field]));
        [version, state, format!("{:.0}", created.unwrap_or_default()), action, changes.collect::<Vec<_>>().join(", ")]
    };
    table(["RELEASE", "STATE", "CREATED", "BY", "CHANGES"], items(releases).iter().map(row))?;
    items(releases).iter().try_for_each(failure)
}

fn failure(release: &Value) -> Printed {
    let reason = release["reason"].as_str();
    reason.map_or(Ok(()), |reason| line(format!("\nRelease {} has failed: {reason}", release["version"])))
}

pub fn undeployed(answer: &Value) -> Printed {
    items(&answer["streams"]).iter().try_for_each(|name| line(format!("undeployed {}", cell(name))))
}

pub fn destroyed(answer: &Value) -> Printed {
    items(&answer["warnings"]).iter().for_each(|warning| eprintln!("warning: {}", cell(warning)));
    items(&answer["streams"]).iter().try_for_each(|name| line(format!("destroyed {}", cell(name))))?;
    items(&answer["deletedTopics"]).iter().try_for_each(|topic| line(format!("  deleted the topic {}", cell(topic))))
}

/// What a deployed stream runs with, or what another was given.
fn recipe(stream: &Value) -> &Value {
    if stream["version"].is_null() { stream } else { &stream["inEffect"] }
}
