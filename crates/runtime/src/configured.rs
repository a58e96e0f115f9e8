use leat_core::app::AppSpec;
use leat_core::options::{OptionError, OptionSpec, Options};
use leat_topology::{Arguments, Report};

use crate::options::common::{KEY_EXPRESSION, PARTITION_EXPRESSION, PARTITION_KEY_EXPRESSION};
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
        let (mut options, placeholders) =
            Placeholders::resolve_for(spec, &gather(spec, flags, environment, place, report), environment);
        placeholders.conceal_values(spec, &options);
        let slips = slips(spec, &options).into_iter().filter_map(|slip| placeholders.conceal(slip));
        slips.for_each(|slip| report.warn(place, slip));
        if is_trial {
            Instance::supply_trial_defaults(spec, &mut options);
        }
        let mut configured = Self { instance: None, options, placeholders };
        match Instance::build(spec, &configured.options) {
            Ok(instance) => {
                if matches!(instance.driver, Driver::Sink(_)) && instance.binding.output.is_none() {
                    let given = FOR_OUTPUT.iter().filter(|option| configured.options.given(option.name).is_some());
                    let advice = "a sink writes no topic, so this has no effect; give it to the app before";
                    given.for_each(|option| report.warn(place, option.error(advice)));
                }
                configured.instance = Some(instance);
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
