//! The path of a record through an app, the same under every runner: decode → functions → app → key → encode.

use std::sync::{Arc, Once};

use leat_core::app::{Context, Entry, Input, NewProcessor, Processor, Written};
use leat_core::wire::{self, HeaderValue};
use leat_core::{Message, Record, Rejection, id};
use leat_expr::{Expression, Value};

use crate::format::Format;
use crate::stateful::{InputPartition, StatefulStage, StatefulTask};

pub struct Stage {
    pub(crate) input_format: Option<Format>,
    pub(crate) input_type: Option<String>,
    pub(crate) id: Option<Expression>,
    pub(crate) chain: Vec<NewProcessor>,
    /// Comes after the chain.
    pub(crate) stateful: Option<StatefulStage>,
    pub(crate) key: Option<Expression>,
    pub(crate) partitioning: Partitioning,
    pub(crate) output_format: Option<Format>,
    pub(crate) output_type: Option<String>,
    pub(crate) stray_key_warning: Once,
}

pub(crate) enum Partitioning {
    ByKey,
    ByHash { key: Expression, selector: Option<Expression> },
    Explicit(Expression),
}

/// A record that is ready for a topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outgoing {
    pub record: Record,
    /// In place of the app's output.
    pub topic: Option<Arc<str>>,
    pub placement: Placement,
    /// A [released](Context::release) result as it was before encoding. [`set_aside`](Self::set_aside) needs it.
    pub released: Option<Box<Message>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Java's murmur2 of the key, or any partition if there is none.
    ByKey,
    /// This number, modulo the count of partitions.
    Modulo(u32),
    Exactly(i64),
}

impl Stage {
    /// A task whose state, if it has any, is in memory. [`task_with_store`](Self::task_with_store) makes a durable one.
    pub fn task(self: &Arc<Self>) -> Task {
        self.task_of(self.stateful.as_ref().map(StatefulTask::in_memory))
    }

    pub(crate) fn task_of(self: &Arc<Self>, stateful: Option<StatefulTask>) -> Task {
        let processors = self.chain.iter().map(|new| new()).collect();
        Task {
            stage: self.clone(),
            processors,
            stateful: stateful.map(Box::new),
            messages: Vec::new(),
            emitted: Vec::new(),
        }
    }

    fn decode(&self, message: &mut Message) -> Result<(), Rejection> {
        fill_content_type(&mut message.record, self.input_type.as_deref());
        self.input_format.map_or(Ok(()), |format| format.decode(message))
    }

    /// Applies `--id-expression`. Returns false if that has no value for this record.
    fn choose_id(&self, message: &mut Message) -> Result<bool, Rejection> {
        let Some(expression) = self.id.as_ref().filter(|_| !message.is_tombstone()) else { return Ok(true) };
        let chosen = expression.evaluate(message)?.to_key()?.filter(|chosen| !chosen.is_empty());
        Ok(chosen.map(|chosen| id::set_chosen(&mut message.record, &chosen)).is_some())
    }

    /// What became of each entry that a sink has finished: its replies, ready for the output, or its rejection.
    pub fn outcomes(&self, entries: &[Entry], written: Written) -> Vec<Result<Vec<Outgoing>, Rejection>> {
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
        let replies = written.replies.into_iter().map(|(index, reply)| (index, self.encode(reply)));
        for (index, result) in rejections.chain(replies) {
            match (outcomes.get_mut(index), result) {
                (Some(Ok(replies)), Ok(reply)) => replies.push(reply),
                (Some(outcome @ Ok(_)), Err(rejection)) => *outcome = Err(rejection),
                _ => {}
            }
        }
        outcomes
    }

    pub(crate) fn encode(&self, mut message: Message) -> Result<Outgoing, Rejection> {
        if let Some(expression) = &self.key {
            message.record.key = locate(expression, &message)?.to_key()?;
        }
        let placement = self.partitioning.place(&message)?;
        let Message { mut record, destination, .. } = message;
        if let (Some(format), Some(value)) = (self.output_format, &mut record.value) {
            *value = format.encode(value)?;
        }
        fill_content_type(&mut record, self.output_type.as_deref());
        Ok(Outgoing { record, topic: destination, placement, released: None })
    }
}

impl Partitioning {
    fn place(&self, message: &Message) -> Result<Placement, Rejection> {
        let whole = |expression: &Expression, value: Value<'_>| {
            let number = value.as_i64().or_else(|| value.to_text().trim().parse().ok());
            number.ok_or_else(|| {
                Rejection::new(format!("`{expression}` gave {}, not a partition number", value.type_name()))
            })
        };
        match self {
            Self::ByKey => Ok(Placement::ByKey),
            Self::Explicit(expression) => whole(expression, locate(expression, message)?).map(Placement::Exactly),
            Self::ByHash { key: expression, selector } => {
                let key = locate(expression, message)?;
                let hash = match selector {
                    _ if key.is_null() => {
                        return Err(Rejection::new(format!("the partition key `{expression}` is null")));
                    }
                    Some(selector) => whole(selector, selector.evaluate_on(key, message)?)? as i32,
                    None => key.java_hash(),
                };
                // Spring takes the one hash that has no absolute value for 0.
                Ok(Placement::Modulo(hash.checked_abs().unwrap_or(0).unsigned_abs()))
            }
        }
    }
}

/// Evaluates an expression that gives a key or a partition. A tombstone must get the same as its row did, or the row
/// would stay, or another would go.
fn locate<'a>(expression: &'a Expression, message: &'a Message) -> Result<Value<'a>, Rejection> {
    match expression.evaluate(message) {
        value if !message.is_tombstone() => Ok(value?),
        Ok(value) if !value.is_null() && !expression.needs_payload() => Ok(value),
        Err(error) if !expression.reads_payload() => Err(error.into()),
        _ => Err(Rejection::new(format!(
            "the record is a tombstone, for which `{expression}` cannot say where its row is. Work that out from #key \
             or a header, or say what a tombstone gets, as in payload == null ? #key : payload.id"
        ))),
    }
}

fn fill_content_type(record: &mut Record, content_type: Option<&str>) {
    if let Some(content_type) = content_type.filter(|_| wire::content_type(&record.headers).is_none()) {
        wire::set(&mut record.headers, &[(wire::CONTENT_TYPE, HeaderValue::text(content_type))]);
    }
}

/// A stage at work on one partition number, with processors of its own.
pub struct Task {
    pub(crate) stage: Arc<Stage>,
    processors: Vec<Box<dyn Processor>>,
    pub(crate) stateful: Option<Box<StatefulTask>>,
    /// These two buffers take turns as the input and the output of each processor.
    pub(crate) messages: Vec<Message>,
    emitted: Vec<Message>,
}

impl Task {
    /// Appends what a record becomes in a source or processor. A rejected record appends nothing.
    pub fn process(&mut self, message: Message, now_ms: i64, outputs: &mut Vec<Outgoing>) -> Result<(), Rejection> {
        self.process_from(&mut Input::Main.into(), message, now_ms, outputs)
    }

    /// As [`process`](Self::process), for any input of a stateful app. A rejected record changes no state.
    pub fn process_from(
        &mut self,
        from: &mut InputPartition,
        message: Message,
        now_ms: i64,
        outputs: &mut Vec<Outgoing>,
    ) -> Result<(), Rejection> {
        if self.stateful.is_some() {
            return self.process_with_state(from, message, now_ms, outputs);
        }
        self.decode_and_run(message, now_ms)?;
        self.encode(outputs)
    }

    /// Prepares a record for a sink.
    pub fn entry(&mut self, message: Message, now_ms: i64) -> Entry {
        let (origin, original) = (message.origin.clone(), message.record.clone());
        let messages = self.decode_and_run(message, now_ms).map(|()| self.messages.drain(..).collect());
        Entry { origin, original, messages }
    }

    /// Appends what the processors emit as time passes.
    pub fn tick(&mut self, now_ms: i64, outputs: &mut Vec<Outgoing>) -> Result<(), Rejection> {
        // Only stateless steps come before a stateful app, and time means nothing to them.
        if let Some(stateful) = &mut self.stateful {
            return stateful.tick(&self.stage, now_ms, outputs);
        }
        for index in 0..self.processors.len() {
            self.messages.clear();
            self.processors[index].tick(&mut Context::new(&mut self.messages, now_ms));
            self.run_from(index + 1, now_ms)?;
            self.encode(outputs)?;
        }
        Ok(())
    }

    pub fn committed(&mut self) {
        self.processors.iter_mut().for_each(|processor| processor.committed());
        self.stateful.iter_mut().for_each(|stateful| stateful.committed());
    }

    pub fn aborted(&mut self) {
        self.processors.iter_mut().for_each(|processor| processor.aborted());
    }

    pub(crate) fn decode_and_run(&mut self, mut message: Message, now_ms: i64) -> Result<(), Rejection> {
        self.stage.decode(&mut message)?;
        let has_id =
            self.stage.choose_id(&mut message).or_else(|error| self.processors.first().map(|_| false).ok_or(error))?;
        self.messages.clear();
        self.messages.push(message);
        self.run_from(0, now_ms)?;
        // A batch has no id of its own, but its parts may each have one.
        if !has_id && !self.processors.is_empty() {
            self.messages.iter_mut().try_for_each(|part| self.stage.choose_id(part).map(drop))?;
        }
        Ok(())
    }

    fn run_from(&mut self, first: usize, now_ms: i64) -> Result<(), Rejection> {
        for processor in &mut self.processors[first..] {
            self.emitted.clear();
            for message in self.messages.drain(..) {
                let before = self.emitted.len();
                processor.process(message, &mut Context::new(&mut self.emitted, now_ms))?;
                if let several @ [_, _, ..] = &mut self.emitted[before..] {
                    several.iter_mut().zip(1..).for_each(|(part, number)| id::extend(&mut part.record, number));
                }
                if self.emitted.len() > MAX_OUTPUTS {
                    return Err(Rejection::new(format!("the record becomes more than {MAX_OUTPUTS} records")));
                }
            }
            std::mem::swap(&mut self.messages, &mut self.emitted);
        }
        Ok(())
    }

    fn encode(&mut self, outputs: &mut Vec<Outgoing>) -> Result<(), Rejection> {
        let before = outputs.len();
        let encoded = self
            .messages
            .drain(..)
            .try_for_each(|message| self.stage.encode(message).map(|output| outputs.push(output)));
        encoded.inspect_err(|_| outputs.truncate(before))
    }
}

/// Steps that each multiply records would otherwise have no bound together.
const MAX_OUTPUTS: usize = 100_000;

/// Gives a record from a source the id and the timestamp that it lacks.
pub fn stamp(record: &mut Record, now_ms: i64) {
    record.timestamp.get_or_insert(now_ms);
    if record.headers.get(id::HEADER).is_none() {
        id::set_random(record);
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;

    use super::*;
    use crate::instance::tests::instance;

    fn process(options: &[(&str, &str)], value: &'static str) -> Result<Vec<Outgoing>, Rejection> {
        let mut outputs = Vec::new();
        let mut task = instance(&leat_steps::TRANSFORM, options).unwrap().stage.task();
        let result = task.process(Record::of(value).into(), 0, &mut outputs);
        assert!(result.is_ok() || outputs.is_empty(), "a rejected record left {outputs:?}");
        result.map(|()| outputs)
    }

    fn values(outputs: Result<Vec<Outgoing>, Rejection>) -> Vec<Bytes> {
        outputs.unwrap().into_iter().filter_map(|output| output.record.value).collect()
    }

    #[test]
    fn functions_run_before_the_app_and_hand_on_typed_payloads() {
        let options = [
            ("function.numbers", "splitter --delimiters=, | transform --expression=T(Long).parseLong(payload)"),
            ("function-definition", "numbers"),
            ("expression", "payload * 2"),
            ("output-format", "int"),
        ];
        assert_eq!(values(process(&options, "1,20")), [&[0, 0, 0, 2][..], &[0, 0, 0, 40]]);
        assert!(process(&options, "1,2000000000").unwrap_err().reason.contains("--output-format=int"));
    }

    #[test]
    fn data_flows_own_function_names_place_the_app_in_the_chain() {
        let options = [
            ("function-definition", "byteArrayTextToString|spelFunction|filterFunction"),
            ("expression", "payload.toUpperCase()"),
            ("filter.function.expression", "payload == 'A'"),
        ];
        assert_eq!(values(process(&options, "a")), ["A"]);
        assert_eq!(process(&options, "b"), Ok(vec![]));
    }

    #[test]
    fn the_parts_of_a_record_get_distinct_ids_that_extend_its_own() {
        let options = [
            ("id-expression", "payload.length()"),
            ("function.parts", "rows: splitter --delimiters=/ | cells: splitter --delimiters=,"),
            ("function-definition", "parts"),
        ];
        let outputs = process(&options, "a,b/c").unwrap();
        assert_eq!(
            outputs.iter().filter_map(|output| id::of(&output.record)).collect::<Vec<_>>(),
            ["5#1#1", "5#1#2", "5#2"]
        );
    }

    #[test]
    fn the_parts_of_a_record_that_has_no_id_each_get_their_own() {
        let split = "splitter --expression=#jsonPath(payload,'$..[?(@.id)]')";
        let options = [("id-expression", "payload.id"), ("function.split", split), ("function-definition", "split")];
        for batch in [r#"[{"id":"a"},{"id":"b"}]"#, r#"{"events":[{"id":"a"},{"id":"b"}]}"#] {
            let outputs = process(&options, batch).unwrap();
            assert_eq!(outputs.iter().filter_map(|output| id::of(&output.record)).collect::<Vec<_>>(), ["a", "b"]);
        }
        assert!(process(&options[..1], "[1]").is_err());
    }

    type Places = Vec<(Option<Bytes>, Placement)>;

    /// What becomes of a row with the key `user-7`, and of its tombstone.
    fn row_and_tombstone(options: &[(&str, &str)]) -> [Result<Places, Rejection>; 2] {
        let mut task = instance(&leat_steps::BRIDGE, options).unwrap().stage.task();
        [Some(r#"{"id":7}"#.into()), None].map(|value| {
            let (record, mut outputs) = (Record { key: Some("user-7".into()), value, ..Record::default() }, Vec::new());
            task.process(record.into(), 0, &mut outputs)?;
            Ok(outputs.into_iter().map(|output| (output.record.key, output.placement)).collect())
        })
    }

    #[test]
    fn a_tombstone_gets_the_key_and_the_partition_of_its_row() {
        let function = |steps| [("function.f", steps), ("function-definition", "f")];
        for options in [
            &[("key-expression", "#key.substring(5)")][..],
            &[("key-expression", "payload == null ? #key.substring(5) : payload.id")],
            &[("partition-key-expression", "#key.substring(5)")],
            &[&function("header-enricher --headers=n=#key.substring(5)")[..], &[("key-expression", "headers.n")]]
                .concat(),
            &function("filter --expression=\"#key.startsWith('shop-') and payload.id > 0\""),
            &function("filter --expression=\"#key.startsWith('user-') and payload?.id == 7\""),
        ] {
            let [row, tombstone] = row_and_tombstone(options);
            assert_eq!(row.unwrap(), tombstone.unwrap(), "{options:?}");
        }
    }

    #[test]
    fn a_tombstone_whose_key_or_partition_needs_the_payload_is_rejected() {
        for option in ["key-expression", "partition-key-expression", "partition-expression"] {
            for expression in ["payload.id", "payload?.id ?: 0", "#root.payload?.id ?: 0"] {
                let [row, tombstone] = row_and_tombstone(&[(option, expression)]);
                assert!(row.is_ok() && tombstone.unwrap_err().reason.contains("tombstone"), "{option} {expression}");
            }
        }
    }

    #[test]
    fn keys_and_ids_that_are_lists_or_maps_are_json() {
        let made = |expression| {
            let options = [("key-expression", expression), ("id-expression", expression)];
            let record = process(&options, r#"{"a":"x, y","b":7}"#).unwrap().remove(0).record;
            (String::from_utf8(record.key.clone().unwrap().into()).unwrap(), id::of(&record).unwrap().to_owned())
        };
        assert_eq!(made("{payload.a, payload.b}"), (r#"["x, y",7]"#.into(), r#"["x,%20y",7]"#.into()));
        assert_eq!(made("{b: payload.b, a: payload.a}").0, r#"{"b":7,"a":"x, y"}"#);
        assert_eq!(made("payload.a.split(', ')").0, r#"["x","y"]"#);
    }

    #[test]
    fn keys_and_partitions_come_from_the_result() {
        let place = |options: &[(&str, &str)], value| process(options, value).map(|outputs| outputs[0].placement);
        assert_eq!(
            process(&[("key-expression", "payload.n")], r#"{"n":7}"#).unwrap()[0].record.key.as_deref(),
            Some(&b"7"[..])
        );
        assert_eq!(place(&[("partition-key-expression", "payload")], "hello"), Ok(Placement::Modulo(99162322)));
        // This word's hash is -2^31.
        assert_eq!(place(&[("partition-key-expression", "payload")], "polygenelubricants"), Ok(Placement::Modulo(0)));
        let selected = [("partition-key-expression", "payload"), ("partition-selector-expression", "length()")];
        assert_eq!(place(&selected, "abc"), Ok(Placement::Modulo(3)));
        assert_eq!(place(&[("partition-expression", "payload.n")], r#"{"n":1}"#), Ok(Placement::Exactly(1)));
        assert!(place(&[("partition-key-expression", "payload.n")], "{}").unwrap_err().reason.contains("is null"));
    }
}
