//! A sink that is moved to another database, and a reset that must apply once.

use leat_harness::{Database, Process, Signal};

use super::{Edited, HTTP, JDBC};
use crate::support::{Wiring, assert_each_once, crash_between_commits, numbered, table};

fn catch_up(wiring: &Wiring, database: &Database) -> Process {
    let mut sink = Process::ready(&mut wiring.jdbc(database, &[]));
    wiring.until_caught_up();
    sink.stop();
    sink
}

#[test]
fn a_sink_moves_to_another_database_and_back_and_says_which_records_are_where() {
    let (wiring, [first, second]) = (Wiring::new(1), [(); 2].map(|()| table("n int")));
    for (round, database) in [&first, &second, &first, &second].into_iter().enumerate() {
        wiring.write(numbered(2 * round..2 * round + 2));
        let sink = catch_up(&wiring, database);
        if round == 2 {
            sink.assert_logged(&format!("offsets 2 to 3 of {}[0] are in 127.0.0.1", wiring.input));
            sink.assert_logged(&second.name);
        }
    }
    assert_eq!([first, second].map(|it| it.run("SELECT n FROM t").concat()), ["0145", "2367"]);
}

#[test]
fn a_sink_moves_back_to_a_database_that_it_left_while_an_edit_had_changed_its_place() {
    let relabelled = format!("store: {JDBC}");
    for between in [&[HTTP, "filter", JDBC][..], &[HTTP, &relabelled]] {
        let (stream, second) = (Edited::new(), table("n int"));
        let (first, direct) = (&stream.database, &[HTTP, JDBC][..]);
        for (apps, database) in [(direct, first), (between, &second), (direct, &second), (direct, first)] {
            let mut process = Process::ready(stream.command(apps).env("LEAT_URL", &database.url));
            stream.post(&process.url(), 2);
            database.until_rows("SELECT max(n) + 1 FROM t", &[&stream.posted.get().to_string()]);
            process.stop();
        }
        assert_eq!([first, &second].map(|it| it.run("SELECT n FROM t ORDER BY n").concat()), ["0167", "2345"]);
    }
}

#[test]
fn a_sink_that_was_killed_does_not_move_before_its_old_database_has_been_asked() {
    let (wiring, [old, new]) = (Wiring::new(1), [(); 2].map(|()| table("n int")));
    wiring.write(numbered(0..5));
    crash_between_commits(wiring.jdbc(&old, &[]));
    let refused = Process::finish(&mut wiring.jdbc(&new, &[]), 1);
    refused.assert_logged(&format!("leat offsets reset {} --to-current", wiring.group));

    // Under another address, the old database is still the old one.
    catch_up(&wiring, &Database { url: old.url.replace("127.0.0.1", "localhost"), name: String::new() });
    wiring.write(numbered(5..7));
    catch_up(&wiring, &new);
    assert_eq!([old, new].map(|it| it.run("SELECT n FROM t").concat()), ["01234", "56"]);
}

#[test]
fn a_sink_that_is_stopped_while_its_database_refuses_it_can_still_move() {
    let (wiring, [old, new]) = (Wiring::new(1), [(); 2].map(|()| table("n int")));
    let mut stuck = Process::ready(&mut wiring.jdbc(&old, &[]));
    old.run("DROP TABLE t");
    wiring.write(numbered(0..5));
    stuck.until_logged("paused");
    stuck.stop();
    catch_up(&wiring, &new);
    assert_each_once(&new, 5);
}

#[test]
fn a_reset_applies_once_though_a_former_owner_wakes_in_the_middle_of_its_claim() {
    for boundary in ["before-claim", "before-overwrite"] {
        let (wiring, database) = (Wiring::new(1), table("n int"));
        wiring.write(numbered(0..5));
        catch_up(&wiring, &database);
        wiring.tool("offsets reset", &["--to-earliest"], 0);
        let mut frozen =
            Process::start(wiring.jdbc(&database, &[]).env("LEAT_TEST_FAULT", format!("STOP:{boundary}:1")));
        frozen.until_logged("strikes");
        catch_up(&wiring, &database);

        frozen.signal(Signal::CONT);
        frozen.until_ready();
        wiring.write(numbered([5]));
        wiring.until_caught_up();
        frozen.stop();
        assert_eq!(database.run("SELECT n FROM t").concat(), "01234012345", "{boundary}");
    }
}
