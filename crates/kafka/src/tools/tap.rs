//! The records of a topic, as they are committed or from some time on.

use std::sync::Arc;

use leat_core::{Position, Record};

use crate::client::cluster::{Cluster, OffsetSpec};
use crate::client::connection::Connection;
use crate::failure::Failure;
use crate::scan::Scan;
use crate::stream::fused_topics;
use crate::topics::Topic;

/// Where a tap begins in each partition.
#[derive(Clone, Copy)]
pub enum Beginning {
    /// So many offsets before the end, or at the first record if there are fewer.
    Back(i64),
    /// At the first record with this timestamp or a later one.
    Since(i64),
}

pub struct Tap {
    cluster: Arc<Cluster>,
    topic: Topic,
    scan: Scan,
    /// By partition: from where it begins to where the topic ended when it was opened.
    ranges: Vec<(i32, std::ops::Range<i64>)>,
    /// Why no new records will come, if that is known.
    pub silence: Option<String>,
}

impl Tap {
    /// Every record that is committed after this returns will be seen.
    pub fn open(connection: &Connection, name: &str, beginning: Beginning) -> Result<Self, Failure> {
        let cluster = super::connect(connection)?;
        let silence = fused_topics::why_silent(&cluster, name);
        let missing = || format!("there is no topic {name}; `leat check` shows the topics of a stream");
        let topic = Topic::find(&cluster, name)?.ok_or_else(|| silence.clone().unwrap_or_else(missing))?;
        let offsets = |spec| cluster.list_offsets(name, &topic.numbers(), spec);
        let (earliest, back) = match beginning {
            Beginning::Back(back) => (offsets(OffsetSpec::Earliest)?, back),
            Beginning::Since(ms) => (offsets(OffsetSpec::Timestamp(ms))?, i64::MAX),
        };
        let ranges =
            earliest.into_iter().zip(offsets(OffsetSpec::Latest)?).map(|(first, end)| first.max(end - back)..end);
        let (ranges, mut scan) = (Vec::from_iter((0..).zip(ranges)), Scan::new(&cluster)?);
        scan.start(name, ranges.iter().map(|(number, range)| (*number, range.start)))?;
        Ok(Self { cluster, topic, scan, ranges, silence })
    }

    /// Waits only for a moment.
    pub fn poll(&mut self) -> Result<Option<(Position, Record)>, Failure> {
        self.scan.next()
    }

    /// Visits each record as it comes, for as long as `visit` gives true.
    pub fn follow(mut self, mut visit: impl FnMut(Position, Record) -> Result<bool, Failure>) -> Result<(), Failure> {
        while self.poll()?.map_or(Ok(true), |(position, record)| visit(position, record))? {}
        Ok(())
    }

    /// The same, up to where the topic ended when the tap was opened.
    pub fn read_to_end(self, visit: impl FnMut(Position, Record) -> Result<bool, Failure>) -> Result<(), Failure> {
        let Self { cluster, topic, ranges, scan, .. } = self;
        drop(scan);
        Scan::to_ends(&cluster)?.what_is_kept(&cluster, &topic.name, ranges, visit).map(drop)
    }
}
