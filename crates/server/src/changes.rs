//! The difference between two releases, for people to read.

use std::collections::{BTreeMap, BTreeSet};

use leat_topology::{Catalog, fuse};
use serde::Serialize;

use crate::release::ReleasedApp;
use crate::secrets;

/// What a plan derives from an app's name, and so says nothing. Fused steps are shown one by one.
const IMPLIED: [&str; 3] = ["label", "take-over-from", fuse::OPTION];

#[derive(Serialize)]
pub struct Change {
    pub label: String,
    pub effect: Effect,
    settings: Vec<Setting>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Added,
    Removed,
    Restarted,
    Scaled,
}

/// A secret that has changed is masked on both sides.
#[derive(Serialize)]
struct Setting {
    name: String,
    from: Option<String>,
    to: Option<String>,
}

pub fn between(catalog: &Catalog, old: &[ReleasedApp], new: &[ReleasedApp]) -> Vec<Change> {
    let kept = new.iter().map(|app| (old.iter().find(|old| old.label == app.label), Some(app)));
    let removed = old.iter().filter(|app| new.iter().all(|new| new.label != app.label)).map(|app| (Some(app), None));
    let change = |(old, new): (Option<&ReleasedApp>, Option<&ReleasedApp>)| {
        let effect = match (old, new) {
            (None, _) => Effect::Added,
            (_, None) => Effect::Removed,
            (Some(old), Some(new)) if !old.runs_like(new) => Effect::Restarted,
            (Some(old), Some(new)) if old.count != new.count => Effect::Scaled,
            _ => return None,
        };
        let (before, after) = (settings(old), settings(new));
        let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        let settings = names.into_iter().filter(|name| before.get(*name) != after.get(*name)).map(|name| {
            let shown = |value: &String| secrets::shown(catalog, name, value);
            let (from, to) = (before.get(name).map(shown), after.get(name).map(shown));
            let to = if from == to { to.map(|masked| masked + " (with another secret)") } else { to };
            Setting { name: name.clone(), from, to }
        });
        Some(Change { label: new.or(old)?.label.clone(), effect, settings: settings.collect() })
    };
    kept.chain(removed).filter_map(change).collect()
}

fn settings(app: Option<&ReleasedApp>) -> BTreeMap<String, String> {
    let Some(app) = app else { return BTreeMap::new() };
    let name = app.name();
    let is_implied = |option: &str, value: &str| IMPLIED.contains(&option) || option == "group" && value == name;
    let options = app.settings().into_iter().filter(|(option, value)| !is_implied(option, value));
    let mut settings: BTreeMap<_, _> = options.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    settings.extend((app.app != app.label).then(|| ("(app)".to_owned(), app.app.clone())));
    let steps = app.steps();
    let labels = Vec::from_iter(steps.iter().map(|step| step.label()));
    settings.extend((!steps.is_empty()).then(|| ("(steps)".to_owned(), labels.join(" | "))));
    for (step, label) in steps.iter().zip(labels) {
        settings.extend((step.app != label).then(|| (format!("{label}: (app)"), step.app.clone())));
        settings.extend(step.options.iter().map(|(option, value)| (format!("{label}: {option}"), value.clone())));
    }
    settings.extend((app.count != 1).then(|| ("(count)".to_owned(), app.count.to_string())));
    settings.extend(app.outside.iter().map(|of| ("(version)".to_owned(), format!("{} at {}", of.version, of.uri))));
    settings
}
