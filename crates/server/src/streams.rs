//! What can be done to a stream. Every change is a new release, which is validated, stored, and then rolled out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use leat_core::{did_you_mean, now_ms, topic};
use leat_kafka::Connection;
use leat_kafka::tools::survey::Survey;
use leat_topology::Arguments;
use serde::Serialize;

use crate::changes::{self, Change};
use crate::error::{Error, Result};
use crate::planning::Planned;
use crate::release::{App, Owned, Recipe, Release, State, Stream};
use crate::rollout::Rollout;
use crate::{Server, lock, secrets, status};

const MAX_DESCRIPTION: usize = 1000;
/// How far behind an app may be, if an edit takes it away and no other would take the rest.
const MOST_LAG: Duration = Duration::from_secs(5);

/// What a release does, or would do.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub name: String,
    pub is_new: bool,
    /// Whether there is anything to release.
    pub is_changed: bool,
    /// `None` until a release has been made.
    pub version: Option<u32>,
    pub changes: Vec<Change>,
    pub warnings: Vec<String>,
    pub apps: Vec<serde_json::Value>,
}

/// The right to change a stream.
struct Turn<'a>(&'a Server, String);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        lock(&self.0.busy).remove(&self.1);
    }
}

impl Server {
    pub fn stream(&self, name: &str) -> Result<Stream> {
        self.store.stream(name)?.ok_or_else(|| {
            let streams = self.store.streams().unwrap_or_default();
            let meant = did_you_mean(name, streams.iter().map(|stream| stream.name.as_str()));
            let mend =
                meant.map_or("`leat stream list` shows them".to_owned(), |meant| format!("did you mean `{meant}`?"));
            Error::unknown(format!("there is no stream called `{name}`; {mend}"))
        })
    }

    /// Returns the warnings. What deployment properties could still mend is one too, unless it is to deploy at once.
    pub fn create(&self, name: &str, recipe: Recipe, description: &str, will_deploy: bool) -> Result<Vec<String>> {
        let _turn = self.turn(name)?;
        if self.store.stream(name)?.is_some() {
            return Err(Error::conflict(format!("there is already a stream called `{name}`")));
        } else if description.len() > MAX_DESCRIPTION {
            return Err(Error::invalid(format!("a description has at most {MAX_DESCRIPTION} bytes")));
        }
        let recipe = secrets::restore(self.platform.catalog, recipe, &Recipe::default())?;
        let planned = self.plan(name, recipe.clone(), &[])?;
        let planned = if will_deploy { planned.without_faults()? } else { planned };
        self.store.save(Some(&Stream { name: name.to_owned(), description: description.to_owned(), recipe }), &[])?;
        Ok([planned.warnings, planned.faults].concat())
    }

    pub fn deploy(&self, name: &str, properties: Arguments) -> Result<Outcome> {
        let (_turn, stream) = (self.turn(name)?, self.stream(name)?);
        if self.store.deployed(name)?.is_some() {
            return Err(Error::conflict(format!("`{name}` is already deployed; change it with `leat stream update`")));
        }
        let planned = self.plan_anew(&stream, Recipe { properties, ..stream.recipe.clone() })?;
        self.release(stream, planned, "deploy", &[])
    }

    /// The properties are added to those that it runs with. `forced` names apps to restart even with no change, and
    /// stands for all of them if it is empty.
    pub fn update(
        &self,
        name: &str,
        properties: Arguments,
        forced: Option<Vec<String>>,
        action: &str,
    ) -> Result<Outcome> {
        let (_turn, stream) = (self.turn(name)?, self.stream(name)?);
        let undeployed = || Error::conflict(format!("`{name}` is not deployed; start it with `leat stream deploy`"));
        let mut recipe = self.store.deployed(name)?.ok_or_else(undeployed)?.recipe;
        // Of two spellings of one option, the later wins.
        recipe.properties.retain(|name, _| !properties.contains_key(name));
        recipe.properties.extend(properties);
        let planned = self.plan_anew(&stream, recipe)?;
        let labels: Vec<_> = planned.apps.iter().map(|app| app.label.clone()).collect();
        if let Some(unknown) = forced.iter().flatten().find(|label| !labels.contains(label)) {
            return Err(Error::invalid(format!("no app is called `{unknown}`; there are {}", labels.join(", "))));
        }
        let forced = forced.map(|forced| if forced.is_empty() { labels } else { forced });
        self.release(stream, planned, action, &forced.unwrap_or_default())
    }

    /// Version 0 is the last release that ran before the present one.
    pub fn rollback(&self, name: &str, version: u32) -> Result<Outcome> {
        let (_turn, stream) = (self.turn(name)?, self.stream(name)?);
        let is_meant = |release: &Release| match version {
            0 => release.state.has_run() && release.state != State::Deployed,
            _ => release.version == version,
        };
        let target = self.store.releases(name)?.into_iter().find(is_meant).ok_or_else(|| {
            let missing = if version == 0 { "earlier release".to_owned() } else { format!("release {version}") };
            Error::unknown(format!("`{name}` has no {missing}; `leat stream history {name}` shows them"))
        })?;
        let planned = self.plan(name, target.recipe, &[])?.without_faults()?;
        self.release(stream, planned, &format!("rollback to {}", target.version), &[])
    }

    /// Makes each stream what its recipe says, and deploys it. All are validated before any is changed.
    pub fn apply(&self, recipes: Vec<(String, Recipe)>, is_dry_run: bool) -> Result<Vec<Outcome>> {
        let turns = recipes.iter().filter(|_| !is_dry_run).map(|(name, _)| self.turn(name));
        let _turns = turns.collect::<Result<Vec<_>>>()?;
        let mut streams = Vec::new();
        for (name, recipe) in recipes {
            let new = || Stream { name: name.clone(), description: String::new(), recipe: Recipe::default() };
            let stream = self.store.stream(&name)?.unwrap_or_else(new);
            streams.push((secrets::restore(self.platform.catalog, recipe, &stream.recipe)?, stream));
        }
        let along: Vec<_> = streams.iter().map(|(recipe, stream)| (stream.name.clone(), recipe.clone())).collect();
        let plan = |(recipe, stream): (Recipe, Stream)| {
            Ok((self.plan(&stream.name, recipe, &along)?.without_faults()?, stream))
        };
        let plans = streams.into_iter().map(plan).collect::<Result<Vec<_>>>()?;
        let carry_out = |(mut planned, stream): (Planned, Stream)| match is_dry_run {
            true => self.foresee(&stream.name, &mut planned, &[], 0),
            false => self.release(stream, planned, "apply", &[]),
        };
        plans.into_iter().map(carry_out).collect()
    }

    pub fn undeploy(&self, name: &str) -> Result<()> {
        let (_turn, _) = (self.turn(name)?, self.stream(name)?);
        self.halt(name)
    }

    /// Returns the topics that it was asked to delete.
    pub fn destroy(&self, name: &str, deletes_topics: bool) -> Result<BTreeSet<String>> {
        let (_turn, _) = (self.turn(name)?, self.stream(name)?);
        let owned = if deletes_topics { self.owned(name)? } else { Vec::new() };
        let topics: BTreeSet<_> = owned.iter().flat_map(|(owned, _)| &owned.topics).collect();
        for app in apps_of(&self.store.all_deployed()?).iter().filter(|app| app.stream != name) {
            let mut used = app.all_inputs().chain(&app.outputs);
            if let Some(topic) = used.find(|topic| topics.contains(*topic)) {
                return Err(Error::conflict(format!(
                    "{} uses the topic {topic}; undeploy that stream first",
                    app.name()
                )));
            }
        }
        self.halt(name)?;
        let mut deleted = BTreeSet::new();
        for (Owned { topics, group }, connection) in owned {
            let survey = Survey::open(&connection, group.as_deref().unwrap_or_default())?;
            if group.is_some() {
                survey.delete_group()?;
            }
            for topic in topics {
                deleted.extend(survey.delete_topic(&topic)?.then_some(topic));
            }
        }
        let _ = std::fs::remove_dir_all(self.platform.stream_folder(name));
        self.store.delete_stream(name)?;
        Ok(deleted)
    }

    /// All that is named after a stream's apps, and the cluster that has it. The journal knows of apps from before the
    /// stream was last created. It comes last, as a topic that outlived it would be read again from its beginning.
    fn owned(&self, name: &str) -> Result<Vec<(Owned, Connection)>> {
        let (releases, mut owned) = (self.store.releases(name)?, BTreeMap::new());
        let Some((latest, app)) = releases.first().and_then(|latest| Some((latest, latest.apps.last()?))) else {
            return Ok(Vec::new());
        };
        let connection = self.platform.connection(app)?;
        let known = self.platform.rewiring(&latest.apps)?.map(|rewiring| rewiring.ever_planned()).transpose()?;
        owned.extend(known.iter().flatten().map(|app| (Owned::of(app), connection.clone())));
        for app in apps_of(&releases) {
            owned.insert(app.owned(), self.platform.connection(&app)?);
        }
        let journal = Owned { topics: vec![topic::journal(name)], group: None };
        Ok(owned.into_iter().chain([(journal, connection)]).collect())
    }

    /// Finishes, in the background, whatever the last server was doing when it ended.
    pub fn resume(self: &Arc<Self>) -> Result<(), String> {
        for stream in self.store.streams()? {
            let under_way = self.store.latest(&stream.name)?.filter(|release| release.state.is_under_way());
            let has_strays =
                self.store.deployed(&stream.name)?.is_none() && !self.fleet.of(&stream.name, |_| true).is_empty();
            if under_way.is_some() || has_strays {
                lock(&self.busy).insert(stream.name.clone());
                let server = self.clone();
                std::thread::spawn(move || {
                    let Turn(_, name) = &Turn(&server, stream.name.clone());
                    tracing::info!(app = name, "finishing what the last server began");
                    let outcome =
                        under_way.map_or_else(|| server.halt(name), |release| server.roll_out(stream, release));
                    outcome.unwrap_or_else(|error| tracing::warn!(app = name, "{}", error.message));
                });
            }
        }
        Ok(())
    }

    fn turn(&self, name: &str) -> Result<Turn<'_>> {
        match lock(&self.busy).insert(name.to_owned()) {
            true => Ok(Turn(self, name.to_owned())),
            false => Err(Error::conflict(format!("`{name}` is already being changed; try again once that has ended"))),
        }
    }

    fn plan_anew(&self, stream: &Stream, recipe: Recipe) -> Result<Planned> {
        self.plan(&stream.name, secrets::restore(self.platform.catalog, recipe, &stream.recipe)?, &[])?.without_faults()
    }

    /// Marks the apps that are `forced` to restart in this `version`, and compares the plan with what is deployed.
    fn foresee(&self, name: &str, planned: &mut Planned, forced: &[String], version: u32) -> Result<Outcome> {
        let (deployed, catalog) = (self.store.deployed(name)?, self.platform.catalog);
        let running = deployed.as_ref().map_or(&[][..], |release| &release.apps);
        for app in &mut planned.apps {
            let before = running.iter().find(|old| old.label == app.label).map_or(0, |old| old.forced_in);
            app.forced_in = if forced.contains(&app.label) { version } else { before };
        }
        let changes = changes::between(catalog, running, &planned.apps);
        Ok(Outcome {
            name: name.to_owned(),
            is_new: self.store.stream(name)?.is_none(),
            is_changed: !changes.is_empty() || deployed.is_none_or(|release| !release.recipe.means(&planned.recipe)),
            version: None,
            changes,
            warnings: planned.warnings.clone(),
            apps: planned.apps.iter().map(|app| status::planned_app(catalog, app)).collect(),
        })
    }

    fn release(&self, mut stream: Stream, mut planned: Planned, action: &str, forced: &[String]) -> Result<Outcome> {
        let releases = self.store.releases(&stream.name)?;
        let version = releases.first().map_or(1, |latest| latest.version + 1);
        let mut outcome = self.foresee(&stream.name, &mut planned, forced, version)?;
        if !outcome.is_changed {
            return Ok(outcome);
        }
        let Planned { recipe, apps, .. } = planned;
        self.check_rewiring(last_run(&releases), &apps)?;
        if outcome.is_new {
            stream.recipe = recipe.clone();
        }
        let (name, state, action) = (stream.name.clone(), State::Deploying, action.to_owned());
        let release = Release { stream: name, version, state, action, created: now_ms(), reason: None, recipe, apps };
        self.store.save(Some(&stream), &[&release])?;
        self.roll_out(stream, release.clone())?;
        let changed = release.apps.iter().filter(|app| outcome.changes.iter().any(|change| change.label == app.label));
        outcome.warnings.extend(changed.filter_map(|app| self.idle_instances(app)));
        let moves = self
            .platform
            .rewiring(&release.apps)
            .and_then(|it| it.map(|it| it.moves_since(release.created)).transpose());
        let unknown = |error| vec![format!("cannot tell whether a sink has left records in another database: {error}")];
        outcome.warnings.extend(moves.map_or_else(unknown, Option::unwrap_or_default));
        let apps = release.apps.iter().map(|app| self.app_status(app)).collect();
        Ok(Outcome { version: Some(version), apps, ..outcome })
    }

    /// Refuses, before anything is started, an edit that would have to wait for an operator.
    fn check_rewiring(&self, old: &[App], new: &[App]) -> Result<()> {
        // A stream that has no release here may have run before all the same. Its apps find that out as they start.
        if old.iter().all(|old| new.iter().any(|app| app.is_wired_like(old))) {
            return Ok(());
        }
        // The offsets of a stream that has no journal yet say less of it than the release that it runs.
        if let Some(mut present) = self.platform.rewiring(old)?
            && !present.is_known()?
        {
            present.attempt()?;
        }
        let refusal = self.platform.rewiring(new)?.map(|rewiring| rewiring.refusal(MOST_LAG)).transpose()?;
        refusal.flatten().map_or(Ok(()), |reason| Err(Error::conflict(reason)))
    }

    /// Ends with this release deployed, or with it failed and the one before it back.
    fn roll_out(&self, stream: Stream, mut release: Release) -> Result<()> {
        let (name, releases) = (&stream.name, self.store.releases(&stream.name)?);
        let (secrets, deployed) =
            (secrets::Values::of(&self.platform, &apps_of(&releases)), self.store.deployed(name)?);
        if release.state == State::Deploying {
            let (version, old, new) = (release.version, last_run(&releases), &release.apps);
            tracing::info!(app = name, "rolling out release {version}");
            match Rollout::run(self, (name, version), (old, new), None) {
                Ok(()) => {
                    let former = deployed.map(|former| Release { state: State::Superseded, ..former });
                    let stream = Stream { recipe: release.recipe.clone(), ..stream.clone() };
                    release.state = State::Deployed;
                    self.store.save(Some(&stream), &former.iter().chain([&release]).collect::<Vec<_>>())?;
                    tracing::info!(app = name, "release {version} is deployed");
                    return Ok(());
                }
                Err(reason) => (release.state, release.reason) = (State::Reverting, Some(secrets.mask(&reason))),
            }
            self.store.save(None, &[&release])?;
        }

        let mut troubles = BTreeSet::new();
        let back = match &deployed {
            Some(Release { version, apps, .. }) => {
                Rollout::run(self, (name, *version), (&release.apps, apps), Some(&mut troubles))
            }
            None => self.fleet.stop(&self.fleet.of(name, |_| true)),
        };
        troubles.extend(back.err());
        let reasons = release.reason.iter().cloned().chain(troubles.iter().map(|it| format!("On the way back: {it}")));
        let reason = secrets.mask(&reasons.collect::<Vec<_>>().join("\n"));
        (release.state, release.reason) = (State::Failed, Some(reason.clone()));
        self.store.save(None, &[&release])?;
        let left = deployed
            .map_or("Nothing is left running".to_owned(), |it| format!("The stream is at release {}", it.version));
        let failure = format!("release {} of `{name}` has failed: {reason}\n{left}", release.version);
        tracing::warn!(app = name, "{failure}");
        Err(Error::new(StatusCode::UNPROCESSABLE_ENTITY, failure))
    }

    fn halt(&self, name: &str) -> Result<()> {
        if let Some(release) = self.store.deployed(name)? {
            self.store.save(None, &[&Release { state: State::Undeployed, ..release }])?;
        }
        Ok(self.fleet.stop(&self.fleet.of(name, |_| true))?)
    }

    fn idle_instances(&self, app: &App) -> Option<String> {
        let topic = app.inputs.first().filter(|_| app.count > 1)?;
        let partitions = self.platform.survey(app).and_then(|survey| survey.ends(topic)).ok()?.len();
        (partitions < app.count).then(|| {
            format!(
                "{}: only {partitions} of its {} instances can work, one for each partition of {topic}, and the rest stand \
                 by. Adding partitions would move keys, so Leat never does",
                app.name(),
                app.count
            )
        })
    }
}

fn last_run(releases: &[Release]) -> &[App] {
    releases.iter().find(|release| release.state.has_run()).map_or(&[], |release| &release.apps)
}

fn apps_of(releases: &[Release]) -> Vec<App> {
    releases.iter().flat_map(|release| release.apps.clone()).collect()
}
