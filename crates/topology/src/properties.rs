//! Data Flow's deployment properties: `app.<label>.<option>`, `deployer.<label>.count` and the like.

use std::num::NonZeroUsize;

use leat_core::did_you_mean;
use leat_core::options::FromOption;

use crate::{Arguments, Report, Stream};

/// What `--fuse` stands for.
pub const FUSE_ALL: &str = "deployer.*.fuse";
const MAX_INSTANCES: usize = 1000;

/// Splits the value of `--properties`. A comma inside a value stays, unless what follows looks like a property.
pub fn split(text: &str) -> Result<Arguments, String> {
    let mut pairs: Vec<String> = Vec::new();
    for piece in text.split(',') {
        let starts_pair = piece.contains('=') && PREFIXES.iter().any(|prefix| piece.trim_start().starts_with(prefix));
        match pairs.last_mut() {
            Some(last) if !starts_pair => last.extend([",", piece]),
            _ => pairs.push(piece.to_owned()),
        }
    }
    let pair = |text: &String| {
        let (name, value) = text.split_once('=').ok_or("write each property as app.LABEL.OPTION=VALUE")?;
        Ok((name.trim().to_owned(), value.trim().to_owned()))
    };
    pairs.iter().filter(|text| !text.trim().is_empty()).map(pair).collect()
}

const PREFIXES: [&str; 4] = ["app.", "deployer.", "version.", "spring.cloud.dataflow."];

/// The label that a property is for, unless it is for all apps or none.
pub fn label_of(property: &str) -> Option<&str> {
    let mut parts = property.split('.');
    parts.next().filter(|kind| ["app", "deployer", "version"].contains(kind))?;
    parts.next().filter(|label| *label != "*")
}

/// The label or `*`, and the option, that an `app.` property sets.
pub fn option_of(property: &str) -> Option<(&str, String)> {
    let (label, option) = property.strip_prefix("app.")?.split_once('.')?;
    Some((label, long_name(option)))
}

/// One stream's properties, sorted by what they do.
#[derive(Default)]
pub(crate) struct Deployment<'a> {
    /// Label or `*`, option, value.
    options: Vec<(&'a str, String, &'a str)>,
    counts: Vec<(&'a str, usize)>,
    fused: Vec<(&'a str, bool)>,
    versions: Vec<(&'a str, &'a str)>,
}

impl<'a> Deployment<'a> {
    pub fn of(stream: &'a Stream, place: &str, report: &mut Report) -> Self {
        let labels = || stream.apps.iter().map(|app| app.label.as_str());
        let mut deployment = Self::default();
        for (property, value) in &stream.properties {
            if let Some(label) = label_of(property).filter(|label| !labels().any(|known| known == *label)) {
                let suggestion = did_you_mean(label, labels()).map(|known| format!("; did you mean `{known}`?"));
                report
                    .error(place, format!("{property}: no app is called `{label}`{}", suggestion.unwrap_or_default()));
                continue;
            }
            match property.splitn(3, '.').collect::<Vec<_>>()[..] {
                ["app", label, option] => deployment.options.push((label, long_name(option), value)),
                ["deployer", label, "count"] => match NonZeroUsize::from_option(value).map(NonZeroUsize::get) {
                    Ok(count) if count <= MAX_INSTANCES => deployment.counts.push((label, count)),
                    _ => report.error(place, format!("{property}: {value:?} is not a count from 1 to {MAX_INSTANCES}")),
                },
                ["deployer", label, "fuse"] => match bool::from_option(value) {
                    Ok(is_fused) => deployment.fused.push((label, is_fused)),
                    Err(error) => report.error(place, format!("{property}: {error}")),
                },
                ["version", label] if label != "*" => deployment.versions.push((label, value.trim())),
                ["deployer", _, setting] if setting.starts_with("kubernetes.") => {
                    report.warn(place, format!("{property} is only for `leat helm-values`, and is ignored here"));
                }
                _ if PREFIXES[1..].iter().any(|prefix| property.starts_with(prefix)) => {
                    report.warn(place, format!("{property} is for Data Flow's deployer, and is ignored"));
                }
                _ => report.error(place, format!("{property}: write app.LABEL.OPTION or deployer.LABEL.count")),
            }
        }
        deployment
    }

    /// The options set for exactly this label, which may be `*`.
    pub fn options(&self, label: &str) -> impl Iterator<Item = (&str, &str)> {
        self.options.iter().filter(move |(of, ..)| *of == label).map(|(_, name, value)| (name.as_str(), *value))
    }

    pub fn count(&self, label: &str) -> usize {
        for_label(&self.counts, label).unwrap_or(1)
    }

    /// Whether the app is to run inside the next one, if it is a step that can.
    pub fn fuses(&self, label: &str) -> bool {
        for_label(&self.fused, label).unwrap_or(false)
    }

    pub fn version(&self, label: &str) -> Option<&str> {
        self.versions.iter().find(|(of, _)| *of == label).map(|(_, version)| *version)
    }

    /// Data Flow then partitions what the app before it writes, by payload unless told otherwise.
    pub fn is_partitioned(&self, label: &str) -> bool {
        self.options(label)
            .any(|(name, value)| name.ends_with(".consumer.partitioned") && bool::from_option(value) == Ok(true))
    }
}

/// The app's own setting, or else that for all apps.
fn for_label<T: Copy>(settings: &[(&str, T)], label: &str) -> Option<T> {
    let given_for = |label| settings.iter().find(|(of, _)| *of == label).map(|(_, value)| *value);
    given_for(label).or(given_for("*"))
}

fn long_name(option: &str) -> String {
    match option.split_once('.') {
        Some(("producer", _)) => format!("spring.cloud.stream.bindings.output.{option}"),
        Some(("consumer", _)) => format!("spring.cloud.stream.bindings.input.{option}"),
        _ => option.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_and_quotes_inside_a_value_stay() {
        let properties = split("app.jdbc.columns=a,apple,b:x=='y' , deployer.*.count = 2").unwrap();
        assert_eq!(properties["app.jdbc.columns"], "a,apple,b:x=='y'");
        assert_eq!(properties["deployer.*.count"], "2");
        assert!(split("count").is_err());
    }
}
