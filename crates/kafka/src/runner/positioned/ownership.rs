//! Finds the positions that a source goes on from, and makes sure that nobody else does.
//!
//! Within a group, the tenure has seen to that. But a source that is given another label has another group, and for a
//! while the instances of both may run. So a group first commits that it uses the positions, and then waits until no
//! other group that has ever used them has a member. Of two that start together, at least one sees the other.

use std::time::{Duration, Instant};

use leat_core::app::Start;
use leat_runtime::{Binding, Health};

use crate::client::writer::Writer;
use crate::failure::Failure;
use crate::positions::{self, Beginning, Owner, StoredPositions};
use crate::runner::TICK;
use crate::runner::tenure::Tenure;

const WHILE_ANOTHER_RUNS: Duration = Duration::from_millis(500);

/// Returns the scope of the positions with them, or `None` if the tenure has to end first.
pub fn take(tenure: &mut Tenure<'_>) -> Result<Option<(String, Start)>, Failure> {
    let (cluster, binding) = (&tenure.worker.cluster, &tenure.worker.binding);
    let topic = tenure.output.topics.inputs[0].topic.clone();
    let mut stored = StoredPositions::read(cluster, &topic)?;
    let own = Owner {
        app: binding.place.app.clone(),
        group: binding.group.clone(),
        scope: scope_for(binding, &stored).map_or_else(positions::new_scope, str::to_owned),
        transactional_id: tenure.output.writer.transactional_id().unwrap_or_default().to_owned(),
    };
    if !stored.owners().any(|known| *known == own) {
        tenure.output.writer.send(&positions::owner_record(&topic, &own))?;
        tenure.commit()?;
        stored = StoredPositions::read(cluster, &topic)?;
    }
    let others: Vec<_> = stored.owners().filter(|it| it.scope == own.scope && it.group != own.group).cloned().collect();
    for other in &others {
        if !wait_until_stopped(tenure, &other.group)? {
            return Ok(None);
        }
        // A member that was frozen, and so has left its group, may have a transaction open.
        Writer::new(&cluster.connection, Some(other.transactional_id.clone()), &[topic.for_producer()])?;
    }
    if !others.is_empty() {
        stored = StoredPositions::read(cluster, &topic)?;
    }
    let positions = stored.take(&own.scope);
    let wants_latest = stored.beginning(&own.scope).map_or(binding.starts_at_latest, |it| it == Beginning::Latest);
    Ok(Some((own.scope, Start { is_at_latest: wants_latest && positions.is_empty(), positions })))
}

/// The group's own, or else that of the same app under a label which the stream no longer has.
fn scope_for<'s>(binding: &Binding, stored: &'s StoredPositions) -> Option<&'s str> {
    let of_this_app = || stored.owners().filter(|owner| owner.app == binding.place.app);
    let is_in_use = |scope: &str| {
        let listed = binding.stream_apps.iter().flat_map(|listed| &listed.apps);
        listed.into_iter().any(|app| of_this_app().any(|owner| owner.scope == scope && owner.group == app.name))
    };
    let is_former_self = |owner: &&Owner| match &binding.take_over_from {
        Some(former) => owner.group == *former,
        None => binding.stream_apps.is_some() && !is_in_use(&owner.scope),
    };
    let own = of_this_app().find(|owner| owner.group == binding.group);
    Some(&own.or_else(|| of_this_app().find(is_former_self))?.scope)
}

/// It is ready meanwhile, since a deployment stops the old instances only once the new ones are.
fn wait_until_stopped(tenure: &mut Tenure<'_>, group: &str) -> Result<bool, Failure> {
    let mut has_said_so = false;
    while !tenure.worker.cluster.members(group)?.is_empty() {
        if !std::mem::replace(&mut has_said_so, true) {
            tracing::info!("standing by until {group} has stopped, to go on from its position");
            tenure.worker.health.clear(Health::RUNNER);
        }
        let began = Instant::now();
        while began.elapsed() < WHILE_ANOTHER_RUNS {
            if tenure.is_interrupted() {
                return Ok(false);
            }
            tenure.fetcher.idle(TICK)?;
        }
    }
    Ok(true)
}
