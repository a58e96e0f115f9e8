//! `postgres-cdc`. `tests/crash` has it under the faults of its servers.

use std::collections::HashSet;

use fastrand::Rng;
use leat_harness::{Database, Process, Relay, Seen, Signal, free_port, unique, until};
use serde_json::{Value, json};

use super::Source;
use crate::server::rig::Server;
use crate::support::Stream;
use crate::things::{self, LARGE};

/// The server has only so many slots.
struct Captured(Database);

impl Captured {
    fn with(sql: &str) -> Self {
        let database = Database::logical();
        database.run(sql);
        Self(database)
    }

    fn source(&self, tables: &str, options: &[&str]) -> Source {
        let own = [format!("--url={}", self.0.url), format!("--tables={tables}")];
        Source::new("postgres-cdc", &own.iter().map(String::as_str).chain(options.iter().copied()).collect::<Vec<_>>())
    }

    fn slot(&self, column: &str) -> String {
        let sql =
            format!("SELECT {column} FROM pg_replication_slots WHERE database = current_database() AND NOT temporary");
        self.0.run(&sql).concat()
    }
}

impl Drop for Captured {
    fn drop(&mut self) {
        self.slot("CASE WHEN NOT active THEN pg_drop_replication_slot(slot_name) END");
    }
}

fn summary(record: &Seen) -> String {
    let header = |name| record.header(name).unwrap_or_default();
    format!("{} {} {} {}", header("cdc_operation"), header("cdc_table"), record.key_text(), record.text())
}

#[test]
fn a_mirror_has_every_type_as_it_is_after_random_changes_and_kills() {
    let (source, mirror, made) = (Captured::with(""), Database::shared(), Database::shared());
    [&source.0, &mirror].into_iter().for_each(things::create);
    let (mut client, columns, mut random) = (source.0.connect(), things::columns(), Rng::with_seed(18));
    client.batch_execute("SELECT setseed(0.18)").unwrap();
    let mut change =
        |count| (0..count).for_each(|_| client.batch_execute(&things::random_change(&mut random, &columns)).unwrap());
    change(100);
    let upsert = |database: &Database| format!("jdbc --mode=upsert --url={} --table-name=things", database.url);
    let definition = format!("postgres-cdc --url={} --tables=things | {}", source.0.url, upsert(&mirror));
    let mut stream = Stream::run(&definition, &["--partitions=3"]);
    let topic = stream.topic("postgres-cdc");
    let mut tap = Stream::run(&format!(":{topic} > {} --initialize=true --evolve=true", upsert(&made)), &[]);
    for label in ["postgres-cdc", "jdbc"] {
        change(300);
        Process::signal_id(stream.process.child_id(&stream.topic(label)), Signal::KILL);
        change(100);
    }
    source.0.run("INSERT INTO things (id) VALUES (1000)");
    for (stream, database) in [(&mut stream, &mirror), (&mut tap, &made)] {
        database.until_rows("SELECT id FROM things WHERE id = 1000", &["1000"]);
        stream.kafka.until_caught_up(&stream.topic("jdbc"), &topic);
        stream.process.stop();
        let letters = stream.kafka.read(&format!("error.{topic}.{}", stream.topic("jdbc")));
        assert!(letters.is_empty(), "{:?}", letters[0].header("x-exception-message"));
    }
    things::assert_mirrored(&source.0, &mirror, str::to_owned);
    // In the columns that Leat has made, money is a decimal, an array is JSON, and JSON is `jsonb`.
    things::assert_mirrored(&source.0, &made, |name| match name {
        "cash" => "cash::numeric".to_owned(),
        "numbers" | "words" | "verbatim" => format!("to_jsonb({name})"),
        _ => name.to_owned(),
    });
}

#[test]
fn each_kind_of_change_has_its_record() {
    let database = Captured::with(
        "CREATE TABLE a (id int PRIMARY KEY, note text); INSERT INTO a VALUES (1, 'old'); CREATE TABLE unwatched (n int);
         CREATE TABLE \"Pairs\" (x text, y int, PRIMARY KEY (y, x)) PARTITION BY LIST (y);
         CREATE TABLE pairs_1 PARTITION OF \"Pairs\" DEFAULT",
    );
    let source = database.source("A,Pairs", &[]);
    let _process = source.start();
    source.until_read(1);
    database.0.run(
        "UPDATE a SET note = 'new'; INSERT INTO unwatched VALUES (1); UPDATE a SET id = 2;
         ALTER TABLE a ADD price numeric(5,2); INSERT INTO a VALUES (3, NULL, 1.5); DELETE FROM a WHERE id = 2;
         INSERT INTO \"Pairs\" VALUES ('p', 7); TRUNCATE a",
    );
    let expected = [
        r#"read a 1 {"id":1,"note":"old"}"#,
        r#"update a 1 {"id":1,"note":"new"}"#,
        "delete a 1 null",
        r#"insert a 2 {"id":2,"note":"new"}"#,
        r#"insert a 3 {"id":3,"note":null,"price":1.50}"#,
        "delete a 2 null",
        r#"insert Pairs {"x":"p","y":7} {"x":"p","y":7}"#,
        "truncate a null {}",
    ];
    assert_eq!(source.until_read(expected.len()).iter().map(summary).collect::<Vec<_>>(), expected);
}

#[test]
fn a_mirror_follows_what_alter_table_does_to_the_rows() {
    let changes = [
        ("ALTER TABLE {} ADD c int DEFAULT 1; ALTER TABLE {} ALTER c DROP DEFAULT", "c"),
        ("ALTER TABLE {} ADD c uuid DEFAULT gen_random_uuid()", "c"),
        ("ALTER TABLE {} ALTER n TYPE int USING n * 100", "n"),
        ("ALTER TABLE {} RENAME n TO c", "c"),
        ("ALTER TABLE {} DROP n; ALTER TABLE {} ADD n int", "n"),
        ("ALTER TABLE {} RENAME n TO c; UPDATE {} SET c = 9; ALTER TABLE {} RENAME c TO n", "n"),
        ("ALTER TABLE {} ADD c int; UPDATE {} SET c = 9; ALTER TABLE {} DROP c; ALTER TABLE {} ADD c int", "c"),
        ("ALTER TYPE {}_mood RENAME VALUE 'sad' TO 'blue'", "m"),
    ];
    let tables: Vec<_> = (0..changes.len()).map(|at| format!("t{at}")).collect();
    let create = |table| {
        format!("CREATE TYPE {table}_mood AS ENUM ('sad'); CREATE TABLE {table} (id int PRIMARY KEY, n int, m {table}_mood DEFAULT 'sad');
 INSERT INTO {table} VALUES (1, 1), (2, 2), (3, 3);")
    };
    let (database, mirror) = (Captured::with(&tables.iter().map(create).collect::<String>()), Database::shared());
    let sink = format!(
        "jdbc --url={} --mode=upsert --table-expression=headers.cdc_table --initialize=true --evolve=true",
        mirror.url
    );
    let mut stream =
        Stream::run(&format!("postgres-cdc --url={} --tables={} | {sink}", database.0.url, tables.join(",")), &[]);
    until("the snapshot", || stream.kafka.read(&stream.topic("postgres-cdc")).len() == 3 * tables.len());
    for (table, (change, _)) in tables.iter().zip(changes) {
        database.0.run(&format!("{}; DELETE FROM {table} WHERE id = 2", change.replace("{}", table)));
    }
    for (table, (_, column)) in tables.iter().zip(changes) {
        let rows = format!("SELECT id, to_jsonb(t)->>'{column}' FROM {table} t ORDER BY id");
        mirror.until_rows(&rows, &database.0.run(&rows).iter().map(String::as_str).collect::<Vec<_>>());
    }
    stream.process.stop();
}

#[test]
fn another_key_or_another_table_under_the_name_makes_dead_letters_and_overwrites_no_row() {
    let database = Captured::with(
        "CREATE TABLE a (id int PRIMARY KEY, n int NOT NULL); INSERT INTO a VALUES (1, 1);
         CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1)",
    );
    let (source, mirror) = (database.source("a,b", &[]), Database::shared());
    let _process = source.start();
    let options = "--mode=upsert --table-expression=headers.cdc_table --initialize=true --evolve=true";
    let stream = Stream::run(&format!(":{} > jdbc --url={} {options}", source.topic, mirror.url), &[]);
    source.until_read(2);
    database.0.run(
        "ALTER TABLE a DROP CONSTRAINT a_pkey, ADD PRIMARY KEY (id, n); INSERT INTO a VALUES (1, 99);
         CREATE TABLE new (id int PRIMARY KEY); INSERT INTO new VALUES (2); ALTER TABLE b RENAME TO old; ALTER TABLE new RENAME TO b",
    );
    source.until_read(4);
    source.kafka.until_caught_up(&stream.topic("jdbc"), &source.topic);
    assert_eq!(mirror.run("SELECT n FROM a UNION ALL SELECT max(id) FROM b"), ["1", "2"]);
    let rejected = source.kafka.read(&format!("error.{}.{}", source.topic, stream.topic("jdbc")));
    assert!(rejected[0].header("x-exception-message").unwrap().contains("the source's key is (id, n)"));
    let letters = json!(source.dead_letters()).to_string();
    assert!(
        letters.contains("public.a has had its key altered") && letters.contains("public.b was replaced"),
        "{letters}"
    );
}

#[test]
fn only_rows_that_an_alteration_has_changed_are_read_again() {
    let database = Captured::with(
        "CREATE TABLE a (id int PRIMARY KEY, s varchar(5)); INSERT INTO a VALUES (1); CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id);
         CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2); INSERT INTO p VALUES (1), (2)",
    );
    let source = database.source("a,p", &[]);
    let mut process = source.start();
    source.until_read(3);
    process.stop();
    database.0.run("CREATE TABLE p4 (id int PRIMARY KEY); INSERT INTO p4 VALUES (4)");
    database.0.run(
        "ALTER TABLE a ADD c int, ALTER s TYPE text; CREATE TABLE p3 PARTITION OF p FOR VALUES IN (3); INSERT INTO p VALUES (3);
         ALTER TABLE p ATTACH PARTITION p4 FOR VALUES IN (4); DROP TABLE p1",
    );
    // The snapshot has to wait for this, and the log must not.
    let mut open = database.0.connect();
    open.batch_execute("BEGIN; SELECT txid_current()").unwrap();
    let _process = source.start();
    source.until_read(4);
    open.batch_execute("COMMIT").unwrap();
    source.until_read(5);
    database.0.run("DELETE FROM a");
    let expected = [r#"insert p 3 {"id":3}"#, r#"read p 4 {"id":4}"#, "delete a 1 null"];
    assert_eq!(source.until_read(6)[3..].iter().map(summary).collect::<Vec<_>>(), expected);
    let letters = source.dead_letters();
    assert!(
        matches!(&letters[..], [only] if only.to_string().contains("public.p has had a partition dropped")),
        "{letters:?}"
    );
}

#[test]
fn a_truncation_is_a_dead_letter_only_if_the_log_lacks_it() {
    let create = |table| {
        format!(
            "CREATE TABLE {table} (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE {table}1 PARTITION OF {table} DEFAULT;"
        )
    };
    let database = Captured::with(&format!("{} {} INSERT INTO p VALUES (1)", create("p"), create("q")));
    let source = database.source("p,q", &[]);
    let mut process = source.start();
    source.until_read(1);
    process.stop();
    database.0.run("TRUNCATE q; TRUNCATE p1");
    let _process = source.start();
    until("a dead letter", || !source.dead_letters().is_empty());
    let letters = source.dead_letters();
    assert!(matches!(&letters[..], [only] if only.to_string().contains("public.p has had a partition")), "{letters:?}");
}

#[test]
fn a_snapshot_gives_way_to_alter_table_and_the_rows_that_it_had_sent_come_again() {
    let database = Captured::with(
        "CREATE TABLE a (id int PRIMARY KEY, padding text DEFAULT repeat('x', 200)); INSERT INTO a SELECT generate_series(1, 20000)",
    );
    let (port, server) = (free_port(), database.0.run("SELECT '127.0.0.1:' || current_setting('port')").concat());
    let (relay, url) = (Relay::start(port, &server), database.0.url.replace(&server, &format!("127.0.0.1:{port}")));
    // Left to itself, the snapshot could end before it has looked for a statement that waits.
    relay.hold_back_after(Some(1 << 20));
    let source = Source::new("postgres-cdc", &[format!("--url={url}"), "--tables=a".to_owned()]);
    let process = source.start();
    source.until_read(1);
    database.0.run("ALTER TABLE a ADD c int DEFAULT 1");
    process.until_logged("has given way");
    relay.hold_back_after(None);
    let with_default = |records: Vec<Seen>| {
        records.iter().filter(|record| record.text().ends_with(r#""c":1}"#)).map(Seen::key_text).collect::<HashSet<_>>()
    };
    until("every row to have the default", || with_default(source.kafka.read(&source.topic)).len() == 20_000);
}

#[test]
fn an_audit_row_has_no_value_that_the_row_got_only_later() {
    let database =
        Captured::with(&format!("CREATE TABLE a (id int PRIMARY KEY, note text); INSERT INTO a VALUES (1, {LARGE})"));
    for envelope in [&[][..], &["--envelope=debezium"]] {
        database.0.run(&format!("UPDATE a SET id = 1, note = {LARGE}"));
        let source = database.source("a", envelope);
        let mut process = source.start();
        source.until_read(1);
        process.stop();
        database.0.run("UPDATE a SET id = 2; UPDATE a SET note = 'later'");
        let _process = source.start();
        let mut stream = Stream::run(&format!(":{} > audit {} | log", source.topic, envelope.concat()), &[]);
        until("the last change", || stream.kafka.texts(&stream.topic("audit")).concat().contains("update"));
        stream.process.stop();
        let rows: Vec<Value> =
            stream.kafka.texts(&stream.topic("audit")).iter().map(|it| it.parse().unwrap()).collect();
        let last: Vec<_> = rows[rows.len() - 2..].iter().map(|row| &row["row_data"]).collect();
        assert_eq!(last, [r#"{"id":2}"#, r#"{"id":2,"note":"later"}"#]);
    }
}

#[test]
fn a_mirror_takes_a_truncation_only_when_it_is_told_to() {
    let database = Captured::with("CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1), (2)");
    let source = database.source("a", &[]);
    let _process = source.start();
    source.until_read(2);
    database.0.run("TRUNCATE a; INSERT INTO a VALUES (3)");
    for (option, rows, letters) in [("reject", &["1", "2", "3"][..], 1), ("delete", &["3"], 0)] {
        let mirror = Database::shared();
        let sink = format!(
            "jdbc --url={} --table-name=a --mode=upsert --initialize=true --evolve=true --on-truncate={option}",
            mirror.url
        );
        let stream = Stream::run(&format!(":{} > bridge | {sink}", source.topic), &[]);
        mirror.until_rows("SELECT id FROM a ORDER BY id", rows);
        stream.until_through(&["bridge", "jdbc"]);
        assert_eq!(
            stream.kafka.read(&format!("error.{}.{}", stream.topic("bridge"), stream.topic("jdbc"))).len(),
            letters
        );
    }
}

#[test]
fn a_transaction_larger_than_a_batch_goes_on_in_its_middle_after_a_kill() {
    let database = Captured::with("CREATE TABLE a (id int PRIMARY KEY, padding text DEFAULT repeat('x', 200))");
    let source = database.source("a", &["--snapshot=never"]);
    let mut process = source.resume();
    until("the slot to be read", || database.slot("active") == "t");
    process.stop();
    database.0.run("INSERT INTO a SELECT generate_series(1, 30000)");
    ["after-write:1", "before-write:2"].iter().for_each(|point| source.crash(point));
    assert!(source.tool("offsets show", &[], 0).stdout().contains("within"));
    let _process = source.resume();
    assert!(source.until_read(30_000).iter().map(Seen::key_text).eq((1..=30_000).map(|id| id.to_string())));
}

#[test]
fn data_flows_definition_gives_debeziums_events_which_a_sink_can_mirror() {
    let database = Captured::with(&format!(
        "CREATE TABLE a (id int PRIMARY KEY, n int, note text); INSERT INTO a VALUES (1, 1, {LARGE})"
    ));
    let (mirror, port) = (Database::shared(), database.0.url.rsplit([':', '/']).nth(1).unwrap());
    let properties = format!(
        "connector.class=io.debezium.connector.postgresql.PostgresConnector name=c topic.prefix=shop plugin.name=pgoutput \
         database.hostname=127.0.0.1 database.port={port} database.user=postgres database.dbname={} table.include.list=public.a",
        database.0.name
    );
    let options: String = properties.split(' ').map(|property| format!(" --debezium.properties.{property}")).collect();
    let sink = format!("jdbc --envelope=debezium --mode=upsert --initialize=true --table-name=a --url={}", mirror.url);
    let mut stream = Stream::run(&format!("debezium{options} | {sink}"), &[]);
    mirror.until_rows("SELECT id FROM a", &["1"]);
    database.0.run("UPDATE a SET n = 2; UPDATE a SET id = 2");
    let rows = "SELECT id, n, md5(note) FROM a";
    mirror.until_rows(rows, &[&database.0.run(rows)[0]]);
    stream.process.stop();
    let events: Vec<Value> =
        stream.kafka.texts(&stream.topic("debezium")).iter().map(|it| it.parse().unwrap()).collect();
    assert_eq!(json!(events.iter().map(|event| &event["op"]).collect::<Vec<_>>()), json!(["r", "u", "d", null, "c"]));
    assert_eq!(events[1]["after"], json!({"id": 1, "n": 2, "note": "__debezium_unavailable_value"}));
    assert_eq!([&events[2]["before"]["id"], &events[2]["source"]["name"]], [&json!(1), &json!("shop")]);
}

#[test]
fn the_slot_moves_on_a_quiet_table_and_the_source_stops_if_it_is_lost() {
    let database =
        Captured::with("CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1); CREATE TABLE b (n int)");
    let source = database.source("a", &[]);
    let mut process = source.start();
    source.until_read(1);
    database.0.run("INSERT INTO b SELECT generate_series(1, 1000)");
    let end = database.0.run("SELECT pg_current_wal_lsn()").remove(0);
    until("the slot to move", || database.slot(&format!("confirmed_flush_lsn >= '{end}'")) == "t");
    assert!(process.metric("", "leat_slot_retained_bytes") > 0.0);
    process.stop();

    until("the slot to be free", || database.slot("active") == "f");
    database.slot("pg_drop_replication_slot(slot_name)");
    database.0.run("INSERT INTO a VALUES (2)");
    Process::finish(&mut source.command(), 1).assert_logged("so changes are missing");
    source.tool("offsets reset", &["--to-earliest"], 0);
    let _process = source.start();
    source.until_values(&[r#"{"id":1}"#, r#"{"id":1}"#, r#"{"id":2}"#]);
}

#[test]
fn a_table_that_is_added_gets_a_snapshot_of_its_own() {
    let database = Captured::with(
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO a VALUES (1); INSERT INTO b VALUES (7)",
    );
    let mut source = database.source("a", &[]);
    let mut process = source.start();
    source.until_read(1);
    process.stop();
    database.0.run("INSERT INTO a VALUES (2); UPDATE b SET id = 8");
    source.options[1] += ",b";
    let _process = source.start();
    source.until_read(3);
    database.0.run("DELETE FROM b");
    let expected = [r#"read a 1 {"id":1}"#, r#"insert a 2 {"id":2}"#, r#"read b 8 {"id":8}"#, "delete b 8 null"];
    assert_eq!(source.until_read(4).iter().map(summary).collect::<Vec<_>>(), expected);
}

#[test]
fn destroying_a_stream_says_that_its_slot_is_left() {
    let (database, server) = (Captured::with("CREATE TABLE a (id int PRIMARY KEY)"), Server::start());
    server.deploy(&format!("postgres-cdc --url={} --tables=a | log", database.0.url));
    Process::finish(&mut server.command(&["stream", "destroy", "NAME"]), 0).assert_logged("pg_drop_replication_slot");
}

#[test]
fn a_missing_setting_or_right_is_named_with_its_fix() {
    let refusal = |url: &str, tables: &str, advice: &str| {
        let source = Source::new("postgres-cdc", &[format!("--url={url}"), format!("--tables={tables}")]);
        Process::start(&mut source.command()).until_logged(advice);
    };
    refusal(&Database::shared().url, "a", "ALTER SYSTEM SET wal_level = logical");
    let user = unique("user").replace('-', "_");
    let database =
        Captured::with(&format!("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE loose (n int); CREATE USER {user}"));
    refusal(&database.0.url, "missing", "there is no table missing");
    database.0.run("CREATE SCHEMA other; CREATE TABLE other.a (id int PRIMARY KEY)");
    refusal(&database.0.url, "a,other.a", "--allow-same-names");
    refusal(&database.0.url, "loose", "has no primary key");
    database.0.run("CREATE TABLE computed (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)");
    refusal(&database.0.url, "computed", "--skip-generated-columns");
    let url = database.0.url.replace("postgres@", &format!("{user}@"));
    for (advice, fix) in [
        ("GRANT SELECT ON", format!("GRANT SELECT ON a TO {user}")),
        ("ALTER ROLE … REPLICATION", format!("ALTER ROLE {user} REPLICATION")),
        ("Have the tables' owner run: CREATE PUBLICATION", String::new()),
    ] {
        refusal(&url, "a", advice);
        database.0.run(&fix);
    }
    assert_eq!(database.slot("slot_name"), "", "a slot that nothing reads would fill the server's disk");
}
