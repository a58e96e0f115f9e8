//! The sources that have a position.

mod cdc;
mod objects;
mod polling;
mod positions;

use std::process::Command;

use leat_harness::{Kafka, Process, Seen, unique, until};
use serde_json::Value;

use crate::support::json_lines;

/// A source that is started by hand. Its group is named as its topic.
struct Source {
    kafka: Kafka,
    topic: String,
    app: &'static str,
    options: Vec<String>,
}

impl Source {
    fn new(app: &'static str, options: &[impl AsRef<str>]) -> Self {
        let (kafka, topic) = (Kafka::shared(), format!("{}.in", unique("s")));
        kafka.create(&topic, 1, &[]);
        Self { kafka, topic, app, options: options.iter().map(|option| option.as_ref().to_owned()).collect() }
    }

    fn command(&self) -> Command {
        let mut command = self.kafka.app(self.app, &["--output", &self.topic, "--label", &self.topic]);
        command.args(&self.options);
        command
    }

    fn start(&self) -> Process {
        Process::ready(&mut self.command())
    }

    /// Starts the instance that [`crash`](Self::crash) starts, which then takes over with no wait.
    fn resume(&self) -> Process {
        Process::ready(self.command().arg("--instance-id=a"))
    }

    /// Runs it until it is killed at a point such as `before-commit:2`.
    #[track_caller]
    fn crash(&self, point: &str) {
        let mut process =
            Process::start(self.command().arg("--instance-id=a").env("LEAT_TEST_FAULT", format!("KILL:{point}")));
        process.exit();
        process.assert_logged("LEAT_TEST_FAULT strikes");
    }

    #[track_caller]
    fn until_read(&self, count: usize) -> Vec<Seen> {
        until(&format!("{count} records"), || {
            self.kafka.size(&self.topic) >= count && self.kafka.read(&self.topic).len() >= count
        });
        self.kafka.read(&self.topic)
    }

    #[track_caller]
    fn until_values(&self, expected: &[&str]) {
        assert_eq!(self.until_read(expected.len()).iter().map(Seen::text).collect::<Vec<_>>(), expected);
    }

    /// Runs a command such as `offsets show` on its group.
    #[track_caller]
    fn tool(&self, command: &str, options: &[&str], status: i32) -> Process {
        let words: Vec<_> = command.split(' ').chain([&*self.topic]).chain(options.iter().copied()).collect();
        Process::finish(&mut self.kafka.leat(&words), status)
    }

    fn dead_letters(&self) -> Vec<Value> {
        json_lines(&self.tool("dlq list", &[], 0).stdout())
    }
}
