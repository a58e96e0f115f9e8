//! Puts stored secrets in place of the masks in an edited recipe.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use leat_core::secret::{MASK, mask_urls, replace_ranges, url_secrets};
use leat_runtime::options::common::FUNCTION;
use leat_runtime::options::secrets::{is_all_secret, option_of};
use leat_topology::{Arguments, Catalog, parse, properties};

use super::shown;
use crate::effect;
use crate::error::{Error, Result};
use crate::release::Recipe;

/// With these, a URL leads to another server than the one before its path.
const HOST_PARAMETERS: [&str; 6] = ["host", "hostaddr", "port", "socket", "proxyhost", "proxyport"];

/// A value that has got a secret back.
struct Kept {
    /// The option or property, for messages.
    name: String,
    stored: String,
    restored: String,
}

/// A mask stands for the stored secret, for as long as that would go to the same hosts. Any other mask is refused.
pub fn restore(catalog: &Catalog, mut recipe: Recipe, stored: &Recipe) -> Result<Recipe> {
    let (typed, known) = (parse(&recipe.definition).map_err(Error::invalid)?, parse(&stored.definition));
    let (mut restored, known) = (typed.clone(), known.unwrap_or_default());
    let (given_before, mut kept) = (effect::given(catalog, stored), Vec::new());
    let in_effect = |label: &str, option: &str| {
        let (declared, _) = effect::declared(catalog, known.apps.iter().find(|app| app.label == label)?, option, "")?;
        given_before.get(label)?.get(&declared)
    };
    for (name, value) in &mut recipe.properties {
        let in_effect = properties::option_of(name).and_then(|(label, option)| in_effect(label, &option));
        let candidates = [stored.properties.get(name), in_effect];
        kept.extend(put_back(catalog, (name, option_of(name)), value, candidates)?);
    }
    for app in &mut restored.apps {
        let written = known.apps.iter().find(|known| known.label == app.label);
        for (name, value) in &mut app.options {
            let candidates = [in_effect(&app.label, name), written.and_then(|written| written.options.get(name))];
            kept.extend(put_back(catalog, (&format!("--{name}"), name), value, candidates)?);
        }
    }
    for (name, value) in &mut restored.from_options {
        put_back(catalog, (&format!("--{name}"), name), value, [known.from_options.get(name), None])?;
    }
    let as_typed = recipe.clone();
    for (name, steps) in &mut recipe.functions {
        let former = former_function(name, &as_typed, stored)?;
        put_back(catalog, (&format!("the function {name}"), &format!("{FUNCTION}{name}")), steps, [former, None])?;
    }
    if restored == known {
        recipe.definition.clone_from(&stored.definition);
    } else if restored != typed {
        recipe.definition = restored.definition();
    }
    check_hosts(&kept, &given_before, &effect::given(catalog, &recipe))?;
    Ok(recipe)
}

/// The stored steps that a function was edited from. Names can be swapped or used again, so the masked text goes first.
fn former_function<'s>(
    name: &str,
    Recipe { functions: typed, .. }: &Recipe,
    Recipe { functions: stored, .. }: &'s Recipe,
) -> Result<Option<&'s String>> {
    let steps = &typed[name];
    let alike = || stored.iter().filter(|(_, stored)| mask_urls(stored) == *steps);
    let is_taken = |other: &str| other != name && typed.get(other) == Some(steps);
    let free: BTreeSet<_> = alike().filter(|(other, _)| !is_taken(other)).map(|(_, stored)| stored).collect();
    // With none free, this is a copy of one that stays.
    let candidates = if free.is_empty() { alike().map(|(_, stored)| stored).collect() } else { free };
    match candidates.len() {
        0 => Ok(stored.get(name)),
        1 => Ok(candidates.first().copied()),
        _ => Err(Error::invalid(format!(
            "the function {name} has a masked secret, and could be any of several that look alike; give it again"
        ))),
    }
}

fn put_back(
    catalog: &Catalog,
    (name, option): (&str, &str),
    value: &mut String,
    candidates: [Option<&String>; 2],
) -> Result<Option<Kept>> {
    let has_masked_url = url_secrets(value).into_iter().any(|secret| value[secret].contains(MASK));
    // Stars that were stored as a value are no mask.
    let is_masked = (has_masked_url || value.contains(MASK) && is_all_secret(catalog, option, value))
        && !candidates.contains(&Some(value));
    if !is_masked {
        return Ok(None);
    }
    let restored = |stored: &String| match shown(catalog, option, stored) {
        shown if shown == *value => Some(stored.clone()),
        shown if shown == MASK || !has_masked_url => None,
        _ => with_url_secrets(value, stored),
    };
    let found = candidates.into_iter().flatten().find_map(|stored| Some((stored.clone(), restored(stored)?)));
    let (stored, restored) = found.ok_or_else(|| {
        Error::invalid(match has_masked_url {
            true => format!(
                "{name} has a masked secret, which is kept only for the same name, user and host; give it again"
            ),
            false => format!("{name} is masked; give its real value"),
        })
    })?;
    value.clone_from(&restored);
    Ok(Some(Kept { name: name.to_owned(), stored, restored }))
}

/// The edited text with each mask filled from the same place of the stored one.
fn with_url_secrets(edited: &str, stored: &str) -> Option<String> {
    let known: Vec<_> = secrets_by_place(stored).collect();
    let masks = secrets_by_place(edited).filter(|(_, secret)| edited[secret.clone()].contains(MASK));
    let fill = |(place, mask): (String, Range<usize>)| {
        let (_, real) = known.iter().find(|(known, _)| *known == place).filter(|_| edited[mask.clone()] == *MASK)?;
        Some((mask, &stored[real.clone()]))
    };
    Some(replace_ranges(edited, masks.map(fill).collect::<Option<Vec<_>>>()?).into_owned())
}

/// Each secret of the URLs in a text, with what tells it from others: its host, and its user or parameter.
fn secrets_by_place(text: &str) -> impl Iterator<Item = (String, Range<usize>)> {
    let masked = mask_urls(text);
    let place = |secret: Range<usize>| {
        let before = &masked[..secret.start];
        let host = before.rfind("://").map_or("", |scheme_end| host(&masked[scheme_end + "://".len()..]));
        format!("{host} {}", before.rsplit(['/', '?', '&', ';']).next().unwrap_or_default())
    };
    url_secrets(&masked).into_iter().map(place).collect::<Vec<_>>().into_iter().zip(url_secrets(text))
}

/// With its port. The URL's password must be masked, as it may hold anything.
fn host(after_scheme: &str) -> &str {
    let authority = after_scheme.split(|c: char| c.is_whitespace() || "/?;'\"".contains(c)).next();
    authority.and_then(|authority| authority.rsplit('@').next()).unwrap_or_default()
}

/// Whoever edits an address cannot see the secret that would follow it there, and may not think of it.
fn check_hosts(kept: &[Kept], old: &BTreeMap<String, Arguments>, new: &BTreeMap<String, Arguments>) -> Result<()> {
    for Kept { name, stored, restored } in kept {
        for (label, options) in new {
            for (option, _) in options.iter().filter(|(_, value)| *value == restored) {
                let mut holders = old.values().filter(|old| old.values().any(|value| value == stored));
                if !holders.any(|old| addresses(old, option) == addresses(options, option)) {
                    return Err(Error::invalid(format!(
                        "{name} is masked, and {label} would now send it to another host; give it again"
                    )));
                }
            }
        }
    }
    Ok(())
}

/// Where an app with these options would send the one that is `secret`.
fn addresses(options: &Arguments, secret: &str) -> BTreeSet<String> {
    let mut addresses = BTreeSet::new();
    for (option, value) in options {
        let (name, value) = (option.to_ascii_lowercase(), mask_urls(value).to_ascii_lowercase());
        let is_for_brokers = name.ends_with("brokers") || name.contains("bootstrap");
        // `--host` alone is where the app itself listens.
        let is_address =
            ["url", "uri", "url-expression", "endpoint", "-host", ".host"].iter().any(|end| name.ends_with(end));
        if secret.contains("kafka.") != (is_for_brokers || name.contains("kafka.")) {
            continue;
        } else if (is_address || option == secret) && value.contains("://") {
            addresses.extend(value.split("://").skip(1).map(|rest| host(rest).to_owned()));
            let leads_elsewhere = |it: &&str| it.split_once('=').is_some_and(|it| HOST_PARAMETERS.contains(&it.0));
            addresses.extend(value.split(['?', '&', ';']).filter(leads_elsewhere).map(str::to_owned));
        } else if is_for_brokers || is_address {
            addresses.insert(value);
        }
    }
    addresses
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::effect::tests::{CATALOG, recipe};
    use crate::secrets::shown_recipe;

    /// What is stored after this part of the shown definition is replaced.
    fn edit(definition: &str, from: &str, to: &str) -> Result<String, String> {
        let stored = recipe(definition, "");
        let shown = shown_recipe(&CATALOG, &stored).definition;
        assert!(shown.contains(from) && !shown.contains("hunter"), "{shown}");
        let restored = restore(&CATALOG, recipe(&shown.replace(from, to), ""), &stored);
        restored.map(|recipe| recipe.definition).map_err(|error| error.message)
    }

    #[test]
    fn a_url_keeps_its_secrets_through_an_edit_of_its_path_or_parameters() {
        let stored = "a --db=mysql://me:hunter/2@db:1/shop?token=hunter3";
        for (from, to) in [("/shop", "/stock"), ("?token", "?ssl=true&token")] {
            assert_eq!(edit(stored, from, to), Ok(stored.replace(from, to)));
        }
        assert_eq!(edit(stored, "me:******", "you:new"), Ok(stored.replace("me:hunter/2", "you:new")));
    }

    #[test]
    fn a_function_is_masked_and_keeps_its_secret_through_an_edit() {
        let with =
            |steps: &str| Recipe { functions: [("token".to_owned(), steps.to_owned())].into(), ..recipe("a", "") };
        let steps = r#"transform --expression="'https://me:hunter2@h/a?token=hunter3'""#;
        let shown = shown_recipe(&CATALOG, &with(steps)).functions["token"].clone();
        assert_eq!(shown, steps.replace("hunter2", MASK).replace("hunter3", MASK));
        let edit = |from, to| restore(&CATALOG, with(&shown.replace(from, to)), &with(steps));
        assert_eq!(edit("/a?", "/b?").unwrap().functions["token"], steps.replace("/a?", "/b?"));
        assert!(edit("@h/", "@other/").is_err());
    }

    #[test]
    fn a_renamed_function_keeps_its_secret_unless_another_looks_the_same() {
        let with = |functions: &[(&str, &str)]| {
            let steps = |token| format!(r#"transform --expression="'https://h/a?token={token}'""#);
            let functions = functions.iter().map(|(name, token)| (name.to_string(), steps(token))).collect();
            Recipe { functions, ..recipe("a", "") }
        };
        let rename = |stored| restore(&CATALOG, with(&[("new", MASK)]), &with(stored)).map(|it| it.functions);
        assert_eq!(rename(&[("a", "hunter2")]).unwrap(), with(&[("new", "hunter2")]).functions);
        let alike = [("a", "hunter2"), ("b", "hunter3")];
        assert!(rename(&alike).is_err_and(|error| error.message.contains("look alike")));
        assert!(restore(&CATALOG, with(&[("a", MASK)]), &with(&alike)).is_err());
        assert_eq!(
            restore(&CATALOG, with(&[("a", MASK), ("b", MASK)]), &with(&alike)).unwrap().functions,
            with(&alike).functions
        );

        let swapped = with(&[("a", &format!("{MASK}&b")), ("b", &format!("{MASK}&a"))]);
        let restored = restore(&CATALOG, swapped, &with(&[("a", "hunter2&a"), ("b", "hunter3&b")]));
        assert_eq!(restored.unwrap().functions, with(&[("a", "hunter3&b"), ("b", "hunter2&a")]).functions);
    }

    #[test]
    fn a_kept_secret_never_goes_to_another_host_and_a_mask_is_never_stored() {
        let in_url = "a --db=postgresql://me:hunter2@db:1/shop";
        let apart = "a --url=postgresql://db/shop --password=hunter2 --brokers=k:1 --kafka.sasl.password=hunter3";
        for (stored, from, to) in [
            (in_url, "@db", "@other"),
            (in_url, ":1/", ":2/"),
            (in_url, "/shop", "/shop?host=other"),
            (in_url, "me:", "you:"),
            (in_url, "******", "******x"),
            (apart, "//db", "//other"),
            (apart, "postgresql://db/shop", "${OTHER}"),
            (apart, "k:1", "other:1"),
            (apart, "=****** --b", "=******x --b"),
        ] {
            assert!(edit(stored, from, to).is_err_and(|error| error.contains("masked")), "{to}");
        }
        assert_eq!(edit(apart, "/shop", "/stock"), Ok(apart.replace("/shop", "/stock")));
    }
}
