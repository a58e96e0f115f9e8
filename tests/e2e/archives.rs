//! The `file` and `s3` sinks, with DuckDB as their reader. `tests/crash` has `s3` under the faults of its servers.

use leat_harness::{Bucket, Database, Process, Signal, duckdb, http, until};

use crate::support::{Stream, Wiring, folder_with, numbered};

#[test]
fn each_format_has_each_record_once_after_a_kill_at_each_step() {
    for (options, files) in [
        ("--format=jsonl", "*.jsonl.gz"),
        ("--format=csv --compression=zstd", "*.csv.zst"),
        ("--format=parquet --path=odd={payload.n%2}", "*/*.parquet"),
    ] {
        let (wiring, folder) = (Wiring::new(3), folder_with(&[]));
        let mut command = wiring.sink("file", &["--directory=.", "--roll-time=200ms", "--instance-id=a"]);
        command.args(options.split(' ')).current_dir(&folder);
        for (point, round) in ["before-flush", "after-write", "before-commit"].into_iter().zip(0..) {
            wiring.write(numbered(round * 100..round * 100 + 100).into_iter().chain(["no JSON".to_owned()]));
            let mut killed = Process::start(command.env("LEAT_TEST_FAULT", format!("KILL:{point}:1")));
            assert_eq!(killed.exit().code(), None);
        }
        let _sink = Process::start(command.env_remove("LEAT_TEST_FAULT"));
        wiring.until_caught_up();
        assert_eq!(duckdb(folder.path(), &format!("SELECT count(*), count(DISTINCT n) FROM '{files}'")), ["300|300"]);
        assert_eq!(wiring.dead_letters(), ["no JSON"; 3]);
    }
}

#[test]
fn a_frozen_owner_that_wakes_adds_no_object() {
    let (wiring, bucket) = (Wiring::new(2), Bucket::shared());
    let mut command = wiring.sink("s3", &["--format=parquet", "--roll-time=300ms", "--path=dt={yyyy-MM-dd}"]);
    wiring.write(numbered(0..100));
    let mut frozen = Process::start(command.args(bucket.options()).env("LEAT_TEST_FAULT", "STOP:before-flush:1"));
    until("the owner to freeze", || frozen.is_frozen());
    let mut successor = Process::start(command.env_remove("LEAT_TEST_FAULT"));
    wiring.until_caught_up();
    successor.stop();
    frozen.signal(Signal::CONT);
    wiring.write(numbered(100..200));
    wiring.until_caught_up();
    frozen.stop();
    let counts = "SELECT count(*), count(DISTINCT n), typeof(min(dt)) FROM '**/*.parquet'";
    assert_eq!(bucket.query(counts), ["200|200|DATE"]);
}

#[test]
fn a_stop_finishes_the_open_files() {
    let (wiring, folder) = (Wiring::new(1), folder_with(&[]));
    let mut command = wiring.sink("file", &["--directory=.", "--format=jsonl", "--roll-time=1h"]);
    wiring.write(numbered(0..3));
    let mut sink = Process::ready(command.current_dir(&folder));
    until("the records to be taken", || sink.metric("", "leat_buffered_records") == 3.0);
    assert!(duckdb(folder.path(), "FROM glob('*.gz')").is_empty());
    sink.stop();
    assert_eq!(duckdb(folder.path(), "SELECT sum(n) FROM '*.jsonl.gz'"), ["3"]);
}

#[test]
fn parquet_has_the_types_of_the_data() {
    let (wiring, folder) = (Wiring::new(1), folder_with(&[]));
    wiring.write([
        r#"{"id":1,"price":2,"ok":true,"at":"2025-06-01T12:00:00+02:00","lines":[{"sku":"é","tags":["a",null]},{}],"who":{"name":null}}"#,
        r#"{"price":2.5,"id":2,"lines":[],"who":{"name":"x"},"grid":[[1],[],null,[2,3]],"extra":{"any":[1,"a"]}}"#,
    ]);
    let options = ["--directory=.", "--format=parquet", "--roll-time=1s", "--column-types=at:timestamptz,extra:json"];
    let _sink = Process::start(wiring.sink("file", &options).current_dir(&folder));
    wiring.until_caught_up();
    let expected = [
        "1|2.0|true|2025-06-01 10:00:00+00|[{'sku': é, 'tags': [a, NULL]}, {'sku': NULL, 'tags': NULL}]|{'name': NULL}|NULL|NULL",
        r#"2|2.5|NULL|NULL|[]|{'name': x}|[[1], [], NULL, [2, 3]]|{"any":[1,"a"]}"#,
    ];
    assert_eq!(duckdb(folder.path(), "FROM '*.parquet'"), expected);
}

#[test]
fn parquet_has_the_types_of_a_table() {
    let (database, folder) = (Database::shared(), folder_with(&[]));
    database.run(
        "CREATE TABLE t (id serial, price numeric(20,2), day date, at timestamptz, blob bytea, tags text[], never float);
         INSERT INTO t VALUES (DEFAULT, 123456789012345678.10, '2025-06-01', '2025-06-01 12:00:00.000001Z', 'a', '{x}')",
    );
    let source = format!("jdbc --url={} --table-name=t --incrementing=id", database.url);
    let sink = format!("file --directory={} --format=parquet --roll-time=100ms", folder.path().display());
    let mut stream = Stream::run(&format!("{source} | filter --expression=payload.id!=0 | {sink}"), &[]);
    until("a file", || folder.path().read_dir().unwrap().count() > 1);
    stream.process.stop();
    let types = "INTEGER|DECIMAL(20,2)|DATE|TIMESTAMP WITH TIME ZONE|BLOB|VARCHAR[]|DOUBLE";
    assert_eq!(duckdb(folder.path(), "SELECT typeof(COLUMNS(*)) FROM '*.parquet'"), [types]);
    let row = "1|123456789012345678.10|2025-06-01|2025-06-01 12:00:00.000001+00|a|[x]|NULL";
    assert_eq!(duckdb(folder.path(), "FROM '*.parquet'"), [row]);
}

#[test]
fn without_a_format_each_record_is_an_object_and_the_key_may_be_in_variables() {
    let (wiring, bucket) = (Wiring::new(1), Bucket::shared());
    wiring.write(numbered([1, 2]));
    let mut command = wiring.sink("s3", &["--s3.consumer.key-expression='n/' + payload.n"]);
    command
        .args(&bucket.options()[..2])
        .envs([("AWS_ACCESS_KEY_ID", "leat-test"), ("AWS_SECRET_ACCESS_KEY", "minio-secret")]);
    let _sink = Process::start(command.env("AWS_EC2_METADATA_DISABLED", "true"));
    wiring.until_caught_up();
    assert_eq!(bucket.query("SELECT filename, content FROM read_text('n/*')"), [r#"n/1|{"n":1}"#, r#"n/2|{"n":2}"#]);
}

#[test]
fn a_store_that_ignores_conditional_writes_is_refused() {
    let mut bucket = Bucket::shared();
    bucket.endpoint = http::serve(|call| (if call.method == "DELETE" { 204 } else { 200 }, String::new()));
    let mut command = Wiring::new(1).sink("s3", &["--format=jsonl"]);
    Process::finish(command.args(bucket.options()), 1).assert_logged("ignores `If-None-Match: *`");
}
