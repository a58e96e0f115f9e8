//! The health, status, metrics and state endpoints.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;

use crate::queries::{self, Queryable};
use crate::{Health, metrics};

type Apps = State<Arc<[Health]>>;

/// Serves in the background for as long as the process runs, and returns the URL. `/state` is that of the first of
/// `states`, unless a request names another.
pub async fn serve(
    host: IpAddr,
    port: u16,
    apps: Arc<[Health]>,
    states: Vec<Arc<Queryable>>,
) -> Result<String, String> {
    let address = SocketAddr::new(host, port);
    let failed = |error| format!("cannot listen on {address}: {error}; choose another --admin-port");
    let listener = TcpListener::bind(address).await.map_err(failed)?;
    let url = format!("http://{}", listener.local_addr().map_err(failed)?);
    let routes = Router::new()
        .route("/health/live", get(async |State(apps): Apps| answer(apps.iter().try_for_each(Health::liveness))))
        .route("/health/ready", get(async |State(apps): Apps| answer(apps.iter().try_for_each(Health::readiness))))
        .route(
            "/metrics",
            get(async |State(apps): Apps| ([("content-type", prometheus::TEXT_FORMAT)], metrics::render(&apps))),
        )
        .route("/status", get(async |State(apps): Apps| status(&apps)))
        .with_state(apps)
        .merge(queries::routes(states, host.to_canonical().is_loopback()));
    tokio::spawn(accept(listener, routes));
    Ok(url)
}

/// `axum::serve` would link HTTP/2 into every service, and let a silent client keep its connection for ever.
async fn accept(mut listener: TcpListener, routes: Router) {
    loop {
        let (socket, _) = Listener::accept(&mut listener).await;
        let service = TowerToHyperService::new(routes.clone());
        tokio::spawn(http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service));
    }
}

fn status(apps: &[Health]) -> impl IntoResponse + use<> {
    ([("content-type", "application/json")], serde_json::to_string(&metrics::status(apps)).unwrap_or_default() + "\n")
}

fn answer(health: Result<(), String>) -> (StatusCode, String) {
    match health {
        Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
        Err(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason + "\n"),
    }
}
