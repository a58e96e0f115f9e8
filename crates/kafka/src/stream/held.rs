//! The record that an app is waiting to try again, and which `leat offsets skip` can give up.

use leat_core::{Position, Rejection};
use serde::{Deserialize, Serialize};

/// It is stored in the journal, for each group and partition. Once the group has passed the offset it means nothing.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Held {
    pub topic_id: String,
    pub offset: i64,
    #[serde(rename = "skipped")]
    pub is_skipped: bool,
}

impl Held {
    pub fn is_at(&self, topic_id: &str, position: &Position) -> bool {
        self.topic_id == topic_id && self.offset == position.offset
    }

    pub fn rejection() -> Rejection {
        Rejection::new("it was skipped with `leat offsets skip`. If it was tried, it may have taken effect")
    }
}
