//! What an app does before it joins its group: it proves that it can work, and waits for its place in the stream.

use std::sync::PoisonError;
use std::time::Duration;

use leat_core::app::Destination;
use leat_core::topic;
use leat_runtime::{Backoff, Guarantee, Health};

use super::Worker;
use super::tenure::fingerprint;
use crate::client::writer::Writer;
use crate::failure::Failure;
use crate::group;
use crate::stream::{Blocker, Desired, Handover, JournalContents, fused_topics};
use crate::topics::Topics;

/// How often the handover is tried while old apps stop. Records wait from their stop until the next try.
const WHILE_OLD_APPS_STOP: Duration = Duration::from_millis(250);

/// What a sink adds to the start of an app.
pub trait SinkStartup {
    fn destination(&self) -> Option<&Destination>;

    fn is_upsert(&self) -> bool;

    /// Fails if the offsets in its database would stop the app once it claims them.
    fn preflight(&self, worker: &Worker, topics: &Topics, journal: &JournalContents) -> Result<(), Failure>;

    /// Makes the clean stop that an old sink of the stream did not make, so that the offsets of its group can be handed
    /// over. Returns false if this sink cannot do that for it.
    fn stop_former_sink(&self, worker: &Worker, group: &str) -> Result<bool, Failure>;
}

/// Returns once the stream's wiring has this app in its place. `None` means that the app is to stop.
pub fn wait_until_admitted(worker: &Worker, sink: Option<&dyn SinkStartup>) -> Result<Option<Topics>, Failure> {
    let prepare = || worker.prepare_topics().and_then(|topics| worker.journal.ensure().map(|_| topics));
    let Some(topics) = worker.retry_at_start(prepare)? else { return Ok(None) };
    worker.warn_of_topics(&topics);
    let binding = &worker.binding;
    let desired = Desired {
        place: Some(binding.place.clone()),
        stream_apps: binding.stream_apps.clone(),
        destination: sink.and_then(|sink| sink.destination().cloned()),
        take_over_from: binding.take_over_from.clone(),
    };
    let mut handover = Handover::new(worker.journal.clone(), desired);
    worker.until_released(|| preflight(worker, sink, &topics, &handover))?;

    let mut backoff = Backoff::default();
    while !worker.stop.is_cancelled() {
        worker.health.note_alive();
        let mut wait = backoff.next_wait();
        match attempt(worker, sink, &mut handover) {
            Ok(None) => return Ok(Some(topics)),
            Ok(Some(blocker)) if !blocker.needs_operator() => wait = wait.min(WHILE_OLD_APPS_STOP),
            Ok(Some(_)) | Err(Failure::Superseded(_)) => {}
            Err(stop @ Failure::Stop(_)) => return Err(stop),
            Err(failure) => worker.health.not_ready(Health::RUNNER, &failure.to_string()),
        }
        worker.sleep(wait);
    }
    Ok(None)
}

fn attempt(
    worker: &Worker,
    sink: Option<&dyn SinkStartup>,
    handover: &mut Handover,
) -> Result<Option<Blocker>, Failure> {
    let _turn = worker.handover_turn.lock().unwrap_or_else(PoisonError::into_inner);
    let blocker = match left_by_former(worker, handover)? {
        None => handover.attempt()?.or_else(|| silent_input(worker)),
        left => left,
    };
    let Some(blocker) = blocker else { return Ok(None) };
    match (&blocker, sink) {
        (Blocker::Starting, _) => {}
        (Blocker::Unconfirmed { group, .. }, Some(sink)) if sink.stop_former_sink(worker, group)? => {}
        // Kubernetes stops an old pod only once its replacement is ready, and the replacement waits for the old pod to
        // stop. So an app that waits for nothing else reports itself as ready.
        (Blocker::Running { .. }, _) if handover.is_free_to_stop(&worker.binding.group)? => {
            if worker.health.readiness().is_err() {
                tracing::info!("standing by: the stream has been edited, and this app's old instances can now stop");
            }
            worker.health.clear(Health::RUNNER);
        }
        _ => worker.health.not_ready(Health::RUNNER, &blocker.to_string()),
    }
    Ok(Some(blocker))
}

fn left_by_former(Worker { cluster, binding, .. }: &Worker, handover: &Handover) -> Result<Option<Blocker>, Failure> {
    match binding.take_over_from.as_deref().filter(|former| !former.is_empty() && !binding.place.steps.is_empty()) {
        Some(former) => fused_topics::left_by_former(cluster, &*handover.read()?, former, &binding.place.steps),
        None => Ok(None),
    }
}

/// An app that taps a fused step of another stream would be ready, and never get a record.
fn silent_input(Worker { cluster, binding, .. }: &Worker) -> Option<Blocker> {
    let mut of_others = binding.place.topics_read().filter(|name| topic::stream_of(name) != binding.stream());
    of_others.find_map(|name| fused_topics::why_silent(cluster, name)).map(Blocker::Silent)
}

/// Finds, without taking a record or disturbing an instance that is at work, what would stop this one later. Its
/// ports are bound, its sink is open, and its rights to its topics are known.
fn preflight(
    worker: &Worker,
    sink: Option<&dyn SinkStartup>,
    topics: &Topics,
    handover: &Handover,
) -> Result<(), Failure> {
    let Worker { cluster, binding, stage, .. } = worker;
    let (group, journal) = (&binding.group, handover.read()?);
    if binding.stream_apps.is_some()
        && let Some(blocker) = handover.refusal(None)?.or(left_by_former(worker, handover)?)
    {
        return Err(Failure::Stop(blocker.to_string()));
    }
    group::check_identities(cluster, group, topics, &journal)?;
    if let Some(declared) = stage.stateful() {
        declared.storage.check_folder()?;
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
    prove_transactions(worker, topics)?;
    sink.map_or(Ok(()), |sink| sink.preflight(worker, topics, &journal))
}

pub fn prove_transactions(Worker { cluster, binding, .. }: &Worker, topics: &Topics) -> Result<(), Failure> {
    if binding.guarantee == Guarantee::ExactlyOnce {
        // An id of its own, since taking a partition's would fence the instance that has it.
        let id = format!("{}:proof:{:08x}", binding.group, fastrand::u32(..));
        Writer::new(&cluster.connection, Some(id), &[topics.inputs[0].dead_letters.for_producer()])?;
    }
    Ok(())
}
