//! The life of an app that reads: join the group, and serve one tenure after another.

use std::time::{Duration, Instant};

use leat_runtime::{Allowance, Backoff, Health};

use super::refused_results::RefusedResults;
use super::retention::RetentionGuard;
use super::sink::SinkHandle;
use super::suspects::Suspects;
use super::tenure::Tenure;
use super::transaction_size::TransactionSize;
use super::{App, TICK, admission, merge, watchdog};
use crate::failure::Failure;
use crate::group::{Assignment, Member};

/// To be displaced so often in so short a time takes a rival. A stalled broker does it once or twice.
const RIVALRY: (usize, Duration) = (4, Duration::from_secs(30));
/// A rebalance can cost a tenure or two. After this many in a row that committed nothing, the app is not ready.
const MOST_FRUITLESS_TENURES: u32 = 3;

/// What outlasts a tenure.
#[derive(Default)]
pub struct Memory {
    pub backoff: Backoff,
    pub suspects: Suspects,
    pub dead_letters: Option<Allowance>,
    /// The app has paused, and has yet to show that it works again.
    pub is_recovering: bool,
    /// The consumer seems to be stuck, and is to be replaced.
    pub needs_new_client: bool,
    pub refused_results: RefusedResults,
    pub transaction_size: TransactionSize,
    pub retention: RetentionGuard,
    fruitless_tenures: u32,
}

impl Memory {
    pub fn note_progress(&mut self, health: &Health) {
        self.backoff.reset();
        self.fruitless_tenures = 0;
        if std::mem::take(&mut self.is_recovering) {
            health.fine(Health::RUNNER);
        }
    }

    pub fn is_over_dead_letter_limit(&self) -> bool {
        self.dead_letters.as_ref().is_some_and(|left| left.overdrawn_until(Instant::now()).is_some())
    }
}

/// `work` returns once its tenure [is over](Tenure::is_over), having committed what it could.
pub fn run(
    app: &App,
    sink: Option<&SinkHandle>,
    mut work: impl FnMut(&mut Tenure<'_>) -> Result<(), Failure>,
) -> Result<(), String> {
    let Some(topics) = admission::pass(app, sink)? else { return Ok(()) };
    let names: Vec<_> = topics.read().map(|topic| &*topic.name).collect();
    let merges = sink.is_none_or(|sink| app.binding.output.is_some() || sink.overwrites_at_open.is_some());
    let fetch_bytes = merges.then(|| merge::fetch_bytes(&topics));
    let mut displacements: Vec<Instant> = Vec::new();
    let mut memory = Memory { dead_letters: app.binding.max_dead_letters.map(Allowance::new), ..Memory::default() };
    loop {
        let member = Member::join(&app.cluster.connection, &app.binding, &names, fetch_bytes)?;
        let now = Instant::now();
        let mut reader =
            Reader { app, member, memory: &mut memory, assignment: None, joining_since: now, not_before: now };
        let outcome = reader.serve(&mut work);
        let is_displaced = outcome.is_err() && reader.member.is_displaced();
        reader.member.leave();
        if std::mem::take(&mut memory.needs_new_client) && outcome.is_ok() && !app.stop.is_cancelled() {
            continue;
        }
        // A broker that was stalled can take this instance's own earlier request to join for a rival's. A true rival
        // joins again too, so the elder of the two is the first to give up.
        displacements.retain(|when| when.elapsed() < RIVALRY.1);
        displacements.push(Instant::now());
        if !is_displaced || displacements.len() >= RIVALRY.0 {
            return outcome;
        }
        tracing::info!("joining the group {} again", app.binding.group);
    }
}

struct Reader<'a> {
    app: &'a App,
    member: Member,
    memory: &'a mut Memory,
    assignment: Option<Assignment>,
    /// When it last lost its assignment, or heard of a reason for having none.
    joining_since: Instant,
    not_before: Instant,
}

impl Reader<'_> {
    fn serve(&mut self, work: &mut impl FnMut(&mut Tenure<'_>) -> Result<(), Failure>) -> Result<(), String> {
        while !self.app.stop.is_cancelled() && !self.memory.needs_new_client {
            self.app.health.beat();
            match self.turn(work) {
                Ok(()) | Err(Failure::Unwritable(_)) => {}
                Err(Failure::Stop(reason)) => return Err(reason),
                Err(Failure::Superseded(reason)) => {
                    tracing::debug!("starting again from the last commit: {reason}");
                    self.not_before = self.not_before.max(Instant::now() + self.memory.backoff.next_wait());
                    self.memory.fruitless_tenures += 1;
                    if self.memory.fruitless_tenures >= MOST_FRUITLESS_TENURES && !self.app.stop.is_cancelled() {
                        self.pause(&format!("it starts over and over, and commits nothing: {reason}"), self.not_before);
                    }
                }
                Err(Failure::Pause(reason) | Failure::Refused(reason)) => {
                    let until = Instant::now() + self.memory.backoff.next_wait();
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
            self.app.monitor.watch_partitions(&[]);
            self.member.release();
        }
        if let Some(assignment) = self.member.take_assignment() {
            self.app.monitor.watch_partitions(&assignment.places);
            self.assignment = Some(assignment);
        }
        let wait = self.not_before.saturating_duration_since(Instant::now());
        match &self.assignment {
            Some(assignment) if wait.is_zero() && !assignment.places.is_empty() => {
                let tenure = Tenure::begin(self.app, &self.member, assignment, self.memory);
                let outcome = tenure.and_then(|mut tenure| {
                    work(&mut tenure).and_then(|()| tenure.journal_stop()).map_err(|failure| tenure.blame(failure))
                });
                self.app.metrics.tenure_ended(self.why_it_ended(&outcome));
                self.member.stop_fetching();
                self.heed_dead_letter_limit();
                outcome?;
            }
            None if self.joining_since.elapsed() > watchdog::PATIENCE => {
                self.memory.needs_new_client = true;
                return Err(Failure::Pause(format!(
                    "the group {} has not shared out its partitions in {} s, perhaps because another member is stuck; \
                     joining it again",
                    self.app.binding.group,
                    watchdog::PATIENCE.as_secs()
                )));
            }
            assignment => {
                if wait.is_zero() && self.app.monitor.has_seen_change() {
                    self.app.prepare_topics()?;
                } else if wait.is_zero() && assignment.is_some() {
                    // More instances than partitions: this one stands by.
                    self.memory.note_progress(&self.app.health);
                    self.app.health.fine(Health::RUNNER);
                }
                self.member.poll(if wait.is_zero() { TICK } else { wait.min(TICK) })?;
            }
        }
        // A revocation may be waiting behind a failure, and a new tenure on lost partitions would fence their owner.
        while !self.member.is_revoked() && self.member.poll(Duration::ZERO)?.is_some() {}
        Ok(())
    }

    /// A value of the label `reason` of `leat_tenures_total`.
    fn why_it_ended(&self, outcome: &Result<(), Failure>) -> &'static str {
        match outcome {
            Err(Failure::Superseded(_)) => "superseded",
            Err(Failure::Unwritable(_)) => "record-refused",
            Err(Failure::Pause(_) | Failure::Refused(_)) => "paused",
            Err(Failure::Stop(_)) => "failed",
            Ok(()) if self.app.stop.is_cancelled() => "stopped",
            Ok(()) if self.member.is_revoked() => "rebalance",
            Ok(()) if self.app.monitor.has_seen_change() => "topic-changed",
            Ok(()) if self.memory.is_over_dead_letter_limit() => "dead-letter-limit",
            Ok(()) => "record-refused",
        }
    }

    fn heed_dead_letter_limit(&mut self) {
        let Some(allowance) = &self.memory.dead_letters else { return };
        if let Some(until) = allowance.overdrawn_until(Instant::now()) {
            let group = &self.app.binding.group;
            let reason =
                format!("more dead letters than --max-dead-letters={}; see `leat dlq list {group}`", allowance.rate);
            self.pause(&reason, until);
        }
    }

    fn pause(&mut self, reason: &str, until: Instant) {
        self.app.health.trouble(Health::RUNNER, reason);
        self.memory.is_recovering = true;
        self.not_before = self.not_before.max(until);
    }
}
