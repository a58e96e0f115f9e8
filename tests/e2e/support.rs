use std::path::{Path, PathBuf};
use std::process::Command;

use leat_harness::{Database, Kafka, Process, unique};
use serde_json::Value;

pub const JSON: &[(&str, &str)] = &[("content-type", "application/json")];
pub const NDJSON: &[(&str, &str)] = &[("content-type", "application/x-ndjson")];

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// `{"n":1}` and so on.
pub fn numbered(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(|n| format!(r#"{{"n":{n}}}"#)).collect()
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// An input topic, and the names for an app that reads it.
pub struct Wiring {
    pub kafka: Kafka,
    pub input: String,
    pub output: String,
    pub group: String,
}

impl Wiring {
    pub fn new(partitions: i32) -> Self {
        Self::on(Kafka::shared(), partitions)
    }

    pub fn on(kafka: Kafka, partitions: i32) -> Self {
        let name = unique("t");
        let wiring =
            Self { kafka, input: format!("{name}.in"), output: format!("{name}.out"), group: format!("{name}.g") };
        wiring.kafka.create(&wiring.input, partitions, &[]);
        wiring
    }

    pub fn sink(&self, app: &str, options: &[&str]) -> Command {
        self.kafka.app(app, &[&["--input", &self.input, "--group", &self.group], options].concat())
    }

    pub fn processor(&self, app: &str, options: &[&str]) -> Command {
        self.sink(app, &[&["--output", &self.output], options].concat())
    }

    /// Writes into the table `t`.
    pub fn jdbc(&self, database: &Database, options: &[&str]) -> Command {
        self.sink("jdbc", &[&["--url", &database.url, "--table-name=t"], options].concat())
    }

    pub fn write(&self, values: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        self.kafka.write(&self.input, values);
    }

    #[track_caller]
    pub fn until_caught_up(&self) {
        self.kafka.until_caught_up(&self.group, &self.input);
    }

    pub fn outputs(&self) -> Vec<String> {
        self.kafka.texts(&self.output)
    }

    pub fn dead_letter_topic(&self) -> String {
        format!("error.{}.{}", self.input, self.group)
    }

    pub fn journal(&self) -> String {
        format!("{}.leat.journal", self.group.rsplit_once('.').unwrap().0)
    }

    pub fn dead_letters(&self) -> Vec<String> {
        self.kafka.texts(&self.dead_letter_topic())
    }

    /// Runs a command such as `dlq list` on the group.
    #[track_caller]
    pub fn tool(&self, command: &str, options: &[&str], status: i32) -> Process {
        let words: Vec<_> = command.split(' ').chain([&*self.group]).chain(options.iter().copied()).collect();
        Process::finish(&mut self.kafka.leat(&words), status)
    }
}

/// The database then has the sink's first batch, and Kafka has neither its offsets nor its dead letters.
pub fn crash_between_commits(mut sink: Command) {
    assert_eq!(Process::start(sink.env("LEAT_TEST_FAULT", "KILL:after-write:1")).exit().code(), None);
}

/// A database with the table `t`, which has no key, so that a repeat would show.
pub fn table(columns: &str) -> Database {
    let database = Database::shared();
    database.run(&format!("CREATE TABLE t ({columns})"));
    database
}

#[track_caller]
pub fn assert_each_once(database: &Database, count: usize) {
    assert_eq!(database.run("SELECT count(*), count(DISTINCT n) FROM t"), [format!("{count}|{count}")]);
}

/// A stream under `leat run` on the shared broker.
pub struct Stream {
    pub kafka: Kafka,
    pub name: String,
    pub process: Process,
}

impl Stream {
    #[track_caller]
    pub fn run(definition: &str, options: &[&str]) -> Self {
        let (kafka, name) = (Kafka::shared(), unique("s"));
        let process = Process::ready(kafka.leat(&["run", definition, "--name", &name]).args(options));
        Self { kafka, name, process }
    }

    pub fn topic(&self, label: &str) -> String {
        format!("{}.{label}", self.name)
    }

    /// Waits until each of these apps has taken all that the one before it wrote.
    #[track_caller]
    pub fn until_through(&self, labels: &[&str]) {
        labels.windows(2).for_each(|pair| self.kafka.until_caught_up(&self.topic(pair[1]), &self.topic(pair[0])));
    }
}

pub fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    folder
}

/// One of the scripts that judge Leat by other makers' clients.
pub fn judge(script: &str) -> Command {
    let mut command = Command::new(leat_harness::server("PYTHON"));
    command.arg(project("tests/reference/clients").join(script));
    command
}
