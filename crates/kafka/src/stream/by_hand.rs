//! The edit that an app means when it is started by hand, and so knows only its own place.
//!
//! The hazard is in another group that reads its input. That may be the app that it replaces, whose records it must not
//! take again, or one that it is to run beside, whose records it must not miss.

use std::collections::BTreeSet;

use leat_core::app::Destination;
use leat_core::topic;
use leat_topology::StreamApp;

use super::wiring::{KnownApp, Origin, reached_by, reached_from};
use super::{Activity, Blocker, JournalContents};
use crate::failure::Failure;

pub struct ByHand<'a> {
    pub stream: &'a str,
    pub journal: &'a JournalContents,
    pub place: &'a StreamApp,
    pub destination: Option<&'a Destination>,
    pub take_over_from: Option<&'a str>,
    /// False just after the start, when apps that were started together may not all have joined their groups.
    pub has_waited: bool,
    pub is_running: &'a dyn Fn(&StreamApp) -> Result<bool, Failure>,
}

impl<'a> ByHand<'a> {
    /// The apps that the stream has once this one is in it.
    pub fn edit(&self) -> Result<Result<Vec<KnownApp>, Blocker>, Failure> {
        let (old, is_afresh) = (&self.journal.wiring, self.take_over_from == Some(""));
        let (mut replaced, mut likely) = (Vec::new(), Vec::new());
        for other in old.readers().filter(|app| !app.place.is_same_as(self.place) && !is_afresh) {
            let shared = self.new_inputs().find(|topic| other.place.inputs.contains(topic));
            match shared {
                Some(topic) if self.surely_replaces(&other.place, topic) => replaced.push(&other.place),
                // It may have moved and got a new label at once, or be a second sink. Neither guess is harmless.
                Some(topic) if self.may_have_moved(&other.place, topic) && !(self.is_running)(&other.place)? => {
                    return Ok(Err(match self.has_waited {
                        true => Blocker::Unsure { group: other.place.group.clone(), topic: topic.clone() },
                        false => Blocker::Starting,
                    }));
                }
                Some(topic) if self.may_replace(other, topic) => likely.push((&other.place, topic)),
                _ => {}
            }
        }
        if replaced.is_empty() {
            if let Some(blocker) = self.misnamed() {
                return Ok(Err(blocker));
            }
            let mut stopped = Vec::new();
            for (other, topic) in likely {
                let unsure = Blocker::Unsure { group: other.group.clone(), topic: topic.clone() };
                match (self.is_running)(other)? {
                    true if self.has_unread_output() => return Ok(Err(unsure)),
                    true => {}
                    false if !self.has_waited => return Ok(Err(Blocker::Starting)),
                    false if !stopped.is_empty() => return Ok(Err(unsure)),
                    false => stopped.push(other),
                }
            }
            replaced = stopped;
        }
        let stays = |app: &&KnownApp| match &app.place.output {
            _ if app.place.is_same_as(self.place) => false,
            Some(topic) if app.place.is_source() => self.journal.sources_of(topic).next().is_some(),
            _ => !replaced.contains(&&app.place),
        };
        let own = KnownApp { place: self.place.clone(), origin: Origin::ByHand };
        let apps: Vec<_> = old.apps.iter().filter(stays).cloned().chain([own]).collect();
        // By hand, nothing says that an app is gone. One that this edit leaves with no part to play is taken out with
        // it, so that the handover sees what it has left unread. One that had none before is new, and waits for others.
        let is_gone = |app: &StreamApp| {
            !app.is_same_as(self.place) && self.has_no_part(&apps, app) && !self.has_no_part(&old.apps, app)
        };
        Ok(Ok(apps.iter().filter(|app| app.place.is_source() || !is_gone(&app.place)).cloned().collect()))
    }

    /// Whether no new record comes to an app, and what it makes has lost its reader or now comes to its table through
    /// a later sink.
    fn has_no_part(&self, apps: &[KnownApp], app: &StreamApp) -> bool {
        let is_first = |topic: &&String| {
            let was_output = self.journal.wiring.readings.iter().any(|it| it.output.as_ref() == Some(topic));
            !was_output || self.journal.sources_of(topic).next().is_some()
        };
        let firsts = apps.iter().flat_map(|app| app.place.topics_read()).filter(is_first);
        let fed: BTreeSet<_> = firsts.flat_map(|topic| reached_from(apps, topic)).collect();
        let is_superseded = |last: &StreamApp| {
            let mut later = fed.iter().filter(|group| self.placed_in(group) > self.placed_in(&last.group));
            self.is_abandoned(last) || later.any(|group| self.write_one_table(group, &last.group))
        };
        !fed.contains(&*app.group) && lasts(apps, app).all(is_superseded)
    }

    /// The epoch in which a group got its present place.
    fn placed_in(&self, group: &str) -> u64 {
        let readings = self.journal.wiring.readings.iter().filter(|reading| reading.group == group);
        readings.map(|reading| reading.since).max().filter(|_| group != self.place.group).unwrap_or(u64::MAX)
    }

    /// A mistyped group has no offsets, so the app would read all that the one which was meant has taken.
    fn misnamed(&self) -> Option<Blocker> {
        let wiring = &self.journal.wiring;
        let named = self.take_over_from.filter(|named| topic::stream_of(named) == Some(self.stream))?;
        let is_known = wiring.readings.iter().any(|reading| reading.group == named);
        let mut others = wiring.readers().filter(|app| !is_known && !app.place.is_same_as(self.place));
        others.find_map(|KnownApp { place, .. }| {
            let topic = self.new_inputs().find(|topic| place.inputs.contains(topic))?.clone();
            Some(Blocker::Misnamed { named: named.to_owned(), group: place.group.clone(), topic })
        })
    }

    fn new_inputs(&self) -> impl Iterator<Item = &'a String> {
        let known = self.journal.wiring.find(self.place);
        self.place.inputs.iter().filter(move |topic| known.is_none_or(|known| !known.place.reads(topic)))
    }

    fn surely_replaces(&self, other: &StreamApp, topic: &str) -> bool {
        let is_asked = [Some(&*other.group), Some(self.stream)].contains(&self.take_over_from);
        let was_replaced =
            self.journal.wiring.reading(&self.place.group, topic).is_some_and(|own| own.next_reader.is_some());
        let meets = || !self.ever_reached_by(other).is_disjoint(&self.ever_reached_by(self.place));
        let leads_to_no_sink = lasts(&self.journal.wiring.apps, other).all(|last| last.output.is_some());
        is_asked || self.leads_here(other) || (was_replaced || leads_to_no_sink) && meets()
    }

    /// Whether the output of an app that now has no reader has had one.
    fn is_abandoned(&self, last: &StreamApp) -> bool {
        self.journal.wiring.readings.iter().any(|reading| last.writes(&reading.topic))
    }

    /// Whether what an app takes comes to this one, or to the table that this one writes.
    fn leads_here(&self, app: &StreamApp) -> bool {
        let is_here = |group: &str| group == self.place.group || self.write_one_table(group, &self.place.group);
        is_here(&app.group) || reached_by(&self.journal.wiring.apps, app).into_iter().any(is_here)
    }

    /// An app's own group, those after it in any wiring, and the sinks that have written the same tables as they.
    fn ever_reached_by(&self, app: &StreamApp) -> BTreeSet<String> {
        let wiring = &self.journal.wiring;
        let mut groups = app.output.as_ref().map(|output| wiring.ever_reached_from(output)).unwrap_or_default();
        groups.insert(&app.group);
        let known = wiring.readings.iter().map(|reading| &*reading.group);
        let alike: Vec<_> = known.filter(|known| groups.iter().any(|it| self.write_one_table(it, known))).collect();
        groups.extend(alike);
        // A sink that stores no offsets has no table, and is known by whom it has followed.
        let is_sink = |group: &str| wiring.readings.iter().all(|it| it.group != group || it.output.is_none());
        let follows = wiring.readings.iter().filter_map(|it| Some((&*it.group, it.next_reader.as_deref()?)));
        let follows: Vec<_> = follows.filter(|(former, next_reader)| is_sink(former) && is_sink(next_reader)).collect();
        while let Some((former, next_reader)) = follows.iter().find(|(a, b)| groups.contains(a) != groups.contains(b)) {
            groups.extend([former, next_reader]);
        }
        groups.into_iter().map(str::to_owned).collect()
    }

    /// Whether this is a new sink that may be a former one which has moved: to another database, where its table has the
    /// same name, or from behind the other app.
    fn may_have_moved(&self, other: &StreamApp, topic: &str) -> bool {
        let wiring = &self.journal.wiring;
        let has_same_table_name = |group: &str| {
            self.destinations(group).any(|table| self.destination.is_some_and(|own| own.table == table.table))
        };
        let mut behind = reached_by(&wiring.apps, other).into_iter().filter_map(|group| wiring.reader(group));
        self.place.output.is_none()
            && self.take_over_from.is_none()
            && wiring.reading(&self.place.group, topic).is_none()
            && (has_same_table_name(&other.group)
                || behind.any(|app| has_same_table_name(&app.place.group) || self.is_of_this_kind(app)))
    }

    /// Whether nothing but its label tells a sink from this one. The kind of an adopted app is not known.
    fn is_of_this_kind(&self, other: &KnownApp) -> bool {
        other.place.output.is_none()
            && (other.place.app == self.place.app && self.destination.is_none() || other.origin == Origin::Adopted)
    }

    /// A new processor may be put in before any reader. A new sink can only be one of its own kind under a new label.
    fn may_replace(&self, other: &KnownApp, topic: &str) -> bool {
        let group = &other.place.group;
        let mut progress = self.journal.progress_of(group).filter(|(read, ..)| *read == topic).peekable();
        let has_taken_records = match progress.peek() {
            Some(_) => progress.any(|(.., it)| it.offset > 0 || it.activity == Activity::Moving),
            None => other.origin == Origin::Adopted,
        };
        self.take_over_from.is_none()
            && self.journal.wiring.reading(&self.place.group, topic).is_none()
            && has_taken_records
            && (self.place.output.is_some() || self.is_of_this_kind(other))
    }

    fn write_one_table(&self, group: &str, other: &str) -> bool {
        self.destinations(group).any(|table| self.destinations(other).any(|others| others == table))
    }

    fn destinations<'b>(&'b self, group: &'b str) -> impl Iterator<Item = &'b Destination> {
        let sinks = self.journal.progress_of(group).filter_map(|(.., progress)| progress.sink.as_ref());
        let is_own = group == self.place.group;
        sinks.map(|sink| &sink.destination).filter(move |_| !is_own).chain(self.destination.filter(|_| is_own))
    }

    /// Whether it writes a topic of its own that no app reads yet. The app that comes to read it settles the question:
    /// the other reader, if this one was put in before it, or a new one, if this is a new branch.
    fn has_unread_output(&self) -> bool {
        let is_read = self.journal.wiring.readers().any(|app| app.place.reads(&self.place.group));
        self.place.writes(&self.place.group) && !is_read
    }
}

/// Of an app and those after it, each that no other follows.
fn lasts<'a>(apps: &'a [KnownApp], app: &'a StreamApp) -> impl Iterator<Item = &'a StreamApp> {
    let after = reached_by(apps, app);
    let after = apps.iter().map(|app| &app.place).filter(move |place| after.contains(&*place.group));
    after.chain([app]).filter(|place| reached_by(apps, place).is_empty())
}
