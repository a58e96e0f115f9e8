mod edits;
mod functions;
mod generate;
mod limits;
mod properties;
mod records;
mod reference;
mod refusals;
mod spring;

use leat_core::{Message, Record};

use crate::Expression;

fn message(payload: impl Into<bytes::Bytes>) -> Message {
    Record::of(payload).into()
}

/// The value as JSON, or why there is none.
fn evaluate(source: &str, message: &Message) -> Result<String, String> {
    let expression = Expression::parse(source).map_err(|diagnostic| diagnostic.message)?;
    expression.evaluate(message).and_then(|value| value.to_json()).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_fails(source: &str, message: &Message, reason: &str) {
    match evaluate(source, message) {
        Ok(value) => panic!("{source:.200} gave {value:.200}"),
        Err(error) => assert!(error.contains(reason), "{source:.200} failed with: {error}"),
    }
}
