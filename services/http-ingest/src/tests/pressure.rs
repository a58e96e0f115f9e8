//! A stalled runner, too many clients, slow clients, and stopping.

use std::net::SocketAddr;
use std::time::Duration;

use hyper_util::rt::{TokioExecutor, TokioIo};
use leat_core::app::DeliveryOutcome;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::{JoinHandle, JoinSet};

use super::rig::*;
use crate::HTTP;

const WHOLE_REQUEST: &str = "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 1\r\n\r\nx";

fn post_aside(app: &Running, body: &str) -> JoinHandle<Answer> {
    tokio::spawn(send(app.address, request("POST", "/", &[], body.to_owned())))
}

async fn begin(address: SocketAddr, text: &str) -> TcpStream {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(text.as_bytes()).await.unwrap();
    socket
}

/// All that the app sends until it closes the connection, or resets it.
async fn until_closed(mut socket: TcpStream) -> String {
    let mut received = Vec::new();
    let _ = soon(socket.read_to_end(&mut received)).await;
    String::from_utf8_lossy(&received).into_owned()
}

async fn next_head(socket: &mut TcpStream) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(soon(socket.read_u8()).await.unwrap().into());
    }
    head
}

#[tokio::test]
async fn with_no_acknowledgement_the_answer_is_503_at_the_deadline() {
    let (app, _unanswered) = start_held(&HTTP, "http", &[("ack-timeout", "50ms")]).await;
    let answer = app.post(&[], r#"{"id":1}"#).await.refused(503, "within 50ms (--ack-timeout)");
    assert_eq!(answer.headers["retry-after"], "1");
}

#[tokio::test]
async fn excess_requests_get_503_while_others_wait_and_service_then_recovers() {
    let (app, mut submissions) = start_held(&HTTP, "http", &[("max-in-flight", "20"), ("ack-timeout", "1h")]).await;
    let mut clients: JoinSet<_> = (0..100).map(|_| send(app.address, request("POST", "/", &[], "x"))).collect();
    for _ in 0..80 {
        clients.join_next().await.unwrap().unwrap().refused(503, "20 requests (--max-in-flight)");
    }
    for _ in 0..20 {
        submissions.recv().await.unwrap().reply.send(DeliveryOutcome::Accepted).unwrap();
        clients.join_next().await.unwrap().unwrap().accepted();
    }
    let later = post_aside(&app, "x");
    soon(submissions.recv()).await.unwrap().reply.send(DeliveryOutcome::Accepted).unwrap();
    later.await.unwrap().accepted();
}

#[tokio::test]
async fn bytes_count_as_in_flight_until_the_runner_is_done_with_them() {
    let options = [("max-body", "100"), ("max-batch", "100"), ("max-in-flight-bytes", "250"), ("ack-timeout", "20ms")];
    let (app, mut submissions) = start_held(&HTTP, "http", &options).await;
    let body = "x".repeat(100);
    app.post(&[], body.clone()).await.refused(503, "--ack-timeout");
    app.post(&[], body.clone()).await.refused(503, "--ack-timeout");
    app.post(&[], body.clone()).await.refused(503, "250 bytes (--max-in-flight-bytes)");
    assert_eq!(submissions.len(), 2);

    drop(submissions.recv().await);
    app.post(&[], body).await.refused(503, "--ack-timeout");
    assert_eq!(submissions.len(), 2);
}

#[tokio::test]
async fn a_request_whose_client_has_left_counts_as_in_flight_until_the_runner_is_done_with_it() {
    let (app, mut submissions) = start_held(&HTTP, "http", &[("max-in-flight", "1"), ("ack-timeout", "1h")]).await;
    let mut socket = begin(app.address, WHOLE_REQUEST).await;
    let abandoned = soon(submissions.recv()).await.unwrap();
    socket.shutdown().await.unwrap();
    assert_eq!(until_closed(socket).await, "");
    app.post(&[], "x").await.refused(503, "--max-in-flight");

    abandoned.reply.send(DeliveryOutcome::Accepted).unwrap();
    let later = post_aside(&app, "x");
    soon(submissions.recv()).await.unwrap().reply.send(DeliveryOutcome::Accepted).unwrap();
    later.await.unwrap().accepted();
}

#[tokio::test]
async fn stopping_finishes_requests_in_flight_and_waits_for_nothing_else() {
    let (app, mut submissions) = start_held(&HTTP, "http", &[("read-timeout", "1h")]).await;
    let _silent = begin(app.address, "").await;
    let _stuck_in_headers = begin(app.address, "POST / HTTP/1.1\r\nHo").await;
    let waiting = post_aside(&app, "first");
    let first = submissions.recv().await.unwrap();
    let mut sending =
        begin(app.address, "POST / HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n").await;
    assert!(next_head(&mut sending).await.starts_with("HTTP/1.1 100"));

    app.stop.cancel();
    soon(async { while TcpStream::connect(app.address).await.is_ok() {} }).await;
    assert!(!app.task.is_finished());
    first.reply.send(DeliveryOutcome::Accepted).unwrap();
    waiting.await.unwrap().accepted();
    sending.write_all(b"ok").await.unwrap();
    submissions.recv().await.unwrap().reply.send(DeliveryOutcome::Accepted).unwrap();
    assert!(until_closed(sending).await.starts_with("HTTP/1.1 202"));
    soon(app.task).await.unwrap().unwrap();
    assert!(soon(submissions.recv()).await.is_none(), "the outlet is still held");
}

#[tokio::test]
async fn stopping_finishes_every_stream_of_an_http2_connection() {
    let (app, mut submissions) = start_held(&HTTP, "http", &[]).await;
    let socket = TokioIo::new(TcpStream::connect(app.address).await.unwrap());
    let (mut sender, connection) = hyper::client::conn::http2::handshake(TokioExecutor::new(), socket).await.unwrap();
    tokio::spawn(connection);
    let responses: JoinSet<_> = (0..5).map(|_| sender.send_request(request("POST", "http://x/", &[], "x"))).collect();
    let mut held = Vec::new();
    while held.len() < 5 {
        held.push(soon(submissions.recv()).await.unwrap());
    }
    app.stop.cancel();
    soon(async { while TcpStream::connect(app.address).await.is_ok() {} }).await;
    held.into_iter().for_each(|submission| submission.reply.send(DeliveryOutcome::Accepted).unwrap());
    assert!(soon(responses.join_all()).await.into_iter().all(|response| response.unwrap().status() == 202));
    soon(app.task).await.unwrap().unwrap();
}

#[tokio::test]
async fn slow_and_idle_clients_are_cut_off() {
    let app = start(&[("read-timeout", "300ms"), ("idle-timeout", "100ms")]).await;
    let silent = begin(app.address, "").await;
    let slow_headers = begin(app.address, "POST / HTTP/1.1\r\nHo").await;
    let idle_http2 = begin(app.address, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").await;
    let slow_body = begin(app.address, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nx").await;
    let idle = begin(app.address, WHOLE_REQUEST).await;

    assert_eq!(until_closed(silent).await, "");
    assert_eq!(until_closed(slow_headers).await, "");
    until_closed(idle_http2).await;
    let answer = until_closed(slow_body).await;
    assert!(answer.starts_with("HTTP/1.1 408") && answer.ends_with("(--read-timeout)\n"), "{answer}");
    assert!(until_closed(idle).await.starts_with("HTTP/1.1 202"));
    assert_eq!(value(&app.record()), "x");
}

#[tokio::test]
async fn a_connection_is_not_idle_while_its_request_waits() {
    let options = [("idle-timeout", "10ms"), ("read-timeout", "200ms"), ("ack-timeout", "400ms")];
    let (app, _unanswered) = start_held(&HTTP, "http", &options).await;
    let answer = app.post(&[], "x").await.refused(503, "--ack-timeout");
    assert!(!answer.headers.contains_key("connection"));
}

#[tokio::test]
async fn connections_past_the_limit_are_closed_until_one_ends() {
    let app = start(&[("max-connections", "1")]).await;
    let mut first = begin(app.address, WHOLE_REQUEST).await;
    assert!(next_head(&mut first).await.starts_with("HTTP/1.1 202"));
    assert_eq!(until_closed(begin(app.address, WHOLE_REQUEST).await).await, "");

    first.shutdown().await.unwrap();
    until_closed(first).await;
    app.post(&[], "x").await.accepted();
    assert_eq!(app.submissions().len(), 2);
}

#[tokio::test]
async fn clients_that_hang_up_at_any_byte_leave_nothing_behind() {
    let app = start(&[("max-in-flight", "4")]).await;
    let metrics = tokio::runtime::Handle::current().metrics();
    let tasks_at_rest = metrics.num_alive_tasks();
    let whole = "POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n2\r\ncd\r\n0\r\n\r\n";
    for length in (0..whole.len()).cycle().take(1000) {
        let mut socket = begin(app.address, &whole[..length]).await;
        socket.shutdown().await.unwrap();
        assert!(!until_closed(socket).await.contains("202 Accepted"));
    }
    soon(async {
        while metrics.num_alive_tasks() > tasks_at_rest {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    })
    .await;
    app.post(&[], "whole").await.accepted();
    assert_eq!(value(&app.record()), "whole");
}

#[tokio::test]
async fn a_client_that_sends_all_before_it_reads_still_gets_its_refusal() {
    let app = start(&[("max-body", "100")]).await;
    let mut socket = begin(app.address, "POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 20000000\r\n\r\n").await;
    soon(socket.write_all(&vec![b'x'; 20_000_000])).await.unwrap();
    assert!(next_head(&mut socket).await.starts_with("HTTP/1.1 413"));
}

#[tokio::test]
async fn a_client_that_asks_first_is_refused_before_it_sends_its_body() {
    let app = start(&[("max-body", "100")]).await;
    let head = "POST / HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\nContent-Length: 101\r\n\r\n";
    let answer = next_head(&mut begin(app.address, head).await).await;
    assert!(answer.starts_with("HTTP/1.1 413") && answer.contains("connection: close"), "{answer}");
}

#[tokio::test]
async fn oversized_headers_and_urls_get_431() {
    let app = start(&[]).await;
    app.post(&[("x-long", &"x".repeat(16_000))], "x").await.accepted();
    app.post(&[("x-long", &"x".repeat(17_000))], "x").await.refused(431, "16384 bytes (--max-header-size)");
    app.send("GET", &format!("/?{}", "x".repeat(17_000)), &[]).await.refused(431, "--max-header-size");
}

#[tokio::test]
async fn requests_past_the_rate_get_429_and_strangers_use_none_of_it() {
    let app = start(&[("rate-limit", "2/1h"), ("bearer-tokens", "t")]).await;
    let known = [("authorization", "Bearer t")];
    for _ in 0..2 {
        app.post(&[], "x").await.refused(401, "");
        app.post(&known, "x").await.accepted();
    }
    let answer = app.post(&known, "x").await.refused(429, "2/1h (--rate-limit)");
    let seconds: u64 = answer.headers["retry-after"].to_str().unwrap().parse().unwrap();
    assert!((1700..=1800).contains(&seconds), "{seconds}");
    assert_eq!(app.submissions().len(), 2);
}
