//! The real apps on loopback sockets, with the test in the place of the runner.

mod pressure;
mod requests;
mod rig;
