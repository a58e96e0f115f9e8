//! The sink, driven through its trait against real databases. `tests/rig up postgres mariadb mysql pgbouncer` starts
//! them.

mod changes;
mod children;
mod conformance;
mod decoded;
mod filling;
mod offsets;
mod outages;
mod pgcopy;
mod rejections;
mod tables;
mod types;
mod upserts;

use std::time::{Duration, Instant};

use leat_conformance::{assert_has, assert_rejected, batch_at, env, keyed, partition, retry_reason, stored_offset};
use leat_core::app::{Batch, Claim, Sink, SinkError, StoredOffset};
use leat_core::options::{FromOption, Options};
use leat_core::{Message, Record};
use tempfile::TempDir;

use self::Server::{MariaDb, MySql, Postgres, Sqlite};
use crate::SPEC;
use crate::database::Database;
use leat_sql::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Server {
    Postgres,
    MariaDb,
    MySql,
    Sqlite,
}

/// A schema, database or file that one test has to itself.
struct Db {
    server: Server,
    name: String,
    url: String,
    admin: Database,
    folder: TempDir,
}

impl Server {
    fn url(self) -> String {
        env(match self {
            Postgres => "POSTGRES_URL",
            MariaDb => "MARIADB_URL",
            MySql => "MYSQL_URL",
            Sqlite => panic!("SQLite has no server"),
        })
    }
}

impl Db {
    async fn new(server: Server) -> Self {
        let (name, folder) = (format!("t{:x}", fastrand::u64(..)), TempDir::new().unwrap());
        let (admin_url, url, setup) = match server {
            Postgres => {
                let setup = format!("CREATE SCHEMA {name}; SET search_path = {name}; SET timezone = 'UTC'");
                (server.url(), format!("jdbc:{}?currentSchema={name}", server.url()), setup)
            }
            MariaDb | MySql => {
                let url = format!("jdbc:{}/{name}?", server.url().rsplit_once('/').unwrap().0);
                (server.url(), url, format!("CREATE DATABASE {name} CHARACTER SET utf8mb4; USE {name}"))
            }
            Sqlite => {
                let url = format!("jdbc:sqlite:{}?", folder.path().join("test.db").display());
                (url.clone(), url, "SELECT 1".into())
            }
        };
        let admin = Database::connect(&Address::from_option(&admin_url).unwrap(), true).await.unwrap();
        let mut db = Self { server, name, url, admin, folder };
        db.sql(&setup).await;
        db
    }

    async fn mysql_family() -> Vec<Self> {
        vec![Self::new(MariaDb).await, Self::new(MySql).await]
    }

    async fn servers() -> Vec<Self> {
        [Self::new(Postgres).await].into_iter().chain(Self::mysql_family().await).collect()
    }

    async fn each() -> Vec<Self> {
        Self::servers().await.into_iter().chain([Self::new(Sqlite).await]).collect()
    }

    /// The rows, with `|` between their values.
    async fn sql(&mut self, sql: &str) -> Vec<String> {
        println!("{:?}: {sql}", self.server);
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

    /// Makes a trigger on `t` that runs a statement for each row that meets the condition.
    async fn trigger(&mut self, name: &str, event: &str, condition: &str, statement: &str) {
        let head = format!("CREATE TRIGGER {name} {event} ON t FOR EACH ROW");
        let body = format!("IF {condition} THEN {statement}; END IF");
        self.sql(&match self.server {
            Postgres => format!(
                "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql SET search_path = {}
                 AS $$ BEGIN {body}; RETURN coalesce(new, old); END $$; {head} EXECUTE FUNCTION {name}()",
                self.name
            ),
            MariaDb | MySql => format!("{head} {body}"),
            Sqlite => format!("{head} WHEN {condition} BEGIN {statement}; END"),
        })
        .await;
    }

    /// A sink for the table `t`. `options` are `name=value`, with spaces between.
    async fn open(&self, options: &str, stores_offsets: bool) -> Result<Box<dyn Sink>, SinkError> {
        leat_conformance::open(&SPEC, &format!("url={} table-name=t {options}", self.url), stores_offsets).await
    }

    async fn sink(&self, options: &str) -> Box<dyn Sink> {
        self.open(options, false).await.unwrap()
    }

    /// A sink that stores offsets, and has claimed partition 0.
    async fn owner(&self, options: &str) -> Box<dyn Sink> {
        let mut sink = self.open(options, true).await.unwrap();
        stored_offset(&mut sink).await;
        sink
    }

    /// Why the sink refuses to start.
    async fn refusal(&self, options: &str) -> String {
        match self.open(options, true).await.err() {
            Some(SinkError::Stop(reason)) => reason,
            other => panic!("{:?} with {options}: {other:?}", self.server),
        }
    }

    /// Makes a user with the password `hunter2` and every right to `t`, and returns the options that use it.
    async fn user(&mut self) -> String {
        let name = self.name.clone();
        let create = match self.server {
            Postgres => format!(
                "CREATE USER {name} PASSWORD 'hunter2' IN ROLE with_password; GRANT USAGE ON SCHEMA {name} TO {name}"
            ),
            _ => format!("CREATE USER {name} IDENTIFIED BY 'hunter2'"),
        };
        self.sql(&format!("{create}; GRANT ALL ON t TO {name}")).await;
        format!("username={name} password=hunter2")
    }
}

fn records(payloads: impl IntoIterator<Item = impl ToString>) -> Vec<Record> {
    payloads.into_iter().map(|payload| Record::of(payload.to_string())).collect()
}

fn numbered(ids: impl IntoIterator<Item = i64>) -> Vec<Record> {
    records(ids.into_iter().map(|id| format!(r#"{{"id":{id}}}"#)))
}

fn with_id(id: &str, payload: &str) -> Record {
    let mut record = Record::of(payload.to_owned());
    leat_core::id::set_chosen(&mut record, id.as_bytes());
    record
}

fn batch(records: Vec<Record>) -> Batch {
    Batch { entries: records.into_iter().map(|record| Message::from(record).into()).collect(), ..Batch::default() }
}

/// The entries that are rejected, and why.
async fn write(sink: &mut Box<dyn Sink>, batch: Batch) -> Vec<(usize, String)> {
    let written = sink.write(&batch).await.unwrap();
    written.rejected.into_iter().map(|(entry, rejection)| (entry, rejection.reason)).collect()
}

async fn post(sink: &mut Box<dyn Sink>, payloads: &[&str]) -> Vec<(usize, String)> {
    write(sink, batch(records(payloads))).await
}
