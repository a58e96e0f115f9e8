//! The command line of each program. One that reads a topic does so in a group of the same name.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use leat_harness::binary;

use crate::purchases::{FILTER, REMOVE, SET, TRANSFORM};
use crate::servers::Bench;

/// The serial collector spends the least CPU.
/// Compiler threads must not end, or their time could not be told from the program's.
const JVM: [&str; 2] = ["-XX:+UseSerialGC", "-XX:-UseDynamicNumberOfCompilerThreads"];
/// A small heap keeps a JVM from looking larger than it need be.
pub const HEAP: &str = "-Xmx512m";

static SPRING: LazyLock<String> = LazyLock::new(|| class_path("spring-peer"));
static STREAMS: LazyLock<String> = LazyLock::new(|| class_path("streams-peer"));

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Stack {
    #[value(skip)]
    Leat,
    /// The build in one of the folders of `--against`.
    #[value(skip)]
    Against(usize),
    Spring,
    Streams,
    #[value(skip)]
    Floor,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    Ingest,
    Filter,
    Transform,
    Set,
    SetAndRemove,
    Script,
    Log,
    Rows,
    SumByMinute,
    Sum,
}

impl Stack {
    pub fn is_peer(self) -> bool {
        matches!(self, Self::Spring | Self::Streams)
    }

    pub fn name(self, bench: &Bench, job: Job) -> &str {
        match (self, job) {
            (Self::Leat, _) => "Leat",
            (Self::Against(index), _) => bench.settings.against[index].to_str().unwrap(),
            (Self::Spring, _) => "Spring",
            (Self::Streams, _) => "Kafka Streams",
            (Self::Floor, Job::Ingest) => "bare axum",
            (Self::Floor, Job::Rows) => "psql COPY",
            (Self::Floor, _) => "bare copy loop",
        }
    }
}

impl Job {
    pub fn title(self) -> &'static str {
        match self {
            Self::Ingest => "Ingest",
            Self::Filter => "Filter",
            Self::Transform => "Transform",
            Self::Set => "`--set`",
            Self::SetAndRemove => "`--set --remove`",
            Self::Script => "`script`",
            Self::Log => "Log sink",
            Self::Rows => "Rows into PostgreSQL",
            Self::SumByMinute => "Windowed sum",
            Self::Sum => "Sum",
        }
    }

    /// Leat, then its peers, the floor, and other builds.
    pub fn stacks(self, bench: &Bench) -> impl Iterator<Item = Stack> {
        let stacks: &[Stack] = match self {
            Self::Ingest | Self::Rows => &[Stack::Leat, Stack::Spring, Stack::Floor],
            Self::Filter | Self::Transform => &[Stack::Leat, Stack::Spring, Stack::Streams, Stack::Floor],
            Self::Log => &[Stack::Leat, Stack::Floor],
            Self::SumByMinute => &[Stack::Leat, Stack::Streams],
            Self::Sum | Self::Set | Self::SetAndRemove | Self::Script => &[Stack::Leat],
        };
        let is_wanted = |peer| !bench.settings.no_peers && bench.settings.peer.is_none_or(|only| only == peer);
        let stacks = stacks.iter().copied().filter(move |&stack| !stack.is_peer() || is_wanted(stack));
        stacks.chain((0..bench.settings.against.len()).map(Stack::Against))
    }
}

/// `output` is a topic, a table or a file, as the job has it.
pub fn command(bench: &Bench, stack: Stack, job: Job, input: &str, output: &str) -> Command {
    let brokers = &bench.kafka.brokers;
    match (stack, job) {
        (Stack::Leat, _) => leat(bench, binary, job, input, output),
        (Stack::Against(index), _) => {
            leat(bench, |name| Command::new(bench.settings.against[index].join(name)), job, input, output)
        }
        (Stack::Spring, _) => spring(bench, job, input, output),
        (Stack::Streams, _) => {
            // Its sum of large records runs out of the small heap.
            let heap = if job == Job::SumByMinute { "-Xmx2g" } else { HEAP };
            let mut command = java(&STREAMS, &[heap, "Peer", peer_name(job), brokers, input, input, output]);
            command.arg(state_folder(bench, input));
            command
        }
        (Stack::Floor, Job::Ingest) => with(binary("bench"), &["axum"]),
        (Stack::Floor, _) => with(binary("bench"), &["copy", brokers, input, output]),
    }
}

pub fn state_folder(bench: &Bench, input: &str) -> PathBuf {
    bench.folder.path().join(format!("state-{input}"))
}

fn leat(bench: &Bench, binary: impl Fn(&str) -> Command, job: Job, input: &str, output: &str) -> Command {
    let state = state_folder(bench, input);
    let sum = ["aggregate", "--expression=#sum(payload.amount)", "--state-dir", state.to_str().unwrap()];
    let (program, options): (_, &[&str]) = match job {
        Job::Ingest => ("leat-http-ingest", &["--port=0"]),
        Job::Filter => ("leat-filter", &["--expression", FILTER]),
        Job::Transform => ("leat-transform", &["--expression", TRANSFORM]),
        Job::Set => ("leat-transform", &["--set", SET]),
        Job::SetAndRemove => ("leat-transform", &["--set", SET, "--remove", REMOVE]),
        Job::Script => ("leat", &["app", "run", "script", "--script", TRANSFORM]),
        Job::Log => ("leat-log-sink", &[]),
        Job::Rows => ("leat-jdbc-sink", &["--url", &bench.database.url, "--table-name", output]),
        Job::SumByMinute => ("leat-stateful", &[&sum[..], &["--window=tumbling:1m", "--grace=10s"]].concat()),
        Job::Sum => ("leat-stateful", &sum),
    };
    let mut command = with(binary(program), options);
    command.args(["--admin-port=0", "--brokers", &bench.kafka.brokers]);
    if job != Job::Ingest {
        command.args(["--input", input, "--group", input]);
    }
    match job {
        Job::Rows => command,
        Job::Log => {
            let mut shell = with(Command::new("sh"), &["-c", r#"exec "$@" >>"$0""#, output]);
            shell.arg(command.get_program()).args(command.get_args());
            shell
        }
        _ => with(command, &["--output", output]),
    }
}

fn spring(bench: &Bench, job: Job, input: &str, output: &str) -> Command {
    let (user, address) = bench.database.url.strip_prefix("postgresql://").unwrap().split_once('@').unwrap();
    let properties = [
        ("spring.profiles.active", peer_name(job)),
        ("brokers", &bench.kafka.brokers),
        ("input", input),
        ("group", input),
        (if job == Job::Rows { "table" } else { "output" }, output),
        ("expression", if job == Job::Filter { FILTER } else { TRANSFORM }),
        ("spring.datasource.url", &format!("jdbc:postgresql://{address}")),
        ("spring.datasource.username", user),
    ];
    let mut command = java(&SPRING, &[HEAP, "leat.peer.Peer"]);
    command.args(properties.map(|(name, value)| format!("--{name}={value}")));
    command
}

fn peer_name(job: Job) -> &'static str {
    match job {
        Job::Ingest => "ingest",
        Job::Filter => "filter",
        Job::Transform => "transform",
        Job::Rows => "jdbc",
        Job::SumByMinute => "sum",
        Job::Log | Job::Sum | Job::Set | Job::SetAndRemove | Job::Script => unreachable!("it has no peer"),
    }
}

pub fn java(class_path: &str, arguments: &[&str]) -> Command {
    with(Command::new("java"), &[&JVM[..], &["-cp", class_path], arguments].concat())
}

/// Builds a project of `tests/reference`.
fn class_path(project: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../reference").join(project);
    let built = Command::new("mvn").args(["-q", "-B"]).current_dir(&folder).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stdout));
    let libraries = std::fs::read_to_string(folder.join("target/classpath")).unwrap();
    format!("{}/target/classes:{libraries}", folder.display())
}

fn with(mut command: Command, arguments: &[&str]) -> Command {
    command.args(arguments);
    command
}
