//! Says whether a replayed record can still correct the windows that it was late for.
//!
//! The retention alone cannot say that: it may just have been raised, and a window that was removed under the old one
//! would then start again from nothing, and give a wrong total. So the state records how far it has removed entries.

use leat_core::Rejection;
use leat_core::app::{Context, State, View};
use leat_core::options::{OptionError, OptionSpec, Options};

use crate::clock;
use crate::layout::{Space, load, save};

#[derive(Clone, Copy)]
pub struct Retention {
    /// In milliseconds of event time.
    pub length: i64,
}

impl Retention {
    pub fn new(options: &Options, spec: &OptionSpec) -> Result<Self, OptionError> {
        Ok(Self { length: clock::millis(options, spec)?.unwrap_or(0) })
    }

    /// Starts to record removals, if this is the state's first retention that does. `oldest` is what
    /// [`forget`](Self::forget) would be told of the oldest closed window that is still there.
    pub fn init(self, state: &mut dyn State, oldest: Option<i64>) -> Result<(), Rejection> {
        if self.length == 0 || forgotten(state).is_some() {
            return Ok(());
        }
        let until = clock::watermark(state).min(oldest.map_or(i64::MAX, |oldest| oldest - 1));
        save(state, &Space::Forgotten.key(), &until)
    }

    /// Notes the removal of an entry that the windows which close at or before this time may need.
    pub fn forget(self, state: &mut dyn State, until: i64) -> Result<(), Rejection> {
        match forgotten(state) {
            Some(before) if before < until => save(state, &Space::Forgotten.key(), &until),
            _ => Ok(()),
        }
    }

    pub fn kept_after(self, state: &dyn View) -> i64 {
        clock::watermark(state).saturating_sub(self.length).max(forgotten(state).unwrap_or(i64::MIN))
    }

    /// Whether the record in hand is a replay, and its first window, which closes at this time, is still there.
    pub fn lets_correct(self, context: &mut Context<'_>, closes_at: i64) -> bool {
        context.stateful().is_replay && closes_at > self.kept_after(context.state())
    }
}

fn forgotten(state: &dyn View) -> Option<i64> {
    load(state, &Space::Forgotten.key())
}
