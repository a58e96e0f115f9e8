//! `http-request` on Kafka, against a service that minds `Idempotency-Key`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use leat_harness::{Process, Signal, http, leat, until};

use crate::support::{JSON, Stream, Wiring};

type Keys = Arc<Mutex<Vec<String>>>;

/// Answers each GET with the status that `status_of` gives for its path and the number of earlier calls with its key.
/// With no status, it never answers. Returns its URL, and the keys of all calls.
fn serve(status_of: fn(&str, usize) -> Option<u16>) -> (String, Keys) {
    let (listener, keys) = (TcpListener::bind("127.0.0.1:0").unwrap(), Keys::default());
    let (url, seen) = (format!("http://{}", listener.local_addr().unwrap()), keys.clone());
    std::thread::spawn(move || {
        let mut unanswered = Vec::new();
        for mut connection in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&connection).lines().map(Result::unwrap);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let key = head.iter().find_map(|line| line.strip_prefix("idempotency-key: ")).unwrap();
            let mut seen = seen.lock().unwrap();
            let earlier = seen.iter().filter(|other| *other == key).count();
            seen.push(key.to_owned());
            match status_of(head[0].split(' ').nth(1).unwrap(), earlier) {
                Some(status) => {
                    write!(connection, "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: 2\r\n\r\nok")
                        .unwrap();
                }
                None => unanswered.push(connection),
            }
        }
    });
    (url, keys)
}

#[test]
fn two_apps_of_one_stream_send_different_keys_for_one_record() {
    let (url, keys) = serve(|_, _| Some(200));
    let call = format!("http-request --url={url} --body-expression=null");
    let stream = Stream::run(&format!("http --port=0 | reserve: {call} | charge: {call}"), &[]);
    http::send(&stream.process.url(), JSON, "1");
    stream.until_through(&["http", "reserve", "charge"]);
    let keys = keys.lock().unwrap();
    assert!(matches!(&keys[..], [first, second] if first != second), "{keys:?}");
}

#[test]
fn after_a_crash_a_call_in_progress_is_waited_for_and_a_later_conflict_is_not() {
    let (url, keys) = serve(|path, earlier| match (path, earlier) {
        ("/slow", 0) => None,
        ("/slow", 3) => Some(200),
        _ => Some(409),
    });
    let (wiring, url) = (Wiring::new(1), format!("--url-expression='{url}/' + payload"));
    let options = [&url, "--body-expression=null", "--instance-id=a", "--conflict-timeout=1h"];
    let mut app = Process::ready(&mut wiring.processor("http-request", &options));
    wiring.write(["slow"]);
    until("the first call", || !keys.lock().unwrap().is_empty());
    app.signal(Signal::KILL);
    app.exit();

    let _app = Process::start(&mut wiring.processor("http-request", &options));
    wiring.until_caught_up();
    wiring.write(["taken"]);
    wiring.until_caught_up();
    assert_eq!((wiring.outputs().concat(), wiring.dead_letters().concat()), ("ok".to_owned(), "taken".to_owned()));
    assert_eq!(keys.lock().unwrap().len(), 5);
}

#[test]
fn a_record_that_a_service_never_takes_is_skipped_and_can_be_replayed() {
    let (url, _) = serve(|path, _| Some(if path == "/stuck" { 503 } else { 200 }));
    let (wiring, url) = (Wiring::new(1), format!("--url-expression='{url}/' + payload"));
    let app = Process::ready(&mut wiring.processor("http-request", &[&url, "--body-expression=null"]));
    let command = |words: &[&str], status| {
        Process::finish(leat(words).args([&wiring.group, "--brokers", &wiring.kafka.brokers]), status)
    };
    command(&["offsets", "skip"], 1).assert_logged("is not waiting");
    wiring.write(["a", "stuck", "b"]);
    until("it waits with the second", || wiring.kafka.committed(&wiring.group, &wiring.input) == [1]);
    app.until_logged("503");
    let skipped = command(&["offsets", "skip"], 0).stdout();
    assert!(skipped.contains(&format!("has gone past {}[0]@1", wiring.input)), "{skipped}");
    wiring.until_caught_up();
    assert_eq!((wiring.outputs().concat(), wiring.dead_letters().concat()), ("okok".to_owned(), "stuck".to_owned()));

    // The replay holds the app up in its turn, from the retry topic.
    command(&["dlq", "replay"], 0);
    until("it waits again", || app.log().matches("paused").count() > 1);
    command(&["offsets", "skip"], 0);
    assert_eq!(wiring.dead_letters(), ["stuck", "stuck"]);
}
