//! The `Idempotency-Key`, and a 409 that may mean "still in progress".

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use leat_core::app::Entry;
use leat_core::{Message, Position, Record, id};

use super::rig::*;

fn at(offset: i64) -> Position {
    Position { topic: "t".into(), partition: 0, offset }
}

fn with_ids(ids: &[&str]) -> Vec<Entry> {
    let entry = |(chosen, offset): (&&str, i64)| {
        let mut record = Record::of(chosen.to_string());
        id::set_chosen(&mut record, chosen.as_bytes());
        Message { origin: Some(at(offset)), ..record.into() }.into()
    };
    ids.iter().zip(0..).map(entry).collect()
}

/// Answers calls with these statuses in turn, and then with the last. For 0 it never answers.
async fn answering(statuses: &'static [u16]) -> Mock {
    let calls = AtomicUsize::new(0);
    Mock::start_slow(move |_| {
        let status = statuses[calls.fetch_add(1, Relaxed).min(statuses.len() - 1)];
        async move { if status == 0 { std::future::pending().await } else { answer(status, &[], "done") } }
    })
    .await
}

#[tokio::test]
async fn the_key_differs_by_app_and_record_and_is_the_same_after_a_restart() {
    let server = Mock::start(|call| answer(200, &[], call.headers["idempotency-key"].as_bytes().to_vec())).await;
    let keys = async |options: Pairs<'_>| {
        let written = write(&mut server.app(options).await, &with_ids(&["1", "2"])).await;
        replies(&written).into_iter().map(str::to_owned).collect::<Vec<_>>()
    };
    let (reserve, charge) = (keys(&[("group", "s.reserve")]).await, keys(&[("group", "s.charge")]).await);
    assert_eq!(reserve.iter().chain(&charge).collect::<std::collections::HashSet<_>>().len(), 4);
    assert_eq!(keys(&[("group", "s.reserve")]).await, reserve);
    assert_eq!(keys(&[("headers-expression", "{'Idempotency-Key': headers.id}")]).await, ["1", "2"]);
}

#[tokio::test]
async fn a_409_after_a_timeout_or_a_gateways_error_is_waited_out() {
    for statuses in [&[0, 409, 409, 200], &[504, 409, 409, 200]] {
        let mut app = answering(statuses).await.app(&[("timeout", "500ms")]).await;
        let written = deliver(&mut app, &with_ids(&["1"]), 20).await;
        assert_eq!((replies(&written), rejected(&written)), (vec!["done"], vec![]));
    }
}

#[tokio::test]
async fn a_409_for_a_call_that_a_former_owner_may_have_made_is_waited_out() {
    let mut app = answering(&[409, 409, 200]).await.app(&[]).await;
    app.partitions_assigned(vec![at(1)]);
    let batch = with_ids(&["1"]);
    assert!(write(&mut app, &batch).await.unfinished.unwrap().reason.contains("may still be running"));
    assert_eq!(replies(&deliver(&mut app, &batch, 2).await), ["done"]);
}

#[tokio::test]
async fn a_409_with_no_earlier_call_is_a_dead_letter_at_once() {
    let mut app = answering(&[504, 409]).await.app(&[]).await;
    write(&mut app, &with_ids(&["unanswered"])).await;
    assert_rejected(&write(&mut app, &with_ids(&["other"])).await, "409 Conflict \"done\"");
}

#[tokio::test]
async fn a_409_that_outlasts_the_conflict_timeout_is_a_dead_letter() {
    let mut app = answering(&[504, 409]).await.app(&[("conflict-timeout", "0")]).await;
    assert_rejected(&deliver(&mut app, &with_ids(&["1"]), 2).await, "an earlier call may have taken effect");
}

#[tokio::test]
async fn a_409_with_retry_after_is_waited_for_but_no_longer_than_the_conflict_timeout() {
    let mut app = Mock::start(|_| answer(409, &[("retry-after", "3000")], "")).await.app(&[]).await;
    let wait = write(&mut app, &with_ids(&["1"])).await.unfinished.unwrap().retry_after;
    assert_eq!(wait, Some(Duration::from_secs(120)));
}

#[tokio::test]
async fn two_records_with_one_id_are_not_sent_at_once() {
    let running = Arc::new(AtomicUsize::new(0));
    let server = Mock::start_slow(move |call| {
        let (running, is_alone) = (Arc::clone(&running), running.fetch_add(1, Relaxed) == 0);
        async move {
            for _ in 0..20 {
                tokio::task::yield_now().await;
            }
            running.fetch_sub(1, Relaxed);
            if is_alone { echo(&call) } else { answer(409, &[], "") }
        }
    })
    .await;
    assert_eq!(replies(&write(&mut server.app(&[]).await, &with_ids(&["1"; 3])).await), ["1"; 3]);
}
