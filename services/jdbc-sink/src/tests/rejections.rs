//! A bad row costs its own entry and nothing else.

use leat_core::{DeadLetter, Rejection};

use super::*;

#[tokio::test]
async fn one_row_that_breaks_a_check_is_one_dead_letter_and_can_be_replayed() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer, CONSTRAINT not_250 CHECK (id <> 250))").await;
        let mut sink = db.owner("").await;
        assert_rejected(write(&mut sink, batch_at(0, numbered(0..500))).await, &[(250, "SQLSTATE 23")]);
        assert_eq!(db.sql("SELECT count(*), count(DISTINCT id) FROM t").await, ["499|499"]);

        let Standing { next_offset: 500, dead_letters, .. } = standing(&mut sink).await else { panic!() };
        let [DeadLetter { origin, record, reason }] = &dead_letters[..] else { panic!("{dead_letters:?}") };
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
        let serial = if db.product == Sqlite { "integer PRIMARY KEY" } else { "serial" };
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
                    bad.push((index, "SQLSTATE 2"));
                } else {
                    good.extend(ids.clone());
                }
                let messages = records(ids.iter().map(|id| format!(r#"{{"id":{id}}}"#))).into_iter().map(Message::from);
                entries.push(Entry { origin: None, original: Record::default(), messages: Ok(messages.collect()) });
            }
            assert_rejected(write(&mut sink, Batch { entries, spans: Vec::new() }).await, &bad);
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
        assert_eq!(standing(&mut sink).await.dead_letters.len(), 1);
    }
}

#[tokio::test]
async fn a_trigger_can_reject_a_row() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer)").await;
        db.sql(match db.product {
            Postgres => {
                "CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'unlucky'; END $$;
                 CREATE TRIGGER veto BEFORE INSERT ON t FOR EACH ROW WHEN (new.id = 2) EXECUTE FUNCTION veto()"
            }
            MySql => {
                "CREATE TRIGGER veto BEFORE INSERT ON t FOR EACH ROW
                 IF new.id = 2 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'unlucky'; END IF"
            }
            Sqlite => {
                "CREATE TRIGGER veto BEFORE INSERT ON t WHEN new.id = 2 BEGIN SELECT RAISE(ROLLBACK, 'unlucky'); END"
            }
        })
        .await;
        let mut sink = db.owner("").await;
        assert_rejected(write(&mut sink, batch_at(0, numbered(0..4))).await, &[(2, "unlucky")]);
        assert_eq!(db.sql("SELECT id FROM t ORDER BY id").await, ["0", "1", "3"]);
        assert_eq!(standing(&mut sink).await.next_offset, 4);
    }
}

#[tokio::test]
async fn entries_that_came_rejected_are_stored_until_they_are_forgotten() {
    for mut db in Db::each().await {
        let mut sink = db.owner("initialize=true").await;
        let mut batch = batch_at(0, vec![Record::of(vec![0xff; 1 << 20]), Record::of("a"), Record::default()]);
        let rejection = Rejection::new("it's\0bad");
        batch.entries[0].messages = Err(rejection.clone());
        let (letter, span) = (batch.entries[0].dead_letter(&rejection).unwrap(), batch.spans[0].clone());
        assert_rejected(write(&mut sink, batch).await, &[(2, "tombstone")]);
        assert!(standing(&mut sink).await.dead_letters[0] == letter);

        for (to, left) in [(2, vec![2]), (3, vec![])] {
            sink.forget_dead_letters(&[Span { to, ..span.clone() }]).await.unwrap();
            let offsets: Vec<_> = standing(&mut sink).await.dead_letters.iter().map(|l| l.origin.offset).collect();
            assert_eq!(offsets, left);
        }
        assert_eq!(db.sql("SELECT * FROM t").await, ["a"]);
    }
}

#[tokio::test]
async fn a_table_that_has_just_been_mended_takes_the_record() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer)").await;
        let mut sink = db.sink("").await;
        assert_rejected(post(&mut sink, &[r#"{"id":"x"}"#]).await, &[(0, "column id")]);
        db.sql("DROP TABLE t; CREATE TABLE t (id text)").await;
        assert_eq!(post(&mut sink, &[r#"{"id":"x"}"#]).await, []);
        db.sql("ALTER TABLE t ADD COLUMN note text").await;
        assert_eq!(post(&mut sink, &[r#"{"id":"y","note":"n"}"#]).await, []);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id").await, ["x|", "y|n"]);
    }
}
