use leat_harness::{Browser, Signal, until};

use super::{assert_no_errors, browse, page};
use crate::server::rig::{Load, Server};

/// The rate over a topic of the graph.
fn rate(browser: &Browser, topic: &str) -> Option<f64> {
    let text = browser.texts(&format!(".topic[title^='{topic},'] .rate")).pop()?;
    text.trim_matches(['≈', ' ', '/', 's']).parse().ok()
}

#[test]
fn each_topic_shows_how_fast_it_is_written_and_only_busy_edges_move() {
    let server = Server::with(&["--partitions=1"], &[]);
    let [clicks, table] = ["clicks", "table"].map(|label| server.topic(label));
    server.deploy(":NAME.clicks > join --table=NAME.table --expression=payload > :NAME.out");
    server.stream(&["create", "NAME-feed", "http --port=0 --key-expression=payload.n > :NAME.table", "--deploy"]);
    server.stream(&["create", "NAME-tap", ":NAME.table > log", "--deploy"]);
    let app = |stream: &str| server.get(&format!("/leat/streams/NAME-{stream}"))["apps"][0].take();
    let load = Load::on(app("feed")["url"].as_str().unwrap());

    let browser = browse(&server, "streams/NAME");
    until("the table alone to move", || {
        rate(&browser, &table) > Some(0.0)
            && rate(&browser, &clicks) == Some(0.0)
            && browser.texts(".flowing").len() == 1
    });

    // Its reader takes nothing, and the topic is written all the same.
    let reader = app("tap")["instances"][0]["pid"].as_u64().unwrap() as u32;
    leat_harness::Process::signal_id(reader, Signal::STOP);
    browser.open(&page(&server, "streams/NAME-tap"));
    browser.until_shown("log is paused");
    until("the writer's rate", || rate(&browser, &table) > Some(0.0) && browser.texts(".flowing").is_empty());
    load.end();
    assert_no_errors(&browser);
}

#[test]
fn many_records_tabs_stay_live_and_a_frozen_server_is_not_taken_for_a_ready_one() {
    let server = Server::start();
    let url = server.deploy("http --port=0 | log");
    let browser = browse(&server, "streams/NAME/records");
    for _ in 0..6 {
        browser.until_shown("A live sample");
        browser.open_window(&page(&server, "streams/NAME/records"));
    }
    server.echo(&url, "seen in the seventh");
    browser.until_shown("seen in the seventh");
    until("the states", || browser.texts(".state") == ["ready", "ready"]);

    server.process.signal(Signal::STOP);
    browser.until_shown("The server does not answer");
    assert_eq!(browser.texts(".state"), ["unknown", "unknown"]);
    assert!(browser.texts(".rate, .lag").is_empty() && !browser.is_enabled("Undeploy"));
    assert!(browser.text().contains("What is shown is from "));
    server.process.signal(Signal::CONT);
    browser.until_gone("does not answer");
    until("the states", || browser.texts(".state") == ["ready", "ready"]);
    assert_no_errors(&browser);
}

#[test]
fn scale_and_restart_ask_first_and_instances_are_told_apart_in_the_list_and_the_log() {
    let server = Server::start();
    let url = server.deploy("http --port=0 --partitions=1 | log");
    let browser = browse(&server, "streams/NAME");
    let of_log = |button: &str| format!("//tr[2]//button[. = '{button}'][not(@disabled)]");
    browser.click_at(&of_log("Restart"));
    browser.until_shown("Restart log?");
    browser.click("Cancel");

    browser.click_at(&of_log("Scale"));
    browser.until_shown("from 1 to 99");
    for count in ["0", "100", "1001"] {
        assert!(server.refusal(&["scale", "NAME", "log", count], 2).contains("from 1 to 99 instances"));
    }
    browser.fill("count", &format!("100{}", Browser::ENTER));
    browser.fill("count", &format!("2{}", Browser::ENTER));
    browser.until_shown("is at release 2");
    until("one at work and one standing by", || {
        let instances = browser.texts("tr:nth-child(2) [data-title=Instances]").concat();
        instances.matches("standby").count() == 1 && instances.matches("1 partition").count() == 1
    });

    browser.click("Logs");
    until("lines of both", || {
        let lines = browser.texts(".log pre > span");
        ["#1 ", "#2 "].iter().all(|name| lines.iter().any(|line| line.starts_with(name) && line.contains("ready")))
    });
    assert!(server.stream(&["logs", "NAME"]).contains("\nlog #2 | "));
    let load = Load::on(&url);
    browser.until_shown("log-sink : ");
    let selected = browser
        .run("getSelection().selectAllChildren(document.querySelector('.log span')); return getSelection().toString()");
    browser.until_shown("Paused while text is selected");
    load.go_on();
    until("the page to be drawn again", || rate(&browser, &server.topic("http")) > Some(0.0));
    assert_eq!(browser.run("return getSelection().toString()"), selected);
    assert!(selected.as_str().unwrap().contains("INFO"), "{selected}");
    assert_no_errors(&browser);
}
