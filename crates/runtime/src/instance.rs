//! An app built from its options and ready for a runner. Building does no I/O.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::sync::{Arc, Once};
use std::time::Duration;

use leat_core::app::{
    App, AppSpec, OpenContext, PositionedSource, Role, Sink, Source, Stateful, Unchanged, repartition_topic,
};
use leat_core::options::{FromOption, OptionError, OptionSpec, Options, Size};
use leat_core::topic::{self, Prefix};
use leat_expr::Expression;
use leat_topology::topic_settings::{self, TopicSettings};
use leat_topology::{StreamApp, StreamApps};

use crate::codec::{AppTraits, Codec, Formats, Outdated, Partitioning};
use crate::logging::LogSettings;
use crate::options::common::*;
use crate::stage::{FusedStage, StatefulStage};
use crate::{Rate, Stage, functions};

const MAX_CONCURRENCY: usize = 64;

pub struct Instance {
    pub driver: Driver,
    pub stage: Arc<Stage>,
    pub binding: Binding,
    pub settings: ProcessSettings,
}

/// The part of an app that does I/O. A processor has none: it is the last link of its stage.
pub enum Driver {
    Source(Box<dyn Source>),
    Positioned(Box<dyn PositionedSource>),
    Processor,
    Sink(Box<dyn Sink>),
}

/// How an app is joined to its topics.
#[derive(Clone, Debug)]
pub struct Binding {
    pub inputs: Vec<String>,
    pub output: Option<String>,
    /// Empty for a source, unless it has a position.
    pub group: String,
    pub has_position: bool,
    pub prefix: Prefix,
    pub take_over_from: Option<String>,
    /// Its place in its stream, and those of all the stream's apps unless it was started by hand.
    pub place: StreamApp,
    pub stream_apps: Option<StreamApps>,
    pub starts_at_latest: bool,
    pub guarantee: Guarantee,
    pub in_doubt: InDoubt,
    pub instance_id: Option<String>,
    pub dead_letter_topic: Option<String>,
    pub max_dead_letters: Option<Rate>,
    pub partitions: Option<NonZeroUsize>,
    pub input_partitions: Option<NonZeroUsize>,
    pub replication_factor: Option<NonZeroUsize>,
    pub max_record_size: usize,
    /// `--topic.*`, for every topic that it creates.
    pub topic_properties: BTreeMap<String, String>,
    /// For single topics, over those.
    pub topic_settings: TopicSettings,
    /// The topics that it reads as tables.
    pub tables: Vec<String>,
    /// See [`Stateful::accumulates`].
    pub accumulates: bool,
    /// It chooses a topic for each record.
    pub routes: bool,
    pub is_sink: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarantee {
    ExactlyOnce,
    AtLeastOnce,
}

/// What becomes of a batch that may or may not have reached the sinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InDoubt {
    Stop,
    Repeat,
    Skip,
}

/// How the process around an app behaves.
#[derive(Clone, Debug)]
pub struct ProcessSettings {
    pub label: String,
    /// The labels of its fused steps.
    pub steps: Vec<String>,
    pub host: IpAddr,
    pub admin_port: Option<u16>,
    pub concurrency: usize,
    pub drain_delay: Duration,
    pub drain_timeout: Duration,
    pub log: LogSettings,
}

impl Instance {
    /// Fails with every fault that it can find, not only the first.
    pub fn build(spec: &AppSpec, options: &Options) -> Result<Self, Vec<OptionError>> {
        Self::build_after(Vec::new(), spec, options)
    }

    /// The same, with the steps that are fused into it.
    pub(crate) fn build_after(steps: Vec<Self>, spec: &AppSpec, options: &Options) -> Result<Self, Vec<OptionError>> {
        let mut reader = OptionReader { options, errors: Vec::new() };
        let mut stateful = None;
        let (driver, own) = match reader.note(spec.app(options)) {
            Some(App::Source(source)) => (Driver::Source(source), None),
            Some(App::Positioned(source)) => (Driver::Positioned(source), None),
            Some(App::Sink(sink)) => (Driver::Sink(sink), None),
            Some(App::Processor(new)) => (Driver::Processor, Some(new)),
            Some(App::Stateful(declared)) => {
                stateful = Some(*declared);
                (Driver::Processor, None)
            }
            None => (Driver::Processor, None),
        };
        if reader.errors.is_empty() && stateful.is_some() != spec.is_stateful {
            // A slip in an app's code, which its first test then shows. The chart would give it no volume.
            reader.errors.push(OptionError::new("state-dir", "the app's `is_stateful` does not match what it builds"));
        }
        if reader.errors.is_empty() && matches!(driver, Driver::Positioned(_)) != spec.has_position {
            reader.errors.push(GROUP.error("the app's `has_position` does not match what it builds"));
        }
        if spec.is_stateful && !spec.options.iter().any(|option| option.name == "state-dir") {
            reader.errors.push(OptionError::new("state-dir", "an app with state must have it among its `options`"));
        }
        // The runner and the app would both read the value, as the name of a group and as a number of digits, say.
        // Only `--schema` is an app's to take over, after which it writes with the latest schema of its subject; and
        // `--envelope` is a source's, which reads no change events and may write them.
        let is_common = |own: &&OptionSpec| ALL.iter().any(|common| common.name == own.name);
        let mut for_formats = options.clone();
        for own in spec.options.iter().filter(is_common) {
            if own.name == SCHEMA.name || own.name == ENVELOPE.name && spec.role == Role::Source {
                for_formats.remove(own.name);
                continue;
            }
            reader
                .errors
                .push(own.error(format!("every app has this option, so `{}` must name its own otherwise", spec.name)));
        }
        let (input_type, id) = (reader.get(&INPUT_TYPE), reader.get(&ID_EXPRESSION));
        let chain = reader.note(functions::chain(spec, options, own)).unwrap_or_default();
        let (key, partitioning, output_type) =
            (reader.get(&KEY_EXPRESSION), reader.partitioning(), reader.get(&OUTPUT_TYPE));
        let mut binding = reader.binding(spec);
        binding.accumulates = stateful.as_ref().is_some_and(|declared| declared.accumulates);
        binding.routes = matches!(driver, Driver::Processor) && stateful.is_none() && binding.output.is_none();
        binding.is_sink = matches!(driver, Driver::Sink(_));
        if stateful.is_some() || spec.has_position {
            // A changelog that had taken only part of a change would be no state at all, and the same goes for positions.
            binding.guarantee = Guarantee::ExactlyOnce;
        }
        let steps = Vec::from_iter(steps.into_iter().map(|it| FusedStage { name: it.settings.label, stage: it.stage }));
        let names = Vec::from_iter(steps.iter().map(|step| step.name.clone()));
        let settings = reader.settings(spec, &binding, &names);
        binding.place = StreamApp {
            name: settings.label.clone(),
            app: spec.name.to_owned(),
            group: if binding.inputs.is_empty() { String::new() } else { binding.group.clone() },
            inputs: binding.inputs.clone(),
            others: spec.also_reads.iter().filter_map(|name| Some(options.given(name)?.trim().to_owned())).collect(),
            output: binding.output.clone(),
            steps: names,
            outside: false,
        };
        stateful.iter().for_each(|declared| reader.check_further_topics(spec, declared, &binding));
        let unchanged_by_chain = chain.iter().fold(Unchanged::ALL, |so_far, new| so_far.then(&new().unchanged()));
        let unchanged_by_app = match &stateful {
            Some(declared) => declared.unchanged.clone(),
            // A sink with an output writes replies.
            None if binding.is_sink => Unchanged::default(),
            None => Unchanged::ALL,
        };
        let traits = AppTraits {
            spec,
            is_sink: binding.is_sink,
            writes: binding.output.is_some() || binding.routes,
            unchanged: unchanged_by_chain.then(&unchanged_by_app),
            other: stateful.as_ref().and_then(|declared| declared.other.as_ref()),
        };
        let formats = reader.note(Formats::new(&traits, &for_formats));
        let AppTraits { unchanged, writes, .. } = traits;
        let Some(formats) = formats.filter(|_| reader.errors.is_empty()) else { return Err(reader.errors) };
        let outdated = Outdated {
            key: !unchanged.key || key.is_some(),
            payload: !unchanged.payload,
            is_narrowed: stateful.is_none() && !binding.is_sink,
        };
        let codec = Codec {
            formats,
            outdated,
            input_type,
            key,
            partitioning,
            output_type,
            output: binding.output.as_deref().map(Arc::from),
            group: binding.group.clone(),
            prefix: binding.prefix.clone(),
            is_trial: false.into(),
            is_open: false.into(),
        };
        let stateful = stateful.map(|declared| {
            let (label, group, has_output) = (settings.label.clone(), binding.group.clone(), binding.output.is_some());
            Arc::new(StatefulStage { declared, label, group, has_output })
        });
        let (takes_truncations, stray_key_warning) = (spec.takes_truncations, Once::new());
        let type_after_chain = chain.last().and_then(|new| new().payload_type()).map(Arc::new);
        let stage = Stage {
            steps,
            codec,
            id,
            chain,
            stateful,
            unchanged_by_chain,
            type_after_chain,
            unchanged,
            takes_truncations,
            writes,
            stray_key_warning,
        };
        Ok(Self { driver, stage: Arc::new(stage), binding, settings })
    }

    /// Fills in what `leat run` and `leat server` let an app leave out, so that a first try needs no database.
    pub fn supply_trial_defaults(spec: &AppSpec, options: &mut Options) {
        if spec.trial_defaults.first().is_some_and(|(name, _)| options.given(name).is_none()) {
            for (name, value) in spec.trial_defaults {
                if options.given(name).is_none() {
                    options.set(*name, *value);
                }
            }
        }
    }
}

impl Binding {
    /// The stream whose journal it keeps. By hand, that is what comes before the last dot of its group or, for a
    /// source, of its output. A group with no dot is a stream of its own, and a source with none has no stream.
    pub fn stream(&self) -> Option<&str> {
        match &self.stream_apps {
            Some(listed) => Some(&listed.stream),
            None if !self.has_group() => topic::stream_of(self.output.as_deref()?),
            None => topic::stream_of(&self.group).or(Some(&self.group)),
        }
    }

    /// Whether its instances join a consumer group.
    pub fn has_group(&self) -> bool {
        self.has_position || !self.inputs.is_empty()
    }

    /// Set for a source with a position.
    pub fn positions_topic(&self) -> Option<String> {
        self.stream().filter(|_| self.has_position).map(topic::positions)
    }

    pub fn dead_letter_topic(&self, input: &str) -> String {
        self.dead_letter_topic.clone().unwrap_or_else(|| self.prefix.dead_letters(input, &self.group))
    }
}

impl ProcessSettings {
    pub fn open_context(&self, stores_offsets: bool) -> OpenContext {
        OpenContext { label: self.label.clone(), host: self.host, stores_offsets }
    }
}

/// Reads options, and notes their faults in place of stopping at the first.
struct OptionReader<'a> {
    options: &'a Options,
    errors: Vec<OptionError>,
}

impl OptionReader<'_> {
    fn note<T>(&mut self, result: Result<T, OptionError>) -> Option<T> {
        result.map_err(|error| self.errors.push(error)).ok()
    }

    fn get<T: FromOption>(&mut self, spec: &OptionSpec) -> Option<T> {
        self.note(self.options.get(spec)).flatten()
    }

    fn json<T>(&mut self, spec: &OptionSpec, parse: fn(&str) -> Result<T, String>) -> Option<T> {
        let text = self.options.given(spec.name).filter(|text| !text.is_empty())?;
        self.note(parse(text).map_err(|error| spec.error(error)))
    }

    fn is(&mut self, spec: &OptionSpec, word: &str) -> bool {
        self.get::<String>(spec).is_some_and(|chosen| chosen == word)
    }

    fn partitioning(&mut self) -> Partitioning {
        let selector = self.options.given(PARTITION_SELECTOR_EXPRESSION.name).map(Expression::parse_on_value);
        let selector =
            self.note(selector.transpose().map_err(|error| PARTITION_SELECTOR_EXPRESSION.error(error))).flatten();
        if selector.is_some() && self.options.given(PARTITION_KEY_EXPRESSION.name).is_none() {
            self.errors.push(PARTITION_SELECTOR_EXPRESSION.error("it needs --partition-key-expression"));
        }
        match (self.get(&PARTITION_EXPRESSION), self.get(&PARTITION_KEY_EXPRESSION)) {
            (None, None) => Partitioning::ByKey,
            (None, Some(key)) => Partitioning::ByHash { key, selector },
            (Some(partition), key) => {
                self.errors
                    .extend(key.map(|_| PARTITION_EXPRESSION.error("give either this or --partition-key-expression")));
                Partitioning::Explicit(partition)
            }
        }
    }

    fn binding(&mut self, app: &AppSpec) -> Binding {
        let partitions = self.get(&PARTITIONS);
        let mut inputs: Vec<String> = self.get(&INPUT).unwrap_or_default();
        inputs.sort();
        inputs.dedup();
        let output: Option<String> = self.get(&OUTPUT);
        // In a stream, a source's label is the name that its group would have.
        let of_source = self.get(&LABEL).or(output.clone()).filter(|_| app.has_position);
        let binding = Binding {
            inputs,
            output,
            group: self.get(&GROUP).or(of_source).unwrap_or_default(),
            has_position: app.has_position,
            prefix: self.get(&TOPIC_PREFIX).unwrap_or_default(),
            take_over_from: self.get(&TAKE_OVER_FROM),
            place: StreamApp::default(),
            stream_apps: self.json(&STREAM_APPS, StreamApps::from_json),
            starts_at_latest: self.is(&START_OFFSET, "latest"),
            guarantee: if self.is(&GUARANTEE, "at-least-once") {
                Guarantee::AtLeastOnce
            } else {
                Guarantee::ExactlyOnce
            },
            in_doubt: match self.get::<String>(&IN_DOUBT).as_deref() {
                Some("repeat") => InDoubt::Repeat,
                Some("skip") => InDoubt::Skip,
                _ => InDoubt::Stop,
            },
            instance_id: self.get(&INSTANCE_ID),
            dead_letter_topic: self.get(&DEAD_LETTER_TOPIC),
            max_dead_letters: self.get(&MAX_DEAD_LETTERS),
            partitions,
            input_partitions: self.get(&INPUT_PARTITIONS).or(partitions),
            replication_factor: self.get(&REPLICATION_FACTOR),
            max_record_size: self.get(&MAX_RECORD_SIZE).map_or(0, |Size(bytes)| bytes),
            topic_properties: self.options.family(TOPIC).map(|(name, value)| (name.into(), value.into())).collect(),
            topic_settings: self.json(&TOPIC_SETTINGS, topic_settings::parse).unwrap_or_default(),
            tables: app.table_topics(|option| self.options.given(option)).into_iter().map(str::to_owned).collect(),
            accumulates: false,
            routes: false,
            is_sink: false,
        };
        self.check_wiring(app, &binding);
        self.check_names(&binding);
        binding
    }

    fn check_wiring(&mut self, app: &AppSpec, binding: &Binding) {
        let reads = app.role != Role::Source;
        for (option, is_given, is_needed, is_allowed) in [
            (&INPUT, !binding.inputs.is_empty(), reads, reads),
            (&GROUP, !binding.group.is_empty(), reads, true),
            (
                &OUTPUT,
                binding.output.is_some(),
                matches!(app.role, Role::Source | Role::Processor),
                app.role != Role::Sink,
            ),
        ] {
            if is_needed && !is_given {
                self.errors.push(option.error(format!("a {} needs one. {}", app.role, option.help)));
            } else if is_given && !is_allowed {
                self.errors.push(option.error(format!("`{}` is a {}, and has none", app.name, app.role)));
            }
        }
        if binding.output.as_ref().is_some_and(|output| binding.inputs.contains(output)) {
            self.errors.push(OUTPUT.error("an app cannot write the topic that it reads"));
        }
        if binding.dead_letter_topic.as_ref().is_some_and(|topic| binding.inputs.contains(topic)) {
            self.errors.push(DEAD_LETTER_TOPIC.error("an app cannot write the topic that it reads"));
        }
    }

    fn check_names(&mut self, binding: &Binding) {
        let written = [(&OUTPUT, &binding.output), (&DEAD_LETTER_TOPIC, &binding.dead_letter_topic)];
        for (option, name) in written.into_iter().filter_map(|(option, name)| Some((option, name.as_ref()?))) {
            self.note(topic::validate(name).map_err(|error| option.error(error)));
        }
        // The names of its journal, changelog and transactional ids start with its group's.
        let prefix = binding.prefix.as_str();
        if binding.has_group() && !binding.group.starts_with(prefix) {
            self.errors.push(GROUP.error(format!("with --topic-prefix it must start with `{prefix}` too")));
        }
        for input in binding.inputs.iter().chain(&binding.positions_topic().filter(|_| !binding.group.is_empty())) {
            let derived = || topic::validate(&binding.prefix.retries(input, &binding.group));
            let in_group = |error| GROUP.error(format!("it becomes part of topic names, and {error}"));
            self.note(
                topic::validate(input).map_err(|error| INPUT.error(error)).and_then(|()| derived().map_err(in_group)),
            );
        }
    }

    fn check_further_topics(&mut self, app: &AppSpec, declared: &Stateful, binding: &Binding) {
        let mut taken: Vec<_> = binding.inputs.iter().chain(&binding.output).map(String::as_str).collect();
        for option in app.also_reads.iter().chain(app.also_writes) {
            let Some(name) = self.options.given(option).map(str::trim) else { continue };
            let is_taken = taken.contains(&name);
            let fault = is_taken.then(|| format!("the app already reads or writes `{name}`; name another topic"));
            self.errors.extend(fault.or(topic::validate(name).err()).map(|fault| OptionError::new(*option, fault)));
            taken.push(name);
        }
        // The longest of the names that are derived from the group.
        let other = declared.other.as_ref().map(|other| other.topic.clone()).unwrap_or_default();
        let longest = [repartition_topic(&binding.group), other].into_iter().max_by_key(String::len);
        if self.errors.is_empty() {
            let checked = topic::validate(&binding.prefix.retries(&longest.unwrap_or_default(), &binding.group));
            self.note(checked.map_err(|error| GROUP.error(format!("it becomes part of topic names, and {error}"))));
        }
    }

    fn settings(&mut self, app: &AppSpec, binding: &Binding, steps: &[String]) -> ProcessSettings {
        let group = Some(binding.group.clone()).filter(|group| !group.is_empty());
        let concurrency = self.get(&CONCURRENCY).map_or(1, NonZeroUsize::get);
        if concurrency > MAX_CONCURRENCY {
            self.errors.push(CONCURRENCY.error(format!("the most is {MAX_CONCURRENCY}; run more instances")));
        }
        ProcessSettings {
            concurrency,
            steps: steps.to_vec(),
            label: self.get(&LABEL).or(group).unwrap_or_else(|| app.name.to_owned()),
            host: self.get(&HOST).unwrap_or(IpAddr::from([127, 0, 0, 1])),
            admin_port: self.get(&ADMIN_PORT),
            drain_delay: self.get(&DRAIN_DELAY).unwrap_or_default(),
            drain_timeout: self.get(&DRAIN_TIMEOUT).unwrap_or_default(),
            log: LogSettings { is_json: self.is(&LOG_FORMAT, "json"), level: self.get(&LOG_LEVEL).unwrap_or_default() },
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// Wired from `in` to `out`, unless the options say otherwise.
    pub fn instance(spec: &AppSpec, options: &[(&str, &str)]) -> Result<Instance, Vec<OptionError>> {
        Instance::build(
            spec,
            &[("input", "in"), ("output", "out"), ("group", "g")].iter().chain(options).copied().collect(),
        )
    }

    #[test]
    fn every_wrong_option_is_named_at_once() {
        let options = [
            ("expression", "payload +"),
            ("function-definition", "missing"),
            ("partitions", "0"),
            ("guarantee", "maybe"),
            ("output", "a/b"),
            ("group", "a group"),
        ];
        let errors = instance(&leat_steps::FILTER, &options).err().unwrap();
        assert!(errors.iter().map(|error| &*error.option).eq(options.map(|(name, _)| name)), "{errors:?}");
    }

    #[test]
    fn an_app_cannot_declare_an_option_that_every_app_has() {
        let errors = instance(&AppSpec { options: &[GROUP], ..leat_steps::BRIDGE }, &[]).err().unwrap();
        assert_eq!(
            errors[0].to_string(),
            "--group: every app has this option, so `bridge` must name its own otherwise"
        );
    }

    #[test]
    fn a_step_option_that_nothing_would_use_is_an_error() {
        let errors = instance(&leat_steps::TRANSFORM, &[("filter.function.expression", "false")]).err().unwrap();
        assert!(errors[0].message.contains("filterFunction"));
    }
}
