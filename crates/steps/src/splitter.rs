use std::borrow::Cow;

use leat_core::app::{App, AppSpec, Context, Processor, Role, Unchanged};
use leat_core::options::{Kind, OptionError, OptionSpec, Options};
use leat_core::wire::{self, HeaderValue};
use leat_core::{Message, RecordError, Rejection, id, json, text};
use leat_expr::{Expression, Value};
use leat_split::{Csv, Part, SplitError};

const EXPRESSION: OptionSpec =
    OptionSpec::new("expression", Kind::Expression, "Gives a list, of which each element becomes a record.");
const DELIMITERS: OptionSpec = OptionSpec::new(
    "delimiters",
    Kind::Text,
    "Splits text at each of these characters, and leaves out empty pieces. `\\n`, `\\r` and `\\t` are escapes.",
);
const FORMAT: OptionSpec = OptionSpec::new(
    "format",
    Kind::Choice(&["csv"]),
    "Takes every payload for CSV with a header row. With none of these three options, a JSON array gives its elements, \
     and a payload whose content type is CSV its rows.",
);
const APPLY_SEQUENCE: OptionSpec = OptionSpec::new(
    "apply-sequence",
    Kind::Flag,
    "Adds the headers `correlationId`, `sequenceNumber` and `sequenceSize`.",
)
.default("true");

const NO_FILES: &str = "the splitter reads no files; send their text, and split it with --delimiters";

pub static SPLITTER: AppSpec = AppSpec {
    prefixes: &["splitter."],
    options: &[EXPRESSION, DELIMITERS, FORMAT, APPLY_SEQUENCE],
    ignored: &["markers-json"],
    refused: &[("file-markers", NO_FILES), ("charset", NO_FILES)],
    ..AppSpec::new("splitter", Role::Processor, "Turns one record into several.", build)
};

const MAX_PARTS: usize = 100_000;
/// Each part repeats the key and headers, so a small record could otherwise fill the memory.
const MAX_REPEATED_BYTES: usize = 64 << 20;

fn build(options: &Options) -> Result<App, OptionError> {
    let is_csv = options.get::<String>(&FORMAT)?.is_some();
    let rule = match (options.get(&EXPRESSION)?, options.get::<String>(&DELIMITERS)?) {
        (Some(_), Some(_)) => return Err(DELIMITERS.error("give either this or --expression")),
        (Some(expression), None) => Rule::Expression(expression),
        (None, Some(text)) => {
            Rule::Delimiters(text.replace("\\n", "\n").replace("\\r", "\r").replace("\\t", "\t").chars().collect())
        }
        (None, None) => Rule::ByContent { is_csv },
    };
    if is_csv && !matches!(rule, Rule::ByContent { .. }) {
        return Err(FORMAT.error("give only one of this, --expression and --delimiters"));
    }
    Ok(App::processor(Splitter { rule, applies_sequence: options.require(&APPLY_SEQUENCE)? }))
}

#[derive(Clone)]
struct Splitter {
    rule: Rule,
    applies_sequence: bool,
}

#[derive(Clone)]
enum Rule {
    Expression(Expression),
    Delimiters(Vec<char>),
    ByContent { is_csv: bool },
}

impl Rule {
    fn split(&self, message: &Message, applies_sequence: bool) -> Result<Vec<Message>, Rejection> {
        let is_csv = matches!(self, Self::ByContent { is_csv } if *is_csv || has_csv_type(message));
        let mut is_json_array = matches!(self, Self::ByContent { .. }) && !is_csv;
        let parts = match self {
            Self::ByContent { is_csv } => match by_content(message, *is_csv)? {
                Some(parts) => parts,
                None => return Ok(vec![message.clone()]),
            },
            Self::Expression(expression) => {
                let value = expression.evaluate(message)?;
                is_json_array = matches!(value, Value::Json(_));
                value.elements()?.unwrap_or_else(|| vec![value])
            }
            Self::Delimiters(delimiters) => {
                let text = str::from_utf8(message.record.value.as_deref().unwrap_or_default())
                    .map_err(|error| Rejection::new(format!("--delimiters needs a payload of UTF-8 text: {error}")))?;
                let pieces = text.split(&delimiters[..]).filter(|piece| !piece.is_empty());
                pieces.take(MAX_PARTS + 1).map(|piece| Value::Text(piece.into())).collect()
            }
        };
        let repeated = message.record.size() - message.record.value.as_ref().map_or(0, |value| value.len());
        let most = MAX_PARTS.min(MAX_REPEATED_BYTES / repeated.max(1));
        if parts.len() > most {
            return Err(Rejection::new(format!("the record splits into more than {most} parts; send smaller ones")));
        }
        let mut whole = Cow::Borrowed(message);
        if is_csv {
            let as_json = [(wire::CONTENT_TYPE, HeaderValue::text(wire::DEFAULT_CONTENT_TYPE))];
            wire::set(&mut whole.to_mut().record.headers, &as_json);
        }
        let to_message = |part: Value<'_>| match applies_sequence {
            true => part.into_part_of(&whole, is_json_array),
            false => part.into_payload_of(&whole),
        };
        Ok(parts.into_iter().filter_map(|part| to_message(part).transpose()).collect::<Result<_, _>>()?)
    }
}

/// The rows of CSV, or the elements of a JSON array. `None` for any other payload.
fn by_content(message: &Message, is_csv: bool) -> Result<Option<Vec<Value<'_>>>, Rejection> {
    let payload = message.record.value.as_deref().unwrap_or_default();
    if is_csv || has_csv_type(message) {
        let failed = |cause: String| Rejection::new(format!("the payload cannot be split as CSV: {cause}"));
        let text = text::decode(payload).map_err(failed)?;
        let (rows, mut bytes) = (Csv::new(&text).map_err(|error| failed(error.to_string()))?.rows(), 0);
        // Each row repeats the names of the header.
        let row = |row: Result<Part<'_>, SplitError>| {
            let (_, json) = row.map_err(|error| failed(error.to_string()))?;
            bytes += json.len();
            let too_large = || failed(format!("its rows are over {MAX_REPEATED_BYTES} bytes as JSON; send fewer"));
            (bytes <= MAX_REPEATED_BYTES).then(|| Value::Text(json.into_owned().into())).ok_or_else(too_large)
        };
        return rows.take(MAX_PARTS + 1).map(row).collect::<Result<_, _>>().map(Some);
    }
    let array = str::from_utf8(payload).ok().and_then(json::read_value).filter(|json| json.starts_with('['));
    Ok(array.map(|array| Value::from_json(array)?.elements()).transpose()?.flatten())
}

fn has_csv_type(message: &Message) -> bool {
    wire::content_type(&message.record.headers).is_some_and(|content_type| leat_split::is_csv_type(&content_type))
}

impl Processor for Splitter {
    fn unchanged(&self) -> Unchanged {
        Unchanged::KEY
    }

    fn process(&mut self, message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        if message.is_tombstone() {
            context.emit(message);
            return Ok(());
        }
        let parts = self.rule.split(&message, self.applies_sequence)?;
        let size = parts.len() as i32;
        for (mut part, number) in parts.into_iter().zip(1..) {
            if self.applies_sequence {
                let sequence = [
                    ("correlationId", HeaderValue::text(id::of(&message.record).unwrap_or_default())),
                    ("sequenceNumber", HeaderValue::int(number)),
                    ("sequenceSize", HeaderValue::int(size)),
                ];
                wire::set(&mut part.record.headers, &sequence);
            }
            context.emit(part);
        }
        Ok(())
    }
}
