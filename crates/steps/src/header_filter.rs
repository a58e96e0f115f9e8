use leat_core::app::{App, AppSpec, Context, Processor, Role, Unchanged};
use leat_core::options::{Kind, OptionError, OptionSpec, Options};
use leat_core::{Message, RecordError, wire};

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
        None => Ok(App::processor(HeaderFilter(patterns))),
    }
}

#[derive(Clone)]
struct HeaderFilter(Vec<String>);

impl Processor for HeaderFilter {
    fn unchanged(&self) -> Unchanged {
        Unchanged::ALL
    }

    fn process(&mut self, mut message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        wire::remove(&mut message.record.headers, |name| {
            let name = name.to_ascii_lowercase();
            let fits = |pattern: &str| matches(pattern, &name);
            self.0.contains(&name) || self.0.iter().any(|pattern| fits(pattern)) && !KEPT.into_iter().any(fits)
        });
        context.emit(message);
        Ok(())
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    between.and_then(|all| middle.split('*').try_fold(all, |left, part| Some(left.split_once(part)?.1))).is_some()
}
