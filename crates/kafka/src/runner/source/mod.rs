//! Runs a source: each submission is checked whole, produced, and answered from its delivery reports.

mod carrier;
mod presence;
mod receipts;

use std::sync::Arc;
use std::time::Duration;

use leat_core::app::{Fate, Outlet, Source, Submission};
use leat_core::now_ms;
use leat_runtime::Health;
use tokio::sync::mpsc;
use tokio::task::JoinError;
use tokio::time::MissedTickBehavior;

use self::carrier::Carrier;
use self::presence::Presence;
use super::{App, HOLD_PAUSE, blocking};
use crate::fault;

const SUBMISSIONS_AT_ONCE: usize = 1024;
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);

pub async fn run(app: Arc<App>, source: Box<dyn Source>) -> Result<(), String> {
    let ((outlet, submissions), patience) = (Outlet::channel(), source.patience());
    // A task of its own, so that it is not polled whenever the source is.
    let carrying = tokio::spawn(carry(app.clone(), submissions, patience));
    let announcing = tokio::spawn({
        let app = app.clone();
        async move {
            app.stop.run_until_cancelled(app.health.until_ready()).await?;
            blocking(&app, |app| Ok(Presence::announce(app))).await.ok()?
        }
    });
    let waits_until_ready = source.relieves_another();
    let may_serve = async {
        while app.is_held() {
            tokio::time::sleep(HOLD_PAUSE).await;
        }
        if waits_until_ready {
            app.health.until_ready().await;
        }
    };
    let serving = async {
        match app.stop.run_until_cancelled(may_serve).await {
            Some(()) => source.run(outlet, app.stop.clone()).await,
            None => Ok(()),
        }
    };
    // Without this task, a source would stay ready and answer every request with 503.
    let crashed = |error: JoinError| Err(format!("the task that writes to Kafka has crashed: {error}"));
    tokio::select! {
        outcome = serving => outcome?,
        Err(reason) = async { carrying.await.unwrap_or_else(crashed) } => return Err(reason),
    }
    app.stop.cancel();
    if let Ok(Some(presence)) = announcing.await {
        blocking(&app, |app| {
            presence.withdraw(app);
            Ok(())
        })
        .await?;
    }
    Ok(())
}

async fn carry(app: Arc<App>, mut submissions: mpsc::Receiver<Submission>, patience: Duration) -> Result<(), String> {
    let prepare = |app: &App| {
        let topics = app.at_start(|| app.prepare_topics())?;
        topics.iter().for_each(|topics| app.warn_of_topics(topics));
        // Its port is bound, and preparing its topics has shown that it may write them.
        app.until_released(|| Ok(())).map(|()| topics)
    };
    let Some(topics) = meanwhile(&app, &mut submissions, prepare).await? else { return Ok(()) };
    let (refusals, mut refused) = mpsc::unbounded_channel();
    let mut carrier = Carrier::new(app.clone(), topics, patience, refusals)?;
    app.health.fine(Health::RUNNER);

    let (mut waiting, mut upkeep) = (Vec::new(), tokio::time::interval(UPKEEP_INTERVAL));
    upkeep.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            Some(submission) = refused.recv() => carrier.retry(submission).await?,
            _ = upkeep.tick() => carrier.look_after().await?,
            first = submissions.recv() => {
                let Some(first) = first else { return Ok(()) };
                fault::boundary("before-send");
                carrier.until_window_opens().await;
                waiting.push(first);
                waiting.extend(std::iter::from_fn(|| submissions.try_recv().ok()).take(SUBMISSIONS_AT_ONCE));
                let now = now_ms();
                for submission in waiting.drain(..) {
                    carrier.submit(submission, now).await?;
                }
            }
        }
    }
}

/// Does blocking work. Submissions wait a moment for it, as at a normal start, and after that are turned away.
async fn meanwhile<T: Send + 'static>(
    app: &Arc<App>,
    submissions: &mut mpsc::Receiver<Submission>,
    work: impl FnOnce(&App) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let turn_away = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        while let Some(Submission { reply, .. }) = submissions.recv().await {
            let _ = reply.send(Fate::Unknown(app.health.readiness().err().unwrap_or_default()));
        }
        std::future::pending().await
    };
    tokio::select! {
        outcome = blocking(app, work) => outcome,
        never = turn_away => never,
    }
}
