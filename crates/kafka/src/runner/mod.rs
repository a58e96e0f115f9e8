//! The runners, which alone poll, commit, write dead letters and count.
//!
//! An app that reads works in [tenures](tenure): it gets partitions, finds where they stand, and works until they
//! are taken away or anything fails. A failure is never mended in place. The tenure ends, and the next one starts
//! from what is durable, so recovery is the same code as every start.

mod monitor;
mod processor;
mod reader;
mod sink;
mod source;
mod stateful;
mod suspects;
mod tenure;

use std::sync::Arc;
use std::time::{Duration, Instant};

use leat_runtime::lifecycle::{self, Addresses, Drain};
use leat_runtime::metrics::Metrics;
use leat_runtime::queries::{Owners, Queryable};
use leat_runtime::{Backoff, Binding, Driver, Health, Instance, Settings, Stage, admin};
use tokio_util::sync::CancellationToken;

use self::monitor::Monitor;
use self::stateful::Directory;
use crate::cluster::Cluster;
use crate::connection::Connection;
use crate::failure::Failure;
use crate::topics::Topics;

/// How long any loop waits before it looks at the clock, the group and the stop request again.
const TICK: Duration = Duration::from_millis(100);

/// What the parts of a running app share.
struct App {
    stage: Arc<Stage>,
    binding: Binding,
    settings: Settings,
    cluster: Arc<Cluster>,
    health: Health,
    metrics: Metrics,
    monitor: Monitor,
    /// For an app that answers queries: where the other instances are, and where they reach this one.
    directory: Option<Arc<Directory>>,
    address: Option<String>,
    stop: CancellationToken,
}

/// Runs an app until it is asked to stop, or cannot go on.
pub async fn serve(instance: Instance, connection: Connection) -> Result<(), String> {
    let Instance { driver, stage, binding, settings } = instance;
    let (health, stop) = (Health::new(&settings.label), CancellationToken::new());
    let healths: Arc<[Health]> = [health.clone()].into();
    let drain = Drain {
        request: lifecycle::stop_request()?,
        apps: &healths,
        delay: if matches!(driver, Driver::Source(_)) { settings.drain_delay } else { Duration::ZERO },
        stop: stop.clone(),
        timeout: settings.drain_timeout,
    };
    let cluster = Arc::new(Cluster::new(connection, &binding.group, stop.clone())?);
    let queries = stage.stateful().and_then(|declared| declared.queries.as_ref());
    let directory = queries.map(|_| Arc::new(Directory::new(cluster.clone())));
    let queryable = Queryable::of(&stage, directory.clone().map(|directory| directory as Arc<dyn Owners>));
    let mut addresses = Addresses::default();
    if let Some(port) = settings.admin_port {
        let states = queryable.iter().cloned().collect();
        addresses.admin_url = Some(admin::serve(settings.host, port, healths.clone(), states).await?);
    }
    let address = queries.zip(addresses.admin_url.as_deref()).map(|(queries, url)| stateful::own_address(queries, url));
    let (metrics, monitor) = (Metrics::new(&settings.label), Monitor::default());
    let app = Arc::new(App { stage, binding, settings, cluster, health, metrics, monitor, directory, address, stop });
    monitor::start(app.clone());

    let announce = |addresses| {
        let app = app.clone();
        tokio::spawn(async move {
            app.health.until_ready().await;
            lifecycle::announce(&[(app.settings.label.clone(), addresses)]);
        });
    };
    match driver {
        Driver::Source(mut source) => {
            let url = source.open(&app.settings.surroundings(false)).await?;
            announce(Addresses { url, ..addresses });
            drain.around(source::run(app.clone(), source)).await
        }
        Driver::Processor if app.stage.stateful().is_some() => {
            announce(addresses);
            drain.around(stateful::run(app.clone(), queryable)).await
        }
        Driver::Processor => {
            announce(addresses);
            drain.around(blocking(&app, |app| reader::run(app, processor::work))).await
        }
        Driver::Sink(sink) => {
            announce(addresses);
            drain.around(blocking(&app, |app| sink::run(app, sink))).await
        }
    }
}

/// Kafka's calls block, so they get a thread of their own.
async fn blocking<T: Send + 'static>(
    app: &Arc<App>,
    work: impl FnOnce(&App) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let app = app.clone();
    tokio::task::spawn_blocking(move || work(&app)).await.map_err(|error| error.to_string())?
}

impl App {
    /// Tries until the attempt works, and is not ready meanwhile. `None` means that the app is to stop.
    fn at_start<T>(&self, mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<Option<T>, String> {
        let mut backoff = Backoff::default();
        while !self.stop.is_cancelled() {
            match attempt() {
                Ok(value) => return Ok(Some(value)),
                Err(Failure::Stop(reason) | Failure::Refused(reason)) => return Err(reason),
                Err(Failure::Superseded(_)) => {}
                Err(failure) => self.health.trouble(Health::RUNNER, &failure.to_string()),
            }
            self.sleep(backoff.next_wait());
        }
        Ok(None)
    }

    fn prepare_topics(&self) -> Result<Topics, Failure> {
        let topics = Topics::prepare(&self.cluster, &self.binding, &self.stage)?;
        self.monitor.watch_topics(&topics);
        self.directory.iter().for_each(|directory| directory.learn(&topics));
        Ok(topics)
    }

    fn sleep(&self, wait: Duration) {
        let deadline = Instant::now() + wait;
        while let Some(left) = deadline.checked_duration_since(Instant::now())
            && !self.stop.is_cancelled()
        {
            std::thread::sleep(left.min(TICK));
        }
    }
}
