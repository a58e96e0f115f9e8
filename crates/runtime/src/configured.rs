use leat_core::app::{AppSpec, Role};
use leat_core::options::{OptionError, OptionSpec, Options};
use leat_topology::{Arguments, FusedStep, Report, fuse};

use crate::options::common::*;
use crate::options::{Environment, Placeholders, gather, slips};
use crate::{Driver, Instance};

const FOR_OUTPUT: [OptionSpec; 3] = [KEY_EXPRESSION, PARTITION_KEY_EXPRESSION, PARTITION_EXPRESSION];

/// An app with all of its options read: flags, the environment, the file and placeholders.
pub struct Configured {
    /// `None` if an option is wrong, or depends on a placeholder that has no value.
    pub instance: Option<Instance>,
    pub options: Options,
    /// The caller reports those that are unresolved: they stop a run, but not a check.
    pub placeholders: Placeholders,
}

impl Configured {
    /// `is_trial` supplies the defaults that an app has only under `leat run` and `leat server`.
    pub fn new(
        spec: &AppSpec,
        flags: &Arguments,
        environment: &Environment,
        is_trial: bool,
        place: &str,
        report: &mut Report,
    ) -> Self {
        let mut arguments = gather(spec, flags, environment, place, report);
        // Each step fills in its own placeholders, as the syntax of its options needs.
        let steps = arguments.shift_remove(FUSED_STEPS.name).filter(|text| !text.is_empty());
        let (mut options, mut placeholders) = Placeholders::resolve_for(spec, &arguments, environment);
        placeholders.conceal_values(spec, &options);
        let slips = slips(spec, &options).into_iter().filter_map(|slip| placeholders.conceal(slip));
        slips.for_each(|slip| report.warn(place, slip));
        if is_trial {
            Instance::supply_trial_defaults(spec, &mut options);
        }
        let steps = match steps.as_deref().map(fuse::parse) {
            Some(_) if spec.role == Role::Source => Err("a source has no steps before it".to_owned()),
            listed => listed.unwrap_or(Ok(Vec::new())),
        };
        let steps = steps.map_err(|error| report.error(place, FUSED_STEPS.error(error))).ok();
        let configure = |step| configure_step(step, &arguments, environment, &mut placeholders.unresolved, report);
        // All of them are configured, so that every fault is reported.
        let steps = steps.map(|steps| Vec::from_iter(steps.into_iter().map(configure)));
        let steps: Option<Vec<_>> = steps.and_then(|steps| steps.into_iter().collect());
        let (is_whole, mut configured) = (steps.is_some(), Self { instance: None, options, placeholders });
        match Instance::build_after(steps.unwrap_or_default(), spec, &configured.options) {
            Ok(instance) => {
                if matches!(instance.driver, Driver::Sink(_)) && instance.binding.output.is_none() {
                    let given = FOR_OUTPUT.iter().filter(|option| configured.options.given(option.name).is_some());
                    let advice = "a sink writes no topic, so this has no effect; give it to the app before";
                    given.for_each(|option| report.warn(place, option.error(advice)));
                }
                configured.instance = is_whole.then_some(instance);
            }
            Err(errors) => configured.report(errors, place, report),
        }
        configured
    }

    /// Reports errors without the values that placeholders stood for.
    pub fn report(&self, errors: Vec<OptionError>, place: &str, report: &mut Report) {
        errors
            .into_iter()
            .filter_map(|error| self.placeholders.conceal(error))
            .for_each(|error| report.error(place, error));
    }
}

/// Builds a fused step as its own process would. `of_app` are the arguments of the app that it runs in.
fn configure_step(
    FusedStep { name, app, options: mut flags }: FusedStep,
    of_app: &Arguments,
    environment: &Environment,
    unresolved: &mut Vec<OptionError>,
    report: &mut Report,
) -> Option<Instance> {
    let Some(spec) = leat_steps::named(&app).filter(|step| step.role == Role::Processor) else {
        report.error(&name, format!("`{app}` is not a step that can be fused"));
        return None;
    };
    let is_shared = |option: &str| {
        option.starts_with(SCHEMA_REGISTRY.name) || [INPUT, GROUP, TOPIC_PREFIX].iter().any(|it| it.name == option)
    };
    let name = &name;
    flags
        .extend(of_app.iter().filter(|(option, _)| is_shared(option)).map(|(option, it)| (option.clone(), it.clone())));
    flags.extend(
        [(LABEL, &**name), (OUTPUT, name), (FUSED_STEPS, "")].map(|(it, value)| (it.name.into(), value.into())),
    );
    let step = Configured::new(spec, &flags, environment, false, name, report);
    let own = step.placeholders.unresolved.iter().filter(|error| !is_shared(&error.option));
    unresolved.extend(own.map(|error| FUSED_STEPS.error(format!("{name}: {error}"))));
    // A plan fuses no such step, but does not know what the environment and `--config` add.
    if let Some(option) = FOR_OUTPUT.iter().find(|option| step.options.given(option.name).is_some()) {
        report.error(name, option.error(format!("it needs the step's topic; set {}", fuse::opt_out(name))));
        return None;
    }
    step.instance
}
