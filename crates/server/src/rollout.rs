//! Brings the processes of a stream to one release, from whatever is running.
//!
//! Every new instance first proves that it can work, and is held until all have. Only then are old ones stopped and new
//! ones released. So the usual failures, such as a port that is taken or a database that refuses, change nothing.
//!
//! It starts only what is missing and stops only what is not wanted, so it can be run again after any interruption,
//! and going back to the old release is the same work with the two releases swapped.

use std::collections::BTreeSet;
use std::time::Instant;

use leat_kafka::tools::rewiring::Rewiring;
use leat_topology::{StreamApp, StreamApps};

use crate::Server;
use crate::error::Result;
use crate::fleet::{NewInstance, PAUSE};
use crate::instance::{AppInstance, Phase};
use crate::release::{self, ReleasedApp};

pub struct Rollout<'a> {
    server: &'a Server,
    stream: &'a str,
    version: u32,
    old: &'a [ReleasedApp],
    new: &'a [ReleasedApp],
    stream_apps: Option<StreamApps>,
    /// On the way back there is nothing to fall back on, so failures are collected here and the work goes on.
    tolerated: Option<&'a mut BTreeSet<String>>,
}

type Outcome = Result<()>;

impl<'a> Rollout<'a> {
    pub fn run(
        server: &'a Server,
        (stream, version): (&'a str, u32),
        (old, new): (&'a [ReleasedApp], &'a [ReleasedApp]),
        tolerated: Option<&'a mut BTreeSet<String>>,
    ) -> Outcome {
        let stream_apps = release::stream_apps(server.platform.catalog, new)?;
        Self { server, stream, version, old, new, stream_apps, tolerated }.carry_out()
    }

    fn carry_out(mut self) -> Outcome {
        self.prove()?;
        // An outside app cannot be held, so it comes while its failure still changes least.
        let is_in_place = |app: &&ReleasedApp| self.old.iter().any(|old| old.is_wired_like(app));
        for app in self.new.iter().rev().filter(|app| app.outside.is_some()).filter(is_in_place) {
            self.replace(app)?;
        }
        self.stop_rewired()?;
        // Downstream first, so that a sink that fails after all does so before any other new app has taken a record.
        for app in self.new.iter().rev() {
            self.replace(app)?;
        }
        self.stop(|instance| !self.is_wanted(instance))?;
        // If apps were only taken away, none has told the stream's journal.
        if self.rewired().next().is_some() {
            let outcome = self.until_handed_over().map(drop);
            self.tolerate(outcome)?;
        }
        let started = self.instances(|instance| instance.phase == Phase::Starting);
        for instance in &started {
            let outcome = self.server.until_ready(instance);
            self.tolerate(outcome)?;
        }
        self.server.fleet.set_phase(&started, Phase::Running).map(drop)
    }

    /// Starts the instances that are missing, held, and waits until each has proved that it can work.
    fn prove(&mut self) -> Outcome {
        // They are left over from a rollout that failed or was interrupted.
        self.stop(|it| match it.phase {
            Phase::Held => !self.is_wanted(it) || !it.process.is_alive(),
            Phase::Starting => self.is_wanted(it) && !it.process.is_alive(),
            Phase::Stopping => self.is_wanted(it),
            Phase::Running => false,
        })?;
        for app in self.new.iter().rev().filter(|app| app.outside.is_none()) {
            let first = self.stand_in(app).unwrap_or_else(|| app.clone());
            for slot in
                (0..app.count).filter(|&slot| self.instance(app, slot).or(self.instance(&first, slot)).is_none())
            {
                self.start(&first, slot, true)?;
            }
        }
        let held = self.instances(|instance| instance.phase == Phase::Held);
        for (instance, failure) in self.server.until_proved(&held, self.tolerated.is_some()) {
            self.tolerate(Err(failure.into()))?;
            // It is started again with no hold, so that it goes on once whatever it waits for is back.
            self.server.fleet.stop(&[instance])?;
        }
        Ok(())
    }

    /// Stops the old apps that the new ones have to wait for, upstream first, each once it has nothing left to take.
    fn stop_rewired(&mut self) -> Outcome {
        if self.rewired().next().is_none() {
            return Ok(());
        }
        let is_new = |app: &&ReleasedApp| !self.old.iter().any(|old| old.is_wired_like(app));
        for app in self.new.iter().filter(|app| app.is_source()).filter(is_new) {
            self.replace(app)?;
        }
        let mut rewiring = self.server.platform.rewiring(self.new)?;
        for app in self.rewired() {
            let is_leaving = |rollout: &Self, it: &AppInstance| it.app.is_wired_like(app) && !rollout.is_wanted(it);
            let is_at_work = self.instances(|it| is_leaving(self, it)).iter().any(|it| it.phase != Phase::Stopping);
            if let Some(rewiring) = rewiring.as_mut().filter(|_| is_at_work && !app.is_source()) {
                let outcome = self.until_unhindered(|| rewiring.before_stopping(app.group()));
                self.tolerate(outcome)?;
            }
            self.stop(|instance| is_leaving(self, instance))?;
        }
        Ok(())
    }

    /// The old apps that leave the stream, or get other topics.
    fn rewired(&self) -> impl Iterator<Item = &'a ReleasedApp> + use<'a> {
        let new = self.new;
        self.old.iter().filter(move |old| !new.iter().any(|app| app.is_wired_like(old)))
    }

    fn replace(&mut self, app: &ReleasedApp) -> Outcome {
        let (stand_in, is_own) = (self.stand_in(app), app.outside.is_none());
        let is_outdated =
            |it: &AppInstance| it.app.label == app.label && !(it.app.runs_like(app) && it.slot < app.count);
        let outdated = self.instances(is_outdated);
        // One of Leat's own readers has proved itself, and can only show more once it has the partitions. Two sources
        // with no socket to share would each emit.
        let can_overlap = |old: &AppInstance| match app.is_source() {
            _ if old.app.runs_like(app) => true,
            true => app.shares_socket_with(&old.app),
            false => !is_own && !old.app.is_stateful,
        };
        if !outdated.iter().all(can_overlap) {
            self.stop(is_outdated)?;
        } else if let Some(stand_in) = stand_in.filter(|_| app.hands_over) {
            // An admin port cannot be shared, so one with any free port serves while it changes hands.
            self.activate(&stand_in)?;
        }
        self.stop(|it| !self.is_wanted(it) && app.needs_port_of(&it.app))?;
        self.activate(app)?;
        self.stop(is_outdated)
    }

    /// Sees to it that the app has an instance in each slot, and that the new ones work.
    fn activate(&mut self, app: &ReleasedApp) -> Outcome {
        let mut new = Vec::new();
        for slot in 0..app.count {
            match self.instance(app, slot) {
                Some(instance) if instance.phase == Phase::Running => {}
                Some(instance) => new.push(self.server.fleet.release(&instance).map(|()| instance)),
                None => new.push(self.start(app, slot, false)),
            }
        }
        for instance in new {
            let outcome = instance.and_then(|instance| self.server.until_ready(&instance));
            self.tolerate(outcome)?;
        }
        Ok(())
    }

    /// The app with any free ports, if it cannot have its own before an old instance has stopped.
    fn stand_in(&self, app: &ReleasedApp) -> Option<ReleasedApp> {
        let (old, mut stand_in) = (self.instances(|instance| !self.is_wanted(instance)), app.clone());
        if old.iter().any(|old| app.needs_port_of(&old.app)) {
            stand_in.arguments.insert(app.port_option().to_owned(), "0".to_owned());
        }
        let moves_host =
            |old: &AppInstance| old.app.label == app.label && old.app.hands_over && !app.shares_socket_with(&old.app);
        if app.hands_over && old.iter().any(moves_host) {
            stand_in.arguments.insert("port".to_owned(), "0".to_owned());
        }
        (stand_in != *app).then_some(stand_in)
    }

    fn start(&self, app: &ReleasedApp, slot: usize, is_held: bool) -> Result<AppInstance> {
        let (platform, mut members_before) = (&self.server.platform, Vec::new());
        if app.outside.is_some() {
            platform.create_topics(app)?;
        }
        if app.outside.is_some() && !app.is_source() {
            let (group_admin, is_new) =
                (platform.group_admin(app)?, !self.old.iter().any(|old| old.is_wired_like(app)));
            members_before = group_admin.members()?;
            // An outside app knows nothing of the handover, so the server takes its part. If that fails it is not
            // started, even on the way back: without its offsets it would take its topic's records again.
            if is_new && let Some(rewiring) = self.until_handed_over()? {
                rewiring.commit_inherited(&StreamApp::of(&app.planned(platform.catalog)?))?;
            }
            // In Data Flow it has read as the group with the stream's name.
            if let Some(former) = app.argument("take-over-from").filter(|former| is_new && !former.is_empty()) {
                app.inputs.iter().try_for_each(|topic| group_admin.take_over(former, topic))?;
            }
        }
        let (release, stream_apps) = (self.version, self.stream_apps.as_ref());
        self.server.fleet.start(NewInstance { app, slot, release, is_held, members_before, stream_apps })
    }

    fn until_handed_over(&self) -> Result<Option<Rewiring>> {
        let Some(mut rewiring) = self.server.platform.rewiring(self.new)? else { return Ok(None) };
        self.until_unhindered(|| rewiring.attempt()).map(|()| Some(rewiring))
    }

    /// `hindrance` says what is still in the way.
    fn until_unhindered(&self, mut hindrance: impl FnMut() -> Result<Option<String>, leat_kafka::Failure>) -> Outcome {
        let began = Instant::now();
        while let Some(reason) = hindrance().unwrap_or_else(|failure| Some(failure.to_string())) {
            if began.elapsed() > self.server.ready_timeout {
                return Err(reason.into());
            }
            std::thread::sleep(4 * PAUSE);
        }
        Ok(())
    }

    fn is_wanted(&self, instance: &AppInstance) -> bool {
        self.new.iter().any(|app| instance.app.runs_like(app) && instance.slot < app.count)
    }

    fn instance(&self, app: &ReleasedApp, slot: usize) -> Option<AppInstance> {
        self.instances(|instance| instance.slot == slot && instance.app.runs_like(app)).pop()
    }

    fn instances(&self, wanted: impl Fn(&AppInstance) -> bool) -> Vec<AppInstance> {
        self.server.fleet.of(self.stream, wanted)
    }

    fn stop(&self, unwanted: impl Fn(&AppInstance) -> bool) -> Outcome {
        self.server.fleet.stop(&self.instances(unwanted))
    }

    fn tolerate(&mut self, outcome: Outcome) -> Outcome {
        match (&mut self.tolerated, outcome) {
            (Some(failures), Err(failure)) => {
                failures.insert(failure.message);
                Ok(())
            }
            (_, outcome) => outcome,
        }
    }
}
