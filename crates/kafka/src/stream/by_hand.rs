//! The edit that an app means when it is started by hand, and so knows only its own place.
//!
//! The hazard is in another group that reads its input. That may be the app that it replaces, whose records it must not
//! take again, or one that it is to run beside, whose records it must not miss.

use leat_core::app::Destination;
use leat_topology::StreamApp;

use super::wiring::{KnownApp, Origin, reached_from};
use super::{Activity, Contents, Obstacle};
use crate::failure::Failure;

pub struct ByHand<'a> {
    pub stream: &'a str,
    pub journal: &'a Contents,
    pub place: &'a StreamApp,
    pub destination: Option<&'a Destination>,
    pub take_over_from: Option<&'a str>,
    /// False just after the start, when apps that were started together may not all have joined their groups.
    pub has_waited: bool,
    pub is_running: &'a dyn Fn(&StreamApp) -> Result<bool, Failure>,
}

impl<'a> ByHand<'a> {
    /// The apps that the stream has once this one is in it.
    pub fn edit(&self) -> Result<Result<Vec<KnownApp>, Obstacle>, Failure> {
        let (old, is_afresh) = (&self.journal.wiring, self.take_over_from == Some(""));
        let (mut replaced, mut likely) = (Vec::new(), Vec::new());
        for other in old.readers().filter(|app| !app.place.is_same_as(self.place) && !is_afresh) {
            let shared = self.new_inputs().find(|topic| other.place.inputs.contains(topic));
            match shared {
                Some(topic) if self.surely_replaces(&other.place, topic) => replaced.push(&other.place),
                Some(topic) if self.may_replace(other, topic) => likely.push((&other.place, topic)),
                // Two apps in a row were relabelled, and its backlog must not be forgotten.
                None if self.is_new() && self.writes_like(&other.place) && self.has_lost_its_writer(&other.place) => {
                    replaced.push(&other.place);
                }
                _ => {}
            }
        }
        if replaced.is_empty() {
            let mut stopped = Vec::new();
            for (other, topic) in likely {
                let unsure = Obstacle::Unsure { group: other.group.clone(), topic: topic.clone() };
                match (self.is_running)(other)? {
                    true if self.has_unread_output() => return Ok(Err(unsure)),
                    true => {}
                    false if !self.has_waited => return Ok(Err(Obstacle::Starting)),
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
        Ok(Ok(old.apps.iter().filter(stays).cloned().chain([own]).collect()))
    }

    fn is_new(&self) -> bool {
        self.journal.wiring.find(self.place).is_none()
    }

    fn new_inputs(&self) -> impl Iterator<Item = &'a String> {
        let known = self.journal.wiring.find(self.place);
        self.place.inputs.iter().filter(move |topic| known.is_none_or(|known| !known.place.reads(topic)))
    }

    fn surely_replaces(&self, other: &StreamApp, topic: &str) -> bool {
        let wiring = &self.journal.wiring;
        let is_asked = [Some(&*other.group), Some(self.stream)].contains(&self.take_over_from);
        let is_taken_out =
            other.output.as_ref().is_some_and(|output| reached_from(&wiring.apps, output).contains(&*self.place.group));
        let reach = |app: &'a StreamApp| {
            let mut groups = app.output.as_ref().map(|output| wiring.ever_reached_from(output)).unwrap_or_default();
            groups.insert(&app.group);
            groups
        };
        let meets = || wiring.find(other).is_some_and(|other| !reach(&other.place).is_disjoint(&reach(self.place)));
        let is_put_back = wiring.reading(&self.place.group, topic).is_some_and(|own| own.heir.is_some()) && meets();
        is_asked || is_taken_out || is_put_back || self.writes_like(other)
    }

    /// A new processor may be put in before any reader. A new sink can only be one of its own kind under a new label.
    fn may_replace(&self, other: &KnownApp, topic: &str) -> bool {
        let group = &other.place.group;
        let mut progress = self.journal.progress_of(group).filter(|(read, ..)| *read == topic).peekable();
        let has_taken_records = match progress.peek() {
            Some(_) => progress.any(|(.., it)| it.offset > 0 || it.activity == Activity::Moving),
            None => other.origin == Origin::Adopted,
        };
        let is_same_kind = other.place.app == self.place.app && self.destination.is_none()
            || other.origin == Origin::Adopted && other.place.output.is_none();
        self.take_over_from.is_none()
            && self.journal.wiring.reading(&self.place.group, topic).is_none()
            && has_taken_records
            && (self.place.output.is_some() || is_same_kind)
    }

    fn writes_like(&self, other: &StreamApp) -> bool {
        let mut sinks = self.journal.progress_of(&other.group).filter_map(|(.., progress)| progress.sink.as_ref());
        sinks.any(|sink| Some(&sink.destination) == self.destination)
    }

    fn has_lost_its_writer(&self, other: &StreamApp) -> bool {
        let wiring = &self.journal.wiring;
        other.inputs.iter().all(|topic| {
            let had_one = wiring.readings.iter().any(|reading| reading.output.as_ref() == Some(topic));
            had_one && !wiring.apps.iter().any(|app| app.place.writes(topic))
        })
    }

    /// Whether it writes a topic of its own that no app reads yet. The app that comes to read it settles the question:
    /// the other reader, if this one was put in before it, or a new one, if this is a new branch.
    fn has_unread_output(&self) -> bool {
        let is_read = self.journal.wiring.readers().any(|app| app.place.reads(&self.place.group));
        self.place.writes(&self.place.group) && !is_read
    }
}
