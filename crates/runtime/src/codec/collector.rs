use std::sync::Arc;

use leat_core::{Record, RecordError};

use super::Placement;

/// An encoded record on its way to a topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outgoing {
    pub record: Record,
    /// In place of the app's output.
    pub topic: Option<Arc<str>>,
    pub placement: Placement,
    /// Whether it is a [released](leat_core::app::Context::release) result, for which no one input record is to blame.
    pub is_released: bool,
}

/// The last step of encoding: checks each record against its topic, and holds those that pass.
///
/// It sends nothing. One input record can become many, and if the last of them is refused, none may be written. So the
/// runner sends what was collected only once the task has returned `Ok`.
pub trait RecordCollector {
    /// Rejects a record that the broker would refuse, such as one that is too large for its topic.
    fn add(&mut self, output: Outgoing) -> Result<(), RecordError>;

    fn count(&self) -> usize;

    /// Takes back all that was added since [`count`](Self::count) gave this number.
    fn discard_from(&mut self, count: usize);
}

/// Without a broker there are no topics, and so no limits.
impl RecordCollector for Vec<Outgoing> {
    fn add(&mut self, output: Outgoing) -> Result<(), RecordError> {
        self.push(output);
        Ok(())
    }

    fn count(&self) -> usize {
        self.len()
    }

    fn discard_from(&mut self, count: usize) {
        self.truncate(count);
    }
}
