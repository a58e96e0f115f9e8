//! What an app is: a declaration, and a source, processor or sink that is built from its options.
//!
//! An app holds only its own logic. Polling, committing, retrying, dead letters and counting belong to the runners.

mod batch;
mod overwrites;
mod processor;
mod sink;
mod source;
mod stateful;
mod store;

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

pub use overwrites::{FallbackKey, Overwrites, Unchanged};
pub use processor::{Context, Notes, Processor, StatefulContext};
pub use sink::{
    Batch, Claim, Destination, Entry, Messages, Overwrite, Partition, Sink, SinkError, Span, StoredOffset, Unfinished,
    Written,
};
pub use source::{DeliveryOutcome, Outlet, Source, Submission};
pub use stateful::{
    CaughtUp, InputKind, MAX_KEY_BYTES, OtherInput, Queries, Query, Row, Stateful, changelog_topic, repartition_topic,
};
pub use store::{Change, Checkpoint, SharedView, State, Storage, Store, StoreError, View};

use crate::options::{OptionError, OptionSpec, Options};

/// All that is known of an app before it runs. Help, validation and the docs are made from this.
pub struct AppSpec {
    pub name: &'static str,
    pub role: Role,
    /// One sentence.
    pub summary: &'static str,
    /// What Data Flow's generations put before an option's name, such as `jdbc.` and `jdbc.consumer.`.
    pub prefixes: &'static [&'static str],
    pub options: &'static [OptionSpec],
    /// Data Flow options that only mean something to a JVM. Each gets a warning. A trailing `*` matches any ending.
    pub ignored: &'static [&'static str],
    /// Data Flow options that Leat cannot honour, each with what to do instead. A trailing `*` matches any ending.
    pub refused: &'static [(&'static str, &'static str)],
    /// Values that `leat run` supplies when the first of these options is not given.
    pub trial_defaults: &'static [(&'static str, &'static str)],
    /// The options that name a topic which it reads beside its input. A plan knows them without building the app.
    pub also_reads: &'static [&'static str],
    /// The options that name a topic which it writes beside its output.
    pub also_writes: &'static [&'static str],
    /// The options that name a topic which it reads as a table. If Leat creates that topic, it is compacted.
    pub tables: &'static [&'static str],
    /// The options that give it windows, for which records must come in the order of their times.
    pub windows: &'static [&'static str],
    /// Validates the options and builds the app. It does no I/O, so checking a stream needs no server.
    pub build: fn(&Options) -> Result<App, OptionError>,
}

impl AppSpec {
    /// An app with no options. Others fill in the rest with `..AppSpec::new(…)`.
    pub const fn new(
        name: &'static str,
        role: Role,
        summary: &'static str,
        build: fn(&Options) -> Result<App, OptionError>,
    ) -> Self {
        Self {
            name,
            role,
            summary,
            prefixes: &[],
            options: &[],
            ignored: &[],
            refused: &[],
            trial_defaults: &[],
            also_reads: &[],
            also_writes: &[],
            tables: &[],
            windows: &[],
            build,
        }
    }

    /// The topics that the app reads as tables, under the options that are `given`.
    pub fn table_topics<'a>(&self, given: impl Fn(&str) -> Option<&'a str>) -> Vec<&'a str> {
        let has_table_input = given("input-as").is_some_and(|kind| kind.trim().eq_ignore_ascii_case("table"));
        let options = self.tables.iter().copied().chain(has_table_input.then_some("input"));
        options.filter_map(given).flat_map(|topics| topics.split(',')).map(str::trim).collect()
    }
}

/// Where an app can stand in a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Source,
    Processor,
    Sink,
    ProcessorOrSink,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Source => "source",
            Self::Processor => "processor",
            Self::Sink => "sink",
            Self::ProcessorOrSink => "processor or sink",
        })
    }
}

/// Makes the processor of one task.
pub type NewProcessor = Arc<dyn Fn() -> Box<dyn Processor> + Send + Sync>;

pub enum App {
    Source(Box<dyn Source>),
    Processor(NewProcessor),
    Stateful(Box<Stateful>),
    Sink(Box<dyn Sink>),
}

impl App {
    /// An app whose tasks each get a clone of `processor`.
    pub fn processor(processor: impl Processor + Clone + Sync + 'static) -> Self {
        Self::Processor(Arc::new(move || Box::new(processor.clone())))
    }
}

/// What a runner tells a source or sink when it opens it.
#[derive(Clone, Debug)]
pub struct OpenContext {
    /// The value of the `app` label on metrics.
    pub label: String,
    /// The address that listeners bind.
    pub host: IpAddr,
    /// Whether a sink will be asked to [claim](Sink::claim) partitions and to store offsets with its writes.
    /// It is not without a broker, or under `--guarantee=at-least-once`.
    pub stores_offsets: bool,
}
