use std::fmt;
use std::ops::Range;

use leat_core::Rejection;

pub type Result<T, E = EvalError> = std::result::Result<T, E>;

/// Why an expression has no value for a record. It prints on one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvalError(Box<Failure>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Failure {
    reason: String,
    /// The innermost part of the expression that failed.
    span: Option<Range<usize>>,
}

/// An `Err` with a formatted reason.
macro_rules! fail {
    ($($reason:tt)*) => { Err($crate::EvalError::new(format!($($reason)*))) };
}
pub(crate) use fail;

impl EvalError {
    #[cold]
    pub(crate) fn new(reason: impl fmt::Display) -> Self {
        Self(Box::new(Failure { reason: reason.to_string(), span: None }))
    }

    #[cold]
    pub(crate) fn at(mut self, span: Range<usize>) -> Self {
        self.0.span.get_or_insert(span);
        self
    }

    #[cold]
    pub(crate) fn quoting(mut self, source: &str) -> Self {
        if let Some(part) = self.0.span.take().and_then(|span| source.get(span)) {
            self.0.reason = format!("{}: {}", shorten(part, 120), self.0.reason);
        }
        self
    }
}

/// Text from a record, quoted and cut short for a message.
pub fn excerpt(text: &str) -> String {
    format!("{:?}", shorten(text, 60))
}

fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]) }
}

impl fmt::Display for EvalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.reason.replace(char::is_control, " "))
    }
}

impl std::error::Error for EvalError {}

impl From<EvalError> for Rejection {
    fn from(error: EvalError) -> Self {
        Self::new(error.to_string())
    }
}
