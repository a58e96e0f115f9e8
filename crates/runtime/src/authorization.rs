//! The check of a request's `Authorization` header, for every port that takes one.

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use openssl::memcmp;
use openssl::sha::sha256;

/// Tokens or logins, any of which a client may show.
///
/// Their digests are compared, and in constant time, so that timing tells nothing of a secret, not even its length.
pub struct Accepted(Vec<[u8; 32]>);

impl Accepted {
    pub fn new(secrets: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self(secrets.into_iter().map(|secret| sha256(secret.as_ref())).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, secret: &[u8]) -> bool {
        let offered = sha256(secret);
        self.0.iter().fold(false, |is_found, digest| is_found | memcmp::eq(digest, &offered))
    }

    /// Whether the request has one of them as its bearer token.
    pub fn has_bearer_of(&self, headers: &HeaderMap) -> bool {
        credentials(headers, "bearer").is_some_and(|token| self.contains(token.as_bytes()))
    }
}

/// What follows the scheme in the header, if it is that scheme.
pub fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (offered, credentials) = str::from_utf8(headers.get(AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
    offered.eq_ignore_ascii_case(scheme).then(|| credentials.trim())
}
