use leat_harness::{Process, until};
use serde_json::{Value, json};

use super::rig::Server;
use crate::support::{json_lines, sorted};

const LETTERS: &str = "/leat/streams/NAME/apps/transform/dead-letters";

/// Its transform has failed so many records.
fn with_letters(count: usize) -> Server {
    let server = Server::start();
    server.kafka.create(&server.topic("in"), 1, &[]);
    server.kafka.write(&server.topic("in"), (0..count).map(|n| format!("v{n}")));
    server.deploy(":NAME.in > transform --expression=payload.n > :NAME.out");
    server.kafka.until_caught_up(&server.topic("transform"), &server.topic("in"));
    server
}

fn settle(server: &Server, path: &str, body: &str) -> Value {
    let answer = server.call("POST", &format!("{LETTERS}/{path}"), &[], body);
    assert_eq!(answer.status, 200, "{}", answer.body);
    serde_json::from_str::<Value>(&answer.body).unwrap()["count"].take()
}

#[test]
fn replays_at_once_all_succeed_and_replay_each_letter_once() {
    const COUNT: usize = 3000;
    let server = with_letters(COUNT);
    server.update("app.transform.expression=payload");
    let by_command = || {
        let log = Process::finish(&mut server.command(&["dlq", "replay", "NAME.transform"]), 0).log();
        log.strip_prefix("replayed ").unwrap().split(' ').next().unwrap().parse::<u64>().unwrap()
    };
    let by_route = || settle(&server, "replay", "").as_u64().unwrap();
    let replayed: u64 = std::thread::scope(|scope| {
        let runs = [scope.spawn(by_command), scope.spawn(by_route), scope.spawn(by_command), scope.spawn(by_route)];
        runs.map(|run| run.join().unwrap()).iter().sum()
    });
    assert_eq!(replayed, COUNT as u64);
    let retries = format!("retry.{}.{}", server.topic("in"), server.topic("transform"));
    server.kafka.until_caught_up(&server.topic("transform"), &retries);
    assert_eq!(sorted(server.kafka.texts(&server.topic("out"))), sorted((0..COUNT).map(|n| format!("v{n}"))));
}

#[test]
fn letters_are_settled_by_their_ids_and_a_selector_that_is_not_understood_selects_none() {
    let server = with_letters(3);
    for (path, body) in [("discard?reson=v1", ""), ("discard", r#"{"reason": "v1"}"#), ("discard", "{}")] {
        assert_eq!(server.call("POST", &format!("{LETTERS}/{path}"), &[], body).status, 400, "{path} {body}");
    }
    assert_eq!(settle(&server, "discard", r#"{"letters": []}"#), 0);
    let ids: Vec<_> =
        json_lines(&server.call("GET", LETTERS, &[], "").body).iter().map(|it| it["letter"].clone()).collect();
    let second = json!({"letters": [ids[1]]}).to_string();
    assert_eq!([settle(&server, "discard", &second), settle(&server, "discard", &second)], [1, 0]);
    Process::finish(
        &mut server.command(&["dlq", "discard", "NAME.transform", "--letters", ids[2].as_str().unwrap()]),
        0,
    );
    assert_eq!(server.dead_letters("transform"), ["v0"]);
}

#[test]
fn the_count_goes_on_from_where_it_was_and_reads_no_settled_letter_again() {
    let server = with_letters(10_020);
    let page = || server.get(&format!("{LETTERS}/page"));
    let until_count = |count: usize| until("the count", || server.status()["apps"][0]["deadLetters"] == count);
    until_count(10_000);
    assert_eq!(page()["isComplete"], false);

    // The first letter stays, so that a search could begin no later than there.
    let ids = server.get(&format!("{LETTERS}/ids"));
    let ids: Vec<_> = ids.as_array().unwrap().iter().map(|it| &it["letter"]).take(9_999).collect();
    assert_eq!(settle(&server, "discard", &json!({"letters": ids}).to_string()), 9_999);
    until_count(21);
    assert_eq!([&page()["isComplete"], &page()["letters"][20]["value"]], [&json!(true), &json!("v0")]);

    // With their markers gone, a search would find the settled letters again.
    let markers = format!("settled.{}", server.topic("transform"));
    server.kafka.set(&markers, "cleanup.policy", "delete");
    server.kafka.delete_before(&markers, 9_000);
    server.kafka.write(&server.topic("in"), ["new"]);
    until_count(22);
    assert_eq!(page()["letters"][0]["value"], "new");
}
