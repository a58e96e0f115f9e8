//! The folders of `examples/`, with and without a broker.

use std::collections::BTreeSet;
use std::process::Command;

use leat_harness::{Database, Kafka, Process, http, leat, server, unique, until};
use tempfile::TempDir;

use crate::support::{JSON, json_lines, project, sorted};

/// A copy of an example in which ports are free ones, and the given names are this test's own.
pub struct Example {
    pub folder: TempDir,
    suffix: String,
}

impl Example {
    pub fn new(name: &str, shared_names: &[&str]) -> Self {
        let example = Self { folder: TempDir::new().unwrap(), suffix: unique("") };
        let mut text = std::fs::read_to_string(project(&format!("examples/{name}/topology.yaml"))).unwrap();
        for name in shared_names {
            text = text.replace(name, &example.name(name));
        }
        text = (9000..9020).fold(text, |text, port| text.replace(&format!("port={port}"), "port=0"));
        std::fs::write(example.folder.path().join("topology.yaml"), text).unwrap();
        example
    }

    pub fn name(&self, name: &str) -> String {
        format!("{name}{}", self.suffix)
    }

    pub fn run(&self, kafka: Option<&Kafka>) -> Command {
        let words = ["run", "-f", "topology.yaml"];
        let mut command = kafka.map_or_else(|| leat(&words), |kafka| kafka.leat(&words));
        command.current_dir(&self.folder);
        command
    }
}

#[test]
fn every_example_checks_and_gives_what_it_expects() {
    let mut compared = 0;
    for folder in std::fs::read_dir(project("examples"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.join("topology.yaml").exists())
    {
        Process::finish(leat(&["check", "-f", "topology.yaml"]).current_dir(&folder), 0);
        if folder.join("expected.jsonl").exists() {
            let words = ["test", "-f", "topology.yaml", "--input", "input.jsonl", "--expect", "expected.jsonl"];
            assert_eq!(Process::finish(leat(&words).current_dir(&folder), 0).stdout(), "");
            compared += 1;
        }
    }
    assert!(compared >= 5);
}

#[test]
fn upper_case() {
    for kafka in [None, Some(&Kafka::shared())] {
        let example = Example::new("01-upper-case", &["upper-case"]);
        let mut stream = Process::ready(&mut example.run(kafka));
        http::send(&stream.url(), &[("content-type", "text/plain")], "spring");
        until("the line", || stream.stdout().ends_with("log-sink : SPRING\n"));
        stream.stop();
    }
}

#[test]
fn key_from_a_header() {
    let (example, kafka) = (Example::new("02-key-from-header", &["userRegions"]), Kafka::shared());
    let stream = Process::ready(&mut example.run(Some(&kafka)));
    let mut tap = Process::ready(&mut kafka.leat(&["tap", &example.name("userRegions"), "--limit=1"]));
    http::send(&stream.url(), &[("username", "Glenn")], "americas");
    let records = kafka.read(&example.name("userRegions"));
    assert_eq!((records[0].key.as_deref(), &*records[0].text()), (Some(&b"Glenn"[..]), "americas"));
    assert!(tap.exit().success());
    let shown = &json_lines(&tap.stdout())[0];
    assert_eq!((&shown["key"], &shown["value"]), (&"Glenn".into(), &"americas".into()));
}

#[test]
fn function_composition() {
    let (example, kafka) = (Example::new("03-function-composition", &["userClicks"]), Kafka::shared());
    for kafka in [None, Some(&kafka)] {
        let stream = Process::ready(&mut example.run(kafka));
        http::send(&stream.url(), &[("username", "Glenn")], "9");
        let refusal = http::post(&stream.url(), &[("username", "Glenn")], "nine");
        assert!(refusal.status == 422 && refusal.body.contains("nine"), "{refusal:?}");
    }
    let values: Vec<_> = kafka.read(&example.name("userClicks")).into_iter().map(|record| record.value).collect();
    assert_eq!(values, [Some(9i64.to_be_bytes().to_vec())]);
}

#[test]
fn named_destinations() {
    for kafka in [None, Some(&Kafka::shared())] {
        let example = Example::new("04-named-destinations", &["user-click-events", "collect", "store"]);
        let database = Database::shared();
        let stream = Process::ready(example.run(kafka).env("LEAT_URL", &database.url));
        http::send(&stream.url(), &[], r#"{"user": "soby", "action": "scroll"}"#);
        http::send(&stream.url(), &[], r#"{"user": "glenn", "action": "click"}"#);
        database.until_rows("SELECT name FROM clicks", &["GLENN"]);
    }
}

#[test]
fn taps() {
    for kafka in [None, Some(&Kafka::shared())] {
        let (example, database) =
            (Example::new("05-taps", &["mainstream", "http-events", "database=leat"]), Database::shared());
        let stream =
            Process::ready(example.run(kafka).env("LEAT_URL", &database.url).env("MONGODB_URL", server("MONGODB_URL")));
        http::send(&stream.url(), JSON, r#"{"id": 1, "amount": 5}"#);
        http::send(&stream.url(), JSON, r#"{"id": 2, "amount": 120}"#);
        database.until_rows("SELECT id, cents FROM large", &["2|12000"]);
        database.until_rows("SELECT id, amount FROM everything ORDER BY id", &["1|5", "2|120"]);
        until("the document", || leat_harness::documents(&example.name("leat"), "large", "amount") == [120]);
    }
}

#[test]
fn fan_in() {
    let names = ["purchase-made", "humble-donation-made", "large-transaction-made", "purchases", "donations"];
    let (example, kafka) = (Example::new("06-fan-in", &names), Kafka::shared());
    let _stream = Process::ready(&mut example.run(Some(&kafka)));
    for line in json_lines(&std::fs::read_to_string(project("examples/06-fan-in/input.jsonl")).unwrap()) {
        kafka.write(&example.name(line["topic"].as_str().unwrap()), [line["value"].to_string()]);
    }
    let amounts = || {
        sorted(
            json_lines(&kafka.texts(&example.name(names[2])).join("\n")).iter().map(|value| value["amount"].as_i64()),
        )
    };
    until("the large transactions", || amounts() == [150, 500, 1000].map(Some));
}

#[test]
fn fan_in_is_drawn_and_a_way_back_is_refused() {
    let folder = project("examples/06-fan-in");
    let drawn =
        Process::finish(leat(&["graph", "-f", "topology.yaml", "--input", "input.jsonl"]).current_dir(&folder), 0)
            .stdout();
    assert!(
        drawn.starts_with("flowchart") && drawn.contains("4 records") && drawn.contains("large-transaction-made"),
        "{drawn}"
    );
    let dot = Process::finish(leat(&["graph", "-f", "topology.yaml", "--format=dot"]).current_dir(&folder), 0).stdout();
    assert_eq!((dot.starts_with("digraph"), dot.matches("->").count()), (true, 8), "{dot}");

    let example = Example::new("06-fan-in", &[]);
    let path = example.folder.path().join("topology.yaml");
    let looped = std::fs::read_to_string(&path).unwrap() + "  back: :large-transaction-made > :purchase-made\n";
    std::fs::write(&path, looped).unwrap();
    Process::finish(leat(&["check", "-f"]).arg(path), 2).assert_logged("loop");
}

#[test]
fn partitions_and_groups() {
    let (example, kafka) = (Example::new("07-partitions-and-groups", &["greetings", "shared"]), Kafka::shared());
    let (stream, topic) = (Process::ready(&mut example.run(Some(&kafka))), example.name("greetings"));
    let (by_key, by_number) =
        (stream.said("by-key.http-ingest", "listening on"), stream.said("by-number.http", "listening on"));
    for number in 0..10 {
        http::send(&by_key, &[("username", "Glenn")], format!("keyed-{number}"));
        http::send(&by_number, &[("partition", &(number % 2).to_string())], format!("chosen-{}", number % 2));
    }
    assert_eq!(http::post(&by_number, &[("partition", "2")], "x").status, 422);
    let partitions_of = |start: &str| {
        let lines = stream.logged_values();
        let parts = lines.iter().filter_map(|line| line.split_once(' '));
        parts
            .filter(|(_, value)| value.starts_with(start))
            .map(|(partition, _)| partition.to_owned())
            .collect::<BTreeSet<_>>()
    };
    let mut sent = 20;
    until("keyless records to reach both partitions", || {
        http::send(&by_key, &[], "keyless");
        sent += 1;
        partitions_of("keyless").len() == 2
    });
    until("every record", || stream.logged_values().len() == sent);
    assert_eq!(partitions_of("keyed").len(), 1);
    assert!(partitions_of("chosen-0").iter().eq(["0"]) && partitions_of("chosen-1").iter().eq(["1"]));
    for instance in ["log-1", "log-2"] {
        until("each instance to have its share", || {
            (1.0..sent as f64).contains(&stream.metric(instance, "leat_records_in_total"))
        });
    }

    let late = Process::ready(&mut kafka.app("log", &["--input", &topic, "--group", &unique("late")]));
    until("a later group to get everything", || late.logged_values().len() == sent);
}
