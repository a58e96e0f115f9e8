//! A consumer that names a group, and never joins it.

use std::ops::Deref;

use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::KafkaError;

use crate::connection::{self, CONSUMING, Connection, FETCHING, Tuning};
use crate::failure::Failure;

/// Closing may wait for the group's coordinator, so it is done on another thread.
pub struct Outsider<C: ConsumerContext + 'static = Quiet>(Option<BaseConsumer<C>>);

impl Outsider {
    /// It sees only what is committed.
    pub fn of_group(connection: &Connection, group: &str) -> Result<Self, Failure> {
        let fixed = [CONSUMING, &[("group.id", group), ("group.protocol", "classic")]].concat();
        Self::new(connection, Tuning { defaults: FETCHING, fixed: &fixed }, Quiet)
    }
}

impl<C: ConsumerContext> Outsider<C> {
    pub fn new(connection: &Connection, tuning: Tuning<'_>, context: C) -> Result<Self, Failure> {
        Ok(Self(Some(connection.client(tuning, context)?)))
    }
}

impl<C: ConsumerContext> Deref for Outsider<C> {
    type Target = BaseConsumer<C>;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().expect("the consumer is there until this is dropped")
    }
}

impl<C: ConsumerContext> Drop for Outsider<C> {
    fn drop(&mut self) {
        let consumer = self.0.take();
        std::thread::spawn(move || drop(consumer));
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
