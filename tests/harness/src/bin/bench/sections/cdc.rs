//! Inserts and updates of one table, in transactions of a hundred, while a program captures them into a topic.

use std::time::{Duration, Instant};

use leat_harness::{Database, PATIENCE, Process, Rig, free_port, unique, until};
use rdkafka::Message;

use crate::contest::{self, Contender, Entrant};
use crate::programs::{HEAP, Stack, java};
use crate::purchases::{AT, ITEM, NOTE, Purchases};
use crate::report;
use crate::running::{Running, Sample};
use crate::servers::Bench;
use crate::topic::{PARTITIONS, Topic};

const ROWS_PER_TRANSACTION: usize = 100;

pub fn run(bench: &Bench) {
    let rig = Rig::up(&["postgres-logical", "debezium"], &[]);
    let leat = |name, stack, option| Entrant::new(name, false, Capture::start(bench, &rig, Some((stack, option))));
    let mut entrants = vec![
        leat("Leat, Debezium's events", Stack::Leat, "--envelope=debezium"),
        leat("Leat, bare rows", Stack::Leat, "--envelope=none"),
    ];
    for (index, folder) in bench.settings.against.iter().enumerate() {
        entrants.push(leat(folder.to_str().unwrap(), Stack::Against(index), "--envelope=debezium"));
    }
    if !bench.settings.no_peers {
        entrants.push(Entrant::new("Debezium", true, Capture::start(bench, &rig, None)));
    }
    let purchases = bench.purchases();
    let outcomes = contest::hold(bench, &mut entrants, &purchases);
    report::comparison(&format!("Changes of rows of {} bytes", purchases.size), &outcomes);
}

struct Capture<'a> {
    running: Running,
    topic: Topic<'a>,
    database: Database,
    is_leat: bool,
    changes: usize,
    bench: &'a Bench,
}

impl<'a> Capture<'a> {
    /// With no build and option of Leat it is Debezium.
    fn start(bench: &'a Bench, rig: &Rig, leat: Option<(Stack, &str)>) -> Self {
        let (database, prefix) = (Database::on(rig.get("POSTGRES_LOGICAL_URL")), unique("bench"));
        let topic = Topic::named(&bench.kafka, format!("{prefix}.public.purchases"), PARTITIONS);
        database.run(
            "CREATE TABLE purchases (id bigint PRIMARY KEY, buyer text, item text, at timestamptz, note text, lines text,
             amount numeric(10,2))",
        );
        let running = match leat {
            Some((stack, option)) => {
                let mut command = stack.binary(bench, "leat-postgres-cdc");
                command.args(["--brokers", &bench.kafka.brokers, "--output", &topic.name, "--admin-port=0", option]);
                Running::start(command.args([&format!("--url={}?sslmode=disable", database.url), "--tables=purchases"]))
            }
            None => debezium(bench, rig, &database, &prefix),
        };
        let is_read =
            "SELECT FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'START_REPLICATION%'";
        database.until_rows(is_read, &[""]);
        Self { running, topic, database, is_leat: leat.is_some(), changes: 0, bench }
    }

    /// A topic that is written in transactions has more offsets than records.
    fn captured(&self) -> usize {
        match self.is_leat {
            true => self.running.process.metric("", "leat_records_out_total") as usize,
            false => self.topic.ends().iter().sum::<i64>() as usize,
        }
    }
}

impl Contender for Capture<'_> {
    fn round(&mut self, purchases: &Purchases, records: usize) -> Sample {
        let pairs = records.div_ceil(2 * ROWS_PER_TRANSACTION);
        let (first, count, lines) = (self.changes / 2, pairs * 2 * ROWS_PER_TRANSACTION, &purchases.lines);
        let writes = format!(
            "DO $$ DECLARE low bigint; high bigint; BEGIN FOR pair IN 0..{pairs} - 1 LOOP
               low := {first} + pair * {ROWS_PER_TRANSACTION}; high := low + {ROWS_PER_TRANSACTION} - 1;
               INSERT INTO purchases
                 SELECT id, 'user-' || id, '{ITEM}', '{AT}', '{NOTE}', '{lines}', 1.25 FROM generate_series(low, high) id;
               COMMIT;
               UPDATE purchases SET amount = amount + 1 WHERE id BETWEEN low AND high;
               COMMIT;
             END LOOP; END $$"
        );
        self.changes += count;
        let sample = self.running.measure(self.bench, || {
            self.database.run(&writes);
            let (mut captured, mut moved) = (self.captured(), Instant::now());
            while captured < self.changes {
                assert!(moved.elapsed() < PATIENCE, "the program is stuck at {captured} of {}", self.changes);
                std::thread::sleep(Duration::from_millis(50));
                if std::mem::replace(&mut captured, self.captured()) != captured {
                    moved = Instant::now();
                }
            }
            count
        });
        let mut read = 0;
        self.topic
            .read_round(|event| read += usize::from(str::from_utf8(event.payload().unwrap()).unwrap().contains(NOTE)));
        assert_eq!(read, count);
        sample
    }

    fn start_seconds(&self) -> Option<f64> {
        Some(self.running.start_seconds)
    }
}

/// A standalone worker, which is at least once. It has large batches, and writes no schema into each event.
fn debezium(bench: &Bench, rig: &Rig, database: &Database, prefix: &str) -> Running {
    let (folder, port) = (bench.folder.path(), database.url.rsplit([':', '/']).nth(1).unwrap());
    let worker = format!(
        "bootstrap.servers={} listeners=http://127.0.0.1:{} plugin.discovery=service_load offset.storage.file.filename=offsets
         key.converter=org.apache.kafka.connect.json.JsonConverter key.converter.schemas.enable=false
         value.converter=org.apache.kafka.connect.json.JsonConverter value.converter.schemas.enable=false
         producer.batch.size=262144 producer.linger.ms=20",
        bench.kafka.brokers,
        free_port()
    );
    let connector = format!(
        "name=c connector.class=io.debezium.connector.postgresql.PostgresConnector plugin.name=pgoutput topic.prefix={prefix}
         database.hostname=127.0.0.1 database.port={port} database.user=postgres database.dbname={} database.sslmode=disable
         max.batch.size=8192 max.queue.size=32768 poll.interval.ms=50",
        database.name
    );
    for (name, settings) in [("worker", worker), ("connector", connector)] {
        std::fs::write(folder.join(name), settings.replace(' ', "\n")).unwrap();
    }
    let arguments = [HEAP, "org.apache.kafka.connect.cli.ConnectStandalone", "worker", "connector"];
    let (began, process) =
        (Instant::now(), Process::start(java(rig.get("DEBEZIUM_CLASSPATH"), &arguments).current_dir(folder)));
    until("Debezium to stream", || (process.log() + &process.stdout()).contains("Processing messages"));
    Running { process, start_seconds: began.elapsed().as_secs_f64() }
}
