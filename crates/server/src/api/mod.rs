//! The REST API. Data Flow's routes are at its paths, and Leat's own are under `/leat`.

mod access;
mod apps;
mod call;
mod dashboard;
mod dead_letters;
mod deployments;
mod inspect;
mod logs;
mod peer;
mod runtime;
mod state;
mod trial;

use std::sync::Arc;

pub use access::Access;
use axum::Router;
use axum::http::{Method, Uri};
use axum::middleware::from_fn_with_state;
use axum::routing::MethodFilter;
pub use peer::Peer;

use self::call::Handler;
use crate::Server;
use crate::error::Error;

const GET: MethodFilter = MethodFilter::GET;
const POST: MethodFilter = MethodFilter::POST;
const PUT: MethodFilter = MethodFilter::PUT;
const DELETE: MethodFilter = MethodFilter::DELETE;

const ROUTES: &[(MethodFilter, &str, Handler)] = &[
    (GET, "/", runtime::index),
    (GET, "/about", runtime::about),
    (GET, "/streams/definitions", deployments::definitions),
    (POST, "/streams/definitions", deployments::create),
    (DELETE, "/streams/definitions", deployments::destroy),
    (GET, "/streams/definitions/{name}", deployments::definition),
    (DELETE, "/streams/definitions/{name}", deployments::destroy),
    (GET, "/streams/definitions/{name}/related", deployments::related),
    (GET, "/streams/definitions/{name}/applications", apps::of_stream),
    (GET, "/streams/validation/{name}", deployments::validation),
    (DELETE, "/streams/deployments", deployments::undeploy),
    (GET, "/streams/deployments/{name}", deployments::info),
    (POST, "/streams/deployments/{name}", deployments::deploy),
    (DELETE, "/streams/deployments/{name}", deployments::undeploy),
    (POST, "/streams/deployments/update/{name}", deployments::update),
    (POST, "/streams/deployments/rollback/{name}/{version}", deployments::rollback),
    (POST, "/streams/deployments/scale/{name}/{label}/instances/{count}", deployments::scale),
    (GET, "/streams/deployments/history/{name}", deployments::history),
    (GET, "/streams/deployments/manifest/{name}/{version}", deployments::manifest),
    (GET, "/streams/deployments/platform/list", runtime::platforms),
    (GET, "/streams/logs/{name}", logs::texts),
    (GET, "/streams/logs/{name}/{label}", logs::texts),
    (GET, "/apps", apps::list),
    (POST, "/apps", apps::import),
    (DELETE, "/apps", apps::unregister_all),
    (GET, "/apps/{type}/{name}", apps::info),
    (POST, "/apps/{type}/{name}", apps::register),
    (DELETE, "/apps/{type}/{name}", apps::unregister),
    (GET, "/apps/{type}/{name}/{version}", apps::info),
    (POST, "/apps/{type}/{name}/{version}", apps::register),
    (PUT, "/apps/{type}/{name}/{version}", apps::make_default),
    (DELETE, "/apps/{type}/{name}/{version}", apps::unregister),
    (GET, "/runtime/apps", runtime::apps),
    (GET, "/runtime/apps/{app}", runtime::app),
    (GET, "/runtime/apps/{app}/instances", runtime::instances),
    (GET, "/runtime/apps/{app}/instances/{instance}", runtime::instance),
    (GET, "/runtime/streams", runtime::streams),
    (GET, "/runtime/streams/{names}", runtime::streams),
    (GET, "/leat/streams", inspect::streams),
    (GET, "/leat/streams/{name}", inspect::stream),
    (GET, "/leat/streams/{name}/records/{topic}", inspect::records),
    (GET, "/leat/streams/{name}/records/{topic}/recent", inspect::recent_records),
    (GET, "/leat/streams/{name}/logs", logs::lines),
    (GET, "/leat/streams/{name}/apps/{label}/state", state::state),
    (GET, "/leat/streams/{name}/apps/{label}/state/newest", state::newest),
    (GET, "/leat/streams/{name}/apps/{label}/dead-letters", dead_letters::list),
    (GET, "/leat/streams/{name}/apps/{label}/dead-letters/page", dead_letters::page),
    (GET, "/leat/streams/{name}/apps/{label}/dead-letters/ids", dead_letters::ids),
    (POST, "/leat/streams/{name}/apps/{label}/dead-letters/{settlement}", dead_letters::settle),
    (POST, "/leat/apply", deployments::apply),
    (POST, "/leat/try", trial::trial),
    (GET, "/leat/options", apps::common_options),
];

pub fn routes(server: Arc<Server>, access: Access) -> Router {
    let access = Arc::new(access);
    let api = ROUTES
        .iter()
        .fold(Router::new(), |router, &(method, path, handler)| router.route(path, call::route(method, handler)));
    api.fallback(async |method: Method, uri: Uri| Error::unknown(format!("there is no route {method} {}", uri.path())))
        .with_state(server)
        .layer(from_fn_with_state(access.clone(), access::authenticate))
        .merge(dashboard::routes())
        .layer(from_fn_with_state(access, access::guard))
}
