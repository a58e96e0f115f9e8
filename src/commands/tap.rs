use leat_kafka::tools::filter::RecordFilter;
use leat_kafka::tools::tap::{Beginning, Tap};
use leat_runtime::record_line::RecordLine;

use crate::error::Error;
use crate::record_flags::RecordFlags;
use crate::{moment, output, passed_on};

#[derive(clap::Args)]
#[command(after_help = passed_on::FOR_KAFKA)]
pub struct Arguments {
    /// Such as orders.filter, for what the app `filter` of the stream `orders` writes
    topic: String,
    /// Start with the oldest record, and not with the next new one
    #[arg(long)]
    from_beginning: bool,
    /// Start with the records of then: an instant such as 2025-06-01T12:00:00Z, or how long ago, such as 90m
    #[arg(long, value_parser = moment::parse, value_name = "TIME")]
    since: Option<i64>,
    /// Stop at the topic's present end. Without --since, this shows all that it holds
    #[arg(long)]
    to_end: bool,
    #[command(flatten)]
    records: RecordFlags,
    /// Stop after showing this many records
    #[arg(long)]
    limit: Option<usize>,
    /// Show the bytes of records that have a schema, and do not decode them
    #[arg(long)]
    raw: bool,
}

impl Arguments {
    pub fn run(self, options: leat_topology::Arguments) -> Result<(), Error> {
        let topic = self.topic.strip_prefix(':').unwrap_or(&self.topic);
        leat_core::topic::validate(topic).map_err(Error::Usage)?;
        let back = Beginning::Back(if self.from_beginning || self.to_end { i64::MAX } else { 0 });
        let (connection, filter) = (passed_on::connection(&options)?, RecordFilter::from(self.records));
        let tap = Tap::open(&connection, topic, self.since.map_or(back, Beginning::Since))?;
        let (viewer, mut matcher) = ((!self.raw).then(|| connection.viewer()), filter.matcher(&connection));
        tap.silence.iter().for_each(|reason| eprintln!("warning: {reason}"));
        eprintln!("ready: showing {topic}");
        let (limit, mut count, mut has_warned) = (self.limit.unwrap_or(usize::MAX), 0, false);
        let show = |position, record: leat_core::Record| {
            if self.since.is_none_or(|since| record.timestamp >= Some(since)) && matcher.matches(&record) {
                count += 1;
                output::line(RecordLine::decoded(viewer.as_ref(), &record, |record| {
                    RecordLine::at(&position, record)
                }))?;
            } else if let Some(problem) = (!has_warned).then(|| matcher.first_problem()).flatten() {
                eprintln!("warning: records that cannot be judged are left out, such as {position}: {problem}");
                has_warned = true;
            }
            Ok(count < limit)
        };
        match self.to_end {
            _ if limit == 0 => Ok(()),
            true => Ok(tap.read_to_end(show)?),
            false => Ok(tap.follow(show)?),
        }
    }
}
