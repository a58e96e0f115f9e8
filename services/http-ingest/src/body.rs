//! Reading and decompressing a body, in bounded time and memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::header::{ACCEPT_ENCODING, CONNECTION, CONTENT_ENCODING};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use http_body_util::BodyExt;
use leat_compression::{Compression, SUPPORTED};
use tokio::time::timeout;

use crate::limits::{Share, SizeLimit};
use crate::refusal::Refusal;

pub fn compression(headers: &HeaderMap) -> Result<Compression, Refusal> {
    Compression::declared(headers.get_all(CONTENT_ENCODING).iter().map(HeaderValue::as_bytes)).map_err(|cause| {
        Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, format!("{cause}; use one of {SUPPORTED}"))
            .with_header(ACCEPT_ENCODING, HeaderValue::from_static(SUPPORTED))
    })
}

pub fn decompress(sent: Vec<u8>, compression: Compression, limit: SizeLimit) -> Result<Vec<u8>, Refusal> {
    let plain = compression.decode(sent, limit.bytes).map_err(Refusal::bad_request)?;
    limit.check(plain.len()).map(|()| plain)
}

/// The bytes as sent. They count against `share` as they arrive, so merely declaring a length takes nothing from others.
pub async fn read(
    body: &mut Body,
    limit: SizeLimit,
    overhead: usize,
    share: &mut Share,
    read_timeout: Duration,
) -> Result<Vec<u8>, Refusal> {
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    limit.check(declared.saturating_sub(overhead))?;
    let reading = async {
        // A copy, since a slice would keep the connection's whole read buffer alive for as long as the record.
        let mut sent = Vec::with_capacity(declared.min(64 * 1024));
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| Refusal::bad_request(format!("the body is incomplete: {error}")))?;
            let Some(chunk) = frame.data_ref() else { continue };
            limit.check((sent.len() + chunk.len()).saturating_sub(overhead))?;
            share.grow_to(sent.len() + chunk.len())?;
            sent.extend_from_slice(chunk);
            if body.is_end_stream() {
                break;
            }
        }
        Ok(sent)
    };
    timeout(read_timeout, reading).await.unwrap_or_else(|_| Err(too_slow(read_timeout)))
}

/// For a GET, whose payload is its query. A body would be accepted and not stored.
pub async fn expect_none(body: &mut Body, read_timeout: Duration) -> Result<(), Refusal> {
    // A chunked or HTTP/2 body need not state its length, so only reading shows whether there is one.
    let reading = async {
        while let Some(Ok(frame)) = body.frame().await {
            if frame.data_ref().is_some_and(|chunk| !chunk.is_empty()) {
                return Err(Refusal::bad_request("the body of a GET would not be stored; send it with POST"));
            }
        }
        Ok(())
    };
    timeout(read_timeout, reading).await.unwrap_or_else(|_| Err(too_slow(read_timeout)))
}

fn too_slow(read_timeout: Duration) -> Refusal {
    let reason = format!("the body did not arrive within {read_timeout:?} (--read-timeout)");
    Refusal::new(StatusCode::REQUEST_TIMEOUT, reason).with_header(CONNECTION, HeaderValue::from_static("close"))
}

/// Reads the rest of a refused body for a little while. Closing a socket with unread data resets it, and a client
/// that is still sending would see that instead of the answer.
pub fn discard(mut body: Body) {
    const LINGER: Duration = Duration::from_secs(5);
    tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
}
