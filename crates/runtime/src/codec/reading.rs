//! Decodes the records of one input.

use bytes::Bytes;
use leat_core::change::EarlierValues;
use leat_core::wire::{self, HeaderValue};
use leat_core::{Headers, Message, PayloadType, RecordError, Rejection, Type};
use leat_formats::{Decoded, Decoder, Side, SourceTables, debezium, likely_format};

use super::Codec;
use super::declared_types::DeclaredTypes;
use super::number::NumberFormat;

pub(crate) struct Reading {
    pub value: Option<Reader>,
    pub key: Option<Reader>,
    /// The format is only that of the main input. A value of another form stays as it is.
    pub is_format_implied: bool,
    /// The key's format is only that of the values, as is usual with Debezium. A key of another form stays as it is.
    pub is_key_format_implied: bool,
    /// If set, a key that has a schema must be decoded, and this option would have that done.
    pub missing_key_option: Option<&'static str>,
    pub envelope: Envelope,
    /// A sink fills columns by the names in a change event's key. Other apps compare keys, and so take the bare value.
    pub unwraps_keys: bool,
    /// The same for the key of a row from `postgres-cdc`, which is bare in its topic. It stays so in a sink's replies.
    pub names_key_columns: bool,
    pub source_tables: SourceTables,
    pub declared_types: DeclaredTypes,
}

pub(crate) enum Reader {
    Number(NumberFormat),
    Schema(Box<Decoder>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Envelope {
    None,
    Required,
    /// One option serves both sides of a join, of which one may have plain records.
    Optional,
}

impl Reading {
    pub fn has_envelope(&self) -> bool {
        self.envelope != Envelope::None
    }

    /// Whether the app sees other keys than the topic has.
    pub fn changes_keys(&self) -> bool {
        self.key.is_some() || self.has_envelope()
    }

    pub fn changes_values(&self) -> bool {
        self.value.is_some() || self.has_envelope()
    }

    pub fn has_schema(&self) -> bool {
        self.value.iter().chain(&self.key).any(|reader| matches!(reader, Reader::Schema(_)))
    }

    pub fn needs_registry(&self) -> bool {
        let needs_it = |reader: &Reader| matches!(reader, Reader::Schema(decoder) if decoder.needs_registry());
        self.value.iter().chain(&self.key).any(needs_it)
    }

    /// Returns false if there is nothing in the record for the app.
    pub(super) fn decode(&self, message: &mut Message, codec: &Codec) -> Result<bool, RecordError> {
        let (is_trial, was_tombstone) = (codec.is_trial(), message.is_tombstone());
        let Message { record, types, payload_type, .. } = message;
        match (&self.key, &record.key) {
            (Some(Reader::Number(format)), Some(key)) => record.key = Some(format.decode(key)?.0),
            (Some(Reader::Schema(decoder)), Some(key)) => {
                if let Some(decoded) = decode(decoder, key, &record.headers, is_trial || self.is_key_format_implied)? {
                    (record.key, types.key) = (decoded.bytes, decoded.its_type);
                }
            }
            (None, Some(key))
                if let Some(option) = self.missing_key_option
                    && let Some(format) = likely_format(Side::Key, key, &record.headers) =>
            {
                let reason =
                    format!("the key seems to have a schema, and so would match nothing; give --{option} ({format})");
                return Err(Rejection::new(reason).into());
            }
            _ => {}
        }
        match (&self.value, &record.value) {
            (Some(Reader::Number(format)), Some(value)) => {
                let (text, its_type) = format.decode(value)?;
                (record.value, *payload_type) = (Some(text), its_type);
            }
            (Some(Reader::Schema(decoder)), Some(value)) => {
                if let Some(Decoded { bytes, its_type, field_ranges, .. }) =
                    decode(decoder, value, &record.headers, is_trial || self.is_format_implied)?
                {
                    *payload_type = match its_type.as_deref() {
                        Some(Type::Integer { bytes: 8 }) => PayloadType::Long,
                        Some(Type::Integer { .. }) => PayloadType::Int,
                        Some(Type::Float { .. } | Type::Decimal { .. }) => PayloadType::Double,
                        _ => PayloadType::ByContentType,
                    };
                    let is_binary = its_type.is_none() && bytes.as_ref().is_some_and(|it| str::from_utf8(it).is_err());
                    set_text_or_binary(&mut record.headers, is_binary);
                    (record.value, types.payload, types.field_ranges) = (bytes, its_type, field_ranges);
                }
            }
            _ => {}
        }
        if self.has_envelope() {
            // It follows the delete of a row with no primary key, and says nothing.
            if was_tombstone && record.key.is_none() {
                return Ok(false);
            }
            self.unwrap(message, codec)?;
        } else if self.names_key_columns && self.key.is_none() {
            self.declared_types.name_key_columns(message);
        }
        if self.value.is_none() && message.types.payload.is_none() {
            message.types.payload = self.declared_types.of_payload(message, self.has_envelope());
        }
        EarlierValues::fill_in(&mut message.record)?;
        Ok(true)
    }

    fn unwrap(&self, message: &mut Message, codec: &Codec) -> Result<(), Rejection> {
        let is_tombstone = message.is_tombstone();
        // A sink can then tell the key of a change event from one that has other fields by chance.
        message.types.key.get_or_insert_with(|| Type::Any.into());
        if self.envelope == Envelope::Required || message.record.value.as_deref().is_none_or(debezium::is_event) {
            debezium::unwrap(message)?;
            let (read, partition) = message.origin.as_ref().map_or(("", 0), |at| (&at.topic, at.partition));
            let topic = codec.prefix.retried(read, &codec.group).unwrap_or(read);
            match is_tombstone {
                true => self.source_tables.name(topic, partition, &mut message.record),
                false => self.source_tables.note(topic, partition, &message.record),
            }
        }
        if self.unwraps_keys {
            debezium::unwrap_key(message);
        }
        Ok(())
    }
}

/// With `may_be_plain`, it is `None` for bytes that are not in the format at all.
fn decode(
    decoder: &Decoder,
    bytes: &Bytes,
    headers: &Headers,
    may_be_plain: bool,
) -> Result<Option<Decoded>, RecordError> {
    match decoder.decode(bytes, headers) {
        Err(_) if may_be_plain && !decoder.recognises(bytes, headers) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Expressions go by the content type, and a producer may have given that of the encoded bytes.
fn set_text_or_binary(headers: &mut Headers, is_binary: bool) {
    if wire::is_text(headers) == is_binary {
        let content_type = if is_binary { "application/octet-stream" } else { wire::DEFAULT_CONTENT_TYPE };
        wire::set(headers, &[(wire::CONTENT_TYPE, HeaderValue::text(content_type))]);
    }
}
