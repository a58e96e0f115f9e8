//! Creates topics so that they outlast the loss of a broker's disk. Kafka's own default is one replica.

use rdkafka::error::RDKafkaErrorCode as Code;

use crate::client::cluster::Cluster;
use crate::client::{Description, NewTopic};
use crate::failure::Failure;

pub const REPLICAS: i32 = 3;
/// With one, `acks=all` is answered by the leader alone once the other replicas have fallen behind.
pub const MIN_IN_SYNC: (&str, i32) = ("min.insync.replicas", 2);

/// Creates the topic if it is missing. The inner error is a name that Kafka will never take.
pub fn ensure(cluster: &Cluster, name: &str, new: &NewTopic) -> Result<Result<Description, String>, Failure> {
    if let Some(description) = cluster.describe(name)? {
        return Ok(Ok(description));
    }
    let defaults = cluster.broker_configs()?;
    let default_of = |setting: &str| defaults.get(setting).and_then(|value| value.parse().ok()).unwrap_or(1);
    // Kafka does not say how many brokers it has, only how many are up, so each count is tried in turn. The last try
    // leaves it to the broker, whose policy may allow nothing else.
    let factors = match new.replication_factor {
        Some(given) => vec![Some(given)],
        None => vec![Some(REPLICAS.max(default_of("default.replication.factor"))), Some(2), None],
    };
    let mut refusal = String::new();
    for replication_factor in factors {
        let mut attempt = NewTopic { replication_factor, ..new.clone() };
        if replication_factor >= Some(REPLICAS) && default_of(MIN_IN_SYNC.0) < MIN_IN_SYNC.1 {
            attempt.configs.entry(MIN_IN_SYNC.0.to_owned()).or_insert(MIN_IN_SYNC.1.to_string());
        }
        let fault = match cluster.create(name, &attempt)? {
            Ok(description) => return Ok(Ok(description)),
            Err(fault) => fault,
        };
        refusal = format!(
            "the topic {name} is missing, and Kafka refuses to create it: {}",
            fault.text.trim_end_matches('.')
        );
        match fault.code {
            Code::InvalidReplicationFactor | Code::PolicyViolation => {}
            Code::InvalidTopic => return Ok(Err(refusal)),
            Code::InvalidConfig => return Err(Failure::Stop(format!("{refusal}; check --topic.*"))),
            _ => break,
        }
    }
    Err(Failure::Pause(format!("{refusal}; create it, and the app will go on")))
}
