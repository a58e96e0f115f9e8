//! Takes what the sources hand in through the apps, and tells them what has become of it.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use leat_core::app::{DeliveryOutcome, SinkError, Submission};
use leat_core::{Rejection, now_ms};
use tokio::sync::mpsc;

use super::position_file::{FOLDER, write_lines};
use super::positioned::Delivery;
use super::{Event, LocalRunner, TracedRecord};
use crate::record_line::RecordLine;
use crate::{Backoff, ProcessSettings, stamp};

pub const MAX_SUBMISSIONS_AT_ONCE: usize = 1024;
const TICK: Duration = Duration::from_millis(100);
const DEAD_LETTERS: &str = "dead-letters.jsonl";

/// Returns only when a sink cannot go on, with the reason.
///
/// A source with a position moves past a rejected record, and its origin may then delete it. So a network that has one
/// `keeps_dead_letters`, in a file.
pub async fn carry(
    mut runner: LocalRunner,
    mut submissions: mpsc::Receiver<(usize, Submission)>,
    mut deliveries: mpsc::UnboundedReceiver<Delivery>,
    settings: &[ProcessSettings],
    keeps_dead_letters: bool,
) -> String {
    let mut ticks = tokio::time::interval(TICK);
    let (mut waiting, mut under_way) = (Vec::new(), Vec::new());
    let (mut backoff, mut resume_at) = (Backoff::default(), None);
    loop {
        let mut round = Round { settings, dead_letters: keeps_dead_letters.then(Vec::new), ..Round::default() };
        tokio::select! {
            _ = submissions.recv_many(&mut waiting, MAX_SUBMISSIONS_AT_ONCE) => {}
            Some(Delivery { source, mut records, progress }) = deliveries.recv() => {
                records.iter_mut().for_each(|record| stamp(record, now_ms()));
                runner.deliver(source, records);
                under_way.push((source, progress));
            }
            _ = ticks.tick() => runner.tick(usize::MAX, now_ms(), &mut |app, traced, event| round.observe(app, traced, event)),
        }
        if resume_at.take_if(|at| *at <= Instant::now()).is_some() {
            runner.resume();
        }
        let mut replies = Vec::new();
        // A source that has stopped waiting has answered that the outcome is unknown, and nothing is queued here.
        for (source, Submission { records, reply }) in
            waiting.drain(..).filter(|(_, submission)| !submission.reply.is_closed())
        {
            let records = round.admit(records);
            runner.submit(source, records, now_ms(), &mut |app, traced, event| round.observe(app, traced, event));
            replies.push(reply);
        }
        runner.run_until_idle(now_ms(), &mut |app, traced, event| round.observe(app, traced, event)).await;
        replies.into_iter().zip(round.outcomes).for_each(|(reply, outcome)| drop(reply.send(outcome)));
        if let Some(letters) = round.dead_letters.filter(|letters| !letters.is_empty()) {
            let path = Path::new(FOLDER).join(DEAD_LETTERS);
            if let Err(error) = write_lines(File::options().append(true), &path, &letters) {
                return format!("cannot write {}: {error}", path.display());
            }
        }
        if let Some(reason) = round.stop_reason {
            return reason;
        }
        under_way.retain(|(source, progress)| {
            let is_paused = runner.has_paused(*source);
            let report = if is_paused { round.outage.clone().map(Err) } else { Some(Ok(())) };
            report.is_none_or(|report| progress.send(report).is_ok()) && is_paused
        });
        if under_way.is_empty() {
            backoff.reset();
        } else {
            resume_at.get_or_insert_with(|| Instant::now() + backoff.next_wait());
        }
    }
}

/// The submissions that go through the network together.
#[derive(Default)]
struct Round<'a> {
    settings: &'a [ProcessSettings],
    /// For each ticket, its submission and its index there.
    tickets: Vec<(usize, usize)>,
    outcomes: Vec<DeliveryOutcome>,
    /// The rejected records of which no sender is told, if they are kept.
    dead_letters: Option<Vec<RecordLine>>,
    /// Why records of a delivery have had to wait.
    outage: Option<String>,
    stop_reason: Option<String>,
}

impl Round<'_> {
    fn admit(&mut self, records: Vec<leat_core::Record>) -> Vec<TracedRecord> {
        let submission = self.outcomes.len();
        self.outcomes.push(DeliveryOutcome::Accepted);
        let records = records.into_iter().enumerate().map(|(index, mut record)| {
            stamp(&mut record, now_ms());
            self.tickets.push((submission, index));
            TracedRecord::new(self.tickets.len() - 1, record)
        });
        records.collect()
    }

    fn observe(&mut self, app: usize, traced: &TracedRecord, event: Event<'_>) {
        let label = &self.settings[app].label;
        // None if no client is waiting to be told.
        let ticket = self.tickets.get(traced.ticket).filter(|_| !traced.was_held());
        match (event, ticket) {
            (Event::Rejected(Rejection { kind, reason }), Some(&(submission, index))) => {
                if self.outcomes[submission] == DeliveryOutcome::Accepted {
                    let rejection = Rejection::of_kind(*kind, format!("{label}: {reason}"));
                    self.outcomes[submission] = DeliveryOutcome::Rejected { index, rejection };
                }
            }
            (Event::Rejected(rejection), None) => {
                let id = leat_core::id::of(&traced.record);
                let Some(letters) = &mut self.dead_letters else {
                    return tracing::warn!(app = label, id, "a record is rejected: {rejection}");
                };
                let shown = leat_core::without_values(&rejection.reason);
                tracing::warn!(app = label, id, "a record is a dead letter in {FOLDER}/{DEAD_LETTERS}: {shown}");
                let mut line = RecordLine::of(traced.topic().unwrap_or(label), &traced.record);
                let reason = format!("{label}: {}", leat_core::secret::conceal_in_message(&rejection.reason));
                (line.reason, line.failed_at) = (Some(reason), Some(now_ms()));
                letters.push(line);
            }
            (Event::Failed(error), _) => {
                let reason = format!("{label}: {}", leat_core::secret::conceal_in_message(&error.to_string()));
                if matches!(error, SinkError::Stop(_)) {
                    self.stop_reason.get_or_insert_with(|| reason.clone());
                }
                match ticket {
                    Some(&(submission, _)) => self.outcomes[submission] = DeliveryOutcome::Unknown(reason),
                    None if traced.is_delivered() => self.outage = Some(reason),
                    None => tracing::warn!(app = label, "a record may not have been written: {error}"),
                }
            }
            (Event::Read | Event::Wrote, _) => {}
        }
    }
}
