//! Masks secrets in all that the server shows, and puts them back into what it is sent in return.

use leat_runtime::options::{self, Placeholders};
use leat_topology::{Arguments, Catalog, Translation, parse, secrets};

use crate::error::{Error, Result};
use crate::platform::Platform;
use crate::release::{App, Recipe};

const MASK: &str = "******";
/// Masking a shorter value in a log would give it away by what is left.
const SHORTEST: usize = 4;

/// By the option's name alone, so that one rule serves definitions, `app.*` properties and outside apps.
pub fn is_secret(catalog: &Catalog, name: &str) -> bool {
    leat_core::secret::is_secret_name(name)
        || catalog.apps.iter().any(|app| {
            matches!((catalog.translate)(app, name, ""), Ok(Translation::Set(name, _)) if options::is_secret(app, &name))
        })
}

/// A value that only names a variable gives nothing away.
pub fn shown(catalog: &Catalog, name: &str, value: &str) -> String {
    let variable = value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    let is_variable = variable.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)));
    if !is_variable && is_secret(catalog, name) { MASK.to_owned() } else { leat_core::secret::mask_urls(value) }
}

pub fn shown_options(catalog: &Catalog, options: &Arguments) -> Arguments {
    options.iter().map(|(name, value)| (name.clone(), shown(catalog, name, value))).collect()
}

/// A definition with no secret stays as it was typed.
pub fn shown_recipe(catalog: &Catalog, recipe: &Recipe) -> Recipe {
    let definition = parse(&recipe.definition).map(|typed| {
        let mut masked = typed.clone();
        masked.apps.iter_mut().for_each(|app| app.options = shown_options(catalog, &app.options));
        masked.from_options = shown_options(catalog, &typed.from_options);
        // What the parser drops, such as the first of a repeated option, is still in the text.
        let is_clean = masked == typed && secrets::masked(&recipe.definition) == recipe.definition;
        if is_clean { recipe.definition.clone() } else { masked.definition() }
    });
    let properties =
        recipe.properties.iter().map(|(name, value)| (name.clone(), shown(catalog, option_of(name), value)));
    Recipe {
        definition: definition.unwrap_or_else(|_| secrets::masked(&recipe.definition)),
        properties: properties.collect(),
        functions: recipe.functions.clone(),
    }
}

/// A value that comes back as it was shown stands for the stored one.
pub fn restore(catalog: &Catalog, mut recipe: Recipe, stored: &Recipe) -> Result<Recipe> {
    let put_back = |name: &str, option: &str, value: &mut String, stored: Option<&String>| {
        match stored.filter(|stored| shown(catalog, option, stored) == *value) {
            Some(stored) => value.clone_from(stored),
            None if value == MASK => return Err(Error::invalid(format!("{name} is masked; give its real value"))),
            None => {}
        }
        Ok(())
    };
    for (name, value) in &mut recipe.properties {
        put_back(name, option_of(name), value, stored.properties.get(name))?;
    }
    let (typed, known) = (parse(&recipe.definition).map_err(Error::invalid)?, parse(&stored.definition));
    let (mut restored, known) = (typed.clone(), known.unwrap_or_default());
    for app in &mut restored.apps {
        let known = known.apps.iter().find(|known| known.label == app.label);
        for (name, value) in &mut app.options {
            put_back(&format!("--{name}"), name, value, known.and_then(|known| known.options.get(name)))?;
        }
    }
    if restored == known {
        recipe.definition.clone_from(&stored.definition);
    } else if restored != typed {
        recipe.definition = restored.definition();
    }
    Ok(recipe)
}

fn option_of(property: &str) -> &str {
    property.splitn(3, '.').nth(2).unwrap_or(property)
}

/// The values that must not appear in what apps have written, which an outside app may well print.
pub struct Values(Vec<String>);

impl Values {
    pub fn of<'a>(platform: &Platform, apps: impl IntoIterator<Item = &'a App>) -> Self {
        let mut values = platform.secret_values.clone();
        for app in apps {
            let (resolved, _) = Placeholders::resolve(&app.arguments, &platform.environment);
            let secrets = resolved.family("").filter(|(name, _)| is_secret(platform.catalog, name));
            values.extend(secrets.map(|(_, value)| value.to_owned()));
        }
        values.retain(|value| value.len() >= SHORTEST);
        values.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        values.dedup();
        Self(values)
    }

    pub fn mask(&self, text: &str) -> String {
        leat_core::secret::mask_urls(&self.0.iter().fold(text.to_owned(), |text, value| text.replace(value, MASK)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    static CATALOG: Catalog = Catalog { apps: &[], translate: options::translate };

    fn recipe(definition: &str, properties: &str) -> Recipe {
        let properties = leat_topology::properties::split(properties).unwrap();
        Recipe { definition: definition.into(), properties, ..Recipe::default() }
    }

    #[test]
    fn what_is_shown_hides_each_secret_and_comes_back_whole() {
        let stored = recipe(
            "a --password=hunter2 --password='hunter 3' --site=http://u:hunter4@h/?token=hunter5&n=1 | b --token=${T}",
            "app.*.api-key=hunter6,app.b.site=x://h;password=hunter7,app.b.e=payload.token=='t'",
        );
        let shown = shown_recipe(&CATALOG, &stored);
        assert!(!serde_json::to_string(&shown).unwrap().contains("hunter"));
        assert!(shown.definition.ends_with("&n=1 | b --token=${T}"));
        assert_eq!(shown.properties["app.b.e"], "payload.token=='t'");
        assert!(restore(&CATALOG, shown.clone(), &stored).unwrap() == stored);

        let edited = Recipe { definition: format!("{} --n=2", shown.definition), ..shown };
        assert!(restore(&CATALOG, edited, &stored).unwrap().definition.contains("--password='hunter 3'"));
        let moved = restore(&CATALOG, recipe("c --password=******", ""), &stored);
        assert_eq!(moved.err().unwrap().message, "--password is masked; give its real value");
    }
}
