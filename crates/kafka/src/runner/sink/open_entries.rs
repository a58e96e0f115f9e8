//! What the runner knows of the entries that a sink has been given, until that says what has become of them.

use std::collections::{HashMap, VecDeque};

use leat_core::app::Entry;
use leat_core::{Position, Rejection};
use leat_runtime::fused::Passage;
use leat_runtime::metrics::PendingCounts;
use leat_runtime::spans::Span;

#[derive(Default)]
pub struct OpenEntries {
    spans: HashMap<Position, Span>,
    /// One for each entry if the app has fused steps. A sink finishes entries in the order in which it gets them.
    passages: Option<VecDeque<Passage>>,
}

impl OpenEntries {
    pub fn new(has_fused_steps: bool) -> Self {
        Self { passages: has_fused_steps.then(VecDeque::new), ..Self::default() }
    }

    pub fn insert(&mut self, origin: &Position, span: Option<Span>, passage: Passage) {
        if let Some(span) = span {
            self.spans.insert(origin.clone(), span);
        }
        if let Some(passages) = &mut self.passages {
            passages.push_back(passage);
        }
    }

    /// Ends the span of the oldest entry, and returns its passage.
    pub fn end(&mut self, entry: &Entry, rejection: Option<&Rejection>, counts: &mut PendingCounts) -> Passage {
        if let Some(origin) = entry.origin.as_ref().filter(|_| !self.spans.is_empty()) {
            let outcome = rejection.map_or(Ok(entry.to_write().len()), |rejection| Err(&*rejection.reason));
            counts.spans.end(self.spans.remove(origin), outcome);
        }
        self.passages.as_mut().and_then(VecDeque::pop_front).unwrap_or_default()
    }
}
