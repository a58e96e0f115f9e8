//! The properties of Data Flow's Kubernetes deployer, `deployer.LABEL.kubernetes.NAME`, as the chart's values.
//!
//! One that the chart has no place for is refused, since a pod without its sidecar or its volume is another pod.

use std::collections::HashMap;

use leat_core::options::FromOption;
use leat_topology::{PlannedApp, Report, Topology, fuse};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{resources, volumes};

type Read = fn(&str) -> Result<Value, String>;

/// Properties that the chart takes as they are: Data Flow's name, the place in an app's values, and how it is written.
const COPIED: &[(&str, &str, Read)] = &[
    ("imagepullsecret", "imagePullSecrets", pull_secrets),
    ("imagepullsecrets", "imagePullSecrets", pull_secrets),
    ("imagepullpolicy", "imagePullPolicy", pull_policy),
    ("deploymentserviceaccountname", "serviceAccountName", text),
    ("priorityclassname", "priorityClassName", text),
    ("podannotations", "podAnnotations", pairs),
    ("deploymentlabels", "podLabels", pairs),
    ("nodeselector", "nodeSelector", pairs),
    ("deployment.nodeselector", "nodeSelector", pairs),
    ("tolerations", "tolerations", list),
    ("affinity.nodeaffinity", "affinity.nodeAffinity", map),
    ("affinity.podaffinity", "affinity.podAffinity", map),
    ("affinity.podantiaffinity", "affinity.podAntiAffinity", map),
    ("podsecuritycontext", "podSecurityContext", map),
    ("containersecuritycontext", "securityContext", map),
    ("limits.cpu", "resources.limits.cpu", resources::quantity),
    ("requests.cpu", "resources.requests.cpu", resources::quantity),
    ("limits.memory", "resources.limits.memory", resources::bytes),
    ("requests.memory", "resources.requests.memory", resources::bytes),
    ("limits.ephemeralstorage", "resources.limits.ephemeral-storage", resources::bytes),
    ("requests.ephemeralstorage", "resources.requests.ephemeral-storage", resources::bytes),
    ("serviceannotations", "service.annotations", pairs),
    ("statefulset.volumeclaimtemplate.storage", "storage.size", resources::bytes),
    ("statefulset.volumeclaimtemplate.storageclassname", "storage.className", text),
];
const JVM_VARIABLES: [&str; 3] = ["JAVA_TOOL_OPTIONS", "JAVA_OPTS", "JDK_JAVA_OPTIONS"];

/// By the name of the stream.
pub struct Deployer(HashMap<String, Vec<Property>>);

struct Property {
    /// As the user wrote it.
    written: String,
    label: String,
    /// What follows `kubernetes.`, without the case and the dashes that Spring ignores.
    name: String,
    value: String,
}

/// What the properties make of one app.
#[derive(Default)]
pub struct Pod {
    pub values: Map<String, Value>,
    /// A container's `env`.
    pub env: Vec<Value>,
    /// The chart's `mounts`.
    pub mounts: Vec<Value>,
}

impl Deployer {
    /// A property with an unknown label stays in the topology, whose plan reports it.
    pub fn take_from(topology: &mut Topology) -> Self {
        let of_streams = topology.streams.iter_mut().map(|stream| {
            let mut taken = Vec::new();
            stream.properties.retain(|written, value| {
                let ["deployer", label, "kubernetes", name] = written.splitn(4, '.').collect::<Vec<_>>()[..] else {
                    return true;
                };
                let is_known = label == "*" || stream.apps.iter().any(|app| app.label == label);
                let (label, name) = (label.to_owned(), name.to_lowercase().replace(['-', '_'], ""));
                let value = value.trim().to_owned();
                taken.extend(is_known.then(|| Property { written: written.clone(), label, name, value }));
                !is_known
            });
            (stream.name.clone().unwrap_or_default(), taken)
        });
        Self(of_streams.collect())
    }

    pub fn pod(&self, app: &PlannedApp, report: &mut Report) -> Pod {
        let all = self.0.get(&app.stream).map_or(&[][..], Vec::as_slice);
        let own: Vec<_> = all.iter().filter(|it| it.label == app.label).collect();
        // As in Data Flow, an app's own property replaces the one for all apps, and is not merged with it.
        let shared = all.iter().filter(|it| it.label == "*" && !own.iter().any(|own| own.name == it.name));
        let properties: Vec<_> = shared.chain(own.iter().copied()).collect();

        let (mut pod, place) = (Pod::default(), app.name());
        for step in app.steps() {
            for Property { written, .. } in all.iter().filter(|it| it.label == step.label()) {
                let fix = format!("give it to {}, or set {}", app.label, fuse::opt_out(&step.name));
                report.error(&step.name, format!("{written}: a fused step has no pod of its own; {fix}"));
            }
        }
        for property in &properties {
            match pod.take(property, &properties, app) {
                Ok(None) => {}
                Ok(Some(reason)) => report.warn(&place, format!("{} is left out: {reason}", property.written)),
                Err(problem) => report.error(&place, format!("{}: {problem}", property.written)),
            }
        }
        for variable in pod.env.extract_if(.., |it| JVM_VARIABLES.iter().any(|name| it["name"] == *name)) {
            report.warn(&place, format!("the variable {} is left out: there is no JVM", variable["name"]));
        }
        if let Some(given) = pod.values.get_mut("resources") {
            resources::complete(given, app, report);
        }
        pod
    }
}

impl Pod {
    /// Returns the reason, if the property is left out because it makes no difference to Leat's apps.
    fn take(&mut self, property: &Property, all: &[&Property], app: &PlannedApp) -> Result<Option<&str>, String> {
        let Property { name, value, label, .. } = property;
        let is_for_service = ["serviceannotations", "createloadbalancer", "createnodeport"].contains(&&**name);
        if is_for_service && app.spec.port().is_none() {
            return Ok((label != "*").then_some("the app takes no requests, and has no Service"));
        } else if name.starts_with("statefulset.") && !app.spec.is_stateful {
            return Ok((label != "*").then_some("the app keeps no state, and has no volume for it"));
        } else if let Some((_, path, read)) = COPIED.iter().find(|(known, ..)| known == name) {
            self.set(path, read(value)?);
            return Ok(None);
        }
        let is_off = bool::from_option(value) == Ok(false);
        match &**name {
            "environmentvariables" => self.env.extend(variables(value)?),
            "secretkeyrefs" | "configmapkeyrefs" => {
                self.env
                    .extend(yaml::<Vec<KeyRef>>(value)?.iter().map(KeyRef::variable).collect::<Result<Vec<_>, _>>()?);
            }
            "secretrefs" | "configmaprefs" => {
                let kind = if name == "secretrefs" { "secretRef" } else { "configMapRef" };
                let mut sources = self.values.get("envFrom").and_then(Value::as_array).cloned().unwrap_or_default();
                sources.extend(names(value).map(|name| json!({kind: {"name": name}})));
                self.set("envFrom", sources.into());
            }
            // As in Data Flow, a volume that is not mounted does not reach the pod.
            "volumes" => drop(list(value)?),
            "volumemounts" => {
                let volumes = all.iter().find(|it| it.name == "volumes").and_then(|it| yaml(&it.value).ok());
                self.mounts = volumes::mounts(yaml(value)?, volumes.unwrap_or_default())?;
            }
            "createloadbalancer" | "createnodeport" | "hostnetwork" | "shareprocessnamespace" if is_off => {}
            "createloadbalancer" | "createnodeport" => self.expose(name == "createnodeport", value)?,
            "entrypointstyle" => return Ok(Some("the chart gives the options as arguments")),
            "statefulset.volumeclaimtemplate.name" => return Ok(Some("the chart calls the volume `state`")),
            "terminationgraceperiodseconds" => return Ok(Some("the chart works it out from --drain-timeout")),
            _ if name.contains("probe") => return Ok(Some("the chart has probes that suit Leat's apps")),
            "namespace" => return Err("leave it out, and give `helm install` the --namespace".to_owned()),
            _ => return Err("the chart has nothing like it; leave it out, or add it with a post-renderer".to_owned()),
        }
        Ok(None)
    }

    fn expose(&mut self, is_node_port: bool, value: &str) -> Result<(), String> {
        if self.values.get("service").is_some_and(|service| service.get("type").is_some()) {
            return Err("give either createLoadBalancer or createNodePort".to_owned());
        }
        match value.parse::<u16>() {
            Ok(port @ 2..) if is_node_port => self.set("service.nodePort", port.into()),
            _ => drop(bool::from_option(value)?),
        }
        self.set("service.type", if is_node_port { "NodePort" } else { "LoadBalancer" }.into());
        Ok(())
    }

    fn set(&mut self, path: &str, value: Value) {
        let mut values = Value::Object(std::mem::take(&mut self.values));
        *path.split('.').fold(&mut values, |within, name| &mut within[name]) = value;
        self.values = values.as_object().cloned().unwrap_or_default();
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct KeyRef {
    #[serde(alias = "env-var-name")]
    env_var_name: String,
    #[serde(alias = "data-key")]
    data_key: String,
    #[serde(alias = "secret-name")]
    secret_name: Option<String>,
    #[serde(alias = "config-map-name")]
    config_map_name: Option<String>,
}

impl KeyRef {
    fn variable(&self) -> Result<Value, String> {
        let (kind, name) = match (&self.secret_name, &self.config_map_name) {
            (Some(name), None) => ("secretKeyRef", name),
            (None, Some(name)) => ("configMapKeyRef", name),
            _ => return Err(format!("give {} a secretName or a configMapName", self.env_var_name)),
        };
        Ok(json!({"name": self.env_var_name, "valueFrom": {kind: {"name": name, "key": self.data_key}}}))
    }
}

/// A comma stays in a value that is in quotes, and in one where no `NAME<separator>` follows it.
fn split_pairs(text: &str, separator: char) -> Option<Vec<(String, String)>> {
    let mut pairs: Vec<(String, String)> = Vec::new();
    let is_open = |value: &str| value.starts_with(['\'', '"']) && value.matches(&value[..1]).count() % 2 == 1;
    for piece in text.split(',') {
        match (pairs.last_mut(), piece.split_once(separator)) {
            (Some((_, value)), pair) if is_open(value) || pair.is_none() && !piece.trim().is_empty() => {
                value.extend([",", piece]);
            }
            (_, Some((name, value))) if !name.trim().is_empty() => {
                pairs.push((name.trim().to_owned(), value.trim_start().to_owned()));
            }
            _ if piece.trim().is_empty() => {}
            _ => return None,
        }
    }
    let unquoted = |value: &str| {
        let inside = ['\'', '"'].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
        (!is_open(value)).then(|| inside.unwrap_or(value).to_owned())
    };
    pairs.into_iter().map(|(name, value)| Some((name, unquoted(value.trim())?))).collect()
}

fn variables(text: &str) -> Result<impl Iterator<Item = Value>, String> {
    let pairs = split_pairs(text, '=').ok_or("write A=1,B=2, with a value that has commas in single quotes")?;
    Ok(pairs.into_iter().map(|(name, value)| json!({"name": name, "value": value})))
}

fn pairs(text: &str) -> Result<Value, String> {
    Ok(split_pairs(text, ':').ok_or("write name:value,name:value")?.into_iter().collect())
}

/// `a`, `a,b` or `[a, b]`.
fn names(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '[', ']', '\'', '"', ' ']).filter(|name| !name.is_empty())
}

fn pull_secrets(text: &str) -> Result<Value, String> {
    Ok(names(text).map(|name| json!({"name": name})).collect())
}

fn pull_policy(text: &str) -> Result<Value, String> {
    let policy = ["Always", "IfNotPresent", "Never"].into_iter().find(|known| known.eq_ignore_ascii_case(text));
    Ok(policy.ok_or("write Always, IfNotPresent or Never")?.into())
}

fn text(text: &str) -> Result<Value, String> {
    Ok(text.into())
}

fn list(text: &str) -> Result<Value, String> {
    yaml::<Vec<Map<String, Value>>>(text).map(Value::from)
}

fn map(text: &str) -> Result<Value, String> {
    yaml::<Map<String, Value>>(text).map(Value::from)
}

fn yaml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let first_line = |error: serde_saphyr::Error| error.to_string().lines().next().unwrap_or_default().to_owned();
    serde_saphyr::from_str(text).map_err(|error| format!("write YAML on one line, as in a Pod: {}", first_line(error)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_values_in_quotes_come_back_as_they_were() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut value =
                || (0..random.usize(..8)).filter_map(|_| random.choice([',', '=', ' ', 'é', '"'])).collect();
            let pairs: Vec<(String, String)> = ["A", "B", "C"].map(|name| (name.to_owned(), value())).into();
            let text = Vec::from_iter(pairs.iter().map(|(name, value)| format!("{name}='{value}'"))).join(", ");
            assert_eq!(split_pairs(&text, '='), Some(pairs), "{text}");
        }
    }

    #[test]
    fn a_comma_without_a_name_after_it_is_part_of_the_value() {
        assert_eq!(pairs("hosts: a,b, role:arn:aws:x,"), Ok(json!({"hosts": "a,b", "role": "arn:aws:x"})));
        assert!(pairs("no-value").is_err() && variables("A='open,B=1").is_err());
    }
}
