use serde::{Deserialize, Serialize};

use super::{CaughtUp, InputKind, State, Unchanged, View};
use crate::{Message, RecordError, Rejection, Type};

/// Turns one record into any number of others. Each task, one per partition number, has a processor of its own.
pub trait Processor: Send {
    /// Called once with the restored state of a stateful app's task, before any record or tick.
    fn init(&mut self, _state: &mut dyn State) -> Result<(), Rejection> {
        Ok(())
    }

    /// Called for each record, in the order of its partition. To drop the record, emit nothing.
    ///
    /// After an error the runner discards whatever the call has emitted or stored, and does what the error says. A
    /// panic counts as a rejection, and the task then gets a new processor.
    ///
    /// A record is processed again if its transaction is aborted. So keep what must outlast the call in the
    /// [state](Context::state), and have no other effect.
    fn process(&mut self, message: Message, context: &mut Context<'_>) -> Result<(), RecordError>;

    /// What it leaves as it is. `leat dlq replay` can then tell which row of a later sink a dead letter would write.
    fn unchanged(&self) -> Unchanged {
        Unchanged::default()
    }

    /// The type of every payload that it emits, if it knows one.
    fn payload_type(&self) -> Option<Type> {
        None
    }

    /// Whether it wants the record which says that a table was [truncated](crate::change::is_truncation). That is no
    /// row, so by default it goes round the processor.
    fn takes_truncations(&self) -> bool {
        false
    }

    /// Called about ten times a second, whether or not records arrive.
    fn tick(&mut self, _context: &mut Context<'_>) {}

    /// The [input time](StatefulContext::input_time) at which a tick would next close a window. With it a runner closes
    /// the windows of all its tasks in the order of time.
    fn next_closing(&self, _state: &dyn View) -> Option<i64> {
        None
    }

    /// A replay can still correct the windows that close after this time. `leat dlq replay` goes by it.
    fn kept_after(&self, _state: &dyn View) -> Option<i64> {
        None
    }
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
    pub input: InputKind,
    pub caught_up: CaughtUp,
    /// The record in hand was a dead letter, and has been replayed.
    pub is_replay: bool,
    /// Behind a repartition topic, records of different input partitions come in any order, so their own times must
    /// not close windows. For a record, this is then the time that its input partition had come to. For a tick it is
    /// the task's time, which waits for every input partition that has a backlog.
    pub input_time: Option<i64>,
    /// The record in hand as it was read, before decoding and functions. It is empty during a tick.
    pub original: &'a Message,
    /// Says whether a result could be encoded, so that the record which spoils it can be rejected at once. If an
    /// outage keeps it from telling, the runner discards this whole call, whatever it returns, and tries it again.
    pub check_output: &'a dyn Fn(&Message) -> Result<(), Rejection>,
    pub notes: &'a mut Notes,
}

/// What a stateful processor tells the runner beside its output.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Notes {
    /// The record in hand is rejected, or set aside, because it is late.
    pub is_late: bool,
    /// The record in hand gives no output because it is a copy of an earlier one.
    pub is_duplicate: bool,
    /// The indexes of the outputs that were [released](Context::release), in order.
    pub released: Vec<usize>,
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

    /// Emits a result of a stateful app that the record in hand is not to blame for. If it cannot be written, the
    /// result itself becomes the dead letter, and the call still takes effect.
    pub fn release(&mut self, message: Message) {
        let index = self.outputs.len();
        self.stateful().notes.released.push(index);
        self.emit(message);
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
