//! The path of a record through a stateful app: decode → functions → rekey → repartition → app → key → encode.

mod headers;
mod task;

use std::borrow::Cow;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use leat_core::app::{CaughtUp, Input, OtherInput, SharedView, Stateful, Store, View, repartition_topic};
use leat_core::options::FromOption;
use leat_core::secret;
use leat_core::{Message, Rejection};

use self::headers::Upstream;
use self::task::Call;
pub(crate) use self::task::StatefulTask;
use crate::format::Format;
use crate::{Binding, Outgoing, Placement, Settings, Stage, Task};

/// Being part of the state, the fingerprint goes through the changelog to every later owner.
const FINGERPRINT_KEY: &[u8] = b"\0fingerprint";

/// The partition that a record was read from.
#[derive(Clone, Copy, Debug)]
pub struct InputPartition {
    pub input: Input,
    /// Whether it is of the input's retry topic.
    pub is_retry: bool,
    /// The greatest event time that it has had. Where windows lie behind a repartition topic, processing moves it on,
    /// and the runner keeps it with the offset.
    pub time: Option<i64>,
}

impl From<Input> for InputPartition {
    fn from(input: Input) -> Self {
        Self { input, is_retry: false, time: None }
    }
}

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
        self.stateful()
            .zip(state.get(FINGERPRINT_KEY))
            .is_none_or(|(declared, before)| is_same_fingerprint(&before, &declared.fingerprint))
    }

    /// A task on a store that has been restored. `global` is the committed state of the task that reads the global
    /// table. It fails, with the fix, if the state was made under options that gave it another meaning.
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
            Some(before) if !is_same_fingerprint(&before, now) => {
                return Err(format!(
                    "the state of {group} was made by `{}`, and means nothing to `{}`; put the options back, or \
                     discard the state and read the input again with `leat offsets reset {group} --to-earliest`",
                    secret::conceal(&String::from_utf8_lossy(&before)),
                    stored_fingerprint(now)
                ));
            }
            Some(before) if before == stored_fingerprint(now) => {}
            _ => store.put(FINGERPRINT_KEY, stored_fingerprint(now).into()).map_err(|refusal| refusal.reason)?,
        }
        let task = StatefulTask::durable(stage, store, global, self.repartition_topic().map(Arc::from));
        Ok(self.task_of(Some(task)))
    }
}

/// The changelog must not hold what placeholders gave. A digest of the whole then tells whether that has changed.
fn stored_fingerprint(fingerprint: &str) -> String {
    match secret::conceal(fingerprint) {
        Cow::Borrowed(plain) => plain.to_owned(),
        Cow::Owned(concealed) => concealed + &digest_of(fingerprint),
    }
}

fn is_same_fingerprint(stored: &[u8], fingerprint: &str) -> bool {
    stored == fingerprint.as_bytes() || stored.ends_with(digest_of(fingerprint).as_bytes())
}

fn digest_of(fingerprint: &str) -> String {
    format!(" (SHA-256 {})", BASE64_STANDARD.encode(openssl::sha::sha256(fingerprint.as_bytes())))
}

impl Task {
    pub fn store(&mut self) -> Option<&mut dyn Store> {
        Some(self.stateful.as_mut()?.store.as_mut())
    }

    /// Until it is told otherwise, a task with a store takes its inputs to have a backlog.
    pub fn set_caught_up(&mut self, caught_up: CaughtUp) {
        self.stateful.iter_mut().for_each(|stateful| stateful.caught_up = caught_up);
    }

    /// Gives the next ticks the time of the task's inputs, where a repartition topic stands between.
    pub fn set_input_time(&mut self, time: i64) {
        self.stateful.iter_mut().for_each(|stateful| stateful.input_time = time);
    }

    /// See [`Processor::next_closing`](leat_core::app::Processor::next_closing).
    pub fn next_closing(&self) -> Option<i64> {
        self.stateful.as_ref().and_then(|stateful| stateful.processor.next_closing(stateful.store.as_ref()))
    }

    /// See [`Processor::kept_after`](leat_core::app::Processor::kept_after).
    pub fn kept_after(&self) -> Option<i64> {
        self.stateful.as_ref().and_then(|stateful| stateful.processor.kept_after(stateful.store.as_ref()))
    }

    /// Takes back what the last record did to the state, because its output cannot be written.
    pub fn undo(&mut self) {
        self.stateful.iter_mut().for_each(|stateful| stateful.undo());
    }

    /// The dead letters that the last record or tick left beside its output: records that the app had held, each as
    /// it was read and with its origin, and results that cannot be encoded. They belong in the same transaction.
    pub fn take_set_aside(&mut self) -> Vec<(Message, Rejection)> {
        self.stateful.as_mut().map(|stateful| std::mem::take(&mut stateful.notes.set_aside)).unwrap_or_default()
    }

    pub(crate) fn process_with_state(
        &mut self,
        from: &mut InputPartition,
        mut original: Message,
        now_ms: i64,
        outputs: &mut Vec<Outgoing>,
    ) -> Result<(), Rejection> {
        if from.is_retry
            && let Some(stateful) = &mut self.stateful
            && headers::restore_result(&mut original)
        {
            stateful.begin();
            stateful.release(&self.stage, original, outputs);
            return Ok(());
        }
        let upstream = match from.input {
            Input::Rekeyed => Upstream::take_from(&mut original.record),
            Input::Main | Input::Other => Upstream { partition_time: from.time, is_replay: false },
        };
        // A replay is out of its place in the partition, so the partition's time says nothing of it.
        let upstream = if from.is_retry { Upstream { partition_time: None, is_replay: true } } else { upstream };
        let decoded = match from.input {
            Input::Main => self.decode_and_run(original.clone(), now_ms),
            input => self.decode_further(input, original.clone()).map(|message| self.messages = vec![message]),
        };
        let Some(stateful) = &mut self.stateful else { return decoded };
        stateful.begin();
        let call = Call { stage: &self.stage, input: from.input, upstream, original: &original, now_ms };
        let before = outputs.len();
        let outcome = decoded
            .and_then(|()| self.messages.drain(..).try_for_each(|message| stateful.process(call, message, outputs)));
        let is_late = stateful.notes.is_late;
        if outcome.is_err() {
            outputs.truncate(before);
            stateful.undo();
        } else if !from.is_retry {
            from.time = from.time.max(stateful.latest_time);
        }
        stateful.late += u64::from(is_late);
        match self.stage.stateful().and_then(|declared| declared.late_topic.clone()) {
            Some(topic) if is_late => {
                stateful.notes.set_aside.retain(|(message, _)| *message != original);
                let (record, placement) = (original.record, Placement::ByKey);
                outputs.push(Outgoing { record, topic: Some(topic), placement, released: None });
                Ok(())
            }
            _ => outcome,
        }
    }

    fn decode_further(&self, input: Input, mut message: Message) -> Result<Message, Rejection> {
        if input == Input::Rekeyed {
            headers::restore(&mut message);
        } else if let Some(format) = self.stage.stateful.as_ref().and_then(|stage| stage.other_format) {
            let renamed = |error: Rejection| Rejection::new(error.reason.replace("--input-format", "--other-format"));
            format.decode(&mut message).map_err(renamed)?;
        }
        Ok(message)
    }
}
