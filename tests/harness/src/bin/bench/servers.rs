//! What all sections share.

use leat_harness::{Database, Kafka, Rig};
use tempfile::TempDir;

use crate::purchases::Purchases;
use crate::settings::Settings;

/// Records that have been read are deleted, and their space should come free at once.
const KAFKA_SETTINGS: &str =
    "log.segment.bytes=134217728\nlog.segment.delete.delay.ms=0\nlog.retention.check.interval.ms=2000";

pub struct Bench {
    pub settings: Settings,
    pub kafka: Kafka,
    /// The broker's process, if it is on this machine.
    pub broker: Option<u32>,
    pub database: Database,
    pub folder: TempDir,
    postgres_url: String,
    _rig: Option<Rig>,
}

impl Bench {
    pub fn start(settings: Settings) -> Self {
        let (brokers, postgres_url, rig) = match (std::env::var("KAFKA_BROKERS"), std::env::var("POSTGRES_URL")) {
            (Ok(brokers), Ok(url)) => (brokers, url, None),
            _ => {
                let rig =
                    Rig::up(&["kafka", "postgres"], &[("KAFKA_SETTINGS", KAFKA_SETTINGS), ("KAFKA_JIT_LEVEL", "4")]);
                (rig.get("KAFKA_BROKERS").to_owned(), rig.get("POSTGRES_URL").to_owned(), Some(rig))
            }
        };
        let broker =
            rig.as_ref().map_or(std::env::var("KAFKA_PROCESS").ok(), |rig| Some(rig.get("KAFKA_PROCESS").into()));
        let (kafka, mut database) = (Kafka::at(&brokers), Database::on(&postgres_url));
        database.url += "?sslmode=disable";
        Self {
            settings,
            kafka,
            broker: broker.map(|id| id.parse().unwrap()),
            database,
            folder: TempDir::with_prefix("leat-bench-").unwrap(),
            postgres_url,
            _rig: rig,
        }
    }

    /// Of the first size.
    pub fn purchases(&self) -> Purchases {
        Purchases::new(self.settings.sizes[0], self.settings.keys)
    }

    pub fn purchases_of_each_size(&self) -> impl Iterator<Item = Purchases> {
        self.settings.sizes.iter().map(|&size| Purchases::new(size, self.settings.keys))
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        let server = Database { url: self.postgres_url.clone(), name: String::new() };
        server.run(&format!("DROP DATABASE {} WITH (FORCE)", self.database.name));
    }
}
