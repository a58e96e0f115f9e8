//! The servers, and the apps as processes.

use std::process::Command;

use leat_harness::{Bucket, Database, Kafka, Process, Relay, Rig, binary, free_port, unique, until};
use serde_json::json;
use tempfile::TempDir;

use crate::mirror::{self, Mirror};
use crate::{archive, totals, windows};

/// Each app with the labels that it can have, the first of them at the start.
pub const LABELS: [(&str, [&str; 2]); 4] = [
    ("filter", ["filter", "keep"]),
    ("transform", ["transform", "shape"]),
    ("jdbc", ["jdbc", "store"]),
    ("bridge", ["bridge", "relay"]),
];
/// They are streams of their own, which tap the source. `window` is an `aggregate` too.
pub const TOTALS: [&str; 3] = ["join", "aggregate", "window"];
/// The steps that can be fused into the sink, each with its expression.
pub const FUSED: [(&str, &str); 2] = [
    ("filter", "payload.keep"),
    ("transform", "{n: payload.n, who: #key, amount: payload.cents / payload.per, size: payload.length()}"),
];
pub const MAX_BODY: usize = 1_000_000;
pub const POSTGRES: &str = "postgres-logical";
const PARTITIONS: usize = 6;

/// Three brokers, PostgreSQL and MinIO. The apps reach them through relays.
pub struct Servers {
    pub rig: Rig,
    pub kafka: Kafka,
    pub kafka_relays: Vec<Relay>,
    pub database_relay: Relay,
    pub store_relay: Relay,
    /// The brokers', the database's, and the store's.
    relay_ports: [u16; 5],
}

impl Servers {
    pub fn start() -> Self {
        let ports = [(); 5].map(|()| free_port());
        let relays = ports[..3].iter().map(u16::to_string).collect::<Vec<_>>().join(",");
        let rig = Rig::up(
            &["kafka", POSTGRES, "minio", "python"],
            &[("KAFKA_NODES", "3"), ("KAFKA_RELAYS", &relays), ("KAFKA_SETTINGS", "offsets.retention.minutes=1")],
        );
        let kafka_relays =
            rig.get("KAFKA_RELAYED").split(',').zip(ports).map(|(broker, port)| Relay::start(port, broker)).collect();
        let database_relay = Relay::start(ports[3], address_in(rig.get("POSTGRES_LOGICAL_URL")));
        let store_relay = Relay::start(ports[4], rig.get("S3_ENDPOINT").trim_start_matches("http://"));
        Self {
            kafka: Kafka::at(rig.get("KAFKA_BROKERS")),
            rig,
            kafka_relays,
            database_relay,
            store_relay,
            relay_ports: ports,
        }
    }

    pub fn until_whole(&self) {
        until("every replica to be in sync", || self.kafka.is_whole());
    }
}

fn address_in(url: &str) -> &str {
    url.split(['@', '/']).nth(3).unwrap()
}

pub struct Instance {
    pub app: &'static str,
    pub number: usize,
    pub process: Process,
    command: Command,
}

impl Instance {
    /// Nothing restarts an app here, so that one that gives up cannot go unnoticed.
    pub fn assert_running(&mut self) {
        assert_eq!(self.process.has_exited(), None, "{}-{} has stopped by itself", self.app, self.number);
    }

    /// SIGKILL, and a new process with the same options. Returns the log of the old one.
    pub fn restart(&mut self) -> String {
        self.process.signal(leat_harness::Signal::KILL);
        self.process.exit();
        std::mem::replace(&mut self.process, Process::start(self.command.env_remove("LEAT_TEST_FAULT"))).log()
    }
}

pub struct Pipeline<'a> {
    pub servers: &'a Servers,
    pub stream: String,
    /// The app and the label of each step from the source to the sink, as the stream is defined now.
    pub steps: Vec<(&'static str, &'static str)>,
    /// Whether apps are told of each other, as the chart tells them. Otherwise they are as if started by hand.
    pub lists_apps: bool,
    /// The sink writes to the first.
    pub databases: [Database; 2],
    pub mirror: Option<Mirror>,
    pub bucket: Bucket,
    pub instances: Vec<Instance>,
    /// Of the processes that have ended.
    pub logs: String,
    guarantee: &'static str,
    state: TempDir,
    http_ports: [u16; 3],
}

impl<'a> Pipeline<'a> {
    pub fn start(servers: &'a Servers, guarantee: &'static str, is_fused: bool) -> Self {
        let postgres_url = servers.rig.get("POSTGRES_LOGICAL_URL");
        let databases = [(); 2].map(|()| Database::on(postgres_url));
        for database in &databases {
            // No key and no unique index: nothing here could hide a repeat.
            database.run(
                "CREATE TABLE events (at timestamptz DEFAULT clock_timestamp(), arrival bigserial, n bigint, who text, \
                 amount int CHECK (amount >= 0), size int)",
            );
        }
        let apps: &[_] = if is_fused { &["http", "jdbc"] } else { &["http", "filter", "transform", "jdbc"] };
        let mut pipeline = Self {
            servers,
            stream: unique("crash"),
            steps: apps.iter().map(|&app| (app, app)).collect(),
            lists_apps: false,
            databases,
            mirror: (guarantee == "exactly-once").then(|| Mirror::start(postgres_url)),
            bucket: Bucket::on(&servers.rig),
            instances: Vec::new(),
            logs: String::new(),
            guarantee,
            state: TempDir::new().unwrap(),
            http_ports: [(); 3].map(|()| free_port()),
        };
        if pipeline.mirror.is_some() {
            pipeline.kill_during_snapshot();
        }
        pipeline.apps().into_iter().for_each(|app| (0..2).for_each(|number| pipeline.add(app, number, None)));
        pipeline.instances.iter_mut().for_each(|instance| instance.process.until_ready());
        if pipeline.apps().contains(&"join") {
            servers.kafka.write_events(&pipeline.table(), totals::table());
            servers.kafka.until_caught_up(&pipeline.name("join"), &pipeline.table());
        }
        pipeline
    }

    /// Each start goes on with the snapshot after catching up with the writes so far, until it is well into the second table.
    fn kill_during_snapshot(&mut self) {
        for (point, kills) in ["after-write:2", "before-write:2"].iter().cycle().zip(1..) {
            self.add("cdc", 0, Some(format!("KILL:{point}")));
            self.instances[0].process.exit();
            self.instances[0].process.assert_logged("LEAT_TEST_FAULT strikes");
            self.remove(0);
            assert!(!self.logs.contains("the snapshot is complete"), "the tables are too small");
            if self.logs.matches("going on with the rows of public.accounts").count() >= 2 {
                return println!("postgres-cdc was killed {kills} times during its snapshot");
            }
        }
    }

    /// Upstream first. The branches are only checked for exactly-once.
    pub fn apps(&self) -> Vec<&'static str> {
        let branches =
            TOTALS.into_iter().chain(mirror::APPS).chain(["s3"]).filter(|_| self.guarantee == "exactly-once");
        self.steps.iter().map(|(app, _)| *app).chain(branches).collect()
    }

    pub fn is_fused(&self) -> bool {
        self.steps.iter().all(|(app, _)| *app != FUSED[0].0)
    }

    /// The app in whose process an app runs.
    pub fn process_of(&self, app: &'static str) -> &'static str {
        if self.is_fused() && FUSED.iter().any(|(step, _)| *step == app) { "jdbc" } else { app }
    }

    /// The topics that the source writes and, if it has one, the transform.
    pub fn two_topics(&self) -> Vec<String> {
        ["http", "transform"].into_iter().filter(|app| self.process_of(app) == *app).map(|app| self.name(app)).collect()
    }

    fn fused_steps(&self, app: &str) -> impl Iterator<Item = serde_json::Value> {
        let steps = FUSED.into_iter().filter(move |_| app == "jdbc" && self.is_fused());
        steps.map(
            |(app, it)| json!({"name": format!("{}.{app}", self.stream), "app": app, "options": {"expression": it}}),
        )
    }

    pub fn delete_state(&self, app: &str, number: usize) {
        std::fs::remove_dir_all(self.state.path().join(format!("{app}-{number}"))).unwrap();
    }

    pub fn urls(&self) -> Vec<String> {
        self.http_ports.iter().map(|port| format!("http://127.0.0.1:{port}")).collect()
    }

    /// Both the topic that an app writes and its group.
    pub fn name(&self, app: &str) -> String {
        match self.steps.iter().find(|(known, _)| *known == app) {
            Some((_, label)) => format!("{}.{label}", self.stream),
            None if app == "window" => format!("{}-windows.{app}", self.stream),
            None if app == "s3" || mirror::APPS.contains(&app) => format!("{}-{app}.{app}", self.stream),
            None => format!("{}-totals.{app}", self.stream),
        }
    }

    pub fn input(&self, app: &str) -> Option<String> {
        let before = match app {
            "join" | "window" | "s3" => "http",
            "mirror" | "trail" => "cdc",
            "aggregate" => "join",
            _ => self.steps.array_windows().find(|[_, step]| step.0 == app)?[0].0,
        };
        Some(self.name(before))
    }

    fn table(&self) -> String {
        format!("{}-regions", self.stream)
    }

    /// The `leat` command.
    pub fn leat(&self, words: &[&str]) -> Command {
        self.servers.kafka.leat(words)
    }

    pub fn move_leaders(&self) -> Process {
        self.servers.rig.move_leaders(&Vec::from_iter(self.two_topics().iter().map(String::as_str)), 8)
    }

    /// Starts an instance, at the end of the list.
    pub fn add(&mut self, app: &'static str, number: usize, fault: Option<String>) {
        let relay = format!("127.0.0.1:{}", self.servers.relay_ports[3]);
        let relayed = |database: &Database| database.url.replace(address_in(&database.url), &relay);
        let (program, options) = match app {
            "http" => (
                "leat-http-ingest",
                vec![format!("--port={}", self.http_ports[number]), format!("--max-body={MAX_BODY}")],
            ),
            "filter" => ("leat-filter", vec![format!("--expression={}", FUSED[0].1)]),
            "bridge" => ("leat", ["app", "run", "bridge"].map(String::from).into()),
            "transform" => ("leat-transform", vec![format!("--expression={}", FUSED[1].1)]),
            "join" | "aggregate" | "window" => {
                let folder = self.state.path().join(format!("{app}-{number}"));
                std::fs::create_dir_all(&folder).unwrap();
                let (name, own) = match app {
                    "window" => ("aggregate", windows::options()),
                    _ => (app, totals::options(app, &self.table())),
                };
                ("leat-stateful", [vec![name.to_owned(), format!("--state-dir={}", folder.display())], own].concat())
            }
            "s3" => ("leat-files", archive::options(&self.bucket, self.servers.relay_ports[4])),
            "jdbc" => (
                "leat-jdbc-sink",
                vec![format!("--url={}", relayed(&self.databases[0])), "--table-name=events".to_owned()],
            ),
            _ => self.mirror.as_ref().unwrap().command(app, relayed),
        };
        let brokers =
            self.servers.relay_ports[..3].iter().map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",");
        let mut command = binary(program);
        command.args(options).args(["--brokers", &brokers, "--guarantee", self.guarantee]);
        command.args([format!("--partitions={PARTITIONS}"), format!("--label={app}-{number}")]);
        if let Some(input) = self.input(app) {
            command.args(["--input", &input, "--group", &self.name(app)]);
        } else if app == "cdc" {
            command.args(["--group", &self.name(app)]);
        }
        let steps = Vec::from_iter(self.fused_steps(app));
        command.args((!steps.is_empty()).then(|| format!("--fused-steps={}", json!(steps))));
        if self.lists_apps && self.steps.iter().any(|step| step.0 == app) {
            command.env("LEAT_STREAM_APPS", self.stream_apps());
        }
        if !["jdbc", "mirror", "trail", "s3"].contains(&app) {
            command.args(["--output", &self.name(app)]);
        }
        // One instance of each app is a static member, so that both ways of taking over are tried.
        command.args((number == 0).then_some("--instance-id=first"));
        command.args(
            (number == 1 && [self.process_of("filter"), "aggregate"].contains(&app)).then_some("--concurrency=2"),
        );
        command.envs(fault.map(|fault| ("LEAT_TEST_FAULT", fault)));
        self.instances.push(Instance { app, number, process: Process::start(&mut command), command });
    }

    fn stream_apps(&self) -> String {
        let listed = |&(app, _): &(&str, &str)| {
            let (name, input) = (self.name(app), self.input(app));
            let (group, output) = (input.as_ref().map_or("", |_| &name), Some(&name).filter(|_| app != "jdbc"));
            let (inputs, steps) =
                (Vec::from_iter(&input), Vec::from_iter(self.fused_steps(app).map(|it| it["name"].clone())));
            json!({"name": name, "app": app, "group": group, "inputs": inputs, "output": output, "steps": steps})
        };
        json!({"stream": self.stream, "apps": self.steps.iter().map(listed).collect::<Vec<_>>()}).to_string()
    }

    /// Kills the instance, if it is still running.
    pub fn remove(&mut self, index: usize) -> (&'static str, usize) {
        let Instance { app, number, process, .. } = self.instances.remove(index);
        self.logs += &process.log();
        (app, number)
    }

    /// Takes an app's instances out of the list, still running.
    pub fn take(&mut self, app: &str) -> Vec<Instance> {
        self.instances.extract_if(.., |instance| instance.app == app).collect()
    }

    pub fn assert_all_running(&mut self) {
        self.instances.iter_mut().for_each(Instance::assert_running);
    }

    /// Without pages of code, which are read in whenever a path is first taken, and are no growth.
    pub fn memory(&self) -> Vec<(String, f64)> {
        let row =
            |instance: &Instance| (format!("{}-{}", instance.app, instance.number), instance.process.memory("RssAnon"));
        self.instances.iter().map(row).collect()
    }

    /// Lets every record go as far as it can, and stops the apps.
    pub fn finish(&mut self) {
        self.assert_all_running();
        for app in self.apps() {
            let (kafka, group) = (&self.servers.kafka, self.name(app));
            let inputs = self.input(app).into_iter().flat_map(|input| [format!("retry.{input}.{group}"), input]);
            let inputs = inputs.chain([format!("{group}-repartition")]);
            inputs.filter(|topic| kafka.partitions(topic) > 0).for_each(|topic| kafka.until_caught_up(&group, &topic));
            if app == "window" {
                windows::until_all_closed(self);
            } else if app == "cdc" {
                self.mirror.iter_mut().for_each(Mirror::until_captured);
            }
            self.instances
                .iter_mut()
                .filter(|instance| instance.app == app)
                .for_each(|instance| instance.process.stop());
        }
    }

    pub fn print_logs(&self) {
        let logs = self.instances.iter().fold(self.logs.clone(), |logs, instance| logs + &instance.process.log());
        let mut lines: Vec<_> = logs.lines().filter(|line| !line.contains("is a dead letter")).collect();
        lines.sort();
        eprintln!("{}", lines.join("\n"));
    }
}
