//! From a plan to command lines.

use std::collections::HashSet;
use std::path::PathBuf;

use leat_core::app::Role;
use leat_runtime::options::common::{ADMIN_PORT, INSTANCE_ID, STREAM_APPS};
use leat_runtime::options::{holds_secret, variable_for};
use leat_topology::{Arguments, Plan, PlannedApp, StreamApps};

/// One instance of an app. It has no `Debug`, as it holds secrets.
pub struct Process {
    pub name: String,
    pub is_source: bool,
    /// How many apps a record may pass before it comes to this one.
    pub depth: usize,
    /// `None` for the `leat` command.
    pub program: Option<PathBuf>,
    pub arguments: Vec<String>,
    /// Secrets go here, since any user can read a command line.
    pub environment: Vec<(String, String)>,
}

/// Where instances would listen on the same port, each further one takes the next number.
pub fn processes(plan: &Plan) -> Vec<Process> {
    let mut admin_ports = HashSet::new();
    let mut processes = Vec::new();
    for (app, depth) in plan.apps.iter().zip(depths(plan)) {
        let stream_apps = StreamApps::of(plan.apps.iter().filter(|other| other.stream == app.stream));
        let mut ports = HashSet::new();
        for index in 0..app.count {
            let mut options = app.arguments.clone();
            let is_set_outside = |option| std::env::var_os(variable_for(option)).is_some();
            if !is_set_outside(ADMIN_PORT.name) && !options.contains_key("config") {
                options.entry(ADMIN_PORT.name.to_owned()).or_insert_with(|| "0".to_owned());
            }
            spread(&mut options, ADMIN_PORT.name, None, &mut admin_ports);
            if let Some(port) = app.spec.port() {
                spread(&mut options, port.name, port.default, &mut ports);
            }
            // It is kept over restarts, so that a replacement takes over without waiting for the group to miss the dead
            // one.
            options
                .entry(INSTANCE_ID.name.to_owned())
                .or_insert_with(|| format!("{:016x}", fastrand::u64(..)))
                .push_str(&format!("-{index}"));
            let name = if app.count > 1 { format!("{}-{}", app.name(), index + 1) } else { app.name() };
            processes.push(Process { depth, ..process(app, name, options, stream_apps.as_ref()) });
        }
    }
    processes
}

fn depths(plan: &Plan) -> Vec<usize> {
    let (readers, mut depths) = (plan.readers(), vec![0; plan.apps.len()]);
    // No path is longer than there are apps, and that also ends it if a filter's output leads back to it.
    for _ in &plan.apps {
        for (writer, app) in plan.apps.iter().enumerate() {
            for &reader in app.all_outputs().filter_map(|topic| readers.get(topic)).flatten() {
                depths[reader] = depths[reader].max(depths[writer] + 1);
            }
        }
    }
    depths
}

fn spread(options: &mut Arguments, option: &str, default: Option<&str>, taken: &mut HashSet<u16>) {
    let given = options.get(option).cloned().or_else(|| std::env::var(variable_for(option)).ok());
    let Some(wanted @ 1..) = given.as_deref().or(default).and_then(|port| port.trim().parse::<u16>().ok()) else {
        return;
    };
    if let Some(free) = (wanted..=u16::MAX).find(|&port| taken.insert(port)).filter(|&free| free != wanted) {
        options.insert(option.to_owned(), free.to_string());
    }
}

/// The command line of an app of the catalog, with these options in place of the planned ones.
pub fn process(app: &PlannedApp, name: String, options: Arguments, stream_apps: Option<&StreamApps>) -> Process {
    let (mut hidden, plain): (Vec<_>, Vec<_>) =
        options.into_iter().partition(|(option, value)| holds_secret(app.spec, option, value));
    // It is no secret, but would make the command line hard to read.
    hidden.extend(stream_apps.map(|listed| (STREAM_APPS.name.to_owned(), listed.to_json())));
    let flags = plain.into_iter().map(|(option, value)| format!("--{option}={value}"));
    let program = app.spec.program.map(|program| program.path().to_owned());
    let words = ["app", "run"].into_iter().filter(|_| program.is_none()).chain([app.spec.name]);
    Process {
        name,
        is_source: app.spec.role == Role::Source,
        depth: 0,
        arguments: words.map(String::from).chain(flags).collect(),
        program,
        environment: hidden.into_iter().map(|(option, value)| (variable_for(&option), value)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use leat_core::app::{AppSpec, Listener};
    use leat_core::options::{Kind, OptionSpec};

    use super::*;

    static SOURCE: AppSpec = AppSpec {
        options: &[OptionSpec::new("port", Kind::Number, "").default("8080")],
        listener: Some(Listener {
            port: &OptionSpec::new("port", Kind::Number, "").default("8080"),
            max_body: None,
            handover_dir: None,
        }),
        ..AppSpec::new("http", Role::Source, "", |_| unreachable!())
    };
    static SINK: AppSpec = AppSpec {
        options: &[OptionSpec::new("port", Kind::Number, "").default("27017")],
        ..AppSpec::new("mongodb", Role::Sink, "", |_| unreachable!())
    };

    /// The `--port` flags of two instances.
    fn ports(spec: &'static AppSpec, given: Option<&str>) -> Vec<String> {
        let arguments = given.map(|port| ("port".to_owned(), port.to_owned())).into_iter().collect();
        let app = PlannedApp { stream: "s".into(), label: "a".into(), spec, outside: None, count: 2, arguments };
        let words = processes(&Plan { apps: vec![app] }).into_iter().flat_map(|process| process.arguments);
        words.filter(|word| word.starts_with("--port=")).collect()
    }

    #[test]
    fn instances_listen_on_a_port_each_and_connect_to_the_same_one() {
        assert_eq!(ports(&SOURCE, Some("9000")), ["--port=9000", "--port=9001"]);
        assert_eq!(ports(&SINK, Some("27000")), ["--port=27000", "--port=27000"]);
        assert!(ports(&SINK, None).is_empty());
    }
}
