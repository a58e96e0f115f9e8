//! The same records in Leat and in Kafka Streams' TopologyTestDriver, which `tests/reference/streams` runs.
//!
//! Leat is restarted from its changelog along the way, and must still agree with a Streams that never was.

use std::fs;
use std::process::Command;

use fastrand::Rng;
use leat_core::app::InputKind;

use super::rig::{OTHER, Rig, line, record};
use crate::{AGGREGATE, JOIN};

const PROJECT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/reference/streams");
const SEQUENCES_EACH: u64 = 50;

const WINDOWS: [&str; 4] = ["tumbling", "hopping", "sliding", "session"];
const KINDS: [(&[&str], &[&str]); 4] = [
    (&["all", "table"], &["update"]),
    (&WINDOWS, &["update", "final"]),
    (&["table-join", "global-join"], &["inner", "left"]),
    (&["stream-join", "table-table-join"], &["inner", "left", "outer"]),
];

/// `keyOf` in `Streams.java`.
const REKEY: &str = "T(Long).parseLong(payload) % 10 == 0 ? null : 'k' + T(Long).parseLong(payload) % 3";

#[test]
fn every_window_and_join_agrees_with_kafka_streams() {
    let kinds = KINDS.iter().flat_map(|(operations, variants)| {
        operations.iter().flat_map(|operation| variants.iter().map(move |variant| (*operation, *variant)))
    });
    let seeds = kinds.flat_map(|kind| (0..SEQUENCES_EACH).map(move |_| kind)).zip(0..);
    let cases: Vec<_> = seeds.map(|((operation, variant), seed)| Case::new(operation, variant, seed)).collect();
    assert!(cases.len() >= 1000);

    let (mut differences, mut identical, mut results, mut late) = (Vec::new(), 0, 0, 0);
    for (case, streams) in cases.iter().zip(in_streams(&cases)) {
        let expected: Vec<_> = streams.split_terminator(';').map(str::to_owned).collect();
        let rig = case.in_leat();
        let actual: Vec<_> = rig.written.iter().map(|output| line(&output.record)).collect();
        results += actual.len();
        late += rig.dead.iter().filter(|(_, reason)| reason.contains("is late")).count();
        let is_expected = |reason: &str| ["is late", "has no key", "has no group"].iter().any(|it| reason.contains(it));
        assert!(rig.dead.iter().all(|(_, reason)| is_expected(reason)), "{:?}", rig.dead);
        identical += usize::from(actual == expected);
        if case.comparable(actual.clone()) != case.comparable(expected.clone()) {
            differences.push(format!(
                "{}\n  Streams: {}\n  Leat:    {}",
                case.line(),
                expected.join(";"),
                actual.join(";")
            ));
        }
    }
    differences.sort_by_key(String::len);
    let shortest = &differences[..differences.len().min(8)];
    assert!(differences.is_empty(), "{} differ, such as\n{}", differences.len(), shortest.join("\n"));
    assert!(results > 10 * cases.len() && late > cases.len() / 2, "{results} results and {late} late show little");
    assert!(identical > cases.len() * 9 / 10, "only {identical} agree with no departure taken into account");
    println!("{} sequences, {identical} identical, {results} results, {late} late records", cases.len());
}

struct Case {
    operation: &'static str,
    variant: &'static str,
    rekeys: bool,
    size: i64,
    advance: i64,
    grace: i64,
    records: Vec<(InputKind, String)>,
    seed: u64,
}

impl Case {
    /// Lengths are a few milliseconds, so that most records are on or beside some edge.
    fn new(operation: &'static str, variant: &'static str, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let size = random.i64(1..12);
        let advance = if operation == "hopping" { random.i64(1..=size) } else { size };
        let (grace, rekeys) = (random.i64(-4..12).max(0), operation != "table-table-join" && random.bool());
        let mut case = Self { operation, variant, rekeys, size, advance, grace, records: Vec::new(), seed };
        let mut latest = if random.bool() { 0 } else { 1000 };
        for _ in 0..random.usize(5..60) {
            latest += if random.u8(..20) == 0 { random.i64(size..4 * size) } else { random.i64(0..3) };
            let time = (latest - if random.u8(..3) == 0 { random.i64(0..=3 * size + grace) } else { 0 }).max(0);
            let key = if random.u8(..12) == 0 { "-".to_owned() } else { format!("k{}", random.u8(..3)) };
            let value = if random.u8(..8) == 0 { "-".to_owned() } else { random.u8(..100).to_string() };
            let input = if operation.ends_with("join") && random.bool() { OTHER } else { InputKind::Main };
            let time = time.max(case.earliest_time_of(input));
            case.records.push((input, format!("{key} {value} {time}")));
            if case.would_miss_a_partner_in_streams() {
                case.records.pop();
            }
        }
        if operation == "stream-join" {
            case.records.push((OTHER, "last 1 9000".to_owned()));
        }
        case
    }

    fn line(&self) -> String {
        let Self { operation, variant, rekeys, size, advance, grace, .. } = self;
        let topic = |input: &InputKind| if *input == InputKind::Main { "in" } else { "other" };
        let records = self.records_for_streams().map(|(input, line)| format!(";{} {line}", topic(input)));
        format!("{operation} {variant} {rekeys} {size} {advance} {grace}{}", records.collect::<String>())
    }

    /// For each record that a stream-stream join would store, how many milliseconds it is from being late.
    fn margins(&self) -> impl Iterator<Item = Option<i64>> {
        let mut stream_time = 0;
        self.records.iter().map(move |(input, line)| {
            let record = record(line);
            let value = record.value.as_ref().map(|value| str::from_utf8(value).unwrap().parse::<u8>().unwrap());
            let is_rekeyed = self.rekeys && *input == InputKind::Main;
            let has_key = if is_rekeyed { value.is_some_and(|value| value % 10 != 0) } else { record.key.is_some() };
            let time = record.timestamp.unwrap();
            if has_key || !is_rekeyed || self.variant != "inner" {
                stream_time = time.max(stream_time);
            }
            let is_stored = self.operation == "stream-join" && has_key && value.is_some();
            is_stored.then_some(time + self.size + self.grace - stream_time)
        })
    }

    /// A departure: a join in Streams has no late records, so it is not given those that Leat must refuse.
    fn records_for_streams(&self) -> impl Iterator<Item = &(InputKind, String)> {
        let is_in_time = |margin: Option<i64>| margin.is_none_or(|margin| margin >= 0);
        self.records.iter().zip(self.margins()).filter_map(move |(record, margin)| is_in_time(margin).then_some(record))
    }

    /// A departure: Streams joins a record with a row from after its time, so no record is older than a row before it.
    fn earliest_time_of(&self, input: InputKind) -> i64 {
        let looks_up = input == InputKind::Main && matches!(self.operation, "table-join" | "global-join");
        let rows = self.records.iter().filter(|(side, _)| looks_up && *side == OTHER);
        rows.filter_map(|(_, line)| record(line).timestamp).max().unwrap_or(0)
    }

    /// A departure: Streams hides the oldest partner of a record that is only just in time, so such pairs are left out.
    fn would_miss_a_partner_in_streams(&self) -> bool {
        let Some(((input, last), earlier)) = self.records.split_last() else { return false };
        let oldest = record(last).timestamp.map(|time| time - self.size);
        self.margins().last() == Some(Some(0))
            && earlier.iter().any(|(side, line)| side != input && record(line).timestamp == oldest)
    }

    /// Results without what the docs list as a departure.
    fn comparable(&self, mut results: Vec<String>) -> Vec<String> {
        match (self.operation, self.variant) {
            // With no `--by`, a deleted row's group goes, and its timestamp with it. Streams leaves it at zero.
            ("table", _) if !self.rekeys => {
                return results.iter().map(|result| result.rsplit_once(' ').unwrap().0.replace(" 0/0", " -")).collect();
            }
            // Sessions of different keys that close together come in another order.
            ("session", "final") => results.sort_by_key(|result| (record(result).timestamp, result.clone())),
            // Streams can be slow to release a record with no match, so those are compared apart from the pairs, and
            // only if no match came in the end.
            ("stream-join", _) => {
                let (mut alone, pairs): (Vec<_>, Vec<_>) = results.into_iter().partition(|it| it.contains("null"));
                let words = |result: &str| result.split([' ', '+']).map(str::to_owned).collect::<Vec<_>>();
                let is_part_of = |alone: &[String], pair: &[String]| {
                    alone[0] == pair[0] && (alone[1] == pair[1] || alone[2] == pair[2])
                };
                alone.retain(|result| !pairs.iter().any(|pair| is_part_of(&words(result), &words(pair))));
                alone.sort();
                return [pairs, alone].concat();
            }
            _ => {}
        }
        results
    }

    fn in_leat(&self) -> Rig {
        let Self { operation, variant, size, advance, grace, .. } = self;
        let own = match *operation {
            "all" => String::new(),
            "table" => "--input-as=table".to_owned(),
            "hopping" => format!("--window=hopping:{size}/{advance} --grace={grace} --emit={variant}"),
            "table-join" => "--table=other".to_owned(),
            "global-join" => "--global-table=other".to_owned(),
            "stream-join" => format!("--stream=other --within={size} --grace={grace}"),
            "table-table-join" => "--table=other --input-as=table".to_owned(),
            window => format!("--window={window}:{size} --grace={grace} --emit={variant}"),
        };
        let rekey = |option| if self.rekeys { format!("--{option}={REKEY}") } else { String::new() };
        let mut rig = if operation.ends_with("join") {
            let expression = "(payload ?: 'null') + '+' + (#other ?: 'null')";
            Rig::new(&JOIN, &format!("{own} --type={variant} --expression={expression} {}", rekey("on")))
        } else {
            Rig::new(&AGGREGATE, &format!("{own} --expression=#count() + '/' + #sum(payload) {}", rekey("by")))
        };
        let mut random = Rng::with_seed(!self.seed);
        for (input, line) in &self.records {
            rig.feed(*input, record(line));
            if random.u8(..10) == 0 {
                rig.restart();
            }
        }
        rig
    }
}

fn in_streams(cases: &[Case]) -> Vec<String> {
    output_of(Command::new("mvn").args(["--quiet", "--batch-mode"]).current_dir(PROJECT));
    let libraries = fs::read_to_string(format!("{PROJECT}/target/classpath")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("cases");
    fs::write(&input, cases.iter().map(|case| case.line() + "\n").collect::<String>()).unwrap();
    let mut java = Command::new("java");
    java.args(["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp"]);
    java.args([&format!("{PROJECT}/target/classes:{libraries}"), "Streams"]).arg(folder.path());
    let lines: Vec<_> = output_of(java.stdin(fs::File::open(input).unwrap())).lines().map(str::to_owned).collect();
    assert_eq!(lines.len(), cases.len());
    lines
}

fn output_of(command: &mut Command) -> String {
    let name = command.get_program().to_owned();
    let output = command.output().unwrap_or_else(|error| panic!("{name:?}: {error}; install a JDK and Maven"));
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{name:?} failed: {}\n{stderr}", stdout.lines().take(20).collect::<String>());
    stdout
}
