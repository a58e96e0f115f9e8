//! The updates of one key's sliding windows of 10 s.

use std::collections::HashMap;
use std::ops::Range;

use rdkafka::Message;

use super::Output;
use crate::purchases::{AMOUNTS, Purchases, SLIDING_GAP_MS, sliding_timestamp};
use crate::topic::Topic;

pub struct Sums<'a>(pub Topic<'a>);

impl Output for Sums<'_> {
    fn name(&self) -> &str {
        &self.0.name
    }

    /// Of the windows whose last record is a given one, the window that ends with it has the greatest sum.
    fn check(&mut self, _: &Purchases, ids: Range<usize>) {
        let mut greatest = HashMap::<_, f64>::new();
        self.0.read_round(|record| {
            let sum = str::from_utf8(record.payload().unwrap()).unwrap().parse().unwrap();
            let known = greatest.entry(record.timestamp().to_millis().unwrap()).or_default();
            *known = known.max(sum);
        });
        for id in ids {
            let sum: f64 =
                (id.saturating_sub(10_000 / SLIDING_GAP_MS)..=id).map(|id| (id % AMOUNTS) as f64 + 0.25).sum();
            assert_eq!(greatest.get(&sliding_timestamp(id)), Some(&sum), "the sum at record {id}");
        }
    }
}
