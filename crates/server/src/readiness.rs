//! Waits for new instances to show that they work, and says why one has not.

use std::net::{Ipv4Addr, TcpStream};
use std::time::Instant;

use leat_core::now_ms;

use crate::Server;
use crate::error::Result;
use crate::fleet::PAUSE;
use crate::instance::AppInstance;

/// An outside app with no input and no port cannot show that it works. It counts as ready if it runs this long.
const PROBATION_MS: i64 = 5000;

impl Server {
    /// Returns the held instances that have failed to prove themselves, each with the reason. It returns at the first
    /// failure, unless it `waits_for_all`.
    pub fn until_proved(&self, held: &[AppInstance], waits_for_all: bool) -> Vec<(AppInstance, String)> {
        let began = Instant::now();
        loop {
            let failed = |instance: &AppInstance| {
                Some((instance.clone(), self.failure(instance, began, self.fleet.has_proved(instance))?))
            };
            let failures: Vec<_> = held.iter().filter_map(failed).collect();
            let has_answered =
                |it: &AppInstance| self.fleet.has_proved(it) || failures.iter().any(|(failed, _)| failed.id == it.id);
            if held.iter().all(has_answered) || !waits_for_all && !failures.is_empty() {
                return failures;
            }
            std::thread::sleep(PAUSE);
        }
    }

    /// One of Leat's own readers is ready once it has begun to work on its partitions, or its group has none left for
    /// it.
    pub fn until_ready(&self, instance: &AppInstance) -> Result<()> {
        let (app, began) = (&instance.app, Instant::now());
        let group_admin =
            (app.outside.is_some() && !app.is_source()).then(|| self.platform.group_admin(app)).transpose()?;
        loop {
            let is_ready = match (&group_admin, &app.outside, app.fixed_port()) {
                (Some(group_admin), ..) => {
                    group_admin.members().is_ok_and(|now| now.iter().any(|id| !instance.members_before.contains(id)))
                }
                (_, None, _) => self.fleet.status(instance).is_ok_and(|status| status.is_none_or(|it| it.ready)),
                (_, _, Some(port)) => {
                    TcpStream::connect((Ipv4Addr::LOCALHOST, port.saturating_add(instance.slot as u16))).is_ok()
                }
                _ => now_ms() - instance.started > PROBATION_MS,
            };
            match self.failure(instance, began, is_ready) {
                Some(failure) => return Err(failure.into()),
                None if is_ready => return Ok(()),
                None => std::thread::sleep(if group_admin.is_some() { 8 * PAUSE } else { PAUSE }),
            }
        }
    }

    fn failure(
        &self,
        AppInstance { app, slot, process, log_start, .. }: &AppInstance,
        began: Instant,
        works: bool,
    ) -> Option<String> {
        let failure = match process.is_alive() {
            false => "has exited".to_owned(),
            true if !works && began.elapsed() > self.ready_timeout => {
                format!("is not ready after {:?}", self.ready_timeout)
            }
            true => return None,
        };
        let complaint = self.platform.log(app, *slot).complaint(*log_start);
        Some(format!(
            "{} {failure}: {}",
            app.name(),
            if complaint.is_empty() { "it has said nothing" } else { &complaint }
        ))
    }
}
