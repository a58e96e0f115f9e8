//! Finds the owner of a partition for a query. Each owner leaves its address in the offsets that it commits.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::Request;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use leat_core::app::Queries;
use leat_runtime::queries::Owners;

use crate::client::cluster::{Cluster, TopicPartition};
use crate::client::partition_of;
use crate::group::OffsetMetadata;
use crate::topics::Topics;

const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
/// Far above a page, and its last row, as JSON.
const MAX_ANSWER_BYTES: usize = 128 << 20;

pub struct OwnerDirectory {
    cluster: Arc<Cluster>,
    known: Mutex<Known>,
    client: Client<HttpConnector, Empty<Bytes>>,
}

#[derive(Default)]
struct Known {
    /// The partitions of an input whose owners are those of the state.
    partitions: Vec<TopicPartition>,
    addresses: BTreeMap<i32, String>,
}

pub fn own_address(queries: &Queries, admin_url: &str) -> String {
    let bound = admin_url.trim_start_matches("http://");
    queries.address.clone().unwrap_or_else(|| match bound.parse::<SocketAddr>() {
        Ok(bound) if bound.ip().is_unspecified() => {
            format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), bound.port())
        }
        _ => bound.to_owned(),
    })
}

impl OwnerDirectory {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self { cluster, known: Mutex::default(), client: Client::builder(TokioExecutor::new()).build_http() }
    }

    pub fn set_topics(&self, topics: &Topics) {
        let Some(state) = &topics.state else { return };
        let feeding = topics.read().find(|topic| state.feeding.contains(&topic.name));
        *self.known() = Known {
            partitions: feeding.iter().flat_map(|topic| topic.topic_partitions()).collect(),
            ..Known::default()
        };
    }

    async fn look_up(&self, partition: i32) -> Result<String, String> {
        let (cluster, partitions) = (self.cluster.clone(), self.known().partitions.clone());
        let offsets = tokio::task::spawn_blocking(move || cluster.committed_offsets(&partitions)).await;
        let offsets = offsets.map_err(|error| error.to_string())?.map_err(|error| error.to_string())?.into_iter();
        let mut known = self.known();
        known.addresses = offsets
            .filter_map(|((_, number), committed)| {
                Some((number, OffsetMetadata::of(&committed).ok()??.state?.address?))
            })
            .collect();
        let address = known.addresses.get(&partition).cloned();
        address.ok_or_else(|| format!("partition {partition} has no owner yet, or one without an --admin-port"))
    }

    async fn get(&self, address: &str, target: &str, token: Option<&str>) -> Result<Vec<u8>, String> {
        let exchange = async {
            let mut request = Request::get(format!("http://{address}{target}"));
            if let Some(token) = token {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            let (head, body) = self.client.request(request.body(Empty::new())?).await?.into_parts();
            let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await?.to_bytes();
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>((head.status, body))
        };
        match tokio::time::timeout(QUERY_TIMEOUT, exchange).await {
            Ok(Ok((status, body))) if status.is_success() => Ok(body.into()),
            Ok(Ok((status, _))) => Err(format!("the instance at {address} answers {status}")),
            _ => Err(format!("the instance at {address} does not answer; it has gone, or needs --advertised-address")),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Owners for OwnerDirectory {
    fn partitions(&self, key: Option<&[u8]>) -> Result<Vec<i32>, String> {
        match (self.known().partitions.len() as i32, key) {
            (0, _) => Err("the app is starting".to_owned()),
            (count, Some(key)) => Ok(vec![partition_of(key, count)]),
            (count, None) => Ok((0..count).collect()),
        }
    }

    fn ask<'a>(
        &'a self,
        partition: i32,
        target: &'a str,
        token: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Vec<u8>, String>> {
        Box::pin(async move {
            let remembered = self.known().addresses.get(&partition).cloned();
            if let Some(address) = remembered
                && let Ok(body) = self.get(&address, target, token).await
            {
                return Ok(body);
            }
            let address = self.look_up(partition).await?;
            self.get(&address, target, token).await.map_err(|reason| format!("partition {partition}: {reason}"))
        })
    }
}
