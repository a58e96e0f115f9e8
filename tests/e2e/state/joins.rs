//! How the two sides of a join meet on Kafka.

use leat_harness::{Process, Signal, unique, until};

use super::App;
use crate::support::sorted;

fn with_other(partitions: i32, other_partitions: i32) -> (App, String) {
    let (app, other) = (App::new("join", partitions), unique("other"));
    app.kafka.create(&other, other_partitions, &[]);
    (app, other)
}

#[test]
fn a_table_loads_before_the_first_join() {
    let (app, table) = with_other(2, 2);
    app.kafka.write_events(&table, (0..100_000).map(|n| (format!("c{n}"), 2000, format!("customer {n}"))));
    app.kafka.write_events(&app.input, [("c99999", 1000, "order")]);
    let _join = app.start(&["--table", &table, "--type=left", "--expression=#other ?: 'unmatched'"]);
    app.until_caught_up();
    assert_eq!(app.outputs(), ["customer 99999"]);
}

#[test]
fn a_row_joins_a_later_record_that_is_fetched_first() {
    let (app, table) = with_other(8, 8);
    // The fetch that is under way at a freeze then comes back empty, and the next one has both topics. The client hands
    // on the records of its first partitions while it still reads the rest of the answer.
    let no_wait = "--kafka.fetch.wait.max.ms=1";
    let join = app.start(&["--table", &table, "--type=left", "--expression=#other == null ? #key : null", no_wait]);
    for round in 1..=8 {
        let events = |count, value| (0..count).map(move |n| (format!("{round} {}", n % 100), round, value));
        join.signal(Signal::STOP);
        app.kafka.write_events(&table, events(100, "row"));
        app.kafka.write_events(&app.input, events(10_000, "order"));
        join.signal(Signal::CONT);
        app.until_caught_up();
    }
    assert_eq!(app.outputs().len(), 0, "so many records found no row");
}

#[test]
fn a_row_of_a_global_table_joins_a_later_record_that_is_fetched_first() {
    let (app, table) = with_other(1, 1);
    let join = app.start(&["--global-table", &table, "--on=payload", "--type=left", "--expression=#other ?: 'none'"]);
    join.signal(Signal::STOP);
    app.kafka.write_events(&table, (0..100_000).map(|n| (n.to_string(), 1, format!("row {n}"))));
    app.write(["99999"]);
    join.signal(Signal::CONT);
    app.until_caught_up();
    assert_eq!(app.outputs(), ["row 99999"]);
}

#[test]
fn a_record_waits_for_its_row_and_without_one_is_given_once() {
    let (app, table) = with_other(2, 2);
    let options = |grace| ["--table", &table, "--type=left", "--expression=#other ?: 'unmatched'", grace];
    let mut patient = app.start(&options("--grace=1h"));
    app.kafka.write_keyed(&app.input, "a", Some("order"));
    app.until_caught_up();
    app.kafka.write_keyed(&table, "a", Some("customer"));
    app.until_latest(&[("a", "customer")]);
    patient.stop();

    let _hasty = app.start(&options("--grace=1s"));
    app.kafka.write_keyed(&app.input, "b", Some("order"));
    app.until_latest(&[("a", "customer"), ("b", "unmatched")]);
    assert_eq!(app.outputs().len(), 2);
}

#[test]
fn unequal_partition_counts_are_refused_or_repartitioned() {
    let (app, table) = with_other(3, 2);
    app.kafka.write_events(&table, (0..20).map(|n| (n.to_string(), 1, n.to_string())));
    app.kafka.write_events(&app.input, (0..20).map(|n| (n.to_string(), 1, "order")));
    let options = ["--table", &table, "--expression=#other", "--on=#key"];
    Process::finish(&mut app.command(&options[..3]), 1).assert_logged("--on=#key");
    let _instances = [(); 2].map(|()| app.start(&options));
    until("every match", || sorted(app.outputs()) == sorted((0..20).map(|n| n.to_string())));
}

#[test]
fn every_instance_holds_a_global_table_and_follows_it() {
    let (app, table) = with_other(2, 3);
    app.kafka.write_events(&table, (0..1000).map(|n| (n.to_string(), 1, format!("row {n}"))));
    let options = ["--global-table", &table, "--on=payload", "--expression=#other", "--grace=1s"];
    let mut instances = [(); 2].map(|()| app.start(&options));
    app.write(["999", "998"]);
    until("both matches", || sorted(app.outputs()) == ["row 998", "row 999"]);
    app.kafka.write_keyed(&table, "new", Some("row new"));
    app.write(["new", "new"]);
    until("the new row", || app.outputs().iter().filter(|row| *row == "row new").count() == 2);
    instances.iter_mut().for_each(Process::stop);
    assert_eq!(app.start(&options).metric("", "leat_state_restored_records_total"), 0.0);
}

#[test]
fn the_backlogs_of_two_streams_are_merged_by_time_however_unlike_their_sizes() {
    const PAIRS: i64 = 15_000;
    let (app, stream) = with_other(2, 2);
    let padding = "x".repeat(2000);
    app.kafka.write_events(&app.input, (1..=PAIRS).map(|n| (n.to_string(), n * 1000, n.to_string())));
    app.kafka.write_events(&stream, (1..=PAIRS).map(|n| (n.to_string(), n * 1000 + 500, &padding)));
    let _join = app.start(&["--stream", &stream, "--within=1s", "--expression=payload"]);
    app.until_caught_up();
    app.kafka.until_caught_up(&app.group, &stream);
    assert_eq!(sorted(app.outputs()), sorted((1..=PAIRS).map(|n| n.to_string())));
}
