//! Writes an app's [notes](FilterNote) for `leat trace`, from a thread of its own.
//!
//! No promise rests on them. So they are in no transaction and add nothing to a commit, and those that cannot be written
//! are given up.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use leat_core::topic;
use leat_runtime::Binding;
use leat_runtime::fused::Ends;

use crate::client::ProducerRecord;
use crate::client::cluster::Cluster;
use crate::client::writer::Writer;
use crate::failure::Failure;
use crate::filter_note::FilterNote;
use crate::group::OwnedPartitions;
use crate::topics::{Topic, wanted};

const INTERVAL: Duration = Duration::from_secs(1);
/// What an app that is stopping spends on its last notes.
const LAST_CHANCE: Duration = Duration::from_secs(2);

pub struct FilterNotes {
    cluster: Arc<Cluster>,
    binding: Binding,
    pending: Mutex<Pending>,
    output: Mutex<Output>,
}

#[derive(Default)]
struct Pending {
    ends: Ends,
    topic_ids: HashMap<Arc<str>, Arc<str>>,
}

#[derive(Default)]
struct Output {
    /// It is dropped after a failure.
    writer: Option<Writer>,
    has_warned: bool,
}

impl FilterNotes {
    /// `None` for an app with no fused steps.
    pub fn start(cluster: &Arc<Cluster>, binding: &Binding) -> Option<Arc<Self>> {
        binding.place.steps.first()?;
        let (pending, output) = Default::default();
        let notes = Arc::new(Self { cluster: cluster.clone(), binding: binding.clone(), pending, output });
        let weak = Arc::downgrade(&notes);
        std::thread::spawn(move || {
            while weak.upgrade().map(|notes| notes.write_pending()).is_some() {
                std::thread::sleep(INTERVAL);
            }
        });
        Some(notes)
    }

    /// Call it once the records are committed.
    pub fn add(&self, ends: Ends, partitions: &OwnedPartitions) {
        let mut pending = self.pending.lock().unwrap_or_else(PoisonError::into_inner);
        pending.ends.append(ends);
        let topics = partitions.by_topic().map(|of_topic| &of_topic[0].partition);
        pending.topic_ids.extend(topics.map(|partition| (partition.topic.clone(), partition.topic_id.clone())));
    }

    pub async fn finish(self: Arc<Self>) {
        let (written, has_written) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || {
            self.write_pending();
            written.send(())
        });
        let _ = tokio::time::timeout(LAST_CHANCE, has_written).await;
    }

    fn write_pending(&self) {
        // It is locked first, so that notes are written in the order in which they were taken.
        let mut output = self.output.lock().unwrap_or_else(PoisonError::into_inner);
        let Pending { ends, topic_ids } =
            std::mem::take(&mut *self.pending.lock().unwrap_or_else(PoisonError::into_inner));
        let steps = &self.binding.place.steps;
        let note = |run: leat_runtime::fused::Run| Some(FilterNote::new(steps, topic_ids.get(&run.topic)?, run));
        let notes = Vec::from_iter(ends.into_runs().into_iter().filter_map(note));
        if !notes.is_empty()
            && let Err(failure) = self.write(&mut output.writer, &notes)
            && !std::mem::replace(&mut output.has_warned, true)
        {
            tracing::warn!("`leat trace` may not know which step has filtered a record out: {failure}");
        }
    }

    fn write(&self, slot: &mut Option<Writer>, notes: &[FilterNote]) -> Result<(), Failure> {
        let name = topic::filtered(&self.binding.group);
        let open = || {
            let topic = Topic::ensure(&self.cluster, &name, &wanted::filter_notes(&self.binding))?;
            Writer::new(&self.cluster.connection, None, &[topic.for_producer()])
        };
        let (mut writer, topic) = (slot.take().map_or_else(open, Ok)?, Arc::<str>::from(name));
        for note in notes {
            writer.send(&ProducerRecord { topic: topic.clone(), partition: Some(0), record: note.to_record() })?;
        }
        writer.flush().map(|()| *slot = Some(writer))
    }
}
