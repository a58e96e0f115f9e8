use std::process::ExitCode;

use leat_runtime::lifecycle::WRONG_USAGE;

/// Why a command ends early, and so its exit status.
pub enum Error {
    /// Wrong usage, or a wrong definition.
    Usage(String),
    Failure(String),
    /// Whatever there was to say has been said.
    Exit(ExitCode),
}

impl Error {
    pub fn report(self) -> ExitCode {
        let (message, status) = match self {
            Self::Usage(message) => (message, WRONG_USAGE.into()),
            Self::Failure(message) => (message, ExitCode::FAILURE),
            Self::Exit(status) => return status,
        };
        eprintln!("error: {message}");
        status
    }
}

impl From<leat_kafka::Failure> for Error {
    fn from(failure: leat_kafka::Failure) -> Self {
        Self::Failure(failure.to_string())
    }
}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self::Failure(message)
    }
}

/// Prints a report, and fails if it has errors.
pub fn require_no_errors(report: &leat_topology::Report) -> Result<(), Error> {
    eprint!("{report}");
    if report.errors.is_empty() { Ok(()) } else { Err(Error::Exit(WRONG_USAGE.into())) }
}
