//! Calls from the runner's thread to a sink, which lives on tokio.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use leat_core::app::{Batch, Claim, Destination, Overwrites, Partition, Sink, SinkError, Span, StoredOffset, Written};
use leat_core::{Position, Rejection};
use leat_runtime::{Health, panics};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::AbortHandle;

use crate::failure::Failure;
use crate::runner::tenure::Tenure;
use crate::runner::{TICK, Worker};

/// A call that takes longer is waited for with fetching stopped and the group kept up.
const PROMPT: Duration = Duration::from_secs(1);
/// After this long the app is not ready.
const SLOW: Duration = Duration::from_secs(10);
/// How long a call may hold up a rebalance or a stop.
const GRACE: Duration = Duration::from_secs(5);
const PART: &str = "slow sink";

/// The outer error is a panic.
pub type WriteOutcome = Result<Result<Written, SinkError>, Rejection>;

pub struct SinkHandle {
    sink: Arc<Mutex<Box<dyn Sink>>>,
    /// Whether the guarantee lets it store offsets.
    pub may_store: bool,
    /// This and the next are known once it is open.
    pub destination: Option<Destination>,
    pub overwrites_at_open: Option<Overwrites>,
}

impl SinkHandle {
    pub fn new(sink: Box<dyn Sink>, may_store: bool) -> Self {
        Self { sink: Arc::new(Mutex::new(sink)), may_store, destination: None, overwrites_at_open: None }
    }

    pub fn open(&mut self, worker: &Worker) -> Result<(), Failure> {
        let open_context = worker.settings.open_context(self.may_store);
        let opening = self.call(async move |mut sink| {
            sink.open(&open_context).await.map(|()| (sink.destination(), sink.overwrites()))
        });
        (self.destination, self.overwrites_at_open) = opening.wait(worker)??;
        Ok(())
    }

    pub fn database(&self) -> &str {
        self.destination.as_ref().map_or("", |destination| &destination.database)
    }

    pub fn overwrites(&self) -> SinkCall<Option<Overwrites>> {
        match self.sink.try_lock() {
            // This spares each batch a trip to another thread.
            Ok(sink) => SinkCall::answered(sink.overwrites()),
            Err(_) => self.call(async move |sink| sink.overwrites()),
        }
    }

    pub fn stored(&self, partitions: Vec<Partition>) -> SinkCall<Result<Vec<Option<StoredOffset>>, SinkError>> {
        self.call(async move |mut sink| sink.stored(&partitions).await)
    }

    pub fn partitions_assigned(&self, ends: Vec<Position>) -> SinkCall<()> {
        self.call(async move |mut sink| sink.partitions_assigned(ends))
    }

    pub fn claim(&self, claims: Vec<Claim>) -> SinkCall<Result<Option<Vec<StoredOffset>>, SinkError>> {
        self.call(async move |mut sink| sink.claim(&claims).await)
    }

    pub fn write(&self, batch: Batch) -> SinkCall<(Batch, WriteOutcome)> {
        // Only transaction markers have been passed, and this sink has no offsets to move.
        if batch.entries.is_empty() && batch.spans.is_empty() {
            return SinkCall::answered((batch, Ok(Ok(Written::default()))));
        }
        self.call(async move |mut sink| {
            let result = panics::catch_async(sink.write(&batch)).await;
            (batch, result)
        })
    }

    pub fn flush(&self) -> SinkCall<Result<(), SinkError>> {
        self.call(async move |mut sink| sink.flush().await)
    }

    pub fn probe(&self) -> SinkCall<Result<(), SinkError>> {
        self.call(async move |mut sink| sink.probe().await)
    }

    pub fn forget_dead_letters(&self, published: Vec<Span>) -> SinkCall<Result<(), SinkError>> {
        self.call(async move |mut sink| sink.forget_dead_letters(&published).await)
    }

    fn call<T, F>(&self, work: impl FnOnce(OwnedMutexGuard<Box<dyn Sink>>) -> F + Send + 'static) -> SinkCall<T>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send,
    {
        let (sink, (reply, answer)) = (self.sink.clone(), sync_channel(1));
        let task = tokio::spawn(async move { drop(reply.send(work(sink.lock_owned().await).await)) });
        SinkCall { answer, task: Some(task.abort_handle()) }
    }
}

/// A call under way. Dropping it abandons the call.
pub struct SinkCall<T> {
    answer: Receiver<T>,
    task: Option<AbortHandle>,
}

impl<T> SinkCall<T> {
    fn answered(value: T) -> Self {
        let (reply, answer) = sync_channel(1);
        let _ = reply.send(value);
        Self { answer, task: None }
    }

    /// For a call before the app has joined its group.
    pub fn wait(self, worker: &Worker) -> Result<T, Failure> {
        while !worker.stop.is_cancelled() {
            if let Some(answer) = self.answer_within(TICK)? {
                return Ok(answer);
            }
        }
        Err(interrupted())
    }

    /// For a call during a tenure. The member keeps polling meanwhile, so a sink that waits for a lock stays in its
    /// group.
    pub fn wait_in(self, tenure: &mut Tenure<'_>) -> Result<T, Failure> {
        if let Some(answer) = self.answer_within(PROMPT)? {
            return Ok(answer);
        }
        let health: &Health = &tenure.worker.health;
        self.wait_long(tenure).inspect(|_| health.clear(PART)).inspect_err(|_| health.clear(PART))
    }

    fn wait_long(self, tenure: &mut Tenure<'_>) -> Result<T, Failure> {
        let (began, mut interrupted_at) = (Instant::now(), None);
        loop {
            tenure.fetcher.idle(Duration::ZERO)?;
            if let Some(answer) = self.answer_within(TICK)? {
                return Ok(answer);
            } else if tenure.is_interrupted() && interrupted_at.get_or_insert_with(Instant::now).elapsed() > GRACE {
                return Err(interrupted());
            } else if began.elapsed() + PROMPT > SLOW {
                tenure.worker.health.not_ready(PART, "a write has taken over 10 s; it may be waiting for a lock");
            }
        }
    }

    pub fn answer_within(&self, wait: Duration) -> Result<Option<T>, Failure> {
        match self.answer.recv_timeout(wait) {
            Ok(answer) => Ok(Some(answer)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(Failure::Stop("the sink has crashed".to_owned())),
        }
    }
}

impl<T> Drop for SinkCall<T> {
    fn drop(&mut self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}

pub fn interrupted() -> Failure {
    Failure::Superseded("the sink was interrupted".to_owned())
}
