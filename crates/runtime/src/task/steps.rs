//! The path of a record through the steps that are fused into an app.
//!
//! Each step decodes and encodes as it does in a process of its own, and the next gets what the topic between them would
//! have had. That is what keeps the results the same.

use leat_core::{Message, RecordError, Rejection, reason_with_step};

use super::{MAX_OUTPUTS, Task, too_many_outputs};
use crate::fused::{Passage, Tally};
use crate::{Outgoing, Stage};

#[derive(Default)]
pub(super) struct Steps {
    tasks: Vec<Task>,
    /// What the last step has written, and what the next is writing.
    written: Vec<Outgoing>,
    writing: Vec<Outgoing>,
    passage: Passage,
}

impl Steps {
    pub fn of(stage: &Stage) -> Option<Box<Self>> {
        let tasks = Vec::from_iter(stage.steps.iter().map(|step| step.stage.task()));
        (!tasks.is_empty()).then(|| Box::new(Self { tasks, ..Self::default() }))
    }

    /// Leaves in `written` what the last step makes of the record.
    fn run(&mut self, stage: &Stage, message: Message, now_ms: i64) -> Result<(), RecordError> {
        let Self { tasks, written, writing, passage } = self;
        let (origin, mut first) = (message.origin.clone(), Some(message));
        written.clear();
        *passage = Passage::default();
        for (task, step) in tasks.iter_mut().zip(&stage.steps) {
            let mut tally = Tally::default();
            writing.clear();
            let later = written.drain(..).map(|output| Message { origin: origin.clone(), ..output.record.into() });
            let outcome = first.take().into_iter().chain(later).try_for_each(|message| {
                let before = writing.len();
                task.process(message, now_ms, writing)?;
                tally += Tally { read: 1, filtered: usize::from(writing.len() == before), ..Tally::default() };
                check_outputs(writing, before)
            });
            if let Err(RecordError::Rejected(Rejection { kind, reason })) = outcome {
                passage.steps.push(Tally { read: 1, dead: 1, ..Tally::default() });
                return Err(Rejection::of_kind(kind, reason_with_step(&reason, &step.name)).into());
            }
            outcome?;
            passage.steps.push(Tally { written: writing.len(), ..tally });
            std::mem::swap(written, writing);
            if written.is_empty() {
                break;
            }
        }
        Ok(())
    }
}

fn check_outputs(outputs: &[Outgoing], first_new: usize) -> Result<(), RecordError> {
    if outputs.len() > MAX_OUTPUTS {
        Err(too_many_outputs())
    } else if outputs[first_new..].iter().any(|output| output.topic.is_some()) {
        Err(Rejection::new("a fused step cannot write to a topic; run it as a process of its own").into())
    } else {
        Ok(())
    }
}

impl Task {
    /// The way of the last record through the fused steps. Take it after each record.
    pub fn take_passage(&mut self) -> Passage {
        self.steps.as_mut().map(|steps| std::mem::take(&mut steps.passage)).unwrap_or_default()
    }

    /// Leaves in `messages` what the steps, and then the app's decoding and chain, make of a record of the main input.
    pub(super) fn run_steps_and_own(&mut self, message: Message, now_ms: i64) -> Result<(), RecordError> {
        let Some(steps) = &mut self.steps else { return self.decode_and_run(message, now_ms) };
        let origin = message.origin.clone();
        steps.run(&self.stage, message, now_ms)?;
        let (mut arrived, mut earlier, mut dropped) = (std::mem::take(&mut steps.written), Vec::new(), 0);
        self.messages.clear();
        for output in arrived.drain(..) {
            earlier.append(&mut self.messages);
            self.decode_and_run(Message { origin: origin.clone(), ..output.record.into() }, now_ms)?;
            dropped += usize::from(self.messages.is_empty());
            if earlier.len() + self.messages.len() > MAX_OUTPUTS {
                return Err(too_many_outputs());
            }
        }
        self.messages.splice(..0, earlier);
        if let Some(steps) = &mut self.steps {
            (steps.written, steps.passage.dropped_by_app) = (arrived, dropped);
        }
        Ok(())
    }
}
