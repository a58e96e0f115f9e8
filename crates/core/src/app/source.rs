use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::OpenContext;
use crate::{Record, Rejection};

/// Brings records into a stream.
#[async_trait]
pub trait Source: Send {
    /// Binds what it listens on, and returns the URL, if it has one. An error stops the app.
    async fn open(&mut self, _context: &OpenContext) -> Result<Option<String>, String> {
        Ok(None)
    }

    /// Submits records until `stop` is cancelled, then finishes what it has begun and returns.
    async fn run(self: Box<Self>, outlet: Outlet, stop: CancellationToken) -> Result<(), String>;

    /// Whether, now that it is open, another process serves its clients too. It is then run only once it is ready.
    fn relieves_another(&self) -> bool {
        false
    }

    /// The largest value that it submits. Topics are created with room for it.
    fn largest_value(&self) -> usize {
        0
    }

    /// How long it waits to learn whether a record is accepted. While Kafka is silent for longer, the runner takes no
    /// more.
    fn delivery_timeout(&self) -> std::time::Duration {
        std::time::Duration::from_secs(8)
    }
}

/// What became of the records of one submission.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum DeliveryOutcome {
    /// Kafka has acknowledged them all or, without a broker, they have gone as far as they can.
    Accepted,
    /// The record at `index` is at fault.
    Rejected { index: usize, rejection: Rejection },
    /// They may or may not have been written.
    Unknown(String),
}

/// Records that are checked together: if the source's own functions or the topic refuse one, none is written.
pub struct Submission {
    pub records: Vec<Record>,
    pub reply: oneshot::Sender<DeliveryOutcome>,
}

/// A source's end of the bounded channel to its runner.
#[derive(Clone)]
pub struct Outlet(mpsc::Sender<Submission>);

impl Outlet {
    const CAPACITY: usize = 1024;

    pub fn channel() -> (Self, mpsc::Receiver<Submission>) {
        let (sender, receiver) = mpsc::channel(Self::CAPACITY);
        (Self(sender), receiver)
    }

    /// The runner gives an id and a timestamp to records that lack them.
    /// Dropping the future does not take the records back.
    pub async fn submit(&self, records: Vec<Record>) -> DeliveryOutcome {
        let (reply, outcome) = oneshot::channel();
        // A failed send drops `reply`, which the next line reports.
        let _ = self.0.send(Submission { records, reply }).await;
        outcome.await.unwrap_or_else(|_| DeliveryOutcome::Unknown("the app is stopping".to_owned()))
    }
}
