//! Offsets that Kafka has forgotten. Deleting a group does to them what `offsets.retention.minutes` does, and
//! `tests/crash` waits for that itself.

use leat_harness::{CommittedOffset, Process, Signal, until};

use crate::support::{Wiring, assert_each_once, crash_between_commits, json_lines, numbered, sorted, table};

const TRANSFORM: &[&str] = &["--expression={n: payload.n}"];

fn stopped_after(wiring: &Wiring, values: Vec<String>) {
    wiring.write(values);
    let mut app = Process::ready(&mut wiring.processor("transform", TRANSFORM));
    wiring.until_caught_up();
    app.stop();
    wiring.kafka.delete_group(&wiring.group);
}

#[test]
fn a_processor_goes_on_where_it_stopped_and_its_dead_letters_can_be_replayed() {
    let wiring = Wiring::new(2);
    stopped_after(&wiring, [numbered(0..1000), vec!["bad".to_owned()]].concat());
    wiring.write(numbered(1000..1010));
    let shown = json_lines(&wiring.tool("offsets show", &["--json"], 0).stdout());
    assert_eq!(shown.iter().map(|row| row["lag"].as_i64().unwrap()).sum::<i64>(), 10);
    assert_eq!(wiring.tool("dlq list", &[], 0).stdout().lines().count(), 1);
    wiring.tool("dlq replay", &[], 0);

    let _again = Process::ready(&mut wiring.processor("bridge", &[]));
    wiring.until_caught_up();
    until("the replay", || wiring.outputs().contains(&"bad".to_owned()));
    assert_eq!(sorted(wiring.outputs()), sorted([numbered(0..1010), vec!["bad".to_owned()]].concat()));
}

#[test]
fn records_that_retention_took_meanwhile_are_not_skipped_without_a_word() {
    let wiring = Wiring::new(1);
    stopped_after(&wiring, numbered(0..2));
    wiring.write(numbered(2..8));
    wiring.kafka.delete_before(&wiring.input, 5);
    Process::finish(&mut wiring.processor("transform", TRANSFORM), 1).assert_logged("offsets 2 to 4");
    wiring.tool("offsets reset", &["--to-current"], 0);
    let _again = Process::ready(&mut wiring.processor("transform", TRANSFORM));
    wiring.until_caught_up();
    assert_eq!(wiring.outputs(), numbered([0, 1, 5, 6, 7]));
}

#[test]
fn a_processor_that_was_killed_goes_on_if_it_was_at_rest_and_otherwise_names_the_command() {
    for was_at_rest in [true, false] {
        let wiring = Wiring::new(1);
        wiring.write(numbered(0..5));
        let mut killed = Process::ready(&mut wiring.processor("bridge", &[]));
        until("the journal to have the offset", || {
            wiring.kafka.latest(&wiring.journal()).values().any(|it| it.contains(r#""offset":5,"activity":"resting""#))
        });
        if !was_at_rest {
            wiring.write(numbered(5..7));
            wiring.until_caught_up();
        }
        killed.signal(Signal::KILL);
        killed.exit();
        wiring.kafka.delete_group(&wiring.group);

        if was_at_rest {
            wiring.write(numbered(5..7));
        } else {
            let stopped = Process::finish(&mut wiring.processor("bridge", &[]), 1);
            stopped.assert_logged("did not stop cleanly. It had come to offset 5");
            wiring.tool("offsets reset", &["--to-latest"], 0);
        }
        let _again = Process::ready(&mut wiring.processor("bridge", &[]));
        wiring.until_caught_up();
        assert_eq!(wiring.outputs(), numbered(0..7));
    }
}

#[test]
fn a_sink_that_was_killed_goes_by_its_database() {
    let (wiring, database) = (Wiring::new(2), table("n int"));
    wiring.write(numbered(0..100));
    crash_between_commits(wiring.jdbc(&database, &[]));
    wiring.kafka.delete_group(&wiring.group);
    wiring.write(numbered(100..110));
    let _again = Process::ready(&mut wiring.jdbc(&database, &[]));
    wiring.until_caught_up();
    assert_each_once(&database, 110);
}

#[test]
fn a_sink_that_cannot_tell_whether_it_has_written_a_dead_letter_names_the_command() {
    let (wiring, database) = (Wiring::new(1), table("n int CHECK (n > 0)"));
    wiring.write(numbered(0..3));
    crash_between_commits(wiring.jdbc(&database, &[]));
    wiring.kafka.delete_group(&wiring.group);
    // The first start gives the group an offset again, which must not end the doubt.
    for _ in 0..2 {
        Process::finish(&mut wiring.jdbc(&database, &[]), 1).assert_logged("is a dead letter yet");
    }
    wiring.tool("offsets reset", &["--to-current"], 0);
    let _again = Process::ready(&mut wiring.jdbc(&database, &[]));
    wiring.until_caught_up();
    assert_eq!(wiring.dead_letters(), numbered(0..1));
    assert_each_once(&database, 2);
}

#[test]
fn a_stateful_app_goes_on_with_its_state() {
    let (wiring, folder) = (Wiring::new(2), tempfile::TempDir::new().unwrap());
    for total in ["3", "6"] {
        wiring.write(numbered(0..3));
        let mut app = Process::ready(wiring.processor("aggregate", &["--by='all'.trim()"]).current_dir(&folder));
        wiring.until_caught_up();
        app.stop();
        assert_eq!(wiring.kafka.latest(&wiring.output)["all"], total);
        wiring.kafka.delete_group(&wiring.group);
    }
}

#[test]
fn a_group_that_the_user_has_named_is_found_in_its_streams_journal() {
    let (wiring, group) = (Wiring::new(1), leat_harness::unique("own"));
    wiring.write(["bad"]);
    let definition = format!(":{} --group={group} > transform {} | log", wiring.input, "--expression=payload.n");
    Process::ready(&mut wiring.kafka.leat(&["run", "--name", &leat_harness::unique("s"), &definition])).stop();
    wiring.kafka.delete_group(&group);
    assert_eq!(Process::finish(&mut wiring.kafka.leat(&["dlq", "list", &group]), 0).stdout().lines().count(), 1);
}

#[test]
fn offset_metadata_that_is_damaged_stops_the_app_until_it_is_reset() {
    let wiring = Wiring::new(1);
    wiring.write(numbered(0..5));
    let metadata = r#"{"leat":1,"input":7}"#.to_owned();
    wiring.kafka.restore_group(
        &wiring.group,
        &[CommittedOffset { topic: wiring.input.clone(), partition: 0, offset: 3, metadata }],
    );
    Process::finish(&mut wiring.processor("bridge", &[]), 1).assert_logged("is damaged");
    wiring.tool("offsets reset", &["--to-current"], 0);
    let _again = Process::ready(&mut wiring.processor("bridge", &[]));
    wiring.until_caught_up();
    assert_eq!(wiring.outputs(), numbered(3..5));
}
