//! Calls from the runner's thread to a sink, which lives on tokio.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use leat_core::Position;
use leat_core::app::{Batch, Claim, Destination, Overwrites, Partition, Sink, SinkError, Span, Standing, Written};
use leat_runtime::Health;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::AbortHandle;

use crate::failure::Failure;
use crate::group::Lane;
use crate::runner::tenure::Tenure;
use crate::runner::{App, TICK};

/// A call that takes longer is waited for with fetching stopped and the group kept up.
const PROMPT: Duration = Duration::from_secs(1);
/// After this long the app is not ready.
const SLOW: Duration = Duration::from_secs(10);
/// How long a call may hold up a rebalance or a stop.
const GRACE: Duration = Duration::from_secs(5);
const PART: &str = "slow sink";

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

    pub fn open(&mut self, app: &App) -> Result<(), Failure> {
        let surroundings = app.settings.surroundings(self.may_store);
        let opening = self.call(async move |mut sink| {
            sink.open(&surroundings).await.map(|()| (sink.destination(), sink.overwrites()))
        });
        (self.destination, self.overwrites_at_open) = opening.wait(app)??;
        Ok(())
    }

    pub fn database(&self) -> &str {
        self.destination.as_ref().map_or("", |destination| &destination.database)
    }

    pub fn overwrites(&self) -> Call<Option<Overwrites>> {
        match self.sink.try_lock() {
            // This spares each batch a trip to another thread.
            Ok(sink) => Call::answered(sink.overwrites()),
            Err(_) => self.call(async move |sink| sink.overwrites()),
        }
    }

    pub fn stored(&self, partitions: Vec<Partition>) -> Call<Result<Vec<Option<Standing>>, SinkError>> {
        self.call(async move |mut sink| sink.stored(&partitions).await)
    }

    pub fn partitions_assigned(&self, lanes: &[Lane]) -> Call<()> {
        let end = |Lane { partition, end_at_start, .. }: &Lane| Position {
            topic: partition.topic.clone(),
            partition: partition.number,
            offset: *end_at_start,
        };
        let ends = lanes.iter().map(end).collect();
        self.call(async move |mut sink| sink.partitions_assigned(ends))
    }

    pub fn claim(&self, claims: Vec<Claim>) -> Call<Result<Option<Vec<Standing>>, SinkError>> {
        self.call(async move |mut sink| sink.claim(&claims).await)
    }

    pub fn write(&self, batch: Batch) -> Call<(Batch, Result<Written, SinkError>)> {
        self.call(async move |mut sink| {
            let result = sink.write(&batch).await;
            (batch, result)
        })
    }

    pub fn probe(&self) -> Call<Result<(), SinkError>> {
        self.call(async move |mut sink| sink.probe().await)
    }

    pub fn forget_dead_letters(&self, published: Vec<Span>) -> Call<Result<(), SinkError>> {
        self.call(async move |mut sink| sink.forget_dead_letters(&published).await)
    }

    fn call<T, F>(&self, work: impl FnOnce(OwnedMutexGuard<Box<dyn Sink>>) -> F + Send + 'static) -> Call<T>
    where
        T: Send + 'static,
        F: Future<Output = T> + Send,
    {
        let (sink, (reply, answer)) = (self.sink.clone(), sync_channel(1));
        let task = tokio::spawn(async move { drop(reply.send(work(sink.lock_owned().await).await)) });
        Call { answer, task: Some(task.abort_handle()) }
    }
}

/// A call under way. Dropping it abandons the call.
pub struct Call<T> {
    answer: Receiver<T>,
    task: Option<AbortHandle>,
}

impl<T> Call<T> {
    fn answered(value: T) -> Self {
        let (reply, answer) = sync_channel(1);
        let _ = reply.send(value);
        Self { answer, task: None }
    }

    /// For a call before the app has joined its group.
    pub fn wait(self, app: &App) -> Result<T, Failure> {
        while !app.stop.is_cancelled() {
            if let Some(answer) = self.answer_within(TICK)? {
                return Ok(answer);
            }
        }
        Err(interrupted())
    }

    pub fn wait_in(self, tenure: &mut Tenure<'_>) -> Result<T, Failure> {
        if let Some(answer) = self.answer_within(PROMPT)? {
            return Ok(answer);
        }
        let health: &Health = &tenure.app.health;
        self.wait_long(tenure).inspect(|_| health.fine(PART)).inspect_err(|_| health.fine(PART))
    }

    fn wait_long(self, tenure: &mut Tenure<'_>) -> Result<T, Failure> {
        let (began, mut interrupted_at) = (Instant::now(), None);
        loop {
            tenure.rest(Duration::ZERO)?;
            if let Some(answer) = self.answer_within(TICK)? {
                return Ok(answer);
            } else if tenure.is_interrupted() && interrupted_at.get_or_insert_with(Instant::now).elapsed() > GRACE {
                return Err(interrupted());
            } else if began.elapsed() + PROMPT > SLOW {
                tenure.app.health.trouble(PART, "a write has taken over 10 s; it may be waiting for a lock");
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

impl<T> Drop for Call<T> {
    fn drop(&mut self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}

pub fn interrupted() -> Failure {
    Failure::Superseded("the sink was interrupted".to_owned())
}
