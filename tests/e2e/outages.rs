//! Servers that stop or freeze. Each test has its own.

use leat_harness::{Database, Kafka, Process, Rig, http, until};

use crate::delivery::accepted_of;
use crate::server::rig::Server;
use crate::support::{JSON, Wiring, assert_each_once, numbered, sorted};

fn ingest_on_own_broker(options: &[&str]) -> (Rig, Kafka, Process) {
    let rig = Rig::up(&["kafka"], &[]);
    let kafka = Kafka::at(rig.get("KAFKA_BROKERS"));
    let app = Process::ready(kafka.app("http", &["--port=0", "--output=t", "--ack-timeout=2s"]).args(options));
    (rig, kafka, app)
}

#[test]
fn with_the_broker_down_requests_get_503_and_through_two_kills_no_accepted_one_is_lost_or_doubled() {
    let (rig, kafka, app) = ingest_on_own_broker(&[]);
    let accepted = accepted_of(10_000, &app.url(), |until_sent| {
        for count in [3000, 6000] {
            until_sent(count);
            rig.signal("kafka-1", "KILL");
            let refusal = http::post(&app.url(), JSON, "0");
            assert!(refusal.status == 503 && refusal.retry_after.is_some(), "{refusal:?}");
            until("the outage to show", || app.health("", "ready").body.contains("cannot reach Kafka"));
            rig.start("kafka-1");
            until("the app to recover", || http::post(&app.url(), JSON, "0").status == 202);
        }
    });
    let written = sorted(kafka.texts("t").into_iter().filter(|text| text != "0"));
    assert!(written.windows(2).all(|pair| pair[0] != pair[1]));
    assert!(accepted.len() > 5000 && numbered(accepted).iter().all(|text| written.binary_search(text).is_ok()));
}

#[test]
fn a_frozen_broker_under_500_clients_gives_prompt_refusals_and_the_app_recovers() {
    let (rig, _, app) = ingest_on_own_broker(&["--max-in-flight=100"]);
    http::send(&app.url(), JSON, "1");
    rig.signal("kafka-1", "STOP");
    let (url, gate) = (app.url(), std::sync::Barrier::new(500));
    let answers: Vec<_> = std::thread::scope(|scope| {
        let client = || {
            gate.wait();
            http::post(&url, JSON, "1")
        };
        let clients: Vec<_> = (0..500).map(|_| scope.spawn(client)).collect();
        assert_eq!(app.health("", "live").status, 200);
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    });
    assert!(answers.iter().all(|answer| answer.status == 503));
    assert!(answers.iter().filter(|answer| answer.body.contains("--ack-timeout")).count() <= 100);
    assert!(answers.iter().any(|answer| answer.body.contains("--max-in-flight")));
    rig.signal("kafka-1", "CONT");
    until("the app to recover", || http::post(&url, JSON, "1").status == 202 && app.health("", "ready").status == 200);
}

/// A client that is not asked keeps every error of the outage in memory.
#[test]
fn with_the_broker_down_the_server_keeps_only_the_client_that_it_asks() {
    let rig = Rig::up(&["kafka"], &[]);
    let server = Server::on(Kafka::at(rig.get("KAFKA_BROKERS")), &[], &[]);
    server.deploy("http --port=0 | first: bridge | second: bridge | log");
    until("a client for each group", || server.process.kafka_clients() >= 3);
    rig.signal("kafka-1", "KILL");
    until("the others to be closed", || server.process.kafka_clients() == 1);
    rig.start("kafka-1");
    until("the lag to be measured again", || server.status()["apps"][3]["lag"][server.topic("second")] == 0);
}

#[test]
fn a_cluster_without_transactions_gets_a_message_and_at_least_once_works_on_it() {
    let rig = Rig::up(&["kafka"], &[("KAFKA_SETTINGS", "transaction.state.log.replication.factor=3")]);
    let wiring = Wiring::on(Kafka::at(rig.get("KAFKA_BROKERS")), 1);
    wiring.write(numbered(1..=3));
    let mut refused = Process::start(&mut wiring.processor("bridge", &[]));
    refused.until_logged("transaction.state.log.replication.factor");
    refused.assert_logged("--guarantee=at-least-once");
    refused.stop();

    let mut app = Process::ready(&mut wiring.processor("bridge", &["--guarantee=at-least-once", "--drain-timeout=3s"]));
    wiring.until_caught_up();
    assert_eq!(wiring.outputs(), numbered(1..=3));

    // With no broker to say goodbye to, it still ends.
    rig.signal("kafka-1", "STOP");
    app.signal(leat_harness::Signal::TERM);
    assert!(app.exit().code().is_some());
}

#[test]
fn a_database_that_is_down_and_then_read_only_makes_no_dead_letter() {
    let rig = Rig::up(&["postgres"], &[]);
    let (wiring, database) = (Wiring::new(2), Database::on(rig.get("POSTGRES_URL")));
    database.run("CREATE TABLE t (n int)");
    let sink = Process::ready(&mut wiring.jdbc(&database, &[]));
    let set_read_only = |on| {
        let mut client = database.connect();
        client.batch_execute("SET default_transaction_read_only = off").unwrap();
        client
            .batch_execute(&format!("ALTER DATABASE {} SET default_transaction_read_only = {on}", database.name))
            .unwrap();
    };
    // This holds for new sessions, and so from the restart on.
    set_read_only("on");
    rig.signal("postgres", "QUIT");
    wiring.write(numbered(1..=1000));
    until("the outage to show", || sink.health("", "ready").status == 503);
    rig.start("postgres");
    sink.until_logged("read-only");

    set_read_only("off");
    wiring.until_caught_up();
    assert_each_once(&database, 1000);
    assert_eq!(wiring.dead_letters(), [""; 0]);
    until("the sink to be ready", || sink.health("", "ready").status == 200);
}
