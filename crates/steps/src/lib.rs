//! The stateless steps. Each is an app, and can also run inside another app as part of a function.

mod audit;
mod bridge;
mod filter;
mod header_enricher;
mod header_filter;
pub mod properties;
mod router;
pub mod script;
mod splitter;
mod transform;
pub mod validate;

pub use audit::AUDIT;
pub use bridge::BRIDGE;
pub use filter::FILTER;
pub use header_enricher::HEADER_ENRICHER;
pub use header_filter::HEADER_FILTER;
use leat_core::app::AppSpec;
pub use router::ROUTER;
pub use script::SCRIPT;
pub use splitter::SPLITTER;
pub use transform::TRANSFORM;
pub use validate::VALIDATE;

pub static ALL: [&AppSpec; 10] =
    [&FILTER, &TRANSFORM, &SCRIPT, &VALIDATE, &SPLITTER, &ROUTER, &HEADER_ENRICHER, &HEADER_FILTER, &AUDIT, &BRIDGE];

pub fn named(name: &str) -> Option<&'static AppSpec> {
    ALL.into_iter().find(|step| step.name == name)
}

#[cfg(test)]
mod tests;
