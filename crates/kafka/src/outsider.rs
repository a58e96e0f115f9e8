//! A consumer that names a group, and never joins it.

use std::ops::Deref;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, ConsumerContext};

use crate::connection::{CONSUMING, Connection, FETCHING, Quiet, Tuning};
use crate::deadline::Closing;
use crate::failure::Failure;

pub struct Outsider<C: ConsumerContext + 'static = Quiet>(Closing<BaseConsumer<C>>);

impl Outsider {
    /// It sees only what is committed.
    pub fn of_group(connection: &Connection, group: &str) -> Result<Self, Failure> {
        let fixed = [CONSUMING, &[("group.id", group), ("group.protocol", "classic")]].concat();
        Self::new(connection, Tuning { defaults: FETCHING, fixed: &fixed }, Quiet(()))
    }
}

impl<C: ConsumerContext> Outsider<C> {
    pub fn new(connection: &Connection, tuning: Tuning<'_>, context: C) -> Result<Self, Failure> {
        Ok(Self(Closing::new(connection.client(tuning, context)?, Duration::ZERO)))
    }
}

impl<C: ConsumerContext> Deref for Outsider<C> {
    type Target = BaseConsumer<C>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
