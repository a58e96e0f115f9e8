//! What an error of the database means for the sink.

use std::fmt;

/// Why something failed. The text holds no secret.
#[derive(Debug, PartialEq, Eq)]
pub enum DatabaseError {
    /// The database has refused a statement, and the error does not say that the server or its setup is at fault.
    Refused(Refusal),
    /// Every row that was tried is refused in the same way, so the next records must show whether any can be written.
    Undecided(String),
    /// Options and database disagree. That stops an app that is starting, and pauses one that has worked.
    Setup(String),
    Outage(String),
    /// The table's columns are no longer those that the rows were converted for.
    TableChanged,
    /// The session that was to be ended has ended by itself.
    SessionGone,
    /// A later release has written the stored offsets.
    UnknownFormat(String),
    Fenced,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub blame: Blame,
    /// Such as `SQLSTATE 23505`. Two refusals with one code are taken for the same.
    pub code: String,
    pub message: String,
    /// What of the message is known to hold names only, and none of the row's values.
    pub cause: Option<String>,
    /// What the database adds to its message, such as the row.
    pub detail: Option<String>,
}

/// What a refusal itself says of its cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The row breaks a rule of its own table.
    Row,
    /// A value does not fit the column that the message names. If the table has no such column, a trigger wrote it.
    Column,
    Trigger,
    Unknown,
}

impl DatabaseError {
    /// Adds advice to a failure that waiting will not cure.
    pub fn with_advice(self, advice: &str) -> Self {
        match self {
            Self::Setup(cause) => Self::Setup(format!("{cause}. {advice}")),
            Self::Refused(refusal) => Self::Setup(format!("{refusal}. {advice}")),
            other => other,
        }
    }

    /// A refusal that the sink has found by itself, in words that quote no value.
    pub fn of_row(state: &str, cause: impl Into<String>) -> Self {
        let (code, message) = (format!("SQLSTATE {state}"), cause.into());
        Self::Refused(Refusal { blame: Blame::Row, code, cause: Some(message.clone()), message, detail: None })
    }
}

impl From<leat_sql::Error> for DatabaseError {
    fn from(error: leat_sql::Error) -> Self {
        match error {
            leat_sql::Error::Outage(cause) => Self::Outage(cause),
            other => Self::Setup(other.to_string()),
        }
    }
}

impl Refusal {
    /// For the dead letter. Whatever may hold values is in double quotes, which keeps it out of the log.
    pub fn reason(&self) -> String {
        let Self { code, message, cause, detail, .. } = self;
        let rest = cause.as_ref().is_none_or(|cause| cause.len() < message.len()).then_some(message);
        let quoted: Vec<_> = rest.into_iter().chain(detail).map(String::as_str).collect();
        let cause = match (cause, self.blame) {
            (Some(cause), _) => cause.replace('"', "`"),
            (None, Blame::Trigger) => "a trigger refuses the row".into(),
            (None, _) => "the database refuses the row".into(),
        };
        if quoted.is_empty() {
            format!("{cause} ({code})")
        } else {
            format!("{cause} ({code}): {:?}", quoted.join(": "))
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}
