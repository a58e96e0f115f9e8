//! The key under which a record goes into the state.

use bytes::Bytes;
use leat_core::app::MAX_KEY_BYTES;
use leat_core::{Message, Rejection};
use leat_expr::{Expression, Value};

/// The value of an expression as a key. A tombstone has no fields, so it has none if the expression fails.
pub fn key_by(expression: &Expression, message: &Message) -> Result<Option<Bytes>, Rejection> {
    let key: Bytes = match expression.evaluate(message) {
        Ok(Value::Null) => return Ok(None),
        Ok(Value::Bytes(bytes)) => bytes.into_owned().into(),
        Ok(value) => value.to_text().into_owned().into(),
        Err(_) if message.is_tombstone() => return Ok(None),
        Err(error) => return Err(error.into()),
    };
    check_key(&key).map(|()| Some(key))
}

/// The key of a record that must have one.
pub fn key_of(message: &Message, mend: &str) -> Result<Bytes, Rejection> {
    let key = message.record.key.clone().ok_or_else(|| Rejection::new(format!("the record has no key; {mend}")))?;
    check_key(&key).map(|()| key)
}

/// Rejects a key that is too long for the state.
pub fn check_key(key: &[u8]) -> Result<(), Rejection> {
    if key.len() > MAX_KEY_BYTES {
        return Err(Rejection::new(format!("the key has {} bytes, and state takes {MAX_KEY_BYTES}", key.len())));
    }
    Ok(())
}
