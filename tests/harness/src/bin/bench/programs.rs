//! The command line of each program. One that reads a topic does so in a group of the same name.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use leat_harness::binary;
use serde_json::json;

use crate::purchases::{FILTER, REMOVE, SET, SUMMARY, TRANSFORM};
use crate::servers::Bench;
use crate::{bento, connect};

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
    Bento,
    Connect,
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
    /// Into a table that refuses every other one.
    HalfOfRows,
    /// Rows of what the transform gives.
    Summaries,
    /// The filter, the transform and those rows, in one process.
    Fused,
    SlidingSum,
    SumByMinute,
    Sum,
}

impl Stack {
    pub fn is_peer(self) -> bool {
        matches!(self, Self::Spring | Self::Streams | Self::Bento | Self::Connect)
    }

    pub fn name(self, bench: &Bench, job: Job) -> &str {
        match (self, job) {
            (Self::Leat, _) => "Leat",
            (Self::Against(index), _) => bench.settings.against[index].to_str().unwrap(),
            (Self::Spring, _) => "Spring",
            (Self::Streams, _) => "Kafka Streams",
            (Self::Bento, _) => "Bento",
            (Self::Connect, _) => "Kafka Connect",
            (Self::Floor, Job::Ingest) => "bare axum",
            (Self::Floor, Job::Rows) => "psql COPY",
            (Self::Floor, _) => "bare copy loop",
        }
    }

    /// One of Leat's programs, of this stack's build.
    pub fn binary(self, bench: &Bench, name: &str) -> Command {
        match self {
            Self::Against(index) => Command::new(bench.settings.against[index].join(name)),
            _ => binary(name),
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
            Self::HalfOfRows => "Half of the rows refused",
            Self::Summaries | Self::Fused => "POST to row",
            Self::SlidingSum => "Sliding sum of one key",
            Self::SumByMinute => "Windowed sum",
            Self::Sum => "Sum",
        }
    }

    /// Leat, then its peers, the floor, and other builds.
    pub fn stacks(self, bench: &Bench) -> impl Iterator<Item = Stack> {
        let stacks: &[Stack] = match self {
            Self::Ingest => &[Stack::Leat, Stack::Spring, Stack::Bento, Stack::Floor],
            Self::Rows => &[Stack::Leat, Stack::Spring, Stack::Bento, Stack::Connect, Stack::Floor],
            Self::Filter | Self::Transform => &[Stack::Leat, Stack::Spring, Stack::Streams, Stack::Bento, Stack::Floor],
            Self::Log => &[Stack::Leat, Stack::Floor],
            Self::SumByMinute | Self::SlidingSum => &[Stack::Leat, Stack::Streams],
            _ => &[Stack::Leat],
        };
        let stacks = stacks.iter().copied().filter(|&stack| bench.settings.wants(stack));
        stacks.chain((0..bench.settings.against.len()).map(Stack::Against))
    }
}

/// `output` is a topic, a table or a file, as the job has it.
pub fn command(bench: &Bench, stack: Stack, job: Job, input: &str, output: &str) -> Command {
    let brokers = &bench.kafka.brokers;
    match (stack, job) {
        (Stack::Leat | Stack::Against(_), _) => leat(bench, |name| stack.binary(bench, name), job, input, output),
        (Stack::Spring, _) => spring(bench, job, input, output),
        (Stack::Bento, _) => bento::command(bench, job, bento::Tuning::Throughput, input, output),
        (Stack::Connect, _) => connect::command(bench, input, output),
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
    let rows = ["--url", &bench.database.url, "--table-name", output];
    let step =
        |app, expression| json!({"name": format!("{input}.{app}"), "app": app, "options": {"expression": expression}});
    let steps = json!([step("filter", FILTER), step("transform", TRANSFORM)]).to_string();
    let (program, options): (_, &[&str]) = match job {
        Job::Ingest => ("leat-http-ingest", &["--port=0"]),
        Job::Filter => ("leat-filter", &["--expression", FILTER]),
        Job::Transform => ("leat-transform", &["--expression", TRANSFORM]),
        Job::Set => ("leat-transform", &["--set", SET]),
        Job::SetAndRemove => ("leat-transform", &["--set", SET, "--remove", REMOVE]),
        Job::Script => ("leat", &["app", "run", "script", "--script", TRANSFORM]),
        Job::Log => ("leat-log-sink", &[]),
        Job::Rows | Job::HalfOfRows => ("leat-jdbc-sink", &rows),
        Job::Summaries => ("leat-jdbc-sink", &[&rows[..], &["--columns", SUMMARY]].concat()),
        Job::Fused => ("leat-jdbc-sink", &[&rows[..], &["--columns", SUMMARY, "--fused-steps", &steps]].concat()),
        Job::SlidingSum => ("leat-stateful", &[&sum[..], &["--window=sliding:10s", "--grace=10s"]].concat()),
        Job::SumByMinute => ("leat-stateful", &[&sum[..], &["--window=tumbling:1m", "--grace=10s"]].concat()),
        Job::Sum => ("leat-stateful", &sum),
    };
    let mut command = with(binary(program), options);
    command.args(["--admin-port=0", "--brokers", &bench.kafka.brokers]);
    if job != Job::Ingest {
        command.args(["--input", input, "--group", input]);
    }
    match job {
        Job::Rows | Job::HalfOfRows | Job::Summaries | Job::Fused => command,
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
        (if matches!(job, Job::Rows | Job::Summaries) { "table" } else { "output" }, output),
        ("summaries", if job == Job::Summaries { "true" } else { "false" }),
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
        Job::Rows | Job::Summaries => "jdbc",
        Job::SlidingSum => "sliding",
        Job::SumByMinute => "sum",
        _ => unreachable!("it has no peer"),
    }
}

pub fn java(class_path: &str, arguments: &[&str]) -> Command {
    with(Command::new("java"), &[&JVM[..], &["-cp", class_path], arguments].concat())
}

pub fn reference(project: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../reference").join(project)
}

/// Builds a project of `tests/reference`.
fn class_path(project: &str) -> String {
    let folder = reference(project);
    let built = Command::new("mvn").args(["-q", "-B"]).current_dir(&folder).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stdout));
    let libraries = std::fs::read_to_string(folder.join("target/classpath")).unwrap();
    format!("{}/target/classes:{libraries}", folder.display())
}

fn with(mut command: Command, arguments: &[&str]) -> Command {
    command.args(arguments);
    command
}
