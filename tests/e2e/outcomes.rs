//! A record that panics an app costs one dead letter, and one that has to wait costs none.

use std::process::Command;

use leat_harness::{Process, binary, free_port, http, leat, until};
use serde_json::json;

use crate::support::{Wiring, assert_each_once, folder_with, json_lines, numbered, sorted, table};

fn faulty(wiring: &Wiring, app: &str, options: &[&str]) -> Command {
    let mut command = binary("faulty-apps");
    command.args([app, "--brokers", &wiring.kafka.brokers]);
    command.args(["--input", &wiring.input, "--group", &wiring.group]).args(options);
    command
}

#[test]
fn a_panic_in_a_processor_or_a_sink_costs_one_record() {
    for app in ["processor", "sink"] {
        let (wiring, mut values) = (Wiring::new(1), numbered(0..12));
        values.insert(7, "panic-private".into());
        wiring.write(&values);
        let output = ["--output", &wiring.output];
        let mut process = Process::start(&mut faulty(&wiring, app, if app == "sink" { &[] } else { &output }));
        wiring.until_caught_up();
        process.stop();
        let written = if app == "sink" { process.stdout().lines().map(Into::into).collect() } else { wiring.outputs() };
        assert_eq!((written, wiring.dead_letters()), (numbered(0..12), vec!["panic-private".into()]), "{app}");
        let reason = wiring.kafka.read(&wiring.dead_letter_topic())[0].header("x-exception-message").unwrap();
        assert!(reason.starts_with("the app panicked at") && reason.contains("cannot take panic-private"), "{reason}");
        assert!(process.log().contains("the app panicked at") && !process.log().contains("private"));
    }
}

/// Each record is followed by a transaction marker, as in the output of a processor.
fn write_in_transactions(wiring: &Wiring, records: &[(&str, i64)]) {
    let transactions = wiring.kafka.transactions();
    for (value, timestamp) in records {
        transactions.write([(wiring.input.clone(), "k".to_owned(), *timestamp, Some((*value).to_owned()))]);
    }
}

#[test]
fn a_record_that_only_the_broker_refuses_is_found_among_transaction_markers() {
    let (wiring, now) = (Wiring::new(2), leat_core::now_ms());
    wiring.kafka.set(&wiring.input, "message.timestamp.after.max.ms", &i64::MAX.to_string());
    write_in_transactions(&wiring, &[("a", now), ("tomorrow", now + 86_400_000), ("b", now)]);
    let _bridge = Process::ready(&mut wiring.processor("bridge", &[]));
    wiring.until_caught_up();
    assert_eq!(
        (sorted(wiring.outputs()), wiring.dead_letters()),
        (vec!["a".into(), "b".into()], vec!["tomorrow".into()])
    );
}

#[test]
fn a_sink_that_stores_no_offsets_gets_no_batch_for_a_transaction_marker() {
    let wiring = Wiring::new(1);
    let mut sink = Process::ready(&mut faulty(&wiring, "sink", &[]));
    write_in_transactions(&wiring, &[("a", leat_core::now_ms())]);
    wiring.until_caught_up();
    sink.stop();
    assert_eq!(sink.stdout(), "a\n");
}

#[test]
fn a_record_that_has_to_wait_pauses_its_app_after_those_before_it_are_committed() {
    let (wiring, folder) = (Wiring::new(1), folder_with(&[("outage", "")]));
    let outage = folder.path().join("outage");
    wiring.write(["a", "wait", "b"]);
    // With no transaction to abort, each retry would repeat a record that was left uncommitted.
    let options = ["--output", &wiring.output, "--outage", outage.to_str().unwrap(), "--guarantee=at-least-once"];
    let port = free_port();
    let process = Process::start(faulty(&wiring, "processor", &options).arg(format!("--admin-port={port}")));
    process.until_logged("paused: the registry is down");
    assert_eq!(wiring.kafka.committed(&wiring.group, &wiring.input), [1]);
    assert_eq!(wiring.outputs(), ["a"]);
    let status = json_lines(&http::get(&format!("http://127.0.0.1:{port}/status")).body).remove(0);
    let fields = ["app", "ready", "reason", "recordsIn", "recordsDead"].map(|field| status["apps"][0][field].clone());
    assert_eq!(json!(fields), json!([wiring.group, false, "the registry is down", 1, 0]));
    std::fs::remove_file(outage).unwrap();
    wiring.until_caught_up();
    until("it is ready again", || process.log().contains("working again"));
    assert_eq!((wiring.outputs(), wiring.dead_letters()), (vec!["a".into(), "wait".into(), "b".into()], vec![]));
}

#[test]
fn a_record_is_skipped_while_its_processor_is_stopped_and_is_tried_again_after_a_reset() {
    let (wiring, folder) = (Wiring::new(1), folder_with(&[("outage", "")]));
    let outage = folder.path().join("outage");
    let start = || {
        Process::start(&mut faulty(
            &wiring,
            "processor",
            &["--output", &wiring.output, "--outage", outage.to_str().unwrap()],
        ))
    };
    let offsets = |words: &[&str], status| {
        Process::finish(
            leat(&["offsets"]).args(words).args([&wiring.group, "--brokers", &wiring.kafka.brokers]),
            status,
        )
    };
    wiring.write(["a", "wait", "b"]);
    let mut process = start();
    process.until_logged("paused: the registry is down");
    process.stop();
    offsets(&["skip", "--partition=0", "--offset=0"], 1).assert_logged("no such record still to read");
    assert!(offsets(&["skip", "--dry-run"], 0).stdout().contains("[0]@1 would be skipped"));
    assert!(offsets(&["skip"], 0).stdout().contains("will be a dead letter"));
    process = start();
    wiring.until_caught_up();
    process.stop();
    assert_eq!((wiring.outputs().concat(), wiring.dead_letters().concat()), ("ab".to_owned(), "wait".to_owned()));

    std::fs::remove_file(&outage).unwrap();
    offsets(&["reset", "--to-earliest"], 0);
    let _process = start();
    wiring.until_caught_up();
    assert_eq!(wiring.outputs(), ["a", "b", "a", "wait", "b"]);
}

#[test]
fn a_sink_whose_decoding_has_to_wait_skips_and_repeats_nothing() {
    let (wiring, database) = (Wiring::new(3), table("n int"));
    wiring.write(numbered(0..300));
    let process = Process::start(wiring.jdbc(&database, &[]).env("LEAT_TEST_FAULT", "RETRY:before-decode:100"));
    process.until_logged("paused: LEAT_TEST_FAULT asks for a retry");
    wiring.until_caught_up();
    assert_each_once(&database, 300);
    assert_eq!(wiring.dead_letters(), [""; 0]);
    process.assert_logged("LEAT_TEST_FAULT is set, so this process will fail on purpose at before-decode");
}

#[test]
fn a_test_fault_that_is_misspelt_is_refused() {
    for arguments in [&["app", "run", "log"][..], &["dlq", "list", "g"]] {
        let refused = Process::finish(leat(arguments).env("LEAT_TEST_FAULT", "KILL:after-wrte:1"), 2);
        refused.assert_logged("LEAT_TEST_FAULT=\"KILL:after-wrte:1\" is not ACTION:POINT:COUNT");
    }
}
