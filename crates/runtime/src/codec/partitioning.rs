//! Which key and which partition a record gets.

use leat_core::{Message, Rejection};
use leat_expr::{Expression, Value};

pub(crate) enum Partitioning {
    ByKey,
    ByHash { key: Expression, selector: Option<Expression> },
    Explicit(Expression),
}

/// A record's partition, as far as it can be chosen without knowing how many its topic has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Java's murmur2 of the key, or any partition if there is none.
    ByKey,
    /// This number, modulo the count of partitions.
    Modulo(u32),
    Exactly(i64),
}

impl Partitioning {
    pub(super) fn place(&self, message: &Message) -> Result<Placement, Rejection> {
        let whole = |expression: &Expression, value: Value<'_>| {
            let number = value.as_i64().or_else(|| value.to_text().trim().parse().ok());
            number.ok_or_else(|| {
                Rejection::new(format!("`{expression}` gave {}, not a partition number", value.type_name()))
            })
        };
        match self {
            Self::ByKey => Ok(Placement::ByKey),
            Self::Explicit(expression) => whole(expression, evaluate_key(expression, message)?).map(Placement::Exactly),
            Self::ByHash { key: expression, selector } => {
                let key = evaluate_key(expression, message)?;
                let hash = match selector {
                    _ if key.is_null() => {
                        return Err(Rejection::new(format!("the partition key `{expression}` is null")));
                    }
                    Some(selector) => whole(selector, selector.evaluate_on(key, message)?)? as i32,
                    None => key.java_hash(),
                };
                // Spring takes the one hash that has no absolute value for 0.
                Ok(Placement::Modulo(hash.checked_abs().unwrap_or(0).unsigned_abs()))
            }
        }
    }
}

/// Evaluates an expression that gives a key or a partition. A tombstone must get the same as its row did, or the row
/// would stay, or another would go.
pub(super) fn evaluate_key<'a>(expression: &'a Expression, message: &'a Message) -> Result<Value<'a>, Rejection> {
    match expression.evaluate(message) {
        value if !message.is_tombstone() => Ok(value?),
        Ok(value) if !value.is_null() && !expression.needs_payload() => Ok(value),
        Err(error) if !expression.reads_payload() => Err(error.into()),
        _ => Err(Rejection::new(format!(
            "the record is a tombstone, for which `{expression}` cannot say where its row is. Work that out from #key \
             or a header, or say what a tombstone gets, as in payload == null ? #key : payload.id"
        ))),
    }
}
