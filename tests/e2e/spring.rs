//! Beside a real Spring Cloud Stream app: `tests/reference/spring-app`.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Once;

use leat_harness::{Kafka, Process, http, unique, until};
use serde_json::{Value, json};

use crate::support::{Wiring, json_lines, numbered, project, sorted};

pub fn jar_file() -> PathBuf {
    static BUILT: Once = Once::new();
    let folder = project("tests/reference/spring-app");
    BUILT
        .call_once(|| assert!(Command::new("mvn").args(["-q", "-B"]).current_dir(&folder).status().unwrap().success()));
    folder.join("target/spring-app.jar")
}

pub fn jar() -> Command {
    let mut command = Command::new("java");
    command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-jar"]).arg(jar_file());
    command
}

/// Each setting is one of a binding, such as `input.group=g`.
fn spring(kafka: &Kafka, function: &str, settings: &[&str]) -> Command {
    let mut command = jar();
    command.arg(format!("--spring.cloud.function.definition={function}"));
    command.arg(format!("--spring.cloud.stream.kafka.binder.brokers={}", kafka.brokers));
    command.arg("--spring.cloud.stream.kafka.binder.configuration.isolation.level=read_committed");
    command.args(settings.iter().map(|setting| format!("--spring.cloud.stream.bindings.{setting}")));
    command
}

#[test]
fn spring_before_and_after_a_leat_app_that_is_killed_gets_everything_right_and_once() {
    let wiring = Wiring::new(3);
    let by_user = ["output.producer.partitionKeyExpression=headers['user']", "output.producer.partitionCount=3"];
    let mut emit =
        spring(&wiring.kafka, "emit", &[&format!("output.destination={}", wiring.input), by_user[0], by_user[1]]);
    Process::finish(emit.arg("--emit.count=300"), 0);

    let expression =
        "--expression={n: payload.n, next: headers['number'] + 1, odd: !headers['even'], tag: headers['tags'][1]}";
    let leat = || {
        let mut command = wiring.processor("transform", &[expression, "--instance-id=a", "--function-definition=mark"]);
        command.arg("--function.mark=header-enricher --headers=big=payload.n*10000000000L");
        command.args(by_user.map(|setting| format!("--spring.cloud.stream.bindings.{setting}")));
        command
    };
    assert_eq!(Process::start(leat().env("LEAT_TEST_FAULT", "KILL:before-commit:1")).exit().code(), None);
    let _again = Process::ready(&mut leat());
    wiring.until_caught_up();
    let group = unique("report");
    let report = Process::start(&mut spring(
        &wiring.kafka,
        "report",
        &[&format!("input.destination={}", wiring.output), &format!("input.group={group}")],
    ));
    until("the report", || report.stdout().lines().count() >= 300);

    let emitted = wiring.kafka.read(&wiring.input);
    let mut seen = Vec::new();
    for line in json_lines(&report.stdout()) {
        let payload: Value = serde_json::from_str(line["payload"].as_str().unwrap()).unwrap();
        let (n, headers) = (payload["n"].as_i64().unwrap(), &line["headers"]);
        assert_eq!(payload, json!({"n": n, "next": n + 1, "odd": n % 2 == 1, "tag": "é"}));
        assert_eq!(headers["user"], json!({"class": "java.lang.String", "value": format!("user-{}", n % 7)}));
        assert_eq!(headers["number"], json!({"class": "java.lang.Integer", "value": n}));
        assert_eq!(headers["big"], json!({"class": "java.lang.Long", "value": n * 10_000_000_000}));
        assert_eq!(
            (&headers["tags"]["value"], &headers["contentType"]["value"]),
            (&json!(["a", "é"]), &json!("application/json"))
        );
        let springs_own = emitted.iter().find(|record| record.header("number") == Some(n.to_string())).unwrap();
        assert_eq!(line["partition"], springs_own.partition);
        seen.push(n);
    }
    assert!(sorted(seen).into_iter().eq(1..=300));
    assert_eq!(wiring.outputs().len(), 300);
}

#[test]
fn leat_takes_over_from_a_stopped_spring_app_with_no_gap_or_repeat() {
    let (wiring, stream) = (Wiring::new(2), unique("stream"));
    let source = Process::ready(&mut wiring.kafka.app("http", &["--port=0", "--output", &wiring.input]));
    let post = |numbers| {
        numbered(numbers).iter().for_each(|body| http::send(&source.url(), &[("content-type", "text/plain")], body))
    };
    let bindings = [
        format!("input.destination={}", wiring.input),
        format!("input.group={stream}"),
        format!("output.destination={}", wiring.output),
    ];
    let mut relay = Process::start(&mut spring(&wiring.kafka, "relay", &bindings.each_ref().map(String::as_str)));
    post(0..100);
    wiring.kafka.until_caught_up(&stream, &wiring.input);

    // Started too early, it waits for the other app to stop.
    let definition = format!(":{} > bridge > :{}", wiring.input, wiring.output);
    let mut leat = Process::start(&mut wiring.kafka.leat(&["run", &definition, "--name", &stream]));
    leat.until_logged("is still reading");
    relay.signal(leat_harness::Signal::TERM);
    relay.exit();
    post(100..200);
    leat.until_ready();
    wiring.kafka.until_caught_up(&format!("{stream}.bridge"), &wiring.input);

    let outputs = wiring.kafka.read(&wiring.output);
    assert_eq!(sorted(outputs.iter().map(|record| record.text())), sorted(numbered(0..200)));
    assert_eq!(outputs.iter().filter(|record| record.header("relayedBy").is_some()).count(), 100);
    assert!(outputs.iter().all(|record| record.header("contentType").unwrap().contains("text/plain")));
}
