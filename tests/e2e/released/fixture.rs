//! Restores a fixture to the shared servers, under a name of its own.

use std::path::{Path, PathBuf};
use std::process::Command;

use leat_harness::{CommittedOffset, Contents, Database, Kafka, Process, Seen, unique};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Map, Value};
use tempfile::TempDir;

use crate::support::{json_lines, project};

/// The stream's name in every fixture. A new name is as long, as is a new topic id, so both can be replaced within
/// binary values.
const CAPTURED_NAME: &str = "fixture-00000000";
/// A fixture only gets older. Its records must not expire, nor its local state pass for stale.
const AGELESS: [(&str, &str); 2] = [("retention.ms", "-1"), ("delete.retention.ms", "3153600000000")];

#[derive(Deserialize)]
struct Captured {
    definition: String,
    topics: Vec<Topic>,
    offsets: Vec<Offset>,
}

#[derive(Deserialize)]
struct Topic {
    name: String,
    id: String,
    settings: Map<String, Value>,
    ends: Vec<i64>,
    records: Vec<Record>,
}

#[derive(Deserialize)]
struct Record {
    partition: i32,
    offset: i64,
    timestamp: i64,
    key: Option<String>,
    value: Option<String>,
    #[serde(default)]
    headers: Vec<(String, String)>,
}

#[derive(Deserialize)]
struct Offset {
    group: String,
    topic: String,
    partition: i32,
    offset: i64,
    metadata: String,
}

/// A stream as the release left it, with none of its apps running.
pub struct Restored {
    pub kafka: Kafka,
    pub name: String,
    /// As the release ran it.
    pub definition: String,
    /// Commands work in it, so it holds their local state.
    pub folder: TempDir,
    fixture: String,
    /// Each captured name or id, with the one that it has now.
    renamed: Vec<(String, String)>,
    topics: Vec<Contents>,
    /// Each group with a topic that it reads, upstream first.
    readers: Vec<(String, String)>,
}

impl Restored {
    /// Restores the topics and groups of `<fixture>.json`.
    pub fn new(fixture: &str) -> Self {
        let (kafka, name) = (Kafka::shared(), unique("fixture"));
        let json = std::fs::read(path(fixture, "json")).unwrap();
        let read = |renamed: &[_]| serde_json::from_slice::<Captured>(&replace(&json, renamed)).unwrap();
        let mut renamed = vec![(CAPTURED_NAME.to_owned(), name.clone())];
        for Topic { name, id, mut settings, ends, .. } in read(&renamed).topics {
            settings.extend(AGELESS.map(|(name, value)| (name.to_owned(), value.into())));
            let settings: Vec<_> = settings.iter().map(|(name, value)| (&**name, value.as_str().unwrap())).collect();
            kafka.create(&name, ends.len() as i32, &settings);
            renamed.push((id, kafka.topic_id(&name)));
        }

        let Captured { definition, topics, offsets } = read(&renamed);
        let topics: Vec<_> = topics.into_iter().map(Topic::contents).collect();
        kafka.restore_records(&topics);
        for offsets in offsets.chunk_by(|a, b| a.group == b.group) {
            kafka.restore_group(&offsets[0].group, &offsets.iter().map(Offset::committed).collect::<Vec<_>>());
        }
        let readers = offsets.into_iter().filter(|it| it.partition == 0).map(|it| (it.group, it.topic)).collect();
        let (folder, fixture) = (TempDir::new().unwrap(), fixture.to_owned());
        Self { kafka, name, definition, folder, fixture, renamed, topics, readers }
    }

    /// Restores `<fixture>.sql` to a new PostgreSQL database.
    pub fn postgres(&self) -> Database {
        let database = Database::shared();
        database.run(&self.sql());
        database
    }

    /// `<fixture>.sql`, with the new names and ids, also where it has bytes in hexadecimal.
    pub fn sql(&self) -> String {
        let [old, new] = [CAPTURED_NAME, &self.name].map(|name| name.bytes().map(|byte| format!("{byte:02x}")));
        let [old, new] = [old, new].map(String::from_iter);
        let sql = String::from_utf8(self.rewrite(&std::fs::read(self.file("sql")).unwrap())).unwrap();
        sql.replace(&old, &new).replace(&old.to_uppercase(), &new)
    }

    pub fn file(&self, extension: &str) -> PathBuf {
        path(&self.fixture, extension)
    }

    /// Puts the new names and ids in place of the captured ones.
    pub fn rewrite(&self, captured: &[u8]) -> Vec<u8> {
        replace(captured, &self.renamed)
    }

    pub fn leat(&self, arguments: &[&str]) -> Command {
        let mut command = self.kafka.leat(arguments);
        command.current_dir(&self.folder);
        command
    }

    /// `leat run` under the stream's name. A sink's address is not in a definition: give it as `LEAT_URL`.
    pub fn run(&self, definition: &str) -> Command {
        self.leat(&["run", "--name", &self.name, definition])
    }

    /// Both the topic and the group of an app.
    pub fn topic(&self, label: &str) -> String {
        format!("{}.{label}", self.name)
    }

    /// The records that a restored topic has gained.
    pub fn added(&self, topic: &str) -> Vec<Seen> {
        let ends = &self.topics.iter().find(|contents| contents.topic == topic).unwrap().ends;
        self.kafka.read(topic).into_iter().filter(|record| record.offset >= ends[record.partition as usize]).collect()
    }

    /// Waits until every restored group has taken all that it reads.
    #[track_caller]
    pub fn until_caught_up(&self) {
        for (group, topic) in &self.readers {
            if self.kafka.size(topic) > 0 {
                self.kafka.until_caught_up(group, topic);
            }
        }
    }

    /// What `leat dlq list` prints for an app.
    #[track_caller]
    pub fn waiting(&self, label: &str) -> Vec<Value> {
        json_lines(&Process::finish(&mut self.leat(&["dlq", "list", &self.topic(label)]), 0).stdout())
    }
}

impl Topic {
    fn contents(self) -> Contents {
        let bytes = |text: String| percent_decode_str(&text).collect();
        let seen = |Record { partition, offset, timestamp, key, value, headers }| {
            let headers = headers.into_iter().map(|(name, value)| (name, bytes(value))).collect();
            Seen { partition, offset, timestamp, key: key.map(bytes), value: value.map(bytes), headers }
        };
        Contents { topic: self.name, ends: self.ends, records: self.records.into_iter().map(seen).collect() }
    }
}

impl Offset {
    fn committed(&self) -> CommittedOffset {
        let Self { topic, partition, offset, metadata, .. } = self;
        CommittedOffset { topic: topic.clone(), partition: *partition, offset: *offset, metadata: metadata.clone() }
    }
}

/// The rows that the statements give.
#[track_caller]
pub fn sqlite(file: &Path, sql: &str) -> String {
    Process::finish(Command::new("sqlite3").args(["-cmd", ".timeout 30000"]).arg(file).arg(sql), 0).stdout()
}

fn path(fixture: &str, extension: &str) -> PathBuf {
    project(&format!("tests/fixtures/0.1.0/{fixture}.{extension}"))
}

fn replace(bytes: &[u8], pairs: &[(String, String)]) -> Vec<u8> {
    let mut replaced = bytes.to_vec();
    for (old, new) in pairs {
        for (at, _) in bytes.windows(old.len()).enumerate().filter(|(_, found)| *found == old.as_bytes()) {
            replaced[at..at + old.len()].copy_from_slice(new.as_bytes());
        }
    }
    replaced
}
