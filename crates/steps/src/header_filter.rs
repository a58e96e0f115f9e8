use leat_core::app::{App, AppSpec, Context, Processor, Role, Unchanged};
use leat_core::options::{Kind, OptionError, OptionSpec, Options};
use leat_core::{Message, RecordError, wire};
use wildmatch::WildMatch;

const REMOVE: OptionSpec =
    OptionSpec::new("remove", Kind::List, "The names of the headers, in any letter case. `*` stands for any text.");
const DELETE_ALL: OptionSpec = OptionSpec::new(
    "delete-all",
    Kind::Flag,
    "Removes all but those that say how to read the record: `contentType`, the ids of schemas, and `leat_*`.",
)
.default("false");

pub static HEADER_FILTER: AppSpec = AppSpec {
    prefixes: &["header.filter."],
    options: &[REMOVE, DELETE_ALL],
    passes_records_on: true,
    ..AppSpec::new("header-filter", Role::Processor, "Removes headers.", build)
};

/// A pattern leaves these alone. Without its id, a record that is sent again could not be told from a new one.
const KEPT: [&str; 4] = ["leat_*", "__*_schema_id", "contenttype", "originalcontenttype"];

fn build(options: &Options) -> Result<App, OptionError> {
    let mut patterns: Vec<String> = options.get(&REMOVE)?.unwrap_or_default();
    patterns.extend(options.require::<bool>(&DELETE_ALL)?.then(|| "*".to_owned()));
    patterns.iter_mut().for_each(|pattern| pattern.make_ascii_lowercase());
    match patterns.iter().find(|pattern| pattern.starts_with("leat_")) {
        Some(own) => Err(REMOVE.error(format!("Leat itself keeps `{own}`"))),
        None if patterns.is_empty() => Err(REMOVE.error("name the headers to remove, or give --delete-all=true")),
        None => Ok(App::processor(HeaderFilter {
            patterns: patterns.iter().map(|pattern| WildMatch::new(pattern)).collect(),
            kept: KEPT.map(WildMatch::new),
            names: patterns,
        })),
    }
}

#[derive(Clone)]
struct HeaderFilter {
    names: Vec<String>,
    patterns: Vec<WildMatch>,
    kept: [WildMatch; KEPT.len()],
}

impl Processor for HeaderFilter {
    fn unchanged(&self) -> Unchanged {
        Unchanged::ALL
    }

    fn process(&mut self, mut message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        wire::remove(&mut message.record.headers, |name| {
            let name = name.to_ascii_lowercase();
            let fits = |pattern: &WildMatch| pattern.matches(&name);
            self.names.contains(&name) || self.patterns.iter().any(fits) && !self.kept.iter().any(fits)
        });
        context.emit(message);
        Ok(())
    }
}
