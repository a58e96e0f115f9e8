//! Brings the processes of a stream to one release, from whatever is running.
//!
//! It starts only what is missing and stops only what is not wanted, so it can be run again after any interruption,
//! and going back to the old release is the same work with the two releases swapped.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use leat_core::now_ms;

use crate::Server;
use crate::fleet::{Instance, PAUSE, Phase};
use crate::release::App;
use crate::wiring::Rewiring;

/// An outside app with no input and no port cannot show that it works. It counts as ready if it runs this long.
const PROBATION_MS: i64 = 5000;
/// How long a new instance that stood by gets to take the partitions of an old one. Its group may give it none.
const SUCCESSION: Duration = Duration::from_secs(5);

pub struct Rollout<'a> {
    pub server: &'a Server,
    pub stream: &'a str,
    pub version: u32,
    pub old: &'a [App],
    pub new: &'a [App],
    /// The apps of all the stream's releases.
    pub history: &'a [App],
    /// On the way back there is nothing to fall back on, so failures are collected here and the work goes on.
    pub tolerated: Option<&'a mut BTreeSet<String>>,
}

type Outcome = Result<(), String>;

impl Rollout<'_> {
    pub fn run(mut self) -> Outcome {
        self.rewire()?;
        // Downstream first, so that an app's output has its reader, and a source opens only once the rest work.
        for app in self.new.iter().rev() {
            self.replace(app)?;
        }
        self.stop(|instance| !self.is_wanted(instance))?;
        let started = self.instances(|instance| instance.phase == Phase::Starting);
        for instance in &started {
            let outcome = self.until_ready(instance);
            self.heed(outcome)?;
        }
        self.server.fleet.set_phase(&started, Phase::Running).map(drop)
    }

    /// Moves the stream over to its new topics, such that every record passes either the old apps or the new.
    fn rewire(&mut self) -> Outcome {
        let (platform, rewiring) = (&self.server.platform, Rewiring::between(self.old, self.new, self.history));
        let differs_from =
            |others: &[App], app: &App| !others.iter().any(|it| it.label == app.label && it.is_wired_like(app));
        let leaving: Vec<_> = self.old.iter().filter(|app| differs_from(self.new, app)).collect();
        if !leaving.is_empty() {
            // What can start beside the old apps does so first, so that most failures come before any has stopped.
            for app in self.new.iter().rev().filter(|app| differs_from(self.old, app) && !rewiring.is_heir(app)) {
                if app.is_source() {
                    self.replace(app)?;
                } else if !self.outdated(app).iter().any(|old| app.excludes(&old.app)) {
                    (0..app.count).try_for_each(|slot| self.ensure(app, slot))?;
                }
            }
        }
        // Upstream first, so that each has all its input before it is waited for.
        for app in leaving {
            let is_leaving = |rollout: &Self, it: &Instance| it.app.label == app.label && !rollout.is_wanted(it);
            let is_at_work = self.instances(|it| is_leaving(self, it)).iter().any(|it| it.process.is_alive());
            let patience = if is_at_work { self.server.ready_timeout } else { Duration::ZERO };
            self.heed(rewiring.drain(platform, app, patience))?;
            self.stop(|instance| is_leaving(self, instance))?;
        }
        // This failure is never tolerated: an heir that started without its offsets would read history again.
        rewiring.bequeath(platform)
    }

    fn replace(&mut self, app: &App) -> Outcome {
        let outdated = self.outdated(app);
        if app.hands_over && app.fixed_port().is_some() && outdated.iter().any(|old| old.app.fixed_port().is_some()) {
            // An admin port cannot be shared, so one with any free port serves while it changes hands.
            let mut stand_in = app.clone();
            stand_in.arguments.insert(app.port_option().to_owned(), "0".to_owned());
            self.replace(&stand_in)?;
            return self.replace(app);
        } else if outdated.iter().any(|old| app.excludes(&old.app)) {
            self.server.fleet.stop(&outdated)?;
        }
        for slot in 0..app.count {
            self.ensure(app, slot)?;
            self.stop(|old| old.slot == slot && outdated.iter().any(|it| it.id == old.id))?;
        }
        self.stop(|instance| instance.app.label == app.label && instance.slot >= app.count)?;
        if !outdated.is_empty() && !app.is_source() && app.outside.is_none() {
            self.until_it_reads(app);
        }
        Ok(())
    }

    /// Sees to it that the app has an instance in this slot, and that a new one is ready.
    fn ensure(&mut self, app: &App, slot: usize) -> Outcome {
        let is_it = |instance: &Instance| instance.slot == slot && instance.app.runs_like(app);
        // It is left over from an interrupted rollout.
        self.stop(|it| {
            is_it(it) && (it.phase == Phase::Stopping || it.phase == Phase::Starting && !it.process.is_alive())
        })?;
        let outcome = match self.instances(is_it).pop() {
            Some(instance) if instance.phase == Phase::Running => Ok(()),
            Some(instance) => self.until_ready(&instance),
            None => self.start(app, slot).and_then(|instance| self.until_ready(&instance)),
        };
        self.heed(outcome)
    }

    fn start(&self, app: &App, slot: usize) -> Result<Instance, String> {
        let (platform, mut members) = (&self.server.platform, Vec::new());
        if app.outside.is_some() {
            platform.create_topics(app)?;
            members = if app.is_source() { members } else { platform.survey(app)?.members()? };
        }
        self.server.fleet.start(app, slot, self.version, members)
    }

    fn until_ready(&self, instance: &Instance) -> Outcome {
        let Server { platform, fleet, ready_timeout, .. } = self.server;
        let (Instance { app, process, .. }, began) = (instance, Instant::now());
        let survey = (app.outside.is_some() && !app.is_source()).then(|| platform.survey(app)).transpose()?;
        let is_ready = || match (&survey, &app.outside, app.fixed_port()) {
            (Some(survey), ..) => {
                survey.members().is_ok_and(|now| now.iter().any(|id| !instance.members_before.contains(id)))
            }
            (_, None, _) => fleet.trouble(instance).is_none(),
            (_, _, Some(port)) => {
                TcpStream::connect((Ipv4Addr::LOCALHOST, port.saturating_add(instance.slot as u16))).is_ok()
            }
            _ => now_ms() - instance.started > PROBATION_MS,
        };
        let failure = loop {
            if !process.is_alive() {
                break "has exited".to_owned();
            } else if is_ready() {
                return Ok(());
            } else if began.elapsed() > *ready_timeout {
                break format!("is not ready after {ready_timeout:?}");
            }
            std::thread::sleep(if survey.is_some() { 8 * PAUSE } else { PAUSE });
        };
        let complaint = platform.log(app).complaint(instance.log_start);
        Err(format!(
            "{} {failure}: {}",
            app.name(),
            if complaint.is_empty() { "it has said nothing" } else { &complaint }
        ))
    }

    /// An instance that stands by is ready, but has not tried its input or its database's offsets.
    fn until_it_reads(&self, app: &App) {
        let (instances, began) = (self.instances(|instance| instance.app.runs_like(app)), Instant::now());
        let is_settled = |instance: &Instance| {
            let metrics = self.server.fleet.ask(instance, "/metrics", None);
            metrics.map_or(true, |(_, page)| page.contains("leat_lag_records{"))
        };
        while !instances.iter().any(is_settled) && began.elapsed() < SUCCESSION {
            std::thread::sleep(4 * PAUSE);
        }
    }

    fn outdated(&self, app: &App) -> Vec<Instance> {
        self.instances(|instance| instance.app.label == app.label && !instance.app.runs_like(app))
    }

    fn is_wanted(&self, instance: &Instance) -> bool {
        self.new.iter().any(|app| instance.app.runs_like(app) && instance.slot < app.count)
    }

    fn instances(&self, wanted: impl Fn(&Instance) -> bool) -> Vec<Instance> {
        self.server.fleet.of(self.stream, wanted)
    }

    fn stop(&self, unwanted: impl Fn(&Instance) -> bool) -> Outcome {
        self.server.fleet.stop(&self.instances(unwanted))
    }

    fn heed(&mut self, outcome: Outcome) -> Outcome {
        match (&mut self.tolerated, outcome) {
            (Some(failures), Err(failure)) => {
                failures.insert(failure);
                Ok(())
            }
            (_, outcome) => outcome,
        }
    }
}
