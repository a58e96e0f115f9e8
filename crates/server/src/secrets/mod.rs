//! Masks secrets in all that the server shows, and puts them back into what it is sent in return.

mod restore;

use leat_core::placeholder;
use leat_core::secret::{MASK, is_secret_name, mask_urls, url_secrets};
use leat_runtime::options::{self, Placeholders};
use leat_topology::{Arguments, Catalog, Translation, parse};
pub use restore::restore;

use crate::platform::Platform;
use crate::release::{App, Recipe};

/// Masking a shorter value in a log would give it away by what is left.
const SHORTEST: usize = 4;
/// In these URLs only a password and some parameters are secret. In others, such as a webhook's, the path may be too.
const DATABASES: [&str; 7] =
    ["postgres://", "postgresql://", "mysql://", "mariadb://", "sqlite:", "mongodb://", "mongodb+srv://"];

/// By the option's name alone, so that one rule serves definitions, `app.*` properties and outside apps.
pub fn is_secret(catalog: &Catalog, name: &str) -> bool {
    is_secret_name(name)
        || catalog.apps.iter().any(|app| {
            matches!((catalog.translate)(app, name, ""), Ok(Translation::Set(name, _)) if options::is_secret(app, &name))
        })
}

pub fn shown(catalog: &Catalog, name: &str, value: &str) -> String {
    if is_all_secret(catalog, name, value) { MASK.to_owned() } else { mask_urls(value) }
}

/// A value that only names a variable gives nothing away.
fn is_all_secret(catalog: &Catalog, name: &str, value: &str) -> bool {
    !placeholder::is_only_a_name(value) && !is_database_url(name, value) && is_secret(catalog, name)
}

fn is_database_url(name: &str, value: &str) -> bool {
    let (name, url) = (name.to_ascii_lowercase(), mask_urls(value).to_ascii_lowercase());
    let url = url.strip_prefix("jdbc:").unwrap_or(&url);
    // MySQL's `(host=…,password=…)` and MongoDB's `authMechanismProperties` hold secrets in a syntax of their own.
    let is_plain = !url.contains(|c: char| c.is_whitespace() || c == '(') && !url.contains("authmechanismproperties");
    (name.ends_with("url") || name.ends_with("uri")) && DATABASES.iter().any(|it| url.starts_with(it)) && is_plain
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
        let is_clean = masked == typed && !may_have_secret(catalog, &recipe.definition);
        if is_clean { recipe.definition.clone() } else { masked.definition() }
    });
    let properties =
        recipe.properties.iter().map(|(name, value)| (name.clone(), shown(catalog, option_of(name), value)));
    Recipe {
        definition: definition.unwrap_or_else(|_| MASK.to_owned()),
        properties: properties.collect(),
        functions: recipe.functions.clone(),
    }
}

/// What the parser drops, such as the first of a repeated option, is still in the text.
fn may_have_secret(catalog: &Catalog, definition: &str) -> bool {
    let mut options = definition.split("--").skip(1).filter_map(|option| option.split_once('='));
    !url_secrets(definition).is_empty()
        || options.any(|(name, rest)| {
            let value = rest.split('|').next().unwrap_or_default().trim().trim_matches(['\'', '"']);
            is_all_secret(catalog, name.trim(), value)
        })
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
            for (name, value) in resolved.family("") {
                values.extend(is_all_secret(platform.catalog, name, value).then(|| value.to_owned()));
                values.extend(url_secrets(value).into_iter().map(|secret| value[secret].to_owned()));
            }
        }
        values.retain(|value| value.len() >= SHORTEST);
        values.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        values.dedup();
        Self(values)
    }

    pub fn mask(&self, text: &str) -> String {
        mask_urls(&self.0.iter().fold(text.to_owned(), |text, value| text.replace(value, MASK)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::effect::tests::{CATALOG, recipe};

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

        let repeated = recipe("a --password=hunter2 --password=${P}", "");
        assert_eq!(shown_recipe(&CATALOG, &repeated).definition, "a --password=${P}");
    }
}
