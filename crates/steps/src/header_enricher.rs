use leat_core::app::{App, AppSpec, Context, Processor, Role, Unchanged};
use leat_core::options::{FromOption, Kind, OptionError, OptionSpec, Options};
use leat_core::{Message, RecordError, id, wire};
use leat_expr::Expression;

use crate::properties::Lines;

const HEADERS: OptionSpec = OptionSpec::new(
    "headers",
    Kind::Text,
    "Lines of `name=expression`, with a line break or `\\n` between them. A null value sets nothing.",
)
.required();
const OVERWRITE: OptionSpec =
    OptionSpec::new("overwrite", Kind::Flag, "Replaces a header that the record already has.").default("false");

pub static HEADER_ENRICHER: AppSpec = AppSpec {
    prefixes: &["header.enricher."],
    options: &[HEADERS, OVERWRITE],
    passes_records_on: true,
    ..AppSpec::new("header-enricher", Role::Processor, "Sets headers from expressions.", build)
};

fn build(options: &Options) -> Result<App, OptionError> {
    let Lines(lines) = options.require(&HEADERS)?;
    let header = |(name, text): (String, String)| {
        if [wire::TYPES, id::HEADER].contains(&name.as_str()) {
            return Err(HEADERS.error(format!("Leat itself keeps the header `{name}`")));
        }
        let expression = Expression::from_option(&text).map_err(|error| HEADERS.error(format!("`{name}`: {error}")))?;
        Ok((name, expression))
    };
    let headers = lines.into_iter().map(header).collect::<Result<_, _>>()?;
    Ok(App::processor(HeaderEnricher { headers, overwrites: options.require(&OVERWRITE)? }))
}

#[derive(Clone)]
struct HeaderEnricher {
    headers: Vec<(String, Expression)>,
    overwrites: bool,
}

impl Processor for HeaderEnricher {
    fn unchanged(&self) -> Unchanged {
        // A row is known by its table too, and this may send the rows of several to one.
        let sets_table = self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case(leat_core::change::TABLE));
        if sets_table { Unchanged::PAYLOAD } else { Unchanged::ALL }
    }

    fn process(&mut self, message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        let mut enriched = message.clone();
        // A tombstone gets the headers that need no payload, since a later step may make its key or route of them.
        let applies = |(_, expression): &&(String, Expression)| !message.is_tombstone() || !expression.reads_payload();
        for (name, expression) in self.headers.iter().filter(applies) {
            if (self.overwrites || message.record.headers.get(name).is_none())
                && let Some(value) = expression.evaluate(&message)?.to_header()?
            {
                wire::set(&mut enriched.record.headers, &[(name, value)]);
            }
        }
        context.emit(enriched);
        Ok(())
    }
}
