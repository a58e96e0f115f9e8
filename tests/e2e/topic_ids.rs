//! A broker that has no topic ids, and later gets them. A relay stands in for it, and blanks each id in its answers.

use leat_harness::{Database, Kafka, Process, Relay, Rig, free_port};

use crate::support::{assert_each_once, numbered, table};

#[test]
fn with_the_all_zero_id_records_of_two_topics_differ_and_a_real_id_is_no_new_topic() {
    let port = free_port();
    let rig = Rig::up(&["kafka"], &[("KAFKA_RELAYS", &port.to_string())]);
    let (kafka, relay) = (Kafka::at(rig.get("KAFKA_BROKERS")), Relay::start(port, rig.get("KAFKA_RELAYED")));
    let database: Database = table("n int CHECK (n >= 0), id text UNIQUE");
    let (inputs, letters) = (["a", "b"], ["error.a.s.jdbc", "error.b.s.jdbc"]);
    inputs.iter().chain(&letters).for_each(|topic| kafka.create(topic, 1, &[]));
    relay.blank(inputs.iter().chain(&letters).map(|topic| kafka.topic_id_bytes(topic)).collect());

    let relayed = Kafka::at(&format!("127.0.0.1:{port}"));
    let take = |first: usize| {
        inputs.iter().zip(first..).for_each(|(topic, n)| kafka.write(topic, numbered([n])));
        let options = ["--input=a,b", "--group=s.jdbc", "--table-name=t", "--id-column=id", "--url", &database.url];
        let mut sink = Process::ready(&mut relayed.app("jdbc", &options));
        inputs.iter().for_each(|topic| kafka.until_caught_up("s.jdbc", topic));
        sink.stop();
        assert_each_once(&database, first + 2);
    };
    let waiting = || Process::finish(&mut relayed.leat(&["dlq", "list", "s.jdbc"]), 0).stdout().lines().count();
    inputs.iter().for_each(|topic| kafka.write(topic, [r#"{"n":-1}"#]));
    take(0);
    assert_eq!(database.run("SELECT id FROM t ORDER BY n"), ["a:0:1", "b:0:1"]);
    Process::finish(&mut relayed.leat(&["dlq", "discard", "s.jdbc", "--limit=1"]), 0);
    assert_eq!(waiting(), 1);

    relay.blank(Vec::new());
    take(2);
    assert_eq!(waiting(), 1);
}
