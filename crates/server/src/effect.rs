//! What a recipe comes to. An option can be in the definition and in properties, and under several spellings, and only
//! one of those is in effect: a property wins over the definition, a label over `*`, and the later over the earlier.

use std::collections::BTreeMap;

use leat_topology::outside::AppType;
use leat_topology::{AppNode, Arguments, Catalog, Translation, parse, properties};

use crate::release::Recipe;

/// A property, as one app takes it.
struct Override<'a> {
    property: &'a str,
    option: String,
    declared: String,
    value: &'a str,
    is_for_all: bool,
}

/// A recipe that plans the same, and says nothing that is not in effect. A property that overrides an option of the
/// definition is written into the definition, so that whoever edits that edits what runs.
pub fn in_effect(catalog: &Catalog, recipe: &Recipe) -> Recipe {
    let Ok(typed) = parse(&recipe.definition) else { return recipe.clone() };
    let (mut stream, mut folded) = (typed.clone(), recipe.clone());
    for (node, typed) in stream.apps.iter_mut().zip(&typed.apps) {
        let overrides = overrides(catalog, typed, recipe);
        let winner = |declared: &str| overrides.iter().rfind(|it| it.declared == declared);
        for own in overrides.iter().filter(|it| !it.is_for_all) {
            let is_outdated = winner(&own.declared).is_some_and(|winner| winner.property != own.property);
            let is_written = typed.options.iter().any(|(name, value)| {
                declared(catalog, typed, name, value).is_some_and(|(name, _)| name == own.declared)
            });
            // Without it, a property for all apps would win over the definition.
            let is_needed = overrides.iter().any(|it| it.is_for_all && it.declared == own.declared);
            if is_outdated || is_written && !is_needed {
                folded.properties.shift_remove(own.property);
            }
        }
        let option = |(name, value): (&String, &String)| {
            match declared(catalog, typed, name, value).and_then(|(declared, _)| winner(&declared)) {
                None => (name.clone(), value.clone()),
                // Some of Spring's names take their values in another form.
                Some(Override { option, value, .. }) => {
                    let is_same = declared(catalog, typed, name, value) == declared(catalog, typed, option, value);
                    (if is_same { name } else { option }.clone(), (*value).to_owned())
                }
            }
        };
        node.options = typed.options.iter().map(option).collect();
    }
    if stream != typed {
        folded.definition = stream.definition();
    }
    if parse(&folded.definition).is_ok_and(|again| again.apps == stream.apps) { folded } else { recipe.clone() }
}

/// The recipe with another definition, in which each option takes effect as it is written. So the properties that
/// would override one are left out, and so are those of apps that it does not have. There is a warning for each.
pub fn with_definition(catalog: &Catalog, old: &Recipe, definition: &str) -> (Recipe, Vec<String>) {
    let (mut recipe, mut warnings) =
        (Recipe { definition: definition.to_owned(), ..in_effect(catalog, old) }, Vec::new());
    let Ok(stream) = parse(definition) else { return (recipe, warnings) };
    let overrides_it = |property: &str, node: &AppNode| {
        let written: Vec<_> =
            node.options.iter().filter_map(|(name, value)| declared(catalog, node, name, value)).collect();
        let mut own = overrides(catalog, node, old).into_iter().filter(|it| !it.is_for_all && it.property == property);
        own.any(|it| written.iter().any(|(name, _)| *name == it.declared))
    };
    recipe.properties.retain(|property, _| {
        let Some(label) = properties::label_of(property) else { return true };
        let reason = match stream.apps.iter().find(|node| node.label == label) {
            None => "no app has that label now",
            Some(node) if overrides_it(property, node) => "the definition sets that option now",
            Some(_) => return true,
        };
        warnings.push(format!("the property {property} is dropped, as {reason}"));
        false
    });
    (recipe, warnings)
}

/// Whether the two differ in nothing but spaces, quotes, order, and what is not in effect.
pub fn is_same(catalog: &Catalog, a: &Recipe, b: &Recipe) -> bool {
    let [a, b] = [a, b].map(|recipe| in_effect(catalog, recipe));
    (parse(&a.definition), &a.properties, &a.functions) == (parse(&b.definition), &b.properties, &b.functions)
}

/// The options that a user has given each app, by its label and their declared names.
pub fn given(catalog: &Catalog, recipe: &Recipe) -> BTreeMap<String, Arguments> {
    let of_app = |node: &AppNode| {
        let written = node.options.iter().filter_map(|(name, value)| declared(catalog, node, name, value));
        let overrides = overrides(catalog, node, recipe);
        let overrides = overrides.iter().filter_map(|it| declared(catalog, node, &it.option, it.value));
        (node.label.clone(), written.chain(overrides).collect())
    };
    parse(&recipe.definition).unwrap_or_default().apps.iter().map(of_app).collect()
}

/// A warning for each option that is edited in the definition, under a property that overrides it as before.
pub fn edits_without_effect(catalog: &Catalog, old: &Recipe, new: &Recipe) -> Vec<String> {
    let (before, mut warnings) = (parse(&old.definition).unwrap_or_default(), Vec::new());
    for node in &parse(&new.definition).unwrap_or_default().apps {
        let (overrides, before) =
            (overrides(catalog, node, new), before.apps.iter().find(|old| old.label == node.label));
        for (name, value) in &node.options {
            let declared = declared(catalog, node, name, value).map(|(declared, _)| declared);
            if let Some(winner) = overrides.iter().rfind(|it| Some(&it.declared) == declared.as_ref())
                && winner.value != value
                && before.and_then(|before| before.options.get(name)) != Some(value)
                && old.properties.get(winner.property).is_some_and(|old| old == winner.value)
            {
                warnings.push(format!(
                    "--{name} of {} has no effect in the definition, as the property {} overrides it; change or \
                     remove that property",
                    node.label, winner.property
                ));
            }
        }
    }
    warnings
}

/// The declared name of an option, and its value. An outside app declares none, so its options stay as they are.
pub fn declared(catalog: &Catalog, node: &AppNode, name: &str, value: &str) -> Option<(String, String)> {
    // Where a source and a sink share a name, they also share the names of the options that both have.
    let specs = [AppType::Sink, AppType::Source].map(|place| catalog.find_at(&node.app, place).ok());
    if specs.iter().all(Option::is_none) {
        return Some((name.to_owned(), value.to_owned()));
    }
    specs.into_iter().flatten().find_map(|spec| match (catalog.translate)(spec, name, value) {
        Ok(Translation::Set(name, value)) => Some((name, value)),
        _ => None,
    })
}

/// In the order in which they are applied.
fn overrides<'a>(catalog: &Catalog, node: &AppNode, recipe: &'a Recipe) -> Vec<Override<'a>> {
    let of_property = |(property, value): (&'a String, &'a String)| {
        let (label, option) = properties::option_of(property)?;
        let declared = (label == "*" || label == node.label).then(|| declared(catalog, node, &option, value))??.0;
        Some(Override { property, option, declared, value, is_for_all: label == "*" })
    };
    let mut overrides: Vec<_> = recipe.properties.iter().filter_map(of_property).collect();
    overrides.sort_by_key(|it| !it.is_for_all);
    overrides
}

#[cfg(test)]
pub mod tests {
    use leat_runtime::options;

    use super::*;

    pub static CATALOG: Catalog = Catalog { apps: &[&leat_steps::BRIDGE], steps: &[], translate: options::translate };

    pub fn recipe(definition: &str, properties: &str) -> Recipe {
        Recipe {
            definition: definition.into(),
            properties: properties::split(properties).unwrap(),
            ..Recipe::default()
        }
    }

    #[test]
    fn a_new_definition_takes_effect_and_keeps_the_properties_that_it_does_not_contradict() {
        let old = recipe(
            ":t > a: bridge --log-level=x | b: bridge > :u",
            "app.a.log-level=y,app.a.logFormat=json,app.a.partitions=3,deployer.a.count=2,deployer.b.count=2",
        );
        let (new, warnings) = with_definition(&CATALOG, &old, ":t > a: bridge --log-level=z --log-format=text > :u");
        assert!(new.properties.keys().eq(["app.a.partitions", "deployer.a.count"]));
        assert!(given(&CATALOG, &new)["a"].values().eq(["z", "text", "3"]));
        assert_eq!(warnings.len(), 2, "{warnings:?}");
    }

    #[test]
    fn what_is_in_effect_gives_every_app_the_same_options() {
        let names = ["app.a.logLevel", "app.a.log-level", "app.*.log-level", "app.b.log-level", "app.*.LOG_LEVEL"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let properties: Vec<_> =
                (0..random.usize(..5)).map(|n| format!("{}=v{n}", random.choice(names).unwrap())).collect();
            let stored = recipe(":t > a: bridge --log-level=x | b: bridge > :u", &properties.join(","));
            let folded = in_effect(&CATALOG, &stored);
            assert_eq!(given(&CATALOG, &folded), given(&CATALOG, &stored), "{properties:?}");
            assert_eq!(parse(&folded.definition).unwrap().apps[0].options, given(&CATALOG, &stored)["a"]);
            assert!(in_effect(&CATALOG, &folded) == folded && is_same(&CATALOG, &folded, &stored), "{properties:?}");
        }
    }
}
