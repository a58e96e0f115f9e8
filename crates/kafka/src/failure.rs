use leat_core::Rejection;
use leat_core::app::{SinkError, SourceError, StoreError};

/// Why work on Kafka cannot go on, which is also what to do about it. Each text names the cause and the fix.
///
/// Any of these ends the [tenure](crate::runner), if one is under way, and so aborts its open transaction.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// An outage, or something that an operator can fix while the app waits. The app is not ready, and tries again.
    #[error("{0}")]
    Pause(String),
    /// Kafka refuses the connection itself. That stops an app that is starting, and pauses one that has run.
    #[error("{0}")]
    ConnectionRefused(String),
    /// The group or a topic has changed under the app, which is normal. It starts again from what is committed.
    #[error("{0}")]
    Superseded(String),
    /// The broker refuses some record of the transaction for what it is. The app starts again, and searches for it.
    #[error("{0}")]
    RecordRefused(Rejection),
    /// Some record of a batch has made the sink panic. The app starts again, and searches for it.
    #[error("the sink panicked")]
    SinkPanicked,
    /// No wait would help, and going on could lose or repeat records. The app, or the command, ends.
    #[error("{0}")]
    Stop(String),
}

impl From<SinkError> for Failure {
    fn from(error: SinkError) -> Self {
        match error {
            SinkError::Retry(reason) | SinkError::Undecided(reason) => Self::Pause(reason),
            SinkError::Fenced => Self::Superseded(error.to_string()),
            SinkError::Stop(reason) => Self::Stop(reason),
        }
    }
}

impl From<SourceError> for Failure {
    fn from(error: SourceError) -> Self {
        match error {
            SourceError::Retry(reason) => Self::Pause(reason),
            SourceError::Stop(reason) => Self::Stop(reason),
        }
    }
}

impl From<StoreError> for Failure {
    fn from(StoreError(reason): StoreError) -> Self {
        Self::Stop(reason)
    }
}

impl From<rdkafka::error::KafkaError> for Failure {
    fn from(error: rdkafka::error::KafkaError) -> Self {
        Self::Pause(format!("the Kafka client failed: {error}"))
    }
}

/// An error that has no kind of its own is never retried, since nothing says that a retry would be safe.
impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self::Stop(reason)
    }
}
