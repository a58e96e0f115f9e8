//! What a sink asks of its database before it joins its own group.

use std::sync::Arc;
use std::time::{Duration, Instant};

use leat_core::app::Partition;
use leat_core::topic;
use leat_runtime::Binding;

use super::call::SinkHandle;
use super::claim;
use super::ruling::Expected;
use crate::failure::Failure;
use crate::group::{Bookmark, Member};
use crate::runner::reader::Memory;
use crate::runner::tenure::Tenure;
use crate::runner::{App, TICK};
use crate::stream::{Contents, Start};
use crate::topics::Topics;

/// Longer than it takes a group to give up on a killed member.
const JOINING: Duration = Duration::from_secs(15);

/// Fails if the database's offsets would stop the app when it claims them.
pub fn prove(app: &App, sink: &SinkHandle, topics: &Topics, journal: &Contents) -> Result<(), Failure> {
    let group = &app.binding.group;
    for topic in topics.read() {
        // The group's offsets first: an instance that is at work moves them only after the stored ones.
        let offsets = app.cluster.offsets(&topic.places().collect::<Vec<_>>())?;
        let partition = |&number: &i32| Partition {
            group: (**group).into(),
            topic: topic.name.clone(),
            number,
            topic_id: topic.id.clone(),
        };
        let partitions: Vec<_> = offsets.keys().map(|(_, number)| partition(number)).collect();
        let stored = sink.stored(partitions.clone()).wait(app)??;
        for ((partition, committed), stored) in partitions.iter().zip(offsets.values()).zip(stored) {
            let start = Start::of(journal, group, (&topic.name, partition.number), &topic.id, Some(committed.offset));
            let (Start::Known(offset), Some(stored)) = (start, stored) else { continue };
            let reset = Bookmark::of(committed).map_err(Failure::Stop)?.and_then(|bookmark| bookmark.reset);
            let progress = journal.progress(group, &topic.name, partition.number);
            let database = sink.database();
            Expected { partition, committed: offset, reset, progress, journal, database }.rule_on(&stored)?;
        }
    }
    Ok(())
}

/// Stops an old sink of the stream cleanly, on its behalf, so that its group's offsets can be handed over. This app
/// joins that group, and begins and ends a tenure in which it reads nothing. Returns false if it cannot stand in.
pub fn confirm(app: &App, sink: &SinkHandle, group: &str) -> Result<bool, Failure> {
    let journal = app.journal.read()?;
    let Some(former) = journal.wiring.reader(group).map(|known| &known.place) else { return Ok(false) };
    let needs_database = journal.progress_of(group).any(|(.., progress)| progress.sink.is_some());
    if former.output.is_some() || needs_database && !sink.may_store {
        return Ok(false);
    }
    let cluster = Arc::new(app.cluster.another(group)?);
    let mut dead_letter_topic = None;
    for committed in cluster.offsets(&[(former.inputs[0].clone(), 0)])?.values() {
        let bookmark = Bookmark::of(committed).map_err(Failure::Stop)?;
        dead_letter_topic = bookmark.filter(|it| it.dead_letters != topic::dead_letters(&it.input, group));
    }
    let binding = Binding {
        inputs: former.inputs.clone(),
        group: group.to_owned(),
        place: former.clone(),
        dead_letter_topic: dead_letter_topic.map(|bookmark| bookmark.dead_letters),
        output: None,
        instance_id: None,
        take_over_from: None,
        ..app.binding.clone()
    };
    let stand_in = App { binding, cluster, monitor: Arc::default(), ..app.clone() };
    let topics = stand_in.prepare_topics()?;
    let names: Vec<_> = topics.read().map(|topic| &*topic.name).collect();
    let member = Member::join(&app.cluster.connection, &stand_in.binding, &names, None)?;
    let outcome = hold_empty_tenure(&stand_in, &member, sink, needs_database);
    member.leave();
    outcome
}

fn hold_empty_tenure(app: &App, member: &Member, sink: &SinkHandle, needs_database: bool) -> Result<bool, Failure> {
    let began = Instant::now();
    let assignment = loop {
        member.poll(TICK)?;
        match member.take_assignment() {
            Some(assignment) if !assignment.places.is_empty() => break assignment,
            None if began.elapsed() < JOINING && !app.stop.is_cancelled() => {}
            // Another instance of this app has the partitions, and does the same.
            _ => return Ok(true),
        }
    };
    let mut memory = Memory::default();
    let mut tenure = Tenure::begin(app, member, &assignment, &mut memory)?;
    let stores_offsets = sink.may_store && claim::claim(&mut tenure, sink, true)?;
    if needs_database && !stores_offsets {
        return Ok(false);
    }
    tenure.journal_start(sink.destination.as_ref().filter(|_| stores_offsets))?;
    tenure.journal_stop()?;
    tracing::info!("brought the offsets of {} into step with what it has written", app.binding.group);
    Ok(true)
}
