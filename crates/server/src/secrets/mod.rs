//! Masks secrets in all that the server shows, and puts them back into what it is sent in return.

mod restore;

use leat_core::secret::{MASK, mask_urls, replace_ranges, url_secrets};
use leat_runtime::options::secrets::{is_all_secret, option_of, secret_parts};
use leat_runtime::options::{Environment, Placeholders};
use leat_topology::{Arguments, Catalog, parse};
pub use restore::restore;

use crate::release::{Recipe, ReleasedApp};

/// Masking a shorter value in a log would give it away by what is left.
const SHORTEST: usize = 4;

pub fn shown(catalog: &Catalog, name: &str, value: &str) -> String {
    replace_ranges(value, secret_parts(catalog, name, value).into_iter().map(|secret| (secret, MASK))).into_owned()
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
        functions: recipe.functions.iter().map(|(name, steps)| (name.clone(), mask_urls(steps))).collect(),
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

/// The values that must not appear in what apps have written, which an outside app may well print.
pub struct Values(Vec<String>);

impl Values {
    pub fn of<'a>(
        catalog: &Catalog,
        (environment, its_secrets): (&Environment, &[String]),
        apps: impl IntoIterator<Item = &'a ReleasedApp>,
    ) -> Self {
        let mut values = its_secrets.to_vec();
        for app in apps {
            let (resolved, _) = Placeholders::resolve(&app.arguments, environment);
            for (name, value) in resolved.family("") {
                values.extend(is_all_secret(catalog, name, value).then(|| value.to_owned()));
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
