//! The life of an app that reads: join the group, and serve one tenure after another.

use std::time::{Duration, Instant};

use leat_runtime::Health;

use super::retry_state::RetryState;
use super::startup::SinkStartup;
use super::tenure::{STALL_TIMEOUT, Tenure};
use super::{TICK, Worker, merge, startup};
use crate::client::member::{Assignment, Member};
use crate::failure::Failure;
use crate::topics::Topics;

/// A stalled broker can take this instance's own earlier request to join for another instance's, and answer
/// FENCED_INSTANCE_ID once or twice. Four of those in 30 s mean that another process does have our instance id. That one
/// joins again too, so whichever was fenced first is the first to give up.
const MOST_ID_CONFLICTS: usize = 4;
const ID_CONFLICT_WINDOW: Duration = Duration::from_secs(30);
/// A rebalance can cost a tenure or two. After this many in a row that committed nothing, the app is not ready.
const MOST_FRUITLESS_TENURES: u32 = 3;
/// Halving finds one record among a million in 20 tenures. A search that commits nothing for longer has gone wrong, and
/// must not leave the app looking ready.
const MOST_FAILED_SEARCHES: u32 = 25;

/// `work` returns once its tenure [is over](Tenure::is_over), having committed what it could.
pub fn run(
    worker: &Worker,
    sink: Option<&dyn SinkStartup>,
    work: impl FnMut(&mut Tenure<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let Some(topics) = startup::wait_until_admitted(worker, sink)? else { return Ok(()) };
    let merges = sink.is_none_or(|sink| worker.binding.output.is_some() || sink.is_upsert());
    join(worker, &topics, merges.then(|| merge::fetch_bytes(&topics)), work)
}

/// The same, for an app that has its place already. `fetch_bytes` is as for [`Member::join`].
pub fn join(
    worker: &Worker,
    topics: &Topics,
    fetch_bytes: Option<usize>,
    mut work: impl FnMut(&mut Tenure<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let names: Vec<_> = topics.read().map(|topic| &*topic.name).collect();
    let mut id_conflicts: Vec<Instant> = Vec::new();
    let mut retry = RetryState::new(worker.binding.max_dead_letters);
    loop {
        let member = Member::join(&worker.cluster.connection, &worker.binding, &names, fetch_bytes)?;
        let now = Instant::now();
        let mut reader =
            Reader { worker, member, retry: &mut retry, assignment: None, joining_since: now, not_before: now };
        let outcome = reader.serve(&mut work);
        let is_instance_id_fenced = outcome.is_err() && reader.member.is_instance_id_fenced();
        reader.member.leave();
        if std::mem::take(&mut retry.needs_new_client) && outcome.is_ok() && !worker.stop.is_cancelled() {
            continue;
        }
        id_conflicts.retain(|when| when.elapsed() < ID_CONFLICT_WINDOW);
        id_conflicts.push(Instant::now());
        if !is_instance_id_fenced || id_conflicts.len() >= MOST_ID_CONFLICTS {
            return outcome;
        }
        tracing::info!("joining the group {} again", worker.binding.group);
    }
}

struct Reader<'a> {
    worker: &'a Worker,
    member: Member,
    retry: &'a mut RetryState,
    assignment: Option<Assignment>,
    /// When it last lost its assignment, or heard of a reason for having none.
    joining_since: Instant,
    not_before: Instant,
}

impl Reader<'_> {
    fn serve(&mut self, work: &mut impl FnMut(&mut Tenure<'_>) -> Result<(), Failure>) -> Result<(), Failure> {
        while !self.worker.stop.is_cancelled() && !self.retry.needs_new_client {
            self.worker.health.note_alive();
            match self.turn(work) {
                Ok(()) => {}
                Err(failure @ (Failure::RecordRefused(_) | Failure::SinkPanicked)) => {
                    self.retry.failed_searches += 1;
                    if self.retry.failed_searches > MOST_FAILED_SEARCHES {
                        let until = Instant::now() + self.retry.backoff.next_wait();
                        self.pause(&format!("it cannot find the record that is at fault: {failure}"), until);
                    }
                }
                Err(stop @ Failure::Stop(_)) => return Err(stop),
                Err(Failure::Superseded(reason)) => {
                    tracing::debug!("starting again from the last commit: {reason}");
                    self.not_before = self.not_before.max(Instant::now() + self.retry.backoff.next_wait());
                    self.retry.fruitless_tenures += 1;
                    if self.retry.fruitless_tenures >= MOST_FRUITLESS_TENURES && !self.worker.stop.is_cancelled() {
                        self.pause(&format!("it starts over and over, and commits nothing: {reason}"), self.not_before);
                    }
                }
                Err(Failure::Pause(reason) | Failure::ConnectionRefused(reason)) => {
                    let until = Instant::now() + self.retry.backoff.next_wait();
                    self.pause(&reason, until);
                    self.joining_since = Instant::now();
                }
            }
        }
        Ok(())
    }

    fn turn(&mut self, work: &mut impl FnMut(&mut Tenure<'_>) -> Result<(), Failure>) -> Result<(), Failure> {
        if self.member.is_revoked() {
            (self.assignment, self.joining_since) = (None, Instant::now());
            self.worker.monitor.watch_partitions(&[]);
            self.member.unassign();
        }
        if let Some(assignment) = self.member.take_assignment() {
            self.worker.monitor.watch_partitions(&assignment.partitions);
            self.assignment = Some(assignment);
        }
        let wait = self.not_before.saturating_duration_since(Instant::now());
        match &self.assignment {
            Some(assignment) if wait.is_zero() && !assignment.partitions.is_empty() => {
                let tenure = Tenure::begin(self.worker, &self.member, assignment, self.retry);
                let outcome = tenure.and_then(|mut tenure| {
                    work(&mut tenure).and_then(|()| tenure.journal_stop()).map_err(|failure| tenure.diagnose(failure))
                });
                self.worker.metrics.tenure_ended(self.why_it_ended(&outcome));
                self.member.stop_fetching();
                self.pause_if_over_dead_letter_limit();
                outcome?;
            }
            None if self.joining_since.elapsed() > STALL_TIMEOUT => {
                self.retry.needs_new_client = true;
                return Err(Failure::Pause(format!(
                    "the group {} has not shared out its partitions in {} s, perhaps because another member is stuck; \
                     joining it again",
                    self.worker.binding.group,
                    STALL_TIMEOUT.as_secs()
                )));
            }
            assignment => {
                if wait.is_zero() && self.worker.monitor.has_seen_change() {
                    self.worker.prepare_topics()?;
                } else if wait.is_zero() && assignment.is_some() {
                    // More instances than partitions: this one stands by.
                    self.retry.note_progress(&self.worker.health);
                    self.worker.health.clear(Health::RUNNER);
                }
                self.member.poll(if wait.is_zero() { TICK } else { wait.min(TICK) })?;
            }
        }
        // A revocation may be waiting in the consumer's queue. A tenure that began without seeing it would take the
        // transactional id of partitions that are now another's, and abort that owner's transaction.
        while !self.member.is_revoked() && self.member.poll(Duration::ZERO)?.is_some() {}
        Ok(())
    }

    /// A value of the label `reason` of `leat_tenures_total`.
    fn why_it_ended(&self, outcome: &Result<(), Failure>) -> &'static str {
        match outcome {
            Err(Failure::Superseded(_)) => "superseded",
            Err(Failure::RecordRefused(_) | Failure::SinkPanicked) => "record-refused",
            Err(Failure::Pause(_) | Failure::ConnectionRefused(_)) => "paused",
            Err(Failure::Stop(_)) => "failed",
            Ok(()) if self.worker.stop.is_cancelled() => "stopped",
            Ok(()) if self.member.is_revoked() => "rebalance",
            Ok(()) if self.worker.monitor.has_seen_change() => "topic-changed",
            Ok(()) if self.retry.is_over_dead_letter_limit() => "dead-letter-limit",
            Ok(()) => "record-refused",
        }
    }

    fn pause_if_over_dead_letter_limit(&mut self) {
        let Some(limiter) = &self.retry.dead_letters else { return };
        if let Some(until) = limiter.overdrawn_until(Instant::now()) {
            let group = &self.worker.binding.group;
            let reason =
                format!("more dead letters than --max-dead-letters={}; see `leat dlq list {group}`", limiter.rate);
            self.pause(&reason, until);
        }
    }

    fn pause(&mut self, reason: &str, until: Instant) {
        self.worker.health.not_ready(Health::RUNNER, reason);
        self.retry.is_recovering = true;
        self.not_before = self.not_before.max(until);
    }
}
