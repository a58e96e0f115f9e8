//! Session windows. Each key has a list of its open sessions, so that a record finds its neighbours in one lookup.

use leat_core::Rejection;
use leat_core::app::{Context, State, View};

use super::groups::{Group, caused_by};
use super::windowed::{Arrival, Windowed};
use crate::layout::{Key, Space, load, save};

/// The start and end of each session that has not been through closing, in order.
type Sessions = Vec<(i64, i64)>;

impl Windowed {
    pub fn add_to_session(&self, context: &mut Context<'_>, arrival: &Arrival, gap: i64) -> Result<(), Rejection> {
        let Arrival { message, key, time, watermark } = arrival;
        let is_open = |end: i64| self.window.closes_at(end) > *watermark;
        let listed: Sessions = load(context.state(), &Space::Sessions.of(key)).unwrap_or_default();
        let (near, mut others): (Sessions, Sessions) =
            listed.into_iter().partition(|&(start, end)| is_open(end) && end >= time - gap && start <= time + gap);
        let (start, end) = near.iter().fold((*time, *time), |all, one| (all.0.min(one.0), all.1.max(one.1)));
        if !is_open(end) {
            return Err(arrival.late(context));
        }
        let slot = arrival.slot(start, end);

        // A closed session that still waits for its turn must give up the place.
        if let Some(index) = others.iter().position(|other| other.0 == start)
            && let Some(closed) = load(context.state(), &slot.place())
        {
            self.close(context, key, start, closed)?;
            others.remove(index);
        }
        let mut accumulators = self.groups.aggregation.empty();
        for &(old_start, old_end) in &near {
            let old = arrival.slot(old_start, old_end);
            if let Some(group) = load::<Group>(context.state(), &old.place()) {
                self.groups.aggregation.merge(&mut accumulators, &group.accumulators, message)?;
            }
            context.state().delete(&old.place());
            if !self.is_final && start != end {
                context.emit(caused_by(old.tombstone(old_end), message));
            }
        }
        self.groups.aggregation.add(&mut accumulators, message)?;
        if near.first().is_none_or(|first| first.0 != start) {
            self.schedule(context, slot)?;
        }
        others.insert(others.partition_point(|other| other.0 < start), (start, end));
        save(context.state(), &Space::Sessions.of(key), &others)?;
        self.store(context, arrival, slot, (accumulators, end))
    }
}

/// Whether the session at this place is on its key's list.
pub fn is_listed(state: &dyn View, place: &[u8]) -> bool {
    let Some((key, start)) = Key::parse(place) else { return false };
    let listed: Sessions = load(state, &Space::Sessions.of(&key)).unwrap_or_default();
    listed.iter().any(|session| session.0 == start)
}

/// Takes a session off its key's list, and says whether it was on it.
pub fn unlist(state: &mut dyn State, key: &[u8], start: i64) -> Result<bool, Rejection> {
    let place = Space::Sessions.of(key);
    let mut listed: Sessions = load(state, &place).unwrap_or_default();
    let Some(index) = listed.iter().position(|session| session.0 == start) else { return Ok(false) };
    listed.remove(index);
    if listed.is_empty() {
        state.delete(&place);
    } else {
        save(state, &place, &listed)?;
    }
    Ok(true)
}
