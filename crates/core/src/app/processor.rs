use super::{CaughtUp, Input, State, View};
use crate::{Message, Rejection};

/// Turns one record into any number of others. Each task, one per partition number, has a processor of its own.
pub trait Processor: Send {
    /// On a rejection the runner discards whatever was emitted or stored, and the record becomes a dead letter.
    fn process(&mut self, message: Message, context: &mut Context<'_>) -> Result<(), Rejection>;

    /// Called about ten times a second, whether or not records arrive.
    fn tick(&mut self, _context: &mut Context<'_>) {}

    /// All that was processed since the last commit has taken effect.
    fn committed(&mut self) {}

    /// Nothing that was processed since the last commit is known to have taken effect. The task ends after this.
    fn aborted(&mut self) {}
}

/// A processor's whole view of the outside, so that the same code runs on Kafka and in a test.
pub struct Context<'a> {
    outputs: &'a mut Vec<Message>,
    now_ms: i64,
    stateful: Option<StatefulContext<'a>>,
}

/// The part of a context that only the processors of a [`Stateful`](super::Stateful) app get.
pub struct StatefulContext<'a> {
    pub state: &'a mut dyn State,
    /// The store of a global table, unless the task reads that table itself.
    pub global: Option<&'a dyn View>,
    pub input: Input,
    pub caught_up: CaughtUp,
    /// The record in hand as it was read, before decoding and functions. It is empty during a tick.
    pub original: &'a Message,
    /// Says whether a result could be written. One that is emitted later has no record to be rejected in its place.
    pub rehearse: &'a dyn Fn(&Message) -> Result<(), Rejection>,
    pub notes: &'a mut Notes,
}

/// What a stateful processor tells the runner beside its output.
#[derive(Debug, Default)]
pub struct Notes {
    /// The record in hand is rejected, or set aside, because it is late.
    pub is_late: bool,
    /// Records, as they were read, that become dead letters while the call itself succeeds.
    pub set_aside: Vec<(Message, Rejection)>,
}

impl<'a> Context<'a> {
    pub fn new(outputs: &'a mut Vec<Message>, now_ms: i64) -> Self {
        Self { outputs, now_ms, stateful: None }
    }

    pub fn with_state(outputs: &'a mut Vec<Message>, now_ms: i64, stateful: StatefulContext<'a>) -> Self {
        Self { outputs, now_ms, stateful: Some(stateful) }
    }

    pub fn emit(&mut self, message: Message) {
        self.outputs.push(message);
    }

    /// The runner's wall clock, in milliseconds since the epoch.
    pub fn now_ms(&self) -> i64 {
        self.now_ms
    }

    /// # Panics
    ///
    /// If the app was not declared as stateful.
    pub fn stateful(&mut self) -> &mut StatefulContext<'a> {
        self.stateful.as_mut().expect("only the processors of a stateful app ask for state")
    }

    /// Short for the state of [`stateful`](Self::stateful).
    pub fn state(&mut self) -> &mut dyn State {
        self.stateful().state
    }
}
