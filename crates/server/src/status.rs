//! How a stream is doing, as JSON with its secrets masked. The command line and the dashboard show this, and Data
//! Flow's answers are cut from it.

use leat_core::now_ms;
use leat_topology::Catalog;
use serde_json::{Value, json};

use crate::error::Result;
use crate::fleet::{Instance, Phase, STEADY_MS};
use crate::release::{App, Release, State, Stream};
use crate::{Server, lock, secrets};

impl Server {
    pub fn status(&self, stream: &Stream) -> Result<Value> {
        let (name, catalog) = (&stream.name, self.platform.catalog);
        let (deployed, latest) = (self.store.deployed(name)?, self.store.latest(name)?);
        let under_way = latest.as_ref().filter(|release| release.state == State::Deploying);
        let apps = match under_way.or(deployed.as_ref()) {
            Some(release) => release.apps.clone(),
            None => self.plan(name, stream.recipe.clone(), &[]).map(|planned| planned.apps).unwrap_or_default(),
        };
        let apps: Vec<_> = apps.iter().map(|app| self.app_status(app)).collect();
        let ready = apps.iter().filter(|app| app["state"] == "ready").count();
        let status = match (&latest, &deployed) {
            (Some(latest), _) if latest.state.is_under_way() => "deploying",
            (Some(latest), None) if latest.state == State::Failed => "failed",
            (_, None) => "undeployed",
            _ if ready == apps.len() => "deployed",
            _ if ready == 0 => "failed",
            _ => "partial",
        };
        let recipe = secrets::shown_recipe(catalog, &stream.recipe);
        Ok(json!({
            "name": name,
            "description": stream.description,
            "definition": recipe.definition,
            "properties": recipe.properties,
            "functions": recipe.functions,
            "status": status,
            "isBusy": lock(&self.busy).contains(name),
            "version": deployed.map(|release| release.version),
            "latest": latest.as_ref().map(summary),
            "apps": apps,
        }))
    }

    pub fn app_status(&self, app: &App) -> Value {
        let instances = self.fleet.of(&app.stream, |instance| instance.app.label == app.label);
        let shown: Vec<_> = instances.iter().map(|instance| self.instance_status(instance)).collect();
        let worst = ["failed", "paused", "starting", "stopping", "ready"]
            .into_iter()
            .find_map(|state| shown.iter().find(|instance| instance["state"] == state));
        let rates = instances.iter().filter_map(|instance| Some(self.gauges.pulse(instance)?.rates()));
        let rates = rates.reduce(|a, b| [a[0] + b[0], a[1] + b[1]]);
        let backlog = self.gauges.backlog(app).filter(|_| !instances.is_empty());
        let mut status = planned_app(self.platform.catalog, app);
        status["state"] = worst.map_or("stopped".into(), |instance| instance["state"].clone());
        status["reason"] = worst.map_or(Value::Null, |instance| instance["reason"].clone());
        status["url"] = json!(shown.iter().find_map(|instance| instance["url"].as_str()));
        status["rateIn"] = json!(rates.map(|rates| rates[0]));
        status["rateOut"] = json!(rates.map(|rates| rates[1]));
        status["lag"] = json!(backlog.as_ref().map(|backlog| &backlog.lag));
        status["deadLetters"] = json!(backlog.filter(|_| app.outside.is_none()).map(|backlog| backlog.dead_letters));
        status["instances"] = shown.into();
        status
    }

    fn instance_status(&self, instance: &Instance) -> Value {
        let (app, addresses) = (&instance.app, self.fleet.addresses(instance));
        let is_up = match app.outside {
            Some(_) if instance.restarts > 0 => now_ms() - instance.started > STEADY_MS,
            Some(_) => instance.phase == Phase::Running,
            None => addresses.is_some(),
        };
        let complaint = || Some(self.platform.log(app).complaint(instance.log_start));
        let (state, reason) = match self.gauges.pulse(instance).and_then(|pulse| pulse.trouble) {
            _ if instance.phase == Phase::Stopping => ("stopping", None),
            _ if !instance.process.is_alive() || !is_up && instance.restarts > 0 => ("failed", complaint()),
            _ if !is_up => ("starting", None),
            Some(trouble) => ("paused", Some(trouble)),
            None => ("ready", None),
        };
        let addresses = addresses.unwrap_or_default();
        json!({
            "id": instance.id,
            "index": instance.slot,
            "release": instance.release,
            "pid": instance.process.pid,
            "started": instance.started,
            "restarts": instance.restarts,
            "state": state,
            "reason": reason.map(|reason| secrets::Values::of(&self.platform, [app]).mask(&reason)),
            "url": addresses.url,
            "adminUrl": addresses.admin_url,
        })
    }
}

pub fn planned_app(catalog: &Catalog, app: &App) -> Value {
    json!({
        "label": app.label,
        "app": app.app,
        "version": app.outside.as_ref().map(|outside| &outside.version),
        "uri": app.outside.as_ref().map(|outside| &outside.uri),
        "count": app.count,
        "inputs": app.all_inputs().collect::<Vec<_>>(),
        "outputs": app.outputs,
        "group": Some(app.group()).filter(|_| !app.is_source()),
        "isStateful": app.is_stateful,
        "options": secrets::shown_options(catalog, &app.arguments),
    })
}

pub fn summary(release: &Release) -> Value {
    let Release { version, state, action, created, reason, .. } = release;
    json!({"version": version, "state": state, "action": action, "created": created, "reason": reason})
}
