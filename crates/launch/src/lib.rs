//! Runs each app of a plan as a process of its own, restarts those that crash, and leaves none behind.

mod child;
mod process;
mod supervisor;

pub use process::{Process, processes};
pub use supervisor::supervise;
