//! An app that is asked to stop first takes what its input holds, if that is little. When a stream is stopped from its
//! source on, no records are then left between two apps, where they would hold up an edit.

use std::time::{Duration, Instant};

use leat_runtime::lifecycle;

use crate::client::cluster::OffsetSpec;
use crate::failure::Failure;
use crate::group::OwnedPartitions;
use crate::runner::Worker;
use leat_core::app::InputKind;

const LONGEST: Duration = Duration::from_secs(3);
/// How long an app outlives the one before it, where nothing stops them in order.
const STAGGER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub enum Drain {
    #[default]
    NotAsked,
    /// It works on as usual until then, in case the apps before it are stopping too.
    Delayed(Instant),
    /// `ends` has an offset for each partition.
    UnderWay {
        ends: Vec<i64>,
        until: Instant,
        is_last_round: bool,
    },
    Finished,
    GivenUp,
}

impl Drain {
    pub fn has_finished(&self) -> bool {
        matches!(self, Self::Finished)
    }

    pub fn is_under_way(&self) -> bool {
        matches!(self, Self::UnderWay { .. })
    }

    /// Call it, once the app is asked to stop, until it returns true.
    pub fn is_over(&mut self, worker: &Worker, partitions: &OwnedPartitions) -> bool {
        // If Kafka does not say where the topics end, the journal will not say that the app has drained.
        let measure = |until, is_last_round| {
            ends(worker, partitions).map_or(Self::GivenUp, |ends| Self::UnderWay { ends, until, is_last_round })
        };
        loop {
            *self = match self {
                Self::NotAsked => Self::Delayed(Instant::now() + delay(worker)),
                Self::Delayed(until) if Instant::now() < *until => return false,
                Self::Delayed(_) => {
                    let repartitions = partitions.iter().any(|owned| owned.metadata.kind == InputKind::Repartition);
                    measure(Instant::now() + LONGEST.min(worker.settings.drain_timeout / 4), !repartitions)
                }
                Self::UnderWay { ends, until, is_last_round } => {
                    if partitions.iter().zip(&*ends).all(|(owned, end)| owned.offsets.done() >= *end) {
                        // What it has just taken from its input is now in its repartition topic.
                        if *is_last_round { Self::Finished } else { measure(*until, true) }
                    } else if Instant::now() > *until {
                        Self::GivenUp
                    } else {
                        return false;
                    }
                }
                Self::Finished | Self::GivenUp => return true,
            };
        }
    }
}

/// Helm deletes all the apps that an edit removes at the same moment, so one could stop before the last records of the
/// one before it have come. Each therefore waits by its place in the stream. `leat run` and the server stop them in
/// order.
fn delay(worker: &Worker) -> Duration {
    let listed =
        worker.binding.stream_apps.iter().flat_map(|listed| &listed.apps).filter(|_| !lifecycle::is_supervised());
    let before = listed.filter(|other| !other.is_source()).position(|other| other.is_same_as(&worker.binding.place));
    (STAGGER * before.unwrap_or(0) as u32).min(worker.settings.drain_timeout / 2)
}

fn ends(worker: &Worker, partitions: &OwnedPartitions) -> Result<Vec<i64>, Failure> {
    let mut ends = Vec::new();
    for of_topic in partitions.by_topic() {
        let numbers: Vec<_> = of_topic.iter().map(|owned| owned.partition.number).collect();
        ends.extend(worker.cluster.list_offsets(&of_topic[0].partition.topic, &numbers, OffsetSpec::Latest)?);
    }
    Ok(ends)
}
