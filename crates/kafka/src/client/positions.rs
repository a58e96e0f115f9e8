//! A consumer's positions, as far as they can be trusted.
//!
//! Only the position shows that a consumer has passed a transaction marker or an aborted record, since `poll` returns
//! neither. Workaround (librdkafka 2.16): after a new assignment, the client can still report its position from before.
//! If the new assignment went back, that position would skip records. So a position counts only once it is seen to
//! stem from the present assignment.

use rdkafka::Offset;

/// For each partition, whether its position is known to stem from the present assignment.
pub struct Positions(Vec<bool>);

impl Positions {
    /// Call it with each new assignment.
    pub fn new(partitions: usize) -> Self {
        Self(vec![false; partitions])
    }

    pub fn note_record(&mut self, index: usize) {
        self.0[index] = true;
    }

    /// The position that the client reports, if it can be trusted. `read` is where the partition is known to stand.
    pub fn trusted(&mut self, index: usize, reported: Offset, read: i64) -> Option<i64> {
        match reported {
            Offset::Offset(position) if self.0[index] => return Some(position),
            Offset::Offset(position) => self.0[index] = position == read,
            _ => self.0[index] = true,
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_from_before_a_rewind_is_not_trusted() {
        let mut positions = Positions::new(1);
        assert_eq!([9, 9].map(|stale| positions.trusted(0, Offset::Offset(stale), 3)), [None, None]);
        positions.note_record(0);
        assert_eq!(positions.trusted(0, Offset::Offset(5), 4), Some(5));
    }
}
