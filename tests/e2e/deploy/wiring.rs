//! The chart has the Plan's rules over again, in templates. These tests keep the two equal.

#[path = "../../../src/apps.rs"]
mod apps;

use std::collections::{BTreeMap, BTreeSet};

use leat_core::app::{AppSpec, Role};
use leat_harness::{Process, leat};
use leat_runtime::options::variable_for;
use leat_topology::outside::{self, AppType, OutsideApp};
use leat_topology::{FileKind, Plan, Report, StreamApps, Topology, fuse};
use serde_json::{Map, Value, json};

use super::helm::{Namespace, Objects, examples, render, values_of};
use super::kubelet::Launch;
use crate::support::project;

/// Every app of the topology has a workload with its instances and arguments.
#[track_caller]
fn assert_as_planned(objects: &Objects, topology: &str) {
    let mut report = Report::default();
    let topology = Topology::read(topology, FileKind::of("topology.yaml".as_ref(), topology), &mut report);
    let plan = Plan::new(&topology, &apps::BUILT_IN, &mut report);
    assert!(report.errors.is_empty(), "{report}");
    let launch = |workload| (Launch::of(objects, workload, "pod", &|key| format!("the secret {key}")), workload);
    let launches: Vec<_> = objects.workloads().map(launch).collect();
    assert_eq!(launches.len(), plan.apps.len());

    for app in &plan.apps {
        let (launch, workload) = launches.iter().find(|(launch, _)| launch.flags()["label"] == app.name()).unwrap();
        let (mut flags, mut planned) = (launch.flags(), BTreeMap::from_iter(app.arguments.clone()));
        let set_by_the_chart = ["brokers", "host", "admin-port", "drain-delay", "drain-timeout"];
        flags.retain(|name, _| planned.contains_key(name) || !set_by_the_chart.contains(&&**name));
        for option in ["partitions", "input-partitions", "max-record-size", "topic-settings"] {
            flags.extend(launch.environment.get(&variable_for(option)).map(|value| (option.to_owned(), value.clone())));
        }
        let is_from_secret = |name: &str| {
            launch.environment.get(&variable_for(name)) == Some(&format!("the secret {}.{name}", app.name()))
        };
        planned.retain(|name, _| !is_from_secret(name));
        let [steps, planned_steps] =
            [&mut flags, &mut planned].map(|it| it.remove("fused-steps").map(|it| fuse::parse(&it)));
        assert_eq!((flags, steps), (planned, planned_steps));
        let listed = launch.environment.get("LEAT_STREAM_APPS").map(|json| StreamApps::from_json(json).unwrap());
        assert_eq!(listed, StreamApps::of(plan.apps.iter().filter(|other| other.stream == app.stream)));
        assert_eq!(workload["spec"]["replicas"], app.count, "{}", app.name());
        assert_eq!(workload["kind"] == "StatefulSet", app.spec.is_stateful, "{}", app.name());
        assert_eq!(workload["spec"]["template"]["spec"]["containers"][0]["command"], json!(app.spec.command()));
    }
}

#[test]
fn the_charts_catalog_is_what_the_declarations_give() {
    let generated = Process::finish(&mut leat(&["helm-values", "--catalog"]), 0).stdout();
    let file = std::fs::read_to_string(project("charts/leat/files/apps.yaml")).unwrap();
    assert!(file == generated, "run `leat helm-values --catalog > charts/leat/files/apps.yaml`");
}

#[test]
fn each_example_is_wired_as_leat_run_wires_it() {
    for (_, topology) in examples() {
        assert_as_planned(&render(&values_of(&topology), &[]), &topology);
    }
}

fn draw(random: &mut fastrand::Rng, roles: &[Role]) -> &'static AppSpec {
    random.choice(Vec::from_iter(apps::BUILT_IN.apps.iter().filter(|spec| roles.contains(&spec.role)))).unwrap()
}

/// Those that an app requires, as variables that only its pod would know, and some of those that change its wiring.
fn needed_options(spec: &AppSpec, random: &mut fastrand::Rng) -> Map<String, Value> {
    let other = random.choice(spec.also_reads).map(|option| (*option, format!("other{}", random.u32(..))));
    let kind = spec.input_kind.filter(|_| other.is_none() && random.bool()).map(|option| (option, "table".into()));
    let mut options: BTreeMap<_, _> = other.into_iter().chain(kind).collect();
    // An app that needs one of several options names the first when it is built without any.
    let missed = (spec.build)(&options.clone().into_iter().collect()).err().map(|error| error.option);
    let required = spec.options.iter().filter(|option| option.is_required || missed.as_deref() == Some(option.name));
    // Code has no placeholders.
    let value = |kind| if kind == leat_core::options::Kind::Code { "payload" } else { "${SOME}" };
    options.extend(required.map(|option| (option.name, value(option.kind).into())));
    options.into_iter().map(|(name, value)| (name.to_owned(), value.into())).collect()
}

#[test]
fn each_apps_image_is_built() {
    let dockerfile = std::fs::read_to_string(project("dockerfiles/Dockerfile")).unwrap();
    for image in apps::BUILT_IN.apps.iter().map(|spec| spec.command()[0]) {
        assert!(
            dockerfile.contains(&format!("FROM base AS {image}\n")),
            "dockerfiles/Dockerfile has no target {image}"
        );
    }
}

/// Streams that meet at a few topics, which each of them may want partitioned or formatted.
fn random_streams(random: &mut fastrand::Rng) -> Map<String, Value> {
    let stream = |number: usize| {
        let mut specs = vec![draw(random, &[Role::Source, Role::Processor])];
        specs.extend((0..random.usize(..3)).map(|_| draw(random, &[Role::Processor, Role::ProcessorOrSink])));
        let has_sink = random.bool();
        specs.extend(has_sink.then(|| draw(random, &[Role::Sink, Role::ProcessorOrSink])));
        let mut properties = Map::new();
        let app = |(index, spec): (usize, &&AppSpec)| {
            let (name, mut options) = (&spec.name, needed_options(spec, random));
            if (!has_sink || index + 1 < specs.len()) && random.u8(..4) == 0 {
                options.insert("partitions".into(), random.u8(1..9).into());
            }
            if *name == "http" && random.bool() {
                options.insert("max-body".into(), random.choice(["3MB", "1.5 MiB", "70000"]).into());
            }
            // One writer's, since which of several formats a topic's readers get is not defined.
            if *name == "transform" && index + 1 < specs.len() && random.bool() {
                options.insert("output-format".into(), "long".into());
            }
            // Likewise only at a topic with one writer and one reader.
            if index > 0 && index + 1 < specs.len() && random.bool() {
                options.insert("topic.retention.ms".into(), random.u32(1..).to_string().into());
            }
            if index > 0 && random.u8(..6) == 0 {
                options.insert("group".into(), format!("g{number}-{index}").into());
            }
            if random.u8(..4) == 0 {
                properties.insert(format!("deployer.a{index}.count"), random.u8(2..7).into());
            }
            json!({"app": name, "label": format!("a{index}"), "options": options})
        };
        let apps: Vec<_> = specs.iter().enumerate().map(app).collect();
        let mut stream = json!({"apps": apps, "properties": properties});
        // Topics are read from below and written above, so that there is no loop.
        if specs[0].role != Role::Source {
            stream["from"] = format!("t{}", random.usize(..=number / 4)).into();
        }
        if !has_sink {
            stream["to"] = format!("t{}", number / 4 + 1).into();
        }
        (format!("s{number}"), stream)
    };
    (0..16).map(stream).collect()
}

#[test]
fn so_are_random_topologies_of_every_app_also_with_values_written_by_hand() {
    let mut undrawn: BTreeSet<_> = apps::BUILT_IN.apps.iter().map(|spec| spec.name).collect();
    for seed in 0.. {
        if seed >= 3 && undrawn.is_empty() {
            break;
        }
        let mut streams = random_streams(&mut fastrand::Rng::with_seed(seed));
        for app in streams.values().flat_map(|stream| stream["apps"].as_array().unwrap()) {
            undrawn.remove(app["app"].as_str().unwrap());
        }
        let topology = json!({"streams": streams}).to_string();
        assert_as_planned(&render(&values_of(&topology), &[]), &topology);

        let mut fused = streams.clone();
        fused.values_mut().for_each(|stream| stream["properties"]["deployer.*.fuse"] = true.into());
        let fused = json!({"streams": fused}).to_string();
        assert_as_planned(&render(&values_of(&fused), &[]), &fused);

        // By hand, the values are the topology itself, with `replicas` for its counts.
        for stream in streams.values_mut() {
            let properties = stream.as_object_mut().unwrap().remove("properties").unwrap();
            for (index, app) in stream["apps"].as_array_mut().unwrap().iter_mut().enumerate() {
                app["replicas"] = properties.get(format!("deployer.a{index}.count")).cloned().unwrap_or(1.into());
            }
        }
        assert_as_planned(&render(&json!({"brokers": "k:1", "streams": streams}).to_string(), &[]), &topology);
    }
}

#[test]
fn so_are_formats_and_a_prefix() {
    let app = |name: &str, mut options: Value| {
        options["topic-prefix"] = "team.".into();
        json!({"app": name, "options": options})
    };
    let reads =
        json!({"input-format": "avro", "envelope": "debezium", "schema-registry": "http://r", "expression": "true"});
    let writes = json!({"output-format": "protobuf", "output-key-format": "long", "expression": "payload"});
    let topology = json!({"streams": {
        "a": {"from": "in", "apps": [app("filter", reads), app("bridge", json!({})), app("transform", writes)], "to": "rows"},
        "b": {"apps": [app("http", json!({})), app("join", json!({"table": "rows", "expression": "#other"})), app("log", json!({}))]},
    }});
    for values in
        [values_of(&topology.to_string()), json!({"brokers": "k:1", "streams": topology["streams"]}).to_string()]
    {
        assert_as_planned(&render(&values, &[]), &topology.to_string());
    }
    let mut fused = topology;
    fused["streams"]["a"]["properties"] = json!({"deployer.*.fuse": true});
    fused["streams"]["c"] = json!({"definition": ":rows > transform | log", "properties": {"deployer.*.fuse": true, "app.*.topic-prefix": "team."}});
    let objects = render(&values_of(&fused.to_string()), &[]);
    assert_as_planned(&objects, &fused.to_string());
    assert_eq!(objects.workloads().count(), 5);
}

#[test]
fn an_outside_image_gets_the_properties_that_the_server_gives_a_jar() {
    let app = |name: &str, options: Value| json!({"app": name, "options": options});
    let elsewhere = json!({"spring.cloud.stream.bindings.output.destination": "elsewhere", "my.option": "$(a), b"});
    let own_input = json!({"spring.cloud.stream.bindings.input.destination": "t", "group": "g"});
    let mut streams = json!({
        "a": {"apps": [app("source", json!({})), app("processor", elsewhere), app("sink", json!({}))]},
        "b": {"from": "t", "apps": [app("processor", json!({}))], "to": "u"},
        "c": {"apps": [app("app", own_input), app("source", json!({}))], "unwired": true},
    });
    let mut topology = json!({"streams": streams});
    for stream in topology["streams"].as_object_mut().unwrap().values_mut() {
        stream["properties"] = json!({"app.*.brokers": "k:1", "deployer.*.count": 2});
    }
    let registered = [AppType::Source, AppType::Processor, AppType::Sink, AppType::App].map(|kind| OutsideApp {
        name: kind.to_string(),
        kind,
        version: "1".into(),
        uri: String::new(),
    });
    let (topology, mut report) = (topology.to_string(), Report::default());
    let topology = Topology::read(&topology, FileKind::of("topology.json".as_ref(), &topology), &mut report);
    let plan = Plan::with_outside(&topology, &apps::BUILT_IN, &registered, &mut report);
    assert!(report.errors.is_empty() && plan.apps.len() == 6, "{report}");

    for stream in streams.as_object_mut().unwrap().values_mut() {
        stream["apps"].as_array_mut().unwrap().iter_mut().for_each(|app| app["image"] = "image:1".into());
    }
    let objects = render(&json!({"brokers": "k:1", "streams": streams}).to_string(), &["--set=outside.replicas=2"]);
    for app in &plan.apps {
        let workload = objects.one("Deployment", &format!("r-{}-{}", app.stream, app.label));
        let flags = Launch::of(&objects, workload, "pod", &str::to_owned).flags();
        assert_eq!(flags, BTreeMap::from_iter(outside::properties(app)));
    }
}

#[test]
fn any_text_reaches_its_app_unchanged() {
    let whole = [
        "yes",
        "on",
        "n",
        "No",
        "null",
        "~",
        "010",
        "0x1f",
        "0b11",
        "0o7",
        "1_000",
        "1e3",
        "1.10",
        "12:30",
        ".inf",
        "=",
        "<<",
        "2025-01-01",
    ];
    let pieces = [
        "'",
        "\"",
        ",",
        "$",
        "$$",
        "$(LEAT_PARTITIONS)",
        "$(",
        ")",
        "{{ .Release.Name }}",
        "}}",
        "\\",
        "\n",
        "\n---\n",
        "\r",
        "\t",
        " ",
        " #",
        ": ",
        "- ",
        "%s",
        "<no value>",
        "&a",
        "*",
        "é",
        "😀",
        "\u{2028}",
        "\u{feff}",
        "\u{1b}",
        "x",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mixed =
        (0..30).map(|_| (0..12).map(|_| random.choice(pieces).unwrap()).collect::<String>().replace("${", "$ {"));
    let texts: Vec<_> = whole.map(str::to_owned).into_iter().chain(mixed).collect();
    let stream = |(index, text): (usize, &String)| {
        let expression = format!("'{}'", text.replace('\'', "''"));
        let options = json!({"name": text, "expression": expression, "input-partitions": 2});
        (format!("s{index}"), json!({"from": "t", "apps": [{"app": "log", "options": options}]}))
    };
    let mut streams: Map<_, _> = texts.iter().enumerate().map(stream).collect();
    streams.insert("off".into(), ":no > y: bridge > :1e3".into());
    let topology = json!({"streams": streams}).to_string();
    let options = ["--set=defaults.disruptionBudget.enabled=false"];
    assert_as_planned(&Namespace::new().release("install", &values_of(&topology), &options), &topology);
}
