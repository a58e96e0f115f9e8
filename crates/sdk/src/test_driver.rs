use std::sync::Arc;
use std::time::Duration;

use leat_core::app::{
    AppSpec, Batch, CaughtUp, Change, Checkpoint, DeliveryOutcome, Entry, InputKind, OpenContext, Outlet,
    PositionedSource, Role, Sink, SourceBatch, SourceError, SourceReader, Start, Submission,
};
use leat_core::{Record, RecordError};
use leat_runtime::options::{Environment, flags};
use leat_runtime::{Configured, Driver, Instance, Outgoing, Stage, Task, stamp};
use leat_topology::Report;
use tokio::runtime::Runtime;
use tokio::sync::mpsc::Receiver;
use tokio_util::sync::CancellationToken;

const POLL_TIMEOUT: Duration = Duration::from_secs(30);

/// Runs one app in a test, on the path that records take on Kafka, with no broker and with a clock that the test moves.
///
/// ```ignore
/// let mut driver = TestDriver::new(&SHOUT, &[])?;
/// assert_eq!(driver.pipe(Record::of("hello"))?[0].value, Some("HELLO".into()));
/// ```
pub struct TestDriver {
    stage: Arc<Stage>,
    task: Task,
    changelog: Vec<Change>,
    sink: Option<Box<dyn Sink>>,
    submissions: Option<Receiver<Submission>>,
    positioned: Option<Positioned>,
    now_ms: i64,
    runtime: Runtime,
}

struct Positioned {
    source: Box<dyn PositionedSource>,
    context: OpenContext,
    committed: Start,
    reader: Option<Box<dyn SourceReader>>,
}

impl Positioned {
    /// Commits and acknowledges batches until one has records. After an error the next call starts a new reader.
    async fn poll(&mut self) -> Result<Vec<Record>, SourceError> {
        let mut reader = match self.reader.take() {
            Some(reader) => reader,
            None => self.source.read_from(self.committed.clone(), &self.context).await?,
        };
        loop {
            let mut batch = SourceBatch::default();
            reader.poll(&mut batch).await?;
            if batch.is_empty() {
                tokio::time::sleep(Duration::from_millis(10)).await;
                continue;
            }
            self.committed.advance(batch.positions);
            reader.acknowledge().await?;
            if !batch.records.is_empty() {
                self.reader = Some(reader);
                return Ok(batch.records);
            }
        }
    }
}

impl TestDriver {
    /// Builds the app with options as on a command line, such as `--limit=100`, and opens a source or sink.
    pub fn new(spec: &AppSpec, options: &[&str]) -> Result<Self, String> {
        let wiring: &[_] = match spec.role {
            Role::Source => &["--output=out"],
            Role::Sink => &["--input=in", "--group=test"],
            Role::Processor | Role::ProcessorOrSink => &["--input=in", "--group=test", "--output=out"],
        };
        let (given, mut report) = (flags(wiring.iter().chain(options).map(ToString::to_string))?, Report::default());
        let instance = Configured::new(spec, &given, &Environment::new(), false, "", &mut report).instance;
        let Instance { driver, stage, settings, .. } =
            instance.filter(|_| report.errors.is_empty()).ok_or_else(|| report.to_string().trim_end().to_owned())?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|e| e.to_string())?;
        let (context, mut sink, mut submissions, mut positioned) = (settings.open_context(false), None, None, None);
        match driver {
            Driver::Processor => {}
            Driver::Sink(it) => runtime.block_on(sink.insert(it).open(&context)).map_err(|error| error.to_string())?,
            Driver::Positioned(source) => {
                runtime.block_on(source.check()).map_err(|error| error.to_string())?;
                positioned = Some(Positioned { source, context, committed: Start::default(), reader: None });
            }
            Driver::Source(mut source) => {
                runtime.block_on(source.open(&context))?;
                let (outlet, receiver) = Outlet::channel();
                runtime.spawn(source.run(outlet, CancellationToken::new()));
                submissions = Some(receiver);
            }
        }
        let (task, now_ms) = (restored(&stage, &[])?, leat_core::now_ms());
        Ok(Self { stage, task, changelog: Vec::new(), sink, submissions, positioned, now_ms, runtime })
    }

    /// Gives a processor or sink one record, and returns what it writes to its topic. On Kafka, a rejection would be a
    /// dead letter, and any other error would be retried.
    pub fn pipe(&mut self, mut record: Record) -> Result<Vec<Record>, RecordError> {
        stamp(&mut record, self.now_ms);
        let mut outputs = Vec::new();
        if let Some(sink) = &mut self.sink {
            let messages = Ok(self.task.prepare_for_sink(record.clone().into(), self.now_ms)?);
            let batch = Batch { entries: vec![Entry { origin: None, original: record, messages }], ..Batch::default() };
            let mut written = self.runtime.block_on(sink.write_through(&batch)).map_err(retry)?;
            written.unfinished.take().map_or(Ok(()), |unfinished| Err(retry(unfinished.reason)))?;
            for replies in self.stage.outcomes(&batch.entries, written) {
                self.stage.encode_replies(&replies?, &mut outputs)?;
            }
        } else {
            self.task.process(record.into(), self.now_ms, &mut outputs)?;
            let repartition = self.stage.repartition_topic();
            let is_rekeyed =
                |output: &mut Outgoing| output.topic.is_some() && output.topic.as_deref() == repartition.as_deref();
            for Outgoing { record, .. } in outputs.extract_if(.., is_rekeyed).collect::<Vec<_>>() {
                self.task.process_from(&mut InputKind::Repartition.into(), record.into(), self.now_ms, &mut outputs)?;
            }
        }
        self.commit(outputs)
    }

    /// Waits for the next records of a source, and accepts them.
    pub fn poll(&mut self) -> Result<Vec<Record>, RecordError> {
        let silent = |_| retry(format!("the source has given nothing in {POLL_TIMEOUT:?}"));
        if let Some(positioned) = &mut self.positioned {
            let polled = self.runtime.block_on(async { tokio::time::timeout(POLL_TIMEOUT, positioned.poll()).await });
            let pipe = |record: Record| {
                SourceBatch::unreadable(&record).map_or_else(|| self.pipe(record), |it| Err(it.into()))
            };
            return Ok(polled
                .map_err(silent)?
                .map_err(retry)?
                .into_iter()
                .map(pipe)
                .collect::<Result<Vec<_>, _>>()?
                .concat());
        }
        let submissions = self.submissions.as_mut().ok_or_else(|| retry("only a source can be polled"))?;
        let next = self.runtime.block_on(async { tokio::time::timeout(POLL_TIMEOUT, submissions.recv()).await });
        let next = next.map_err(silent)?;
        let Submission { records, reply } = next.ok_or_else(|| retry("the source has ended"))?;
        let outputs = records.into_iter().map(|record| self.pipe(record)).collect::<Result<Vec<_>, _>>()?;
        let _ = reply.send(DeliveryOutcome::Accepted);
        Ok(outputs.concat())
    }

    /// Moves the clock that a processor sees, and returns what its [tick](crate::Processor::tick) emits.
    pub fn advance(&mut self, time: Duration) -> Result<Vec<Record>, RecordError> {
        self.now_ms = self.now_ms.saturating_add(time.as_millis().try_into().unwrap_or(i64::MAX));
        let mut outputs = Vec::new();
        self.task.tick(self.now_ms, &mut outputs)?;
        self.commit(outputs)
    }

    /// Goes on with a new processor or reader, as after a crash. What was not in a store or a position is gone.
    pub fn restart(&mut self) -> Result<(), String> {
        self.positioned.iter_mut().for_each(|positioned| positioned.reader = None);
        restored(&self.stage, &self.changelog).map(|task| self.task = task)
    }

    fn commit(&mut self, outputs: Vec<Outgoing>) -> Result<Vec<Record>, RecordError> {
        if let Some(store) = self.task.store() {
            self.changelog.extend(store.changes().map_err(retry)?);
            store.commit(&Checkpoint::default()).map_err(retry)?;
        }
        Ok(outputs.into_iter().map(|output| output.record).collect())
    }
}

fn restored(stage: &Arc<Stage>, changelog: &[Change]) -> Result<Task, String> {
    let Some(mut store) = stage.stateful().map(|declared| declared.storage.in_memory()) else {
        return Ok(stage.task());
    };
    let task =
        store.restore(changelog.to_vec(), &Checkpoint::default()).and_then(|()| stage.task_with_store(store, None));
    let mut task = task.map_err(|error| error.to_string())?;
    task.set_caught_up(CaughtUp::ALL);
    Ok(task)
}

fn retry(reason: impl ToString) -> RecordError {
    RecordError::Retry(reason.to_string())
}
