use leat_harness::{Process, until};

use super::{assert_no_errors, browse, page};
use crate::server::rig::Server;

/// The reason of each dead letter names its value.
const FAILING: &str = "--expression=T(Integer).parseInt(payload)";

#[test]
fn a_discard_takes_exactly_the_letters_that_were_selected_and_the_list_is_paged_and_fresh() {
    let server = Server::start();
    let input = server.topic("in");
    server.kafka.create(&input, 2, &[]);
    server.deploy(&format!(":NAME.in > first: filter --expression=6/payload.length()!=-1 | transform {FAILING} | log"));
    let write = |values: &[String]| server.kafka.write(&input, values);
    let named = |word: &str, count: usize| (0..count).map(|n| format!("{word}{n:03}")).collect::<Vec<_>>();
    write(&named("bulk", 150));
    write(&named("rare", 3));
    until("the letters", || server.status()["apps"][1]["deadLetters"] == 153);

    let browser = browse(&server, "streams/NAME/dead-letters");
    let mut listed = Vec::new();
    for range in ["1–50", "51–100", "101–150", "151–153"] {
        if !listed.is_empty() {
            browser.click("Older");
        }
        browser.until_shown(&format!("{range} of 153"));
        listed.extend(browser.texts(".letters summary"));
    }
    assert_eq!(crate::support::sorted(listed), server.dead_letters("transform"));

    // An earlier app gets a letter too, and the tab stays with its app.
    write(&[String::new()]);
    until("the other app's letter", || browser.texts(".chooser .dead") == ["1", "153"]);
    assert!(browser.texts(".chooser [aria-current=true]")[0].starts_with("transform"));

    // What was selected under one filter is not under the next, even before its answer has come.
    browser.click_at("//*[@id='select-page']");
    browser.fill("reason", "no such reason");
    assert!(!browser.is_enabled("Discard"));
    browser.until_shown("No reason has this text");
    browser.fill("reason", "RARE");
    browser.until_shown("1–3 of 3");
    browser.click_at("//tr[contains(., 'rare001')]//input");
    browser.click("Discard");
    browser.until_shown("Discard 1 dead letter?");
    browser.click("Discard");
    browser.until_shown("1–2 of 2");

    // One letter goes and another comes, so that the count stays.
    let discard = "/leat/streams/NAME/apps/transform/dead-letters/discard?reason=rare000";
    assert_eq!(server.call("POST", discard, &[], "").status, 200);
    write(&["rare777".to_owned()]);
    until("the new list", || browser.texts(".letters summary") == ["rare777", "rare002"]);

    browser.fill("reason", "bulk");
    browser.click("Select all 150");
    browser.until_shown("150 selected");
    browser.click("Discard");
    browser.until_shown("Discard 150 dead letters?");
    write(&["bulk-after".to_owned()]);
    until("the late letter", || server.dead_letters("transform").len() == 153);
    browser.click("Discard");
    browser.until_shown("Discarded 150 dead letters");
    assert_eq!(server.dead_letters("transform"), ["bulk-after", "rare002", "rare777"]);
    assert_no_errors(&browser);
}

#[test]
fn a_replay_explains_the_letters_that_it_leaves_and_takes_those_from_before_a_reset_when_told_to() {
    let server = Server::start();
    server.kafka.create(&server.topic("in"), 1, &[]);
    server.kafka.write(&server.topic("in"), ["one"]);
    server.deploy(&format!(":NAME.in > transform {FAILING} > :NAME.out"));
    until("the letter", || server.dead_letters("transform") == ["one"]);
    server.stream(&["undeploy", "NAME"]);
    Process::finish(&mut server.command(&["offsets", "reset", "NAME.transform", "--to-earliest"]), 0);
    server.stream(&["deploy", "NAME", "--properties", "app.transform.expression=payload"]);
    let outputs = || server.kafka.texts(&server.topic("out"));
    until("the record to be read again", || outputs() == ["one"]);

    let browser = browse(&server, "streams/NAME/dead-letters");
    browser.until_shown("before a reset");
    for is_told in [false, true] {
        browser.click_at("//*[@id='select-page']");
        browser.click("Replay");
        browser.until_shown("Replay those too");
        if is_told {
            browser.click_at("//*[@id='before-reset']");
        }
        browser.click("Replay");
        if !is_told {
            browser.until_shown("The replay has left 1 dead letter waiting");
            browser.until_shown("would then count them twice");
            assert_eq!(server.dead_letters("transform"), ["one"]);
        }
    }
    browser.until_shown("No dead letters");
    until("the replay", || outputs() == ["one", "one"]);

    let times = server.topic("times");
    server.kafka.create(&times, 1, &[]);
    server.kafka.write_events(&times, [("k", 1_750_000_600_000, "in time"), ("k", 1_750_000_000_000, "late")]);
    server.stream(&["create", "NAME-late", ":NAME.times > aggregate --window=tumbling:1m --grace=0s", "--deploy"]);
    browser.open(&page(&server, "streams/NAME-late/dead-letters"));
    browser.until_shown("window no longer kept");
    browser.click_at("//*[@id='select-page']");
    browser.click("Replay");
    browser.click("Replay");
    browser.until_shown("--retention no longer keeps are left waiting: 1");

    let rows = server.topic("rows");
    server.kafka.create(&rows, 1, &[]);
    server.kafka.write_events(&rows, [("k", 1_750_000_000_000, "old"), ("k", 1_750_000_000_001, "2")]);
    server.stream(&["create", "NAME-rows", &format!(":NAME.rows > transform {FAILING} | table"), "--deploy"]);
    browser.open(&page(&server, "streams/NAME-rows/dead-letters"));
    for outcome in ["could overwrite newer data", "Replayed 1 dead letter"] {
        browser.until_shown("1–1 of 1");
        browser.click_at("//*[@id='select-page']");
        browser.click("Replay");
        if outcome.starts_with("Replayed") {
            browser.click_at("//*[@id='out-of-order']");
        }
        browser.click("Replay");
        browser.until_shown(outcome);
    }
    assert_no_errors(&browser);
}
