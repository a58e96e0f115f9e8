use leat_core::Rejection;
use leat_core::app::SinkError;

/// Why work cannot go on, which is also what to do about it. Each text names the cause and the mend.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// An outage, or something that an operator can mend while the app waits.
    #[error("{0}")]
    Pause(String),
    /// Kafka refuses the connection itself. That stops an app that is starting, and pauses one that has run.
    #[error("{0}")]
    Refused(String),
    /// Partitions or topics have changed, as they will: start again from what is committed.
    #[error("{0}")]
    Superseded(String),
    /// The broker refuses some record of the transaction, for what it is.
    #[error("{0}")]
    Unwritable(Rejection),
    /// Going on would lose or repeat records.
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

impl From<rdkafka::error::KafkaError> for Failure {
    fn from(error: rdkafka::error::KafkaError) -> Self {
        Self::Pause(format!("the Kafka client failed: {error}"))
    }
}

impl From<Failure> for String {
    fn from(failure: Failure) -> Self {
        failure.to_string()
    }
}
