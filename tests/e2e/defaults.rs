//! Kafka's default retention and replication, and the settings of topics.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leat_harness::{Kafka, Process, Rig, http, unique, until};

use crate::support::{JSON, Stream, Wiring, numbered};

fn days_ago(days: u64) -> i64 {
    (SystemTime::now() - Duration::from_secs(days * 86_400)).duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

/// Returns once the broker has applied retention to every topic. Each old record in a new topic shows one pass.
fn until_retention_has_run(kafka: &Kafka) {
    for _ in 0..2 {
        let witness = unique("witness");
        kafka.create(&witness, 1, &[]);
        kafka.write_at(&witness, days_ago(8), "old");
        kafka.configure(&witness, &[]);
        until("retention to delete the witness", || kafka.firsts(&witness) == [1]);
    }
}

#[test]
fn results_of_old_events_keep_their_time_and_outlast_retention() {
    let (wiring, folder, then) = (Wiring::new(2), tempfile::TempDir::new().unwrap(), days_ago(60));
    wiring.write((0..10).map(|n| format!(r#"{{"n":{n},"at":{then}}}"#)));
    let options =
        ["--by=payload.n", "--timestamp-expression=payload.at", "--window=tumbling:1m", "--grace=0s", "--partitions=3"];
    let _app = Process::ready(wiring.processor("aggregate", &options).current_dir(&folder));
    until("the results", || wiring.outputs().len() == 10);
    until_retention_has_run(&wiring.kafka);
    assert!(wiring.kafka.read(&wiring.output).iter().map(|result| result.timestamp).eq([then; 10]));
    assert!(wiring.kafka.settings(&wiring.output).is_empty());
}

#[test]
fn an_old_dead_letter_that_is_replayed_waits_for_the_next_app() {
    let wiring = Wiring::new(1);
    wiring.kafka.write_events(&wiring.input, numbered(0..100).iter().map(|value| ("k", days_ago(8), value)));
    let mut failing = Process::ready(&mut wiring.processor("transform", &["--expression=payload.n / 0"]));
    wiring.until_caught_up();
    failing.stop();
    wiring.tool("dlq replay", &[], 0).assert_logged("replayed 100");
    let _fixed = Process::ready(&mut wiring.processor("bridge", &[]));
    wiring.kafka.until_caught_up(&wiring.group, &format!("retry.{}.{}", wiring.input, wiring.group));
    until_retention_has_run(&wiring.kafka);
    assert_eq!(wiring.outputs(), numbered(0..100));
}

#[test]
fn on_three_brokers_every_topic_has_three_replicas_and_needs_two_and_one_that_has_not_is_warned_of() {
    let rig = Rig::up(&["kafka"], &[("KAFKA_NODES", "3")]);
    let (kafka, folder) = (Kafka::at(rig.get("KAFKA_BROKERS")), tempfile::TempDir::new().unwrap());
    kafka.create("single", 1, &[]);
    let mut run = kafka.leat(&["run", "--name=s", "http --port=0 | aggregate --by=payload.n > :single"]);
    let stream = Process::ready(run.current_dir(&folder));
    stream.until_logged("the topic single has only 1 of 3 replicas");
    http::send(&stream.url(), JSON, "not JSON");
    kafka.until_caught_up("s.aggregate", "s.http");
    Process::finish(&mut kafka.leat(&["dlq", "discard", "s.aggregate"]), 0);

    let own: Vec<_> = kafka.topics().into_iter().filter(|name| name.contains("s.")).collect();
    assert!(own.len() == 9 && own.contains(&"settled.s.aggregate".to_owned()), "{own:?}");
    for topic in own {
        assert_eq!((kafka.replicas(&topic), &*kafka.settings(&topic)["min.insync.replicas"]), (3, "2"), "{topic}");
    }
    assert_eq!(stream.log().matches("WARN").count(), 2, "that and the dead letter");
}

#[test]
fn a_topic_gets_the_settings_of_the_apps_at_its_ends_and_a_table_is_compacted() {
    let (kafka, name, folder) = (Kafka::shared(), unique("s"), tempfile::TempDir::new().unwrap());
    let streams = format!(
        "{name}=http --port=0 --topic.retention.ms=1234567 | join --table={name}-rows --expression=#other | log\n\
         {name}-feed=http --port=0 > :{name}-rows"
    );
    std::fs::write(folder.path().join("streams.txt"), streams).unwrap();
    let run = ["run", "-f", "streams.txt", "--topic.segment.ms=7654321"];
    let _streams = Process::ready(kafka.leat(&run).current_dir(&folder));
    let setting = |topic: String, name: &str| kafka.settings(&topic).get(name).cloned();
    assert_eq!(setting(format!("{name}.http"), "retention.ms").as_deref(), Some("1234567"));
    assert_eq!(setting(format!("{name}.join"), "retention.ms"), None);
    assert_eq!(setting(format!("{name}.join"), "segment.ms").as_deref(), Some("7654321"));
    assert_eq!(setting(format!("{name}-rows"), "cleanup.policy").as_deref(), Some("compact"));
    assert_eq!(setting(format!("error.{name}.http.{name}.join"), "retention.ms").as_deref(), Some("-1"));
}

#[test]
fn existing_topics_that_cannot_keep_the_promise_are_warned_of_and_a_wrong_setting_is_named() {
    let (wiring, folder) = (Wiring::new(1), tempfile::TempDir::new().unwrap());
    wiring.kafka.create(&wiring.dead_letter_topic(), 1, &[]);
    let app = Process::ready(wiring.processor("table", &["--topic.segment.ms=1000000"]).current_dir(&folder));
    app.until_logged(&format!("{} loses dead letters to retention", wiring.dead_letter_topic()));
    app.until_logged(&format!("{} is read as a table, and loses rows to retention", wiring.input));
    app.until_logged(&format!("{} exists with segment.ms=604800000", wiring.input));

    let wrong = Process::finish(&mut Wiring::new(1).processor("bridge", &["--topic.retention.sm=1"]), 1);
    wrong.assert_logged("retention.sm; check --topic.*");
}

#[test]
fn a_limit_that_is_raised_as_the_error_advises_takes_effect_without_a_restart() {
    let stream = Stream::run(
        "http --port=0 | transform --expression=payload.concat(payload) | log",
        &["--topic.max.message.bytes=5000"],
    );
    let (url, large) = (stream.process.url(), "x".repeat(6000));
    assert!(http::post(&url, &[], &large).body.contains("raise its max.message.bytes"));
    stream.kafka.configure(&stream.topic("http"), &[]);
    until("the source to take it", || http::post(&url, &[], &large).status == 202);

    stream.until_through(&["http", "transform"]);
    stream.kafka.configure(&stream.topic("transform"), &[]);
    Process::finish(&mut stream.kafka.leat(&["dlq", "replay", &stream.topic("transform")]), 0)
        .assert_logged("replayed 1");
    until("the replay to pass", || stream.process.logged_values() == [large.repeat(2)]);
}

#[test]
fn a_limit_that_is_lowered_under_load_refuses_no_record_that_fits() {
    let stream = Stream::run("http --port=0 | bridge | log", &[]);
    let (url, gate) = (stream.process.url(), std::sync::Barrier::new(41));
    let client = |number: usize| {
        let client = http::Client::default();
        gate.wait();
        for n in number * 20..(number + 1) * 20 {
            let answer = client.post(&url, &[], format!("{n:0500}").as_bytes()).unwrap();
            assert_eq!(answer.status, 202, "{}", answer.body);
        }
    };
    std::thread::scope(|scope| {
        (0..40).for_each(|number| drop(scope.spawn(move || client(number))));
        ["http", "bridge"].iter().for_each(|label| stream.kafka.set(&stream.topic(label), "max.message.bytes", "3000"));
        gate.wait();
    });
    stream.until_through(&["http", "bridge"]);
    let passed = crate::support::sorted(stream.kafka.texts(&stream.topic("bridge")));
    assert!(passed.into_iter().eq((0..800).map(|n| format!("{n:0500}"))));
    assert_eq!(http::post(&url, &[], "x".repeat(3000)).status, 413);
}
