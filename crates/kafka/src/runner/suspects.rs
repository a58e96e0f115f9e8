//! Finds the one record for which the broker fails a transaction, by halving.
//!
//! Records are checked before they are sent, so this is for what only the broker knows, such as a limit on timestamps.

use leat_core::{Position, Rejection};

#[derive(Default)]
pub struct Suspects {
    /// How many of the next records may include the one.
    count: usize,
    culprit: Option<(Position, Rejection)>,
}

impl Suspects {
    /// The most records that a transaction may cover.
    pub fn limit(&self) -> usize {
        if self.count == 0 { usize::MAX } else { self.count.div_ceil(2) }
    }

    /// A transaction was refused that covered so many records, ending with `last`.
    pub fn refused(&mut self, count: usize, last: Position, rejection: Rejection) {
        self.count = count;
        if count == 1 {
            self.culprit = Some((last, rejection));
        }
    }

    pub fn committed(&mut self, count: usize) {
        self.count = self.count.saturating_sub(count);
    }

    pub fn verdict(&self, position: &Position) -> Option<&Rejection> {
        self.culprit.as_ref().filter(|(culprit, _)| culprit == position).map(|(_, rejection)| rejection)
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
            let (mut suspects, mut next, mut found, mut tries) = (Suspects::default(), 0, Vec::new(), 0);
            while next < total {
                let batch = next..next + suspects.limit().min(total - next);
                let (dead, sent): (Vec<_>, Vec<_>) = batch.clone().partition(|&n| suspects.verdict(&at(n)).is_some());
                if sent.iter().any(|n| bad.contains(n)) {
                    suspects.refused(batch.len(), at(batch.end - 1), Rejection::new("no"));
                    tries += 1;
                } else {
                    suspects.committed(batch.len());
                    found.extend(dead);
                    next = batch.end;
                }
            }
            assert!(found.iter().eq(&bad) && tries <= 3 * 12, "{found:?} for {bad:?} in {tries} tries");
        }
    }
}
