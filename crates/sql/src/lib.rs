//! What the apps that use a SQL database share: its URL, TLS, and a client that reads PostgreSQL.

mod address;
#[cfg(feature = "mysql")]
pub mod mysql;
pub mod options;
pub mod postgres;
pub mod tls;

use std::time::Duration;

pub use address::{Address, Product, Tls, TlsMode};
use leat_core::app::SourceError;

/// After this long without traffic, TCP begins to ask whether the other host is still there.
pub const KEEPALIVE: Duration = Duration::from_secs(15);

/// The text holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Options and database disagree. That stops an app that is starting, and pauses one that has worked.
    #[error("{0}")]
    Setup(String),
    #[error("{0}")]
    Outage(String),
    /// Going on could lose records.
    #[error("{0}")]
    Gap(String),
}

impl Error {
    /// Adds advice to a failure that waiting will not cure.
    pub fn with_advice(self, advice: &str) -> Self {
        if let Self::Setup(cause) = self { Self::Setup(format!("{cause}. {advice}")) } else { self }
    }

    /// For a source's [check](leat_core::app::PositionedSource::check).
    pub fn at_start(self, address: &Address) -> SourceError {
        match self {
            Self::Setup(cause) => Self::Gap(cause).at_work(address),
            other => other.at_work(address),
        }
    }

    pub fn at_work(self, address: &Address) -> SourceError {
        let text = format!("{}: {self}", address.label());
        if matches!(self, Self::Gap(_)) { SourceError::Stop(text) } else { SourceError::Retry(text) }
    }
}

/// Keepalives find a dead host, but the kernel answers them on behalf of a frozen server. `parameter` is the one of the
/// URL that sets the timeout.
pub async fn within<T, E: From<Error>>(
    timeout: Duration,
    parameter: &str,
    request: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let silence = |_| Error::Outage(format!("no answer in {timeout:?} (the URL's {parameter} sets that limit)"));
    tokio::time::timeout(timeout, request).await.map_err(silence)?
}
