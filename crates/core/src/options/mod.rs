//! Options, declared once as data, and the values that one app was given.

mod value;

use std::collections::BTreeMap;
use std::fmt;

pub use value::{FromOption, Size};

use serde::{Deserialize, Serialize};

use crate::secret::Secret;

/// One option of an app.
#[derive(Clone, Copy, Debug)]
pub struct OptionSpec {
    /// In kebab case, without the dashes.
    pub name: &'static str,
    pub kind: Kind,
    /// One or two sentences.
    pub help: &'static str,
    pub default: Option<&'static str>,
    /// Data Flow's other names for it. Letter case, `-`, `_` and the app's prefixes need no alias.
    pub aliases: &'static [&'static str],
    pub is_required: bool,
    /// A secret's value appears in no output.
    pub is_secret: bool,
}

/// The shape of an option's value, for help and forms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// `true` or `false`. On an app's own command line, though not in a stream, the name alone means `true`.
    Flag,
    Number,
    Duration,
    Size,
    Expression,
    /// An expression whose root is a group of records.
    GroupExpression,
    /// A program's text. `${` in it is the language's own, and no placeholder.
    Code,
    /// Separated by commas.
    List,
    Path,
    /// One of these words, in any letter case.
    Choice(&'static [&'static str]),
}

impl Kind {
    /// How a topic holds its keys or values. `json` is text or bytes as they are.
    pub const FORMAT: Self =
        Self::Choice(&["json", "avro", "protobuf", "json-schema", "connect-json", "long", "int", "double"]);
}

impl OptionSpec {
    pub const fn new(name: &'static str, kind: Kind, help: &'static str) -> Self {
        Self { name, kind, help, default: None, aliases: &[], is_required: false, is_secret: false }
    }

    pub const fn default(self, value: &'static str) -> Self {
        Self { default: Some(value), ..self }
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub const fn secret(self) -> Self {
        Self { is_secret: true, ..self }
    }

    /// Blames this option. The message must not quote a secret.
    pub fn error(&self, message: impl fmt::Display) -> OptionError {
        OptionError::new(self.name, message)
    }

    fn missing(&self) -> OptionError {
        self.error(format!("is required. {}", self.help))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "TEXT",
            Self::Flag => "true|false",
            Self::Number => "N",
            Self::Duration => "DURATION",
            Self::Size => "SIZE",
            Self::Expression | Self::GroupExpression => "EXPR",
            Self::Code => "CODE",
            Self::List => "LIST",
            Self::Path => "PATH",
            Self::Choice(words) => return f.write_str(&words.join("|")),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Deserialize, Serialize)]
#[error("--{option}: {message}")]
pub struct OptionError {
    pub option: String,
    pub message: String,
}

impl OptionError {
    pub fn new(option: impl Into<String>, message: impl fmt::Display) -> Self {
        Self { option: option.into(), message: message.to_string() }
    }
}

/// The values given to one app, under their declared names. It has no `Debug`, as it holds secrets.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Options(BTreeMap<String, String>);

impl Options {
    /// The value given, or the default.
    pub fn get<T: FromOption>(&self, spec: &OptionSpec) -> Result<Option<T>, OptionError> {
        // A slip in an app's code, which its first test then shows.
        if spec.is_secret {
            return Err(spec.error("is declared secret, so the app must read it with `Options::secret`"));
        }
        self.read(spec)
    }

    /// The value of an option that is declared secret. The errors of `T` must not quote it.
    pub fn secret<T: FromOption>(&self, spec: &OptionSpec) -> Result<Option<Secret<T>>, OptionError> {
        Ok(self.read(spec)?.map(Secret::new))
    }

    pub fn require_secret<T: FromOption>(&self, spec: &OptionSpec) -> Result<Secret<T>, OptionError> {
        self.secret(spec)?.ok_or_else(|| spec.missing())
    }

    fn read<T: FromOption>(&self, spec: &OptionSpec) -> Result<Option<T>, OptionError> {
        let Some(mut text) = self.given(spec.name).or(spec.default) else { return Ok(None) };
        if let Kind::Choice(words) = spec.kind {
            let chosen = words.iter().find(|word| word.eq_ignore_ascii_case(&text.trim().replace('_', "-")));
            text = chosen.ok_or_else(|| spec.error(format!("{text:?} is not one of {}", words.join(", "))))?;
        }
        T::from_option(text).map(Some).map_err(|message| spec.error(message))
    }

    /// The value of an option that has a default or is required.
    pub fn require<T: FromOption>(&self, spec: &OptionSpec) -> Result<T, OptionError> {
        self.get(spec)?.ok_or_else(|| spec.missing())
    }

    /// The text given under a name, without regard to defaults.
    pub fn given(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Fails for the first of these options that is given.
    pub fn refuse(&self, specs: &[OptionSpec], reason: &str) -> Result<(), OptionError> {
        specs.iter().find(|spec| self.given(spec.name).is_some()).map_or(Ok(()), |spec| Err(spec.error(reason)))
    }

    /// The options of a family such as `kafka.`, each without that prefix.
    pub fn family<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter().filter_map(move |(name, value)| Some((name.strip_prefix(prefix)?, value.as_str())))
    }

    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.family("")
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Options {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}
