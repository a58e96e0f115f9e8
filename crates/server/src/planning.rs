//! From a recipe to the apps of a release, with all that can be found wrong before anything is started.

use std::collections::HashSet;

use leat_core::topic;
use leat_kafka::Connection;
use leat_runtime::Configured;
use leat_runtime::options::listening_port;
use leat_topology::{Plan, PlannedApp, Problem, Report, Topology, parse};

use crate::Server;
use crate::error::{Error, Result};
use crate::release::{App, Recipe};

/// Of `stream.label`, which files are named after.
const MAX_NAME: usize = 150;
const MAX_INSTANCES: usize = 100;
/// How much longer than its own drain an app gets before it is killed.
const MARGIN_SECONDS: u64 = 5;
/// Spring's own limit for a graceful stop is 30 s.
const OUTSIDE_STOP_SECONDS: u64 = 35;

pub struct Planned {
    /// With the version of each outside app filled in, so that a later default changes no release.
    pub recipe: Recipe,
    pub apps: Vec<App>,
    pub warnings: Vec<String>,
    /// What deployment properties could still mend, such as a required option that is missing.
    pub faults: Vec<String>,
}

impl Planned {
    pub fn without_faults(self) -> Result<Self> {
        if self.faults.is_empty() { Ok(self) } else { Err(Error::invalid(self.faults.join("\n"))) }
    }
}

impl Server {
    /// Streams agree on the topics that they share, and can make a loop together. So a stream is planned among those
    /// that are deployed, and those that come `along` with it.
    pub fn plan(&self, name: &str, mut recipe: Recipe, along: &[(String, Recipe)]) -> Result<Planned> {
        let deployed = self.store.all_deployed()?.into_iter().map(|release| (release.stream, release.recipe));
        let deployed = deployed.filter(|(other, _)| along.iter().all(|(coming, _)| coming != other));
        let others = deployed.chain(along.iter().cloned()).filter(|(other, _)| other != name);
        let streams = others.filter_map(|(name, recipe)| stream(&name, &recipe).ok()).collect();
        let mut topology = Topology { streams, functions: recipe.functions.clone() };
        let outside: Vec<_> = self.store.registrations()?.into_iter().map(|registration| registration.app).collect();

        let (mut theirs, mut report) = (Report::default(), Report::default());
        Plan::with_outside(&topology, self.platform.catalog, &outside, &mut theirs);
        topology.streams.push(stream(name, &recipe)?);
        let mut plan = Plan::with_outside(&topology, self.platform.catalog, &outside, &mut report);
        plan.apps.retain(|app| app.stream == name);
        report.errors.retain(|error| !theirs.errors.contains(error));
        report.warnings.retain(|warning| !theirs.warnings.contains(warning));
        check_limits(&plan, &mut report);
        if !report.errors.is_empty() {
            return Err(Error::invalid(lines(&report.errors).join("\n")));
        }

        let mut ports = HashSet::new();
        let apps: Vec<_> = plan.apps.iter().map(|app| App::of(app, self.check(app, &mut ports, &mut report))).collect();
        for app in &apps {
            recipe
                .properties
                .extend(app.outside.as_ref().map(|of| (format!("version.{}", app.label), of.version.clone())));
        }
        Ok(Planned { recipe, apps, warnings: lines(&report.warnings), faults: lines(&report.errors) })
    }

    /// Builds the app as its own process will, and returns how many seconds it may take to stop.
    fn check(&self, app: &PlannedApp, ports: &mut HashSet<u16>, report: &mut Report) -> u64 {
        let place = app.name();
        if app.outside.is_some() {
            let topics = app.all_inputs().chain(app.all_outputs());
            topics.filter_map(|name| topic::validate(name).err()).for_each(|error| report.error(&place, error));
            return OUTSIDE_STOP_SECONDS;
        }
        let configured = Configured::new(app.spec, &app.arguments, &self.platform.environment, true, &place, report);
        configured.report(Connection::new(&configured.options).err().unwrap_or_default(), &place, report);
        for error in &configured.placeholders.unresolved {
            report.error(&place, format!("{error}. Variables are those that the server was started with"));
        }
        let option = listening_port(app.spec);
        if let Some(port @ 1..) = option.and_then(|option| configured.options.get::<u16>(option).ok()?)
            && !ports.insert(port)
        {
            report.error(&place, format!("another app of the stream listens on port {port}; give each its own --port"));
        }
        let drain = configured.instance.map(|app| app.settings.drain_delay.saturating_add(app.settings.drain_timeout));
        drain.unwrap_or_default().as_secs().saturating_add(MARGIN_SECONDS)
    }
}

/// As in Data Flow, a name inside the definition gives way to the stream's.
pub fn stream(name: &str, recipe: &Recipe) -> Result<leat_topology::Stream> {
    let parsed = parse(&recipe.definition).map_err(Error::invalid)?;
    Ok(leat_topology::Stream { name: Some(name.to_owned()), properties: recipe.properties.clone(), ..parsed })
}

fn check_limits(plan: &Plan, report: &mut Report) {
    if plan.apps.iter().any(|app| app.name().len() > MAX_NAME) {
        report.error("", format!("a stream's name and an app's label have at most {MAX_NAME} characters together"));
    }
    if plan.apps.iter().map(|app| app.count).sum::<usize>() > MAX_INSTANCES {
        report.error("", format!("a stream runs at most {MAX_INSTANCES} instances on one server"));
    }
}

fn lines(problems: &[Problem]) -> Vec<String> {
    problems.iter().map(ToString::to_string).collect()
}
