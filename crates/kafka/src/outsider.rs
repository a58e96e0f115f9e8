//! A consumer that names a group, and never joins it.

use std::ops::Deref;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::KafkaError;

use crate::connection::{self, CONSUMING, Connection, FETCHING, Tuning};
use crate::deadline::Closing;
use crate::failure::Failure;

pub struct Outsider<C: ConsumerContext + 'static = Quiet>(Closing<BaseConsumer<C>>);

impl Outsider {
    /// It sees only what is committed.
    pub fn of_group(connection: &Connection, group: &str) -> Result<Self, Failure> {
        let fixed = [CONSUMING, &[("group.id", group), ("group.protocol", "classic")]].concat();
        Self::new(connection, Tuning { defaults: FETCHING, fixed: &fixed }, Quiet)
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

pub struct Quiet;

impl ClientContext for Quiet {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        connection::log(facility, message);
    }

    fn error(&self, _: KafkaError, reason: &str) {
        connection::log("ERROR", reason);
    }
}

impl ConsumerContext for Quiet {}
