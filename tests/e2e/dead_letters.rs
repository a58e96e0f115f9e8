//! Bad records, and `leat dlq`.

use leat_harness::{Process, until};

use crate::support::{Wiring, assert_each_once, json_lines, numbered, sorted, table};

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
    let _fixed = Process::ready(&mut wiring.processor("transform", &["--expression=payload"]));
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
