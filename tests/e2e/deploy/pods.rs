//! The chart's pods, as processes on real Kafka.

use std::collections::BTreeMap;

use leat_harness::{Kafka, Process, Signal, http, unique, until};
use serde_json::json;

use super::helm::{Objects, render, values_of};
use super::kubelet::{Launch, Pod, selects};
use super::text;
use crate::spring::jar;
use crate::support::{JSON, assert_each_once, numbered, sorted, table};

/// The ready pods of each workload.
fn start(objects: &Objects, secret: &dyn Fn(&str) -> String) -> BTreeMap<String, Vec<Pod>> {
    let mut pods = BTreeMap::<_, Vec<_>>::new();
    for workload in objects.workloads() {
        let name = text(&workload["metadata"]["name"]);
        for index in 0..workload["spec"]["replicas"].as_u64().unwrap() {
            let mut launch = Launch::of(objects, workload, &format!("{name}-{index}"), secret);
            // The chart turns these off, but a pod has them if someone turns them on again.
            let links = [("LEAT_PORT", "tcp://127.0.0.1:80"), ("LEAT_KAFKA_SERVICE_HOST", "127.0.0.1")];
            launch.environment.extend(links.map(|(name, value)| (name.to_owned(), value.to_owned())));
            pods.entry(name.to_owned()).or_default().push(Pod::start(workload, launch));
        }
    }
    pods.values_mut().flatten().for_each(Pod::until_ready);
    pods
}

#[test]
fn a_post_becomes_a_row() {
    let (kafka, stream, database) = (Kafka::shared(), unique("s"), table("n int, note text"));
    let note = r#"$(LEAT_PARTITIONS), $$ {{ "a" }}"#;
    let apps = json!([
        {"app": "http-ingest", "options": {"drain-delay": "5m"}},
        {"app": "filter", "options": {"expression": "payload.n >= 10"}},
        {"app": "transform", "options": {"expression": format!("{{n: payload.n, note: '{note}'}}")}},
        {"app": "bridge"},
        {"app": "jdbc", "options": {"table-name": "t"}},
    ]);
    let streams = json!({&stream: {"apps": apps, "properties": {"deployer.filter.count": 2}}});
    let values = values_of(&json!({"streams": streams}).to_string());
    let objects = render(&values, &["--set", &format!("brokers={}", kafka.brokers)]);
    let pods = start(&objects, &|key| {
        assert_eq!(key, format!("{stream}.jdbc.url"));
        database.url.clone()
    });

    let name = format!("r-{stream}-http-ingest");
    let (service, source) = (objects.one("Service", &name), &pods[&name][0]);
    assert!(selects(service, objects.one("Deployment", &name)));
    let post = |n: usize| {
        http::send(&source.behind(service), &[JSON[0], ("username", &n.to_string())], json!({"n": n}).to_string())
    };
    (0..50).for_each(post);
    database.until_rows("SELECT count(*), min(note) FROM t", &[&format!("40|{note}")]);

    // With one transactional id between them, the replicas would shut each other out.
    for replica in &pods[&format!("r-{stream}-filter")] {
        until("each replica to have its share", || {
            post(0);
            post(1);
            post(2);
            post(3);
            replica.process.metric("", "leat_records_in_total") > 0.0
        });
        assert!(replica.passes("readinessProbe") && !replica.process.log().contains("fenced"));
    }

    // A pod that is being deleted gets requests until every node has heard of it.
    source.process.signal(Signal::TERM);
    until("the source to be not ready", || !source.passes("readinessProbe"));
    assert!(source.passes("livenessProbe"));
    post(50);
    database.until_rows("SELECT max(n) FROM t", &["50"]);
    assert_each_once(&database, 41);
}

#[test]
fn stateful_pods_keep_state_on_their_volumes_and_answer_for_each_other() {
    let (kafka, stream) = (Kafka::shared(), unique("s"));
    let aggregate = json!({"app": "aggregate", "replicas": 2, "options": {"by": "payload.n % 10"}});
    let apps = json!([{"app": "http"}, aggregate]);
    let objects = render(&json!({"brokers": kafka.brokers, "streams": {&stream: {"apps": apps}}}).to_string(), &[]);
    let [source, name] = ["http", "aggregate"].map(|label| format!("r-{stream}-{label}"));
    let (workload, headless) = (objects.one("StatefulSet", &name), format!("{name}-pods"));
    assert_eq!(workload["spec"]["serviceName"], headless);
    assert!(selects(objects.one("Service", &headless), workload) && selects(objects.one("Service", &name), workload));
    let advertised = &Launch::of(&objects, workload, "pod-1", &str::to_owned).environment["LEAT_ADVERTISED_ADDRESS"];
    assert!(advertised.starts_with(&format!("pod-1.{headless}.")) && advertised.ends_with(".svc:9464"), "{advertised}");

    let pods = start(&objects, &str::to_owned);
    let url = pods[&source][0].behind(objects.one("Service", &source));
    (0..30).for_each(|n| http::send(&url, JSON, json!({"n": n}).to_string()));
    for pod in &pods[&name] {
        let url = pod.behind(objects.one("Service", &name));
        assert_eq!(http::get(&format!("{url}/state")).status, 401);
        let token = &[("authorization", "Bearer token")];
        let has_count = |key| http::get_with(&format!("{url}/state/{key}"), token).body.contains(r#""value":3,"#);
        until("each pod to answer for every key", || (0..10).all(has_count));
    }
    assert!(pods[&name].iter().any(|pod| pod.stored() == ["state"]));
}

#[test]
fn an_outside_image_is_bound_as_a_spring_app() {
    let (kafka, stream) = (Kafka::shared(), unique("s"));
    let relay = json!({"app": "relay", "image": "relay:1", "options": {"spring.cloud.function.definition": "relay"}});
    let apps = json!([{"app": "http"}, relay, {"app": "log"}]);
    let mut objects = render(&json!({"brokers": kafka.brokers, "streams": {&stream: {"apps": apps}}}).to_string(), &[]);
    let launch = Launch::of(&objects, objects.one("Deployment", &format!("r-{stream}-relay")), "pod", &str::to_owned);
    assert_eq!(launch.flags()["spring.cloud.stream.kafka.binder.configuration.isolation.level"], "read_committed");
    let _relay = Process::start(jar().args(launch.words).envs(launch.environment));
    objects.0.retain(|object| object["metadata"]["name"] != format!("r-{stream}-relay"));
    let pods = start(&objects, &str::to_owned);

    let [source, sink] = ["http", "log"].map(|label| format!("r-{stream}-{label}"));
    let url = pods[&source][0].behind(objects.one("Service", &source));
    numbered(0..5).iter().for_each(|body| http::send(&url, JSON, body));
    let logged = || sorted(pods[&sink][0].process.logged_values());
    until("the records to pass the Spring app", || logged() == numbered(0..5));
    kafka.until_caught_up(&format!("{stream}.relay"), &format!("{stream}.http"));
}
