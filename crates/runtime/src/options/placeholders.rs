//! `${VAR}` and `${VAR:default}` in option values.

use leat_core::options::{OptionError, Options};
use leat_topology::Arguments;

use super::Environment;

/// Remembers what was filled in, since it may be secret, and what could not be.
#[derive(Default)]
pub struct Placeholders {
    /// The option, the placeholder as written, and its value.
    filled: Vec<(String, String, String)>,
    pub unresolved: Vec<OptionError>,
}

impl Placeholders {
    /// A placeholder with no value is left as it is. `\${` stands for a literal `${`.
    pub fn resolve(arguments: &Arguments, environment: &Environment) -> (Options, Self) {
        let mut placeholders = Self::default();
        let options =
            arguments.iter().map(|(name, value)| (name, placeholders.fill(name, value, environment))).collect();
        (options, placeholders)
    }

    /// Puts placeholders back into an error that quotes their values. An error that only stems from an
    /// unresolved one says nothing new, and gives `None`.
    pub fn conceal(&self, mut error: OptionError) -> Option<OptionError> {
        for (_, written, value) in
            self.filled.iter().filter(|(option, _, value)| *option == error.option && !value.is_empty())
        {
            error.message = error.message.replace(value, written);
        }
        self.unresolved.iter().all(|unresolved| unresolved.option != error.option).then_some(error)
    }

    fn fill(&mut self, option: &str, mut rest: &str, environment: &Environment) -> String {
        let mut filled = String::new();
        while let Some((before, from_brace)) = rest.find("${").map(|start| rest.split_at(start))
            && let Some(end) = from_brace.find('}')
        {
            let (written, after) = from_brace.split_at(end + 1);
            rest = after;
            if let Some(before) = before.strip_suffix('\\') {
                filled.extend([before, written]);
                continue;
            }
            let inside = &written[2..end];
            let (name, default) =
                inside.split_once(':').map_or((inside, None), |(name, default)| (name, Some(default)));
            let relaxed = name.to_ascii_uppercase().replace(['.', '-'], "_");
            let value = environment.get(name).or_else(|| environment.get(&relaxed));
            self.filled.extend(value.map(|value| (option.to_owned(), written.to_owned(), value.clone())));
            let value = value.map(String::as_str).or(default);
            if value.is_none() {
                let message = format!(
                    "{relaxed} is not set; set it, give a default as ${{{name}:default}}, or write \\${{ for the text itself"
                );
                self.unresolved.push(OptionError::new(option, message));
            }
            filled.extend([before, value.unwrap_or(written)]);
        }
        filled + rest
    }
}
