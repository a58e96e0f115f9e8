//! Backlogs that are too large for one fetch, and those of earlier apps.

use leat_harness::{Kafka, Process, Signal, http, unique, until};

use super::App;
use crate::support::{Stream, Wiring, sorted, table};

const MINUTE: i64 = 60_000;

/// The start of a minute two hours ago.
fn start() -> i64 {
    jiff::Timestamp::now().as_millisecond() / MINUTE * MINUTE - 120 * MINUTE
}

/// An hour of 20 ordered records a second, one for each of 20 items, and then one that closes every window.
fn an_hour_of_sales() -> impl Iterator<Item = (String, i64, String)> {
    let (start, padding) = (start(), "x".repeat(100));
    let sale = move |n: i64| {
        (format!("till {}", n % 37), start + n * 50, format!(r#"{{"item":{},"note":"{padding}"}}"#, n % 20))
    };
    (0..72_000).chain([100_000]).map(sale)
}

#[test]
fn an_hours_backlog_in_six_partitions_has_no_late_record() {
    let app = App::new("aggregate", 6);
    app.kafka.write_events(&app.input, an_hour_of_sales());
    let options = ["--by=payload.item", "--window=tumbling:1m", "--grace=10s", "--emit=final", "--concurrency=2"];
    let aggregate = app.start(&options);
    until("every window", || app.outputs().len() >= 1200);
    assert_eq!((app.outputs(), aggregate.metric("", "leat_records_late_total")), (vec!["60".to_owned(); 1200], 0.0));
}

#[test]
fn earlier_apps_that_mix_partitions_pass_a_backlog_on_in_order() {
    let wiring = Wiring::new(6);
    let Wiring { kafka, input, output, .. } = &wiring;
    kafka.write_events(input, an_hour_of_sales());
    let folder = tempfile::TempDir::new().unwrap();
    let definition = format!(
        ":{input} > transform --expression=payload.item --key-expression=payload | filter --expression=true \
         | minutes: aggregate --by=#key --window=tumbling:1m --grace=2s --emit=final \
         | all: aggregate --by=\"'all'.trim()\" --window=tumbling:10m --grace=0s --expression=#sum(payload) > :{output}"
    );
    let state_dir = format!("app.*.state-dir={}", folder.path().display());
    let stream = Stream::run(&definition, &["--partitions=6", "--properties", &state_dir]);
    until("every minute", || kafka.read(output).len() >= 1200 || stream.process.log().contains("is late"));
    assert!(!stream.process.log().contains("is late"));
    let totals =
        kafka.read(output).into_iter().map(|total| (total.header("windowStart"), total.text().parse::<u32>().unwrap()));
    assert_eq!(totals.collect::<std::collections::BTreeMap<_, _>>().values().sum::<u32>(), 72_000);
}

#[test]
fn the_lines_of_a_batch_in_a_backlog_keep_their_order_through_earlier_apps() {
    let start = start();
    let line = |n: i64| format!("{{\"till\":{},\"item\":{},\"at\":{}}}\n", n % 13, n % 10, start + n * 500);
    let batch: String = (0..12_000).chain([13_000]).map(line).collect();
    for (earlier, id) in [("bridge --key-expression=payload.item", ""), ("dedupe", "upload")] {
        let (folder, input, output) = (tempfile::TempDir::new().unwrap(), unique("sales"), unique("minutes"));
        let source =
            Stream::run(&format!("http --port=0 --key-expression=payload.till > :{input}"), &["--partitions=4"]);
        http::send(&source.process.url(), &[("content-type", "application/x-ndjson"), ("idempotency-key", id)], &batch);
        let definition = format!(
            ":{input} > {earlier} | aggregate --by=payload.item --timestamp-expression=payload.at \
             --window=tumbling:1m --grace=10s --emit=final > :{output}"
        );
        let state_dir = format!("app.*.state-dir={}", folder.path().display());
        let stream = Stream::run(&definition, &["--partitions=4", "--properties", &state_dir]);
        let totals = || Kafka::shared().texts(&output);
        until("every window", || totals().len() >= 1000 || stream.process.log().contains("is late"));
        assert_eq!(totals(), vec!["12"; 1000], "{earlier}");
    }
}

#[test]
fn a_backlog_that_builds_up_behind_a_stalled_app_is_passed_on_in_order_and_in_little_memory() {
    let wiring = Wiring::new(24);
    wiring.kafka.create(&wiring.output, 1, &[]);
    let bridge = Process::ready(&mut wiring.processor("bridge", &[]));
    bridge.signal(Signal::STOP);
    // Half of the bytes are in one partition, which a fetch cannot take far in time.
    let (start, large) = (start(), "x".repeat(2000));
    let event = |n: i64| ((n % 2 * n).to_string(), start + n * 50, &large);
    wiring.kafka.write_events(&wiring.input, (0..60_000).map(event));
    bridge.signal(Signal::CONT);
    wiring.until_caught_up();
    assert!(
        wiring.kafka.read(&wiring.output).iter().map(|record| record.timestamp).eq((0..60_000).map(|n| start + n * 50))
    );
    assert!(bridge.memory("VmHWM") < 110.0, "{} MiB for a backlog of 120 MB", bridge.memory("VmHWM"));
}

#[test]
fn an_open_transaction_holds_up_only_its_own_partition() {
    let wiring = Wiring::new(3);
    let commit = wiring.kafka.write_uncommitted(&wiring.input, 2, 1, "open");
    wiring.write(["a", "b"]);
    let _bridge = Process::ready(&mut wiring.processor("bridge", &[]));
    until("the other partitions", || sorted(wiring.outputs()) == ["a", "b"]);
    commit();
    until("the transaction", || wiring.outputs().len() == 3);
}

#[test]
fn a_record_joins_a_row_of_its_own_transaction_though_it_reached_the_broker_first() {
    for side in ["--table", "--global-table"] {
        let (app, prices, time) = (App::new("join", 1), unique("prices"), start());
        app.kafka.create(&prices, 1, &[]);
        let record = |topic: &str, key: &str, value: &str| (topic.into(), key.into(), time, Some(value.into()));
        let writer = app.kafka.transactions();
        writer.write([record(&app.input, "earlier", "1")]);
        writer.begin();
        writer.send([record(&app.input, "item", "2")]);
        // It learns where the input ends while the row is not yet written.
        let _join = app.start(&[side, &prices, "--type=left", "--expression=#other ?: 'none'"]);
        until("the earlier record", || app.outputs().len() == 1);
        // The table then takes more fetches than the input.
        let padding = "x".repeat(1000);
        writer.send((0..5000).map(|n| record(&prices, &n.to_string(), &padding)).chain([record(&prices, "item", "7")]));
        writer.commit();
        until("both records", || app.outputs().len() == 2);
        assert_eq!(app.outputs(), ["none", "7"], "{side}");
    }
}

#[test]
fn each_order_of_a_backlog_gets_the_price_of_its_time_also_after_a_reset() {
    for side in ["--table", "--global-table"] {
        let (app, prices, start) = (App::new("join", 6), unique("prices"), start());
        app.kafka.create(&prices, 6, &[]);
        let options =
            [side, &prices, "--on=payload % 50", "--input-format=int", "--expression=#other", "--retention=0s"];
        app.start(&options).stop();

        let changes =
            (0..6).flat_map(|round| (0..50).map(move |item| (item, round * 10, Some(format!("{item}/{round}")))));
        let changes = changes.chain((0..10).map(|item| (item, 60, None)));
        let row =
            |(item, minute, price): (i64, i64, _)| (prices.clone(), item.to_string(), start + minute * MINUTE, price);
        app.kafka.transactions().write(changes.map(row));
        app.kafka.write_events(
            &app.input,
            (0..6000_i32).map(|n| (n.to_string(), start + i64::from(n) * 600, n.to_be_bytes())),
        );
        for runs in [1, 2] {
            let mut join = app.start(&options);
            until("every order", || app.outputs().len() >= runs * 6000);
            let expected = (0..runs * 6000).map(|n| format!("{}/{}", n % 50, n % 6000 / 1000));
            assert!(sorted(app.outputs()) == sorted(expected), "{side}, run {runs}");
            join.stop();
            app.tool("offsets reset", &["--to-earliest"], 0);
        }
    }
}

#[test]
fn a_backlog_in_several_partitions_leaves_each_row_as_its_latest_record_has_it() {
    let (wiring, database, start) = (Wiring::new(4), table("id int PRIMARY KEY, n int"), start());
    // Each record has a key of its own, which spreads those of a row as having none would.
    let change = |n: i64| (n.to_string(), start + n, format!(r#"{{"id":{},"n":{}}}"#, n % 100, n / 100));
    wiring.kafka.write_events(&wiring.input, (0..1000).map(change));
    let _sink = Process::ready(&mut wiring.jdbc(&database, &["--mode=upsert"]));
    wiring.until_caught_up();
    assert_eq!(database.run("SELECT n, count(*) FROM t GROUP BY n"), ["9|100"]);
}
