//! `GET /state` over HTTP, on loopback.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use leat_core::Record;
use leat_core::app::InputKind;
use leat_runtime::admin;
use leat_runtime::queries::{Owners, Queryable};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::rig::{NOW, Rig, record};
use super::runner::{run, runner};
use crate::{AGGREGATE, TABLE};

async fn serve(states: Vec<Arc<Queryable>>) -> String {
    let url = admin::serve([127, 0, 0, 1].into(), 0, Arc::new([]), states).await.unwrap();
    url.trim_start_matches("http://").to_owned()
}

async fn serve_rig(rig: &mut Rig, partition: i32, owners: Option<Arc<dyn Owners>>) -> (String, Arc<Queryable>) {
    let state = Queryable::of(&rig.stage, owners).unwrap();
    state.publish(partition, rig.task.store().unwrap().committed());
    (serve(vec![state.clone()]).await, state)
}

async fn request(address: &str, target: &str, token: Option<&str>) -> (u16, String) {
    let mut socket = tokio::net::TcpStream::connect(address).await.unwrap();
    let authorization = token.map(|token| format!("Authorization: bearer {token}\r\n")).unwrap_or_default();
    socket.write_all(format!("GET {target} HTTP/1.0\r\n{authorization}\r\n").as_bytes()).await.unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).await.unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

async fn get(address: &str, target: &str) -> (u16, Value) {
    let (status, body) = request(address, target, Some("secret")).await;
    (status, serde_json::from_str(&body).unwrap())
}

/// Follows `next` to the end, and returns each row as `KEY=VALUE`.
async fn all_pages(address: &str, target: &str) -> Vec<String> {
    let (mut rows, mut after) = (Vec::new(), String::new());
    loop {
        let (status, page) = get(address, &format!("{target}{after}")).await;
        assert_eq!(status, 200, "{page}");
        let text = |row: &Value| format!("{}={}", row["key"].as_str().unwrap(), row["value"]);
        rows.extend(page["rows"].as_array().unwrap().iter().map(text));
        let Some(next) = page["next"].as_str() else { return rows };
        after = format!("&after={next}");
    }
}

#[tokio::test]
async fn a_stream_and_a_table_each_show_their_value() {
    let mut runner = runner(&[(&AGGREGATE, "--group=sum --expression=#sum(payload)"), (&TABLE, "--group=last")]);
    let address = serve(runner.queryables()).await;
    run(&mut runner, ["k 1 1", "k 3 2"].map(|line| ("in", record(line)))).await;
    assert_eq!(get(&address, "/state/k").await, (200, json!({"key": "k", "value": 4, "timestamp": 2})));
    assert_eq!(get(&address, "/state/k?app=last").await.1["value"], 3);
    run(&mut runner, [("in", record("k - 3"))]).await;
    assert_eq!(get(&address, "/state/k?app=last").await.0, 404);
    assert!(get(&address, "/state/k?app=lost").await.1["error"].as_str().unwrap().ends_with("sum, last"));
}

#[tokio::test]
async fn a_port_that_other_hosts_can_reach_serves_state_only_with_a_token() {
    for (options, status) in [("", 403), ("--state-token=secret", 200)] {
        let mut rig = Rig::new(&TABLE, options);
        let (_, state) = serve_rig(&mut rig, 0, None).await;
        let url = admin::serve([0, 0, 0, 0].into(), 0, Arc::new([]), vec![state]).await.unwrap();
        let (answered, body) = get(&url.replace("http://0.0.0.0", "127.0.0.1"), "/state").await;
        assert!(answered == status && body.to_string().contains("--state-token") == (status == 403), "{body}");
    }
}

#[tokio::test]
async fn only_committed_state_is_shown_and_only_with_the_token() {
    let mut rig = Rig::new(&TABLE, "--state-token=secret");
    let (address, _) = serve_rig(&mut rig, 0, None).await;
    rig.main("k old 1");
    rig.task.process(record("k new 2").into(), NOW, &mut Vec::new()).unwrap();
    assert_eq!(get(&address, "/state/k").await.1["value"], "old");
    for token in [None, Some("secre"), Some("SECRET")] {
        assert_eq!(request(&address, "/state", token).await.0, 401);
    }
}

#[tokio::test]
async fn any_key_and_value_can_be_read() {
    let mut rig = Rig::new(&TABLE, "");
    let (address, _) = serve_rig(&mut rig, 0, None).await;
    rig.main(r#"a/é+ {"n":1.10} 1"#);
    rig.feed(InputKind::Main, Record { key: Some(vec![0, 0xff].into()), ..Record::of(vec![0xfe]) });
    let (_, body) = request(&address, "/state/a/%C3%A9+", None).await;
    assert_eq!(body, "{\"key\":\"a/é+\",\"value\":{\"n\":1.10},\"timestamp\":1}\n");
    let expected = json!({"key_base64": "AP8=", "value_base64": "/g==", "timestamp": NOW});
    assert_eq!(get(&address, "/state/%00%FF").await.1, expected);
    for wrong in ["?limit=0", "?after=x", "?since=5", "?until=noon", "?form=a", "/k?from=a"] {
        assert_eq!(get(&address, &format!("/state{wrong}")).await.0, 400, "{wrong}");
    }
}

#[tokio::test]
async fn ranges_of_keys_and_windows_come_in_pages() {
    let mut rig = Rig::new(&AGGREGATE, "--window=tumbling:1s --grace=0 --retention=1h --expression=#sum(payload)");
    let (address, _) = serve_rig(&mut rig, 0, None).await;
    let keys = ["a", "b", "bb", "c"];
    (0..50).for_each(|second| keys.iter().for_each(|key| _ = rig.main(&format!("{key} {second} {second}500"))));
    let first = json!({
        "key": "b", "windowStart": "1970-01-01T00:00:00Z", "windowEnd": "1970-01-01T00:00:01Z", "value": 0, "timestamp": 500
    });
    assert_eq!(get(&address, "/state/b").await.1["rows"][0], first);
    for (query, keys, seconds) in [
        ("?", &keys[..], 0..50),
        ("/b?since=1970-01-01T01:00:47+01:00", &keys[1..2], 47..50),
        ("?from=aa&to=bb&since=2001&until=5000", &keys[1..3], 3..6),
        ("?from=c&to=a", &[], 0..0),
        ("?until=-1", &[], 0..0),
    ] {
        let rows = keys.iter().flat_map(|key| seconds.clone().map(move |second| format!("{key}={second}")));
        let rows: Vec<_> = rows.collect();
        for limit in [1, 3, 100] {
            assert_eq!(all_pages(&address, &format!("/state{query}&limit={limit}")).await, rows, "{query}");
        }
    }
}

/// Two partitions by the parity of a key's last byte, of which the second is at this address.
struct Second(String);

impl Owners for Second {
    fn partitions(&self, key: Option<&[u8]>) -> Result<Vec<i32>, String> {
        Ok(key.map_or(vec![0, 1], |key| vec![i32::from(key[key.len() - 1] % 2)]))
    }

    fn ask<'a>(&'a self, _: i32, target: &'a str, token: Option<&'a str>) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        Box::pin(async move {
            let (status, body) = request(&self.0, target, token).await;
            if status == 200 { Ok(body.into()) } else { Err(body) }
        })
    }
}

#[tokio::test]
async fn an_instance_asks_the_owner_of_a_partition_that_it_lacks() {
    let [mut even, mut odd] = [(); 2].map(|()| Rig::new(&TABLE, "--state-token=secret"));
    let (owner, state) = serve_rig(&mut odd, 1, None).await;
    let (address, _) = serve_rig(&mut even, 0, Some(Arc::new(Second(owner)))).await;
    even.main("k0 0 0; k2 2 0; k4 4 0; k6 6 0");
    // Values so large that the owner's pages end early.
    let large = "x".repeat(5 << 20);
    odd.main(&format!("k1 {large} 0; k3 3 0; k9 9 0"));
    assert_eq!(get(&address, "/state/k3").await.1["value"], 3);
    assert_eq!(get(&address, "/state/k5").await.0, 404);
    for limit in [2, 100] {
        let rows = all_pages(&address, &format!("/state?limit={limit}")).await;
        assert_eq!(rows.iter().map(|row| &row[..2]).collect::<Vec<_>>(), ["k0", "k1", "k2", "k3", "k4", "k6", "k9"]);
    }
    state.withdraw(1);
    assert_eq!((get(&address, "/state/k3").await.0, get(&address, "/state/k2").await.0), (503, 200));
}

#[tokio::test]
async fn late_records_are_counted() {
    let mut rig = Rig::new(&AGGREGATE, "--label=counted --window=tumbling:1s --grace=0 --late-topic=late");
    rig.main("k v 100000; k v 5000; k v 6000");
    let (_, metrics) = request(&serve(Vec::new()).await, "/metrics", None).await;
    assert!(metrics.contains("leat_records_late_total{app=\"counted\"} 2\n"), "{metrics}");
}
