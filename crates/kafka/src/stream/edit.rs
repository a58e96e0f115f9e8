//! The difference between a stream's wiring and the apps that it is to have. Nothing here reaches Kafka.

use std::collections::{BTreeMap, BTreeSet};

use leat_core::topic;
use leat_topology::StreamApp;

use super::wiring::{KnownApp, Origin, Reading, TopicOffsets, Wiring, reached_by};

pub struct Edit<'a> {
    pub stream: &'a str,
    pub old: &'a Wiring,
    pub new: Vec<KnownApp>,
    /// A new reader goes on from no other.
    pub is_afresh: bool,
}

/// Where each closing reading has ended, by group and topic.
pub type Ends = BTreeMap<(String, String), TopicOffsets>;

impl<'a> Edit<'a> {
    /// The edit that gives the stream these apps. An app that was started by hand beside them stays.
    pub fn planned(stream: &'a str, old: &'a Wiring, apps: &[StreamApp]) -> Self {
        let known = |place: &StreamApp| KnownApp { place: place.clone(), origin: Origin::Planned };
        let mut edit = Self { stream, old, new: apps.iter().map(known).collect(), is_afresh: false };
        let is_unnamed = |app: &&KnownApp| app.origin == Origin::ByHand && edit.successor(&app.place).is_none();
        let unnamed: Vec<_> = old.readers().filter(is_unnamed).cloned().collect();
        let (in_line, opened) = (edit.in_line(), Vec::from_iter(edit.opening().map(|(_, topic)| topic.to_owned())));
        edit.new.extend(unnamed);
        // One that leaves takes the input of the next away. If that stayed, nothing would wait for its backlog.
        while let Some(index) = edit.new.iter().position(|app| {
            let is_taken = |topic: &String| {
                opened.contains(topic) || edit.has_lost_its_writer(topic) && !edit.is_fed_from_beside(topic)
            };
            app.origin == Origin::ByHand && in_line.contains(&*app.place.group) && app.place.topics_read().any(is_taken)
        }) {
            edit.new.remove(index);
        }
        edit
    }

    /// The groups that were started by hand as part of the stream itself. In a stream that has so far been run by hand,
    /// that is all. Otherwise it is each that was put in before one of the stream's own or in its place, with those after it.
    fn in_line(&self) -> BTreeSet<&'a str> {
        let was_planned = self.old.readers().any(|app| app.origin == Origin::Planned);
        let is_in_line = |app: &&StreamApp| {
            let took_over = |it: &Reading| app.reads(&it.topic) && it.next_reader.as_ref() == Some(&app.group);
            let feeds_one = |new: &KnownApp| {
                self.old.find(&new.place).is_some_and(|it| it.place.inputs.iter().any(|input| self.feeds(app, input)))
            };
            !was_planned || self.old.readings.iter().any(took_over) || self.new.iter().any(feeds_one)
        };
        let by_hand = self.old.readers().filter(|app| app.origin == Origin::ByHand).map(|app| &app.place);
        by_hand
            .filter(is_in_line)
            .flat_map(|app| reached_by(&self.old.apps, app).into_iter().chain([&*app.group]))
            .collect()
    }

    /// The wiring has no source that was started by hand, so such a one is known only by the name of its topic.
    fn has_lost_its_writer(&self, topic: &str) -> bool {
        let had_writer = is_written(&self.old.apps, topic) || topic::stream_of(topic) == Some(self.stream);
        had_writer && !is_written(&self.new, topic)
    }

    /// Whether a topic's writer can only be a source that was started by hand beside a definition, and so goes on.
    fn is_fed_from_beside(&self, topic: &str) -> bool {
        let ever_planned = &self.old.ever_planned;
        !is_written(&self.old.apps, topic) && !ever_planned.is_empty() && !ever_planned.contains(topic)
    }

    pub fn changes_anything(&self) -> bool {
        self.new.len() != self.old.apps.len() || self.new.iter().any(|app| !self.old.apps.contains(app))
    }

    /// The old readers that must have stopped before the new wiring holds.
    pub fn stopping(&self) -> impl Iterator<Item = &'a StreamApp> {
        // An adopted group that the stream does not name, while it adds none, left the stream before it had a journal.
        let is_long_gone = |app: &KnownApp| app.origin == Origin::Adopted && self.opening().next().is_none();
        let stays = |app: &KnownApp| self.successor(&app.place).is_some_and(|new| app.stays_as(new));
        self.old.readers().filter(move |app| !stays(app) && !is_long_gone(app)).map(|app| &app.place)
    }

    /// The same app after the edit.
    pub fn successor(&self, old: &StreamApp) -> Option<&StreamApp> {
        self.new.iter().map(|app| &app.place).find(|new| new.is_same_as(old))
    }

    /// The topics that an old app reads, and will not read after the edit.
    pub fn closing(&self, old: &'a StreamApp) -> impl Iterator<Item = &'a str> {
        old.topics_read().map(String::as_str).filter(|topic| self.successor(old).is_none_or(|new| !new.reads(topic)))
    }

    /// Each new app with a topic that it has not been reading.
    pub fn opening(&self) -> impl Iterator<Item = (&StreamApp, &str)> {
        let readings = self.new.iter().flat_map(|app| app.place.topics_read().map(|topic| (&app.place, &**topic)));
        readings.filter(|(app, topic)| self.old.find(app).is_none_or(|old| !old.place.reads(topic)))
    }

    /// The app that goes on where a closing reader of a topic ends.
    pub fn next_reader(&self, topic: &str) -> Option<&StreamApp> {
        self.opening().find(|(_, opened)| *opened == topic).map(|(app, _)| app).filter(|_| !self.is_afresh)
    }

    /// The old apps that must have stopped before a topic can be drained: its writers and, if the topic is to go on
    /// being read, all that come before them.
    pub fn stopping_writers(&self, topic: &str) -> impl Iterator<Item = &'a StreamApp> {
        let goes_on = self.next_reader(topic).is_some() || self.stopping().any(|app| self.gets_other_steps(app, topic));
        self.stopping().filter(move |app| app.writes(topic) || goes_on && self.feeds(app, topic))
    }

    /// Whether an old app goes on with a topic, and passes its records through other fused steps than so far.
    fn gets_other_steps(&self, old: &StreamApp, topic: &str) -> bool {
        let goes_on = |new: &StreamApp| [old, new].iter().all(|app| app.inputs.iter().any(|input| input == topic));
        self.successor(old).is_some_and(|new| new.steps != old.steps && goes_on(new))
    }

    /// The topics that an old app goes on with, and has to drain all the same: their records have passed old apps, and
    /// would pass new steps. That is how a step moves from one side of a topic to the other.
    pub fn mixing<'b>(&'b self, old: &'b StreamApp) -> impl Iterator<Item = &'b str> {
        let inputs = old.inputs.iter().map(String::as_str);
        inputs.filter(|topic| self.gets_other_steps(old, topic) && self.stopping_writers(topic).next().is_some())
    }

    /// The apps between those and the topic, which the edit leaves alone, upstream first. Records that they have yet
    /// to take have passed an old app.
    pub fn between(&self, topic: &str) -> Vec<&'a StreamApp> {
        let is_after = |app: &StreamApp, writer| app.inputs.iter().any(|input| self.feeds(writer, input));
        let readers = self.old.readers().map(|app| &app.place).filter(|app| self.feeds(app, topic));
        let mut between: Vec<_> = readers
            .filter(|app| !self.stopping().any(|stopping| stopping == *app))
            .filter(|app| self.stopping_writers(topic).any(|writer| is_after(app, writer)))
            .collect();
        between.sort_by_key(|app| std::cmp::Reverse(reached_by(&self.old.apps, app).len()));
        between
    }

    /// Whether what an app writes comes to a topic, in the old wiring.
    fn feeds(&self, app: &StreamApp, topic: &str) -> bool {
        let reached = reached_by(&self.old.apps, app);
        app.writes(topic) || self.old.readers().any(|it| it.place.writes(topic) && reached.contains(&*it.place.group))
    }

    /// Whether a topic's records must all have been taken by its old reader. That is so if no app would take the
    /// rest, or if they would pass some of the old apps and then some of the new.
    pub fn must_drain(&self, topic: &str) -> bool {
        if self.next_reader(topic).is_none() {
            return self.has_lost_its_writer(topic);
        }
        let is_tracked = |app: &&StreamApp| self.old.find(app).is_some_and(|known| known.origin != Origin::Adopted);
        let readers = self.stopping().filter(is_tracked).filter(|app| self.closing(app).any(|it| it == topic));
        // The next reader can start at only one offset. And since it is another app than the one that it follows, a
        // record that has passed an old app upstream would go on by a way that is neither the old one nor the new.
        readers.count() > 1 || self.stopping_writers(topic).next().is_some()
    }

    /// An app that has been reading a topic beside `old`, and through which `old` is now to get that topic's records.
    pub fn bypass(&self, old: &StreamApp, topic: &str) -> Option<&StreamApp> {
        let feeds = |app: &&StreamApp| reached_by(&self.new, app).contains(&*old.group);
        let was_beside =
            |app: &&StreamApp| app.reads(topic) && self.old.find(app).is_some_and(|known| known.place.reads(topic));
        self.new.iter().map(|app| &app.place).filter(was_beside).find(feeds)
    }

    /// Every reading that the edit closes.
    pub fn all_closing(&self) -> impl Iterator<Item = (&'a StreamApp, &'a str)> {
        self.old.readers().flat_map(|app| self.closing(&app.place).map(|topic| (&app.place, topic)))
    }

    /// The wiring after the edit. `was_reset` says whether an operator has chosen where a group is to start in a topic.
    pub fn apply(&self, ends: &Ends, was_reset: impl Fn(&str, &str) -> bool) -> Wiring {
        let since = self.old.epoch + 1;
        let mut wiring = Wiring { apps: self.new.clone(), stopping: Default::default(), ..self.old.clone() };
        for (app, topic) in self.all_closing() {
            let is_long_gone = !self.stopping().any(|stopping| stopping.is_same_as(app));
            let next_reader =
                self.next_reader(topic).or(self.bypass(app, topic)).map(|next_reader| next_reader.group.clone());
            let reading = wiring.reading_mut(&app.group, topic);
            (reading.is_closed, reading.next_reader, reading.since) = (true, next_reader, since);
            reading.is_discarded |= is_long_gone;
            reading.offsets = ends.get(&(app.group.clone(), topic.to_owned())).cloned().unwrap_or_default();
        }
        for (app, topic) in self.opening() {
            // Those that close now or, if the topic has had no reader for a while, the last that it had.
            let is_former = |reading: &Reading| {
                reading.is_closed && reading.topic == topic && (reading.since == since || reading.next_reader.is_none())
            };
            let last = wiring.readings.iter().filter(|it| is_former(it)).map(|reading| reading.since).max();
            let mut offsets = wiring.reading_mut(&app.group, topic).offsets.clone();
            for former in &mut wiring.readings {
                if !self.is_afresh && is_former(former) && Some(former.since) == last {
                    offsets.advance_to(&former.offsets);
                    former.next_reader = Some(app.group.clone());
                }
            }
            let offsets = if was_reset(&app.group, topic) { TopicOffsets::default() } else { offsets };
            let opened =
                Reading { group: app.group.clone(), topic: topic.to_owned(), since, offsets, ..Reading::default() };
            *wiring.reading_mut(&app.group, topic) = opened;
        }
        for KnownApp { place, .. } in &self.new {
            place.topics_read().for_each(|topic| wiring.reading_mut(&place.group, topic).output = place.output.clone());
        }
        let planned = self.new.iter().filter(|app| app.origin == Origin::Planned);
        wiring.ever_planned.extend(planned.map(|app| app.place.name.clone()));
        wiring
    }
}

impl TopicOffsets {
    fn advance_to(&mut self, other: &Self) {
        if topic::was_made_again(&self.topic_id, &other.topic_id) {
            self.next.clear();
        }
        if !other.topic_id.is_empty() {
            self.topic_id.clone_from(&other.topic_id);
        }
        for (number, offset) in &other.next {
            self.next.entry(*number).and_modify(|own| *own = *offset.max(own)).or_insert(*offset);
        }
    }
}

fn is_written(apps: &[KnownApp], topic: &str) -> bool {
    apps.iter().any(|app| app.place.writes(topic))
}
