//! Pairs the records of two streams that have the same key and are near in time.

use leat_core::app::{Context, Processor, State, View};
use leat_core::{Message, RecordError, Rejection};
use serde::{Deserialize, Serialize};

use super::joiner::{JoinType, Joiner, of_pair};
use crate::clock::{self, Clock, EventTime};
use crate::held::{Held, next_number};
use crate::keys::check_key;
use crate::layout::{Key, Space, StoredMessage, load, load_range, save};
use crate::retention::Retention;
use crate::schedule::{CLOSING, EXPIRING, during_tick};

const MAX_MATCHES: usize = 100_000;

#[derive(Clone)]
pub struct StreamStream {
    pub joiner: Joiner,
    pub within: i64,
    pub time: EventTime,
    pub clock: Clock,
    pub retention: Retention,
}

#[derive(Deserialize, Serialize)]
enum Entry {
    /// It gives a result of its own if its window closes with no match.
    Unmatched(Held),
    Emitted(StoredMessage),
}

impl Processor for StreamStream {
    fn init(&mut self, state: &mut dyn State) -> Result<(), Rejection> {
        self.retention.init(state, None)
    }

    fn process(&mut self, mut message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        let is_main = !context.stateful().input.is_other();
        let keeps_unmatched = matches!((self.joiner.join_type, is_main), (JoinType::Outer, _) | (JoinType::Left, true));
        let time = self.time.stamp(&mut message, context.now_ms())?;
        let watermark = self.clock.observe(context, time)?;
        if message.is_tombstone() {
            return Ok(());
        }
        let Some(key) = message.record.key.clone() else {
            return if keeps_unmatched { Ok(self.emit_alone(context, &message, is_main)?) } else { Ok(()) };
        };
        check_key(&key)?;
        let closes_at = time + self.within + 1;
        if closes_at <= watermark && !self.retention.lets_correct(context, closes_at) {
            return Err(self.clock.late(context, time, watermark, closes_at).into());
        }
        let closed_until = clock::watermark(context.state());
        self.close_until(context, closed_until)?;

        let is_unmatched = !self.emit_pairs(context, &key, time, &message, is_main)? && keeps_unmatched;
        let place = records(is_main).of(&key).number(time).number(next_number(context.state())?);
        if !is_unmatched {
            return Ok(self.mark_emitted(context, &place, StoredMessage::of(&message))?);
        }
        let entry = Entry::Unmatched(Held::new(context, &message));
        save(context.state(), &place, &entry)?;
        Ok(CLOSING.add(context.state(), closes_at, &place)?)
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

impl StreamStream {
    /// Returns whether there were any.
    fn emit_pairs(
        &self,
        context: &mut Context<'_>,
        key: &[u8],
        time: i64,
        message: &Message,
        is_main: bool,
    ) -> Result<bool, Rejection> {
        let near = records(!is_main).of(key).between(time - self.within, time + self.within);
        let partners = load_range::<Entry>(context.state(), near, MAX_MATCHES + 1);
        if partners.len() > MAX_MATCHES {
            return Err(Rejection::new(format!("the record has over {MAX_MATCHES} matches; shorten --within")));
        }
        let has_partners = !partners.is_empty();
        for (place, entry) in partners {
            let partner = match entry {
                Entry::Emitted(stored) => stored.message(),
                Entry::Unmatched(held) => {
                    let partner = held.message.message();
                    self.mark_emitted(context, &place, held.message)?;
                    partner
                }
            };
            let (main, other) = if is_main { (message, &partner) } else { (&partner, message) };
            if let Some(result) = self.joiner.join(Some(main), Some(other))? {
                context.release(of_pair(result, message, Some(&partner)));
            }
        }
        Ok(has_partners)
    }

    fn alone(&self, message: &Message, is_main: bool) -> Result<Option<Message>, Rejection> {
        self.joiner.join(is_main.then_some(message), (!is_main).then_some(message))
    }

    fn emit_alone(&self, context: &mut Context<'_>, message: &Message, is_main: bool) -> Result<(), Rejection> {
        self.alone(message, is_main).map(|result| result.into_iter().for_each(|result| context.emit(result)))
    }

    /// When the window of the last record that could match one with this time closes.
    fn unneeded_at(&self, time: i64) -> i64 {
        time + 2 * self.within + 1
    }

    /// Keeps a record until any that could match it would be late, and then for the retention.
    fn mark_emitted(&self, context: &mut Context<'_>, place: &[u8], message: StoredMessage) -> Result<(), Rejection> {
        EXPIRING.add(context.state(), self.unneeded_at(message.timestamp) + self.retention.length, place)?;
        save(context.state(), place, &Entry::Emitted(message))
    }

    fn close_until(&self, context: &mut Context<'_>, reach: i64) -> Result<(), Rejection> {
        CLOSING.for_each_due(context, reach, |context, due, place| {
            let Some(Entry::Unmatched(held)) = load(context.state(), &place) else { return Ok(()) };
            clock::raise_watermark(context.state(), due)?;
            let is_main = place.starts_with(&Space::MainRecords.key());
            held.release(context, self.alone(&held.message.message(), is_main));
            self.mark_emitted(context, &place, held.message)
        })?;
        let watermark = clock::watermark(context.state());
        EXPIRING.for_each_due(context, watermark, |context, _, place| {
            context.state().delete(&place);
            Key::parse(&place)
                .map_or(Ok(()), |(_, time)| self.retention.forget(context.state(), self.unneeded_at(time)))
        })
    }
}

fn records(is_main: bool) -> Space {
    if is_main { Space::MainRecords } else { Space::OtherRecords }
}
