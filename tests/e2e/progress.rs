//! Ready means making progress: transactions that fit, and apps that say when they get nowhere.

use std::process::Command;

use leat_harness::{Kafka, Process, Relay, Rig, free_port, http, server, unique, until};

use crate::support::{JSON, NDJSON, Wiring, numbered};

#[test]
fn a_backlog_of_records_that_each_become_very_many_is_committed_in_parts() {
    let wiring = Wiring::new(1);
    wiring.write(vec![["x"; 20_000].join(","); 12]);
    let app = Process::ready(&mut wiring.processor("splitter", &["--delimiters=,"]));
    wiring.until_caught_up();
    until("the counts", || app.metric("", "leat_records_out_total") == 240_000.0);
    // Each transaction leaves one marker.
    assert!(wiring.kafka.size(&wiring.output) >= 240_000 + 4);
}

#[test]
fn under_a_quota_transactions_shrink_to_fit_and_the_log_says_why() {
    let (wiring, client) = (Wiring::new(24), unique("throttled"));
    let mut tool = Command::new("java");
    tool.args(["-XX:TieredStopAtLevel=1", "-cp", &server("KAFKA_CLASSPATH"), "org.apache.kafka.tools.ConfigCommand"]);
    tool.args([
        "--bootstrap-server",
        &wiring.kafka.brokers,
        "--alter",
        "--entity-type",
        "clients",
        "--entity-name",
        &client,
    ]);
    Process::finish(tool.args(["--add-config", "producer_byte_rate=250000"]), 0);
    // A transaction of all of it would take longer than the timeout.
    wiring.write((0..700).map(|n| format!("{n:010000}")));
    let app = Process::ready(&mut wiring.processor("bridge", &["--kafka.client.id", &client, "--partitions=24"]));
    wiring.until_caught_up();
    app.assert_logged("throttling");
    assert_eq!(wiring.outputs().len(), 700);
    // The first that is throttled may be too large, since nothing has shown the quota before.
    assert!(app.metric("", "leat_tenures_total") <= 1.0);
}

#[test]
fn an_app_whose_every_transaction_times_out_is_not_ready_and_says_why() {
    let wiring = Wiring::new(1);
    wiring.write([["x"; 90_000].join(",")]);
    let options = [
        "--delimiters=,",
        "--kafka.transaction.timeout.ms=1000",
        "--kafka.linger.ms=0",
        "--kafka.batch.num.messages=1",
    ];
    let app = Process::ready(&mut wiring.processor("splitter", &options));
    until("it to be not ready", || app.health("", "ready").status == 503);
    assert!(app.metric("", "leat_tenures_total") >= 1.0);
    assert_eq!(app.metric("", "leat_records_in_total"), 0.0);
}

#[test]
fn an_app_whose_client_silently_stops_fetching_or_joining_says_so_and_goes_on_with_a_new_one() {
    let port = free_port();
    let rig = Rig::up(&["kafka"], &[("KAFKA_RELAYS", &port.to_string())]);
    let (kafka, relay) = (Kafka::at(rig.get("KAFKA_BROKERS")), Relay::start(port, rig.get("KAFKA_RELAYED")));
    let relayed = Kafka::at(&format!("127.0.0.1:{port}"));
    let bridge = |kafka: &Kafka, name: &str| {
        let wiring = [format!("--input={name}"), format!("--group={name}.g"), format!("--output={name}.out")];
        Process::ready(&mut kafka.app("bridge", &wiring.each_ref().map(String::as_str)))
    };
    let names = ["fetching", "joining", "blocked"];
    names.iter().for_each(|name| kafka.create(name, 2, &[]));
    // This one is rightly silent: all that it has yet to read is behind an open transaction.
    let _open = kafka.write_uncommitted("blocked", 0, 1, "open");
    let (fetching, joining, blocked) =
        (bridge(&relayed, names[0]), bridge(&relayed, names[1]), bridge(&kafka, names[2]));
    kafka.write("fetching", ["1"]);
    kafka.until_caught_up("fetching.g", "fetching");

    relay.stall();
    let _second = bridge(&kafka, "joining");
    // A fetch that had got through may still bring the first few.
    until("a record that is not fetched", || {
        kafka.write("fetching", ["2"]);
        fetching.log().contains("the Kafka client has fetched none")
    });
    kafka.until_caught_up("fetching.g", "fetching");
    assert_eq!(kafka.read("fetching.out").len(), kafka.size("fetching"));
    until("it to be ready", || fetching.health("", "ready").status == 200);
    joining.until_logged("has not shared out its partitions");
    until("both members", || kafka.members("joining.g") == 2 && joining.health("", "ready").status == 200);
    assert!(!blocked.log().contains("paused"), "{}", blocked.log());
}

#[test]
fn a_request_of_which_the_broker_takes_a_part_is_not_answered_as_if_nothing_were_written() {
    let (kafka, name) = (Kafka::shared(), unique("t"));
    let [open, strict] = ["open", "strict"].map(|kind| format!("{name}-{kind}"));
    kafka.create(&strict, 1, &[]);
    let route = format!("--function.route=router --expression='{name}-'.concat(payload.to)");
    let app =
        Process::ready(&mut kafka.app("http", &["--port=0", "--output", &name, "--function-definition=route", &route]));
    let line = |to: &str| format!(r#"{{"to":"{to}","padding":"{}"}}"#, "x".repeat(2000));
    http::send(&app.url(), NDJSON, [line("open"), line("strict")].join("\n"));

    // The source has checked both against the limit that it knows, and only the broker has the new one.
    kafka.set(&strict, "max.message.bytes", "1000");
    let answer = http::post(&app.url(), NDJSON, [line("open"), line("strict")].join("\n"));
    assert!(answer.status == 503 && answer.body.contains("has taken other records"), "{answer:?}");
    assert_eq!((kafka.read(&open).len(), kafka.read(&strict).len()), (2, 1));
    assert_eq!(http::post(&app.url(), JSON, line("strict")).status, 413);
}

#[test]
fn a_source_whose_writing_task_panics_stops_with_the_cause() {
    let mut command = Kafka::shared().app("http", &["--port=0", "--output", &unique("t")]);
    let mut app = Process::ready(command.env("LEAT_TEST_FAULT", "PANIC:before-send:1"));
    let answer = http::Client::default().post(&app.url(), JSON, b"1");
    assert!(answer.is_err() || answer.is_ok_and(|answer| answer.status == 503));
    assert_eq!(app.exit().code(), Some(1));
    app.assert_logged("the task that writes to Kafka has crashed");
}

#[test]
fn dead_letters_in_200_partitions_are_all_replayed() {
    let wiring = Wiring::new(200);
    wiring.write(numbered(0..400));
    let mut failing = Process::ready(&mut wiring.processor("transform", &["--expression=payload.n / 0"]));
    wiring.until_caught_up();
    failing.stop();
    // So short that a scan inside a transaction would outlast it.
    wiring.tool("dlq replay", &["--kafka.transaction.timeout.ms=3000"], 0).assert_logged("replayed 400 dead letters");
    assert_eq!(wiring.kafka.read(&format!("retry.{}.{}", wiring.input, wiring.group)).len(), 400);
}
