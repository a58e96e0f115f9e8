use std::collections::HashMap;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::Process;

/// Servers of one test's own, which it may stop and freeze. See `tests/rig`.
pub struct Rig {
    folder: TempDir,
    variables: HashMap<String, String>,
}

impl Rig {
    pub fn up(servers: &[&str], settings: &[(&str, &str)]) -> Self {
        let mut rig = Self { folder: TempDir::with_prefix("leat-rig-").unwrap(), variables: HashMap::new() };
        let printed = rig.run(&[&["up"], servers].concat(), settings);
        let exports = printed.lines().filter_map(|line| line.strip_prefix("export ")?.split_once('='));
        rig.variables = exports.map(|(name, value)| (name.to_owned(), value.replace(['\\', '\''], ""))).collect();
        rig
    }

    pub fn get(&self, variable: &str) -> &str {
        &self.variables[variable]
    }

    /// All that a process has printed.
    pub fn log(&self, process: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(format!("{process}.log"))).unwrap()
    }

    pub fn signal(&self, process: &str, signal: &str) {
        self.run(&["signal", process, signal], &[]);
    }

    pub fn start(&self, process: &str) {
        self.run(&["start", process], &[]);
    }

    /// Deletes the partitions of a broker that is not running. What it holds as a controller stays.
    pub fn wipe(&self, broker: &str) {
        for entry in self.folder.path().join(broker).read_dir().unwrap().map(Result::unwrap) {
            match entry.file_name().to_str().unwrap() {
                "__cluster_metadata-0" | "meta.properties" | "bootstrap.checkpoint" => {}
                _ if entry.path().is_dir() => std::fs::remove_dir_all(entry.path()).unwrap(),
                _ => std::fs::remove_file(entry.path()).unwrap(),
            }
        }
    }

    /// Starts a program that passes each partition on to its next replica, so many times. It logs `moved` for each.
    pub fn move_leaders(&self, topics: &[&str], rounds: usize) -> Process {
        let mut java = self.java();
        java.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../servers/kafka/MoveLeaders.java"));
        Process::start(java.args([self.get("KAFKA_BROKERS"), &rounds.to_string()]).args(topics))
    }

    /// Runs one of Kafka's own tools, by the name of its class.
    pub fn kafka_tool(&self, name: &str, arguments: &[&str]) -> Process {
        let mut java = self.java();
        java.args([&format!("org.apache.kafka.tools.{name}"), "--bootstrap-server", self.get("KAFKA_BROKERS")]);
        Process::finish(java.args(arguments), 0)
    }

    fn java(&self) -> Command {
        let mut java = Command::new("java");
        java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", self.get("KAFKA_CLASSPATH")]);
        java
    }

    fn run(&self, arguments: &[&str], settings: &[(&str, &str)]) -> String {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../rig"));
        command.args(arguments).env("LEAT_RIG_DIR", self.folder.path()).envs(settings.iter().copied());
        let output = command.stderr(Stdio::inherit()).output().unwrap();
        assert!(output.status.success() || std::thread::panicking(), "tests/rig {arguments:?} failed");
        String::from_utf8(output.stdout).unwrap()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.run(&["down"], &[]);
    }
}
