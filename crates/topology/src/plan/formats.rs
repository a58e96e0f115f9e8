//! Tells each app how the topics that it reads are encoded, where an app of the same plan writes them. The chart has the
//! same rules, in `templates/_formats.tpl`.

use leat_core::app::Role;

use super::{Plan, PlannedApp};

const PLAIN: &str = "json";
/// `--schema-registry` and its further options start so.
pub(super) const REGISTRY: &str = "schema-registry";

/// What an app writes to its output.
struct Written {
    value: Option<String>,
    key: Option<String>,
    envelope: Option<String>,
    registry: Vec<(String, String)>,
}

/// An app that passes records on has its format from its own input, so this goes round until nothing is added.
pub(super) fn agree(plan: &mut Plan) {
    let count = |plan: &Plan| plan.apps.iter().map(|app| app.arguments.len()).sum::<usize>();
    loop {
        let before = count(plan);
        for writer in 0..plan.apps.len() {
            let Some(topic) = plan.apps[writer].output().map(str::to_owned) else { continue };
            let written = written_by(&plan.apps[writer]);
            for reader in plan.apps.iter_mut().filter(|app| app.outside.is_none()) {
                if reader.inputs().next() == Some(&topic) {
                    written.tell(reader, ["input-format", "key-format"]);
                } else if reader.further_inputs().any(|other| other == topic) {
                    written.tell(reader, ["other-format", "other-key-format"]);
                }
            }
        }
        if count(plan) == before {
            return;
        }
    }
}

fn written_by(app: &PlannedApp) -> Written {
    let given = |option| app.argument(option).map(|value| value.trim().to_ascii_lowercase());
    let (input, output) = (given("input-format"), given("output-format"));
    let envelope = given("envelope").filter(|envelope| envelope != "none");
    let has_schema = input.as_ref().is_some_and(|format| ![PLAIN, "long", "int", "double"].contains(&&**format));
    let keeps_bytes = app.spec.passes_records_on && output.is_none() && (has_schema || envelope.is_some());
    let encodes_keys = keeps_bytes || output.as_ref().is_some_and(|it| it != PLAIN) || app.spec.role == Role::Source;
    let registry = app.arguments.iter().filter(|(option, _)| option.starts_with(REGISTRY));
    Written {
        value: if keeps_bytes { input } else { output },
        key: given("output-key-format").or(given("key-format").filter(|_| encodes_keys)),
        envelope: envelope.filter(|_| keeps_bytes),
        registry: registry.map(|(option, value)| (option.clone(), value.clone())).collect(),
    }
}

impl Written {
    fn tell(&self, reader: &mut PlannedApp, [of_value, of_key]: [&str; 2]) {
        for (option, value) in [(of_value, &self.value), (of_key, &self.key), ("envelope", &self.envelope)] {
            value.iter().for_each(|value| reader.supply(option, value));
        }
        let is_encoded = [&self.value, &self.key].into_iter().flatten().any(|format| format != PLAIN);
        // Credentials must not go to another registry than their own.
        if is_encoded && !reader.arguments.keys().any(|option| option.starts_with(REGISTRY)) {
            self.registry.iter().for_each(|(option, value)| reader.supply(option, value));
        }
    }
}
