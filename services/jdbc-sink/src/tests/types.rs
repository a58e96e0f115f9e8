//! Values arrive whole, or not at all.

use super::*;

/// Writes each JSON value into a column of the type. The expectation is what is read back, or `!` and part of the
/// reason.
async fn check(db: &mut Db, column_type: &str, cases: &[(&str, &str)]) {
    check_with(db, "", column_type, cases).await;
}

async fn check_with(db: &mut Db, options: &str, column_type: &str, cases: &[(&str, &str)]) {
    db.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id integer, v {column_type})")).await;
    let mut sink = db.sink(options).await;
    // PostgreSQL takes the large batches by COPY, and the small ones by INSERT.
    let sizes: &[usize] = if db.server == Postgres { &[1, 100] } else { &[1] };
    for (id, ((json, expected), &size)) in cases.iter().flat_map(|c| sizes.iter().map(move |s| (c, s))).enumerate() {
        let payload = format!(r#"{{"id":{id},"v":{json}}}"#);
        let filler = std::iter::repeat_n(r#"{"id":-1}"#, size - 1);
        let rejected = write(&mut sink, batch(records([&*payload].into_iter().chain(filler)))).await;
        let stored = db.sql(&format!("SELECT v FROM t WHERE id = {id}")).await;
        println!("{json} into {column_type}");
        match expected.strip_prefix('!') {
            Some(reason) => {
                assert_rejected(rejected, &[(0, reason)]);
                assert!(stored.is_empty());
            }
            None => assert_eq!((rejected, stored), (vec![], vec![expected.to_string()])),
        }
    }
}

#[tokio::test]
async fn whole_numbers_keep_every_digit() {
    for mut db in Db::each().await {
        let cases = [
            ("9007199254740993", "9007199254740993"),
            ("18446744073709551615", "!22003"),
            ("-1.20e2", "-120"),
            ("1.5", "!not a whole number"),
            (r#""0""#, "0"),
            (r#""007""#, "!leading 0"),
            (r#""+4930123""#, "!leading 0 or +"),
            (r#""12; DROP TABLE t""#, "!not a number"),
            ("true", "!not a number"),
        ];
        check(&mut db, "bigint", &cases).await;
    }
}

#[tokio::test]
async fn decimals_are_exact_and_never_rounded() {
    for mut db in Db::servers().await {
        let cases = [
            ("18446744073709551615", "18446744073709551615.00"),
            ("9.007199254740993e15", "9007199254740993.00"),
            (r#""0.250""#, "0.25"),
            ("1.005", "!rounded"),
            ("1e40", "!22003"),
        ];
        check(&mut db, "numeric(30,2)", &cases).await;
    }
    let cases =
        [("9007199254740993", "9007199254740993"), ("100.5", "100.5"), ("18446744073709551615", "!lose digits")];
    check(&mut Db::new(Sqlite).await, "numeric", &cases).await;
    check(&mut Db::new(MariaDb).await, "bigint unsigned", &[("18446744073709551615", "18446744073709551615")]).await;
}

#[tokio::test]
async fn a_float_takes_only_what_it_can_give_back() {
    for mut db in Db::each().await {
        let cases = [
            ("0.30000000000000004", "0.30000000000000004"),
            ("0.10000000000000001", "0.1"),
            ("9007199254740993", "!lose digits"),
            ("1e999", "!lose digits"),
        ];
        check(&mut db, "double precision", &cases).await;
    }
}

#[tokio::test]
async fn text_is_never_cut() {
    for mut db in Db::servers().await {
        let cases = [(r#""é😀é""#, "é😀é"), ("1.0", "1.0"), (r#""abc  ""#, "!22001"), (r#""\ud800""#, "!surrogate")];
        check(&mut db, "varchar(3)", &cases).await;
    }
    check(&mut Db::new(MariaDb).await, "text CHARACTER SET latin1", &[(r#""é""#, "é"), (r#""😀""#, "!1366")]).await;
}

#[tokio::test]
async fn a_nul_character_is_rejected_where_it_cannot_be_stored() {
    for mut db in Db::each().await {
        let is_postgres = db.server == Postgres;
        check(&mut db, "text", &[(r#""a\u0000b""#, if is_postgres { "!U+0000" } else { "a\0b" }), ("\"a\"", "a")])
            .await;
    }
    check(&mut Db::new(Postgres).await, "jsonb", &[(r#"{"s":"a\u0000b"}"#, "!22P05"), ("{}", "{}")]).await;
}

#[tokio::test]
async fn an_instant_does_not_depend_on_the_sessions_zone() {
    let mut db = Db::new(Postgres).await;
    db.url += "&options=-c%20timezone=America/New_York%20-c%20datestyle=dmy";
    let cases = [
        (r#""2025-06-01T12:00:00.123456+02:00""#, "2025-06-01 10:00:00.123456+00"),
        (r#""2025-06-01T12:00:00""#, "!ambiguous"),
        ("1748772000", "!ambiguous"),
        (r#""2025-06-01T12:00:00.123456789Z""#, "!--round-times"),
        (r#""now""#, "!not a date"),
    ];
    check(&mut db, "timestamptz", &cases).await;
    let cases =
        [(r#""2025-06-01T12:00:00+02:00""#, "2025-06-01 10:00:00"), (r#""2025-06-01T12:00:00.5Z""#, "!rounded")];
    for mut db in Db::servers().await {
        check(&mut db, "timestamp(0)", &cases).await;
    }
    check(&mut Db::new(MariaDb).await, "datetime", &cases).await;
    check(&mut Db::new(Sqlite).await, "datetime", &cases[..1]).await;
}

#[tokio::test]
async fn dates_and_times_are_not_guessed() {
    for mut db in Db::each().await {
        let cases = [(r#""3 Jun 2025""#, "2025-06-03"), ("20250601", "!ambiguous"), (r#""01/06/2025""#, "!not a date")];
        check(&mut db, "date", &cases).await;
        check(&mut db, "time", &[(r#""13:45:00""#, "13:45:00"), (r#""13:45:00+02""#, "!not a time")]).await;
    }
}

#[tokio::test]
async fn strings_bind_to_uuid_enum_and_other_types() {
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    for mut db in [Db::new(Postgres).await, Db::new(MariaDb).await] {
        check(&mut db, "uuid", &[(&format!("\"{uuid}\""), uuid), (r#""x""#, "!SQLSTATE 22")]).await;
    }
    let mut db = Db::new(Postgres).await;
    db.sql("CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN price AS numeric(5,2) CHECK (VALUE > 0)").await;
    check(&mut db, "mood", &[(r#""calm""#, "calm"), (r#""cross""#, "!22P02")]).await;
    check(&mut db, "price", &[("1.5", "1.50"), ("1.555", "!rounded"), ("-1", "!23514")]).await;
    check(&mut db, "interval", &[(r#""PT90S""#, "00:01:30"), ("90", "!ambiguous")]).await;
    check(&mut db, "tsvector", &[(r#""a""#, "'a'"), (r#""'a""#, "!42601")]).await;
    check(&mut db, "text[]", &[(r#"["a,\"\\",null,"NULL"]"#, r#"{"a,\"\\",NULL,"NULL"}"#), ("1", "!array")]).await;
    check(&mut db, "price[]", &[("[[1],[2.5]]", "{{1.00},{2.50}}"), ("[1.555]", "!rounded")]).await;
    let cases = [(r#""calm""#, "calm"), (r#""cross""#, "!1265"), ("1", "!labels")];
    check(&mut Db::new(MariaDb).await, "enum('calm')", &cases).await;
}

#[tokio::test]
async fn booleans_take_the_usual_spellings() {
    for mut db in Db::each().await {
        let (yes, no) = if db.server == Postgres { ("t", "f") } else { ("1", "0") };
        check(&mut db, "boolean", &[("true", yes), (r#""FALSE""#, no), ("1", yes), ("2", "!true or false")]).await;
    }
}

#[tokio::test]
async fn nested_values_land_as_real_json_and_a_path_can_fill_a_column() {
    for mut db in Db::each().await {
        let (json, query) = match db.server {
            Postgres => ("jsonb", "addr->>'city', tags->1, whole->'addr'->>'city', city, note"),
            MySql => ("json", "addr->>'$.city', tags->'$[1]', whole->>'$.addr.city', city, note"),
            _ => (
                "json",
                "json_value(addr, '$.city'), json_value(tags, '$[1]'), json_value(whole, '$.addr.city'), city, note",
            ),
        };
        let query = if db.server == Sqlite { query.replace("json_value", "json_extract") } else { query.into() };
        db.sql(&format!("CREATE TABLE t (addr {json}, tags {json}, whole {json}, city text, note {json})")).await;
        let mut sink = db.sink("columns=addr,tags:payload.tags,whole:payload,city:addr.city,note").await;
        assert_eq!(post(&mut sink, &[r#"{"addr":{"city":"Oslo"},"tags":[1,2],"note":"[1]"}"#]).await, []);
        assert_eq!(db.sql(&format!("SELECT {query} FROM t")).await, [r#"Oslo|2|Oslo|Oslo|"[1]""#]);
    }
}

#[tokio::test]
async fn bytes_need_a_binary_column() {
    for mut db in Db::each().await {
        let binary = if db.server == Postgres { "bytea" } else { "blob" };
        db.sql(&format!("CREATE TABLE t (payload {binary}); CREATE TABLE words (payload text)")).await;
        let payloads = |count| batch(vec![Record::of(&b"\xff\0\\'"[..]); count]);
        for count in [1, 100] {
            assert_eq!(write(&mut db.sink("").await, payloads(count)).await, []);
        }
        let hex = db.admin.dialect.hex_of("payload");
        assert_eq!(db.sql(&format!("SELECT lower({hex}), count(*) FROM t GROUP BY 1")).await, ["ff005c27|101"]);
        assert_rejected(write(&mut db.sink("table-name=words").await, payloads(1)).await, &[(0, "not UTF-8")]);
    }
}

#[tokio::test]
async fn a_time_is_rounded_when_that_is_asked_for() {
    let nanoseconds = [(r#""2025-06-01T12:00:00.123456789Z""#, "2025-06-01 12:00:00.123457+00")];
    check_with(&mut Db::new(Postgres).await, "round-times=true", "timestamptz", &nanoseconds).await;
    for mut db in Db::servers().await {
        let cases = [(r#""2025-06-01T23:59:59.5Z""#, "2025-06-02 00:00:00")];
        check_with(&mut db, "round-times=true", "timestamp(0)", &cases).await;
        let cases = [(r#""13:45:09.126""#, "13:45:09.13"), (r#""13:45:59.9949""#, "13:45:59.99")];
        check_with(&mut db, "round-times=true", "time(2)", &cases).await;
        check(&mut db, "time(2)", &[(cases[0].0, "!--round-times")]).await;
    }
}

#[tokio::test]
async fn a_json_column_keeps_every_digit_and_every_field() {
    let twice = (r#"[{"a":{"b":1,"\u0062":2}}]"#, "!twice");
    check(&mut Db::new(Postgres).await, "jsonb", &[twice, (r#"[{"a":"a"},{"a":1}]"#, r#"[{"a": "a"}, {"a": 1}]"#)])
        .await;
    let cases = [
        (r#"{"a\"]":[0,99999999999999.99]}"#, r#"{"a\"]": [0, 99999999999999.99]}"#),
        (
            "[[9.204938554384977],1.5755e-182,18446744073709551616]",
            "[[9.204938554384977], 1.5755e-182, 18446744073709551616]",
        ),
        ("0.12345678901234567890123", "0.12345678901234567890123"),
        ("[1e999]", "!lose digits"),
        twice,
    ];
    check(&mut Db::new(MySql).await, "json", &cases).await;
    check(&mut Db::new(MariaDb).await, "json", &[("[99999999999999.99]", "[99999999999999.99]")]).await;
    check(&mut Db::new(Sqlite).await, "json", &[("99999999999999.99", "!lose digits"), ("[1.10]", "[1.10]")]).await;
}

#[tokio::test]
async fn any_double_comes_back_from_mysqls_json() {
    let mut random = fastrand::Rng::with_seed(4);
    let doubles: Vec<_> = (0..2000).map(|n| (random.f64() - 0.5) * 10_f64.powi(n % 80 - 40)).collect();
    let mut db = Db::new(MySql).await;
    db.sql("CREATE TABLE t (payload json)").await;
    assert_eq!(post(&mut db.sink("").await, &[&format!("{doubles:?}")]).await, []);
    let stored = db.sql("SELECT payload FROM t").await.remove(0);
    assert!(stored.trim_matches(['[', ']']).split(", ").map(|text| text.parse::<f64>().unwrap()).eq(doubles));
}

#[tokio::test]
async fn bytes_are_not_padded_and_text_does_not_become_a_number() {
    for mut db in Db::mysql_family().await {
        check(&mut db, "binary(4)", &[(r#""x""#, "!exactly 4 bytes"), (r#""wxyz""#, "wxyz")]).await;
    }
    let mut db = Db::new(Sqlite).await;
    for unknown in ["STRING", "UUID", "ANY"] {
        let cases =
            [(r#""007""#, "!declare the column TEXT"), (r#"" 1e3""#, "!TEXT"), (r#""7""#, "7"), (r#""a""#, "a")];
        check(&mut db, unknown, &cases).await;
    }
    check(&mut db, "", &[(r#""007""#, "007")]).await;
}
