//! Lets the `leat` command use the apps of a program that is built with `leat-sdk`.
//!
//! The program prints its declarations when it is run with `--describe`, and on Kafka it runs by itself. To check an
//! app's options, or to run it without a broker, the command starts it with `--attach` and stands in for it: each call
//! of the app goes over a socket, as a line of JSON. Both ends are here, so that they change together.

mod attached;
mod channel;
mod description;
mod protocol;
mod proxy;

pub use attached::attach;
pub use description::{describe, load};

pub const DESCRIBE: &str = "--describe";
pub const ATTACH: &str = "--attach";
