//! From the bytes in a topic to the message that an app works on, and back.
//!
//! Each step can give any of a record's [three outcomes](RecordError). A format that needs a schema registry, say,
//! rejects a record that does not fit its schema, and asks for a retry while the registry is down.

mod collector;
mod declared_types;
mod kept;
mod number;
mod options;
mod partitioning;
mod reading;
#[cfg(test)]
mod tests;
mod writing;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use leat_core::app::SinkError;
use leat_core::topic::Prefix;
use leat_core::wire::{self, HeaderValue};
use leat_core::{Message, Record, RecordError, change};
use leat_expr::Expression;
use leat_formats::{Side, debezium, likely_format};

pub use self::collector::{Outgoing, RecordCollector};
pub(crate) use self::declared_types::Outdated;
pub(crate) use self::options::{AppTraits, Formats};
pub(crate) use self::partitioning::Partitioning;
pub use self::partitioning::Placement;
pub(crate) use self::writing::Writing;

pub(crate) struct Codec {
    pub formats: Formats,
    pub input_type: Option<String>,
    pub key: Option<Expression>,
    pub partitioning: Partitioning,
    pub output_type: Option<String>,
    pub output: Option<Arc<str>>,
    pub outdated: Outdated,
    /// With these, the name of a retry topic gives that of its input.
    pub group: String,
    pub prefix: Prefix,
    /// See [`Stage::enter_trial`](crate::Stage::enter_trial).
    pub is_trial: AtomicBool,
    pub is_open: AtomicBool,
}

impl Codec {
    /// For a record of the main input. Returns false if there is nothing in it for the app.
    pub fn decode(&self, message: &mut Message) -> Result<bool, RecordError> {
        // A truncation has the same form in a topic of any format.
        if change::is_truncation(&message.record) {
            return Ok(true);
        }
        let Formats { input, key, value, .. } = &self.formats;
        fill_content_type(&mut message.record, self.input_type.as_deref());
        kept::save(&mut message.record, key, value);
        input.decode(message, self)
    }

    pub fn decode_other(&self, message: &mut Message) -> Result<bool, RecordError> {
        if change::is_truncation(&message.record) {
            return Err(change::not_truncated().into());
        }
        self.formats.other.decode(message, self)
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

    /// Reaches the registry, and finds or registers the schemas of the output.
    pub fn open(&self) -> Result<(), SinkError> {
        // Once that has worked, the app goes on with the schemas that it has for as long as they are enough.
        if self.is_open.load(Ordering::Relaxed) {
            return Ok(());
        }
        if self.formats.needs_registry() {
            self.formats.missing_registry().map_or(Ok(()), |error| Err(SinkError::Stop(error.to_string())))?;
            self.formats.registry.probe().map_err(SinkError::Retry)?;
        }
        for encoder in self.formats.encoders() {
            self.output.iter().try_for_each(|topic| encoder.open(topic))?;
        }
        self.is_open.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Adds the option that is probably missing to the reason why a record, as it was read, is rejected.
    pub fn explain(&self, record: &Record, reason: &str) -> Option<String> {
        let Formats { input, other, has_other_input, .. } = &self.formats;
        let looks = |side, bytes: &Option<_>| likely_format(side, bytes.as_deref()?, &record.headers);
        if reason.contains("seems to have a schema") {
            return None;
        }
        let lacks_format = input.value.is_none() || *has_other_input && other.value.is_none();
        let advice = if let Some(format) = looks(Side::Value, &record.value).filter(|_| lacks_format) {
            let option = if *has_other_input { "--input-format or --other-format" } else { "--input-format" };
            let registry = if format.contains(' ') { ", and --schema-registry" } else { "" };
            format!("the value seems to have a schema; give {option} ({format}){registry}")
        } else if !input.has_envelope() && record.value.as_deref().is_some_and(debezium::is_event) {
            "the value seems to be a change event; give --envelope=debezium".to_owned()
        } else {
            let format = looks(Side::Key, &record.key)
                .filter(|_| input.key.is_none() && record.value.is_none() && reason.contains("key"))?;
            format!("the key seems to have a schema; give --key-format ({format})")
        };
        Some(format!("{advice}. As it is: {reason}"))
    }

    fn is_trial(&self) -> bool {
        self.is_trial.load(Ordering::Relaxed)
    }

    fn to_outgoing(&self, mut message: Message) -> Result<Outgoing, RecordError> {
        if change::is_truncation(&message.record) {
            let (record, placement) = (message.record, Placement::ByKey);
            let outgoing =
                self.output.as_ref().map(|_| Outgoing { record, topic: None, placement, is_released: false });
            return Ok(outgoing.ok_or_else(change::not_truncated)?);
        }
        self.outdated.correct(&mut message);
        if let Some(expression) = &self.key {
            message.record.key = partitioning::evaluate_key(expression, &message)?.to_key()?;
        }
        let placement = self.partitioning.place(&message)?;
        let Message { mut record, destination, .. } = message;
        let topic = destination.as_deref().or(self.output.as_deref()).unwrap_or_default();
        self.formats.key.encode(Side::Key, &mut record, topic, self.is_trial())?;
        self.formats.value.encode(Side::Value, &mut record, topic, self.is_trial())?;
        fill_content_type(&mut record, self.output_type.as_deref());
        Ok(Outgoing { record, topic: destination, placement, is_released: false })
    }
}

fn fill_content_type(record: &mut Record, content_type: Option<&str>) {
    if let Some(content_type) = content_type.filter(|_| wire::content_type(&record.headers).is_none()) {
        wire::set(&mut record.headers, &[(wire::CONTENT_TYPE, HeaderValue::text(content_type))]);
    }
}
