//! Finding, creating and widening the table.

use std::os::unix::fs::PermissionsExt;

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn the_trial_defaults_make_real_columns_in_an_empty_folder() {
    let mut db = Db::new(Sqlite).await;
    let file = db.folder.path().join("leat.db");
    db.url = format!("jdbc:sqlite:{}", file.display());
    assert_has(&db.refusal("").await, "--initialize");
    let options: String = SPEC.trial_defaults[1..].iter().map(|(name, value)| format!("{name}={value} ")).collect();
    assert_eq!(post(&mut db.sink(&options).await, &[r#"{"user":"a","amount":100}"#]).await, []);
    db.sql(&format!("ATTACH '{}' AS trial", file.display())).await;
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(db.sql("SELECT user, typeof(amount) FROM trial.t").await, ["a|integer"]);
    assert_eq!(db.sql("SELECT name FROM trial.sqlite_master").await, ["t"]);
}

#[tokio::test]
async fn initialize_makes_data_flows_table_and_never_drops_it() {
    for mut db in Db::each().await {
        for payload in ["first", r#"{"second":2}"#] {
            assert_eq!(post(&mut db.sink("initialize=true").await, &[payload]).await, []);
        }
        assert_eq!(db.sql("SELECT payload FROM t ORDER BY length(payload)").await, ["first", r#"{"second":2}"#]);
        let mut sink = db.sink("initialize=true table-name=People columns=firstName,city:address.city").await;
        assert_eq!(post(&mut sink, &[r#"{"firstName":"Soby","address":{"city":"Oslo"}}"#]).await, []);
        assert_eq!(db.sql("SELECT firstName, city FROM People").await, ["Soby|Oslo"]);
    }
}

#[tokio::test]
async fn evolve_adds_typed_columns_that_take_ordinary_later_values() {
    for mut db in Db::each().await {
        for payloads in [
            &[r#"{"n":1,"amount":100,"later":null,"mixed":1}"#, r#"{"n":2,"mixed":"x"}"#][..],
            &["plain text", r#"{"n":3,"Amount":100.5,"later":true,"tags":["a"]}"#],
            &[r#"{"n":4,"amount":9007199254740993}"#],
        ] {
            // A new sink each time: a restart must not change how the table is filled.
            assert_eq!(post(&mut db.sink("initialize=true evolve=true").await, payloads).await, []);
        }
        for (condition, expected) in [
            ("amount = 100 AND mixed = '1' AND later IS NULL", "1|"),
            ("amount = 100.5 AND later", r#"1|"#),
            ("amount - 9007199254740992 = 1", "1|"),
            ("n IS NULL", "1|plain text"),
        ] {
            assert_eq!(db.sql(&format!("SELECT count(*), max(payload) FROM t WHERE {condition}")).await, [expected]);
        }
        assert_eq!(db.sql("SELECT tags FROM t WHERE n = 3").await, [r#"["a"]"#]);
    }
}

#[tokio::test]
async fn without_evolve_the_first_batch_settles_the_columns() {
    for mut db in Db::each().await {
        let mut sink = db.owner("initialize=true columns=*").await;
        assert_rejected(write(&mut sink, batch_at(0, records(["text"]))).await, &[(0, "does not exist yet")]);
        assert_eq!(write(&mut sink, batch_at(1, records([r#"{"a":"1"}"#, r#"{"b":"2"}"#]))).await, []);
        assert_eq!(write(&mut sink, batch_at(3, records([r#"{"a":"3","c":"4"}"#]))).await, []);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY coalesce(a, '2')").await, ["1|", "|2", "3|"]);
    }
}

#[tokio::test]
async fn evolve_stops_at_the_column_limit_and_at_names_that_cannot_be_columns() {
    for mut db in Db::each().await {
        let mut sink = db.sink("initialize=true evolve=true max-columns=3").await;
        let long = format!(r#"{{"{}":"1"}}"#, "n".repeat(64));
        let payloads = [
            r#"{"a":"1"}"#,
            r#"{"b":"1","c":"1","d":"1"}"#,
            &long,
            r#"{"":"1"}"#,
            r#"{"xmin":"1"}"#,
            r#"{"e":"2","f":"3"}"#,
            r#"{"g":"1"}"#,
        ];
        assert_rejected(post(&mut sink, &payloads).await, &[1, 2, 3, 4, 6].map(|entry| (entry, "--max-columns")));
        assert_eq!(db.sql("SELECT * FROM t ORDER BY coalesce(a, '2')").await, ["1||", "|2|3"]);
    }
}

#[tokio::test]
async fn evolve_reaches_the_default_limit_in_every_database() {
    let fields: serde_json::Map<_, _> = (0..150).map(|n| (format!("f{n}"), "x".repeat(39).into())).collect();
    for mut db in Db::each().await {
        let mut sink = db.sink("initialize=true evolve=true").await;
        assert_eq!(post(&mut sink, &[&serde_json::to_string(&fields).unwrap()]).await, []);
        assert_eq!(db.sql("SELECT length(f149) FROM t").await, ["39"]);
    }
}

#[tokio::test]
async fn instances_may_race_to_create_and_widen_the_tables() {
    for mut db in Db::each().await {
        let instance = async |number: usize| {
            let mut sink = db.open("initialize=true evolve=true", true).await.unwrap();
            for round in 0..3 {
                let payload = format!(r#"{{"shared{round}":1,"own{number}x{round}":1}}"#);
                assert_eq!(post(&mut sink, &[&payload]).await, []);
            }
        };
        join_all((0..4).map(instance)).await;
        assert_eq!(db.sql("SELECT count(*), count(shared2), count(own3x1) FROM t").await, ["12|4|1"]);
    }
}

#[tokio::test]
async fn a_table_name_means_what_it_would_in_sql() {
    let mut db = Db::new(Postgres).await;
    db.sql(r#"CREATE TABLE names (id integer); CREATE TABLE "Names" (id integer); CREATE TABLE "My-Log" (id integer)"#)
        .await;
    for (id, name) in (0..).zip(["Names", "\"Names\"", "My-Log"]) {
        assert_eq!(write(&mut db.sink(&format!("table-name={name}")).await, batch(numbered([id]))).await, []);
    }
    assert_eq!(db.sql(r#"TABLE names; TABLE "Names"; TABLE "My-Log""#).await, ["0", "1", "2"]);

    for mut db in Db::servers().await {
        db.url = db.server.url();
        let mut sink = db.owner(&format!("table-name={}.t initialize=true", db.name)).await;
        assert_eq!(write(&mut sink, batch_at(0, records(["x"]))).await, []);
        assert_eq!(db.sql("SELECT payload, next_offset FROM t, leat_offsets").await, ["x|1"]);
    }
}

#[tokio::test]
async fn a_missing_table_or_column_stops_the_start_with_the_fix() {
    for mut db in Db::each().await {
        assert_has(&db.refusal("").await, "--initialize");
        assert_has(&db.refusal("initialize=true mode=upsert").await, "--key-columns");
        db.sql("CREATE TABLE t (name text)").await;
        assert_has(&db.refusal("columns=nmae").await, "did you mean name?");
        assert_eq!(post(&mut db.sink("columns=name,age evolve=true").await, &[r#"{"name":"a","age":3}"#]).await, []);
        assert_eq!(db.sql("SELECT * FROM t").await, ["a|3"]);
    }
    let mut db = Db::new(MariaDb).await;
    db.sql("CREATE TABLE t (id integer) ENGINE=MyISAM").await;
    assert_has(&db.refusal("").await, "ENGINE=InnoDB");
}

#[test]
fn options_that_contradict_each_other_are_refused_without_a_server() {
    for (name, value, fix) in [
        ("key-columns", "a", "--mode=upsert"),
        ("version-column", "a", "--mode=upsert"),
        ("initialize", "classpath:ddl.sql", "no SQL scripts"),
        ("table-name", "a.b.c", "SCHEMA.TABLE"),
    ] {
        let options: Options = [("url", "jdbc:postgresql://nowhere/db"), (name, value)].into_iter().collect();
        assert_has(&(SPEC.build)(&options).err().unwrap().to_string(), fix);
    }
}
