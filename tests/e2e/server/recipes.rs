//! What the server says of a stream is what runs, and a change is made to what its author has seen.

use std::net::TcpListener;

use leat_harness::{Process, http, until};
use serde_json::json;

use super::rig::Server;
use crate::support::{JSON, table};

#[test]
fn what_is_shown_is_in_effect_and_a_change_that_would_have_none_is_not_released() {
    let server = Server::start();
    let url = server.deploy("http --port=0 --partitions=2 | transform --expression=payload | log");
    server.update("app.transform.expression=payload+'!'");
    let running = r#"http --port=0 --partitions=2 | transform --expression="payload+'!'" | log"#;
    assert!(server.stream(&["info", "NAME"]).contains(running) && server.stream(&["list"]).contains(running));
    assert_eq!(server.get("/streams/definitions/NAME")["dslText"], running);

    let edited = running.replace("'!'", "'?'");
    let apply = ["stream", "apply", &edited, "--name", "NAME", "--properties", "app.transform.expression=payload+'!'"];
    let applied = Process::finish(&mut server.command(&apply), 0);
    applied.assert_logged("the property app.transform.expression overrides it");
    assert!(applied.stdout().contains("is unchanged"));

    let refusal = server.refusal(&["update", "NAME", "--properties", "app.*.partitions=4"], 2);
    assert!(refusal.contains("--partitions=4 has no effect on NAME.http, which exists with 2"), "{refusal}");
    assert_eq!(server.history().len(), 2);

    // Along with a change that has an effect it is released, and the status goes on saying so.
    let properties = "app.*.partitions=4,app.*.topic.retention.ms=1000000";
    let updated = Process::finish(&mut server.command(&["stream", "update", "NAME", "--properties", properties]), 0);
    updated.assert_logged("--topic.retention.ms has no effect on");
    until("the warning", || server.status()["warnings"][0].as_str().is_some_and(|it| it.contains("exists with 2")));
    assert_eq!(server.status()["apps"][0]["options"]["partitions"], "2");
    assert_eq!(server.echo(&url, "a"), "a!");
}

#[test]
fn a_stream_that_is_undeployed_keeps_the_order_of_its_properties_and_forgets_a_failed_update() {
    let server = Server::start();
    server.deploy("http --port=0 | log");
    // In the order of their letters, the older spelling would come last.
    server.update("app.*.log.expression='older'");
    server.update("app.*.expression='newer'");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let properties = format!("app.http.port={}", taken.local_addr().unwrap().port());
    server.refusal(&["update", "NAME", "--properties", &properties], 1);
    let stale = server.status()["revision"].take();
    server.stream(&["undeploy", "NAME"]);
    assert_eq!(server.status()["status"], "undeployed");

    for (method, path) in
        [("POST", "deployments/NAME"), ("POST", "deployments/rollback/NAME/1"), ("DELETE", "definitions/NAME")]
    {
        let answer = server.call(method, &format!("/streams/{path}?revision={}", stale.as_str().unwrap()), &[], "");
        assert!(answer.status == 409 && answer.body.contains("changed meanwhile"), "{path}: {}", answer.body);
    }
    let apply =
        |stream: &str| server.call("POST", "/leat/apply", &[], &format!(r#"{{"streams":{{"NAME":{stream}}}}}"#));
    for revision in [stale, json!("none")] {
        assert_eq!(apply(&json!({"definition": "time | log", "revision": revision}).to_string()).status, 409);
    }
    // The status goes back as it came, with its revision.
    assert_eq!(apply(&server.stream(&["info", "NAME", "--json"])).status, 200);
    assert_eq!(server.echo(server.status()["apps"][0]["url"].as_str().unwrap(), "a"), "newer");
}

#[test]
fn a_stream_that_is_destroyed_with_its_topics_can_be_created_again_on_the_same_database() {
    let database = table("n int");
    let server = Server::with(&["--partitions=1"], &[("DATABASE", &database.url)]);
    let definition = "http --port=0 | jdbc --table-name=t --url=${DATABASE}";
    let url = server.deploy(definition);
    (1..=3).for_each(|n| http::send(&url, JSON, json!({"n": n}).to_string()));
    database.until_rows("SELECT n FROM t ORDER BY n", &["1", "2", "3"]);
    server.stream(&["destroy", "NAME", "--delete-topics"]);

    http::send(&server.deploy(definition), JSON, r#"{"n":4}"#);
    database.until_rows("SELECT n FROM t ORDER BY n", &["1", "2", "3", "4"]);

    // Topics that anyone else deletes may have held records, so the sink still stops for those.
    server.stream(&["undeploy", "NAME"]);
    let topics: Vec<_> = server.kafka.topics().into_iter().filter(|topic| topic.contains(&server.name)).collect();
    server.kafka.delete_all(&topics);
    assert!(server.refusal(&["deploy", "NAME"], 1).contains("offsets for an earlier topic"));
}
