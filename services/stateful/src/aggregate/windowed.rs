//! The life of a window of any kind: it is opened, updated, closed and removed.

use bytes::Bytes;
use leat_core::app::{Context, Processor};
use leat_core::{Message, Rejection};
use leat_expr::Accumulators;

use super::groups::{Group, Groups, NEEDS_KEY, Slot, caused_by};
use super::session;
use super::window::Window;
use crate::clock::{self, Clock, EventTime};
use crate::keys::key_of;
use crate::layout::{Key, load, save};
use crate::schedule::{CLOSING, EXPIRING, during_tick};

#[derive(Clone)]
pub struct Windowed {
    pub groups: Groups,
    pub window: Window,
    pub time: EventTime,
    pub clock: Clock,
    pub is_final: bool,
    pub retention: i64,
}

/// A record on its way into its windows.
pub struct Arrival {
    pub message: Message,
    pub key: Bytes,
    pub time: i64,
    /// With this record taken into account.
    pub watermark: i64,
}

impl Arrival {
    pub fn slot(&self, start: i64, end: i64) -> Slot<'_> {
        Slot { key: &self.key, window: Some((start, end)) }
    }

    pub fn late(&self, context: &mut Context<'_>) -> Rejection {
        clock::late(context, self.time, self.watermark)
    }
}

impl Processor for Windowed {
    fn process(&mut self, mut message: Message, context: &mut Context<'_>) -> Result<(), Rejection> {
        let has_no_window = message.record.key.is_none() || matches!(self.window, Window::Sliding { .. });
        if (message.is_tombstone() && has_no_window) || self.time.is_unknown(&message) {
            return Ok(());
        }
        let key = key_of(&message, NEEDS_KEY)?;
        let time = self.time.stamp(&mut message, context.now_ms())?;
        let arrival = Arrival { message, key, time, watermark: self.clock.observe(context, time)? };
        match self.window {
            Window::Hopping { size, advance } => self.add_to_hopping(context, &arrival, size, advance)?,
            Window::Sliding { size } => self.add_to_sliding(context, &arrival, size)?,
            Window::Session { gap } => self.add_to_session(context, &arrival, gap)?,
        }
        self.close_until(context, arrival.watermark)
    }

    fn tick(&mut self, context: &mut Context<'_>) {
        let reach = self.clock.reach(context);
        during_tick(context, |context| self.close_until(context, reach));
    }
}

impl Windowed {
    fn add_to_hopping(
        &self,
        context: &mut Context<'_>,
        arrival: &Arrival,
        size: i64,
        advance: i64,
    ) -> Result<(), Rejection> {
        // The first window that holds the record and is still open.
        let first = (arrival.time.max(arrival.watermark) - size + advance).max(0) / advance * advance;
        if first > arrival.time {
            return Err(arrival.late(context));
        }
        (first..=arrival.time).step_by(advance as usize).try_for_each(|start| {
            let slot = arrival.slot(start, start + size);
            let before = load::<Group>(context.state(), &slot.place());
            if before.is_none() {
                self.schedule(context, slot)?;
            }
            self.store(context, arrival, slot, self.groups.add(before, &arrival.message)?)
        })
    }

    /// Has a new window closed in due time.
    pub fn schedule(&self, context: &mut Context<'_>, slot: Slot<'_>) -> Result<(), Rejection> {
        CLOSING.add(context.state(), self.window.closes_at(slot.window.map_or(0, |(_, end)| end)), &slot.place())
    }

    /// Stores a window, and emits its result if updates are wanted.
    pub fn store(
        &self,
        context: &mut Context<'_>,
        arrival: &Arrival,
        slot: Slot<'_>,
        contents: (Accumulators, i64),
    ) -> Result<(), Rejection> {
        let (group, result) = self.groups.evaluate(slot, contents)?;
        if self.is_final {
            (context.stateful().rehearse)(&result)?;
        } else {
            context.emit(caused_by(result, &arrival.message));
        }
        save(context.state(), &slot.place(), &group)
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
        match load::<Group>(context.state(), place).map(|group| self.closes_at(&group) + self.kept_for()) {
            Some(later) if later > due => EXPIRING.add(context.state(), later, place)?,
            _ => context.state().delete(place),
        }
        Ok(())
    }

    pub fn close(&self, context: &mut Context<'_>, key: &Bytes, start: i64, group: Group) -> Result<(), Rejection> {
        let (closes_at, place) = (self.closes_at(&group), Slot { key, window: Some((start, start)) }.place());
        if matches!(self.window, Window::Session { .. }) && !session::unlist(context.state(), key, start)? {
            return Ok(());
        }
        // Idleness moves the watermark no further than it takes, so that a paused backfill can go on.
        clock::raise_watermark(context.state(), closes_at)?;
        match self.kept_for() {
            0 => context.state().delete(&place),
            kept_for => EXPIRING.add(context.state(), closes_at + kept_for, &place)?,
        }
        if self.is_final {
            context.emit(self.groups.final_result(key, start, group));
        }
        Ok(())
    }

    /// How long a window stays in the state after closing.
    fn kept_for(&self) -> i64 {
        self.retention.max(self.window.afterlife())
    }

    fn closes_at(&self, group: &Group) -> i64 {
        self.window.closes_at(group.end.unwrap_or(0))
    }
}
