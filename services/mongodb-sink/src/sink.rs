use std::collections::{BTreeMap, HashSet};

use async_trait::async_trait;
use leat_core::Rejection;
use leat_core::app::{
    Batch, Claim, Destination, Partition, Sink, SinkError, Span, Standing, Surroundings, Unfinished, Written,
};
use mongodb::options::HostInfo;

use crate::delivery::Delivery;
use crate::options::{Mode, Settings, Target};
use crate::server::{Failure, Server, Verb};
use crate::writes::Write;
use crate::{collections, ledger};

/// Past this many, the names of prepared collections are forgotten, and each is looked at again.
const MAX_PREPARED: usize = 10_000;

pub struct MongoSink {
    settings: Settings,
    /// Set by `open`. The driver reconnects by itself.
    server: Option<Server>,
    stores_offsets: bool,
    prepared: HashSet<String>,
}

#[async_trait]
impl Sink for MongoSink {
    async fn open(&mut self, surroundings: &Surroundings) -> Result<(), SinkError> {
        self.stores_offsets = surroundings.stores_offsets;
        match self.try_open().await {
            Err(Failure::Setup(cause)) => Err(SinkError::Stop(located(&self.settings, &cause))),
            outcome => self.conclude(outcome).await,
        }
    }

    fn destination(&self) -> Option<Destination> {
        let table = match &self.settings.target {
            Target::Fixed(name) => name.clone(),
            // The expression may hold a secret.
            Target::PerRecord(_) => "a collection for each record".to_owned(),
        };
        Some(Destination { database: location(&self.settings), table })
    }

    async fn stored(&mut self, partitions: &[Partition]) -> Result<Vec<Option<Standing>>, SinkError> {
        if !self.stores_offsets {
            return Ok(vec![None; partitions.len()]);
        }
        let reading = async {
            let (server, mut stored) = (ready(&mut self.server).await?, Vec::new());
            for partition in partitions {
                stored.push(ledger::stored(server, partition).await?);
            }
            Ok(stored)
        };
        let outcome = reading.await;
        self.conclude(outcome).await
    }

    async fn claim(&mut self, claims: &[Claim]) -> Result<Option<Vec<Standing>>, SinkError> {
        if !self.stores_offsets {
            return Ok(None);
        }
        let claiming = async {
            let (server, mut standings) = (ready(&mut self.server).await?, Vec::new());
            for claim in claims {
                standings.push(ledger::claim(server, claim).await?);
            }
            Ok(Some(standings))
        };
        let outcome = claiming.await;
        self.conclude(outcome).await
    }

    async fn write(&mut self, batch: &Batch) -> Result<Written, SinkError> {
        let outcome = self.try_write(batch).await;
        self.conclude(outcome).await
    }

    async fn forget_dead_letters(&mut self, published: &[Span]) -> Result<(), SinkError> {
        let outcome = async { ledger::forget(ready(&mut self.server).await?, published).await }.await;
        self.conclude(outcome).await
    }
}

impl MongoSink {
    pub fn new(settings: Settings) -> Self {
        Self { settings, server: None, stores_offsets: false, prepared: HashSet::new() }
    }

    async fn try_open(&mut self) -> Result<(), Failure> {
        let mut server = Server::connect(&self.settings).await?;
        if let Target::Fixed(name) = &self.settings.target {
            let verbs: &[Verb] = match self.settings.mode {
                Mode::Save | Mode::Insert => &[Verb::Insert],
                Mode::InsertOnce { .. } => &[Verb::Insert, Verb::Update],
                Mode::Upsert { .. } => &[Verb::Insert, Verb::Update, Verb::Delete],
            };
            collections::prepare(&mut server, name, &self.settings.mode).await?;
            collections::check_rights(&mut server, name, verbs).await?;
            self.prepared.insert(name.clone());
        }
        if self.stores_offsets {
            ledger::open(&mut server).await?;
        }
        self.server = Some(server);
        Ok(())
    }

    async fn try_write(&mut self, batch: &Batch) -> Result<Written, Failure> {
        let server = ready(&mut self.server).await?;
        let (mut writes, mut rejected) = (Vec::with_capacity(batch.entries.len()), BTreeMap::new());
        for (index, entry) in batch.entries.iter().enumerate() {
            match Write::all_of(&self.settings, index, entry) {
                Ok(its_writes) => writes.extend(its_writes),
                Err(reason) => drop(rejected.insert(index, Rejection::new(reason))),
            }
        }
        if self.prepared.len() > MAX_PREPARED {
            self.prepared.clear();
        }
        for Write { collection, .. } in &writes {
            if !self.prepared.contains(&**collection) {
                collections::prepare(server, collection, &self.settings.mode).await?;
                self.prepared.insert(collection.to_string());
            }
        }

        let has_split_entry = writes.array_windows().any(|[left, right]| left.entry == right.entry);
        let is_transactional = self.stores_offsets || (has_split_entry && server.has_transactions);
        let mut delivery = Delivery::new(server, batch, rejected);
        let outcome =
            if is_transactional { delivery.in_transactions(&writes).await } else { delivery.directly(&writes).await };
        let Delivery { done, mut rejected, .. } = delivery;
        let unfinished = match outcome {
            Ok(()) => None,
            // With no stored offset to say so, the runner must hear what is written, or it would offer that again.
            Err(failure) if !self.stores_offsets && done > 0 => {
                rejected.retain(|&index, _| index < done);
                let reason = self.conclude::<()>(Err(failure)).await.err().map(|error| error.to_string());
                reason.map(|reason| Unfinished { from: done, reason, retry_after: None })
            }
            Err(failure) => return Err(failure),
        };
        Ok(Written { rejected: rejected.into_iter().collect(), unfinished, ..Written::default() })
    }

    /// Leaves no transaction open while the runner pauses, and says what it should do.
    async fn conclude<T>(&mut self, outcome: Result<T, Failure>) -> Result<T, SinkError> {
        if let Some(server) = &mut self.server {
            // If the server cannot be reached, the session's next transaction ends this one.
            let _ = server.roll_back().await;
        }
        outcome.map_err(|failure| match failure {
            Failure::Fenced => SinkError::Fenced,
            Failure::UnknownFormat(cause) => SinkError::Stop(located(&self.settings, &cause)),
            Failure::Refused { reason: cause, .. }
            | Failure::Conflict(cause)
            | Failure::Setup(cause)
            | Failure::Outage(_, cause) => SinkError::Retry(located(&self.settings, &cause)),
        })
    }
}

/// The server, without the transaction that a dropped call may have left.
async fn ready(server: &mut Option<Server>) -> Result<&mut Server, Failure> {
    let server = server.as_mut().ok_or_else(|| Failure::Setup("the sink has not been opened".into()))?;
    server.roll_back().await?;
    Ok(server)
}

fn located(settings: &Settings, message: &str) -> String {
    format!("{}: {message}", location(settings))
}

fn location(settings: &Settings) -> String {
    let hosts = match &settings.connection.host_info {
        HostInfo::HostIdentifiers(hosts) => hosts.iter().map(ToString::to_string).collect(),
        _ => Vec::new(),
    };
    format!("{}/{}", hosts.join(","), settings.database)
}
