//! The stateless steps. Each is an app, and can also run inside another app as part of a function.

mod bridge;
mod filter;
mod header_enricher;
pub mod properties;
mod router;
mod splitter;
mod transform;

pub use bridge::BRIDGE;
pub use filter::FILTER;
pub use header_enricher::HEADER_ENRICHER;
use leat_core::app::AppSpec;
pub use router::ROUTER;
pub use splitter::SPLITTER;
pub use transform::TRANSFORM;

pub static ALL: [&AppSpec; 6] = [&FILTER, &TRANSFORM, &SPLITTER, &ROUTER, &HEADER_ENRICHER, &BRIDGE];

#[cfg(test)]
mod tests;
