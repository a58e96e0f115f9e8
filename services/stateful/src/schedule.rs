//! Entries of the state, in the order of the time at which something is due for them.
//!
//! The key with no parts holds the first item. So finding that nothing is due takes one lookup, and no scan has to
//! pass over the tombstones of earlier items. Items are never withdrawn: whoever takes one checks that it still applies.

use bytes::{Buf, Bytes};
use leat_core::Rejection;
use leat_core::app::{Context, State, StoreError, View};

use crate::layout::{Space, load, save};

/// The items that one record or tick deals with, so that a million windows closing at once do not fill the memory.
/// The rest follow with the next.
pub const ITEMS_AT_ONCE: usize = 10_000;

#[derive(Clone, Copy)]
pub struct Schedule(Space);

pub const CLOSING: Schedule = Schedule(Space::Closing);
pub const EXPIRING: Schedule = Schedule(Space::Expiring);

impl Schedule {
    pub fn add(self, state: &mut dyn State, time: i64, entry: &[u8]) -> Result<(), Rejection> {
        let item = self.0.key().number(time).raw(entry);
        save(state, &item, &())?;
        match self.first(state) {
            Some(first) if *first <= *item => Ok(()),
            _ => save(state, &self.0.key(), &&*item),
        }
    }

    /// Takes the items that are due by `until`, at most [`ITEMS_AT_ONCE`], and gives `work` the time and entry of each.
    pub fn for_each_due(
        self,
        context: &mut Context<'_>,
        until: i64,
        mut work: impl FnMut(&mut Context<'_>, i64, Bytes) -> Result<(), Rejection>,
    ) -> Result<(), Rejection> {
        for _ in 0..ITEMS_AT_ONCE {
            let Some((due, entry)) = self.take(context.state(), until)? else { break };
            work(context, due, entry)?;
        }
        Ok(())
    }

    /// Takes the first item, with its time, if that is no later than `until`.
    fn take(self, state: &mut dyn State, until: i64) -> Result<Option<(i64, Bytes)>, Rejection> {
        let Some(first) = self.first(state) else { return Ok(None) };
        let Some((time, entry)) = parse(&first).filter(|(time, _)| *time <= until) else { return Ok(None) };
        match state.scan(&*[&first, &[0][..]].concat()..&*self.0.end(), 1).pop() {
            Some((next, _)) => save(state, &self.0.key(), &next)?,
            None => state.delete(&self.0.key()),
        }
        state.delete(&first);
        Ok(Some((time, entry)))
    }

    /// The time and entry of the first item.
    pub fn peek(self, state: &dyn View) -> Option<(i64, Bytes)> {
        parse(&self.first(state)?)
    }

    pub fn has(self, state: &dyn View, time: i64, entry: &[u8]) -> bool {
        state.get(&self.0.key().number(time).raw(entry)).is_some()
    }

    pub fn is_empty(self, state: &dyn View) -> bool {
        self.first(state).is_none()
    }

    fn first(self, state: &dyn View) -> Option<Bytes> {
        load(state, &self.0.key())
    }
}

fn parse(item: &Bytes) -> Option<(i64, Bytes)> {
    let mut entry = item.slice(item.len().min(1)..);
    Some((entry.try_get_i64().ok()?, entry))
}

/// A tick has no record to reject. It only rewrites what the state already took, so a failure is the state's.
pub fn during_tick(context: &mut Context<'_>, work: impl FnOnce(&mut Context<'_>) -> Result<(), Rejection>) {
    if let Err(rejection) = work(context) {
        context.state().fail(StoreError(rejection.reason));
    }
}
