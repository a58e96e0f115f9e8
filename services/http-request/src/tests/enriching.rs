//! `--into`, `--when`, and the options that say how to treat an API.

use std::time::{Duration, Instant};

use super::rig::*;

/// It answers with the status that the record has as its `status`.
fn by_status(call: &Call) -> Answer {
    let status = call.body.split_once(r#""status":"#).map_or(200, |(_, rest)| rest[..3].parse().unwrap());
    answer(status, &[("content-type", "application/json")], "{ \"score\": 0.50 }\n")
}

#[tokio::test]
async fn the_reply_goes_into_the_record_and_the_rest_stays() {
    let mock = Mock::start(by_status).await;
    let records = [r#"{"n":1.10,"big":true}"#, r#"{"n":2, "big":false}"#, r#"{"big":true,"status":404}"#, r#"{"n":3}"#];
    let options = [("into", "checks.risk"), ("when", "payload.big"), ("ok-on", "404")];
    let written = write(&mut mock.app(&options).await, &entries(&records)).await;
    assert_eq!(
        replies(&written),
        [
            r#"{"n":1.10,"big":true,"checks":{"risk":{"score":0.50}}}"#,
            records[1],
            r#"{"big":true,"status":404,"checks":{"risk":null}}"#
        ]
    );
    assert_rejected(&written, "--when gave null");
    assert_eq!(mock.calls().len(), 2);

    let options = [("into", "risk"), ("reply-expression", "body.score")];
    let written = write(&mut mock.app(&options).await, &entries(&["{}", "no object"])).await;
    assert_eq!(replies(&written), [r#"{"risk":0.50}"#]);
    assert_rejected(&written, "--into: the payload");
    assert_eq!(mock.bodies(), ["{}"], "a record that cannot take its reply makes no call");
}

#[tokio::test]
async fn a_status_is_treated_as_the_options_say_and_a_class_spares_outages() {
    let mock = Mock::start(by_status).await;
    let mut app = mock.app(&[("into", "r"), ("ok-on", "4xx, 502"), ("dead-letter-on", "5XX,403,422")]).await;
    let records = [404, 422, 500, 502, 403, 429].map(|status| format!(r#"{{"status":{status}}}"#));
    let written = write(&mut app, &entries(&records)).await;
    assert_eq!(replies(&written), [r#"{"status":404,"r":null}"#, r#"{"status":502,"r":null}"#]);
    assert_eq!((rejected(&written), stopped_at(&written)), (vec![1, 2, 4], Some(5)));
    for wrong in [[("ok-on", "40x"), ("into", "a")], [("ok-on", "404"), ("dead-letter-on", "404")]] {
        assert_eq!(build(&[&wrong[..], &[("url", "http://a/")]].concat()).err().unwrap().option, "ok-on");
    }
}

#[tokio::test]
async fn the_workers_of_an_app_together_keep_to_the_rate() {
    let (mock, began) = (Mock::start(echo).await, Instant::now());
    let options = [("rate-limit", "50/1s"), ("group", "paced")];
    let (mut first, mut second, records) = (mock.app(&options).await, mock.app(&options).await, entries(&["x"; 10]));
    tokio::join!(write(&mut first, &records), write(&mut second, &records));
    assert!(mock.calls().len() == 20 && began.elapsed() >= 19 * Duration::from_millis(20));
    assert_eq!(first.batch_limit(), 100);
}
