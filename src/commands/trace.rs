use std::process::ExitCode;

use leat_kafka::tools::filter::RecordFilter;
use leat_kafka::tools::trace::{self, LetterState, Node, Outcome, Query, Step, Traces};

use crate::error::Error;
use crate::progress::Progress;
use crate::record_flags::RecordFlags;
use crate::{moment, output, passed_on};

/// Of each value, without --json.
const SHOWN_BYTES: usize = 400;

#[derive(clap::Args)]
#[command(after_help = format!("It exits with 1 if no record is found.\n\n{}", passed_on::FOR_KAFKA))]
pub struct Arguments {
    /// The stream's name
    stream: String,
    #[command(flatten)]
    records: RecordFlags,
    /// Search only from then: an instant such as 2025-06-01T12:00:00Z, or how long ago, such as 90m
    #[arg(long, value_parser = moment::parse, value_name = "TIME")]
    since: Option<i64>,
    /// Follow at most this many records
    #[arg(long, default_value_t = Query::LIMIT, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    limit: usize,
    /// Print a JSON object for each record, with whole values and headers
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn run(self, options: leat_topology::Arguments) -> Result<(), Error> {
        let Self { stream, records, since, limit, json } = self;
        let (records, most_value_bytes) = (RecordFilter::from(records), if json { usize::MAX } else { SHOWN_BYTES });
        if records.is_empty() {
            return Err(Error::Usage("say which record to follow, with --id, --key or --where".to_owned()));
        }
        let (connection, mut bar) = (passed_on::connection(&options)?, Progress::new());
        let query = Query { records, since, limit, most_value_bytes };
        let Traces { traces, has_more, notes } = trace::trace(&connection, stream.trim(), &query, &mut |progress| {
            let verb = if progress.is_following { "following it in" } else { "searching" };
            bar.set(&format!("{verb} {}", progress.topic), progress.done, progress.total);
            true
        })?;
        drop(bar);
        for (index, node) in traces.iter().enumerate() {
            match json {
                true => output::line(serde_json::to_string(node).map_err(|error| error.to_string())?)?,
                false => output::write(format!("{}{}", if index > 0 { "\n" } else { "" }, tree(node)).as_bytes())?,
            }
        }
        notes.iter().for_each(|note| eprintln!("warning: {note}"));
        if has_more {
            eprintln!("more records match than these {limit}; raise --limit, or narrow the search");
        } else if traces.is_empty() {
            let when = if since.is_some() { "since then" } else { "that Kafka still has" };
            eprintln!("no record of {stream} {when} matches");
            return Err(Error::Exit(ExitCode::FAILURE));
        }
        Ok(())
    }
}

fn tree(root: &Node) -> String {
    let sources = root.sources.join(" or ");
    let from = if sources.is_empty() { String::new() } else { format!(", from {sources}") };
    let mut lines = vec![format!("record {}{from}{}", root.id, at(root.record.timestamp()))];
    add_record(root, &root.id, "  ", &mut lines);
    // Records and reasons are other people's text, and must not steer the terminal.
    lines.iter().map(|line| line.replace(char::is_control, " ") + "\n").collect()
}

/// A line of apps stays in one column. Only where a record has several readers or parts are those set in.
fn add_record(node: &Node, former_id: &str, indent: &str, lines: &mut Vec<String>) {
    let id = if node.id == former_id { String::new() } else { format!("id {} ", node.id) };
    lines.push(format!("{indent}  {} {id}{}", node.record.place(), node.record.summary()));
    if node.steps.is_empty() {
        lines.push(format!("{indent}no app reads that topic"));
    }
    for Step { passed, app, group, outcome, text, next } in &node.steps {
        let (mark, inner) = if node.steps.len() > 1 { ("- ", format!("{indent}  ")) } else { ("", indent.to_owned()) };
        let time = match outcome {
            Outcome::DeadLetter { failed_at, .. } => *failed_at,
            _ => next.first().and_then(|first| first.written_at),
        };
        let passes = passed.iter().map(|step| format!("{step} passed it on"));
        for (number, line) in passes.chain([format!("{app}{} {text}", at(time))]).enumerate() {
            lines.push(if number == 0 { format!("{indent}{mark}{line}") } else { format!("{inner}{line}") });
        }
        if let Outcome::DeadLetter { letter: Some(letter), state: LetterState::Waiting, .. } = outcome {
            lines.push(format!("{inner}  to replay it: leat dlq replay {group} --letters={letter}"));
        }
        for (number, part) in (1..).zip(next) {
            let is_one_of_several = next.len() > 1;
            lines.extend(is_one_of_several.then(|| format!("{inner}  part {number} of {}:", next.len())));
            add_record(part, &node.id, &format!("{inner}{}", if is_one_of_several { "    " } else { "" }), lines);
        }
    }
}

fn at(ms: Option<i64>) -> String {
    let time = ms.and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
    time.map(|time| format!(" at {time:.3}")).unwrap_or_default()
}
