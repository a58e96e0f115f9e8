//! Runs a processor: read, process, write, and commit the output together with the offsets.

use std::time::{Duration, Instant};

use leat_core::app::Input;
use leat_core::{DeadLetter, Message, Rejection, now_ms};
use leat_runtime::Outgoing;

use super::TICK;
use super::tenure::Tenure;
use crate::failure::Failure;
use crate::topics::Side;

/// The clock is read once for so many records.
const RECORDS_PER_TURN: usize = 64;

/// The steps of the loop that a stateful app takes in its own way.
pub trait Steps {
    /// The next record to process, with the index of its lane.
    fn next(&mut self, tenure: &mut Tenure<'_>, wait: Duration) -> Result<Option<(usize, Message)>, Failure> {
        tenure.read(wait)
    }

    /// Readies the tasks for a tick, and returns its time.
    fn before_tick(&mut self, _: &mut Tenure<'_>) -> Result<i64, Failure> {
        Ok(now_ms())
    }

    /// Whether a commit is needed to free memory.
    fn is_full(&self, _: &mut Tenure<'_>) -> bool {
        false
    }

    fn commit(&mut self, tenure: &mut Tenure<'_>) -> Result<(), Failure> {
        tenure.lanes.iter_mut().for_each(|lane| lane.done = lane.read);
        tenure.commit()
    }
}

struct Stateless;

impl Steps for Stateless {}

pub fn work(tenure: &mut Tenure<'_>) -> Result<(), Failure> {
    work_with(tenure, &mut Stateless)
}

pub fn work_with(tenure: &mut Tenure<'_>, steps: &mut impl Steps) -> Result<(), Failure> {
    tenure.open(None)?;
    let (mut outputs, mut last_tick, mut wait) = (Vec::new(), Instant::now(), Duration::ZERO);
    while !tenure.is_over() {
        let is_dry = take_turn(tenure, steps, wait, &mut outputs)?;
        if last_tick.elapsed() >= TICK {
            let is_alone = tenure.memory.has_failed_tick;
            if is_alone {
                commit(tenure, steps)?;
            }
            let now = steps.before_tick(tenure)?;
            tick(tenure, now, &mut outputs)?;
            if is_alone {
                commit(tenure, steps)?;
            }
            last_tick = Instant::now();
        }
        if tenure.is_commit_due(is_dry) || steps.is_full(tenure) {
            commit(tenure, steps)?;
        }
        wait = if is_dry { TICK } else { Duration::ZERO };
    }
    commit(tenure, steps)
}

/// Processes a few records, and returns whether input ran dry.
fn take_turn(
    tenure: &mut Tenure<'_>,
    steps: &mut impl Steps,
    mut wait: Duration,
    outputs: &mut Vec<Outgoing>,
) -> Result<bool, Failure> {
    let mut now = None;
    for _ in 0..RECORDS_PER_TURN.min(tenure.memory.suspects.limit()) {
        let Some((lane, message)) = steps.next(tenure, std::mem::take(&mut wait))? else { return Ok(true) };
        let dead = tenure.tally.dead();
        process(tenure, lane, message, *now.get_or_insert_with(now_ms), outputs)?;
        if tenure.tally.dead() > dead || tenure.is_transaction_full(0) {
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
    let input = match tenure.lanes[lane].bookmark.side {
        Side::Main => Input::Main,
        Side::Rekeyed => Input::Rekeyed,
        Side::Table | Side::Stream => Input::Other,
    };
    let Some(task) = tenure.tasks.get_mut(&origin.partition) else { return Ok(()) };
    let mut outcome = match tenure.memory.suspects.verdict(&origin) {
        Some(rejection) => Err(rejection.clone()),
        None => task.process_from(input, message, now, outputs),
    };
    let (count, set_aside) = (outputs.len(), task.take_set_aside());
    if outcome.is_ok() {
        outcome = tenure.write(outputs)?;
        if outcome.is_err() {
            tenure.tasks.entry(origin.partition).and_modify(|task| task.undo());
        }
    }
    let rekeys = input == Input::Main && tenure.app.stage.stateful().is_some_and(|declared| declared.rekey.is_some());
    match outcome {
        Ok(()) => {
            match rekeys && count > 0 {
                true => tenure.tally.relayed(),
                false => tenure.tally.passed(record.timestamp, count),
            }
            write_set_aside(tenure, set_aside)
        }
        Err(rejection) => tenure.write_dead_letter(lane, &DeadLetter { origin, record, reason: rejection.reason }),
    }
}

/// What a tick emits has no record to become a dead letter in its place, so a refusal pauses the app.
fn tick(tenure: &mut Tenure<'_>, now: i64, outputs: &mut Vec<Outgoing>) -> Result<(), Failure> {
    // A tick that is left out, because the transaction is full, catches up with the next.
    let mut numbers: Vec<_> = tenure.tasks.keys().copied().collect();
    fastrand::shuffle(&mut numbers);
    for number in numbers {
        let Some(task) = tenure.tasks.get_mut(&number) else { continue };
        let (ticked, set_aside) = (task.tick(now, outputs), task.take_set_aside());
        if ticked.is_ok() && outputs.is_empty() && set_aside.is_empty() {
            continue;
        }
        tenure.has_tick_output = true;
        tenure.tally.released(outputs.len());
        if let Err(rejection) = ticked.and(tenure.write(outputs)?) {
            tenure.memory.has_failed_tick = true;
            return Err(Failure::Pause(rejection.reason));
        }
        write_set_aside(tenure, set_aside)?;
        if tenure.is_transaction_full(0) {
            break;
        }
    }
    Ok(())
}

/// Records that the app had held, and has now given up on.
fn write_set_aside(tenure: &mut Tenure<'_>, records: Vec<(Message, Rejection)>) -> Result<(), Failure> {
    for (Message { origin, record, .. }, Rejection { reason, .. }) in records {
        let Some(origin) = origin else { continue };
        // The app may have been given another input since it read the record.
        let lane = tenure.lane_of(&origin.topic, origin.partition).unwrap_or(0);
        tenure.write_dead_letter(lane, &DeadLetter { origin, record, reason })?;
    }
    Ok(())
}

fn commit(tenure: &mut Tenure<'_>, steps: &mut impl Steps) -> Result<(), Failure> {
    tenure.step_over_markers()?;
    tenure.confirm_topics()?;
    steps.commit(tenure)?;
    tenure.journal_rest_if_due()
}
