//! Looks each record up in a table, partitioned or global, as of the record's time.

use leat_core::app::{CaughtUp, Context, Processor, View};
use leat_core::{Message, RecordError, Rejection};
use leat_expr::Expression;

use super::history::History;
use super::joiner::{JoinType, Joiner};
use crate::held::{Held, next_number};
use crate::java_keys;
use crate::keys::{check_key, key_by, key_of};
use crate::layout::{Key, Space, load, load_range, save};
use crate::schedule::{CLOSING, ITEMS_AT_ONCE, during_tick};

#[derive(Clone)]
pub struct StreamTable {
    pub joiner: Joiner,
    /// The key in a global table. A record for a partitioned one comes with its key.
    pub lookup: Option<Expression>,
    /// How long a record with no row waits, by the wall clock.
    pub grace: i64,
    pub history: History,
}

impl Processor for StreamTable {
    fn process(&mut self, mut message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        message.record.timestamp.get_or_insert(context.now_ms());
        if context.stateful().input.is_other() {
            let key = self.history.keep(context, &mut message)?;
            if !message.is_tombstone() {
                self.release_waiting(context, &key);
            }
            return Ok(());
        } else if message.is_tombstone() {
            return Ok(());
        }
        let key = match &self.lookup {
            Some(lookup) => key_by(lookup, &message)?,
            None if self.joiner.join_type == JoinType::Inner => {
                Some(key_of(&message, "say what to join on with --on")?)
            }
            None => message.record.key.clone(),
        };
        key.as_deref().map_or(Ok(()), check_key)?;
        let row = key.as_ref().and_then(|key| self.row(context, key, &message));
        if let (Some(key), None) = (&key, &row) {
            java_keys::check_table(table_of(context), key)?;
        }
        match (key, &row) {
            (Some(key), Some(_)) => self.release_waiting(context, &key),
            (Some(key), None) if self.grace > 0 => return Ok(self.hold(context, &key, &message)?),
            _ => {}
        }
        self.result(&message, row.as_ref())?.into_iter().for_each(|result| context.emit(result));
        Ok(())
    }

    fn tick(&mut self, context: &mut Context<'_>) {
        // While the table has a backlog, the row that a record waits for may be in it.
        if context.stateful().caught_up.other {
            during_tick(context, |context| self.release_overdue(context));
        }
        // While the input has one, its records need the rows of their time, however long ago that was.
        if context.stateful().caught_up == CaughtUp::ALL {
            during_tick(context, History::expire);
        }
    }
}

impl StreamTable {
    fn result(&self, message: &Message, row: Option<&Message>) -> Result<Option<Message>, Rejection> {
        if row.is_none() && self.joiner.join_type == JoinType::Inner {
            return Ok(None);
        }
        self.joiner.join(Some(message), row)
    }

    fn hold(&self, context: &mut Context<'_>, key: &[u8], message: &Message) -> Result<(), Rejection> {
        let place = Space::Waiting.of(key).number(next_number(context.state())?);
        let (held, deadline) = (Held::new(context, message), context.now_ms() + self.grace);
        save(context.state(), &place, &held)?;
        CLOSING.add(context.state(), deadline, &place)
    }

    fn release_waiting(&self, context: &mut Context<'_>, key: &[u8]) {
        if CLOSING.is_empty(context.state()) {
            return;
        }
        let waiting = Space::Waiting.of(key).between(0, i64::MAX);
        for (place, held) in load_range::<Held>(context.state(), waiting, ITEMS_AT_ONCE) {
            if let Some(row) = self.row(context, key, &held.message.message()) {
                self.release(context, &place, &held, Some(&row));
            }
        }
    }

    fn release_overdue(&self, context: &mut Context<'_>) -> Result<(), Rejection> {
        let now = context.now_ms();
        CLOSING.for_each_due(context, now, |context, _, place| {
            if let Some(((key, _), held)) = Key::parse(&place).zip(load::<Held>(context.state(), &place)) {
                // Another task fills a global table, so the row may have come unseen.
                let row = self.row(context, &key, &held.message.message());
                self.release(context, &place, &held, row.as_ref());
            }
            Ok(())
        })
    }

    fn release(&self, context: &mut Context<'_>, place: &[u8], held: &Held, row: Option<&Message>) {
        context.state().delete(place);
        held.release(context, self.result(&held.message.message(), row));
    }

    fn row(&self, context: &mut Context<'_>, key: &[u8], message: &Message) -> Option<Message> {
        History::row_at(table_of(context), key, message.record.timestamp.unwrap_or(0), self.grace)
    }
}

fn table_of<'a>(context: &'a mut Context<'_>) -> &'a dyn View {
    let stateful = context.stateful();
    stateful.global.unwrap_or(stateful.state)
}
