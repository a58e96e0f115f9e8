//! The log, on standard error. Standard output belongs to the `log` sink and to commands' results.

use std::fmt;

use leat_core::options::Options;
use leat_core::secret::conceal_in_message;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

use crate::options::common::{LOG_FORMAT, LOG_LEVEL};

#[derive(Clone, Debug, Default)]
pub struct LogSettings {
    pub is_json: bool,
    pub level: String,
}

impl LogSettings {
    /// For options that have been checked already.
    pub fn of(options: &Options) -> Self {
        let read = |option| options.get::<String>(option).ok().flatten().unwrap_or_default();
        Self { is_json: read(&LOG_FORMAT) == "json", level: read(&LOG_LEVEL) }
    }
}

/// Lines that name no `app` of their own get `label`.
pub fn init(settings: &LogSettings, label: &str) {
    let level = settings.level.parse().unwrap_or(Level::INFO);
    // Libraries log statements and their parameters at lower levels, and those may be secret.
    let filter = Targets::new().with_target("leat", level).with_default(level.min(Level::WARN));
    // Kafka's failures are reported where they have an effect.
    let filter = filter.with_target("rdkafka", LevelFilter::OFF);
    let format = Line { is_json: settings.is_json, label: label.to_owned() };
    let layer = tracing_subscriber::fmt::layer().event_format(format).with_writer(std::io::stderr);
    let _ = tracing_subscriber::registry().with(layer).with(filter).try_init();
}

struct Line {
    is_json: bool,
    label: String,
}

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let Fields(mut fields) = Fields::of(event);
        let (time, level) = (format!("{:.3}", jiff::Timestamp::now()), event.metadata().level().as_str());
        fields.entry("app").or_insert_with(|| self.label.as_str().into());
        if self.is_json {
            fields.extend([("time".to_owned(), time.into()), ("level".to_owned(), level.into())]);
            return writeln!(writer, "{}", Value::Object(fields));
        }
        let mut take = |name| fields.remove(name).as_ref().and_then(Value::as_str).map(on_one_line).unwrap_or_default();
        write!(writer, "{time} {level:>5} {}: {}", take("app"), take("message"))?;
        fields.iter().try_for_each(|(name, value)| write!(writer, " {name}={value}"))?;
        writer.write_char('\n')
    }
}

/// Messages quote records, which must not be able to forge a line.
fn on_one_line(text: &str) -> String {
    text.chars().flat_map(|c| if c.is_control() { c.escape_default().collect() } else { vec![c] }).collect()
}

struct Fields(Map<String, Value>);

impl Fields {
    fn of(event: &Event<'_>) -> Self {
        let mut fields = Self(Map::new());
        event.record(&mut fields);
        fields
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        let value = if field.name() == "app" { value.to_owned() } else { conceal_in_message(value) };
        self.0.insert(field.name().to_owned(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
