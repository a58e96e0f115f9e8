//! A source while its partitions change their leaders, when a batch can be appended and still be answered with an error.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use leat_harness::{Kafka, PATIENCE, Process, Rig, http, until};

use crate::support::sorted;

#[test]
fn no_request_is_doubled_by_leader_elections_or_by_a_refusal_among_them() {
    let rig = Rig::up(&["kafka"], &[("KAFKA_NODES", "3")]);
    let kafka = Kafka::at(rig.get("KAFKA_BROKERS"));
    let app = Process::ready(&mut kafka.app("http", &["--port=0", "--output=t", "--partitions=12"]));
    let (url, next, is_over) = (app.url(), AtomicUsize::new(0), AtomicBool::new(false));
    let began = Instant::now();
    let client = |key: usize| {
        let (http, mut accepted) = (http::Client::default(), Vec::new());
        // The deadline ends the clients if the test fails before it does.
        while !is_over.load(Relaxed) && began.elapsed() < 3 * PATIENCE {
            let body = format!("{:0500}", next.fetch_add(1, Relaxed));
            let answer = http.post(&url, &[("username", &key.to_string())], body.as_bytes()).unwrap();
            assert!([202, 503].contains(&answer.status), "{answer:?}");
            accepted.extend((answer.status == 202).then_some(body));
            // This sets the rate.
            std::thread::sleep(Duration::from_millis(100));
        }
        accepted
    };
    let accepted: Vec<_> = std::thread::scope(|scope| {
        let clients: Vec<_> = (0..200).map(|key| scope.spawn(move || client(key))).collect();
        let mut mover = rig.move_leaders(&["t"], 30);
        for round in [15, 20, 25] {
            until("more elections", || mover.log().contains(&format!("moved {round}")) || mover.has_exited().is_some());
            // Each record fits, and a batch of several does not.
            kafka.set("t", "max.message.bytes", if round == 20 { "1000000" } else { "1000" });
        }
        let status = mover.exit();
        is_over.store(true, Relaxed);
        assert!(status.success());
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    let written = sorted(kafka.texts("t"));
    assert_eq!(written.array_windows().filter(|[a, b]| a == b).count(), 0, "so many are doubled");
    assert!(accepted.iter().all(|body| written.binary_search(body).is_ok()));
    assert!(accepted.len() > next.load(Relaxed) / 2, "only {} were accepted", accepted.len());
}
