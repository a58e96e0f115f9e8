//! Carries records from app to app until they can go no further.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use leat_core::app::{Batch, Checkpoint, Entry, InputKind, Sink, SinkError, Written};
use leat_core::{Position, Record, RecordError, Rejection};

use crate::fused::Passage;
use crate::instance::InDoubt;
use crate::metrics::{self, Metrics, PendingCounts};
use crate::queries::Queryable;
use crate::spans::{Span, Tracer};
use crate::status::Status;
use crate::{Driver, Health, Instance, Outgoing, Stage, Task, panics};

/// A router can make a loop that no check can find beforehand.
const MAX_HOPS: usize = 256;
const YEAR_MS: i64 = 365 * 24 * 3600 * 1000;

/// A record on its way, with a ticket that says which of the caller's records it stems from.
#[derive(Clone)]
pub struct TracedRecord {
    pub ticket: usize,
    pub record: Record,
    topic: Option<Arc<str>>,
    hops: usize,
    was_held: bool,
    /// The source that has [delivered](LocalRunner::deliver) it.
    source: Option<usize>,
    /// Nobody has said that it may take effect twice: neither a sender, by sending it again, nor `--in-doubt`.
    must_not_repeat: bool,
}

impl TracedRecord {
    pub fn new(ticket: usize, record: Record) -> Self {
        Self { ticket, record, topic: None, hops: 0, was_held: false, source: None, must_not_repeat: false }
    }

    pub(super) fn is_delivered(&self) -> bool {
        self.source.is_some()
    }

    /// Whether an app had kept it in its state. Its ticket is then that of the record or tick that brought it out.
    pub fn was_held(&self) -> bool {
        self.was_held
    }

    /// The topic that it was last written to.
    pub fn topic(&self) -> Option<&str> {
        self.topic.as_deref()
    }
}

/// What happens to a record in the app with this index.
pub enum Event<'a> {
    Read,
    Wrote,
    Rejected(&'a Rejection),
    /// It has met an outage, or a sink could not say whether it took effect.
    Failed(&'a SinkError),
}

type Observer<'a> = &'a mut dyn FnMut(usize, &TracedRecord, Event<'_>);

pub struct LocalRunner {
    nodes: Vec<Node>,
    readers: HashMap<String, Vec<usize>>,
    /// The nodes that have records waiting.
    busy: BTreeSet<usize>,
}

struct Node {
    stage: Arc<Stage>,
    task: Task,
    output: Option<Arc<str>>,
    /// `Some(None)` is a sink that is left out.
    sink: Option<Option<Box<dyn Sink>>>,
    inbox: Vec<TracedRecord>,
    /// Delivered records that have met an outage here, and those that have come after them.
    paused: Vec<TracedRecord>,
    in_doubt: InDoubt,
    health: Health,
    metrics: Metrics,
    counts: PendingCounts,
    tracer: Option<Tracer>,
}

/// What is known of an entry until its sink has finished it.
type Open = (Option<Span>, Passage);

/// Each with its app's index.
type Sources = Vec<(usize, Driver)>;

impl LocalRunner {
    /// Joins the apps. Their sources are the caller's to run.
    pub fn new(instances: Vec<Instance>) -> (Self, Sources) {
        let mut runner = Self { nodes: Vec::new(), readers: HashMap::new(), busy: BTreeSet::new() };
        let mut sources = Vec::new();
        let mut subscriptions = BTreeSet::new();
        for (index, Instance { driver, stage, binding, settings }) in instances.into_iter().enumerate() {
            // As in Kafka, a group gets each record once, however many apps are in it.
            for topic in binding
                .inputs
                .iter()
                .chain(stage.other_input().map(|other| &other.topic))
                .filter(|&topic| subscriptions.insert((topic.clone(), binding.group.clone())))
            {
                runner.readers.entry(topic.clone()).or_default().push(index);
            }
            let mut sink = None;
            match driver {
                Driver::Source(_) | Driver::Positioned(_) => sources.push((index, driver)),
                Driver::Sink(driver) => sink = Some(Some(driver)),
                Driver::Processor => {}
            }
            runner.nodes.push(Node {
                task: stage.task(),
                tracer: Tracer::of(&settings.label, &binding),
                stage,
                output: binding.output.map(Arc::from),
                sink,
                inbox: Vec::new(),
                paused: Vec::new(),
                in_doubt: binding.in_doubt,
                health: Health::new(&settings),
                metrics: Metrics::new(&settings),
                counts: PendingCounts::default(),
            });
        }
        (runner, sources)
    }

    /// For `leat test`. Records still go through a sink's functions, and then no further.
    pub fn enter_trial(&mut self) {
        self.nodes.iter().for_each(|node| node.stage.enter_trial());
        self.nodes.iter_mut().filter_map(|node| node.sink.as_mut()).for_each(|sink| *sink = None);
    }

    /// The committed state of each app that answers queries.
    pub fn queryables(&mut self) -> Vec<Arc<Queryable>> {
        let of_node = |node: &mut Node| {
            let queryable = Queryable::of(&node.stage, None)?;
            queryable.publish(0, node.task.store()?.committed());
            Some(queryable)
        };
        self.nodes.iter_mut().filter_map(of_node).collect()
    }

    /// What each app and each fused step has done so far.
    pub fn status(&self) -> Status {
        metrics::status(&Vec::from_iter(self.nodes.iter().map(|node| node.health.clone())))
    }

    pub(super) fn apps(&mut self) -> impl Iterator<Item = (&Health, Option<&mut Box<dyn Sink>>)> {
        self.nodes.iter_mut().map(|node| (&node.health, node.sink.as_mut().and_then(Option::as_mut)))
    }

    /// Takes records from a source through its stage. If that rejects one, none goes on.
    pub fn submit(&mut self, source: usize, records: Vec<TracedRecord>, now_ms: i64, observe: Observer<'_>) {
        let node = &mut self.nodes[source];
        let (mut outputs, mut counts) = (Vec::new(), Vec::new());
        let of_others = std::mem::take(&mut node.counts.spans);
        for traced in &records {
            match node.process(traced, now_ms, &mut outputs) {
                Ok(count) => counts.push(count),
                Err(error) => {
                    node.counts.spans.fail_all(&error.to_string());
                    node.counts.spans.append(of_others);
                    return node.fail(source, traced, error, &Passage::default(), observe);
                }
            }
        }
        node.counts.spans.append(of_others);
        records.iter().zip(counts).for_each(|(traced, count)| node.counts.passed(traced.record.timestamp, count));
        self.write_all(source, outputs, observe);
    }

    /// Takes the records of a source that has no sender to answer. One that meets an outage waits in that app for
    /// [`resume`](Self::resume), since sending it again from the start would repeat it in the other apps.
    pub(super) fn deliver(&mut self, source: usize, records: Vec<Record>) {
        let must_not_repeat = self.nodes[source].in_doubt != InDoubt::Repeat;
        let traced =
            |record| TracedRecord { source: Some(source), must_not_repeat, ..TracedRecord::new(usize::MAX, record) };
        self.nodes[source].inbox.extend(records.into_iter().map(traced));
        self.busy.insert(source);
    }

    /// An app with state that the records of a source can reach. A router can reach any app.
    pub(super) fn stateful_after(&self, source: usize) -> Option<usize> {
        let (mut reached, mut done) = (vec![source], 0);
        while let Some(Node { output, sink, .. }) = reached.get(done).map(|&index| &self.nodes[index]) {
            let is_written = |topic: &str| output.as_deref().map_or(sink.is_none(), |output| output == topic);
            for reader in self.readers.iter().filter(|(topic, _)| is_written(topic)).flat_map(|(_, readers)| readers) {
                if !reached.contains(reader) {
                    reached.push(*reader);
                }
            }
            done += 1;
        }
        reached.into_iter().find(|&index| self.nodes[index].stage.stateful().is_some())
    }

    pub(super) fn has_paused(&self, source: usize) -> bool {
        self.nodes.iter().flat_map(|node| &node.paused).any(|traced| traced.source == Some(source))
    }

    pub(super) fn resume(&mut self) {
        for (index, node) in self.nodes.iter_mut().enumerate().filter(|(_, node)| !node.paused.is_empty()) {
            node.inbox.splice(..0, node.paused.drain(..));
            self.busy.insert(index);
        }
    }

    /// Hands a record to the readers of a topic.
    pub fn publish(&mut self, topic: Arc<str>, traced: TracedRecord) {
        for &reader in self.readers.get(&*topic).into_iter().flatten() {
            self.nodes[reader].inbox.push(TracedRecord { topic: Some(topic.clone()), ..traced.clone() });
            self.busy.insert(reader);
        }
    }

    /// Runs the apps until no record is waiting.
    pub async fn run_until_idle(&mut self, now_ms: i64, observe: Observer<'_>) {
        while let Some(index) = self.busy.pop_first() {
            let node = &mut self.nodes[index];
            let records = std::mem::take(&mut node.inbox);
            records.iter().for_each(|traced| observe(index, traced, Event::Read));
            let mut outputs = Vec::new();
            if let Some(sink) = &node.sink {
                for records in records.chunks(sink.as_ref().map_or(usize::MAX, |sink| sink.batch_limit().max(1))) {
                    node.write_to_sink(index, records, now_ms, &mut outputs, observe).await;
                }
            } else {
                for traced in &records {
                    if node.waits_its_turn(traced) {
                        continue;
                    }
                    match (node.process(traced, now_ms, &mut outputs), &node.task.take_passage()) {
                        (Ok(count), passage) => node.counts.passed_after(passage, None, traced.record.timestamp, count),
                        (Err(error), passage) => node.fail(index, traced, error, passage, observe),
                    }
                    node.report_set_aside(index, traced, observe);
                }
            }
            self.write_all(index, outputs, observe);
        }
        for node in &mut self.nodes {
            if let Some(Err(error)) = node.task.store().map(|store| store.commit(&Checkpoint::default())) {
                node.health.not_ready(Health::RUNNER, &error.to_string());
            }
            if node.counts.read() > 0 {
                node.task.committed();
                node.metrics.commit(&mut node.counts, leat_core::now_ms());
            }
        }
    }

    /// Ends a finite input with a long silence, so that the apps give up what they hold for `--idle-close` or `--grace`.
    pub async fn run_out(&mut self, ticket: usize, mut now_ms: i64, observe: Observer<'_>) {
        for index in self.stateful_in_order() {
            now_ms += YEAR_MS;
            let mut has_moved = true;
            while has_moved {
                self.tick_node(index, ticket, now_ms, observe);
                let store = self.nodes[index].task.store();
                has_moved = store.is_some_and(|store| store.buffered_bytes() > 0 && store.check().is_ok());
                self.run_until_idle(now_ms, observe).await;
            }
        }
    }

    /// Lets time pass in the processors. What they emit carries `ticket`, and waits for
    /// [`run_until_idle`](Self::run_until_idle).
    pub fn tick(&mut self, ticket: usize, now_ms: i64, observe: Observer<'_>) {
        (0..self.nodes.len()).for_each(|index| self.tick_node(index, ticket, now_ms, observe));
    }

    fn tick_node(&mut self, index: usize, ticket: usize, now_ms: i64, observe: Observer<'_>) {
        let (node, parent, mut emitted) =
            (&mut self.nodes[index], TracedRecord::new(ticket, Record::default()), Vec::new());
        if let Err(error) = node.task.tick(now_ms, &mut emitted) {
            node.fail(index, &parent, error, &Passage::default(), observe);
        }
        node.report_set_aside(index, &parent, observe);
        let outputs = emitted.into_iter().map(|output| node.address(&parent, output)).collect();
        self.write_all(index, outputs, observe);
    }

    /// Each comes after those that feed it, or it would close windows for which they still hold records.
    fn stateful_in_order(&self) -> Vec<usize> {
        let readers_of = |node: &Node| node.output.as_ref().and_then(|topic| self.readers.get(&**topic));
        let mut writers = vec![0_usize; self.nodes.len()];
        self.nodes.iter().filter_map(readers_of).flatten().for_each(|&reader| writers[reader] += 1);
        let mut order: Vec<_> = (0..self.nodes.len()).filter(|&index| writers[index] == 0).collect();
        let mut done = 0;
        while let Some(&index) = order.get(done) {
            for &reader in readers_of(&self.nodes[index]).into_iter().flatten() {
                writers[reader] -= 1;
                order.extend((writers[reader] == 0).then_some(reader));
            }
            done += 1;
        }
        order.retain(|&index| self.nodes[index].stage.stateful().is_some());
        order
    }

    fn write_all(&mut self, app: usize, outputs: Vec<TracedRecord>, observe: Observer<'_>) {
        for traced in outputs {
            if let Some(topic) = traced.topic.clone() {
                observe(app, &traced, Event::Wrote);
                self.publish(topic, traced);
            }
        }
    }
}

impl Node {
    /// If it overtook one that is paused, an earlier change of a row could end up as its last.
    fn waits_its_turn(&mut self, traced: &TracedRecord) -> bool {
        let waits = traced.is_delivered() && !self.paused.is_empty();
        self.paused.extend(waits.then(|| traced.clone()));
        waits
    }

    /// Appends what a record becomes, and returns how many that is.
    fn process(
        &mut self,
        traced: &TracedRecord,
        now_ms: i64,
        outputs: &mut Vec<TracedRecord>,
    ) -> Result<usize, RecordError> {
        if traced.hops > MAX_HOPS {
            return Err(Rejection::new(format!(
                "the record has passed {MAX_HOPS} apps, so it is going round in a loop"
            ))
            .into());
        }
        let mut emitted = Vec::new();
        let other = self.stage.other_input().filter(|other| traced.topic() == Some(&other.topic));
        let input = other.map_or(InputKind::Main, |other| other.kind);
        let (span, record) = (self.begin_span(traced), traced.record.clone());
        let outcome =
            Span::around(span.as_ref(), &mut emitted, |collector| match traced.is_delivered() && traced.hops == 0 {
                true => self.task.process_polled(record, now_ms, collector),
                false => self.task.process_from(&mut input.into(), record.into(), now_ms, collector),
            });
        let count = emitted.len();
        self.end_span(span, &outcome, count);
        outcome?;
        outputs.extend(emitted.into_iter().map(|output| self.address(traced, output)));
        Ok(count)
    }

    fn begin_span(&self, TracedRecord { record, topic, .. }: &TracedRecord) -> Option<Span> {
        let origin = || topic.clone().map(|topic| Position { topic, partition: 0, offset: -1 });
        self.tracer.as_ref().map(|tracer| tracer.begin(record, origin().as_ref()))
    }

    /// A record that has to wait gets a new span with its next try.
    fn end_span(&mut self, span: Option<Span>, outcome: &Result<(), RecordError>, count: usize) {
        match outcome {
            Ok(()) => self.counts.spans.end(span, Ok(count)),
            Err(RecordError::Rejected(rejection)) => self.counts.spans.end(span, Err(&rejection.reason)),
            Err(RecordError::Retry(_)) => {}
        }
    }

    async fn write_to_sink(
        &mut self,
        app: usize,
        records: &[TracedRecord],
        now_ms: i64,
        outputs: &mut Vec<TracedRecord>,
        observe: Observer<'_>,
    ) {
        let (mut batch, mut in_batch, paused_before) = (Batch::default(), Vec::new(), self.paused.len());
        let mut spans = Vec::new();
        for traced in records {
            if self.waits_its_turn(traced) {
                continue;
            }
            let (span, mut record) = (self.begin_span(traced), traced.record.clone());
            span.iter().for_each(|span| span.put_on(&mut record));
            let (prepared, passage) = (self.task.prepare_for_sink(record.into(), now_ms), self.task.take_passage());
            let messages = match prepared {
                Ok(messages) => Ok(messages),
                Err(RecordError::Rejected(rejection)) => Err(rejection),
                Err(retry) => {
                    self.fail(app, traced, retry, &passage, observe);
                    continue;
                }
            };
            batch.entries.push(Entry { origin: None, original: traced.record.clone(), messages });
            in_batch.push(traced);
            spans.push((span, passage));
        }
        // They come after those of the batch, which may yet have to wait too.
        let later = self.paused.split_off(paused_before);
        self.write_batch(app, (batch, in_batch, spans), now_ms, outputs, observe).await;
        self.paused.extend(later);
    }

    /// `in_batch` has the record of each entry, and `spans` its span and its passage.
    async fn write_batch(
        &mut self,
        app: usize,
        (batch, in_batch, mut spans): (Batch, Vec<&TracedRecord>, Vec<Open>),
        now_ms: i64,
        outputs: &mut Vec<TracedRecord>,
        observe: Observer<'_>,
    ) {
        let written = match self.sink.as_mut().and_then(Option::as_mut).filter(|_| !in_batch.is_empty()) {
            Some(sink) => panics::catch_async(sink.write_through(&batch)).await,
            None => Ok(Ok(Written::default())),
        };
        let written = match (written, &in_batch[..]) {
            (Ok(written), _) => written,
            (Err(panic), [only]) => return self.reject(app, only, &panic, &spans[0].1, observe),
            // Only a try of each record alone shows which has caused the panic.
            (Err(_), several) => {
                for traced in several {
                    Box::pin(self.write_to_sink(app, std::slice::from_ref(traced), now_ms, outputs, observe)).await;
                }
                return;
            }
        };
        let (written, failure) = match written {
            Ok(mut written) => {
                let failure = written.unfinished.take().map(|rest| (rest.from, SinkError::Retry(rest.reason)));
                (written, failure)
            }
            Err(error) => (Written::default(), Some((0, error))),
        };
        let done = failure.as_ref().map_or(in_batch.len(), |(from, _)| *from);
        for (index, outcome) in self.stage.outcomes(&batch.entries[..done], written).into_iter().enumerate() {
            let (traced, mut encoded) = (in_batch[index], Vec::new());
            let outcome = outcome.map_err(RecordError::from);
            let outcome = outcome.and_then(|replies| self.stage.encode_replies(&replies, &mut encoded));
            let ((span, passage), count) = (&mut spans[index], batch.entries[index].to_write().len());
            self.end_span(span.take(), &outcome, count);
            match outcome {
                Ok(()) => {
                    self.counts.passed_after(passage, None, traced.record.timestamp, count);
                    outputs.extend(encoded.into_iter().map(|reply| self.address(traced, reply)));
                }
                Err(error) => self.fail(app, traced, error, passage, observe),
            }
        }
        // Readiness is left alone: with no queue, only further records can show that the sink is back.
        if let Some((from, mut error)) = failure {
            let would_repeat = self.sink.iter().flatten().any(|sink| sink.would_repeat());
            if would_repeat && in_batch[from..].iter().any(|traced| traced.must_not_repeat) {
                error = SinkError::Stop(format!(
                    "{error}. The records may have been written, so they are not tried again. The next start names them"
                ));
            }
            in_batch[from..].iter().for_each(|traced| self.pause(app, traced, &error, observe));
        }
    }

    fn address(&self, parent: &TracedRecord, output: Outgoing) -> TracedRecord {
        let topic = output.topic.or_else(|| self.output.clone());
        TracedRecord { record: output.record, topic, hops: parent.hops + 1, was_held: false, ..*parent }
    }

    fn report_set_aside(&mut self, app: usize, trigger: &TracedRecord, observe: Observer<'_>) {
        for (message, rejection) in self.task.take_set_aside() {
            let traced = TracedRecord { was_held: true, ..TracedRecord::new(trigger.ticket, message.record) };
            self.reject(app, &traced, &rejection, &Passage::default(), observe);
        }
    }

    fn fail(
        &mut self,
        app: usize,
        traced: &TracedRecord,
        error: RecordError,
        passage: &Passage,
        observe: Observer<'_>,
    ) {
        match error {
            RecordError::Rejected(rejection) => self.reject(app, traced, &rejection, passage, observe),
            RecordError::Retry(reason) => self.pause(app, traced, &SinkError::Retry(reason), observe),
        }
    }

    /// A record that has a sender does not wait. The sender is told, and can send it again.
    fn pause(&mut self, app: usize, traced: &TracedRecord, error: &SinkError, observe: Observer<'_>) {
        self.paused.extend(traced.is_delivered().then(|| traced.clone()));
        observe(app, traced, Event::Failed(error));
    }

    fn reject(
        &mut self,
        app: usize,
        traced: &TracedRecord,
        rejection: &Rejection,
        passage: &Passage,
        observe: Observer<'_>,
    ) {
        self.counts.rejected_after(passage, None);
        let explained = self.stage.explain(&traced.record, &rejection.reason);
        let explained = explained.map(|reason| Rejection::of_kind(rejection.kind, reason));
        observe(app, traced, Event::Rejected(explained.as_ref().unwrap_or(rejection)));
    }
}
