//! The changelogs, repartition topics and local state of `aggregate`, `join` and `table`.

use std::process::Command;

use leat_harness::{Process, Seen, http, until};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::fixture::Restored;
use crate::support::sorted;

/// The label of a topic, then a key, a timestamp and a value.
type Event<'a> = (&'a str, &'a str, i64, &'a str);

struct App {
    process: Process,
    restored: Restored,
}

impl App {
    /// Returns once it has taken what was unread and these events. They are written before it starts, so that it
    /// takes its inputs in the same order each time.
    #[track_caller]
    fn go_on(restored: Restored, events: &[Event<'_>]) -> Self {
        write(&restored, events);
        let process = Process::ready(&mut restored.run(&restored.definition));
        restored.until_caught_up();
        Self { process, restored }
    }

    /// What it has written, beyond what the release wrote.
    fn results(&self) -> Vec<String> {
        let line = |record: &Seen| {
            let window = record.header("windowStart").zip(record.header("windowEnd"));
            line(&record.key_text(), window.as_ref().map(|(start, end)| (&**start, &**end)), &record.text())
        };
        self.restored.added(&self.restored.topic("out")).iter().map(line).collect()
    }

    /// Waits, since a commit reaches Kafka a moment before it reaches the store.
    #[track_caller]
    fn until_state(&self, expected: &[&str]) {
        let url = format!("{}/state", self.process.said("", "health and metrics on"));
        let line = |row: &Value| {
            let window = row["windowStart"].as_str().zip(row["windowEnd"].as_str());
            line(row["key"].as_str().unwrap(), window, &row["value"].to_string())
        };
        until(&format!("the state {expected:?}"), || {
            let page: Value = serde_json::from_str(&http::get(&url).body).unwrap();
            page["rows"].as_array().is_some_and(|rows| rows.iter().map(line).eq(expected.iter().copied()))
        });
    }
}

fn write(restored: &Restored, events: &[Event<'_>]) {
    for &(label, key, timestamp, value) in events {
        restored.kafka.write_events(&restored.topic(label), [(key, timestamp, value)]);
    }
}

/// `a=1`, or with a window in seconds, `a[10-20]=1`.
fn line(key: &str, window: Option<(&str, &str)>, value: &str) -> String {
    let seconds = |instant: &str| instant.parse::<jiff::Timestamp>().unwrap().as_millisecond() as f64 / 1000.0;
    let window = window.map(|(start, end)| format!("[{}-{}]", seconds(start), seconds(end)));
    format!("{key}{}={value}", window.unwrap_or_default())
}

/// `tea` has a record in the repartition topic, and `jam` one in the input. Returns how many records were restored.
#[track_caller]
fn assert_every_function_goes_on(restored: Restored) -> f64 {
    let app = App::go_on(restored, &[("in", "d", 7000, r#"{"item":"oil","n":5}"#)]);
    let expected = [
        r#"jam=[2,10,5.0,3,7,7,3,"7;3;"]"#,
        r#"oil=[2,6,3.0,1,5,1,5,"1;5;"]"#,
        r#"tea=[3,11.5,3.8333333333333335,0.5,9,2,9,"2;0.5;9;"]"#,
    ];
    assert_eq!(sorted(app.results()), expected);
    app.until_state(&expected);
    app.process.metric("", "leat_state_restored_records_total")
}

#[test]
fn every_aggregate_function_goes_on_from_the_changelog_and_the_repartition_topic() {
    assert_eq!(assert_every_function_goes_on(Restored::new("aggregate")), 5.0);
}

#[test]
fn local_state_is_used_with_no_record_read_from_the_changelog() {
    let restored = Restored::new("aggregate");
    let folder = restored.folder.path().join("leat-state").join(restored.topic("aggregate"));
    std::fs::create_dir_all(&folder).unwrap();
    Process::finish(Command::new("tar").arg("-xzf").arg(restored.file("state.tar.gz")).arg("-C").arg(&folder), 0);
    // Its checkpoints name the changelog by its id, which is new.
    let journal = folder.join("v1-0/0.jnl");
    std::fs::write(&journal, with_checksums(restored.rewrite(&std::fs::read(&journal).unwrap()))).unwrap();
    assert_eq!(assert_every_function_goes_on(restored), 0.0);
}

/// A batch in fjall's journal is a start, its items, a tag, the checksum of the items, and a trailer.
fn with_checksums(mut journal: Vec<u8>) -> Vec<u8> {
    const START_BYTES: usize = 13;
    const TRAILER: &[u8] = b"FJL\x03";
    let mut rest = &mut journal[..];
    while let Some(end) = rest.windows(TRAILER.len()).position(|bytes| bytes == TRAILER) {
        let checksum = xxh3_64(&rest[START_BYTES..end - 9]);
        rest[end - 8..end].copy_from_slice(&checksum.to_le_bytes());
        rest = &mut rest[end + TRAILER.len()..];
    }
    journal
}

#[test]
fn an_aggregate_of_a_table_applies_the_changes_under_way_and_takes_old_rows_out_of_their_groups() {
    let app = App::go_on(Restored::new("aggregate-of-table"), &[("in", "c", 6000, r#"{"item":"tea","n":32}"#)]);
    assert_eq!(app.results(), ["tea=2", "jam=12", "tea=16", "jam=8", "tea=48"]);
    app.until_state(&["jam=8", "tea=48"]);
}

#[test]
fn tumbling_windows_keep_their_time_and_close_and_expire_when_they_were_due() {
    let app = App::go_on(Restored::new("tumbling"), &[("in", "c", 20_000, r#"{"n":32}"#)]);
    assert_eq!(app.results(), ["a[10-20]=18", "b[10-20]=4"]);
    let late = app.restored.waiting("aggregate");
    assert_eq!(late.iter().map(|letter| &letter["timestamp"]).collect::<Vec<_>>(), [9000]);
    app.until_state(&["a[0-10]=1", "a[10-20]=18", "b[10-20]=4", "c[20-30]=32"]);
    Process::finish(&mut app.restored.kafka.leat(&["dlq", "replay", &app.restored.topic("aggregate")]), 0);
    app.until_state(&["a[0-10]=9", "a[10-20]=18", "b[10-20]=4", "c[20-30]=32"]);

    write(&app.restored, &[("in", "c", 31_000, r#"{"n":64}"#)]);
    app.until_state(&["a[10-20]=18", "b[10-20]=4", "c[20-30]=32", "c[30-40]=64"]);
}

#[test]
fn open_hopping_windows_take_more_records() {
    let app = App::go_on(Restored::new("hopping"), &[("in", "a", 16_000, r#"{"n":8}"#)]);
    assert_eq!(app.results(), ["a[5-15]=7", "a[10-20]=6", "a[10-20]=14", "a[15-25]=8"]);
    app.until_state(&["a[10-20]=14", "a[15-25]=8"]);
}

#[test]
fn sliding_windows_span_old_and_new_records_and_each_closes_once() {
    let app = App::go_on(Restored::new("sliding"), &[("in", "z", 60_000, r#"{"n":8}"#)]);
    assert_eq!(app.results(), ["a[14-24]=3", "a[18-28]=7", "a[20.001-30.001]=6", "a[24.001-34.001]=4"]);
}

#[test]
fn open_sessions_grow_and_merge() {
    let app = App::go_on(Restored::new("session"), &[("in", "a", 10_000, r#"{"n":16}"#)]);
    assert_eq!(app.results(), ["b[20-20]=null", "b[20-21]=12", "a[1-1]=null", "a[19-19]=null", "a[1-19]=19"]);
    app.until_state(&["a[1-19]=19", "b[20-21]=12"]);
}

#[test]
fn a_join_keeps_its_table_and_a_waiting_record_is_released_once_by_its_row() {
    let rows = [("other", "b", 5000, r#"{"n":20}"#), ("other", "b", 6000, r#"{"n":21}"#)];
    let app = App::go_on(Restored::new("join-table"), &rows);
    assert_eq!(app.results(), ["b=2+20", "a=3+10"]);
    app.until_state(&[r#"a={"n":10}"#, r#"b={"n":21}"#]);
}

#[test]
fn a_join_of_streams_pairs_old_records_with_new_ones_and_gives_those_with_no_match_once() {
    let events = [("in", "a", 7000, r#"{"n":5}"#), ("other", "a", 8000, r#"{"n":50}"#), ("in", "z", 30_000, "{}")];
    let app = App::go_on(Restored::new("join-streams"), &events);
    assert_eq!(app.results(), ["b=2+20", "a=5+10", "a=1+50", "a=5+50", "c=-+30", "d=4+-"]);
}

#[test]
fn a_join_of_tables_keeps_the_rows_of_both_sides() {
    let rows = [("other", "a", 6000, r#"{"n":40}"#), ("in", "c", 7000, r#"{"n":3}"#)];
    let app = App::go_on(Restored::new("join-tables"), &rows);
    assert_eq!(app.results(), ["b=2+20", "a=1+40", "c=3+30"]);
}

#[test]
fn a_table_keeps_its_rows_and_a_deleted_one_stays_deleted() {
    let app = App::go_on(Restored::new("table"), &[("in", "e", 7000, r#"{"n":6}"#)]);
    assert_eq!(app.results(), [r#"c={"n":5}"#, r#"e={"n":6}"#]);
    app.until_state(&[r#"a={"n":1}"#, r#"c={"n":5}"#, r#"d={"n":4}"#, r#"e={"n":6}"#]);
}
