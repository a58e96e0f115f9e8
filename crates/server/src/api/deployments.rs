//! Data Flow's routes for definitions and deployments, and `apply`. Each answers once its change has ended.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use indexmap::IndexMap;
use leat_topology::Arguments;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Call, Properties, answer, ok};
use crate::error::{Error, Result};
use crate::release::{Recipe, Release, State, Stream};
use crate::streams::Outcome;
use crate::{Server, changes, secrets, status};

const MAX_STREAMS_AT_ONCE: usize = 200;

pub fn definitions(server: &Server, call: &Call) -> Result<Response> {
    let search = call.given("search").unwrap_or_default().to_lowercase();
    let streams = server.store.streams()?.into_iter().filter(|stream| stream.name.to_lowercase().contains(&search));
    page_of(server, call, streams)
}

pub fn definition(server: &Server, call: &Call) -> Result<Response> {
    ok(resource(call, &status_of(server, call)?))
}

/// The stream, and those that tap it.
pub fn related(server: &Server, call: &Call) -> Result<Response> {
    let name = server.stream(call.text("name")?)?.name;
    let is_tap = |topic: String| topic.split_once('.').is_some_and(|(stream, _)| stream == name);
    let streams = server.store.streams()?.into_iter().filter(|stream| {
        stream.name == name
            || leat_topology::parse(&stream.recipe.definition).is_ok_and(|it| it.from.is_some_and(is_tap))
    });
    page_of(server, call, streams)
}

pub fn create(server: &Server, call: &Call) -> Result<Response> {
    let (name, will_deploy) = (call.text("name")?.trim(), call.flag("deploy")?);
    let recipe = Recipe { definition: call.text("definition")?.trim().to_owned(), ..Recipe::default() };
    let warnings = server.create(name, recipe, call.given("description").unwrap_or_default(), will_deploy)?;
    if will_deploy {
        server.deploy(name, Arguments::new())?;
    }
    let mut created = resource(call, &server.status(&server.stream(name)?)?);
    created["warnings"] = warnings.into();
    answer(StatusCode::CREATED, created)
}

pub fn validation(server: &Server, call: &Call) -> Result<Response> {
    let stream = server.stream(call.text("name")?)?;
    let faults = server.plan(&stream.name, stream.recipe.clone(), &[]).map(|planned| planned.faults);
    let faults = faults.unwrap_or_else(|error| error.message.lines().map(str::to_owned).collect());
    let nodes = leat_topology::parse(&stream.recipe.definition).unwrap_or_default().apps;
    let statuses = nodes.iter().map(|node| {
        let place = format!("{}.{}:", stream.name, node.label);
        (&node.label, if faults.iter().any(|fault| fault.starts_with(&place)) { "invalid" } else { "valid" })
    });
    let (statuses, shown) =
        (statuses.collect::<IndexMap<_, _>>(), secrets::shown_recipe(server.platform.catalog, &stream.recipe));
    ok(
        json!({"appName": stream.name, "dsl": shown.definition, "description": stream.description, "appStatuses": statuses, "errors": faults}),
    )
}

pub fn info(server: &Server, call: &Call) -> Result<Response> {
    let status = status_of(server, call)?;
    let apps = status["apps"].as_array().into_iter().flatten().filter(|_| !status["version"].is_null());
    let properties: IndexMap<_, _> =
        apps.map(|app| (app["label"].as_str().unwrap_or_default(), &app["options"])).collect();
    ok(json!({
        "streamName": status["name"],
        "dslText": status["definition"],
        "description": status["description"],
        "status": status["status"],
        "deploymentProperties": json!(properties).to_string(),
    }))
}

pub fn deploy(server: &Server, call: &Call) -> Result<Response> {
    released(server.deploy(call.text("name")?, call.json::<Properties>()?.into())?)
}

pub fn update(server: &Server, call: &Call) -> Result<Response> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Update {
        update_properties: Option<Properties>,
        force: bool,
        app_names: Option<Vec<String>>,
    }
    let Update { update_properties, force, app_names } = call.json()?;
    if update_properties.is_none() && !force {
        return Err(Error::invalid(r#"give the changes as {"updateProperties": {"app.LABEL.OPTION": "VALUE"}}"#));
    }
    let (properties, forced) =
        (update_properties.unwrap_or_default().into(), force.then(|| app_names.unwrap_or_default()));
    released(server.update(call.text("name")?, properties, forced, "update")?)
}

pub fn rollback(server: &Server, call: &Call) -> Result<Response> {
    released(server.rollback(call.text("name")?, call.parse("version")?)?)
}

pub fn scale(server: &Server, call: &Call) -> Result<Response> {
    let (label, count) = (call.text("label")?, call.parse::<usize>("count")?);
    let mut properties: Arguments = call.json::<Properties>()?.into();
    properties.insert(format!("deployer.{label}.count"), count.to_string());
    released(server.update(call.text("name")?, properties, None, &format!("scale {label} to {count}"))?)
}

#[derive(Deserialize)]
pub struct Submitted {
    definition: String,
    #[serde(default)]
    properties: Properties,
    #[serde(default)]
    functions: Arguments,
}

impl From<Submitted> for Recipe {
    fn from(Submitted { definition, properties, functions }: Submitted) -> Self {
        Self { definition: definition.trim().to_owned(), properties: properties.into(), functions }
    }
}

pub fn apply(server: &Server, call: &Call) -> Result<Response> {
    #[derive(Deserialize)]
    struct Apply {
        streams: IndexMap<String, Submitted>,
    }
    let Apply { streams } = call.json()?;
    if streams.len() > MAX_STREAMS_AT_ONCE {
        return Err(Error::invalid(format!("at most {MAX_STREAMS_AT_ONCE} streams can be applied at once")));
    }
    ok(server.apply(streams.into_iter().map(|(name, stream)| (name, stream.into())).collect(), call.flag("dryRun")?)?)
}

pub fn undeploy(server: &Server, call: &Call) -> Result<Response> {
    let names = named_or_all(server, call)?;
    names.iter().try_for_each(|name| server.undeploy(name))?;
    ok(json!({"streams": names}))
}

pub fn destroy(server: &Server, call: &Call) -> Result<Response> {
    let (names, deletes_topics, mut topics) =
        (named_or_all(server, call)?, call.flag("deleteTopics")?, BTreeSet::new());
    if names.len() > 1 {
        // So that no tap stands in the way of deleting a topic.
        names.iter().try_for_each(|name| server.undeploy(name))?;
    }
    for name in &names {
        topics.extend(server.destroy(name, deletes_topics)?);
    }
    ok(json!({"streams": names, "deletedTopics": topics}))
}

/// Newest first, each in Skipper's form, and with how it differs from the last release that ran before it.
pub fn history(server: &Server, call: &Call) -> Result<Response> {
    let (catalog, releases) =
        (server.platform.catalog, server.store.releases(&server.stream(call.text("name")?)?.name)?);
    let entries = releases.iter().enumerate().map(|(index, release)| {
        let before = releases[index + 1..].iter().find(|earlier| earlier.state.has_run());
        let code = match release.state {
            State::Deploying | State::Reverting => "UNKNOWN",
            State::Deployed => "DEPLOYED",
            State::Failed => "FAILED",
            State::Superseded | State::Undeployed => "DELETED",
        };
        let (mut entry, recipe) = (status::summary(release), secrets::shown_recipe(catalog, &release.recipe));
        let description = release.reason.as_ref().unwrap_or(&release.action);
        entry["name"] = json!(release.stream);
        entry["platformName"] = json!("default");
        entry["info"] =
            json!({"status": {"statusCode": code}, "lastDeployed": release.created, "description": description});
        entry["definition"] = json!(recipe.definition);
        entry["properties"] = json!(recipe.properties);
        entry["apps"] = release.apps.iter().map(|app| status::planned_app(catalog, app)).collect();
        entry["changes"] = json!(changes::between(catalog, before.map_or(&[], |before| &before.apps), &release.apps));
        entry
    });
    ok(entries.collect::<Vec<_>>())
}

/// Version 0 is the deployed release or, with none, the latest.
pub fn manifest(server: &Server, call: &Call) -> Result<Response> {
    let (name, version) = (server.stream(call.text("name")?)?.name, call.parse::<u32>("version")?);
    let release = match version {
        0 => server.store.deployed(&name)?.or(server.store.latest(&name)?),
        _ => server.store.releases(&name)?.into_iter().find(|release| release.version == version),
    };
    let missing = if version == 0 { "yet".to_owned() } else { version.to_string() };
    let Release { apps, version, .. } =
        release.ok_or_else(|| Error::unknown(format!("`{name}` has no release {missing}")))?;
    let mut text = String::new();
    for app in &apps {
        let document = json!({
            "metadata": {"name": app.label, "stream": name, "release": version},
            "spec": {
                "resource": app.outside.as_ref().map_or(format!("leat:{}", app.app), |outside| outside.uri.clone()),
                "version": app.outside.as_ref().map_or(env!("CARGO_PKG_VERSION"), |outside| &outside.version),
                "applicationProperties": secrets::shown_options(server.platform.catalog, &app.arguments),
                "deploymentProperties": {"count": app.count},
            },
        });
        let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
        text += "---\n";
        text += &serde_saphyr::to_string_with_options(&document, options).map_err(|error| error.to_string())?;
    }
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], text).into_response())
}

fn page_of(server: &Server, call: &Call, streams: impl Iterator<Item = Stream>) -> Result<Response> {
    let resources = streams.map(|stream| Ok(resource(call, &server.status(&stream)?)));
    call.page("streamDefinitionResourceList", resources.collect::<Result<_>>()?)
}

fn status_of(server: &Server, call: &Call) -> Result<Value> {
    server.status(&server.stream(call.text("name")?)?)
}

fn named_or_all(server: &Server, call: &Call) -> Result<Vec<String>> {
    match (call.in_path("name"), call.given("name")) {
        (Some(name), _) => Ok(vec![name.to_owned()]),
        (None, Some(_)) => Err(Error::invalid("this route is for all streams; put the name of one in the path")),
        (None, None) => Ok(server.store.streams()?.into_iter().map(|stream| stream.name).collect()),
    }
}

fn released(outcome: Outcome) -> Result<Response> {
    answer(if outcome.is_changed { StatusCode::CREATED } else { StatusCode::OK }, outcome)
}

fn resource(call: &Call, status: &Value) -> Value {
    let description = match status["status"].as_str().unwrap_or_default() {
        "deployed" => "Every app is ready",
        "deploying" => "A release is being rolled out",
        "undeployed" => "It is defined, and not running",
        "partial" => "Some apps are not ready",
        _ => "No app is ready",
    };
    let link = format!("{}/streams/definitions/{}", call.origin, status["name"].as_str().unwrap_or_default());
    json!({
        "name": status["name"],
        "dslText": status["definition"],
        "originalDslText": status["definition"],
        "status": status["status"],
        "statusDescription": description,
        "description": status["description"],
        "_links": {"self": {"href": link}},
    })
}
