//! `charts/leat/files/apps.yaml`, with which the chart wires apps and refuses a wrong option before any pod starts.

use std::collections::BTreeMap;

use leat_core::app::{AppSpec, Repartition, Role};
use leat_core::options::OptionSpec;
use leat_core::secret;
use leat_runtime::options::{common, translate};
use leat_topology::Translation;
use leat_topology::topic_settings::OF_A_TABLE;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ChartCatalog {
    secret_words: &'static [&'static str],
    public_endings: &'static [&'static str],
    /// Of the parameters of a URL.
    credential_endings: Vec<&'static str>,
    secret_parameters: BTreeMap<&'static str, usize>,
    /// As options.
    table_topic_settings: BTreeMap<String, &'static str>,
    every_app: Vec<String>,
    secrets_of_every_app: Vec<&'static str>,
    apps: BTreeMap<&'static str, ChartApp>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChartApp {
    /// Only for the app of another program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<&'static str>,
    role: String,
    /// It can be fused into another app.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    step: bool,
    command: Vec<&'static str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stateful: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    passes_records_on: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_position: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    uses_temporary_files: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    folder: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<Port>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_body: Option<&'static str>,
    options: Vec<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    required: Vec<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    secrets: Vec<&'static str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    also_reads: &'static [&'static str],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tables: &'static [&'static str],
    #[serde(skip_serializing_if = "Option::is_none")]
    input_kind: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    repartition: Option<Repartition>,
}

#[derive(Serialize)]
struct Port {
    option: &'static str,
    default: &'static str,
}

pub fn describe(app: &'static AppSpec) -> ChartApp {
    let names = |keep: fn(&&OptionSpec) -> bool| app.options.iter().filter(keep).map(|one| one.name).collect();
    ChartApp {
        image: app.program.and(app.command().first().copied()),
        role: app.role.to_string(),
        step: app.role == Role::Processor && leat_steps::ALL.iter().any(|step| std::ptr::eq(*step, app)),
        command: app.command(),
        stateful: app.is_stateful,
        passes_records_on: app.passes_records_on,
        has_position: app.has_position,
        uses_temporary_files: app.uses_temporary_files,
        folder: app.folder,
        port: app.port().map(|port| Port { option: port.name, default: port.default.unwrap_or_default() }),
        options: names(|_| true),
        required: names(|option| option.is_required),
        secrets: names(|option| option.is_secret),
        also_reads: app.also_reads,
        tables: app.tables,
        max_body: app.listener.and_then(|listener| listener.max_body).map(|option| option.name),
        input_kind: app.input_kind,
        repartition: app.repartition,
    }
}

pub fn text(apps: &[&'static AppSpec]) -> Result<String, String> {
    let catalog = ChartCatalog {
        secret_words: secret::SECRET_WORDS,
        public_endings: secret::PUBLIC_ENDINGS,
        credential_endings: [secret::CREDENTIAL_ENDINGS, &[secret::SIGNATURE_ENDING]].concat(),
        secret_parameters: secret::SECRET_PARAMETERS.iter().copied().collect(),
        table_topic_settings: OF_A_TABLE.map(|(name, value)| (format!("{}{name}", common::TOPIC), value)).into(),
        every_app: common::ALL.iter().map(|option| option.name.to_owned()).chain(of_built_in_functions()).collect(),
        secrets_of_every_app: common::ALL.iter().filter(|option| option.is_secret).map(|option| option.name).collect(),
        apps: apps.iter().map(|app| (app.name, describe(app))).collect(),
    };
    Ok(format!("# Written by `leat helm-values --catalog`.\n{}", super::yaml(&catalog)?))
}

/// Such as `filter.function.expression`, which any app takes.
fn of_built_in_functions() -> impl Iterator<Item = String> {
    let prefixed = leat_steps::ALL.iter().flat_map(|step| {
        step.options.iter().filter_map(|option| Some(format!("{}{}", step.prefixes.first()?, option.name)))
    });
    prefixed
        .filter(|name| matches!(translate(&leat_steps::BRIDGE, name, ""), Ok(Translation::Set(set, _)) if set == *name))
}
