//! From what people write to what runs: the stream language, topology files and the [`Plan`]. No I/O.

mod disorder;
mod file;
pub mod graph;
mod loops;
mod missing_apps;
pub mod outside;
mod parser;
mod plan;
mod problem;
pub mod properties;
mod secrets;
mod stream_apps;
mod syntax;
mod value;
pub mod yaml;

pub use file::FileKind;
pub use parser::parse;
pub use plan::fuse::{self, FusedStep};
pub use plan::{Catalog, Plan, PlannedApp, TOPIC_PREFIX, Translation, topic_settings};
pub use problem::{Problem, Report};
pub use stream_apps::{StreamApp, StreamApps};
pub use syntax::{AppNode, Arguments, Stream, Topology};
pub use value::quote;
