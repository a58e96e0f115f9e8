//! The rows that a table has had, so that a record can be joined with the one that was in force at its time.
//!
//! The row in force at a time is the topic's last record whose timestamp is no later. The present row stands in
//! [`Space::Rows`], where most lookups end. Each earlier one stands in [`Space::History`] under the time at which it
//! ended, so the first entry after a time is the row of that time, unless the key had none then.

use bytes::Bytes;
use leat_core::app::{Context, View};
use leat_core::{Message, Rejection};

use crate::keys::key_of;
use crate::layout::{Space, StoredMessage, load, load_range, save};
use crate::schedule::{EXPIRING, ITEMS_AT_ONCE};
use crate::{clock, table};

#[derive(Clone, Copy)]
pub struct History {
    /// How long an earlier row is kept, by the wall clock, as a topic would keep it.
    pub retention: i64,
}

impl History {
    /// Stores or deletes a row, and returns its key.
    pub fn keep(self, context: &mut Context<'_>, row: &mut Message) -> Result<Bytes, Rejection> {
        let (key, time) = (key_of(row, table::NEEDS_KEY)?, row.record.timestamp.unwrap_or(0));
        let present = present_row(context.state(), &key);
        // The task's watermark is the last time at which any row has ended, so rows that come in order need no scan.
        let is_out_of_order =
            time < clock::watermark(context.state()) && present.as_ref().is_none_or(|row| time < row.timestamp);
        let mut ended = present.filter(|present| present.timestamp < time);
        while is_out_of_order && let later @ [_, ..] = &ending_after(context.state(), &key, time, ITEMS_AT_ONCE)[..] {
            for (place, overruled) in later {
                context.state().delete(place);
                ended = ended.or_else(|| Some(overruled.clone()).filter(|row| row.timestamp < time));
            }
        }
        if let Some(ended) = ended {
            let (place, expires_at) = (Space::History.of(&key).number(time), context.now_ms() + self.retention);
            save(context.state(), &place, &ended)?;
            EXPIRING.add(context.state(), expires_at, &place)?;
            clock::raise_watermark(context.state(), time)?;
        }
        table::keep(context, Space::Rows, row)
    }

    /// The row of a key at a time. Where the key had none, it is the next row if that is the key's first, or if it
    /// comes within the grace, as it would for a record that waited.
    pub fn row_at(view: &dyn View, key: &[u8], time: i64, grace: i64) -> Option<Message> {
        let row = match present_row(view, key) {
            Some(present) if present.timestamp <= time => present,
            present => ending_after(view, key, time, 1).pop().map(|(_, earlier)| earlier).or(present)?,
        };
        let had_row_before = || {
            let ended = Space::History.of(key).between(0, time);
            !view.scan(&*ended.start..&*ended.end, 1).is_empty()
        };
        (row.timestamp <= time.saturating_add(grace) || !had_row_before()).then(|| row.message())
    }

    pub fn expire(context: &mut Context<'_>) -> Result<(), Rejection> {
        let now = context.now_ms();
        EXPIRING.for_each_due(context, now, |context, _, place| {
            context.state().delete(&place);
            Ok(())
        })
    }
}

fn present_row(view: &dyn View, key: &[u8]) -> Option<StoredMessage> {
    load(view, &Space::Rows.of(key).number(0))
}

fn ending_after(view: &dyn View, key: &[u8], time: i64, limit: usize) -> Vec<(Bytes, StoredMessage)> {
    load_range(view, Space::History.of(key).between(time.saturating_add(1), i64::MAX), limit)
}
