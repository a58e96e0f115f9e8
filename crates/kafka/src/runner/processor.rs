//! Runs a processor: read, process, write, and commit the output together with the offsets.

use std::time::{Duration, Instant};

use leat_core::app::Input;
use leat_core::{DeadLetter, Message, Position, Rejection, RejectionKind, now_ms};
use leat_runtime::{InputPartition, Outgoing};

use super::TICK;
use super::merge::Merge;
use super::replay_guard::ReplayGuard;
use super::tenure::Tenure;
use crate::dead_letter::Kind;
use crate::failure::Failure;
use crate::topics::Side;

/// The clock is read once for so many records.
const RECORDS_PER_TURN: usize = 64;

/// The steps of the loop that a stateful app takes in its own way.
pub trait Steps {
    /// The next record to process, with the index of its lane.
    fn next(
        &mut self,
        tenure: &mut Tenure<'_>,
        merge: &mut Merge,
        wait: Duration,
    ) -> Result<Option<(usize, Message)>, Failure> {
        merge.next(tenure, None, wait)
    }

    /// Lets time pass in the tasks. Returns whether that is finished; otherwise it is called again at once.
    fn tick(&mut self, tenure: &mut Tenure<'_>, _: &Merge) -> Result<bool, Failure> {
        tick_all(tenure, now_ms()).map(|()| true)
    }

    /// Whether a commit is needed to free memory.
    fn is_full(&self, _: &mut Tenure<'_>) -> bool {
        false
    }

    fn commit(&mut self, tenure: &mut Tenure<'_>) -> Result<(), Failure> {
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
    let mut merge = Merge::new(tenure);
    let outcome = work_until_over(tenure, &mut merge, steps);
    outcome.and(merge.resume_all(tenure))
}

fn work_until_over(tenure: &mut Tenure<'_>, merge: &mut Merge, steps: &mut impl Steps) -> Result<(), Failure> {
    let (mut outputs, mut last_tick, mut wait) = (Vec::new(), Instant::now(), Duration::ZERO);
    let mut replay_guard = ReplayGuard::default();
    while !tenure.is_over() {
        let is_dry = take_turn(tenure, merge, &mut replay_guard, steps, wait, &mut outputs)?;
        replay_guard.confirm(tenure)?;
        replay_guard.tick();
        if last_tick.elapsed() >= TICK && steps.tick(tenure, merge)? {
            last_tick = Instant::now();
        }
        if tenure.is_commit_due(is_dry) || steps.is_full(tenure) {
            commit(tenure, merge, steps)?;
        }
        wait = if is_dry { TICK.saturating_sub(last_tick.elapsed()) } else { Duration::ZERO };
    }
    commit(tenure, merge, steps)
}

/// Processes a few records, and returns whether input ran dry.
fn take_turn(
    tenure: &mut Tenure<'_>,
    merge: &mut Merge,
    replay_guard: &mut ReplayGuard,
    steps: &mut impl Steps,
    mut wait: Duration,
    outputs: &mut Vec<Outgoing>,
) -> Result<bool, Failure> {
    let mut now = None;
    for _ in 0..RECORDS_PER_TURN.min(tenure.memory.suspects.limit()) {
        let Some((lane, mut message)) = steps.next(tenure, merge, std::mem::take(&mut wait))? else { return Ok(true) };
        let dead = tenure.tally.dead();
        let overtaken = replay_guard.verdict(tenure, merge, lane, &mut message)?;
        process(tenure, lane, message, overtaken, *now.get_or_insert_with(now_ms), outputs)?;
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
    overtaken: Option<Rejection>,
    now: i64,
    outputs: &mut Vec<Outgoing>,
) -> Result<(), Failure> {
    let (Some(origin), record) = (message.origin.clone(), message.record.clone()) else { return Ok(()) };
    tenure.settle(lane, origin.offset);
    let bookmark = &tenure.lanes[lane].bookmark;
    let input = match bookmark.side {
        Side::Main => Input::Main,
        Side::Rekeyed => Input::Rekeyed,
        Side::Table | Side::Stream => Input::Other,
    };
    let time = bookmark.state.as_ref().and_then(|state| state.time);
    let mut from = InputPartition { input, is_retry: tenure.lanes[lane].is_retry(), time };
    let Some(task) = tenure.tasks.get_mut(&origin.partition) else { return Ok(()) };
    let mut outcome = match overtaken.or_else(|| tenure.memory.suspects.verdict(&origin).cloned()) {
        Some(rejection) => Err(rejection),
        None => task.process_from(&mut from, message, now, outputs),
    };
    let mut set_aside = task.take_set_aside();
    set_aside.extend(tenure.take_refused_results(outputs)?);
    let count = outputs.len();
    if outcome.is_ok() {
        outcome = tenure.write(outputs)?;
        if outcome.is_err() {
            tenure.tasks.entry(origin.partition).and_modify(|task| task.undo());
        }
    }
    if let Err(rejection) = outcome {
        return write_dead_letter(tenure, lane, Message { origin: Some(origin), ..record.into() }, rejection);
    }
    tenure.lanes[lane].bookmark.state.iter_mut().for_each(|state| state.time = from.time);
    let rekeys = input == Input::Main && tenure.app.stage.stateful().is_some_and(|declared| declared.rekey.is_some());
    match rekeys && count > 0 {
        true => tenure.tally.relayed(),
        false => tenure.tally.passed(record.timestamp, count),
    }
    write_set_aside(tenure, origin.partition, set_aside)
}

pub fn tick_all(tenure: &mut Tenure<'_>, now: i64) -> Result<(), Failure> {
    // A tick that is left out, because the transaction is full, catches up with the next.
    let mut numbers: Vec<_> = tenure.tasks.keys().copied().collect();
    fastrand::shuffle(&mut numbers);
    for number in numbers {
        if tick(tenure, number, now)? && tenure.is_transaction_full(0) {
            break;
        }
    }
    Ok(())
}

/// Lets time pass in one task, and returns whether anything came of it.
pub fn tick(tenure: &mut Tenure<'_>, number: i32, now: i64) -> Result<bool, Failure> {
    let (Some(task), mut outputs) = (tenure.tasks.get_mut(&number), Vec::new()) else { return Ok(false) };
    let (ticked, mut set_aside) = (task.tick(now, &mut outputs), task.take_set_aside());
    if ticked.is_ok() && outputs.is_empty() && set_aside.is_empty() {
        return Ok(false);
    }
    set_aside.extend(tenure.take_refused_results(&mut outputs)?);
    tenure.tally.released(outputs.len());
    // Only a stateless step can be refused here, and it has neither a record nor a result to set aside.
    ticked.and(tenure.write(&mut outputs)?).map_err(|rejection| Failure::Pause(rejection.reason))?;
    write_set_aside(tenure, number, set_aside).map(|()| true)
}

/// Records that a task had held and has now given up on, and results that cannot be written.
fn write_set_aside(tenure: &mut Tenure<'_>, number: i32, records: Vec<(Message, Rejection)>) -> Result<(), Failure> {
    records.into_iter().try_for_each(|(message, rejection)| {
        // The app may have been given another input since it read the record.
        let own = message.origin.as_ref().and_then(|origin| tenure.lane_of(&origin.topic, origin.partition).ok());
        let of_task = || tenure.lanes.iter().position(|lane| lane.partition.number == number && !lane.is_retry());
        write_dead_letter(tenure, own.or_else(of_task).unwrap_or(0), message, rejection)
    })
}

/// A result has no origin. It is given the place where its lane stands, so that a replay finds its way back.
fn write_dead_letter(
    tenure: &mut Tenure<'_>,
    lane: usize,
    Message { record, origin, .. }: Message,
    Rejection { kind, reason }: Rejection,
) -> Result<(), Failure> {
    let (partition, offset) = (&tenure.lanes[lane].partition, (tenure.lanes[lane].done - 1).max(0));
    let origin =
        origin.unwrap_or_else(|| Position { topic: partition.topic.clone(), partition: partition.number, offset });
    let kind = match kind {
        RejectionKind::Late { closes_at } => Kind::Late { closes_at },
        RejectionKind::Result => Kind::Result,
        _ => Kind::Record,
    };
    tenure.write_dead_letter(lane, &DeadLetter { origin, record, reason }, &kind)
}

fn commit(tenure: &mut Tenure<'_>, merge: &Merge, steps: &mut impl Steps) -> Result<(), Failure> {
    tenure.step_over_markers()?;
    tenure.confirm_topics()?;
    for index in 0..tenure.lanes.len() {
        tenure.lanes[index].done = merge.processed(tenure, index);
    }
    steps.commit(tenure)?;
    tenure.journal_rest_if_due()
}
