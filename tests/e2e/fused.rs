//! Streams whose steps run inside the app that follows them. Turning that on and off is in `edits`.

use std::process::Command;

use leat_harness::{Database, Process, Signal, http, leat, unique, until, until_some};
use serde_json::json;

use crate::support::{
    JSON, NDJSON, Stream, Wiring, assert_each_once, crash_between_commits, folder_with, json_lines, numbered, sorted,
    table,
};

const STEPS: &str = "splitter --expression=payload.items | filter --expression='payload.n > 0' \
    | transform --expression='{n: 600 / (payload.n - 9)}'";

#[track_caller]
fn tool(stream: &Stream, words: &[&str], status: i32) -> Process {
    Process::finish(&mut stream.kafka.leat(words), status)
}

#[test]
fn each_step_keeps_its_counts_its_name_on_a_dead_letter_and_its_place_in_a_trace() {
    let database = table("n int CHECK (n < 600)");
    let stream =
        Stream::run(&format!("http --port=0 | {STEPS} | jdbc --url={} --table-name=t", database.url), &["--fuse"]);
    let post = |numbers: &[usize]| {
        let body = format!(r#"{{"items": [{}]}}"#, numbered(numbers.iter().copied()).join(","));
        format!("--id={}", http::post(&stream.process.url(), JSON, body).record_id.unwrap())
    };
    let [written, filtered, of_step, of_sink] = [&[11, 0, 12][..], &[0], &[9], &[10]].map(post);
    database.until_rows("SELECT n FROM t ORDER BY n", &["200", "300"]);
    stream.until_through(&["http", "jdbc"]);
    assert!(["splitter", "filter", "transform"].iter().all(|step| stream.kafka.partitions(&stream.topic(step)) == 0));

    let (sink, text) =
        (stream.topic("jdbc"), |words: &[&str]| tool(&stream, words, 0).stdout().replace(&stream.name, "s"));
    let expected =
        [("splitter", [4, 6, 0, 0]), ("filter", [6, 4, 2, 0]), ("transform", [4, 3, 0, 1]), ("jdbc", [3, 2, 0, 1])];
    until("the counts of each step", || {
        let metrics = http::get(&format!("{}/metrics", stream.process.said(&sink, "health and metrics on"))).body;
        expected.iter().all(|(label, counts)| {
            let line =
                |(name, count)| format!("leat_records_{name}_total{{app=\"{}\"}} {count}\n", stream.topic(label));
            ["in", "out", "filtered", "dead"].into_iter().zip(counts).all(|count| metrics.contains(&line(count)))
        })
    });

    let reasons =
        Vec::from_iter(json_lines(&text(&["dlq", "list", &stream.name])).iter().map(|it| it["reason"].to_string()));
    assert!(reasons[0].starts_with("\"s.transform: ") && !reasons[1].starts_with("\"s."), "{reasons:?}");
    tool(&stream, &["dlq", "list", &stream.topic("transform")], 1).assert_logged(&format!("runs inside {sink}"));
    tool(&stream, &["tap", &stream.topic("filter")], 1).assert_logged("deployer.filter.fuse=false");

    let until_traced = |id: &str, lines: &str| {
        until_some(lines, || {
            Some(text(&["trace", &stream.name, id]).replace("\n  ", "\n")).filter(|it| it.contains(lines))
        })
    };
    until_traced(
        &written,
        "s.splitter passed it on\ns.filter passed it on\ns.transform passed it on\ns.jdbc has written it\n",
    );
    assert!(!until_traced(&filtered, "s.splitter passed it on\ns.filter filtered it out\n").contains("s.jdbc"));
    assert!(!until_traced(&of_step, "s.filter passed it on\ns.transform at ").contains("s.transform: "));
    until_traced(&of_sink, "s.transform passed it on\ns.jdbc at ");

    tool(&stream, &["dlq", "replay", &stream.name, &of_step, "--transform={items: {{n: 15}}}"], 0);
    database.until_rows("SELECT n FROM t ORDER BY n", &["100", "200", "300"]);
    until_traced(&of_step, "s.transform passed it on\ns.jdbc has written it\n");
}

#[test]
fn steps_before_state_and_at_the_end_give_what_they_give_apart() {
    let results = [&[][..], &["--fuse"]].map(|options| {
        let (state, output) = (folder_with(&[]), unique("sums"));
        let definition = format!(
            "http --port=0 | filter --expression='payload.n % 10 > 0' | transform --set='{{by: payload.n % 3}}' \
             | aggregate --by=payload.by --expression=#sum(payload.n) --state-dir={} \
             | large: filter --expression='#decimal(payload) > 100' | text: transform --expression=\"'sum ' + payload\" > :{output}",
            state.path().display()
        );
        let stream = Stream::run(&definition, options);
        http::send(&stream.process.url(), NDJSON, numbered(0..100).join("\n"));
        until("the last sums", || {
            let sums = stream.kafka.latest(&output).into_values().map(|sum| sum[4..].parse::<usize>().unwrap());
            sums.sum::<usize>() == 4500
        });
        let topics = ["filter", "transform", "aggregate", "large"].map(|it| stream.kafka.partitions(&stream.topic(it)));
        (topics, sorted(stream.kafka.read(&output).iter().map(|record| (record.key_text(), record.text()))))
    });
    assert_eq!((results[0].0, results[1].0), ([1; 4], [0, 0, 1, 0]));
    assert_eq!(results[0].1, results[1].1);
}

#[test]
fn a_process_with_steps_that_is_killed_writes_each_row_and_each_dead_letter_once() {
    let database = table("n int");
    let steps =
        "filter --expression='payload.n < 2000' | transform --expression='{n: payload.n + 0 / (payload.n % 100)}'";
    let stream =
        Stream::run(&format!("http --port=0 | {steps} | jdbc --url={} --table-name=t", database.url), &["--fuse"]);
    for numbers in [0..700, 700..1400, 1400..2100] {
        let first = stream.process.child_id(&stream.topic("jdbc"));
        http::send(&stream.process.url(), NDJSON, numbered(numbers).join("\n"));
        Process::signal_id(first, Signal::KILL);
        until("the sink to be started again", || stream.process.child_id(&stream.topic("jdbc")) != first);
    }
    stream.until_through(&["http", "jdbc"]);
    assert_each_once(&database, 1980);
    let letters = stream.kafka.texts(&format!("error.{}.{}", stream.topic("http"), stream.topic("jdbc")));
    assert_eq!(sorted(letters), sorted(numbered((0..2000).step_by(100))));
}

fn sink_after_transform(wiring: &Wiring, database: &Database, expression: &str, mode: &str) -> Command {
    let step = format!("--function.f=transform --expression='{expression}'");
    wiring.jdbc(database, &["--function-definition=f", &step, "--mode", mode])
}

#[test]
fn what_a_step_removes_never_reaches_the_database_and_a_dead_letter_has_it_after_a_crash() {
    for is_deleted in [false, true] {
        let (wiring, database) = (Wiring::new(1), table("n int CHECK (n > 0)"));
        let records = ["1", "0", "2", r#""hunter2""#, "3"].map(|n| format!(r#"{{"n":{n},"token":"hunter2"}}"#));
        wiring.write(&records);
        let sink = || sink_after_transform(&wiring, &database, "{n: payload.n * 1}", "insert");
        crash_between_commits(sink());
        assert_eq!(database.run("SELECT position('hunter2' IN letter) FROM leat_dead_letters"), ["0", "0"]);

        if is_deleted {
            wiring.kafka.delete_before(&wiring.input, 2);
            Process::finish(&mut sink(), 1).assert_logged("before this app made it a dead letter");
            wiring.tool("offsets reset", &["--to-stored"], 0);
        }
        let _again = Process::ready(&mut sink());
        wiring.until_caught_up();
        assert_eq!(wiring.dead_letters(), [&*records[1], &records[3]][usize::from(is_deleted)..]);
        assert!(wiring.tool("dlq list", &[], 0).stdout().contains(r#"the String \"hunter2\""#));
        assert_eq!(database.run("SELECT n FROM t ORDER BY n"), ["1", "2", "3"]);
    }
}

#[test]
fn a_sink_stops_if_compaction_has_taken_a_record_that_is_yet_to_be_a_dead_letter() {
    let (wiring, database) = (Wiring::new(1), table("n int"));
    let (kafka, input) = (&wiring.kafka, &wiring.input);
    let write = |key, n: i32| kafka.write_keyed(input, key, Some(&format!(r#"{{"n":{n}}}"#)));
    let sink = || sink_after_transform(&wiring, &database, "{n: 6 / payload.n}", "insert");
    [("a", 1), ("b", 0), ("c", 0)].into_iter().for_each(|(key, n)| write(key, n));
    crash_between_commits(sink());
    assert_eq!(database.run("SELECT count(*) FROM leat_dead_letters"), ["2"]);
    kafka.configure(input, &[("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0.0")]);
    write("b", 2);
    until("compaction", || {
        // Only segments before the last are compacted, and it takes a record to begin another.
        write("d", 3);
        kafka.read(input).iter().filter(|record| record.key_text() == "b").count() == 1
    });

    Process::finish(&mut sink(), 1).assert_logged("--to-stored");
    wiring.tool("offsets reset", &["--to-stored"], 0);
    let again = Process::ready(&mut sink());
    wiring.until_caught_up();
    again.assert_logged("is given up");
    assert_eq!(wiring.dead_letters(), [r#"{"n":0}"#]);
    assert_eq!(database.run("SELECT n FROM t WHERE n <> 2 ORDER BY n"), ["3", "6"]);
}

#[test]
fn a_replay_that_was_rejected_just_before_a_crash_waits_again_and_sets_no_row_back() {
    let (wiring, database) = (Wiring::new(1), table("id text PRIMARY KEY, n int"));
    let write = |key, n: i32| wiring.kafka.write_keyed(&wiring.input, key, Some(&format!(r#"{{"n":{n}}}"#)));
    let sink = |expression| sink_after_transform(&wiring, &database, expression, "upsert");
    write("a", 0);
    let mut first = Process::ready(&mut sink("{n: 6 / payload.n}"));
    wiring.until_caught_up();
    first.stop();
    wiring.tool("dlq replay", &[], 0).assert_logged("replayed 1");
    crash_between_commits(sink("{n: 6 / payload.n}"));
    write("a", 5);

    // The step no longer rejects the replay, so it cannot tell why it did.
    let _edited = Process::ready(&mut sink("{n: payload.n}"));
    wiring.until_caught_up();
    assert!(wiring.tool("dlq list", &[], 0).stdout().contains("a crash has lost the reason"));
    wiring.tool("dlq replay", &[], 1).assert_logged("could overwrite newer data are left waiting: 1");
    assert_eq!(database.run("SELECT * FROM t"), ["a|5"]);
}

#[test]
fn a_dead_letter_names_its_step_after_a_crash_whatever_steps_the_next_sink_has() {
    let lost = "s.a: it was rejected before the sink, and a crash has lost the reason";
    for (next_step, reason) in [(Some("s.a"), "s.a: 6 / payload.n"), (Some("s.b"), lost), (None, lost)] {
        let (wiring, database) = (Wiring::new(1), table("n int"));
        let sink = |step: Option<&str>| {
            let step = step
                .map(|name| json!({"name": name, "app": "transform", "options": {"expression": "{n: 6 / payload.n}"}}));
            wiring.jdbc(&database, &[&format!("--fused-steps={}", json!(step.as_slice()))])
        };
        wiring.write(numbered(0..1));
        crash_between_commits(sink(Some("s.a")));
        let _next = Process::ready(&mut sink(next_step));
        wiring.until_caught_up();
        let letters = json_lines(&wiring.tool("dlq list", &[], 0).stdout());
        assert!(matches!(&letters[..], [it] if it["reason"].as_str().unwrap().starts_with(reason)), "{letters:?}");
    }
}

#[test]
fn a_graph_and_a_check_show_the_steps_and_a_warning_says_why_one_stays_apart() {
    let definition =
        "s=http | filter --expression='payload.n > 1' | transform --key-expression=payload.n | bridge | log";
    let folder =
        folder_with(&[("records", r#"{"value": {"n": 1}} {"value": {"n": 2}}"#.replace("} {", "}\n{").as_str())]);
    let graph =
        Process::finish(leat(&["graph", "--fuse", definition, "--input"]).arg(folder.path().join("records")), 0);
    assert!(graph.stdout().contains("app1step0 -->|\"1 record\"| app1\n"), "{}", graph.stdout());
    graph.assert_logged("s.transform: it is not fused into s.log, since its --key-expression");
    let checked = Process::finish(&mut leat(&["check", "--fuse", definition]), 0).stdout();
    assert!(checked.contains("(inside s.transform)") && checked.contains("s.log.leat.filtered"), "{checked}");
}
