//! The alerts and the dashboard, judged by promtool.

use std::process::Command;

use leat_harness::Process;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::helm::{Objects, file_with, render, values_of};
use super::kubelet::selects;
use super::{items, text};
use crate::support::project;

pub fn promtool(arguments: &[&str]) -> Command {
    let mut command = Command::new("promtool");
    command.args(arguments);
    command
}

fn monitored() -> Objects {
    let values = values_of("streams: {s: http | log}") + "alerts: {enabled: true}\nserviceMonitor: {enabled: true}";
    render(&values, &["--namespace=shop"])
}

fn dashboard_queries() -> Vec<String> {
    let dashboard = std::fs::read_to_string(project("charts/leat/files/dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    targets.map(|target| text(&target["expr"]).replace("$__rate_interval", "1m")).collect()
}

/// The pages of `/metrics` are well formed, and have every metric that an alert or a panel uses.
#[track_caller]
pub fn assert_only_these_metrics(pages: &[String]) {
    for page in pages {
        let page = file_with(page);
        let checked = promtool(&["check", "metrics"]).stdin(page.reopen().unwrap()).output().unwrap();
        assert!(checked.status.success(), "{checked:?}");
    }
    let (objects, exposed) = (monitored(), pages.concat());
    let rules = items(&objects.one("PrometheusRule", "r-admin")["spec"]["groups"][0]["rules"]);
    for query in dashboard_queries().iter().map(String::as_str).chain(rules.iter().map(|rule| text(&rule["expr"]))) {
        // Every selector has labels, so a metric is whatever stands before a brace.
        let mut metrics: Vec<_> = query.split('{').filter_map(|before| before.rsplit([' ', '(']).next()).collect();
        metrics.pop();
        assert!(!metrics.is_empty(), "{query}");
        metrics
            .iter()
            .for_each(|metric| assert!(exposed.contains(&format!("\n{metric}{{app=")), "{metric} in {query}"));
    }
}

#[test]
fn alerts_fire_when_they_should_and_the_dashboards_queries_parse() {
    let (objects, folder) = (monitored(), TempDir::new().unwrap());
    let rules = &objects.one("PrometheusRule", "r-admin")["spec"];
    std::fs::write(folder.path().join("rules.yaml"), rules.to_string()).unwrap();
    std::fs::write(folder.path().join("test.yaml"), include_str!("alerts.yaml")).unwrap();
    Process::finish(promtool(&["test", "rules", "test.yaml"]).current_dir(&folder), 0);

    let record = |(index, query)| json!({"record": format!("panel:{index}"), "expr": query});
    let panels: Vec<_> = dashboard_queries().iter().enumerate().map(record).collect();
    let panels = file_with(&json!({"groups": [{"name": "panels", "rules": panels}]}).to_string());
    Process::finish(promtool(&["check", "rules", "rules.yaml"]).arg(panels.path()).current_dir(&folder), 0);

    // The operator names a job after its Service, and the rules rely on that.
    let (service, monitor) = (objects.one("Service", "r-admin"), &objects.one("ServiceMonitor", "r-admin")["spec"]);
    let wanted = monitor["selector"]["matchLabels"].as_object().unwrap();
    let is_wanted = |one: &&Value| wanted.iter().all(|(name, value)| one["metadata"]["labels"][name] == *value);
    assert_eq!(objects.all("Service").filter(is_wanted).collect::<Vec<_>>(), [service]);
    assert_eq!(monitor["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    assert!(objects.workloads().all(|workload| selects(service, workload)));
}
