//! HTTP into Kafka. What needs no broker is tested in the service itself.

use std::io::{Read, Write};
use std::net::TcpStream;

use leat_harness::{Kafka, Process, Signal, http, unique, until};

use crate::delivery::accepted_of;
use crate::support::{JSON, NDJSON, Stream, numbered};

fn ingest(settings: &[(&str, &str)], options: &[&str]) -> (Kafka, String, Process) {
    let (kafka, topic) = (Kafka::shared(), unique("ingest"));
    kafka.create(&topic, 1, settings);
    let app = Process::ready(kafka.app("http-ingest", &["--port=0", "--output", &topic]).args(options));
    (kafka, topic, app)
}

fn text_of(size: usize) -> String {
    format!("\"{}\"", "x".repeat(size - 2))
}

#[test]
fn a_batch_with_a_line_that_the_topic_would_refuse_writes_nothing() {
    let (kafka, topic, app) = ingest(&[("max.message.bytes", "10000")], &[]);
    let refusal = http::post(&app.url(), NDJSON, ["1", &text_of(20_000), "3"].join("\n"));
    assert!(refusal.status == 413 && refusal.body.contains("line 2") && refusal.body.contains("10000"), "{refusal:?}");
    // Together these are more than the topic takes in one batch.
    http::send(&app.url(), NDJSON, vec![text_of(4000); 20].join("\n"));
    assert_eq!(kafka.texts(&topic), vec![text_of(4000); 20]);
}

#[test]
fn each_line_of_a_batch_gets_its_own_key() {
    let (kafka, topic, app) = ingest(&[], &["--key-expression=payload.n"]);
    http::send(&app.url(), NDJSON, numbered([7, 8]).join("\r\n"));
    assert!(kafka.read(&topic).into_iter().map(|record| record.key.unwrap()).eq([b"7", b"8"]));
}

#[test]
fn a_compacted_topic_needs_the_key_header() {
    let (_, _, app) = ingest(&[("cleanup.policy", "compact")], &[]);
    let refusal = http::post(&app.url(), JSON, "1");
    assert!(refusal.status == 400 && refusal.body.contains("username"), "{refusal:?}");
    http::send(&app.url(), &[("username", "k")], "1");
}

#[test]
fn one_limit_lets_a_large_record_through_every_stage_and_into_dead_letters() {
    let stream = Stream::run("http --port=0 --max-body=4MB | bridge | filter --expression=payload | log", &[]);
    let bodies = [text_of(2_000_000), text_of(4_000_000)];
    bodies.iter().for_each(|body| http::send(&stream.process.url(), JSON, body));
    assert_eq!(http::post(&stream.process.url(), JSON, text_of(4_000_001)).status, 413);
    stream.until_through(&["http", "bridge", "filter"]);
    assert!(stream.kafka.texts(&format!("error.{}.{}", stream.topic("bridge"), stream.topic("filter"))) == bodies);
}

#[test]
fn bytes_key_trace_and_time_survive_each_stage_and_a_credential_reaches_none() {
    let stream = Stream::run(
        r#"http --port=0 --key-header=username | filter --expression="payload.q != null" | transform | log"#,
        &[],
    );
    let (body, trace) = (r#"{"q":"a+b&c=50%"}"#, "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
    let form = ("content-type", "application/x-www-form-urlencoded");
    http::send(
        &stream.process.url(),
        &[form, ("username", "k"), ("traceparent", trace), ("authorization", "Bearer hunter2")],
        body,
    );
    stream.until_through(&["http", "filter", "transform"]);
    let first = stream.kafka.read(&stream.topic("http")).remove(0);
    for label in ["http", "filter", "transform"] {
        let record = stream.kafka.read(&stream.topic(label)).remove(0);
        assert_eq!(
            (&*record.text(), record.key.as_deref(), record.header("traceparent")),
            (body, Some(&b"k"[..]), Some(trace.into()))
        );
        assert_eq!(
            (record.timestamp, record.header("leat_id").unwrap()),
            (first.timestamp, first.header("leat_id").unwrap())
        );
        assert!(record.headers.iter().all(|(_, value)| !String::from_utf8_lossy(value).contains("hunter2")));
    }
}

#[test]
fn twenty_thousand_short_connections_leave_nothing_behind() {
    let (_, _, app) = ingest(&[], &[]);
    let address = app.url().replace("http://", "").replace('/', "");
    let request = b"POST / HTTP/1.1\r\nhost: x\r\nconnection: close\r\ncontent-length: 1\r\n\r\n1";
    let visit = |count: usize| {
        let client = || {
            for number in 0..count / 8 {
                let mut connection = TcpStream::connect(&address).unwrap();
                let sent = [request.len(), request.len(), request.len() - 1, 10][number % 4];
                connection.write_all(&request[..sent]).unwrap();
                if number % 4 == 0 {
                    std::io::copy(&mut connection, &mut std::io::sink()).unwrap();
                }
            }
        };
        std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(client))));
    };
    let series = || http::get(&format!("{}/metrics", app.said("", "health and metrics on"))).body.lines().count();
    let files = app.open_files();
    visit(2000);
    let (memory, series_before) = (app.memory("VmRSS"), series());
    visit(18_000);
    until("the connections to close", || app.open_files() <= files + 3);
    assert!(
        app.memory("VmRSS") < memory + 5.0 && series() <= series_before + 1,
        "{memory} MiB, then {}",
        app.memory("VmRSS")
    );
}

#[test]
fn a_kept_connection_holds_little_memory_however_large_its_last_body_was() {
    // Few enough for the usual limit of 1,024 open files.
    const CONNECTIONS: usize = 400;
    let (_, _, app) = ingest(&[], &[]);
    let address = app.url().replace("http://", "").replace('/', "");
    let request = format!("POST / HTTP/1.1\r\nhost: x\r\ncontent-length: 100000\r\n\r\n{}", text_of(100_000));
    let send = |_| {
        let mut connection = TcpStream::connect(&address).unwrap();
        connection.write_all(request.as_bytes()).unwrap();
        connection
    };
    let ten_answered = |_| {
        let connections: Vec<_> = (0..10).map(send).collect();
        for mut connection in &connections {
            let mut status = [0; 12];
            connection.read_exact(&mut status).unwrap();
            assert_eq!(&status, b"HTTP/1.1 202");
        }
        connections
    };
    // The first connections may have large buffers, and the producer's have yet to grow.
    let _first: Vec<_> = (0..10).map(ten_answered).collect();
    let before = app.memory("VmRSS");
    let _kept: Vec<_> = (0..CONNECTIONS / 10).map(ten_answered).collect();
    let kib_each = (app.memory("VmRSS") - before) * 1024.0 / CONNECTIONS as f64;
    assert!(kib_each < 36.0, "{kib_each} KiB");
}

#[test]
fn on_sigterm_readiness_fails_first_and_every_accepted_request_is_written() {
    let (kafka, topic, mut app) = ingest(&[], &["--drain-delay=4s"]);
    let url = app.url();
    let accepted = accepted_of(1000, &url, |until_sent| {
        until_sent(500);
        app.signal(Signal::TERM);
        until("readiness to fail", || app.health("", "ready").status == 503);
        http::send(&url, JSON, "0");
    });
    assert_eq!(app.exit().code(), Some(0));
    assert_eq!(kafka.texts(&topic).len(), accepted.len() + 1);
}
