//! The apps that keep state: `aggregate`, `aggregator`, `dedupe`, `join` and `table`. `docs/stateful.md` is the manual.
//!
//! All that a processor must remember, its clock included, is in the state. So a rejected record is undone with the
//! state alone, and a task goes on after a restart or a move exactly as it would have without one.

mod aggregate;
mod aggregator;
mod changes;
mod clock;
mod common;
mod dedupe;
mod held;
mod java_keys;
mod join;
mod keys;
mod layout;
mod retention;
mod rows;
mod schedule;
mod table;
#[cfg(test)]
mod tests;

pub use aggregate::AGGREGATE;
pub use aggregator::AGGREGATOR;
pub use dedupe::DEDUPE;
pub use join::JOIN;
pub use table::TABLE;

pub static APPS: &[&leat_core::app::AppSpec] = &[&AGGREGATE, &AGGREGATOR, &DEDUPE, &JOIN, &TABLE];
