//! What a record leaves behind as it passes fused steps, which have no topic to show it: counts for their metrics,
//! and a note for `leat trace`.

use std::ops::AddAssign;
use std::sync::Arc;

use leat_core::Position;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Longer runs of offsets with no record, as compaction leaves them, are not spelt out.
const LONGEST_GAP: i64 = 64;
/// It keeps a run far below Kafka's limit on a record.
const LONGEST_RUN: usize = 100_000;

/// The records that an app or a step has dealt with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub read: usize,
    pub written: usize,
    pub filtered: usize,
    pub dead: usize,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.written += other.written;
        self.filtered += other.filtered;
        self.dead += other.dead;
    }
}

/// The way of one record through an app's fused steps. The default is that of a record which has met none.
#[derive(Debug, Default)]
pub struct Passage {
    /// Up to the step that has left nothing of it, if one has.
    pub(crate) steps: SmallVec<[Tally; 2]>,
    /// How many of the records that came out of the last step were dropped by the app's functions, or the app.
    pub(crate) dropped_by_app: usize,
}

impl Passage {
    pub fn is_through_steps(&self) -> bool {
        !self.steps.is_empty()
    }

    /// How many records have come to the app itself.
    pub(crate) fn arrived(&self) -> usize {
        self.steps.last().map_or(1, |last| last.written)
    }
}

/// Where a record has ended: in the fused step with this index, in the app if it is one more, or in neither.
pub type End = Option<usize>;

/// The [`End`]s of records, by their offsets.
#[derive(Debug, Default)]
pub struct Ends(Vec<Run>);

#[derive(Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Run {
    pub topic: Arc<str>,
    pub partition: i32,
    pub first: i64,
    /// A character for each offset: `+` if the app has written the record, a digit of base 36 for where it has ended
    /// otherwise, and `.` if no record was there.
    pub ends: String,
}

impl Ends {
    pub(crate) fn note(&mut self, Position { topic, partition, offset }: &Position, end: End) {
        let mark = end.map_or(Some('+'), |index| char::from_digit(index as u32, 36));
        self.run_until(topic, *partition, *offset).push(mark.unwrap_or('.'));
    }

    pub fn append(&mut self, later: Self) {
        for Run { topic, partition, first, ends } in later.0 {
            self.run_until(&topic, partition, first).push_str(&ends);
        }
    }

    pub fn into_runs(self) -> Vec<Run> {
        self.0
    }

    /// The marks of a run in which this offset comes next.
    fn run_until(&mut self, topic: &Arc<str>, partition: i32, offset: i64) -> &mut String {
        let gap = |run: &Run| offset - run.first - run.ends.len() as i64;
        let last = self.0.iter().rposition(|run| run.partition == partition && run.topic == *topic);
        let has_room = |run: &Run| (0..=LONGEST_GAP).contains(&gap(run)) && run.ends.len() < LONGEST_RUN;
        let index = last.filter(|&index| has_room(&self.0[index])).unwrap_or_else(|| {
            self.0.push(Run { topic: topic.clone(), partition, first: offset, ends: String::new() });
            self.0.len() - 1
        });
        let run = &mut self.0[index];
        run.ends.extend(std::iter::repeat_n('.', gap(run) as usize));
        &mut run.ends
    }
}

impl Run {
    /// `None` if it says nothing of that offset.
    pub fn end_of(&self, offset: i64) -> Option<End> {
        match char::from(*self.ends.as_bytes().get(usize::try_from(offset.checked_sub(self.first)?).ok()?)?) {
            '+' => Some(None),
            mark => mark.to_digit(36).map(|index| Some(index as usize)),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn each_offset_reads_back_as_it_was_last_noted_and_no_other_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let (mut all, mut pending, mut expected, mut next) =
                (Ends::default(), Ends::default(), HashMap::new(), [0; 4]);
            for _ in 0..200 {
                let index = random.usize(..4);
                next[index] = (next[index] + random.choice([1, 1, 1, 2, 64, 66, -3]).unwrap()).max(0);
                let at =
                    Position { topic: ["a", "b"][index / 2].into(), partition: index as i32 % 2, offset: next[index] };
                let end = random.bool().then(|| random.usize(..=32));
                pending.note(&at, end);
                expected.insert(at, end);
                if random.u8(..20) == 0 {
                    all.append(std::mem::take(&mut pending));
                }
            }
            all.append(pending);
            let mut found = HashMap::new();
            for run in all.into_runs() {
                let at = |offset| Position { topic: run.topic.clone(), partition: run.partition, offset };
                let near = run.first - 2..run.first + run.ends.len() as i64 + 2;
                found.extend(near.filter_map(|offset| Some((at(offset), run.end_of(offset)?))));
            }
            assert_eq!(found, expected);
        }
    }
}
