//! Takes all that may be secret out of an app's options, and leaves references to the keys of one Kubernetes Secret.

use std::collections::BTreeMap;

use leat_core::placeholder;
use leat_runtime::options::{common, holds_secret};
use leat_topology::{Arguments, PlannedApp};
use serde::Serialize;
use serde_json::{Value, json};

use super::deployer::Pod;
use super::variables::may_be_secret;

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
    pub fn take_from(&mut self, app: &PlannedApp, options: &mut Arguments, pod: &Pod) -> References {
        let mut references = References::default();
        let mut variables = BTreeMap::new();
        let steps = app.steps();
        let values = options.values().chain(steps.iter().flat_map(|step| step.options.values()));
        let placeholders = values.flat_map(|value| placeholder::all(value));
        for placeholder in placeholders.filter(|placeholder| is_variable(placeholder.name)) {
            *variables.entry(placeholder.variable()).or_insert(true) &= placeholder.default.is_some();
        }
        for given in &pod.env {
            let name = given["name"].as_str().unwrap_or_default();
            variables.remove(name);
            references.env.push(self.hide(app, name, given));
        }
        for (variable, is_optional) in variables {
            // A variable that is missing from the Secret then keeps the value that `envFrom` gives it.
            let is_optional = is_optional || pod.values.contains_key("envFrom");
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
        let has_variables = !pod.env.is_empty() || pod.values.contains_key("envFrom");
        for option in exposed.chain(missing).collect::<Vec<_>>() {
            let key = format!("{}.{option}", app.name());
            let mut reference = json!({"name": self.name, "key": key});
            let mut holds = format!("--{option} of {}", app.name());
            // Such as SPRING_DATASOURCE_URL, which the app reads too.
            if options.shift_remove(&option).is_none() && has_variables {
                reference["optional"] = true.into();
                holds += ", unless one of its variables gives that";
            }
            references.secrets.insert(option, reference);
            self.keys.insert(key, holds);
        }
        references
    }

    /// A container's variable, with its value in the Secret if that may be secret.
    fn hide(&mut self, app: &PlannedApp, name: &str, variable: &Value) -> Value {
        if !variable["value"].as_str().is_some_and(|value| may_be_secret(name, value)) {
            return variable.clone();
        }
        let key = format!("{}.{name}", app.name());
        self.keys.insert(key.clone(), format!("the variable {name} of {}", app.name()));
        json!({"name": name, "valueFrom": {"secretKeyRef": {"name": self.name, "key": key}}})
    }
}

/// Whether a container can have a variable of that name.
fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}
