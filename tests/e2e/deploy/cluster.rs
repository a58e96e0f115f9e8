//! The chart on a real API server.

use serde_json::Value;

use super::helm::{EVERYTHING, Namespace, Objects, container, examples, values_of};
use super::{items, text};

fn specs(objects: &Objects) -> Vec<&Value> {
    objects.workloads().map(|workload| &workload["spec"]).collect()
}

#[track_caller]
fn validate_install_upgrade_and_roll_back(name: &str, values: &str) {
    let namespace = Namespace::new();
    namespace.validate(values, &[], 0);
    let installed = namespace.release("install", values, &[]);
    assert!(!specs(&installed).is_empty(), "{name}");
    let upgraded = namespace.release("upgrade", values, &["--set=image.pullPolicy=Always,defaults.replicas=3"]);
    assert_eq!(specs(&upgraded).len(), specs(&installed).len(), "{name}");
    assert!(upgraded.workloads().all(|workload| container(workload)["imagePullPolicy"] == "Always"), "{name}");
    assert_eq!(specs(&namespace.roll_back()), specs(&installed), "{name}");
}

#[test]
fn each_example_is_valid_and_installs_upgrades_and_rolls_back() {
    for (name, topology) in examples() {
        validate_install_upgrade_and_roll_back(&name, &values_of(&topology));
    }
}

#[test]
fn so_do_all_the_optional_parts() {
    validate_install_upgrade_and_roll_back("everything", &format!("{EVERYTHING}dashboard: {{enabled: true}}"));
}

#[test]
fn that_validation_does_refuse_a_privileged_pod_and_an_unknown_field() {
    let (namespace, values) = (Namespace::new(), values_of("streams: {s: http | log}"));
    let privileged = ["--set=defaults.securityContext.allowPrivilegeEscalation=true"];
    namespace.validate(&values, &privileged, 1).assert_logged("violate PodSecurity");
    namespace.validate(&values, &["--set=defaults.resources.limit.cpu=1"], 1).assert_logged("unknown field");
}

#[test]
fn a_change_to_one_app_rolls_that_app_alone() {
    let values = |definition: &str| values_of(&format!("streams:\n  s: {definition}"));
    let namespace = Namespace::new();
    let mut before = namespace.release("install", &values("http | filter --expression=true | log"), &[]);
    // The last two also change what the app's neighbours ask of their topics.
    for (definition, changed) in [
        ("http | filter --expression=false | log", "r-s-filter"),
        ("http --max-body=4MB | filter --expression=false | log", "r-s-http"),
        ("http --max-body=4MB | filter --expression=true --partitions=5 | log", "r-s-filter"),
    ] {
        let after = namespace.release("upgrade", &values(definition), &[]);
        let pairs = before.workloads().zip(after.workloads());
        let rolled = pairs.filter(|(old, new)| old["spec"]["template"] != new["spec"]["template"]);
        assert_eq!(rolled.map(|(_, new)| text(&new["metadata"]["name"])).collect::<Vec<_>>(), [changed]);
        before = after;
    }
    assert_eq!(before.one("ConfigMap", "r-s-log")["data"]["LEAT_INPUT_PARTITIONS"], "5");
    assert!(items(&container(before.one("Deployment", "r-s-filter"))["args"]).contains(&"--expression=true".into()));
}
