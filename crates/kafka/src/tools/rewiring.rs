//! A stream's handover, as a deployer sees it. The apps carry it out themselves. A deployer only has to stop the old
//! ones when they are ready for that, and to stand in for outside apps, which know nothing of it.

use std::sync::Arc;
use std::time::Duration;

use leat_topology::{StreamApp, StreamApps};

use super::offsets::commit;
use crate::client::connection::Connection;
use crate::failure::Failure;
use crate::stream::{Desired, Handover, Journal, JournalEntry, Origin, UnfinishedWork};

/// Tells a new stream of the topics that were destroyed with an earlier one of its name. A sink's database may still
/// have offsets in those, which would otherwise stop the sink, as they do when a topic is deleted by mistake.
pub fn note_destroyed(connection: &Connection, stream: &str, topic_ids: &[String]) -> Result<(), Failure> {
    let journal = Journal::new(super::connect(connection)?, stream, None);
    journal.ensure()?;
    let known = journal.read()?;
    journal.write(topic_ids.iter().filter(|id| !known.was_destroyed(id)).map(|id| JournalEntry::deleted(id)))
}

pub struct Rewiring(Handover);

impl Rewiring {
    /// The edit that gives a stream these apps.
    pub fn to(connection: &Connection, apps: StreamApps) -> Result<Self, Failure> {
        let journal = Arc::new(Journal::new(super::connect(connection)?, &apps.stream, None));
        journal.ensure()?;
        Ok(Self(Handover::new(journal, Desired { stream_apps: Some(apps), ..Desired::default() })))
    }

    /// Whether the journal has been told of a definition. It has not if the stream last ran under release 0.1.0.
    pub fn is_known(&self) -> Result<bool, Failure> {
        Ok(self.0.read()?.wiring.readers().any(|app| app.origin == Origin::Planned))
    }

    /// Why the edit should not begin. An old app that is at work gets `timeout` to catch up.
    pub fn refusal(&self, timeout: Duration) -> Result<Option<String>, Failure> {
        Ok(self.0.refusal(Some(timeout))?.map(|blocker| blocker.to_string()))
    }

    /// Why the old app with this group should not be stopped yet.
    pub fn before_stopping(&mut self, group: &str) -> Result<Option<String>, Failure> {
        Ok(self.0.before_stopping(group)?.map(|blocker| blocker.to_string()))
    }

    /// Tries to complete the handover, as a new app does, and says what it is waiting for.
    pub fn attempt(&mut self) -> Result<Option<String>, Failure> {
        Ok(self.0.attempt()?.map(|blocker| blocker.to_string()))
    }

    /// Commits the offsets that the handover has given an outside app, unless its group has come as far.
    pub fn commit_inherited(&self, app: &StreamApp) -> Result<(), Failure> {
        let (cluster, contents) = (&self.0.journal.cluster, self.0.read()?);
        let unfinished = UnfinishedWork::of(cluster, &contents, &app.group)?;
        for topic in &app.inputs {
            let inherited = unfinished.position(topic)?.uncommitted;
            if !inherited.is_empty() {
                commit(
                    &cluster.connection,
                    &app.group,
                    inherited.iter().map(|(n, offset)| (&**topic, *n, *offset, None)),
                )?;
            }
        }
        Ok(())
    }

    /// The apps of every definition that the stream has had, each with all the topics that it has read. Of an app's
    /// group and output, only those that have its name are known.
    pub fn ever_planned(&self) -> Result<Vec<StreamApp>, Failure> {
        let wiring = &self.0.journal.read()?.wiring;
        let app = |name: &String| {
            let own = || wiring.readings.iter().filter(|reading| reading.group == *name);
            let inputs: Vec<_> = own().map(|reading| reading.topic.clone()).collect();
            let is_read = wiring.readings.iter().any(|reading| reading.topic == *name);
            let is_written = own().any(|it| it.output.as_ref() == Some(name)) || inputs.is_empty() && is_read;
            let (group, output) = (own().next().map(|it| it.group.clone()), is_written.then(|| name.clone()));
            StreamApp { name: name.clone(), group: group.unwrap_or_default(), inputs, output, ..StreamApp::default() }
        };
        Ok(wiring.ever_planned.iter().map(app).collect())
    }

    /// For people: which records are in the databases that the stream's sinks have left since then.
    pub fn moves_since(&self, ms: i64) -> Result<Vec<String>, Failure> {
        let (contents, mut lines) = (self.0.read()?, Vec::new());
        for StreamApp { name, group, .. } in contents.wiring.readers().map(|app| &app.place) {
            for (topic, number, progress) in contents.progress_of(group) {
                let moves = progress.sink.iter().flat_map(|sink| sink.moves_since(ms, topic, number));
                lines.extend(moves.map(|line| format!("{name}: {line}")));
            }
        }
        Ok(lines)
    }
}
