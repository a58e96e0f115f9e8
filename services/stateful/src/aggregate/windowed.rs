//! The life of a window of any kind: it is opened, updated, closed and removed.

use bytes::Bytes;
use jiff::tz::TimeZone;
use leat_core::app::{Context, Processor, State, View};
use leat_core::{Message, RecordError, Rejection};
use leat_expr::Accumulators;

use super::groups::{Group, Groups, NEEDS_KEY, Slot, caused_by};
use super::window::Window;
use super::{hopping, session};
use crate::clock::{self, Clock, EventTime};
use crate::keys::key_of;
use crate::layout::{Key, load, save};
use crate::retention::Retention;
use crate::schedule::{CLOSING, EXPIRING, during_tick};

#[derive(Clone)]
pub struct Windowed {
    pub groups: Groups,
    pub window: Window,
    /// Only for hopping windows of whole days.
    pub zone: Option<TimeZone>,
    pub time: EventTime,
    pub clock: Clock,
    pub is_final: bool,
    pub retention: Retention,
}

/// A record on its way into its windows.
pub struct Arrival {
    pub message: Message,
    pub key: Bytes,
    pub time: i64,
    /// The windows that close at or before this do not take the record.
    pub watermark: i64,
    /// When the first window closes that the record could be in.
    pub closes_at: i64,
    /// It is a replay, and all its windows are retained, so those that have closed take it too.
    pub is_correction: bool,
}

impl Arrival {
    pub fn slot(&self, start: i64, end: i64) -> Slot<'_> {
        Slot { key: &self.key, window: Some((start, end)) }
    }
}

impl Processor for Windowed {
    fn init(&mut self, state: &mut dyn State) -> Result<(), Rejection> {
        let oldest = EXPIRING.peek(state).and_then(|(_, place)| load::<Group>(state, &place));
        self.retention.init(state, oldest.map(|group| self.closes_at(&group) + self.window.look_back()))
    }

    fn process(&mut self, mut message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        let has_no_window = message.record.key.is_none() || matches!(self.window, Window::Sliding { .. });
        if (message.is_tombstone() && has_no_window) || self.time.is_unknown(&message) {
            return Ok(());
        }
        let key = key_of(&message, NEEDS_KEY)?;
        let time = self.time.stamp(&mut message, context.now_ms())?;
        let watermark = self.clock.observe(context, time)?;
        let windows = match self.window {
            Window::Hopping { size, advance } => hopping::windows_at(time, size, advance, self.zone.as_ref())?,
            Window::Sliding { .. } | Window::Session { .. } => hopping::Windows::new(),
        };
        let closes_at = windows.first().map_or(time + 1, |(_, end)| *end);
        let is_correction = self.retention.lets_correct(context, closes_at);
        let watermark = if is_correction { i64::MIN } else { watermark };
        let arrival = Arrival { message, key, time, watermark, closes_at, is_correction };
        match self.window {
            Window::Hopping { .. } => self.add_to_hopping(context, &arrival, &windows)?,
            Window::Sliding { size } => self.add_to_sliding(context, &arrival, size)?,
            Window::Session { gap } => self.add_to_session(context, &arrival, gap)?,
        }
        let watermark = clock::watermark(context.state());
        Ok(self.close_until(context, watermark)?)
    }

    fn tick(&mut self, context: &mut Context<'_>) {
        during_tick(context, |context| {
            let reach = self.clock.reach(context)?;
            self.close_until(context, reach)
        });
    }

    fn next_closing(&self, state: &dyn View) -> Option<i64> {
        self.clock.next_closing(state)
    }

    fn kept_after(&self, state: &dyn View) -> Option<i64> {
        Some(self.retention.kept_after(state))
    }
}

impl Windowed {
    pub fn late(&self, context: &mut Context<'_>, arrival: &Arrival) -> Rejection {
        self.clock.late(context, arrival.time, arrival.watermark, arrival.closes_at)
    }

    /// Has a new window closed in due time.
    pub fn schedule(&self, context: &mut Context<'_>, slot: Slot<'_>) -> Result<(), Rejection> {
        CLOSING.add(context.state(), self.window.closes_at(slot.window.map_or(0, |(_, end)| end)), &slot.place())
    }

    /// Stores a window, and emits its result if updates are wanted, or if it corrects a final result.
    pub fn store(
        &self,
        context: &mut Context<'_>,
        arrival: &Arrival,
        slot: Slot<'_>,
        contents: (Accumulators, i64),
    ) -> Result<(), Rejection> {
        let (group, result) = self.groups.evaluate(slot, contents)?;
        let has_closed = arrival.is_correction && !self.has_yet_to_close(context.state(), slot, &group);
        if self.is_final && !has_closed {
            (context.stateful().check_output)(&result)?;
        } else {
            context.emit(caused_by(result, &arrival.message));
        }
        save(context.state(), &slot.place(), &group)
    }

    fn has_yet_to_close(&self, state: &dyn View, slot: Slot<'_>, group: &Group) -> bool {
        match self.window {
            Window::Session { .. } => session::is_listed(state, &slot.place()),
            _ => CLOSING.has(state, self.closes_at(group), &slot.place()),
        }
    }

    fn close_until(&self, context: &mut Context<'_>, reach: i64) -> Result<(), Rejection> {
        CLOSING.for_each_due(context, reach, |context, due, place| {
            let Some(((key, start), group)) = Key::parse(&place).zip(load::<Group>(context.state(), &place)) else {
                return Ok(());
            };
            // A session that has grown is not rescheduled until its old time comes.
            match self.closes_at(&group) {
                later if later > due => CLOSING.add(context.state(), later, &place),
                _ => self.close(context, &key, start, group),
            }
        })?;
        let watermark = clock::watermark(context.state());
        EXPIRING.for_each_due(context, watermark, |context, due, place| self.expire(context, due, &place))
    }

    /// A session can grow back to the start of one that is retained, and then stands in its place.
    fn expire(&self, context: &mut Context<'_>, due: i64, place: &[u8]) -> Result<(), Rejection> {
        if matches!(self.window, Window::Session { .. }) && session::is_listed(context.state(), place) {
            // It has yet to go through closing, which sees to its removal.
            return Ok(());
        }
        match load::<Group>(context.state(), place).map(|group| self.closes_at(&group)) {
            Some(closed) if closed + self.kept_for() > due => {
                EXPIRING.add(context.state(), closed + self.kept_for(), place)
            }
            Some(closed) => self.remove(context.state(), place, closed),
            None => Ok(()),
        }
    }

    fn remove(&self, state: &mut dyn State, place: &[u8], closed_at: i64) -> Result<(), Rejection> {
        state.delete(place);
        self.retention.forget(state, closed_at + self.window.look_back())
    }

    pub fn close(&self, context: &mut Context<'_>, key: &Bytes, start: i64, group: Group) -> Result<(), Rejection> {
        let (closes_at, place) = (self.closes_at(&group), Slot { key, window: Some((start, start)) }.place());
        if matches!(self.window, Window::Session { .. }) && !session::unlist(context.state(), key, start)? {
            return Ok(());
        }
        // Idleness moves the watermark no further than it takes, so that a paused backfill can go on.
        clock::raise_watermark(context.state(), closes_at)?;
        match self.kept_for() {
            0 => self.remove(context.state(), &place, closes_at)?,
            kept_for => EXPIRING.add(context.state(), closes_at + kept_for, &place)?,
        }
        if self.is_final {
            context.release(self.groups.final_result(key, start, group));
        }
        Ok(())
    }

    /// How long a window stays in the state after closing.
    fn kept_for(&self) -> i64 {
        (self.retention.length + self.window.look_back()).max(self.window.afterlife())
    }

    fn closes_at(&self, group: &Group) -> i64 {
        self.window.closes_at(group.end.unwrap_or(0))
    }
}
