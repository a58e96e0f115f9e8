//! The runners, which alone poll, commit, write dead letters and count.
//!
//! An app that reads works in [tenures](tenure): it gets partitions, finds where they stand, and works until they
//! are taken away or anything fails. A failure is never mended in place. The tenure ends, and the next one starts
//! from what is durable, so recovery is the same code as every start.

mod admission;
mod drain;
mod journaling;
mod merge;
mod monitor;
mod processor;
mod reader;
mod refused_results;
mod replay_guard;
mod replays;
mod retention;
mod sink;
mod source;
mod stateful;
mod suspects;
mod tenure;
mod transaction_size;
mod watchdog;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use leat_runtime::lifecycle::{self, Addresses, Drain, Hold};
use leat_runtime::metrics::Metrics;
use leat_runtime::queries::{Owners, Queryable};
use leat_runtime::{Backoff, Binding, Driver, Health, Instance, Settings, Stage, admin};
use tokio_util::sync::CancellationToken;

use self::monitor::Monitor;
use self::stateful::{Directory, Holdings};
use crate::cluster::Cluster;
use crate::connection::Connection;
use crate::failure::Failure;
use crate::stream::Journal;
use crate::topics::{self, Topics};

/// How long any loop waits before it looks at the clock, the group and the stop request again.
const TICK: Duration = Duration::from_millis(100);
const HOLD_PAUSE: Duration = Duration::from_millis(10);

/// A running app as one of its workers sees it. Each worker is a member of the group, as another process would be.
#[derive(Clone)]
struct App {
    /// Counts from 0.
    worker: usize,
    binding: Binding,
    health: Health,
    monitor: Arc<Monitor>,
    stage: Arc<Stage>,
    settings: Settings,
    cluster: Arc<Cluster>,
    journal: Arc<Journal>,
    /// The workers take turns to try the handover.
    admission: Arc<Mutex<()>>,
    hold: Option<Arc<Hold>>,
    metrics: Metrics,
    /// For an app that answers queries: where the other instances are, and where they reach this one.
    directory: Option<Arc<Directory>>,
    address: Option<String>,
    stop: CancellationToken,
}

/// Runs an app until it is asked to stop, or cannot go on. It has one more worker for each further driver.
pub async fn serve(instance: Instance, further: Vec<Driver>, connection: Connection) -> Result<(), String> {
    let Instance { driver, stage, mut binding, settings } = instance;
    if let Driver::Source(source) = &driver {
        binding.max_record_size = binding.max_record_size.max(source.largest_value());
    }
    let healths: Arc<[Health]> = (0..=further.len()).map(|_| Health::new(&settings.label)).collect();
    let stop = CancellationToken::new();
    let drain = Drain {
        request: lifecycle::stop_request()?,
        apps: &healths,
        delay: if matches!(driver, Driver::Source(_)) { settings.drain_delay } else { Duration::ZERO },
        stop: stop.clone(),
        timeout: settings.drain_timeout,
    };
    let cluster = Arc::new(Cluster::new(connection, &binding.group, stop.clone())?);
    let (stream, replication_factor) =
        (binding.stream().unwrap_or_default(), topics::count(binding.replication_factor));
    let journal = Arc::new(Journal::new(cluster.clone(), stream, replication_factor));
    let (admission, hold) = (Arc::<Mutex<()>>::default(), Hold::of_this_process().map(Arc::new));
    let queries = stage.stateful().and_then(|declared| declared.queries.as_ref());
    let directory = queries.map(|_| Arc::new(Directory::new(cluster.clone())));
    let queryable = Queryable::of(&stage, directory.clone().map(|directory| directory as Arc<dyn Owners>));
    let mut addresses = Addresses::default();
    if let Some(port) = settings.admin_port {
        let states = queryable.iter().cloned().collect();
        addresses.admin_url = Some(admin::serve(settings.host, port, healths.clone(), states).await?);
    }
    let address = queries.zip(addresses.admin_url.as_deref()).map(|(queries, url)| stateful::own_address(queries, url));

    let (mut workers, holdings) = (Vec::new(), Arc::new(Holdings::new(queryable)));
    for (worker, mut driver) in [driver].into_iter().chain(further).enumerate() {
        let instance_id = binding.instance_id.clone().map(|id| if worker == 0 { id } else { format!("{id}.{worker}") });
        let app = Arc::new(App {
            worker,
            binding: Binding { instance_id, ..binding.clone() },
            health: healths[worker].clone(),
            monitor: Arc::default(),
            stage: stage.clone(),
            settings: settings.clone(),
            cluster: cluster.clone(),
            journal: journal.clone(),
            admission: admission.clone(),
            hold: hold.clone(),
            metrics: Metrics::new(&settings.label),
            directory: directory.clone(),
            address: address.clone(),
            stop: stop.clone(),
        });
        if let Driver::Source(source) = &mut driver {
            addresses.url = source.open(&settings.surroundings(false)).await?;
        }
        workers.push(work(app, driver, holdings.clone()));
    }
    let (awaited, label) = (healths.clone(), settings.label.clone());
    tokio::spawn(async move {
        join_all(awaited.iter().map(Health::until_ready)).await;
        lifecycle::announce(&[(label, addresses)]);
    });
    drain.around(async { join_all(workers).await.into_iter().collect() }).await
}

async fn work(app: Arc<App>, driver: Driver, holdings: Arc<Holdings>) -> Result<(), String> {
    monitor::start(app.clone());
    let outcome = match driver {
        Driver::Source(source) => source::run(app.clone(), source).await,
        Driver::Processor if app.stage.stateful().is_some() => stateful::run(app.clone(), holdings).await,
        Driver::Processor => blocking(&app, |app| reader::run(app, None, processor::work)).await,
        Driver::Sink(sink) => blocking(&app, |app| sink::run(app, sink)).await,
    };
    // The other workers make their last commits, and the process ends.
    app.stop.cancel();
    outcome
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

    /// If the process was started with a hold: proves that it can work, says so, and waits for its release or a stop.
    fn until_released(&self, prove: impl FnMut() -> Result<(), Failure>) -> Result<(), String> {
        if let Some(hold) = self.hold.as_ref().filter(|_| self.worker == 0)
            && self.at_start(prove)?.is_some()
        {
            hold.report_proved()?;
        }
        while self.is_held() && !self.stop.is_cancelled() {
            std::thread::sleep(HOLD_PAUSE);
        }
        Ok(())
    }

    fn is_held(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| !hold.is_released())
    }

    /// In the background, since it takes a few requests for each topic and changes nothing.
    fn warn_of_topics(&self, topics: &Topics) {
        let (app, topics) = (self.clone(), topics.clone());
        let warn = move || match topics::audit::warnings(&app.cluster, &app.binding, &topics) {
            Ok(warnings) => warnings.iter().for_each(|warning| tracing::warn!("{warning}")),
            Err(Failure::Superseded(_)) => {}
            Err(failure) => tracing::warn!("cannot check the settings of this app's topics: {failure}"),
        };
        if self.worker == 0 {
            std::thread::spawn(warn);
        }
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
