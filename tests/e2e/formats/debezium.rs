//! Real Debezium captures a table of PostgreSQL, and Leat mirrors it.

use std::process::Command;

use fastrand::Rng;
use leat_harness::{Database, Kafka, Process, Signal, documents, free_port, server, unique, until};
use tempfile::TempDir;

use crate::support::{folder_with, sorted};
use crate::things::{self, random_change};

/// A Connect worker, with the two settings that the manual asks for.
fn capture(kafka: &Kafka, source: &Database, prefix: &str) -> (Process, TempDir) {
    let worker = format!(
        "bootstrap.servers={}\nlisteners=http://127.0.0.1:{}\nplugin.discovery=service_load\n\
         offset.storage.file.filename=offsets\nkey.converter=org.apache.kafka.connect.json.JsonConverter\n\
         value.converter=org.apache.kafka.connect.json.JsonConverter\n\
         value.converter.replace.null.with.default=false",
        kafka.brokers,
        free_port()
    );
    let port = source.url.rsplit([':', '/']).nth(1).unwrap();
    let connector = format!(
        "name=c\nconnector.class=io.debezium.connector.postgresql.PostgresConnector\nplugin.name=pgoutput\n\
         database.hostname=127.0.0.1\ndatabase.port={port}\ndatabase.user=postgres\ndatabase.dbname={0}\n\
         topic.prefix={prefix}\ninterval.handling.mode=string\nslot.name={0}",
        source.name
    );
    let (folder, mut java) = (folder_with(&[("worker", &worker), ("connector", &connector)]), Command::new("java"));
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", &server("DEBEZIUM_CLASSPATH")]);
    java.args(["org.apache.kafka.connect.cli.ConnectStandalone", "worker", "connector"]).current_dir(folder.path());
    let process = Process::start(&mut java);
    until("Debezium to stream", || (process.log() + &process.stdout()).contains("Processing messages"));
    (process, folder)
}

#[test]
fn a_mirror_is_equal_row_for_row_after_random_changes_and_kills() {
    let (kafka, prefix) = (Kafka::shared(), unique("pg"));
    let (source, mirror, made) = (Database::logical(), Database::shared(), Database::shared());
    let (columns, mut random) = (things::columns(), Rng::with_seed(16));
    [&source, &mirror].into_iter().for_each(things::create);
    source.run("CREATE TABLE pairs (a text, b integer, n integer, PRIMARY KEY (a, b))");
    let mut client = source.connect();
    client.batch_execute("SELECT setseed(0.16)").unwrap();
    let mut change =
        |count| (0..count).for_each(|_| client.batch_execute(&random_change(&mut random, &columns)).unwrap());
    change(60);
    let [things, pairs] = ["things", "pairs"].map(|table| format!("{prefix}.public.{table}"));
    [&things, &pairs].into_iter().for_each(|topic| kafka.create(topic, 1, &[]));
    let _debezium = capture(&kafka, &source, &prefix);

    let (both, latest) = (format!("{things},{pairs}"), format!("{prefix}.latest"));
    let mongodb = format!("--uri={}", server("MONGODB_URL"));
    let apps = [
        ("jdbc", vec!["--input", &things, "--mode=upsert", "--url", &mirror.url, "--table-name=things"]),
        (
            "jdbc",
            vec![
                "--input",
                &both,
                "--mode=upsert",
                "--url",
                &made.url,
                "--initialize",
                "--table-expression=headers.cdc_table",
            ],
        ),
        ("mongodb", vec!["--input", &things, "--mode=upsert", &mongodb, "--database", &prefix, "--collection=things"]),
        ("table", vec!["--input", &things, "--output", &latest]),
    ];
    let (group, state) = (|at: usize| format!("{prefix}.g{at}"), TempDir::new().unwrap());
    let start = |at: usize| {
        let mut command = kafka.app(apps[at].0, &apps[at].1);
        command.args(["--input-format=connect-json", "--envelope=debezium", "--instance-id=a", "--group", &group(at)]);
        Process::ready(command.current_dir(state.path()))
    };
    let mut running = [0, 1, 2, 3].map(start);
    for round in 0..8 {
        let (at, before) = (round % 4, kafka.read(&things).len());
        change(150);
        until("changes to arrive", || kafka.read(&things).len() > before);
        running[at].signal(Signal::KILL);
        running[at].exit();
        change(50);
        running[at] = start(at);
    }
    source.run("INSERT INTO pairs VALUES ('x', 1, 1), ('x', 2, 2), ('y', 1, 3); UPDATE pairs SET b = 7 WHERE n = 2");
    source.run("DELETE FROM pairs WHERE n = 1; INSERT INTO things (id) VALUES (1000)");
    until("the last change", || kafka.read(&things).last().unwrap().key_text().ends_with(r#"{"id":1000}}"#));
    for (at, (app, _)) in apps.iter().enumerate() {
        kafka.until_caught_up(&group(at), &things);
        let letters = kafka.read(&format!("error.{things}.{}", group(at)));
        assert!(letters.is_empty(), "{app}: {:?}", letters[0].header("x-exception-message"));
    }

    // Debezium drops the zeros at the end of a number whose column has no scale. In the columns that Leat has made,
    // money is a decimal, an array is JSON, and JSON is `jsonb`.
    let compared = |name: &str, is_made: bool| match name {
        "exact" => "trim_scale(exact)".to_owned(),
        "cash" => "cash::numeric".to_owned(),
        "numbers" | "words" | "verbatim" if is_made => format!("to_jsonb({name})"),
        _ => name.to_owned(),
    };
    things::assert_mirrored(&source, &mirror, |name| compared(name, false));
    things::assert_mirrored(&source, &made, |name| compared(name, true));
    made.until_rows("SELECT * FROM pairs ORDER BY n", &["x|7|2", "y|1|3"]);

    let ids = source.run("SELECT id FROM things ORDER BY id");
    assert!(sorted(documents(&prefix, "things", "id")).iter().map(i64::to_string).eq(ids.clone()));
    let rows = kafka.latest(&latest);
    assert_eq!(rows.values().filter(|row| *row != "null").count(), ids.len());
    for (id, note) in ids.iter().zip(source.run("SELECT note FROM things ORDER BY id")) {
        let row: serde_json::Value = serde_json::from_str(&rows[id]).unwrap();
        assert_eq!(row["note"].as_str().unwrap_or("NULL"), note);
    }
}
