//! Records that wait in the state, and may yet give a result or become dead letters.

use leat_core::app::{Context, State};
use leat_core::{Message, Rejection};
use serde::{Deserialize, Serialize};

use crate::layout::{Space, StoredMessage, load, save};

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
        release_all(std::slice::from_ref(self), context, result);
    }
}

/// Emits the one result of several records. If there can be none, each of them is a dead letter.
pub fn release_all(records: &[Held], context: &mut Context<'_>, result: Result<Option<Message>, Rejection>) {
    let check_output = context.stateful().check_output;
    match result.and_then(|result| result.map(|result| check_output(&result).map(|()| result)).transpose()) {
        Ok(result) => result.into_iter().for_each(|result| context.release(result)),
        Err(rejection) => {
            let originals = records.iter().map(|held| held.original.as_ref().unwrap_or(&held.message).message());
            context.stateful().notes.set_aside.extend(originals.map(|original| (original, rejection.clone())));
        }
    }
}

/// A number that keeps held records apart, and in the order of their arrival.
pub fn next_number(state: &mut dyn State) -> Result<i64, Rejection> {
    let number = load(state, &Space::Sequence.key()).unwrap_or(0_i64) + 1;
    save(state, &Space::Sequence.key(), &number).map(|()| number)
}
