//! Where a group stands, and moving it.

use leat_core::topic;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use serde::Serialize;

use super::Group;
use crate::cluster::{Cluster, Mark};
use crate::connection::Connection;
use crate::group::{Bookmark, Reset, offset_list};
use crate::outsider::Outsider;
use crate::topics::Topic;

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
pub fn reset(
    connection: &Connection,
    name: &str,
    target: Target,
    is_dry_run: bool,
) -> Result<Vec<(Standing, i64)>, String> {
    let cluster = super::connect(connection)?;
    let group = Group::of_leat(&cluster, name)?;
    let mut moves = Vec::new();
    for (input, former) in &group.inputs {
        let missing = || format!("there is no topic {input}; create it, or start the app once to have it created");
        let topic = Topic::find(&cluster, input)?.ok_or_else(missing)?;
        let retries = Topic::find(&cluster, &topic::retries(input, name))?;
        let bookmark = Bookmark::new(input, &topic.id, &former.dead_letters);
        // Replays are not part of the input's history, and are never repeated by moving in it.
        let for_retries = if target == Target::Stored { target } else { Target::Current };
        for (topic, target) in [(topic, target)].into_iter().chain(retries.map(|retries| (retries, for_retries))) {
            let standings = standings_in(&cluster, &group, &topic)?;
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
            moves.extend(
                standings.into_iter().zip(offsets).map(|(standing, offset)| (standing, offset, bookmark.clone())),
            );
        }
    }
    if !is_dry_run {
        let entries = moves.iter().map(|(at, offset, bookmark)| (&*at.topic, at.partition, *offset, Some(bookmark)));
        commit(connection, name, entries)?;
    }
    Ok(moves.into_iter().map(|(standing, offset, _)| (standing, offset)).collect())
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
