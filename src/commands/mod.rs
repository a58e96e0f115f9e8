//! A file for each command.

pub mod app;
pub mod check;
pub mod completions;
pub mod dlq;
pub mod eval;
pub mod graph;
pub mod helm_values;
pub mod offsets;
pub mod parse;
pub mod run;
pub mod tap;
pub mod test;
