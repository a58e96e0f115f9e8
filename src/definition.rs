//! From a command's arguments to a topology, its plan, and its apps built and checked.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use leat_kafka::Connection;
use leat_runtime::Configured;
use leat_runtime::options::{self, common};
use leat_topology::{Arguments, FileKind, Plan, PlannedApp, Report, Topology, properties};

use crate::error::{Error, require_no_errors};
use crate::programs::Programs;

#[derive(clap::Args)]
pub struct Definition {
    /// A stream, such as 'http | filter --expression="payload.amount > 5" | log'
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    definition: Option<String>,
    /// A topology in YAML or JSON, or one definition per line; - is standard input
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// The stream's name, which starts the names of its topics and groups
    #[arg(long)]
    name: Option<String>,
    /// Deployment properties, such as app.http.port=9000,deployer.log.count=2
    #[arg(long)]
    properties: Option<String>,
    /// A file of them: Java properties or YAML
    #[arg(long, alias = "propertiesFile")]
    properties_file: Option<PathBuf>,
    /// Run stateless steps inside the app that follows them, with no topic between. Short for deployer.*.fuse=true
    #[arg(long)]
    fuse: bool,
    #[command(flatten)]
    pub programs: Programs,
}

impl Definition {
    /// Returns the streams that parse, and reports the others.
    pub fn read(&self, for_all_apps: Arguments, report: &mut Report) -> Result<Topology, Error> {
        let mut topology = match (&self.definition, &self.file) {
            (Some(text), _) => leat_topology::parse(text).map_err(|error| Error::Usage(error.to_string()))?.into(),
            (None, path) => {
                let path = path.as_deref().unwrap_or(Path::new("-"));
                let text = read_text(path)?;
                Topology::read(&text, FileKind::of(path, &text), report)
            }
        };
        match (&self.name, &mut topology.streams[..]) {
            (None, _) => {}
            (Some(name), [stream]) => stream.name = Some(name.clone()),
            (Some(_), _) => report.error("", "--name is for one stream; in a file of several, each has its own name"),
        }
        // The plan names the topics, so it must know what the apps would otherwise read for themselves.
        let prefix = std::env::var(options::variable_for(common::TOPIC_PREFIX.name)).ok();
        let mut given: Arguments =
            prefix.map(|it| (format!("app.*.{}", common::TOPIC_PREFIX.name), it)).into_iter().collect();
        for (name, value) in for_all_apps {
            match name.strip_prefix(common::FUNCTION) {
                Some(function) => topology.functions.insert(function.to_owned(), value),
                None => given.insert(format!("app.*.{name}"), value),
            };
        }
        given.extend(self.fuse.then(|| (properties::FUSE_ALL.to_owned(), true.to_string())));
        given.extend(read_properties(self.properties_file.as_deref(), self.properties.as_deref())?);
        share_out(given, &mut topology);
        Ok(topology)
    }

    pub fn load(&self, for_all_apps: Arguments) -> Result<Loaded, Error> {
        let mut report = Report::default();
        let topology = self.read(for_all_apps, &mut report)?;
        self.plan(topology, report)
    }

    /// Goes on from what [`Self::read`] has returned and reported.
    pub fn plan(&self, topology: Topology, mut report: Report) -> Result<Loaded, Error> {
        let plan = Plan::new(&topology, self.programs.catalog()?, &mut report);
        let apps: Vec<_> = plan.apps.iter().map(|app| configure(app, &app.arguments, &mut report)).collect();
        check_ports(&plan, &apps, &mut report);
        Ok(Loaded { topology, plan, apps, report })
    }
}

/// A topology with all that can be found wrong in it without any server.
pub struct Loaded {
    topology: Topology,
    pub plan: Plan,
    /// In the order of the plan's.
    pub apps: Vec<Configured>,
    pub report: Report,
}

impl Loaded {
    /// Only without a broker may a stream have no name.
    pub fn report_unnamed(&mut self) {
        if self.topology.streams.iter().any(|stream| stream.name.is_none()) {
            let fix = "on Kafka a stream needs a name, for its topics and groups; give --name, or write `name = …`";
            self.report.error("", fix);
        }
    }

    /// A missing registry is an error for a run. Otherwise it is a warning, as it may be given where the stream runs.
    pub fn report_schemas(&mut self, note_missing: fn(&mut Report, &str, String)) {
        for (planned, app) in self.plan.apps.iter().zip(&self.apps) {
            let Some(stage) = app.instance.as_ref().map(|instance| &instance.stage) else { continue };
            stage
                .missing_registry()
                .iter()
                .for_each(|error| note_missing(&mut self.report, &planned.name(), error.to_string()));
            stage.check_schemas().iter().for_each(|error| self.report.error(&planned.name(), error));
        }
    }

    /// Placeholders with no value are errors for a run, and otherwise warnings.
    pub fn report_unresolved(&mut self, note: fn(&mut Report, &str, String)) {
        for (planned, app) in self.plan.apps.iter().zip(&self.apps) {
            app.placeholders
                .unresolved
                .iter()
                .for_each(|error| note(&mut self.report, &planned.name(), error.to_string()));
        }
    }
}

pub fn configure(app: &PlannedApp, arguments: &Arguments, report: &mut Report) -> Configured {
    let configured = Configured::new(app.spec, arguments, &options::environment(), true, &app.name(), report);
    configured.report(Connection::check(&configured.options), &app.name(), report);
    configured
}

pub fn read_text(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    let read = match path.to_str() {
        Some("-") => std::io::stdin().read_to_end(&mut bytes),
        _ => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    };
    let text = read.map_err(|error| error.to_string()).and_then(|_| leat_core::text::decode(&bytes));
    text.map_err(|error| Error::Usage(format!("cannot read {}: {error}", path.display())))
}

/// Those of `--properties-file`, under those of `--properties`.
pub fn read_properties(file: Option<&Path>, text: Option<&str>) -> Result<Arguments, Error> {
    let mut report = Report::default();
    let from_file = file.map(|path| options::read_file(path, &mut report));
    require_no_errors(&report)?;
    let layers = [from_file, text.map(properties::split)].into_iter().flatten();
    Ok(layers.collect::<Result<Vec<_>, _>>().map_err(Error::Usage)?.into_iter().flatten().collect())
}

/// A property goes to the streams that have its label. If none has, all get it, and say so.
fn share_out(given: Arguments, topology: &mut Topology) {
    for (name, value) in given {
        let label = properties::label_of(&name);
        let has_label = |stream: &leat_topology::Stream| stream.apps.iter().any(|app| Some(&*app.label) == label);
        let is_for_all = !topology.streams.iter().any(has_label);
        for stream in topology.streams.iter_mut().filter(|stream| is_for_all || has_label(stream)) {
            stream.properties.insert(name.clone(), value.clone());
        }
    }
}

fn check_ports(plan: &Plan, apps: &[Configured], report: &mut Report) {
    let mut listeners = HashMap::new();
    for (planned, app) in plan.apps.iter().zip(apps) {
        let option = planned.spec.port();
        let Some(port @ 1..) = option.and_then(|option| app.options.get::<u16>(option).ok()?) else { continue };
        if let Some(other) = listeners.insert(port, planned.name()) {
            report.warn(
                &planned.name(),
                format!("{other} listens on port {port} too; on one machine, give each its own --port"),
            );
        }
    }
}
