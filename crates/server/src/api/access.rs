//! Who may call the server. It starts programs, so neither another user of the machine nor a web page that its own
//! user happens to visit may reach it.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::{ACCEPT, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use leat_core::secret::Secret;
use leat_runtime::authorization::Accepted;

use super::{Peer, dashboard};
use crate::TOKEN_VARIABLE;
use crate::error::Error;

const SHORTEST_TOKEN: usize = 16;
const HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub struct Access {
    token: Option<Secret>,
    hosts: Vec<String>,
}

impl Access {
    /// `hosts` are the names that it answers to, beside `localhost` and plain addresses.
    pub fn new(address: IpAddr, token: Option<String>, hosts: Vec<String>) -> Result<Self, String> {
        const MAKE: &str = "such as the output of `openssl rand -hex 16`";
        match token.as_deref().map(str::trim).filter(|token| !token.is_empty()) {
            None if !address.is_loopback() || !hosts.is_empty() => Err(format!(
                "the server starts programs, so beyond loopback it needs a token; set {TOKEN_VARIABLE} to a secret, {MAKE}"
            )),
            Some(token) if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(format!("{TOKEN_VARIABLE} needs {SHORTEST_TOKEN} or more ASCII characters and no space, {MAKE}"))
            }
            token => Ok(Self { token: token.map(|token| Secret::new(token.to_owned())), hosts }),
        }
    }

    fn check(&self, headers: &HeaderMap, is_page: bool) -> Result<(), String> {
        let host = text(headers, HOST.as_str()).unwrap_or_default();
        // A name of a stranger's can be made to point here, and an address cannot.
        let is_known = host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host();
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || self
                    .hosts
                    .iter()
                    .map(String::as_str)
                    .chain(["localhost"])
                    .any(|known| known.eq_ignore_ascii_case(name))
        });
        if !is_known {
            return Err(format!("the server does not answer to the name {host:?}; add it to --allowed-hosts"));
        }
        let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, of)| of.eq_ignore_ascii_case(host));
        let is_from_here = text(headers, ORIGIN.as_str()).is_none_or(is_own)
            && (is_page || text(headers, "sec-fetch-site").is_none_or(|site| matches!(site, "same-origin" | "none")));
        is_from_here.then_some(()).ok_or_else(|| "the server takes no requests from pages of another origin".to_owned())
    }
}

pub async fn guard(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let (path, is_get) = (request.uri().path(), request.method() == Method::GET);
    let wants_page =
        is_get && path == "/" && text(request.headers(), ACCEPT.as_str()).is_some_and(|it| it.contains("text/html"));
    // A link from elsewhere may lead to the dashboard's files, which hold no data.
    let mut response = match access.check(request.headers(), wants_page || is_get && path.starts_with(dashboard::PATH))
    {
        Err(reason) => Error::new(StatusCode::FORBIDDEN, reason).into_response(),
        Ok(()) if wants_page => Redirect::to(dashboard::PATH).into_response(),
        Ok(()) => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// With a token, the server asks everyone for it: a proxy that its own user runs may bring anyone's requests.
pub async fn authenticate(
    State(access): State<Arc<Access>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Response {
    match &access.token {
        Some(token) if !Accepted::new([token.expose()]).has_bearer_of(request.headers()) => {
            let fix =
                format!("the server needs its token: set {TOKEN_VARIABLE}, or send `Authorization: Bearer TOKEN`");
            ([(WWW_AUTHENTICATE, "Bearer")], Error::new(StatusCode::UNAUTHORIZED, fix)).into_response()
        }
        None if peer.user().await != Some(rustix::process::geteuid().as_raw()) => {
            let fix = format!(
                "the server has no token, so it serves only the user who started it, and this connection is not that \
                 user's. To let others in, start it with {TOKEN_VARIABLE} set, and give them the token"
            );
            Error::new(StatusCode::FORBIDDEN, fix).into_response()
        }
        _ => next.run(request).await,
    }
}

/// A value that is not text is empty, and so matches nothing.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}
