//! Compressed and oversized responses.

use std::io::Read;

use flate2::Compression;
use flate2::read::{GzEncoder, ZlibEncoder};

use super::rig::*;

fn all(mut encoder: impl Read) -> Vec<u8> {
    let mut packed = Vec::new();
    encoder.read_to_end(&mut packed).unwrap();
    packed
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    all(GzEncoder::new(plain, Compression::fast()))
}

async fn answering(status: u16, coding: &'static str, body: Vec<u8>) -> Mock {
    Mock::start(move |_| answer(status, &[("content-encoding", coding)], body.clone())).await
}

#[tokio::test]
async fn a_compressed_response_is_decoded_and_the_limit_is_on_the_result() {
    let json = br#"{"id":7}"#;
    for (coding, packed) in [("gzip", gzip(json)), ("Deflate", all(ZlibEncoder::new(&json[..], Compression::fast())))] {
        let server = answering(200, coding, packed).await;
        for (option, reply) in [
            (("max-response", "8"), r#"{"id":7}"#),
            (("expected-response-type", "byte[]"), r#"{"id":7}"#),
            (("reply-expression", "body.id"), "7"),
        ] {
            assert_eq!(replies(&write(&mut server.app(&[option]).await, &entries(&["x"])).await), [reply]);
        }
        assert_rejected(
            &write(&mut server.app(&[("max-response", "7")]).await, &entries(&["x"])).await,
            "over 7 bytes",
        );
    }
}

#[tokio::test]
async fn a_response_that_cannot_be_decoded_is_a_dead_letter_that_says_the_call_succeeded() {
    // Decoding all 200 MB would reach the damage, and give the other reason.
    let bomb = [gzip(&vec![0; 2_000_000]).repeat(100), b"damage".to_vec()].concat();
    for (coding, body, words) in [
        ("gzip", bomb, "over 1000000 bytes (--max-response)"),
        ("gzip", b"plain".to_vec(), "not valid gzip"),
        ("br", b"x".to_vec(), "\"br\" is not supported"),
        ("gzip, gzip", gzip(&gzip(b"x")), "several codings"),
    ] {
        let server = answering(200, coding, body).await;
        let written = write(&mut server.app(&[]).await, &entries(&["x"])).await;
        assert_rejected(&written, words);
        assert_rejected(&written, "the call succeeded, but");
        assert_eq!(server.calls()[0].headers["accept-encoding"], "identity");
    }
}

#[tokio::test]
async fn an_empty_body_needs_no_decoding_and_an_errors_body_is_quoted_decoded() {
    let written = write(&mut answering(200, "br", Vec::new()).await.app(&[]).await, &entries(&["x"])).await;
    assert!(written.rejected.is_empty() && written.replies.is_empty() && written.unfinished.is_none());
    let mut app = answering(400, "gzip", gzip(b"no such user")).await.app(&[]).await;
    assert_rejected(&write(&mut app, &entries(&["x"])).await, "400 Bad Request \"no such user\"");
}

#[tokio::test]
async fn at_the_end_of_a_stream_a_call_that_succeeded_is_done_whatever_its_response_holds() {
    let server = answering(200, "br", vec![0; 2_000_000]).await;
    let written = write(&mut build_last(&[("url", &server.url)]).unwrap(), &entries(&["x"])).await;
    assert!(written.rejected.is_empty() && written.unfinished.is_none(), "{written:?}");
    assert_eq!(server.bodies(), ["x"]);
}
