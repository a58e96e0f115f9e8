//! Sinks under their runner: keys that change on the way, and failures that only other records can explain.

use leat_harness::{Kafka, Process, unique, until};

use crate::support::{Wiring, numbered, table};

#[test]
fn a_row_whose_key_is_changed_on_the_way_is_deleted_by_its_tombstone() {
    let (kafka, name, database) = (Kafka::shared(), unique("s"), table("id text PRIMARY KEY, n int"));
    let (input, definition) = (format!("{name}-in"), "bridge --key-expression=#key.substring(5) | jdbc --mode=upsert");
    kafka.create(&input, 3, &[]);
    let definition = format!(":{input} > {definition} --url={} --table-name=t --partitions=3", database.url);
    let stream = Process::ready(&mut kafka.leat(&["run", &definition, "--name", &name]));
    kafka.write_keyed(&input, "user-7", Some(r#"{"n":1}"#));
    kafka.write_keyed(&input, "user-8", Some(r#"{"n":2}"#));
    database.until_rows("SELECT * FROM t ORDER BY id", &["7|1", "8|2"]);
    kafka.write_keyed(&input, "user-7", None);
    database.until_rows("SELECT * FROM t", &["8|2"]);

    assert!(!stream.log().contains("would not delete"));
    kafka.write_keyed(&input, "user-9", Some(r#"{"id":"nine"}"#));
    stream.until_logged("a tombstone with it would not delete that row");
}

#[test]
fn a_record_that_a_trigger_refuses_waits_until_another_shows_that_it_is_at_fault() {
    let (wiring, database) = (Wiring::new(1), table("n int, name text"));
    database.run(
        "CREATE TABLE known (n int, name text);
         CREATE FUNCTION look_up() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN SELECT name INTO STRICT new.name FROM known WHERE n = new.n; RETURN new; END $$;
         CREATE TRIGGER look_up BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION look_up()",
    );
    let sink = Process::ready(&mut wiring.jdbc(&database, &[]));
    wiring.write(numbered(1..=2));
    until("the sink to pause", || sink.health("", "ready").body.contains("refuses every row"));
    assert_eq!(wiring.dead_letters(), [""; 0]);

    database.run("INSERT INTO known VALUES (3, 'three')");
    wiring.write(numbered(3..=3));
    wiring.until_caught_up();
    assert_eq!((wiring.dead_letters(), database.run("SELECT * FROM t")), (numbered(1..=2), vec!["3|three".into()]));
    until("the sink to be ready", || sink.health("", "ready").status == 200);
}

#[test]
fn an_idle_sink_is_not_ready_while_its_database_is_closed() {
    let (wiring, database, other) = (Wiring::new(1), table("n int"), table("n int"));
    let sink = Process::ready(&mut wiring.jdbc(&database, &[]));
    let name = &database.name;
    other.run(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false"));
    other.run(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"));
    until("the outage to show", || sink.health("", "ready").body.contains("not currently accepting connections"));
    other.run(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true"));
    until("the sink to be ready", || sink.health("", "ready").status == 200);
}

#[test]
fn the_log_has_the_position_and_the_constraint_and_the_dead_letter_has_the_row() {
    let (wiring, database) = (Wiring::new(1), table("who text, n int CONSTRAINT positive CHECK (n > 0)"));
    let sink = Process::ready(&mut wiring.jdbc(&database, &[]));
    wiring.write([r#"{"who":"private","n":-1}"#]);
    sink.until_logged("violates check constraint `positive`");
    wiring.until_caught_up();
    assert!(sink.log().contains(&format!("{}[0]@0", wiring.input)) && !sink.log().contains("private"));
    assert!(wiring.tool("dlq list", &[], 0).stdout().contains("Failing row contains (private, -1)"));
}
