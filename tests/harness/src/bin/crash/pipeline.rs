//! The servers, and the apps as processes.

use leat_harness::{Database, Kafka, Process, Relay, Rig, binary, free_port, unique, until};
use tempfile::TempDir;

use crate::totals;

/// Each with the app whose topic it reads. The first four make rows, and the others totals.
pub const APPS: [(&str, Option<&str>); 6] = [
    ("http", None),
    ("filter", Some("http")),
    ("transform", Some("filter")),
    ("jdbc", Some("transform")),
    ("join", Some("http")),
    ("aggregate", Some("join")),
];
pub const MAX_BODY: usize = 1_000_000;
const PARTITIONS: usize = 6;

/// Three brokers and PostgreSQL. The apps reach them through relays.
pub struct Servers {
    pub rig: Rig,
    pub kafka: Kafka,
    pub kafka_relays: Vec<Relay>,
    pub database_relay: Relay,
    /// The brokers', then the database's.
    relay_ports: [u16; 4],
}

impl Servers {
    pub fn start() -> Self {
        let ports = [(); 4].map(|()| free_port());
        let relays = ports[..3].iter().map(u16::to_string).collect::<Vec<_>>().join(",");
        let rig = Rig::up(&["kafka", "postgres"], &[("KAFKA_NODES", "3"), ("KAFKA_RELAYS", &relays)]);
        let kafka_relays =
            rig.get("KAFKA_RELAYED").split(',').zip(ports).map(|(broker, port)| Relay::start(port, broker)).collect();
        let database_relay = Relay::start(ports[3], address_in(rig.get("POSTGRES_URL")));
        Self { kafka: Kafka::at(rig.get("KAFKA_BROKERS")), rig, kafka_relays, database_relay, relay_ports: ports }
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
}

impl Instance {
    /// Nothing restarts an app here, so that one that gives up cannot go unnoticed.
    pub fn assert_running(&mut self) {
        assert_eq!(self.process.has_exited(), None, "{}-{} has stopped by itself", self.app, self.number);
    }
}

pub struct Pipeline<'a> {
    pub servers: &'a Servers,
    pub stream: String,
    pub database: Database,
    pub instances: Vec<Instance>,
    guarantee: &'static str,
    state: TempDir,
    http_ports: [u16; 3],
    /// Of the processes that have ended.
    logs: String,
}

impl<'a> Pipeline<'a> {
    pub fn start(servers: &'a Servers, guarantee: &'static str) -> Self {
        let database = Database::on(servers.rig.get("POSTGRES_URL"));
        // No key and no unique index: nothing here could hide a repeat.
        database.run(
            "CREATE TABLE events (arrival bigserial, n bigint, who text, amount int CHECK (amount >= 0), size int)",
        );
        let (stream, http_ports) = (unique("crash"), [(); 3].map(|()| free_port()));
        let (state, logs) = (TempDir::new().unwrap(), String::new());
        let mut pipeline =
            Self { servers, stream, database, instances: Vec::new(), guarantee, state, http_ports, logs };
        servers.kafka.create(&pipeline.name("regions"), PARTITIONS as i32, &[]);
        servers.kafka.write_events(&pipeline.name("regions"), totals::table());
        pipeline.apps().for_each(|(app, _)| (0..2).for_each(|number| pipeline.add(app, number, None)));
        pipeline.instances.iter_mut().for_each(|instance| instance.process.until_ready());
        pipeline
    }

    /// Stateful apps know only one guarantee.
    pub fn apps(&self) -> impl Iterator<Item = (&'static str, Option<&'static str>)> + use<> {
        APPS.into_iter().take(if self.guarantee == "exactly-once" { APPS.len() } else { 4 })
    }

    pub fn delete_state(&self, app: &str, number: usize) {
        std::fs::remove_dir_all(self.state.path().join(format!("{app}-{number}"))).unwrap();
    }

    pub fn urls(&self) -> Vec<String> {
        self.http_ports.iter().map(|port| format!("http://127.0.0.1:{port}")).collect()
    }

    /// Both the topic that an app writes and its group.
    pub fn name(&self, app: &str) -> String {
        format!("{}.{app}", self.stream)
    }

    /// Starts an instance, at the end of the list.
    pub fn add(&mut self, app: &'static str, number: usize, fault: Option<String>) {
        let (program, options) = match app {
            "http" => (
                "leat-http-ingest",
                vec![format!("--port={}", self.http_ports[number]), format!("--max-body={MAX_BODY}")],
            ),
            "filter" => ("leat-filter", vec!["--expression=payload.keep".to_owned()]),
            "transform" => {
                let row = "{n: payload.n, who: #key, amount: payload.cents / payload.per, size: payload.length()}";
                ("leat-transform", vec![format!("--expression={row}")])
            }
            "join" | "aggregate" => {
                let folder = self.state.path().join(format!("{app}-{number}"));
                std::fs::create_dir_all(&folder).unwrap();
                let own = totals::options(app, &self.name("regions"));
                ("leat-stateful", [vec![app.to_owned(), format!("--state-dir={}", folder.display())], own].concat())
            }
            _ => {
                let relay = format!("127.0.0.1:{}", self.servers.relay_ports[3]);
                let url = self.database.url.replace(address_in(&self.database.url), &relay);
                ("leat-jdbc-sink", vec![format!("--url={url}"), "--table-name=events".to_owned()])
            }
        };
        let brokers =
            self.servers.relay_ports[..3].iter().map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",");
        let mut command = binary(program);
        command.args(options).args(["--brokers", &brokers, "--guarantee", self.guarantee]);
        command.args([format!("--partitions={PARTITIONS}"), format!("--label={app}-{number}")]);
        if let Some((_, Some(before))) = APPS.into_iter().find(|(known, _)| *known == app) {
            command.args(["--input", &self.name(before), "--group", &self.name(app)]);
        }
        if app != "jdbc" {
            command.args(["--output", &self.name(app)]);
        }
        // One instance of each app is a static member, so that both ways of taking over are tried.
        command.args((number == 0).then_some("--instance-id=first"));
        command.args((number == 1 && ["filter", "aggregate"].contains(&app)).then_some("--concurrency=2"));
        command.envs(fault.map(|fault| ("LEAT_TEST_FAULT", fault)));
        self.instances.push(Instance { app, number, process: Process::start(&mut command) });
    }

    /// Kills the instance, if it is still running.
    pub fn remove(&mut self, index: usize) -> (&'static str, usize) {
        let Instance { app, number, process } = self.instances.remove(index);
        self.logs += &process.log();
        (app, number)
    }

    pub fn assert_all_running(&mut self) {
        self.instances.iter_mut().for_each(Instance::assert_running);
    }

    pub fn memory(&self) -> Vec<(String, f64)> {
        let row =
            |instance: &Instance| (format!("{}-{}", instance.app, instance.number), instance.process.memory("VmRSS"));
        self.instances.iter().map(row).collect()
    }

    /// Lets every record go as far as it can, and stops the apps.
    pub fn finish(&mut self) {
        self.assert_all_running();
        for (app, before) in self.apps() {
            let (kafka, group) = (&self.servers.kafka, self.name(app));
            let inputs = before.map(|before| self.name(before)).into_iter().chain([format!("{group}-repartition")]);
            inputs.filter(|topic| kafka.partitions(topic) > 0).for_each(|topic| kafka.until_caught_up(&group, &topic));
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
