//! Pooled connections, plain and secure.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::Request;
use hyper::http::uri::Scheme;
use hyper_tls::HttpsConnector;
use hyper_tls::native_tls::{Certificate, TlsConnector};
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::legacy::{self, ResponseFuture};
use hyper_util::rt::{TokioExecutor, TokioTimer};

type Pool<C> = legacy::Client<C, Full<Bytes>>;

pub struct Client {
    authorities: Option<PathBuf>,
    plain: Pool<HttpConnector>,
    /// Made at first use, since reading the system's certificates costs more than all the rest of starting.
    secure: OnceLock<Pool<HttpsConnector<HttpConnector>>>,
}

impl Client {
    pub fn new(authorities: Option<PathBuf>) -> Self {
        Self { authorities, plain: pool(tcp()), secure: OnceLock::new() }
    }

    pub fn open(&self) -> Result<(), String> {
        if self.authorities.is_some() { self.secure().map(drop) } else { Ok(()) }
    }

    pub fn send(&self, request: Request<Full<Bytes>>) -> Result<ResponseFuture, String> {
        match request.uri().scheme() == Some(&Scheme::HTTPS) {
            true => Ok(self.secure()?.request(request)),
            false => Ok(self.plain.request(request)),
        }
    }

    fn secure(&self) -> Result<&Pool<HttpsConnector<HttpConnector>>, String> {
        if let Some(pool) = self.secure.get() {
            return Ok(pool);
        }
        let mut tls = TlsConnector::builder();
        if let Some(path) = &self.authorities {
            let pem =
                std::fs::read(path).map_err(|error| format!("--tls-ca: cannot read {}: {error}", path.display()))?;
            let authorities = Certificate::stack_from_pem(&pem).ok().filter(|found| !found.is_empty());
            for authority in authorities.ok_or(format!("--tls-ca: {} holds no PEM certificate", path.display()))? {
                tls.add_root_certificate(authority);
            }
        }
        let tls = tls.build().map_err(|error| format!("cannot set up TLS: {error}"))?;
        Ok(self.secure.get_or_init(|| pool(HttpsConnector::from((tcp(), tls.into())))))
    }
}

fn tcp() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector
}

fn pool<C: Connect + Clone>(connector: C) -> Pool<C> {
    // Below the five seconds after which many servers close a connection, so that no call meets one as it closes.
    const IDLE: Duration = Duration::from_secs(4);
    legacy::Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE).build(connector)
}
