//! TLS settings in the form that each driver wants. Files are read at each connection, so they can be rotated.

use std::path::Path;

use mysql_async::{ClientIdentity, SslOpts};
use openssl::error::ErrorStack;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode};
use openssl::stack::Stack;
use openssl::x509::X509;
use openssl::x509::store::X509StoreBuilder;
use postgres_openssl::MakeTlsConnector;

use super::DatabaseError;
use crate::address::{Tls, TlsMode};

pub const FIX: &str = "Check sslmode in the URL, and that sslrootcert holds the authority that signed the \
                        server's certificate for this host name";

pub fn for_postgres(tls: &Tls) -> Result<MakeTlsConnector, DatabaseError> {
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
    let mut connector = MakeTlsConnector::new(builder.build());
    let checks_name = tls.mode == TlsMode::VerifyFull;
    connector.set_callback(move |connection, _| {
        connection.set_verify_hostname(checks_name);
        Ok(())
    });
    Ok(connector)
}

pub fn for_mysql(tls: &Tls) -> Result<Option<SslOpts>, DatabaseError> {
    if tls.mode == TlsMode::Disable {
        return Ok(None);
    }
    let verifies = tls.mode >= TlsMode::VerifyCa;
    let mut options = SslOpts::default()
        .with_danger_accept_invalid_certs(!verifies)
        .with_danger_skip_domain_validation(tls.mode != TlsMode::VerifyFull)
        .with_disable_built_in_roots(!verifies || tls.root_certificates.is_some());
    if let Some(path) = &tls.root_certificates {
        let roots = certificates(path)?.into_iter().map(|root| root.to_der().map(Into::into));
        options = options.with_root_certs(roots.collect::<Result<_, _>>()?);
    }
    if let Some((certificate, key)) = &tls.identity {
        let (chain, key, mut issuers) = (certificates(certificate)?, private_key(key)?, Stack::new()?);
        chain[1..].iter().try_for_each(|issuer| issuers.push(issuer.clone()))?;
        let archive = Pkcs12::builder().cert(&chain[0]).pkey(&key).ca(issuers).build2("")?.to_der()?;
        options = options.with_client_identity(Some(ClientIdentity::new(archive.into())));
    }
    Ok(Some(options))
}

/// At least one.
fn certificates(path: &Path) -> Result<Vec<X509>, DatabaseError> {
    let pem = std::fs::read(path).map_err(|error| unreadable(path, error))?;
    let found = X509::stack_from_pem(&pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| unreadable(path, "it holds no PEM certificate"))
}

fn private_key(path: &Path) -> Result<PKey<Private>, DatabaseError> {
    let bytes = std::fs::read(path).map_err(|error| unreadable(path, error))?;
    // With no passphrase at all, OpenSSL would ask for one on the terminal. Java's driver wants keys as DER.
    let key = PKey::private_key_from_pem_passphrase(&bytes, b"").or_else(|_| PKey::private_key_from_der(&bytes));
    key.map_err(|_| unreadable(path, "it holds no unencrypted private key"))
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> DatabaseError {
    DatabaseError::Setup(format!("cannot use {}: {cause}", path.display()))
}

impl From<ErrorStack> for DatabaseError {
    fn from(error: ErrorStack) -> Self {
        Self::Setup(format!("cannot set up TLS: {error}"))
    }
}
