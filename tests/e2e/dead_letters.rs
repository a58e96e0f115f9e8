//! Bad records, and `leat dlq`.

use leat_harness::{Database, Kafka, Process, unique, until};

use crate::support::{Wiring, assert_each_once, folder_with, json_lines, numbered, sorted, table};

#[test]
fn a_bad_record_is_a_dead_letter_the_rest_go_on_and_the_counts_add_up() {
    let wiring = Wiring::new(1);
    wiring.write(numbered(1..=4));
    let app = Process::ready(
        &mut wiring.processor("transform", &["--expression=payload.n == 4 ? null : 6 / (payload.n - 2)"]),
    );
    wiring.until_caught_up();
    assert_eq!(wiring.outputs(), ["-6", "6"]);
    let (original, letter) =
        (wiring.kafka.read(&wiring.input).remove(1), wiring.kafka.read(&wiring.dead_letter_topic()).remove(0));
    assert_eq!((&letter.value, letter.header("x-original-topic")), (&original.value, Some(wiring.input.clone())));
    assert_eq!(letter.header("x-original-offset").unwrap().as_bytes(), 1i64.to_be_bytes());
    assert!(letter.header("x-exception-message").unwrap().contains("zero"));
    let counts = || ["in", "out", "filtered", "dead"].map(|kind| app.metric("", &format!("leat_records_{kind}_total")));
    until("the counts", || counts() == [4.0, 2.0, 1.0, 1.0]);
}

#[test]
fn a_replay_leaves_the_letters_whose_records_a_reset_has_had_read_again() {
    let wiring = Wiring::new(1);
    wiring.kafka.write_at(&wiring.input, 1000, "old");
    wiring.kafka.write_at(&wiring.input, 3000, "new");
    let mut failing = Process::ready(&mut wiring.processor("transform", &["--expression=payload.n"]));
    wiring.until_caught_up();
    failing.stop();

    wiring.tool("offsets reset", &["--to-time=1970-01-01T00:00:02Z"], 0).assert_logged("whose windows are gone: 1");
    let _mended = Process::ready(&mut wiring.processor("transform", &["--expression=payload"]));
    wiring.until_caught_up();
    wiring.tool("dlq replay", &[], 1).assert_logged("from before a reset are left waiting: 1");
    until("each record once", || wiring.outputs() == ["new", "old"]);
    wiring.tool("dlq replay", &["--before-reset"], 0);
    until("the replay that was asked for", || wiring.outputs() == ["new", "old", "new"]);
}

#[test]
fn one_row_that_breaks_a_check_costs_only_itself() {
    let (wiring, database) = (Wiring::new(1), table("n int CHECK (n != 250)"));
    wiring.write(numbered(1..=500));
    let _sink = Process::ready(&mut wiring.jdbc(&database, &[]));
    wiring.until_caught_up();
    assert_each_once(&database, 499);
    let listed = json_lines(&wiring.tool("dlq list", &[], 0).stdout());
    assert_eq!((listed.len(), &listed[0]["offset"], &listed[0]["value"]["n"]), (1, &249.into(), &250.into()));
    assert!(listed[0]["reason"].as_str().unwrap().contains("23514"));
}

#[test]
fn the_offset_does_not_pass_a_record_whose_dead_letter_cannot_be_written() {
    for is_sink in [false, true] {
        let (wiring, database) = (Wiring::new(1), table("n int"));
        wiring.kafka.create(&wiring.dead_letter_topic(), 1, &[("max.message.bytes", "150")]);
        let mut command = if is_sink {
            wiring.jdbc(&database, &[])
        } else {
            wiring.processor("transform", &["--expression=payload.n"])
        };
        let app = Process::ready(&mut command);
        wiring.write(numbered([1]));
        wiring.until_caught_up();
        wiring.write(["bad", &numbered([2])[0]]);
        app.until_logged("cannot write the dead letter");
        assert_eq!(
            (wiring.kafka.committed(&wiring.group, &wiring.input), app.health("", "ready").status),
            (vec![1], 503)
        );

        wiring.kafka.configure(&wiring.dead_letter_topic(), &[]);
        wiring.until_caught_up();
        until("the app to be ready", || app.health("", "ready").status == 200);
        assert_eq!(wiring.dead_letters(), ["bad"]);
        assert_eq!(if is_sink { database.run("SELECT n FROM t") } else { wiring.outputs() }, ["1", "2"]);
    }
}

#[test]
fn a_record_that_only_the_broker_refuses_is_found_among_the_others() {
    let wiring = Wiring::new(1);
    wiring.kafka.create(&wiring.output, 1, &[("message.timestamp.before.max.ms", "3600000")]);
    wiring.write(numbered(0..10));
    wiring.kafka.write_at(&wiring.input, 1000, "ancient");
    wiring.write(numbered(10..20));
    let _app = Process::ready(&mut wiring.processor("bridge", &[]));
    wiring.until_caught_up();
    assert_eq!((wiring.outputs(), wiring.dead_letters()), (numbered(0..20), vec!["ancient".to_owned()]));
}

#[test]
fn an_output_that_is_too_large_for_its_topic_is_a_dead_letter() {
    let wiring = Wiring::new(1);
    wiring.write(["a", &"b".repeat(600_000), "c"]);
    let _app = Process::ready(&mut wiring.processor("transform", &["--expression=payload.concat(payload)"]));
    wiring.until_caught_up();
    assert_eq!(wiring.outputs(), ["aa", "cc"]);
    assert!(wiring.tool("dlq list", &[], 0).stdout().contains("max.message.bytes"));
}

#[test]
fn a_replay_lands_once_and_reaches_no_other_group() {
    let (wiring, database) = (Wiring::new(2), table("n int CONSTRAINT small CHECK (n <= 7)"));
    let other = Process::ready(&mut wiring.kafka.app("log", &["--input", &wiring.input, "--group", &wiring.output]));
    let _sink = Process::ready(&mut wiring.jdbc(&database, &[]));
    wiring.write(numbered((1..=10).rev()));
    wiring.until_caught_up();
    let retries = format!("retry.{}.{}", wiring.input, wiring.group);

    // Replayed too early, one fails again, and waits again.
    wiring.tool("dlq replay", &["--limit=1"], 0).assert_logged("replayed 1 dead letter of");
    wiring.kafka.until_caught_up(&wiring.group, &retries);
    database.run("ALTER TABLE t DROP CONSTRAINT small");
    let rehearsal = wiring.tool("dlq replay", &["--dry-run"], 0);
    assert_eq!(
        sorted(json_lines(&rehearsal.stdout()).iter().map(|line| line["value"]["n"].as_i64())),
        [8, 9, 10].map(Some)
    );

    wiring.tool("dlq replay", &[], 0).assert_logged("replayed 3 dead letters");
    wiring.tool("dlq replay", &[], 0).assert_logged("replayed 0 dead letters");
    wiring.kafka.until_caught_up(&wiring.group, &retries);
    assert_each_once(&database, 10);
    assert_eq!(wiring.tool("dlq list", &[], 0).stdout(), "");
    until("the other group", || other.logged_values().len() == 10);
    assert_eq!(wiring.kafka.read(&wiring.input).len(), 10);
}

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
fn dead_letters_are_chosen_by_reason_and_time_and_can_be_discarded() {
    let wiring = Wiring::new(1);
    wiring.write([r#"{"n":0}"#, "not JSON", r#"{"n":0}"#]);
    let _app = Process::ready(&mut wiring.processor("transform", &["--expression=1 / payload.n"]));
    wiring.until_caught_up();
    let count = |options: &[&str]| wiring.tool("dlq list", options, 0).stdout().lines().count();
    assert_eq!(
        [count(&["--reason=ZERO"]), count(&["--since=1h"]), count(&["--until=2020-01-01 00:00:00+02:00"])],
        [2, 3, 0]
    );
    wiring.tool("dlq list", &["--since=2020-01-01"], 2).assert_logged("time zone");
    wiring.tool("dlq discard", &["--reason=zero"], 0).assert_logged("discarded 2");
    assert_eq!(count(&[]), 1);
    Process::finish(&mut wiring.kafka.leat(&["dlq", "list", "nobody"]), 1).assert_logged("has no offsets");
}

#[test]
fn a_search_begins_at_the_first_letter_that_may_wait_and_misses_none() {
    let (wiring, mut random) = (Wiring::new(3), fastrand::Rng::with_seed(1));
    let _app = Process::ready(&mut wiring.processor("transform", &["--expression=T(Long).parseLong(payload)"]));
    let listed = |options: &[&str]| {
        let letters = json_lines(&wiring.tool("dlq list", options, 0).stdout());
        sorted(letters.iter().map(|letter| letter["value"].as_str().unwrap().to_owned()))
    };
    let mut waiting = Vec::new();
    for round in 0..6 {
        let values: Vec<_> = (0..8).map(|n| format!("{}-{round}-{n}", ["red", "blue"][random.usize(..2)])).collect();
        wiring.kafka.write_events(&wiring.input, values.iter().map(|value| (value, 1, value)));
        wiring.until_caught_up();
        let selection = [["--reason=red-"], ["--limit=5"], ["--reason=blue-"]][round % 3];
        let chosen = listed(&selection);
        assert!(!chosen.is_empty());
        wiring.tool("dlq discard", &selection, 0);
        waiting = sorted(waiting.into_iter().chain(values).filter(|value| !chosen.contains(value)));
        assert_eq!(listed(&[]), waiting);
    }

    // With the markers of single letters gone, only those of the partitions can keep the list empty.
    wiring.tool("dlq discard", &[], 0);
    let settled = format!("settled.{}", wiring.group);
    let markers = wiring.kafka.latest(&settled);
    wiring.kafka.delete(&settled);
    wiring.kafka.create(&settled, 1, &[]);
    for (key, value) in markers.iter().filter(|(_, value)| value.contains("settled_before")) {
        wiring.kafka.write_keyed(&settled, key, Some(value));
    }
    assert_eq!(listed(&[]), [""; 0]);
}

#[test]
fn a_flood_of_dead_letters_pauses_the_app() {
    let wiring = Wiring::new(1);
    let mut app =
        Process::ready(&mut wiring.processor("transform", &["--expression=payload.n", "--max-dead-letters=5/1h"]));
    wiring.write(["bad"; 1000]);
    app.until_logged("--max-dead-letters");
    assert_eq!(app.health("", "ready").status, 503);
    app.stop();
    assert_eq!((wiring.dead_letters().len(), wiring.kafka.committed(&wiring.group, &wiring.input)), (6, vec![6]));
}
