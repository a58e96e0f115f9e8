//! A fused step writes no topic. These find those who would miss it, and so miss records.

use std::sync::Arc;

use leat_core::topic;
use leat_topology::fuse;

use super::edit::Edit;
use super::{Blocker, Journal, JournalContents, Start, UnfinishedWork};
use crate::client::cluster::Cluster;
use crate::failure::Failure;

/// The app that a step of this name is fused into, by its stream's journal. That may be closed to this user.
pub fn app_running(cluster: &Arc<Cluster>, step: &str) -> Option<String> {
    let stream = topic::stream_of(step).filter(|stream| topic::validate(&topic::journal(stream)).is_ok())?;
    let contents = Journal::new(cluster.clone(), stream, None).read().ok()?;
    let mut apps = contents.wiring.readers().map(|app| &app.place);
    apps.find(|app| app.steps.iter().any(|name| name == step)).map(|app| app.name.clone())
}

/// Why a topic gets no records, if it is that of a fused step.
pub fn why_silent(cluster: &Arc<Cluster>, name: &str) -> Option<String> {
    let app = app_running(cluster, name)?;
    Some(format!(
        "{name} runs inside {app}, and writes no topic. To have one, deploy its stream with {}",
        fuse::opt_out(name)
    ))
}

/// A running app of another stream that reads a topic which the edit fuses away. No plan can know of it.
pub(super) fn tap(cluster: &Cluster, edit: &Edit<'_>) -> Result<Option<Blocker>, Failure> {
    let steps = edit.new.iter().flat_map(|app| &app.place.steps);
    let vanishing = Vec::from_iter(steps.filter(|step| edit.old.apps.iter().any(|app| app.place.writes(step))));
    let all_topics = if vanishing.is_empty() { Vec::new() } else { cluster.topics()? };
    for name in vanishing {
        let readers = all_topics.iter().filter_map(|retries| topic::reader_of(retries, name));
        for group in readers.filter(|group| edit.old.reading(group, name).is_none()) {
            if cluster.has_reader(group, |read| read == name)? {
                return Ok(Some(Blocker::Tapped { group: group.to_owned(), topic: name.clone() }));
            }
        }
    }
    Ok(None)
}

/// Records that the group which an app takes over from, as Data Flow's, has left in the topic of one of the app's steps.
pub fn left_by_former(
    cluster: &Cluster,
    journal: &JournalContents,
    former: &str,
    steps: &[String],
) -> Result<Option<Blocker>, Failure> {
    // Once the stream's own apps have read a topic, the handover has seen to it.
    for name in steps.iter().filter(|name| journal.wiring.readings.iter().all(|reading| reading.topic != **name)) {
        if cluster.describe(name)?.is_none() {
            continue;
        }
        let unfinished = UnfinishedWork::of(cluster, journal, former)?;
        let position = unfinished.position(name)?;
        if position.starts.iter().any(|start| *start != Start::New)
            && unfinished.has_unread(&position, &position.ends)?
        {
            return Ok(Some(Blocker::LeftByFormer { group: former.to_owned(), topic: name.clone() }));
        }
    }
    Ok(None)
}
