//! Runs a source with a position. Its records and its positions are committed in one transaction (KIP-618).
//!
//! Its instances are a consumer group that reads one partition, that of its retry topic. So one of them owns the source
//! and the others stand by, and a former owner is fenced just as that of a processor is.

mod batches;
mod ownership;

use std::pin::pin;
use std::time::{Duration, Instant};

use leat_core::app::{PositionedSource, SourceError};
use leat_runtime::panics;
use tokio::runtime::Handle;

use self::batches::BatchLoop;
use super::source::Registration;
use super::tenure::Tenure;
use super::{TICK, Worker, reader};
use crate::failure::Failure;

/// After this long without an answer from its origin the app is not ready.
const SLOW: Duration = Duration::from_secs(10);
/// A call that takes longer is waited for with the group kept up, and may be given up.
const PROMPT: Duration = Duration::from_secs(1);
const PART: &str = "slow source";

pub fn run(worker: &Worker, source: Box<dyn PositionedSource>) -> Result<(), Failure> {
    let check = || {
        let checked = Handle::current().block_on(worker.stop.run_until_cancelled(source.check()));
        Ok(checked.unwrap_or(Ok(()))?)
    };
    let prepare = || worker.prepare_topics().and_then(|topics| worker.journal.ensure().map(|_| topics));
    let checked = worker.retry_at_start(check)?;
    let Some(topics) = worker.retry_at_start(prepare)?.filter(|_| checked.is_some()) else { return Ok(()) };
    worker.warn_of_topics(&topics);
    worker.until_released(|| super::startup::prove_transactions(worker, &topics))?;
    if worker.stop.is_cancelled() {
        return Ok(());
    }
    let registration = Registration::announce(worker);
    let outcome = reader::join(worker, &topics, None, |tenure| {
        let Some((scope, start)) = ownership::take(tenure)? else { return Ok(()) };
        let (context, is_new) = (worker.settings.open_context(false), start.positions.is_empty());
        let Some(reader) = call(tenure, source.read_from(start, &context), |_| Ok(()))? else { return Ok(()) };
        tenure.open(None)?;
        BatchLoop::new(tenure, scope, is_new).run(reader)
    });
    registration.into_iter().for_each(|registration| registration.withdraw(worker));
    outcome
}

/// Runs a call of the source on this thread, and `meanwhile` whenever it has waited for a tick. `None` means that the
/// call was dropped, as the tenure has to end.
fn call<T>(
    tenure: &mut Tenure<'_>,
    call: impl Future<Output = Result<T, SourceError>> + Send,
    mut meanwhile: impl FnMut(&mut Tenure<'_>) -> Result<(), Failure>,
) -> Result<Option<T>, Failure> {
    let (mut call, began, health) = (pin!(panics::catch_async(call)), Instant::now(), &tenure.worker.health);
    let mut wait = || loop {
        if let Ok(outcome) = Handle::current().block_on(async { tokio::time::timeout(TICK, &mut call).await }) {
            return Ok(Some(outcome.map_err(|panic| Failure::Stop(format!("the source has crashed: {panic}")))??));
        }
        meanwhile(tenure)?;
        if began.elapsed() > PROMPT {
            tenure.fetcher.idle(Duration::ZERO)?;
            if tenure.is_interrupted() {
                return Ok(None);
            }
        }
        if began.elapsed() > SLOW {
            health
                .not_ready(PART, "its origin has not answered for 10 s; it may be waiting for a lock or a transaction");
        }
    };
    let outcome = wait();
    if began.elapsed() > SLOW {
        health.clear(PART);
    }
    outcome
}
