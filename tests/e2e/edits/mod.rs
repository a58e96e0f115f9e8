//! A stream that is edited takes each record once. Edits on the server are in `server`, and under Helm in `deploy`.

mod by_hand;
mod databases;
mod fused;
mod released;
mod run;

use std::cell::Cell;
use std::process::Command;

use leat_harness::{Database, Kafka, Process, http, unique, until};

use crate::support::{JSON, numbered, table};

const HTTP: &str = "http --port=0";
const JDBC: &str = "jdbc --table-name=t";

/// A stream whose sinks write the table `t`, which has no key, so that a repeat shows.
struct Edited {
    kafka: Kafka,
    name: String,
    database: Database,
    posted: Cell<usize>,
}

impl Edited {
    fn new() -> Self {
        Self { kafka: Kafka::shared(), name: unique("s"), database: table("n int"), posted: Cell::new(0) }
    }

    /// `NAME` in a word stands for the stream's name.
    fn leat(&self, words: &[&str]) -> Command {
        let mut command = self.kafka.leat(&[]);
        command.args(words.iter().map(|word| word.replace("NAME", &self.name))).env("LEAT_URL", &self.database.url);
        command
    }

    fn command(&self, apps: &[&str]) -> Command {
        self.leat(&["run", "--name=NAME", "--partitions=2", &apps.join(" | ")])
    }

    /// Runs these apps, posts three more records, and stops them.
    #[track_caller]
    fn run(&self, apps: &[&str]) -> Process {
        let mut process = Process::ready(&mut self.command(apps));
        self.post(&process.url(), 3);
        self.until_each_once();
        process.stop();
        process
    }

    fn next(&self, count: usize) -> Vec<String> {
        let first = self.posted.replace(self.posted.get() + count);
        numbered(first..first + count)
    }

    #[track_caller]
    fn post(&self, url: &str, count: usize) {
        self.next(count).iter().for_each(|body| http::send(url, JSON, body));
    }

    /// Writes more records into an app's topic, as that app would have.
    fn leave_backlog(&self, label: &str, count: usize) {
        self.kafka.write(&self.topic(label), self.next(count));
    }

    fn topic(&self, label: &str) -> String {
        format!("{}.{label}", self.name)
    }

    #[track_caller]
    fn until_each_once(&self) {
        let count = self.posted.get().to_string();
        until("a row for each record", || self.database.run("SELECT count(DISTINCT n) FROM t") == [&*count]);
        assert_eq!(self.database.run("SELECT count(*) FROM t"), [count]);
    }

    #[track_caller]
    fn assert_says(&self, process: &Process, text: &str) {
        process.until_logged(&text.replace("NAME", &self.name));
    }
}
