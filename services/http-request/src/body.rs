//! Reading and decompressing the body of a response, in bounded memory.

use http_body_util::BodyExt;
use hyper::HeaderMap;
use hyper::body::Incoming;
use hyper::header::{CONTENT_ENCODING, HeaderValue};
use leat_compression::Compression;
use leat_core::secret;

const MAX_EXCERPT_BYTES: usize = 300;
/// Far more than the excerpt, since a secret that the body repeats can be hidden only if all of it was read.
const MAX_ERROR_BYTES: usize = 16 * 1024;

/// The bytes as sent. It stops at the first chunk that shows the body to be over `limit`, which [`decode`] reports.
pub async fn read(headers: &HeaderMap, mut body: Incoming, limit: usize) -> Result<Vec<u8>, hyper::Error> {
    let limit = most_sent(compression(headers).unwrap_or(Compression::None), limit);
    let mut sent = Vec::new();
    while sent.len() <= limit
        && let Some(frame) = body.frame().await
    {
        sent.extend_from_slice(frame?.data_ref().map_or(&[], |chunk| chunk));
    }
    Ok(sent)
}

pub fn decode(headers: &HeaderMap, sent: Vec<u8>, limit: usize) -> Result<Vec<u8>, String> {
    // The answer to a HEAD, or a 304, names the coding of a body that it does not have.
    if sent.is_empty() {
        return Ok(sent);
    }
    let unreadable = |cause| format!("its response cannot be read: {cause}");
    let too_large = || format!("its response is over {limit} bytes (--max-response)");
    let compression = compression(headers).map_err(unreadable)?;
    if sent.len() > most_sent(compression, limit) {
        return Err(too_large());
    }
    let plain = compression.decode(sent, limit).map_err(unreadable)?;
    if plain.len() > limit { Err(too_large()) } else { Ok(plain) }
}

/// The start of a failed call's body, on one line and with the `hidden` texts masked. It is empty if the body cannot be
/// read.
pub async fn excerpt(headers: &HeaderMap, body: Incoming, hidden: &[&str]) -> String {
    let sent = read(headers, body, MAX_ERROR_BYTES).await.unwrap_or_default();
    let plain = compression(headers).and_then(|it| it.decode(sent, MAX_ERROR_BYTES)).unwrap_or_default();
    let text =
        hidden.iter().fold(String::from_utf8_lossy(&plain).into_owned(), |text, it| text.replace(it, secret::MASK));
    secret::excerpt(text.trim(), MAX_EXCERPT_BYTES).replace(char::is_control, " ")
}

fn compression(headers: &HeaderMap) -> Result<Compression, String> {
    Compression::declared(headers.get_all(CONTENT_ENCODING).iter().map(HeaderValue::as_bytes))
}

fn most_sent(compression: Compression, limit: usize) -> usize {
    limit.saturating_add(compression.overhead(limit))
}
