use serde::{Deserialize, Serialize};

use crate::{Position, Record, secret};

/// Why an app cannot take a record. Trying again would fail the same way, so an outage is never a rejection.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Deserialize, Serialize)]
#[error("{reason}")]
pub struct Rejection {
    pub kind: RejectionKind,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum RejectionKind {
    Invalid,
    /// It does not fit its topic.
    TooLarge,
    /// It has no key, and its topic is compacted.
    MissingKey,
    /// Its windows have closed. A replay counts it while its task still keeps those that close at this time.
    Late {
        closes_at: i64,
    },
    /// What is rejected is not a record that the app has read, but a result that it cannot write.
    Result,
}

impl Rejection {
    /// A reason may quote the record, and has to fit into a header beside it.
    const MAX_REASON_BYTES: usize = 2000;

    pub fn new(reason: impl Into<String>) -> Self {
        Self::of_kind(RejectionKind::Invalid, reason)
    }

    pub fn of_kind(kind: RejectionKind, reason: impl Into<String>) -> Self {
        Self { kind, reason: secret::shorten(&secret::conceal_in_message(&reason.into()), Self::MAX_REASON_BYTES) }
    }
}

/// A rejected record, exactly as it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetter {
    pub origin: Position,
    pub record: Record,
    pub reason: String,
}

impl DeadLetter {
    /// Marks a result, so that its replay goes to the app's output and is not taken for input.
    pub const RESULT_HEADER: &str = "leat_result";
}

/// How a dead letter names the fused step that has rejected its record.
pub fn reason_with_step(reason: &str, step: &str) -> String {
    format!("{step}: {reason}")
}

/// The step's own words, if it is the one that has given this reason.
pub fn reason_of_step<'r>(reason: &'r str, step: &str) -> Option<&'r str> {
    reason.strip_prefix(step)?.strip_prefix(": ")
}

/// For the log, which more people read than the dead letters. A reason has what it shows of the record in double
/// quotes, as `{:?}` writes text, and each of those is left out here.
pub fn without_values(reason: &str) -> String {
    let (mut shown, mut is_quoted, mut is_escaped) = (String::new(), false, false);
    for character in reason.chars() {
        match character {
            '"' if !is_quoted => shown.push_str("\"…\""),
            _ if !is_quoted => shown.push(character),
            _ => {}
        }
        is_quoted ^= character == '"' && !is_escaped;
        is_escaped = is_quoted && character == '\\' && !is_escaped;
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_gets_no_value_even_of_a_reason_that_was_cut_off() {
        let reason = format!("{:?} breaks `rule`: \"the rest", r#"a"b\"#);
        assert_eq!(without_values(&reason), r#""…" breaks `rule`: "…""#);
    }
}
