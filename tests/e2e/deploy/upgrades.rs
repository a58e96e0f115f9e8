//! A Helm upgrade that edits a stream, with pods as processes and with the rules of a Deployment's rolling update.

use std::collections::BTreeMap;

use leat_harness::{Kafka, Signal, unique, until};
use serde_json::{Value, json};

use super::helm::{Objects, render};
use super::kubelet::{Launch, Pod};
use super::text;
use crate::server::rig::Load;
use crate::support::table;

/// By the name of its workload, each pod with the template that it was made from.
type Pods = BTreeMap<String, (Value, Pod)>;

/// A workload that is gone loses its pod at once. One that has changed loses it once its new pod is ready.
fn upgrade(pods: &mut Pods, objects: &Objects, url: &str) {
    let (mut replaced, mut terminating) = (Pods::new(), Vec::new());
    for (name, (template, pod)) in std::mem::take(pods) {
        match objects.workloads().find(|workload| workload["metadata"]["name"] == name) {
            Some(workload) if workload["spec"]["template"] == template => drop(pods.insert(name, (template, pod))),
            Some(_) => drop(replaced.insert(name, (template, pod))),
            None => terminating.push(pod),
        }
    }
    terminating.iter().for_each(|pod| pod.process.signal(Signal::TERM));
    for workload in objects.workloads() {
        pods.entry(text(&workload["metadata"]["name"]).to_owned()).or_insert_with(|| {
            let launch = Launch::of(objects, workload, "pod", &|_| url.to_owned());
            (workload["spec"]["template"].clone(), Pod::start(workload, launch))
        });
    }
    until("every old pod to be replaced", || {
        for (_, (_, pod)) in replaced.extract_if(.., |name, _| pods[name].1.passes("readinessProbe")) {
            pod.process.signal(Signal::TERM);
            terminating.push(pod);
        }
        replaced.is_empty()
    });
    terminating.iter_mut().for_each(|pod| assert_eq!(pod.process.exit().code(), Some(0)));
    pods.values_mut().for_each(|(_, pod)| pod.until_ready());
}

#[test]
fn old_and_new_pods_overlap_through_every_kind_of_edit_and_each_record_passes_the_old_apps_or_the_new_once() {
    let (kafka, stream, database) = (Kafka::shared(), unique("s"), table("n int, path text"));
    // A step in capitals is fused into the next app.
    let render_with = |steps: &str, sink: &str| {
        let step = |label: char| {
            let expression =
                format!("{{n: payload.n, path: (payload.contains('path') ? payload.path : '') + '{label}'}}");
            json!({"app": "transform", "label": label, "options": {"expression": expression}})
        };
        let url = json!({"url": {"name": "database", "key": "url"}});
        let sink = json!({"app": "jdbc", "label": sink, "options": {"table-name": "t"}, "secrets": url});
        let (mut apps, mut fused) = (vec![json!({"app": "http"})], Vec::new());
        for label in steps.chars().map(Some).chain([None]) {
            match label {
                Some(capital @ 'A'..='Z') => fused.push(step(capital.to_ascii_lowercase())),
                _ => {
                    apps.push(label.map_or(sink.clone(), step));
                    apps.last_mut().unwrap()["steps"] = std::mem::take(&mut fused).into();
                }
            }
        }
        render(&json!({"brokers": kafka.brokers, "streams": {&stream: {"apps": apps}}}).to_string(), &[])
    };
    let (mut pods, first, source) = (Pods::new(), render_with("", "jdbc"), format!("r-{stream}-http"));
    upgrade(&mut pods, &first, &database.url);
    let load = Load::on(&pods[&source].1.behind(first.one("Service", &source)));
    for (steps, sink) in [
        ("a", "jdbc"),
        ("ab", "jdbc"),
        ("ba", "jdbc"),
        ("ba", "store"),
        ("ca", "store"),
        ("CA", "store"),
        ("cA", "store"),
        ("Ac", "store"),
        ("", "store"),
    ] {
        upgrade(&mut pods, &render_with(steps, sink), &database.url);
        // Fusing does not change the path, so only a row from after the old pods shows that the edit is over.
        let last = database.run("SELECT coalesce(max(n), 0) FROM t").remove(0);
        let steps = steps.to_lowercase();
        let through_the_new = format!("SELECT n FROM t WHERE coalesce(path, '') = '{steps}' AND n > {last}");
        until("records to pass the new apps", || !database.run(&through_the_new).is_empty());
    }
    let posted = load.end();
    database.until_rows("SELECT count(*), count(DISTINCT n) FROM t", &[&format!("{posted}|{posted}")]);
    assert_eq!(database.run("SELECT DISTINCT path FROM t ORDER BY path"), ["a", "ab", "ac", "ba", "ca", "NULL"]);
}
