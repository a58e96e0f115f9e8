//! Function composition: chains of steps that run inside an app, with no topic between them.

use leat_core::app::{App, AppSpec, NewProcessor, Role};
use leat_core::did_you_mean;
use leat_core::options::{OptionError, Options};
use leat_topology::{AppNode, Translation};

use crate::options::common::{FUNCTION, FUNCTION_DEFINITION};
use crate::options::{translate, variable_for};

/// The functions that Data Flow's apps have built in.
pub(crate) static BUILT_IN: [(&str, &AppSpec); 5] = [
    ("filterFunction", &leat_steps::FILTER),
    ("spelFunction", &leat_steps::TRANSFORM),
    ("splitterFunction", &leat_steps::SPLITTER),
    ("headerEnricherFunction", &leat_steps::HEADER_ENRICHER),
    ("headerFilterFunction", &leat_steps::HEADER_FILTER),
];

/// The steps that `--function-definition` names, then the app's own processor, unless the definition places it.
pub(crate) fn chain(
    app: &AppSpec,
    options: &Options,
    mut own: Option<NewProcessor>,
) -> Result<Vec<NewProcessor>, OptionError> {
    let definition = options.given(FUNCTION_DEFINITION.name).unwrap_or_default();
    let mut chain = Vec::new();
    for name in definition.split(['|', ',']).map(str::trim).filter(|name| !name.is_empty()) {
        let defined = options.family(FUNCTION).find(|(defined, _)| *defined == name);
        // One that is defined by an environment variable has lost its letter case and its dashes.
        let is_its_variable = |(defined, _): &(&str, &str)| variable_for(defined) == variable_for(name);
        let defined = defined.or_else(|| options.family(FUNCTION).find(is_its_variable));
        match (defined, BUILT_IN.iter().find(|(built_in, _)| *built_in == name)) {
            (Some((name, steps)), _) => {
                chain.extend(
                    defined_steps(app, steps).map_err(|error| OptionError::new(format!("{FUNCTION}{name}"), error))?,
                );
            }
            (None, Some((_, step))) if step.name == app.name => chain.extend(own.take()),
            (None, Some((_, step))) => {
                let prefixed = |error: OptionError| {
                    OptionError::new(format!("{}{}", step.prefixes[0], error.option), error.message)
                };
                chain.extend(processor(step, &options.family(step.prefixes[0]).collect()).map_err(prefixed)?);
            }
            (None, None) if names_the_app(name) => {}
            (None, None) => return Err(undefined(name, options)),
        }
    }
    // Left alone, a filter's option on another app would silently filter nothing.
    for (function, step) in BUILT_IN.iter().filter(|(function, _)| !definition.contains(function)) {
        if let Some((option, _)) = options.family(step.prefixes[0]).next() {
            let message = format!("it has no effect unless --function-definition names `{function}`");
            return Err(OptionError::new(format!("{}{option}", step.prefixes[0]), message));
        }
    }
    chain.extend(own);
    Ok(chain)
}

/// In Data Flow the app itself, and its decoding, are functions too: `httpSupplier`, `logConsumer`.
fn names_the_app(function: &str) -> bool {
    function.ends_with("Supplier")
        || function.ends_with("Consumer")
        || [
            "byteArrayTextToString",
            "httpRequestFunction",
            "bridgeFunction",
            "aggregatorFunction",
            "scriptProcessorFunction",
        ]
        .contains(&function)
}

fn undefined(name: &str, options: &Options) -> OptionError {
    let known = options.family(FUNCTION).map(|(name, _)| name).chain(BUILT_IN.map(|(name, _)| name));
    FUNCTION_DEFINITION.error(match did_you_mean(name, known) {
        Some(known) => format!("`{name}` is not defined; did you mean `{known}`?"),
        None => format!("`{name}` is not defined; define it with --function.{name}='transform --expression=…'"),
    })
}

fn defined_steps(app: &AppSpec, definition: &str) -> Result<Vec<NewProcessor>, String> {
    let stream = leat_topology::parse(definition).map_err(|error| error.to_string())?;
    if stream.from.is_some() || stream.to.is_some() || stream.unwired {
        return Err("a function is steps joined by '|', with no destinations".to_owned());
    }
    stream.apps.iter().filter_map(|node| defined_step(app, node).transpose()).collect()
}

fn defined_step(app: &AppSpec, node: &AppNode) -> Result<Option<NewProcessor>, String> {
    let steps = || leat_steps::ALL.map(|step| step.name).join(", ");
    let step = leat_steps::named(&node.app);
    let step = step.ok_or_else(|| format!("`{}` is not a step; a function can use {}", node.app, steps()))?;
    if step.role == Role::Sink && matches!(app.role, Role::Sink | Role::ProcessorOrSink) {
        return Err(format!("`{}` writes to topics, so it cannot come before a sink", step.name));
    }
    let mut options = Options::default();
    for (name, value) in &node.options {
        match translate(step, name, value).map_err(|error| error.to_string())? {
            // The placeholders of the whole definition are filled in by now, so nothing needs to be escaped.
            Translation::Set(name, _) if step.options.iter().any(|own| own.name == name) => options.set(name, value),
            _ => return Err(format!("--{name} belongs on the app, not on a step of its function")),
        }
    }
    processor(step, &options).map_err(|error| error.to_string())
}

fn processor(step: &AppSpec, options: &Options) -> Result<Option<NewProcessor>, OptionError> {
    Ok(if let App::Processor(new) = (step.build)(options)? { Some(new) } else { None })
}
