//! Session windows. Each key has a list of its open sessions, so that a record finds its neighbours in one lookup.

use leat_core::Rejection;
use leat_core::app::{Context, State, View};

use super::groups::{Group, caused_by};
use super::window::MAX_WINDOWS_PER_RECORD;
use super::windowed::{Arrival, Windowed};
use crate::clock;
use crate::layout::{Key, Space, load, load_range, save};

/// The start and end of each session that has not been through closing, in order.
type Sessions = Vec<(i64, i64)>;

impl Windowed {
    pub fn add_to_session(&self, context: &mut Context<'_>, arrival: &Arrival, gap: i64) -> Result<(), Rejection> {
        let Arrival { message, key, time, .. } = arrival;
        let closed_until = if arrival.is_correction { i64::MIN } else { clock::watermark(context.state()) };
        let is_near = |&(start, end): &(i64, i64)| {
            self.window.closes_at(end) > closed_until && end >= time - gap && start <= time + gap
        };
        let listed: Sessions = load(context.state(), &Space::Sessions.of(key)).unwrap_or_default();
        let (open, mut others): (Sessions, Sessions) = listed.into_iter().partition(is_near);
        let near = match arrival.is_correction {
            true => stored_until(context.state(), key, time + gap)?.into_iter().filter(is_near).collect(),
            false => open.clone(),
        };
        let (start, end) = near.iter().fold((*time, *time), |all, one| (all.0.min(one.0), all.1.max(one.1)));
        if self.window.closes_at(end) <= arrival.watermark {
            return Err(self.late(context, arrival));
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
        for session @ &(old_start, old_end) in &near {
            let old = arrival.slot(old_start, old_end);
            if let Some(group) = load::<Group>(context.state(), &old.place()) {
                self.groups.aggregation.merge(&mut accumulators, &group.accumulators, message)?;
            }
            context.state().delete(&old.place());
            let is_withdrawn = match self.is_final {
                // Its final result has been given, and no result with the same bounds will replace it.
                true => !open.contains(session) && *session != (start, end),
                false => start != end,
            };
            if is_withdrawn {
                context.emit(caused_by(old.tombstone(old_end), message));
            }
        }
        self.groups.aggregation.add(&mut accumulators, message)?;
        let stays_closed = open.is_empty() && near.contains(&(start, end));
        if !stays_closed {
            if open.first().is_none_or(|first| first.0 != start) {
                self.schedule(context, slot)?;
            }
            others.insert(others.partition_point(|other| other.0 < start), (start, end));
            save(context.state(), &Space::Sessions.of(key), &others)?;
        }
        self.store(context, arrival, slot, (accumulators, end))
    }
}

/// A key's sessions that start no later than this, whether open or retained.
fn stored_until(state: &dyn View, key: &[u8], time: i64) -> Result<Sessions, Rejection> {
    let stored = load_range::<Group>(state, Space::Rows.of(key).between(0, time), MAX_WINDOWS_PER_RECORD + 1);
    if stored.len() > MAX_WINDOWS_PER_RECORD {
        let reason = format!("a replay looks through at most {MAX_WINDOWS_PER_RECORD} earlier sessions of its key");
        return Err(Rejection::new(reason));
    }
    Ok(stored.iter().filter_map(|(place, group)| Some((Key::parse(place)?.1, group.end?))).collect())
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
