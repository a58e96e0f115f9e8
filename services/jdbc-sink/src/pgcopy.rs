//! Data Flow's `pgcopy`. It is `jdbc`, which uses `COPY` anyway, and also reads a payload that is a line of `COPY`'s.

use leat_core::app::{App, AppSpec, Role};
use leat_core::options::{Kind, OptionError, OptionSpec, Options};
use leat_core::without_bom;

use crate::datum::Datum;
use crate::options::{COLUMNS, INITIALIZE, JdbcOptions, PASSWORD, TABLE_NAME, URL, USERNAME};
use crate::sink::JdbcSink;
use crate::table::ColumnKind;

const FORMAT: OptionSpec = OptionSpec::new(
    "format",
    Kind::Choice(&["text", "csv"]),
    "A payload that is no JSON object is a line in this format of `COPY`'s, with a value for each of --columns.",
)
.default("text");
const DELIMITER: OptionSpec = OptionSpec::new(
    "delimiter",
    Kind::Text,
    "What stands between the values. It is a tab in text, and a comma in CSV.",
);
const NULL_STRING: OptionSpec =
    OptionSpec::new("null-string", Kind::Text, "What stands for NULL. It is `\\N` in text, and nothing in CSV.");
const QUOTE: OptionSpec = OptionSpec::new("quote", Kind::Text, "What a value of CSV may stand in.").default("\"");

pub static SPEC: AppSpec = AppSpec {
    prefixes: &["pgcopy."],
    options: &[URL, USERNAME, PASSWORD, TABLE_NAME, COLUMNS, INITIALIZE, FORMAT, DELIMITER, NULL_STRING, QUOTE],
    ignored: crate::SPEC.ignored,
    refused: &[
        ("error-table", "a row that is refused becomes a dead letter, which `leat dlq list` shows"),
        ("escape", "write a quote inside a value twice"),
    ],
    ..AppSpec::new("pgcopy", Role::Sink, "Writes rows as `jdbc` does, also from lines of text or CSV.", build)
};

fn build(options: &Options) -> Result<App, OptionError> {
    let is_csv = options.require::<String>(&FORMAT)? == "csv";
    let character = |spec: &OptionSpec| match options.get::<String>(spec)?.as_deref() {
        None => Ok(if is_csv { ',' } else { '\t' }),
        Some("\\t") => Ok('\t'),
        Some(text) => text.parse().map_err(|_| spec.error("it must be one character")),
    };
    let lines = LineFormat {
        delimiter: character(&DELIMITER)?,
        quote: is_csv.then_some(character(&QUOTE)?),
        null: options.get(&NULL_STRING)?.unwrap_or(if is_csv { "" } else { "\\N" }.to_owned()),
    };
    Ok(App::Sink(Box::new(JdbcSink::new(JdbcOptions { lines: Some(lines), ..JdbcOptions::read(options)? }))))
}

pub struct LineFormat {
    delimiter: char,
    /// Set for CSV. Text has backslashes instead.
    quote: Option<char>,
    null: String,
}

impl LineFormat {
    pub fn split(&self, payload: &[u8]) -> Result<Vec<Option<String>>, String> {
        let line =
            without_bom(str::from_utf8(payload).map_err(|_| "the line is not UTF-8")?).trim_end_matches(['\r', '\n']);
        let (mut values, mut value, mut start, mut is_quoted) = (Vec::new(), String::new(), 0, false);
        let mut end_value = |value: &mut String, written: &str| {
            values.push(Some(std::mem::take(value)).filter(|_| written != self.null));
        };
        let mut characters = line.char_indices().peekable();
        while let Some((at, character)) = characters.next() {
            match character {
                _ if Some(character) == self.quote => {
                    match characters.next_if(|(_, next)| is_quoted && *next == character) {
                        Some(_) => value.push(character),
                        None => is_quoted = !is_quoted,
                    }
                }
                _ if is_quoted => value.push(character),
                _ if character == self.delimiter => {
                    end_value(&mut value, &line[start..at]);
                    start = at + character.len_utf8();
                }
                '\r' | '\n' => return Err("the payload has several lines; put a splitter before this app".into()),
                '\\' if self.quote.is_none() => value.push(match characters.next().map_or('\\', |(_, next)| next) {
                    'x' | '0'..='7' => {
                        return Err("the line gives a byte by its number; send the character itself".into());
                    }
                    letter => "bfnrtv".find(letter).map_or(letter, |index| b"\x08\x0c\n\r\t\x0b"[index].into()),
                }),
                _ => value.push(character),
            }
        }
        end_value(&mut value, &line[start..]);
        if is_quoted { Err("the line leaves a quote open".into()) } else { Ok(values) }
    }
}

pub fn datum(value: Option<String>, kind: &ColumnKind) -> Datum<'static> {
    let Some(text) = value else { return Datum::Null };
    match (kind, text.strip_prefix("\\x").map(hex::decode)) {
        (ColumnKind::Binary { .. }, Some(Ok(bytes))) => Datum::Bytes(bytes.into()),
        (ColumnKind::Json(_), _) => Datum::Bytes(text.into_bytes().into()),
        _ => Datum::Text(text.into()),
    }
}
