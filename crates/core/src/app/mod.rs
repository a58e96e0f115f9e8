//! What an app is: a declaration, and a source, processor or sink that is built from its options.
//!
//! An app holds only its own logic. Polling, committing, retrying, dead letters and counting belong to the runners.

mod batch;
mod overwrites;
mod positioned;
mod processor;
mod sink;
mod source;
mod stateful;
mod store;
mod stored_letter;

use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

pub use overwrites::{FallbackKey, Overwrites, Unchanged};
pub use positioned::{PositionedSource, Positions, SourceBatch, SourceError, SourceReader, Start};
pub use processor::{Context, Notes, Processor, StatefulContext};
pub use sink::{
    Batch, Claim, Destination, Entry, Messages, OffsetOverwrite, Partition, Sink, SinkError, Span, StoredOffset,
    Unfinished, Written,
};
pub use source::{DeliveryOutcome, Outlet, Source, Submission};
pub use stateful::{
    CaughtUp, InputKind, MAX_KEY_BYTES, OtherInput, Queries, Query, Row, Stateful, changelog_topic, repartition_topic,
};
pub use store::{Change, Checkpoint, SharedView, State, Storage, Store, StoreError, View};
pub use stored_letter::StoredLetter;

use serde::{Deserialize, Serialize};

use crate::options::{OptionError, OptionSpec, Options};

/// All that is known of an app before it runs. Help, validation, the docs, the chart and the server all go by this.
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
    /// The option which, with the value `table`, makes it read its main input as a table.
    pub input_kind: Option<&'static str>,
    /// It only chooses among records, and changes no payload. A record that it reads in a format keeps its bytes, so
    /// a plan gives the next app that format too.
    pub passes_records_on: bool,
    /// Whether `build` gives [`App::Stateful`]. It must then take `--state-dir`, which the server and the chart set.
    pub is_stateful: bool,
    /// Set if it can send its records through a repartition topic. The chart then scales it on that topic's lag too.
    pub repartition: Option<Repartition>,
    /// Whether `build` gives [`App::Positioned`]. Such a source has a group and dead letters.
    pub has_position: bool,
    /// It is a sink that can take the record which says that a table was [truncated](crate::change::is_truncation). In
    /// any other sink that is a dead letter.
    pub takes_truncations: bool,
    /// The option that names a folder which it reads or writes. The chart asks for a volume there.
    pub folder: Option<&'static str>,
    /// The chart then gives it a volume at `/tmp`, as its root file system is read-only.
    pub uses_temporary_files: bool,
    /// What it makes outside Kafka that the user has to remove. The server says so when its stream is destroyed.
    pub leaves_behind: Option<&'static str>,
    /// Set if it takes requests. `leat run` and the server then give each instance a port, and the chart a Service.
    pub listener: Option<Listener>,
    pub image: Image,
    /// Validates the options and builds the app. It does no I/O, so checking a stream needs no server.
    pub build: fn(&Options) -> Result<App, OptionError>,
    /// Set by the `leat` command, for an app that another program has described.
    pub program: Option<&'static dyn Program>,
}

/// Under which options an app has a repartition topic.
#[derive(Clone, Copy, Serialize)]
pub struct Repartition {
    /// Only if this one is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub with: Option<&'static str>,
    /// Not if this one is given, or true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unless: Option<&'static str>,
}

/// A program with apps of its own, which builds them in place of [`AppSpec::build`].
pub trait Program: Sync {
    fn path(&self) -> &Path;

    fn build(&self, app: &str, options: &Options) -> Result<App, OptionError>;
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
            input_kind: None,
            passes_records_on: false,
            is_stateful: false,
            repartition: None,
            has_position: false,
            takes_truncations: false,
            folder: None,
            uses_temporary_files: false,
            leaves_behind: None,
            listener: None,
            image: Image::Leat,
            build,
            program: None,
        }
    }

    pub fn app(&self, options: &Options) -> Result<App, OptionError> {
        self.program.map_or_else(|| (self.build)(options), |program| program.build(self.name, options))
    }

    /// The words that start the app in its image. The first is the image's name.
    pub fn command(&self) -> Vec<&'static str> {
        match self.image {
            Image::Leat => vec!["leat", "app", "run", self.name],
            Image::Own(program) => vec![program],
            Image::Shared(program) => vec![program, self.name],
        }
    }

    /// The option that gives the port on which it takes requests.
    pub fn port(&self) -> Option<&'static OptionSpec> {
        self.listener.map(|listener| listener.port)
    }

    /// The topics that the app reads as tables, under the options that are `given`.
    pub fn table_topics<'a>(&self, given: impl Fn(&str) -> Option<&'a str>) -> Vec<&'a str> {
        let has_table_input =
            self.input_kind.and_then(&given).is_some_and(|kind| kind.trim().eq_ignore_ascii_case("table"));
        let options = self.tables.iter().copied().chain(has_table_input.then_some("input"));
        options.filter_map(given).flat_map(|topics| topics.split(',')).map(str::trim).collect()
    }
}

/// The port on which an app takes requests.
#[derive(Clone, Copy)]
pub struct Listener {
    pub port: &'static OptionSpec,
    /// The option that limits the size of a request's record. The topics of a plan are created with room for that.
    pub max_body: Option<&'static OptionSpec>,
    /// Set if an instance can pass its listening socket to its replacement, so that an update refuses no request. It
    /// is the option that names the folder in which the two find each other.
    pub handover_dir: Option<&'static OptionSpec>,
}

/// The container image that runs an app. Each is named as the one program in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Image {
    /// The `leat` command, which has every app.
    Leat,
    /// A program that is only this app.
    Own(&'static str),
    /// A program of several apps, whose first argument names one.
    Shared(&'static str),
}

/// Where an app can stand in a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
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

/// Gives each task a clone of `processor`.
pub fn clones_of(processor: impl Processor + Clone + Sync + 'static) -> NewProcessor {
    Arc::new(move || Box::new(processor.clone()))
}

pub enum App {
    Source(Box<dyn Source>),
    Positioned(Box<dyn PositionedSource>),
    Processor(NewProcessor),
    Stateful(Box<Stateful>),
    Sink(Box<dyn Sink>),
}

impl App {
    /// An app whose tasks each get a clone of `processor`.
    pub fn processor(processor: impl Processor + Clone + Sync + 'static) -> Self {
        Self::Processor(clones_of(processor))
    }

    pub fn source(source: impl Source + 'static) -> Self {
        Self::Source(Box::new(source))
    }

    pub fn positioned(source: impl PositionedSource + 'static) -> Self {
        Self::Positioned(Box::new(source))
    }

    pub fn sink(sink: impl Sink + 'static) -> Self {
        Self::Sink(Box::new(sink))
    }
}

/// What a runner tells a source or sink when it opens it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct OpenContext {
    /// The value of the `app` label on metrics.
    pub label: String,
    /// The address that listeners bind.
    pub host: IpAddr,
    /// Whether a sink will be asked to [claim](Sink::claim) partitions and to store offsets with its writes.
    /// It is not without a broker, or under `--guarantee=at-least-once`.
    pub stores_offsets: bool,
}
