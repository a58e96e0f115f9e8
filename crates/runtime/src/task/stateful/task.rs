//! Calls the processors of one stateful task, and turns what they emit into records for their topics.

use std::cell::Cell;
use std::sync::Arc;

use bytes::Bytes;
use leat_core::app::{
    CaughtUp, Context, InputKind, Notes, Processor, SharedView, StatefulContext, Store, StoreError, View,
};
use leat_core::{Message, RecordError, Rejection, id};
use prometheus::IntCounter;

use super::headers::{self, Upstream};
use crate::codec::Codec;
use crate::stage::StatefulStage;
use crate::{Outgoing, Placement, RecordCollector, metrics};

pub(crate) struct StatefulTask {
    stage: Arc<StatefulStage>,
    pub(super) store: Box<dyn Store>,
    global: Option<SharedView>,
    rekey: Option<Box<dyn Processor>>,
    /// The topic, and where in it a record goes. Without it, re-keyed records go straight on.
    repartition: Option<(Arc<str>, Placement)>,
    /// Whether time reaches the processor from its input partitions, and not from the records that it gets.
    has_input_time: bool,
    pub(super) input_time: i64,
    pub(super) processor: Box<dyn Processor>,
    pub(super) caught_up: CaughtUp,
    pub(super) notes: Notes,
    /// The greatest event time in the record in hand, where that counts for its input partition's time.
    pub(super) latest_time: Option<i64>,
    /// These two count records since the last commit.
    pub(super) late: u64,
    duplicates: u64,
    late_counter: IntCounter,
    duplicate_counter: IntCounter,
}

#[derive(Clone, Copy)]
pub(super) struct Invocation<'a> {
    pub codec: &'a Codec,
    pub input: InputKind,
    pub upstream: Upstream,
    pub original: &'a Message,
    pub now_ms: i64,
}

enum Step {
    Rekey(Message),
    Process(Message),
    Tick,
}

impl StatefulTask {
    /// With no queue before it, a task is always caught up.
    pub fn in_memory(stage: &Arc<StatefulStage>) -> Self {
        Self { caught_up: CaughtUp::ALL, ..Self::durable(stage, stage.declared.storage.in_memory(), None, None) }
    }

    pub(super) fn durable(
        stage: &Arc<StatefulStage>,
        mut store: Box<dyn Store>,
        global: Option<SharedView>,
        repartition: Option<Arc<str>>,
    ) -> Self {
        let declared = &stage.declared;
        let processor = new_processor(stage, store.as_mut());
        let placement = if declared.has_one_task { Placement::Exactly(0) } else { Placement::ByKey };
        Self {
            stage: stage.clone(),
            store,
            global,
            rekey: declared.rekey.as_ref().map(|new| new()),
            has_input_time: declared.has_windows && repartition.is_some(),
            repartition: repartition.map(|topic| (topic, placement)),
            input_time: i64::MIN,
            processor,
            caught_up: CaughtUp::default(),
            notes: Notes::default(),
            latest_time: None,
            late: 0,
            duplicates: 0,
            late_counter: metrics::late_records(&stage.label),
            duplicate_counter: metrics::duplicate_records(&stage.label),
        }
    }

    /// No record has caused what a tick emits, so all of it counts as released.
    pub fn tick(&mut self, codec: &Codec, now_ms: i64, collector: &mut dyn RecordCollector) -> Result<(), RecordError> {
        let upstream = Upstream { partition_time: Some(self.input_time), is_replay: false };
        let invocation = Invocation { codec, input: InputKind::Main, upstream, original: &Message::default(), now_ms };
        self.run(invocation, Step::Tick)?.into_iter().try_for_each(|result| self.release(codec, result, collector))
    }

    pub fn committed(&mut self) {
        self.late_counter.inc_by(std::mem::take(&mut self.late));
        self.duplicate_counter.inc_by(std::mem::take(&mut self.duplicates));
    }

    pub fn begin(&mut self) {
        self.store.mark();
        (self.notes, self.latest_time) = Default::default();
    }

    pub fn replace_processors(&mut self) {
        self.rekey = self.stage.declared.rekey.as_ref().map(|new| new());
        self.processor = new_processor(&self.stage, self.store.as_mut());
    }

    /// Takes back all since [`begin`](Self::begin).
    pub fn undo(&mut self) {
        self.store.undo();
        self.notes = Notes::default();
    }

    pub(super) fn process(
        &mut self,
        invocation: Invocation<'_>,
        message: Message,
        collector: &mut dyn RecordCollector,
    ) -> Result<(), RecordError> {
        if invocation.input == InputKind::Main && self.rekey.is_some() {
            return self.rekey(invocation, message, collector);
        } else if invocation.input.is_other() {
            self.note_time(message.record.timestamp);
        }
        let results = self.run(invocation, Step::Process(message))?;
        self.duplicates += u64::from(std::mem::take(&mut self.notes.is_duplicate));
        let mut released = std::mem::take(&mut self.notes.released).into_iter().peekable();
        for (index, result) in results.into_iter().enumerate() {
            if released.next_if_eq(&index).is_some() {
                self.release(invocation.codec, result, collector)?;
            } else if self.stage.has_output {
                invocation.codec.encode(result, collector)?;
            }
        }
        Ok(())
    }

    /// Collects a result for which no one record is to blame. If it is rejected, it becomes a dead letter itself.
    pub(super) fn release(
        &mut self,
        codec: &Codec,
        result: Message,
        collector: &mut dyn RecordCollector,
    ) -> Result<(), RecordError> {
        match self.stage.has_output.then(|| codec.encode_released(result.clone(), collector)) {
            None | Some(Ok(())) => {}
            Some(Err(RecordError::Rejected(refusal))) => {
                self.notes.set_aside.push(headers::dead_result(result, &refusal))
            }
            Some(Err(retry)) => return Err(retry),
        }
        Ok(())
    }

    fn rekey(
        &mut self,
        invocation: Invocation<'_>,
        message: Message,
        collector: &mut dyn RecordCollector,
    ) -> Result<(), RecordError> {
        for rekeyed in self.run(invocation, Step::Rekey(message))? {
            let Some((topic, placement)) = self.repartition.clone() else {
                self.process(Invocation { input: InputKind::Repartition, ..invocation }, rekeyed, collector)?;
                continue;
            };
            self.note_time(rekeyed.record.timestamp);
            let mut record = headers::to_record(rekeyed);
            let partition_time =
                invocation.upstream.partition_time.max(self.latest_time).filter(|_| !invocation.upstream.is_replay);
            Upstream { partition_time, ..invocation.upstream }.add_to(&mut record);
            collector.add(Outgoing { record, topic: Some(topic), placement, is_released: false })?;
        }
        Ok(())
    }

    fn note_time(&mut self, time: Option<i64>) {
        self.latest_time = self.latest_time.max(time).filter(|_| self.has_input_time);
    }

    fn run(&mut self, invocation: Invocation<'_>, step: Step) -> Result<Vec<Message>, RecordError> {
        let (mut results, outage) = (Vec::new(), Cell::new(None));
        // An outage is noted here, so that a processor cannot turn it into a dead letter.
        let check_output = |result: &Message| match invocation.codec.check(result) {
            Ok(()) => Ok(()),
            Err(RecordError::Rejected(rejection)) => Err(rejection),
            Err(retry) => {
                outage.set(Some(retry));
                Err(Rejection::new("the result cannot be checked now"))
            }
        };
        let stateful = StatefulContext {
            state: self.store.as_mut(),
            global: self.global.as_deref().map(|view| view as &dyn View),
            input: invocation.input,
            caught_up: self.caught_up,
            is_replay: invocation.upstream.is_replay,
            input_time: self.has_input_time.then(|| invocation.upstream.partition_time.unwrap_or(i64::MIN)),
            original: invocation.original,
            check_output: &check_output,
            notes: &mut self.notes,
        };
        let context = &mut Context::with_state(&mut results, invocation.now_ms, stateful);
        let id_of = |message: &Message| message.record.headers.get(id::HEADER).map(Bytes::copy_from_slice);
        let parent = if let Step::Rekey(message) | Step::Process(message) = &step { id_of(message) } else { None };
        let outcome = match (step, &mut self.rekey) {
            (Step::Rekey(message), Some(rekey)) => rekey.process(message, context),
            (Step::Rekey(message) | Step::Process(message), _) => self.processor.process(message, context),
            (Step::Tick, _) => {
                self.processor.tick(context);
                Ok(())
            }
        };
        outage.take().map_or(outcome, Err)?;
        if let Some(Err(fault)) = self.global.as_ref().map(|global| global.check()) {
            self.store.fail(fault);
        }
        // Results that a record only released, such as closed windows, have ids of their own.
        let is_child = |result: &Message| result.record.headers.get(id::HEADER) == parent.as_deref();
        if results.iter().filter(|result| is_child(result)).count() > 1 {
            let children = results.iter_mut().filter(|result| is_child(result));
            children.zip(1..).for_each(|(child, number)| id::extend(&mut child.record, number));
        }
        Ok(results)
    }
}

fn new_processor(stage: &StatefulStage, store: &mut dyn Store) -> Box<dyn Processor> {
    let mut processor = (stage.declared.processor)();
    if let Err(rejection) = processor.init(store) {
        store.fail(StoreError(rejection.reason));
    }
    processor
}
