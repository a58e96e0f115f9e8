use std::collections::{BTreeMap, HashMap};

use async_trait::async_trait;
use leat_core::Rejection;
use leat_core::app::{
    Batch, Claim, Destination, FallbackKey, OpenContext, Overwrites, Partition, Sink, SinkError, Span, StoredOffset,
    Unfinished, Written,
};
use mongodb::bson::doc;
use mongodb::options::HostInfo;

use crate::delivery::Delivery;
use crate::document::ID;
use crate::options::{Mode, MongoOptions, Target};
use crate::server::{Server, ServerError, Verb};
use crate::writes::{Write, find_keys_of_other_types};
use crate::{changes, collections, offsets, typed};

/// Past this many, the names of prepared collections are forgotten, and each is looked at again.
const MAX_PREPARED: usize = 10_000;

pub struct MongoSink {
    settings: MongoOptions,
    /// Set by `open`. The driver reconnects by itself.
    server: Option<Server>,
    stores_offsets: bool,
    /// See [`Delivery::is_in_doubt`].
    is_in_doubt: bool,
    /// For each collection, whether its keys must be compared exactly by other means than its collation.
    prepared: HashMap<String, bool>,
}

#[async_trait]
impl Sink for MongoSink {
    async fn open(&mut self, open_context: &OpenContext) -> Result<(), SinkError> {
        self.stores_offsets = open_context.stores_offsets;
        match self.try_open().await {
            Err(ServerError::Setup(cause)) => Err(SinkError::Stop(located(&self.settings, &cause))),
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

    async fn stored(&mut self, partitions: &[Partition]) -> Result<Vec<Option<StoredOffset>>, SinkError> {
        if !self.stores_offsets {
            return Ok(vec![None; partitions.len()]);
        }
        let reading = async {
            let (server, mut stored) = (ready(&mut self.server).await?, Vec::new());
            for partition in partitions {
                stored.push(offsets::stored(server, partition).await?);
            }
            Ok(stored)
        };
        let outcome = reading.await;
        self.conclude(outcome).await
    }

    async fn claim(&mut self, claims: &[Claim]) -> Result<Option<Vec<StoredOffset>>, SinkError> {
        if !self.stores_offsets {
            return Ok(None);
        }
        let claiming = async {
            let (server, mut stored_offsets) = (ready(&mut self.server).await?, Vec::new());
            for claim in claims {
                stored_offsets.push(offsets::claim(server, claim).await?);
            }
            Ok(Some(stored_offsets))
        };
        let outcome = claiming.await;
        self.conclude(outcome).await
    }

    async fn write(&mut self, batch: &Batch) -> Result<Written, SinkError> {
        self.is_in_doubt = false;
        let outcome = self.try_write(batch).await;
        self.conclude(outcome).await
    }

    fn overwrites(&self) -> Option<Overwrites> {
        match &self.settings.mode {
            Mode::Upsert { version, .. } if !self.settings.compares_keys_exactly => {
                Some(Overwrites::with_unknown_key(version.is_some()))
            }
            Mode::Upsert { key, version } => {
                Some(Overwrites { fields: key.clone(), has_version: version.is_some(), ..Overwrites::default() })
            }
            Mode::Save => {
                Some(Overwrites { fields: vec![ID.into()], otherwise: FallbackKey::None, ..Overwrites::default() })
            }
            Mode::Insert | Mode::InsertOnce { .. } => None,
        }
    }

    fn would_repeat(&self) -> bool {
        self.is_in_doubt && matches!(self.settings.mode, Mode::Save | Mode::Insert)
    }

    async fn probe(&mut self) -> Result<(), SinkError> {
        let outcome = async { ready(&mut self.server).await?.run(doc! { "ping": 1 }).await.map(drop) }.await;
        self.conclude(outcome).await
    }

    async fn forget_dead_letters(&mut self, published: &[Span]) -> Result<(), SinkError> {
        let outcome = async { offsets::forget(ready(&mut self.server).await?, published).await }.await;
        self.conclude(outcome).await
    }
}

impl MongoSink {
    pub fn new(settings: MongoOptions) -> Self {
        Self { settings, server: None, stores_offsets: false, is_in_doubt: false, prepared: HashMap::new() }
    }

    async fn try_open(&mut self) -> Result<(), ServerError> {
        let mut server = Server::connect(&self.settings).await?;
        if let Target::Fixed(name) = &self.settings.target {
            let verbs: &[Verb] = match self.settings.mode {
                Mode::Save | Mode::Insert => &[Verb::Insert],
                Mode::InsertOnce { .. } => &[Verb::Insert, Verb::Update],
                Mode::Upsert { .. } => &[Verb::Insert, Verb::Update, Verb::Delete],
            };
            let has_loose_keys = prepare(&mut server, name, &self.settings).await?;
            server.check_rights(name, verbs).await?;
            self.prepared.insert(name.clone(), has_loose_keys);
        }
        if self.stores_offsets {
            offsets::open(&mut server).await?;
        }
        self.server = Some(server);
        Ok(())
    }

    async fn try_write(&mut self, batch: &Batch) -> Result<Written, ServerError> {
        let server = ready(&mut self.server).await?;
        let (mut writes, mut rejected) = (Vec::with_capacity(batch.entries.len()), BTreeMap::new());
        let mut entries = typed::entries(&self.settings, &batch.entries);
        changes::complete(server, &self.settings, &mut entries, &mut rejected).await?;
        for (index, entry) in entries.iter().enumerate() {
            match Write::all_of(&self.settings, index, entry) {
                Ok(its_writes) => writes.extend(its_writes),
                Err(reason) => drop(rejected.insert(index, Rejection::new(reason))),
            }
        }
        find_keys_of_other_types(server, &self.settings, &mut writes).await?;
        if self.prepared.len() > MAX_PREPARED {
            self.prepared.clear();
        }
        for write in &mut writes {
            if !self.prepared.contains_key(&*write.collection) {
                let has_loose_keys = prepare(server, &write.collection, &self.settings).await?;
                self.prepared.insert(write.collection.to_string(), has_loose_keys);
            }
            if self.prepared.get(&*write.collection) == Some(&true) {
                write.match_exactly();
            }
        }

        let has_split_entry = writes.array_windows().any(|[left, right]| left.entry == right.entry);
        let is_transactional = self.stores_offsets || (has_split_entry && server.has_transactions);
        let mut delivery = Delivery::new(server, batch, rejected);
        let outcome =
            if is_transactional { delivery.in_transactions(&writes).await } else { delivery.directly(&writes).await };
        let Delivery { done, is_in_doubt, mut rejected, .. } = delivery;
        self.is_in_doubt = is_in_doubt;
        let stray_key = writes.iter().find(|write| write.has_stray_key).map(|write| write.entry);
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
        Ok(Written { rejected: rejected.into_iter().collect(), stray_key, unfinished, ..Written::default() })
    }

    /// Leaves no transaction open while the runner pauses, and says what it should do.
    async fn conclude<T>(&mut self, outcome: Result<T, ServerError>) -> Result<T, SinkError> {
        if let Some(server) = &mut self.server {
            // If the server cannot be reached, the session's next transaction ends this one.
            let _ = server.roll_back().await;
        }
        outcome.map_err(|failure| match failure {
            ServerError::Fenced => SinkError::Fenced,
            ServerError::UnknownFormat(cause) => SinkError::Stop(located(&self.settings, &cause)),
            ServerError::Refused { reason: cause, .. }
            | ServerError::Unexplained { message: cause, .. }
            | ServerError::Conflict(cause)
            | ServerError::Setup(cause)
            | ServerError::Outage(_, cause) => SinkError::Retry(located(&self.settings, &cause)),
        })
    }
}

/// The server, without the transaction that a dropped call may have left.
async fn ready(server: &mut Option<Server>) -> Result<&mut Server, ServerError> {
    let server = server.as_mut().ok_or_else(|| ServerError::Setup("the sink has not been opened".into()))?;
    server.roll_back().await?;
    Ok(server)
}

/// Returns whether the collection would take different keys for the same, and must not.
async fn prepare(server: &mut Server, name: &str, settings: &MongoOptions) -> Result<bool, ServerError> {
    collections::prepare(server, name, &settings.mode).await?;
    Ok(settings.compares_keys_exactly && collections::has_collation(server, name).await?)
}

fn located(settings: &MongoOptions, message: &str) -> String {
    format!("{}: {message}", location(settings))
}

fn location(settings: &MongoOptions) -> String {
    let hosts = match &settings.connection.expose().host_info {
        HostInfo::HostIdentifiers(hosts) => hosts.iter().map(ToString::to_string).collect(),
        HostInfo::DnsRecord(name) => vec![name.clone()],
        _ => Vec::new(),
    };
    format!("{}/{}", hosts.join(","), settings.database)
}
