use crate::{Message, Rejection};

/// Turns one record into any number of others. Each task, one per partition number, has a processor of its own.
pub trait Processor: Send {
    /// On a rejection the runner discards whatever was emitted, and the record becomes a dead letter.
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
}

impl<'a> Context<'a> {
    pub fn new(outputs: &'a mut Vec<Message>, now_ms: i64) -> Self {
        Self { outputs, now_ms }
    }

    pub fn emit(&mut self, message: Message) {
        self.outputs.push(message);
    }

    /// The runner's wall clock, in milliseconds since the epoch.
    pub fn now_ms(&self) -> i64 {
        self.now_ms
    }
}
