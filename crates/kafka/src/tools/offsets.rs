//! Where a group stands, and moving it.

use leat_core::app::{changelog_topic, repartition_topic};
use leat_core::topic;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use serde::Serialize;

use super::Group;
use crate::cluster::{Cluster, Mark};
use crate::connection::Connection;
use crate::group::{Bookmark, Reset, StateMark, offset_list};
use crate::outsider::Outsider;
use crate::topics::{Side, Topic};

#[derive(Debug, Serialize)]
pub struct Standing {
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

pub fn show(connection: &Connection, name: &str) -> Result<Vec<Standing>, String> {
    let cluster = super::connect(connection)?;
    let group = Group::read(&cluster, name)?;
    let names = group.offsets.keys().map(|(topic, _)| topic).chain(group.inputs.keys());
    let mut standings = Vec::new();
    for name in names.collect::<std::collections::BTreeSet<_>>() {
        if let Some(topic) = Topic::find(&cluster, name)? {
            standings.extend(standings_in(&cluster, &group, &topic)?);
        }
    }
    Ok(standings)
}

/// Returns each partition as it stood, with its new offset. The app must be stopped.
///
/// State stands for the records before the offsets, so moving those discards it, and a table is then read anew.
pub fn reset(
    connection: &Connection,
    name: &str,
    target: Target,
    is_dry_run: bool,
) -> Result<Vec<(Standing, i64)>, String> {
    let cluster = super::connect(connection)?;
    let group = Group::of_leat(&cluster, name)?;
    let is_stateful = group.inputs.values().any(|bookmark| bookmark.state.is_some());
    let discards_state = is_stateful && !matches!(target, Target::Stored | Target::Current);
    let mut moves = Vec::new();
    for (input, former) in &group.inputs {
        let target = if discards_state && former.side == Side::Table { Target::Earliest } else { target };
        let topic = match Topic::find(&cluster, input)? {
            Some(topic) => topic,
            None if !former.side.is_main() => continue,
            None => {
                return Err(format!("there is no topic {input}; create it, or start the app once to have it created"));
            }
        };
        let retries = Topic::find(&cluster, &topic::retries(input, name))?;
        let mut bookmark = Bookmark::new(input, &topic.id, &former.dead_letters);
        (bookmark.side, bookmark.state) = (former.side, is_stateful.then(StateMark::default));
        if discards_state && former.side == Side::Rekeyed {
            bookmark.input_id.clear();
        }
        // Replays are not part of the input's history, and are never repeated by moving in it.
        let for_retries = if target == Target::Stored { target } else { Target::Current };
        for (topic, target) in [(topic, target)].into_iter().chain(retries.map(|retries| (retries, for_retries))) {
            moves.extend(moves_in(&cluster, &group, &topic, target, &bookmark)?);
        }
    }
    moves.retain(|(standing, ..)| !discards_state || standing.topic != repartition_topic(name));
    if !is_dry_run {
        if discards_state {
            discard_state(&cluster, name, &group)?;
        }
        let entries =
            moves.iter().map(|(standing, to, bookmark)| (&*standing.topic, standing.partition, *to, Some(bookmark)));
        commit(connection, name, entries)?;
    }
    Ok(moves.into_iter().map(|(standing, offset, _)| (standing, offset)).collect())
}

fn moves_in(
    cluster: &Cluster,
    group: &Group,
    topic: &Topic,
    target: Target,
    bookmark: &Bookmark,
) -> Result<Vec<(Standing, i64, Bookmark)>, String> {
    let standings = standings_in(cluster, group, topic)?;
    let offsets = match target {
        Target::Earliest => standings.iter().map(|standing| standing.first).collect(),
        Target::Latest => standings.iter().map(|standing| standing.end).collect(),
        Target::Time(ms) => cluster.locate(&topic.name, &topic.numbers(), Mark::Time(ms))?,
        Target::Stored | Target::Current => {
            standings.iter().map(|standing| standing.offset.unwrap_or(0).max(standing.first)).collect()
        }
    };
    let mut bookmark = bookmark.clone();
    bookmark.reset = Some(match target {
        Target::Stored => Reset::Stored,
        Target::Current => Reset::Current,
        _ => Reset::Moved,
    });
    Ok(standings.into_iter().zip(offsets).map(|(standing, offset)| (standing, offset, bookmark.clone())).collect())
}

/// If the command ends between this and its commit, the app finds its changelog gone, and asks for another reset.
fn discard_state(cluster: &Cluster, name: &str, group: &Group) -> Result<(), String> {
    // Committing an offset as it stands shows that the app is stopped.
    if let Some(((topic, number), committed)) = group.offsets.first_key_value() {
        let bookmark = Bookmark::of(committed)?;
        commit(&cluster.connection, name, [(&**topic, *number, committed.offset, bookmark.as_ref())])?;
    }
    cluster.delete(&changelog_topic(name))?;
    Ok(cluster.delete(&repartition_topic(name))?)
}

fn standings_in(cluster: &Cluster, group: &Group, topic: &Topic) -> Result<Vec<Standing>, String> {
    let (name, numbers) = (&*topic.name, topic.numbers());
    let (firsts, ends) = (cluster.locate(name, &numbers, Mark::Beginning)?, cluster.locate(name, &numbers, Mark::End)?);
    let standing = |((partition, first), end): ((i32, i64), i64)| {
        let offset = group.offsets.get(&(name.to_owned(), partition)).map(|committed| committed.offset);
        Standing { topic: name.to_owned(), partition, offset, first, end, lag: (end - offset.unwrap_or(first)).max(0) }
    };
    Ok(numbers.into_iter().zip(firsts).zip(ends).map(standing).collect())
}

/// Kafka takes offsets from a consumer outside the group only while the group has no members.
pub(super) fn commit<'a>(
    connection: &Connection,
    group: &str,
    entries: impl IntoIterator<Item = (&'a str, i32, i64, Option<&'a Bookmark>)>,
) -> Result<(), String> {
    let consumer = Outsider::of_group(connection, group)?;
    let committed = offset_list(entries).and_then(|offsets| consumer.commit(&offsets, CommitMode::Sync));
    committed.map_err(|error| match error.rdkafka_error_code() {
        Some(Code::UnknownMemberId | Code::RebalanceInProgress | Code::IllegalGeneration) => {
            format!("the group {group} has members; stop every instance of the app first (a killed one counts for 6 s)")
        }
        _ => format!("cannot move the group {group}: {error}"),
    })
}
