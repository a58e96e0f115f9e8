//! From flags, the environment and a file to an app's [`Options`](leat_core::options::Options).

pub mod common;
mod file;
pub mod help;
mod kafka_config;
mod layers;
mod names;
mod placeholders;
mod quoting;
mod registry;
pub mod secrets;
mod slips;
mod spring;

pub use file::read_file;
pub use kafka_config::read_kafka_config;
pub use layers::{Environment, environment, flags, gather, variable_for};
pub use names::{holds_secret, is_secret, translate};
pub use placeholders::Placeholders;
pub use registry::registry_settings;
pub use slips::slips;

#[cfg(test)]
mod tests;
