//! Where programs write, and the check of every round.

mod lines;
mod records;
mod sliding;
mod table;

use std::ops::Range;
use std::time::SystemTime;

pub use table::Table;

use crate::programs::{Job, Stack};
use crate::purchases::Purchases;
use crate::servers::Bench;
use crate::topic::Topic;

pub trait Output {
    fn name(&self) -> &str;

    /// A sink's round ends here, since it may tell its group only later.
    fn last_write(&self) -> Option<SystemTime> {
        None
    }

    /// Panics unless it has got just what these records should give, and then discards that.
    fn check(&mut self, purchases: &Purchases, ids: Range<usize>);
}

pub fn of(bench: &Bench, stack: Stack, job: Job, partitions: i32) -> Box<dyn Output + '_> {
    match (stack, job) {
        (Stack::Bento, Job::Rows) => Box::new(Table::new(bench).comparing_json()),
        (_, Job::Rows) => Box::new(Table::new(bench)),
        (_, Job::HalfOfRows) => Box::new(Table::new(bench).refusing_odd_ids()),
        (_, Job::SlidingSum) => Box::new(sliding::Sums(Topic::new(&bench.kafka, partitions))),
        (Stack::Leat | Stack::Against(_), Job::Log) => Box::new(lines::Lines::new(bench)),
        _ => Box::new(records::Records { topic: Topic::new(&bench.kafka, partitions), stack, job }),
    }
}

/// Which records of a round have had a result.
struct Roll {
    ids: Range<usize>,
    is_present: Vec<bool>,
}

impl Roll {
    fn new(ids: Range<usize>) -> Self {
        Self { is_present: vec![false; ids.len()], ids }
    }

    fn mark(&mut self, id: usize) {
        assert!(self.ids.contains(&id), "record {id} is not of this round");
        assert!(!std::mem::replace(&mut self.is_present[id - self.ids.start], true), "record {id} is doubled");
    }

    fn expect(self, is_due: impl Fn(usize) -> bool) {
        self.ids.zip(self.is_present).for_each(|(id, is_present)| assert!(is_present || !is_due(id), "{id} is lost"));
    }
}
