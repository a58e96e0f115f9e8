//! The runner that needs no broker: all apps in one process, with records passed in batches by function call.

mod carry;
mod position_file;
mod positioned;
mod runner;
mod serve;

pub use runner::{Event, LocalRunner, TracedRecord};
pub use serve::serve;
