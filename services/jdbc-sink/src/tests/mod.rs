//! The sink, driven through its trait against real databases. `tests/rig up postgres mariadb pgbouncer` starts them.

mod filling;
mod offsets;
mod outages;
mod rejections;
mod tables;
mod types;
mod upserts;

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use leat_core::app::{App, Batch, Claim, Entry, Partition, Sink, SinkError, Span, Standing, Surroundings};
use leat_core::options::{FromOption, Options};
use leat_core::{Message, Position, Record};
use tempfile::TempDir;

use crate::SPEC;
use crate::address::Product::{MySql, Postgres, Sqlite};
use crate::address::{Address, Product};
use crate::database::Database;

/// A schema, database or file that one test has to itself.
struct Db {
    product: Product,
    name: String,
    url: String,
    admin: Database,
    _folder: TempDir,
}

impl Db {
    async fn new(product: Product) -> Self {
        let (name, folder) = (format!("t{:x}", fastrand::u64(..)), TempDir::new().unwrap());
        let (server, url, setup) = match product {
            Postgres => {
                let (server, setup) = (env("POSTGRES_URL"), format!("CREATE SCHEMA {name}; SET search_path = {name}"));
                (server.clone(), format!("jdbc:{server}?currentSchema={name}"), setup + "; SET timezone = 'UTC'")
            }
            MySql => {
                let server = env("MARIADB_URL");
                let url = format!("jdbc:{}/{name}?", server.rsplit_once('/').unwrap().0);
                (server, url, format!("CREATE DATABASE {name} CHARACTER SET utf8mb4; USE {name}"))
            }
            Sqlite => {
                let url = format!("jdbc:sqlite:{}?", folder.path().join("test.db").display());
                (url.clone(), url, "SELECT 1".into())
            }
        };
        let admin = Database::connect(&Address::from_option(&server).unwrap(), true).await.unwrap();
        let mut db = Self { product, name, url, admin, _folder: folder };
        db.sql(&setup).await;
        db
    }

    async fn servers() -> Vec<Self> {
        vec![Self::new(Postgres).await, Self::new(MySql).await]
    }

    async fn each() -> Vec<Self> {
        Self::servers().await.into_iter().chain([Self::new(Sqlite).await]).collect()
    }

    /// The rows, with `|` between their values.
    async fn sql(&mut self, sql: &str) -> Vec<String> {
        println!("{:?}: {sql}", self.product);
        self.admin.run(vec![sql.into()]).await.unwrap().iter().map(|row| row.join("|")).collect()
    }

    async fn wait_until(&mut self, query: &str, expected: &[&str]) {
        let deadline = Instant::now() + Duration::from_secs(30);
        while self.sql(query).await != expected {
            assert!(Instant::now() < deadline, "{query} never gave {expected:?}");
            // MariaDB refreshes its list of transactions only after a tenth of a second without a reader.
            tokio::time::sleep(Duration::from_millis(120)).await;
        }
    }

    /// A sink for the table `t`, not yet opened. `options` are `name=value`, with spaces between.
    fn build(&self, options: &str) -> Box<dyn Sink> {
        let given = options.split_whitespace().map(|option| option.split_once('=').unwrap());
        let options: Options = [("url", &*self.url), ("table-name", "t")].into_iter().chain(given).collect();
        let Ok(App::Sink(sink)) = (SPEC.build)(&options).map_err(|error| panic!("{error}")) else { panic!() };
        sink
    }

    async fn open(&self, options: &str, stores_offsets: bool) -> Result<Box<dyn Sink>, SinkError> {
        let mut sink = self.build(options);
        sink.open(&Surroundings { label: "jdbc".into(), host: Ipv4Addr::LOCALHOST.into(), stores_offsets }).await?;
        Ok(sink)
    }

    async fn sink(&self, options: &str) -> Box<dyn Sink> {
        self.open(options, false).await.unwrap()
    }

    /// A sink that stores offsets, and has claimed partition 0.
    async fn owner(&self, options: &str) -> Box<dyn Sink> {
        let mut sink = self.open(options, true).await.unwrap();
        standing(&mut sink).await;
        sink
    }

    /// Why the sink refuses to start.
    async fn refusal(&self, options: &str) -> String {
        match self.open(options, true).await.err() {
            Some(SinkError::Stop(reason)) => reason,
            other => panic!("{:?} with {options}: {other:?}", self.product),
        }
    }

    /// Makes a user with the password `hunter2` and every right to `t`, and returns the options that use it.
    async fn user(&mut self) -> String {
        let name = self.name.clone();
        let create = match self.product {
            Postgres => format!(
                "CREATE USER {name} PASSWORD 'hunter2' IN ROLE with_password; GRANT USAGE ON SCHEMA {name} TO {name}"
            ),
            _ => format!("CREATE USER {name} IDENTIFIED BY 'hunter2'"),
        };
        self.sql(&format!("{create}; GRANT ALL ON t TO {name}")).await;
        format!("username={name} password=hunter2")
    }
}

fn env(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; see tests/rig"))
}

fn partition(number: i32) -> Partition {
    Partition { group: "s.jdbc".into(), topic: "s.http".into(), number, topic_id: "first".into() }
}

async fn standing(sink: &mut Box<dyn Sink>) -> Standing {
    let claim = Claim { partition: partition(0), start: 0, overwrite: None };
    sink.claim(&[claim]).await.unwrap().unwrap().remove(0)
}

fn records(payloads: impl IntoIterator<Item = impl ToString>) -> Vec<Record> {
    payloads.into_iter().map(|payload| Record::of(payload.to_string())).collect()
}

fn numbered(ids: impl IntoIterator<Item = i64>) -> Vec<Record> {
    records(ids.into_iter().map(|id| format!(r#"{{"id":{id}}}"#)))
}

fn batch(records: Vec<Record>) -> Batch {
    Batch { entries: records.into_iter().map(|record| Message::from(record).into()).collect(), spans: Vec::new() }
}

/// The records at offsets `from..` of partition 0.
fn batch_at(from: i64, records: Vec<Record>) -> Batch {
    let partition = partition(0);
    let entry = |(record, offset)| {
        let origin = Some(Position { topic: partition.topic.clone(), partition: 0, offset });
        Entry::from(Message { origin, ..Message::from(record) })
    };
    let entries: Vec<_> = records.into_iter().zip(from..).map(|pair: (Record, i64)| entry(pair)).collect();
    Batch { spans: vec![Span { partition, from, to: from + entries.len() as i64 }], entries }
}

/// The entries that are rejected, and why.
async fn write(sink: &mut Box<dyn Sink>, batch: Batch) -> Vec<(usize, String)> {
    let written = sink.write(&batch).await.unwrap();
    written.rejected.into_iter().map(|(entry, rejection)| (entry, rejection.reason)).collect()
}

async fn post(sink: &mut Box<dyn Sink>, payloads: &[&str]) -> Vec<(usize, String)> {
    write(sink, batch(records(payloads))).await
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
