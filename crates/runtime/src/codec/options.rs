//! Works out from an app's options how it reads and writes keys and values.
//!
//! A plan tells each app the formats of the topics that it reads, by the same rules: see `leat_topology`'s
//! `plan/formats.rs`.

use std::sync::Arc;

use leat_core::app::{AppSpec, OtherInput, Role, Unchanged};
use leat_core::options::{OptionError, OptionSpec, Options};
use leat_formats::{Decoder, Encoder, EncoderSettings, Format, Framing, Registry, Side, SubjectStrategy};

use super::number::NumberFormat;
use super::reading::{Envelope, Reader, Reading};
use super::writing::Writing;
use crate::options::common::*;
use crate::options::registry_settings;

const PLAIN: &str = "json";
const OTHER_KEY_FORMAT: &str = "other-key-format";

pub(crate) struct Formats {
    pub input: Reading,
    /// For the other input of a stateful app.
    pub other: Reading,
    pub has_other_input: bool,
    pub key: Writing,
    pub value: Writing,
    pub registry: Arc<Registry>,
}

/// What the formats depend on, beside the options.
pub(crate) struct AppTraits<'a> {
    pub spec: &'a AppSpec,
    pub is_sink: bool,
    pub writes: bool,
    /// By its functions and itself together.
    pub unchanged: Unchanged,
    pub other: Option<&'a OtherInput>,
}

impl Formats {
    pub fn new(app: &AppTraits<'_>, options: &Options) -> Result<Self, OptionError> {
        let registry = Arc::new(Registry::new(registry_settings(options)?));
        let envelope = match options.get::<String>(&ENVELOPE)?.as_deref() {
            None | Some("none") => Envelope::None,
            Some(_) if app.other.is_some() => Envelope::Optional,
            Some(_) => Envelope::Required,
        };
        let (unwraps_keys, names_key_columns) = (!app.is_sink, app.is_sink && !app.writes);
        let builder = Builder { options, registry, envelope, unwraps_keys, names_key_columns };
        let [input, output, key, output_key] =
            [INPUT_FORMAT, OUTPUT_FORMAT, KEY_FORMAT, OUTPUT_KEY_FORMAT].map(|spec| options.get::<String>(&spec));
        let (input, output, key, output_key) = (input?, output?, key?, output_key?);
        let is_source = app.spec.role == Role::Source;
        let read_key = key.as_deref().filter(|_| !is_source);
        let mut reading = builder.reading((input.as_deref(), INPUT_FORMAT.name), (read_key, KEY_FORMAT.name));
        let (other, other_key) = app.other.map_or((None, None), |it| (it.format.as_deref(), it.key_format.as_deref()));

        let has_schema = input.as_deref().and_then(Format::named).is_some();
        let is_same_format = output == input && envelope == Envelope::None && options.given(SCHEMA.name).is_none();
        let keeps_value = app.spec.passes_records_on
            && (has_schema || envelope != Envelope::None)
            && (output.is_none() || is_same_format);
        if keeps_value && app.writes && !app.unchanged.payload && output.is_none() {
            return Err(OUTPUT_FORMAT.error(format!(
                "`{}` would pass records on with the bytes that they came with, but its functions change them. Say \
                 what it is to write, such as json",
                app.spec.name
            )));
        }
        let keeps_value = keeps_value && app.unchanged.payload;
        let value = match builder.writing(output.as_deref(), Side::Value, OUTPUT_FORMAT.name)? {
            encoding if keeps_value => Writing::Kept(encoding.into()),
            Writing::Plain if app.unchanged.payload && !reading.changes_values() => Writing::Untouched,
            encoding => encoding,
        };

        let encodes_values = keeps_value || output.as_deref().is_some_and(|format| format != PLAIN);
        let written_key = output_key.as_deref().or(key.as_deref().filter(|_| encodes_values || is_source));
        let is_key_unchanged = app.unchanged.key && options.given(KEY_EXPRESSION.name).is_none();
        let is_as_read = match written_key {
            Some(format) => Some(format) == read_key && format != PLAIN && options.given(KEY_SCHEMA.name).is_none(),
            None => keeps_value,
        };
        let option = if output_key.is_some() { OUTPUT_KEY_FORMAT.name } else { KEY_FORMAT.name };
        let key = match builder.writing(written_key, Side::Key, option)? {
            Writing::Plain if is_key_unchanged && !reading.changes_keys() => Writing::Untouched,
            encoding if is_key_unchanged && is_as_read => Writing::Kept(encoding.into()),
            encoding => encoding,
        };
        let (key, value) = if app.writes { (key, value) } else { (Writing::Untouched, Writing::Untouched) };
        [&key, &value].into_iter().filter_map(Writing::encoder).try_for_each(Encoder::check_options)?;
        let is_format_implied = other.is_none() && envelope != Envelope::None && has_schema;
        let other = if is_format_implied { input.as_deref() } else { other };
        let mut other =
            Reading { is_format_implied, ..builder.reading((other, "other-format"), (other_key, OTHER_KEY_FORMAT)) };
        // An encoded key never equals a decoded one, or what an expression gives, so its records would just not match.
        if let Some(declared) = app.other.filter(|_| reading.has_schema() || other.has_schema()) {
            let is_computed = declared.is_found_by_expression;
            other.missing_key_option = (is_computed || reading.key.is_some()).then_some(OTHER_KEY_FORMAT);
            reading.missing_key_option = (!is_computed && other.key.is_some()).then_some(KEY_FORMAT.name);
        }
        Ok(Self { input: reading, other, has_other_input: app.other.is_some(), key, value, registry: builder.registry })
    }

    pub fn needs_registry(&self) -> bool {
        self.input.needs_registry() || self.other.needs_registry() || self.encoders().any(Encoder::needs_registry)
    }

    pub fn missing_registry(&self) -> Option<OptionError> {
        let advice = "this app's formats need it. Give it here, to `leat run` for all apps, or as LEAT_SCHEMA_REGISTRY";
        (self.needs_registry() && !self.registry.is_configured()).then(|| SCHEMA_REGISTRY.error(advice))
    }

    pub fn encoders(&self) -> impl Iterator<Item = &Encoder> {
        [&self.key, &self.value].into_iter().filter_map(Writing::encoder)
    }
}

struct Builder<'a> {
    options: &'a Options,
    registry: Arc<Registry>,
    envelope: Envelope,
    unwraps_keys: bool,
    names_key_columns: bool,
}

/// A format, and the option that has chosen it.
type Chosen<'a> = (Option<&'a str>, &'static str);

impl Builder<'_> {
    fn reading(&self, value: Chosen<'_>, key: Chosen<'_>) -> Reading {
        let is_key_format_implied = key.0.is_none() && self.envelope != Envelope::None;
        let implied = value.0.filter(|format| is_key_format_implied && Format::named(format).is_some());
        Reading {
            value: self.reader(value, Side::Value),
            key: self.reader((key.0.or(implied), key.1), Side::Key),
            is_format_implied: false,
            is_key_format_implied,
            missing_key_option: None,
            envelope: self.envelope,
            unwraps_keys: self.unwraps_keys,
            names_key_columns: self.names_key_columns,
            source_tables: Default::default(),
            declared_types: Default::default(),
        }
    }

    fn reader(&self, (name, option): Chosen<'_>, side: Side) -> Option<Reader> {
        let decoder = |format| Reader::Schema(Decoder::new(Some(format), side, option, self.registry.clone()).into());
        Format::named(name?).map(decoder).or(NumberFormat::named(name?, option).map(Reader::Number))
    }

    fn writing(&self, name: Option<&str>, side: Side, option: &'static str) -> Result<Writing, OptionError> {
        let (schema, strategy): (&OptionSpec, _) =
            if side == Side::Key { (&KEY_SCHEMA, &KEY_SUBJECT_STRATEGY) } else { (&SCHEMA, &SUBJECT_STRATEGY) };
        let (name, file) = (name.unwrap_or(PLAIN), self.options.get(schema)?);
        let Some(format) = Format::named(name) else {
            let needed = if side == Side::Key { OUTPUT_KEY_FORMAT.name } else { OUTPUT_FORMAT.name };
            return match file {
                Some(_) => Err(schema.error(format!("it is for writing, and needs --{needed}, such as avro"))),
                None => Ok(NumberFormat::named(name, option).map_or(Writing::Plain, Writing::Number)),
            };
        };
        let settings = EncoderSettings {
            format,
            side,
            file,
            record_name: self.options.get(&RECORD_NAME)?.filter(|_| side == Side::Value),
            strategy: match &*self.options.require::<String>(strategy)? {
                "topic" => SubjectStrategy::Topic,
                "record" => SubjectStrategy::Record,
                _ => SubjectStrategy::TopicRecord,
            },
            framing: if self.options.require::<String>(&FRAMING)? == "header" {
                Framing::Header
            } else {
                Framing::Prefix
            },
        };
        Ok(Writing::Schema(Encoder::new(settings, self.registry.clone()).into()))
    }
}
