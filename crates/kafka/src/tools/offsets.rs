//! Where a group stands, and moving it.

use std::collections::{BTreeMap, BTreeSet};

use leat_core::Position;
use leat_core::app::{Positions, changelog_topic, repartition_topic};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use serde::Serialize;

use super::dlq::DeadLetters;
use super::group::{Called, Group};
use super::source_positions;
use crate::client::cluster::{Cluster, OffsetSpec};
use crate::client::connection::Connection;
use crate::client::offset_list;
use crate::client::standalone::StandaloneConsumer;
use crate::dead_letter::DeadLetterKind;
use crate::failure::Failure;
use crate::group::{OffsetMetadata, Reset, StateMetadata};
use crate::stream::{Activity, JournalEntry, ProgressEntry};
use crate::topics::Topic;
use leat_core::app::InputKind;

#[derive(Debug, Serialize)]
pub struct PartitionStatus {
    pub topic: String,
    pub partition: i32,
    /// `None` if the group has none for this partition.
    pub offset: Option<i64>,
    pub first: i64,
    pub end: i64,
    pub lag: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Earliest,
    Latest,
    /// Milliseconds since the epoch.
    Time(i64),
    /// Where the sink's database says.
    Stored,
    /// Where the group is, or the first record that is left after that.
    Current,
}

/// Where a group stands.
pub struct Standing {
    pub group: String,
    pub partitions: Vec<PartitionStatus>,
    /// A source has these in place of partitions.
    pub positions: Option<Positions>,
}

/// Of the group with this name, or of each group of the stream with this name.
pub fn show(connection: &Connection, name: &str) -> Result<Vec<Standing>, Failure> {
    let cluster = super::connect(connection)?;
    let groups = match Group::all_called(&cluster, name)? {
        Called::Group(group) => vec![*group],
        Called::Stream(groups) => {
            let has_left = |group: &Group| !group.inputs.is_empty() && group.inputs.keys().all(|it| group.has_left(it));
            groups.into_iter().filter(|group| !has_left(group)).collect()
        }
    };
    groups.iter().map(|group| standing(&cluster, group)).collect()
}

fn standing(cluster: &Cluster, group: &Group) -> Result<Standing, Failure> {
    let (prefix, positions) = (&cluster.connection.prefix, source_positions::of(cluster, group)?);
    let present = group.present_inputs().flat_map(|(input, _)| [input.clone(), prefix.retries(input, &group.name)]);
    let of_other_programs = group.offsets.keys().map(|(topic, _)| topic.clone()).filter(|_| group.inputs.is_empty());
    let mut partitions = Vec::new();
    for name in &present.chain(of_other_programs).filter(|_| positions.is_none()).collect::<BTreeSet<_>>() {
        if let Some(topic) = Topic::find(cluster, name)? {
            partitions.extend(standings_in(cluster, group, &topic)?);
        }
    }
    Ok(Standing { group: group.name.clone(), partitions, positions })
}

pub struct Moved {
    /// Each as it stood, with its new offset.
    pub partitions: Vec<(PartitionStatus, i64)>,
    pub warnings: Vec<String>,
}

/// The app must be stopped.
///
/// State stands for the records before the offsets, so moving those discards it, and a table is then read anew. With
/// `only`, the app moves in that topic alone, which it need not have read yet, and keeps its state.
pub fn reset(
    connection: &Connection,
    name: &str,
    (target, only): (Target, Option<&str>),
    is_dry_run: bool,
) -> Result<Moved, Failure> {
    let cluster = super::connect(connection)?;
    let group = Group::of_leat(&cluster, name)?;
    let is_stateful = group.inputs.values().any(|metadata| metadata.state.is_some());
    let discards_state = is_stateful && only.is_none() && !matches!(target, Target::Stored | Target::Current);
    let inputs = match only {
        Some(input) => {
            let new = || {
                OffsetMetadata::new(input, "", &connection.prefix.dead_letters(input, name)).under(&connection.prefix)
            };
            vec![(input, group.inputs.get(input).cloned().unwrap_or_else(new))]
        }
        None => group.present_inputs().map(|(input, metadata)| (&**input, metadata.clone())).collect(),
    };
    let mut moves = Vec::new();
    for (input, former) in inputs {
        let target = if discards_state && former.kind == InputKind::Table { Target::Earliest } else { target };
        let topic = match Topic::find(&cluster, input)? {
            Some(topic) => topic,
            None if !former.kind.is_main() => continue,
            None => {
                return Err(
                    format!("there is no topic {input}; create it, or start the app once to have it created").into()
                );
            }
        };
        let retries = Topic::find(&cluster, &connection.prefix.retries(input, name))?;
        let mut metadata = OffsetMetadata::new(input, &topic.id, &former.dead_letters);
        (metadata.stream, metadata.prefix, metadata.overwrites) = (former.stream, former.prefix, former.overwrites);
        (metadata.has_envelope, metadata.routes) = (former.has_envelope, former.routes);
        metadata.writes_replies = former.writes_replies;
        (metadata.source_of, metadata.has_functions) = (former.source_of, former.has_functions);
        (metadata.kind, metadata.state) = (former.kind, is_stateful.then(StateMetadata::default));
        if discards_state && former.kind == InputKind::Repartition {
            metadata.input_id.clear();
        }
        // Replays are not part of the input's history, and are never repeated by moving in it.
        let for_retries = if target == Target::Stored { target } else { Target::Current };
        let of_input = metadata.source_of.is_none().then_some((topic, target));
        for (topic, target) in of_input.into_iter().chain(retries.map(|retries| (retries, for_retries))) {
            moves.extend(moves_in(&cluster, &group, &topic, target, &metadata)?);
        }
    }
    let is_deleted = |it: &Move| discards_state && it.from.topic == repartition_topic(name);
    let is_rebuilt = discards_state && target == Target::Earliest;
    let mut warnings = Vec::from_iter(is_rebuilt.then(|| what_is_gone(&group, &moves)).flatten());
    if !is_dry_run {
        if discards_state {
            discard_state(&cluster, &group)?;
        }
        let kept = moves.iter().filter(|it| !is_deleted(it));
        commit(connection, name, kept.map(|it| (&*it.from.topic, it.from.partition, it.to, Some(&it.metadata))))?;
        // An app that has run under a release with no journal gets one at its next start.
        if group.contents.end > 0 {
            group.journal.write(moves.iter().map(|it| it.for_journal(&group, is_deleted(it), discards_state)))?;
            // A record that was skipped gets another try if it is read again.
            let held =
                group.contents.held_by(name).filter(|(topic, ..)| moves.iter().any(|it| it.from.topic == *topic));
            group.journal.write(held.map(|(topic, number, _)| JournalEntry::held(name, topic, number, None)))?;
        }
        let goes_back = matches!(target, Target::Earliest | Target::Time(_));
        if discards_state || goes_back {
            warnings.extend(mark_dead_letters(&DeadLetters { cluster, group }, &moves, goes_back, discards_state)?);
        }
    }
    let partitions = moves.into_iter().filter(|it| !is_deleted(it)).map(|it| (it.from, it.to)).collect();
    Ok(Moved { partitions, warnings })
}

/// Says why state that is worked out again will lack records that the old state had.
fn what_is_gone(group: &Group, moves: &[Move]) -> Option<String> {
    let is_stream = |kind: InputKind| matches!(kind, InputKind::Main | InputKind::Stream);
    let former = group.inputs.iter().find(|(input, metadata)| is_stream(metadata.kind) && group.has_left(input));
    let cut = moves.iter().find(|it| it.is_of_input() && is_stream(it.metadata.kind) && it.from.first > 0);
    let missing = match (former, cut) {
        (Some((input, _)), _) => format!("those that it read from {input} before the stream was edited"),
        (None, cut) => format!("those that Kafka has deleted from {}", cut?.from.topic),
    };
    Some(format!("the new state counts only the records that the app can read again, and so not {missing}"))
}

/// Keeps a replay from counting a record that the app is now going to read again, or from correcting state that is gone.
fn mark_dead_letters(
    letters: &DeadLetters,
    moves: &[Move],
    goes_back: bool,
    discards_state: bool,
) -> Result<Option<String>, Failure> {
    let inputs = moves.iter().filter(|it| it.is_of_input() && it.metadata.kind != InputKind::Repartition);
    let starts: BTreeMap<_, _> = inputs.map(|it| ((&*it.from.topic, it.from.partition), it.to)).collect();
    let is_outdated = |origin: &Position, kind: &DeadLetterKind| match starts.get(&(&*origin.topic, origin.partition)) {
        _ if discards_state && matches!(kind, DeadLetterKind::Late { .. }) => true,
        Some(start) if *kind != DeadLetterKind::Result => origin.offset >= *start,
        // A result, or a record that failed after a replay or a repartition, does not say where in the input it began.
        _ => goes_back,
    };
    let (count, name) = (letters.mark_before_reset(is_outdated)?, &letters.group.name);
    Ok((count > 0).then(|| {
        format!(
            "a replay will now leave the dead letters whose records the app may read again, or whose windows are \
             gone: {count}. Once it has caught up, see them with `leat dlq list {name} --before-reset`, and discard \
             those that it has counted"
        )
    }))
}

/// Gives up what an app would leave behind in an edit: the records that it has not read, and its state. Returns the
/// topics that this holds for. Those that it still reads count only while it is stopped, and until it next starts.
pub fn discard(connection: &Connection, name: &str) -> Result<Vec<String>, Failure> {
    let cluster = super::connect(connection)?;
    let (Group { journal, .. }, is_running) = (Group::read(&cluster, name)?, cluster.has_reader(name, |_| true)?);
    loop {
        let (mut wiring, mut topics) = (journal.read()?.wiring.clone(), Vec::new());
        for reading in wiring.readings.iter_mut().filter(|it| it.group == name && it.next_reader.is_none()) {
            if reading.is_closed && !reading.is_discarded || !reading.is_closed && !is_running {
                reading.is_discarded = true;
                topics.push(reading.topic.clone());
            }
        }
        if topics.is_empty() {
            return Err(if is_running {
                has_members(name)
            } else {
                format!("no edit has left anything of {name} behind").into()
            });
        } else if journal.propose(wiring)? {
            return Ok(topics);
        }
    }
}

struct Move {
    from: PartitionStatus,
    to: i64,
    topic_id: String,
    metadata: OffsetMetadata,
}

impl Move {
    /// Otherwise it is of the input's retry topic.
    fn is_of_input(&self) -> bool {
        self.from.topic == self.metadata.input
    }

    /// So that the move outlasts the group's offsets, and wins over a start that a handover has set.
    fn for_journal(&self, group: &Group, is_topic_deleted: bool, discards_state: bool) -> JournalEntry {
        let (PartitionStatus { topic, partition, .. }, contents) = (&self.from, &group.contents);
        let before = contents.progress(&group.name, topic, *partition);
        let to = if is_topic_deleted { 0 } else { self.to };
        let progress = ProgressEntry {
            epoch: contents.wiring.epoch,
            tenure: contents.end,
            topic_id: if is_topic_deleted { String::new() } else { self.topic_id.clone() },
            offset: to,
            // Until the sink has run, only its database knows where it is to go on.
            activity: if self.metadata.reset == Some(Reset::Stored) { Activity::Resting } else { Activity::Stopped },
            metadata: self.metadata.clone(),
            fingerprint: before.and_then(|before| before.fingerprint.clone()).filter(|_| !discards_state),
            sink: before.and_then(|before| before.sink.clone()),
            unread: ProgressEntry::unread_after(before, &self.topic_id, (self.from.offset.unwrap_or(0), to)),
            follows_crash: before.is_some_and(ProgressEntry::may_have_aborted),
        };
        JournalEntry::progress(&group.name, topic, *partition, &progress)
    }
}

fn moves_in(
    cluster: &Cluster,
    group: &Group,
    topic: &Topic,
    target: Target,
    metadata: &OffsetMetadata,
) -> Result<Vec<Move>, Failure> {
    let statuses = standings_in(cluster, group, topic)?;
    let offsets = match target {
        Target::Earliest => statuses.iter().map(|status| status.first).collect(),
        Target::Latest => statuses.iter().map(|status| status.end).collect(),
        Target::Time(ms) => cluster.list_offsets(&topic.name, &topic.numbers(), OffsetSpec::Timestamp(ms))?,
        Target::Stored | Target::Current => {
            statuses.iter().map(|status| status.offset.unwrap_or(0).max(status.first)).collect()
        }
    };
    let mut metadata = metadata.clone();
    metadata.reset = Some(match target {
        Target::Stored => Reset::Stored,
        Target::Current => Reset::Current,
        _ => Reset::Moved,
    });
    let to_move = |(from, to)| Move { from, to, topic_id: topic.id.to_string(), metadata: metadata.clone() };
    Ok(statuses.into_iter().zip(offsets).map(to_move).collect())
}

/// If the command ends between this and its commit, the app finds its changelog gone, and asks for another reset.
fn discard_state(cluster: &Cluster, Group { name, .. }: &Group) -> Result<(), Failure> {
    if cluster.has_reader(name, |_| true)? {
        return Err(has_members(name));
    }
    cluster.delete(&changelog_topic(name))?;
    cluster.delete(&repartition_topic(name))
}

fn standings_in(cluster: &Cluster, group: &Group, topic: &Topic) -> Result<Vec<PartitionStatus>, Failure> {
    let (name, numbers) = (&*topic.name, topic.numbers());
    let (firsts, ends) = (
        cluster.list_offsets(name, &numbers, OffsetSpec::Earliest)?,
        cluster.list_offsets(name, &numbers, OffsetSpec::Latest)?,
    );
    let status = |((partition, first), end): ((i32, i64), i64)| {
        let offset = group.offset(topic, partition);
        PartitionStatus {
            topic: name.to_owned(),
            partition,
            offset,
            first,
            end,
            lag: (end - offset.unwrap_or(first)).max(0),
        }
    };
    Ok(numbers.into_iter().zip(firsts).zip(ends).map(status).collect())
}

/// Kafka takes offsets from a consumer outside the group only while the group has no members.
pub(super) fn commit<'a>(
    connection: &Connection,
    group: &str,
    entries: impl IntoIterator<Item = (&'a str, i32, i64, Option<&'a OffsetMetadata>)>,
) -> Result<(), Failure> {
    let consumer = StandaloneConsumer::of_group(connection, group)?;
    let entries =
        entries.into_iter().map(|(topic, number, offset, it)| (topic, number, offset, it.map(OffsetMetadata::to_json)));
    let committed = offset_list(entries).and_then(|offsets| consumer.commit(&offsets, CommitMode::Sync));
    committed.map_err(|error| match error.rdkafka_error_code() {
        Some(Code::UnknownMemberId | Code::RebalanceInProgress | Code::IllegalGeneration) => has_members(group),
        _ => Failure::Pause(format!("cannot move the group {group}: {error}")),
    })
}

pub(super) fn has_members(group: &str) -> Failure {
    Failure::Stop(format!(
        "the group {group} has members; stop every instance of the app first (a killed one counts for 6 s)"
    ))
}
