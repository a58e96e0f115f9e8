//! One task, driven as the Kafka runner drives it: with a repartition topic, a changelog and restarts.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use leat_core::app::{AppSpec, CaughtUp, Change, Checkpoint, InputKind, SharedView};
use leat_core::{Message, Record, RecordError, wire};
use leat_runtime::{InputPartition, Instance, Outgoing, Stage, Task};

/// The wall clock at the start: September 2020.
/// An app only tells its other input from its main one, so here one kind stands for all three.
pub const OTHER: InputKind = InputKind::Stream;
pub const NOW: i64 = 1_600_000_000_000;

pub struct Rig {
    pub stage: Arc<Stage>,
    pub task: Task,
    global: Option<Task>,
    pub changelog: Vec<Change>,
    pub now: i64,
    /// The one partition of the input, and that of the other side.
    partitions: [InputPartition; 2],
    pub written: Vec<Outgoing>,
    /// Each with its reason.
    pub dead: Vec<(Record, String)>,
}

/// Options are written as on a command line. The app reads `in` and writes `out`, unless they say otherwise.
pub fn instance(spec: &AppSpec, options: &str) -> Result<Instance, String> {
    let line = format!(" --input=in --output=out --group=g {options}");
    let pairs = line.split(" --").filter_map(|option| option.trim().split_once('='));
    let errors = |errors: Vec<_>| errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
    Instance::build(spec, &pairs.collect()).map_err(errors)
}

/// `KEY VALUE TIME`, where `-` is null.
pub fn record(line: &str) -> Record {
    let [key, value, time] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
    let bytes = |word: &str| (word != "-").then(|| Bytes::from(word.to_owned()));
    Record { key: bytes(key), value: bytes(value), timestamp: time.parse().ok(), ..Record::default() }
}

/// The reverse of [`record`], with `@START-END` after the key of a window.
pub fn line(record: &Record) -> String {
    let text = |bytes: &Option<Bytes>| String::from_utf8_lossy(bytes.as_deref().unwrap_or(b"-")).into_owned();
    let bound = |name| match wire::get(&record.headers, name)? {
        wire::HeaderValue::Text(text) => Some(text.parse::<jiff::Timestamp>().unwrap().as_millisecond()),
        other => panic!("{other:?}"),
    };
    let window = bound("windowStart").zip(bound("windowEnd")).map(|(start, end)| format!("@{start}-{end}"));
    let time = record.timestamp.unwrap_or(-1);
    format!("{}{} {} {time}", text(&record.key), window.unwrap_or_default(), text(&record.value))
}

fn restored(stage: &Arc<Stage>, changelog: &[Change], global: Option<SharedView>) -> Result<Task, String> {
    let mut store = stage.stateful().unwrap().storage.in_memory();
    store.restore(changelog.to_vec(), &Checkpoint::default()).map_err(|error| error.to_string())?;
    let mut task = stage.task_with_store(store, global).map_err(|error| error.to_string())?;
    task.set_caught_up(CaughtUp::ALL);
    Ok(task)
}

impl Rig {
    pub fn new(spec: &AppSpec, options: &str) -> Self {
        let stage = instance(spec, options).unwrap().stage;
        let is_global = stage.other_input().is_some_and(|other| other.kind == InputKind::GlobalTable);
        let mut global = is_global.then(|| restored(&stage, &[], None).unwrap());
        let task = restored(&stage, &[], global.as_mut().map(|task| task.store().unwrap().committed())).unwrap();
        let partitions = [InputKind::Main.into(), OTHER.into()];
        Self { stage, task, global, changelog: Vec::new(), now: NOW, partitions, written: Vec::new(), dead: Vec::new() }
    }

    /// Goes on with nothing but the changelog.
    pub fn restart(&mut self) {
        let global = self.global.as_mut().map(|task| task.store().unwrap().committed());
        self.task = restored(&self.stage, &self.changelog, global).unwrap();
    }

    pub fn restart_as(&mut self, spec: &AppSpec, options: &str) -> Result<(), String> {
        self.stage = instance(spec, options)?.stage;
        restored(&self.stage, &self.changelog, None).map(|task| self.task = task)
    }

    /// Feeds records that are separated by `; `, and returns the output in the same form.
    pub fn main(&mut self, lines: &str) -> String {
        self.output_of(|rig| lines.split("; ").for_each(|line| rig.feed(InputKind::Main, record(line))))
    }

    pub fn other(&mut self, lines: &str) -> String {
        self.output_of(|rig| lines.split("; ").for_each(|line| rig.feed(OTHER, record(line))))
    }

    /// As [`main`](Self::main), through the retry topic.
    pub fn replay(&mut self, lines: &str) -> String {
        self.partitions[0].is_retry = true;
        let output = self.main(lines);
        self.partitions[0].is_retry = false;
        output
    }

    /// Moves the wall clock, and ticks once.
    pub fn wait(&mut self, millis: i64) -> String {
        self.now += millis;
        self.output_of(|rig| {
            for task in rig.global.iter_mut().chain([&mut rig.task]) {
                task.tick(rig.now, &mut rig.written).unwrap();
            }
            rig.commit();
        })
    }

    pub fn feed(&mut self, input: InputKind, record: Record) {
        let side = usize::from(input == OTHER);
        self.partitions[side] = self.feed_from(self.partitions[side], record);
        // Neither partition has a backlog.
        if let Some(time) = self.partitions[0].time.max(self.partitions[1].time) {
            self.task.set_input_time(time);
            self.wait(0);
        }
    }

    /// Returns the partition with its new time. The task's own time does not follow it.
    pub fn feed_from(&mut self, mut partition: InputPartition, record: Record) -> InputPartition {
        let mut queue = VecDeque::from(self.process(&mut partition, record));
        while let Some(record) = queue.pop_front() {
            queue.extend(self.process(&mut InputKind::Repartition.into(), record));
        }
        partition
    }

    /// Returns the records for the repartition topic.
    fn process(&mut self, from: &mut InputPartition, record: Record) -> Vec<Record> {
        let task = self.global.as_mut().filter(|_| from.input == OTHER).unwrap_or(&mut self.task);
        let mut outputs = Vec::new();
        if let Err(error) = task.process_from(from, Message::from(record.clone()), self.now, &mut outputs) {
            let RecordError::Rejected(rejection) = error else { panic!("nothing here can have an outage: {error}") };
            self.dead.push((record, rejection.reason));
        }
        let rekeyed = outputs.extract_if(.., |output| output.topic.as_deref() == Some("g-repartition"));
        let rekeyed = rekeyed.map(|output| output.record).collect();
        self.written.extend(outputs);
        self.commit();
        rekeyed
    }

    /// How many entries the state has.
    pub fn entries(&mut self) -> usize {
        self.task.store().unwrap().scan(&[][..]..&[0xff][..], usize::MAX).len()
    }

    pub fn dead_lines(&self) -> Vec<String> {
        self.dead.iter().map(|(record, _)| line(record)).collect()
    }

    fn commit(&mut self) {
        let set_aside = self.task.take_set_aside().into_iter();
        self.dead.extend(set_aside.map(|(message, rejection)| (message.record, rejection.reason)));
        self.changelog.extend(self.task.store().unwrap().changes().unwrap());
        for task in self.global.iter_mut().chain([&mut self.task]) {
            task.store().unwrap().commit(&Checkpoint::default()).unwrap();
            task.committed();
        }
    }

    pub fn output_of(&mut self, work: impl FnOnce(&mut Self)) -> String {
        let before = self.written.len();
        work(self);
        let results = self.written[before..].iter().filter(|output| output.topic.is_none());
        results.map(|output| line(&output.record)).collect::<Vec<_>>().join("; ")
    }
}
