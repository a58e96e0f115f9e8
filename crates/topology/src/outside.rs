//! Apps that are not Leat's own, and the properties that bind them, as Spring Cloud Stream reads them.

use std::fmt;
use std::str::FromStr;

use leat_core::app::{AppSpec, Role};
use leat_core::options::OptionError;
use serde::{Deserialize, Serialize};

use crate::{Arguments, PlannedApp, Translation};

const INPUT: &str = "spring.cloud.stream.bindings.input.destination";
const GROUP: &str = "spring.cloud.stream.bindings.input.group";
const OUTPUT: &str = "spring.cloud.stream.bindings.output.destination";
const BROKERS: &str = "spring.cloud.stream.kafka.binder.brokers";
const CLIENT: &str = "spring.cloud.stream.kafka.binder.configuration.";

/// The options that a plan reasons about, each with Spring's name for it.
const WIRING: [(&str, &str); 4] = [("input", INPUT), ("group", GROUP), ("output", OUTPUT), ("brokers", BROKERS)];
/// What a plan adds for Leat's own apps. Spring would refuse a topic that has fewer partitions than it was told of.
const ONLY_FOR_LEAT: [&str; 7] =
    ["label", "take-over-from", "partitions", "input-partitions", "max-record-size", "topic-settings", "input-format"];

/// One version of a program, a jar or an image.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct OutsideApp {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: AppType,
    pub version: String,
    pub uri: String,
}

/// Data Flow's types. An `app` is bound only through its own options.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AppType {
    Source,
    Processor,
    Sink,
    App,
}

impl AppType {
    /// The declaration that stands for every outside app of this type.
    pub fn spec(self) -> &'static AppSpec {
        const fn declare(role: Role) -> AppSpec {
            AppSpec::new("outside", role, "An app that is not Leat's own.", |_| {
                Err(OptionError::new("app", "an outside app only runs as its own program"))
            })
        }
        static SPECS: [AppSpec; 4] =
            [declare(Role::Source), declare(Role::Processor), declare(Role::Sink), declare(Role::ProcessorOrSink)];
        &SPECS[self as usize]
    }

    /// The types that one of Leat's own apps can stand as.
    pub fn of(role: Role) -> &'static [Self] {
        match role {
            Role::Source => &[Self::Source],
            Role::Processor => &[Self::Processor],
            Role::Sink => &[Self::Sink],
            Role::ProcessorOrSink => &[Self::Processor, Self::Sink],
        }
    }

    pub(crate) fn at(reads: bool, writes: bool) -> Self {
        match (reads, writes) {
            (false, true) => Self::Source,
            (true, true) => Self::Processor,
            (true, false) => Self::Sink,
            (false, false) => Self::App,
        }
    }
}

impl fmt::Display for AppType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["source", "processor", "sink", "app"][*self as usize])
    }
}

impl FromStr for AppType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut all = [Self::Source, Self::Processor, Self::Sink, Self::App].into_iter();
        all.find(|kind| kind.to_string().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| format!("{text:?} is not a type of app; those are source, processor, sink and app"))
    }
}

/// An outside app's options cannot be checked, so all but the wiring pass as they are.
pub(crate) fn translate(name: &str, value: &str) -> Translation {
    let name = WIRING.iter().find(|(_, springs)| *springs == name).map_or(name, |(own, _)| own);
    Translation::Set(name.to_owned(), value.to_owned())
}

/// All that an outside app is started with: its place in the stream, `read_committed`, and its own options.
/// `brokers` and `kafka.*` among its arguments become the binder's. Placeholders are left for Spring to fill in.
pub fn properties(app: &PlannedApp) -> Arguments {
    let mut properties = Arguments::new();
    let mut set = |name: &str, value: &str| drop(properties.insert(name.to_owned(), value.to_owned()));
    let kind = AppType::at(app.inputs().next().is_some(), app.output().is_some());
    set("spring.cloud.dataflow.stream.name", &app.stream);
    set("spring.cloud.dataflow.stream.app.label", &app.label);
    set("spring.cloud.dataflow.stream.app.type", &kind.to_string());
    set("spring.cloud.stream.instanceCount", &app.count.to_string());
    if app.output().is_some() {
        // Spring's defaults would commit an input offset before every replica has the output.
        set("spring.cloud.stream.kafka.binder.requiredAcks", "all");
        set("spring.cloud.stream.kafka.bindings.output.producer.sync", "true");
    }
    for (name, value) in app.arguments.iter().filter(|(name, _)| !ONLY_FOR_LEAT.contains(&name.as_str())) {
        match (WIRING.iter().find(|(own, _)| own == name), name.strip_prefix("kafka.")) {
            (Some((_, GROUP)), _) if app.inputs().next().is_none() => {}
            (Some((_, springs)), _) => set(springs, value),
            (_, Some(property)) => {
                for_java(app, property, value).iter().for_each(|(name, value)| set(&format!("{CLIENT}{name}"), value));
            }
            _ => set(name, value),
        }
    }
    set(&format!("{CLIENT}isolation.level"), "read_committed");
    properties
}

/// A property of librdkafka's, as Java's client has it.
fn for_java<'a>(app: &PlannedApp, property: &'a str, value: &str) -> Vec<(&'a str, String)> {
    match property {
        "sasl.username" => Vec::new(),
        "sasl.password" => {
            let mechanism = app.argument("kafka.sasl.mechanism").or(app.argument("kafka.sasl.mechanisms"));
            let is_scram = mechanism.is_some_and(|mechanism| mechanism.to_ascii_uppercase().starts_with("SCRAM"));
            let module = if is_scram { "scram.ScramLoginModule" } else { "plain.PlainLoginModule" };
            let [user, password] = [app.argument("kafka.sasl.username").unwrap_or_default(), value]
                .map(|text| text.replace('\\', "\\\\").replace('"', "\\\""));
            let login = format!(r#"{module} required username="{user}" password="{password}";"#);
            vec![("sasl.jaas.config", format!("org.apache.kafka.common.security.{login}"))]
        }
        "sasl.mechanisms" => vec![("sasl.mechanism", value.to_owned())],
        "ssl.ca.location" => vec![("ssl.truststore.type", "PEM".to_owned()), ("ssl.truststore.location", value.into())],
        _ => vec![(property, value.to_owned())],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::tests::CATALOG;
    use crate::{Plan, Report, Topology, parse};

    fn plan(definition: &str, properties: &str) -> (Plan, Report) {
        let registered = [("enrich", AppType::Processor, "2"), ("enrich", AppType::Processor, "1")]
            .into_iter()
            .chain([("log", AppType::Source, "7")])
            .map(|(name, kind, version)| OutsideApp {
                name: name.into(),
                kind,
                version: version.into(),
                uri: format!("file:///{name}-{version}.jar"),
            });
        let (mut stream, mut report) = (parse(definition).unwrap(), Report::default());
        stream.properties = crate::properties::split(properties).unwrap();
        (Plan::with_outside(&Topology::from(stream), &CATALOG, &registered.collect::<Vec<_>>(), &mut report), report)
    }

    #[test]
    fn an_outside_app_is_bound_as_spring_expects_and_reads_only_what_is_committed() {
        let definition = "s=http | e: enrich --my.option=1 --kafka.isolation.level=read_uncommitted | log";
        let (plan, report) = plan(definition, "deployer.*.count=2,app.*.brokers=k:9092");
        assert_eq!(report, Report::default());
        let lines: Vec<_> = properties(&plan.apps[1]).iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(
            lines,
            [
                "spring.cloud.dataflow.stream.name=s",
                "spring.cloud.dataflow.stream.app.label=e",
                "spring.cloud.dataflow.stream.app.type=processor",
                "spring.cloud.stream.instanceCount=2",
                "spring.cloud.stream.kafka.binder.requiredAcks=all",
                "spring.cloud.stream.kafka.bindings.output.producer.sync=true",
                "my.option=1",
                "spring.cloud.stream.kafka.binder.configuration.isolation.level=read_committed",
                "spring.cloud.stream.kafka.binder.brokers=k:9092",
                "spring.cloud.stream.bindings.input.destination=s.http",
                "spring.cloud.stream.bindings.output.destination=s.e",
                "spring.cloud.stream.bindings.input.group=s.e",
            ]
        );
    }

    #[test]
    fn a_password_becomes_a_login_line() {
        let sasl =
            "app.*.kafka.sasl.mechanisms=SCRAM-SHA-512,app.*.kafka.sasl.username=u,app.*.kafka.sasl.password=a\"b";
        let properties = properties(&plan("s=http | enrich | log", sasl).0.apps[1]);
        assert_eq!(
            properties[&format!("{CLIENT}sasl.jaas.config")],
            r#"org.apache.kafka.common.security.scram.ScramLoginModule required username="u" password="a\"b";"#
        );
        assert_eq!(properties[&format!("{CLIENT}sasl.mechanism")], "SCRAM-SHA-512");
    }

    #[test]
    fn place_and_version_choose_among_apps_of_one_name() {
        let versions = |definition, properties| {
            let (plan, report) = plan(definition, properties);
            assert_eq!(report, Report::default());
            plan.apps.iter().map(|app| app.outside.as_ref().map_or("-", |app| &app.version)).collect::<String>()
        };
        assert_eq!(versions("s=in: log | enrich | log", ""), "72-");
        assert_eq!(versions("s=http | enrich | log", "version.enrich=1"), "-1-");
        assert!(plan("s=http | enrich | log", "version.enrich=3").1.to_string().contains("it has 2, 1"));
        assert!(plan("s=http | enrich", "").1.to_string().contains("`enrich` is a processor"));
    }
}
