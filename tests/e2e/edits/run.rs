//! Under `leat run`.

use leat_harness::{Process, Signal, free_port, http, until};

use super::{Edited, HTTP, JDBC};
use crate::server::rig::Load;
use crate::support::{JSON, assert_each_once, crash_between_commits};

#[test]
fn apps_are_added_removed_relabelled_reordered_and_put_back_and_each_record_is_one_row() {
    let stream = Edited::new();
    let (store, door) = (&*format!("store: {JDBC}"), &*format!("door: {HTTP}"));
    stream.run(&[HTTP, JDBC]);
    // What waits in a topic that stays passes the new apps.
    stream.leave_backlog("http", 4);
    let added = stream.run(&[HTTP, "filter", JDBC]);
    stream.assert_says(&added, "NAME.filter goes on in NAME.http where NAME.jdbc has stopped");
    for apps in [
        &[HTTP, JDBC][..],
        &[HTTP, store],
        &[HTTP, "filter", "transform", JDBC],
        &[HTTP, "transform", "filter", JDBC],
        &[door, "keep: filter", store],
        &[HTTP, JDBC],
    ] {
        stream.run(apps);
    }
    let tap = Process::ready(&mut stream.leat(&["run", "--name=NAME-tap", ":NAME.http > log"]));
    until("the new stream to read all of the topic", || tap.logged_values().len() == stream.posted.get() - 3);

    let journal = stream.kafka.texts(&stream.topic("leat.journal")).concat();
    assert!(journal.contains(r#""app":"jdbc""#) && !journal.contains("postgres@") && !journal.contains("table-name"));
}

#[test]
fn a_stop_under_load_leaves_nothing_between_the_apps() {
    let (stream, port) = (Edited::new(), free_port());
    let source = &*format!("http --port={port}");
    let mut process = Process::ready(&mut stream.command(&[source, "filter", "transform", JDBC]));
    let posted = Load::on(&process.url()).end();
    http::send(&process.url(), crate::support::NDJSON, crate::support::numbered(posted..posted + 5000).join("\n"));
    process.stop();
    assert_each_once(&stream.database, posted + 5000);
}

#[test]
fn a_backlog_that_no_app_would_take_stops_the_edit_until_it_is_taken_or_discarded() {
    for is_discarded in [false, true] {
        let stream = Edited::new();
        stream.run(&[HTTP, "filter", JDBC]);
        stream.leave_backlog("filter", 2);
        let refused = Process::finish(&mut stream.command(&[HTTP, JDBC]), 1);
        stream.assert_says(&refused, "NAME.jdbc would no longer read NAME.filter, and has yet to take");
        stream.assert_says(&refused, "`leat offsets discard NAME.jdbc`");
        assert_each_once(&stream.database, 3);
        if is_discarded {
            Process::finish(&mut stream.leat(&["offsets", "discard", "NAME.jdbc"]), 0);
            stream.posted.set(3);
        } else {
            stream.run(&[HTTP, "filter", JDBC]);
        }
        stream.run(&[HTTP, JDBC]);
    }
}

#[test]
fn dead_letters_that_could_no_longer_be_replayed_stop_the_edit() {
    let stream = Edited::new();
    let apps = [HTTP, "filter --expression='payload.n >= 0'", JDBC];
    let mut first = Process::ready(&mut stream.command(&apps));
    http::send(&first.url(), JSON, "not JSON");
    first.stop();
    let refused = Process::finish(&mut stream.command(&[HTTP, JDBC]), 1);
    stream.assert_says(&refused, "`leat dlq discard NAME.filter`");
    Process::finish(&mut stream.leat(&["dlq", "discard", "NAME.filter"]), 0);
    stream.run(&[HTTP, JDBC]);
}

#[test]
fn a_sink_that_was_killed_after_its_write_is_followed_from_its_stored_offset() {
    for sink in [JDBC, &format!("store: {JDBC}")] {
        let stream = Edited::new();
        stream.run(&[HTTP, JDBC]);
        stream.leave_backlog("http", 10);
        let by_hand = ["app", "run", "jdbc", "--table-name=t", "--input=NAME.http", "--group=NAME.jdbc"];
        crash_between_commits(stream.leat(&by_hand));
        assert_ne!(stream.database.run("SELECT count(*) FROM t"), ["3"]);
        assert_eq!(stream.kafka.committed(&stream.topic("jdbc"), &stream.topic("http")).iter().sum::<i64>(), 3);
        stream.run(&[HTTP, "filter", sink]);
    }
}

#[test]
fn a_frozen_sink_that_wakes_after_the_edit_writes_nothing_and_stops() {
    let stream = Edited::new();
    stream.run(&[HTTP, JDBC]);
    stream.leave_backlog("http", 10);
    let by_hand = ["app", "run", "jdbc", "--table-name=t", "--input=NAME.http", "--group=NAME.jdbc"];
    let mut frozen = Process::start(stream.leat(&by_hand).env("LEAT_TEST_FAULT", "STOP:before-write:1"));
    frozen.until_logged("strikes");
    stream.run(&[HTTP, "filter", &format!("store: {JDBC}")]);
    frozen.signal(Signal::CONT);
    assert_eq!(frozen.exit().code(), Some(1));
    frozen.assert_logged("has been edited");
    stream.until_each_once();
}

#[test]
fn a_run_that_cannot_start_takes_no_record() {
    let (stream, taken) = (Edited::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    stream.run(&[HTTP, JDBC]);
    stream.leave_backlog("http", 5);
    let busy = format!("http --port={}", taken.local_addr().unwrap().port());
    Process::finish(&mut stream.command(&[&busy, "filter --expression=false", JDBC]), 1);
    Process::finish(&mut stream.command(&[HTTP, "filter --expression=false", "jdbc --table-name=missing"]), 1);
    stream.run(&[HTTP, JDBC]);
}

#[test]
fn a_new_label_does_not_lose_state_unless_that_is_asked_for() {
    let (stream, folder) = (Edited::new(), tempfile::TempDir::new().unwrap());
    let command = |app: &str| {
        let mut command = stream.command(&[HTTP, &format!("{app} --by='all'.trim()"), "log"]);
        command.current_dir(&folder);
        command
    };
    let count_one_more = |app: &str| {
        let mut process = Process::ready(&mut command(app));
        stream.post(&process.url(), 1);
        until("the count", || !process.logged_values().is_empty());
        process.stop();
        process.logged_values()
    };
    assert_eq!(count_one_more("aggregate"), ["1"]);
    stream.assert_says(&Process::finish(&mut command("total: aggregate"), 1), "Give it --group=NAME.aggregate");
    assert_eq!(count_one_more("total: aggregate --group=NAME.aggregate"), ["2"]);
    Process::finish(&mut stream.leat(&["offsets", "discard", "NAME.aggregate"]), 0);
    assert_eq!(count_one_more("total: aggregate"), ["1"]);
}

#[test]
fn records_are_taken_again_after_an_edit_only_when_that_is_asked_for() {
    let stream = Edited::new();
    stream.run(&[HTTP, JDBC]);
    stream.run(&[HTTP, "filter", JDBC]);
    Process::finish(&mut stream.leat(&["offsets", "reset", "NAME.filter", "--to-earliest"]), 0);
    let _again = Process::ready(&mut stream.command(&[HTTP, "filter", JDBC]));
    stream.database.until_rows("SELECT count(*), count(DISTINCT n) FROM t", &["12|6"]);
}

#[test]
fn records_that_come_to_a_topic_after_its_last_reader_has_left_are_warned_of() {
    let stream = Edited::new();
    stream.run(&[HTTP, "filter", JDBC]);
    stream.run(&[HTTP, JDBC]);
    stream.leave_backlog("filter", 1);
    let process = Process::ready(&mut stream.command(&[HTTP, JDBC]));
    stream.assert_says(&process, "NAME.filter has records that no app of the stream reads");
}
