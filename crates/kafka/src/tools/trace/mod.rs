//! Follows records through a stream, from what its topics, groups and journal hold. Only an app with fused steps
//! does any work for it.
//!
//! | Module | Job |
//! |---|---|
//! | [`graph`] | Which app reads which topic, and how far it has come |
//! | [`search`] | Finds the records that are meant, and all that have their ids |
//! | [`assembly`] | Works out from those two what each app has done |
//! | [`fused`] | Which of an app's fused steps that was |
//! | [`commit_time`] | When an app wrote a record |

mod assembly;
mod commit_time;
mod fused;
mod graph;
mod search;
#[cfg(test)]
mod tests;

use leat_runtime::record_line::RecordLine;
use serde::Serialize;

use self::graph::Graph;
use self::search::Search;
use super::filter::RecordFilter;
use crate::client::connection::Connection;
use crate::failure::Failure;

pub struct Query {
    pub records: RecordFilter,
    /// Only records with this timestamp or a later one are looked at.
    pub since: Option<i64>,
    /// How many records are followed.
    pub limit: usize,
    /// How much of each value is kept.
    pub most_value_bytes: usize,
}

impl Query {
    /// The usual one.
    pub const LIMIT: usize = 20;
}

/// How far one of the two passes over the topics has come, in offsets.
#[derive(Clone, Debug, Serialize)]
pub struct Progress {
    /// The first pass finds the records, and the second follows them.
    pub is_following: bool,
    pub topic: String,
    pub done: u64,
    pub total: u64,
}

#[derive(Debug, Serialize)]
pub struct Traces {
    pub traces: Vec<Node>,
    /// More records match than the limit.
    pub has_more: bool,
    /// Why the search may have missed some.
    pub notes: Vec<String>,
}

/// A record in a topic, and what each reader of that topic has done with it.
#[derive(Debug, Serialize)]
pub struct Node {
    pub id: String,
    /// The sources that write its topic, if no app in the trace has written it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    pub record: RecordLine,
    /// When the transaction that wrote it was committed, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written_at: Option<i64>,
    pub steps: Vec<Step>,
}

#[derive(Debug, Serialize)]
pub struct Step {
    /// The fused steps that have passed the record on to this one, in the same process.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub passed: Vec<String>,
    pub app: String,
    pub group: String,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The outcome in words, which follow the app's name.
    pub text: String,
    /// What the record became or, for a dead letter, its replay.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<Node>,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum Outcome {
    /// It wrote the next records. With `or`, other apps write the same topic from the same record, and any may have.
    Passed {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        or: Vec<String>,
    },
    Filtered,
    Written,
    /// By a sink whose functions may have dropped it.
    Taken,
    /// By an app with state, which has written nothing with its id.
    InState,
    Waiting {
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// The app began after it, or was moved past it.
    NotRead,
    /// The app has read it, and Kafka no longer has, or never had, what would tell more.
    Unknown {
        reason: String,
    },
    DeadLetter {
        /// As `leat dlq list` gives it. A letter that is purged has neither this nor a reason.
        #[serde(skip_serializing_if = "Option::is_none")]
        letter: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        failed_at: Option<i64>,
        state: LetterState,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum LetterState {
    Waiting,
    Replayed,
    Discarded,
}

/// `report` gives false to call the search off.
pub fn trace(
    connection: &Connection,
    stream: &str,
    query: &Query,
    report: &mut dyn FnMut(&Progress) -> bool,
) -> Result<Traces, Failure> {
    let cluster = super::connect(connection)?;
    // The offsets come first. Whatever an app has written for a record before its offset is then there to be found.
    let graph = Graph::read(&cluster, stream)?;
    let (found, has_more, notes) = Search::run(&cluster, &graph, query, report)?;
    let viewer = connection.viewer();
    let line = |at: &_, record: &_| {
        RecordLine::decoded(Some(&viewer), record, |record| RecordLine::cut(at, record, query.most_value_bytes))
    };
    let traces = assembly::assemble(&graph, &found, &line);
    Ok(Traces { traces, has_more, notes: graph.notes.into_iter().chain(notes).collect() })
}

impl Outcome {
    fn text(&self, next: usize) -> String {
        match self {
            Self::Passed { or } if !or.is_empty() => {
                format!("or {} passed it on; they write one topic", or.join(" or "))
            }
            Self::Passed { .. } if next > 1 => format!("made {next} records of it"),
            Self::Passed { .. } => "passed it on".to_owned(),
            Self::Filtered => "filtered it out".to_owned(),
            Self::Written => "has written it".to_owned(),
            Self::Taken => "has written it, unless one of its functions filtered it out".to_owned(),
            Self::InState => "has taken it into its state, or left it out; no result so far has its id".to_owned(),
            Self::Waiting { reason: None } => "has yet to take it: it is waiting".to_owned(),
            Self::Waiting { reason: Some(reason) } => format!("has yet to take it: it is waiting ({reason})"),
            Self::NotRead => "has not read it: the app began after it, or was moved past it".to_owned(),
            Self::Unknown { reason } => format!("has read it, and {reason}"),
            Self::DeadLetter { reason, state, .. } => {
                let state = match state {
                    LetterState::Waiting => "is waiting",
                    LetterState::Replayed => "was replayed",
                    LetterState::Discarded => "was discarded",
                };
                let reason = reason.as_ref().map_or(" and then purged".to_owned(), |reason| format!(": {reason}"));
                format!("made it a dead letter, which {state}{reason}")
            }
        }
    }
}
