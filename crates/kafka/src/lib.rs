//! Everything that talks to Kafka: the runners that drive an app, and the tools behind `leat tap`, `dlq` and `offsets`.
//!
//! `docs/architecture.md` explains the delivery protocol. [`runner`] is the place to start reading.

mod backlog;
mod bindings;
mod cluster;
mod connection;
mod dead_letter;
mod deadline;
mod failure;
mod fault;
mod group;
mod later_records;
mod outsider;
mod replay_check;
mod runner;
mod scan;
mod service;
mod settled;
mod stream;
pub mod tools;
mod topics;
mod unpack;
mod writer;

pub use connection::Connection;
pub use service::{main, main_of_several, run};
