//! How a stream is doing, as JSON with its secrets masked. The command line and the dashboard show this, and Data
//! Flow's answers are cut from it.

use leat_core::now_ms;
use leat_launch::RestartSchedule;
use leat_topology::{Catalog, FusedStep};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::error::Result;
use crate::gauges::{Counter, InstanceFigures};
use crate::instance::{AppInstance, Phase};
use crate::release::{Recipe, Release, ReleaseState, ReleasedApp, Stream};
use crate::{Server, effect, lock, secrets, topic_options};

/// Facts about a stream or a release, with its recipe. That is no `Value`, which would sort the properties, though of
/// two that set one option the later wins.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WithRecipe {
    #[serde(flatten)]
    pub facts: Value,
    #[serde(flatten)]
    pub recipe: Recipe,
    pub in_effect: Recipe,
}

impl WithRecipe {
    pub fn new(catalog: &Catalog, facts: Value, recipe: &Recipe) -> Self {
        let (shown, in_effect) = (secrets::shown_recipe(catalog, recipe), effect::in_effect(catalog, recipe));
        let in_effect = if in_effect == *recipe { shown.clone() } else { secrets::shown_recipe(catalog, &in_effect) };
        Self { facts, recipe: shown, in_effect }
    }
}

impl Server {
    pub fn status(&self, stream: &Stream) -> Result<WithRecipe> {
        let (name, catalog) = (&stream.name, self.platform.catalog);
        // A rollout may end between the two reads. In the other order, the old release would then be shown as deployed.
        let (latest, deployed) = (self.store.latest(name)?, self.store.deployed(name)?);
        let under_way = latest.as_ref().filter(|release| release.state == ReleaseState::Deploying);
        let planned = match under_way.or(deployed.as_ref()) {
            Some(release) => release.apps.clone(),
            None => self.plan(name, stream.recipe.clone(), &[]).map(|planned| planned.apps).unwrap_or_default(),
        };
        let apps: Vec<_> = planned.iter().map(|app| self.app_status(app)).collect();
        let ready = apps.iter().filter(|app| app["state"] == "ready").count();
        let status = match (&latest, &deployed) {
            (Some(latest), _) if latest.state.is_under_way() => "deploying",
            (Some(latest), None) if latest.state == ReleaseState::Failed && latest.version > stream.undeployed_at => {
                "failed"
            }
            (_, None) => "undeployed",
            _ if ready == apps.len() => "deployed",
            _ if ready == 0 => "failed",
            _ => "partial",
        };
        let facts = json!({
            "name": name,
            "nameOnKafka": planned.first().map(ReleasedApp::prefixed_stream),
            "description": stream.description,
            "revision": stream.revision,
            "status": status,
            "isBusy": lock(&self.busy).contains(name),
            "version": deployed.as_ref().map(|release| release.version),
            "latest": latest.as_ref().map(summary),
            "apps": apps,
            "topics": deployed.as_ref().map(|_| self.topics(&planned)).unwrap_or_default(),
            "warnings": deployed.as_ref().map(|release| self.warnings(release)).unwrap_or_default(),
        });
        Ok(WithRecipe::new(catalog, facts, &stream.recipe))
    }

    pub fn app_status(&self, app: &ReleasedApp) -> Value {
        let instances = self.fleet.of(&app.stream, |instance| instance.app.label == app.label);
        let shown: Vec<_> = instances.iter().map(|instance| self.instance_status(instance)).collect();
        let worst = worst(&shown);
        let backlog = self.gauges.backlog(app).filter(|_| !instances.is_empty());
        let dead_letters = backlog.as_ref().and_then(|backlog| backlog.dead_letters);
        let mut status = planned_app(self.platform.catalog, app);
        for (option, topic) in [("partitions", app.outputs.first()), ("input-partitions", app.inputs.first())] {
            // The plan has what a new topic would get.
            let real = topic.and_then(|topic| backlog.as_ref()?.topics.get(topic));
            if let Some((planned, real)) = status["options"].get_mut(option).zip(real) {
                *planned = real.partitions.to_string().into();
            }
        }
        status["state"] = worst.map_or("stopped".into(), |instance| instance["state"].clone());
        status["reason"] = worst.map_or(Value::Null, |instance| instance["reason"].clone());
        status["url"] = json!(shown.iter().find_map(|instance| instance["url"].as_str()));
        status["rateIn"] = json!(self.rate(&instances, |figures| figures.records_in));
        status["rateOut"] = json!(self.rate(&instances, |figures| figures.records_out));
        status["lag"] = json!(backlog.as_ref().filter(|_| !app.is_source()).map(|backlog| &backlog.lag));
        status["deadLetters"] = json!(dead_letters.map(|(count, _)| count));
        status["deadLettersVersion"] = json!(dead_letters.map(|(_, version)| version));
        status["instances"] = shown.into();
        status
    }

    fn rate(&self, instances: &[AppInstance], counter: fn(InstanceFigures) -> Counter) -> Option<f64> {
        instances.iter().filter_map(|instance| counter(self.gauges.figures(instance)?).rate()).reduce(|a, b| a + b)
    }

    /// Each topic's partitions, and how fast it is written. Its writers count records, in whichever stream they are.
    /// Where they are unknown, or write other topics too, the topic's offsets have to do, which count markers as well.
    fn topics(&self, apps: &[ReleasedApp]) -> Map<String, Value> {
        let (running, mut topics) = (self.fleet.all(), Map::new());
        for (app, backlog) in apps.iter().filter_map(|app| Some((app, self.gauges.backlog(app)?))) {
            for (topic, growth) in backlog.topics {
                let writes_it = |it: &&AppInstance| {
                    it.app.outputs.contains(&topic) && it.app.argument("brokers") == app.argument("brokers")
                };
                let writers: Vec<_> = running.iter().filter(writes_it).cloned().collect();
                let is_countable = writers.iter().all(|it| it.app.outside.is_none() && it.app.outputs.len() == 1);
                let (records, offsets) = (self.rate(&writers, |figures| figures.records_out), growth.offsets.rate());
                // Anyone may write to a named destination, and so make it grow while Leat's writers are idle.
                let is_shared = || writers.iter().all(|writer| writer.app.name() != topic);
                let records =
                    records.filter(|rate| is_countable && !(*rate == 0.0 && offsets > Some(0.0) && is_shared()));
                let rate = records.or(offsets);
                let status = json!({"partitions": growth.partitions, "rate": rate, "countsOffsets": records.is_none()});
                topics.insert(topic, status);
            }
        }
        topics
    }

    /// What the recipe asks for and the stream does not have.
    fn warnings(&self, Release { recipe, apps, .. }: &Release) -> Vec<String> {
        let (given, mut warnings) = (effect::given(self.platform.catalog, recipe), Vec::new());
        for (app, given) in apps.iter().filter_map(|app| Some((app, given.get(&app.label)?))) {
            for (topic, growth) in self.gauges.backlog(app).map(|backlog| backlog.topics).unwrap_or_default() {
                warnings.extend(topic_options::partitions(app, given, &topic, growth.partitions));
            }
        }
        warnings.sort();
        warnings.dedup();
        warnings
    }

    fn instance_status(&self, instance: &AppInstance) -> Value {
        let (app, addresses) = (&instance.app, self.fleet.addresses(instance));
        let is_up = match app.outside {
            Some(_) if instance.restarts > 0 => {
                now_ms() - instance.started > RestartSchedule::STEADY.as_millis() as i64
            }
            Some(_) => instance.phase == Phase::Running,
            None => addresses.is_some(),
        };
        let complaint = || Some(self.platform.log(app, instance.slot).complaint(instance.log_start));
        let InstanceFigures { not_ready, partitions, .. } = self.gauges.figures(instance).unwrap_or_default();
        let (state, reason) = match not_ready {
            _ if instance.phase == Phase::Stopping => ("stopping", None),
            _ if !instance.process.is_alive() || !is_up && instance.restarts > 0 => ("failed", complaint()),
            _ if !is_up => ("starting", None),
            Some(not_ready) => ("paused", Some(not_ready)),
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
            "partitions": partitions,
            "reason": reason.map(|reason| self.platform.secrets_of([app]).mask(&reason)),
            "url": addresses.url,
            "adminUrl": addresses.admin_url,
        })
    }
}

/// The instance whose state is shown as its app's.
pub fn worst(instances: &[Value]) -> Option<&Value> {
    let states = ["failed", "paused", "starting", "stopping", "ready"];
    states.into_iter().find_map(|state| instances.iter().find(|instance| instance["state"] == state))
}

pub fn planned_app(catalog: &Catalog, app: &ReleasedApp) -> Value {
    json!({
        "label": app.label,
        "app": app.app,
        "version": app.outside.as_ref().map(|outside| &outside.version),
        "uri": app.outside.as_ref().map(|outside| &outside.uri),
        "count": app.count,
        "steps": Vec::from_iter(app.steps().iter().map(FusedStep::label)),
        "inputs": app.all_inputs().collect::<Vec<_>>(),
        "outputs": app.outputs,
        "group": Some(app.group()).filter(|_| !app.is_source() || app.has_position),
        "isStateful": app.is_stateful,
        "hasQueries": app.is_stateful && !app.has_no_queries,
        "options": secrets::shown_options(catalog, &app.arguments),
    })
}

pub fn summary(release: &Release) -> Value {
    let Release { version, state, action, created, reason, .. } = release;
    json!({"version": version, "state": state, "action": action, "created": created, "reason": reason})
}
