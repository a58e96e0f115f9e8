//! Stored offsets: each record once, whoever else thinks that it owns the partition.

use std::time::Duration;

use futures_util::FutureExt;

use super::*;

/// Polls a write until its transaction is open on the server, and no further.
async fn drive_into_transaction<T>(db: &Db, write: &mut (impl Future<Output = T> + Unpin)) {
    let sessions = [
        doc! { "$currentOp": { "idleSessions": true, "allUsers": true } },
        doc! { "$match": { "appName": db.admin.name(), "type": "idleSession", "transaction": { "$exists": true } } },
    ];
    let admin = db.admin.client().database("admin");
    while !admin.aggregate(sessions.clone()).await.unwrap().advance().await.unwrap() {
        assert!((&mut *write).now_or_never().is_none());
        // The server needs this moment to answer, or the write might end before its transaction is seen.
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Each change of verb is a round trip, so its transaction stays open for many.
fn slow_batch() -> Batch {
    batch_at(0, (0..200).map(|n| Record::of(if n % 2 == 0 { format!(r#"{{"_id":{n}}}"#) } else { "{}".into() })))
}

#[tokio::test]
async fn format_1_opens_and_a_later_one_stops_the_app() {
    let db = Db::new().await;
    let id = doc! { "group": "s.sink", "topic": "s.http", "partition": 0 };
    let stored = doc! { "_id": id, "format": 1, "topic_id": "first", "next_offset": 41_i64 };
    db.run(doc! { "insert": "leat_offsets", "documents": [stored] }).await;
    let mut feeder = db.sink("").await;
    assert_eq!(feeder.next_offset, Some(41));
    db.run(doc! { "update": "leat_offsets", "updates": [{ "q": {}, "u": { "$set": { "format": 2 } } }] }).await;
    assert_eq!(feeder.sink.write(&batch_at(41, ["{}"])).await.err(), Some(SinkError::Fenced));
    let outcome = feeder.sink.claim(&[Claim { partition: partition(0), start: 0, overwrite: None }]).await;
    assert!(matches!(outcome, Err(SinkError::Stop(reason)) if reason.contains("newer")));
}

/// A write that is no longer polled is a frozen process, as the server sees it.
#[tokio::test]
async fn a_frozen_owner_neither_holds_up_its_successor_nor_writes_when_it_wakes() {
    let db = Db::new().await;
    let user = db.user("readWrite").await;
    let (mut frozen, batch) = (db.sink(&user).await.sink, slow_batch());
    let mut frozen_write = frozen.write(&batch);
    drive_into_transaction(&db, &mut frozen_write).await;

    // Left to itself, the server would end the transaction after a minute.
    let takeover = async { db.sink(&user).await.sink.write(&batch).await.unwrap() };
    tokio::time::timeout(Duration::from_secs(30), takeover).await.unwrap();
    assert_eq!(frozen_write.await.err(), Some(SinkError::Fenced));
    assert_eq!(db.count("c").await, 200);
}

#[tokio::test]
async fn a_dropped_write_leaves_nothing() {
    let db = Db::new().await;
    let (mut feeder, dropped) = (db.sink("").await, slow_batch());
    drive_into_transaction(&db, &mut feeder.sink.write(&dropped)).await;
    assert_eq!(feeder.feed([r#"{"n":1}"#]).await, []);
    assert_eq!(db.documents("c").await, [doc! { "n": 1 }]);
}

/// Refusals cut the batch into several transactions, and a crash may come between any two.
#[tokio::test]
async fn a_batch_that_is_cut_off_anywhere_goes_on_from_its_stored_offsets() {
    let db = Db::new().await;
    db.run(doc! { "create": "c", "validator": { "n": { "$not": { "$mod": [7, 3] } } } }).await;
    let claims = [0, 1].map(|number| Claim { partition: partition(number), start: 0, overwrite: None });
    let (mut sink, mut seen) = (db.open("", true).await.unwrap(), Vec::new());
    let stored_offsets = async || db.documents("leat_offsets").await;
    loop {
        let claimed = sink.claim(&claims).await.unwrap().unwrap();
        let next = [0, 1].map(|number| claimed[number].next_offset);
        seen.push(next);
        if next == [30, 30] {
            assert_eq!(claimed.iter().map(|stored_offset| stored_offset.dead_letters.len()).sum::<usize>(), 9);
            break;
        }
        let entry = |n: i64| Entry {
            origin: Some(Position { topic: partition(0).topic, partition: n as i32 % 2, offset: n / 2 }),
            ..numbered([n]).remove(0).into_entry()
        };
        let batch = Batch {
            entries: (0..60).filter(|n| n / 2 >= next[*n as usize % 2]).map(entry).collect(),
            spans: [0, 1].map(|at| Span { partition: partition(at as i32), from: next[at], to: 30 }).into(),
            ..Batch::default()
        };
        let before = stored_offsets().await;
        tokio::select! {
            outcome = sink.write(&batch) => drop(outcome.unwrap()),
            () = async { while stored_offsets().await == before {} } => {}
        }
    }
    assert!(seen.len() > 2, "the batch was never cut off: {seen:?}");
    let expected: Vec<_> = (0..60).filter(|n| n % 7 != 3).map(|n| doc! { "n": n }).collect();
    assert_eq!(db.documents("c").await, expected);
}

#[tokio::test]
async fn instances_that_upsert_the_same_document_both_get_through() {
    let db = Db::new().await;
    let instance = async |number| {
        let mut sink = db.open("mode=upsert key-fields=n", true).await.unwrap();
        sink.claim(&[Claim { partition: partition(number), start: 0, overwrite: None }]).await.unwrap();
        for offset in 0..10 {
            let mut batch = batch_at(offset, numbered([offset]));
            batch.spans[0].partition.number = number;
            let written = loop {
                match sink.write(&batch).await {
                    Err(SinkError::Retry(reason)) => assert_has(&reason, "conflict"),
                    outcome => break outcome.unwrap(),
                }
            };
            assert_eq!(written.rejected, []);
        }
    };
    tokio::join!(instance(0), instance(1));
    assert_eq!(db.count("c").await, 10);
}
