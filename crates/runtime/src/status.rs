//! What `GET /status` on the admin port answers. `leat server` reads it, and so can any script.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Status {
    /// A process has one app, unless it is `leat run` without a broker.
    pub apps: Vec<AppStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AppStatus {
    pub app: String,
    pub ready: bool,
    /// Why it is not ready.
    pub reason: Option<String>,
    /// These four count what it has committed since it started.
    pub records_in: u64,
    pub records_out: u64,
    pub records_filtered: u64,
    pub records_dead: u64,
    /// How many it reads. It is null for a source, and for the first seconds.
    pub partitions: Option<u32>,
    /// The same of each step that is fused into it, upstream first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<AppStatus>,
}

impl AppStatus {
    /// How many records have come into the process, also if they have not got past its steps.
    pub fn records_read(&self) -> u64 {
        let arrived = self.steps.last().map_or(0, |last| last.records_out);
        self.steps.first().map_or(0, |first| first.records_in) + self.records_in.saturating_sub(arrived)
    }
}
