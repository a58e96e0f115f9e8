//! `aggregate`, `dedupe`, `join` and `table` on Kafka. Their results are compared with Kafka Streams' in their own crate.

mod backlogs;
mod dedupe;
mod joins;
mod recovery;
mod replays;
mod time;
mod walkthroughs;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::process::Command;

use leat_harness::{Process, http, until};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::Wiring;

/// A stateful app, with its topics and a folder for its state.
struct App {
    wiring: Wiring,
    name: &'static str,
    folder: TempDir,
}

impl App {
    fn new(name: &'static str, partitions: i32) -> Self {
        Self { wiring: Wiring::new(partitions), name, folder: TempDir::new().unwrap() }
    }

    fn command(&self, options: &[&str]) -> Command {
        let mut command = self.processor(self.name, options);
        command.arg("--state-dir").arg(self.folder.path());
        command
    }

    #[track_caller]
    fn start(&self, options: &[&str]) -> Process {
        Process::ready(&mut self.command(options))
    }

    fn delete_local_state(&self) {
        std::fs::remove_dir_all(self.folder.path()).unwrap();
    }

    /// `changelog` or `repartition`.
    fn own_topic(&self, kind: &str) -> String {
        format!("{}-{kind}", self.group)
    }

    #[track_caller]
    fn until_latest(&self, expected: &[(&str, &str)]) {
        let expected: BTreeMap<_, _> =
            expected.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        until(&format!("{expected:?}"), || self.kafka.latest(&self.output) == expected);
    }
}

impl Deref for App {
    type Target = Wiring;

    fn deref(&self) -> &Wiring {
        &self.wiring
    }
}

/// Asks an instance, named by the end of its label, for a path below `/state`.
#[track_caller]
fn query(process: &Process, instance: &str, path: &str) -> (u16, Value) {
    let answer = http::get(&format!("{}/state{path}", process.said(instance, "health and metrics on")));
    (answer.status, serde_json::from_str(&answer.body).unwrap())
}
