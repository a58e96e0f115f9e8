//! Runs the sources of a network, and answers each submission once its records have gone as far as they can.

use std::sync::Arc;
use std::time::Duration;

use leat_core::app::{Fate, Outlet, Sink, SinkError, Submission};
use leat_core::{Rejection, now_ms};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Event, Network, Parcel};
use crate::lifecycle::{self, Addresses, Drain};
use crate::{Backoff, Health, Instance, Settings, admin, stamp};

const TICK: Duration = Duration::from_millis(100);
const MAX_SUBMISSIONS_AT_ONCE: usize = 1024;

/// Runs until it is asked to stop, or an app cannot go on.
pub async fn serve(instances: Vec<Instance>) -> Result<(), String> {
    let settings: Vec<Settings> = instances.iter().map(|instance| instance.settings.clone()).collect();
    let (mut network, sources) = Network::new(instances);
    let healths: Arc<[Health]> = network.apps().map(|(health, _)| health.clone()).collect();
    let mut apps: Vec<_> = settings.iter().map(|settings| (settings.label.clone(), Addresses::default())).collect();
    let stop = CancellationToken::new();
    let longest = |of: fn(&Settings) -> Duration| settings.iter().map(of).max().unwrap_or_default();
    let drain = Drain {
        request: lifecycle::stop_request()?,
        apps: &healths,
        delay: longest(|settings| settings.drain_delay),
        stop: stop.clone(),
        timeout: longest(|settings| settings.drain_timeout),
    };

    // One process has one registry, so each port that was asked for serves all the apps.
    let mut ports = std::collections::HashSet::new();
    let states = network.queryables();
    for (settings, (_, addresses)) in settings.iter().zip(&mut apps) {
        if let Some(port) = settings.admin_port.filter(|&port| ports.insert(port)) {
            let mut states = states.clone();
            states.sort_by_key(|state| state.label() != settings.label);
            addresses.admin_url = Some(admin::serve(settings.host, port, healths.clone(), states).await?);
        }
    }
    for ((health, sink), settings) in network.apps().zip(&settings) {
        if let Some(sink) = sink {
            let Some(opened) = drain.request.run_until_cancelled(open(sink.as_mut(), settings, health)).await else {
                return Ok(());
            };
            opened?;
        }
        health.fine(Health::RUNNER);
    }

    let (merged, submissions) = mpsc::channel(MAX_SUBMISSIONS_AT_ONCE);
    let mut running = JoinSet::new();
    for (app, mut source) in sources {
        let label = settings[app].label.clone();
        let named = move |error| format!("{label}: {error}");
        apps[app].1.url = source.open(&settings[app].surroundings(false)).await.map_err(&named)?;
        let ((outlet, mut own), merged, stop) = (Outlet::channel(), merged.clone(), stop.clone());
        running.spawn(async move { source.run(outlet, stop).await.map_err(named) });
        tokio::spawn(async move {
            while let Some(submission) = own.recv().await
                && merged.send((app, submission)).await.is_ok()
            {}
        });
    }
    lifecycle::announce(&apps);

    let sources_end = async {
        while let Some(outcome) = running.join_next().await {
            outcome.map_err(|error| error.to_string())??;
        }
        stop.cancelled().await;
        Ok(())
    };
    let work = async {
        tokio::select! {
            outcome = sources_end => outcome,
            reason = carry(network, submissions, &settings) => Err(reason),
        }
    };
    drain.around(work).await
}

async fn open(sink: &mut dyn Sink, settings: &Settings, health: &Health) -> Result<(), String> {
    let mut backoff = Backoff::default();
    loop {
        match sink.open(&settings.surroundings(false)).await {
            Err(SinkError::Retry(reason)) => health.trouble(Health::RUNNER, &reason),
            outcome => return outcome.map_err(|error| format!("{}: {error}", settings.label)),
        }
        tokio::time::sleep(backoff.next_wait()).await;
    }
}

/// Returns only when a sink cannot go on, with the reason.
async fn carry(
    mut network: Network,
    mut submissions: mpsc::Receiver<(usize, Submission)>,
    settings: &[Settings],
) -> String {
    let mut ticks = tokio::time::interval(TICK);
    let mut waiting = Vec::new();
    loop {
        let mut round = Round { settings, tickets: Vec::new(), fates: Vec::new(), stop_reason: None };
        tokio::select! {
            _ = submissions.recv_many(&mut waiting, MAX_SUBMISSIONS_AT_ONCE) => {}
            _ = ticks.tick() => network.tick(usize::MAX, now_ms(), &mut |app, parcel, event| round.observe(app, parcel, event)),
        }
        let mut replies = Vec::new();
        // A source that has stopped waiting has answered that the outcome is unknown, and nothing is queued here.
        for (source, Submission { records, reply }) in
            waiting.drain(..).filter(|(_, submission)| !submission.reply.is_closed())
        {
            let parcels = round.admit(records);
            network.submit(source, parcels, now_ms(), &mut |app, parcel, event| round.observe(app, parcel, event));
            replies.push(reply);
        }
        network.settle(now_ms(), &mut |app, parcel, event| round.observe(app, parcel, event)).await;
        replies.into_iter().zip(round.fates).for_each(|(reply, fate)| drop(reply.send(fate)));
        if let Some(reason) = round.stop_reason {
            return reason;
        }
    }
}

/// The submissions that go through the network together.
struct Round<'a> {
    settings: &'a [Settings],
    /// For each ticket, its submission and its index there.
    tickets: Vec<(usize, usize)>,
    fates: Vec<Fate>,
    stop_reason: Option<String>,
}

impl Round<'_> {
    fn admit(&mut self, records: Vec<leat_core::Record>) -> Vec<Parcel> {
        let submission = self.fates.len();
        self.fates.push(Fate::Accepted);
        let parcels = records.into_iter().enumerate().map(|(index, mut record)| {
            stamp(&mut record, now_ms());
            self.tickets.push((submission, index));
            Parcel::new(self.tickets.len() - 1, record)
        });
        parcels.collect()
    }

    fn observe(&mut self, app: usize, parcel: &Parcel, event: Event<'_>) {
        let label = &self.settings[app].label;
        let Some(&(submission, index)) = self.tickets.get(parcel.ticket).filter(|_| !parcel.was_held()) else {
            // No client is waiting to be told.
            match event {
                Event::Rejected(rejection) => tracing::warn!(app = label, "a record is rejected: {rejection}"),
                Event::Failed(error) => tracing::warn!(app = label, "a record may not have been written: {error}"),
                Event::Read | Event::Wrote => {}
            }
            return;
        };
        let fate = &mut self.fates[submission];
        match event {
            Event::Rejected(Rejection { kind, reason }) if *fate == Fate::Accepted => {
                *fate = Fate::Rejected { index, rejection: Rejection::of_kind(*kind, format!("{label}: {reason}")) };
            }
            Event::Failed(error) => {
                let reason = format!("{label}: {}", leat_core::secret::conceal_in_message(&error.to_string()));
                self.stop_reason =
                    self.stop_reason.take().or(matches!(error, SinkError::Stop(_)).then(|| reason.clone()));
                *fate = Fate::Unknown(reason);
            }
            _ => {}
        }
    }
}
