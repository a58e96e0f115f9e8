//! Sliding windows. Each record has one that ends with it and, once another record falls there, one that starts just
//! after it. Records are not kept: a new window is built from a neighbour that holds the same ones.

use std::collections::BTreeMap;

use leat_core::Rejection;
use leat_core::app::Context;

use super::groups::Group;
use super::window::MAX_WINDOWS_PER_RECORD;
use super::windowed::{Arrival, Windowed};
use crate::layout::{Key, Space, decode};

/// What becomes of the window with this start.
enum Step<'a> {
    /// It holds the record, and those of this group.
    Add(i64, Option<&'a Group>),
    /// It holds the records of this group, which all came after the record.
    Copy(i64, &'a Group),
}

impl Windowed {
    pub fn add_to_sliding(&self, context: &mut Context<'_>, arrival: &Arrival, size: i64) -> Result<(), Rejection> {
        let Arrival { message, key, time, watermark, .. } = arrival;
        if time + size < *watermark {
            return Err(self.late(context, arrival));
        }
        let limit = 2 * MAX_WINDOWS_PER_RECORD;
        let (state, range) = (&*context.state(), Space::Rows.of(key).between(time - 2 * size, time + 1));
        let found = state.scan(&*range.start..&*range.end, limit + 1);
        if found.len() > limit {
            let reason = format!("the key has over {limit} sliding windows around this time; use hopping ones");
            return Err(Rejection::new(reason));
        }
        let start_of = |place: &[u8]| Key::parse(place).map(|(_, start)| start);
        // Of the windows that end before the record, only the last is needed.
        let ended = found.partition_point(|(place, _)| start_of(place) < Some(time - size));
        let near = found[ended.saturating_sub(1)..].iter();
        let near = near.filter_map(|(place, group)| Some((start_of(place)?, decode(state, group)?))).collect();
        let steps = if *time < size { early_steps(&near, *time) } else { steps(&near, *time, size) };

        let mut is_counted = false;
        for step in steps {
            let (start, contents) = match step {
                Step::Add(start, _) if start + size < *watermark => continue,
                Step::Add(start, group) => {
                    is_counted = true;
                    (start, self.groups.add(group.cloned(), message)?)
                }
                Step::Copy(start, group) => (start, (group.accumulators.clone(), group.timestamp)),
            };
            let slot = arrival.slot(start, start + size);
            if !near.contains_key(&start) {
                self.schedule(context, slot)?;
            }
            self.store(context, arrival, slot, contents)?;
        }
        if !is_counted {
            // It is not rejected, as that would undo the window after it.
            let (reason, stateful) = (self.late(context, arrival), context.stateful());
            stateful.notes.set_aside.push((stateful.original.clone(), reason));
        }
        Ok(())
    }
}

/// `near` has the windows from the last that ends before the record to the one just after it. The order is Kafka
/// Streams'.
fn steps(near: &BTreeMap<i64, Group>, time: i64, size: i64) -> Vec<Step<'_>> {
    let own_start = time - size;
    let mut steps: Vec<_> =
        near.range(own_start..=time).rev().map(|(start, group)| Step::Add(*start, Some(group))).collect();
    let own = near.get(&own_start);
    if own.is_some_and(|own| own.timestamp == time) {
        // An earlier record with the same time has made all that there is to make.
        return steps;
    }
    let before = near.range(..own_start).next_back().map(|(_, group)| group);
    let previous_time = before.or(own).map(|group| group.timestamp);
    if let Some(start) = previous_time.map(|previous| previous + 1)
        && start >= own_start
        && !near.contains_key(&start)
    {
        steps.push(Step::Add(start, None));
    }
    if own.is_none() {
        steps.push(Step::Add(own_start, before.filter(|before| before.timestamp >= own_start)));
    }
    steps.extend(window_after(near, time, near.range(own_start + 1..=time).next_back().map(|(_, group)| group)));
    steps
}

/// No window starts before 1970, so the records of the first `size` milliseconds share the one that starts at 0.
fn early_steps(near: &BTreeMap<i64, Group>, time: i64) -> Vec<Step<'_>> {
    let holding = || near.range(1..time + 1);
    let first = near.get(&0);
    let mut steps: Vec<_> = holding().map(|(start, group)| Step::Add(*start, Some(group))).collect();
    steps.extend(window_after(near, time, holding().next_back().map(|(_, group)| group).or(first)));
    let after_previous = first.map(|first| first.timestamp + 1).filter(|start| *start <= time);
    steps.extend(after_previous.filter(|start| !near.contains_key(start)).map(|start| Step::Add(start, None)));
    steps.push(Step::Add(0, first));
    steps
}

/// The window that starts just after the record, if it is missing and has records. `last` is the last to hold it.
fn window_after<'a>(near: &BTreeMap<i64, Group>, time: i64, last: Option<&'a Group>) -> Option<Step<'a>> {
    last.filter(|last| last.timestamp > time && !near.contains_key(&(time + 1))).map(|last| Step::Copy(time + 1, last))
}
