//! The runner that needs no broker: all apps in one process, with records passed in batches by function call.

mod network;
mod serve;

pub use network::{Event, Network, Parcel};
pub use serve::serve;
