//! From flags, the environment and a file to an app's [`Options`](leat_core::options::Options).

pub mod common;
pub mod help;
mod layers;
mod names;
mod placeholders;
mod spring;

pub use layers::{Environment, environment, flags, gather, read_file, variable_for};
pub use names::{is_secret, listening_port, translate};
pub use placeholders::Placeholders;

#[cfg(test)]
mod tests;
