use std::fmt;
use std::ops::Range;

use leat_core::{Rejection, secret};

pub type Result<T, E = EvalError> = std::result::Result<T, E>;

/// Why an expression has no value for a record. It prints on one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvalError(Box<Failure>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Failure {
    reason: String,
    /// The innermost part of the expression that failed.
    span: Option<Range<usize>>,
    /// The expression itself has asked for it, so the reason needs no part of the expression before it.
    is_deliberate: bool,
}

/// An `Err` with a formatted reason.
macro_rules! fail {
    ($($reason:tt)*) => { Err($crate::EvalError::new(format!($($reason)*))) };
}
pub(crate) use fail;

impl EvalError {
    #[cold]
    pub(crate) fn new(reason: impl fmt::Display) -> Self {
        Self(Box::new(Failure { reason: reason.to_string(), span: None, is_deliberate: false }))
    }

    /// For `#reject`. The reason may show a part of the record, which its quotes keep out of the log.
    pub(crate) fn deliberate(reason: &str) -> Self {
        Self(Box::new(Failure { reason: format!("rejected: {reason:?}"), span: None, is_deliberate: true }))
    }

    #[cold]
    pub(crate) fn at(mut self, span: Range<usize>) -> Self {
        self.0.span.get_or_insert(span);
        self
    }

    #[cold]
    pub(crate) fn quoting(mut self, source: &str) -> Self {
        // A placeholder may have given more than the part that failed, and only the whole of its value is concealed.
        let widen = |span: Range<usize>| {
            let overlapping = secret::concealed_in(source).into_iter().map(|(range, _)| range);
            let overlapping = overlapping.filter(|range| range.start < span.end && span.start < range.end);
            overlapping.fold(span.clone(), |all, range| all.start.min(range.start)..all.end.max(range.end))
        };
        if let Some(part) =
            self.0.span.take().filter(|_| !self.0.is_deliberate).and_then(|span| source.get(widen(span)))
        {
            self.0.reason = format!("{}: {}", secret::excerpt(part, 120), self.0.reason);
        }
        self
    }
}

/// Text from a record, quoted and cut short for a message.
pub fn excerpt(text: &str) -> String {
    format!("{:?}", secret::excerpt(text, 60))
}

impl fmt::Display for EvalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&secret::conceal_in_message(&self.0.reason).replace(char::is_control, " "))
    }
}

impl std::error::Error for EvalError {}

impl From<EvalError> for Rejection {
    fn from(error: EvalError) -> Self {
        Self::new(error.to_string())
    }
}

impl From<EvalError> for leat_core::RecordError {
    fn from(error: EvalError) -> Self {
        Self::Rejected(error.into())
    }
}
