use serde::{Deserialize, Serialize};

use crate::Rejection;

/// A record has three outcomes in an app. `Ok` means that it was written, and this type has the other two.
///
/// The hazard is to take one for the other. An outage that is reported as a rejection turns a whole backlog into dead
/// letters, and a bad record that is retried stops its partition for ever. So the question is whether the same record
/// could succeed later with no change to it or to the app's options.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Deserialize, Serialize)]
pub enum RecordError {
    /// The record is at fault. It becomes a dead letter, and the app goes on with the next.
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// Something that the app depends on is unavailable. The app pauses, is not ready, and tries the record again.
    /// The text names the cause and the fix.
    #[error("{0}")]
    Retry(String),
}
