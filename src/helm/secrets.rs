//! Takes all that may be secret out of an app's options, and leaves references to the keys of one Kubernetes Secret.

use std::collections::BTreeMap;

use leat_runtime::options::{common, is_secret};
use leat_topology::{Arguments, PlannedApp};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Default, Serialize)]
pub struct References {
    /// By option.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    secrets: BTreeMap<String, Value>,
    /// A container's `env`, for placeholders.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    env: Vec<Value>,
}

pub struct Secret<'a> {
    pub name: &'a str,
    /// What each key has to hold.
    pub keys: BTreeMap<String, String>,
}

impl Secret<'_> {
    pub fn take_from(&mut self, app: &PlannedApp, options: &mut Arguments) -> References {
        let mut references = References::default();
        let mut variables = BTreeMap::new();
        for (variable, has_default) in options.values().flat_map(|value| placeholders(value)) {
            *variables.entry(variable).or_insert(true) &= has_default;
        }
        for (variable, is_optional) in variables {
            let mut reference = json!({"name": self.name, "key": variable});
            if is_optional {
                reference["optional"] = true.into();
            } else {
                self.keys.insert(variable.clone(), format!("the value of ${{{variable}}}"));
            }
            references.env.push(json!({"name": variable, "valueFrom": {"secretKeyRef": reference}}));
        }

        let is_exposed = |(option, value): &(&String, &String)| is_secret(app.spec, option) && !is_placeholder(value);
        let exposed = options.iter().filter(is_exposed).map(|(option, _)| option.clone());
        // What `leat run` would make up, such as a SQLite file, has no place in a pod.
        let made_up = app.spec.trial_defaults.first().map(|(option, _)| (*option).to_owned());
        let missing =
            made_up.filter(|option| !options.contains_key(option) && !options.contains_key(common::CONFIG.name));
        for option in exposed.chain(missing).collect::<Vec<_>>() {
            options.shift_remove(&option);
            let key = format!("{}.{option}", app.name());
            references.secrets.insert(option.clone(), json!({"name": self.name, "key": key}));
            self.keys.insert(key, format!("--{option} of {}", app.name()));
        }
        references
    }
}

/// Whether a value is one `${VARIABLE}` and no more. A default may itself be the secret.
fn is_placeholder(value: &str) -> bool {
    value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).is_some_and(is_variable)
}

fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

/// The variable of each placeholder, in the spelling that an app finds for all of them, and whether it has a default.
fn placeholders(mut rest: &str) -> Vec<(String, bool)> {
    let mut found = Vec::new();
    while let Some((before, (inside, after))) =
        rest.split_once("${").and_then(|(before, after)| Some((before, after.split_once('}')?)))
    {
        let (name, has_default) = inside.split_once(':').map_or((inside, false), |(name, _)| (name, true));
        if !before.ends_with('\\') && is_variable(name) {
            found.push((name.to_ascii_uppercase().replace(['.', '-'], "_"), has_default));
        }
        rest = after;
    }
    found
}
