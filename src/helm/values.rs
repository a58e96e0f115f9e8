//! A plan as the chart's values. What the chart derives from the order of the apps is left out, so that the result
//! reads like a file written by hand, and can be edited like one.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::path::Path;

use leat_core::app::AppSpec;
use leat_core::options::{FromOption, Kind};
use leat_core::placeholder;
use leat_runtime::options::common::{self, *};
use leat_runtime::options::holds_secret;
use leat_topology::{Arguments, FusedStep, Plan, PlannedApp, Report};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::catalog::{ChartApp, describe};
use super::deployer::Deployer;
use super::secrets::{References, Secret};

#[derive(Serialize)]
struct Values<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    brokers: Option<&'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    catalog: BTreeMap<&'a str, ChartApp>,
    streams: BTreeMap<&'a str, StreamValues<'a>>,
}

#[derive(Serialize)]
struct StreamValues<'a> {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unwired: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<&'a str>,
    apps: Vec<AppValues<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<&'a str>,
}

#[derive(Serialize)]
struct AppValues<'a> {
    app: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replicas: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    steps: Vec<StepValues>,
    #[serde(skip_serializing_if = "Arguments::is_empty")]
    options: Arguments,
    #[serde(flatten)]
    references: References,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mounts: Vec<Value>,
    #[serde(flatten)]
    of_deployer: Map<String, Value>,
}

#[derive(Serialize)]
struct StepValues {
    app: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(skip_serializing_if = "Arguments::is_empty")]
    options: Arguments,
}

/// Whatever may be secret becomes a reference to the Secret with this name. A comment at the top lists its keys.
pub fn text(plan: &Plan, deployer: &Deployer, secret: &str, report: &mut Report) -> Result<String, String> {
    let brokers = plan.apps.first().and_then(|app| app.argument(BROKERS.name));
    let brokers = brokers.filter(|_| plan.apps.iter().all(|app| app.argument(BROKERS.name) == brokers));
    let of_programs = plan.apps.iter().filter(|app| app.spec.program.is_some());
    let catalog: BTreeMap<_, _> = of_programs.map(|app| (app.spec.name, describe(app.spec))).collect();
    for (name, program) in catalog.iter().filter_map(|(name, app)| Some((name, app.image?))) {
        report.warn("", format!("set catalog.{name}.image to your image that has `{program}` on its PATH"));
    }
    let mut writer = Writer { brokers, deployer, secret: Secret { name: secret, keys: BTreeMap::new() }, report };
    let streams = plan.apps.chunk_by(|a, b| a.stream == b.stream).map(|apps| (&*apps[0].stream, writer.stream(apps)));
    let yaml = super::yaml(&Values { brokers, catalog, streams: streams.collect() })?;

    let keys: String = writer.secret.keys.iter().map(|(key, holds)| format!("#   {key}: {holds}\n")).collect();
    Ok(if keys.is_empty() { yaml } else { format!("# The Secret `{secret}` needs these keys:\n{keys}{yaml}") })
}

struct Writer<'a> {
    /// Where all apps have the same.
    brokers: Option<&'a str>,
    deployer: &'a Deployer,
    secret: Secret<'a>,
    report: &'a mut Report,
}

impl Writer<'_> {
    fn stream<'a>(&mut self, apps: &'a [PlannedApp]) -> StreamValues<'a> {
        let is_wired = apps.windows(2).all(|pair| pair[0].output().is_some() && pair[1].inputs().next().is_some());
        let is_plain = |topics: &&str| is_wired && !placeholder::is_in(topics);
        let from = apps.first().and_then(|app| app.argument(INPUT.name)).filter(is_plain);
        let to = apps.last().and_then(PlannedApp::output).filter(is_plain);
        let mut input = from;
        let written = apps.iter().enumerate().map(|(index, app)| {
            let name = app.name();
            let output = if is_wired && index + 1 < apps.len() { Some(&*name) } else { to };
            let written = self.app(app, input, output);
            input = app.output().filter(|_| is_wired);
            written
        });
        StreamValues { unwired: !is_wired, from, apps: written.collect(), to }
    }

    /// The topics are those that the chart gives an app in this place.
    fn app<'a>(&mut self, app: &'a PlannedApp, input: Option<&str>, output: Option<&str>) -> AppValues<'a> {
        let (name, stream) = (app.name(), app.prefixed_stream());
        let mut derived = vec![(BROKERS, self.brokers), (LABEL, Some(&*name)), (INPUT, input), (OUTPUT, output)];
        derived.push((TOPIC_SETTINGS, app.argument(TOPIC_SETTINGS.name)));
        if app.group() == Some(&name) && app.argument(TAKE_OVER_FROM.name).is_some() {
            derived.extend([(GROUP, Some(&*name)), (TAKE_OVER_FROM, Some(&*stream))]);
        }
        // Only another app can have asked for these partitions. Written here, they would apply to the input too.
        if app.inputs().next().is_some() && app.argument(INPUT_PARTITIONS.name).is_none() && app.output().is_some() {
            derived.push((PARTITIONS, app.argument(PARTITIONS.name).filter(|count| !placeholder::is_in(count))));
        }
        let mut options = app.arguments.clone();
        options.shift_remove(FUSED_STEPS.name);
        options.retain(|option, value| {
            !derived.iter().any(|(known, derived)| known.name == option && *derived == Some(value))
                && self.suits_a_pod(&name, app.spec, option, value)
        });
        let mut pod = self.deployer.pod(app, self.report);
        pod.mounts.extend(self.mount_for_folder(app, &pod.mounts));
        AppValues {
            app: app.spec.name,
            label: Some(&*app.label).filter(|label| *label != app.spec.name),
            replicas: Some(app.count).filter(|&count| count != 1),
            steps: app.steps().into_iter().map(|step| self.step(step)).collect(),
            references: self.secret.take_from(app, &mut options, &pod),
            options,
            mounts: pod.mounts,
            of_deployer: pod.values,
        }
    }

    fn step(&mut self, step: FusedStep) -> StepValues {
        let label = step.label().to_owned();
        let FusedStep { name, app, mut options } = step;
        if let Some(spec) = leat_steps::named(&app) {
            options.retain(|option, value| self.suits_a_pod(&name, spec, option, value));
            for (option, _) in options.iter().filter(|(option, value)| holds_secret(spec, option, value)) {
                self.report
                    .error(&name, format!("--{option} would show a secret in the values; write that as ${{VARIABLE}}"));
            }
        }
        StepValues { label: Some(label).filter(|label| *label != app), app, options }
    }

    fn mount_for_folder(&mut self, app: &PlannedApp, mounts: &[Value]) -> Option<Value> {
        let (name, option) = (app.name(), app.spec.folder?);
        let Some(path) = app.argument(option).filter(|path| path.starts_with('/') && !placeholder::is_in(path)) else {
            self.report.warn(&name, format!("--{option} must be an absolute path on a volume; add that to `mounts`"));
            return None;
        };
        let holds_it = |mount: &&Value| mount["path"].as_str().is_some_and(|top| Path::new(path).starts_with(top));
        if let Some(mount) = mounts.iter().filter(holds_it).max_by_key(|mount| mount["path"].as_str().map(str::len)) {
            if mount.get("claim").is_none() {
                let fix = "so that its files outlast the pod and its node, mount a plain persistentVolumeClaim there";
                self.report.error(&name, format!("{path} is on another kind of volume; {fix}"));
            }
            return None;
        }
        let claim = name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        self.report
            .warn(&name, format!("{path} needs the PersistentVolumeClaim `{claim}`; create it, or name another"));
        Some(json!({"path": path, "claim": claim}))
    }

    fn suits_a_pod(&mut self, name: &str, spec: &AppSpec, option: &str, value: &str) -> bool {
        let is_port = option == ADMIN_PORT.name || spec.port().is_some_and(|port| port.name == option);
        let objection = if option == INSTANCE_ID.name {
            Some("an app's pods would share it")
        } else if ["state-dir", "advertised-address"].contains(&option) {
            Some("the chart gives each pod its own")
        } else if option == HOST.name && !IpAddr::from_option(value).is_ok_and(|host| host.is_unspecified()) {
            Some("a pod listens on all of its addresses")
        } else if is_port && value.trim().parse::<NonZeroU16>().is_err() {
            Some("a pod needs a fixed port, and gets the default one")
        } else {
            None
        };
        let is_file = option.starts_with(KAFKA) && option.ends_with(".location") && value != "probe"
            || spec.options.iter().chain(common::ALL).any(|known| known.name == option && known.kind == Kind::Path)
                && spec.folder != Some(option);
        if let Some(objection) = objection {
            self.report.warn(name, format!("--{option} is left out: {objection}"));
        } else if is_file && !super::files::is_inline(value) {
            self.report.warn(name, format!("--{option} names a file; put it in the pod with `mounts`"));
        }
        objection.is_none()
    }
}
