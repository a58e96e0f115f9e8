//! How far a group has come in one partition, kept in the journal because Kafka lets a group's offsets expire.

use std::ops::Range;

use leat_core::app::Destination;
use leat_core::topic;
use serde::{Deserialize, Serialize};

use crate::group::OffsetMetadata;

/// How many of a sink's former databases are remembered.
const MOST_FORMER_DATABASES: usize = 16;
const MOST_UNREAD_RANGES: usize = 16;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct ProgressEntry {
    /// The wiring's epoch when the tenure began.
    pub epoch: u64,
    /// The journal's end when the tenure began. A frozen owner that wakes and writes has a lower one than its
    /// successor, and is ignored.
    pub tenure: i64,
    pub topic_id: String,
    pub offset: i64,
    pub activity: Activity,
    #[serde(rename = "bookmark")]
    pub metadata: OffsetMetadata,
    /// A digest of the options that give a stateful app's state its meaning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sink: Option<SinkProgress>,
    /// The offsets before `offset` that the group has not read, as it began after them or was moved past them.
    /// `leat trace` would otherwise take their records for filtered or written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<Range<i64>>,
    /// A reset has written this entry, over that of an owner which did not stop cleanly.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_crash: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Activity {
    /// The group may have gone past the offset.
    Moving,
    /// The group is at the offset. Its owner is at work, or was killed, and writes `Moving` before it commits more.
    Resting,
    /// Its owner committed all that it had done, and let go.
    Stopped,
    /// As `Stopped`, and it had taken all that the partition held when it was asked to stop.
    Drained,
}

/// Where a sink that stores offsets writes this partition's records, and where it wrote earlier ones.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct SinkProgress {
    pub destination: Destination,
    /// The first offset that went there.
    pub from: i64,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former: Vec<FormerDatabase>,
}

/// The offsets `from..to` were written to this database.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct FormerDatabase {
    pub database: String,
    pub from: i64,
    pub to: i64,
    /// In milliseconds since the epoch.
    pub left_at: i64,
}

impl ProgressEntry {
    /// What is [unread](Self::unread) once the group is moved from one offset to another, forward or back.
    pub fn unread_after(before: Option<&Self>, topic_id: &str, (from, to): (i64, i64)) -> Vec<Range<i64>> {
        let known = before.filter(|before| !topic::was_made_again(&before.topic_id, topic_id));
        let all = known.iter().flat_map(|known| known.unread.iter().cloned()).chain(std::iter::once(from..to));
        let mut unread: Vec<_> = all.map(|range| range.start..range.end.min(to)).filter(|it| !it.is_empty()).collect();
        unread.drain(..unread.len().saturating_sub(MOST_UNREAD_RANGES));
        unread
    }

    pub fn has_stopped(&self) -> bool {
        matches!(self.activity, Activity::Stopped | Activity::Drained)
    }

    /// Whether the last transaction of the last owner may have been aborted.
    pub fn may_have_aborted(&self) -> bool {
        self.follows_crash || !self.has_stopped()
    }

    /// Whether the group may be past this offset, with no database to say how far.
    pub fn is_known_only_to_kafka(&self) -> bool {
        self.activity == Activity::Moving && self.sink.is_none()
    }

    /// The database that may hold more than the group's offset says, because the sink did not stop cleanly.
    pub fn unconfirmed_database(&self) -> Option<&str> {
        self.sink.as_ref().filter(|_| !self.has_stopped()).map(|sink| &*sink.destination.database)
    }
}

impl SinkProgress {
    /// The sink goes on at `offset`, in `destination`.
    pub fn continued(before: Option<ProgressEntry>, destination: Destination, offset: i64, now_ms: i64) -> Self {
        // After an edit, `offset` may be well past where the sink stopped: other apps have taken the records between.
        let to = before.as_ref().filter(|it| it.has_stopped()).map_or(offset, |it| it.offset.min(offset));
        let before = before.and_then(|progress| progress.sink);
        let Some(Self { destination: Destination { database, .. }, from, mut former }) = before else {
            return Self { destination, from: offset, former: Vec::new() };
        };
        if database == destination.database {
            return Self { destination, from: from.min(offset), former };
        }
        former.push(FormerDatabase { database, from, to, left_at: now_ms });
        former.drain(..former.len().saturating_sub(MOST_FORMER_DATABASES));
        Self { destination, from: offset, former }
    }

    /// For people: which of this partition's records are in a database that the sink has left since then.
    pub fn moves_since<'a>(&'a self, ms: i64, topic: &'a str, number: i32) -> impl Iterator<Item = String> + 'a {
        self.former.iter().filter(move |former| former.left_at >= ms && former.from < former.to).map(move |former| {
            format!(
                "the records at offsets {} to {} of {topic}[{number}] are in {}; later ones go to {}",
                former.from,
                former.to - 1,
                former.database,
                self.destination.database
            )
        })
    }

    /// The offset at which the sink last left a database for another.
    pub fn left(&self, database: &str) -> Option<i64> {
        self.former.iter().rfind(|former| former.database == database).map(|former| former.to)
    }
}
