//! A bad row costs its own entry and nothing else.

use leat_core::app::{Entry, StoredLetter};

use super::*;

#[tokio::test]
async fn one_row_that_breaks_a_check_is_one_dead_letter_and_can_be_replayed() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer, CONSTRAINT not_250 CHECK (id <> 250))").await;
        let mut sink = db.owner("").await;
        assert_rejected(write(&mut sink, batch_at(0, numbered(0..500))).await, &[(250, "not_250")]);
        assert_eq!(db.sql("SELECT count(*), count(DISTINCT id) FROM t").await, ["499|499"]);

        let StoredOffset { next_offset: 500, dead_letters, .. } = stored_offset(&mut sink).await else { panic!() };
        let [StoredLetter { origin, record: Some(record), reason }] = &dead_letters[..] else {
            panic!("{dead_letters:?}")
        };
        assert_eq!((origin.offset, record), (250, &Record::of(r#"{"id":250}"#)));
        assert_has(reason, "not_250");

        db.sql("DROP TABLE t; CREATE TABLE t (id integer)").await;
        assert_eq!(write(&mut sink, batch_at(500, vec![record.clone()])).await, []);
        assert_eq!(db.sql("SELECT id FROM t").await, ["250"]);
    }
}

#[tokio::test]
async fn one_bad_row_is_found_in_a_few_statements() {
    let mut db = Db::new(Postgres).await;
    db.sql(
        "CREATE TABLE t (id integer CHECK (id <> 777)); CREATE SEQUENCE attempts;
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM nextval('attempts'); RETURN NULL; END $$;
         CREATE TRIGGER note BEFORE INSERT ON t EXECUTE FUNCTION note()",
    )
    .await;
    assert_rejected(write(&mut db.sink("").await, batch(numbered(0..4096))).await, &[(777, "23514")]);
    let attempts: u32 = db.sql("SELECT last_value FROM attempts").await[0].parse().unwrap();
    assert!(attempts <= 30, "{attempts}");
}

#[tokio::test]
async fn whichever_entries_are_bad_the_others_land_whole_and_in_order() {
    let mut random = fastrand::Rng::with_seed(2);
    for mut db in Db::each().await {
        let serial = if db.server == Sqlite { "integer PRIMARY KEY" } else { "serial" };
        db.sql(&format!("CREATE TABLE t (n {serial}, id integer CHECK (id >= 0))")).await;
        let mut sink = db.sink("").await;
        for bad_percent in [0, 1, 10, 50, 100] {
            let (mut entries, mut good, mut bad) = (Vec::new(), Vec::new(), Vec::new());
            for index in 0..random.usize(80..160) {
                let mut ids: Vec<_> = (0..random.usize(1..4)).map(|_| random.u16(..).to_string()).collect();
                if random.u8(..100) < bad_percent {
                    // The database refuses the one, and the sink the other.
                    let at = random.usize(..ids.len());
                    ids[at] = random.choice(["-1", "0.5"]).unwrap().into();
                    bad.push((index, "SQLSTATE"));
                } else {
                    good.extend(ids.clone());
                }
                let messages = records(ids.iter().map(|id| format!(r#"{{"id":{id}}}"#))).into_iter().map(Message::from);
                entries.push(Entry { origin: None, original: Record::default(), messages: Ok(messages.collect()) });
            }
            assert_rejected(write(&mut sink, Batch { entries, ..Batch::default() }).await, &bad);
            assert_eq!(db.sql("SELECT id FROM t ORDER BY n; DELETE FROM t").await, good);
        }
    }
}

#[tokio::test]
async fn a_deferred_constraint_rejects_its_row_and_not_the_batch() {
    for mut db in [Db::new(Postgres).await, Db::new(Sqlite).await] {
        db.sql(
            "CREATE TABLE parent (id integer PRIMARY KEY); INSERT INTO parent VALUES (0), (1), (3);
             CREATE TABLE t (id integer REFERENCES parent DEFERRABLE INITIALLY DEFERRED)",
        )
        .await;
        let mut sink = db.owner("").await;
        assert_rejected(write(&mut sink, batch_at(0, numbered(0..4))).await, &[(2, "23503")]);
        assert_eq!(db.sql("SELECT id FROM t ORDER BY id").await, ["0", "1", "3"]);
        assert_eq!(stored_offset(&mut sink).await.dead_letters.len(), 1);
    }
}

#[tokio::test]
async fn a_trigger_can_reject_the_very_first_record_or_a_delete() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer PRIMARY KEY, name varchar(9) NOT NULL)").await;
        let refuse = match db.server {
            Postgres => "RAISE 'unlucky'",
            MariaDb | MySql => "SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'unlucky'",
            Sqlite => "SELECT RAISE(ROLLBACK, 'unlucky')",
        };
        db.trigger("on_insert", "BEFORE INSERT", "new.id = 13", refuse).await;
        let mut sink = db.sink("mode=upsert").await;
        assert_rejected(post(&mut sink, &[r#"{"id":13,"name":"a"}"#]).await, &[(0, "unlucky")]);

        db.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b')").await;
        db.trigger("on_delete", "BEFORE DELETE", "old.id = 1", refuse).await;
        assert_rejected(write(&mut sink, batch(vec![keyed("1", None)])).await, &[(0, "unlucky")]);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id").await, ["1|a", "2|b"]);
    }
}

#[tokio::test]
async fn a_trigger_that_refuses_all_it_is_shown_is_judged_by_the_next_record() {
    let mut db = Db::new(Postgres).await;
    db.sql("CREATE TABLE t (id integer, name text); CREATE TABLE known AS SELECT 1 AS id, 'one' AS name").await;
    let look_up = "SELECT name INTO STRICT new.name FROM known WHERE id = new.id";
    db.trigger("look_up", "BEFORE INSERT", "true", look_up).await;
    let mut sink = db.owner("").await;
    let outcome = sink.write(&batch_at(0, numbered([2]))).await;
    assert!(matches!(outcome, Err(SinkError::Undecided(reason)) if reason.contains("P0002")));
    assert_rejected(write(&mut sink, batch_at(0, numbered([2, 1]))).await, &[(0, "P0002")]);
    // Now the table has a row to go by.
    assert_rejected(write(&mut sink, batch_at(2, numbered([3]))).await, &[(0, "P0002")]);
    assert_eq!(db.sql("SELECT * FROM t").await, ["1|one"]);
}

#[tokio::test]
async fn a_trigger_that_refuses_every_update_makes_no_dead_letter() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer PRIMARY KEY, n integer); INSERT INTO t VALUES (1, 1), (2, 2)").await;
        db.sql("CREATE TABLE audit (what integer NOT NULL)").await;
        db.trigger("f", "BEFORE UPDATE", "true", "INSERT INTO audit VALUES (NULL)").await;
        // Inserts get through, which says nothing of updates.
        for ids in [&[1][..], &[7, 8, 1, 9, 2]] {
            let updates = records(ids.iter().map(|id| format!(r#"{{"id":{id},"n":5}}"#)));
            let outcome = db.sink("mode=upsert").await.write(&batch(updates)).await;
            assert!(matches!(outcome, Err(SinkError::Undecided(_))), "{outcome:?}");
        }
    }
}

#[tokio::test]
async fn row_security_swallows_no_update_or_delete_and_with_no_policy_makes_no_dead_letter() {
    let mut db = Db::new(Postgres).await;
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, n integer); INSERT INTO t VALUES (1, 0), (2, 0), (3, 0)").await;
    db.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY").await;
    let user = db.user().await;
    let (update, delete) = (keyed("1", Some(r#"{"n":5}"#)), keyed("1", None));
    for (policy, record) in [("", keyed("9", Some(r#"{"n":5}"#))), ("SELECT", delete.clone())] {
        if !policy.is_empty() {
            db.sql(&format!("CREATE POLICY reads ON t FOR {policy} USING (true)")).await;
        }
        let outcome = db.sink(&format!("{user} mode=upsert")).await.write(&batch(vec![record])).await;
        assert!(matches!(outcome, Err(SinkError::Undecided(_))), "{outcome:?}");
    }
    db.sql("CREATE POLICY writes ON t USING (id <> 1)").await;
    let records = vec![update, delete, keyed("2", None), keyed("4", Some(r#"{"n":5}"#))];
    let rejected = write(&mut db.sink(&format!("{user} mode=upsert")).await, batch(records)).await;
    assert_rejected(rejected, &[(0, "security"), (1, "security")]);
    assert_eq!(db.sql("SELECT * FROM t ORDER BY id").await, ["1|0", "3|0", "4|5"]);
}

#[tokio::test]
async fn of_a_batch_in_which_many_rows_are_refused_the_others_are_written_in_order_and_each_entry_whole() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer UNIQUE, n integer, CONSTRAINT not_three CHECK (id % 3 <> 0))").await;
        let mut random = fastrand::Rng::with_seed(1);
        let entries =
            Vec::from_iter((0..600).map(|_| Vec::from_iter((0..random.u8(1..3)).map(|_| random.i64(1..900)))));
        let (mut written, mut refused) = (std::collections::BTreeMap::new(), Vec::new());
        for (n, ids) in entries.iter().enumerate() {
            match ids.iter().any(|id| id % 3 == 0 || written.contains_key(id)) || ids.get(1) == ids.first() {
                true => refused.push(n),
                false => written.extend(ids.iter().map(|id| (*id, n))),
            }
        }
        let mut batch = batch(numbered(0..600));
        for ((n, ids), entry) in entries.iter().enumerate().zip(&mut batch.entries) {
            entry.messages = Ok(ids.iter().map(|id| Record::of(format!(r#"{{"id":{id},"n":{n}}}"#)).into()).collect());
        }
        let rejected = write(&mut db.sink("").await, batch).await;
        assert!(rejected.iter().map(|(entry, _)| entry).eq(&refused), "{rejected:?}");
        let rows = Vec::from_iter(written.iter().map(|(id, n)| format!("{id}|{n}")));
        assert_eq!(db.sql("SELECT id, n FROM t ORDER BY id").await, rows);
    }
}
