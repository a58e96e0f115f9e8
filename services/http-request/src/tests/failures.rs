//! What is waited out, what becomes a dead letter, and what is never sent twice.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use tokio::net::TcpSocket;

use super::rig::*;

/// Gives 500 for a body that holds `bad`.
async fn picky() -> Mock {
    Mock::start(|call| if call.body.contains("bad") { answer(500, &[], "oops") } else { echo(call) }).await
}

#[tokio::test]
async fn refused_credentials_stop_the_write_at_that_record_and_nothing_is_sent_twice() {
    let is_fixed = Arc::new(AtomicBool::new(false));
    let fixed = Arc::clone(&is_fixed);
    let server = Mock::start(move |call| match &*call.body {
        "1" if !fixed.load(Relaxed) => answer(401, &[], "bad token hunter2"),
        _ => echo(call),
    })
    .await;
    let (mut app, batch) = (server.app(&[]).await, entries(&["0", "1", "2"]));
    let written = deliver(&mut app, &batch, 10).await;
    assert_eq!((replies(&written), rejected(&written), stopped_at(&written)), (vec!["0"], vec![], Some(1)));
    let reason = written.unfinished.unwrap().reason;
    assert!(reason.contains("401") && !reason.contains("hunter2"), "{reason}");
    assert_eq!(server.bodies().iter().filter(|body| *body != "1").count(), 2);

    is_fixed.store(true, Relaxed);
    let written = write(&mut app, &batch[1..]).await;
    assert_eq!((replies(&written), stopped_at(&written)), (vec!["1", "2"], None));
    assert_eq!(server.bodies(), ["1"]);
}

#[tokio::test]
async fn the_status_decides_between_waiting_and_a_dead_letter() {
    let server = Mock::start(|call| answer(call.body.parse().unwrap(), &[], "line\nof text")).await;
    let url = format!("{}/hunter2?key=hunter2", server.url);
    let mut app = open(&[("url", &url), ("error-patience", "0")]).await;
    for status in ["401", "403", "407", "408", "425", "429", "502", "503", "504"] {
        let written = deliver(&mut app, &entries(&[status, status]), 5).await;
        assert_eq!((rejected(&written), stopped_at(&written)), (vec![], Some(0)), "{status}");
    }
    for status in ["400", "404", "409", "413", "422"] {
        let written = write(&mut app, &entries(&[status, "200"])).await;
        assert_rejected(&written, &format!("GET {}: {status} ", server.url));
        assert_rejected(&written, "line of text");
        assert_eq!((written.replies[0].0, stopped_at(&written)), (1, None));
    }
}

#[tokio::test]
async fn retry_after_is_passed_on_and_no_further_call_is_made() {
    let server = Mock::start(|call| answer(429, &[("retry-after", &call.body)], "")).await;
    let mut app = server.app(&[("max-in-flight", "1")]).await;
    let in_ten_minutes = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(600));
    for (header, seconds) in [("7", 7..=7), (&in_ten_minutes, 500..=600), ("999999", 3600..=3600)] {
        let wait = write(&mut app, &entries(&[header, "1"])).await.unfinished.unwrap().retry_after.unwrap();
        assert!(seconds.contains(&wait.as_secs()), "{header}: {wait:?}");
        assert_eq!(server.bodies(), [header]);
    }
    for header in ["0", "soon", "Sun, 06 Nov 1994 08:49:37 GMT"] {
        assert_eq!(write(&mut app, &entries(&[header])).await.unfinished.unwrap().retry_after, None);
    }
}

#[tokio::test]
async fn a_server_that_is_down_is_waited_for() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let (mut app, batch) = (open(&[("url", &url), ("error-patience", "0")]).await, entries(&["a", "b"]));
    let written = deliver(&mut app, &batch, 10).await;
    assert_eq!((rejected(&written), stopped_at(&written)), (vec![], Some(0)));
    assert!(written.unfinished.unwrap().reason.contains(&url));

    Mock::on(socket.listen(8).unwrap(), |call| async move { echo(&call) });
    assert_eq!(replies(&write(&mut app, &batch).await), ["a", "b"]);
}

#[tokio::test]
async fn a_server_that_does_not_answer_is_waited_for() {
    let server = Mock::start_slow(|_| std::future::pending()).await;
    let written = write(&mut server.app(&[("timeout", "50")]).await, &entries(&["a"])).await;
    assert!(written.unfinished.unwrap().reason.ends_with("no answer within 50ms (--timeout)"));
}

#[tokio::test]
async fn a_500_for_some_records_among_good_ones_makes_dead_letters_of_just_those() {
    let server = picky().await;
    let batch = entries(&["a=1", "b=bad", "bad", "b=2", "c=1"]);
    let written = deliver(&mut server.app(&[]).await, &batch, 10).await;
    assert_eq!(
        (replies(&written), rejected(&written), stopped_at(&written)),
        (vec!["a=1", "b=2", "c=1"], vec![1, 2], None)
    );
    assert!(written.rejected[0].1.reason.contains("500 Internal Server Error \"oops\""));
    let of_key_b: Vec<_> = server.bodies().into_iter().filter(|body| body.starts_with("b=")).collect();
    assert_eq!(of_key_b, ["b=bad", "b=bad", "b=bad", "b=bad", "b=2"]);
}

#[tokio::test]
async fn a_500_for_every_record_is_an_outage_however_long_it_lasts() {
    let server = picky().await;
    for values in [&["bad", "bad"][..], &["k=bad"; 20]] {
        let written = deliver(&mut server.app(&[("error-patience", "0")]).await, &entries(values), 20).await;
        assert_eq!((rejected(&written), stopped_at(&written)), (vec![], Some(0)), "{values:?}");
    }
}

#[tokio::test]
async fn a_lone_500_waits_until_a_later_record_shows_that_the_server_works() {
    let server = picky().await;
    let (mut app, batch) = (server.app(&[]).await, entries(&["k=1", "k=bad", "k=2", "other"]));
    let written = deliver(&mut app, &batch[..3], 20).await;
    assert_eq!((rejected(&written), stopped_at(&written)), (vec![], Some(1)));
    assert!(!server.bodies().contains(&"k=2".to_owned()));

    let written = deliver(&mut app, &batch[1..], 10).await;
    assert_eq!((rejected(&written), replies(&written)), (vec![0], vec!["k=2", "other"]));
}

#[tokio::test]
async fn after_its_patience_it_tries_the_next_record_of_the_key() {
    let server = picky().await;
    let batch = entries(&["k=bad", "k=bad too", "k=1", "k=2"]);
    let written = deliver(&mut server.app(&[("error-patience", "0")]).await, &batch, 10).await;
    assert_eq!((rejected(&written), replies(&written)), (vec![0, 1], vec!["k=1", "k=2"]));
}

#[tokio::test]
async fn after_its_patience_it_gives_a_lone_record_up_but_never_two_in_a_row() {
    let server = picky().await;
    let (mut app, batch) = (server.app(&[("error-patience", "0")]).await, entries(&["bad", "bad", "good", "bad"]));
    assert_eq!(rejected(&deliver(&mut app, &batch[..1], 10).await), [0]);
    assert_eq!(stopped_at(&deliver(&mut app, &batch[1..2], 10).await), Some(0));
    assert_eq!(rejected(&deliver(&mut app, &batch[1..3], 10).await), [0]);
    assert_eq!(rejected(&deliver(&mut app, &batch[3..], 10).await), [0]);
}

#[tokio::test]
async fn one_servers_success_says_nothing_of_anothers_500() {
    let (broken, working) = (Mock::start(|_| answer(500, &[], "")).await, Mock::start(echo).await);
    let hosts = format!("127.0.0.1:{},127.0.0.1:{}", broken.port, working.port);
    let mut app = open(&[("url-expression", "payload"), ("allowed-hosts", &hosts)]).await;
    let written = deliver(&mut app, &entries(&[&broken.url, &working.url]), 10).await;
    assert_eq!((rejected(&written), stopped_at(&written)), (vec![], Some(0)));
}

#[tokio::test]
async fn a_record_that_was_split_is_answered_whole_or_not_at_all() {
    let server = Mock::start(|call| if call.body == "no" { answer(400, &[], "") } else { echo(call) }).await;
    let mut batch = entries(&["first", "second"]);
    for (entry, parts) in batch.iter_mut().zip([["a", "no", "never"], ["b", "c", "d"]]) {
        entry.messages = Ok(entries(&parts).iter().map(|part| part.to_write()[0].clone()).collect());
    }
    let written = write(&mut server.app(&[("max-in-flight", "1")]).await, &batch).await;
    assert_eq!((rejected(&written), replies(&written)), (vec![0], vec!["b", "c", "d"]));
    assert_eq!(server.bodies(), ["a", "no", "b", "c", "d"]);
}

#[tokio::test]
async fn a_record_that_makes_no_valid_request_is_a_dead_letter_without_a_call() {
    let server = Mock::start(echo).await;
    let mut app = server.app(&[("headers-expression", "{A: payload.a, B: 'hunter2'.substring(payload.n)}")]).await;
    assert_rejected(&write(&mut app, &entries(&[r#"{"a":"x\r\nB: y","n":0}"#])).await, "control character");
    let written = write(&mut app, &entries(&[r#"{"a":"x","n":99}"#])).await;
    assert_rejected(&written, "--headers-expression failed");
    assert!(!written.rejected[0].1.reason.contains("hunter2"));
    assert!(server.calls().is_empty());
}

#[tokio::test]
async fn a_response_past_the_limit_is_a_dead_letter() {
    let mut app = Mock::start(echo).await.app(&[("max-response", "3")]).await;
    let written = write(&mut app, &entries(&["123", "1234"])).await;
    assert_eq!(replies(&written), ["123"]);
    assert_rejected(&written, "over 3 bytes (--max-response)");
}

#[tokio::test]
async fn large_replies_are_handed_over_in_parts_with_no_pause() {
    let server = Mock::start(|_| answer(200, &[], vec![b'x'; 1_000_000])).await;
    let (mut app, batch) = (server.app(&[("max-in-flight", "2")]).await, entries(&["x"; 40]));
    let first = write(&mut app, &batch).await;
    let unfinished = first.unfinished.unwrap();
    assert!((17..=18).contains(&unfinished.from) && first.replies.len() == unfinished.from, "{unfinished:?}");
    assert_eq!(unfinished.retry_after, Some(Duration::ZERO));
    assert_eq!(deliver(&mut app, &batch[unfinished.from..], 5).await.replies.len(), 40 - unfinished.from);
    assert_eq!(server.calls().len(), 40);
}

#[tokio::test]
async fn through_any_outages_each_record_is_taken_once_in_the_order_of_its_key() {
    #[derive(Default)]
    struct Seen {
        open_keys: HashSet<String>,
        most_at_once: usize,
        has_overlapped: bool,
        taken: Vec<String>,
    }
    let key = |value: &str| value.split('=').next().unwrap().to_owned();

    for seed in 0..10 {
        let mut random = fastrand::Rng::with_seed(seed);
        let values: Vec<_> = (0..100).map(|number| format!("{}={number}", random.u8(..8))).collect();
        let shared = Arc::new(Mutex::new((Seen::default(), random)));
        let state = Arc::clone(&shared);
        let server = Mock::start_slow(move |call| {
            let state = Arc::clone(&state);
            async move {
                let turns = {
                    let (seen, random) = &mut *state.lock().unwrap();
                    seen.has_overlapped |= !seen.open_keys.insert(key(&call.body));
                    seen.most_at_once = seen.most_at_once.max(seen.open_keys.len());
                    random.u8(..10)
                };
                for _ in 0..turns {
                    tokio::task::yield_now().await;
                }
                let (seen, random) = &mut *state.lock().unwrap();
                seen.open_keys.remove(&key(&call.body));
                if random.u8(..5) == 0 {
                    return answer(random.choice([401, 429, 503]).unwrap(), &[], "");
                }
                seen.taken.push(call.body.clone());
                echo(&call)
            }
        })
        .await;

        let written = deliver(&mut server.app(&[("max-in-flight", "3")]).await, &entries(&values), 1000).await;
        assert_eq!(replies(&written), values, "seed {seed}");
        let seen = &mut shared.lock().unwrap().0;
        assert!(!seen.has_overlapped && seen.most_at_once <= 3, "seed {seed}");
        let mut expected = values.clone();
        expected.sort_by_key(|value| key(value));
        seen.taken.sort_by_key(|value| key(value));
        assert_eq!(seen.taken, expected, "seed {seed}");
    }
}
