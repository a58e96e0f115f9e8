//! Upserts, deletes, versions and ids.

use super::*;

#[tokio::test]
async fn the_last_record_of_a_key_wins_within_a_batch() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (k numeric(5,1) PRIMARY KEY, v text, kept varchar(9) DEFAULT 'new')").await;
        let payloads = [r#"{"k":1,"v":"a","kept":"old"}"#, r#"{"k":1,"v":"b"}"#, r#"{"k":1.0,"v":"c"}"#, r#"{"k":2}"#];
        assert_eq!(post(&mut db.sink("mode=upsert").await, &payloads).await, []);
        assert_eq!(db.sql("SELECT v, kept FROM t ORDER BY k").await, ["c|old", "|new"]);
    }
}

#[tokio::test]
async fn a_tombstone_finds_its_row_by_a_json_key_or_an_expression() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (shop_id integer, item varchar(9), n integer, PRIMARY KEY (shop_id, item))").await;
        db.sql("INSERT INTO t VALUES (1, 'a', 0), (1, 'b', 0), (2, 'a', 0), (7, 'a', 0)").await;
        let keys = [r#"{"shopId":1,"item":"a"}"#, r#"{"item":"b","shopId":2}"#, r#"{"shopId":2}"#, "2"];
        let rejected = write(&mut db.sink("mode=upsert").await, batch(keys.map(|key| keyed(key, None)).into())).await;
        assert_rejected(rejected, &[(2, "key column item"), (3, "key column shop_id")]);
        let mut sink = db.sink("mode=upsert columns=shop_id:7,item:#key,n:payload.n").await;
        assert_eq!(write(&mut sink, batch(vec![keyed("a", None), keyed("z", Some(r#"{"n":5}"#))])).await, []);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY 1, 2").await, ["1|b|0", "2|a|0", "7|z|5"]);
    }
}

#[tokio::test]
async fn a_key_that_is_a_list_fills_the_key_columns_in_their_order() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (n integer, item varchar(9), shop integer, PRIMARY KEY (shop, item))").await;
        let keys = [r#"[1,"a, b"]"#, r#"[2,"c"]"#, "[3]", r#"[4,"d",5]"#];
        let records = keys.map(|key| keyed(key, Some(r#"{"n":7}"#))).into_iter().chain([keyed(keys[1], None)]);
        let rejected = write(&mut db.sink("mode=upsert").await, batch(records.collect())).await;
        assert_rejected(rejected, &[(2, "a list of 1"), (3, "a list of 3")]);
        assert_eq!(db.sql("SELECT * FROM t").await, ["7|a, b|1"]);
    }
}

#[tokio::test]
async fn an_upsert_never_overwrites_the_row_of_another_key() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer PRIMARY KEY, email varchar(9) UNIQUE, name text)").await;
        db.sql("INSERT INTO t VALUES (2, 'e', 'two'), (3, 'f', 'three')").await;
        let payloads = [
            r#"{"id":44,"email":"e","name":"x"}"#,
            r#"{"id":3,"email":"e","name":"x"}"#,
            r#"{"id":3,"email":"f","name":"3"}"#,
        ];
        let rejected = post(&mut db.sink("mode=upsert key-columns=id").await, &payloads).await;
        assert_rejected(rejected, &[(0, "SQLSTATE 23"), (1, "SQLSTATE 23")]);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id").await, ["2|e|two", "3|f|3"]);
    }
}

#[tokio::test]
async fn a_key_without_a_unique_index_stops_the_start_with_the_ddl_that_fixes_it() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (a integer, b integer, c varchar(50), UNIQUE (a, b))").await;
        assert_has(&db.refusal("mode=upsert").await, "no primary key");
        for options in ["mode=upsert key-columns=a", "id-column=c", "id-column=missing", "id-column=missing"] {
            let refusal = db.refusal(options).await;
            db.sql(refusal.split_once("un: ").unwrap().1).await;
        }
        for options in ["mode=upsert key-columns=a", "mode=upsert key-columns=B,a", "id-column=c", "id-column=missing"]
        {
            db.sink(options).await;
        }
    }
}

#[tokio::test]
async fn an_older_version_leaves_a_newer_row_alone() {
    let instants = ["\"2025-01-01T10:00:00+02:00\"", "\"2025-01-01T09:00:00Z\"", "\"2025-01-01T09:00:00.5Z\""];
    for [low, middle, high] in [["9", "10", "100"], instants] {
        for mut db in Db::each().await {
            let options = "initialize=true columns=* mode=upsert key-columns=k version-column=version";
            let mut sink = db.sink(options).await;
            let payload = |(version, v): (&str, &str)| format!(r#"{{"k":"a","version":{version},"v":"{v}"}}"#);
            for (versions, expected) in [
                (vec![(middle, "first"), (low, "stale")], "first"),
                (vec![(middle, "same")], "same"),
                (vec![(high, "newest"), (middle, "stale")], "newest"),
            ] {
                assert_eq!(write(&mut sink, batch(records(versions.into_iter().map(payload)))).await, []);
                assert_eq!(db.sql("SELECT v FROM t").await, [expected]);
            }
            assert_rejected(post(&mut sink, &[r#"{"k":"a","v":"x"}"#]).await, &[(0, "version column")]);
        }
    }
}

#[tokio::test]
async fn the_first_record_with_an_id_wins() {
    for mut db in Db::each().await {
        let mut sink = db.sink("initialize=true id-column=event_id").await;
        let first = vec![with_id("a", "1"), with_id("a", "2"), with_id("A", "3"), Record::of("4")];
        assert_rejected(write(&mut sink, batch(first)).await, &[(3, "leat_id")]);
        assert_eq!(write(&mut sink, batch(vec![with_id("A", "5"), with_id("b", "6")])).await, []);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY payload").await, ["1|a", "3|A", "6|b"]);
    }
}

#[tokio::test]
async fn a_repeated_id_is_skipped_but_a_clash_on_another_index_is_rejected() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (n integer PRIMARY KEY, event_id varchar(9) UNIQUE)").await;
        let records = vec![with_id("a", r#"{"n":1}"#), with_id("a", r#"{"n":1}"#), with_id("A", r#"{"n":1}"#)];
        assert_rejected(write(&mut db.sink("id-column=event_id").await, batch(records)).await, &[(2, "SQLSTATE 23")]);
        assert_eq!(db.sql("SELECT * FROM t").await, ["1|a"]);
    }
}

#[tokio::test]
async fn an_upsert_may_leave_out_what_its_row_has_already() {
    for mut db in Db::each().await {
        db.sql(
            "CREATE TABLE t (id integer PRIMARY KEY, who varchar(9) NOT NULL, status varchar(9), address text, n integer,
             CHECK (status <> 'shipped' OR address IS NOT NULL))",
        )
        .await;
        let mut sink = db.sink("mode=upsert version-column=n").await;
        let whole = |id| format!(r#"{{"id":{id},"who":"a","status":"new","address":"x","n":1}}"#);
        let part = |id, status, n| format!(r#"{{"id":{id},"status":"{status}","n":{n}}}"#);
        for id in [1, 3] {
            let payloads = [whole(id), part(id, "shipped", 3), part(id, "stale", 2), part(id + 1, "shipped", 1)];
            assert_rejected(write(&mut sink, batch(records(payloads))).await, &[(3, "")]);
        }
        // This one has every column that a new row needs, but not what the check looks at.
        assert_eq!(post(&mut sink, &[r#"{"id":3,"who":"b","status":"shipped","n":4}"#]).await, []);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id").await, ["1|a|shipped|x|3", "3|b|shipped|x|4"]);
    }
}

#[tokio::test]
async fn an_upsert_leaves_a_column_whose_expression_finds_no_field_and_clears_it_for_a_null() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer PRIMARY KEY, city text, zip text)").await;
        let mut sink = db.sink("mode=upsert columns=id,city:payload.town?.trim(),zip:payload.to?.zip").await;
        let whole = |id| format!(r#"{{"id":{id},"town":"Oslo","to":{{"zip":"1"}}}}"#);
        let payloads = [&whole(1), &whole(2), r#"{"id":1,"to":{}}"#, r#"{"id":2,"town":null,"to":{"zip":null}}"#];
        assert_eq!(post(&mut sink, &payloads).await, []);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id").await, ["1|Oslo|1", "2||"]);
    }
}

#[tokio::test]
async fn many_upserts_of_a_part_take_one_attempt() {
    let mut db = Db::new(Postgres).await;
    db.sql("CREATE TABLE t (id integer PRIMARY KEY, who text NOT NULL, n integer)").await;
    db.sql("INSERT INTO t SELECT generate_series(0, 499), 'a'").await;
    let mut sink = db.sink("mode=upsert").await;
    for n in [1, 2] {
        assert_eq!(write(&mut sink, batch(records((0..500).map(|id| format!(r#"{{"id":{id},"n":{n}}}"#))))).await, []);
    }
    // Each savepoint would have a transaction id of its own.
    assert_eq!(db.sql("SELECT sum(n), count(DISTINCT xmin::text) FROM t").await, ["1000|1"]);
}

#[tokio::test]
async fn keys_that_differ_in_a_space_or_in_case_get_a_row_each_in_a_new_table() {
    for mut db in Db::each().await {
        let mut sink = db.sink("initialize=true columns=* mode=upsert key-columns=k").await;
        assert_eq!(post(&mut sink, &[r#"{"k":"A1"}"#, r#"{"k":"A1 "}"#, r#"{"k":"a1"}"#, r#"{"k":"á1"}"#]).await, []);
        assert_eq!(write(&mut sink, batch(vec![keyed("a1", None), keyed("á1 ", None)])).await, []);
        assert_eq!(db.sql("SELECT k FROM t ORDER BY length(k), k").await.len(), 3);
    }
}

#[tokio::test]
async fn an_identity_column_takes_the_records_value() {
    let mut db = Db::new(Postgres).await;
    db.sql("CREATE TABLE t (id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, email text UNIQUE, n integer)").await;
    assert_eq!(post(&mut db.sink("").await, &[r#"{"id":77}"#, r#"{"n":0}"#]).await, []);
    assert_eq!(write(&mut db.sink("").await, batch(numbered(100..300))).await, []);
    assert_eq!(post(&mut db.sink("mode=upsert").await, &[r#"{"id":77,"email":"e"}"#, r#"{"id":78}"#]).await, []);

    let payloads = [r#"{"id":77,"email":"e","n":1}"#, r#"{"id":79,"email":"e","n":2}"#];
    assert_rejected(post(&mut db.sink("mode=upsert key-columns=email").await, &payloads).await, &[(1, "add -id")]);
    assert_eq!(db.sql("SELECT * FROM t WHERE id < 101 ORDER BY id").await, ["1||0", "77|e|1", "78||", "100||"]);
}

#[tokio::test]
async fn a_repeat_of_an_earlier_record_does_not_put_its_row_back() {
    for mut db in Db::each().await {
        let mut sink = db.owner("initialize=true columns=* mode=upsert key-columns=k id-column=event").await;
        let long = "x".repeat(300);
        let [paid, sent] =
            [(&*long, "paid"), ("b", "sent")].map(|(id, v)| with_id(id, &format!(r#"{{"k":"1","v":"{v}"}}"#)));
        let first = || batch_at(0, [paid.clone(), sent.clone(), paid.clone()]);
        assert_eq!(write(&mut sink, first()).await, []);
        assert_eq!(write(&mut sink, batch_at(3, [paid.clone()])).await, []);
        assert_eq!(db.sql("SELECT v, event FROM t").await, ["sent|b"]);

        // The same offsets again, as after a reset.
        db.sql("DELETE FROM t; UPDATE leat_offsets SET next_offset = 0").await;
        assert_eq!(write(&mut sink, first()).await, []);
        assert_eq!(db.sql("SELECT v, event FROM t").await, ["sent|b"]);
    }
}

#[tokio::test]
async fn the_id_of_a_rejected_upsert_is_free_for_its_replay() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (k integer PRIMARY KEY, n integer CHECK (n > 0), event text)").await;
        let mut sink = db.sink("mode=upsert id-column=event").await;
        let records = vec![with_id("a", r#"{"k":1,"n":0}"#), with_id("b", r#"{"k":2,"n":2}"#)];
        assert_rejected(write(&mut sink, batch(records)).await, &[(0, "SQLSTATE")]);
        assert_eq!(write(&mut sink, batch(vec![with_id("a", r#"{"k":1,"n":1}"#)])).await, []);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY k").await, ["1|1|a", "2|2|b"]);
    }
}

#[tokio::test]
async fn a_condition_deletes_by_the_key_alone_unless_its_version_is_outdated() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (k integer PRIMARY KEY, n integer NOT NULL, v integer)").await;
        db.sql("INSERT INTO t VALUES (1, 0, 5), (2, 0, 5), (3, 0, 5), (4, 0, 5)").await;
        let payloads = [
            r#"{"k":1,"gone":true,"n":"no number"}"#,
            r#"{"k":2,"gone":true,"v":4}"#,
            r#"{"k":3,"gone":true,"v":5}"#,
            r#"{"k":4,"n":1,"v":6}"#,
            r#"{"k":4,"gone":"yes"}"#,
            r#"{"gone":true}"#,
        ];
        let rejected =
            post(&mut db.sink("mode=upsert version-column=v delete-when=payload.gone").await, &payloads).await;
        assert_rejected(rejected, &[(4, "not true or false"), (5, "key column k")]);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY k").await, ["2|0|5", "4|1|6"]);
    }
}
