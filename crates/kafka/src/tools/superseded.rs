//! Which dead letters a replay would let overwrite newer data.
//!
//! A replay comes after all that the app has taken since. Where only the latest record of a key counts, as in an
//! upsert or a table, it would set the key back, or bring back what was deleted.

use std::collections::BTreeSet;
use std::sync::Arc;

use leat_core::{DeadLetter, Position, Record, topic};

use super::Group;
use super::history::History;
use super::overwriting::{self, Overwriting};
use crate::cluster::{Cluster, Mark};
use crate::dead_letter::Kind;
use crate::failure::Failure;
use crate::scan::Scan;
use crate::settled::{self, Visit};
use crate::topics::Topic;

#[derive(Default)]
pub struct Superseded {
    group: String,
    paths: Vec<Path>,
}

/// From some letters to one place where their records overwrite.
struct Path {
    /// The input that the letters are from or, for letters that are results, the output that they are for.
    topic: String,
    is_of_results: bool,
    destination: Overwriting,
    history: History,
    trusts_keys: bool,
}

impl Superseded {
    /// Reads each input from its oldest waiting letter to its end, but only if its records overwrite.
    pub fn find(cluster: &Arc<Cluster>, group: &Group) -> Result<Self, Failure> {
        let (mut paths, mut topics) = (Vec::new(), BTreeSet::new());
        for (input, bookmark) in group.present_inputs() {
            let destinations = overwriting::after_input(cluster, group, bookmark)?;
            paths.extend(destinations.into_iter().map(|it| Path::new(input, false, it)));
            topics.insert(&*bookmark.dead_letters);
        }
        if let Some(output) = group.output().filter(|_| group.inputs.values().any(|input| input.state.is_some())) {
            let destinations = overwriting::after_output(cluster, output)?;
            paths.extend(destinations.into_iter().map(|it| Path::new(output, true, it)));
        }
        if paths.is_empty() {
            return Ok(Self::default());
        }
        settled::waiting(cluster, &group.name, topics, |unsettled| {
            let its_own = paths.iter_mut().filter(|path| path.is_of(&unsettled.letter, &unsettled.kind, &group.name));
            its_own.for_each(|path| path.history.add_letter(&unsettled.letter.record));
            Ok::<_, Failure>(Visit::Left)
        })?;
        for Path { topic, destination, history, trusts_keys, .. } in &mut paths {
            let Some(since) = history.since else { continue };
            // The destination comes first, so that all that it has is in the other topic by the time that is read.
            if destination.topic != *topic {
                read_since(cluster, &destination.topic, since, |_, record| history.add_arrival(record))?;
            }
            read_since(cluster, topic, since, |at, record| history.add_record(at.partition, at.offset, record))?;
            *trusts_keys = history.trusts_keys();
        }
        Ok(Self { group: group.name.clone(), paths })
    }

    /// Why a replay of this letter could overwrite newer data, if it could.
    pub fn reason(&self, letter: &DeadLetter, kind: &Kind) -> Option<String> {
        let partition = Some(letter.origin.partition).filter(|_| *kind == Kind::Record);
        let mut its_own = self.paths.iter().filter(|path| path.is_of(letter, kind, &self.group));
        let path = its_own.find(|path| path.history.supersedes(partition, &letter.record, path.trusts_keys))?;
        let place = &path.destination.place;
        Some(match path.trusts_keys {
            true => format!("a later record seems to have its key in {place}"),
            false => format!("there are later records, and it does not tell which key it would have in {place}"),
        })
    }
}

impl Path {
    fn new(topic: &str, is_of_results: bool, destination: Overwriting) -> Self {
        let history = History::new(destination.overwrites.clone(), destination.topic != topic);
        Self { topic: topic.to_owned(), is_of_results, destination, history, trusts_keys: false }
    }

    fn is_of(&self, letter: &DeadLetter, kind: &Kind, group: &str) -> bool {
        match kind {
            Kind::Record => !self.is_of_results && is_from(&letter.origin, &self.topic, group),
            Kind::Result => self.is_of_results,
            // A late record is added to its window, and overwrites nothing.
            Kind::Late { .. } => false,
        }
    }
}

fn read_since(
    cluster: &Arc<Cluster>,
    name: &str,
    since: i64,
    mut visit: impl FnMut(&Position, &Record),
) -> Result<(), Failure> {
    let Some(topic) = Topic::find(cluster, name)? else { return Ok(()) };
    let (numbers, mut scan) = (topic.numbers(), Scan::to_ends(cluster)?);
    let (firsts, ends) =
        (cluster.locate(name, &numbers, Mark::Time(since))?, cluster.locate(name, &numbers, Mark::End)?);
    for ((number, first), end) in numbers.into_iter().zip(firsts).zip(ends) {
        scan.part(cluster, name, number, first..end, |at, record| {
            visit(&at, &record);
            Ok::<_, Failure>(true)
        })?;
    }
    Ok(())
}

/// A letter that has failed again has its position in the retry topic.
fn is_from(origin: &Position, input: &str, group: &str) -> bool {
    *origin.topic == *input || *origin.topic == topic::retries(input, group)
}
