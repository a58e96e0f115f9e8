//! Finds the results for which the broker fails a transaction, where no one record is to blame for them.
//!
//! One record or tick can release thousands of results, so halving the input, as [`Bisection`](super::bisection) does,
//! would blame a record that only happened to close a window. The broker refuses a whole batch, so the next tenure
//! sends each record in a batch of its own, and the one that is refused then is set aside when it is released again.

use std::collections::HashMap;

use leat_core::{Record, Rejection};

use crate::client::writer;

#[derive(Default)]
pub struct RefusedResults {
    /// Whether the next tenure is to send its records singly.
    pub is_searching: bool,
    /// By the digest of the record.
    found: HashMap<usize, Rejection>,
}

impl RefusedResults {
    pub fn note(&mut self, digest: usize, rejection: Rejection) {
        self.found.insert(digest, rejection);
    }

    pub fn rejection_for(&self, record: &Record) -> Option<&Rejection> {
        if self.found.is_empty() { None } else { self.found.get(&writer::digest(record)) }
    }

    /// A transaction with results has committed. One that is replayed from now on gets a new try.
    pub fn committed(&mut self) {
        *self = Self::default();
    }
}
