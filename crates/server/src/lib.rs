//! `leat server`: deploys streams as local processes, keeps their releases, and serves the REST API and the dashboard.
//!
//! Whatever is to happen is stored before it is done, and each step can be done again. So a server that is killed at
//! any moment goes on at its next start, by the same code. [`streams`] is the place to start reading, then
//! [`releasing`] and [`rollout`].

mod api;
mod changes;
mod data_dir;
mod effect;
mod error;
mod fleet;
mod gauges;
mod instance;
mod logs;
mod planning;
mod platform;
mod readiness;
mod registry;
mod release;
mod releasing;
mod rollout;
mod samples;
mod secrets;
mod status;
mod store;
mod streams;
mod topic_options;

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use api::Access;
use leat_runtime::lifecycle;
use leat_topology::{Arguments, Catalog};

use crate::error::Result;
use crate::fleet::Fleet;
use crate::gauges::Gauges;
use crate::platform::Platform;
use crate::samples::Samples;
use crate::store::Store;

/// The variable that holds the token, for the server and for its clients.
pub const TOKEN_VARIABLE: &str = "LEAT_SERVER_TOKEN";

pub struct ServerSettings {
    pub address: SocketAddr,
    pub access: Access,
    pub data_dir: PathBuf,
    pub catalog: &'static Catalog,
    /// The `leat` command.
    pub program: PathBuf,
    /// Options for every app that does not set them itself, such as `brokers`.
    pub defaults: Arguments,
    pub ready_timeout: Duration,
}

struct Server {
    platform: Arc<Platform>,
    store: Arc<Store>,
    fleet: Fleet,
    gauges: Gauges,
    samples: Samples,
    /// Held during a replay or a discard, since two of them for one app would fence each other.
    settling: Mutex<HashMap<String, Arc<Mutex<()>>>>,
    /// The streams that are being changed.
    busy: Mutex<HashSet<String>>,
    ready_timeout: Duration,
}

/// Serves until it is asked to stop. Deployed streams run on.
pub async fn serve(settings: ServerSettings) -> Result<()> {
    let ServerSettings { address, access, data_dir, catalog, program, defaults, ready_timeout } = settings;
    let stop = lifecycle::stop_request()?;
    let (folder, lock) = data_dir::claim(&data_dir)?;

    let store = Arc::new(Store::open(&folder.join(data_dir::DATABASE))?);
    for release in store.all_deployed()? {
        // It could not start such an app again when it dies.
        if let Some(app) = release.apps.iter().find(|app| app.planned(catalog).is_err()) {
            let (stream, name) = (&release.stream, &app.app);
            return Err(
                format!("the deployed stream {stream} has the app `{name}`; name its program with --app").into()
            );
        }
    }
    let listener = tokio::net::TcpListener::bind(address).await;
    let listener = listener.map_err(|error| format!("cannot listen on {address}: {error}; choose another --port"))?;
    let address = listener.local_addr().map_err(|error| error.to_string())?;
    tracing::info!("keeping its data in {}", folder.display());
    let platform = Arc::new(Platform::new(catalog, program, folder, &defaults));
    let fleet = Fleet::take_up(platform.clone(), store.clone())?;
    let (gauges, samples, settling, busy) = Default::default();
    let server = Arc::new(Server { platform, store, fleet, gauges, samples, settling, busy, ready_timeout });

    server.resume()?;
    repeat(&server, fleet::INTERVAL, |server| server.fleet.revive());
    repeat(&server, gauges::INTERVAL, Server::measure_instances);
    repeat(&server, gauges::KAFKA_INTERVAL, Server::measure_kafka);
    tracing::info!("listening on http://{address}");
    tracing::info!("ready");
    let service = api::routes(server, access).into_make_service_with_connect_info::<api::Peer>();
    match stop.run_until_cancelled(axum::serve(listener, service).into_future()).await {
        Some(outcome) => outcome.map_err(|error| error.to_string().into()),
        None => {
            tracing::info!("stopped; deployed streams run on, until `leat stream undeploy` ends them");
            // A rollout may be at work until the process ends, and the folder is this server's until then.
            std::mem::forget(lock);
            Ok(())
        }
    }
}

fn repeat(server: &Arc<Server>, interval: Duration, work: fn(&Server)) {
    let server = server.clone();
    std::thread::spawn(move || {
        loop {
            work(&server);
            std::thread::sleep(interval);
        }
    });
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
