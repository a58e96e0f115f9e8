//! The stateful examples. On Kafka they have three partitions, and two instances of each stateful app.

use std::process::Command;

use leat_harness::{Kafka, Process, http, unique, until};
use tempfile::TempDir;

use super::query;
use crate::walkthroughs::Example;

const REGIONS: &str = "Glenn=americas Soby=americas Janne=europe David=americas Ilaya=americas Mark=americas \
    Sabby=americas Gunnar=americas Ilaya=asia Chris=americas Damien=europe Christian=europe";
const CLICKS: &str =
    "Glenn=9 Soby=15 Janne=10 Mark=7 David=15 Sabby=20 Gunnar=18 Ilaya=10 Chris=5 Damien=21 Christian=12";

fn run(example: &Example, kafka: Option<&Kafka>, doubled: &[&str]) -> Command {
    let mut command = example.run(kafka);
    if kafka.is_some() {
        let counts: Vec<_> = doubled.iter().map(|label| format!("deployer.{label}.count=2")).collect();
        command.args(["--partitions=3", "--properties", &counts.join(",")]);
    }
    command
}

fn post_all(url: &str, pairs: &str) {
    for (user, value) in pairs.split(' ').filter_map(|pair| pair.split_once('=')) {
        http::send(url, &[("username", user)], value);
    }
}

#[track_caller]
fn until_last_logged(stream: &Process, totals: &[(&str, u32)]) {
    until(&format!("{totals:?}"), || {
        let lines = stream.logged_values();
        totals.iter().all(|(key, total)| {
            let mut own = lines.iter().filter_map(|line| line.strip_prefix(&format!("{key} : "))?.parse().ok());
            own.next_back() == Some(*total)
        })
    });
}

#[test]
fn clicks_per_region() {
    for kafka in [None, Some(&Kafka::shared())] {
        let example = Example::new("08-clicks-per-region", &["userRegions", "userClicks", "totals"]);
        let stream = Process::ready(&mut run(&example, kafka, &["join", "aggregate"]));
        post_all(&stream.said("regions.http-ingest", "listening on"), REGIONS);
        post_all(&stream.said("clicks.http-ingest", "listening on"), &format!("{CLICKS} Nobody=3"));
        until_last_logged(&stream, &[("americas", 89), ("europe", 43), ("asia", 10), ("UNKNOWN", 3)]);
    }
}

#[test]
fn clicks_per_region_as_unwired_apps() {
    let (kafka, folder) = (Kafka::shared(), TempDir::new().unwrap());
    let [name, regions, clicks, joined, totals] = ["s", "regions", "clicks", "joined", "totals"].map(unique);
    for (topic, pairs) in [(&regions, REGIONS), (&clicks, CLICKS)] {
        kafka.create(topic, 3, &[]);
        kafka.write_events(topic, pairs.split(' ').filter_map(|pair| pair.split_once('=')).map(|(k, v)| (k, 1, v)));
    }
    let definition = format!(
        "join --input={clicks} --output={joined} --table={regions} --expression={{region:#other,clicks:payload}} || \
         aggregate --input={joined} --output={totals} --by=payload.region --expression=#sum(payload.clicks)"
    );
    let _stream = Process::ready(kafka.leat(&["run", &definition, "--name", &name]).current_dir(&folder));
    until("the totals", || kafka.latest(&totals).into_values().eq(["89", "10", "43"]));
}

#[test]
fn word_count_goes_on_after_a_stop_and_without_its_local_state() {
    let (example, kafka) = (Example::new("09-word-count", &["words"]), Kafka::shared());
    let brokerless = Process::ready(&mut example.run(None));
    http::send(&brokerless.url(), &[], "To be, or not to be");
    assert_eq!(query(&brokerless, "aggregate", "/be").1["value"], 2);

    for round in 1..=3 {
        let mut stream = Process::ready(&mut run(&example, Some(&kafka), &["aggregate"]));
        http::send(&stream.url(), &[], "To be, or not to be");
        until_last_logged(&stream, &[("to", 2 * round), ("be", 2 * round), ("or", round), ("not", round)]);
        stream.stop();
        if round == 2 {
            std::fs::remove_dir_all(example.folder.path().join("leat-state")).unwrap();
        }
    }

    let words = example.name("words");
    let (definition, name) = (format!(":{words}.splitter > aggregate --by=payload > :{words}.again"), unique("second"));
    let _second = Process::ready(kafka.leat(&["run", &definition, "--name", &name]).current_dir(&example.folder));
    let first = kafka.latest(&format!("{words}.aggregate"));
    until("the same counts", || kafka.latest(&format!("{words}.again")) == first);
}

#[test]
fn stream_and_table() {
    let (example, kafka) =
        (Example::new("10-stream-and-table", &["amounts", "as-stream", "as-table"]), Kafka::shared());
    let stream = Process::ready(&mut run(&example, Some(&kafka), &["aggregate", "table"]));
    post_all(&stream.url(), "k=1 k=3");
    for (instance, value) in [("aggregate-1", 4), ("aggregate-2", 4), ("table-1", 3), ("table-2", 3)] {
        until("the value", || query(&stream, instance, "/k").1["value"] == value);
    }
    kafka.write_keyed(&example.name("amounts"), "k", None);
    until("the key to go", || ["table-1", "table-2"].iter().all(|instance| query(&stream, instance, "/k").0 == 404));
    assert_eq!(query(&stream, "aggregate-1", "/k").1["value"], 4);
}
