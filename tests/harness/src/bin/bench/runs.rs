//! One measured run of each program. Every run checks its output.

use std::process::Command;
use std::time::Instant;

use leat_harness::{Database, Kafka, Process, Rig, binary, http, unique, until};
use tempfile::TempDir;

const PARTITIONS: i32 = 4;
const INPUT: &str = "input";
const NOTE: &str = "leave the parcel with the neighbour if nobody answers the door by noon";

pub struct Figures {
    /// Records a second.
    pub rate: f64,
    pub cpu_micros: Option<f64>,
    pub idle_mib: Option<f64>,
    pub peak_mib: Option<f64>,
}

impl Figures {
    fn of(process: &Process, records: usize, began: Instant, idle_mib: Option<f64>) -> Self {
        let rate = records as f64 / began.elapsed().as_secs_f64();
        Self {
            rate,
            cpu_micros: Some(process.cpu_seconds() * 1e6 / records as f64),
            idle_mib,
            peak_mib: Some(process.memory("VmHWM")),
        }
    }
}

/// About 200 bytes. The field that the filter reads is the last.
fn purchase(id: usize) -> String {
    let (user, amount) = (id % 5000, id % 1000);
    format!(
        r#"{{"id":{id},"buyer":"user-{user}","item":"copper kettle, 2 litres","at":"2025-06-01T12:00:00Z","note":"{NOTE}","amount":{amount}.25}}"#
    )
}

pub struct Bench {
    kafka: Kafka,
    database: Database,
    folder: TempDir,
    records: usize,
    seconds: u32,
    _rig: Rig,
}

impl Bench {
    /// The input is written by `http-ingest`, so that its records have the headers that real ones do.
    pub fn start(records: usize, seconds: u32) -> Self {
        let rig = Rig::up(&["kafka", "postgres"], &[("KAFKA_SETTINGS", "log.segment.delete.delay.ms=0")]);
        let (kafka, database) = (Kafka::at(rig.get("KAFKA_BROKERS")), Database::on(rig.get("POSTGRES_URL")));
        let bench = Self { kafka, database, folder: TempDir::new().unwrap(), records, seconds, _rig: rig };
        bench.kafka.create(INPUT, PARTITIONS, &[]);
        let ingest = Process::ready(
            &mut bench.service("leat-http-ingest", &["--port=0", "--output", INPUT, "--key-expression=payload.buyer"]),
        );
        for first in (0..records).step_by(1000) {
            let lines: Vec<_> = (first..records.min(first + 1000)).map(purchase).collect();
            http::send(&ingest.url(), &[("content-type", "application/x-ndjson")], lines.join("\n"));
        }
        let row = |id| {
            format!(
                "{id}\tuser-{}\tcopper kettle, 2 litres\t2025-06-01T12:00:00Z\t{NOTE}\t{}.25\n",
                id % 5000,
                id % 1000
            )
        };
        std::fs::write(bench.folder.path().join("rows"), (0..records).map(row).collect::<String>()).unwrap();
        let script = format!(
            "wrk.method = 'POST'\nwrk.body = '{}'\nwrk.headers['Content-Type'] = 'application/json'\n",
            purchase(123_456)
        );
        std::fs::write(bench.folder.path().join("post.lua"), script + "wrk.headers['username'] = 'user-1'\n").unwrap();
        bench
    }

    pub fn bare_axum(&self) -> Figures {
        self.under_http_load(&Process::ready(binary("bench").arg("axum"))).0
    }

    pub fn ingest(&self) -> Figures {
        self.with_output(|output| {
            let app = Process::ready(&mut self.service("leat-http-ingest", &["--port=0", "--output", output]));
            let (figures, answered) = self.under_http_load(&app);
            assert!(self.kafka.size(output) >= answered);
            figures
        })
    }

    pub fn copy_loop(&self) -> Figures {
        self.with_output(|output| {
            let (process, began) =
                (Process::ready(binary("bench").args(["copy", &self.kafka.brokers, INPUT, output])), Instant::now());
            until("the copy", || self.kafka.size(output) == self.records);
            Figures::of(&process, self.records, began, None)
        })
    }

    pub fn filter(&self) -> Figures {
        self.processor("leat-filter", "--expression=payload.amount >= 0")
    }

    pub fn transform(&self) -> Figures {
        self.processor(
            "leat-transform",
            "--expression={id: payload.id, buyer: payload.buyer.toUpperCase(), amount: payload.amount}",
        )
    }

    pub fn log(&self) -> Figures {
        self.reader(&|input, group| {
            let service = self.service("leat-log-sink", &["--input", input, "--group", group]);
            let mut silenced = Command::new("sh");
            silenced.args(["-c", r#"exec "$@" >/dev/null"#, "sh"]).arg(service.get_program()).args(service.get_args());
            silenced
        })
    }

    pub fn psql_copy(&self) -> Figures {
        self.with_table(|| {
            let (mut psql, began) = (Command::new("psql"), Instant::now());
            Process::finish(
                psql.args(["-X", &self.database.url, "-c", r"\copy purchases FROM rows"]).current_dir(&self.folder),
                0,
            );
            Figures {
                rate: self.records as f64 / began.elapsed().as_secs_f64(),
                cpu_micros: None,
                idle_mib: None,
                peak_mib: None,
            }
        })
    }

    pub fn jdbc(&self) -> Figures {
        let options = ["--url", &self.database.url, "--table-name=purchases"];
        self.with_table(|| {
            self.reader(&|input, group| {
                self.service("leat-jdbc-sink", &[&options[..], &["--input", input, "--group", group]].concat())
            })
        })
    }

    fn processor(&self, program: &str, expression: &str) -> Figures {
        self.with_output(|output| {
            let figures = self.reader(&|input, group| {
                self.service(program, &[expression, "--input", input, "--group", group, "--output", output])
            });
            assert!(self.kafka.size(output) >= self.records);
            figures
        })
    }

    /// Time runs from when it is ready until it has committed the last record. CPU includes its start.
    fn reader(&self, command: &dyn Fn(&str, &str) -> Command) -> Figures {
        let mut idle = Process::ready(&mut command("empty", &unique("idle")));
        let idle_mib = idle.memory("VmRSS");
        idle.stop();
        let (mut app, began) = (Process::ready(&mut command(INPUT, &unique("bench"))), Instant::now());
        until("the last record", || app.metric("", "leat_records_out_total") == self.records as f64);
        let figures = Figures::of(&app, self.records, began, Some(idle_mib));
        app.stop();
        figures
    }

    /// Also returns how many requests were answered.
    fn under_http_load(&self, process: &Process) -> (Figures, usize) {
        let (idle_mib, mut wrk, began) = (process.memory("VmRSS"), Command::new("wrk"), Instant::now());
        wrk.args(["-t1", "-c64", "-s", "post.lua", &format!("-d{}", self.seconds), &process.url()])
            .current_dir(&self.folder);
        let report = Process::finish(&mut wrk, 0).stdout();
        assert!(!report.contains("Non-2xx"), "{report}");
        let answered = report.lines().find_map(|line| line.trim().split_once(" requests in")?.0.parse().ok()).unwrap();
        (Figures::of(process, answered, began, Some(idle_mib)), answered)
    }

    fn service(&self, program: &str, options: &[&str]) -> Command {
        let mut command = binary(program);
        command.args(["--admin-port=0", "--brokers", &self.kafka.brokers]).args(options);
        command
    }

    fn with_output(&self, run: impl FnOnce(&str) -> Figures) -> Figures {
        let output = unique("output");
        self.kafka.create(&output, PARTITIONS, &[]);
        let figures = run(&output);
        self.kafka.delete(&output);
        figures
    }

    fn with_table(&self, run: impl FnOnce() -> Figures) -> Figures {
        self.database.run(
            "CREATE TABLE purchases (id bigint, buyer text, item text, at timestamptz, note text, amount numeric)",
        );
        let figures = run();
        assert_eq!(
            self.database.run("SELECT count(amount) FROM purchases; DROP TABLE purchases"),
            [self.records.to_string()]
        );
        self.database.run("CHECKPOINT");
        figures
    }
}
