//! Joins two tables by key. The output is the changelog of the joined table.

use leat_core::app::{Context, Processor};
use leat_core::{Message, Record, RecordError};

use super::joiner::{JoinType, Joiner, of_pair};
use crate::layout::Space;
use crate::table;

#[derive(Clone)]
pub struct TableTable {
    pub joiner: Joiner,
}

impl Processor for TableTable {
    fn process(&mut self, mut message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        let is_main = !context.stateful().input.is_other();
        let (own, opposite) = if is_main { (Space::MainRows, Space::Rows) } else { (Space::Rows, Space::MainRows) };
        let deletes_nothing = message.is_tombstone()
            && message.record.key.as_ref().is_some_and(|key| table::row(context.state(), own, key).is_none());
        let key = table::keep(context, own, &mut message)?;
        let partner = table::row(context.state(), opposite, &key);

        let gives_row = |has_main: bool, has_other: bool| match self.joiner.join_type {
            JoinType::Inner => has_main && has_other,
            JoinType::Left => has_main,
            JoinType::Outer => has_main || has_other,
        };
        if partner.is_none() && (deletes_nothing || !gives_row(is_main, !is_main)) {
            return Ok(());
        }
        let arrived = Some(&message).filter(|message| !message.is_tombstone());
        let (main, other) = if is_main { (arrived, partner.as_ref()) } else { (partner.as_ref(), arrived) };
        let row = if gives_row(main.is_some(), other.is_some()) { self.joiner.join(main, other)? } else { None };
        let result = row.unwrap_or_else(|| Record { value: None, ..message.record.clone() }.into());
        context.release(of_pair(result, &message, partner.as_ref()));
        Ok(())
    }
}
