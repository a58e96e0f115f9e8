//! Which parts of an option are secret, where only its name is known. So one rule serves definitions, `app.*`
//! properties and outside apps.

use std::ops::Range;

use leat_core::placeholder;
use leat_core::secret::{is_secret_name, mask_urls, url_secrets};
use leat_topology::{Catalog, Translation};

use super::{common, is_secret};

/// In these URLs only a password and some parameters are secret. In others, such as a webhook's, the path may be too.
const DATABASES: [&str; 7] =
    ["postgres://", "postgresql://", "mysql://", "mariadb://", "sqlite:", "mongodb://", "mongodb+srv://"];

/// Byte ranges of the value, in order and apart.
pub fn secret_parts(catalog: &Catalog, name: &str, value: &str) -> Vec<Range<usize>> {
    if is_all_secret(catalog, name, value) { std::iter::once(0..value.len()).collect() } else { url_secrets(value) }
}

/// A value that only names a variable gives nothing away.
pub fn is_all_secret(catalog: &Catalog, name: &str, value: &str) -> bool {
    !placeholder::is_only_a_name(value) && !is_database_url(name, value) && has_secret_name(catalog, name)
}

fn has_secret_name(catalog: &Catalog, name: &str) -> bool {
    let is_declared_secret =
        |app| matches!((catalog.translate)(app, name, ""), Ok(Translation::Set(name, _)) if is_secret(app, &name));
    // What a function is called says nothing of its steps.
    !name.starts_with(common::FUNCTION)
        && (is_secret_name(name) || catalog.apps.iter().copied().any(is_declared_secret))
}

fn is_database_url(name: &str, value: &str) -> bool {
    let (name, url) = (name.to_ascii_lowercase(), mask_urls(value).to_ascii_lowercase());
    let url = url.strip_prefix("jdbc:").unwrap_or(&url);
    // MySQL's `(host=…,password=…)` and MongoDB's `authMechanismProperties` hold secrets in a syntax of their own.
    let is_plain = !url.contains(|c: char| c.is_whitespace() || c == '(') && !url.contains("authmechanismproperties");
    (name.ends_with("url") || name.ends_with("uri")) && DATABASES.iter().any(|it| url.starts_with(it)) && is_plain
}

/// The option that a deployment property such as `app.jdbc.password` sets.
pub fn option_of(property: &str) -> &str {
    property.splitn(3, '.').nth(2).unwrap_or(property)
}
