use std::path::{Path, PathBuf};
use std::pin::Pin;

use leat_core::options::{OptionError, OptionSpec, Options};
use openssl::error::ErrorStack;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{AlpnError, Ssl, SslAcceptor, SslMethod};
use openssl::x509::X509;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use crate::options::{TLS_CERT, TLS_KEY};

pub struct TlsFiles {
    cert: PathBuf,
    key: PathBuf,
}

impl TlsFiles {
    pub fn from_options(given: &Options) -> Result<Option<Self>, OptionError> {
        match (given.get(&TLS_CERT)?, given.get(&TLS_KEY)?) {
            (Some(cert), Some(key)) => Ok(Some(Self { cert, key })),
            (Some(_), None) => Err(TLS_KEY.error("is required with --tls-cert")),
            (None, Some(_)) => Err(TLS_CERT.error("is required with --tls-key")),
            (None, None) => Ok(None),
        }
    }

    pub fn load(&self) -> Result<SslAcceptor, String> {
        let chain = X509::stack_from_pem(&read(&self.cert, &TLS_CERT)?).unwrap_or_default();
        let Some((cert, issuers)) = chain.split_first() else {
            return Err(format!("--tls-cert: {} holds no PEM certificate", self.cert.display()));
        };
        // Without a callback, OpenSSL would ask for an encrypted key's password on the terminal.
        let key = PKey::private_key_from_pem_callback(&read(&self.key, &TLS_KEY)?, |_| Ok(0))
            .map_err(|_| format!("--tls-key: {} holds no unencrypted PEM key", self.key.display()))?;
        if !cert.public_key().is_ok_and(|public| public.public_eq(&key)) {
            return Err(format!("--tls-key: it is not the key of the first certificate in {}", self.cert.display()));
        }
        acceptor(cert, issuers, &key).map_err(|error| format!("cannot set up TLS: {error}"))
    }
}

fn read(path: &Path, spec: &OptionSpec) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("--{}: cannot read {}: {error}", spec.name, path.display()))
}

fn acceptor(cert: &X509, issuers: &[X509], key: &PKey<Private>) -> Result<SslAcceptor, ErrorStack> {
    let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
    builder.set_certificate(cert)?;
    issuers.iter().try_for_each(|issuer| builder.add_extra_chain_cert(issuer.clone()))?;
    builder.set_private_key(key)?;
    builder.set_alpn_select_callback(|_, offered| {
        openssl::ssl::select_next_proto(b"\x02h2\x08http/1.1", offered).ok_or(AlpnError::NOACK)
    });
    Ok(builder.build())
}

/// `None` if the handshake fails, which the client learns from its alert.
pub async fn accept(acceptor: &SslAcceptor, socket: TcpStream) -> Option<SslStream<TcpStream>> {
    let mut stream = Ssl::new(acceptor.context()).and_then(|ssl| SslStream::new(ssl, socket)).ok()?;
    Pin::new(&mut stream).accept().await.ok()?;
    Some(stream)
}
