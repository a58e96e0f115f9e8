//! Reads committed records outside any group, so that no app notices.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use leat_core::{Position, Record};
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Message, Offset};

use crate::client::cluster::{Cluster, OffsetSpec};
use crate::client::connection::{CONSUMING, FETCHING, Logging, Properties};
use crate::client::is_transport_error;
use crate::client::offset_list;
use crate::client::standalone::StandaloneConsumer;
use crate::client::unpack::Unpacker;
use crate::failure::Failure;
use crate::topics::Topic;

/// Longer than an open transaction can hide records.
const READ_TIMEOUT: Duration = Duration::from_secs(40);

/// The client needs the name of a group, though it never joins one.
pub const GROUP: &str = "leat-scan";

pub struct Scan {
    consumer: StandaloneConsumer,
    unpacker: Unpacker,
    topic_id: Option<String>,
}

impl Scan {
    pub fn new(cluster: &Cluster) -> Result<Self, Failure> {
        let consumer = StandaloneConsumer::of_group(&cluster.connection, GROUP)?;
        Ok(Self { consumer, unpacker: Unpacker::default(), topic_id: None })
    }

    /// For [`whole`](Self::whole) and [`part`](Self::part). A fetch that waits at the end of one partition would hold
    /// up the first fetch of the next.
    pub fn to_ends(cluster: &Cluster) -> Result<Self, Failure> {
        Self::to_ends_with(cluster, &[])
    }

    /// The same, for an app that has to see its own open transaction. It gives aborted records too.
    pub fn with_uncommitted(cluster: &Cluster) -> Result<Self, Failure> {
        Self::to_ends_with(cluster, &[("isolation.level", "read_uncommitted")])
    }

    fn to_ends_with(cluster: &Cluster, settings: &[(&str, &str)]) -> Result<Self, Failure> {
        let fixed = [("group.id", GROUP), ("group.protocol", "classic"), ("fetch.wait.max.ms", "5")];
        let properties = Properties { defaults: FETCHING, fixed: &[CONSUMING, &fixed, settings].concat() };
        Ok(Self {
            consumer: StandaloneConsumer::new(&cluster.connection, properties, Logging(()))?,
            unpacker: Unpacker::default(),
            topic_id: None,
        })
    }

    /// From now on a record without an id gets the one that apps give it, as a record of the topic with this id.
    pub fn give_ids(&mut self, topic_id: &str) {
        self.topic_id = Some(topic_id.to_owned());
    }

    /// Whether any of these partitions has a committed record in its range of offsets.
    pub fn has_records(
        cluster: &Cluster,
        topic: &str,
        ranges: impl IntoIterator<Item = (i32, Range<i64>)>,
    ) -> Result<bool, Failure> {
        let ranges: Vec<_> = ranges.into_iter().filter(|(_, range)| !range.is_empty()).collect();
        let stop_at_first = |_, _| Ok::<_, Failure>(false);
        Ok(!ranges.is_empty() && !Self::to_ends(cluster)?.what_is_kept(cluster, topic, ranges, stop_at_first)?)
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
                let record = match &self.topic_id {
                    Some(topic_id) => self.unpacker.with_id(&message, topic_id),
                    None => self.unpacker.as_stored(&message),
                };
                Ok(Some((position, record)))
            }
            Some(Err(error)) => match error.rdkafka_error_code() {
                Some(code) if is_transport_error(code) || code == Code::GroupAuthorizationFailed => Ok(None),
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
            cluster.list_offsets(&topic.name, &numbers, OffsetSpec::Earliest)?,
            cluster.list_offsets(&topic.name, &numbers, OffsetSpec::Latest)?,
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
        visit: impl FnMut(Position, Record) -> Result<bool, E>,
    ) -> Result<bool, E> {
        self.parts(cluster, topic, vec![(number, offsets)], visit)
    }

    /// As [`part`](Self::part) for several partitions side by side, and without what retention has deleted.
    pub fn what_is_kept<E: From<Failure>>(
        &mut self,
        cluster: &Cluster,
        topic: &str,
        mut ranges: Vec<(i32, Range<i64>)>,
        visit: impl FnMut(Position, Record) -> Result<bool, E>,
    ) -> Result<bool, E> {
        ranges.retain(|(_, range)| !range.is_empty());
        let firsts = cluster.list_offsets(
            topic,
            &Vec::from_iter(ranges.iter().map(|(number, _)| *number)),
            OffsetSpec::Earliest,
        )?;
        ranges.iter_mut().zip(firsts).for_each(|((_, range), first)| range.start = range.start.max(first));
        self.parts(cluster, topic, ranges, visit)
    }

    fn parts<E: From<Failure>>(
        &mut self,
        cluster: &Cluster,
        topic: &str,
        mut ranges: Vec<(i32, Range<i64>)>,
        mut visit: impl FnMut(Position, Record) -> Result<bool, E>,
    ) -> Result<bool, E> {
        ranges.retain(|(_, range)| !range.is_empty());
        if !ranges.is_empty() {
            self.start(topic, ranges.iter().map(|(number, range)| (*number, range.start)))?;
        }
        // The partitions that are not yet read to their ends.
        let mut ends: BTreeMap<_, _> = ranges.into_iter().map(|(number, range)| (number, range.end)).collect();
        let mut last_record = Instant::now();
        while let Some((&unfinished, _)) = ends.first_key_value() {
            if let Some((position, record)) = self.next_within(Duration::from_millis(5))? {
                let Some(&end) = ends.get(&position.partition) else { continue };
                if position.offset + 1 >= end {
                    ends.remove(&position.partition);
                }
                if position.offset < end && !visit(position, record)? {
                    return Ok(false);
                }
                last_record = Instant::now();
                continue;
            }
            // The last offsets may be transaction markers, which only the position shows.
            let positions = self.positions();
            ends.retain(|number, end| !positions.iter().any(|(other, position)| other == number && position >= end));
            if ends.contains_key(&unfinished) && last_record.elapsed() > READ_TIMEOUT {
                return Err(Failure::Pause(format!("cannot read {topic}[{unfinished}] to its end")).into());
            } else if !ends.is_empty() {
                cluster.check_not_stopping(last_record)?;
            }
        }
        Ok(true)
    }
}
