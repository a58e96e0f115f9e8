//! Which dead letters are still waiting.
//!
//! A topic cannot give up a single record, so `settled.<group>` holds a marker for each letter that is dealt with.

use std::collections::HashSet;

use bytes::Bytes;
use leat_core::{DeadLetter, Position, topic};

use crate::cluster::Cluster;
use crate::dead_letter;
use crate::failure::Failure;
use crate::scan::Scan;
use crate::topics::Topic;

/// What a broker with no topic ids reports. Release 0.1.0 made markers of it.
const ZERO_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";

pub struct Unsettled {
    pub letter: DeadLetter,
    pub failed_at: Option<i64>,
    /// The key that settles it.
    pub marker: Bytes,
}

/// Visits a group's letters in these topics that are neither replayed nor discarded, oldest first within each
/// partition, for as long as `visit` returns true.
pub fn waiting<'a, E: From<Failure>>(
    cluster: &Cluster,
    group: &str,
    topics: impl IntoIterator<Item = &'a str>,
    mut visit: impl FnMut(Unsettled) -> Result<bool, E>,
) -> Result<(), E> {
    let (mut scan, mut settled) = (Scan::to_ends(cluster)?, HashSet::new());
    if let Some(markers) = Topic::find(cluster, &topic::settled(group))? {
        scan.whole(cluster, &markers, |_, marker| {
            settled.extend(marker.key.as_deref().map(Bytes::copy_from_slice));
            Ok::<_, E>(true)
        })?;
    }
    for name in topics {
        let Some(topic) = Topic::find(cluster, name)? else { continue };
        let goes_on = scan.whole(cluster, &topic, |position, record| {
            // A marker may be from before the broker had topic ids.
            let is_settled = [&topic.id, name, ZERO_ID].iter().any(|of| settled.contains(&marker(of, &position)));
            match dead_letter::unwrap(&record, group).map_err(Failure::Stop)?.filter(|_| !is_settled) {
                Some(letter) => {
                    let marker = marker(topic::id_or_name(&topic.id, name), &position);
                    visit(Unsettled { letter, failed_at: record.timestamp, marker })
                }
                None => Ok(true),
            }
        })?;
        if !goes_on {
            break;
        }
    }
    Ok(())
}

fn marker(topic: &str, position: &Position) -> Bytes {
    format!("{topic}:{}:{}", position.partition, position.offset).into()
}
