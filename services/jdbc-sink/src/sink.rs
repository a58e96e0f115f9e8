use std::collections::HashSet;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use leat_core::app::{
    Batch, Claim, Destination, FallbackKey, OpenContext, Overwrites, Partition, Sink, SinkError, Span, StoredOffset,
    Written,
};
use leat_core::secret::excerpt;
use prometheus::IntCounter;

use crate::database::{Database, DatabaseError};
use crate::mapping::Mapping;
use crate::metrics;
use crate::offset_tables::OffsetTables;
use crate::options::JdbcOptions;
use crate::rows::{MAX_UNKNOWN_FIELDS, Row, Rows};
use crate::schema::{self, NewColumns};
use crate::statements::Statements;
use crate::table::Table;
use crate::transaction::Transaction;

/// How long the table's indexes and triggers are taken to be unchanged. Each transaction checks its columns.
const DESCRIPTION_LIFE: Duration = Duration::from_secs(2);
/// How often one write starts again for a change of the table that its description then does not show. After that the
/// runner pauses, and says so. Real changes are not counted, as instances that widen one table make many.
const MOST_FALSE_ALARMS: u32 = 8;

pub struct JdbcSink {
    settings: JdbcOptions,
    /// A call takes the connection out and puts it back only on success. So a call that fails or is dropped
    /// closes it, and no transaction is ever continued.
    database: Option<Database>,
    offset_tables: Option<OffsetTables>,
    destination: Option<Destination>,
    /// With the time when its table was described. It too is put back only on success.
    mapping: Option<(Mapping, Instant)>,
    logged_summary: String,
    warned_fields: HashSet<String>,
    /// See [`Statements::updates_first`].
    updates_first: bool,
    ignored_fields: Option<IntCounter>,
}

#[async_trait]
impl Sink for JdbcSink {
    async fn open(&mut self, open_context: &OpenContext) -> Result<(), SinkError> {
        self.ignored_fields = Some(metrics::ignored_fields(&open_context.label).map_err(SinkError::Stop)?);
        match self.try_open(open_context.stores_offsets).await {
            Err(DatabaseError::Setup(cause)) => Err(SinkError::Stop(self.located(&cause))),
            outcome => outcome.map_err(|failure| self.instruction(failure)),
        }
    }

    fn destination(&self) -> Option<Destination> {
        self.destination.clone()
    }

    async fn stored(&mut self, partitions: &[Partition]) -> Result<Vec<Option<StoredOffset>>, SinkError> {
        self.try_stored(partitions).await.map_err(|failure| self.instruction(failure))
    }

    async fn claim(&mut self, claims: &[Claim]) -> Result<Option<Vec<StoredOffset>>, SinkError> {
        self.try_claim(claims).await.map_err(|failure| self.instruction(failure))
    }

    async fn write(&mut self, batch: &Batch) -> Result<Written, SinkError> {
        self.try_write(batch).await.map_err(|failure| self.instruction(failure))
    }

    fn overwrites(&self) -> Option<Overwrites> {
        let (mapping, _) = self.mapping.as_ref().filter(|_| self.settings.upserts)?;
        let (settings, has_version) = (&self.settings, self.settings.version_column.is_some());
        let fields = if mapping.table.exists() { mapping.key_fields() } else { Some(settings.key_columns.clone()) };
        let Some(fields) = fields.filter(|_| settings.compares_keys_exactly) else {
            return Some(Overwrites::with_unknown_key(has_version));
        };
        let inexact = fields.iter().zip(mapping.exact_key_parts()).filter(|(_, is_exact)| !is_exact);
        let inexact_fields = inexact.map(|(field, _)| field.clone()).collect();
        Some(Overwrites { fields, inexact_fields, otherwise: FallbackKey::RecordKey, has_version })
    }

    async fn probe(&mut self) -> Result<(), SinkError> {
        self.try_probe().await.map_err(|failure| self.instruction(failure))
    }

    async fn forget_dead_letters(&mut self, published: &[Span]) -> Result<(), SinkError> {
        self.try_forget(published).await.map_err(|failure| self.instruction(failure))
    }
}

impl JdbcSink {
    pub fn new(settings: JdbcOptions) -> Self {
        Self {
            settings,
            database: None,
            offset_tables: None,
            destination: None,
            mapping: None,
            logged_summary: String::new(),
            warned_fields: HashSet::new(),
            updates_first: false,
            ignored_fields: None,
        }
    }

    async fn try_open(&mut self, stores_offsets: bool) -> Result<(), DatabaseError> {
        let mut database = Database::connect(&self.settings.address, self.settings.initializes).await?;
        let mapping = self.describe(&mut database).await?;
        mapping.table.check_rights(&mut database).await?;
        if stores_offsets {
            self.offset_tables = Some(OffsetTables::open(&mut database, &mapping.table).await?);
        }
        if !self.settings.address.ignored.is_empty() {
            tracing::warn!("these URL parameters have no effect: {}", self.settings.address.ignored.join(", "));
        }
        // Each schema has offsets of its own.
        let (address, Table { schema, name, .. }) = (self.settings.address.location(), &mapping.table);
        self.destination = Some(Destination { database: format!("{address} (schema {schema})"), table: name.clone() });
        (self.database, self.mapping) = (Some(database), Some((mapping, Instant::now())));
        Ok(())
    }

    async fn try_stored(&mut self, partitions: &[Partition]) -> Result<Vec<Option<StoredOffset>>, DatabaseError> {
        let Some(offset_tables) = &self.offset_tables else { return Ok(vec![None; partitions.len()]) };
        let (mut database, mut stored) = (connected(self.database.take(), &self.settings).await?, Vec::new());
        for partition in partitions {
            stored.push(offset_tables.stored(&mut database, partition).await?);
        }
        self.database = Some(database);
        Ok(stored)
    }

    async fn try_claim(&mut self, claims: &[Claim]) -> Result<Option<Vec<StoredOffset>>, DatabaseError> {
        let Some(offset_tables) = &mut self.offset_tables else { return Ok(None) };
        let mut database = connected(self.database.take(), &self.settings).await?;
        let stored_offsets = offset_tables.claim(&mut database, claims).await?;
        self.database = Some(database);
        Ok(Some(stored_offsets))
    }

    async fn try_probe(&mut self) -> Result<(), DatabaseError> {
        // A server or a firewall may have closed a connection that was idle, which is no outage.
        let mut database = self.database.take();
        if let Some(known) = &mut database
            && known.run(vec!["SELECT 1".into()]).await.is_err()
        {
            database = None;
        }
        self.database = Some(connected(database, &self.settings).await?);
        Ok(())
    }

    async fn try_forget(&mut self, published: &[Span]) -> Result<(), DatabaseError> {
        let Some(offset_tables) = self.offset_tables.as_ref().filter(|_| !published.is_empty()) else { return Ok(()) };
        let mut database = connected(self.database.take(), &self.settings).await?;
        database.run_alone(published.iter().map(|span| offset_tables.forget(span)).collect()).await?;
        self.database = Some(database);
        Ok(())
    }

    async fn try_write(&mut self, batch: &Batch) -> Result<Written, DatabaseError> {
        let last_call_failed = self.database.is_none();
        let known = self.mapping.take().filter(|(_, described)| described.elapsed() < DESCRIPTION_LIFE);
        let mut database = connected(self.database.take(), &self.settings).await?;
        if let Some(offset_tables) = self.offset_tables.as_ref().filter(|_| last_call_failed) {
            // The server may not have noticed that the last connection is gone, and still hold its locks.
            offset_tables
                .evict(&mut database, &batch.spans.iter().map(|span| &span.partition).collect::<Vec<_>>())
                .await?;
        }
        let mut is_fresh = known.is_none();
        let (mut mapping, mut described) = match known {
            Some(known) => known,
            None => (self.describe(&mut database).await?, Instant::now()),
        };
        let (dialect, mut false_alarms) = (database.dialect, 0);
        let written = loop {
            let read = Rows::read(&self.settings, dialect, &mapping, &batch.entries);
            if let Some(table) = self.changed_table(&mut database, &mapping, batch, &read, is_fresh).await? {
                (mapping, described, is_fresh) = (self.map(&database, table)?, Instant::now(), true);
                continue;
            }
            self.warn_of_unknown_fields(&mapping.table, &read);
            let (upserts, updates_first) = (self.settings.upserts, self.updates_first);
            let statements = Statements { dialect, mapping: &mapping, upserts, updates_first };
            let mut transaction = Transaction::new(&mut database, statements, self.offset_tables.as_ref(), batch);
            let outcome = transaction.write(&read.rows, read.rejected).await;
            self.updates_first = transaction.statements.updates_first;
            if outcome == Err(DatabaseError::TableChanged) {
                transaction.roll_back().await?;
                let anew = self.describe(&mut database).await?;
                false_alarms += u32::from(anew.table == mapping.table);
                if false_alarms > MOST_FALSE_ALARMS {
                    return Err(DatabaseError::TableChanged);
                }
                (mapping, described, is_fresh) = (anew, Instant::now(), true);
                continue;
            }
            let rejected = outcome?;
            let is_written = |row: &&Row<'_>| rejected.binary_search_by_key(&row.entry, |(entry, _)| *entry).is_err();
            let ignored = read.rows.iter().filter(is_written).map(|row| row.ignored_fields).sum();
            self.ignored_fields.iter().for_each(|counter| counter.inc_by(ignored));
            break Written { rejected, stray_key: read.stray_key, ..Written::default() };
        };
        (self.database, self.mapping) = (Some(database), Some((mapping, described)));
        Ok(written)
    }

    /// Before anything is rejected or left out: has someone changed the table to fit it, or may the sink?
    async fn changed_table(
        &mut self,
        database: &mut Database,
        mapping: &Mapping,
        batch: &Batch,
        read: &Rows<'_>,
        is_fresh: bool,
    ) -> Result<Option<Table>, DatabaseError> {
        let is_skipping_deletes = !mapping.table.exists();
        if read.rejected.is_empty() && self.new_unknown_fields(read).next().is_none() && !is_skipping_deletes {
            return Ok(None);
        }
        if !is_fresh {
            let table = schema::prepare(&self.settings, database).await?;
            if table != mapping.table {
                return Ok(Some(table));
            }
        }
        let wanted = NewColumns::for_fields(&self.settings, database.dialect, mapping, &batch.entries);
        if wanted.is_empty() { Ok(None) } else { wanted.make(&self.settings, database, &mapping.table).await.map(Some) }
    }

    async fn describe(&mut self, database: &mut Database) -> Result<Mapping, DatabaseError> {
        let table = schema::prepare(&self.settings, database).await?;
        self.map(database, table)
    }

    fn map(&mut self, database: &Database, table: Table) -> Result<Mapping, DatabaseError> {
        let mapping = Mapping::new(&self.settings, database.dialect, table)?;
        let summary = mapping.summary(&self.settings);
        if summary != self.logged_summary {
            tracing::info!("{}", self.located(&summary));
            self.logged_summary = summary;
        }
        Ok(mapping)
    }

    fn new_unknown_fields<'r>(&self, read: &'r Rows<'_>) -> impl Iterator<Item = &'r str> {
        let room = MAX_UNKNOWN_FIELDS.saturating_sub(self.warned_fields.len());
        read.unknown_fields
            .iter()
            .map(|name| &**name)
            .filter(|name| !self.warned_fields.contains(&shown(name)))
            .take(room)
    }

    fn warn_of_unknown_fields(&mut self, table: &Table, read: &Rows<'_>) {
        for name in self.new_unknown_fields(read).map(shown).collect::<Vec<_>>() {
            tracing::warn!("{table} has no column for the field {name:?}, so it is left out; --evolve would add one");
            self.warned_fields.insert(name);
        }
    }

    fn instruction(&self, failure: DatabaseError) -> SinkError {
        match failure {
            DatabaseError::Fenced => SinkError::Fenced,
            DatabaseError::UnknownFormat(cause) => SinkError::Stop(self.located(&cause)),
            DatabaseError::Undecided(cause) => SinkError::Undecided(self.located(&cause)),
            DatabaseError::Setup(cause) | DatabaseError::Outage(cause) => SinkError::Retry(self.located(&cause)),
            DatabaseError::Refused(refusal) => SinkError::Retry(self.located(&refusal.to_string())),
            DatabaseError::SessionGone => SinkError::Retry(self.located("a session has ended")),
            DatabaseError::TableChanged => SinkError::Retry(self.located("the table has just been changed")),
        }
    }

    fn located(&self, message: &str) -> String {
        format!("{}: {message}", self.settings.address.label())
    }
}

/// A SQLite file that has gone since the start is not made again, as its offsets have gone with it.
async fn connected(database: Option<Database>, settings: &JdbcOptions) -> Result<Database, DatabaseError> {
    match database {
        Some(database) => Ok(database),
        None => Database::connect(&settings.address, false).await,
    }
}

fn shown(field: &str) -> String {
    excerpt(field, 100)
}
