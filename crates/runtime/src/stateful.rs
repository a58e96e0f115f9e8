//! The path of a record through a stateful app: decode → functions → rekey → repartition → app → key → encode.

use std::sync::Arc;

use bytes::Bytes;
use leat_core::app::{
    CaughtUp, Context, Input, Notes, OtherInput, Processor, SharedView, Stateful, StatefulContext, Store, View,
    repartition_topic,
};
use leat_core::options::FromOption;
use leat_core::{Message, PayloadType, Rejection, id};
use prometheus::IntCounter;

use crate::format::Format;
use crate::{Binding, Outgoing, Placement, Settings, Stage, Task, metrics};

/// Being part of the state, the fingerprint goes through the changelog to every later owner.
const FINGERPRINT_KEY: &[u8] = b"\0fingerprint";

/// In the repartition topic, it marks a value that is the text of a number.
const PAYLOAD_TYPE_HEADER: &str = "leat_payload_type";
const PAYLOAD_TYPES: [(PayloadType, &[u8]); 3] =
    [(PayloadType::Int, b"int"), (PayloadType::Long, b"long"), (PayloadType::Double, b"double")];

/// In the repartition topic, it marks a timestamp of 0, which Kafka's client would take for none.
const TIME_ZERO_HEADER: &str = "leat_time_zero";

pub(crate) struct StatefulStage {
    pub declared: Stateful,
    pub label: String,
    pub group: String,
    has_output: bool,
    other_format: Option<Format>,
}

impl StatefulStage {
    pub fn new(declared: Stateful, binding: &Binding, settings: &Settings) -> Self {
        let format = declared.other.as_ref().and_then(|other| other.format.as_deref());
        Self {
            other_format: format.and_then(|name| Format::from_option(name).ok()),
            declared,
            label: settings.label.clone(),
            group: binding.group.clone(),
            has_output: binding.output.is_some(),
        }
    }
}

impl Stage {
    /// What the app declares, if it has state.
    pub fn stateful(&self) -> Option<&Stateful> {
        self.stateful.as_ref().map(|stage| &stage.declared)
    }

    pub fn other_input(&self) -> Option<&OtherInput> {
        self.stateful()?.other.as_ref()
    }

    /// The topic that a [task with a store](Self::task_with_store) writes re-keyed records to, if it has any.
    pub fn repartition_topic(&self) -> Option<String> {
        let stage = self.stateful.as_ref()?;
        stage.declared.rekey.as_ref().map(|_| repartition_topic(&stage.group))
    }

    /// Whether state is empty, or was made under options that give it the same meaning.
    pub fn agrees_with(&self, state: &dyn View) -> bool {
        self.stateful().zip(state.get(FINGERPRINT_KEY)).is_none_or(|(declared, before)| before == declared.fingerprint)
    }

    /// A task on a store that has been restored. `global` is the committed state of the task that reads the global
    /// table. It fails, with the mend, if the state was made under options that gave it another meaning.
    pub fn task_with_store(
        self: &Arc<Self>,
        mut store: Box<dyn Store>,
        global: Option<SharedView>,
    ) -> Result<Task, String> {
        let Some(stage) = &self.stateful else { return Ok(self.task()) };
        let (StatefulStage { group, .. }, now) = (stage, &stage.declared.fingerprint);
        let before = store.get(FINGERPRINT_KEY);
        store.check()?;
        match before {
            None => store.put(FINGERPRINT_KEY, now.clone().into()).map_err(|refusal| refusal.reason)?,
            Some(before) if before == now => {}
            Some(before) => {
                return Err(format!(
                    "the state of {group} was made by `{}`, and means nothing to `{now}`; put the options back, or \
                     discard the state and read the input again with `leat offsets reset {group} --to-earliest`",
                    String::from_utf8_lossy(&before)
                ));
            }
        }
        let repartition = self.repartition_topic().map(Arc::from);
        let task =
            StatefulTask { global, repartition, caught_up: CaughtUp::default(), ..StatefulTask::on(stage, store) };
        Ok(self.task_of(Some(task)))
    }
}

impl Task {
    pub fn store(&mut self) -> Option<&mut dyn Store> {
        Some(self.stateful.as_mut()?.store.as_mut())
    }

    /// Until it is told otherwise, a task with a store takes its inputs to have a backlog.
    pub fn set_caught_up(&mut self, caught_up: CaughtUp) {
        self.stateful.iter_mut().for_each(|stateful| stateful.caught_up = caught_up);
    }

    /// Takes back what the last record did to the state, because its output cannot be written.
    pub fn undo(&mut self) {
        self.stateful.iter_mut().for_each(|stateful| stateful.undo());
    }

    /// The dead letters that the last record or tick left beside its output: records that the app had held, each as
    /// it was read and with its origin. They belong in the same transaction.
    pub fn take_set_aside(&mut self) -> Vec<(Message, Rejection)> {
        self.stateful.as_mut().map(|stateful| std::mem::take(&mut stateful.notes.set_aside)).unwrap_or_default()
    }

    pub(crate) fn process_with_state(
        &mut self,
        input: Input,
        original: Message,
        now_ms: i64,
        outputs: &mut Vec<Outgoing>,
    ) -> Result<(), Rejection> {
        let decoded = match input {
            Input::Main => self.decode_and_run(original.clone(), now_ms),
            _ => self.decode_further(input, original.clone()).map(|message| self.messages = vec![message]),
        };
        let Some(stateful) = &mut self.stateful else { return decoded };
        stateful.begin();
        let call = Call { stage: &self.stage, input, original: &original, now_ms };
        let before = outputs.len();
        let outcome = decoded
            .and_then(|()| self.messages.drain(..).try_for_each(|message| stateful.process(call, message, outputs)));
        let is_late = stateful.notes.is_late;
        if outcome.is_err() {
            outputs.truncate(before);
            stateful.undo();
        }
        stateful.late += u64::from(is_late);
        match self.stage.stateful().and_then(|declared| declared.late_topic.clone()) {
            Some(topic) if is_late => {
                stateful.notes.set_aside.retain(|(message, _)| *message != original);
                outputs.push(Outgoing { record: original.record, topic: Some(topic), placement: Placement::ByKey });
                Ok(())
            }
            _ => outcome,
        }
    }

    fn decode_further(&self, input: Input, mut message: Message) -> Result<Message, Rejection> {
        if input == Input::Rekeyed {
            if message.record.headers.get(TIME_ZERO_HEADER).is_some() {
                message.record.timestamp = Some(0);
                message.record.headers.retain(|header| header.name != TIME_ZERO_HEADER.as_bytes());
            }
            let name = message.record.headers.get(PAYLOAD_TYPE_HEADER);
            if let Some((payload_type, _)) = PAYLOAD_TYPES.into_iter().find(|(_, known)| Some(*known) == name) {
                message.payload_type = payload_type;
                message.record.headers.retain(|header| header.name != PAYLOAD_TYPE_HEADER.as_bytes());
            }
        } else if let Some(format) = self.stage.stateful.as_ref().and_then(|stage| stage.other_format) {
            let renamed = |error: Rejection| Rejection::new(error.reason.replace("--input-format", "--other-format"));
            format.decode(&mut message).map_err(renamed)?;
        }
        Ok(message)
    }
}

pub(crate) struct StatefulTask {
    store: Box<dyn Store>,
    global: Option<SharedView>,
    rekey: Option<Box<dyn Processor>>,
    /// Without it, re-keyed records go straight on.
    repartition: Option<Arc<str>>,
    processor: Box<dyn Processor>,
    has_output: bool,
    caught_up: CaughtUp,
    notes: Notes,
    /// The late records since the last commit.
    late: u64,
    late_counter: IntCounter,
}

#[derive(Clone, Copy)]
struct Call<'a> {
    stage: &'a Stage,
    input: Input,
    original: &'a Message,
    now_ms: i64,
}

enum Step {
    Rekey(Message),
    Process(Message),
    Tick,
}

impl StatefulTask {
    /// With no queue before it, a task is always caught up.
    pub fn in_memory(stage: &StatefulStage) -> Self {
        Self::on(stage, stage.declared.storage.in_memory())
    }

    fn on(stage: &StatefulStage, store: Box<dyn Store>) -> Self {
        Self {
            store,
            global: None,
            rekey: stage.declared.rekey.as_ref().map(|new| new()),
            repartition: None,
            processor: (stage.declared.processor)(),
            has_output: stage.has_output,
            caught_up: CaughtUp::ALL,
            notes: Notes::default(),
            late: 0,
            late_counter: metrics::late_records(&stage.label),
        }
    }

    pub fn tick(&mut self, stage: &Stage, now_ms: i64, outputs: &mut Vec<Outgoing>) -> Result<(), Rejection> {
        self.begin();
        let (call, before) = (Call { stage, input: Input::Main, original: &Message::default(), now_ms }, outputs.len());
        let outcome = self.run(call, Step::Tick).and_then(|results| self.encode(stage, results, outputs));
        outcome.inspect_err(|_| {
            outputs.truncate(before);
            self.undo();
        })
    }

    pub fn committed(&mut self) {
        self.late_counter.inc_by(std::mem::take(&mut self.late));
        self.processor.committed();
    }

    fn begin(&mut self) {
        self.store.mark();
        self.notes = Notes::default();
    }

    fn undo(&mut self) {
        self.store.undo();
        self.notes = Notes::default();
    }

    fn process(&mut self, call: Call<'_>, message: Message, outputs: &mut Vec<Outgoing>) -> Result<(), Rejection> {
        if call.input != Input::Main || self.rekey.is_none() {
            let results = self.run(call, Step::Process(message))?;
            return self.encode(call.stage, results, outputs);
        }
        for mut rekeyed in self.run(call, Step::Rekey(message))? {
            let Some(topic) = self.repartition.clone() else {
                self.process(Call { input: Input::Rekeyed, ..call }, rekeyed, outputs)?;
                continue;
            };
            match PAYLOAD_TYPES.into_iter().find(|(known, _)| *known == rekeyed.payload_type) {
                Some((_, name)) => rekeyed.record.headers.set(PAYLOAD_TYPE_HEADER, name),
                None if rekeyed.record.headers.get(PAYLOAD_TYPE_HEADER).is_none() => {}
                None => rekeyed.record.headers.retain(|header| header.name != PAYLOAD_TYPE_HEADER.as_bytes()),
            }
            if rekeyed.record.timestamp == Some(0) {
                rekeyed.record.headers.set(TIME_ZERO_HEADER, b"");
            }
            outputs.push(Outgoing { record: rekeyed.record, topic: Some(topic), placement: Placement::ByKey });
        }
        Ok(())
    }

    fn run(&mut self, call: Call<'_>, step: Step) -> Result<Vec<Message>, Rejection> {
        let mut results = Vec::new();
        let stateful = StatefulContext {
            state: self.store.as_mut(),
            global: self.global.as_deref().map(|view| view as &dyn View),
            input: call.input,
            caught_up: self.caught_up,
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

    fn encode(&self, stage: &Stage, results: Vec<Message>, outputs: &mut Vec<Outgoing>) -> Result<(), Rejection> {
        let wanted = results.into_iter().filter(|_| self.has_output);
        wanted.into_iter().try_for_each(|result| stage.encode(result).map(|output| outputs.push(output)))
    }
}
