//! Makes results, from the record in hand and from records that were held back.

use leat_core::app::{Context, State};
use leat_core::{Message, Record, Rejection, id};
use leat_expr::Expression;
use serde::{Deserialize, Serialize};

use crate::layout::{Space, StoredMessage, load, save};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum JoinType {
    Inner,
    Left,
    Outer,
}

#[derive(Clone)]
pub struct Joiner {
    pub expression: Expression,
    pub join_type: JoinType,
}

impl Joiner {
    /// The result has the headers of the main record, or with none, of the other.
    pub fn join(&self, main: Option<&Message>, other: Option<&Message>) -> Result<Option<Message>, Rejection> {
        let absent;
        let main = match (main, other) {
            (Some(main), _) => main,
            (None, other) => {
                absent = Record { value: None, ..other.map(|other| other.record.clone()).unwrap_or_default() }.into();
                &absent
            }
        };
        Ok(self.expression.evaluate_with_other(main, other)?.into_new_payload_of(main)?)
    }
}

/// Gives the result of two records the id of the one that arrived last, and the greater timestamp.
pub fn of_pair(mut result: Message, arrived: &Message, stored: Option<&Message>) -> Message {
    result.record.timestamp = arrived.record.timestamp.max(stored.and_then(|stored| stored.record.timestamp));
    match arrived.record.headers.get(id::HEADER) {
        Some(id) => result.record.headers.set(id::HEADER, id),
        None => result.record.headers.retain(|header| header.name != id::HEADER.as_bytes()),
    }
    result
}

/// A record in the state that may yet give a result of its own.
#[derive(Deserialize, Serialize)]
pub struct Held {
    pub message: StoredMessage,
    /// As it was read, if that differs. A dead letter has to be the original, or a replay would decode it twice.
    original: Option<StoredMessage>,
}

impl Held {
    pub fn new(context: &mut Context<'_>, message: &Message) -> Self {
        let original = context.stateful().original;
        Self {
            message: StoredMessage::of(message),
            original: (original != message).then(|| StoredMessage::of(original)),
        }
    }

    /// Emits its result. If there can be none, it is the dead letter, and not whatever released it.
    pub fn release(&self, context: &mut Context<'_>, result: Result<Option<Message>, Rejection>) {
        let check_output = context.stateful().check_output;
        match result.and_then(|result| result.map(|result| check_output(&result).map(|()| result)).transpose()) {
            Ok(result) => result.into_iter().for_each(|result| context.release(result)),
            Err(rejection) => {
                let original = self.original.as_ref().unwrap_or(&self.message).message();
                context.stateful().notes.set_aside.push((original, rejection));
            }
        }
    }
}

/// A number that keeps held records apart, and in the order of their arrival.
pub fn next_number(state: &mut dyn State) -> Result<i64, Rejection> {
    let number = load(state, &Space::Sequence.key()).unwrap_or(0_i64) + 1;
    save(state, &Space::Sequence.key(), &number).map(|()| number)
}
