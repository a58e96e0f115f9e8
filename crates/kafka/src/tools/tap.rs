//! Live records of a topic.

use leat_core::{Position, Record};

use crate::client::cluster::OffsetSpec;
use crate::client::connection::Connection;
use crate::failure::Failure;
use crate::scan::Scan;
use crate::topics::Topic;

pub struct Tap(Scan);

impl Tap {
    /// Starts so many offsets before the end of each partition, or at its beginning if it is shorter.
    /// Every record that is committed after this returns will be seen.
    pub fn open(connection: &Connection, topic: &str, back: i64) -> Result<Self, Failure> {
        let cluster = super::connect(connection)?;
        let missing = || format!("there is no topic {topic}; `leat check` shows the topics of a stream");
        let numbers = Topic::find(&cluster, topic)?.ok_or_else(missing)?.numbers();
        let (firsts, ends) = (
            cluster.list_offsets(topic, &numbers, OffsetSpec::Earliest)?,
            cluster.list_offsets(topic, &numbers, OffsetSpec::Latest)?,
        );
        let starts = firsts.into_iter().zip(ends).map(|(first, end)| first.max(end - back));
        let mut scan = Scan::new(&cluster)?;
        scan.start(topic, numbers.into_iter().zip(starts))?;
        Ok(Self(scan))
    }

    /// Waits for the next record.
    pub fn read(&mut self) -> Result<(Position, Record), Failure> {
        loop {
            if let Some(read) = self.poll()? {
                return Ok(read);
            }
        }
    }

    /// Waits only for a moment.
    pub fn poll(&mut self) -> Result<Option<(Position, Record)>, Failure> {
        self.0.next()
    }
}
