//! What the command and an attached program say to each other. A change here takes a new `description::VERSION`.

use bytes::Bytes;
use leat_core::app::{DeliveryOutcome, Entry, Notes, OpenContext, SourceBatch, Start, Unchanged};
use leat_core::options::Options;
use leat_core::{Message, Record, RecordError};
use serde::{Deserialize, Serialize};

/// The first line. It is answered with `Result<Built, OptionError>`.
#[derive(Deserialize, Serialize)]
pub struct Build {
    pub app: String,
    pub options: Options,
}

#[derive(Deserialize, Serialize)]
pub enum Built {
    Source { largest_value: usize },
    Positioned,
    Processor { unchanged: Unchanged },
    Stateful { has_rekey: bool, fingerprint: String },
    Sink { batch_limit: usize },
}

/// It is answered with any number of [`Step`]s, of which the last is `Done`.
#[derive(Deserialize, Serialize)]
pub struct ProcessorCall {
    pub is_for_rekey: bool,
    pub now_ms: i64,
    pub method: Method,
}

#[derive(Deserialize, Serialize)]
pub enum Method {
    Init,
    Process(Box<Message>),
    Tick,
}

/// The state stays with the command. Those steps that ask for something are answered as `State` would.
#[derive(Deserialize, Serialize)]
pub enum Step {
    Get(Bytes),
    Scan { from: Bytes, to: Bytes, limit: usize },
    Put(Bytes, Bytes),
    Delete(Bytes),
    Fail(String),
    Done(Result<(Vec<Message>, Notes), RecordError>),
}

/// Each is answered with what the method of the sink returns. For a write, a `Result` around that has any panic.
#[derive(Deserialize, Serialize)]
pub enum SinkCall {
    Open(OpenContext),
    Write(Vec<Entry>),
}

/// For a source with a position. Each is answered with a `Result<Option<SourceBatch>, SourceError>`.
#[derive(Deserialize, Serialize)]
pub enum SourceCall {
    Check,
    /// The new reader takes the place of any former one.
    ReadFrom(Start, OpenContext),
    Poll(SourceBatch),
    Acknowledge,
}

/// It follows the source's `OpenContext`, and is answered with a [`Polled`].
#[derive(Deserialize, Serialize)]
pub struct Poll {
    /// Of the submission that the last poll gave.
    pub outcome: Option<DeliveryOutcome>,
    pub is_stopping: bool,
}

#[derive(Deserialize, Serialize)]
pub enum Polled {
    Nothing,
    Submitted(Vec<Record>),
    Ended(Result<(), String>),
}
