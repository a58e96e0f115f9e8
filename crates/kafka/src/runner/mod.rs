//! The runners, which alone poll, commit, write dead letters and count.
//!
//! An app that reads works in [tenures](tenure): it gets partitions, finds where they stand, and works until they are
//! taken away or Kafka fails. Such a failure is never repaired in place, because after most of them nobody knows whether
//! the last commit took effect. The tenure ends, its producer is dropped, and the next one starts from what Kafka has.
//! So recovery is the same code as every start.
//!
//! Read [`reader`] for the life of a worker, [`tenure`] for its parts, and then [`processor`] or [`sink`] for the loop.

mod bisection;
mod filter_notes;
mod merge;
mod monitor;
mod positioned;
mod processor;
mod reader;
mod refused_results;
mod replay_guard;
mod reporter;
mod retention;
mod retry_state;
mod sink;
mod source;
mod startup;
mod stateful;
mod tenure;
mod transaction_size;
mod waiting_replays;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use leat_core::{Position, Record};
use leat_runtime::lifecycle::{self, Addresses, GracefulStop, Hold};
use leat_runtime::metrics::Metrics;
use leat_runtime::queries::{Owners, Queryable};
use leat_runtime::spans::{Span, Tracer};
use leat_runtime::{Backoff, Binding, Driver, Health, Instance, ProcessSettings, Stage, admin};
use tokio_util::sync::CancellationToken;

use self::filter_notes::FilterNotes;
use self::monitor::Monitor;
use self::reporter::Reporter;
pub use self::retention::RetentionGuard;
use self::stateful::{OwnerDirectory, StoreLeases};
use crate::client::cluster::Cluster;
use crate::client::connection::Connection;
use crate::failure::Failure;
use crate::stream::Journal;
use crate::topics::{self, Topics};

/// How long any loop waits before it looks at the clock, the group and the stop request again.
const TICK: Duration = Duration::from_millis(100);
const HOLD_PAUSE: Duration = Duration::from_millis(10);

/// One of the `--concurrency` workers of a running app. Each is a member of the group, as another process would be.
#[derive(Clone)]
struct Worker {
    /// Counts from 0.
    index: usize,
    binding: Binding,
    health: Health,
    monitor: Arc<Monitor>,
    stage: Arc<Stage>,
    settings: ProcessSettings,
    cluster: Arc<Cluster>,
    journal: Arc<Journal>,
    /// The workers take turns to try the handover.
    handover_turn: Arc<Mutex<()>>,
    hold: Option<Arc<Hold>>,
    metrics: Metrics,
    tracer: Option<Tracer>,
    filter_notes: Option<Arc<FilterNotes>>,
    /// For an app that answers queries: where the other instances are, and where they reach this one.
    directory: Option<Arc<OwnerDirectory>>,
    address: Option<String>,
    stop: CancellationToken,
}

/// Runs an app until it is asked to stop, or cannot go on. It has one more worker for each further driver.
pub async fn serve(instance: Instance, further: Vec<Driver>, connection: Connection) -> Result<(), Failure> {
    let Instance { driver, stage, mut binding, settings } = instance;
    if let Driver::Source(source) = &driver {
        binding.max_record_size = binding.max_record_size.max(source.largest_value());
    }
    let healths: Arc<[Health]> = (0..=further.len()).map(|_| Health::new(&settings)).collect();
    let stop = CancellationToken::new();
    let graceful_stop = GracefulStop {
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
    let (handover_turn, hold) = (Arc::<Mutex<()>>::default(), Hold::of_this_process().map(Arc::new));
    let queries = stage.stateful().and_then(|declared| declared.queries.as_ref());
    let directory = queries.map(|_| Arc::new(OwnerDirectory::new(cluster.clone())));
    let queryable = Queryable::of(&stage, directory.clone().map(|directory| directory as Arc<dyn Owners>));
    let mut addresses = Addresses::default();
    if let Some(port) = settings.admin_port {
        let states = queryable.iter().cloned().collect();
        addresses.admin_url = Some(admin::serve(settings.host, port, healths.clone(), states).await?);
    }
    let address = queries.zip(addresses.admin_url.as_deref()).map(|(queries, url)| stateful::own_address(queries, url));

    let filter_notes = FilterNotes::start(&cluster, &binding);
    let (mut workers, leases) = (Vec::new(), Arc::new(StoreLeases::new(queryable)));
    for (index, mut driver) in [driver].into_iter().chain(further).enumerate() {
        let instance_id = binding.instance_id.clone().map(|id| if index == 0 { id } else { format!("{id}.{index}") });
        let worker = Arc::new(Worker {
            index,
            binding: Binding { instance_id, ..binding.clone() },
            health: healths[index].clone(),
            monitor: Arc::default(),
            stage: stage.clone(),
            settings: settings.clone(),
            cluster: cluster.clone(),
            journal: journal.clone(),
            handover_turn: handover_turn.clone(),
            hold: hold.clone(),
            metrics: Metrics::new(&settings),
            tracer: Tracer::of(&settings.label, &binding),
            filter_notes: filter_notes.clone(),
            directory: directory.clone(),
            address: address.clone(),
            stop: stop.clone(),
        });
        if let Driver::Source(source) = &mut driver {
            addresses.url = source.open(&settings.open_context(false)).await?;
        }
        workers.push(work(worker, driver, leases.clone()));
    }
    let (awaited, label) = (healths.clone(), settings.label.clone());
    tokio::spawn(async move {
        join_all(awaited.iter().map(Health::until_ready)).await;
        lifecycle::announce(&[(label, addresses)]);
    });
    let reporter = Reporter::start(journal, binding.place, healths.clone(), hold);
    let was_asked_to_stop = graceful_stop.request.clone();
    let outcome: Result<(), Failure> =
        graceful_stop.around(async { join_all(workers).await.into_iter().collect() }).await;
    let failure = outcome.as_ref().err().filter(|_| !was_asked_to_stop.is_cancelled()).map(Failure::to_string);
    tokio::join!(reporter.finish(failure), join_all(filter_notes.map(FilterNotes::finish)));
    outcome
}

async fn work(worker: Arc<Worker>, driver: Driver, leases: Arc<StoreLeases>) -> Result<(), Failure> {
    monitor::start(worker.clone());
    let outcome = match driver {
        Driver::Source(source) => source::run(worker.clone(), source).await,
        Driver::Positioned(source) => blocking(&worker, |worker| positioned::run(worker, source)).await,
        Driver::Processor if worker.stage.stateful().is_some() => stateful::run(worker.clone(), leases).await,
        Driver::Processor => blocking(&worker, |worker| reader::run(worker, None, processor::work)).await,
        Driver::Sink(sink) => blocking(&worker, |worker| sink::run(worker, sink)).await,
    };
    // The other workers make their last commits, and the process ends.
    worker.stop.cancel();
    outcome
}

/// Kafka's calls block, so they get a thread of their own.
async fn blocking<T: Send + 'static>(
    worker: &Arc<Worker>,
    work: impl FnOnce(&Worker) -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    let worker = worker.clone();
    tokio::task::spawn_blocking(move || work(&worker)).await.map_err(|error| error.to_string())?
}

impl Worker {
    /// Tries until the attempt works, and is not ready meanwhile. `None` means that the app is to stop.
    fn retry_at_start<T>(&self, mut attempt: impl FnMut() -> Result<T, Failure>) -> Result<Option<T>, Failure> {
        let mut backoff = Backoff::default();
        while !self.stop.is_cancelled() {
            match attempt() {
                Ok(value) => return Ok(Some(value)),
                Err(Failure::Stop(reason) | Failure::ConnectionRefused(reason)) => return Err(Failure::Stop(reason)),
                Err(Failure::Superseded(_)) => {}
                Err(failure) => self.health.not_ready(Health::RUNNER, &failure.to_string()),
            }
            self.sleep(backoff.next_wait());
        }
        Ok(None)
    }

    /// If the process was started with a hold: proves that it can work, says so, and waits for its release or a stop.
    fn until_released(&self, preflight: impl FnMut() -> Result<(), Failure>) -> Result<(), Failure> {
        if let Some(hold) = self.hold.as_ref().filter(|_| self.index == 0)
            && self.retry_at_start(preflight)?.is_some()
        {
            hold.report_proved()?;
        }
        while self.is_held() && !self.stop.is_cancelled() {
            std::thread::sleep(HOLD_PAUSE);
        }
        Ok(())
    }

    fn begin_span(&self, record: &Record, origin: Option<&Position>) -> Option<Span> {
        self.tracer.as_ref().map(|tracer| tracer.begin(record, origin))
    }

    /// Makes sure of a topic that a record has named. Returns how many partitions it can be written to.
    fn add_route(&self, topics: &mut Topics, name: Arc<str>) -> Result<i32, Failure> {
        let partitions = topics.add_route(&self.cluster, name.clone())?;
        if partitions > 0
            && !self.journal.stream.is_empty()
            && let Err(failure) = self.journal.note_route(&self.binding.place.name, &name)
        {
            // A tenure's successor has to know where a transaction may hang. A plain source has none, and there only the
            // dashboard and `leat trace` miss the note, so the record does not wait for a journal that fails.
            if !topics.inputs.is_empty() {
                return Err(failure);
            }
            tracing::debug!("cannot note the route {name}: {failure}");
        }
        Ok(partitions)
    }

    fn is_held(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| !hold.is_released())
    }

    /// In the background, since it takes a few requests for each topic and changes nothing.
    fn warn_of_topics(&self, topics: &Topics) {
        let (worker, topics) = (self.clone(), topics.clone());
        let warn = move || match topics::audit::warnings(&worker.cluster, &worker.binding, &topics) {
            Ok(warnings) => warnings.iter().for_each(|warning| tracing::warn!("{warning}")),
            Err(Failure::Superseded(_)) => {}
            Err(failure) => tracing::warn!("cannot check the settings of this app's topics: {failure}"),
        };
        if self.index == 0 {
            std::thread::spawn(warn);
        }
    }

    fn prepare_topics(&self) -> Result<Topics, Failure> {
        let topics = Topics::prepare(&self.cluster, &self.binding, &self.stage)?;
        self.stage.open()?;
        self.monitor.watch_topics(&topics);
        self.directory.iter().for_each(|directory| directory.set_topics(&topics));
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
