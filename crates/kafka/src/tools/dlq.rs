//! The dead letters of one app: listing them, and replaying or discarding each once.
//!
//! A replayed record and its marker in `settled.<group>` are written in one transaction.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use leat_core::{DeadLetter, Position, Record, change};
use leat_formats::Viewer;
use leat_runtime::record_line::RecordLine;

use super::filter::{Matcher, RecordFilter};
pub use super::fix::Fix;
use super::group::{Called, Group};
pub use super::left::Left;
use super::superseded::{Replay, Superseded, Verdict};
use crate::client::ProducerRecord;
use crate::client::cluster::Cluster;
use crate::client::connection::Connection;
use crate::client::writer::{Reporting, Writer};
use crate::dead_letter::DeadLetterKind;
use crate::failpoint::{self, Point};
use crate::failure::Failure;
use crate::group::OffsetMetadata;
use crate::hanging;
use crate::settled::{self, LetterMarker, Outcome, Unsettled, Visit};
use crate::topics::{Topic, wanted};

const LETTERS_PER_TRANSACTION: usize = 500;
const BYTES_PER_TRANSACTION: usize = 1 << 20;
/// How often a run begins again after another has fenced it.
const MOST_ATTEMPTS: u32 = 8;

/// Which dead letters are meant. Times are those of the failure, in milliseconds since the epoch.
#[derive(Clone, Default)]
pub struct Selection {
    /// Only those with one of these [ids](Waiting::id).
    pub ids: Option<HashSet<String>>,
    pub since: Option<i64>,
    pub until: Option<i64>,
    /// Part of the reason, in any letter case.
    pub reason: Option<String>,
    pub records: RecordFilter,
    pub limit: Option<usize>,
    /// Only those whose records a reset may have had the app read again. Without this, a replay leaves them.
    pub before_reset: bool,
    /// Only those that a replay leaves since they could overwrite newer data, but for any with a value that it lacks.
    pub superseded: bool,
    /// A replay also takes those that would overwrite what a later record of their key has written.
    pub out_of_order: bool,
    /// What a replay does to each of them first.
    pub fix: Option<Fix>,
}

impl Selection {
    /// Whether a letter is meant, as far as that does not depend on other letters and records.
    fn has(&self, waiting: &Waiting, matcher: &mut Matcher<'_>) -> bool {
        let period = self.since.unwrap_or(i64::MIN)..=self.until.unwrap_or(i64::MAX);
        self.ids.as_ref().is_none_or(|ids| ids.contains(waiting.id()))
            && period.contains(&waiting.failed_at.unwrap_or_default())
            && self
                .reason
                .as_ref()
                .is_none_or(|part| waiting.letter.reason.to_lowercase().contains(&part.to_lowercase()))
            && (waiting.is_before_reset || !self.before_reset)
            && matcher.matches(&waiting.letter.record)
    }

    fn fix(&self, waiting: &mut Waiting, viewer: &Viewer) -> Result<(), String> {
        let Some(fix) = &self.fix else { return Ok(()) };
        fix.apply(viewer, &waiting.letter.record).map(|fixed| waiting.letter.record = fixed)
    }
}

pub struct Waiting {
    pub letter: DeadLetter,
    pub failed_at: Option<i64>,
    /// A reset may have had the app read its record again.
    pub is_before_reset: bool,
    /// It is a late record whose windows are no longer kept, so it cannot be replayed.
    pub is_expired: bool,
    kind: DeadLetterKind,
    /// Names it in `settled.<group>`.
    marker: Bytes,
}

impl Waiting {
    /// Where it is in its dead-letter topic. A record that fails again after a replay is another letter.
    pub fn id(&self) -> &str {
        id(&self.marker)
    }

    /// With at most so many bytes of its value.
    pub fn line(&self, viewer: Option<&Viewer>, most: usize) -> RecordLine {
        let DeadLetter { origin, record, .. } = &self.letter;
        let mut line = RecordLine::decoded(viewer, record, |record| RecordLine::cut(origin, record, most));
        (line.reason, line.failed_at) = (Some(self.letter.reason.clone()), self.failed_at);
        (line.before_reset, line.expired) = (self.is_before_reset, self.is_expired);
        line.letter = Some(self.id().to_owned());
        line
    }
}

pub(super) fn id(marker: &[u8]) -> &str {
    str::from_utf8(marker).unwrap_or_default()
}

/// What one run knows of the records that have followed its letters, and the letters that it has left so far.
struct Review {
    /// Whether it leaves letters that could overwrite newer data.
    minds_order: bool,
    superseded: Superseded,
    left: Left,
}

impl Review {
    /// `None` if it leaves the letter waiting.
    fn replay_of(&mut self, waiting: &Waiting) -> Option<Replay> {
        if !self.minds_order {
            return Some(Replay::unchecked(&waiting.letter));
        }
        let left = &mut self.left;
        let (count, first, reason) = match self.superseded.verdict(&waiting.letter, &waiting.kind) {
            Verdict::Replay(replay) => return Some(replay),
            Verdict::Superseded(reason) => (&mut left.superseded, &mut left.first_superseded, reason),
            Verdict::PartlySuperseded(reason) => {
                (&mut left.partly_superseded, &mut left.first_partly_superseded, reason)
            }
        };
        *count += 1;
        first.get_or_insert_with(|| format!("The first is {}: {reason}", waiting.id()));
        None
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Settlement {
    Replay,
    Discard,
}

pub struct DeadLetters {
    pub(super) cluster: Arc<Cluster>,
    pub(super) group: Group,
}

impl DeadLetters {
    pub fn of(connection: &Connection, group: &str) -> Result<Self, Failure> {
        let cluster = super::connect(connection)?;
        Ok(Self { group: Group::of_leat(&cluster, group)?, cluster })
    }

    /// Of the app with this group or, if there is none, of each app of the stream with this name, upstream first.
    pub fn of_each(connection: &Connection, name: &str) -> Result<Vec<Self>, Failure> {
        let cluster = super::connect(connection)?;
        let of_leat = |group: Group| Some(Self { cluster: cluster.clone(), group: group.if_of_leat().ok()? });
        match Group::all_called(&cluster, name)? {
            Called::Group(group) => Ok(vec![Self { group: group.if_of_leat()?, cluster }]),
            Called::Stream(groups) => Ok(groups.into_iter().filter_map(of_leat).collect()),
        }
    }

    pub fn group(&self) -> &str {
        &self.group.name
    }

    /// Whether the selection may have any, or fails on any. That is much quicker to find than whether they can be replayed.
    pub fn has_any(&self, selection: &Selection) -> Result<bool, Failure> {
        let (mut has_any, first) =
            (false, Selection { limit: Some(1), superseded: false, fix: None, ..selection.clone() });
        let left = self.list_for(&first, None, |_| {
            has_any = true;
            Ok(())
        })?;
        Ok(has_any || left.filter_problem.is_some() && selection.fix.is_none())
    }

    /// Visits those that are neither replayed nor discarded, oldest first within each partition.
    pub fn list(
        &self,
        selection: &Selection,
        visit: impl FnMut(Waiting) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.list_for(selection, None, visit).map(drop)
    }

    /// As [`list`](Self::list), with only those that a settlement would act on.
    pub fn list_for(
        &self,
        selection: &Selection,
        settlement: Option<Settlement>,
        mut visit: impl FnMut(Waiting) -> Result<(), Failure>,
    ) -> Result<Left, Failure> {
        let mut review = self.review(selection, settlement)?;
        self.select(selection, settlement, &mut review, |waiting, _| visit(waiting).map(|()| Visit::Left))?;
        Ok(review.left)
    }

    fn review(&self, selection: &Selection, settlement: Option<Settlement>) -> Result<Review, Failure> {
        let minds_order = settlement == Some(Settlement::Replay) && !selection.out_of_order;
        let (mut matcher, viewer) =
            (selection.records.matcher(&self.cluster.connection), self.cluster.connection.viewer());
        let as_replayed = |unsettled| {
            let mut waiting = self.waiting(unsettled);
            if selection.fix.is_some() && selection.has(&waiting, &mut matcher) {
                // One that cannot be fixed stays as it is, and is reported once it is selected.
                let _ = selection.fix(&mut waiting, &viewer);
            }
            (waiting.letter, waiting.kind)
        };
        let superseded = match minds_order || selection.superseded {
            true => Superseded::find(&self.cluster, &self.group, as_replayed)?,
            false => Superseded::default(),
        };
        Ok(Review { minds_order, superseded, left: Left { group: self.group.name.clone(), ..Left::default() } })
    }

    /// Returns the markers of partitions, as [`settled::waiting`] does.
    fn select<E: From<Failure>>(
        &self,
        selection: &Selection,
        settlement: Option<Settlement>,
        review: &mut Review,
        mut visit: impl FnMut(Waiting, &mut Review) -> Result<Visit, E>,
    ) -> Result<Vec<Record>, E> {
        let mut room = selection.limit.into_iter().chain(selection.ids.as_ref().map(HashSet::len)).min();
        let (mut matcher, viewer) =
            (selection.records.matcher(&self.cluster.connection), self.cluster.connection.viewer());
        let (name, is_replay) = (&self.group.name, settlement == Some(Settlement::Replay));
        let of_partitions = settled::waiting(&self.cluster, name, self.topics(), |unsettled| {
            let mut waiting = self.waiting(unsettled);
            if room == Some(0) {
                return Ok(Visit::Enough);
            } else if !selection.has(&waiting, &mut matcher) {
                return Ok(Visit::Left);
            } else if let Err(cause) = selection.fix(&mut waiting, &viewer) {
                review.left.unfixed += 1;
                review.left.first_unfixed.get_or_insert_with(|| format!("The first is {}: {cause}", waiting.id()));
                return Ok(Visit::Left);
            }
            let is_superseded =
                || matches!(review.superseded.verdict(&waiting.letter, &waiting.kind), Verdict::Superseded(_));
            let is_selected = !review.superseded.is_too_new(&waiting.letter, &waiting.kind)
                && (!selection.superseded || is_superseded());
            match is_selected {
                false => {}
                true if is_replay && waiting.is_before_reset && !selection.before_reset => {
                    review.left.before_reset += 1
                }
                true if is_replay && waiting.is_expired => review.left.expired += 1,
                true if review.replay_of(&waiting).is_none() => {}
                true => {
                    room = room.map(|room| room - 1);
                    return visit(waiting, review);
                }
            }
            Ok(Visit::Left)
        });
        review.left.filter_problem = matcher.problem();
        of_partitions
    }

    /// Marks the letters that a reset outdates, and returns how many there are.
    pub(super) fn mark_before_reset(
        &self,
        is_outdated: impl Fn(&Position, &DeadLetterKind) -> bool,
    ) -> Result<usize, Failure> {
        let mut keys = Vec::new();
        settled::waiting(&self.cluster, &self.group.name, self.topics(), |it| {
            keys.extend(is_outdated(&it.letter.origin, &it.kind).then_some(it.marker));
            Ok::<_, Failure>(Visit::Left)
        })?;
        if !keys.is_empty() {
            let markers = self.markers()?;
            let mut writer = Writer::new(&self.cluster.connection, None, &[markers.for_producer()])?;
            for key in &keys {
                let record = settled::reset_record(key);
                writer.send(&ProducerRecord { topic: markers.name.clone(), partition: None, record })?;
            }
            writer.commit(None)?;
        }
        Ok(keys.len())
    }

    /// Calls `visit` for each letter that it settles. One that is discarded comes without its record.
    pub fn settle(
        &self,
        selection: &Selection,
        settlement: Settlement,
        mut visit: impl FnMut(&Waiting),
    ) -> Result<Left, Failure> {
        let (mut selection, mut attempts) = (selection.clone(), 1);
        loop {
            let mut count = 0;
            let outcome = self.settle_unless_fenced(&selection, settlement, |waiting| {
                count += 1;
                visit(waiting);
            });
            match outcome {
                // Kafka has aborted the open transaction, and the next attempt sees the markers of both runs. The wait
                // is random and grows, so that the two do not keep fencing each other.
                Err(Failure::Superseded(_)) if attempts < MOST_ATTEMPTS => {
                    std::thread::sleep(Duration::from_millis(fastrand::u64(250..750)) * attempts);
                }
                Err(Failure::Superseded(_)) => {
                    return Err(format!(
                        "another replay or discard of {} is under way, or Kafka is too slow to commit this one; run it \
                         again, which repeats no letter",
                        self.group.name
                    )
                    .into());
                }
                outcome => return outcome,
            }
            selection.limit = selection.limit.map(|limit| limit - count);
            attempts = if count > 0 { 1 } else { attempts + 1 };
        }
    }

    fn settle_unless_fenced(
        &self,
        selection: &Selection,
        settlement: Settlement,
        mut visit: impl FnMut(&Waiting),
    ) -> Result<Left, Failure> {
        let markers = self.markers()?;
        let mut retries = Vec::new();
        for input in self.group.inputs.keys().filter(|input| !self.group.has_left(input)) {
            retries.extend(
                Topic::find(&self.cluster, &self.cluster.connection.prefix.retries(input, &self.group.name))?
                    .map(|topic| (input.as_str(), topic)),
            );
        }
        let mut writer =
            self.sole_writer(retries.iter().map(|(_, topic)| topic).chain([&markers]), Reporting::default())?;
        let outcome = LetterMarker::new(match settlement {
            Settlement::Replay => Outcome::Replayed,
            Settlement::Discard => Outcome::Discarded,
        });
        // Letters are gathered before their transaction begins, as the scan for them may outlast its timeout.
        let mut has_left_one_late = false;
        let mut write = |letters: &mut Vec<Waiting>, of_partitions: Vec<Record>, review: &mut Review| {
            failpoint::reach(Point::BeforeSettle);
            review.superseded.catch_up(&self.cluster)?;
            let mut settled = Vec::new();
            for waiting in letters.drain(..) {
                let Some(replay) = review.replay_of(&waiting) else {
                    has_left_one_late = true;
                    continue;
                };
                if settlement == Settlement::Replay {
                    writer.send(&for_retry_topic(&waiting, replay, &retries)?)?;
                }
                let record = outcome.to_record(waiting.marker.clone());
                writer.send(&ProducerRecord { topic: markers.name.clone(), partition: None, record })?;
                settled.push(waiting);
            }
            // The marker of a partition would have later runs skip such a letter, since the scan took it for settled.
            for record in of_partitions.into_iter().filter(|_| !has_left_one_late) {
                writer.send(&ProducerRecord { topic: markers.name.clone(), partition: None, record })?;
            }
            writer.commit(None)?;
            settled.iter().for_each(&mut visit);
            Ok::<_, Failure>(())
        };
        let (mut gathered, mut bytes, mut review) = (Vec::new(), 0, self.review(selection, Some(settlement))?);
        let of_partitions = self.select(selection, Some(settlement), &mut review, |mut waiting, review| {
            // Only its marker is written, so large records need not make for more transactions.
            if settlement == Settlement::Discard {
                waiting.letter.record = Record::default();
            }
            bytes += waiting.letter.record.size();
            gathered.push(waiting);
            if gathered.len() < LETTERS_PER_TRANSACTION && bytes < BYTES_PER_TRANSACTION {
                return Ok(Visit::Settled);
            }
            bytes = 0;
            write(&mut gathered, Vec::new(), review).map(|()| Visit::Settled)
        })?;
        write(&mut gathered, of_partitions, &mut review).map(|()| review.left)
    }

    pub(super) fn waiting(&self, unsettled: Unsettled) -> Waiting {
        let Unsettled { letter, kind, failed_at, marker, is_before_reset } = unsettled;
        let is_expired =
            matches!(kind, DeadLetterKind::Late { closes_at } if Some(closes_at) <= self.kept_after(&letter));
        Waiting { letter, failed_at, is_before_reset, is_expired, kind, marker }
    }

    pub(super) fn topics(&self) -> BTreeSet<&str> {
        self.group.inputs.values().map(|input| &*input.dead_letters).collect()
    }

    /// Taking its id shuts out any other run for the group, so call it before the markers are read.
    pub(super) fn sole_writer<'a>(
        &self,
        topics: impl IntoIterator<Item = &'a Topic>,
        reporting: Reporting,
    ) -> Result<Writer, Failure> {
        let topics = Vec::from_iter(topics);
        let written: Vec<_> = topics.iter().map(|topic| topic.for_producer()).collect();
        let writer =
            Writer::open(&self.cluster.connection, Some(format!("{}:dlq", self.group.name)), &written, reporting)?;
        hanging::wait_in_command(&self.cluster, topics).map(|()| writer)
    }

    fn markers(&self) -> Result<Topic, Failure> {
        Topic::ensure(&self.cluster, &self.cluster.connection.prefix.settled(&self.group.name), &wanted::settled())
    }

    /// What the letter's task last said of its windows. If that is out of date, the app rejects the replay again.
    fn kept_after(&self, DeadLetter { origin, .. }: &DeadLetter) -> Option<i64> {
        let committed = self.group.offsets.get(&(origin.topic.to_string(), origin.partition))?;
        OffsetMetadata::of(committed).ok()??.state?.kept_after
    }
}

fn for_retry_topic(waiting: &Waiting, replay: Replay, retries: &[(&str, Topic)]) -> Result<ProducerRecord, Failure> {
    let (origin, Replay { mut record, partition, check }) = (&waiting.letter.origin, replay);
    if waiting.kind != DeadLetterKind::Result {
        // A producer could have set it, to get a record past the app.
        record.headers.retain(|header| header.name != DeadLetter::RESULT_HEADER.as_bytes());
    }
    check.put_on(&mut record);
    change::note_unordered(&mut record);
    let found = retries.iter().find(|(input, retries)| **input == *origin.topic || retries.name == origin.topic);
    let (_, topic) = found.ok_or_else(|| {
        format!(
            "cannot replay {origin}: the app no longer reads that topic; put it back as it was, or discard the letter"
        )
    })?;
    topic.admit(&record).map_err(|refusal| format!("cannot replay {origin}: {refusal}"))?;
    Ok(ProducerRecord { topic: Arc::clone(&topic.name), partition: Some(partition % topic.partitions), record })
}
