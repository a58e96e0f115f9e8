//! From flags, the environment and a file to an app's [`Options`](leat_core::options::Options).

pub mod common;
pub mod help;
mod layers;
mod names;
mod placeholders;
mod slips;
mod spring;

pub use layers::{Environment, environment, flags, gather, read_file, variable_for};
pub use names::{holds_secret, is_secret, listening_port, translate};
pub use placeholders::Placeholders;
pub use slips::slips;

#[cfg(test)]
mod tests;
