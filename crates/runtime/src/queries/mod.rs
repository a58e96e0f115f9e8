//! `GET /state`: reads the committed state of the partitions that are here, and asks the owners of the others.

mod page;
mod request;

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock};

use axum::Router;
use axum::extract::State;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::future::{BoxFuture, try_join_all};
use leat_core::app::{Queries, SharedView};
use page::Page;
use request::Request;

use crate::Stage;
use crate::authorization::Accepted;

/// Each partition can fill a page by itself, so memory goes with this number.
const PARTITIONS_AT_ONCE: usize = 4;

/// Knows where the partitions of an app's state are.
pub trait Owners: Send + Sync {
    /// The partition that holds a key or, given none, all partitions.
    fn partitions(&self, key: Option<&[u8]>) -> Result<Vec<i32>, String>;

    /// Sends `GET target` to the admin port of the partition's owner, with the bearer token if there is one, and
    /// returns the body of a 200 answer. The target names the partition, so the owner does not pass it on again.
    fn ask<'a>(
        &'a self,
        partition: i32,
        target: &'a str,
        token: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Vec<u8>, String>>;
}

/// The state of one app, as this process can answer for it.
pub struct Queryable {
    label: String,
    group: String,
    /// Otherwise a key is wherever its producer put it, which may have hashed it in another way.
    places_keys: bool,
    queries: Queries,
    /// `None` if the one partition, 0, is always here.
    owners: Option<Arc<dyn Owners>>,
    views: RwLock<BTreeMap<i32, SharedView>>,
}

type Refusal = (StatusCode, String);

impl Queryable {
    /// `None` for an app that answers no queries.
    pub fn of(stage: &Stage, owners: Option<Arc<dyn Owners>>) -> Option<Arc<Self>> {
        let stage = stage.stateful.as_ref()?;
        let queries = stage.declared.queries.clone()?;
        let (label, group, places_keys) = (stage.label.clone(), stage.group.clone(), stage.declared.rekey.is_some());
        Some(Arc::new(Self { label, group, places_keys, queries, owners, views: RwLock::default() }))
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    /// Answers for a partition from now on. Call it once the partition is restored.
    pub fn publish(&self, partition: i32, view: SharedView) {
        self.views.write().unwrap_or_else(PoisonError::into_inner).insert(partition, view);
    }

    /// Answers for a partition no more, since another instance may come to own it.
    pub fn withdraw(&self, partition: i32) {
        self.views.write().unwrap_or_else(PoisonError::into_inner).remove(&partition);
    }

    fn admits(&self, headers: &HeaderMap) -> bool {
        self.queries.token.as_ref().is_none_or(|token| Accepted::new([token.expose()]).has_bearer_of(headers))
    }

    async fn page(&self, request: &Request) -> Result<Page, String> {
        let Some(owners) = self.owners.as_ref().filter(|_| request.partition.is_none()) else {
            return self.page_of(request.partition.unwrap_or(0), request).await;
        };
        let page = self.page_of_all(owners.partitions(request.key.as_deref())?, request).await?;
        if page.rows.is_empty() && request.key.is_some() && !self.places_keys {
            return self.page_of_all(owners.partitions(None)?, request).await;
        }
        Ok(page)
    }

    async fn page_of_all(&self, partitions: Vec<i32>, request: &Request) -> Result<Page, String> {
        let (mut page, mut request) = (Page::default(), request.clone());
        for some in partitions.chunks(PARTITIONS_AT_ONCE) {
            let mut pages = try_join_all(some.iter().map(|&partition| self.page_of(partition, &request))).await?;
            pages.push(page);
            page = Page::merge(pages, request.query.limit)?;
            request.query.to = page.last_key().or(request.query.to);
        }
        Ok(page)
    }

    async fn page_of(&self, partition: i32, request: &Request) -> Result<Page, String> {
        let view = self.views.read().unwrap_or_else(PoisonError::into_inner).get(&partition).cloned();
        match (view, self.owners.as_ref().filter(|_| request.partition.is_none())) {
            (Some(view), _) => {
                let (answer, query) = (self.queries.answer, request.query.clone());
                let read = move || {
                    let page = Page::read(|query| answer(&*view, query), query);
                    view.check().map(|()| page)
                };
                tokio::task::spawn_blocking(read)
                    .await
                    .map_err(|error| error.to_string())?
                    .map_err(|error| error.to_string())
            }
            (None, Some(owners)) => {
                let target = request.target_for(&self.group, partition);
                let token = self.queries.token.as_ref().map(|token| token.expose().as_str());
                let body = owners.ask(partition, &target, token).await?;
                serde_json::from_slice(&body).map_err(|error| format!("the owner of partition {partition}: {error}"))
            }
            (None, None) => Err(format!("partition {partition} is not on this instance, or is being restored")),
        }
    }
}

type Apps = State<Arc<[Arc<Queryable>]>>;

/// The listener's address decides whether a token is needed. The client's would not do, since a proxy beside the app
/// makes every client look local.
pub(crate) fn routes(apps: Vec<Arc<Queryable>>, is_on_loopback: bool) -> Router {
    let handler = get(move |State(apps): Apps, uri: Uri, headers: HeaderMap| async move {
        respond(answer(&apps, is_on_loopback, &uri, &headers).await)
    });
    let routes = ["/state", "/state/", "/state/{*key}"].into_iter();
    routes.fold(Router::new(), |router, path| router.route(path, handler.clone())).with_state(apps.into())
}

async fn answer(
    apps: &[Arc<Queryable>],
    is_on_loopback: bool,
    uri: &Uri,
    headers: &HeaderMap,
) -> Result<String, Refusal> {
    let request = Request::parse(uri).map_err(|reason| (StatusCode::BAD_REQUEST, reason))?;
    let app = apps
        .iter()
        .find(|app| request.app.as_ref().is_none_or(|name| [&app.label, &app.group].contains(&name)))
        .ok_or_else(|| {
            let labels: Vec<_> = apps.iter().map(|app| app.label()).collect();
            let known = if labels.is_empty() { "none".to_owned() } else { labels.join(", ") };
            (StatusCode::NOT_FOUND, format!("no such app has state to query here; those that have: {known}"))
        })?;
    if app.queries.token.is_none() && !is_on_loopback {
        let reason =
            "other hosts can reach this port, so state is served only with a token; start the app with --state-token";
        return Err((StatusCode::FORBIDDEN, reason.to_owned()));
    } else if !app.admits(headers) {
        return Err((StatusCode::UNAUTHORIZED, "send the --state-token as `Authorization: Bearer …`".to_owned()));
    } else if request.picks_windows() && !app.queries.is_windowed {
        return Err((StatusCode::BAD_REQUEST, "`since` and `until` pick windows, and this app has none".to_owned()));
    }
    let page = app.page(&request).await.map_err(|reason| (StatusCode::SERVICE_UNAVAILABLE, reason))?;
    let is_single = request.key.is_some() && !app.queries.is_windowed && request.partition.is_none();
    let body = match page.rows.first() {
        Some(row) if is_single => serde_json::to_string(row),
        None if is_single => return Err((StatusCode::NOT_FOUND, "this key has no value".to_owned())),
        _ => serde_json::to_string(&page),
    };
    body.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

fn respond(answer: Result<String, Refusal>) -> Response {
    let as_json = |(status, reason)| (status, serde_json::json!({ "error": reason }).to_string());
    let (status, body) = answer.map_or_else(as_json, |body| (StatusCode::OK, body));
    let mut response = (status, [(CONTENT_TYPE, "application/json")], body + "\n").into_response();
    response.headers_mut().extend(match status {
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
        StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, HeaderValue::from_static("1"))),
        _ => None,
    });
    response
}
