//! The real app against servers on loopback, with the test in the place of the runner.

mod calls;
mod enriching;
mod failures;
mod idempotency;
mod responses;
mod rig;
