//! Everything that talks to Kafka: the runners that drive an app, and the tools behind `leat tap`, `trace`, `dlq`,
//! `offsets` and `send`.
//!
//! `docs/architecture.md` explains the delivery protocol. [`runner`] is the place to start reading.

mod client;
mod dead_letter;
pub mod failpoint;
mod failure;
mod filter_note;
mod group;
mod hanging;
mod later_records;
mod positions;
mod replay_check;
mod runner;
mod scan;
mod service;
mod settled;
mod stream;
pub mod tools;
mod topics;

pub use client::connection::Connection;
pub use failure::Failure;
pub use service::{init_openssl, main, main_of_several, run};
pub use topics::needs::{NeededTopic, Needs};
