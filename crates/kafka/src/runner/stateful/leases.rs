//! Which partitions' stores are in use in this process, and so answer queries.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use leat_core::app::SharedView;
use leat_runtime::queries::Queryable;

use crate::failure::Failure;

pub struct StoreLeases {
    held: Mutex<BTreeSet<i32>>,
    queryable: Option<Arc<Queryable>>,
}

/// One worker's right to some stores, until it is dropped.
pub struct Lease<'a> {
    leases: &'a StoreLeases,
    pub numbers: Vec<i32>,
}

impl StoreLeases {
    pub fn new(queryable: Option<Arc<Queryable>>) -> Self {
        Self { held: Mutex::default(), queryable }
    }

    /// A worker that the group has given up on may still be applying its last commit.
    pub fn lease(&self, numbers: Vec<i32>) -> Result<Lease<'_>, Failure> {
        let mut held = self.held();
        if numbers.iter().any(|number| held.contains(number)) {
            return Err(Failure::Superseded("another worker still holds the state".to_owned()));
        }
        held.extend(&numbers);
        Ok(Lease { leases: self, numbers })
    }

    fn held(&self) -> MutexGuard<'_, BTreeSet<i32>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lease<'_> {
    pub fn publish(&self, number: i32, view: SharedView) {
        if let Some(queryable) = &self.leases.queryable {
            queryable.publish(number, view);
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        for number in &self.numbers {
            self.leases.queryable.iter().for_each(|queryable| queryable.withdraw(*number));
            self.leases.held().remove(number);
        }
    }
}
