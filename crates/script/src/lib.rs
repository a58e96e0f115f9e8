//! JavaScript over records, on QuickJS. `docs/scripts.md` is the reference.
//!
//! A record may be processed again after an abort, and must then give the same result. So a script can reach nothing
//! outside its record, and `prelude.js` freezes all that would outlast a call.

mod clock;
mod engine;
mod fields;
mod record;
mod source;
#[cfg(test)]
mod tests;

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use engine::{Engine, Failure};
use leat_core::{Message, Rejection};
use source::Source;

/// For one record.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Of the processor, so that a busy machine makes no dead letters.
    pub time: Duration,
    pub memory: usize,
}

pub struct Script {
    source: Source,
    /// A JSON object.
    variables: String,
    limits: Limits,
    /// An app needs only as many engines as it has threads, however many partitions it reads.
    idle: Mutex<Vec<Engine>>,
}

impl Script {
    /// The error names the line.
    pub fn new(text: &str, variables: Vec<(String, String)>, limits: Limits) -> Result<Self, String> {
        let source = Source::new(text)?;
        let variables = variables.into_iter().collect::<serde_json::Value>().to_string();
        let engine = Engine::new(&source, &variables, limits)?;
        Ok(Self { source, variables, limits, idle: Mutex::new(vec![engine]) })
    }

    /// What the record becomes.
    pub fn run(&self, message: &Message) -> Result<Vec<Message>, Rejection> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let mut used = idle().pop();
        loop {
            let is_new = used.is_none();
            let new = || Engine::new(&self.source, &self.variables, self.limits).map_err(Rejection::new);
            let engine = used.take().map_or_else(new, Ok)?;
            let outcome = match engine.run(&self.source, message) {
                Ok(outputs) => Ok(outputs),
                Err(Failure::Thrown(reason)) => Err(Rejection::new(reason)),
                // What earlier records have left for the garbage collector is not this one's fault.
                Err(Failure::OutOfMemory) if !is_new => continue,
                Err(Failure::OutOfMemory) => {
                    let mebibytes = self.limits.memory as f64 / f64::from(1 << 20);
                    return Err(Rejection::new(format!(
                        "the script needs more than its --max-memory, {mebibytes:.0} MiB"
                    )));
                }
                Err(Failure::Abandoned(reason)) => return Err(Rejection::new(reason)),
            };
            idle().push(engine);
            return outcome;
        }
    }
}
