//! Which dead letters are still waiting.
//!
//! A topic cannot give up a single record, so `settled.<group>` holds a marker for each letter that is dealt with.
//! Those letters never expire, and an edit holds records up while it looks through them. So each partition also has a
//! marker that says where the search can begin.
//!
//! A reset that has the app read a letter's record again leaves a marker too, under another key. That does not settle
//! the letter, which may yet be the only copy: retention, or a further reset, can keep the app from reading the record.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use leat_core::{DeadLetter, Position, Record, topic};
use serde::{Deserialize, Serialize};

use crate::cluster::{Cluster, Mark};
use crate::dead_letter::{self, Kind};
use crate::failure::Failure;
use crate::scan::Scan;
use crate::topics::Topic;

const VERSION: u32 = 1;
/// What a broker with no topic ids reports. Release 0.1.0 made markers of it.
const ZERO_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";

pub struct Unsettled {
    pub letter: DeadLetter,
    pub kind: Kind,
    pub failed_at: Option<i64>,
    /// The key that settles it.
    pub marker: Bytes,
    /// Whether it has a [`reset_marker`].
    pub is_before_reset: bool,
}

/// What a visitor has done with a letter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visit {
    /// It has written the letter's marker, or will before it writes those that [`waiting`] returns.
    Settled,
    Left,
    /// It has left the letter, and wants no more.
    Enough,
}

/// The value of a partition's marker: none of the group's letters before this offset is waiting.
#[derive(Deserialize, Serialize)]
struct AllBefore {
    leat: u32,
    settled_before: i64,
}

/// Visits a group's letters in these topics that are neither replayed nor discarded, oldest first within each
/// partition. Returns the markers of the partitions in which a later call could begin further on.
pub fn waiting<'a, E: From<Failure>>(
    cluster: &Cluster,
    group: &str,
    topics: impl IntoIterator<Item = &'a str>,
    mut visit: impl FnMut(Unsettled) -> Result<Visit, E>,
) -> Result<Vec<Record>, E> {
    let (mut scan, mut settled, mut starts) = (Scan::to_ends(cluster)?, HashSet::new(), HashMap::new());
    if let Some(markers) = Topic::find(cluster, &topic::settled(group))? {
        scan.whole(cluster, &markers, |_, marker| {
            let key = Bytes::copy_from_slice(marker.key.as_deref().unwrap_or_default());
            match serde_json::from_slice(marker.value.as_deref().unwrap_or_default()) {
                Ok(AllBefore { leat: VERSION, settled_before }) => _ = starts.insert(key, settled_before),
                _ => _ = settled.insert(key),
            }
            Ok::<_, E>(true)
        })?;
    }
    let mut advanced = Vec::new();
    for name in topics {
        let Some(topic) = Topic::find(cluster, name)? else { continue };
        let numbers = topic.numbers();
        let (firsts, ends) =
            (cluster.locate(name, &numbers, Mark::Beginning)?, cluster.locate(name, &numbers, Mark::End)?);
        for ((number, first), end) in numbers.into_iter().zip(firsts).zip(ends) {
            let key = Bytes::from(format!("{}:{number}", topic.id));
            let (start, mut first_left) = (starts.get(&key).map_or(first, |start| first.max(*start)), end);
            let goes_on = scan.part(cluster, name, number, start..end, |position, record| {
                // A marker may be from before the broker had topic ids.
                let is_settled = [&topic.id, name, ZERO_ID].iter().any(|of| settled.contains(&marker(of, &position)));
                let letter = dead_letter::unwrap(&record, group).map_err(Failure::Stop)?.filter(|_| !is_settled);
                let Some((letter, kind)) = letter else { return Ok::<_, E>(true) };
                let marker = marker(topic::id_or_name(&topic.id, name), &position);
                let is_before_reset = settled.contains(&reset_marker(&marker));
                let visit = visit(Unsettled { letter, kind, failed_at: record.timestamp, marker, is_before_reset })?;
                if visit != Visit::Settled {
                    first_left = first_left.min(position.offset);
                }
                Ok(visit != Visit::Enough)
            })?;
            // With no id, the marker would hide the letters of a later topic of the same name.
            if first_left > start && topic::is_real_id(&topic.id) {
                let value = serde_json::to_vec(&AllBefore { leat: VERSION, settled_before: first_left });
                advanced.push(Record { key: Some(key), ..Record::of(value.unwrap_or_default()) });
            }
            if !goes_on {
                return Ok(advanced);
            }
        }
    }
    Ok(advanced)
}

/// No topic's name or id has a space, so this is never the key that settles another letter.
pub fn reset_marker(marker: &[u8]) -> Bytes {
    [b"reset ", marker].concat().into()
}

fn marker(topic: &str, position: &Position) -> Bytes {
    format!("{topic}:{}:{}", position.partition, position.offset).into()
}
