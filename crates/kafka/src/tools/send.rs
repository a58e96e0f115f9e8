//! Loads records into a topic, each once, however often the command is cut off and run again.
//!
//! The topic `<topic>.leat.sent` says how many records of each input have been sent. That count is written in the same
//! transaction as the records. It is a stored format.

use std::sync::Arc;
use std::time::Duration;

use leat_core::{Record, RecordError, now_ms, topic};
use leat_runtime::{Guarantee, Instance, Task, stamp};
use serde::{Deserialize, Serialize};

use crate::client::ProducerRecord;
use crate::client::cluster::Cluster;
use crate::client::connection::Connection;
use crate::client::writer::Writer;
use crate::failure::Failure;
use crate::hanging;
use crate::runner::RetentionGuard;
use crate::scan::Scan;
use crate::stream::fused_topics::why_silent;
use crate::topics::{Topic, Topics, wanted};

const VERSION: u32 = 1;
const LONGEST_TRANSACTION: Duration = Duration::from_millis(500);
const BYTES_PER_TRANSACTION: usize = 4 << 20;

#[derive(Deserialize, Serialize)]
struct Sent {
    leat: u32,
    sent: usize,
}

/// Makes of a record what the options of a source would, and checks that against the topic.
pub struct Preparer {
    cluster: Arc<Cluster>,
    instance: Instance,
    task: Task,
    topics: Topics,
}

pub struct Sender {
    preparer: Preparer,
    writer: Writer,
    retention: RetentionGuard,
    /// The topic and the key of the count. `None` under `at-least-once`.
    count_at: Option<(Arc<str>, String)>,
    /// Of the input's records: those that have been given to the writer, and those that are committed.
    taken: usize,
    pub committed: usize,
}

impl Preparer {
    /// `instance` is a bridge that writes the topic. That is created if it is missing.
    pub fn open(connection: &Connection, instance: Instance) -> Result<Self, Failure> {
        let cluster = super::connect(connection)?;
        if let Some(silence) = instance.binding.output.as_ref().and_then(|name| why_silent(&cluster, name)) {
            return Err(silence.into());
        }
        let topics = Topics::prepare_output(&cluster, &instance.binding)?;
        topics.written().try_for_each(Topic::require_write)?;
        instance.stage.open()?;
        Ok(Self { cluster, task: instance.stage.task(), instance, topics })
    }

    /// Why a record could not be sent, if it could not.
    pub fn check(&mut self, record: Record) -> Result<(), String> {
        self.prepare(record).map(drop).map_err(|error| error.to_string())
    }

    fn prepare(&mut self, mut record: Record) -> Result<Vec<ProducerRecord>, RecordError> {
        let (now, mut outputs) = (now_ms(), Vec::new());
        stamp(&mut record, now);
        self.task.process(record.into(), now, &mut outputs)?;
        // As a released result, it is also checked for its age, which only the broker would find otherwise.
        let address =
            |output| self.topics.address(leat_runtime::Outgoing { is_released: true, ..output }, now).transpose();
        Ok(outputs.into_iter().filter_map(address).collect::<Result<_, _>>()?)
    }

    /// For the input with this digest. It shuts out any other run for the same input and topic.
    pub fn into_sender(self, digest: &str) -> Result<Sender, Failure> {
        let (cluster, mut written) = (&self.cluster, Vec::from_iter(self.topics.written().cloned()));
        let (mut id, mut count_at, mut sent) = (None, None, None);
        if let Some(output) = self.topics.output().filter(|_| self.instance.binding.guarantee == Guarantee::ExactlyOnce)
        {
            let counts = Topic::ensure(cluster, &topic::sent(&output.name), &wanted::settled())?;
            id = Some(format!("{}:{digest}", counts.name));
            // A topic that has been made again has none of the records.
            count_at = Some((counts.name.clone(), format!("{}/{digest}", output.id)));
            written.push(counts);
        }
        let writer = Writer::new(&cluster.connection, id, &Vec::from_iter(written.iter().map(Topic::for_producer)))?;
        if let Some(((_, key), counts)) = count_at.as_ref().zip(written.last()) {
            Scan::to_ends(cluster)?.whole(cluster, counts, |at, record| {
                if record.key.as_deref() == Some(key.as_bytes()) {
                    sent = match serde_json::from_slice(record.value.as_deref().unwrap_or_default()) {
                        Ok(Sent { leat: VERSION, sent }) => Some(sent),
                        _ => return Err(Failure::Stop(format!("{at} has a format that this release does not know"))),
                    };
                }
                Ok(true)
            })?;
        }
        if sent.is_some() {
            hanging::wait_in_command(cluster, self.topics.written())?;
        }
        let (retention, committed) = (RetentionGuard::default(), sent.unwrap_or(0));
        let mut sender = Sender { preparer: self, writer, retention, count_at, taken: committed, committed };
        // A count of 0 tells the next run that this one may have left a transaction. A first run need not wait for any.
        if sent.is_none() && sender.can_resume() {
            sender.commit()?;
        }
        Ok(sender)
    }
}

impl Sender {
    /// Forgets what an earlier run has sent.
    pub fn start_over(&mut self) {
        (self.taken, self.committed) = (0, 0);
    }

    /// Takes the input's next record, after those that are [committed](Self::committed).
    pub fn send(&mut self, record: Record) -> Result<(), Failure> {
        for record in self.preparer.prepare(record).map_err(|error| error.to_string())? {
            if let Some(topic) = self.preparer.topics.output() {
                let (connection, id) = (&self.preparer.cluster.connection, self.writer.transactional_id());
                self.retention.guard(connection, id, (topic, &record.record), now_ms())?;
            }
            self.writer.send(&record)?;
        }
        self.taken += 1;
        let (bytes, age) = self.writer.pending();
        if bytes >= BYTES_PER_TRANSACTION || age >= LONGEST_TRANSACTION { self.commit() } else { Ok(()) }
    }

    pub fn commit(&mut self) -> Result<(), Failure> {
        if let Some((topic, key)) = &self.count_at {
            let value = serde_json::to_vec(&Sent { leat: VERSION, sent: self.taken }).unwrap_or_default();
            let record = Record { key: Some(key.clone().into()), ..Record::of(value) };
            self.writer.send(&ProducerRecord { topic: topic.clone(), partition: None, record })?;
        }
        self.writer.commit(None).map(|()| self.committed = self.taken)
    }

    /// Whether another run would go on after the last commit, and not from the beginning.
    pub fn can_resume(&self) -> bool {
        self.count_at.is_some()
    }
}
