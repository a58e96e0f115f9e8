//! Runs a source with a position where there is no Kafka.
//!
//! No transaction joins its position to the sinks' writes. So it notes each batch in a file before it is sent, and again once
//! it has gone as far as it can. After a crash between the two, only the user can say whether the batch has arrived.

use std::path::Path;
use std::time::Duration;

use leat_core::app::{OpenContext, PositionedSource, SourceBatch, SourceError};
use leat_core::{Record, change};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::position_file::{Changes, FOLDER, PositionFile};
use crate::instance::InDoubt;
use crate::{Backoff, Binding, Health};

const PART: &str = "source";
const IDLE_PAUSE: Duration = Duration::from_millis(50);
const MOST_RECORDS: usize = 1000;

/// A batch. Unlike in a submission, a rejection stops no other record, and a record that meets an outage waits there.
pub struct Delivery {
    pub source: usize,
    pub records: Vec<Record>,
    /// Gets the reason for each wait, and `Ok` once no record is waiting.
    pub progress: mpsc::UnboundedSender<Result<(), String>>,
}

type Carrier = mpsc::UnboundedSender<Delivery>;

pub struct LocalSource {
    app: usize,
    source: Box<dyn PositionedSource>,
    context: OpenContext,
    health: Health,
    file: PositionFile,
}

impl LocalSource {
    /// `name` tells its positions from those of other sources in this folder. `stateful` is the label of an app with state that
    /// its records reach.
    pub fn new(
        (app, source): (usize, Box<dyn PositionedSource>),
        (name, binding): &(String, Binding),
        stateful: Option<&str>,
        context: OpenContext,
        health: Health,
    ) -> Result<Self, String> {
        let mut file =
            PositionFile::open(Path::new(FOLDER).join(format!("{name}.positions")), binding.starts_at_latest)?;
        let path = file.path.display();
        if let Some(stateful) = stateful.filter(|_| !file.start.positions.is_empty()) {
            return Err(format!(
                "without a broker the state of {stateful} has ended with the last run, so going on from there would give \
                 wrong results. Delete {path} to start over, and give --brokers to keep both"
            ));
        }
        tracing::info!(app = context.label, "its position is kept in {path}; delete that file to start over");
        match (file.in_doubt.take(), binding.in_doubt) {
            (None, _) => {}
            (Some((records, _)), InDoubt::Stop) => {
                return Err(format!(
                    "the last run ended with {records} on the way, and without a broker nothing shows what has arrived. Give \
                     this source --in-doubt=repeat, which is safe for an upsert, or --in-doubt=skip if the sink has it all"
                ));
            }
            (Some((records, _)), InDoubt::Repeat) => tracing::warn!(app = context.label, "sending {records} again"),
            (Some((records, positions)), InDoubt::Skip) => {
                tracing::warn!(app = context.label, "taking {records} as sent");
                file.commit(positions)?;
            }
        }
        Ok(Self { app, source, context, health, file })
    }

    pub async fn check(&self) -> Result<(), String> {
        let mut backoff = Backoff::default();
        loop {
            match self.source.check().await {
                Err(SourceError::Retry(reason)) => self.health.not_ready(PART, &reason),
                outcome => return outcome.map_err(|error| error.to_string()),
            }
            tokio::time::sleep(backoff.next_wait()).await;
        }
    }

    pub async fn run(mut self, carrier: Carrier, stop: CancellationToken) -> Result<(), String> {
        let mut backoff = Backoff::default();
        loop {
            match self.read(&carrier, &stop, &mut backoff).await {
                Err(SourceError::Retry(reason)) => self.health.not_ready(PART, &reason),
                outcome => return outcome.map_err(|error| error.to_string()),
            }
            stop.run_until_cancelled(tokio::time::sleep(backoff.next_wait())).await;
        }
    }

    async fn read(
        &mut self,
        carrier: &Carrier,
        stop: &CancellationToken,
        backoff: &mut Backoff,
    ) -> Result<(), SourceError> {
        let opening = self.source.read_from(self.file.start.clone(), &self.context);
        let Some(mut reader) = stop.run_until_cancelled(opening).await.transpose()? else { return Ok(()) };
        loop {
            let mut batch = SourceBatch::new(MOST_RECORDS, usize::MAX);
            if stop.run_until_cancelled(reader.poll(&mut batch)).await.transpose()?.is_none() {
                return Ok(());
            }
            if batch.is_empty() && !self.file.start.is_at_latest {
                tokio::time::sleep(IDLE_PAUSE).await;
            } else {
                let positions: Changes = batch.positions.into_iter().collect();
                if let Some(records) = describe(&batch.records) {
                    self.file.begin(records, positions.clone()).map_err(SourceError::Stop)?;
                    if !self.deliver(carrier, stop, batch.records).await {
                        tracing::warn!(
                            app = self.context.label,
                            "a batch is still on its way, so the next start needs --in-doubt"
                        );
                        return Ok(());
                    }
                }
                self.file.commit(positions).map_err(SourceError::Stop)?;
                reader.acknowledge().await?;
            }
            self.health.clear(PART);
            backoff.reset();
        }
    }

    /// Returns false if the app stops while records wait for an outage to end.
    async fn deliver(&self, carrier: &Carrier, stop: &CancellationToken, records: Vec<Record>) -> bool {
        let (progress, mut reports) = mpsc::unbounded_channel();
        // A failed send drops `progress`, which ends the wait.
        let _ = carrier.send(Delivery { source: self.app, records, progress });
        let mut report = reports.recv().await;
        while let Some(Err(reason)) = report {
            self.health.not_ready(PART, &reason);
            report = stop.run_until_cancelled(reports.recv()).await.flatten();
        }
        report.is_some()
    }
}

/// By this a user can look for them in a sink.
fn describe(records: &[Record]) -> Option<String> {
    let id = |record: &Record| {
        let text = |bytes: &[u8]| leat_core::secret::excerpt(&String::from_utf8_lossy(bytes), 60);
        match (record.headers.get(change::TABLE), record.key.as_deref().or(record.value.as_deref())) {
            (Some(table), key) => format!("{:?} of {}", text(key.unwrap_or_default()), text(table)),
            (None, key) => format!("{:?}", text(key.unwrap_or_default())),
        }
    };
    match records {
        [] => None,
        [only] => Some(format!("the record {}", id(only))),
        [first, .., last] => Some(format!("{} records, from {} to {},", records.len(), id(first), id(last))),
    }
}
