//! From the client's messages to records.

use std::io::Write;

use bytes::{Bytes, BytesMut};
use leat_core::{Header, Headers, Record, id, topic};
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;

use super::bindings::records::headers;

/// Copies records into shared chunks: one allocation serves hundreds of them, and none pins a fetch buffer.
#[derive(Default)]
pub struct Unpacker {
    arena: BytesMut,
    id: Vec<u8>,
}

impl Unpacker {
    const CHUNK: usize = 64 << 10;
    const HEADER_GUESS: usize = 1 << 10;

    pub fn as_stored(&mut self, message: &BorrowedMessage<'_>) -> Record {
        self.id.clear();
        self.unpack(message)
    }

    /// A record from another producer gets an id made of its place, so that it is the same on every reading.
    pub fn with_id(&mut self, message: &BorrowedMessage<'_>, topic_id: &str) -> Record {
        self.id.clear();
        if !headers(message).any(|header| header.name == id::HEADER.as_bytes()) {
            let topic = topic::id_or_name(topic_id, message.topic());
            let _ = write!(self.id, "{topic}:{}:{}", message.partition(), message.offset());
        }
        self.unpack(message)
    }

    fn unpack(&mut self, message: &BorrowedMessage<'_>) -> Record {
        let needed = Self::room_for(message);
        if self.arena.capacity() < needed {
            self.arena.reserve(needed.max(Self::CHUNK));
        }
        let (key, value) = (self.copy(message.key()), self.copy(message.payload()));
        let id = (!self.id.is_empty()).then(|| Header::new(id::HEADER, &self.id));
        let headers = Headers::pack(headers(message).chain(id), &mut self.arena);
        Record { key, value, headers, timestamp: message.timestamp().to_millis() }
    }

    fn room_for(message: &BorrowedMessage<'_>) -> usize {
        message.key_len() + message.payload_len() + Self::HEADER_GUESS
    }

    fn copy(&mut self, bytes: Option<&[u8]>) -> Option<Bytes> {
        self.arena.extend_from_slice(bytes?);
        Some(self.arena.split().freeze())
    }
}
