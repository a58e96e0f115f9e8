//! The `http-request` app: a call for each record, and a reply made of each response.
//!
//! [`caller`] makes one call and says what came of it. [`round`] decides which calls to make, and in what order.

mod body;
mod caller;
mod client;
mod hosts;
mod idempotency;
mod options;
mod pace;
mod reply;
mod request;
mod round;
mod statuses;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use leat_core::Position;
use leat_core::app::{App, AppSpec, Batch, Image, OpenContext, Role, Sink, SinkError, Written};
use leat_core::options::{OptionError, Options};

use crate::caller::Caller;
use crate::round::{History, Round};

pub static APPS: &[&AppSpec] = &[&SPEC, &HTTPCLIENT];

pub static SPEC: AppSpec = AppSpec {
    prefixes: options::PREFIXES,
    options: options::ALL,
    image: Image::Own("leat-http-request"),
    ..AppSpec::new(
        "http-request",
        Role::ProcessorOrSink,
        "Makes an HTTP call for each record, and passes the response on.",
        build,
    )
};

/// Data Flow's earlier name for it.
static HTTPCLIENT: AppSpec = AppSpec {
    name: "httpclient",
    summary: "The same as `http-request`.",
    ignored: &["retry.*"],
    refused: &[("body", "give it as an expression, such as --body-expression=\"'text'\"")],
    image: Image::Leat,
    ..SPEC
};

fn build(given: &Options) -> Result<App, OptionError> {
    Ok(App::Sink(Box::new(HttpRequest {
        caller: Caller::from_options(given)?,
        max_in_flight: given.require::<NonZeroUsize>(&options::MAX_IN_FLIGHT)?.get(),
        history: History::new(given.require(&options::ERROR_PATIENCE)?),
    })))
}

struct HttpRequest {
    caller: Caller,
    max_in_flight: usize,
    history: History,
}

#[async_trait]
impl Sink for HttpRequest {
    async fn open(&mut self, _context: &OpenContext) -> Result<(), SinkError> {
        self.caller.client.open().map_err(SinkError::Stop)
    }

    fn partitions_assigned(&mut self, ends: Vec<Position>) {
        self.caller.unanswered.partitions_assigned(ends, Instant::now());
    }

    async fn write(&mut self, batch: &Batch) -> Result<Written, SinkError> {
        let caller = &self.caller;
        caller.unanswered.forget_expired(Instant::now());
        let mut round = Round::new(&batch.entries, &mut self.history);
        let mut calls = FuturesUnordered::new();
        loop {
            while calls.len() < self.max_in_flight
                && let Some((turn, message)) = round.next()
            {
                calls.push(async move { (turn, caller.call(message).await) });
            }
            match calls.next().await {
                Some((turn, outcome)) => round.record_outcome(turn, outcome),
                None => return Ok(round.finish()),
            }
        }
    }

    /// Enough to keep every connection busy, and little to repeat after a crash.
    fn batch_limit(&self) -> usize {
        let at_its_rate = self.caller.pace.as_ref().map_or(usize::MAX, |pace| pace.calls_in(Duration::from_secs(2)));
        (4 * self.max_in_flight).max(256).min(at_its_rate)
    }
}
