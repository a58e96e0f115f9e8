use leat_core::app::DeliveryOutcome;
use leat_core::{Rejection, RejectionKind, id};

use super::rig::*;
use crate::HTTP;

const NDJSON: (&str, &str) = ("content-type", "application/x-ndjson");

#[tokio::test]
async fn a_batch_is_one_submission_with_a_json_record_and_an_id_for_each_line() {
    let app = start(&[("key-header", "k")]).await;
    app.post(&[NDJSON, ("idempotency-key", "b"), ("k", "1")], "{\"a\":1}\n{\"a\":1}\n").await.accepted();
    let [records] = app.submissions().try_into().unwrap();
    assert_eq!(records.iter().map(id::of).collect::<Vec<_>>(), [Some("b#1"), Some("b#2")]);
    for record in records {
        assert_eq!((value(&record), header(&record, "contentType")), ("{\"a\":1}", Some("application/json")));
        assert_eq!(record.key.unwrap(), "1");
    }
}

#[tokio::test]
async fn line_ends_blank_lines_a_bom_and_compression_change_nothing() {
    let (app, mut random) = (start(&[]).await, fastrand::Rng::with_seed(1));
    let lines = ["{\"a\": \"é\\n\"}", "[18446744073709551616, 1e999]", "\"text\"", "null"];
    let id = ("idempotency-key", "b");
    app.post(&[NDJSON, id], lines.join("\n")).await.accepted();
    let clean = app.submissions();
    assert_eq!(clean[0].iter().map(value).collect::<Vec<_>>(), lines);

    for _ in 0..50 {
        let mut body = random.choice(["", "\u{feff}", "\n", "\u{feff}\r\n"]).unwrap().to_owned();
        for line in lines {
            body += line;
            body += random.choice(["\n", "\r\n", "\r", " \n\n", "\r\n\t\r\n"]).unwrap();
        }
        let utf16: Vec<u8> = body.encode_utf16().flat_map(u16::to_le_bytes).collect();
        match random.u8(..3) {
            0 => app.post(&[("content-type", "Application/JSONL; charset=utf-8"), id], body).await,
            1 => app.post(&[("content-type", "application/x-ndjson; charset=utf-16"), id], utf16).await,
            _ => app.post(&[NDJSON, id, ("content-encoding", "gzip")], gzip(body.as_bytes())).await,
        }
        .accepted();
        assert_eq!(app.submissions(), clean);
    }
}

#[tokio::test]
async fn a_batch_with_no_lines_is_accepted_and_writes_nothing() {
    let app = start(&[]).await;
    for body in ["", "\r\n\n"] {
        app.post(&[NDJSON], body).await.accepted();
    }
    assert!(app.submissions().is_empty());
}

#[tokio::test]
async fn a_bad_or_oversized_line_refuses_the_batch_by_its_number() {
    let app = start(&[("max-body", "10")]).await;
    app.post(&[NDJSON], "1\n\"123456789\"\n3").await.refused(413, "line 2: the record is over the limit of 10 bytes");
    app.post(&[NDJSON], "1\n\n{\"a\":}\n").await.refused(400, "line 3: not one JSON value: expected value at column 6");
    app.post(&[NDJSON], "{}{}").await.refused(400, "use --data-binary");
    app.post(&[NDJSON], "[\n{},\n{}\n]").await.refused(400, "with no array around them");
    app.post(&[NDJSON], &b"1\r\n\xe9"[..]).await.refused(400, "line 2: not UTF-8");
    app.post(&[NDJSON], &b"1\n\"\xe9\""[..]).await.refused(400, "line 2: not UTF-8");
    assert!(app.submissions().is_empty());
    app.post(&[NDJSON], "1\n\"12345678\"\r\n3").await.accepted();
}

#[tokio::test]
async fn a_line_nested_without_end_is_refused_and_harms_nothing() {
    start(&[]).await.post(&[NDJSON], "[".repeat(900_000)).await.refused(400, "line 1");
}

#[tokio::test]
async fn a_record_that_the_runner_rejects_is_named_by_its_line() {
    let outcome =
        DeliveryOutcome::Rejected { index: 1, rejection: Rejection::of_kind(RejectionKind::TooLarge, "because") };
    start_with(&HTTP, &[], outcome).await.post(&[NDJSON], "\n1\n\n2\n3").await.refused(413, "line 4: because");
}

#[tokio::test]
async fn a_batch_has_a_size_limit_of_its_own() {
    let app = start(&[("max-body", "10"), ("max-batch", "100")]).await;
    app.post(&[NDJSON], "1\n".repeat(50)).await.accepted();
    app.post(&[NDJSON], "1\n".repeat(50) + "1").await.refused(413, "the batch is over the limit of 100 bytes");
}

#[tokio::test]
async fn short_lines_under_long_headers_cannot_fill_the_memory() {
    let app = start(&[]).await;
    let agent = "x".repeat(10_000);
    app.post(&[NDJSON, ("user-agent", &agent)], "1\n".repeat(5000)).await.refused(413, "--max-in-flight-bytes");
    app.post(&[NDJSON], "1\n".repeat(50_000)).await.accepted();
}
