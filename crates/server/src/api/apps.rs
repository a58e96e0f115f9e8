//! Data Flow's routes for apps: Leat's own, and those that are registered.

use axum::http::StatusCode;
use axum::response::Response;
use leat_core::app::AppSpec;
use leat_core::options::OptionSpec;
use leat_runtime::options::common;
use leat_topology::outside::AppType;
use serde_json::{Value, json};

use super::call::{ApiCall, answer, ok};
use crate::Server;
use crate::error::{Error, Result};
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
    match server.platform.catalog.find_at(name, kind).ok().filter(|app| AppType::of(app.role).contains(&kind)) {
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
    let apps = server.plan(&stream.name, stream.recipe, &[])?.apps.into_iter().map(|app| {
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
    answer(
        StatusCode::CREATED,
        registered(&server.register(kind, name, call.given("version"), uri, call.flag("force")?)?),
    )
}

/// Lines of `type.name=uri`. As in Data Flow, those that are known already are passed over.
pub fn import(server: &Server, call: &ApiCall) -> Result<Response> {
    let fetch = || Error::invalid("the server downloads nothing; fetch the list, and send its text as `apps`");
    let lines = leat_steps::properties::parse(call.given("apps").ok_or_else(fetch)?).map_err(Error::invalid)?;
    let (is_forced, mut added, mut faults) = (call.flag("force")?, Vec::new(), Vec::new());
    for (key, uri) in lines.into_iter().filter(|(key, _)| key.matches('.').count() < 2) {
        let (kind, name) = key.split_once('.').unwrap_or((&key, ""));
        match kind.parse().map_err(Error::invalid).and_then(|kind| server.register(kind, name, None, &uri, is_forced)) {
            Ok(registration) => added.push(registered(&registration)),
            Err(error) if error.status == StatusCode::CONFLICT => {}
            Err(error) => faults.push(format!("{key}: {}", error.message)),
        }
    }
    if !faults.is_empty() {
        return Err(Error::invalid(format!("{}\nThe other lines have been registered", faults.join("\n"))));
    }
    answer(StatusCode::CREATED, json!({"_embedded": {"appRegistrationResourceList": added}}))
}

pub fn make_default(server: &Server, call: &ApiCall) -> Result<Response> {
    let (kind, name, version) = (call.parse("type")?, call.text("name")?, call.text("version")?);
    server.make_default(kind, name, version)?;
    answer(StatusCode::ACCEPTED, registered(&server.registration(kind, name, Some(version))?))
}

pub fn unregister(server: &Server, call: &ApiCall) -> Result<Response> {
    let registration = server.registration(call.parse("type")?, call.text("name")?, call.given("version"))?;
    server.unregister(&registration.app)?;
    ok(registered(&registration))
}

pub fn unregister_all(server: &Server, _: &ApiCall) -> Result<Response> {
    server.store.registrations()?.iter().try_for_each(|registration| server.unregister(&registration.app))?;
    ok(json!({}))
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
