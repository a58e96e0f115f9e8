//! Calls the processors of one stateful task, and turns what they emit into records for their topics.

use std::sync::Arc;

use bytes::Bytes;
use leat_core::app::{CaughtUp, Context, Input, Notes, Processor, SharedView, StatefulContext, Store, View};
use leat_core::{Message, Rejection, id};
use prometheus::IntCounter;

use super::StatefulStage;
use super::headers::{self, Upstream};
use crate::{Outgoing, Placement, Stage, metrics};

pub(crate) struct StatefulTask {
    pub(super) store: Box<dyn Store>,
    global: Option<SharedView>,
    rekey: Option<Box<dyn Processor>>,
    /// The topic, and where in it a record goes. Without it, re-keyed records go straight on.
    repartition: Option<(Arc<str>, Placement)>,
    /// Whether time reaches the processor from its input partitions, and not from the records that it gets.
    has_input_time: bool,
    pub(super) input_time: i64,
    pub(super) processor: Box<dyn Processor>,
    has_output: bool,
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
pub(super) struct Call<'a> {
    pub stage: &'a Stage,
    pub input: Input,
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
    pub fn in_memory(stage: &StatefulStage) -> Self {
        Self { caught_up: CaughtUp::ALL, ..Self::durable(stage, stage.declared.storage.in_memory(), None, None) }
    }

    pub(super) fn durable(
        stage: &StatefulStage,
        mut store: Box<dyn Store>,
        global: Option<SharedView>,
        repartition: Option<Arc<str>>,
    ) -> Self {
        let declared = &stage.declared;
        let mut processor = (declared.processor)();
        if let Err(rejection) = processor.init(store.as_mut()) {
            store.fail(rejection.reason);
        }
        let placement = if declared.has_one_task { Placement::Exactly(0) } else { Placement::ByKey };
        Self {
            store,
            global,
            rekey: declared.rekey.as_ref().map(|new| new()),
            has_input_time: declared.has_windows && repartition.is_some(),
            repartition: repartition.map(|topic| (topic, placement)),
            input_time: i64::MIN,
            processor,
            has_output: stage.has_output,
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
    pub fn tick(&mut self, stage: &Stage, now_ms: i64, outputs: &mut Vec<Outgoing>) -> Result<(), Rejection> {
        self.begin();
        let upstream = Upstream { partition_time: Some(self.input_time), is_replay: false };
        let call = Call { stage, input: Input::Main, upstream, original: &Message::default(), now_ms };
        self.run(call, Step::Tick)?.into_iter().for_each(|result| self.release(stage, result, outputs));
        Ok(())
    }

    pub fn committed(&mut self) {
        self.late_counter.inc_by(std::mem::take(&mut self.late));
        self.duplicate_counter.inc_by(std::mem::take(&mut self.duplicates));
        self.processor.committed();
    }

    pub(super) fn begin(&mut self) {
        self.store.mark();
        (self.notes, self.latest_time) = Default::default();
    }

    pub(super) fn undo(&mut self) {
        self.store.undo();
        self.notes = Notes::default();
    }

    pub(super) fn process(
        &mut self,
        call: Call<'_>,
        message: Message,
        outputs: &mut Vec<Outgoing>,
    ) -> Result<(), Rejection> {
        if call.input == Input::Main && self.rekey.is_some() {
            return self.rekey(call, message, outputs);
        } else if call.input == Input::Other {
            self.note_time(message.record.timestamp);
        }
        let results = self.run(call, Step::Process(message))?;
        self.duplicates += u64::from(std::mem::take(&mut self.notes.is_duplicate));
        let mut released = std::mem::take(&mut self.notes.released).into_iter().peekable();
        for (index, result) in results.into_iter().enumerate() {
            if released.next_if_eq(&index).is_some() {
                self.release(call.stage, result, outputs);
            } else if self.has_output {
                outputs.push(call.stage.encode(result)?);
            }
        }
        Ok(())
    }

    pub(super) fn release(&mut self, stage: &Stage, result: Message, outputs: &mut Vec<Outgoing>) {
        match self.has_output.then(|| stage.encode(result.clone())) {
            None => {}
            Some(Ok(output)) => outputs.push(Outgoing { released: Some(Box::new(result)), ..output }),
            Some(Err(refusal)) => self.notes.set_aside.push(headers::dead_result(result, &refusal)),
        }
    }

    fn rekey(&mut self, call: Call<'_>, message: Message, outputs: &mut Vec<Outgoing>) -> Result<(), Rejection> {
        for rekeyed in self.run(call, Step::Rekey(message))? {
            let Some((topic, placement)) = self.repartition.clone() else {
                self.process(Call { input: Input::Rekeyed, ..call }, rekeyed, outputs)?;
                continue;
            };
            self.note_time(rekeyed.record.timestamp);
            let mut record = headers::to_record(rekeyed);
            let partition_time =
                call.upstream.partition_time.max(self.latest_time).filter(|_| !call.upstream.is_replay);
            Upstream { partition_time, ..call.upstream }.add_to(&mut record);
            outputs.push(Outgoing { record, topic: Some(topic), placement, released: None });
        }
        Ok(())
    }

    fn note_time(&mut self, time: Option<i64>) {
        self.latest_time = self.latest_time.max(time).filter(|_| self.has_input_time);
    }

    fn run(&mut self, call: Call<'_>, step: Step) -> Result<Vec<Message>, Rejection> {
        let mut results = Vec::new();
        let stateful = StatefulContext {
            state: self.store.as_mut(),
            global: self.global.as_deref().map(|view| view as &dyn View),
            input: call.input,
            caught_up: self.caught_up,
            is_replay: call.upstream.is_replay,
            input_time: self.has_input_time.then(|| call.upstream.partition_time.unwrap_or(i64::MIN)),
            original: call.original,
            rehearse: &|result| call.stage.encode(result.clone()).map(drop),
            notes: &mut self.notes,
        };
        let context = &mut Context::with_state(&mut results, call.now_ms, stateful);
        let id_of = |message: &Message| message.record.headers.get(id::HEADER).map(Bytes::copy_from_slice);
        let parent = if let Step::Rekey(message) | Step::Process(message) = &step { id_of(message) } else { None };
        match (step, &mut self.rekey) {
            (Step::Rekey(message), Some(rekey)) => rekey.process(message, context)?,
            (Step::Rekey(message) | Step::Process(message), _) => self.processor.process(message, context)?,
            (Step::Tick, _) => self.processor.tick(context),
        }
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
