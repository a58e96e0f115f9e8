//! What an app does before it joins its group: it proves that it can work, and waits for its place in the stream.

use std::sync::PoisonError;
use std::time::Duration;

use leat_runtime::{Backoff, Guarantee, Health};

use super::App;
use super::journaling::fingerprint;
use super::sink::{self, SinkHandle};
use crate::failure::Failure;
use crate::group;
use crate::stream::{Handover, Obstacle, Wish};
use crate::topics::Topics;
use crate::writer::Writer;

/// Records wait while the old app has stopped and the new one has not noticed.
const WHILE_OLD_APPS_STOP: Duration = Duration::from_millis(250);

/// `None` means that the app is to stop.
pub fn pass(app: &App, sink: Option<&SinkHandle>) -> Result<Option<Topics>, String> {
    let prepare = || app.prepare_topics().and_then(|topics| app.journal.ensure().map(|_| topics));
    let Some(topics) = app.at_start(prepare)? else { return Ok(None) };
    app.warn_of_topics(&topics);
    let binding = &app.binding;
    let wish = Wish {
        place: Some(binding.place.clone()),
        stream_apps: binding.stream_apps.clone(),
        destination: sink.and_then(|sink| sink.destination.clone()),
        take_over_from: binding.take_over_from.clone(),
    };
    let mut handover = Handover::new(app.journal.clone(), wish);
    app.until_released(|| prove(app, sink, &topics, &handover))?;

    let mut backoff = Backoff::default();
    while !app.stop.is_cancelled() {
        app.health.beat();
        let mut wait = backoff.next_wait();
        match attempt(app, sink, &mut handover) {
            Ok(None) => return Ok(Some(topics)),
            Ok(Some(obstacle)) if !obstacle.needs_operator() => wait = wait.min(WHILE_OLD_APPS_STOP),
            Ok(Some(_)) | Err(Failure::Superseded(_)) => {}
            Err(Failure::Stop(reason)) => return Err(reason),
            Err(failure) => app.health.trouble(Health::RUNNER, &failure.to_string()),
        }
        app.sleep(wait);
    }
    Ok(None)
}

fn attempt(app: &App, sink: Option<&SinkHandle>, handover: &mut Handover) -> Result<Option<Obstacle>, Failure> {
    let _turn = app.admission.lock().unwrap_or_else(PoisonError::into_inner);
    let Some(obstacle) = handover.attempt()? else { return Ok(None) };
    match (&obstacle, sink) {
        (Obstacle::Starting, _) => {}
        (Obstacle::Unconfirmed { group, .. }, Some(sink)) if sink::confirm(app, sink, group)? => {}
        // Kubernetes stops an old pod only once its replacement is ready, so both would wait for ever.
        (Obstacle::Running { .. }, _) if handover.is_free_to_stop(&app.binding.group)? => {
            if app.health.readiness().is_err() {
                tracing::info!("standing by: the stream has been edited, and this app's old instances can now stop");
            }
            app.health.fine(Health::RUNNER);
        }
        _ => app.health.trouble(Health::RUNNER, &obstacle.to_string()),
    }
    Ok(Some(obstacle))
}

/// Finds, without taking a record or disturbing an instance that is at work, what would stop this one later. Its
/// ports are bound, its sink is open, and its rights to its topics are known.
fn prove(app: &App, sink: Option<&SinkHandle>, topics: &Topics, handover: &Handover) -> Result<(), Failure> {
    let App { cluster, binding, stage, .. } = app;
    let (group, journal) = (&binding.group, handover.read()?);
    if binding.stream_apps.is_some()
        && let Some(obstacle) = handover.refusal(None)?
    {
        return Err(Failure::Stop(obstacle.to_string()));
    }
    group::check_identities(cluster, group, topics, &journal)?;
    if let Some(declared) = stage.stateful() {
        declared.storage.check_folder().map_err(Failure::Stop)?;
        let latest = journal.progress_of(group).map(|(.., progress)| progress).max_by_key(|progress| progress.tenure);
        if latest.is_some_and(|latest| latest.fingerprint.is_some() && latest.fingerprint != fingerprint(stage)) {
            return Err(Failure::Stop(format!(
                "the state of {group} was made under other options, and means nothing to `{}`; put the options back, \
                 or discard the state and read the input again with `leat offsets reset {group} --to-earliest`. If \
                 no option has changed, an upgrade has changed what one means: see CHANGELOG.md",
                leat_core::secret::conceal(&declared.fingerprint)
            )));
        }
    }
    if binding.guarantee == Guarantee::ExactlyOnce {
        // An id of its own, since taking a partition's would fence the instance that has it.
        let id = format!("{group}:proof:{:08x}", fastrand::u32(..));
        Writer::new(&cluster.connection, Some(id), &[&topics.inputs[0].dead_letters])?;
    }
    sink.map_or(Ok(()), |sink| sink::prove(app, sink, topics, &journal))
}
