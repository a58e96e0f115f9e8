//! Apps that are started one by one, and know nothing of each other.

use leat_harness::{Process, until};

use super::{Edited, HTTP, JDBC};
use crate::server::rig::Load;
use crate::support::{assert_each_once, numbered, sorted, table};

impl Edited {
    /// `app` is the app and its options, and `from` the label of the one whose topic it reads.
    fn start(&self, label: &str, from: &str, app: &str) -> Process {
        let mut words = format!("app run {app} --input=NAME.{from} --group=NAME.{label} --partitions=2");
        if app.starts_with("filter") {
            words += &format!(" --output=NAME.{label}");
        }
        Process::start(&mut self.leat(&words.split(' ').collect::<Vec<_>>()))
    }

    fn source(&self) -> Process {
        Process::ready(&mut self.leat(&["app", "run", "http", "--port=0", "--output=NAME.http", "--partitions=2"]))
    }
}

#[test]
fn a_filter_is_put_in_and_taken_out_and_a_sink_relabelled_in_either_order() {
    for is_downstream_first in [false, true] {
        let stream = Edited::new();
        let source = stream.source();
        let (with_filter, direct) =
            ([("filter", "http", "filter"), ("jdbc", "filter", JDBC)], [("jdbc", "http", JDBC)]);
        let relabelled = [("store", "http", JDBC)];
        for apps in [&direct[..], &with_filter, &direct, &relabelled, &with_filter, &relabelled, &direct] {
            stream.post(&source.url(), 3);
            let mut order = apps.to_vec();
            if is_downstream_first {
                order.reverse();
            }
            let start = |(label, from, app)| {
                let process = stream.start(label, from, app);
                until("it to be ready or to wait", || process.is_ready() || process.log().contains("paused"));
                process
            };
            let mut running: Vec<_> = order.into_iter().map(start).collect();
            running.iter_mut().for_each(Process::until_ready);
            stream.post(&source.url(), 3);
            stream.until_each_once();
            running.iter_mut().for_each(Process::stop);
        }
    }
}

#[test]
fn a_definition_that_leaves_out_two_apps_in_a_row_waits_for_the_backlog_of_each() {
    for (label, reader) in [("first", "second"), ("second", "jdbc")] {
        let stream = Edited::new();
        let run_by_hand = || {
            let (mut source, apps) = (stream.source(), [("first", "http", "filter"), ("second", "first", "filter")]);
            let apps = apps.into_iter().chain([("jdbc", "second", JDBC)]);
            let mut running = Vec::from_iter(apps.map(|(label, from, app)| stream.start(label, from, app)));
            running.iter_mut().for_each(Process::until_ready);
            stream.post(&source.url(), 3);
            stream.until_each_once();
            source.stop();
            running.iter_mut().for_each(Process::stop);
        };
        run_by_hand();
        stream.leave_backlog(label, 2);
        let refused = Process::finish(&mut stream.command(&[HTTP, JDBC]), 1);
        stream.assert_says(&refused, &format!("NAME.{reader} would no longer read NAME.{label}, and has yet to take"));
        run_by_hand();
        stream.run(&[HTTP, JDBC]);
    }
}

#[test]
fn new_apps_that_start_beside_the_old_ones_wait_for_them() {
    let stream = Edited::new();
    let (source, mut old) = (stream.source(), stream.start("jdbc", "http", JDBC));
    let load = Load::on(&source.url());
    until("a row", || stream.database.run("SELECT n FROM t").len() > 1);
    let mut filter = stream.start("filter", "http", "filter");
    stream.assert_says(&filter, "NAME.jdbc reads NAME.http too");
    let mut sink = stream.start("jdbc", "filter", JDBC);
    sink.until_logged("standing by");
    old.stop();
    filter.until_ready();
    // A sink that still waits for the edit is in no group, and so would count as stopped.
    let before = stream.database.run("SELECT n FROM t").len();
    until("the new sink to work", || stream.database.run("SELECT n FROM t").len() > before);

    let mut relabelled = stream.start("store", "filter", JDBC);
    stream.assert_says(&relabelled, "NAME.jdbc still runs");
    sink.stop();
    relabelled.until_ready();
    stream.posted.set(load.end());
    stream.until_each_once();
}

#[test]
fn a_second_sink_reads_all_and_takes_nothing_from_the_first() {
    let stream = Edited::new();
    let (source, mut first) = (stream.source(), stream.start("jdbc", "http", JDBC));
    stream.post(&source.url(), 3);
    stream.until_each_once();
    first.stop();
    let second = stream.start("log", "http", "log");
    stream.post(&source.url(), 3);
    until("the second to have all", || second.logged_values().len() == 6);
    stream.assert_says(&second, "NAME.log reads NAME.http beside NAME.jdbc");
    let _again = stream.start("jdbc", "http", JDBC);
    stream.until_each_once();
}

#[test]
fn a_sink_with_a_new_label_and_a_new_database_waits_to_be_told_whether_it_takes_over() {
    let (stream, other) = (Edited::new(), table("n int"));
    let (source, mut old) = (stream.source(), stream.start("jdbc", "http", JDBC));
    stream.post(&source.url(), 3);
    stream.until_each_once();
    old.stop();
    stream.post(&source.url(), 2);
    let start = |options: &str| stream.start("store", "http", &format!("{JDBC} --url={}{options}", other.url));
    stream.assert_says(&start(""), "NAME.jdbc reads NAME.http too");
    stream.assert_says(&start(" --take-over-from=NAME.jbdc"), "the stream has no group NAME.jbdc");
    let _moved = start(" --take-over-from=NAME.jdbc");
    other.until_rows("SELECT n FROM t ORDER BY n", &["3", "4"]);
}

#[test]
fn a_sink_with_a_new_label_and_an_earlier_input_waits_to_be_told_whether_it_takes_over() {
    let other = table("n int");
    for (old, new) in [("log", "log".to_owned()), (JDBC, format!("{JDBC} --url={}", other.url))] {
        let stream = Edited::new();
        let source = stream.source();
        let mut olds = [stream.start("filter", "http", "filter"), stream.start("old", "filter", old)];
        stream.post(&source.url(), 3);
        stream.kafka.until_caught_up(&stream.topic("filter"), &stream.topic("http"));
        stream.kafka.until_caught_up(&stream.topic("old"), &stream.topic("filter"));
        olds.iter_mut().for_each(Process::stop);
        stream.post(&source.url(), 2);

        stream.assert_says(&stream.start("new", "http", &new), "NAME.filter reads NAME.http too");
        let moved = stream.start("new", "http", &format!("{new} --take-over-from=NAME.filter"));
        match old {
            JDBC => other.until_rows("SELECT n FROM t ORDER BY n", &["3", "4"]),
            _ => {
                stream.kafka.until_caught_up(&stream.topic("new"), &stream.topic("http"));
                until("only the later records", || sorted(moved.logged_values()) == numbered(3..5));
            }
        }
    }
}

#[test]
fn a_sink_that_moves_behind_an_app_which_has_read_beside_it_waits_for_a_decision() {
    let stream = Edited::new();
    let (source, mut old) = (stream.source(), stream.start("jdbc", "http", JDBC));
    stream.post(&source.url(), 3);
    stream.until_each_once();
    let _beside = stream.start("filter", "http", "filter --take-over-from=");
    stream.kafka.until_caught_up(&stream.topic("filter"), &stream.topic("http"));
    old.stop();

    let mut moved = stream.start("jdbc", "filter", JDBC);
    stream.assert_says(&moved, "`leat offsets reset NAME.jdbc --topic NAME.filter --to-latest`");
    assert_each_once(&stream.database, 3);
    Process::finish(&mut stream.leat(&["offsets", "reset", "NAME.jdbc", "--topic", "NAME.filter", "--to-latest"]), 0);
    moved.until_ready();
    stream.post(&source.url(), 3);
    stream.until_each_once();
}

#[test]
fn the_offsets_of_a_killed_processor_may_expire_while_an_edit_waits() {
    let stream = Edited::new();
    let (source, mut sink) = (stream.source(), stream.start("jdbc", "filter", JDBC));
    let killed = stream.start("filter", "http", "filter");
    let is_journaled = |activity: &str| {
        let entries = stream.kafka.latest(&stream.topic("leat.journal")).into_iter();
        let own = format!("progress/{}/{}/", stream.topic("filter"), stream.topic("http"));
        let own: Vec<_> = entries.filter(|(key, _)| key.starts_with(&own)).collect();
        own.len() == 2 && own.iter().all(|(_, progress)| progress.contains(activity))
    };
    until("the filter to rest", || is_journaled("resting"));
    until("it to move", || {
        stream.post(&source.url(), 3);
        is_journaled("moving")
    });
    stream.until_each_once();
    drop(killed);
    stream.post(&source.url(), 3);

    let _direct = stream.start("jdbc", "http", JDBC);
    until("the filter's offsets to be kept", || is_journaled("resting"));
    stream.kafka.delete_group(&stream.topic("filter"));
    sink.stop();
    stream.until_each_once();
}

#[test]
fn an_app_that_runs_on_through_an_edit_warns_only_of_topics_that_are_unread_now() {
    let stream = Edited::new();
    stream.run(&[HTTP, "filter", "a: filter", JDBC]);
    stream.run(&[HTTP, "filter", "b: filter", JDBC]);
    let mut first = stream.start("filter", "http", "filter");
    first.until_ready();
    let mut others = [stream.start("a", "filter", "filter"), stream.start("jdbc", "a", JDBC)];
    others.iter_mut().for_each(Process::until_ready);
    stream.leave_backlog("a", 1);
    stream.leave_backlog("b", 1);
    stream.assert_says(&first, "NAME.b has records that no app of the stream reads");
    assert!(!first.log().contains(".a has records"));
}

#[test]
fn an_error_in_reading_the_old_apps_dead_letters_does_not_pass_for_none() {
    let stream = Edited::new();
    let (source, mut old) = (stream.source(), stream.start("jdbc", "http", JDBC));
    stream.post(&source.url(), 3);
    stream.until_each_once();
    old.stop();
    let script = r#"echo x | kcat -b "$0" -P -t "error.$1.http.$1.jdbc" -H leat_dead_letter=9 -H "leat_group=$1.jdbc""#;
    Process::finish(std::process::Command::new("sh").args(["-c", script, &stream.kafka.brokers, &stream.name]), 0);
    let mut relabelled = stream.start("store", "http", JDBC);
    assert_eq!(relabelled.exit().code(), Some(1));
    relabelled.assert_logged("a dead letter has a format that this release does not know");
}
