//! Finds the declared option behind any spelling of its name.

use leat_core::app::AppSpec;
use leat_core::options::{Kind, OptionError, OptionSpec};
use leat_core::{did_you_mean, placeholder, secret};
use leat_topology::Translation;

use super::{common, spring};
use crate::functions;

/// What an option means to an app. Names match as loosely as in Spring: `tableName`, `table-name`, `TABLE_NAME`.
pub fn translate(app: &AppSpec, name: &str, value: &str) -> Result<Translation, OptionError> {
    let set = |declared: &str| Ok(Translation::Set(declared.to_owned(), value.to_owned()));
    let own_name = without_prefix(app, name);
    if let Some(option) = own_option(app, name) {
        let value = if option.kind == Kind::Code { placeholder::escape_the_rest(value) } else { value.to_owned() };
        return Ok(Translation::Set(option.name.to_owned(), value));
    } else if let Some(option) = find(common::ALL, name) {
        return set(option.name);
    } else if name.starts_with(common::FUNCTION) {
        return Ok(Translation::Set(name.to_owned(), with_code_escaped(value)));
    } else if name.starts_with(common::TOPIC) {
        return set(name);
    } else if let Some((_, fix)) = app.refused.iter().find(|(pattern, _)| matches(pattern, own_name)) {
        return Err(OptionError::new(name, fix));
    } else if app.ignored.iter().any(|pattern| matches(pattern, own_name) || matches(pattern, name)) {
        return Ok(Translation::Ignored(spring::ONLY_FOR_A_JVM));
    } else if let Some(meaning) = spring::translate(name, value) {
        return meaning.map_err(|fix| OptionError::new(name, fix));
    }
    // Data Flow's apps carry the steps as functions, each with options under its own prefix.
    for (_, step) in functions::BUILT_IN {
        let (step_name, full_name) = (without_prefix(step, name), |own: &str| format!("{}{own}", step.prefixes[0]));
        // An environment variable has no dots to end the prefix at.
        let by_letters = || step.options.iter().find(|option| matches(&full_name(option.name), name));
        if let Some(option) = find(step.options, step_name).filter(|_| step_name != name).or_else(by_letters) {
            return set(&full_name(option.name));
        }
    }
    Err(OptionError::new(name, unknown(app, own_name)))
}

/// A function's steps, in whose scripts nothing is taken for a placeholder.
fn with_code_escaped(definition: &str) -> String {
    let parsed = placeholder::is_in(definition).then(|| leat_topology::parse(definition).ok()).flatten();
    let Some(mut steps) = parsed else { return definition.to_owned() };
    let written = steps.clone();
    for node in &mut steps.apps {
        let Some(step) = leat_steps::named(&node.app) else { continue };
        for (name, value) in &mut node.options {
            if own_option(step, name).is_some_and(|option| option.kind == Kind::Code) {
                *value = placeholder::escape_the_rest(value);
            }
        }
    }
    if steps == written { definition.to_owned() } else { steps.definition() }
}

/// Whether the value of an option, by its declared name, has to stay out of all output. Where nothing is declared, as
/// for Kafka's properties and an outside app, the name decides.
pub fn is_secret(app: &AppSpec, name: &str) -> bool {
    match declared(app, name) {
        Some(option) => option.is_secret,
        None => !name.starts_with(common::FUNCTION) && secret::is_secret_name(name),
    }
}

/// Whether an option must stay off a command line: it is secret, or has a URL with a secret in it.
pub fn holds_secret(app: &AppSpec, name: &str, value: &str) -> bool {
    is_secret(app, name) || !secret::url_secrets(value).is_empty()
}

pub(super) fn declared<'a>(app: &'a AppSpec, name: &str) -> Option<&'a OptionSpec> {
    app.options.iter().chain(common::ALL).find(|option| option.name == name)
}

/// One of the app's own, in any of its spellings.
pub(super) fn own_option<'a>(app: &'a AppSpec, name: &str) -> Option<&'a OptionSpec> {
    find(app.options, without_prefix(app, name)).or_else(|| find(app.options, name))
}

fn unknown(app: &AppSpec, name: &str) -> String {
    let known = app.options.iter().chain(common::ALL).map(|option| option.name);
    match did_you_mean(name.rsplit('.').next().unwrap_or(name), known) {
        _ if name == "fuse" => "give it after `leat run`, or as the property deployer.LABEL.fuse=true".to_owned(),
        Some(known) => format!("`{}` has no such option; did you mean --{known}?", app.name),
        None => format!("`{0}` has no such option; `leat app info {0}` shows those it has", app.name),
    }
}

fn find<'a>(options: &'a [OptionSpec], name: &str) -> Option<&'a OptionSpec> {
    options.iter().find(|option| [option.name].iter().chain(option.aliases).any(|known| matches(known, name)))
}

/// A prefix ends at a dot, so that `log.level` is the log sink's level while `log-level` is not.
fn without_prefix<'a>(app: &AppSpec, name: &'a str) -> &'a str {
    let rests = app.prefixes.iter().filter_map(|prefix| after(prefix, name));
    rests.min_by_key(|rest| rest.len()).unwrap_or(name)
}

/// What follows `prefix` and a dot in `name`, if it starts so.
pub(super) fn after<'a>(prefix: &str, name: &'a str) -> Option<&'a str> {
    let dots = name.match_indices('.').map(|(dot, _)| dot);
    let mut ends = dots.take_while(|&dot| dot <= 2 * prefix.len());
    ends.find(|&dot| letters(&name[..dot]).eq(letters(prefix))).map(|dot| &name[dot + 1..])
}

/// A trailing `*` in the pattern matches any ending.
pub(super) fn matches(pattern: &str, name: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => letters(name).take(letters(start).count()).eq(letters(start)),
        None => letters(name).eq(letters(pattern)),
    }
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| !matches!(c, '.' | '-' | '_')).map(|c| c.to_ascii_lowercase())
}
