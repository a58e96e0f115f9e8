//! A program that reads a topic, fed round after round.

use std::time::SystemTime;

use leat_harness::Signal;

use crate::contest::Contender;
use crate::feed::Feed;
use crate::outputs::{self, Output};
use crate::programs::{self, Job, Stack};
use crate::purchases::{Purchases, sliding_timestamp};
use crate::running::{Running, Sample};
use crate::servers::Bench;
use crate::topic::PARTITIONS;

pub struct Reader<'a> {
    /// The first field, so that it ends before its topics go.
    pub running: Running,
    pub feed: Feed<'a>,
    output: Box<dyn Output + 'a>,
    command: std::process::Command,
    /// It would see a round before all of it is written, and so is frozen meanwhile.
    reads_uncommitted: bool,
    bench: &'a Bench,
}

impl<'a> Reader<'a> {
    pub fn start(bench: &'a Bench, stack: Stack, job: Job) -> Self {
        Self::start_with(bench, stack, job, PARTITIONS, &[])
    }

    pub fn start_with(bench: &'a Bench, stack: Stack, job: Job, partitions: i32, options: &[&str]) -> Self {
        let (mut feed, output) = (Feed::new(&bench.kafka, partitions), outputs::of(bench, stack, job, partitions));
        if job == Job::SlidingSum {
            feed.timestamp = sliding_timestamp;
        }
        let mut command = programs::command(bench, stack, job, &feed.topic.name, output.name());
        Self {
            running: Running::start(command.args(options)),
            feed,
            output,
            command,
            reads_uncommitted: stack == Stack::Bento,
            bench,
        }
    }

    pub fn restart(&mut self, meanwhile: impl FnOnce()) {
        self.running.process.stop();
        meanwhile();
        self.running = Running::start(&mut self.command);
    }
}

impl Contender for Reader<'_> {
    fn round(&mut self, purchases: &Purchases, records: usize) -> Sample {
        let signal = |signal| self.reads_uncommitted.then(|| self.running.process.signal(signal));
        signal(Signal::STOP);
        let (ids, began) = (self.feed.hold(purchases, records), SystemTime::now());
        let mut sample = self.running.measure(self.bench, || {
            signal(Signal::CONT);
            self.feed.release();
            records
        });
        if let Some(ended) = self.output.last_write() {
            sample.seconds = ended.duration_since(began).unwrap().as_secs_f64();
        }
        self.output.check(purchases, ids);
        self.feed.end_round();
        sample
    }

    fn start_seconds(&self) -> Option<f64> {
        Some(self.running.start_seconds)
    }
}
