//! What librdkafka's error codes and error events mean to a caller.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::connection;

/// Whether an error only says that a broker is out of reach, which the client fixes by itself, by connecting again.
pub fn is_transport_error(code: Code) -> bool {
    matches!(
        code,
        Code::OperationTimedOut
            | Code::TimedOutQueue
            | Code::BrokerTransportFailure
            | Code::AllBrokersDown
            | Code::Resolve
            | Code::Authentication
            | Code::SSL
    )
}

/// Whether the broker would refuse the same record again, whenever it came.
pub fn is_record_error(code: Code) -> bool {
    matches!(
        code,
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord | Code::InvalidTimestamp
    )
}

/// Keeps what the client reports of its connections, which a request that times out does not say.
#[derive(Default)]
pub struct ErrorLog(Mutex<ReportedErrors>);

#[derive(Default)]
pub struct ReportedErrors {
    pub error: Option<String>,
    pub refusal: Option<String>,
    pub is_group_forbidden: bool,
}

impl ErrorLog {
    pub fn errors(&self) -> MutexGuard<'_, ReportedErrors> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for ErrorLog {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        connection::log(facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // Without its timings, the same error reads the same each time, and is logged once.
        let reason = reason.split(" (after ").next().unwrap_or(reason);
        let mut errors = self.errors();
        match error.rdkafka_error_code() {
            Some(Code::AllBrokersDown) => return,
            Some(Code::Authentication) => {
                errors.refusal = Some(format!("Kafka refuses the credentials: {reason}; check --kafka.sasl.*"));
            }
            Some(Code::GroupAuthorizationFailed) => errors.is_group_forbidden = true,
            Some(Code::SSL) => errors.refusal = Some(format!("TLS with Kafka failed: {reason}; check --kafka.ssl.*")),
            _ => {}
        }
        errors.error = Some(reason.to_owned());
    }
}

impl ConsumerContext for ErrorLog {}
