//! What operators do to topics and groups: `leat tap`, `leat dlq`, `leat offsets` and `leat server`.

pub mod dlq;
pub mod offsets;
pub mod survey;
pub mod tap;

use std::collections::BTreeMap;

use tokio_util::sync::CancellationToken;

use crate::cluster::{Cluster, Offsets};
use crate::connection::Connection;
use crate::group::Bookmark;

fn connect(connection: &Connection) -> Result<Cluster, String> {
    Ok(Cluster::new(connection.clone(), "", CancellationToken::new())?)
}

/// An app, as far as its group's offsets tell of it.
struct Group {
    offsets: Offsets,
    /// One for each input, by its name.
    inputs: BTreeMap<String, Bookmark>,
}

impl Group {
    fn read(cluster: &Cluster, name: &str) -> Result<Self, String> {
        let offsets = cluster.all_offsets(name)?;
        if offsets.is_empty() {
            return Err(format!(
                "the group {name} has no offsets. An app's group is <stream>.<label>, as `leat check` shows, and has \
                 offsets once the app has run; Kafka forgets them a week after it stops"
            ));
        }
        let mut inputs = BTreeMap::new();
        for committed in offsets.values() {
            inputs.extend(Bookmark::of(committed)?.map(|bookmark| (bookmark.input.clone(), bookmark)));
        }
        Ok(Self { offsets, inputs })
    }

    fn of_leat(cluster: &Cluster, name: &str) -> Result<Self, String> {
        let group = Some(Self::read(cluster, name)?).filter(|group| !group.inputs.is_empty());
        group.ok_or_else(|| format!("the group {name} is not a Leat app's; an app's group is <stream>.<label>"))
    }
}
