use leat_core::app::{App, AppSpec, Context, Processor, Role, Unchanged};
use leat_core::options::{Kind, OptionError, OptionSpec, Options};
use leat_core::wire::{self, HeaderValue};
use leat_core::{Message, RecordError, Rejection, id};
use leat_expr::{Expression, Value};

const EXPRESSION: OptionSpec =
    OptionSpec::new("expression", Kind::Expression, "Gives a list, of which each element becomes a record.");
const DELIMITERS: OptionSpec = OptionSpec::new(
    "delimiters",
    Kind::Text,
    "Splits text at each of these characters, and leaves out empty pieces. `\\n`, `\\r` and `\\t` are escapes.",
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
    options: &[EXPRESSION, DELIMITERS, APPLY_SEQUENCE],
    ignored: &["markers-json"],
    refused: &[("file-markers", NO_FILES), ("charset", NO_FILES)],
    ..AppSpec::new("splitter", Role::Processor, "Turns one record into several.", build)
};

const MAX_PARTS: usize = 100_000;
/// Each part repeats the key and headers, so a small record could otherwise fill the memory.
const MAX_REPEATED_BYTES: usize = 64 << 20;

fn build(options: &Options) -> Result<App, OptionError> {
    let rule = match (options.get(&EXPRESSION)?, options.get::<String>(&DELIMITERS)?) {
        (Some(_), Some(_)) => return Err(DELIMITERS.error("give either this or --expression")),
        (Some(expression), None) => Rule::Expression(expression),
        (None, Some(text)) => {
            Rule::Delimiters(text.replace("\\n", "\n").replace("\\r", "\r").replace("\\t", "\t").chars().collect())
        }
        (None, None) => Rule::Whole,
    };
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
    Whole,
}

impl Rule {
    fn split(&self, message: &Message) -> Result<Vec<Message>, Rejection> {
        let parts = match self {
            Self::Whole => return Ok(vec![message.clone()]),
            Self::Expression(expression) => {
                let value = expression.evaluate(message)?;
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
        Ok(parts.into_iter().filter_map(|part| part.into_payload_of(message).transpose()).collect::<Result<_, _>>()?)
    }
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
        let parts = self.rule.split(&message)?;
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
