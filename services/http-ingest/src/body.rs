//! Reading and decompressing a body, in bounded time and memory.

use std::io::{self, Read};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::header::{ACCEPT_ENCODING, CONNECTION, CONTENT_ENCODING};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use flate2::bufread::MultiGzDecoder;
use http_body_util::BodyExt;
use tokio::time::timeout;

use crate::limits::{Share, SizeLimit};
use crate::refusal::Refusal;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    /// 8 MiB, the largest window that HTTP allows a zstd sender (RFC 9659). The decoder allocates what a frame asks for.
    const ZSTD_WINDOW_LOG: u32 = 23;

    pub fn of(headers: &HeaderMap) -> Result<Self, Refusal> {
        let mut declared = headers.get_all(CONTENT_ENCODING).iter();
        let Some(name) = declared.next() else { return Ok(Self::None) };
        match (&name.as_bytes().to_ascii_lowercase()[..], declared.next()) {
            (b"" | b"identity", None) => Ok(Self::None),
            (b"gzip" | b"x-gzip", None) => Ok(Self::Gzip),
            (b"zstd", None) => Ok(Self::Zstd),
            _ => {
                let reason = format!("the Content-Encoding {name:?} is not supported; use gzip or zstd, once");
                let refusal = Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason);
                Err(refusal.with_header(ACCEPT_ENCODING, HeaderValue::from_static("gzip, zstd")))
            }
        }
    }

    /// Data that does not compress grows a little, and the limit is on what it was before.
    pub fn overhead(self, limit: SizeLimit) -> usize {
        if self == Self::None { 0 } else { limit.bytes / 100 + 1024 }
    }

    pub fn undo(self, sent: Vec<u8>, limit: SizeLimit) -> Result<Vec<u8>, Refusal> {
        let (name, plain) = match self {
            Self::None => return Ok(sent),
            Self::Gzip => ("gzip", read_past(limit, MultiGzDecoder::new(&sent[..]))),
            Self::Zstd => ("zstd", Self::unzstd(&sent, limit)),
        };
        let plain = plain.map_err(|error| Refusal::bad_request(format!("the body is not valid {name}: {error}")))?;
        limit.check(plain.len()).map(|()| plain)
    }

    fn unzstd(sent: &[u8], limit: SizeLimit) -> io::Result<Vec<u8>> {
        let mut decoder = zstd::Decoder::with_buffer(sent)?;
        decoder.window_log_max(Self::ZSTD_WINDOW_LOG)?;
        read_past(limit, decoder)
    }
}

/// Stops one byte past the limit, however far the data would expand.
fn read_past(limit: SizeLimit, decoder: impl Read) -> io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    decoder.take(limit.bytes as u64 + 1).read_to_end(&mut plain)?;
    Ok(plain)
}

/// The bytes as sent. They count against `share` as they arrive, so merely declaring a length takes nothing from others.
pub async fn read(
    body: &mut Body,
    limit: SizeLimit,
    overhead: usize,
    share: &mut Share,
    patience: Duration,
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
    timeout(patience, reading).await.unwrap_or_else(|_| {
        let reason = format!("the body did not arrive within {patience:?} (--read-timeout)");
        Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, reason)
            .with_header(CONNECTION, HeaderValue::from_static("close")))
    })
}

/// Reads the rest of a refused body for a little while. Closing a socket with unread data resets it, and a client
/// that is still sending would see that instead of the answer.
pub fn discard(mut body: Body) {
    const LINGER: Duration = Duration::from_secs(5);
    tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
}
