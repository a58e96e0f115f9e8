//! Runs a source: each submission is checked whole, produced, and answered from its delivery reports.

mod producer;
mod registration;
mod submission;

use std::sync::Arc;
use std::time::Duration;

use leat_core::app::{DeliveryOutcome, Outlet, Source, Submission};
use leat_core::now_ms;
use leat_runtime::Health;
use tokio::sync::mpsc;
use tokio::task::JoinError;
use tokio::time::MissedTickBehavior;

use self::producer::SourceProducer;
pub use self::registration::Registration;
use super::{HOLD_PAUSE, Worker, blocking};
use crate::failpoint::{self, Point};
use crate::failure::Failure;

const SUBMISSIONS_AT_ONCE: usize = 1024;
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);

pub async fn run(worker: Arc<Worker>, source: Box<dyn Source>) -> Result<(), Failure> {
    let ((outlet, submissions), timeout) = (Outlet::channel(), source.delivery_timeout());
    // A task of its own, so that it is not polled whenever the source is.
    let producing = tokio::spawn(produce(worker.clone(), submissions, timeout));
    let announcing = tokio::spawn({
        let worker = worker.clone();
        async move {
            worker.stop.run_until_cancelled(worker.health.until_ready()).await?;
            blocking(&worker, |worker| Ok(Registration::announce(worker))).await.ok()?
        }
    });
    let waits_until_ready = source.relieves_another();
    let may_serve = async {
        while worker.is_held() {
            tokio::time::sleep(HOLD_PAUSE).await;
        }
        if waits_until_ready {
            worker.health.until_ready().await;
        }
    };
    let serving = async {
        match worker.stop.run_until_cancelled(may_serve).await {
            Some(()) => source.run(outlet, worker.stop.clone()).await,
            None => Ok(()),
        }
    };
    // Without this task, a source would stay ready and answer every request with 503.
    let crashed = |error: JoinError| Err(Failure::Stop(format!("the task that writes to Kafka has crashed: {error}")));
    tokio::select! {
        outcome = serving => outcome?,
        Err(reason) = async { producing.await.unwrap_or_else(crashed) } => return Err(reason),
    }
    worker.stop.cancel();
    if let Ok(Some(registration)) = announcing.await {
        blocking(&worker, |worker| {
            registration.withdraw(worker);
            Ok(())
        })
        .await?;
    }
    Ok(())
}

async fn produce(
    worker: Arc<Worker>,
    mut submissions: mpsc::Receiver<Submission>,
    timeout: Duration,
) -> Result<(), Failure> {
    let prepare = |worker: &Worker| {
        let topics = worker.retry_at_start(|| worker.prepare_topics())?;
        topics.iter().for_each(|topics| worker.warn_of_topics(topics));
        // Its port is bound, and preparing its topics has shown that it may write them.
        worker.until_released(|| Ok(())).map(|()| topics)
    };
    let Some(topics) = while_refusing_submissions(&worker, &mut submissions, prepare).await? else { return Ok(()) };
    let (refusals, mut refused) = mpsc::unbounded_channel();
    let mut producer = SourceProducer::new(worker.clone(), topics, timeout, refusals)?;
    worker.health.clear(Health::RUNNER);

    let (mut waiting, mut upkeep) = (Vec::new(), tokio::time::interval(UPKEEP_INTERVAL));
    upkeep.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            Some(submission) = refused.recv() => producer.retry(submission).await?,
            _ = upkeep.tick() => producer.maintain().await?,
            first = submissions.recv() => {
                let Some(first) = first else { return Ok(()) };
                failpoint::reach(Point::BeforeSend);
                producer.until_window_opens().await;
                waiting.push(first);
                waiting.extend(std::iter::from_fn(|| submissions.try_recv().ok()).take(SUBMISSIONS_AT_ONCE));
                let now = now_ms();
                for submission in waiting.drain(..) {
                    producer.submit(submission, now).await?;
                }
            }
        }
    }
}

/// Does blocking work. Submissions wait a moment for it, as at a normal start, and after that are turned away.
async fn while_refusing_submissions<T: Send + 'static>(
    worker: &Arc<Worker>,
    submissions: &mut mpsc::Receiver<Submission>,
    work: impl FnOnce(&Worker) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let turn_away = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        while let Some(Submission { reply, .. }) = submissions.recv().await {
            let _ = reply.send(DeliveryOutcome::Unknown(worker.health.readiness().err().unwrap_or_default()));
        }
        std::future::pending().await
    };
    tokio::select! {
        outcome = blocking(worker, work) => outcome,
        never = turn_away => never,
    }
}
