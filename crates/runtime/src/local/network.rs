//! Carries records from app to app until they can go no further.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use leat_core::app::{Batch, Checkpoint, Input, Sink, SinkError, Source, Written};
use leat_core::{Record, Rejection};

use crate::metrics::{Metrics, Tally};
use crate::queries::Queryable;
use crate::{Driver, Health, Instance, Outgoing, Stage, Task};

/// A router can make a loop that no check foresees.
const MAX_HOPS: usize = 256;
const YEAR_MS: i64 = 365 * 24 * 3600 * 1000;

/// A record on its way, with a ticket that says which of the caller's records it stems from.
#[derive(Clone)]
pub struct Parcel {
    pub ticket: usize,
    pub record: Record,
    topic: Option<Arc<str>>,
    hops: usize,
    was_held: bool,
}

impl Parcel {
    pub fn new(ticket: usize, record: Record) -> Self {
        Self { ticket, record, topic: None, hops: 0, was_held: false }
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

/// What happens to a parcel in the app with this index.
pub enum Event<'a> {
    Read,
    Wrote,
    Rejected(&'a Rejection),
    /// A sink could not say whether it took effect.
    Failed(&'a SinkError),
}

type Observer<'a> = &'a mut dyn FnMut(usize, &Parcel, Event<'_>);

pub struct Network {
    nodes: Vec<Node>,
    readers: HashMap<String, Vec<usize>>,
    /// The nodes that have parcels waiting.
    busy: BTreeSet<usize>,
}

struct Node {
    stage: Arc<Stage>,
    task: Task,
    output: Option<Arc<str>>,
    /// `Some(None)` is a sink that is left out.
    sink: Option<Option<Box<dyn Sink>>>,
    inbox: Vec<Parcel>,
    health: Health,
    metrics: Metrics,
    tally: Tally,
}

/// Each with its app's index.
type Sources = Vec<(usize, Box<dyn Source>)>;

impl Network {
    /// Joins the apps. Their sources are the caller's to run.
    pub fn new(instances: Vec<Instance>) -> (Self, Sources) {
        let mut network = Self { nodes: Vec::new(), readers: HashMap::new(), busy: BTreeSet::new() };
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
                network.readers.entry(topic.clone()).or_default().push(index);
            }
            let mut sink = None;
            match driver {
                Driver::Source(source) => sources.push((index, source)),
                Driver::Sink(driver) => sink = Some(Some(driver)),
                Driver::Processor => {}
            }
            network.nodes.push(Node {
                task: stage.task(),
                stage,
                output: binding.output.map(Arc::from),
                sink,
                inbox: Vec::new(),
                health: Health::new(&settings.label),
                metrics: Metrics::new(&settings.label),
                tally: Tally::default(),
            });
        }
        (network, sources)
    }

    /// Records still go through a sink's functions, and then no further.
    pub fn leave_out_sinks(&mut self) {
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

    pub(super) fn apps(&mut self) -> impl Iterator<Item = (&Health, Option<&mut Box<dyn Sink>>)> {
        self.nodes.iter_mut().map(|node| (&node.health, node.sink.as_mut().and_then(Option::as_mut)))
    }

    /// Takes records from a source through its stage. If that rejects one, none goes on.
    pub fn submit(&mut self, source: usize, parcels: Vec<Parcel>, now_ms: i64, observe: Observer<'_>) {
        let node = &mut self.nodes[source];
        let (mut outputs, mut counts) = (Vec::new(), Vec::new());
        for parcel in &parcels {
            match node.process(parcel, now_ms, &mut outputs) {
                Ok(count) => counts.push(count),
                Err(rejection) => return node.reject(source, parcel, &rejection, observe),
            }
        }
        parcels.iter().zip(counts).for_each(|(parcel, count)| node.tally.passed(parcel.record.timestamp, count));
        self.write_all(source, outputs, observe);
    }

    /// Hands a record to the readers of a topic.
    pub fn publish(&mut self, topic: Arc<str>, parcel: Parcel) {
        for &reader in self.readers.get(&*topic).into_iter().flatten() {
            self.nodes[reader].inbox.push(Parcel { topic: Some(topic.clone()), ..parcel.clone() });
            self.busy.insert(reader);
        }
    }

    /// Runs the apps until no record is waiting.
    pub async fn settle(&mut self, now_ms: i64, observe: Observer<'_>) {
        while let Some(index) = self.busy.pop_first() {
            let node = &mut self.nodes[index];
            let parcels = std::mem::take(&mut node.inbox);
            parcels.iter().for_each(|parcel| observe(index, parcel, Event::Read));
            let mut outputs = Vec::new();
            if let Some(sink) = &node.sink {
                for parcels in parcels.chunks(sink.as_ref().map_or(usize::MAX, |sink| sink.batch_limit().max(1))) {
                    node.write_to_sink(index, parcels, now_ms, &mut outputs, observe).await;
                }
            } else {
                for parcel in &parcels {
                    match node.process(parcel, now_ms, &mut outputs) {
                        Ok(count) => node.tally.passed(parcel.record.timestamp, count),
                        Err(rejection) => node.reject(index, parcel, &rejection, observe),
                    }
                    node.report_set_aside(index, parcel, observe);
                }
            }
            self.write_all(index, outputs, observe);
        }
        for node in &mut self.nodes {
            if let Some(Err(reason)) = node.task.store().map(|store| store.commit(&Checkpoint::default())) {
                node.health.trouble(Health::RUNNER, &reason);
            }
            if node.tally.read() > 0 {
                node.task.committed();
                node.metrics.commit(&mut node.tally, leat_core::now_ms());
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
                self.settle(now_ms, observe).await;
            }
        }
    }

    /// Lets time pass in the processors. What they emit carries `ticket`, and waits for [`settle`](Self::settle).
    pub fn tick(&mut self, ticket: usize, now_ms: i64, observe: Observer<'_>) {
        (0..self.nodes.len()).for_each(|index| self.tick_node(index, ticket, now_ms, observe));
    }

    fn tick_node(&mut self, index: usize, ticket: usize, now_ms: i64, observe: Observer<'_>) {
        let (node, parent, mut emitted) = (&mut self.nodes[index], Parcel::new(ticket, Record::default()), Vec::new());
        if let Err(rejection) = node.task.tick(now_ms, &mut emitted) {
            node.reject(index, &parent, &rejection, observe);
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

    fn write_all(&mut self, app: usize, outputs: Vec<Parcel>, observe: Observer<'_>) {
        for parcel in outputs {
            if let Some(topic) = parcel.topic.clone() {
                observe(app, &parcel, Event::Wrote);
                self.publish(topic, parcel);
            }
        }
    }
}

impl Node {
    /// Appends what a parcel becomes, and returns how many that is.
    fn process(&mut self, parcel: &Parcel, now_ms: i64, outputs: &mut Vec<Parcel>) -> Result<usize, Rejection> {
        if parcel.hops > MAX_HOPS {
            return Err(Rejection::new(format!(
                "the record has passed {MAX_HOPS} apps, so it is going round in a loop"
            )));
        }
        let mut emitted = Vec::new();
        let is_other = self.stage.other_input().is_some_and(|other| parcel.topic() == Some(&other.topic));
        let input = if is_other { Input::Other } else { Input::Main };
        self.task.process_from(&mut input.into(), parcel.record.clone().into(), now_ms, &mut emitted)?;
        let count = emitted.len();
        outputs.extend(emitted.into_iter().map(|output| self.address(parcel, output)));
        Ok(count)
    }

    async fn write_to_sink(
        &mut self,
        app: usize,
        parcels: &[Parcel],
        now_ms: i64,
        outputs: &mut Vec<Parcel>,
        observe: Observer<'_>,
    ) {
        let entries = parcels.iter().map(|parcel| self.task.entry(parcel.record.clone().into(), now_ms)).collect();
        let batch = Batch { entries, spans: Vec::new() };
        let written = match self.sink.as_mut().and_then(Option::as_mut) {
            Some(sink) => sink.write(&batch).await,
            None => Ok(Written::default()),
        };
        let (written, failure) = match written {
            Ok(mut written) => {
                let failure = written.unfinished.take().map(|rest| (rest.from, SinkError::Retry(rest.reason)));
                (written, failure)
            }
            Err(error) => (Written::default(), Some((0, error))),
        };
        let done = failure.as_ref().map_or(parcels.len(), |(from, _)| *from);
        for (index, outcome) in self.stage.outcomes(&batch.entries[..done], written).into_iter().enumerate() {
            let parcel = &parcels[index];
            match outcome {
                Ok(replies) => {
                    self.tally.passed(parcel.record.timestamp, batch.entries[index].to_write().len());
                    outputs.extend(replies.into_iter().map(|reply| self.address(parcel, reply)));
                }
                Err(rejection) => self.reject(app, parcel, &rejection, observe),
            }
        }
        // Readiness is left alone: with no queue, only further records can show that the sink is back.
        if let Some((from, error)) = failure {
            parcels[from..].iter().for_each(|parcel| observe(app, parcel, Event::Failed(&error)));
        }
    }

    fn address(&self, parent: &Parcel, output: Outgoing) -> Parcel {
        let topic = output.topic.or_else(|| self.output.clone());
        Parcel { ticket: parent.ticket, record: output.record, topic, hops: parent.hops + 1, was_held: false }
    }

    fn report_set_aside(&mut self, app: usize, trigger: &Parcel, observe: Observer<'_>) {
        for (message, rejection) in self.task.take_set_aside() {
            let parcel = Parcel { was_held: true, ..Parcel::new(trigger.ticket, message.record) };
            self.reject(app, &parcel, &rejection, observe);
        }
    }

    fn reject(&mut self, app: usize, parcel: &Parcel, rejection: &Rejection, observe: Observer<'_>) {
        self.tally.rejected();
        observe(app, parcel, Event::Rejected(rejection));
    }
}
