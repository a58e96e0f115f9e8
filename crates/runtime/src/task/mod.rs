//! A stage at work: the one place where an app's processors are called, whichever runner has read the record.

#[cfg(test)]
mod outcome_tests;
mod stateful;
mod steps;
#[cfg(test)]
mod steps_tests;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use leat_core::app::{Context, InputKind, Messages, Processor, SourceBatch};
use leat_core::{Message, Record, RecordError, Rejection, change, id};

pub use self::stateful::InputPartition;
use self::stateful::StatefulTask;
use self::steps::Steps;
use crate::codec::RecordCollector;
use crate::{Stage, panics};

/// Steps that each multiply records would otherwise have no bound together.
const MAX_OUTPUTS: usize = 100_000;

/// The processors and the state for one partition number, as in Kafka Streams.
///
/// Each call is all or nothing. After an error it has collected no record and changed no state, so the runner has only
/// to act on the [error](RecordError).
pub struct Task {
    stage: Arc<Stage>,
    steps: Option<Box<Steps>>,
    processors: Vec<Box<dyn Processor>>,
    stateful: Option<Box<StatefulTask>>,
    /// These two buffers take turns as the input and the output of each processor.
    messages: Vec<Message>,
    emitted: Vec<Message>,
}

impl Stage {
    /// A task whose state, if it has any, is in memory. [`task_with_store`](Self::task_with_store) makes a durable one.
    pub fn task(self: &Arc<Self>) -> Task {
        self.task_of(self.stateful.as_ref().map(StatefulTask::in_memory))
    }

    fn task_of(self: &Arc<Self>, stateful: Option<StatefulTask>) -> Task {
        let (processors, stateful) = (self.new_processors(), stateful.map(Box::new));
        Task {
            stage: self.clone(),
            steps: Steps::of(self),
            processors,
            stateful,
            messages: Vec::new(),
            emitted: Vec::new(),
        }
    }

    fn new_processors(&self) -> Vec<Box<dyn Processor>> {
        self.chain.iter().map(|new| new()).collect()
    }
}

impl Task {
    /// Collects what a record of the main input becomes in a source or processor.
    pub fn process(
        &mut self,
        message: Message,
        now_ms: i64,
        collector: &mut dyn RecordCollector,
    ) -> Result<(), RecordError> {
        self.process_from(&mut InputKind::Main.into(), message, now_ms, collector)
    }

    /// The same for a record from a source with a position, which may only stand for what that could not read.
    pub fn process_polled(
        &mut self,
        record: Record,
        now_ms: i64,
        collector: &mut dyn RecordCollector,
    ) -> Result<(), RecordError> {
        SourceBatch::unreadable(&record)
            .map_or_else(|| self.process(record.into(), now_ms, collector), |it| Err(it.into()))
    }

    /// As [`process`](Self::process), for any input of a stateful app.
    pub fn process_from(
        &mut self,
        from: &mut InputPartition,
        message: Message,
        now_ms: i64,
        collector: &mut dyn RecordCollector,
    ) -> Result<(), RecordError> {
        self.all_or_nothing(collector, |task, collector| {
            if task.stateful.is_some() {
                return task.process_with_state(from, message, now_ms, collector);
            }
            task.run_steps_and_own(message, now_ms)?;
            task.encode(collector)
        })
    }

    /// What decoding and the app's functions make of a record that is on its way to a sink.
    pub fn prepare_for_sink(&mut self, message: Message, now_ms: i64) -> Result<Messages, RecordError> {
        self.all_or_nothing(&mut Vec::new(), |task, _| task.decode_and_take(message, now_ms))
    }

    /// Collects what the processors emit as time passes.
    pub fn tick(&mut self, now_ms: i64, collector: &mut dyn RecordCollector) -> Result<(), RecordError> {
        self.all_or_nothing(collector, |task, collector| {
            // Only stateless steps come before a stateful app, and time means nothing to them.
            if let Some(stateful) = &mut task.stateful {
                return stateful.tick(&task.stage.codec, now_ms, collector);
            }
            for index in 0..task.processors.len() {
                task.messages.clear();
                task.processors[index].tick(&mut Context::new(&mut task.messages, now_ms));
                task.run_from(index + 1, now_ms)?;
                task.encode(collector)?;
            }
            Ok(())
        })
    }

    /// Adds the late records and duplicates since the last commit to the metrics. Call it after each commit.
    pub fn committed(&mut self) {
        self.stateful.iter_mut().for_each(|stateful| stateful.committed());
    }

    fn all_or_nothing<T>(
        &mut self,
        collector: &mut dyn RecordCollector,
        work: impl FnOnce(&mut Self, &mut dyn RecordCollector) -> Result<T, RecordError>,
    ) -> Result<T, RecordError> {
        let before = collector.count();
        self.stateful.iter_mut().for_each(|stateful| stateful.begin());
        let caught = panics::catch(|| work(self, collector));
        if !matches!(caught, Ok(Ok(_))) {
            collector.discard_from(before);
            self.stateful.iter_mut().for_each(|stateful| stateful.undo());
        }
        caught.unwrap_or_else(|panic| {
            // The panic may have left the fields of a processor half changed.
            self.processors = self.stage.new_processors();
            self.stateful.iter_mut().for_each(|stateful| stateful.replace_processors());
            Err(panic.into())
        })
    }

    /// Decodes a record of the main input, and returns what the chain of processors makes of it.
    fn decode_and_take(&mut self, message: Message, now_ms: i64) -> Result<Messages, RecordError> {
        self.run_steps_and_own(message, now_ms)?;
        if !self.stage.takes_truncations && self.messages.iter().any(|it| change::is_truncation(&it.record)) {
            return Err(change::not_truncated().into());
        }
        Ok(self.messages.drain(..).collect())
    }

    /// Leaves the result in `messages`.
    fn decode_and_run(&mut self, mut message: Message, now_ms: i64) -> Result<(), RecordError> {
        self.messages.clear();
        if !self.stage.codec.decode(&mut message)? {
            return Ok(());
        }
        let has_id =
            self.stage.choose_id(&mut message).or_else(|error| self.processors.first().map(|_| false).ok_or(error))?;
        self.messages.push(message);
        self.run_from(0, now_ms)?;
        self.messages.iter_mut().for_each(|message| self.stage.narrow_types(message));
        // A batch has no id of its own, but its parts may each have one.
        if !has_id && !self.processors.is_empty() {
            self.messages.iter_mut().try_for_each(|part| self.stage.choose_id(part).map(drop))?;
        }
        Ok(())
    }

    fn run_from(&mut self, first: usize, now_ms: i64) -> Result<(), RecordError> {
        for processor in &mut self.processors[first..] {
            self.emitted.clear();
            for message in self.messages.drain(..) {
                if change::is_truncation(&message.record) && !processor.takes_truncations() {
                    self.emitted.push(message);
                    continue;
                }
                let before = self.emitted.len();
                processor.process(message, &mut Context::new(&mut self.emitted, now_ms))?;
                if let several @ [_, _, ..] = &mut self.emitted[before..] {
                    several.iter_mut().zip(1..).for_each(|(part, number)| id::extend(&mut part.record, number));
                }
                if self.emitted.len() > MAX_OUTPUTS {
                    return Err(too_many_outputs());
                }
            }
            std::mem::swap(&mut self.messages, &mut self.emitted);
        }
        Ok(())
    }

    fn encode(&mut self, collector: &mut dyn RecordCollector) -> Result<(), RecordError> {
        self.messages.drain(..).try_for_each(|message| self.stage.codec.encode(message, collector))
    }
}

fn too_many_outputs() -> RecordError {
    Rejection::new(format!("the record becomes more than {MAX_OUTPUTS} records")).into()
}
