//! Windows that close, and those that must not.

use leat_harness::{Process, until};

use super::App;

const FINAL: [&str; 4] = ["--window=tumbling:10s", "--grace=0s", "--emit=final", "--idle-close=1s"];

#[test]
fn a_quiet_topic_gives_its_last_window_once_also_across_a_restart() {
    let app = App::new("aggregate", 3);
    app.kafka.write_events(&app.input, (1..=4).map(|second| ("k", second * 1000, "x")));
    let mut first = app.start(&FINAL[..3]);
    app.until_caught_up();
    first.stop();
    for _ in 0..2 {
        let mut process = app.start(&FINAL);
        app.until_latest(&[("k", "4")]);
        process.stop();
    }
    // Once a later window has closed, a repeat of the first would have come.
    app.kafka.write_events(&app.input, [("k", 25_000, "x")]);
    let _last = app.start(&FINAL);
    app.until_latest(&[("k", "1")]);
    let results = app.kafka.read(&app.output);
    assert_eq!(results.len(), 2);
    assert_eq!(results[0].header("windowEnd").as_deref(), Some("1970-01-01T00:00:10Z"));
}

#[test]
fn a_stalled_partition_with_a_backlog_is_not_idle() {
    let (stalled, witness) = (App::new("aggregate", 3), App::new("aggregate", 3));
    let commit = stalled.kafka.write_uncommitted(&stalled.input, 2, 3000, "1");
    let options = [&FINAL[..], &["--by='k'.trim()", "--timestamp-expression=payload"]].concat();
    stalled.write(["0", "2000"]);
    let _stalled = stalled.start(&options);
    until("the first two records", || stalled.kafka.texts(&stalled.own_topic("repartition")).len() == 2);
    // The same app with no backlog starts later, and so shows that there was time to close.
    witness.write(["0", "2000"]);
    let _witness = witness.start(&options);
    witness.until_latest(&[("k", "2")]);
    assert!(stalled.outputs().is_empty());
    commit();
    stalled.until_latest(&[("k", "3")]);
    assert_eq!(stalled.outputs(), ["3"]);
}

#[test]
fn late_records_are_counted_and_kept_and_time_survives_a_restart() {
    let app = App::new("aggregate", 1);
    let late = format!("{}.late", app.output);
    let options = ["--window=tumbling:10s", "--grace=0s", "--timestamp-expression=payload", "--late-topic", &late];
    let write = |times: &[&str]| app.kafka.write_events(&app.input, times.iter().map(|time| ("k", 1, time)));
    write(&["100000", "2099-01-01T00:00:00Z"]);
    let mut first = app.start(&options);
    app.until_caught_up();
    first.stop();

    app.delete_local_state();
    write(&["5000", "101000"]);
    let second = Process::ready(&mut app.command(&options));
    app.until_caught_up();
    assert_eq!(
        (app.outputs(), app.kafka.texts(&late)),
        (vec!["1".to_owned(), "2".to_owned()], vec!["5000".to_owned()])
    );
    assert_eq!(app.dead_letters(), ["2099-01-01T00:00:00Z"]);
    until("the count", || second.metric("", "leat_records_late_total") == 1.0);
}
