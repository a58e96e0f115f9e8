//! From the bytes in a topic to the message that an app works on, and back.
//!
//! Each step can give any of a record's [three outcomes](RecordError). A format that needs a schema registry, say,
//! rejects a record that does not fit its schema, and asks for a retry while the registry is down.

mod collector;
mod number;
mod partitioning;

use bytes::Bytes;
use leat_core::wire::{self, HeaderValue};
use leat_core::{Message, Record, RecordError};
use leat_expr::Expression;

pub use self::collector::{Outgoing, RecordCollector};
pub(crate) use self::number::NumberFormat;
pub(crate) use self::partitioning::Partitioning;
pub use self::partitioning::Placement;

/// How a topic holds its values, where that is not as the app sees them. It is never given a tombstone.
pub(crate) trait Format: Send + Sync {
    fn decode(&self, message: &mut Message) -> Result<(), RecordError>;

    fn encode(&self, value: &[u8]) -> Result<Bytes, RecordError>;
}

pub(crate) struct Codec {
    pub input_format: Option<Box<dyn Format>>,
    pub input_type: Option<String>,
    /// For the other input of a stateful app.
    pub other_format: Option<Box<dyn Format>>,
    pub key: Option<Expression>,
    pub partitioning: Partitioning,
    pub output_format: Option<Box<dyn Format>>,
    pub output_type: Option<String>,
}

impl Codec {
    /// For a record of the main input.
    pub fn decode(&self, message: &mut Message) -> Result<(), RecordError> {
        fill_content_type(&mut message.record, self.input_type.as_deref());
        decode_with(self.input_format.as_deref(), message)
    }

    pub fn decode_other(&self, message: &mut Message) -> Result<(), RecordError> {
        decode_with(self.other_format.as_deref(), message)
    }

    /// Gives a message its key, its partition and its format, and has it checked against its topic.
    pub fn encode(&self, message: Message, collector: &mut dyn RecordCollector) -> Result<(), RecordError> {
        collector.add(self.to_outgoing(message)?)
    }

    /// The same, for a [released](leat_core::app::Context::release) result.
    pub fn encode_released(&self, message: Message, collector: &mut dyn RecordCollector) -> Result<(), RecordError> {
        collector.add(Outgoing { is_released: true, ..self.to_outgoing(message)? })
    }

    /// Whether a result that is not yet due could be encoded. Its topic is not asked, since the result may shrink, or
    /// the topic's limits change, before it is written.
    pub fn check(&self, message: &Message) -> Result<(), RecordError> {
        self.to_outgoing(message.clone()).map(drop)
    }

    fn to_outgoing(&self, mut message: Message) -> Result<Outgoing, RecordError> {
        if let Some(expression) = &self.key {
            message.record.key = partitioning::evaluate_key(expression, &message)?.to_key()?;
        }
        let placement = self.partitioning.place(&message)?;
        let Message { mut record, destination, .. } = message;
        if let (Some(format), Some(value)) = (&self.output_format, &mut record.value) {
            *value = format.encode(value)?;
        }
        fill_content_type(&mut record, self.output_type.as_deref());
        Ok(Outgoing { record, topic: destination, placement, is_released: false })
    }
}

fn decode_with(format: Option<&dyn Format>, message: &mut Message) -> Result<(), RecordError> {
    format.filter(|_| !message.is_tombstone()).map_or(Ok(()), |format| format.decode(message))
}

fn fill_content_type(record: &mut Record, content_type: Option<&str>) {
    if let Some(content_type) = content_type.filter(|_| wire::content_type(&record.headers).is_none()) {
        wire::set(&mut record.headers, &[(wire::CONTENT_TYPE, HeaderValue::text(content_type))]);
    }
}
