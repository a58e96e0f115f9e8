//! Runs each app of a plan as a process of its own, restarts those that crash, and leaves none behind.
//! A [`Detached`] process is the other kind: it outlives whoever started it.

mod child;
mod detached;
mod process;
mod restart;
mod supervisor;

pub use detached::{Detached, Held};
pub use process::{Process, process, processes};
pub use restart::RestartSchedule;
pub use supervisor::supervise;
