use leat_harness::{Process, Signal, free_port, http, until};
use serde_json::Value;

use super::rig::{Server, TEXT};
use crate::support::project;

#[test]
fn walkthrough_11_updates_and_rolls_back_by_command_line() {
    let (server, port) = (Server::start(), free_port());
    let update = project("examples/11-update-and-roll-back/update.properties").display().to_string();
    let definition = format!("http --server.port={port} | transform --expression=payload.toUpperCase() | log");
    server.stream(&["create", "--name", "NAME", "--definition", &definition]);
    assert!(server.stream(&["list"]).contains("NAME  undeployed"));
    let url = format!("http://127.0.0.1:{port}/");
    assert_eq!(
        server.stream(&["deploy", "--name", "NAME"]),
        format!("NAME is at release 1\n  http listens on {url}\n")
    );
    let posted = Process::finish(&mut server.command(&["http", "post", "--target", &url, "--data", "spring"]), 0);
    assert_eq!(posted.stdout(), "202 Accepted\n");
    until("the first line", || server.stream(&["logs", "NAME", "--app", "log"]).ends_with("log-sink : SPRING\n"));

    let before = server.pids(["http", "transform", "log"]);
    assert_eq!(
        server.stream(&["update", "--name", "NAME", "--propertiesFile", &update]),
        "NAME is at release 2
  transform: restarted
    - expression = payload.toUpperCase()
    + expression = payload.toUpperCase().concat('!!!')
"
    );
    let after = server.pids(["http", "transform", "log"]);
    assert_eq!([0, 1, 2].map(|app| before[app] == after[app]), [true, false, true]);
    assert_eq!(server.echo(&url, "spring"), "SPRING!!!");
    assert!(server.stream(&["manifest", "--name", "NAME"]).contains("payload.toUpperCase().concat("));
    assert!(!server.stream(&["manifest", "NAME", "--releaseVersion", "1"]).contains("concat"));
    let history = server.stream(&["history", "--name", "NAME"]);
    assert!(history.contains("\n2        deployed ") && history.contains("\n1        superseded "), "{history}");

    server.stream(&["rollback", "--name", "NAME", "--releaseVersion", "1"]);
    assert_eq!(server.echo(&url, "spring"), "SPRING");
    let manifest: Value = serde_json::from_str(&server.stream(&["manifest", "NAME", "--json"])).unwrap();
    assert_eq!(manifest[1]["spec"]["applicationProperties"]["expression"], "payload.toUpperCase()");
    assert_eq!(server.logged("log"), ["SPRING", "SPRING!!!", "SPRING"]);

    assert_eq!(server.stream(&["destroy", "--name", "NAME"]), "destroyed NAME\n");
    assert_eq!(server.processes(), []);
    assert_eq!(server.stream(&["list", "--json"]), "[]\n");
    assert_eq!(server.kafka.texts(&server.topic("http")).len(), 3);
}

#[test]
fn what_is_wrong_is_refused_before_anything_changes() {
    let server = Server::start();
    assert!(server.refusal(&["create", "NAME", "http | logg"], 2).contains("did you mean `log`?"));
    assert!(server.refusal(&["create", "../NAME", "http | log"], 2).contains("a stream's name"));
    assert!(server.refusal(&["info", "NAME"], 1).contains("there is no stream called `NAME`"));
    server.deploy("http --port=0 | transform | log");
    let pids = server.pids(["http", "transform", "log"]);
    for (properties, cause) in [
        ("app.transform.expression=payload.(", "NAME.transform: --expression"),
        ("app.transform.expresion=1", "did you mean --expression?"),
        ("app.transfrom.expression=1", "did you mean `transform`?"),
        ("app.log.name=${NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE is not set"),
        ("deployer.log.count=101", "at most 100 instances"),
    ] {
        let refusal = server.refusal(&["update", "NAME", "--properties", properties], 2);
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(server.refusal(&["deploy", "NAME"], 1).contains("already deployed"));
    assert!(server.refusal(&["rollback", "NAME"], 1).contains("has no earlier release"));
    assert!(server.refusal(&["destroy", ""], 2).contains("the name is empty"));
    assert!(server.refusal(&["all", "destroy"], 1).contains("nothing was done"));
    assert_eq!((server.pids(["http", "transform", "log"]), server.history()), (pids, vec!["deployed".to_owned()]));

    let second = Process::finish(server.kafka.leat(&["server", "--port=0"]).current_dir(&server.folder), 1);
    second.assert_logged("another server is using");
}

#[test]
fn apply_shows_the_difference_and_changes_only_that() {
    let server = Server::start();
    let file = server.folder.path().join("topology.yaml");
    let apply = |text: &str, options: &[&str]| {
        let topology = format!(
            "streams:
  NAME: http --port=0 --function-definition=toLong --output-format=long > :NAME.numbers
  NAME-show: {{definition: ':NAME.numbers > log', properties: {{app.log.expression: {text}}}}}
functions:
  toLong: transform --expression=T(Long).parseLong(payload)"
        );
        std::fs::write(&file, topology.replace("NAME", &server.name)).unwrap();
        server.stream(&[&["apply", "-f", file.to_str().unwrap()], options].concat())
    };
    assert!(apply("payload + 1", &["--dry-run"]).starts_with("NAME is new\n  http: added\n"));
    assert_eq!(server.stream(&["list", "--json"]), "[]\n");
    assert!(apply("payload + 1", &[]).ends_with("NAME-show is at release 1\n"));
    assert_eq!(apply("payload + 1", &[]), "NAME is unchanged\nNAME-show is unchanged\n");
    let source = server.processes_of("http");
    assert_eq!(
        apply("payload + 2", &[]),
        "NAME is unchanged
NAME-show changes
  log: restarted
    - expression = payload + 1
    + expression = payload + 2
NAME-show is at release 2
"
    );
    assert_eq!(server.processes_of("http"), source);
    // The reader has learnt the format from the other stream.
    http::send(server.status()["apps"][0]["url"].as_str().unwrap(), TEXT, "40");
    until("the sum", || server.stream(&["logs", "NAME-show"]).ends_with("log-sink : 42\n"));
    assert_eq!(server.stream(&["all", "undeploy", "--force"]), "undeployed NAME\nundeployed NAME-show\n");
    assert_eq!(server.processes(), []);
}

#[test]
fn scale_adds_no_partition_and_a_crashed_instance_comes_back() {
    let server = Server::start();
    let url = server.deploy("http --port=0 --partitions=1 | log");
    let [source, first] = server.pids(["http", "log"]);
    let words = ["stream", "scale", "app", "instances", "--name", "NAME", "--applicationName", "log", "--count", "2"];
    Process::finish(&mut server.command(&words), 0).assert_logged("only 1 of its 2 instances can work");
    assert_eq!(server.kafka.partitions(&server.topic("http")), 1);
    assert_eq!((server.processes_of("http")[0].0, server.processes_of("log").len()), (source, 2));
    server.stream(&["scale", "NAME", "log", "1"]);
    assert_eq!(server.pids(["http", "log"]), [source, first]);

    Process::signal_id(first, Signal::KILL);
    until("a restart", || server.status()["apps"][1]["instances"][0]["restarts"] == 1);
    server.until_status("deployed");
    assert_eq!(server.echo(&url, "again"), "again");
    let [_, second] = server.pids(["http", "log"]);
    server.stream(&["update", "NAME", "--force", "--appNames", "log"]);
    let [same, third] = server.pids(["http", "log"]);
    assert!(same == source && third != second);
}

#[test]
fn topics_are_deleted_only_when_asked_for_and_never_under_a_tap() {
    let server = Server::start();
    let url = server.deploy("http --port=0 | bridge > :NAME-kept");
    server.stream(&["create", "NAME-tap", ":NAME.http > log", "--deploy"]);
    http::send(&url, TEXT, "one");
    server.kafka.until_caught_up(&server.topic("bridge"), &server.topic("http"));
    assert!(
        server.refusal(&["destroy", "NAME", "--delete-topics"], 1).contains("NAME-tap.log uses the topic NAME.http")
    );
    server.stream(&["undeploy", "NAME-tap"]);
    assert_eq!(
        server.stream(&["destroy", "NAME", "--delete-topics"]),
        "destroyed NAME
  deleted the topic error.NAME.http.NAME.bridge
  deleted the topic retry.NAME.http.NAME.bridge
  deleted the topic NAME.http
  deleted the topic NAME.leat.journal
"
    );
    // With its group gone too, the name is free for a new stream.
    http::send(&server.deploy("http --port=0 | bridge > :NAME-kept"), TEXT, "two");
    until("both", || crate::support::sorted(server.kafka.texts(&format!("{}-kept", server.name))) == ["one", "two"]);
}
