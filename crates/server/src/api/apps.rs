//! Data Flow's routes for apps: Leat's own, and those that are registered.

use axum::http::StatusCode;
use axum::response::Response;
use leat_core::app::AppSpec;
use leat_core::options::OptionSpec;
use leat_runtime::options::common;
use leat_topology::FusedStep;
use leat_topology::outside::AppType;
use serde_json::{Value, json};

use super::call::{ApiCall, answer, ok};
use crate::Server;
use crate::error::{Error, Result};
use crate::release::ReleasedApp;
use crate::store::Registration;

pub fn list(server: &Server, call: &ApiCall) -> Result<Response> {
    let kind = call.given("type").map(|_| call.parse::<AppType>("type")).transpose()?;
    let (search, defaults_only) =
        (call.given("search").unwrap_or_default().to_lowercase(), call.flag("defaultVersion")?);
    let own = server
        .platform
        .catalog
        .apps
        .iter()
        .flat_map(|app| AppType::of(app.role).iter().map(|&kind| built_in(app, kind)));
    let mut apps: Vec<_> = own.chain(server.store.registrations()?.iter().map(registered)).collect();
    apps.retain(|app| {
        kind.is_none_or(|kind| app["type"] == json!(kind))
            && app["name"].as_str().is_some_and(|name| name.to_lowercase().contains(&search))
            && (!defaults_only || app["defaultVersion"] == true)
    });
    call.page("appRegistrationResourceList", apps)
}

pub fn info(server: &Server, call: &ApiCall) -> Result<Response> {
    let (kind, name) = (call.parse("type")?, call.text("name")?);
    match own_app(server, kind, name) {
        Some(app) => ok(built_in(app, kind)),
        None => ok(registered(&server.registration(kind, name, call.given("version"))?)),
    }
}

/// Those that each of Leat's own apps takes.
pub fn common_options(_: &Server, _: &ApiCall) -> Result<Response> {
    ok(common::ALL.iter().map(option).collect::<Vec<_>>())
}

pub fn of_stream(server: &Server, call: &ApiCall) -> Result<Response> {
    let stream = server.stream(call.text("name")?)?;
    let apps = server.plan(&stream.name, stream.recipe, &[])?.apps;
    let with_steps = |app: ReleasedApp| {
        let step = |step: FusedStep| ReleasedApp {
            label: step.label().to_owned(),
            app: step.app,
            outputs: vec![step.name],
            ..ReleasedApp::default()
        };
        app.steps().into_iter().map(step).chain([app])
    };
    let apps = apps.into_iter().flat_map(with_steps).map(|app| {
        let mut resource = match app.outside {
            Some(of) => registered(&server.registration(of.kind, &of.name, Some(&of.version))?),
            None => {
                let spec = server.platform.catalog.find(&app.app)?;
                let kinds = AppType::of(spec.role);
                built_in(spec, kinds[if app.outputs.is_empty() { kinds.len() - 1 } else { 0 }])
            }
        };
        resource["label"] = app.label.into();
        Ok(resource)
    });
    ok(apps.collect::<Result<Vec<_>>>()?)
}

pub fn register(server: &Server, call: &ApiCall) -> Result<Response> {
    let (kind, name, uri) = (call.parse("type")?, call.text("name")?, call.text("uri")?);
    let resource = match as_built_in(server, kind, name) {
        Some(resource) => resource,
        None => registered(&server.register(kind, name, call.given("version"), uri, call.flag("force")?)?),
    };
    answer(StatusCode::CREATED, resource)
}

/// Lines of `type.name=uri`. As in Data Flow, those that are known already are passed over.
pub fn import(server: &Server, call: &ApiCall) -> Result<Response> {
    let fetch = || Error::invalid("the server downloads nothing; fetch the list, and send its text as `apps`");
    let lines = leat_steps::properties::parse(call.given("apps").ok_or_else(fetch)?).map_err(Error::invalid)?;
    let (is_forced, mut added, mut faults) = (call.flag("force")?, Vec::new(), Vec::new());
    for (key, uri) in lines.into_iter().filter(|(key, _)| key.matches('.').count() < 2) {
        let (kind, name) = key.split_once('.').unwrap_or((&key, ""));
        let register = |kind| match as_built_in(server, kind, name) {
            Some(resource) => Ok(resource),
            None => server.register(kind, name, None, &uri, is_forced).map(|registration| registered(&registration)),
        };
        match kind.parse().map_err(Error::invalid).and_then(register) {
            Ok(resource) => added.push(resource),
            Err(error) if error.status == StatusCode::CONFLICT => {}
            Err(error) => faults.push(format!("{key}: {}", error.message)),
        }
    }
    if !faults.is_empty() {
        return Err(Error::invalid(format!("{}\nThe other lines have been registered", faults.join("\n"))));
    }
    let page = json!({"size": added.len(), "totalElements": added.len(), "totalPages": 1, "number": 0});
    answer(StatusCode::CREATED, json!({"_embedded": {"appRegistrationResourceList": added}, "page": page}))
}

pub fn make_default(server: &Server, call: &ApiCall) -> Result<Response> {
    let (kind, name, version) = (call.parse("type")?, call.text("name")?, call.text("version")?);
    if let Some(resource) = as_built_in(server, kind, name) {
        return answer(StatusCode::ACCEPTED, resource);
    }
    server.make_default(kind, name, version)?;
    answer(StatusCode::ACCEPTED, registered(&server.registration(kind, name, Some(version))?))
}

pub fn unregister(server: &Server, call: &ApiCall) -> Result<Response> {
    let (kind, name) = (call.parse("type")?, call.text("name")?);
    // It may have been registered before a later release had an app of that name.
    match (server.registration(kind, name, call.given("version")), as_built_in(server, kind, name)) {
        (Ok(registration), _) => server.unregister(&registration.app).and_then(|()| ok(registered(&registration))),
        (Err(_), Some(resource)) => ok(resource),
        (Err(error), None) => Err(error),
    }
}

pub fn unregister_all(server: &Server, _: &ApiCall) -> Result<Response> {
    server.store.registrations()?.iter().try_for_each(|registration| server.unregister(&registration.app))?;
    ok(json!({}))
}

fn own_app(server: &Server, kind: AppType, name: &str) -> Option<&'static AppSpec> {
    server.platform.catalog.find_at(name, kind).ok().filter(|app| AppType::of(app.role).contains(&kind))
}

/// The answer to a change of an app that is built in. It succeeds, so that a script for Data Flow runs on.
fn as_built_in(server: &Server, kind: AppType, name: &str) -> Option<Value> {
    let mut resource = built_in(own_app(server, kind, name)?, kind);
    let note = format!(
        "the {kind} `{name}` is built in, and stays as it is; to run a {kind} of your own, give it another name"
    );
    tracing::info!("{note}");
    resource["note"] = note.into();
    Some(resource)
}

fn built_in(app: &AppSpec, kind: AppType) -> Value {
    json!({
        "name": app.name,
        "type": kind,
        "uri": format!("leat:{}", app.name),
        "version": env!("CARGO_PKG_VERSION"),
        "defaultVersion": true,
        "builtIn": true,
        "shortDescription": app.summary,
        "options": app.options.iter().map(option).collect::<Vec<_>>(),
    })
}

fn option(option: &OptionSpec) -> Value {
    json!({
        "id": option.name,
        "name": option.name,
        "type": option.kind.to_string(),
        "description": option.help,
        "defaultValue": option.default,
        "required": option.is_required,
    })
}

fn registered(Registration { app, is_default }: &Registration) -> Value {
    json!({
        "name": app.name,
        "type": app.kind,
        "uri": app.uri,
        "version": app.version,
        "defaultVersion": is_default,
        "builtIn": false,
        "options": [],
    })
}
