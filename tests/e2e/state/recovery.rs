//! State through crashes, moves and changes, and queries while it is spread over instances.

use leat_harness::{Process, Signal, http, until, until_some};

use super::{App, query};
use crate::support::sorted;

const RESTORED: &str = "leat_state_restored_records_total";

/// One record for each key, with the value 1.
fn write_keys(app: &App, keys: std::ops::Range<usize>) {
    app.kafka.write_events(&app.input, keys.map(|key| (format!("k{key:04}"), 1, "1")));
}

#[test]
fn a_crash_restores_only_the_tail_of_the_changelog() {
    let app = App::new("aggregate", 1);
    write_keys(&app, 0..1000);
    let mut first = app.start(&[]);
    app.until_caught_up();
    first.stop();

    write_keys(&app, 0..1);
    let mut killed = Process::start(app.command(&["--instance-id=a"]).env("LEAT_TEST_FAULT", "KILL:before-apply:1"));
    assert_eq!(killed.exit().code(), None);
    let mut again = app.start(&["--instance-id=a"]);
    assert_eq!((again.metric("", RESTORED), &query(&again, "", "/k0000").1["value"]), (1.0, &2.into()));
    again.stop();

    app.delete_local_state();
    let rebuilt = app.start(&[]);
    // Each change of a key, the options, and the form of the keys.
    assert_eq!((rebuilt.metric("", RESTORED), &query(&rebuilt, "", "/k0000").1["value"]), (1003.0, &2.into()));
}

#[test]
fn a_copy_that_is_older_than_the_changelogs_tombstones_is_rebuilt() {
    let app = App::new("table", 1);
    app.kafka.create(&app.own_topic("changelog"), 1, &[("cleanup.policy", "compact"), ("delete.retention.ms", "2")]);
    write_keys(&app, 0..10);
    let mut first = app.start(&[]);
    app.until_caught_up();
    first.stop();
    let again = app.start(&[]);
    again.assert_logged("compaction may have removed tombstones");
    assert_eq!(again.metric("", RESTORED), 12.0);
}

#[test]
fn a_frozen_owner_shows_and_adds_nothing_that_it_has_not_committed() {
    let app = App::new("aggregate", 2);
    write_keys(&app, 0..50);
    let mut frozen = Process::start(app.command(&[]).env("LEAT_TEST_FAULT", "STOP:before-commit:1"));
    frozen.until_logged("LEAT_TEST_FAULT strikes");
    let mut successor = app.start(&[]);
    write_keys(&app, 0..50);
    app.until_caught_up();
    frozen.signal(Signal::CONT);
    successor.stop();
    write_keys(&app, 0..50);
    app.until_caught_up();
    assert_eq!(sorted(app.outputs()), sorted(["1", "2", "3"].repeat(50)));
    frozen.stop();
}

#[test]
fn any_instance_answers_for_all_partitions_in_pages() {
    let (app, token) = (App::new("table", 4), [("authorization", "Bearer sesame")]);
    let instances = [(); 2].map(|()| app.start(&["--state-token=sesame"]));
    write_keys(&app, 0..250);
    // As a client with another hash would place it.
    let mut kcat = std::process::Command::new("sh");
    let script =
        r#"echo stray:7 | kcat -P -K: -b "$0" -t "$1" -p 1 && echo astray:7 | kcat -P -K: -b "$0" -t "$1" -p 2"#;
    Process::finish(kcat.args(["-c", script, &app.kafka.brokers, &app.input]), 0);
    app.until_caught_up();

    for instance in &instances {
        assert_eq!(query(instance, "", "/k0001").0, 401);
        let get = |path: &str| -> serde_json::Value {
            let url = format!("{}/state{path}", instance.said("", "health and metrics on"));
            let answer =
                until_some("an answer", || Some(http::get_with(&url, &token)).filter(|answer| answer.status == 200));
            serde_json::from_str(&answer.body).unwrap()
        };
        assert!(["/stray", "/astray"].iter().all(|path| get(path)["value"] == 7));
        until("every key", || get("?limit=1000")["rows"].as_array().unwrap().len() == 252);
        let (mut keys, mut path) = (Vec::new(), Some("?from=k&to=l".to_owned()));
        while let Some(page) = path.map(|path| get(&path)) {
            keys.extend(page["rows"].as_array().unwrap().iter().map(|row| row["key"].as_str().unwrap().to_owned()));
            path = page["next"].as_str().map(|next| format!("?from=k&to=l&after={next}"));
        }
        assert_eq!(keys, (0..250).map(|key| format!("k{key:04}")).collect::<Vec<_>>());
    }
    assert!(instances.iter().all(|instance| instance.metric("", "leat_records_in_total") > 0.0));
}

#[test]
fn a_page_of_200_partitions_takes_little_more_memory_than_its_size() {
    let (app, value) = (App::new("table", 200), "x".repeat(10_000));
    app.kafka.write_events(&app.input, (0..30_000).map(|key| (format!("k{key:05}"), 1, &value)));
    let table = Process::ready(app.sink("table", &[]).current_dir(&app.folder));
    app.until_caught_up();
    let (before, mut keys, mut path) = (table.memory("VmHWM"), Vec::new(), "?limit=10000".to_owned());
    for _ in 0..3 {
        let (_, page) = query(&table, "", &path);
        keys.extend(page["rows"].as_array().unwrap().iter().map(|row| row["key"].as_str().unwrap().to_owned()));
        path = format!("?limit=10000&after={}", page["next"].as_str().unwrap());
    }
    assert!(keys.len() > 1200 && keys.iter().zip(0..).all(|(key, number)| *key == format!("k{number:05}")));
    assert!(table.memory("VmHWM") < before + 100.0, "from {before} to {} MiB", table.memory("VmHWM"));
}

#[test]
fn a_repartitioned_record_counts_once() {
    let app = App::new("aggregate", 2);
    app.write(["2", "5", "1"]);
    let aggregate = app.start(&["--by='all'.trim()", "--expression=#sum(payload)"]);
    app.until_latest(&[("all", "8")]);
    until("the count of the last commit", || aggregate.metric("", "leat_records_out_total") >= 3.0);
    assert_eq!(["in", "out"].map(|way| aggregate.metric("", &format!("leat_records_{way}_total"))), [3.0; 2]);
}

#[test]
fn other_options_are_refused_until_the_state_is_reset() {
    let app = App::new("aggregate", 2);
    app.write(["2", "5"]);
    let mut first = app.start(&["--by='all'.trim()"]);
    app.until_latest(&[("all", "2")]);
    app.tool("offsets reset", &["--to-earliest"], 1).assert_logged("stop every instance");
    first.stop();

    let summing = ["--by='all'.trim()", "--expression=#sum(payload)"];
    Process::finish(&mut app.command(&summing), 1)
        .assert_logged(&format!("leat offsets reset {} --to-earliest", app.group));
    app.tool("offsets reset", &["--to-earliest"], 0);
    let _second = app.start(&summing);
    app.until_latest(&[("all", "7")]);
}

#[test]
fn state_that_no_longer_fits_its_offsets_or_partitions_stops_the_app_with_the_fix() {
    let app = App::new("aggregate", 1);
    app.kafka.create(&app.output, 1, &[]);
    let count_again = || {
        let (before, mut process) = (app.outputs().len(), app.start(&[]));
        app.until_caught_up();
        process.stop();
        assert_eq!(app.outputs()[before..], ["1"]);
    };
    write_keys(&app, 0..1);
    count_again();

    app.kafka.delete(&app.own_topic("changelog"));
    Process::finish(&mut app.command(&[]), 1).assert_logged("was deleted, and the state with it");
    app.tool("offsets reset", &["--to-earliest"], 0);
    count_again();

    app.kafka.delete_group(&app.group);
    app.kafka.delete(&app.journal());
    Process::finish(&mut app.command(&[]), 1).assert_logged("-changelog and has no offsets");
    app.tool("offsets reset", &["--to-earliest"], 0);
    count_again();

    app.kafka.grow(&app.input, 2);
    Process::finish(&mut app.command(&[]), 1).assert_logged("the state is in 1 partitions");
    app.tool("offsets reset", &["--to-earliest"], 0);
    app.kafka.grow(&format!("retry.{}.{}", app.input, app.group), 2);
    count_again();
}

#[test]
fn a_record_whose_result_is_refused_changes_no_state_and_can_be_replayed() {
    let app = App::new("aggregate", 1);
    app.kafka.create(&app.output, 1, &[("max.message.bytes", "1000")]);
    let (options, long) = (["--by='k'.trim()", "--expression=#reduce('', #acc + payload)"], "x".repeat(2000));
    app.write(["a", &long, "b"]);
    let mut first = app.start(&options);
    app.until_latest(&[("k", "ab")]);
    first.stop();

    app.kafka.configure(&app.output, &[]);
    app.tool("dlq replay", &[], 0);
    let _second = app.start(&options);
    app.until_latest(&[("k", &format!("ab{long}"))]);
}
