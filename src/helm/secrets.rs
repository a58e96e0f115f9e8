//! Takes all that may be secret out of an app's options, and leaves references to the keys of one Kubernetes Secret.

use std::collections::BTreeMap;

use leat_core::placeholder;
use leat_runtime::options::{common, holds_secret};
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
        let placeholders = options.values().flat_map(|value| placeholder::all(value));
        for placeholder in placeholders.filter(|placeholder| is_variable(placeholder.name)) {
            *variables.entry(placeholder.variable()).or_insert(true) &= placeholder.default.is_some();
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

        let is_exposed = |(option, value): &(&String, &String)| {
            holds_secret(app.spec, option, value) && !placeholder::is_only_a_name(value)
        };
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

/// Whether a container can have a variable of that name.
fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}
