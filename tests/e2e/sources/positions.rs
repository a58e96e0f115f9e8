//! What the runtime does for any source with a position.

use std::io::Write;

use leat_harness::{Database, Kafka, Process, Signal, binary, leat, unique, until};
use serde_json::json;
use tempfile::TempDir;

use super::Source;
use crate::support::{folder_with, json_lines};

fn lines_of(folder: &TempDir) -> Source {
    let directory = format!("--directory={}", folder.path().display());
    Source::new("file-source", &[&directory, "--mode=lines", "--delay-when-empty=50ms"])
}

fn append(folder: &TempDir, text: &str) {
    let file = std::fs::File::options().append(true).create(true).open(folder.path().join("log"));
    file.unwrap().write_all(text.as_bytes()).unwrap();
}

#[test]
fn a_kill_on_either_side_of_a_commit_loses_and_repeats_nothing() {
    let lines: Vec<_> = (0..40_000).map(|number| format!("{number:0100}")).collect();
    let folder = folder_with(&[("log", &(lines.join("\n") + "\n"))]);
    let source = lines_of(&folder);
    ["before-commit:2", "after-write:1", "before-write:2", "before-commit:1"]
        .iter()
        .for_each(|point| source.crash(point));
    let _process = source.resume();
    let read = source.until_read(lines.len());
    assert!(read.iter().map(|record| record.text()).eq(lines));
    let stem = read[0].header("leat_id").unwrap().trim_end_matches('1').to_owned();
    assert!(read.iter().zip(1..).all(|(record, number)| record.header("leat_id") == Some(format!("{stem}{number}"))));
}

#[test]
fn a_second_instance_stands_by_and_takes_over_from_a_frozen_one() {
    let folder = folder_with(&[]);
    let source = lines_of(&folder);
    let mut first = Process::ready(source.command().env("LEAT_TEST_FAULT", "STOP:before-write:2"));
    append(&folder, "a\n");
    source.until_values(&["a"]);
    append(&folder, "b\n");
    until("the owner to freeze", || first.is_frozen());
    let mut second = source.start();
    source.until_values(&["a", "b"]);
    first.signal(Signal::CONT);
    until("both to be members", || source.kafka.members(&source.topic) == 2);
    let assigned = |process: &Process| process.metric("", "leat_assigned_partitions");
    until("one to stand by", || assigned(&first) + assigned(&second) == 1.0);
    second.stop();
    append(&folder, "c\n");
    source.until_values(&["a", "b", "c"]);
    first.stop();
}

#[test]
fn offsets_shows_the_position_and_resets_it() {
    let folder = folder_with(&[("log", "a\n")]);
    let source = lines_of(&folder);
    let mut process = source.start();
    source.until_values(&["a"]);
    let shown = json_lines(&source.tool("offsets show", &["--json"], 0).stdout());
    assert_eq!((&shown[0]["position"]["name"], &shown[0]["position"]["offset"]), (&"log".into(), &2.into()));
    source.tool("offsets reset", &["--to-earliest"], 1).assert_logged("stop");
    process.stop();

    source.tool("offsets reset", &["--to-earliest"], 0);
    let mut process = source.start();
    source.until_values(&["a", "a"]);
    process.stop();

    append(&folder, "skipped\n");
    source.tool("offsets reset", &["--to-latest"], 0);
    let _process = source.start();
    until("its new position", || source.tool("offsets show", &[], 0).stdout().contains("skipped"));
    append(&folder, "b\n");
    source.until_values(&["a", "a", "b"]);
}

#[test]
fn a_record_that_its_topic_refuses_is_a_dead_letter_that_can_be_replayed() {
    let large: String = std::iter::repeat_with(fastrand::alphanumeric).take(20_000).collect();
    let folder = folder_with(&[("log", &format!("a\n{large}\nb\n"))]);
    let source = lines_of(&folder);
    source.kafka.set(&source.topic, "max.message.bytes", "5000");
    let _process = source.start();
    source.until_values(&["a", "b"]);
    assert_eq!(source.dead_letters().len(), 1);
    source.kafka.set(&source.topic, "max.message.bytes", "1000000");
    source.tool("dlq replay", &[], 0);
    source.until_values(&["a", "b", &large]);
    assert!(source.dead_letters().is_empty());
}

#[test]
fn an_edit_keeps_the_position_of_a_source_that_gets_another_label() {
    let (folder, kafka, name) = (folder_with(&[]), Kafka::shared(), unique("s"));
    for (line, label, steps) in [("a", "", ""), ("b", "in: ", ""), ("c", "in: ", "| bridge"), ("d", "", "")] {
        append(&folder, &format!("{line}\n"));
        let definition = format!("{label}file --directory={} --mode=lines {steps} | log", folder.path().display());
        let mut stream = Process::ready(&mut kafka.leat(&["run", "--name", &name, &definition]));
        until("the new line", || stream.logged_values().contains(&line.to_owned()));
        stream.stop();
        assert_eq!(stream.logged_values(), [line]);
    }
}

#[test]
fn without_a_broker_the_position_is_in_a_file() {
    let (input, home) = (folder_with(&[]), folder_with(&[]));
    let definition =
        format!("file --directory={} --mode=lines | copy: file --directory=out --name=copy", input.path().display());
    for (line, expected) in [("a\n", "a\n"), ("b\n", "a\nb\n")] {
        append(&input, line);
        let mut stream = Process::ready(leat(&["run", &definition]).current_dir(&home));
        let copy = || std::fs::read_to_string(home.path().join("out/copy")).unwrap_or_default();
        until("the line", || copy().ends_with(line));
        stream.stop();
        assert_eq!(copy(), expected);
    }
}

#[test]
fn without_a_broker_a_batch_waits_at_an_outage_and_is_not_repeated_unasked_after_a_crash() {
    let (input, home, database) = (folder_with(&[]), folder_with(&[]), Database::shared());
    database.run("CREATE TABLE messages (payload text)");
    let command = |option: &str| {
        let source = format!("file --directory={} --mode=lines {option}", input.path().display());
        let mut command = leat(&["run", &format!("{source} | jdbc --url={}", database.url)]);
        command.current_dir(&home);
        command
    };
    let mut stream = Process::ready(&mut command(""));
    append(&input, "a\n");
    database.until_rows("SELECT payload FROM messages", &["a"]);
    for (line, choice) in [("b\n", None), ("c\n", Some("--in-doubt=repeat")), ("d\n", Some("--in-doubt=skip"))] {
        database.run("ALTER TABLE messages RENAME TO away");
        let outages = stream.log().matches("does not exist").count();
        append(&input, line);
        until("the outage", || stream.log().matches("does not exist").count() > outages);
        if choice.is_some() {
            stream.signal(Signal::KILL);
            stream.exit();
        }
        database.run("ALTER TABLE away RENAME TO messages");
        if let Some(choice) = choice {
            Process::finish(&mut command(""), 1).assert_logged("--in-doubt=repeat");
            stream = Process::ready(&mut command(choice));
        }
        append(&input, &line.to_uppercase());
        database
            .until_rows(&format!("SELECT 1 FROM messages WHERE payload = '{}'", line.trim().to_uppercase()), &["1"]);
    }
    assert_eq!(database.run("SELECT payload FROM messages").concat(), "abBcCD");
    stream.stop();
}

#[test]
fn without_a_broker_a_rejected_record_is_kept_in_a_file() {
    let (input, home) = (folder_with(&[("a.csv", "n,m\n1,a\n2,b,c\nx,d\n4,e\n")]), folder_with(&[]));
    let database = Database::shared();
    database.run("CREATE TABLE numbers (n int, m text)");
    let sink = format!("jdbc --url={} --table-name=numbers --columns=n,m", database.url);
    let definition = format!("file --directory={} --mode=csv | {sink}", input.path().display());
    let mut stream = Process::ready(leat(&["run", &definition]).current_dir(&home));
    database.until_rows("SELECT n FROM numbers ORDER BY n", &["1", "4"]);
    stream.stop();
    let letters = json_lines(&std::fs::read_to_string(home.path().join("leat-state/dead-letters.jsonl")).unwrap());
    let values: Vec<_> = letters.iter().map(|letter| letter["value"].clone()).collect();
    assert_eq!(values, [json!("2,b,c"), json!({"n": "x", "m": "d"})]);
    assert!(letters[0]["reason"].as_str().unwrap().starts_with("main.file: a.csv: line 3"), "{}", letters[0]);
    stream.assert_logged(r#""…" is not a number"#);
}

#[test]
fn without_a_broker_a_source_does_not_go_on_past_state_that_has_ended() {
    let (input, home) = (folder_with(&[("log", "a\n")]), folder_with(&[]));
    let definition = format!("file --directory={} --mode=lines | bridge | dedupe | log", input.path().display());
    let mut stream = Process::ready(leat(&["run", &definition]).current_dir(&home));
    until("the line", || stream.logged_values() == ["a"]);
    stream.stop();
    Process::finish(leat(&["run", &definition]).current_dir(&home), 1).assert_logged("dedupe has ended");
}

#[test]
fn without_a_broker_a_commit_that_gets_no_answer_stops_the_stream() {
    let (input, home, database) = (folder_with(&[("log", "a\n")]), folder_with(&[]), Database::shared());
    database.run(
        "CREATE TABLE messages (payload text);
         CREATE FUNCTION cut() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(5); END';
         CREATE CONSTRAINT TRIGGER cut AFTER INSERT ON messages INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION cut()",
    );
    let definition = format!("file --directory={} --mode=lines | jdbc --url={}", input.path().display(), database.url);
    for message in ["may have been written", r#"the record "a""#] {
        Process::finish(leat(&["run", &definition]).current_dir(&home), 1).assert_logged(message);
    }
}

#[test]
fn a_source_of_the_sdk_is_acknowledged_only_after_its_commit() {
    let (kafka, topic) = (Kafka::shared(), format!("{}.in", unique("s")));
    let command = || {
        let mut command = binary("faulty-apps");
        command.args(["counter", "--brokers", &kafka.brokers, "--output", &topic, "--instance-id=a"]);
        command
    };
    let mut killed = Process::start(command().env("LEAT_TEST_FAULT", "KILL:before-write:3"));
    killed.exit();
    assert_eq!(killed.stdout(), "acknowledged 1\nacknowledged 2\n");
    let next = Process::start(&mut command());
    until("the rest", || next.stdout() == "acknowledged 3\nacknowledged 4\n");
    assert_eq!(kafka.texts(&topic), ["1", "2", "3", "4"]);
}
