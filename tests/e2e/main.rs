//! The product from outside: real binaries, on real Kafka and real databases. `tests/run` starts the servers.
#![allow(clippy::unwrap_used)]

// Tests start in the order of their names, and the long build in this one should begin first.
mod app_programs;
mod apps;
mod archives;
mod calls;
mod catching_up;
mod certificates;
mod commands;
mod consumers;
mod dead_letters;
mod defaults;
mod delivery;
mod deploy;
mod edits;
mod elections;
mod expiry;
mod formats;
mod fused;
mod hanging;
mod ingest;
mod managed;
mod outages;
mod outcomes;
mod pages;
mod progress;
mod recovery;
mod released;
mod repair;
mod replay_order;
mod secrets;
mod secure;
mod server;
mod sinks;
mod sources;
mod spans;
mod spring;
mod state;
mod support;
mod things;
mod topic_ids;
mod walkthroughs;
