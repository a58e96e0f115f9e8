//! Late records, and results that cannot be written: both wait as dead letters, and cost nothing else.

use leat_harness::{Process, unique, until};

use super::App;
use crate::support::{json_lines, sorted};

const FINAL: [&str; 3] = ["--window=tumbling:10s", "--grace=0s", "--emit=final"];

fn waiting(app: &App) -> Vec<String> {
    let letters = json_lines(&app.tool("dlq list", &[], 0).stdout());
    sorted(letters.iter().map(|letter| letter["key"].as_str().unwrap().to_owned()))
}

#[test]
fn a_replay_corrects_a_window_that_is_retained_and_otherwise_names_the_reset_that_counts_it() {
    for by in [None, Some("--by=#key")] {
        let app = App::new("aggregate", 1);
        let options: Vec<_> = FINAL.into_iter().chain(["--retention=1m"]).chain(by).collect();
        let events = [("gone", 1000), ("kept", 51_000), ("end", 100_000), ("gone", 2000), ("kept", 52_000)];
        app.kafka.write_events(&app.input, events.map(|(key, time)| (key, time, "x")));
        let mut aggregate = app.start(&options);
        app.until_latest(&[("gone", "1"), ("kept", "1")]);
        // Windows close a moment before the time comes to its end.
        until("the window to expire", || {
            !Process::start(&mut app.kafka.leat(&["dlq", "replay", &app.group, "--dry-run"])).exit().success()
        });

        let replay = app.tool("dlq replay", &[], 1);
        replay.assert_logged("replayed 1 dead letter");
        replay.assert_logged(&format!("leat offsets reset {} --to-earliest", app.group));
        app.until_latest(&[("gone", "1"), ("kept", "2")]);
        let origin = by.map_or(app.input.clone(), |_| app.own_topic("repartition"));
        let written = app.kafka.read(&format!("error.{origin}.{}", app.group)).len();
        assert_eq!((waiting(&app), written), (vec!["gone".to_owned()], 2));
        assert!(app.tool("dlq list", &[], 0).stdout().contains("--grace=1m30s1ms would"));

        aggregate.stop();
        app.tool("offsets reset", &["--to-earliest"], 0).assert_logged("--before-reset");
        let _patient = app.start(&["--window=tumbling:10s", "--grace=91s"].into_iter().chain(by).collect::<Vec<_>>());
        app.until_latest(&[("end", "1"), ("gone", "2"), ("kept", "2")]);
        app.tool("dlq replay", &[], 1).assert_logged("could count them twice");
        app.tool("dlq discard", &["--before-reset"], 0);
        assert_eq!(waiting(&app), [""; 0]);
    }
}

#[test]
fn a_reset_warns_if_the_input_no_longer_has_all_that_the_state_counted() {
    let app = App::new("aggregate", 1);
    app.kafka.write_events(&app.input, [("a", 1000, "x"), ("a", 2000, "x")]);
    let mut aggregate = app.start(&[]);
    app.until_latest(&[("a", "2")]);
    aggregate.stop();
    let dry_run = || app.tool("offsets reset", &["--to-earliest", "--dry-run"], 0).log();
    assert!(!dry_run().contains("warning"));
    app.kafka.delete_before(&app.input, 1);
    assert!(dry_run().contains(&format!("those that Kafka has deleted from {}", app.input)));
}

/// The app has results for `a`, `big` and `c`, and `release` brings them out. The output takes only the small ones.
fn assert_one_result_is_set_aside(app: &App, options: &[&str], release: impl FnOnce()) {
    app.kafka.create(&app.output, 1, &[("max.message.bytes", "1000")]);
    let big = "x".repeat(2000);
    app.kafka.write_events(&app.input, [("a", 1000, "1"), ("big", 1000, &big), ("c", 1000, "3")]);
    let process = app.start(options);
    app.until_caught_up();
    release();
    app.until_latest(&[("a", "1"), ("c", "3")]);
    assert_eq!(waiting(app), ["big"]);
    assert_eq!(process.health("", "ready").status, 200);

    app.tool("dlq replay", &[], 0);
    until("it to be refused again", || app.dead_letters().len() == 2);
    app.kafka.configure(&app.output, &[]);
    until("the app to notice", || process.metric("", "leat_tenures_total") > 0.0);
    app.tool("dlq replay", &[], 0);
    app.until_latest(&[("a", "1"), ("big", &big), ("c", "3")]);
    assert_eq!((app.outputs().len(), waiting(app).len()), (3, 0));
}

#[test]
fn a_result_that_is_too_large_costs_only_itself_when_a_record_releases_it() {
    let app = App::new("aggregate", 1);
    let close = || app.kafka.write_events(&app.input, (0..600).map(|n| (n.to_string(), 10_000, "x")));
    assert_one_result_is_set_aside(&app, &[&FINAL[..], &["--expression=#last(payload)"]].concat(), close);
}

#[test]
fn a_result_that_is_too_large_costs_only_itself_when_a_tick_releases_it() {
    let options = [&FINAL[..], &["--expression=#last(payload)", "--idle-close=1s"]].concat();
    assert_one_result_is_set_aside(&App::new("aggregate", 1), &options, || {});
}

#[test]
fn a_result_that_is_too_large_costs_only_itself_when_a_row_releases_it() {
    for kind in ["--grace=1h", "--input-as=table"] {
        let (app, table) = (App::new("join", 1), unique("table"));
        app.kafka.create(&table, 1, &[]);
        let add_rows = || app.kafka.write_events(&table, ["a", "big", "c"].map(|key| (key, 1000, "row")));
        assert_one_result_is_set_aside(&app, &["--table", &table, "--expression=payload", kind], add_rows);
    }
}

#[test]
fn results_that_only_the_broker_refuses_are_found_among_the_others() {
    let (app, now) = (App::new("aggregate", 1), jiff::Timestamp::now().as_millisecond());
    app.kafka.create(&app.output, 1, &[("message.timestamp.before.max.ms", "3600000")]);
    // The app can tell that the first is too old. The next two are so near the limit that it has to try them.
    let times = [("ancient", 7_200_000), ("older", 3_602_000), ("old", 3_601_000), ("new", 60_000), ("end", 0)];
    app.kafka.write_events(&app.input, times.map(|(key, age)| (key, now - age, "x")));
    let aggregate = app.start(&FINAL);
    app.until_latest(&[("new", "1")]);
    app.until_caught_up();
    assert_eq!(waiting(&app), ["ancient", "old", "older"]);
    assert_eq!(aggregate.health("", "ready").status, 200);
}

#[test]
fn a_record_that_claims_to_be_a_result_is_replayed_as_input() {
    let app = App::new("aggregate", 1);
    let mut kcat = std::process::Command::new("sh");
    let script = r#"echo k:x | kcat -P -K: -H leat_result=1 -b "$0" -t "$1""#;
    Process::finish(kcat.args(["-c", script, &app.kafka.brokers, &app.input]), 0);
    let _aggregate = app.start(&["--expression=#sum(payload)"]);
    app.until_caught_up();
    app.tool("dlq replay", &[], 0);
    until("it to fail again", || app.dead_letters().len() == 2);
    assert_eq!(app.outputs(), [""; 0]);
}
