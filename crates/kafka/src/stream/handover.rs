//! Moves a stream from its old wiring to a new one, so that each record passes the old apps or the new, once.
//!
//! Any new app may carry it out, and all try. It takes two changes of the wiring, each of which fails if another came
//! first. The first marks the old groups as stopping. The second follows once they are then seen to have no members,
//! and gives each new reader its offsets. An old app that joins its group in between takes the mark back, and one that
//! joins later finds its place gone.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use leat_core::app::Destination;
use leat_topology::{StreamApp, StreamApps};

use super::by_hand::ByHand;
use super::edit::{Edit, Ends};
use super::unfinished::{self, UnfinishedWork};
use super::{Blocker, Journal, JournalContents, JournalEntry, Origin, Wiring, adoption, fused_topics, journal};
use crate::failure::Failure;

/// A killed source cannot say that it has stopped. One that is asked to stop has ended after this long, under the
/// chart's `drain-delay` and `drain-timeout`.
const SOURCE_SILENCE: Duration = Duration::from_secs(30);
/// How long apps that are started together by hand may take to join their groups.
const START_TOGETHER: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(100);

/// What the stream is to become.
#[derive(Default)]
pub struct Desired {
    /// The app that asks, unless it is a deployer.
    pub place: Option<StreamApp>,
    /// All the apps, unless that one was started by hand.
    pub stream_apps: Option<StreamApps>,
    pub destination: Option<Destination>,
    pub take_over_from: Option<String>,
}

pub struct Handover {
    pub journal: Arc<Journal>,
    desired: Desired,
    began: Instant,
    /// For each topic that a source may still write: its ends, and since when it has had them.
    silences: HashMap<String, (Vec<i64>, Instant)>,
}

impl Handover {
    pub fn new(journal: Arc<Journal>, desired: Desired) -> Self {
        Self { journal, desired, began: Instant::now(), silences: HashMap::new() }
    }

    /// `None` means that the stream now has the desired wiring.
    pub fn attempt(&mut self) -> Result<Option<Blocker>, Failure> {
        let journal = self.journal.clone();
        loop {
            let contents = self.read()?;
            let edit = match self.edit(&journal.stream, &contents)? {
                Ok(Some(edit)) => edit,
                Ok(None) => return Ok(None),
                Err(blocker) => return Ok(Some(blocker)),
            };
            if self.journal_offsets_of_killed(&edit, &contents)? {
                continue;
            } else if let Some(blocker) = fused_topics::tap(&journal.cluster, &edit)? {
                return Ok(Some(blocker));
            } else if let Some(app) = self.first_running(edit.stopping())? {
                return Ok(Some(Blocker::Running { group: app.group.clone() }));
            }
            for app in edit.stopping() {
                if let Some(blocker) = self.blocker(&edit, &contents, app, false)? {
                    return Ok(Some(blocker));
                }
            }
            let stopping: BTreeSet<_> = edit.stopping().map(|app| app.group.clone()).collect();
            if stopping.is_subset(&contents.wiring.stopping) {
                self.conclude(&edit, &contents)?;
            } else {
                journal.propose(Wiring { stopping, ..contents.wiring.clone() })?;
            }
        }
    }

    /// What a running app of this group has yet to do, or wait for, before it can stop without holding up the edit.
    pub fn before_stopping(&mut self, group: &str) -> Result<Option<Blocker>, Failure> {
        let (journal, contents) = (self.journal.clone(), self.read()?);
        let Ok(Some(edit)) = self.edit(&journal.stream, &contents)? else { return Ok(None) };
        edit.stopping().find(|app| app.group == group).map_or(Ok(None), |app| self.blocker(&edit, &contents, app, true))
    }

    /// Whether the edit waits for this group's old instances to stop, and they have nothing left to do.
    pub fn is_free_to_stop(&mut self, group: &str) -> Result<bool, Failure> {
        let contents = self.read()?;
        let Ok(Some(edit)) = self.edit(&self.journal.stream, &contents)? else { return Ok(false) };
        let is_awaited = self.first_running(edit.stopping().filter(|app| app.group == group))?.is_some();
        Ok(is_awaited && self.before_stopping(group)?.is_none())
    }

    /// Why the edit should not even begin, asked while the old apps may be at work. Under steady load some record is
    /// always on its way, so an app counts as caught up if it takes what is there now within `timeout`.
    /// With none, only the apps that have stopped are looked at.
    pub fn refusal(&self, timeout: Option<Duration>) -> Result<Option<Blocker>, Failure> {
        let (cluster, contents, began) = (&self.journal.cluster, self.read()?, Instant::now());
        let Ok(Some(edit)) = self.edit(&self.journal.stream, &contents)? else { return Ok(None) };
        if let Some(blocker) = fused_topics::tap(cluster, &edit)? {
            return Ok(Some(blocker));
        }
        for app in edit.stopping() {
            let (group, unfinished) = (app.group.clone(), UnfinishedWork::of(cluster, &contents, &app.group)?);
            if !self.is_running(app)? {
                match unfinished.blocker(&edit, app, false)? {
                    Some(blocker) if blocker.needs_operator() => return Ok(Some(blocker)),
                    _ => continue,
                }
            }
            let Some(timeout) = timeout else { continue };
            for topic in unfinished.closing(&edit, app) {
                if let Some(blocker) = unfinished.lasting_blocker(&edit, app, &unfinished.position(&topic)?)? {
                    return Ok(Some(blocker));
                }
            }
            for topic in unfinished.to_catch_up_with(&edit, app) {
                let ends = unfinished.position(&topic)?.ends;
                while unfinished.has_unread(&unfinished.position(&topic)?, &ends)? {
                    if began.elapsed() > timeout {
                        return Ok(Some(Blocker::Backlog { group, behind: topic.clone(), topic }));
                    }
                    std::thread::sleep(PAUSE);
                }
            }
        }
        Ok(None)
    }

    /// The journal, with the groups that ran before there was one.
    pub fn read(&self) -> Result<Arc<JournalContents>, Failure> {
        loop {
            let contents = self.journal.read()?;
            if contents.wiring.readers().next().is_some() {
                return Ok(contents);
            }
            let listed = self.desired.stream_apps.iter().flat_map(|listed| &listed.apps).chain(&self.desired.place);
            let mut wiring = contents.wiring.clone();
            adoption::adopt(&self.journal, &listed.map(|app| &*app.group).collect(), &mut wiring)?;
            if wiring == contents.wiring {
                return Ok(contents);
            }
            self.journal.propose(wiring)?;
        }
    }

    fn edit<'a>(
        &self,
        stream: &'a str,
        contents: &'a JournalContents,
    ) -> Result<Result<Option<Edit<'a>>, Blocker>, Failure> {
        let (Desired { place, stream_apps, destination, take_over_from }, old) = (&self.desired, &contents.wiring);
        let known = place.as_ref().and_then(|place| old.find(place).filter(|known| known.stays_as(place)));
        let edit = match (place, stream_apps) {
            // The rest of the list may be out of date: an app that an edit leaves alone is not started again.
            (Some(place), Some(_))
                if known.is_some_and(|it| it.origin == Origin::Planned && it.place.app == place.app) =>
            {
                return Ok(Ok(None));
            }
            (Some(place), Some(listed)) => {
                let mut apps = listed.apps.clone();
                match apps.iter_mut().find(|app| app.is_same_as(place) && app.inputs == place.inputs) {
                    Some(own) => *own = StreamApp { name: own.name.clone(), ..place.clone() },
                    // A pod of the old release that is started again reads the new release's ConfigMap.
                    None if known.is_some() => return Ok(Ok(None)),
                    None => return Err(journal::replaced(stream, place)),
                }
                Edit::planned(stream, old, &apps)
            }
            (None, Some(listed)) => Edit::planned(stream, old, &listed.apps),
            (Some(_), None) if known.is_some_and(|known| known.origin != Origin::Adopted) => return Ok(Ok(None)),
            (Some(place), None) => {
                let by_hand = ByHand {
                    stream,
                    journal: contents,
                    place,
                    destination: destination.as_ref(),
                    take_over_from: take_over_from.as_deref(),
                    has_waited: self.began.elapsed() > START_TOGETHER,
                    is_running: &|app| self.is_running(app),
                };
                match by_hand.edit()? {
                    Ok(new) => Edit { stream, old, new, is_afresh: take_over_from.as_deref() == Some("") },
                    Err(blocker) => return Ok(Err(blocker)),
                }
            }
            (None, None) => return Ok(Ok(None)),
        };
        Ok(Ok(edit.changes_anything().then_some(edit)))
    }

    fn blocker(
        &mut self,
        edit: &Edit<'_>,
        contents: &JournalContents,
        app: &StreamApp,
        is_running: bool,
    ) -> Result<Option<Blocker>, Failure> {
        let cluster = self.journal.cluster.clone();
        let unfinished = UnfinishedWork::of(&cluster, contents, &app.group)?;
        let closing = unfinished.closing(edit, app).into_iter().filter(|topic| edit.must_drain(topic));
        for topic in closing.chain(edit.mixing(app).map(str::to_owned)) {
            if let Some(writer) = self.first_running(edit.stopping_writers(&topic))? {
                return Ok(Some(Blocker::Running { group: writer.group.clone() }));
            } else if edit.next_reader(&topic).is_none() && contents.sources_of(&topic).next().is_some() {
                let ends = unfinished.position(&topic)?.ends;
                let silence = self.silences.entry(topic.clone()).or_insert((ends.clone(), Instant::now()));
                if silence.0 != ends {
                    *silence = (ends, Instant::now());
                }
                if silence.1.elapsed() < SOURCE_SILENCE {
                    return Ok(Some(Blocker::SourceRunning { topic }));
                }
            }
            for (reader, input) in
                edit.between(&topic).into_iter().flat_map(|it| it.inputs.iter().map(move |t| (it, t)))
            {
                let upstream = UnfinishedWork::of(&cluster, contents, &reader.group)?;
                let position = upstream.position(input)?;
                if !unfinished.is_discarded(app) && upstream.has_unread(&position, &position.ends)? {
                    return Ok(Some(Blocker::Backlog { group: app.group.clone(), topic, behind: input.clone() }));
                }
            }
        }
        unfinished.blocker(edit, app, is_running)
    }

    /// Only Kafka knows how far a killed processor had come, and may forget that while the edit waits for something
    /// else. Returns whether the journal has changed.
    fn journal_offsets_of_killed(&self, edit: &Edit<'_>, contents: &JournalContents) -> Result<bool, Failure> {
        let mut entries = Vec::new();
        for app in edit.stopping() {
            if contents.progress_of(&app.group).any(|(.., it)| it.is_known_only_to_kafka()) && !self.is_running(app)? {
                entries.extend(UnfinishedWork::of(&self.journal.cluster, contents, &app.group)?.progress_at_rest(app)?);
            }
        }
        let has_any = !entries.is_empty();
        self.journal.write(entries).map(|()| has_any)
    }

    /// Makes the second change of the wiring, unless an old app has started again since the journal was read.
    fn conclude(&self, edit: &Edit<'_>, contents: &JournalContents) -> Result<(), Failure> {
        let (journal, mut ends) = (&self.journal, Ends::new());
        for (app, topic) in edit.all_closing() {
            let unfinished = UnfinishedWork::of(&journal.cluster, contents, &app.group)?;
            let position = unfinished.position(topic)?;
            // Records that may pass neither the old apps nor the new have been given up, so the next reader must not
            // take them.
            let is_skipped =
                unfinished.is_discarded(app) && edit.next_reader(topic).is_some() && edit.must_drain(topic);
            let end = if is_skipped { position.end_offsets() } else { position.offsets() };
            ends.insert((app.group.clone(), topic.to_owned()), end);
        }
        let (is_running, now) = (self.first_running(edit.stopping())?.is_some(), journal.read()?);
        let has_stirred = |app: &StreamApp| !now.progress_of(&app.group).eq(contents.progress_of(&app.group));
        if is_running || edit.stopping().any(has_stirred) {
            return Ok(());
        }
        if journal.propose(edit.apply(&ends, |group, topic| unfinished::was_reset(contents, group, topic)))? {
            for (app, topic) in edit.all_closing().filter(|(app, _)| edit.stopping().any(|it| it == *app)) {
                match edit.next_reader(topic) {
                    Some(next_reader) => {
                        tracing::info!("{} goes on in {topic} where {} has stopped", next_reader.group, app.group)
                    }
                    None => tracing::info!("{} no longer reads {topic}", app.group),
                }
            }
            for (app, topic) in edit.opening().filter(|_| self.desired.stream_apps.is_none()) {
                let is_beside = |old: &&StreamApp| old.reads(topic) && edit.successor(old) == Some(old);
                if let Some(other) = edit.old.readers().map(|old| &old.place).find(is_beside) {
                    tracing::info!(
                        "{} reads {topic} beside {}, and takes over nothing from it",
                        app.group,
                        other.group
                    );
                }
            }
            let is_gone = |app: &&StreamApp| app.is_source() && edit.successor(app).is_none();
            let gone = edit.old.apps.iter().map(|app| &app.place).filter(is_gone).filter_map(|app| app.output.as_ref());
            journal.write(
                gone.flat_map(|topic| contents.sources_of(topic).map(|id| JournalEntry::source(topic, id, false))),
            )?;
        }
        Ok(())
    }

    fn first_running<'a>(&self, apps: impl Iterator<Item = &'a StreamApp>) -> Result<Option<&'a StreamApp>, Failure> {
        for app in apps {
            if self.is_running(app)? {
                return Ok(Some(app));
            }
        }
        Ok(None)
    }

    fn is_running(&self, app: &StreamApp) -> Result<bool, Failure> {
        self.journal.cluster.has_reader(&app.group, |topic| app.reads(topic))
    }
}
