//! A client that reads PostgreSQL: simple queries, their rows as they arrive, and the replication protocol.
//!
//! `tokio-postgres` has no replication, and does not give the types of a simple query's columns.

mod login;
pub mod types;
pub mod values;

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{Address, Error, within};

const READ_BYTES: usize = 128 << 10;

/// With these, values are in the form that [`values`] reads. `scope` is `SESSION` or `LOCAL`.
pub fn output_settings(scope: &str, address: &Address) -> String {
    let settings = [
        "DateStyle = ISO",
        "TimeZone = UTC",
        "IntervalStyle = iso_8601",
        "extra_float_digits = 3",
        "bytea_output = hex",
    ];
    let search_path = address
        .search_path
        .as_ref()
        .map(|path| format!("SELECT set_config('search_path', {}, {});", literal(path), scope == "LOCAL"));
    settings.iter().map(|setting| format!("SET {scope} {setting};")).chain(search_path).collect()
}

/// An `E` string reads the same whatever `standard_conforming_strings` says.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for T {}

/// After an error it must be dropped, unless that came from [`query`](Self::query).
pub struct Connection {
    socket: Box<dyn Socket>,
    /// What one read fills. TLS would zero all the spare room of `received` each time.
    piece: Vec<u8>,
    received: BytesMut,
    pub answer_timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Queries,
    /// It takes the commands of the replication protocol too.
    Replication,
}

/// One from the server, without its length.
pub struct Message {
    pub tag: u8,
    pub body: Bytes,
}

impl Message {
    pub const COMMAND_COMPLETE: u8 = b'C';
    pub const COPY_BOTH: u8 = b'W';
    pub const COPY_DATA: u8 = b'd';
    pub const DATA_ROW: u8 = b'D';
    pub const READY: u8 = b'Z';
    pub const ROW_DESCRIPTION: u8 = b'T';
    const ERROR: u8 = b'E';

    /// Of a data row. `None` is NULL.
    pub fn values(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let mut rest = self.body.get(2..).unwrap_or_default();
        std::iter::from_fn(move || match usize::try_from(rest.try_get_i32().ok()?) {
            Ok(length) => rest.split_off(..length).map(Some),
            Err(_) => Some(None),
        })
    }

    /// Of a row description: each column's name, and the OID and modifier of its type.
    pub fn columns(&self) -> impl Iterator<Item = (String, types::TypeId)> {
        let mut rest = self.body.get(2..).unwrap_or_default();
        std::iter::from_fn(move || {
            let name = take_text(&mut rest)?;
            let mut details = rest.split_off(..18)?.get(6..)?;
            let (oid, _size, modifier) = (details.get_u32(), details.get_i16(), details.get_i32());
            Some((name, (oid, modifier)))
        })
    }
}

/// Takes a string that ends with a zero byte.
pub fn take_text(rest: &mut &[u8]) -> Option<String> {
    let text = rest.split_off(..rest.iter().position(|byte| *byte == 0)?)?;
    rest.split_off_first();
    Some(String::from_utf8_lossy(text).into_owned())
}

impl Connection {
    pub async fn open(address: &Address, purpose: Purpose, application_name: &str) -> Result<Self, Error> {
        let mut failure = Error::Setup("the URL names no host".into());
        for (host, port) in &address.hosts {
            let connect = async {
                let mut connection = login::connect(address, (host, *port), purpose, application_name).await?;
                // As with the sink, several hosts stand for one primary and its standbys.
                if address.hosts.len() > 1 && connection.value("SELECT pg_is_in_recovery()").await? == "t" {
                    return Err(Error::Outage("none of the hosts that answer is the primary".into()));
                }
                Ok(connection)
            };
            match within(address.connect_timeout, "connectTimeout", connect).await {
                Ok(connection) => return Ok(connection),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// The rows of all the statements, with NULL as an empty text.
    pub async fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>, Error> {
        let text = |value: Option<&[u8]>| String::from_utf8_lossy(value.unwrap_or_default()).into_owned();
        let rows = self.messages_for(sql).await?.into_iter().filter(|message| message.tag == Message::DATA_ROW);
        Ok(rows.map(|row| row.values().map(text).collect()).collect())
    }

    /// The first value of the last row, or else an empty text.
    pub async fn value(&mut self, sql: &str) -> Result<String, Error> {
        Ok(self.query(sql).await?.pop().and_then(|row| row.into_iter().next()).unwrap_or_default())
    }

    /// All that the server answers.
    pub async fn messages_for(&mut self, sql: &str) -> Result<Vec<Message>, Error> {
        within(self.answer_timeout, "socketTimeout", async {
            self.send_query(sql).await?;
            let (mut messages, mut failure) = (Vec::new(), None);
            loop {
                match self.next_or_error().await {
                    Ok(Message { tag: Message::READY, .. }) => return failure.map_or(Ok(messages), Err),
                    Ok(Message { tag: Message::ERROR, body }) => failure = Some(server_error(&body)),
                    Ok(message) => messages.push(message),
                    // The server says why before it closes a connection.
                    Err(error) => return Err(failure.unwrap_or(error)),
                }
            }
        })
        .await
    }

    /// Read the answer with [`next`](Self::next), up to [`Message::READY`].
    pub async fn send_query(&mut self, sql: &str) -> Result<(), Error> {
        self.send(|buffer| frontend::query(sql, buffer)).await
    }

    pub async fn send_copy_data(&mut self, data: &[u8]) -> Result<(), Error> {
        self.send(|buffer| frontend::CopyData::new(data).map(|message| message.write(buffer))).await
    }

    /// Returns once the server has let go of all that the session held.
    pub async fn close(mut self) -> Result<(), Error> {
        within(self.answer_timeout, "socketTimeout", async {
            self.socket.write_all(b"X\0\0\0\x04").await?;
            self.socket.flush().await?;
            while self.receive().await.is_ok() {
                self.received.clear();
            }
            Ok(())
        })
        .await
    }

    /// It waits for as long as it takes, and loses nothing if it is dropped.
    pub async fn next(&mut self) -> Result<Message, Error> {
        unless_error(self.next_or_error().await?)
    }

    /// The next message, if it has been received already.
    pub fn buffered(&mut self) -> Result<Option<Message>, Error> {
        self.split_message().map(unless_error).transpose()
    }

    /// Waits for more bytes, and returns how many have come. It loses nothing if it is dropped.
    pub async fn receive(&mut self) -> Result<usize, Error> {
        let (mut count, mut next) = (0, self.socket.read(&mut self.piece).await?);
        if next == 0 {
            return Err(Error::Outage("the server has closed the connection".into()));
        }
        // TLS gives one record for each read, and the server makes one of each change. An error comes again at the next call.
        while next > 0 {
            self.received.extend_from_slice(&self.piece[..next]);
            count += next;
            next = tokio::select! {
                biased;
                Ok(next) = self.socket.read(&mut self.piece), if count < READ_BYTES => next,
                () = std::future::ready(()) => 0,
            };
        }
        Ok(count)
    }

    async fn next_or_error(&mut self) -> Result<Message, Error> {
        loop {
            if let Some(message) = self.split_message() {
                return Ok(message);
            }
            self.receive().await?;
        }
    }

    fn split_message(&mut self) -> Option<Message> {
        let [tag, length @ ..] = *self.received.first_chunk::<5>()?;
        let end = 1 + (u32::from_be_bytes(length) as usize).max(length.len());
        (self.received.len() >= end).then(|| {
            let mut body = self.received.split_to(end);
            body.advance(5);
            Message { tag, body: body.freeze() }
        })
    }

    async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>) -> Result<(), Error> {
        let mut buffer = BytesMut::new();
        write(&mut buffer).map_err(|error| Error::Setup(format!("cannot send that to PostgreSQL: {error}")))?;
        self.socket.write_all(&buffer).await?;
        Ok(self.socket.flush().await?)
    }
}

fn unless_error(message: Message) -> Result<Message, Error> {
    if message.tag == Message::ERROR { Err(server_error(&message.body)) } else { Ok(message) }
}

/// It leaves the detail out, which may hold a row's values.
fn server_error(mut fields: &[u8]) -> Error {
    let (mut state, mut message, mut hint) = <(String, String, String)>::default();
    while let Some((&kind, text)) = fields.split_off_first().zip(take_text(&mut fields)) {
        match kind {
            b'C' => state = text,
            b'M' => message = text,
            b'H' => hint = format!(". {}", text.trim_end_matches('.')),
            _ => {}
        }
    }
    let text = format!("{message} (SQLSTATE {state}){hint}");
    match state.get(..2).unwrap_or_default() {
        // PgBouncer gives every refusal the same SQLSTATE.
        class if class == "28" || message.contains("authentication failed") => {
            Error::Setup(format!("{text}. Check --username and --password, and the server's pg_hba.conf"))
        }
        "0A" | "22" | "3D" | "3F" | "42" => Error::Setup(text),
        _ => Error::Outage(text),
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Outage(error.to_string())
    }
}
