//! Leat's own routes for looking into a stream: its status, live records, dead letters and state, and trying a draft.

use std::convert::Infallible;
use std::fs::Permissions;
use std::io::{Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use leat_core::{Position, Record};
use leat_kafka::tools::dlq::{DeadLetters, Selection, Settlement};
use leat_kafka::tools::tap::Tap;
use leat_runtime::options::{self, Placeholders};
use leat_runtime::record_line::RecordLine;
use leat_topology::{Report, Topology};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Semaphore, mpsc};

use super::call::{Call, ok};
use super::deployments::Submitted;
use crate::error::{Error, Result};
use crate::fleet::{PAUSE, Phase};
use crate::gauges::MOST_DEAD_LETTERS;
use crate::release::App;
use crate::{Server, TOKEN_VARIABLE, planning, secrets};

const LINES: [(axum::http::HeaderName, &str); 1] = [(CONTENT_TYPE, "application/x-ndjson")];
/// Each has a Kafka client and a thread of its own.
static TAPS: Semaphore = Semaphore::const_new(16);
/// A tap starts this many offsets before the end of each partition, so that a quiet topic shows something.
const RECENT: i64 = 20;
const RECORDS_PER_SECOND: usize = 100;
const LONGEST_VALUE: usize = 16 << 10;
const TRIAL_TIMEOUT: Duration = Duration::from_secs(10);
const TRIAL_OUTPUT: u64 = 1 << 20;

pub fn streams(server: &Server, _: &Call) -> Result<Response> {
    ok(server.store.streams()?.iter().map(|stream| server.status(stream)).collect::<Result<Vec<_>>>()?)
}

pub fn stream(server: &Server, call: &Call) -> Result<Response> {
    ok(server.status(&server.stream(call.text("name")?)?)?)
}

/// Record lines for as long as the client reads them. Of a busy topic it is a sample.
pub fn records(server: &Server, call: &Call) -> Result<Response> {
    let topic = call.text("topic")?.to_owned();
    let uses_it = |app: &App| app.all_inputs().chain(&app.outputs).any(|it| *it == topic);
    let app = find(server, call, uses_it, &format!("that uses the topic {topic}"))?;
    let permit = TAPS.try_acquire();
    let permit = permit.map_err(|_| Error::new(StatusCode::TOO_MANY_REQUESTS, "too many topics are being watched"))?;
    let mut tap = Tap::open(&server.platform.connection(&app)?, &topic, RECENT)?;
    let (sender, mut receiver) = mpsc::channel(RECORDS_PER_SECOND);
    std::thread::spawn(move || {
        let (_permit, mut second, mut sent) = (permit, Instant::now(), 0);
        while !sender.is_closed() {
            if second.elapsed().as_secs() >= 1 {
                (second, sent) = (Instant::now(), 0);
            }
            match tap.poll() {
                Ok(Some((position, record))) if sent < RECORDS_PER_SECOND => {
                    sent += 1;
                    let _ = sender.try_send(format!("{}\n", line(&position, record)));
                }
                Ok(_) => {}
                Err(_) => return,
            }
        }
    });
    let lines =
        futures_util::stream::poll_fn(move |context| receiver.poll_recv(context).map(|it| it.map(Ok::<_, Infallible>)));
    Ok((LINES, Body::from_stream(lines)).into_response())
}

pub fn dead_letters(server: &Server, call: &Call) -> Result<Response> {
    let (letters, mut selection) = letters(server, call)?;
    selection.limit = Some(selection.limit.unwrap_or(MOST_DEAD_LETTERS).min(MOST_DEAD_LETTERS));
    let mut lines = String::new();
    letters.list(&selection, |waiting| {
        let mut line = line(&waiting.letter.origin, waiting.letter.record);
        (line.reason, line.failed_at) = (Some(waiting.letter.reason), waiting.failed_at);
        lines += &format!("{line}\n");
        Ok(())
    })?;
    Ok((LINES, lines).into_response())
}

pub fn settle(server: &Server, call: &Call) -> Result<Response> {
    let settlement = match call.text("settlement")? {
        "replay" => Settlement::Replay,
        "discard" => Settlement::Discard,
        _ => return Err(Error::unknown("dead letters can be given a `replay` or a `discard`")),
    };
    let ((letters, selection), mut count, mut overtaken) = (letters(server, call)?, 0, 0);
    let left = letters.settle(&selection, settlement, |waiting| {
        (count, overtaken) = (count + 1, overtaken + u32::from(waiting.is_overtaken))
    })?;
    ok(json!({"count": count, "overtaken": overtaken, "left": left.count(), "advice": left.advice()}))
}

/// Passes the query on to any instance of the app, which asks the owner of the key.
pub fn state(server: &Server, call: &Call) -> Result<Response> {
    let app = labelled(server, call)?;
    let instances = server.fleet.of(&app.stream, |it| it.app.label == app.label && it.phase != Phase::Stopping);
    let instance = instances.first().ok_or_else(|| Error::conflict(format!("{} is not running", app.name())))?;
    let spec = server.platform.catalog.find(&app.app).ok().filter(|_| app.is_stateful);
    let spec = spec.ok_or_else(|| Error::invalid(format!("{} keeps no state", app.name())))?;
    let environment = &server.platform.environment;
    let given = options::gather(spec, &instance.app.arguments, environment, "", &mut Report::default());
    let (options, _) = Placeholders::resolve(&given, environment);

    let encoded = |name| utf8_percent_encode(call.given(name).unwrap_or_default(), NON_ALPHANUMERIC);
    let query =
        ["from", "to", "since", "until", "limit", "after"].into_iter().filter(|name| call.given(name).is_some());
    let query: Vec<_> = query.map(|name| format!("{name}={}", encoded(name))).collect();
    let target = format!("/state/{}?{}", encoded("key"), query.join("&"));
    let unavailable = |reason| Error::new(StatusCode::SERVICE_UNAVAILABLE, format!("{}: {reason}", app.name()));
    match server.fleet.ask(instance, &target, options.given("state-token")).map_err(unavailable)? {
        (200, body) => Ok(([(CONTENT_TYPE, "application/json")], body).into_response()),
        (status, body) => {
            let reason = serde_json::from_str::<serde_json::Value>(&body).unwrap_or_default();
            let status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
            Err(Error::new(status, reason["error"].as_str().unwrap_or(&body)))
        }
    }
}

/// Runs `leat test` on a draft. A process of its own can be ended, whatever the expressions do.
pub fn trial(server: &Server, call: &Call) -> Result<Response> {
    #[derive(Deserialize)]
    struct Trial {
        name: String,
        stream: Submitted,
        /// Record lines.
        records: String,
    }
    let (Trial { name, stream, records }, platform) = (call.json()?, &server.platform);
    let stored = server.store.stream(&name)?.map(|stream| stream.recipe).unwrap_or_default();
    let recipe = secrets::restore(platform.catalog, stream.into(), &stored)?;
    if let Some(app) = server.plan(&name, recipe.clone(), &[])?.apps.iter().find(|app| app.outside.is_some()) {
        return Err(Error::invalid(format!("{} is an outside app, which only runs on Kafka", app.name())));
    }
    let topology = Topology { streams: vec![planning::stream(&name, &recipe)?], functions: recipe.functions };
    let run = || {
        // The draft has its secrets back.
        let folder =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(&platform.folder)?;
        std::fs::write(folder.path().join("draft.json"), serde_json::to_vec(&topology)?)?;
        std::fs::write(folder.path().join("records"), &records)?;
        let mut outputs = [tempfile::tempfile_in(&folder)?, tempfile::tempfile_in(&folder)?];
        let mut command = Command::new(&platform.program);
        command.args(["test", "--file"]).arg(folder.path().join("draft.json")).args(["--input", "-"]);
        command.envs(&platform.environment).env_remove(TOKEN_VARIABLE);
        command.stdin(Stdio::from(std::fs::File::open(folder.path().join("records"))?));
        let (mut child, began) =
            (command.stdout(outputs[0].try_clone()?).stderr(outputs[1].try_clone()?).spawn()?, Instant::now());
        while child.try_wait()?.is_none() && began.elapsed() < TRIAL_TIMEOUT {
            std::thread::sleep(PAUSE);
        }
        let status = child.kill().and_then(|()| child.wait())?;
        let (output, mut bytes) = (&mut outputs[usize::from(!status.success())], Vec::new());
        output.rewind().and_then(|()| output.take(TRIAL_OUTPUT).read_to_end(&mut bytes))?;
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1));
        std::io::Result::Ok((status.code(), String::from_utf8_lossy(&bytes).into_owned()))
    };
    match run().map_err(|error| format!("cannot run the trial: {error}"))? {
        (Some(0), lines) => Ok((LINES, lines).into_response()),
        (Some(_), errors) => Err(Error::invalid(errors.replace("error: -: ", "").replace("error: ", "").trim())),
        (None, _) => {
            Err(Error::invalid(format!("the trial has not ended within {TRIAL_TIMEOUT:?}; try fewer records")))
        }
    }
}

fn letters(server: &Server, call: &Call) -> Result<(DeadLetters, Selection)> {
    let app = labelled(server, call)?;
    let time = |name| call.given(name).map(|_| call.parse(name)).transpose();
    let (reason, limit) = (call.given("reason").map(str::to_owned), call.given("limit").map(|_| call.parse("limit")));
    let (since, until, limit) = (time("since")?, time("until")?, limit.transpose()?);
    let selection = Selection { since, until, reason, limit, ..Selection::default() };
    if app.is_source() || app.outside.is_some() {
        return Err(Error::invalid(format!("{} is a source or an outside app, and has no dead letters", app.name())));
    }
    Ok((DeadLetters::of(&server.platform.connection(&app)?, app.group())?, selection))
}

fn labelled(server: &Server, call: &Call) -> Result<App> {
    let label = call.text("label")?;
    find(server, call, |app| app.label == label, &format!("called `{label}`"))
}

/// As it is deployed or, if it is not, as it last was.
fn find(server: &Server, call: &Call, is_it: impl Fn(&App) -> bool, what: &str) -> Result<App> {
    let name = server.stream(call.text("name")?)?.name;
    let releases = server.store.deployed(&name)?.into_iter().chain(server.store.releases(&name)?);
    let found = releases.flat_map(|release| release.apps).find(is_it);
    found.ok_or_else(|| Error::unknown(format!("no app {what} has been deployed in `{name}`")))
}

/// A long value is cut short, and then ends with `…`.
fn line(position: &Position, mut record: Record) -> RecordLine {
    if let Some(value) = record.value.as_mut().filter(|value| value.len() > LONGEST_VALUE) {
        *value = format!("{}…", String::from_utf8_lossy(&value[..LONGEST_VALUE]).trim_end_matches('\u{fffd}')).into();
    }
    RecordLine::at(position, &record)
}
