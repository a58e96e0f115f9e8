//! `${VAR}` and `${VAR:default}` in option values.

use leat_core::app::AppSpec;
use leat_core::options::{Kind, OptionError, Options};
use leat_core::placeholder::{self, Part};
use leat_core::secret;
use leat_topology::Arguments;

use super::names::{declared, own_option};
use super::quoting::Quoting;
use super::{Environment, common, holds_secret, is_secret};

/// A longer password is not also the name of a user or a database.
const LONGEST_NAME: usize = 16;

/// Remembers what was filled in, since it may be secret, and what could not be.
#[derive(Default)]
pub struct Placeholders {
    /// The option, the placeholder, and its value.
    filled: Vec<(String, String, String)>,
    pub unresolved: Vec<OptionError>,
}

impl Placeholders {
    /// A placeholder with no value is left as it is. `\${` stands for a literal `${`.
    pub fn resolve(arguments: &Arguments, environment: &Environment) -> (Options, Self) {
        // The bridge has no options of its own, and so takes exactly those of every app.
        Self::resolve_for(&leat_steps::BRIDGE, arguments, environment)
    }

    /// The same, with each value quoted as the syntax of the app's option needs.
    pub fn resolve_for(app: &AppSpec, arguments: &Arguments, environment: &Environment) -> (Options, Self) {
        let mut placeholders = Self::default();
        let options = arguments
            .iter()
            .map(|(name, value)| (name, placeholders.fill_option(app, name, value, environment)))
            .collect();
        (options, placeholders)
    }

    /// Puts placeholders back into an error that quotes their values. An error that only stems from an
    /// unresolved one says nothing new, and gives `None`.
    pub fn conceal(&self, mut error: OptionError) -> Option<OptionError> {
        for (_, written, value) in self.filled.iter().filter(|(option, ..)| *option == error.option) {
            error.message = secret::conceal_given(&error.message, value, written);
        }
        self.unresolved.iter().all(|unresolved| unresolved.option != error.option).then_some(error)
    }

    /// Keeps what the placeholders gave out of every later message of this process.
    pub fn conceal_values(&self, app: &AppSpec, options: &Options) {
        let names =
            [common::INPUT, common::OUTPUT, common::GROUP, common::LABEL].map(|option| options.given(option.name));
        names.into_iter().flatten().flat_map(|names| names.split(',')).map(str::trim).for_each(secret::never_conceal);
        for (option, written, value) in &self.filled {
            // Topics, groups, addresses and numbers are public in Kafka anyway, and messages would be useless without.
            let names_a_topic = app.also_reads.iter().chain(app.also_writes).any(|topic| topic == option);
            let is_common = common::ALL.iter().any(|common| common.name == option);
            let is_public = match declared(app, option).map(|spec| spec.kind) {
                Some(Kind::Expression | Kind::GroupExpression) => false,
                Some(Kind::Text | Kind::List) => is_common && !holds_secret(app, option, value) || names_a_topic,
                // Such an option may also be given the document itself.
                Some(Kind::Path) => !options.given(option).unwrap_or_default().trim_start().starts_with('{'),
                Some(_) => true,
                None => {
                    [common::KAFKA, common::TOPIC].iter().any(|family| option.starts_with(family))
                        && !is_secret(app, option)
                }
            };
            if !is_public && !is_short_password(app, options, option, value) {
                secret::conceal_as(value, written);
            }
        }
    }

    /// A function is filled in step by step, so that no value is read as a part of its definition.
    fn fill_option(&mut self, app: &AppSpec, option: &str, text: &str, environment: &Environment) -> String {
        let is_function = option.starts_with(common::FUNCTION) && placeholder::is_in(text);
        let Some(mut steps) = is_function.then(|| leat_topology::parse(text).ok()).flatten() else {
            return self.fill(option, text, |before| Quoting::after(app, option, before), environment);
        };
        for node in &mut steps.apps {
            let step = leat_steps::named(&node.app).unwrap_or(app);
            for (name, value) in &mut node.options {
                let name = own_option(step, name).map_or(&**name, |option| option.name);
                *value = self.fill(option, value, |before| Quoting::after(step, name, before), environment);
            }
        }
        steps.definition()
    }

    fn fill(
        &mut self,
        option: &str,
        text: &str,
        quoting: impl Fn(&str) -> Quoting,
        environment: &Environment,
    ) -> String {
        let (mut filled, mut before) = (String::new(), String::new());
        for part in placeholder::parts(text) {
            let placeholder = match part {
                Part::Text(text) => {
                    filled += text;
                    before += text;
                    continue;
                }
                Part::Placeholder(placeholder) => placeholder,
            };
            let (name, variable) = (placeholder.name, placeholder.variable());
            let value = environment.get(name).or_else(|| environment.get(&variable));
            // A default may be a secret itself, so it is left out of what stands for the value.
            let escaped = value.map(|value| quoting(&before).escape(value));
            let spellings = value.into_iter().chain(escaped.as_ref().filter(|escaped| Some(*escaped) != value));
            self.filled.extend(spellings.map(|value| (option.to_owned(), format!("${{{name}}}"), value.clone())));
            let value = escaped.as_deref().or(placeholder.default);
            if value.is_none() {
                let message = format!(
                    "{variable} is not set; set it, give a default as ${{{name}:default}}, or write \\${{ for the text itself"
                );
                self.unresolved.push(OptionError::new(option, message));
            }
            filled += value.unwrap_or(placeholder.written);
        }
        filled
    }
}

/// Nothing quotes a password, while a short one may equal the user's name or a word of the database's message. To
/// replace that would give it away. An expression can turn any part of itself into a value, and quote that.
fn is_short_password(app: &AppSpec, options: &Options, option: &str, value: &str) -> bool {
    let text = options.given(option).unwrap_or_default();
    let is_password = option.rsplit('.').next() == Some("password")
        || secret::url_secrets(text).into_iter().any(|secret| text[secret] == *value);
    let is_expression = option.starts_with(common::FUNCTION)
        || declared(app, option).is_some_and(|spec| matches!(spec.kind, Kind::Expression | Kind::GroupExpression));
    is_password && !is_expression && value.len() <= LONGEST_NAME
}
