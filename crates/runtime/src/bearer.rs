//! The check of a request's bearer token.

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use subtle::ConstantTimeEq;

pub fn is_offered(token: &str, headers: &HeaderMap) -> bool {
    let offered = headers.get(AUTHORIZATION).and_then(|value| str::from_utf8(value.as_bytes()).ok()?.split_once(' '));
    offered.is_some_and(|(scheme, offered)| {
        scheme.eq_ignore_ascii_case("bearer") && offered.trim().as_bytes().ct_eq(token.as_bytes()).into()
    })
}
