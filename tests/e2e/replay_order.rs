//! A replay must not overwrite what a later record has written.

use leat_harness::{Database, Kafka, Process, Signal, unique, until};

use crate::support::{Wiring, folder_with, table};

#[test]
fn a_replay_does_not_set_a_row_back_or_bring_back_one_that_was_deleted() {
    let (kafka, name) = (Kafka::shared(), unique("s"));
    let (input, database) = (format!("{name}-in"), table("id text PRIMARY KEY, n int CONSTRAINT small CHECK (n < 10)"));
    kafka.create(&input, 2, &[]);
    let run = |expression: &str| {
        let sink = format!("jdbc --mode=upsert --table-name=t --url={}", database.url);
        let definition = format!(":{input} > filter --expression={expression} | {sink}");
        Process::ready(&mut kafka.leat(&["run", &definition, "--name", &name]))
    };
    let [filter, sink] = ["filter", "jdbc"].map(|label| format!("{name}.{label}"));
    let replay = |group: &str, options: &[&str], status| {
        Process::finish(kafka.leat(&["dlq", "replay", group]).args(options), status)
    };
    let mut stream = run("1/payload.n!=9");
    // 0 fails in the filter, and 10 or more in the sink.
    for (key, n) in [("a", 11), ("a", 1), ("b", 12), ("b", 13), ("c", 14), ("d", 0), ("d", 2), ("e", 0)] {
        kafka.write_keyed(&input, key, Some(&format!(r#"{{"n":{n}}}"#)));
    }
    kafka.write_keyed(&input, "c", None);
    // As `http` makes them by default, these have their row's key only in the payload.
    kafka.write(&input, [r#"{"id":"f","n":15}"#, r#"{"id":"g","n":16}"#]);
    kafka.write(&input, [r#"{"id":"f","n":3}"#]);
    kafka.until_caught_up(&filter, &input);
    kafka.until_caught_up(&sink, &filter);

    // Those that fail again are still known by where they first stood.
    replay(&sink, &["--out-of-order"], 0).assert_logged("replayed 6 dead letters");
    kafka.until_caught_up(&sink, &format!("retry.{filter}.{sink}"));
    stream.stop();
    database.run("ALTER TABLE t DROP CONSTRAINT small");
    let _stream = run("true");
    replay(&sink, &[], 1).assert_logged("could overwrite newer data are left waiting: 3");
    replay(&filter, &[], 1).assert_logged("could overwrite newer data are left waiting: 1");
    database.until_rows("SELECT * FROM t ORDER BY id", &["a|1", "b|13", "d|2", "e|0", "f|3", "g|16"]);
}

/// Has the first app of `steps` reject the orders 1 and 2, and pass a later record of order 1. Another stream upserts
/// what they write. Returns the replay, which must leave some letter.
fn replay_before_another_streams_upsert(steps: &str, key_field: &str) -> (Process, Database, Process) {
    let (kafka, name) = (Kafka::shared(), unique("s"));
    let (input, database) = (format!("{name}-in"), table("id int PRIMARY KEY, n int"));
    kafka.create(&input, 1, &[]);
    let run = |expression: &str| {
        let first = format!("{name} = :{input} > filter --expression={expression} | {steps} > :{name}-out");
        let second = format!("{name}-b = :{name}-out > jdbc --mode=upsert --table-name=t --url={}", database.url);
        let folder = folder_with(&[("streams.txt", &format!("{first}\n{second}"))]);
        let file = folder.path().join("streams.txt");
        Process::ready(kafka.leat(&["run", "-f"]).arg(file).current_dir(env!("CARGO_TARGET_TMPDIR")))
    };
    let mut streams = run("1/payload.n!=9");
    let order = |(id, key, n)| format!(r#"{{"id":{id},"{key_field}":{key},"n":{n}}}"#);
    let ids = if key_field == "order" { [10, 11, 12] } else { [1, 2, 1] };
    kafka.write(&input, [(ids[0], 1, 0), (ids[1], 2, 0), (ids[2], 1, 5)].map(order));
    database.until_rows("SELECT * FROM t", &["1|5"]);
    streams.stop();
    let streams = run("true");
    (Process::finish(&mut kafka.leat(&["dlq", "replay", &format!("{name}.filter")]), 1), database, streams)
}

#[test]
fn a_replay_does_not_set_a_row_back_past_an_app_with_state_or_in_another_stream() {
    let (replay, database, _streams) = replay_before_another_streams_upsert("dedupe", "other");
    replay.assert_logged("are left waiting: 1");
    database.until_rows("SELECT * FROM t ORDER BY id", &["1|5", "2|0"]);
}

#[test]
fn a_replay_leaves_every_overtaken_letter_if_keys_change_on_the_way() {
    let transform = "transform --expression={id:payload.order,n:payload.n}";
    let (replay, ..) = replay_before_another_streams_upsert(transform, "order");
    replay.assert_logged("replayed 0 dead letters");
    replay.assert_logged("are left waiting: 2");
}

#[test]
fn a_replay_to_a_stopped_app_does_not_overwrite_a_record_that_comes_after_it() {
    // With one partition, and in a sink, records are taken as they are fetched. Otherwise they are merged by time.
    for (partitions, label) in [(1, "jdbc"), (1, "filter"), (3, "filter")] {
        let (kafka, name) = (Kafka::shared(), unique("s"));
        let (input, database) = (format!("{name}-in"), table("id text PRIMARY KEY, n int CONSTRAINT c CHECK (n > 0)"));
        kafka.create(&input, partitions, &[]);
        let run = |expression: &str| {
            let filter = if label == "filter" { format!("filter --expression={expression} |") } else { String::new() };
            let definition = format!(":{input} > {filter} jdbc --mode=upsert --table-name=t --url={}", database.url);
            Process::ready(&mut kafka.leat(&["run", &definition, "--name", &name]))
        };
        let (group, keys) = (format!("{name}.{label}"), ["a", "b", "c", "d", "e", "f"]);
        let mut stream = run("1/payload.n!=9");
        keys.iter().for_each(|key| kafka.write_keyed(&input, key, Some(r#"{"n":0}"#)));
        kafka.until_caught_up(&group, &input);
        stream.stop();
        database.run("ALTER TABLE t DROP CONSTRAINT c");
        Process::finish(&mut kafka.leat(&["dlq", "replay", &group]), 0).assert_logged("replayed 6");
        keys.iter().for_each(|key| kafka.write_keyed(&input, key, Some(r#"{"n":1}"#)));

        let _stream = run("true");
        [input.clone(), format!("retry.{input}.{group}")].iter().for_each(|topic| kafka.until_caught_up(&group, topic));
        if label == "filter" {
            kafka.until_caught_up(&format!("{name}.jdbc"), &group);
        }
        database.until_rows("SELECT n, count(*) FROM t GROUP BY n", &["1|6"]);
    }
}

#[test]
fn a_replay_goes_past_a_transform_that_copies_the_key() {
    let transform = "transform --expression={id:payload.id,n:payload.n+0}";
    let (replay, database, _streams) = replay_before_another_streams_upsert(transform, "other");
    replay.assert_logged("are left waiting: 1");
    database.until_rows("SELECT * FROM t ORDER BY id", &["1|5", "2|0"]);
}

#[test]
fn a_replay_leaves_a_letter_whose_key_alone_a_transform_would_change() {
    // The later record keeps its key 1 on the way, and the letter of order 2 would get it.
    let transform = "transform --expression={id:payload.id==2?1:payload.id,n:payload.n}";
    let (replay, ..) = replay_before_another_streams_upsert(transform, "other");
    replay.assert_logged("replayed 0 dead letters");
}

/// Starts a replay, and freezes it at a boundary.
fn frozen_replay(group: &str, boundary: &str) -> Process {
    let mut command = Kafka::shared().leat(&["dlq", "replay", group]);
    let replay = Process::start(command.env("LEAT_TEST_FAULT", format!("STOP:{boundary}:1")));
    until("the command to freeze", || replay.is_frozen());
    replay
}

#[test]
fn a_replay_does_not_overwrite_a_record_that_comes_while_the_command_runs() {
    // Before it settles, the command looks again. Before it commits, only the app can still see the record.
    for (boundary, status) in [("before-settle", 1), ("before-commit", 0)] {
        for (partitions, label) in [(1, "jdbc"), (3, "jdbc"), (3, "filter")] {
            let (kafka, name) = (Kafka::shared(), unique("s"));
            let input = format!("{name}-in");
            let database = table("id int PRIMARY KEY, n int CONSTRAINT c CHECK (n > 0)");
            kafka.create(&input, partitions, &[]);
            let run = |expression: &str| {
                let filter = if label == "filter" { format!("filter --expression={expression} |") } else { "".into() };
                let definition =
                    format!(":{input} > {filter} jdbc --mode=upsert --table-name=t --url={}", database.url);
                Process::ready(&mut kafka.leat(&["run", &definition, "--name", &name]))
            };
            let group = format!("{name}.{label}");
            let orders = |ids: [i32; 3], n: i32| kafka.write(&input, ids.map(|id| format!(r#"{{"id":{id},"n":{n}}}"#)));
            let mut stream = run("1/payload.n!=9");
            orders([1, 2, 3], 0);
            kafka.until_caught_up(&group, &input);
            stream.stop();
            database.run("ALTER TABLE t DROP CONSTRAINT c");
            let _stream = run("true");

            let mut replay = frozen_replay(&group, boundary);
            orders([1, 3, 4], 5);
            database.until_rows("SELECT * FROM t ORDER BY id", &["1|5", "3|5", "4|5"]);
            replay.signal(Signal::CONT);
            assert_eq!(replay.exit().code(), Some(status));
            kafka.until_caught_up(&group, &format!("retry.{input}.{group}"));
            if label == "filter" {
                kafka.until_caught_up(&format!("{name}.jdbc"), &group);
            }
            database.until_rows("SELECT * FROM t ORDER BY id", &["1|5", "2|0", "3|5", "4|5"]);
            // A replay that is overtaken becomes a letter of the app that it would overwrite in.
            let group = if status == 0 { format!("{name}.jdbc") } else { group };
            let listed = Process::finish(&mut kafka.leat(&["dlq", "list", &group]), 0).stdout();
            assert!(listed.lines().count() == 2 && !listed.contains("leat_replay_check"), "{listed}");
            Process::finish(&mut kafka.leat(&["dlq", "replay", &group]), 1).assert_logged("are left waiting: 2");
        }
    }
}

#[test]
fn a_replay_does_not_overwrite_what_another_writer_sends_while_the_command_runs() {
    for is_in_the_app in [false, true] {
        let wiring = Wiring::new(1);
        wiring.kafka.create(&wiring.output, 1, &[("cleanup.policy", "compact")]);
        wiring.kafka.write_keyed(&wiring.input, "a", Some("old"));
        let mut failing = Process::ready(&mut wiring.processor("transform", &["--expression=payload.n"]));
        wiring.until_caught_up();
        failing.stop();
        let fault = is_in_the_app.then_some(("LEAT_TEST_FAULT", "STOP:after-replay-check:1"));
        let fixed = Process::ready(wiring.processor("transform", &[]).envs(fault));
        let mut replay = frozen_replay(&wiring.group, "before-settle");
        if is_in_the_app {
            replay.signal(Signal::CONT);
            until("the app to freeze", || fixed.is_frozen());
        }
        wiring.kafka.write_keyed(&wiring.output, "a", Some("new"));
        if is_in_the_app { &fixed } else { &replay }.signal(Signal::CONT);
        assert_eq!(replay.exit().success(), is_in_the_app);
        until_replayed(&wiring);
        assert_eq!(wiring.outputs(), ["new"]);
        assert_eq!(wiring.tool("dlq list", &[], 0).stdout().lines().count(), 1);
    }
}

#[test]
fn a_replayed_result_does_not_overwrite_one_that_is_made_while_the_command_runs() {
    let (wiring, folder) = (Wiring::new(1), tempfile::TempDir::new().unwrap());
    let Wiring { kafka, input, output, group } = &wiring;
    kafka.create(output, 1, &[("cleanup.policy", "compact"), ("max.message.bytes", "110")]);
    let state_dir = format!("--state-dir={}", folder.path().display());
    let options = ["--window=tumbling:1s", "--grace=0s", "--emit=final", "--idle-close=1h", &state_dir];
    let _aggregate = Process::ready(&mut wiring.processor("aggregate", &options));
    let minute_ago = jiff::Timestamp::now().as_second() * 1000 - 60_000;
    let at = |ms: i64| minute_ago + ms;
    // Each record of `c` closes the windows before it.
    kafka.write_events(input, [("a", at(1000), "x"), ("b", at(1000), "x"), ("c", at(2000), "x")]);
    until("two results that do not fit", || wiring.dead_letters().len() == 2);
    kafka.configure(output, &[("cleanup.policy", "compact")]);
    kafka.write_events(input, [("c", at(3000), "x")]);
    until("a result that fits", || wiring.outputs().len() == 1);

    let replay = frozen_replay(group, "before-commit");
    kafka.write_events(input, [("a", at(3000), "x"), ("a", at(3001), "x"), ("c", at(4000), "x")]);
    until("the next results", || wiring.outputs().len() == 3);
    replay.signal(Signal::CONT);
    until("both replays", || (wiring.outputs().len(), wiring.dead_letters().len()) == (4, 3));
    let latest = kafka.latest(output);
    assert_eq!([&latest["a"], &latest["b"]], ["2", "1"]);
    assert!(wiring.tool("dlq list", &["--reason=newer record"], 0).stdout().contains(r#""key":"a""#));
}

/// An upsert into `t` whose check has refused the records with `n` below 10, and is then dropped.
fn upsert_that_has_refused(wiring: &Wiring, options: &[&str], write: impl FnOnce()) -> (Process, Database) {
    let database = table("id text PRIMARY KEY, n int CONSTRAINT c CHECK (n >= 10)");
    let sink = Process::ready(&mut wiring.jdbc(&database, &[&["--mode=upsert"], options].concat()));
    write();
    wiring.until_caught_up();
    database.run("ALTER TABLE t DROP CONSTRAINT c");
    (sink, database)
}

fn until_replayed(Wiring { kafka, input, group, .. }: &Wiring) {
    kafka.until_caught_up(group, &format!("retry.{input}.{group}"));
}

#[test]
fn a_letter_waits_if_retention_has_deleted_the_records_that_followed_it() {
    let wiring = Wiring::new(1);
    let rows = [r#"{"id":"a","n":1}"#, r#"{"id":"a","n":10}"#, r#"{"id":"b","n":1}"#];
    let (_sink, database) = upsert_that_has_refused(&wiring, &[], || wiring.write(rows));
    wiring.kafka.delete_before(&wiring.input, 3);
    wiring.tool("dlq replay", &[], 1).assert_logged("Kafka has deleted later records");
    until_replayed(&wiring);
    assert_eq!(database.run("SELECT * FROM t ORDER BY id"), ["a|10", "b|1"]);
}

#[test]
fn of_a_rows_letters_in_several_partitions_only_the_latest_is_replayed() {
    let (wiring, now) = (Wiring::new(3), jiff::Timestamp::now().as_millisecond());
    // Each record has a key of its own, which spreads those of a row as having none would.
    let event = |n: i64| (n.to_string(), now + n, format!(r#"{{"id":"{}","n":{}}}"#, n % 20, n / 20));
    let (_sink, database) =
        upsert_that_has_refused(&wiring, &[], || wiring.kafka.write_events(&wiring.input, (0..60).map(event)));
    wiring.tool("dlq replay", &[], 1).assert_logged("a later dead letter in another partition");
    until_replayed(&wiring);
    assert_eq!(database.run("SELECT n, count(*) FROM t GROUP BY n"), ["2|20"]);
}

#[test]
fn a_replay_minds_the_records_of_the_sinks_other_inputs() {
    let (mut wiring, other) = (Wiring::new(1), unique("other"));
    wiring.kafka.create(&other, 1, &[]);
    let (first, database) = (wiring.input.clone(), table("id text PRIMARY KEY, n int CONSTRAINT c CHECK (n >= 10)"));
    wiring.input = format!("{first},{other}");
    let _sink = Process::ready(&mut wiring.jdbc(&database, &["--mode=upsert"]));
    wiring.input = first;
    wiring.write(["a", "b", "c"].map(|id| format!(r#"{{"id":"{id}","n":1}}"#)));
    wiring.until_caught_up();
    database.run("ALTER TABLE t DROP CONSTRAINT c");
    wiring.kafka.write(&other, [r#"{"id":"a","n":10}"#]);
    let mut replay = frozen_replay(&wiring.group, "before-commit");
    wiring.kafka.write(&other, [r#"{"id":"b","n":10}"#]);
    wiring.kafka.until_caught_up(&wiring.group, &other);
    replay.signal(Signal::CONT);
    assert_eq!(replay.exit().code(), Some(1));
    until_replayed(&wiring);
    assert_eq!(database.run("SELECT * FROM t ORDER BY id"), ["a|10", "b|10", "c|1"]);
}

#[test]
fn a_replay_that_waits_in_a_stopped_app_does_not_overwrite_what_another_writer_has_sent_since() {
    let (filter, database) = (Wiring::new(1), table("id text PRIMARY KEY, n int"));
    let Wiring { kafka, output, .. } = &filter;
    kafka.create(output, 2, &[]);
    let sink = Wiring { kafka: Kafka::shared(), input: output.clone(), output: String::new(), group: unique("sink") };
    let _sink = Process::ready(&mut sink.jdbc(&database, &["--mode=upsert", "--concurrency=2"]));
    let mut failing = Process::ready(&mut filter.processor("filter", &["--expression=1/payload.n!=9"]));
    ["a", "b"].iter().for_each(|key| kafka.write_keyed(&filter.input, key, Some(r#"{"n":0}"#)));
    filter.until_caught_up();
    failing.stop();
    filter.tool("dlq replay", &[], 0).assert_logged("replayed 2");
    kafka.write_keyed(output, "a", Some(r#"{"n":10}"#));

    let _fixed = Process::ready(&mut filter.processor("filter", &["--expression=true"]));
    until_replayed(&filter);
    sink.until_caught_up();
    assert_eq!(database.run("SELECT * FROM t ORDER BY id"), ["a|10", "b|0"]);
    sink.tool("dlq replay", &[], 1).assert_logged("are left waiting: 1");
}

#[test]
fn a_replay_with_no_key_is_not_written_while_another_instance_may_write_its_row() {
    let wiring = Wiring::new(2);
    let write = || wiring.write([r#"{"id":"a","n":1}"#]);
    let (mut sink, database) = upsert_that_has_refused(&wiring, &["--concurrency=2"], write);
    until("both workers", || wiring.kafka.members(&wiring.group) == 2);
    wiring.tool("dlq replay", &[], 1).assert_logged("it has no key");
    // With the app stopped the command cannot know, so the app has to.
    sink.stop();
    let mut replay = frozen_replay(&wiring.group, "before-settle");
    let mut sink = Process::ready(&mut wiring.jdbc(&database, &["--mode=upsert", "--concurrency=2"]));
    replay.signal(Signal::CONT);
    assert_eq!(replay.exit().code(), Some(0));
    until("the letter to be back", || wiring.tool("dlq list", &[], 0).stdout().contains("while one instance runs"));
    sink.stop();
    let _alone = Process::ready(&mut wiring.jdbc(&database, &["--mode=upsert"]));
    wiring.tool("dlq replay", &[], 0);
    database.until_rows("SELECT * FROM t", &["a|1"]);
}

#[test]
fn a_key_that_is_a_time_is_the_same_in_any_spelling() {
    let (wiring, database) = (Wiring::new(1), table("at timestamptz PRIMARY KEY, n int CHECK (n >= 10)"));
    let _sink = Process::ready(&mut wiring.jdbc(&database, &["--mode=upsert"]));
    wiring.write([r#"{"at":"2025-06-01T12:00:00Z","n":1}"#, r#"{"at":"2025-06-01T14:00:00+02:00","n":10}"#]);
    wiring.until_caught_up();
    wiring.tool("dlq replay", &[], 1).assert_logged("replayed 0");
}
