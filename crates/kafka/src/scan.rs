//! Reads committed records outside any group, so that no app notices.

use std::ops::Range;
use std::time::{Duration, Instant};

use leat_core::{Position, Record};
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Message, Offset};

use crate::cluster::{Cluster, Mark, is_silence};
use crate::failure::Failure;
use crate::group::offset_list;
use crate::outsider::Outsider;
use crate::topics::Topic;
use crate::unpack::Unpacker;

/// Longer than an open transaction can hide records.
const PATIENCE: Duration = Duration::from_secs(40);

pub struct Scan {
    consumer: Outsider,
    unpacker: Unpacker,
}

impl Scan {
    pub fn new(cluster: &Cluster) -> Result<Self, Failure> {
        Ok(Self { consumer: Outsider::of_group(&cluster.connection, "leat-scan")?, unpacker: Unpacker::default() })
    }

    /// Reads these partitions from these offsets, and no others.
    pub fn start(&mut self, topic: &str, from: impl IntoIterator<Item = (i32, i64)>) -> Result<(), Failure> {
        Ok(self
            .consumer
            .assign(&offset_list(from.into_iter().map(|(number, offset)| (topic, number, offset, None)))?)?)
    }

    pub fn next(&mut self) -> Result<Option<(Position, Record)>, Failure> {
        self.next_within(Duration::from_millis(20))
    }

    pub fn next_within(&mut self, wait: Duration) -> Result<Option<(Position, Record)>, Failure> {
        match self.consumer.poll(wait) {
            None => Ok(None),
            Some(Ok(message)) => {
                let position = Position {
                    topic: message.topic().into(),
                    partition: message.partition(),
                    offset: message.offset(),
                };
                Ok(Some((position, self.unpacker.as_stored(&message))))
            }
            Some(Err(error)) => match error.rdkafka_error_code() {
                Some(code) if is_silence(code) || code == Code::GroupAuthorizationFailed => Ok(None),
                _ => Err(error.into()),
            },
        }
    }

    /// How far each partition has been read, which unlike a record's offset steps over transaction markers.
    pub fn positions(&self) -> Vec<(i32, i64)> {
        let Ok(list) = self.consumer.position() else { return Vec::new() };
        let known = list.elements().into_iter().filter_map(|entry| match entry.offset() {
            Offset::Offset(position) => Some((entry.partition(), position)),
            _ => None,
        });
        known.collect()
    }

    /// Visits all that the topic holds now, a partition at a time, for as long as `visit` returns true.
    pub fn whole(
        &mut self,
        cluster: &Cluster,
        topic: &Topic,
        mut visit: impl FnMut(Position, Record) -> Result<bool, String>,
    ) -> Result<(), String> {
        let numbers = topic.numbers();
        let (firsts, ends) = (
            cluster.locate(&topic.name, &numbers, Mark::Beginning)?,
            cluster.locate(&topic.name, &numbers, Mark::End)?,
        );
        for ((number, first), end) in numbers.into_iter().zip(firsts).zip(ends).filter(|((_, first), end)| first < end)
        {
            if !self.part(&topic.name, number, first..end, &mut visit)? {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether it came to the end.
    pub fn part(
        &mut self,
        topic: &str,
        number: i32,
        offsets: Range<i64>,
        visit: &mut impl FnMut(Position, Record) -> Result<bool, String>,
    ) -> Result<bool, String> {
        self.start(topic, [(number, offsets.start)])?;
        let mut last_record = Instant::now();
        loop {
            match self.next()? {
                Some((position, _)) if position.offset >= offsets.end => return Ok(true),
                Some((position, record)) => {
                    if !visit(position, record)? {
                        return Ok(false);
                    }
                    last_record = Instant::now();
                }
                // The last offsets may be transaction markers, which only the position shows.
                None if self.positions().iter().any(|&(_, position)| position >= offsets.end) => return Ok(true),
                None if last_record.elapsed() > PATIENCE => {
                    return Err(format!("cannot read {topic}[{number}] to its end"));
                }
                None => {}
            }
        }
    }
}
