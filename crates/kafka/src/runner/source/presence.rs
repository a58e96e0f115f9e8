//! A source is in no group, so it says in the stream's journal that it runs. A handover then waits for it to stop
//! before it takes the last reader of its topic away.

use leat_runtime::Binding;

use crate::failure::Failure;
use crate::runner::App;
use crate::stream::{Entry, Handover, KnownApp, Origin, Wish};

pub struct Presence {
    topic: String,
    instance: String,
}

impl Presence {
    /// A source's own promise does not rest on the journal, so one that cannot write it only warns.
    pub fn announce(app: &App) -> Option<Self> {
        let Binding { output, instance_id, .. } = &app.binding;
        let topic = output.clone().filter(|_| app.binding.stream().is_some())?;
        let presence =
            Self { topic, instance: instance_id.clone().unwrap_or_else(|| format!("{:016x}", fastrand::u64(..))) };
        let outcome = app.journal.ensure().and_then(|_| presence.write(app, true)).and_then(|()| join_wiring(app));
        app.journal.disconnect();
        if let Err(failure @ (Failure::Pause(_) | Failure::Refused(_) | Failure::Stop(_))) = &outcome {
            tracing::warn!("an edit of the stream will not wait for this source to stop: {failure}");
        }
        outcome.ok().map(|()| presence)
    }

    pub fn withdraw(self, app: &App) {
        // Without it, a handover waits until the topic has been silent for a while.
        let _ = self.write(app, false);
    }

    fn write(&self, app: &App, is_running: bool) -> Result<(), Failure> {
        app.journal.write([Entry::source(&self.topic, &self.instance, is_running)])
    }
}

fn join_wiring(app: &App) -> Result<(), Failure> {
    let Binding { place, stream_apps, .. } = &app.binding;
    let handover = Handover::new(app.journal.clone(), Wish { stream_apps: stream_apps.clone(), ..Wish::default() });
    loop {
        let mut wiring = handover.read()?.wiring.clone();
        if wiring.find(place).is_some() {
            return Ok(());
        }
        // If the edit that brought this source is never completed, the apps that go on warn of what it has accepted.
        let listed = stream_apps.iter().flat_map(|listed| &listed.apps).filter(|_| wiring.readers().next().is_some());
        let readers: Vec<_> = listed.flat_map(|app| app.inputs.iter().map(move |topic| (&app.group, topic))).collect();
        for (group, topic) in readers.into_iter().filter(|(_, topic)| place.writes(topic)) {
            if wiring.reading(group, topic).is_none() {
                wiring.reading_mut(group, topic).is_closed = true;
            }
        }
        let origin = if stream_apps.is_some() { Origin::Planned } else { Origin::ByHand };
        wiring.apps.insert(0, KnownApp { place: place.clone(), origin });
        app.journal.propose(wiring)?;
    }
}
