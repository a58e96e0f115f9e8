//! Connects to MySQL or MariaDB.

use leat_core::secret::Secret;
use mysql_async::{ClientIdentity, Conn, DriverError, OptsBuilder, SslOpts};
use openssl::pkcs12::Pkcs12;
use openssl::stack::Stack;

use crate::tls::{certificates, private_key};
use crate::{Address, Error, KEEPALIVE, Tls, TlsMode, within};

/// To the first of the hosts that answers.
pub async fn connect<E: From<Error> + From<mysql_async::Error>>(address: &Address) -> Result<Conn, E> {
    let mut failure = Error::Setup("the URL names no host".into()).into();
    for (host, port) in &address.hosts {
        match within(address.connect_timeout, "connectTimeout", connect_to(address, host, *port)).await {
            Ok(connection) => return Ok(connection),
            Err(refusal) => failure = refusal,
        }
    }
    Err(failure)
}

async fn connect_to<E: From<Error> + From<mysql_async::Error>>(
    address: &Address,
    host: &str,
    port: u16,
) -> Result<Conn, E> {
    let options = OptsBuilder::default()
        .ip_or_hostname(host)
        .tcp_port(port)
        .user(address.user.as_ref())
        .pass(address.password.as_ref().map(Secret::expose))
        .db_name(Some(&address.database).filter(|name| !name.is_empty()))
        .prefer_socket(false)
        .client_found_rows(true)
        .tcp_keepalive(Some(KEEPALIVE));
    let with_tls = options.clone().ssl_opts(ssl_options(&address.tls)?);
    Ok(match Conn::new(with_tls).await {
        Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
            if address.tls.mode == TlsMode::Prefer =>
        {
            Conn::new(options).await?
        }
        other => other?,
    })
}

fn ssl_options(tls: &Tls) -> Result<Option<SslOpts>, Error> {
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

/// For a reader. A sink has to tell more kinds apart.
impl From<mysql_async::Error> for Error {
    fn from(error: mysql_async::Error) -> Self {
        let text = error.to_string();
        match error {
            mysql_async::Error::Server(error) => {
                let text = format!("{} (error {})", error.message, error.code);
                match error.code {
                    1044 | 1045 | 1130 | 1698 => Self::Setup(format!("{text}. Check --url, --username and --password")),
                    // These two, for too many connections of a user, are in the class of syntax errors.
                    1203 | 1226 => Self::Outage(text),
                    _ if ["42", "3D"].iter().any(|class| error.state.starts_with(class)) => Self::Setup(text),
                    _ => Self::Outage(text),
                }
            }
            mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer) => {
                Self::Setup(format!("the server does not support TLS. {}", crate::tls::FIX))
            }
            _ if text.contains("certificate verify failed") => Self::Setup(format!("{text}. {}", crate::tls::FIX)),
            _ => Self::Outage(text),
        }
    }
}
