//! Aggregates over all time, of a stream or of a table.

use bytes::Bytes;
use leat_core::app::{Context, Processor};
use leat_core::{Message, Record, RecordError, Rejection};
use leat_expr::{Accumulators, Aggregation, Expression};
use serde::{Deserialize, Serialize};

use super::groups::{Group, Groups, NEEDS_KEY, Slot, caused_by};
use crate::clock::EventTime;
use crate::keys::{key_by, key_of};
use crate::layout::{self, Space, load, save};
use crate::table;

/// Groups by the record's key. In a table, a group is then one row.
#[derive(Clone)]
pub struct Unwindowed {
    pub groups: Groups,
    pub time: EventTime,
    pub is_table: bool,
}

impl Processor for Unwindowed {
    fn process(&mut self, mut message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        if message.is_tombstone() && !self.is_table {
            return Ok(());
        }
        let key = key_of(&message, if self.is_table { table::NEEDS_KEY } else { NEEDS_KEY })?;
        self.time.stamp(&mut message, context.now_ms())?;
        let slot = Slot { key: &key, window: None };
        let before = load::<Group>(context.state(), &slot.place());
        let existed = before.is_some();
        let (mut accumulators, timestamp) = self.groups.open(before, &message);
        if self.is_table {
            accumulators = self.groups.aggregation.empty();
        }
        if !message.is_tombstone() {
            self.groups.aggregation.add(&mut accumulators, &message)?;
            return Ok(publish(&self.groups, context, slot, (accumulators, timestamp), &message)?);
        } else if existed {
            context.state().delete(&slot.place());
            context.emit(caused_by(slot.tombstone(timestamp), &message));
        }
        Ok(())
    }
}

fn publish(
    groups: &Groups,
    context: &mut Context<'_>,
    slot: Slot<'_>,
    contents: (Accumulators, i64),
    cause: &Message,
) -> Result<(), Rejection> {
    let (group, result) = groups.evaluate(slot, contents)?;
    save(context.state(), &slot.place(), &group)?;
    context.emit(caused_by(result, cause));
    Ok(())
}

/// What a row adds to its group. It is kept in place of the row, so exactly this is taken out again.
#[derive(Deserialize, Serialize)]
struct Share {
    group: Bytes,
    accumulators: Accumulators,
}

/// The value of a record in the repartition topic of a table.
#[derive(Deserialize, Serialize)]
struct Change {
    subtract: Option<Accumulators>,
    add: Option<Accumulators>,
}

/// Turns each change of a row into changes of the group that it was in and of the group that it is in.
#[derive(Clone)]
pub struct RegroupRows {
    pub by: Expression,
    pub aggregation: Aggregation,
    pub time: EventTime,
}

impl RegroupRows {
    fn share_of(&self, row: &Message) -> Result<Option<Share>, Rejection> {
        let Some(group) = key_by(&self.by, row)?.filter(|_| !row.is_tombstone()) else { return Ok(None) };
        let mut accumulators = self.aggregation.empty();
        self.aggregation.add(&mut accumulators, row)?;
        Ok(Some(Share { group, accumulators }))
    }
}

impl Processor for RegroupRows {
    fn process(&mut self, mut message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        let place = Space::MainRows.of(&key_of(&message, table::NEEDS_KEY)?).number(0);
        let timestamp = Some(self.time.stamp(&mut message, context.now_ms())?);
        let (old, new) = (load::<Share>(context.state(), &place), self.share_of(&message)?);
        match &new {
            Some(share) => save(context.state(), &place, share)?,
            None => context.state().delete(&place),
        }
        let mut send = |group, subtract, add| {
            let record =
                Record { key: Some(group), timestamp, ..Record::of(layout::encode(&Change { subtract, add })?) };
            context.emit(caused_by(record.into(), &message));
            Ok(())
        };
        match (old, new) {
            // One change, so that no total is seen with the row taken out and not yet put back.
            (Some(old), Some(new)) if old.group == new.group => {
                send(new.group, Some(old.accumulators), Some(new.accumulators))
            }
            (old, new) => {
                old.map_or(Ok(()), |old| send(old.group, Some(old.accumulators), None))?;
                new.map_or(Ok(()), |new| send(new.group, None, Some(new.accumulators)))
            }
        }
    }
}

/// Applies what [`RegroupRows`] sends.
#[derive(Clone)]
pub struct ApplyChanges {
    pub groups: Groups,
}

impl Processor for ApplyChanges {
    fn process(&mut self, message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        let key = key_of(&message, "only this app may write its repartition topic")?;
        let change: Change = layout::try_decode(message.record.value.as_deref().unwrap_or_default())
            .map_err(|fault| Rejection::new(format!("the change of a group {fault}")))?;
        let slot = Slot { key: &key, window: None };
        let (mut accumulators, timestamp) = self.groups.open(load(context.state(), &slot.place()), &message);
        let aggregation = &self.groups.aggregation;
        change.subtract.map_or(Ok(()), |share| aggregation.subtract(&mut accumulators, &share))?;
        change.add.map_or(Ok(()), |share| aggregation.merge(&mut accumulators, &share, &message))?;
        Ok(publish(&self.groups, context, slot, (accumulators, timestamp), &message)?)
    }
}
