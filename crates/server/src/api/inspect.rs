//! Leat's own routes for looking into a stream: its status and its live records.

use std::convert::Infallible;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use leat_kafka::Connection;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::call::{ApiCall, LINES, ok};
use crate::error::{Error, Result};
use crate::release::ReleasedApp;
use crate::{Server, samples};

pub fn streams(server: &Server, _: &ApiCall) -> Result<Response> {
    ok(server.store.streams()?.iter().map(|stream| server.status(stream)).collect::<Result<Vec<_>>>()?)
}

pub fn stream(server: &Server, call: &ApiCall) -> Result<Response> {
    ok(server.status(&server.stream(call.text("name")?)?)?)
}

/// Record lines for as long as the client reads them.
pub fn records(server: &Server, call: &ApiCall) -> Result<Response> {
    let (sender, mut receiver) = mpsc::channel(samples::RECORDS_PER_SECOND);
    samples::watch(&cluster_of_topic(server, call)?, call.text("topic")?, move |line| {
        // A client that reads too slowly misses lines.
        let _ = line.map(|line| sender.try_send(line + "\n"));
        !sender.is_closed()
    })?;
    let lines =
        futures_util::stream::poll_fn(move |context| receiver.poll_recv(context).map(|it| it.map(Ok::<_, Infallible>)));
    Ok((LINES, Body::from_stream(lines)).into_response())
}

/// The same for a client that polls. It gives the `next` of each answer as the `after` of the following request.
pub fn recent_records(server: &Server, call: &ApiCall) -> Result<Response> {
    #[derive(Serialize)]
    struct Recent {
        records: Vec<Box<RawValue>>,
        next: String,
    }
    let (connection, after) = (cluster_of_topic(server, call)?, call.parse_or("after", 0)?);
    let (lines, next) = server.samples.after(&connection, call.text("topic")?, after)?;
    ok(Recent { records: lines.into_iter().flat_map(RawValue::from_string).collect(), next: next.to_string() })
}

fn cluster_of_topic(server: &Server, call: &ApiCall) -> Result<Connection> {
    let topic = call.text("topic")?;
    let uses_it = |app: &ReleasedApp| app.all_inputs().chain(&app.outputs).any(|it| it == topic);
    server.platform.connection(&find(server, call, uses_it, &format!("that uses the topic {topic}"))?)
}

pub fn labelled(server: &Server, call: &ApiCall) -> Result<ReleasedApp> {
    let label = call.text("label")?;
    find(server, call, |app| app.label == label, &format!("called `{label}`"))
}

/// As it is deployed or, if it is not, as it last was.
fn find(server: &Server, call: &ApiCall, is_it: impl Fn(&ReleasedApp) -> bool, what: &str) -> Result<ReleasedApp> {
    let name = server.stream(call.text("name")?)?.name;
    let releases = server.store.deployed(&name)?.into_iter().chain(server.store.releases(&name)?);
    let found = releases.flat_map(|release| release.apps).find(is_it);
    found.ok_or_else(|| Error::unknown(format!("no app {what} has been deployed in `{name}`")))
}
