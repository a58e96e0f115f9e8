//! The replication stream of the slot: the server's messages, and what the source tells it in return.

use std::time::{Duration, Instant};

use bytes::{Buf, BufMut, Bytes};
use leat_core::now_ms;
use leat_sql::postgres::{Connection, Message, Purpose};
use leat_sql::{Address, Error, within};

use crate::pgoutput::EPOCH_MS;
use crate::position::{Lsn, Position};
use crate::setup;

/// Well within the server's `wal_sender_timeout`, which is 60 s by default and often 30 s.
const STATUS_INTERVAL: Duration = Duration::from_secs(2);
/// The server sends each change as a packet of its own. Reading many at once saves most of the cost of a change.
const GATHERING: Duration = Duration::from_millis(2);
const ENOUGH_BYTES: usize = 32 << 10;

pub struct Log {
    connection: Connection,
    /// What Kafka has committed. The server may forget the log before it.
    acknowledged: Lsn,
    last_status: Instant,
    last_heard: Instant,
    is_trickling: bool,
}

pub enum Entry {
    /// A message of `pgoutput`.
    Data(Bytes),
    /// The server has sent every transaction that commits before `end`.
    Keepalive { end: Lsn, wants_reply: bool },
}

impl Log {
    pub async fn open(address: &Address, position: &Position, acknowledged: Lsn) -> Result<Self, Error> {
        let (mut connection, Position { slot, publication, lsn, .. }) =
            (setup::connect(address, Purpose::Replication, &position.id).await?, position);
        let options = format!("proto_version '1', publication_names '\"{publication}\"'");
        connection.send_query(&format!("START_REPLICATION SLOT \"{slot}\" LOGICAL {lsn} ({options})")).await?;
        while within(address.answer_timeout, "socketTimeout", connection.next()).await?.tag != Message::COPY_BOTH {}
        let now = Instant::now();
        let mut log = Self { connection, acknowledged, last_status: now, last_heard: now, is_trickling: false };
        log.send_status(true).await.map(|()| log)
    }

    /// Returns once the slot is free.
    pub async fn close(self) -> Result<(), Error> {
        self.connection.close().await
    }

    /// The next entry, if it has been received already.
    pub fn buffered(&mut self) -> Result<Option<Entry>, Error> {
        while let Some(Message { tag, mut body }) = self.connection.buffered()? {
            match (tag, body.try_get_u8()) {
                // Two places in the log and a time come first.
                (Message::COPY_DATA, Ok(b'w')) if body.len() > 24 => return Ok(Some(Entry::Data(body.split_off(24)))),
                (Message::COPY_DATA, Ok(b'k')) if body.len() > 16 => {
                    return Ok(Some(Entry::Keepalive { wants_reply: body[16] == 1, end: Lsn(body.get_u64()) }));
                }
                (b'c' | Message::COMMAND_COMPLETE | Message::READY, _) => {
                    return Err(Error::Outage("the server is shutting down".into()));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Returns whether anything has come.
    pub async fn receive(&mut self, wait: Duration) -> Result<bool, Error> {
        if self.last_status.elapsed() >= STATUS_INTERVAL {
            self.send_status(true).await?;
        }
        if std::mem::take(&mut self.is_trickling) {
            tokio::time::sleep(GATHERING).await;
        }
        let limit = self.connection.answer_timeout;
        match tokio::time::timeout(wait, self.connection.receive()).await {
            Ok(count) => {
                (self.is_trickling, self.last_heard) = (count? < ENOUGH_BYTES, Instant::now());
                Ok(true)
            }
            Err(_) if self.last_heard.elapsed() > limit => {
                Err(Error::Outage(format!("no answer in {limit:?} (the URL's socketTimeout sets that limit)")))
            }
            Err(_) => Ok(false),
        }
    }

    pub async fn acknowledge(&mut self, lsn: Lsn) -> Result<(), Error> {
        if std::mem::replace(&mut self.acknowledged, lsn) == lsn { Ok(()) } else { self.send_status(false).await }
    }

    /// With `wants_reply`, the server says how far it has read.
    pub async fn send_status(&mut self, wants_reply: bool) -> Result<(), Error> {
        let mut status = vec![b'r'];
        // Written, flushed and applied.
        (0..3).for_each(|_| status.put_u64(self.acknowledged.0));
        status.put_i64((now_ms() - EPOCH_MS) * 1000);
        status.put_u8(wants_reply.into());
        if wants_reply {
            self.last_status = Instant::now();
        }
        self.connection.send_copy_data(&status).await
    }
}
