//! The loop of a source's tenure: poll a batch, write it with its positions, commit, and tell the origin.

use std::collections::BTreeMap;
use std::time::Duration;

use leat_core::app::{SourceBatch, SourceReader};
use leat_core::{DeadLetter, Position, Record, RecordError, Rejection, id, now_ms};
use leat_runtime::fused::Passage;
use leat_runtime::spans::Span;
use leat_runtime::stamp;

use super::call;
use crate::dead_letter::DeadLetterKind;
use crate::failpoint::{self, Point};
use crate::failure::Failure;
use crate::later_records::hash;
use crate::positions::{self, Beginning};
use crate::runner::tenure::Tenure;
use crate::topics::Topic;

/// After an empty batch, so that a reader which never waits does not spin.
const IDLE_PAUSE: Duration = Duration::from_millis(10);

pub struct BatchLoop<'t, 'a> {
    tenure: &'t mut Tenure<'a>,
    uncommitted: Uncommitted,
}

/// The positions that follow the records of the open transaction. Only the last of each key is written.
struct Uncommitted {
    topic: Topic,
    scope: String,
    positions: BTreeMap<String, Option<String>>,
    /// The source had no positions, and has yet to give a batch.
    is_new: bool,
    has_batch: bool,
}

impl<'t, 'a> BatchLoop<'t, 'a> {
    pub fn new(tenure: &'t mut Tenure<'a>, scope: String, is_new: bool) -> Self {
        let topic = tenure.output.topics.inputs[0].topic.clone();
        Self { tenure, uncommitted: Uncommitted { topic, scope, positions: BTreeMap::new(), is_new, has_batch: false } }
    }

    pub fn run(&mut self, mut reader: Box<dyn SourceReader>) -> Result<(), Failure> {
        let (mut is_unacknowledged, mut wait) = (false, Duration::ZERO);
        loop {
            let is_over = self.tenure.is_over();
            let mut is_dry = true;
            if !is_over {
                self.take_replays(wait)?;
                let mut batch = self.empty_batch();
                // A transaction must not stay open while the origin is slow.
                let uncommitted = &mut self.uncommitted;
                if call(self.tenure, reader.poll(&mut batch), |tenure| uncommitted.commit(tenure))?.is_none() {
                    return self.uncommitted.commit(self.tenure);
                }
                (is_dry, wait) = (!batch.is_full(), if batch.is_empty() { IDLE_PAUSE } else { Duration::ZERO });
                is_unacknowledged |= !batch.is_empty();
                self.write(batch)?;
            }
            if is_dry || self.tenure.is_commit_due(false) {
                self.uncommitted.commit(self.tenure)?;
                if std::mem::take(&mut is_unacknowledged)
                    && call(self.tenure, reader.acknowledge(), |_| Ok(()))?.is_none()
                {
                    return Ok(());
                }
            }
            if is_over {
                return Ok(());
            }
        }
    }

    fn empty_batch(&self) -> SourceBatch {
        let retry = &self.tenure.retry;
        let (records, bytes) = (self.tenure.counts.read(), self.tenure.output.writer.pending().0);
        SourceBatch::new(
            retry.bisection.limit().saturating_sub(records),
            retry.transaction_size.limit().saturating_sub(bytes),
        )
    }

    /// They are committed by themselves, so that a search for a refused record has one kind of suspect.
    fn take_replays(&mut self, mut wait: Duration) -> Result<(), Failure> {
        let mut has_replays = false;
        while let Some((index, message)) =
            self.tenure.fetcher.poll(&mut self.tenure.partitions, std::mem::take(&mut wait))?
        {
            let Some(origin) = message.origin else { continue };
            if !std::mem::replace(&mut has_replays, true) {
                self.uncommitted.commit_offsets_as_they_are(self.tenure)?;
            }
            let known = self.tenure.known_rejection(&origin);
            self.tenure.partitions.mark_done(index, origin.offset)?;
            self.process(message.record, known, now_ms())?;
            if self.tenure.is_commit_due(false) || self.tenure.retry.is_over_dead_letter_limit() {
                break;
            }
        }
        if has_replays { self.uncommitted.commit(self.tenure) } else { Ok(()) }
    }

    fn write(&mut self, SourceBatch { records, positions, .. }: SourceBatch) -> Result<(), Failure> {
        // The records of a batch that cannot be made smaller share a position, and so are rejected together. They are
        // known by the id of the first when they are read again.
        if self.tenure.retry.bisection.limit() == 1 && !records.is_empty() {
            let offset = (hash(&records[0].headers.get(id::HEADER)) >> 1) as i64;
            self.tenure.lone_suspect = Some(self.position(offset));
        }
        let known = self.tenure.lone_suspect.as_ref().and_then(|suspect| self.tenure.known_rejection(suspect));
        let now = now_ms();
        for mut record in records {
            stamp(&mut record, now);
            self.process(record, known.clone(), now)?;
        }
        self.uncommitted.positions.extend(positions);
        self.uncommitted.has_batch = true;
        Ok(())
    }

    /// Adds a record's output, or its dead letter, to the open transaction.
    fn process(&mut self, record: Record, known: Option<Rejection>, now: i64) -> Result<(), Failure> {
        let Tenure { worker, tasks, output, retry, counts, .. } = &mut *self.tenure;
        let span = worker.begin_span(&record, None);
        let outcome = match (known, tasks.values_mut().next()) {
            (Some(rejection), _) => Err(rejection.into()),
            (None, Some(task)) => output.collect(&retry.refused_results, now, |collector| {
                Span::around(span.as_ref(), collector, |collector| task.process_polled(record.clone(), now, collector))
            })?,
            (None, None) => return Err(Failure::Stop("the source has no task; this is a fault in Leat".to_owned())),
        };
        match outcome {
            Ok(()) => {
                // Counted first, so that it is among the suspects if the client refuses it at once.
                counts.passed(record.timestamp, output.collected());
                counts.spans.end(span, Ok(output.collected()));
                output.send_collected(&mut retry.retention).map(drop)
            }
            // It has no place in a topic, so to `leat dlq` it is as a result that could not be written.
            Err(RecordError::Rejected(Rejection { reason, .. })) => {
                counts.spans.end(span, Err(&reason));
                let letter = DeadLetter { origin: self.position(0), record, reason };
                self.tenure.write_dead_letter(0, &letter, &DeadLetterKind::Result, &Passage::default())
            }
            // A batch has no position in its middle, so the whole transaction is given up.
            Err(RecordError::Retry(reason)) => Err(Failure::Pause(reason)),
        }
    }

    fn position(&self, offset: i64) -> Position {
        Position { topic: self.uncommitted.topic.name.clone(), partition: 0, offset }
    }
}

impl Uncommitted {
    /// Call it only when every replay that was fetched is done.
    fn commit(&mut self, tenure: &mut Tenure<'_>) -> Result<(), Failure> {
        if !tenure.output.writer.has_records() {
            tenure.fetcher.step_over_markers(&mut tenure.partitions)?;
        }
        tenure.partitions.done_until(0, tenure.partitions[0].offsets.read())?;
        self.commit_offsets_as_they_are(tenure)?;
        tenure.journal_offsets_if_due()
    }

    fn commit_offsets_as_they_are(&mut self, tenure: &mut Tenure<'_>) -> Result<(), Failure> {
        let (topic, writer) = (&self.topic, &mut tenure.output.writer);
        if self.has_batch && std::mem::take(&mut self.is_new) {
            writer.send(&positions::beginning_record(topic, &self.scope, Some(Beginning::Begun)))?;
        }
        for (key, json) in std::mem::take(&mut self.positions) {
            writer.send(&positions::position_record(topic, &self.scope, &key, json.as_deref()))?;
        }
        let has_records = tenure.counts.read() > 0;
        if has_records {
            failpoint::reach(Point::BeforeWrite);
        }
        tenure.commit()?;
        tenure.lone_suspect = None;
        if has_records {
            failpoint::reach(Point::AfterWrite);
        }
        Ok(())
    }
}
