use leat_core::app::{App, Listener, Repartition};
use leat_core::options::{Kind, OptionSpec, Options};

use super::*;
use crate::FileKind;

fn never_built(_: &Options) -> Result<App, OptionError> {
    unreachable!("planning builds no app")
}

static FILTER: AppSpec = AppSpec::new("filter", Role::Processor, "", never_built);
static BRIDGE: AppSpec = AppSpec::new("bridge", Role::Processor, "", never_built);

pub(crate) static CATALOG: Catalog = Catalog {
    apps: &[
        &AppSpec {
            listener: Some(Listener {
                port: &OptionSpec::new("port", Kind::Number, ""),
                max_body: Some(&OptionSpec::new("max-body", Kind::Size, "")),
                handover_dir: None,
            }),
            ..AppSpec::new("http", Role::Source, "", never_built)
        },
        &FILTER,
        &BRIDGE,
        &AppSpec {
            also_reads: &["table"],
            also_writes: &["late-topic"],
            is_stateful: true,
            repartition: Some(Repartition { with: Some("on"), unless: None }),
            ..AppSpec::new("join", Role::Processor, "", never_built)
        },
        &AppSpec::new("log", Role::Sink, "", never_built),
    ],
    steps: &[&FILTER, &BRIDGE],
    translate: |app, name, value| match name {
        "port" if app.name != "http" => Err(OptionError::new(name, "unknown")),
        "wrong" => Err(OptionError::new(name, "unknown")),
        "jvm" => Ok(Translation::Ignored("no JVM")),
        _ => Ok(Translation::Set(name.to_owned(), value.to_owned())),
    },
};

pub(crate) fn plan(text: &str) -> (Plan, Report) {
    let mut report = Report::default();
    let topology = Topology::read(text, FileKind::of("-".as_ref(), text), &mut report);
    (Plan::new(&topology, &CATALOG, &mut report), report)
}

fn values<'a>(plan: &'a Plan, option: &str) -> Vec<&'a str> {
    plan.apps.iter().map(|app| app.argument(option).unwrap_or("-")).collect()
}

#[test]
fn an_app_writes_and_reads_under_its_own_name() {
    let (plan, report) = plan("s=http | keep: filter | log\nt=:s.keep --group=g > :copy");
    assert_eq!(report, Report::default());
    assert_eq!(values(&plan, "input"), ["-", "s.http", "s.keep", "s.keep"]);
    assert_eq!(values(&plan, "output"), ["s.http", "s.keep", "-", "copy"]);
    assert_eq!(values(&plan, "group"), ["-", "s.keep", "s.log", "g"]);
    assert_eq!(values(&plan, "take-over-from"), ["-", "s", "s", "-"]);
}

#[test]
fn the_next_app_follows_a_renamed_output_and_unwired_apps_keep_their_own() {
    assert_eq!(values(&plan("http --output=named | log").0, "input"), ["-", "named"]);
    let (plan, _) = plan("http --output=a || filter --input=b --output=c || log");
    assert_eq!(values(&plan, "input"), ["-", "b", "-"]);
}

#[test]
fn a_label_beats_the_wildcard_which_beats_the_definition() {
    let (plan, report) = plan(
        "streams:\n  s:\n    definition: http --x=1 | filter --x=1 | log\n    \
         properties: {app.filter.x: 3, app.*.x: 2, app.*.port: 9, deployer.log.count: 4, deployer.*.count: 2}",
    );
    assert_eq!(report, Report::default());
    assert_eq!(values(&plan, "x"), ["2", "3", "2"]);
    assert_eq!(values(&plan, "port"), ["9", "-", "-"]);
    assert_eq!(plan.apps.iter().map(|app| app.count).collect::<Vec<_>>(), [2, 2, 4]);
    assert_eq!(values(&plan, "partitions"), ["2", "4", "-"]);
    assert_eq!(values(&plan, "input-partitions"), ["-", "2", "4"]);
}

#[test]
fn readers_learn_the_format_and_size_that_is_written() {
    let (plan, _) = plan("http --output-format=long --max-body=4MB | filter | log");
    assert_eq!(values(&plan, "input-format"), ["-", "long", "-"]);
    assert_eq!(values(&plan, "max-record-size"), ["4000000"; 3]);
}

#[test]
fn the_table_of_a_join_is_drawn_and_agrees_with_its_writer() {
    let (plan, report) = plan("a=http --output-format=int > :rows\nb=http --partitions=3 | join --table=rows | log");
    assert_eq!(report, Report::default());
    assert_eq!(values(&plan, "partitions"), ["3", "3", "-", "-"]);
    assert_eq!(values(&plan, "other-format"), ["-", "-", "int", "-"]);
    assert!(crate::graph::Graph::of(&plan).mermaid().contains("topic0 --> app2"));
}

#[test]
fn a_loop_through_a_table_or_a_late_topic_is_refused() {
    let (_, report) = plan("a=:in > join --table=out > :out\nb=:x > join --late-topic=late > :y\nc=:late > :x");
    assert_eq!(
        report.to_string(),
        "\
error: a.join: records would go round in a loop: :out > a.join > :out
error: c.bridge: records would go round in a loop: :x > b.join > :late > c.bridge > :x
"
    );
}

#[test]
fn every_problem_is_reported_at_once() {
    let (_, report) = plan("a=http --wrong=1 --jvm=1 | filtre | filter\nb=log | http\nc=:x > :y\nd=:y > filter > :x");
    assert_eq!(
        report.to_string(),
        "\
warning: a.http: --jvm is ignored: no JVM
error: a.http: --wrong: unknown
error: a.filtre: there is no app called `filtre`; did you mean `filter`?
error: a.filter: `filter` is a processor: end the stream with a sink such as `| log`, or with `> :topic`
error: b.log: `log` is a sink: start the stream with a source such as `http |`, or with `:topic >`
error: b.http: `http` is a source: it can only start a stream
error: d.filter: records would go round in a loop: :x > c.bridge > :y > d.filter > :x
"
    );
}

#[test]
fn an_app_of_data_flows_that_is_missing_is_refused_with_what_to_use() {
    for (app, instead) in [("groovy-transform", "`script`"), ("kafka", "`:orders > log`"), ("redis", "leat-sdk")] {
        let refusal = CATALOG.find(app).err().unwrap();
        assert!(refusal.contains("one of Data Flow's apps") && refusal.contains(instead), "{refusal}");
    }
}
