//! What every app needs and no app should write: options, the path of a record through an app, health, metrics,
//! spans, logs, signals, and the runner that needs no broker. Nothing here knows Kafka.

pub mod admin;
pub mod authorization;
mod backoff;
mod codec;
mod configured;
mod functions;
pub mod fused;
mod health;
pub mod health_check;
mod instance;
pub mod lifecycle;
pub mod local;
pub mod logging;
pub mod metrics;
pub mod options;
pub mod panics;
pub mod queries;
mod rate;
pub mod record_line;
mod row_keys;
pub mod spans;
mod stage;
pub mod status;
mod task;

pub use backoff::Backoff;
pub use codec::{Outgoing, Placement, RecordCollector};
pub use configured::Configured;
pub use health::Health;
pub use instance::{Binding, Driver, Guarantee, Instance, ProcessSettings};
pub use rate::{Rate, RateLimiter};
pub use stage::{Stage, stamp};
pub use task::{InputPartition, Task};
