use leat_kafka::tools::offsets::{self, Moved, PartitionStatus, Standing, Target};
use leat_kafka::tools::skip::{self, Choice};
use leat_kafka::tools::source_positions;
use serde_json::json;

use crate::error::Error;
use crate::{moment, output, passed_on};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print an app's offset and lag in each partition, or a source's position; or those of all a stream's apps
    #[command(after_help = passed_on::FOR_KAFKA)]
    Show {
        /// A stream, or an app's group: STREAM.LABEL
        #[arg(value_name = "STREAM|GROUP")]
        name: String,
        /// Print a JSON object for each partition
        #[arg(long)]
        json: bool,
    },
    /// Move a stopped app. Offsets that it stores in a database follow, and its state is discarded unless it stays. A
    /// source starts over with --to-earliest, or takes only what is new with --to-latest
    #[command(after_help = passed_on::FOR_KAFKA)]
    Reset {
        /// The app's group: STREAM.LABEL
        group: String,
        #[command(flatten)]
        to: To,
        /// Move it in this topic alone, which it need not have read yet, and keep its state
        #[arg(long)]
        topic: Option<String>,
        /// Print the moves, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Make a dead letter of the record that an app is trying again and again, so that it goes on with the next
    #[command(after_help = passed_on::FOR_KAFKA)]
    Skip {
        /// The app's group: STREAM.LABEL
        group: String,
        /// The record's topic, if records of several hold the app up
        #[arg(long)]
        topic: Option<String>,
        /// The record's partition, likewise
        #[arg(long)]
        partition: Option<i32>,
        /// Skip this record, though the app has not said that it is waiting with it
        #[arg(long, requires = "partition")]
        offset: Option<i64>,
        /// Print which record it is, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Let an edit of the stream go on without the records that a stopped app has not read, or without its state
    #[command(after_help = passed_on::FOR_KAFKA)]
    Discard {
        /// The app's group: STREAM.LABEL
        group: String,
    },
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct To {
    /// Process again from an instant such as 2025-06-01T12:00:00Z, or from so long ago, such as 90m
    #[arg(long, value_parser = moment::parse, value_name = "TIME")]
    to_time: Option<i64>,
    /// Process again all that the topic holds
    #[arg(long)]
    to_earliest: bool,
    /// Skip all that is waiting
    #[arg(long)]
    to_latest: bool,
    /// Go to the offsets stored in a sink's database. After a restore, that writes again what it lost
    #[arg(long)]
    to_stored: bool,
    /// Accept a gap: stay where the group is, or go on with the first record that retention has left
    #[arg(long)]
    to_current: bool,
}

impl To {
    fn target(&self) -> Target {
        match self {
            Self { to_time: Some(ms), .. } => Target::Time(*ms),
            Self { to_earliest: true, .. } => Target::Earliest,
            Self { to_latest: true, .. } => Target::Latest,
            Self { to_stored: true, .. } => Target::Stored,
            _ => Target::Current,
        }
    }
}

impl Command {
    pub fn run(self, options: leat_topology::Arguments) -> Result<(), Error> {
        let connection = passed_on::connection(&options)?;
        match self {
            Self::Show { name, json } => {
                for (index, standing) in offsets::show(&connection, &name)?.into_iter().enumerate() {
                    if !json && (standing.group != name || index > 0) {
                        output::line(format!("{}{}", if index > 0 { "\n" } else { "" }, standing.group))?;
                    }
                    show(standing, json)?;
                }
            }
            Self::Reset { group, to, topic: None, dry_run }
                if let Some(positions) = source_positions::reset(&connection, &group, to.target(), dry_run)? =>
            {
                output::table(["KEY", "WAS"], positions.into_iter().map(<[_; 2]>::from))?;
                let what =
                    if to.to_latest { "only what comes after its next start" } else { "all of its origin again" };
                eprintln!("{group} {} read {what}", if dry_run { "would" } else { "will" });
            }
            Self::Skip { group, topic, partition, offset, dry_run } => {
                output::line(match skip::skip(&connection, &group, &Choice { topic, partition, offset }, dry_run)? {
                    (record, _) if dry_run => format!("{record} would be skipped"),
                    (record, true) => format!("{group} has gone past {record}; `leat dlq list {group}` shows it"),
                    (record, false) => format!("{record} will be a dead letter when {group} next starts or tries it"),
                })?;
            }
            Self::Discard { group } => {
                let topics = offsets::discard(&connection, &group)?.join(", ");
                eprintln!("the stream can now go on without what {group} has not read of {topics}");
            }
            Self::Reset { group, to, topic, dry_run } => {
                let target = to.target();
                let Moved { partitions, warnings } =
                    offsets::reset(&connection, &group, (target, topic.as_deref()), dry_run)?;
                let rows = partitions.into_iter().map(|(row, new)| {
                    let new = if target == Target::Stored { "as stored".to_owned() } else { new.to_string() };
                    [row.topic.clone(), row.partition.to_string(), offset(&row), new]
                });
                output::table(["TOPIC", "PARTITION", "WAS", if dry_run { "WOULD BE" } else { "NOW" }], rows)?;
                warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
            }
        }
        Ok(())
    }
}

fn show(Standing { group, partitions, positions }: Standing, is_json: bool) -> Result<(), String> {
    match (positions, is_json) {
        (Some(positions), true) => positions.into_iter().try_for_each(|(key, position)| {
            output::line(format!(r#"{{"group":{},"key":{},"position":{position}}}"#, json!(group), json!(key)))
        }),
        (Some(positions), false) => output::table(["KEY", "POSITION"], positions.into_iter().map(<[_; 2]>::from)),
        (None, true) => partitions.iter().try_for_each(|status| {
            let mut line = json!(status);
            line["group"] = json!(group);
            output::line(line)
        }),
        (None, false) => {
            let row = |it: &PartitionStatus| {
                [it.topic.clone(), it.partition.to_string(), offset(it), it.end.to_string(), it.lag.to_string()]
            };
            output::table(["TOPIC", "PARTITION", "OFFSET", "END", "LAG"], partitions.iter().map(row))
        }
    }
}

fn offset(status: &PartitionStatus) -> String {
    status.offset.map_or("-".to_owned(), |offset| offset.to_string())
}
