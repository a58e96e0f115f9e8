//! Puts the scripts and schemas that options name into the values, so that a pod needs no volume for them.

use std::path::Path;

use leat_core::app::AppSpec;
use leat_core::{placeholder, text};
use leat_formats::Validator;
use leat_runtime::options::{common, translate};
use leat_steps::{SCRIPT, VALIDATE, script, validate};
use leat_topology::{Arguments, FusedStep, Plan, Report, Translation};

pub fn inline(plan: &mut Plan, report: &mut Report) {
    for app in &mut plan.apps {
        let (name, mut steps) = (app.name(), app.steps());
        inline_in(&name, app.spec, &mut app.arguments, report);
        for FusedStep { name, app, options } in &mut steps {
            if let Some(spec) = leat_steps::named(app) {
                inline_in(name, spec, options, report);
            }
        }
        if !steps.is_empty() {
            app.set_steps(&steps);
        }
    }
}

fn inline_in(name: &str, spec: &AppSpec, arguments: &mut Arguments, report: &mut Report) {
    inline_for(spec.name, arguments);
    for (option, definition) in arguments.iter_mut().filter(|(option, _)| option.starts_with(common::FUNCTION)) {
        if let Ok(Translation::Set(_, escaped)) = translate(spec, option, definition) {
            *definition = escaped;
        }
        let Ok(mut steps) = leat_topology::parse(definition) else { continue };
        let written = steps.clone();
        for step in &mut steps.apps {
            if !inline_for(&step.app, &mut step.options) {
                report.warn(name, format!("--{option} names a file; put it in the pod with `mounts`"));
            }
        }
        if steps != written {
            *definition = steps.definition();
        }
    }
}

/// Returns false if the step still needs a file.
fn inline_for(step: &str, options: &mut Arguments) -> bool {
    let (spec, file, inline) = match step {
        _ if step == SCRIPT.name => (&SCRIPT, script::FILE.name, script::TEXT.name),
        _ if step == VALIDATE.name => (&VALIDATE, validate::SCHEMA.name, validate::SCHEMA.name),
        _ => return true,
    };
    let names_a_file = |(name, value): &(&String, &String)| {
        !is_inline(value) && matches!(translate(spec, name, value), Ok(Translation::Set(name, _)) if name == file)
    };
    let Some((name, path)) = options.iter().find(names_a_file) else { return true };
    let content = text::read(Path::new(path)).ok().filter(|text| step == SCRIPT.name || Validator::stands_alone(text));
    let (name, Some(content)) = (name.clone(), content) else { return false };
    options.shift_remove(&name);
    options.insert(inline.to_owned(), placeholder::escape(&content));
    true
}

pub fn is_inline(value: &str) -> bool {
    value.trim_start().starts_with('{')
}
