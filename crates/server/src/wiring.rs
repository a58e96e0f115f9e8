//! What a change of wiring does to the topics that are read, so that none is left unread or read a second time.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use leat_core::app::{changelog_topic, repartition_topic};
use leat_core::topic;
use leat_kafka::tools::dlq::{DeadLetters, Selection};
use leat_kafka::tools::survey::Survey;

use crate::error::{Error, Result};
use crate::platform::Platform;
use crate::release::App;

/// Under steady load some record is always on its way. An app has drained if it takes what was there in this time.
const DRAINING: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(100);

pub struct Rewiring<'a> {
    /// The readings that end.
    pub dropped: Vec<Reading<'a>>,
    /// The readings that begin on a topic which the stream has read before, each with the groups that did.
    pub inherited: Vec<(Reading<'a>, Vec<&'a str>)>,
}

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub app: &'a App,
    pub topic: &'a str,
}

impl<'a> Rewiring<'a> {
    /// `history` has the apps of all the stream's releases.
    pub fn between(old: &'a [App], new: &'a [App], history: &'a [App]) -> Self {
        let is_in = |apps: &[App], reading: &Reading<'_>| {
            readings(apps).any(|other| other.topic == reading.topic && other.app.group() == reading.app.group())
        };
        let inherited = readings(new).filter(|reading| !is_in(old, reading)).filter_map(|reading| {
            let formers = readings(history).filter(|former| former.topic == reading.topic && !is_in(new, former));
            let formers: BTreeSet<_> = formers.map(|former| former.app.group()).collect();
            (!formers.is_empty()).then(|| (reading, formers.into_iter().collect()))
        });
        Self { dropped: readings(old).filter(|reading| !is_in(new, reading)).collect(), inherited: inherited.collect() }
    }

    pub fn is_heir(&self, app: &App) -> bool {
        self.inherited.iter().any(|(reading, _)| reading.app.label == app.label)
    }

    /// Refuses the change while it would leave records or dead letters behind.
    pub fn check(&self, platform: &Platform) -> Result<()> {
        for reading @ Reading { app, topic } in &self.dropped {
            let (name, connection) = (app.name(), platform.connection(app)?);
            if let Some(behind) = reading.drain(&platform.survey(app)?, true, DRAINING)? {
                return Err(Error::conflict(format!(
                    "{name} would no longer read {topic}, and has yet to take all records of {behind}. \
                     Let it run until it has caught up, and try again"
                )));
            }
            // A group that has never run has no offsets, and so no dead letters.
            let Ok(letters) = DeadLetters::of(&connection, app.group()) else { continue };
            let retries = topic::retries(topic, app.group());
            letters.list(&Selection::default(), |waiting| match &*waiting.letter.origin.topic {
                origin if origin == *topic || origin == retries => Err(format!(
                    "{name} would no longer read {topic}, and has dead letters of it that could then not be replayed. \
                     Run `leat dlq replay {0}` or `leat dlq discard {0}`, and try again",
                    app.group()
                )),
                _ => Ok(()),
            })
            .map_err(Error::conflict)?;
        }
        Ok(())
    }

    /// Waits until an app that is about to stop has taken all that no other will.
    pub fn drain(&self, platform: &Platform, app: &App, patience: Duration) -> Result<(), String> {
        for reading in self.dropped.iter().filter(|reading| reading.app.label == app.label) {
            let has_heir = self.inherited.iter().any(|(heir, _)| heir.topic == reading.topic);
            if let Some(behind) = reading.drain(&platform.survey(app)?, !has_heir, patience)? {
                return Err(format!("{} has not taken all records of {behind}, which stay there", app.name()));
            }
        }
        Ok(())
    }

    /// The former readers must have stopped.
    pub fn bequeath(&self, platform: &Platform) -> Result<(), String> {
        self.inherited.iter().try_for_each(|(Reading { app, topic }, formers)| {
            // To a stateful app, offsets that were moved mean that its state is to be made again.
            let may_store_offsets = app.outside.is_none() && !app.is_stateful;
            let dead_letter_topic = may_store_offsets.then(|| app.dead_letter_topic(topic));
            platform.survey(app)?.inherit(topic, formers, dead_letter_topic.as_deref())
        })
    }
}

impl Reading<'_> {
    /// Waits for what each topic holds now, and returns one that the app has not caught up with in time.
    fn drain(&self, survey: &Survey, with_input: bool, patience: Duration) -> Result<Option<String>, String> {
        let (group, began) = (self.app.group(), Instant::now());
        let input = with_input.then(|| self.topic.to_owned());
        let repartition = self.app.is_stateful.then(|| repartition_topic(group));
        for topic in input.into_iter().chain([topic::retries(self.topic, group)]).chain(repartition) {
            let ends = survey.ends(&topic)?;
            while survey.has_unread(&topic, &ends)? {
                if began.elapsed() > patience {
                    return Ok(Some(topic));
                }
                std::thread::sleep(PAUSE);
            }
        }
        Ok(None)
    }
}

fn readings(apps: &[App]) -> impl Iterator<Item = Reading<'_>> {
    apps.iter().flat_map(|app| app.inputs.iter().map(move |topic| Reading { app, topic }))
}

/// The topics that are named after an app, and whether its group is. Destinations and groups that a user has named may be shared.
pub fn owned_by(app: &App) -> (Vec<String>, bool) {
    let name = app.name();
    let mut topics: Vec<_> = app.outputs.iter().filter(|topic| **topic == name).cloned().collect();
    let group = (app.group() == name && !app.is_source()).then_some(name);
    if let Some(group) = &group {
        topics.extend([topic::settled(group), changelog_topic(group), repartition_topic(group)]);
        for input in app.all_inputs().chain([&repartition_topic(group)]) {
            topics.extend([topic::dead_letters(input, group), topic::retries(input, group)]);
        }
    }
    (topics, group.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each app as `input>group`.
    fn apps(text: &str) -> Vec<App> {
        let app = |(input, group): (&str, &str)| App {
            label: group.into(),
            inputs: vec![input.into()],
            arguments: [("group".into(), group.into())].into(),
            ..App::default()
        };
        text.split(' ').filter_map(|app| app.split_once('>')).map(app).collect()
    }

    fn rewiring(earlier: &str, old: &str, new: &str) -> String {
        let (history, old, new) = (apps(&format!("{earlier} {old} {new}")), apps(old), apps(new));
        let Rewiring { dropped, inherited } = Rewiring::between(&old, &new, &history);
        let dropped = dropped.iter().map(|reading| format!("-{}>{}", reading.topic, reading.app.group()));
        let inherited = inherited.iter().map(|(to, from)| format!("+{}>{}{from:?}", to.topic, to.app.group()));
        dropped.chain(inherited).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_new_reader_follows_those_that_have_left_its_topic_and_no_others() {
        assert_eq!(rewiring("", "a>log", "a>log"), "");
        assert_eq!(rewiring("", "a>log", "a>filter f>log"), r#"-a>log +a>filter["log"]"#);
        assert_eq!(rewiring("", "a>log", "a>log a>copy"), "");
        assert_eq!(rewiring("f>first", "a>log", "a>log f>second"), r#"+f>second["first"]"#);
    }
}
