use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use leat_core::app::{App, AppSpec, Context, Processor, Role, Unchanged};
use leat_core::options::{Kind, OptionError, OptionSpec, Options, Size};
use leat_core::{Message, RecordError, text};
use leat_script::{Limits, Script};

use crate::properties::Lines;

const LANGUAGE: OptionSpec = OptionSpec::new("language", Kind::Text, "Only `javascript`.").default("javascript");
pub const TEXT: OptionSpec = OptionSpec::new(
    "script",
    Kind::Code,
    "It sees `payload`, `headers` and `key`. Its value is the new payload, null drops the record, and `emit(x)` gives \
     several.",
);
pub const FILE: OptionSpec = OptionSpec::new("script-file", Kind::Path, "A file with the script, in place of that.");
const VARIABLES: OptionSpec =
    OptionSpec::new("variables", Kind::Text, "Lines of `name=text`, which the script sees as constants.");
const TIMEOUT: OptionSpec =
    OptionSpec::new("timeout", Kind::Duration, "The processor time that one record may take, up to 5 s.").default("1s");
const MAX_MEMORY: OptionSpec =
    OptionSpec::new("max-memory", Kind::Size, "The memory that one record may take.").default("64MiB");

pub static SCRIPT: AppSpec = AppSpec {
    prefixes: &["script-processor."],
    options: &[LANGUAGE, TEXT, FILE, VARIABLES, TIMEOUT, MAX_MEMORY],
    refused: &[("variables-location", "give the file's lines as --variables")],
    ..AppSpec::new("script", Role::Processor, "Runs JavaScript on each record.", build)
};

/// A record is processed inside a transaction, which the broker would abort.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(5);
/// The engine's own tables take a part of it.
const LEAST_MEMORY: usize = 1 << 20;

fn build(options: &Options) -> Result<App, OptionError> {
    let language = options.require::<String>(&LANGUAGE)?;
    if !["javascript", "js", "ecmascript"].iter().any(|known| known.eq_ignore_ascii_case(language.trim())) {
        return Err(LANGUAGE.error(format!("{language:?} does not run; write the script in javascript")));
    }
    let (time, Size(memory)) = (options.require(&TIMEOUT)?, options.require(&MAX_MEMORY)?);
    if time == Duration::ZERO || time > LONGEST_TIMEOUT {
        return Err(TIMEOUT.error(format!("it must be over 0 and at most {LONGEST_TIMEOUT:?}")));
    } else if memory < LEAST_MEMORY {
        return Err(MAX_MEMORY.error("it must be 1MiB or more"));
    }
    let Lines(variables) = options.get(&VARIABLES)?.unwrap_or_default();
    let compile = |source: &str| Script::new(source, variables.clone(), Limits { time, memory });
    let script = match (options.given(TEXT.name), options.get::<PathBuf>(&FILE)?) {
        (Some(source), None) => {
            let compiled = compile(&without_quotes(source));
            // Data Flow's shell has `\n` for a line break. In a script that is right as it stands, it is in a string.
            let with_breaks = |error| compile(&without_quotes(source).replace("\\n", "\n")).map_err(|_| error);
            compiled.or_else(with_breaks).map_err(|error| TEXT.error(error))?
        }
        (None, Some(path)) => {
            let source = text::read(&path).map_err(|error| FILE.error(error))?;
            compile(&source).map_err(|error| FILE.error(format!("{}: {error}", path.display())))?
        }
        _ => return Err(TEXT.error("give either this or --script-file")),
    };
    Ok(App::processor(Scripted(script.into())))
}

/// In a definition, a value in double quotes keeps them if it has doubled ones inside.
fn without_quotes(source: &str) -> String {
    let inside = source.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let is_quoted = |inside: &&str| inside.contains("\"\"") && !inside.replace("\"\"", "").contains('"');
    inside.filter(is_quoted).map_or(source.to_owned(), |inside| inside.replace("\"\"", "\""))
}

#[derive(Clone)]
struct Scripted(Arc<Script>);

impl Processor for Scripted {
    fn unchanged(&self) -> Unchanged {
        Unchanged::KEY
    }

    fn process(&mut self, message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        let outputs = if message.is_tombstone() { vec![message] } else { self.0.run(&message)? };
        outputs.into_iter().for_each(|output| context.emit(output));
        Ok(())
    }
}
