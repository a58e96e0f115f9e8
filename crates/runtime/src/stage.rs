//! The path of a record through an app, the same under every runner: decode → functions → app → encode.
//!
//! Each fused step is such a path of its own, and the record passes them first.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Once};

use leat_core::app::{Entry, NewProcessor, SinkError, Stateful, Unchanged, Written};
use leat_core::options::OptionError;
use leat_core::{Message, Record, RecordError, Rejection, Type, change, id};
use leat_expr::Expression;
use leat_formats::Encoder;

use crate::codec::{Codec, RecordCollector};
use crate::panics;

/// What all the [tasks](crate::Task) of an app share. It does not change once it is built.
pub struct Stage {
    pub(crate) steps: Vec<FusedStage>,
    pub(crate) codec: Codec,
    pub(crate) id: Option<Expression>,
    /// The app's functions and, if it is a stateless processor, the app itself.
    pub(crate) chain: Vec<NewProcessor>,
    /// Comes after the chain.
    pub(crate) stateful: Option<Arc<StatefulStage>>,
    pub(crate) unchanged_by_chain: Unchanged,
    /// What the last step of the chain says of its payloads.
    pub(crate) type_after_chain: Option<Arc<Type>>,
    /// By the chain and the app together, between decoding and encoding.
    pub(crate) unchanged: Unchanged,
    /// See [`AppSpec::takes_truncations`](leat_core::app::AppSpec::takes_truncations).
    pub(crate) takes_truncations: bool,
    /// Whether its results go to a topic.
    pub(crate) writes: bool,
    pub(crate) stray_key_warning: Once,
}

pub(crate) struct FusedStage {
    pub name: String,
    pub stage: Arc<Stage>,
}

pub(crate) struct StatefulStage {
    pub declared: Stateful,
    pub label: String,
    pub group: String,
    pub has_output: bool,
}

impl Stage {
    /// Reaches the schema registry if the app needs one, and finds or registers the schemas of its output. It blocks.
    pub fn open(&self) -> Result<(), SinkError> {
        self.codecs().try_for_each(Codec::open)
    }

    /// For `leat test`. A record that is not in the input's format counts as decoded already. Output is checked against
    /// its schema and stays decoded, and no schema is registered.
    pub fn enter_trial(&self) {
        self.codecs().for_each(|codec| codec.is_trial.store(true, Ordering::Relaxed));
    }

    /// The error that [`open`](Self::open) will give, if its formats need a registry and it has none.
    pub fn missing_registry(&self) -> Option<OptionError> {
        self.codecs().find_map(|codec| codec.formats.missing_registry())
    }

    /// Whether a record passes any step, which may drop or change it, on its way to a sink.
    pub fn has_steps(&self) -> bool {
        !self.chain.is_empty() || !self.steps.is_empty()
    }

    /// What is wrong with the files of its schemas.
    pub fn check_schemas(&self) -> Vec<String> {
        self.codecs().flat_map(|codec| codec.formats.encoders()).filter_map(Encoder::check_file).collect()
    }

    /// A better reason for the rejection of a record that seems to need an option which the app lacks.
    pub fn explain(&self, record: &Record, reason: &str) -> Option<String> {
        let Some(FusedStage { name, stage }) = self.steps.first() else { return self.codec.explain(record, reason) };
        // Only the first step has seen the record as it was read.
        let own = leat_core::reason_of_step(reason, name)?;
        stage.explain(record, own).map(|explained| leat_core::reason_with_step(&explained, name))
    }

    /// In the order in which a record meets them.
    pub(crate) fn codecs(&self) -> impl Iterator<Item = &Codec> {
        self.steps.iter().map(|step| &step.stage.codec).chain([&self.codec])
    }

    /// Takes from a message that has passed the chain the types of all that the chain may have changed.
    pub(crate) fn narrow_types(&self, message: &mut Message) {
        let (Unchanged { key, payload, fields, changed }, types) = (&self.unchanged_by_chain, &mut message.types);
        types.key = types.key.take().filter(|_| *key);
        if self.type_after_chain.is_some() {
            types.payload.clone_from(&self.type_after_chain);
        } else if !payload && let Some(whole) = types.payload.take().filter(|_| fields.len() + changed.len() > 0) {
            let is_kept = |name| if changed.is_empty() { fields.contains(name) } else { !changed.contains(name) };
            let kept = whole.fields().iter().filter(|(name, _)| is_kept(name));
            types.payload = Some(Type::Record(kept.cloned().collect()).into());
        }
    }

    /// What became of each entry that a sink has finished: its replies, or its rejection.
    pub fn outcomes(&self, entries: &[Entry], written: Written) -> Vec<Result<Vec<Message>, Rejection>> {
        if let Some(entry) = written.stray_key.and_then(|index| entries.get(index)) {
            let record = entry.origin.as_ref().map_or("a record".to_owned(), ToString::to_string);
            self.stray_key_warning.call_once(|| {
                tracing::warn!(
                    "the key of {record} is not the key of its row, so a tombstone with it would not delete that row. \
                     If rows are ever deleted, key the records as the table does, with --key-expression on the app before"
                );
            });
        }
        let so_far = |entry: &Entry| entry.messages.as_ref().map(|_| Vec::new()).map_err(Rejection::clone);
        let mut outcomes: Vec<_> = entries.iter().map(so_far).collect();
        let rejections = written.rejected.into_iter().map(|(index, rejection)| (index, Err(rejection)));
        let replies = written.replies.into_iter().map(|(index, reply)| (index, Ok(reply)));
        for (index, result) in rejections.chain(replies) {
            match (outcomes.get_mut(index), result) {
                (Some(Ok(replies)), Ok(reply)) => replies.push(reply),
                (Some(outcome @ Ok(_)), Err(rejection)) => *outcome = Err(rejection),
                _ => {}
            }
        }
        outcomes
    }

    /// Collects all of a sink's replies to one record, or none.
    pub fn encode_replies(&self, replies: &[Message], collector: &mut dyn RecordCollector) -> Result<(), RecordError> {
        let before = collector.count();
        let encode = || replies.iter().try_for_each(|reply| self.codec.encode(reply.clone(), collector));
        let outcome = panics::catch(encode).unwrap_or_else(|panic| Err(panic.into()));
        outcome.inspect_err(|_| collector.discard_from(before))
    }

    /// Applies `--id-expression`. Returns false if that has no value for this record.
    pub(crate) fn choose_id(&self, message: &mut Message) -> Result<bool, Rejection> {
        let has_row = |_: &_| !message.is_tombstone() && !change::is_truncation(&message.record);
        let Some(expression) = self.id.as_ref().filter(has_row) else { return Ok(true) };
        let chosen = expression.evaluate(message)?.to_key()?.filter(|chosen| !chosen.is_empty());
        let set = if self.writes { id::replace } else { id::set_chosen };
        Ok(chosen.map(|chosen| set(&mut message.record, &chosen)).is_some())
    }
}

/// Gives a record from a source the id and the timestamp that it lacks.
pub fn stamp(record: &mut Record, now_ms: i64) {
    record.timestamp.get_or_insert(now_ms);
    if record.headers.get(id::HEADER).is_none() {
        id::set_random(record);
    }
}
