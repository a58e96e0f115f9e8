//! Which value goes into which column.

use leat_core::Header;

use super::*;

#[tokio::test]
async fn plain_json_lands_in_an_existing_table_by_name() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer, user_name text)").await;
        let payloads = [
            r#"{"id":1,"user_name":"x"}"#,
            "\u{feff} {\"userName\" : \"y\", \"ID\":2, \"extra\":[1]}\r\n",
            r#"{"user-name":"z","\u0069d":"3"}"#,
        ];
        assert_eq!(post(&mut db.sink("").await, &payloads).await, []);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id").await, ["1|x", "2|y", "3|z"]);
    }
}

#[tokio::test]
async fn a_payload_column_gets_the_whole_payload_unless_columns_is_a_star() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer, payload text)").await;
        assert_eq!(post(&mut db.sink("").await, &[r#"{"id":1}"#, "plain", ""]).await, []);
        assert_eq!(post(&mut db.sink("columns=*").await, &[r#"{"id":2}"#]).await, []);
        let rows = db.sql("SELECT * FROM t ORDER BY coalesce(id, 0), length(payload)").await;
        assert_eq!(rows, ["|", "|plain", r#"|{"id":1}"#, "2|"]);
    }
}

#[tokio::test]
async fn columns_take_fields_paths_headers_and_expressions() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (name text, city text, who text, short text, n numeric(30), again text, rest text)")
            .await;
        let columns =
            r"name,city:address.city,who:headers[user],short:payload.name.substring(0\,2),n:payload.n,again:name";
        let mut sink = db.sink(&format!("columns={columns}")).await;
        let mut records =
            records([r#"{"name":"Janne","address":{"city":"Oslo"},"n":9007199254740993,"rest":1}"#, r#"{"name":"J"}"#]);
        records[0].headers = [Header::new("user", b"glenn")].into_iter().collect();
        assert_rejected(write(&mut sink, batch(records)).await, &[(1, "column ")]);
        assert_eq!(db.sql("SELECT * FROM t").await, ["Janne|Oslo|glenn|Ja|9007199254740993|Janne|"]);
    }
}

#[tokio::test]
async fn a_star_fills_the_columns_that_are_not_named() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer, source text, twice integer GENERATED ALWAYS AS (id * 2) STORED)").await;
        let mut sink = db.sink("columns=*,source:'web'").await;
        let payloads = [r#"{"id":4,"source":"forged"}"#, r#"{"id":5,"twice":1}"#];
        assert_rejected(post(&mut sink, &payloads).await, &[(1, "add -twice")]);
        assert_eq!(post(&mut db.sink("columns=*,-twice").await, &payloads[1..]).await, []);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id").await, ["4|web|8", "5||10"]);
    }
}

#[tokio::test]
async fn a_field_with_a_minus_is_left_out_and_gets_no_column() {
    for mut db in Db::each().await {
        let mut sink = db.sink("initialize=true evolve=true unknown-fields=reject columns=*,-apiToken").await;
        assert_eq!(post(&mut sink, &[r#"{"a":"1","apiToken":"t"}"#]).await, []);
        assert_eq!(post(&mut sink, &[r#"{"a":"2","API_TOKEN":"t"}"#]).await, []);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY a").await, ["1", "2"]);
        db.sql("ALTER TABLE t ADD COLUMN api_token text").await;
        assert_eq!(post(&mut sink, &[r#"{"a":"3","api_token":"t"}"#]).await, []);
        assert_eq!(db.sql("SELECT count(*), count(api_token) FROM t").await, ["3|0"]);
    }
}

#[tokio::test]
async fn fields_that_have_no_column_are_counted() {
    let mut db = Db::new(Sqlite).await;
    db.sql("CREATE TABLE t (id integer CHECK (id > 0))").await;
    let mut sink = leat_conformance::build(&SPEC, &format!("url={} table-name=t", db.url)).unwrap();
    let host = std::net::Ipv4Addr::LOCALHOST.into();
    sink.open(&leat_core::app::OpenContext { label: db.name.clone(), host, stores_offsets: false }).await.unwrap();
    assert_rejected(post(&mut sink, &[r#"{"id":1,"a":1,"b":2,"c":null}"#, r#"{"id":0,"a":1}"#]).await, &[(1, "")]);
    assert_eq!(crate::metrics::ignored_fields(&db.name).unwrap().get(), 2);
}

#[tokio::test]
async fn a_payload_that_fits_no_column_or_several_is_rejected() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer, a_b text, ab text)").await;
        let payloads =
            [r#"{"ab":"1","a_b":"2"}"#, r#"{"A-B":"1"}"#, r#"{"id":1,"Id":2}"#, r#"{"x":1}"#, "[1]", "{\"id\":"];
        let expected =
            [(1, "several columns"), (2, "two fields"), (3, "no field"), (4, "not a JSON object"), (5, "EOF")];
        assert_rejected(post(&mut db.sink("").await, &payloads).await, &expected);
        let mut strict = db.sink("unknown-fields=reject").await;
        assert_rejected(post(&mut strict, &[r#"{"id":1,"x":1}"#]).await, &[(0, "no column for the field \"x\"")]);
        assert_eq!(db.sql("SELECT * FROM t").await, ["|2|1"]);
    }
}

#[tokio::test]
async fn defaults_apply_row_by_row_and_an_explicit_null_is_rejected() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer, at timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP, n integer DEFAULT 7)")
            .await;
        let payload = |id| match id {
            150 => r#"{"id":150,"at":null}"#.to_owned(),
            _ if id % 2 == 0 => format!(r#"{{"id":{id},"at":"2001-01-01T00:00:00Z","n":null}}"#),
            _ => format!(r#"{{"id":{id}}}"#),
        };
        for options in ["", "columns=id,at,n"] {
            let rejected = write(&mut db.sink(options).await, batch(records((0..300).map(payload)))).await;
            assert_rejected(rejected, &[(150, "23502")]);
        }
        assert_eq!(db.sql("SELECT count(*), count(n) FROM t WHERE at < '2002-01-01'").await, ["298|0"]);
        assert_eq!(db.sql("SELECT count(*), sum(n) FROM t WHERE at > '2002-01-01'").await, ["300|2100"]);
    }
}

#[tokio::test]
async fn any_text_arrives_unchanged_in_small_batches_and_large() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces =
        ["'", "\\", "\"", "\t", "\n", "\r", "\\N", "\\.", "');--", "?", ":a", "$1", "é", "😀", " ", "\u{1a}", "x"];
    let mut text = || (0..random.usize(..6)).map(|_| random.choice(pieces).unwrap()).collect::<String>();
    let texts: Vec<_> = (0..300).map(|_| text()).chain(["\\".repeat(400_000)]).collect();
    let payloads: Vec<_> = texts.iter().zip(0..).map(|(s, id)| serde_json::json!({"id": id, "a'\"`;b": s})).collect();
    for mut db in Db::each().await {
        let mut sink = db.sink("initialize=true evolve=true").await;
        for part in [&payloads[..90], &payloads[90..]] {
            assert_eq!(write(&mut sink, batch(records(part))).await, []);
        }
        let column = db.admin.dialect.quote("a'\"`;b");
        assert!(db.sql(&format!("SELECT {column} FROM t ORDER BY id")).await == texts);
    }
}

#[tokio::test]
async fn views_and_row_security_are_written_without_copy() {
    let mut db = Db::new(Postgres).await;
    db.sql("CREATE TABLE t (id integer); CREATE VIEW v AS SELECT * FROM t").await;
    assert_eq!(write(&mut db.sink("table-name=v").await, batch(numbered(0..200))).await, []);
    db.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id <> 5)").await;
    let user = db.user().await;
    assert_rejected(write(&mut db.sink(&user).await, batch(numbered(0..200))).await, &[(5, "row-level security")]);
    assert_eq!(db.sql("SELECT count(*) FROM t").await, ["399"]);
}

#[tokio::test]
async fn postgres_loads_a_large_batch_with_one_copy() {
    let mut db = Db::new(Postgres).await;
    db.sql("CREATE TABLE t (id integer, note text, how text DEFAULT left(current_query(), 4))").await;
    let payloads = (0..500).map(|id| if id % 2 == 0 { r#"{"id":1}"# } else { r#"{"id":1,"note":"n"}"# });
    assert_eq!(write(&mut db.sink("").await, batch(records(payloads))).await, []);
    assert_eq!(db.sql("SELECT how, count(*), count(note) FROM t GROUP BY how").await, ["COPY|500|250"]);
}
