//! The table changes under a sink that is at work.

use super::*;

#[tokio::test]
async fn a_column_that_has_just_been_narrowed_rounds_nothing() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (v numeric(9,3))").await;
        let mut sink = db.owner("").await;
        // PostgreSQL takes the second batch by COPY.
        for (from, count) in [(0, 1), (2, 200)] {
            let change = |new: &str| match db.server {
                Postgres => format!("ALTER TABLE t ALTER v TYPE {new}"),
                MariaDb | MySql => format!("ALTER TABLE t MODIFY v {new}"),
                Sqlite => format!("DROP TABLE t; CREATE TABLE t (v {new})"),
            };
            let (widen, narrow) = (change("numeric(9,3)"), change("integer"));
            db.sql(&widen).await;
            assert_eq!(write(&mut sink, batch_at(from, [r#"{"v":1.125}"#])).await, []);
            db.sql(&format!("DELETE FROM t; {narrow}")).await;
            let rejected = write(&mut sink, batch_at(from + 1, vec![r#"{"v":1.125}"#; count])).await;
            assert_rejected(rejected, &Vec::from_iter((0..count).map(|entry| (entry, "not a whole number"))));
            assert_eq!(db.sql("SELECT count(*) FROM t").await, ["0"]);
        }
    }
}

#[tokio::test]
async fn a_column_that_has_just_been_added_gets_a_field_that_was_left_out() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer)").await;
        let mut sink = db.sink("").await;
        assert_eq!(post(&mut sink, &[r#"{"id":1,"note":"a"}"#]).await, []);
        db.sql("ALTER TABLE t ADD COLUMN note text").await;
        assert_eq!(post(&mut sink, &[r#"{"id":2,"note":"b"}"#]).await, []);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id").await, ["1|", "2|b"]);
    }
}

#[tokio::test]
async fn a_table_that_has_just_been_fixed_takes_the_record() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer)").await;
        let mut sink = db.sink("").await;
        assert_rejected(post(&mut sink, &[r#"{"id":"x"}"#]).await, &[(0, "column id")]);
        db.sql("DROP TABLE t; CREATE TABLE t (id text)").await;
        assert_eq!(post(&mut sink, &[r#"{"id":"x"}"#]).await, []);
        assert_eq!(db.sql("SELECT * FROM t").await, ["x"]);
    }
}
