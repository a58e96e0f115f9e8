//! The offsets and rejects in each kind of database, with the dead letters and settled markers beside them.
//!
//! In these fixtures the record 2 was discarded, 3 was replayed, and 4 waits. The table now refuses nothing and has no
//! key, so a record that is taken again shows as a row.

use leat_harness::{Database, Process, Seen, documents, http, mariadb_rows, restore_documents, server, until};

use super::fixture::{Restored, sqlite};
use crate::support::{JSON, sorted};

fn numbers<'a>(rows: impl IntoIterator<Item = &'a str>) -> Vec<i64> {
    sorted(rows.into_iter().map(|n| n.parse().unwrap()))
}

fn rows(database: &Database) -> Vec<i64> {
    numbers(database.run("SELECT n FROM t").iter().map(String::as_str))
}

/// Runs the stream, and returns once it has taken what was unread and the new record 10.
#[track_caller]
fn go_on(restored: &Restored, variable: &str, address: &str) -> Process {
    let process = Process::ready(restored.run(&restored.definition).env(variable, address));
    http::send(&process.url(), JSON, r#"{"n":10}"#);
    restored.until_caught_up();
    process
}

#[track_caller]
fn waiting(restored: &Restored, sink: &str) -> Vec<i64> {
    restored.waiting(sink).iter().map(|letter| letter["value"]["n"].as_i64().unwrap()).collect()
}

#[track_caller]
fn replay(restored: &Restored, sink: &str) {
    Process::finish(&mut restored.leat(&["dlq", "replay", &restored.topic(sink)]), 0);
    restored.until_caught_up();
    assert_eq!(waiting(restored, sink), [0; 0]);
}

/// The database has the batch of 6, 7 and 8, and the group does not. Only the database knows that 7 was rejected.
#[track_caller]
fn assert_goes_on_after_the_kill(
    restored: &Restored,
    (sink, variable, address): (&str, &str, &str),
    reason: &str,
    rows: impl Fn() -> Vec<i64>,
    has_no_rejects: impl Fn() -> bool,
) {
    let (input, group) = (restored.topic("http"), restored.topic(sink));
    assert_eq!((restored.kafka.committed(&group, &input), rows()), (vec![5], vec![1, 3, 5, 6, 8]));
    assert!(!has_no_rejects());

    let _process = go_on(restored, variable, address);
    assert_eq!(rows(), [1, 3, 5, 6, 8, 9, 10]);
    until("the stored reject to be deleted", &has_no_rejects);
    let [letter]: [Seen; 1] = restored.added(&format!("error.{input}.{group}")).try_into().unwrap();
    let original = restored.kafka.read(&input).remove(6);
    assert_eq!((&letter.value, &letter.headers[..original.headers.len()]), (&original.value, &*original.headers));
    let listed = restored.waiting(sink);
    let places: Vec<_> =
        listed.iter().map(|it| (it["topic"].as_str().unwrap(), it["offset"].as_i64().unwrap())).collect();
    assert_eq!(places, [(&*input, 3), (&*input, 6)]);
    assert_eq!((&listed[1]["timestamp"], &listed[1]["reason"]), (&original.timestamp.into(), &reason.into()));

    replay(restored, sink);
    assert_eq!(rows(), [1, 3, 4, 5, 6, 7, 8, 9, 10]);
}

#[test]
fn a_stopped_sink_takes_its_unread_records_once() {
    let restored = Restored::new("postgres-stopped");
    let database = restored.postgres();
    assert_eq!(rows(&database), [1, 3, 5]);
    let _process = go_on(&restored, "LEAT_URL", &database.url);
    assert_eq!((rows(&database), waiting(&restored, "jdbc")), (vec![1, 3, 5, 6, 7, 8, 10], vec![4]));
}

#[test]
fn a_waiting_dead_letter_is_listed_and_replayed_once_and_settled_ones_are_not() {
    let restored = Restored::new("postgres-stopped");
    let (database, input) = (restored.postgres(), restored.topic("http"));
    let (original, listed) = (restored.kafka.read(&input).remove(3), restored.waiting("jdbc"));
    let reason =
        r#"new row for relation "t" violates check constraint "allowed": Failing row contains (4) (SQLSTATE 23514)"#;
    assert_eq!(listed.len(), 1);
    assert_eq!((&listed[0]["topic"], &listed[0]["offset"]), (&input.as_str().into(), &3.into()));
    assert_eq!(listed[0]["reason"], reason);

    // The first replay comes before this build has committed an offset, so it goes by the release's offset metadata.
    Process::finish(&mut restored.leat(&["dlq", "replay", &restored.topic("jdbc")]), 0);
    let _process = go_on(&restored, "LEAT_URL", &database.url);
    replay(&restored, "jdbc");
    assert_eq!(rows(&database), [1, 3, 4, 5, 6, 7, 8, 10]);
    let [again]: [Seen; 1] = restored.added(&format!("retry.{input}.{}", restored.topic("jdbc"))).try_into().unwrap();
    assert_eq!((again.value, again.headers, again.timestamp), (original.value, original.headers, original.timestamp));
}

#[test]
fn a_reset_that_the_sink_had_yet_to_act_on_moves_its_stored_offset() {
    let restored = Restored::new("postgres-reset");
    let database = restored.postgres();
    let _process = go_on(&restored, "LEAT_URL", &database.url);
    assert_eq!(rows(&database), [1, 3, 10]);
}

#[test]
fn postgres_goes_on_from_a_kill_between_the_two_commits() {
    let restored = Restored::new("postgres-killed");
    let database = restored.postgres();
    assert_goes_on_after_the_kill(
        &restored,
        ("jdbc", "LEAT_URL", &database.url),
        r#"new row for relation "t" violates check constraint "allowed": Failing row contains (7) (SQLSTATE 23514)"#,
        || rows(&database),
        || database.run("SELECT count(*) FROM leat_dead_letters") == ["0"],
    );
}

#[test]
fn mariadb_goes_on_from_a_kill_between_the_two_commits() {
    let restored = Restored::new("mariadb-killed");
    let name = restored.name.replace('-', "_");
    mariadb_rows(&format!("CREATE DATABASE {name}; USE {name}; {}", restored.sql()));
    assert_goes_on_after_the_kill(
        &restored,
        ("jdbc", "LEAT_URL", &format!("{}/{name}", server("MARIADB_URL").rsplit_once('/').unwrap().0)),
        "CONSTRAINT `allowed` failed for `fixture_52b9cfd8`.`t` (error 4025, SQLSTATE 23000)",
        || numbers(mariadb_rows(&format!("SELECT n FROM {name}.t")).lines()),
        || mariadb_rows(&format!("SELECT count(*) FROM {name}.leat_dead_letters")) == "0\n",
    );
}

#[test]
fn sqlite_goes_on_from_a_kill_between_the_two_commits() {
    let restored = Restored::new("sqlite-killed");
    let file = restored.folder.path().join("t.db");
    sqlite(&file, &restored.sql());
    assert_goes_on_after_the_kill(
        &restored,
        ("jdbc", "LEAT_URL", &format!("sqlite:{}", file.display())),
        "not allowed (SQLSTATE 23000)",
        || numbers(sqlite(&file, "SELECT n FROM t").lines()),
        || sqlite(&file, "SELECT count(*) FROM leat_dead_letters") == "0\n",
    );
}

#[test]
fn mongodb_goes_on_from_a_kill_between_the_two_commits() {
    let restored = Restored::new("mongodb-killed");
    let json = std::fs::read_to_string(restored.file("documents.json")).unwrap();
    restore_documents(&restored.name, &json, |document| restored.rewrite(document));
    assert_goes_on_after_the_kill(
        &restored,
        ("mongodb", "LEAT_URI", &server("MONGODB_URL")),
        r#"MongoDB error 121: Document failed validation: { "operatorName": "$nin", "specifiedAs": { "n": { "$nin": [7] } }, "reason": "matching value found in array", "consideredValue": 7 }"#,
        || sorted(documents(&restored.name, "t", "n")),
        || documents(&restored.name, "leat_dead_letters", "format").is_empty(),
    );
}
