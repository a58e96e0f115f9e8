//! Live records of a topic.

use leat_core::{Position, Record};

use crate::cluster::Mark;
use crate::connection::Connection;
use crate::scan::Scan;
use crate::topics::Topic;

pub struct Tap(Scan);

impl Tap {
    /// Every record that is committed after this returns will be seen.
    pub fn open(connection: &Connection, topic: &str, from_beginning: bool) -> Result<Self, String> {
        let cluster = super::connect(connection)?;
        let missing = || format!("there is no topic {topic}; `leat check` shows the topics of a stream");
        let numbers = Topic::find(&cluster, topic)?.ok_or_else(missing)?.numbers();
        let starts = cluster.locate(topic, &numbers, if from_beginning { Mark::Beginning } else { Mark::End })?;
        let mut scan = Scan::new(&cluster)?;
        scan.start(topic, numbers.into_iter().zip(starts))?;
        Ok(Self(scan))
    }

    /// Waits for the next record.
    pub fn read(&mut self) -> Result<(Position, Record), String> {
        loop {
            if let Some(read) = self.0.next()? {
                return Ok(read);
            }
        }
    }
}
