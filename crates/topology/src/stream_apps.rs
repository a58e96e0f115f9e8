//! How the apps of one stream are joined. Each app is told this, so that it can tell what an edit has changed.

use serde::{Deserialize, Serialize};

use crate::PlannedApp;

/// The value of `--stream-apps`. The chart writes the same JSON, in `templates/_plan.tpl`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct StreamApps {
    pub stream: String,
    /// Upstream first.
    pub apps: Vec<StreamApp>,
}

/// An app's place in its stream. It is stored in Kafka, so it has names only and no options.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct StreamApp {
    /// `<stream>.<label>`.
    pub name: String,
    /// Such as `filter`.
    pub app: String,
    /// Empty for a source.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub group: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<String>,
    /// What it reads beside them, such as the table of a join.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// The names of the steps that are fused into it, upstream first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<String>,
    /// It is not one of Leat's own, and so keeps no journal.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub outside: bool,
}

impl StreamApps {
    /// `None` if a topic or group is only known once an app has read its environment or its `--config`.
    pub fn of<'a>(apps: impl IntoIterator<Item = &'a PlannedApp>) -> Option<Self> {
        let planned: Vec<_> = apps.into_iter().collect();
        let is_unwired =
            |app: &&PlannedApp| app.outside.is_none() && app.group().is_some() && app.inputs().count() == 0;
        let apps = planned.iter().map(|app| StreamApp::of(app)).collect();
        let listed = Self { stream: planned.first()?.prefixed_stream(), apps };
        (!planned.iter().any(is_unwired) && !leat_core::placeholder::is_in(&listed.to_json())).then_some(listed)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn from_json(text: &str) -> Result<Self, String> {
        serde_json::from_str(text).map_err(|error| format!("it is not a list of a stream's apps: {error}"))
    }
}

impl StreamApp {
    pub fn of(app: &PlannedApp) -> Self {
        let mut inputs: Vec<_> = app.inputs().map(str::to_owned).collect();
        inputs.sort();
        inputs.dedup();
        Self {
            name: app.name(),
            app: app.app().to_owned(),
            group: app.group().filter(|_| !inputs.is_empty()).unwrap_or_default().to_owned(),
            inputs,
            others: app.further_inputs().map(str::to_owned).collect(),
            output: app.output().map(str::to_owned),
            steps: app.steps().into_iter().map(|step| step.name).collect(),
            outside: app.outside.is_some(),
        }
    }

    pub fn is_source(&self) -> bool {
        self.inputs.is_empty()
    }

    /// Whether the two are one app, before and after an edit. A reader is known by its group, a source by its topic.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.group == other.group && (!self.is_source() || self.output == other.output)
    }

    pub fn is_wired_like(&self, other: &Self) -> bool {
        (&self.group, &self.inputs, &self.others, &self.output, &self.steps)
            == (&other.group, &other.inputs, &other.others, &other.output, &other.steps)
    }

    pub fn topics_read(&self) -> impl Iterator<Item = &String> {
        self.inputs.iter().chain(&self.others)
    }

    pub fn reads(&self, topic: &str) -> bool {
        self.topics_read().any(|read| read == topic)
    }

    pub fn writes(&self, topic: &str) -> bool {
        self.output.as_deref() == Some(topic)
    }
}
