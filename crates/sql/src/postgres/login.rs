//! From an address to a session: the socket, TLS, and the password.

use bytes::{Buf, BytesMut};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256};
use postgres_protocol::message::frontend;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixStream};

use super::{Connection, Message, Purpose, READ_BYTES, Socket, take_text};
use crate::{Address, Error, KEEPALIVE, TlsMode, tls};

/// What the server asks for in its messages with the tag `R`.
const OK: i32 = 0;
const CLEARTEXT: i32 = 3;
const MD5: i32 = 5;
const SASL: i32 = 10;

pub async fn connect(
    address: &Address,
    (host, port): (&str, u16),
    purpose: Purpose,
    application_name: &str,
) -> Result<Connection, Error> {
    let (socket, certificate_digest) = socket(address, host, port).await?;
    let mut connection = Connection {
        socket,
        piece: vec![0; READ_BYTES],
        received: BytesMut::new(),
        answer_timeout: address.answer_timeout,
    };
    let missing = || Error::Setup("the URL names no user; give --username".into());
    let user = address.user.clone().or_else(|| std::env::var("USER").ok()).ok_or_else(missing)?;
    let parameters = [("user", &*user), ("client_encoding", "UTF8"), ("application_name", application_name)]
        .into_iter()
        .chain(Some(("database", &*address.database)).filter(|_| !address.database.is_empty()))
        .chain(address.server_options.as_deref().map(|options| ("options", options)))
        .chain((purpose == Purpose::Replication).then_some(("replication", "database")));
    connection.send(|buffer| frontend::startup_message(parameters, buffer)).await?;
    authenticate(&mut connection, address, &user, certificate_digest).await?;
    while connection.next().await?.tag != Message::READY {}
    Ok(connection)
}

/// With TLS it also gives what ties a login to that connection (RFC 5929).
async fn socket(address: &Address, host: &str, port: u16) -> Result<(Box<dyn Socket>, Option<Vec<u8>>), Error> {
    if host.starts_with('/') {
        return Ok((Box::new(UnixStream::connect(format!("{host}/.s.PGSQL.{port}")).await?), None));
    }
    let mut tcp = TcpStream::connect((host, port)).await?;
    tcp.set_nodelay(true)?;
    SockRef::from(&tcp).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE / 3))?;
    if address.tls.mode == TlsMode::Disable {
        return Ok((Box::new(tcp), None));
    }
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    tcp.write_all(&request).await?;
    match tcp.read_u8().await? {
        b'S' => {
            // OpenSSL would otherwise make two system calls for each record.
            let (stream, digest) = tls::connect(&address.tls, host, BufReader::with_capacity(READ_BYTES, tcp)).await?;
            Ok((Box::new(stream), digest))
        }
        b'N' if address.tls.mode == TlsMode::Prefer => Ok((Box::new(tcp), None)),
        b'N' => Err(Error::Setup(format!("the server does not support TLS. {}", tls::FIX))),
        _ => Err(Error::Outage("the server refuses the connection, or is not PostgreSQL".into())),
    }
}

async fn authenticate(
    connection: &mut Connection,
    address: &Address,
    user: &str,
    certificate_digest: Option<Vec<u8>>,
) -> Result<(), Error> {
    let password = || {
        let password = address.password.as_ref().map(|password| password.expose().as_bytes());
        password.ok_or_else(|| Error::Setup("the server asks for a password; give --password".into()))
    };
    let mut request = connection.next().await?.body;
    let method = request.try_get_i32().unwrap_or(-1);
    let mut offered = &request[..];
    let offers_binding = std::iter::from_fn(|| take_text(&mut offered)).any(|name| name == SCRAM_SHA_256_PLUS);
    let digest = certificate_digest.filter(|_| address.channel_binding != Some(false));
    if address.channel_binding == Some(true) && !(method == SASL && offers_binding && digest.is_some()) {
        let advice = "It needs TLS and a SCRAM password; check the server, or remove channel_binding";
        return Err(Error::Setup(format!("the server does not use channel binding. {advice}")));
    }
    let answer = match method {
        OK => return Ok(()),
        CLEARTEXT => password()?.to_vec(),
        MD5 => md5_hash(user.as_bytes(), password()?, request.first_chunk().copied().unwrap_or_default()).into_bytes(),
        SASL => {
            let (mechanism, binding) = match digest {
                Some(digest) if offers_binding => (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(digest)),
                Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
                None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
            };
            let mut scram = ScramSha256::new(password()?, binding);
            connection.send(|buffer| frontend::sasl_initial_response(mechanism, scram.message(), buffer)).await?;
            scram.update(connection.next().await?.body.get(4..).unwrap_or_default())?;
            connection.send(|buffer| frontend::sasl_response(scram.message(), buffer)).await?;
            return Ok(scram.finish(connection.next().await?.body.get(4..).unwrap_or_default())?);
        }
        _ => return Err(Error::Setup("the server asks for a login other than by password or certificate".into())),
    };
    connection.send(|buffer| frontend::password_message(&answer, buffer)).await
}
