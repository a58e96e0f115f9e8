//! The parts of the benchmark, each of which can run alone.

mod cdc;
mod full_load;
mod idle;
mod ingest;
mod latency;
mod parquet;
mod readers;
mod scaling;
mod state;

use crate::chart::Bar;
use crate::programs::Job;
use crate::servers::Bench;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Section {
    /// HTTP requests into a topic, against Spring, Bento and bare axum
    Ingest,
    /// Against Spring, Kafka Streams, Bento and a bare copy loop
    Filter,
    /// The same
    Transform,
    /// transform --set and a script, against transform --expression
    Reshape,
    /// The log sink, into a file, against a bare copy loop
    Log,
    /// Rows into PostgreSQL, against Spring, Bento, Kafka Connect and psql's COPY
    Rows,
    /// The same when the table refuses every other row
    Refused,
    /// Avro into rows, against JSON into rows
    Avro,
    /// Changes of a table into a topic, against Debezium
    Cdc,
    /// A topic of 100 partitions into Parquet on MinIO
    Parquet,
    /// A sum by key and minute, against Kafka Streams
    Window,
    /// A sliding sum of one key, against Kafka Streams
    Sliding,
    /// Exactly-once against at-least-once
    Guarantee,
    /// From a POST to its row at a steady rate, and the broker's CPU for that, against Bento
    Latency,
    /// The same pipelines at full load, against Spring and Bento
    Pipeline,
    /// Start to ready, and CPU and memory with nothing to do
    Idle,
    /// --concurrency=2 against 1
    Concurrency,
    /// Ten times the records, partitions and record size
    Scaling,
    /// A sum over many keys, and the time to restore it
    State,
}

impl Section {
    /// Prints its tables, and returns its part of the chart.
    pub fn run(self, bench: &Bench) -> Vec<Bar> {
        match self {
            Self::Ingest => return ingest::run(bench),
            Self::Filter => return readers::side_by_side(bench, Job::Filter),
            Self::Transform => return readers::side_by_side(bench, Job::Transform),
            Self::Log => return readers::side_by_side(bench, Job::Log),
            Self::Rows => return readers::side_by_side(bench, Job::Rows),
            Self::Window => return readers::side_by_side(bench, Job::SumByMinute),
            Self::Reshape => readers::by_job(bench, [Job::Transform, Job::Set, Job::SetAndRemove, Job::Script]),
            Self::Refused => readers::refused(bench),
            Self::Sliding => readers::sliding(bench),
            Self::Pipeline => full_load::run(bench),
            Self::Avro => readers::by_format(bench),
            Self::Cdc => cdc::run(bench),
            Self::Parquet => parquet::run(bench),
            Self::Guarantee => {
                for job in [Job::Filter, Job::Rows] {
                    readers::by_option(bench, job, ["--guarantee=exactly-once", "--guarantee=at-least-once"]);
                }
            }
            Self::Latency => latency::run(bench),
            Self::Idle => idle::run(bench),
            Self::Concurrency => readers::by_option(bench, Job::Transform, ["--concurrency=2", "--concurrency=1"]),
            Self::Scaling => scaling::run(bench),
            Self::State => state::run(bench),
        }
        Vec::new()
    }
}
