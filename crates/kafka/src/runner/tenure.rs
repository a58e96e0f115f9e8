//! One unbroken stretch of work on a set of partitions: reading them, writing what comes of it, and committing both.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use leat_core::app::{Destination, Partition};
use leat_core::{DeadLetter, Message, Position, Rejection, now_ms};
use leat_runtime::metrics::Tally;
use leat_runtime::{Guarantee, Health, Outgoing, Task};
use rdkafka::{Message as _, Offset};

use super::App;
use super::drain::Drain;
use super::journaling::Journaling;
use super::reader::Memory;
use super::replays::WaitingReplays;
use super::retention::RetentionGuard;
use super::watchdog::{self, Watchdog};
use crate::dead_letter::{self, Kind};
use crate::failure::Failure;
use crate::group::{self, Assignment, Lane, Member, offset_list};
use crate::topics::{self, Addressed, Topics};
use crate::unpack::Unpacker;
use crate::writer::{self, Reporting, Writer};

/// Under load, this is how long output waits to become visible.
const COMMIT_INTERVAL: Duration = Duration::from_millis(100);
/// Offsets alone make nothing visible, so they can wait longer.
const QUIET_COMMIT_INTERVAL: Duration = Duration::from_millis(250);
/// Records that are slow to process, or become very many, do not keep a transaction open for longer than this.
const LONGEST_TRANSACTION: Duration = Duration::from_millis(500);
/// After a pause, an app with nothing to do counts as working once it has run this long.
const RECOVERY: Duration = Duration::from_secs(1);
/// Refused results tend to come in runs, so a tenure that has found one goes on sending singly for this long.
const SEARCH_LENGTH: Duration = Duration::from_secs(5);

const SETTINGS_CHANGED: &str = "the settings of a topic have changed";

pub struct Tenure<'a> {
    pub app: &'a App,
    /// Ordered by topic and partition.
    pub lanes: Vec<Lane>,
    /// By partition number.
    pub tasks: BTreeMap<i32, Task>,
    pub tally: Tally,
    pub memory: &'a mut Memory,
    pub member: &'a Member,
    pub topics: Topics,
    pub writer: Writer,
    pub journaling: Journaling,
    pub drain: Drain,
    /// Whether the open transaction has released results and, if they are sent singly, their digests.
    results: Option<HashSet<usize>>,
    assignment: &'a Assignment,
    /// Output with an earlier timestamp may need the [`RetentionGuard`].
    old_before: i64,
    began: Instant,
    unpacker: Unpacker,
    addressed: Vec<Addressed>,
    /// For each lane, whether the client's position in it stems from this round of fetching. Empty while not fetching.
    has_fresh_position: Vec<bool>,
    /// While there are any, only the retry topics are fetched.
    replays: WaitingReplays,
    watchdog: Watchdog,
    /// The lane of the last record read, and of the last one settled.
    last_read: usize,
    last_settled: usize,
    last_commit: Instant,
}

impl<'a> Tenure<'a> {
    /// Fences former owners, and commits the starting offsets. That proves that the partitions are still this
    /// member's, and tells its successor which transactional id to fence.
    pub fn begin(
        app: &'a App,
        member: &'a Member,
        assignment: &'a Assignment,
        memory: &'a mut Memory,
    ) -> Result<Self, Failure> {
        let App { cluster, binding, .. } = app;
        let topics = app.prepare_topics()?;
        let id = (binding.guarantee == Guarantee::ExactlyOnce)
            .then(|| group::transactional_id(&binding.group, &assignment.places[0]));
        let written: Vec<_> = topics.written().collect();
        let reporting =
            Reporting { is_tracking: topics.state.is_some(), sends_singly: memory.refused_results.is_searching };
        let writer = Writer::open(&cluster.connection, id, &written, reporting)?;
        if writer.is_transactional() {
            group::fence_former_owners(cluster, &binding.group, &topics, &assignment.places)?;
        }
        let journal = app.journal.admit(&binding.place)?;
        group::check_identities(cluster, &binding.group, &topics, &journal)?;
        let (places, address) = (&assignment.places, app.address.as_deref());
        let lanes = group::lanes(cluster, member, (binding, &app.stage), (&topics, &journal), places, address)?;
        let mut tenure = Self {
            tasks: lanes.iter().map(|lane| (lane.partition.number, app.stage.task())).collect(),
            tally: Tally::default(),
            journaling: Journaling::new(&journal),
            drain: Drain::default(),
            results: None,
            old_before: i64::MAX,
            began: Instant::now(),
            unpacker: Unpacker::default(),
            addressed: Vec::new(),
            has_fresh_position: Vec::new(),
            replays: WaitingReplays::default(),
            watchdog: Watchdog::default(),
            last_read: 0,
            last_settled: 0,
            last_commit: Instant::now(),
            app,
            lanes,
            memory,
            member,
            assignment,
            topics,
            writer,
        };
        tenure.commit_all()?;
        Ok(tenure)
    }

    /// Starts reading where the lanes stand. `destination` is that of a sink which stores offsets.
    pub fn open(&mut self, destination: Option<&Destination>) -> Result<(), Failure> {
        self.lanes.iter_mut().for_each(|lane| lane.bookmark.reset = None);
        group::check_range(&self.app.cluster, &mut self.lanes)?;
        self.journal_start(destination)?;
        if destination.is_some() {
            // A database does not check the group's generation, as Kafka does, so a write there needs this first.
            self.prove_ownership()?;
        }
        self.fetch()?;
        self.began = Instant::now();
        if !self.memory.is_recovering {
            self.app.health.fine(Health::RUNNER);
        }
        Ok(())
    }

    pub fn is_over(&mut self) -> bool {
        self.member.is_revoked()
            || self.app.monitor.has_seen_change()
            || self.memory.is_over_dead_letter_limit()
            || self.writer.sends_singly
                && !self.memory.refused_results.is_searching
                && self.began.elapsed() > SEARCH_LENGTH
            || self.app.stop.is_cancelled() && self.drain.is_over(self.app, &self.lanes)
    }

    pub fn is_interrupted(&self) -> bool {
        self.member.is_revoked() || self.app.stop.is_cancelled()
    }

    /// The next record, with the index of its lane.
    pub fn read(&mut self, wait: Duration) -> Result<Option<(usize, Message)>, Failure> {
        if self.member.is_revoked() {
            return Ok(None);
        } else if self.is_resting() {
            self.fetch()?;
        } else if !self.replays.is_empty() && self.replays.are_read(&self.lanes) {
            self.member.stop_fetching();
            self.fetch()?;
        }
        let Some(message) = self.member.poll(wait)? else { return self.note_empty_poll().map(|()| None) };
        self.watchdog.reset();
        let (topic, partition, offset) = (message.topic(), message.partition(), message.offset());
        if !self.lanes[self.last_read].is(topic, partition) {
            self.last_read = self.lane_of(topic, partition)?;
        }
        let lane = &mut self.lanes[self.last_read];
        lane.read = offset + 1;
        self.has_fresh_position[self.last_read] = true;
        let record = self.unpacker.with_id(&message, &lane.partition.topic_id);
        let origin = Position { topic: lane.partition.topic.clone(), partition, offset };
        Ok(Some((self.last_read, Message { origin: Some(origin), ..record.into() })))
    }

    fn note_empty_poll(&mut self) -> Result<(), Failure> {
        let is_due = self.watchdog.is_due(self.app);
        // Replays end with a transaction marker, which polling does not return.
        if is_due || !self.replays.is_empty() {
            self.step_over_markers()?;
        }
        let fetched = self.lanes.iter().filter(|lane| self.replays.allow(lane) && !lane.is_paused);
        let Some(partition) = is_due.then(|| self.watchdog.look(self.app, fetched)).flatten() else { return Ok(()) };
        self.memory.needs_new_client = true;
        Err(Failure::Pause(format!(
            "{partition} has records, but the Kafka client has fetched none for {} s; trying a new client",
            watchdog::PATIENCE.as_secs()
        )))
    }

    /// Stops fetching one lane, or goes on with it.
    pub fn set_paused(&mut self, lane: usize, is_paused: bool) -> Result<(), Failure> {
        let lane = &mut self.lanes[lane];
        if std::mem::replace(&mut lane.is_paused, is_paused) == is_paused {
            return Ok(());
        }
        self.member.set_paused(&lane.partition.topic, lane.partition.number, is_paused)
    }

    /// The order of times matters to state, of this app or a later one, and to an upsert: records with no key spread a
    /// row's changes over the partitions.
    pub fn merges_by_time(&self) -> bool {
        let Self { app, lanes, topics, .. } = self;
        let is_last = app.binding.output.is_none() && !app.binding.routes && topics.state.is_none();
        let is_upsert = lanes[0].bookmark.overwrites.is_some();
        (!is_last || is_upsert)
            && (lanes.iter().filter(|lane| !lane.is_retry()).count() > 1 || app.stage.other_input().is_some())
    }

    pub fn is_resting(&self) -> bool {
        self.has_fresh_position.is_empty()
    }

    /// Waits without reading, and stays in the group. The next [`read`](Self::read) goes on where the last left off.
    pub fn rest(&mut self, wait: Duration) -> Result<(), Failure> {
        if !std::mem::take(&mut self.has_fresh_position).is_empty() {
            self.member.stop_fetching();
        }
        self.app.health.beat();
        if self.member.is_revoked() {
            std::thread::sleep(wait);
            return Ok(());
        }
        self.member.poll(wait).map(drop)
    }

    /// Counts transaction markers and aborted records as read. Otherwise lag would never reach zero, and retention
    /// could delete an offset that the group still stands at.
    pub fn step_over_markers(&mut self) -> Result<(), Failure> {
        if self.has_fresh_position.is_empty() {
            return Ok(());
        }
        for entry in self.member.positions()?.elements() {
            let index = self.lane_of(entry.topic(), entry.partition())?;
            let (lane, is_fresh) = (&mut self.lanes[index], &mut self.has_fresh_position[index]);
            match entry.offset() {
                Offset::Offset(position) if *is_fresh => lane.read = lane.read.max(position),
                // One that is left over from before a rewind would skip records.
                Offset::Offset(position) => *is_fresh = position == lane.read,
                _ => *is_fresh = true,
            }
        }
        Ok(())
    }

    /// Call it before what was read takes effect. The client follows a topic that is made again without a word, and
    /// reads the new one from the old offset.
    pub fn confirm_topics(&self) -> Result<(), Failure> {
        let by_topic = self.lanes.chunk_by(|a, b| a.partition.topic == b.partition.topic);
        for lanes in by_topic.filter(|lanes| lanes.iter().any(|lane| lane.read != lane.committed)) {
            let Partition { topic, topic_id, .. } = &lanes[0].partition;
            if self.app.cluster.describe(topic)?.is_none_or(|now| now.id != **topic_id) {
                return Err(Failure::Superseded(format!("the topic {topic} has changed")));
            }
        }
        Ok(())
    }

    /// Writes what one record became. The inner error means that a topic refuses some of it, and none was written.
    pub fn write(&mut self, outputs: &mut Vec<Outgoing>) -> Result<Result<(), Rejection>, Failure> {
        while let Some(name) = self.topics.unknown(outputs) {
            self.writer.backlog.allow_for(self.topics.learn(&self.app.cluster, name)?);
            self.old_before = i64::MAX;
        }
        if let Err(rejection) = self.topics.address(outputs, &mut self.addressed) {
            self.recheck_topics_of(&std::mem::take(outputs))?;
            return Ok(Err(rejection));
        }
        if self.addressed.iter().any(|it| it.record.timestamp.is_some_and(|time| time < self.old_before)) {
            self.guard_against_retention()?;
        }
        self.addressed.drain(..).try_for_each(|addressed| self.writer.send(&addressed))?;
        Ok(Ok(()))
    }

    /// Takes out the released results that cannot be written, and returns the dead letter of each.
    pub fn take_refused_results(&mut self, outputs: &mut Vec<Outgoing>) -> Result<Vec<(Message, Rejection)>, Failure> {
        if outputs.iter().all(|output| output.released.is_none()) {
            return Ok(Vec::new());
        }
        let (mut letters, now) = (Vec::new(), now_ms());
        let is_refused = |output: &mut Outgoing| {
            if output.released.is_none() {
                return false;
            }
            let verdict = || self.memory.refused_results.verdict(&output.record).cloned();
            let letter = self
                .topics
                .check_result(output, now)
                .err()
                .or_else(verdict)
                .and_then(|refusal| output.set_aside(&refusal));
            let digests = self.results.get_or_insert_default();
            digests.extend(self.writer.sends_singly.then(|| writer::digest(&output.record)));
            letter.map(|letter| letters.push(letter)).is_some()
        };
        let refused: Vec<_> = outputs.extract_if(.., is_refused).collect();
        if !refused.is_empty() {
            self.recheck_topics_of(&refused)?;
        }
        Ok(letters)
    }

    /// Fails if topics that have refused these records have changed since they were looked up.
    fn recheck_topics_of(&mut self, refused: &[Outgoing]) -> Result<(), Failure> {
        let due = self.topics.due_for_recheck(&self.topics.names_of(refused));
        match topics::has_changed(&self.app.cluster, &due)? {
            true => Err(Failure::Superseded(SETTINGS_CHANGED.to_owned())),
            false => Ok(()),
        }
    }

    pub fn write_dead_letter(&mut self, lane: usize, letter: &DeadLetter, kind: &Kind) -> Result<(), Failure> {
        let topic = &self.topics.inputs[self.lanes[lane].input].dead_letters;
        let record = dead_letter::wrap(letter, kind, &self.app.binding.group, now_ms());
        self.tally.rejected();
        topic.admit(&record).map_err(|refusal| no_dead_letter(&letter.origin, &refusal))?;
        let partition = Some(letter.origin.partition % topic.partitions);
        self.writer.send(&Addressed { topic: topic.name.clone(), partition, record })?;
        // A flood shows in the metrics, and must not fill the log.
        if self.tally.dead() == 1 {
            tracing::warn!("{} is a dead letter: {}", letter.origin, letter.reason_without_values());
        }
        self.memory.dead_letters.iter_mut().for_each(|allowance| allowance.spend(1, Instant::now()));
        Ok(())
    }

    /// The next commit will cover this record. Call it before writing for the record, so that it can be blamed.
    pub fn settle(&mut self, lane: usize, offset: i64) {
        self.lanes[lane].done = offset + 1;
        self.last_settled = lane;
    }

    pub fn lane_of(&self, topic: &str, number: i32) -> Result<usize, Failure> {
        let found =
            self.lanes.binary_search_by(|lane| (&*lane.partition.topic, lane.partition.number).cmp(&(topic, number)));
        found.map_err(|_| Failure::Superseded(format!("{topic}[{number}] is not among this instance's partitions")))
    }

    pub fn has_output(&self) -> bool {
        self.writer.has_records()
    }

    /// Whether more work would risk the transaction's timeout. `to_come` is what a commit would add to it.
    pub fn is_transaction_full(&self, to_come: usize) -> bool {
        let (bytes, age) = self.writer.pending();
        bytes + to_come >= self.memory.transaction_size.limit() || age >= LONGEST_TRANSACTION
    }

    /// Output is committed as soon as input runs dry, and under load at intervals.
    pub fn is_commit_due(&self, is_dry: bool) -> bool {
        let age = self.last_commit.elapsed();
        self.tally.read() >= self.memory.suspects.limit()
            || self.is_transaction_full(0)
            // Each refused result costs a tenure, and that should not have to find the earlier ones again.
            || self.writer.sends_singly && self.tally.dead() > 0
            || is_dry && matches!(self.drain, Drain::UnderWay { .. })
            || if self.writer.has_records() { is_dry || age >= COMMIT_INTERVAL } else { age >= QUIET_COMMIT_INTERVAL }
    }

    /// Commits if anything has moved.
    pub fn commit(&mut self) -> Result<(), Failure> {
        self.commit_with(|_| false)
    }

    /// As [`commit`](Self::commit), and with some offsets that have not moved.
    pub fn commit_with(&mut self, is_also_wanted: impl Fn(&Lane) -> bool) -> Result<(), Failure> {
        self.app.health.beat();
        let has_moved = self.writer.has_records() || self.lanes.iter().any(|lane| lane.done != lane.committed);
        if has_moved {
            self.commit_lanes(|lane| lane.done != lane.committed || is_also_wanted(lane))?;
        }
        if has_moved || self.last_commit.elapsed() > RECOVERY {
            self.memory.note_progress(&self.app.health);
        }
        Ok(())
    }

    /// Commits every lane, for the sake of its bookmark.
    pub fn commit_all(&mut self) -> Result<(), Failure> {
        self.commit_lanes(|_| true)
    }

    /// Notes a failure that ends the tenure, and says what to do about it.
    pub fn blame(&mut self, failure: Failure) -> Failure {
        self.tasks.values_mut().for_each(Task::aborted);
        let (bytes, age) = self.writer.pending();
        self.memory.transaction_size.learn(bytes, age, false, Instant::now());
        let Failure::Unwritable(rejection) = &failure else { return failure };
        match topics::has_changed(&self.app.cluster, self.topics.written().chain(self.topics.targets())) {
            Ok(false) => {}
            Ok(true) => return Failure::Superseded(SETTINGS_CHANGED.to_owned()),
            Err(failure) => return failure,
        }
        if let Some(digests) = &self.results {
            let culprit = self.writer.refused().filter(|digest| digests.contains(digest));
            culprit.into_iter().for_each(|digest| self.memory.refused_results.note(digest, rejection.clone()));
            if culprit.is_some() || !self.writer.sends_singly {
                self.memory.refused_results.is_searching = true;
                return failure;
            }
        }
        if self.tally.read() == 0 {
            return Failure::Pause(format!("cannot write what no one record has caused: {rejection}"));
        }
        let Lane { partition, done, .. } = &self.lanes[self.last_settled];
        let last = Position { topic: partition.topic.clone(), partition: partition.number, offset: done - 1 };
        if self.tally.read() == 1 && self.tally.dead() == 1 {
            return no_dead_letter(&last, rejection);
        }
        self.memory.suspects.refused(self.tally.read(), last, rejection.clone());
        failure
    }

    fn commit_lanes(&mut self, is_wanted: impl Fn(&Lane) -> bool) -> Result<(), Failure> {
        self.journal_moves()?;
        let ((bytes, age), began) = (self.writer.pending(), Instant::now());
        let lanes = self.lanes.iter().filter(|lane| is_wanted(lane));
        let offsets = offset_list(
            lanes.map(|lane| (&*lane.partition.topic, lane.partition.number, lane.done, Some(&lane.bookmark))),
        )?;
        if self.writer.is_transactional() {
            // Even output that no record caused goes with an offset, as only offsets are checked against the group.
            let first = &self.lanes[0];
            let unmoved =
                || offset_list([(&*first.partition.topic, first.partition.number, first.done, Some(&first.bookmark))]);
            let offsets = if offsets.count() == 0 { unmoved()? } else { offsets };
            self.writer.commit(Some((offsets, &self.assignment.generation)))?;
        } else {
            self.writer.commit(None)?;
            if offsets.count() > 0 {
                self.member.commit(&offsets)?;
            }
        }
        self.lanes.iter_mut().for_each(|lane| lane.committed = lane.done);
        self.tasks.values_mut().for_each(Task::committed);
        self.memory.suspects.committed(self.tally.read());
        self.memory.transaction_size.learn(bytes, age + began.elapsed(), true, Instant::now());
        self.app.metrics.commit(&mut self.tally, now_ms());
        (self.last_commit, self.old_before) = (Instant::now(), i64::MAX);
        if self.results.take().is_some() {
            self.memory.refused_results.committed();
        }
        self.journaling.is_proved = true;
        Ok(())
    }

    fn guard_against_retention(&mut self) -> Result<(), Failure> {
        let (connection, now) = (&self.app.cluster.connection, now_ms());
        // The margin covers a transaction's length, as this is worked out again after each commit.
        self.old_before = (now + 1000).saturating_sub(RetentionGuard::least_age(self.topics.targets()));
        for Addressed { topic, record, .. } in &self.addressed {
            let Some(topic) = self.topics.target_called(topic) else { continue };
            self.memory.retention.guard(connection, self.writer.transactional_id(), (topic, record), now)?;
        }
        Ok(())
    }

    fn fetch(&mut self) -> Result<(), Failure> {
        if !self.merges_by_time() {
            self.replays = WaitingReplays::find(self.member, &self.lanes)?;
        }
        let wanted = self.lanes.iter().filter(|lane| self.replays.allow(lane));
        let starts = wanted.map(|lane| (&*lane.partition.topic, lane.partition.number, lane.read, None));
        self.member.fetch(&offset_list(starts)?)?;
        self.has_fresh_position = vec![false; self.lanes.len()];
        self.watchdog.reset();
        self.step_over_markers()
    }
}

/// The offset must not pass a record that is neither written nor a dead letter.
fn no_dead_letter(origin: &Position, refusal: &Rejection) -> Failure {
    Failure::Pause(format!("cannot write the dead letter for {origin}: {refusal}"))
}
