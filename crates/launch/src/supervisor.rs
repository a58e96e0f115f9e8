//! Keeps processes running until it is asked to stop.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leat_runtime::lifecycle::{self, Addresses};
use tokio::sync::{Barrier, oneshot};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::child::Child;
use crate::{Process, RestartSchedule};

/// If a process exits before it has ever been ready, its options are wrong or something that it needs is missing, and
/// all are stopped. No app reads a record before all have proved that they can work. One that does not stop within
/// `deadline` is killed.
pub async fn supervise(program: PathBuf, processes: Vec<Process>, deadline: Duration) -> Result<(), String> {
    let (request, all_proved) = (lifecycle::stop_request()?, Arc::new(Barrier::new(processes.len())));
    // Apps stop from the sources on, so that each can finish what those before it wrote. A backlog that is left
    // between two apps would hold up an edit that takes one of them away.
    let mut waves = BTreeMap::<_, (CancellationToken, JoinSet<_>)>::new();
    let mut starting = Vec::new();
    for process in processes {
        let (stop, tasks) = waves.entry((!process.is_source, process.depth)).or_default();
        let (ready, addresses) = oneshot::channel();
        starting.push((process.name.clone(), addresses));
        let (program, all_proved, stop) = (program.clone(), all_proved.clone(), stop.clone());
        let supervised = Supervised { program, process, all_proved, ready: Some(ready), stop, deadline };
        let request = request.clone();
        tasks.spawn(async move { supervised.keep_running().await.inspect_err(|_| request.cancel()) });
    }
    let announce = async {
        let mut apps = Vec::new();
        for (name, addresses) in starting {
            apps.push((name, addresses.await.ok()?));
        }
        Some(apps)
    };
    if let Some(Some(apps)) = request.run_until_cancelled(announce).await {
        lifecycle::announce(&apps);
    }
    request.cancelled().await;

    let mut outcome = Ok(());
    for (stop, tasks) in waves.into_values() {
        stop.cancel();
        outcome = tasks.join_all().await.into_iter().fold(outcome, Result::and);
    }
    outcome
}

struct Supervised {
    program: PathBuf,
    process: Process,
    all_proved: Arc<Barrier>,
    /// Until the process has first been ready.
    ready: Option<oneshot::Sender<Addresses>>,
    stop: CancellationToken,
    deadline: Duration,
}

impl Supervised {
    async fn keep_running(mut self) -> Result<(), String> {
        let (name, stop, mut schedule) = (self.process.name.clone(), self.stop.clone(), RestartSchedule::default());
        let failed = |error| format!("cannot run {name}: {error}");
        loop {
            let mut child = Child::start(&self.program, &self.process, self.ready.is_some()).map_err(failed)?;
            tracing::info!(app = name, "started as process {}", child.id());
            let Some(exit) = stop.run_until_cancelled(self.watch(&mut child)).await else {
                let status = child.stop(self.deadline).await.map_err(failed)?;
                return if status.success() { Ok(()) } else { Err(format!("{name} did not stop cleanly ({status})")) };
            };
            let status = exit.map_err(failed)?;
            if self.ready.is_some() {
                return Err(format!("{name} could not start ({status})"));
            }
            tracing::warn!(app = name, "ended ({status}), and will be started again");
            while let Err(wait) = schedule.try_restart(Instant::now()) {
                stop.run_until_cancelled(tokio::time::sleep(wait)).await;
                if stop.is_cancelled() {
                    return Ok(());
                }
            }
        }
    }

    async fn watch(&mut self, child: &mut Child) -> std::io::Result<std::process::ExitStatus> {
        if self.ready.is_some() {
            // A source only adds to its topic, and need not turn clients away while a database is out of reach.
            if self.process.is_source {
                child.release().await;
            }
            if !child.proved().await {
                return child.exit().await;
            }
            tokio::select! {
                _ = self.all_proved.wait() => child.release().await,
                exit = child.exit() => return exit,
            }
        }
        if let Some(addresses) = child.ready().await {
            match self.ready.take() {
                Some(ready) => drop(ready.send(addresses)),
                None => tracing::info!(app = self.process.name, "working again"),
            }
        }
        child.exit().await
    }
}
