//! Stored offsets: each record once, whoever else thinks that it owns the partition.

use std::pin::pin;

use futures_util::FutureExt;

use super::*;

#[tokio::test]
async fn format_1_opens_and_a_later_one_stops_the_app() {
    for mut db in Db::each().await {
        let mut sink = db.open("initialize=true", true).await.unwrap();
        db.sql(
            "INSERT INTO leat_offsets (format, group_name, topic, partition_number, topic_id, next_offset)
             VALUES (1, 's.sink', 's.http', 0, 'first', 41), (1, 'S.SINK', 's.http', 0, 'first', 0)",
        )
        .await;
        assert_eq!(stored_offset(&mut sink).await.next_offset, 41);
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
        let has_rows = match db.server {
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
        let (lock, unlock) = match db.server {
            Postgres => ("BEGIN; LOCK TABLE t", "COMMIT"),
            MariaDb | MySql => ("LOCK TABLES t WRITE", "UNLOCK TABLES"),
            Sqlite => ("BEGIN IMMEDIATE", "COMMIT"),
        };
        let timeout = Duration::from_millis(300);
        db.sql(lock).await;
        assert!(tokio::time::timeout(timeout, sink.write(&batch_at(0, numbered([-1])))).await.is_err());
        let batch = batch_at(0, numbered([1]));
        let mut waiting = pin!(sink.write(&batch));
        assert!(tokio::time::timeout(timeout, &mut waiting).await.is_err());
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
