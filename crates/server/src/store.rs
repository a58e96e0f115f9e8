//! The server's database. Each row's body is the JSON of its type.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Mutex;

use leat_topology::outside::OutsideApp;
use rusqlite::{Connection, Params, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::instance::AppInstance;
use crate::lock;
use crate::release::{Release, Stream};

/// Kept in SQLite's `user_version`.
const FORMAT: u32 = 2;
const FORMAT_1: &str = "
    CREATE TABLE streams (name TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
    CREATE TABLE releases (
        stream TEXT, version INTEGER, body TEXT NOT NULL, state TEXT AS (body ->> 'state') STORED,
        PRIMARY KEY (stream, version)
    ) STRICT;
    CREATE TABLE instances (id TEXT PRIMARY KEY, body TEXT NOT NULL) STRICT;
    CREATE TABLE apps (type TEXT, name TEXT, version TEXT, body TEXT NOT NULL, PRIMARY KEY (type, name, version)) STRICT;";
/// What format 2 adds. The table is there already if a user has gone back to format 1 and come forward again.
const FORMAT_2: &str =
    "CREATE TABLE IF NOT EXISTS destroyed_topics (stream TEXT, body TEXT, PRIMARY KEY (stream, body)) STRICT;";

#[derive(Clone, Deserialize, Serialize)]
pub struct Registration {
    #[serde(flatten)]
    pub app: OutsideApp,
    pub is_default: bool,
}

pub struct Store(Mutex<Connection>);

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |error| format!("cannot open {}: {error}", path.display());
        // It may hold secrets, in a folder that others can open. SQLite gives its journal the same mode, and says why
        // if the file cannot be made.
        let _ = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
        let connection = Connection::open(path).map_err(failed)?;
        match connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(failed)? {
            former @ (0 | 1) => {
                let base = if former == 0 { FORMAT_1 } else { "" };
                let upgrade = format!("BEGIN; {base} {FORMAT_2} PRAGMA user_version = {FORMAT}; COMMIT");
                connection.execute_batch(&upgrade).map_err(failed)?;
            }
            FORMAT => {}
            other => {
                return Err(format!(
                    "{} has format {other}, and this release knows only {FORMAT}; run a newer one",
                    path.display()
                )
                .into());
            }
        }
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL").map_err(failed)?;
        Ok(Self(Mutex::new(connection)))
    }

    pub fn streams(&self) -> Result<Vec<Stream>> {
        self.read("SELECT body FROM streams ORDER BY name", [])
    }

    pub fn stream(&self, name: &str) -> Result<Option<Stream>> {
        Ok(self.read("SELECT body FROM streams WHERE name = ?", [name])?.pop())
    }

    /// Newest first.
    pub fn releases(&self, stream: &str) -> Result<Vec<Release>> {
        self.read("SELECT body FROM releases WHERE stream = ? ORDER BY version DESC", [stream])
    }

    pub fn latest(&self, stream: &str) -> Result<Option<Release>> {
        Ok(self.read("SELECT body FROM releases WHERE stream = ? ORDER BY version DESC LIMIT 1", [stream])?.pop())
    }

    pub fn deployed(&self, stream: &str) -> Result<Option<Release>> {
        Ok(self.read("SELECT body FROM releases WHERE stream = ? AND state = 'deployed'", [stream])?.pop())
    }

    pub fn all_deployed(&self) -> Result<Vec<Release>> {
        self.read("SELECT body FROM releases WHERE state = 'deployed' ORDER BY stream", [])
    }

    /// All of them, or none.
    pub fn save(&self, stream: Option<&Stream>, releases: &[&Release]) -> Result<()> {
        self.write(|database| {
            if let Some(stream) = stream {
                database.execute("REPLACE INTO streams VALUES (?, ?)", params![stream.name, json(stream)])?;
            }
            releases.iter().try_for_each(|release| {
                let row = params![release.stream, release.version, json(release)];
                database.execute("REPLACE INTO releases VALUES (?, ?, ?)", row).map(drop)
            })
        })
    }

    pub fn delete_stream(&self, name: &str) -> Result<()> {
        self.write(|database| {
            database.execute("DELETE FROM releases WHERE stream = ?", [name])?;
            database.execute("DELETE FROM streams WHERE name = ?", [name]).map(drop)
        })
    }

    /// The ids of the topics that were deleted with earlier streams of this name.
    pub fn destroyed_topics(&self, stream: &str) -> Result<Vec<String>> {
        self.read("SELECT body FROM destroyed_topics WHERE stream = ?", [stream])
    }

    pub fn note_destroyed_topic(&self, stream: &str, id: &str) -> Result<()> {
        let row = params![stream, json(&id)];
        self.write(|database| database.execute("REPLACE INTO destroyed_topics VALUES (?, ?)", row).map(drop))
    }

    pub fn instances(&self) -> Result<Vec<AppInstance>> {
        self.read("SELECT body FROM instances", [])
    }

    pub fn save_instance(&self, instance: &AppInstance) -> Result<()> {
        let row = params![instance.id, json(instance)];
        self.write(|database| database.execute("REPLACE INTO instances VALUES (?, ?)", row).map(drop))
    }

    pub fn delete_instance(&self, id: &str) -> Result<()> {
        self.write(|database| database.execute("DELETE FROM instances WHERE id = ?", [id]).map(drop))
    }

    /// Among the versions of an app, the default comes first, and then the newest.
    pub fn registrations(&self) -> Result<Vec<Registration>> {
        self.read("SELECT body FROM apps ORDER BY name, type, body ->> 'is_default' DESC, rowid DESC", [])
    }

    pub fn register(&self, registrations: &[Registration]) -> Result<()> {
        const UPSERT: &str = "INSERT INTO apps VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body";
        self.write(|database| {
            registrations.iter().try_for_each(|registration @ Registration { app, .. }| {
                database
                    .execute(UPSERT, params![app.kind.to_string(), app.name, app.version, json(registration)])
                    .map(drop)
            })
        })
    }

    pub fn unregister(&self, app: &OutsideApp) -> Result<()> {
        let key = params![app.kind.to_string(), app.name, app.version];
        self.write(|database| {
            database.execute("DELETE FROM apps WHERE (type, name, version) = (?, ?, ?)", key).map(drop)
        })
    }

    fn read<T: DeserializeOwned>(&self, query: &str, parameters: impl Params) -> Result<Vec<T>> {
        let bodies = lock(&self.0).prepare(query).and_then(|mut statement| {
            statement.query_map(parameters, |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()
        });
        let bodies = bodies.map_err(|error| format!("cannot read the server's database: {error}"))?;
        let damaged =
            |error: serde_json::Error| format!("a row of the server's database is damaged at {}", error.column());
        bodies.iter().map(|body| Ok(serde_json::from_str(body).map_err(damaged)?)).collect()
    }

    fn write(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<()>) -> Result<()> {
        let mut connection = lock(&self.0);
        let written = connection.transaction().and_then(|change| work(&change).and_then(|()| change.commit()));
        written.map_err(|error| format!("cannot write to the server's database: {error}").into())
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_its_user_can_read_a_new_database_and_its_journal() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("server.db")).unwrap();
        store.delete_stream("s").unwrap();
        for file in folder.path().read_dir().unwrap().map(|file| file.unwrap()) {
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0, "{file:?}");
        }
    }

    #[test]
    fn format_1_opens_and_a_later_one_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("server.db");
        let app = r#"{"stream":"s","label":"log","app":"log","outside":null,"count":1,"arguments":{"input":"t"},
            "inputs":["t"],"further_inputs":[],"outputs":[],"is_stateful":false,"hands_over":false,"stop_seconds":25,
            "forced_in":0}"#;
        let release = format!(
            r#"{{"stream":"s","version":1,"state":"deployed","action":"deploy","created":1,"reason":null,
            "recipe":{{"definition":":t > log","properties":{{}},"functions":{{}}}},"apps":[{app}]}}"#
        );
        let instance = format!(
            r#"{{"id":"i","app":{app},"slot":0,"release":1,"phase":"running","process":{{"pid":7,"birth":"b:1"}},
            "started":1,"restarts":0,"log_start":0,"members_before":[]}}"#
        );
        let by_hand = Connection::open(&path).unwrap();
        by_hand.execute_batch(&format!("{FORMAT_1} PRAGMA user_version = 1")).unwrap();
        let stream = r#"{"name":"s","description":"","recipe":{"definition":"log","properties":{},"functions":{}}}"#;
        by_hand.execute("INSERT INTO streams VALUES ('s', ?)", [stream]).unwrap();
        by_hand.execute("INSERT INTO releases VALUES ('s', 1, ?)", [release]).unwrap();
        by_hand.execute("INSERT INTO instances VALUES ('i', ?)", [instance]).unwrap();
        let store = Store::open(&path).unwrap();
        assert!(store.deployed("s").unwrap().unwrap().apps[0] == store.instances().unwrap()[0].app);
        assert!(!store.stream("s").unwrap().unwrap().is_new() && store.destroyed_topics("s").unwrap().is_empty());

        by_hand.pragma_update(None, "user_version", 3).unwrap();
        assert!(Store::open(&path).err().unwrap().message.contains("has format 3"));
    }
}
