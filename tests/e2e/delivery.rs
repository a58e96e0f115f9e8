//! Exactly once, through kills and freezes.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use leat_harness::{Kafka, Process, Signal, binary, free_port, http, unique, until};

use crate::support::{JSON, NDJSON, Stream, Wiring, assert_each_once, numbered, sorted, table};

/// Sends numbered requests from many clients while `meanwhile` runs, and returns those that got 202.
pub fn accepted_of(total: usize, url: &str, meanwhile: impl FnOnce(&dyn Fn(usize))) -> HashSet<usize> {
    // Clients stay within reach of the next fault, so that each one strikes under load.
    let (next, allowed) = (AtomicUsize::new(0), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        let client = || {
            let (http, mut accepted) = (http::Client::default(), Vec::new());
            while let Some(n) = Some(next.fetch_add(1, Relaxed)).filter(|&n| n < total) {
                until("the next fault", || n <= allowed.load(Relaxed));
                match http.post(url, &[("username", &format!("user-{}", n % 50))], numbered([n])[0].as_bytes()) {
                    Ok(answer) if answer.status == 202 => accepted.push(n),
                    // As a client that heeds Retry-After would, it lets the outage pass.
                    _ => std::thread::sleep(std::time::Duration::from_millis(200)),
                }
            }
            accepted
        };
        let clients: Vec<_> = (0..32).map(|_| scope.spawn(client)).collect();
        meanwhile(&|count| {
            allowed.store(count + total / 10, Relaxed);
            until("more requests", || next.load(Relaxed) >= count);
        });
        allowed.store(total, Relaxed);
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    })
}

#[test]
fn of_100_000_requests_each_accepted_one_is_one_row_though_every_process_is_killed() {
    const REQUESTS: usize = 100_000;
    let (database, port) = (table("n int, who text"), free_port());
    let definition = format!(
        "http --port={port} --key-header=username | filter --expression='payload.n % 10 != 0' \
         | transform --expression='{{n: payload.n, who: #key}}' | jdbc --url={} --table-name=t",
        database.url
    );
    let (mut stream, labels) = (Stream::run(&definition, &["--partitions=3"]), ["http", "filter", "transform", "jdbc"]);
    let accepted = accepted_of(REQUESTS, &stream.process.url(), |until_sent| {
        for (label, step) in labels.into_iter().zip(1..) {
            until_sent(step * REQUESTS / 5);
            Process::signal_id(stream.process.child_id(label), Signal::KILL);
        }
    });
    stream.until_through(&labels);
    assert_eq!(stream.process.log().matches("will be started again").count(), 4);
    stream.process.stop();

    let rows = database.run("SELECT n FROM t WHERE who = 'user-' || n % 50 AND n % 10 != 0");
    assert_each_once(&database, rows.len());
    let rows: HashSet<usize> = rows.iter().map(|n| n.parse().unwrap()).collect();
    assert!(accepted.len() > REQUESTS * 9 / 10, "only {} were accepted", accepted.len());
    assert_eq!(accepted.iter().filter(|n| *n % 10 != 0 && !rows.contains(n)).count(), 0);
}

#[test]
fn the_services_run_by_hand_from_flags_the_environment_and_a_file() {
    let (kafka, database, name) = (Kafka::shared(), table("n int"), unique("hand"));
    let [a, b, c] = ["a", "b", "c"].map(|topic| format!("{name}.{topic}"));
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    std::fs::write(
        &file,
        format!("input: {c}\ngroup: {name}.jdbc\ntable-name: t\nspring.datasource.url: jdbc:{}\n", database.url),
    )
    .unwrap();
    let start = |program, options: &[&str]| {
        Process::ready(binary(program).args(options).env("LEAT_BROKERS", &kafka.brokers).env("LEAT_LOG_FORMAT", "text"))
    };
    let mut services = [
        start("leat-http-ingest", &["--port=0", "--output", &a]),
        start("leat-filter", &["--input", &a, "--output", &b, "--group", &b, "--expression=payload.n > 1"]),
        start("leat-transform", &["--input", &b, "--output", &c, "--group", &c, "--expression={n: payload.n * 10}"]),
        start("leat-jdbc-sink", &["--config", file.path().to_str().unwrap()]),
        start("leat-log-sink", &["--input", &c, "--group", &name]),
    ];
    http::send(&services[0].url(), NDJSON, numbered(1..=3).join("\n"));
    database.until_rows("SELECT n FROM t", &["20", "30"]);
    until("the log", || services[4].logged_values() == numbered([20, 30]));
    services.iter_mut().for_each(Process::stop);
}

#[test]
fn a_kill_between_the_sql_commit_and_the_kafka_commit_repeats_no_row_and_loses_no_dead_letter() {
    for boundary in ["after-write", "before-commit", "after-commit"] {
        let (wiring, database) = (Wiring::new(2), table("n int CHECK (n % 250 != 0)"));
        wiring.write(numbered(1..=1000));
        let mut first = Process::start(
            wiring.jdbc(&database, &["--instance-id=a"]).env("LEAT_TEST_FAULT", format!("KILL:{boundary}:1")),
        );
        assert_eq!(first.exit().code(), None);
        assert_ne!(database.run("SELECT count(*) FROM t"), ["0"]);

        let _second = Process::ready(&mut wiring.jdbc(&database, &["--instance-id=a"]));
        wiring.until_caught_up();
        assert_each_once(&database, 996);
        assert_eq!(sorted(wiring.dead_letters()), sorted(numbered([250, 500, 750, 1000])));
    }
}

#[test]
fn a_frozen_sink_that_wakes_late_writes_nothing_twice() {
    let (wiring, database) = (Wiring::new(1), table("n int"));
    wiring.write(numbered(1..=1000));
    let mut frozen = Process::start(wiring.jdbc(&database, &[]).env("LEAT_TEST_FAULT", "STOP:before-write:1"));
    frozen.until_logged("strikes");
    let mut successor = Process::ready(&mut wiring.jdbc(&database, &[]));
    wiring.until_caught_up();

    frozen.signal(Signal::CONT);
    successor.stop();
    wiring.write(numbered(1001..=1010));
    wiring.until_caught_up();
    frozen.stop();
    assert_each_once(&database, 1010);
}

#[test]
fn a_frozen_processor_with_an_open_transaction_neither_holds_up_its_successor_nor_writes_twice() {
    let wiring = Wiring::new(2);
    // Were the transaction left to time out, the test would give up first.
    let bridge = |id| wiring.processor("bridge", &["--kafka.transaction.timeout.ms=600000", "--instance-id", id]);
    let mut successor = Process::ready(&mut bridge("a"));
    let mut frozen = Process::ready(bridge("b").env("LEAT_TEST_FAULT", "STOP:before-commit:1"));
    wiring.write(numbered(1..=100));
    frozen.until_logged("strikes");
    wiring.until_caught_up();
    assert_eq!(sorted(wiring.outputs()), sorted(numbered(1..=100)));

    frozen.signal(Signal::CONT);
    successor.stop();
    wiring.write(numbered(101..=110));
    wiring.until_caught_up();
    frozen.stop();
    assert_eq!(sorted(wiring.outputs()), sorted(numbered(1..=110)));
}

#[test]
fn a_retried_request_makes_one_row_through_batches_and_splitters() {
    let database = table("n int, id text UNIQUE");
    let definition = format!(
        "http --port=0 | splitter --expression=payload.items | jdbc --url={} --table-name=t --id-column=id",
        database.url
    );
    let stream = Stream::run(&definition, &[]);
    let batch = "{\"items\":[{\"n\":1},{\"n\":2}]}\n{\"items\":[{\"n\":3}]}\n";
    for _ in 0..2 {
        http::send(&stream.process.url(), &[NDJSON[0], ("idempotency-key", "upload")], batch);
    }
    http::send(&stream.process.url(), JSON, r#"{"items":[{"n":4}]}"#);
    stream.until_through(&["http", "splitter", "jdbc"]);
    assert_each_once(&database, 4);
}

#[test]
fn an_upsert_and_a_tombstone_pass_through_filter_and_transform() {
    let (wiring, database) = (Wiring::new(1), table("id text PRIMARY KEY, n numeric"));
    let definition = format!(
        ":{} > filter --expression='payload.n > 0' | transform --expression='{{id: #key, n: payload.n}}' \
         | jdbc --url={} --table-name=t --mode=upsert --key-columns=id",
        wiring.input, database.url
    );
    let _stream = Stream::run(&definition, &[]);
    let write = |key: &str, value: Option<&str>| wiring.kafka.write_keyed(&wiring.input, key, value);
    write("a", Some(r#"{"n":9007199254740993}"#));
    write("b", Some(r#"{"n":18446744073709551615}"#));
    database.until_rows("SELECT * FROM t ORDER BY id", &["a|9007199254740993", "b|18446744073709551615"]);
    write("a", None);
    database.until_rows("SELECT id FROM t", &["b"]);
}

#[test]
fn no_app_outlives_leat_run_even_if_it_is_killed() {
    let mut stream = Stream::run("http --port=0 --bearer-tokens=hunter2 | log", &[]);
    let command_line = std::fs::read(format!("/proc/{}/cmdline", stream.process.child_id("http"))).unwrap();
    assert!(!String::from_utf8_lossy(&command_line).contains("hunter2"));
    assert_eq!(http::post(&stream.process.url(), &[], "x").status, 401);
    stream.process.signal(Signal::KILL);
    stream.process.exit();
}

#[test]
fn an_app_that_cannot_start_ends_the_run() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let definition = format!("http --port={} | log", taken.local_addr().unwrap().port());
    Process::finish(&mut Kafka::shared().leat(&["run", &definition, "--name", &unique("s")]), 1)
        .assert_logged("http could not start");
}
