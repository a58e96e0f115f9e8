//! Runs a processor: read, process, write, and commit the output together with the offsets.

use std::time::{Duration, Instant};

use leat_core::{DeadLetter, Message, now_ms};
use leat_runtime::Outgoing;

use super::TICK;
use super::tenure::Tenure;
use crate::failure::Failure;

/// The clock is read once for so many records.
const RECORDS_PER_TURN: usize = 64;

pub fn work(tenure: &mut Tenure<'_>) -> Result<(), Failure> {
    tenure.lanes.iter_mut().for_each(|lane| lane.bookmark.reset = None);
    tenure.open()?;
    let (mut outputs, mut last_tick, mut wait) = (Vec::new(), Instant::now(), Duration::ZERO);
    while !tenure.is_over() {
        let is_dry = take_turn(tenure, wait, &mut outputs)?;
        if last_tick.elapsed() >= TICK {
            tick(tenure, &mut outputs)?;
            last_tick = Instant::now();
        }
        if tenure.is_commit_due(is_dry) {
            commit(tenure)?;
        }
        wait = if is_dry { TICK } else { Duration::ZERO };
    }
    commit(tenure)
}

/// Processes a few records, and returns whether input ran dry.
fn take_turn(tenure: &mut Tenure<'_>, mut wait: Duration, outputs: &mut Vec<Outgoing>) -> Result<bool, Failure> {
    let mut now = None;
    for _ in 0..RECORDS_PER_TURN.min(tenure.memory.suspects.limit()) {
        let Some((lane, message)) = tenure.read(std::mem::take(&mut wait))? else { return Ok(true) };
        let dead = tenure.tally.dead();
        process(tenure, lane, message, *now.get_or_insert_with(now_ms), outputs)?;
        if tenure.tally.dead() > dead {
            break;
        }
    }
    Ok(false)
}

fn process(
    tenure: &mut Tenure<'_>,
    lane: usize,
    message: Message,
    now: i64,
    outputs: &mut Vec<Outgoing>,
) -> Result<(), Failure> {
    let (Some(origin), record) = (message.origin.clone(), message.record.clone()) else { return Ok(()) };
    tenure.settle(lane, origin.offset);
    let mut outcome = match (tenure.memory.suspects.verdict(&origin), tenure.tasks.get_mut(&origin.partition)) {
        (Some(rejection), _) => Err(rejection.clone()),
        (None, task) => task.map_or(Ok(()), |task| task.process(message, now, outputs)),
    };
    let count = outputs.len();
    if outcome.is_ok() {
        outcome = tenure.write(outputs)?;
    }
    match outcome {
        Ok(()) => tenure.tally.passed(record.timestamp, count),
        Err(rejection) => tenure.write_dead_letter(lane, &DeadLetter { origin, record, reason: rejection.reason })?,
    }
    Ok(())
}

/// What a tick emits has no record to become a dead letter in its place, so a refusal pauses the app.
fn tick(tenure: &mut Tenure<'_>, outputs: &mut Vec<Outgoing>) -> Result<(), Failure> {
    let now = now_ms();
    let ticked = tenure.tasks.values_mut().try_for_each(|task| task.tick(now, outputs));
    ticked.and(tenure.write(outputs)?).map_err(|rejection| Failure::Pause(rejection.reason))
}

fn commit(tenure: &mut Tenure<'_>) -> Result<(), Failure> {
    tenure.step_over_markers()?;
    tenure.confirm_topics()?;
    tenure.lanes.iter_mut().for_each(|lane| lane.done = lane.read);
    tenure.commit()
}
