use leat_harness::{Process, Signal, free_port, http, until};

use super::rig::{Load, Server, TEXT};
use crate::support::{JSON, assert_each_once, numbered, table};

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
fn steps_are_fused_and_taken_apart_under_steady_posts_with_no_loss_or_repeat() {
    let database = table("n int");
    let server = Server::with(&["--partitions=2"], &[("DATABASE", &database.url)]);
    let rest = "filter | transform | jdbc --table-name=t --url=${DATABASE}";
    let load = Load::on(&server.deploy(&format!("http --port={} | {rest}", free_port())));
    server.update("deployer.*.fuse=true");
    load.go_on();
    assert_eq!(server.status()["apps"][1]["steps"], serde_json::json!(["filter", "transform"]));
    assert_eq!(server.processes().len(), 2);
    assert!(server.update("app.filter.expression=payload.n >= 0").contains("filter: expression"));
    load.go_on();
    server.update("deployer.*.fuse=false");
    let posted = load.end();
    database.until_rows("SELECT count(*), count(DISTINCT n) FROM t", &[&format!("{posted}|{posted}")]);
    server.pids(["http", "filter", "transform", "jdbc"]);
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

#[test]
fn a_stream_that_is_destroyed_and_created_again_with_another_label_takes_no_record_again() {
    let database = table("n int");
    let server = Server::with(&[], &[("DATABASE", &database.url)]);
    for (label, numbers) in [("jdbc", 0..7), ("store", 7..8)] {
        let url = server.deploy(&format!("http --port=0 | {label}: jdbc --table-name=t --url=${{DATABASE}}"));
        numbered(numbers).iter().for_each(|body| http::send(&url, JSON, body));
        server.kafka.until_caught_up(&server.topic(label), &server.topic("http"));
        server.stream(&["destroy", "NAME"]);
    }
    assert_each_once(&database, 8);
}

#[test]
fn destroying_with_topics_leaves_none_of_an_app_from_before_the_stream_was_last_created() {
    let server = Server::with(&[], &[]);
    http::send(&server.deploy("door: http --port=0 | filter | log"), JSON, "{}");
    server.kafka.until_caught_up(&server.topic("filter"), &server.topic("door"));
    server.kafka.until_caught_up(&server.topic("log"), &server.topic("filter"));
    server.stream(&["destroy", "NAME"]);
    server.deploy("http --port=0 | log");
    let said = server.stream(&["destroy", "NAME", "--delete-topics"]);
    for topic in ["NAME.door", "NAME.filter", "error.NAME.door.NAME.filter", "retry.NAME.filter.NAME.log", "NAME.http"]
    {
        assert!(said.contains(&format!("deleted the topic {topic}\n")), "{said}");
    }
}

#[test]
fn a_sink_that_is_killed_in_the_middle_of_a_rewiring_is_followed_from_its_stored_offset() {
    let database = table("n int");
    let server = Server::with(&[], &[("DATABASE", &database.url)]);
    let (source, sink) = (format!("http --port={}", free_port()), "jdbc --table-name=t --url=${DATABASE}");
    let load = Load::on(&server.deploy(&format!("{source} | {sink}")));
    let [_, old] = server.pids(["http", "jdbc"]);
    let stored = || database.run("SELECT max(next_offset) FROM leat_offsets")[0].parse::<i64>().unwrap();
    until("the sink to be frozen with its database ahead of its group", || {
        Process::signal_id(old, Signal::CONT);
        load.go_on();
        Process::signal_id(old, Signal::STOP);
        stored() > server.kafka.committed(&server.topic("jdbc"), &server.topic("http"))[0]
    });
    let rewire = ["stream", "apply", "--name", "NAME", &format!("{source} | filter | {sink}")];
    let mut applying = Process::start(&mut server.command(&rewire));
    until("the old sink to be stopped", || server.status().to_string().contains(r#""state":"stopping""#));
    Process::signal_id(old, Signal::KILL);
    assert_eq!(applying.exit().code(), Some(0));
    let posted = load.end();
    database.until_rows("SELECT count(*), count(DISTINCT n) FROM t", &[&format!("{posted}|{posted}")]);
}

#[test]
fn an_update_that_fails_gives_no_record_to_a_new_app_or_a_new_database() {
    let [old, new] = [(); 2].map(|()| table("n int"));
    let server = Server::with(&[], &[("OLD", &old.url), ("NEW", &new.url)]);
    let load = Load::on(&server.deploy("http --port=0 | jdbc --table-name=t --url=${OLD}"));
    let (before, taken) = (server.pids(["http", "jdbc"]), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let busy = format!("http --port={}", taken.local_addr().unwrap().port());
    for definition in [
        format!("{busy} | filter --expression=false | jdbc --table-name=t --url=${{OLD}}"),
        format!("{busy} | jdbc --table-name=t --url=${{NEW}}"),
        "http --port=0 | filter --expression=false | jdbc --table-name=missing --url=${OLD}".to_owned(),
    ] {
        assert!(server.refusal(&["apply", "--name", "NAME", &definition], 1).contains("is at release 1"));
        load.go_on();
    }
    let posted = load.end();
    server.kafka.until_caught_up(&server.topic("jdbc"), &server.topic("http"));
    assert_eq!(server.pids(["http", "jdbc"]), before);
    assert_each_once(&old, posted);
    assert_each_once(&new, 0);
}

#[test]
fn a_rollback_writes_the_old_database_again_and_says_which_records_are_in_the_other() {
    let [old, new] = [(); 2].map(|()| table("n int"));
    let server = Server::with(&[], &[("OLD", &old.url), ("NEW", &new.url)]);
    let url = server.deploy("http --port=0 | jdbc --table-name=t --url=${OLD}");
    let post = |n| {
        http::send(&url, JSON, &numbered([n])[0]);
        server.kafka.until_caught_up(&server.topic("jdbc"), &server.topic("http"));
    };
    post(0);
    server.update("app.jdbc.url=${NEW}");
    post(1);
    let rollback = Process::finish(&mut server.command(&["stream", "rollback", "NAME"]), 0);
    rollback.assert_logged(&format!("offsets 1 to 1 of {}[0] are in 127.0.0.1", server.topic("http")));
    rollback.assert_logged(&new.name);
    post(2);
    assert_eq!([&old, &new].map(|it| it.run("SELECT n FROM t").concat()), ["02", "1"]);

    // A database that has lost what the sink left in it is another matter, and no release is deployed on it.
    new.run("UPDATE leat_offsets SET next_offset = 0");
    assert!(server.refusal(&["rollback", "NAME"], 1).contains("it was restored"));
    assert_eq!(server.status()["status"], "deployed");
}
