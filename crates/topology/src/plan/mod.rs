//! The Plan: every app of a topology with its topics, group and arguments. All that runs or draws starts from it.

mod formats;
pub mod fuse;
pub mod topic_settings;

use std::collections::{BTreeMap, HashSet};

use leat_core::app::{AppSpec, Role};
use leat_core::options::{FromOption, OptionError, Size};
use leat_core::topic::Prefix;
use leat_core::{did_you_mean, topic};

use crate::outside::{self, AppType, OutsideApp};
use crate::properties::Deployment;
use crate::syntax::{STREAM_NAME_RULE, is_stream_name};
use crate::{AppNode, Arguments, Report, Stream, Topology, disorder, loops, missing_apps};

pub const TOPIC_PREFIX: &str = "topic-prefix";

/// The apps that exist, and what their options are called.
pub struct Catalog {
    pub apps: &'static [&'static AppSpec],
    /// Those of them that are in every program, and so can run inside any app.
    pub steps: &'static [&'static AppSpec],
    pub translate: fn(&AppSpec, &str, &str) -> Result<Translation, OptionError>,
}

/// What an option, in any of its spellings, means to an app.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Translation {
    /// The declared name, and the value.
    Set(String, String),
    /// It changes nothing in Leat, for this reason.
    Ignored(&'static str),
}

#[derive(Default)]
pub struct Plan {
    pub apps: Vec<PlannedApp>,
}

pub struct PlannedApp {
    pub stream: String,
    pub label: String,
    pub spec: &'static AppSpec,
    /// Set for an app that is not Leat's own. Its `spec` then only gives its role.
    pub outside: Option<OutsideApp>,
    /// How many instances to run.
    pub count: usize,
    /// Under their declared names, wiring included, with `${…}` unresolved.
    pub arguments: Arguments,
}

impl Catalog {
    pub fn find(&self, name: &str) -> Result<&'static AppSpec, String> {
        self.apps.iter().copied().find(|app| app.name == name).ok_or_else(|| {
            match (missing_apps::refusal(name), did_you_mean(name, self.apps.iter().map(|app| app.name))) {
                (Some(refusal), _) => refusal,
                (_, Some(known)) => format!("there is no app called `{name}`; did you mean `{known}`?"),
                _ => format!("there is no app called `{name}`; `leat app list` shows them, and --app adds your own"),
            }
        })
    }

    /// As in Data Flow, a source and a sink may share a name. The source's own is then that name and `-source`.
    pub fn find_at(&self, name: &str, place: AppType) -> Result<&'static AppSpec, String> {
        let source = self.apps.iter().copied().find(|app| app.name.strip_suffix("-source") == Some(name));
        source.filter(|_| place == AppType::Source).map_or_else(|| self.find(name), Ok)
    }

    fn is_step(&self, spec: &AppSpec) -> bool {
        self.steps.iter().any(|step| std::ptr::eq(*step, spec))
    }

    fn meaning(&self, spec: &AppSpec, is_outside: bool, name: &str, value: &str) -> Result<Translation, OptionError> {
        if is_outside { Ok(outside::translate(name, value)) } else { (self.translate)(spec, name, value) }
    }
}

impl PlannedApp {
    /// `stream.label`, after any `--topic-prefix`.
    pub fn name(&self) -> String {
        topic::of_app(&self.prefixed_stream(), &self.label)
    }

    /// The stream's name on Kafka.
    pub fn prefixed_stream(&self) -> String {
        format!("{}{}", self.prefix().as_str(), self.stream)
    }

    pub fn prefix(&self) -> Prefix {
        Prefix::new(self.argument(TOPIC_PREFIX).unwrap_or_default())
    }

    /// What the definition calls it, apart from its label.
    pub fn app(&self) -> &str {
        self.outside.as_ref().map_or(self.spec.name, |outside| &outside.name)
    }

    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        self.argument("input").unwrap_or_default().split(',').map(str::trim).filter(|topic| !topic.is_empty())
    }

    pub fn output(&self) -> Option<&str> {
        self.argument("output")
    }

    /// The topics that it reads beside its input, such as the table of a join.
    pub fn further_inputs(&self) -> impl Iterator<Item = &str> {
        self.spec.also_reads.iter().filter_map(|option| self.argument(option)).map(str::trim)
    }

    pub fn all_inputs(&self) -> impl Iterator<Item = &str> {
        self.inputs().chain(self.further_inputs())
    }

    /// Its output, and the topics that it writes beside it.
    pub fn all_outputs(&self) -> impl Iterator<Item = &str> {
        let further = self.spec.also_writes.iter().filter_map(|option| self.argument(option)).map(str::trim);
        self.output().into_iter().chain(further)
    }

    pub fn group(&self) -> Option<&str> {
        self.argument("group")
    }

    pub fn argument(&self, name: &str) -> Option<&str> {
        self.arguments.get(name).map(String::as_str)
    }

    fn number(&self, option: &str) -> Option<usize> {
        self.argument(option)?.trim().parse().ok()
    }

    /// How many it asks its input to have.
    fn input_partitions(&self) -> Option<usize> {
        self.number("input-partitions").or(self.number("partitions")).max((self.count > 1).then_some(self.count))
    }

    fn supply(&mut self, name: &str, value: impl Into<String>) {
        self.arguments.entry(name.to_owned()).or_insert_with(|| value.into());
    }
}

impl Plan {
    /// Plans as much as it can, and reports the rest. The values of options are left for the apps to judge.
    pub fn new(topology: &Topology, catalog: &Catalog, report: &mut Report) -> Self {
        Self::with_outside(topology, catalog, &[], report)
    }

    /// Of several versions of an outside app, the first is used unless `version.<label>` names another.
    pub fn with_outside(topology: &Topology, catalog: &Catalog, outside: &[OutsideApp], report: &mut Report) -> Self {
        let mut plan = Self::default();
        let (mut names, mut to_fuse) = (HashSet::new(), Vec::new());
        for (name, stream) in topology.named_streams() {
            if !is_stream_name(&name) {
                report.error(&name, STREAM_NAME_RULE);
            } else if !names.insert(name.clone()) {
                report.error(&name, "two streams have this name");
            } else {
                let deployment = &Deployment::of(stream, &name, report);
                for app in (StreamPlanner { name: &name, stream, deployment, catalog, outside, report }).plan() {
                    to_fuse.extend(deployment.fuses(&app.label).then_some(plan.apps.len()));
                    plan.apps.push(app);
                }
            }
        }
        for app in plan.apps.iter_mut().filter(|app| app.arguments.contains_key("function-definition")) {
            for (name, steps) in &topology.functions {
                app.supply(&format!("function.{name}"), steps);
            }
        }
        formats::agree(&mut plan);
        fuse::fuse(&mut plan, &to_fuse, catalog, report);
        plan.agree_on_topics();
        topic_settings::agree(&mut plan);
        loops::report(&plan, report);
        disorder::report(&plan, report);
        plan
    }

    /// The apps that read each topic, as indexes.
    pub fn readers(&self) -> BTreeMap<&str, Vec<usize>> {
        let mut readers = BTreeMap::<_, Vec<_>>::new();
        for (index, app) in self.apps.iter().enumerate() {
            app.all_inputs().for_each(|topic| readers.entry(topic).or_default().push(index));
        }
        readers
    }

    /// The most that any of its writers and readers asks of each topic.
    fn partitions(&self) -> BTreeMap<String, usize> {
        let mut partitions = BTreeMap::<String, usize>::new();
        for app in &self.apps {
            let inputs = app.inputs().map(|topic| (topic, app.input_partitions()));
            let requested = inputs.chain(app.output().map(|topic| (topic, app.number("partitions"))));
            for (topic, count) in requested.filter_map(|(topic, count)| Some((topic, count?))) {
                partitions.entry(topic.to_owned()).and_modify(|most| *most = count.max(*most)).or_insert(count);
            }
        }
        // The two sides of a join must have the same count, so one that was given none follows the other.
        for app in &self.apps {
            for (input, other) in app.inputs().zip(app.further_inputs()) {
                if let Some(&count) = partitions.get(input).or(partitions.get(other)) {
                    [input, other].into_iter().for_each(|topic| _ = partitions.entry(topic.into()).or_insert(count));
                }
            }
        }
        partitions
    }

    /// Whichever app starts first creates a topic, so its writers and readers must all ask for the same one.
    fn agree_on_topics(&mut self) {
        let partitions = self.partitions();
        let largest_body = self.apps.iter().filter_map(|app| app.argument(app.spec.listener?.max_body?.name));
        let largest_body = largest_body.filter_map(|text| Size::from_option(text).ok()).map(|Size(bytes)| bytes).max();

        for app in &mut self.apps {
            let input = app.inputs().next().unwrap_or_default().to_owned();
            let of_output = app.output().and_then(|topic| partitions.get(topic));
            for (option, count) in [("partitions", of_output), ("input-partitions", partitions.get(&input))] {
                app.arguments.extend(count.map(|count| (option.to_owned(), count.to_string())));
            }
            if let Some(bytes) = largest_body {
                app.supply("max-record-size", bytes.to_string());
            }
        }
    }
}

struct StreamPlanner<'a> {
    name: &'a str,
    stream: &'a Stream,
    deployment: &'a Deployment<'a>,
    catalog: &'a Catalog,
    outside: &'a [OutsideApp],
    report: &'a mut Report,
}

impl StreamPlanner<'_> {
    fn plan(mut self) -> Vec<PlannedApp> {
        let stream = self.stream;
        let is_wired = !stream.unwired && (stream.apps.len() > 1 || stream.from.is_some() || stream.to.is_some());
        let mut apps = Vec::new();
        let mut input = stream.from.clone();
        for (index, node) in stream.apps.iter().enumerate() {
            let next = stream.apps.get(index + 1).filter(|_| is_wired);
            let app = self.app(node, AppType::at(input.is_some(), next.is_some() || stream.to.is_some()));
            let name = app.as_ref().map_or_else(|| topic::of_app(self.name, &node.label), PlannedApp::name);
            let mut output = if next.is_some() { Some(name.clone()) } else { stream.to.clone() };
            if let Some(mut app) = app {
                if is_wired {
                    self.check_role(&app, input.is_some(), output.is_some());
                }
                self.wire(&mut app, index == 0, input.as_deref(), output.as_deref());
                if app.outside.is_none() && next.is_some_and(|next| self.deployment.is_partitioned(&next.label)) {
                    app.supply("partition-key-expression", "payload");
                }
                output = output.and(app.output().map(str::to_owned)).or(next.map(|_| name));
                apps.push(app);
            }
            input = output;
        }
        self.check_wildcards(&apps);
        if apps.windows(2).any(|pair| pair[0].prefix() != pair[1].prefix()) {
            self.report.error(self.name, "its apps differ in --topic-prefix; give it to all, as app.*.topic-prefix");
        }
        apps
    }

    /// Later layers win: the definition, then `app.*`, then `app.<label>`.
    fn app(&mut self, node: &AppNode, wanted: AppType) -> Option<PlannedApp> {
        let place = topic::of_app(self.name, &node.label);
        let (spec, outside) = self.find(node, wanted).map_err(|error| self.report.error(&place, error)).ok()?;
        if outside.is_none() && self.deployment.version(&node.label).is_some() {
            self.report.warn(self.name, format!("version.{} is ignored: `{}` is built in", node.label, node.app));
        }
        let translate = |(name, value)| (name, self.catalog.meaning(spec, outside.is_some(), name, value));
        let written = node.options.iter().map(|(name, value)| (name.as_str(), value.as_str())).map(translate);
        let declared = written.clone().filter_map(|(_, meaning)| match meaning {
            Ok(Translation::Set(name, _)) => Some(name),
            _ => None,
        });
        let mut seen = std::collections::HashSet::new();
        for name in node.repeated.iter().cloned().chain(declared.filter(|name| !seen.insert(name.clone()))) {
            self.report.warn(&place, format!("--{name} is given more than once, and only the last counts"));
        }
        let for_all = self
            .deployment
            .options("*")
            .map(translate)
            .filter(|(_, meaning)| matches!(meaning, Ok(Translation::Set(..))));
        let mut arguments = Arguments::new();
        for (name, meaning) in written.chain(for_all).chain(self.deployment.options(&node.label).map(translate)) {
            match meaning {
                Ok(Translation::Set(name, value)) => drop(arguments.insert(name, value)),
                Ok(Translation::Ignored(reason)) => self.report.warn(&place, format!("--{name} is ignored: {reason}")),
                Err(error) => self.report.error(&place, error),
            }
        }
        let count = self.deployment.count(&node.label);
        Some(PlannedApp { stream: self.name.to_owned(), label: node.label.clone(), spec, outside, count, arguments })
    }

    /// As in Data Flow, apps of different types may share a name, and the place in the stream chooses.
    fn find(&self, node: &AppNode, wanted: AppType) -> Result<(&'static AppSpec, Option<OutsideApp>), String> {
        let named = || self.outside.iter().filter(|app| app.name == node.app);
        let kind = match (named().any(|app| app.kind == wanted), self.catalog.find_at(&node.app, wanted)) {
            (true, _) => wanted,
            (false, Ok(spec)) => return Ok((spec, None)),
            (false, Err(unknown)) => named().next().ok_or(unknown)?.kind,
        };
        let (versions, version) = (|| named().filter(|app| app.kind == kind), self.deployment.version(&node.label));
        let found = versions().find(|app| version.is_none_or(|version| version == app.version)).ok_or_else(|| {
            let known = versions().map(|app| app.version.as_str()).collect::<Vec<_>>().join(", ");
            format!("`{}` has no version {}; it has {known}", node.app, version.unwrap_or_default())
        })?;
        Ok((kind.spec(), Some(found.clone())))
    }

    /// An option for all apps need not suit each of them, but must suit one.
    fn check_wildcards(&mut self, apps: &[PlannedApp]) {
        for (name, value) in self.deployment.options("*") {
            let meanings: Vec<_> =
                apps.iter().map(|app| self.catalog.meaning(app.spec, app.outside.is_some(), name, value)).collect();
            if meanings.iter().any(|meaning| matches!(meaning, Ok(Translation::Set(..)))) {
                continue;
            }
            match meanings.iter().find(|meaning| meaning.is_ok()).or(meanings.first()) {
                Some(Ok(Translation::Ignored(reason))) => {
                    self.report.warn(self.name, format!("--{name} is ignored: {reason}"))
                }
                Some(Err(error)) => self.report.error(self.name, error),
                _ => {}
            }
        }
    }

    fn wire(&mut self, app: &mut PlannedApp, is_first: bool, input: Option<&str>, output: Option<&str>) {
        app.supply("label", app.name());
        for (name, value) in self.stream.from_options.iter().filter(|_| is_first) {
            match name.as_str() {
                "group" => app.supply("group", value),
                _ => self.report.warn(self.name, format!("--{name} is ignored: a destination takes only --group")),
            }
        }
        if let Some(input) = input.filter(|_| app.spec.role != Role::Source) {
            app.supply("input", input);
        }
        if let Some(output) = output.filter(|_| app.spec.role != Role::Sink) {
            app.supply("output", output);
        }
        if app.spec.role != Role::Source && app.group().is_none() {
            app.supply("group", app.name());
            app.supply("take-over-from", app.prefixed_stream());
        }
    }

    fn check_role(&mut self, app: &PlannedApp, reads: bool, writes: bool) {
        let fix = match (app.spec.role, reads, writes) {
            (Role::Source, true, _) => "it can only start a stream",
            (Role::Source, false, _) => return,
            (_, false, _) => "start the stream with a source such as `http |`, or with `:topic >`",
            (Role::Sink, _, true) => "it can only end a stream",
            (Role::Processor, _, false) => "end the stream with a sink such as `| log`, or with `> :topic`",
            _ => return,
        };
        self.report.error(&app.name(), format!("`{}` is a {}: {fix}", app.app(), app.spec.role));
    }
}

#[cfg(test)]
pub(crate) mod tests;
