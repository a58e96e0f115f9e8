//! An edit of a stream that has no journal yet, because release 0.1.0 ran it.

use leat_harness::Process;

use super::{HTTP, JDBC};
use crate::released::fixture::Restored;

#[test]
fn a_stream_is_taken_up_from_its_groups_and_edited_at_once() {
    let relabelled = format!("{HTTP} | filter | store: {JDBC}");
    for (fixture, definition, rows) in [
        ("postgres-stopped", format!("{HTTP} | filter | {JDBC}"), ["1", "3", "5", "6", "7", "8"]),
        // The database has 6 and 8, and the dead letter 7, of which the group knows nothing.
        ("postgres-killed", relabelled, ["1", "3", "5", "6", "8", "9"]),
    ] {
        let restored = Restored::new(fixture);
        let (database, group) = (restored.postgres(), restored.topic("jdbc"));
        let process = Process::start(restored.run(&definition).env("LEAT_URL", &database.url));
        process.until_logged(&format!("`leat dlq discard {group}`"));
        let waiting: Vec<_> = restored.waiting("jdbc").iter().map(|letter| letter["value"]["n"].to_string()).collect();
        assert_eq!(waiting.concat(), if fixture == "postgres-killed" { "47" } else { "4" });
        Process::finish(&mut restored.leat(&["dlq", "discard", &group]), 0);
        database.until_rows("SELECT n FROM t ORDER BY n", &rows);
    }
}

#[test]
fn a_processor_whose_offsets_expired_before_it_had_a_journal_stops_with_the_command() {
    let stream = super::Edited::new();
    stream.run(&[HTTP, "filter", JDBC]);
    stream.kafka.delete(&stream.topic("leat.journal"));
    stream.kafka.delete_group(&stream.topic("filter"));
    let stopped = Process::finish(&mut stream.command(&[HTTP, "filter", JDBC]), 1);
    stream.assert_says(&stopped, "has written NAME.filter and has no offsets");
    Process::finish(&mut stream.leat(&["offsets", "reset", "NAME.filter", "--to-latest"]), 0);
    stream.run(&[HTTP, "filter", JDBC]);
}
