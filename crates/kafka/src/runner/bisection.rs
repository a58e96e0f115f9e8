//! Finds the one record that fails a whole transaction or batch, by halving.
//!
//! Records are checked before they are sent, so this is for what cannot be known beforehand: a limit that only the
//! broker knows, or a panic in a sink. Each failure halves how many records the next try may cover, until one fails
//! alone. That one is rejected when it is read again. A search costs about a dozen tenures, and repeats no committed
//! work.

use leat_core::{Position, Rejection};

#[derive(Default)]
pub struct Bisection {
    /// How many of the next records may include the one.
    count: usize,
    found: Option<(Position, Rejection)>,
}

impl Bisection {
    /// The most records that a transaction may cover.
    pub fn limit(&self) -> usize {
        if self.count == 0 { usize::MAX } else { self.count.div_ceil(2) }
    }

    /// A try has failed that covered so many records, ending with `last`.
    pub fn failed(&mut self, count: usize, last: Position, rejection: Rejection) {
        self.count = count;
        if count == 1 {
            self.found = Some((last, rejection));
        }
    }

    pub fn committed(&mut self, count: usize) {
        self.count = self.count.saturating_sub(count);
    }

    pub fn rejection_for(&self, position: &Position) -> Option<&Rejection> {
        self.found.as_ref().filter(|(found, _)| found == position).map(|(_, rejection)| rejection)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_refused_records_are_found_in_few_tries() {
        let mut random = fastrand::Rng::with_seed(3);
        let at = |offset: usize| Position { topic: "t".into(), partition: 0, offset: offset as i64 };
        for _ in 0..200 {
            let total = random.usize(1..2000);
            let bad: std::collections::BTreeSet<_> = (0..3).map(|_| random.usize(..total)).collect();
            let (mut bisection, mut next, mut found, mut tries) = (Bisection::default(), 0, Vec::new(), 0);
            while next < total {
                let batch = next..next + bisection.limit().min(total - next);
                let (dead, sent): (Vec<_>, Vec<_>) =
                    batch.clone().partition(|&n| bisection.rejection_for(&at(n)).is_some());
                if sent.iter().any(|n| bad.contains(n)) {
                    bisection.failed(batch.len(), at(batch.end - 1), Rejection::new("no"));
                    tries += 1;
                } else {
                    bisection.committed(batch.len());
                    found.extend(dead);
                    next = batch.end;
                }
            }
            assert!(found.iter().eq(&bad) && tries <= 3 * 12, "{found:?} for {bad:?} in {tries} tries");
        }
    }
}
