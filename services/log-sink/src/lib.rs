//! The `log` app: one line per record on standard output.

use std::fmt::Write as _;
use std::io::{self, Write as _};

use leat_sdk::{
    App, AppSpec, Batch, Entry, Expression, Image, Kind, OptionError, OptionSpec, Options, Rejection, Role, Sink,
    SinkError, Written, async_trait, tokio,
};

const EXPRESSION: OptionSpec = OptionSpec::new("expression", Kind::Expression, "What to print.").default("payload");
const NAME: OptionSpec = OptionSpec::new("name", Kind::Text, "The name before each value.").default("log-sink");
const LEVEL: OptionSpec = OptionSpec::new(
    "level",
    Kind::Choice(&["FATAL", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"]),
    "The level that each line shows. Lines are printed at every level.",
)
.default("INFO");

pub static APPS: &[&AppSpec] = &[&SPEC];

pub static SPEC: AppSpec = AppSpec {
    prefixes: &["log.consumer.", "log."],
    options: &[EXPRESSION, NAME, LEVEL],
    image: Image::Own("leat-log-sink"),
    takes_truncations: true,
    ..AppSpec::new("log", Role::Sink, "Prints a line for each record on standard output.", |options| {
        Ok(App::sink(LogSink::new(options)?))
    })
};

struct LogSink {
    expression: Expression,
    /// What stands between the time and the value.
    heading: String,
}

impl LogSink {
    fn new(options: &Options) -> Result<Self, OptionError> {
        let (level, name): (String, String) = (options.require(&LEVEL)?, options.require(&NAME)?);
        Ok(Self { expression: options.require(&EXPRESSION)?, heading: format!("{level:>5} {name} : ") })
    }

    fn append_lines(&self, entry: &Entry, time: &str, lines: &mut String) -> Result<(), Rejection> {
        for message in entry.to_write() {
            lines.extend([time, " ", &self.heading]);
            match self.expression.evaluate(message) {
                Ok(value) => append_escaped(&value.to_text(), lines),
                Err(_) if message.is_tombstone() => lines.push_str("null"),
                Err(error) => return Err(error.into()),
            }
            lines.push('\n');
        }
        Ok(())
    }
}

/// Escapes control characters, so that a record can neither forge a line nor steer a terminal.
fn append_escaped(text: &str, line: &mut String) {
    let mut written = 0;
    for (at, control) in text.match_indices(|c: char| c.is_control() && c != '\t') {
        let _ = write!(line, "{}{}", &text[written..at], control.escape_default());
        written = at + control.len();
    }
    line.push_str(&text[written..]);
}

#[async_trait]
impl Sink for LogSink {
    async fn write(&mut self, batch: &Batch) -> Result<Written, SinkError> {
        let time = format!("{:.3}", jiff::Timestamp::now());
        let (mut lines, mut written) = (String::new(), Written::default());
        for (index, entry) in batch.entries.iter().enumerate() {
            let before = lines.len();
            if let Err(rejection) = self.append_lines(entry, &time, &mut lines) {
                lines.truncate(before);
                written.rejected.push((index, rejection));
            }
        }
        // A full pipe blocks, which must not stall the health endpoints.
        let printed = tokio::task::spawn_blocking(move || io::stdout().write_all(lines.as_bytes())).await;
        match printed.unwrap_or_else(|error| Err(error.into())) {
            Ok(()) => Ok(written),
            Err(error) => Err(SinkError::Stop(format!("cannot write to standard output: {error}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use leat_sdk::{Message, Record};

    use super::*;

    fn lines(options: &[(&str, &str)], record: Record) -> Result<String, Rejection> {
        let mut lines = String::new();
        let sink = LogSink::new(&options.iter().copied().collect()).unwrap();
        sink.append_lines(&Message::from(record).into(), "now", &mut lines).map(|()| lines)
    }

    #[test]
    fn a_record_is_one_line_whatever_it_holds() {
        assert_eq!(
            lines(&[], Record::of("a\r\n\u{1b}[2Jé\tb")).unwrap(),
            "now  INFO log-sink : a\\r\\n\\u{1b}[2Jé\tb\n"
        );
    }

    #[test]
    fn a_failing_expression_rejects_a_record_but_not_a_tombstone() {
        let options = [("expression", "payload.a.b"), ("name", "n"), ("level", "warn")];
        assert!(lines(&options, Record::of("text")).is_err());
        assert_eq!(lines(&options, Record::default()).unwrap(), "now  WARN n : null\n");
    }
}
