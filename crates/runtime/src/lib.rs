//! What every app needs and no app should write: options, the path of a record through an app, health, metrics,
//! logs, signals, and the runner that needs no broker. Nothing here knows Kafka.

pub mod admin;
mod backoff;
pub mod bearer;
mod configured;
mod format;
mod functions;
mod health;
pub mod health_check;
mod instance;
pub mod lifecycle;
pub mod local;
pub mod logging;
pub mod metrics;
pub mod options;
pub mod queries;
mod rate;
pub mod record_line;
mod row_keys;
mod stage;
mod stateful;

pub use backoff::Backoff;
pub use configured::Configured;
pub use health::Health;
pub use instance::{Binding, Driver, Guarantee, Instance, Settings};
pub use rate::{Allowance, Rate};
pub use stage::{Outgoing, Placement, Stage, Task, stamp};
pub use stateful::InputPartition;
