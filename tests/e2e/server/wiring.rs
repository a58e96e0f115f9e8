use leat_harness::{Process, Signal, free_port, http, until};

use super::rig::{Load, Server, TEXT};
use crate::support::{assert_each_once, table};

#[test]
fn apps_are_put_in_taken_out_and_renamed_under_steady_posts_with_no_loss_or_repeat() {
    let database = table("n int");
    let server = Server::with(&["--partitions=2"], &[("DATABASE", &database.url)]);
    let (source, sink) = (format!("http --port={}", free_port()), "jdbc --table-name=t --url=${DATABASE}");
    let load = Load::on(&server.deploy(&format!("{source} | {sink}")));
    for definition in [
        format!("{source} | filter | {sink}"),
        // The sink has offsets of its own in this topic, in Kafka and in its database, and they are out of date.
        format!("{source} | {sink}"),
        format!("door: {source} | store: {sink}"),
    ] {
        server.stream(&["apply", "--name", "NAME", &definition]);
        load.go_on();
    }
    server.stream(&["rollback", "NAME", "--releaseVersion=2"]);
    let posted = load.end();
    server.kafka.until_caught_up(&server.topic("filter"), &server.topic("http"));
    server.kafka.until_caught_up(&server.topic("jdbc"), &server.topic("filter"));
    assert_each_once(&database, posted);
    server.pids(["http", "filter", "jdbc"]);
}

#[test]
fn a_change_of_wiring_is_refused_until_the_backlog_and_the_dead_letters_are_gone() {
    let server = Server::start();
    let url = server.deploy("http --port=0 | transform --expression=payload.n | log");
    let rewire = ["apply", "--name", "NAME", "http --port=0 | log"];
    let [.., log] = server.pids(["http", "transform", "log"]);
    Process::signal_id(log, Signal::STOP);
    [r#"{"n":1}"#, "not JSON"].iter().for_each(|body| http::send(&url, TEXT, body));
    until("the dead letter", || server.status()["apps"][1]["deadLetters"] == 1);
    assert!(server.refusal(&rewire, 1).contains("`leat dlq discard NAME.transform`"));
    Process::finish(&mut server.command(&["dlq", "discard", "NAME.transform"]), 0);

    let refusal = server.refusal(&rewire, 1);
    assert!(refusal.contains("NAME.log would no longer read NAME.transform, and has yet to take"), "{refusal}");
    assert!(server.status()["apps"][2]["lag"][server.topic("transform")].as_i64() > Some(0));
    assert_eq!(server.history(), ["deployed"]);
    Process::signal_id(log, Signal::CONT);
    server.kafka.until_caught_up(&server.topic("log"), &server.topic("transform"));
    server.stream(&rewire);
    server.echo(&url, "direct");
    assert_eq!(server.logged("log"), ["1", "direct"]);
}
