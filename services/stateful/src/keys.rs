//! The key under which a record goes into the state.

use bytes::Bytes;
use leat_core::app::MAX_KEY_BYTES;
use leat_core::options::OptionSpec;
use leat_core::{Message, Rejection};
use leat_expr::Expression;

/// The value of an expression as a key. A tombstone has no fields, so it has none if the expression fails.
pub fn key_by(expression: &Expression, message: &Message) -> Result<Option<Bytes>, Rejection> {
    let key = match expression.evaluate(message) {
        Err(_) if message.is_tombstone() => None,
        value => value?.to_key()?,
    };
    key.as_deref().map_or(Ok(()), check_key).map(|()| key)
}

/// An option that makes keys, as part of a fingerprint. Release 0.1.0 wrote a list or map in another form, so its
/// state must not be taken for the same.
pub fn fingerprint_of(option: &OptionSpec, expression: &Expression) -> String {
    let form = if expression.is_list_or_map() { " as JSON" } else { "" };
    format!("--{}={}{form}", option.name, expression.canonical())
}

/// The key of a record that must have one.
pub fn key_of(message: &Message, fix: &str) -> Result<Bytes, Rejection> {
    let key = message.record.key.clone().ok_or_else(|| Rejection::new(format!("the record has no key; {fix}")))?;
    check_key(&key).map(|()| key)
}

/// Rejects a key that is too long for the state.
pub fn check_key(key: &[u8]) -> Result<(), Rejection> {
    if key.len() > MAX_KEY_BYTES {
        return Err(Rejection::new(format!("the key has {} bytes, and state takes {MAX_KEY_BYTES}", key.len())));
    }
    Ok(())
}
