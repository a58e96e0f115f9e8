//! What release 0.1.0 stored opens in this build, and its streams go on with no gap or repeat.
//! `tests/fixtures/0.1.0/README.md` says what each fixture holds.

pub mod fixture;
mod server;
mod sinks;
mod state;
