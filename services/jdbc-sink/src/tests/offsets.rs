//! Stored offsets: each record once, whoever else thinks that it owns the partition.

use std::pin::pin;

use futures_util::FutureExt;

use leat_core::app::Overwrite;

use super::*;

#[tokio::test]
async fn a_batch_that_was_committed_is_fenced_when_it_comes_again() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer)").await;
        let (mut former, mut successor) = (db.owner("").await, db.owner("").await);
        for (from, to) in [(0, 1000), (1000, 1001)] {
            let batch = batch_at(from, numbered(from..to));
            former.write(&batch).await.unwrap();
            assert_eq!(former.write(&batch).await.err(), Some(SinkError::Fenced));
            assert_eq!(successor.write(&batch).await.err(), Some(SinkError::Fenced));
        }
        assert_eq!(standing(&mut successor).await.next_offset, 1001);
        assert_eq!(db.sql("SELECT count(*) FROM t").await, ["1001"]);
    }
}

#[tokio::test]
async fn a_fenced_batch_leaves_no_dead_letter_and_moves_no_other_partition() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer UNIQUE); INSERT INTO t VALUES (0)").await;
        let mut sink = db.open("", true).await.unwrap();
        let claims = [0, 1].map(|number| Claim { partition: partition(number), start: 5, overwrite: None });
        sink.claim(&claims).await.unwrap();
        let remade = Partition { topic_id: "second".into(), ..partition(1) };
        for (partition, from) in [(partition(1), 4), (remade, 5), (partition(2), 5)] {
            let mut batch = batch_at(5, numbered(0..3));
            batch.spans.push(Span { partition, from, to: 9 });
            assert_eq!(sink.write(&batch).await.err(), Some(SinkError::Fenced));
        }
        let untouched = Standing { topic_id: "first".into(), next_offset: 5, ..Standing::default() };
        assert_eq!(sink.claim(&claims).await.unwrap().unwrap(), [untouched.clone(), untouched]);
        assert_eq!(db.sql("SELECT count(*) FROM t").await, ["1"]);
    }
}

#[tokio::test]
async fn the_stored_offset_rules_until_it_is_reset() {
    for db in Db::each().await {
        let mut sink = db.owner("initialize=true").await;
        let only_offsets =
            |from, to| Batch { entries: vec![], spans: vec![Span { partition: partition(0), from, to }] };
        sink.write(&batch_at(0, vec![Record::default(); 3])).await.unwrap();
        sink.write(&only_offsets(3, 3)).await.unwrap();
        sink.write(&only_offsets(3, 7)).await.unwrap();
        let mut claim = async |topic_id: &str, start, is_reset| {
            let partition = Partition { topic_id: topic_id.into(), ..partition(0) };
            let expected = sink.stored(std::slice::from_ref(&partition)).await.unwrap().remove(0).unwrap();
            let overwrite = Some(Overwrite { expected, version: start + 1 }).filter(|_| is_reset);
            let standing = sink.claim(&[Claim { partition, start, overwrite }]).await.unwrap().unwrap().remove(0);
            (standing.topic_id, standing.next_offset, standing.dead_letters.len())
        };
        assert_eq!(claim("second", 99, false).await, ("first".into(), 7, 3));
        assert_eq!(claim("first", 1, true).await, ("first".into(), 1, 1));
        assert_eq!(claim("second", 0, true).await, ("second".into(), 0, 0));
    }
}

#[tokio::test]
async fn an_overwrite_applies_once_and_shuts_out_former_owners() {
    for db in Db::each().await {
        let (mut former, mut successor) = (db.owner("initialize=true").await, db.owner("initialize=true").await);
        let claim = |start, expected: &Standing, version| {
            [Claim {
                partition: partition(0),
                start,
                overwrite: Some(Overwrite { expected: expected.clone(), version }),
            }]
        };
        let span = |from, to| Batch { entries: vec![], spans: vec![Span { partition: partition(0), from, to }] };
        successor.write(&span(0, 9)).await.unwrap();
        let before = standing(&mut former).await;
        successor.claim(&claim(0, &before, 1)).await.unwrap();
        successor.write(&span(0, 9)).await.unwrap();

        // The offset is again what the former owner has read, and still neither its write nor its reset takes effect.
        assert_eq!(former.write(&span(9, 12)).await.err(), Some(SinkError::Fenced));
        assert_eq!(former.claim(&claim(0, &before, 2)).await.err(), Some(SinkError::Fenced));
        let stored = successor.stored(&[partition(0), partition(1)]).await.unwrap();
        assert_eq!(stored, [Some(Standing { version: 1, ..before }), None]);
    }
}

#[tokio::test]
async fn format_1_opens_and_a_later_one_stops_the_app() {
    for mut db in Db::each().await {
        let mut sink = db.open("initialize=true", true).await.unwrap();
        db.sql(
            "INSERT INTO leat_offsets (format, group_name, topic, partition_number, topic_id, next_offset)
             VALUES (1, 's.jdbc', 's.http', 0, 'first', 41), (1, 'S.JDBC', 's.http', 0, 'first', 0)",
        )
        .await;
        assert_eq!(standing(&mut sink).await.next_offset, 41);
        db.sql("UPDATE leat_offsets SET format = 3").await;
        assert_eq!(sink.write(&batch_at(41, numbered(0..1))).await.err(), Some(SinkError::Fenced));
        let outcome = sink.claim(&[Claim { partition: partition(0), start: 0, overwrite: None }]).await;
        assert!(matches!(outcome, Err(SinkError::Stop(reason)) if reason.contains("format 3")));
    }
}

#[tokio::test]
async fn a_user_who_may_not_keep_offsets_is_told_what_to_run() {
    for mut db in Db::servers().await {
        db.sql("CREATE TABLE t (id integer)").await;
        let user = db.user().await;
        let mut at_least_once = db.sink(&user).await;
        assert_eq!(write(&mut at_least_once, batch(numbered(0..1))).await, []);
        assert_eq!(at_least_once.claim(&[]).await, Ok(None));

        let refusal = db.refusal(&user).await;
        assert_has(&refusal, "--guarantee=at-least-once");
        for statement in refusal.replace("USER_NAME;", &db.name).lines().skip(1) {
            db.refusal(&user).await;
            db.sql(statement).await;
        }
        let mut sink = db.owner(&user).await;
        assert_rejected(write(&mut sink, batch_at(0, records([r#"{"id":1}"#, "bad"]))).await, &[(1, "JSON")]);
    }
}

/// A write that is no longer polled is a frozen process, as the database sees it.
#[tokio::test]
async fn a_frozen_owner_neither_holds_up_its_successor_nor_writes_when_it_wakes() {
    for mut db in Db::servers().await {
        db.sql("CREATE TABLE t (id integer PRIMARY KEY)").await;
        let (mut frozen, batch) = (db.owner("").await, batch_at(0, numbered(0..20_000)));
        let mut frozen_write = frozen.write(&batch);
        let has_rows = match db.product {
            Postgres => {
                "SELECT least(count(*), 1) FROM pg_stat_progress_copy WHERE relid = 't'::regclass AND tuples_processed > 0"
            }
            _ => "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; SELECT least(count(*), 1) FROM t",
        };
        while db.sql(has_rows).await != ["1"] {
            assert!((&mut frozen_write).now_or_never().is_none());
            // The server needs this moment for what it was sent, or the write would end before it is seen.
            tokio::time::sleep(Duration::from_millis(20)).await;
        }

        let takeover = async { write(&mut db.owner("").await, batch_at(0, numbered(0..20_000))).await };
        assert_eq!(tokio::time::timeout(Duration::from_secs(20), takeover).await.unwrap(), []);
        retry_reason(frozen_write.await);
        assert_eq!(frozen.write(&batch).await.err(), Some(SinkError::Fenced));
        assert_eq!(db.sql("SELECT count(*) FROM t").await, ["20000"]);
    }
}

#[tokio::test]
async fn a_locked_table_is_waited_for_and_a_dropped_write_leaves_nothing() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer)").await;
        let mut sink = db.owner("").await;
        let (lock, unlock) = match db.product {
            Postgres => ("BEGIN; LOCK TABLE t", "COMMIT"),
            MySql => ("LOCK TABLES t WRITE", "UNLOCK TABLES"),
            Sqlite => ("BEGIN IMMEDIATE", "COMMIT"),
        };
        let patience = Duration::from_millis(300);
        db.sql(lock).await;
        assert!(tokio::time::timeout(patience, sink.write(&batch_at(0, numbered([-1])))).await.is_err());
        let batch = batch_at(0, numbered([1]));
        let mut waiting = pin!(sink.write(&batch));
        assert!(tokio::time::timeout(patience, &mut waiting).await.is_err());
        db.sql(unlock).await;
        waiting.await.unwrap();
        assert_eq!(db.sql("SELECT id FROM t").await, ["1"]);
    }
}

#[tokio::test]
async fn two_sinks_share_one_pooled_session_and_leave_nothing_in_it() {
    let mut db = Db::new(Postgres).await;
    db.url = format!("{}?currentSchema={}", env("PGBOUNCER_URL"), db.name);
    db.sql("CREATE TABLE t (id integer CHECK (id % 100 <> 99))").await;
    let instance = async |number| {
        let mut sink = db.open("", true).await.unwrap();
        sink.claim(&[Claim { partition: partition(number), start: 0, overwrite: None }]).await.unwrap();
        for (from, to) in [(0, 1), (1, 99), (99, 500), (500, 501)] {
            let mut batch = batch_at(from, numbered(from..to));
            batch.spans[0].partition.number = number;
            batch.entries.iter_mut().for_each(|entry| entry.origin.as_mut().unwrap().partition = number);
            sink.write(&batch).await.unwrap();
        }
    };
    tokio::join!(instance(0), instance(1));
    assert_eq!(db.sql("SELECT count(*) FROM t; SELECT count(*) FROM leat_dead_letters").await, ["992", "10"]);

    db.admin = Database::connect(&Address::from_option(&env("PGBOUNCER_URL")).unwrap(), false).await.unwrap();
    // Since 1.21 the pooler may keep prepared statements of its own.
    let left = "SELECT count(*) FROM pg_prepared_statements WHERE name NOT LIKE 'PGBOUNCER%';
                SELECT count(*) FROM pg_settings
                WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding');
                SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()";
    assert_eq!(db.sql(left).await, ["0", "0", "0"]);
}
