//! Streams whose steps run inside the app that follows them. Turning that on and off is in `edits`.

use leat_harness::{Process, Signal, http, leat, unique, until, until_some};

use crate::support::{
    JSON, NDJSON, Stream, Wiring, assert_each_once, folder_with, json_lines, numbered, sorted, table,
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

#[test]
fn what_a_step_removes_never_reaches_the_database_and_a_dead_letter_has_it_after_a_crash() {
    for is_deleted in [false, true] {
        let (wiring, database) = (Wiring::new(1), table("n int CHECK (n > 0)"));
        let records = ["1", "0", "2", r#""hunter2""#, "3"].map(|n| format!(r#"{{"n":{n},"token":"hunter2"}}"#));
        wiring.write(&records);
        let step = "--function.f=transform --expression='{n: payload.n * 1}'";
        let sink = || wiring.jdbc(&database, &["--function-definition=f", step]);
        assert_eq!(Process::start(sink().env("LEAT_TEST_FAULT", "KILL:after-write:1")).exit().code(), None);
        assert_eq!(database.run("SELECT position('hunter2' IN letter) FROM leat_dead_letters"), ["0", "0"]);

        if is_deleted {
            wiring.kafka.delete_before(&wiring.input, 2);
            Process::finish(&mut sink(), 1).assert_logged("before this app made it a dead letter");
            wiring.tool("offsets reset", &["--to-current"], 0);
        }
        let _again = Process::ready(&mut sink());
        wiring.until_caught_up();
        assert_eq!(wiring.dead_letters(), [&*records[1], &records[3]][usize::from(is_deleted)..]);
        assert!(wiring.tool("dlq list", &[], 0).stdout().contains(r#"the String \"hunter2\""#));
        assert_eq!(database.run("SELECT n FROM t ORDER BY n"), ["1", "2", "3"]);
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
