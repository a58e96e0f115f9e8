//! One process of a released app, as it is stored.

use leat_launch::Detached;
use leat_topology::StreamApps;
use serde::{Deserialize, Serialize};

use crate::release::ReleasedApp;

#[derive(Clone, Deserialize, Serialize)]
pub struct AppInstance {
    /// It is kept over restarts, so that a replacement takes over without waiting for the group to miss the dead one.
    pub id: String,
    pub app: ReleasedApp,
    /// Which of the app's `count` it is.
    pub slot: usize,
    /// The release that started it. Later ones keep it for as long as its app is the same.
    pub release: u32,
    pub phase: Phase,
    pub process: Detached,
    pub started: i64,
    pub restarts: u32,
    /// Where its first process begins in its log. A restart keeps it, so the reason for a crash is still found.
    pub log_start: u64,
    /// An outside app is ready once its group has a member beyond these.
    pub members_before: Vec<String>,
    /// The apps of the release that started it.
    #[serde(default)]
    pub stream_apps: Option<StreamApps>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// It is to prove that it can work, and takes no record yet. If it ends, its release has failed.
    Held,
    /// Its release is not yet deployed. If it ends, the release has failed.
    Starting,
    /// If it ends, it is started again.
    Running,
    Stopping,
}
