//! TLS for a database. Files are read at each connection, so they can be rotated.

use std::path::Path;
use std::pin::Pin;

use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode};
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::{X509, X509VerifyResult};
use postgres_openssl::MakeTlsConnector;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_openssl::SslStream;

use crate::{Error, Tls, TlsMode};

pub const FIX: &str = "Check sslmode in the URL, and that sslrootcert holds the authority that signed the \
                        server's certificate for this host name";

pub fn for_postgres(tls: &Tls) -> Result<MakeTlsConnector, Error> {
    let (mut connector, checks_name) = (MakeTlsConnector::new(connector(tls)?), tls.mode == TlsMode::VerifyFull);
    connector.set_callback(move |connection, _| {
        connection.set_verify_hostname(checks_name);
        Ok(())
    });
    Ok(connector)
}

/// Also gives the digest of the server's certificate, which SCRAM's channel binding needs.
pub(crate) async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
    tls: &Tls,
    host: &str,
    tcp: S,
) -> Result<(SslStream<S>, Option<Vec<u8>>), Error> {
    let ssl = connector(tls)?.configure()?.verify_hostname(tls.mode == TlsMode::VerifyFull).into_ssl(host)?;
    let mut stream = SslStream::new(ssl, tcp)?;
    if let Err(error) = Pin::new(&mut stream).connect().await {
        return Err(match stream.ssl().verify_result() {
            cause if cause == X509VerifyResult::OK || tls.mode < TlsMode::VerifyCa => Error::Outage(error.to_string()),
            cause => Error::Setup(format!("the server's certificate is refused: {cause}. {FIX}")),
        });
    }
    let digest = stream.ssl().peer_certificate().and_then(|certificate| {
        let algorithm = match certificate.signature_algorithm().object().nid().signature_algorithms()?.digest {
            Nid::MD5 | Nid::SHA1 => MessageDigest::sha256(),
            other => MessageDigest::from_nid(other)?,
        };
        Some(certificate.digest(algorithm).ok()?.to_vec())
    });
    Ok((stream, digest))
}

fn connector(tls: &Tls) -> Result<SslConnector, Error> {
    let mut builder = SslConnector::builder(SslMethod::tls_client())?;
    if tls.mode < TlsMode::VerifyCa {
        builder.set_verify(SslVerifyMode::NONE);
    } else if let Some(path) = &tls.root_certificates {
        let mut store = X509StoreBuilder::new()?;
        certificates(path)?.into_iter().try_for_each(|certificate| store.add_cert(certificate))?;
        builder.set_cert_store(store.build());
    }
    if let Some((certificate, key)) = &tls.identity {
        builder.set_certificate_chain_file(certificate).map_err(|error| unreadable(certificate, error))?;
        builder.set_private_key(&*private_key(key)?)?;
    }
    Ok(builder.build())
}

/// At least one.
pub(crate) fn certificates(path: &Path) -> Result<Vec<X509>, Error> {
    let pem = std::fs::read(path).map_err(|error| unreadable(path, error))?;
    let found = X509::stack_from_pem(&pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| unreadable(path, "it holds no PEM certificate"))
}

pub(crate) fn private_key(path: &Path) -> Result<PKey<Private>, Error> {
    let bytes = std::fs::read(path).map_err(|error| unreadable(path, error))?;
    // With no passphrase at all, OpenSSL would ask for one on the terminal. Java's driver wants keys as DER.
    let key = PKey::private_key_from_pem_passphrase(&bytes, b"").or_else(|_| PKey::private_key_from_der(&bytes));
    key.map_err(|_| unreadable(path, "it holds no unencrypted private key"))
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Setup(format!("cannot use {}: {cause}", path.display()))
}

impl From<ErrorStack> for Error {
    fn from(error: ErrorStack) -> Self {
        Self::Setup(format!("cannot set up TLS: {error}"))
    }
}
