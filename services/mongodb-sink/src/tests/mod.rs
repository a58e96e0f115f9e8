//! The sink, driven through its trait against real servers. `tests/rig up mongodb` starts them.

mod documents;
mod modes;
mod offsets;
mod outages;
mod rejections;

use std::net::Ipv4Addr;

use futures_util::TryStreamExt;
use leat_core::app::{App, Batch, Claim, Entry, Partition, Sink, SinkError, Span, Standing, Surroundings};
use leat_core::options::Options;
use leat_core::{Message, Position, Record};
use mongodb::bson::{Document, doc};
use mongodb::{Client, Database};

use crate::SPEC;

/// A database that one test has to itself. Its sinks give its name as theirs, so that faults can single them out.
struct Db {
    uri: String,
    admin: Database,
    is_replica_set: bool,
}

impl Db {
    async fn on(variable: &str) -> Self {
        let (server, name) = (env(variable), format!("t{:x}", fastrand::u64(..)));
        let admin = Client::with_uri_str(&server).await.unwrap().database(&name);
        let uri = format!("{}/{name}?authSource=admin&appName={name}", server.rsplit_once('/').unwrap().0);
        Self { uri, admin, is_replica_set: variable == "MONGODB_URL" }
    }

    async fn new() -> Self {
        Self::on("MONGODB_URL").await
    }

    async fn standalone() -> Self {
        Self::on("MONGODB_STANDALONE_URL").await
    }

    /// One to write in transactions, and one without.
    async fn each() -> [Self; 2] {
        [Self::new().await, Self::standalone().await]
    }

    async fn run(&self, command: Document) {
        self.admin.run_command(command).await.unwrap();
    }

    async fn run_as_admin(&self, command: Document) {
        self.admin.client().database("admin").run_command(command).await.unwrap();
    }

    /// In the order of their `_id`, which is left out where the server made it up.
    async fn documents(&self, collection: &str) -> Vec<Document> {
        let found = self.admin.collection::<Document>(collection).find(doc! {}).sort(doc! { "_id": 1 }).await.unwrap();
        let mut documents: Vec<_> = found.try_collect().await.unwrap();
        for document in documents.iter_mut().filter(|document| document.get_object_id("_id").is_ok()) {
            document.remove("_id");
        }
        documents
    }

    async fn count(&self, collection: &str) -> u64 {
        self.admin.collection::<Document>(collection).count_documents(doc! {}).await.unwrap()
    }

    /// A sink for the collection `c`. `options` are `name=value`, with spaces between.
    async fn open(&self, options: &str, stores_offsets: bool) -> Result<Box<dyn Sink>, SinkError> {
        let mut sink = build(&format!("uri={} collection=c {options}", self.uri)).unwrap();
        sink.open(&Surroundings { label: "mongodb".into(), host: Ipv4Addr::LOCALHOST.into(), stores_offsets }).await?;
        Ok(sink)
    }

    /// On the replica set it stores offsets, and has claimed partition 0.
    async fn sink(&self, options: &str) -> Feeder {
        let mut sink = self.open(options, self.is_replica_set).await.unwrap();
        let next_offset = if self.is_replica_set { Some(standing(&mut sink).await.next_offset) } else { None };
        Feeder { sink, next_offset }
    }

    /// Why the sink refuses to start.
    async fn refusal(&self, options: &str) -> String {
        match self.open(options, true).await.err() {
            Some(SinkError::Stop(reason)) => reason,
            other => panic!("{options}: {other:?}"),
        }
    }

    /// Makes a user with the password `hunter2` and one role, and returns the options that use it.
    async fn user(&self, role: &str) -> String {
        let name = self.admin.name();
        self.run(doc! { "createUser": role, "pwd": "hunter2", "roles": [role] }).await;
        format!("username={role} password=hunter2 authentication-database={name}")
    }
}

/// Offers a sink one batch after another.
struct Feeder {
    sink: Box<dyn Sink>,
    next_offset: Option<i64>,
}

impl Feeder {
    /// The entries that are rejected, and why.
    async fn feed(&mut self, entries: impl IntoIterator<Item = impl IntoEntry>) -> Vec<(usize, String)> {
        let mut batch = batch_at(self.next_offset.unwrap_or(0), entries);
        match &mut self.next_offset {
            Some(next_offset) => *next_offset = batch.spans[0].to,
            None => batch.spans.clear(),
        }
        let written = self.sink.write(&batch).await.unwrap();
        assert!(written.unfinished.is_none());
        written.rejected.into_iter().map(|(entry, rejection)| (entry, rejection.reason)).collect()
    }
}

trait IntoEntry {
    fn into_entry(self) -> Entry;
}

impl IntoEntry for Entry {
    fn into_entry(self) -> Entry {
        self
    }
}

impl IntoEntry for Record {
    fn into_entry(self) -> Entry {
        Message::from(self).into()
    }
}

impl IntoEntry for &str {
    fn into_entry(self) -> Entry {
        Record::of(self.to_owned()).into_entry()
    }
}

fn env(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; see tests/rig"))
}

fn build(options: &str) -> Result<Box<dyn Sink>, String> {
    let options: Options = options.split_whitespace().map(|option| option.split_once('=').unwrap()).collect();
    let App::Sink(sink) = (SPEC.build)(&options).map_err(|error| error.to_string())? else { panic!() };
    Ok(sink)
}

fn partition(number: i32) -> Partition {
    Partition { group: "s.mongodb".into(), topic: "s.http".into(), number, topic_id: "first".into() }
}

async fn standing(sink: &mut Box<dyn Sink>) -> Standing {
    let claim = Claim { partition: partition(0), start: 0, overwrite: None };
    sink.claim(&[claim]).await.unwrap().unwrap().remove(0)
}

fn numbered(numbers: impl IntoIterator<Item = i64>) -> Vec<Record> {
    numbers.into_iter().map(|number| Record::of(format!(r#"{{"n":{number}}}"#))).collect()
}

/// The entries at offsets `from..` of partition 0.
fn batch_at(from: i64, entries: impl IntoIterator<Item = impl IntoEntry>) -> Batch {
    let partition = partition(0);
    let mut entries: Vec<_> = entries.into_iter().map(IntoEntry::into_entry).collect();
    for (entry, offset) in entries.iter_mut().zip(from..) {
        entry.origin = Some(Position { topic: partition.topic.clone(), partition: 0, offset });
    }
    Batch { spans: vec![Span { partition, from, to: from + entries.len() as i64 }], entries }
}

#[track_caller]
fn assert_rejected(rejected: Vec<(usize, String)>, expected: &[(usize, &str)]) {
    let agrees = |((entry, reason), (expected, part)): (&(usize, String), &(usize, &str))| {
        entry == expected && reason.contains(part)
    };
    assert!(rejected.len() == expected.len() && rejected.iter().zip(expected).all(agrees), "{rejected:#?}");
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in: {text}");
}

#[track_caller]
fn retry_reason<T>(outcome: Result<T, SinkError>) -> String {
    match outcome.err() {
        Some(SinkError::Retry(reason)) => reason,
        other => panic!("expected a retry, got {other:?}"),
    }
}
