//! Finds where the records of a topic end up replacing earlier ones: in an upsert, a table or a compacted topic.

use std::collections::BTreeSet;
use std::sync::Arc;

use leat_core::app::Overwrites;
use leat_core::topic;

use super::Group;
use crate::cluster::Cluster;
use crate::failure::Failure;
use crate::group::Bookmark;
use crate::topics::Topic;

/// A topic of which only the latest record of a key counts, for one of its readers or for Kafka.
pub struct Overwriting {
    pub topic: String,
    pub overwrites: Overwrites,
    /// That reader's group, or the compacted topic, for messages.
    pub place: String,
}

/// For the records that an app reads from one of its inputs.
pub fn after_input(cluster: &Arc<Cluster>, group: &Group, input: &Bookmark) -> Result<Vec<Overwriting>, Failure> {
    let mut search = Search::new(cluster);
    search.enter(group, input);
    search.finish()
}

/// For the records that an app writes.
pub fn after_output(cluster: &Arc<Cluster>, output: &str) -> Result<Vec<Overwriting>, Failure> {
    Search { pending: vec![output.to_owned()], ..Search::new(cluster) }.finish()
}

struct Search<'c> {
    cluster: &'c Arc<Cluster>,
    /// The topics that the records reach, and whose readers are yet to be looked at.
    pending: Vec<String>,
    found: Vec<Overwriting>,
}

impl<'c> Search<'c> {
    fn new(cluster: &'c Arc<Cluster>) -> Self {
        Self { cluster, pending: Vec::new(), found: Vec::new() }
    }

    fn enter(&mut self, group: &Group, input: &Bookmark) {
        match &input.overwrites {
            Some(overwrites) => self.add(&input.input, overwrites.clone(), group.name.clone()),
            // An aggregate adds a replay to its latest result, which then rightly replaces the one before.
            None if input.state.as_ref().is_some_and(|state| state.accumulates) => {}
            None => self.pending.extend(group.output().map(str::to_owned)),
        }
    }

    fn add(&mut self, topic: &str, overwrites: Overwrites, place: String) {
        if !self.found.iter().any(|found| found.topic == topic && found.overwrites == overwrites) {
            self.found.push(Overwriting { topic: topic.to_owned(), overwrites, place });
        }
    }

    fn finish(mut self) -> Result<Vec<Overwriting>, Failure> {
        let (topics, mut seen) = (self.cluster.topics()?, BTreeSet::new());
        while let Some(name) = self.pending.pop() {
            if !seen.insert(name.clone()) {
                continue;
            }
            if Topic::find(self.cluster, &name)?.is_some_and(|topic| topic.is_compacted) {
                self.add(&name, Overwrites::default(), format!("the compacted topic {name}"));
            }
            // Each reader has a retry topic, whichever stream it is in. Since names may have dots, not every match is
            // the name of a group.
            let start = topic::retries(&name, "");
            for reader in topics.iter().filter_map(|retries| retries.strip_prefix(&start)) {
                let unknown = |cause| {
                    Failure::Stop(format!(
                        "cannot tell whether a replay would overwrite newer data in {reader}: {cause}. To replay anyway, \
                         give --out-of-order"
                    ))
                };
                let Some(reader) = Group::find(self.cluster, reader).map_err(unknown)? else { continue };
                if let Some(input) = reader.inputs.get(&name).filter(|_| !reader.has_left(&name)) {
                    self.enter(&reader, input);
                }
            }
        }
        Ok(self.found)
    }
}
