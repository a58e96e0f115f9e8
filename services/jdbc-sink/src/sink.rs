use async_trait::async_trait;
use leat_core::app::{
    Batch, Claim, Destination, FallbackKey, OpenContext, Overwrites, Partition, Sink, SinkError, Span, StoredOffset,
    Written,
};
use prometheus::IntCounter;

use crate::database::{Database, DatabaseError};
use crate::offset_tables::{self, OffsetTables};
use crate::options::JdbcOptions;
use crate::record_ids::RecordIds;
use crate::rows::{Row, Rows};
use crate::schema::{self, NewColumns};
use crate::statements::Statements;
use crate::table::{Name, Table, TableName};
use crate::tables::{self, FIXED, Routes, Tables};
use crate::transaction::Transaction;
use crate::{key_change, metrics};

/// How often one write starts again for a change of the table that its description then does not show. After that the
/// runner pauses, and says so. Real changes are not counted, as instances that widen one table make many.
const MOST_FALSE_ALARMS: u32 = 8;

pub struct JdbcSink {
    settings: JdbcOptions,
    /// A call takes the connection out and puts it back only on success. So a call that fails or is dropped
    /// closes it, and no transaction is ever continued.
    database: Option<Database>,
    offset_tables: Option<OffsetTables>,
    record_ids: Option<RecordIds>,
    destination: Option<Destination>,
    tables: Tables,
    ignored_fields: Option<IntCounter>,
    /// In the last write.
    has_sent_commit: bool,
}

/// What has come of one try to write a batch.
enum Attempt<'r> {
    Written(Written),
    /// The tables may not be as they were last described.
    Describe {
        is_known_to_differ: bool,
    },
    /// It has created the table of this name, or added columns to it.
    Made(&'r str, Box<Table>),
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
        // A delete leaves no version behind, and only a tombstone is known for one without running the sink.
        let has_version = self.settings.version_column.is_some() && self.settings.delete_when.is_none();
        let settings = &self.settings;
        if !settings.upserts || settings.table_expression.is_some() {
            let is_own_key =
                settings.compares_keys_exactly && settings.columns.is_none() && settings.key_columns.is_empty();
            let otherwise = if is_own_key { FallbackKey::OfEachTable } else { FallbackKey::Unknown };
            let is_by_table =
                settings.table_expression.as_ref().is_some_and(|it| it.source().trim() == "headers.cdc_table");
            return settings.upserts.then(|| Overwrites {
                otherwise,
                has_version,
                is_by_table,
                ..Overwrites::default()
            });
        }
        let mapping = &self.tables.get(FIXED)?.mapping;
        let fields = if mapping.table.exists() { mapping.key_fields() } else { Some(settings.key_columns.clone()) };
        let Some(fields) = fields.filter(|_| settings.compares_keys_exactly) else {
            return Some(Overwrites::with_unknown_key(has_version));
        };
        let inexact = fields.iter().zip(mapping.exact_key_parts()).filter(|(_, is_exact)| !is_exact);
        let inexact_fields = inexact.map(|(field, _)| field.clone()).collect();
        Some(Overwrites { fields, inexact_fields, otherwise: FallbackKey::RecordKey, has_version, is_by_table: false })
    }

    fn would_repeat(&self) -> bool {
        self.has_sent_commit && !self.settings.upserts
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
            record_ids: None,
            destination: None,
            tables: Tables::default(),
            ignored_fields: None,
            has_sent_commit: false,
        }
    }

    async fn try_open(&mut self, stores_offsets: bool) -> Result<(), DatabaseError> {
        let mut database = Database::connect(&self.settings.address, self.settings.initializes).await?;
        let table = match self.settings.table_expression {
            // The offsets are in the schema in which records' tables are.
            Some(_) => {
                Table::describe(
                    &mut database,
                    &TableName { schema: None, table: Name::unquoted(offset_tables::NAMES[0]) },
                )
                .await?
            }
            None => {
                let mut described = Vec::new();
                for name in tables::fixed_names(&self.settings) {
                    let options = tables::options_of(&self.settings, &name);
                    let table = schema::prepare(options, &mut database, &options.table).await?;
                    self.tables.set(&self.settings, &database, &name, table.clone())?;
                    table.check_rights(&mut database).await?;
                    described.push(table);
                }
                described.swap_remove(0)
            }
        };
        if self.settings.keeps_record_ids() {
            self.record_ids = Some(RecordIds::open(&mut database, &table).await?);
        }
        if stores_offsets {
            self.offset_tables = Some(OffsetTables::open(&mut database, &table).await?);
        }
        if !self.settings.address.ignored.is_empty() {
            tracing::warn!("these URL parameters have no effect: {}", self.settings.address.ignored.join(", "));
        }
        // Each schema has offsets of its own.
        let (address, Table { schema, name, .. }) = (self.settings.address.location(), table);
        // An expression may hold a secret.
        let table = if self.settings.table_expression.is_some() { "a table for each record".to_owned() } else { name };
        self.destination = Some(Destination { database: format!("{address} (schema {schema})"), table });
        self.database = Some(database);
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
        self.has_sent_commit = false;
        let last_call_failed = self.database.is_none();
        let mut database = connected(self.database.take(), &self.settings).await?;
        if last_call_failed {
            self.tables.doubt_all();
        }
        if let Some(offset_tables) = self.offset_tables.as_ref().filter(|_| last_call_failed) {
            // The server may not have noticed that the last connection is gone, and still hold its locks.
            offset_tables
                .evict(&mut database, &batch.spans.iter().map(|span| &span.partition).collect::<Vec<_>>())
                .await?;
        }
        let routes = self.tables.routes(&self.settings, &batch.entries);
        let (mut is_fresh, mut false_alarms) = (true, 0);
        for name in &routes.names {
            match self.tables.is_current(name) {
                true => is_fresh = false,
                false => drop(self.tables.describe(&self.settings, &mut database, name).await?),
            }
        }
        let written = loop {
            match self.attempt(&mut database, batch, &routes, is_fresh).await? {
                Attempt::Written(written) => break written,
                Attempt::Describe { is_known_to_differ } => {
                    let mut has_changed = false;
                    for name in &routes.names {
                        has_changed |= self.tables.describe(&self.settings, &mut database, name).await?;
                    }
                    false_alarms += u32::from(is_known_to_differ && !has_changed);
                    if false_alarms > MOST_FALSE_ALARMS {
                        return Err(DatabaseError::TableChanged);
                    }
                }
                Attempt::Made(name, table) => drop(self.tables.set(&self.settings, &database, name, *table)?),
            }
            is_fresh = true;
        };
        self.database = Some(database);
        Ok(written)
    }

    /// `is_fresh` says that the tables were described during this write.
    async fn attempt<'r>(
        &mut self,
        database: &mut Database,
        batch: &Batch,
        routes: &'r Routes,
        is_fresh: bool,
    ) -> Result<Attempt<'r>, DatabaseError> {
        let (settings, dialect) = (&self.settings, database.dialect);
        let targets: Vec<_> = routes.names.iter().filter_map(|name| self.tables.get(name)).collect();
        let mappings: Vec<_> = targets.iter().map(|target| &target.mapping).collect();
        let mut read = Rows::read(settings, dialect, &mappings, routes, &batch.entries);

        // Before anything is rejected or left out: has someone changed a table to fit it, or may the sink?
        let has_new_field = read.unknown_fields.iter().any(|(table, field)| targets[*table].has_yet_to_warn_of(field));
        if !read.rejected.is_empty() || has_new_field || mappings.iter().any(|mapping| !mapping.table.exists()) {
            if !is_fresh {
                return Ok(Attempt::Describe { is_known_to_differ: false });
            }
            for (index, (target, name)) in targets.iter().zip(&routes.names).enumerate() {
                let (settings, messages) =
                    (tables::options_of(settings, name), routes.messages_for(index, &batch.entries));
                let mut wanted = NewColumns::for_fields(settings, dialect, &target.mapping, messages);
                if !target.mapping.table.exists() {
                    wanted.link_to(&mappings[0].table, settings, dialect);
                }
                if !wanted.is_empty() {
                    let table = wanted.make(settings, database, &target.name, &target.mapping.table).await?;
                    return Ok(Attempt::Made(name, table.into()));
                }
            }
        }

        let tables = targets.iter().zip(&routes.names).map(|(target, name)| {
            Statements::new(tables::options_of(settings, name), dialect, &target.mapping, target.updates_first)
        });
        let tables: Vec<_> = tables.collect();
        key_change::complete(database, &tables, &mut read.rows).await?;
        let mut transaction =
            Transaction::new(database, tables, self.offset_tables.as_ref(), self.record_ids.as_ref(), batch);
        let outcome = transaction.write(&read.rows, read.rejected).await;
        self.has_sent_commit |= transaction.has_sent_commit;
        if outcome == Err(DatabaseError::TableChanged) {
            return transaction.roll_back().await.map(|()| Attempt::Describe { is_known_to_differ: true });
        }
        let rejected = outcome?;
        let is_written = |row: &&Row<'_>| rejected.binary_search_by_key(&row.entry, |(entry, _)| *entry).is_err();
        let ignored = read
            .rows
            .iter()
            .filter(is_written)
            .flat_map(|row| row.children.iter().chain([row]))
            .map(|row| row.ignored_fields)
            .sum();
        self.ignored_fields.iter().for_each(|counter| counter.inc_by(ignored));

        let updates_first: Vec<_> = transaction.tables.iter().map(|table| table.updates_first).collect();
        let unknown: Vec<_> = read.unknown_fields.iter().map(|(table, field)| (*table, field.to_string())).collect();
        let written = Written { rejected, stray_key: read.stray_key, ..Written::default() };
        for (index, (name, updates_first)) in routes.names.iter().zip(updates_first).enumerate() {
            let Some(target) = self.tables.get_mut(name) else { continue };
            target.updates_first = updates_first;
            unknown
                .iter()
                .filter(|(table, _)| *table == index)
                .for_each(|(_, field)| target.warn_of_unknown_field(field));
        }
        Ok(Attempt::Written(written))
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
