//! What stops an app rather than let it skip records, and `leat offsets`.

use leat_harness::Process;

use crate::support::{Wiring, assert_each_once, json_lines, numbered, table};

fn catch_up(wiring: &Wiring, command: &mut std::process::Command) {
    let mut app = Process::ready(command);
    wiring.until_caught_up();
    app.stop();
}

#[test]
fn a_restored_database_stops_the_sink_until_an_operator_chooses() {
    for (choice, rows) in [("--to-stored", 30), ("--to-current", 20)] {
        let (wiring, database) = (Wiring::new(2), table("n int"));
        wiring.write(numbered(1..=10));
        catch_up(&wiring, &mut wiring.jdbc(&database, &[]));
        database.run("CREATE TABLE backup AS SELECT * FROM leat_offsets");
        wiring.write(numbered(11..=20));
        catch_up(&wiring, &mut wiring.jdbc(&database, &[]));
        database
            .run("DELETE FROM t WHERE n > 10; DELETE FROM leat_offsets; INSERT INTO leat_offsets SELECT * FROM backup");

        wiring.write(numbered(21..=30));
        Process::finish(&mut wiring.jdbc(&database, &[]), 1)
            .assert_logged(&format!("leat offsets reset {} {choice}", wiring.group));
        assert_each_once(&database, 10);
        wiring.tool("offsets reset", &[choice], 0);
        catch_up(&wiring, &mut wiring.jdbc(&database, &[]));
        assert_each_once(&database, rows);
    }
}

#[test]
fn a_topic_that_is_made_again_stops_a_running_app_and_a_starting_one() {
    for is_sink in [false, true] {
        let (wiring, database) = (Wiring::new(1), table("n int"));
        let command = || if is_sink { wiring.jdbc(&database, &[]) } else { wiring.processor("bridge", &[]) };
        wiring.write(numbered(1..=3));
        let mut running = Process::ready(&mut command());
        wiring.until_caught_up();
        running.signal(leat_harness::Signal::STOP);
        wiring.kafka.delete(&wiring.input);
        wiring.kafka.create(&wiring.input, 1, &[]);
        wiring.write(numbered(4..=9));
        running.signal(leat_harness::Signal::CONT);
        assert_eq!(running.exit().code(), Some(1));
        running.assert_logged("made again");
        Process::finish(&mut command(), 1).assert_logged("--to-earliest");

        wiring.tool("offsets reset", &["--to-earliest"], 0);
        catch_up(&wiring, &mut command());
        if is_sink { assert_each_once(&database, 9) } else { assert_eq!(wiring.outputs(), numbered(1..=9)) }
    }
}

#[test]
fn records_lost_to_retention_stop_the_app() {
    for is_sink in [false, true] {
        let (wiring, database) = (Wiring::new(1), table("n int"));
        let command = || if is_sink { wiring.jdbc(&database, &[]) } else { wiring.processor("bridge", &[]) };
        wiring.write(numbered(0..2));
        catch_up(&wiring, &mut command());
        wiring.write(numbered(2..8));
        wiring.kafka.delete_before(&wiring.input, 5);
        let stopped = Process::finish(&mut command(), 1);
        stopped.assert_logged("offsets 2 to 4");
        stopped.assert_logged("--to-current");

        wiring.tool("offsets reset", &["--to-current"], 0);
        catch_up(&wiring, &mut command());
        if is_sink { assert_each_once(&database, 5) } else { assert_eq!(wiring.outputs(), numbered([0, 1, 5, 6, 7])) }
    }
}

#[test]
fn a_stopped_sink_shows_its_lag_and_reprocesses_from_a_point_in_time() {
    let (wiring, database) = (Wiring::new(1), table("n int"));
    let write_on = |day: i64| {
        wiring.kafka.write_at(&wiring.input, 1_735_603_200_000 + day * 86_400_000, &format!(r#"{{"n":{day}}}"#))
    };
    (1..=3).for_each(write_on);
    let mut sink = Process::ready(&mut wiring.jdbc(&database, &[]));
    wiring.until_caught_up();
    wiring.tool("offsets reset", &["--to-earliest"], 1).assert_logged("stop every instance");
    sink.stop();

    write_on(4);
    let shown = json_lines(&wiring.tool("offsets show", &["--json"], 0).stdout());
    let row = shown.iter().find(|row| row["topic"] == *wiring.input).unwrap();
    assert_eq!((&row["offset"], &row["lag"]), (&3.into(), &1.into()));
    wiring.tool("offsets reset", &["--to-earliest", "--dry-run"], 0);
    assert_eq!(wiring.kafka.committed(&wiring.group, &wiring.input), [3]);

    wiring.tool("offsets reset", &["--to-time=2025-01-02T12:00:00Z"], 0);
    // The second start must not apply the reset again.
    (0..2).for_each(|_| catch_up(&wiring, &mut wiring.jdbc(&database, &[])));
    assert_eq!(database.run("SELECT n FROM t"), ["1", "2", "3", "3", "4"]);
}
