use leat_harness::{http, until};

use super::{assert_no_errors, browse, page};
use crate::server::rig::Server;
use crate::support::{NDJSON, Stream, table};

#[test]
fn one_order_among_100_000_is_traced_to_its_dead_letter_edited_and_replayed_and_is_then_one_row() {
    let database = table("id int, amount int");
    let definition =
        format!("http --port=0 | filter --expression='payload.id > 0' | jdbc --url={} --table-name=t", database.url);
    let stream = Stream::run(&definition, &[]);
    let order = |id| format!("{{\"id\": {id}, \"amount\": {}}}\n", if id == 61_004 { "\"twelve\"" } else { "5" });
    for thousand in 0..100 {
        http::send(&stream.process.url(), NDJSON, (1..=1000).map(|n| order(thousand * 1000 + n)).collect::<String>());
    }
    database.until_rows("SELECT count(*) FROM t", &["99999"]);

    let server = Server::with(&["--observe"], &[]);
    let browser = browse(&server, "topology");
    browser.until_shown(&stream.name);
    browser.open(&page(&server, ""));
    browser.click_at(&format!("//a[normalize-space() = '{}']", stream.name));
    browser.click("Trace");
    browser.fill("wanted", "payload.id == 61004");
    browser.press(leat_harness::Browser::ENTER);
    browser.until_shown("twelve");
    browser.click("Edit and replay");
    browser.fill("letter-value", r#"{"id": 61004, "amount": 12}"#);
    browser.click("Replay");
    database.until_rows("SELECT count(*), count(DISTINCT id) FROM t", &["100000|100000"]);
    assert_eq!(database.run("SELECT amount FROM t WHERE id = 61004"), ["12"]);
    browser.until_gone("Edit and replay");
    assert_no_errors(&browser);
}

#[test]
fn fused_steps_have_their_places_in_the_graph_and_in_a_trace() {
    let stream = Stream::run("http --port=0 | bridge | large: filter --expression='payload.n > 5' | log", &["--fuse"]);
    http::send(&stream.process.url(), NDJSON, r#"{"n": 1}"#);
    let notes = format!("{}.leat.filtered", stream.topic("log"));
    until("the note", || stream.kafka.partitions(&notes) > 0 && !stream.kafka.read(&notes).is_empty());

    let server = Server::with(&["--observe"], &[]);
    let browser = browse(&server, "topology");
    browser.until_shown(&stream.name);
    browser.open(&page(&server, ""));
    browser.click_at(&format!("//a[normalize-space() = '{}']", stream.name));
    browser.until_shown("inside log");
    browser.click("Trace");
    browser.fill("wanted", "payload.n == 1");
    browser.press(leat_harness::Browser::ENTER);
    browser.until_shown("bridge passed it on");
    browser.until_shown("large filtered it out");
    assert_no_errors(&browser);
}
