//! Reads committed records outside any group, so that no app notices.

use std::ops::Range;
use std::time::{Duration, Instant};

use leat_core::{Position, Record};
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Message, Offset};

use crate::cluster::{Cluster, Mark, is_silence};
use crate::connection::{CONSUMING, FETCHING, Quiet, Tuning};
use crate::failure::Failure;
use crate::group::offset_list;
use crate::outsider::Outsider;
use crate::topics::Topic;
use crate::unpack::Unpacker;

/// Longer than an open transaction can hide records.
const PATIENCE: Duration = Duration::from_secs(40);

/// The client needs the name of a group, though it never joins one.
const GROUP: &str = "leat-scan";

pub struct Scan {
    consumer: Outsider,
    unpacker: Unpacker,
}

impl Scan {
    pub fn new(cluster: &Cluster) -> Result<Self, Failure> {
        Ok(Self { consumer: Outsider::of_group(&cluster.connection, GROUP)?, unpacker: Unpacker::default() })
    }

    /// For [`whole`](Self::whole) and [`part`](Self::part). A fetch that waits at the end of one partition would hold
    /// up the first fetch of the next.
    pub fn to_ends(cluster: &Cluster) -> Result<Self, Failure> {
        let fixed = [("group.id", GROUP), ("group.protocol", "classic"), ("fetch.wait.max.ms", "5")];
        let tuning = Tuning { defaults: FETCHING, fixed: &[CONSUMING, &fixed].concat() };
        Ok(Self { consumer: Outsider::new(&cluster.connection, tuning, Quiet(()))?, unpacker: Unpacker::default() })
    }

    /// Whether any of these partitions has a committed record in its range of offsets.
    pub fn has_records(
        cluster: &Cluster,
        topic: &str,
        ranges: impl IntoIterator<Item = (i32, Range<i64>)>,
    ) -> Result<bool, Failure> {
        let (numbers, ranges): (Vec<_>, Vec<_>) = ranges.into_iter().filter(|(_, range)| !range.is_empty()).unzip();
        if numbers.is_empty() {
            return Ok(false);
        }
        let (mut scan, firsts) = (Self::to_ends(cluster)?, cluster.locate(topic, &numbers, Mark::Beginning)?);
        for ((number, range), first) in numbers.into_iter().zip(ranges).zip(firsts) {
            if !scan.part(cluster, topic, number, range.start.max(first)..range.end, |_, _| Ok::<_, Failure>(false))? {
                return Ok(true);
            }
        }
        Ok(false)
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

    /// Visits all that the topic holds now, a partition at a time. Returns whether `visit` let it come to the end.
    pub fn whole<E: From<Failure>>(
        &mut self,
        cluster: &Cluster,
        topic: &Topic,
        mut visit: impl FnMut(Position, Record) -> Result<bool, E>,
    ) -> Result<bool, E> {
        let numbers = topic.numbers();
        let (firsts, ends) = (
            cluster.locate(&topic.name, &numbers, Mark::Beginning)?,
            cluster.locate(&topic.name, &numbers, Mark::End)?,
        );
        for ((number, first), end) in numbers.into_iter().zip(firsts).zip(ends) {
            if !self.part(cluster, &topic.name, number, first..end, &mut visit)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns whether `visit` let it come to the end.
    pub fn part<E: From<Failure>>(
        &mut self,
        cluster: &Cluster,
        topic: &str,
        number: i32,
        offsets: Range<i64>,
        mut visit: impl FnMut(Position, Record) -> Result<bool, E>,
    ) -> Result<bool, E> {
        if offsets.is_empty() {
            return Ok(true);
        }
        self.start(topic, [(number, offsets.start)])?;
        let mut last_record = Instant::now();
        loop {
            match self.next_within(Duration::from_millis(5))? {
                Some((position, _)) if position.offset >= offsets.end => return Ok(true),
                Some((position, record)) => {
                    let is_last = position.offset + 1 == offsets.end;
                    let goes_on = visit(position, record)?;
                    if is_last || !goes_on {
                        return Ok(goes_on);
                    }
                    last_record = Instant::now();
                }
                // The last offsets may be transaction markers, which only the position shows.
                None if self.positions().iter().any(|&(_, position)| position >= offsets.end) => return Ok(true),
                None if last_record.elapsed() > PATIENCE => {
                    return Err(Failure::Pause(format!("cannot read {topic}[{number}] to its end")).into());
                }
                None => cluster.go_on(last_record)?,
            }
        }
    }
}
