//! Groups, rebalances and partitions.

use std::time::{Duration, Instant};

use leat_harness::{Process, http, unique, until};

use crate::support::{JSON, Stream, Wiring, assert_each_once, crash_between_commits, numbered, sorted, table};

#[test]
fn scaling_from_one_to_three_and_back_passes_each_record_once_and_no_offset_goes_back() {
    for guarantee in ["--guarantee=exactly-once", "--guarantee=at-least-once"] {
        let wiring = Wiring::new(6);
        let start = || Process::start(&mut wiring.processor("bridge", &[guarantee]));
        let (mut instances, mut before) = (vec![start()], vec![-1; 6]);
        for step in 0..5 {
            wiring.write(numbered(step * 20_000..(step + 1) * 20_000));
            instances.iter_mut().for_each(Process::until_ready);
            let now = wiring.kafka.committed(&wiring.group, &wiring.input);
            assert!(now.iter().zip(&before).all(|(now, before)| now >= before), "{before:?}, then {now:?}");
            before = now;
            match step {
                0 | 1 => instances.push(start()),
                // The first instance's partitions go to the others, and come back.
                2 | 3 => instances.remove(1).stop(),
                _ => wiring.until_caught_up(),
            }
        }
        assert!(sorted(wiring.outputs()) == sorted(numbered(0..100_000)), "{guarantee}");
    }
}

#[test]
fn concurrency_shares_the_partitions_within_a_process_and_a_kill_repeats_nothing() {
    let (wiring, database) = (Wiring::new(4), table("n int"));
    let options = ["--concurrency=3", "--instance-id=a"];
    wiring.write(numbered(0..5000));
    crash_between_commits(wiring.jdbc(&database, &options));
    let mut again = Process::ready(&mut wiring.jdbc(&database, &options));
    wiring.until_caught_up();
    assert_eq!(wiring.kafka.members(&wiring.group), 3);
    assert_each_once(&database, 5000);
    again.stop();
}

#[test]
fn of_two_instances_with_one_id_the_elder_stops() {
    let wiring = Wiring::new(1);
    let [mut elder, mut younger] =
        [(); 2].map(|()| Process::ready(&mut wiring.processor("bridge", &["--instance-id=a"])));
    assert_eq!(elder.exit().code(), Some(1));
    elder.assert_logged("the same --instance-id");
    wiring.write(["x"]);
    wiring.until_caught_up();
    assert_eq!((wiring.outputs(), younger.has_exited()), (vec!["x".to_owned()], None));
}

#[test]
fn an_instance_that_stops_hands_over_without_waiting_for_its_session_to_end() {
    let wiring = Wiring::new(3);
    // Were the group left to time a member out, the test would give up first.
    let session = ["--kafka.session.timeout.ms=600000", "--kafka.max.poll.interval.ms=600000"];
    let mut instances =
        ["a", "b", "c"].map(|id| Process::ready(wiring.processor("bridge", &session).args(["--instance-id", id])));
    wiring.write(numbered(0..3000));
    instances[1].stop();
    wiring.write(numbered(3000..6000));
    wiring.until_caught_up();
    assert_eq!(sorted(wiring.outputs()), sorted(numbered(0..6000)));
}

#[test]
fn a_sink_that_waits_for_a_lock_stays_in_its_group_shows_it_and_resumes() {
    let (wiring, database) = (Wiring::new(1), table("n int"));
    let options = ["--kafka.max.poll.interval.ms=7000", "--log-level=debug", "--kafka.debug=cgrp"];
    let sink = Process::ready(&mut wiring.jdbc(&database, &options));
    let mut locker = database.connect();
    locker.batch_execute("BEGIN; LOCK TABLE t").unwrap();
    let locked = Instant::now();
    wiring.write(numbered(1..=100));
    until("the stall to show, and the poll interval to pass", || {
        sink.health("", "ready").status == 503 && locked.elapsed() > Duration::from_secs(12)
    });
    assert_eq!(sink.health("", "live").status, 200);
    locker.batch_execute("COMMIT").unwrap();
    wiring.until_caught_up();
    until("the sink to be ready", || sink.health("", "ready").status == 200);
    assert_each_once(&database, 100);
    assert!(sink.log().contains("JOIN") && !sink.log().contains("MAXPOLL"));
}

#[test]
fn keys_land_where_javas_producer_puts_them_at_every_stage() {
    for (partitions, key, expected) in [(12, "100:48069", 9), (15, "TT0124", 10)] {
        let stream = Stream::run("http-ingest --port=0 | transform | log", &[&format!("--partitions={partitions}")]);
        for headers in [&[("username", key)][..], &[("username", "")], &[]] {
            http::send(&stream.process.url(), headers, "x");
        }
        stream.until_through(&["http-ingest", "transform"]);
        for label in ["http-ingest", "transform"] {
            let records = stream.kafka.read(&stream.topic(label));
            let partition_of = |key: &str| {
                records.iter().find(|record| record.key.as_deref() == Some(key.as_bytes())).unwrap().partition
            };
            // murmur2 of no bytes is 275646681.
            assert_eq!((partition_of(key), partition_of("")), (expected, 275_646_681 % partitions));
            assert_eq!(records.iter().filter(|record| record.key.is_none()).count(), 1);
        }
    }
}

#[test]
fn a_group_may_start_at_the_latest_record() {
    let wiring = Wiring::new(2);
    wiring.write(numbered(1..=4));
    Process::ready(&mut wiring.processor("bridge", &["--start-offset=latest"])).stop();
    wiring.write(numbered(5..=6));
    let _again = Process::ready(&mut wiring.processor("bridge", &["--start-offset=latest"]));
    wiring.until_caught_up();
    assert_eq!(sorted(wiring.outputs()), numbered(5..=6));
}

#[test]
fn lag_is_measured_and_reaches_zero_past_transaction_markers() {
    let database = table("n int");
    let stream = Stream::run(&format!("http --port=0 | bridge | jdbc --url={} --table-name=t", database.url), &[]);
    let mut locker = database.connect();
    locker.batch_execute("BEGIN; LOCK TABLE t").unwrap();
    http::send(&stream.process.url(), JSON, &numbered([1])[0]);
    until("the record and its marker to count as lag", || stream.process.metric("jdbc", "leat_lag_records") == 2.0);
    locker.batch_execute("COMMIT").unwrap();
    until("no lag", || stream.process.metric("jdbc", "leat_lag_records") == 0.0);
    assert_eq!(stream.process.metric("jdbc", "leat_record_latency_seconds_count"), 1.0);
}

#[test]
fn a_header_name_that_is_not_text_passes_through() {
    let wiring = Wiring::new(1);
    let mut kcat = std::process::Command::new("bash");
    let script = r#"echo x | kcat -b "$0" -P -t "$1" -H $'\xff=1' -H empty= -H null"#;
    Process::finish(kcat.args(["-c", script, &wiring.kafka.brokers, &wiring.input]), 0);
    let _app = Process::ready(
        &mut wiring.processor("transform", &["--expression=payload + headers.size()", "--label", &unique("x")]),
    );
    wiring.until_caught_up();
    let mut kcat = std::process::Command::new("kcat");
    kcat.args(["-b", &wiring.kafka.brokers, "-C", "-t", &wiring.output, "-c1", "-f", "%h\\n"]);
    assert!(Process::finish(&mut kcat, 0).stdout().starts_with("\u{fffd}=1,empty=,null=NULL,leat_id="));
}
