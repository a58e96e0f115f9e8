//! `leat offsets skip`. The app itself makes the dead letter, so that it commits with the offset as any other does.

use std::time::{Duration, Instant};

use leat_core::Position;

use super::Group;
use crate::client::cluster::{Cluster, OffsetSpec};
use crate::client::connection::Connection;
use crate::failure::Failure;
use crate::stream::{Held, JournalEntry};
use crate::topics::Topic;

/// It covers the longest wait of an app between two tries, and a rebalance.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Narrows down which record is meant. With an offset, it need not be one that the app is waiting with.
#[derive(Default)]
pub struct Choice {
    pub topic: Option<String>,
    pub partition: Option<i32>,
    pub offset: Option<i64>,
}

/// Returns the record, and whether the app has gone past it by now.
pub fn skip(
    connection: &Connection,
    name: &str,
    choice: &Choice,
    is_dry_run: bool,
) -> Result<(Position, bool), Failure> {
    let cluster = super::connect(connection)?;
    let group = Group::of_leat(&cluster, name)?;
    let (topic, position) = choose(&cluster, &group, choice)?;
    if is_dry_run {
        return Ok((position, false));
    }
    let held = Held { topic_id: topic.id.to_string(), offset: position.offset, is_skipped: true };
    group.journal.write([JournalEntry::held(name, &topic.name, position.partition, Some(&held))])?;
    let (began, key) = (Instant::now(), (topic.name.to_string(), position.partition));
    while began.elapsed() < PATIENCE && cluster.has_reader(name, |_| true)? {
        if cluster.all_offsets(name)?.get(&key).is_some_and(|committed| committed.offset > position.offset) {
            return Ok((position, true));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok((position, false))
}

fn choose(cluster: &Cluster, group: &Group, choice: &Choice) -> Result<(Topic, Position), Failure> {
    let named: Vec<_> = match (choice.partition.zip(choice.offset), &choice.topic) {
        (Some((number, offset)), Some(topic)) => vec![(&**topic, number, offset, None)],
        (Some((number, offset)), None) => {
            group.present_inputs().map(|(topic, _)| (&**topic, number, offset, None)).collect()
        }
        (None, _) => (group.contents.held_by(&group.name))
            .filter(|(topic, number, _)| {
                choice.topic.as_ref().is_none_or(|it| it == topic) && choice.partition.is_none_or(|it| it == *number)
            })
            .map(|(topic, number, held)| (topic, number, held.offset, Some(&held.topic_id)))
            .collect(),
    };
    let mut found = Vec::new();
    for (name, partition, offset, topic_id) in named {
        let Some(topic) = Topic::find(cluster, name)?.filter(|it| topic_id.is_none_or(|id| **id == *it.id)) else {
            continue;
        };
        if let Some(next) = group.offset(&topic, partition)
            && (next..cluster.list_offsets(name, &[partition], OffsetSpec::Latest)?[0]).contains(&offset)
        {
            found.push((topic, Position { topic: name.into(), partition, offset }));
        }
    }
    let (name, several) = (&group.name, found.iter().map(|(_, it)| it.to_string()).collect::<Vec<_>>().join(", "));
    match found.pop() {
        Some(only) if found.is_empty() => Ok(only),
        Some(_) => Err(format!("that could be any of {several}; choose one with --topic or --partition").into()),
        None if choice.offset.is_some() => {
            Err(format!("{name} has no such record still to read; `leat offsets show {name}` has its offsets").into())
        }
        None => Err(format!(
            "{name} is not waiting to try a record again. If one makes it crash, name that with --partition and --offset"
        )
        .into()),
    }
}
