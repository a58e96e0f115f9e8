//! The offsets and dead letters that commit with the rows, in two tables beside the sink's own.

use std::collections::HashMap;

use leat_core::app::{Claim, OffsetOverwrite, Partition, Span, StoredLetter, StoredOffset};

use crate::database::{Answer, Database, DatabaseError, Dialect};
use crate::new_type::NewType;
use crate::own_tables;
use crate::table::Table;

/// Stored in every row. It covers the columns of both tables and how [`OffsetTables::lock_key`] is made.
const FORMAT: &str = "1";
/// The format of an offset that has been overwritten. Its `topic_id` then ends in `#` and a version, which shuts out
/// every earlier owner. A column for the version would need a right to alter the table, which a sink may not have.
const VERSIONED_FORMAT: &str = "2";
pub const NAMES: [&str; 2] = ["leat_offsets", "leat_dead_letters"];
const MOVED: &str = "moved";
const PARTITION_COLUMNS: &str = "group_name, topic, partition_number";

pub struct OffsetTables {
    dialect: &'static dyn Dialect,
    offsets: String,
    dead_letters: String,
    /// By [`OffsetTables::lock_key`], the version that each partition had when it was claimed.
    versions: HashMap<i64, i64>,
}

impl OffsetTables {
    /// Creates the tables if need be, and checks that this user may do all that it will do to them.
    pub async fn open(database: &mut Database, beside: &Table) -> Result<Self, DatabaseError> {
        let dialect = database.dialect;
        let name = |name| beside.neighbour(dialect, name);
        let [offsets, dead_letters] = NAMES.map(name);
        let offset_tables = Self { dialect, offsets, dead_letters, versions: HashMap::new() };
        let (definitions, advice) = (offset_tables.definitions(), offset_tables.advice());
        own_tables::ensure(database, &definitions, offset_tables.probes(), &advice).await.map(|()| offset_tables)
    }

    fn definitions(&self) -> [String; 2] {
        let Self { dialect, offsets, dead_letters, .. } = self;
        let (text, bytes) = (dialect.type_name(NewType::Name), dialect.type_name(NewType::Binary));
        let options = dialect.table_options();
        let shared = format!(
            "format smallint NOT NULL, group_name {text} NOT NULL, topic {text} NOT NULL, \
             partition_number integer NOT NULL, topic_id {text} NOT NULL"
        );
        [
            format!(
                "CREATE TABLE IF NOT EXISTS {offsets} ({shared}, next_offset bigint NOT NULL, \
                 PRIMARY KEY ({PARTITION_COLUMNS})){options}"
            ),
            format!(
                "CREATE TABLE IF NOT EXISTS {dead_letters} ({shared}, record_offset bigint NOT NULL, \
                 letter {bytes} NOT NULL, PRIMARY KEY ({PARTITION_COLUMNS}, topic_id, record_offset)){options}"
            ),
        ]
    }

    fn probes(&self) -> Vec<String> {
        let Self { offsets, dead_letters, .. } = self;
        vec![
            format!("INSERT INTO {offsets} SELECT * FROM {offsets} WHERE 1 = 0"),
            format!("UPDATE {offsets} SET next_offset = next_offset WHERE 1 = 0"),
            format!("INSERT INTO {dead_letters} SELECT * FROM {dead_letters} WHERE 1 = 0"),
            format!("DELETE FROM {dead_letters} WHERE 1 = 0"),
        ]
    }

    fn advice(&self) -> String {
        let Self { offsets, dead_letters, .. } = self;
        format!(
            "Exactly-once delivery keeps its offsets in the database. Use --guarantee=at-least-once, or have an \
             administrator run this, with the sink's user for USER_NAME:\n{};\n\
             GRANT SELECT, INSERT, UPDATE ON {offsets} TO USER_NAME;\n\
             GRANT SELECT, INSERT, DELETE ON {dead_letters} TO USER_NAME;",
            self.definitions().join(";\n")
        )
    }

    /// Ends any transaction that another session has open on these partitions.
    pub async fn evict(&self, database: &mut Database, partitions: &[&Partition]) -> Result<(), DatabaseError> {
        let keys = self.lock_keys(partitions);
        if keys.is_empty() {
            return Ok(());
        }
        let advice = "A former owner's transaction is open, and only its own database user can end it early";
        self.dialect.evict(database, &keys).await.map_err(|failure| failure.with_advice(advice))
    }

    pub async fn stored(
        &self,
        database: &mut Database,
        partition: &Partition,
    ) -> Result<Option<StoredOffset>, DatabaseError> {
        Ok(read_standings(database.run_alone(vec![self.reading(partition)]).await?)?.pop())
    }

    pub async fn claim(
        &mut self,
        database: &mut Database,
        claims: &[Claim],
    ) -> Result<Vec<StoredOffset>, DatabaseError> {
        let partitions: Vec<_> = claims.iter().map(|claim| &claim.partition).collect();
        self.evict(database, &partitions).await?;
        let mut statements = database.begin();
        statements.extend(self.locks(&partitions));
        statements.extend(claims.iter().flat_map(|claim| self.claiming(claim)));
        statements.push("COMMIT".into());
        statements.extend(self.unlocks(&partitions));
        let stored_offsets = read_standings(database.run(statements).await?)?;
        if stored_offsets.len() != claims.len() {
            return Err(DatabaseError::Setup(format!("rows written to {} cannot be read back", self.offsets)));
        }
        for (claim, stored_offset) in claims.iter().zip(&stored_offsets) {
            if claim.overwrite.as_ref().is_some_and(|overwrite| overwrite.version != stored_offset.version) {
                return Err(DatabaseError::Fenced);
            }
            self.versions.insert(self.lock_key(&claim.partition), stored_offset.version);
        }
        Ok(stored_offsets)
    }

    fn claiming(&self, Claim { partition, start, overwrite }: &Claim) -> Vec<String> {
        let Self { dialect, offsets, dead_letters, .. } = self;
        let (is_it, topic_id) = (self.condition(partition), dialect.literal(&partition.topic_id));
        let mut statements = vec![format!(
            "INSERT INTO {offsets} (format, {PARTITION_COLUMNS}, topic_id, next_offset) SELECT {}, {start} \
             FROM (SELECT 1) AS one WHERE NOT EXISTS (SELECT 1 FROM {offsets} WHERE {is_it})",
            self.values(partition)
        )];
        if let Some(OffsetOverwrite { expected, version }) = overwrite {
            let is_expected = self.is_at(&expected.topic_id, expected.version, expected.next_offset);
            let new_id = dialect.literal(&format!("{}#{version}", partition.topic_id));
            statements.extend([
                format!(
                    "UPDATE {offsets} SET format = {VERSIONED_FORMAT}, topic_id = {new_id}, next_offset = {start} \
                     WHERE {is_it} AND {is_expected}"
                ),
                // These records will be read again.
                format!(
                    "DELETE FROM {dead_letters} WHERE {is_it} AND topic_id = {topic_id} AND record_offset >= {start} \
                     AND EXISTS (SELECT 1 FROM {offsets} WHERE {is_it} AND topic_id = {new_id})"
                ),
            ]);
        }
        statements.extend([
            self.reading(partition),
            format!(
                "SELECT 'letter', topic_id, {} FROM {dead_letters} WHERE {is_it} ORDER BY record_offset",
                dialect.hex_of("letter")
            ),
        ]);
        statements
    }

    fn reading(&self, partition: &Partition) -> String {
        format!(
            "SELECT 'offset', format, topic_id, next_offset FROM {} WHERE {}",
            self.offsets,
            self.condition(partition)
        )
    }

    fn is_at(&self, topic_id: &str, version: i64, offset: i64) -> String {
        let (format, topic_id) = match version {
            0 => (FORMAT, topic_id.to_owned()),
            _ => (VERSIONED_FORMAT, format!("{topic_id}#{version}")),
        };
        format!("format = {format} AND topic_id = {} AND next_offset = {offset}", self.dialect.literal(&topic_id))
    }

    pub fn locks(&self, partitions: &[&Partition]) -> Vec<String> {
        self.lock_keys(partitions).into_iter().filter_map(|key| self.dialect.lock(key)).collect()
    }

    pub fn unlocks(&self, partitions: &[&Partition]) -> Vec<String> {
        self.lock_keys(partitions).into_iter().filter_map(|key| self.dialect.unlock(key)).collect()
    }

    /// Moves an offset if it stands where the span begins. [`count_moved`] tells whether it did.
    pub fn advance(&self, Span { partition, from, to }: &Span) -> String {
        let version = self.versions.get(&self.lock_key(partition)).copied().unwrap_or(0);
        let (is_it, is_at_start) = (self.condition(partition), self.is_at(&partition.topic_id, version, *from));
        let update = format!("UPDATE {} SET next_offset = {to} WHERE {is_it} AND {is_at_start}", self.offsets);
        self.dialect.confirmed(&update, MOVED)
    }

    pub fn store(&self, partition: &Partition, letter: &StoredLetter) -> String {
        let mut sql = format!(
            "INSERT INTO {} (format, {PARTITION_COLUMNS}, topic_id, record_offset, letter) VALUES ({}, {}, ",
            self.dead_letters,
            self.values(partition),
            letter.origin.offset
        );
        self.dialect.push_bytes(&mut sql, &letter.to_bytes());
        sql + ")"
    }

    pub fn forget(&self, Span { partition, to, .. }: &Span) -> String {
        let (is_it, topic_id) = (self.condition(partition), self.dialect.literal(&partition.topic_id));
        format!("DELETE FROM {} WHERE {is_it} AND topic_id = {topic_id} AND record_offset < {to}", self.dead_letters)
    }

    /// In order, so that two owners cannot each wait for the other.
    fn lock_keys(&self, partitions: &[&Partition]) -> Vec<i64> {
        let mut keys: Vec<_> = partitions.iter().map(|partition| self.lock_key(partition)).collect();
        keys.sort_unstable();
        keys
    }

    /// Locks are not scoped by schema, so the table's name is part of the key.
    fn lock_key(&self, Partition { group, topic, number, .. }: &Partition) -> i64 {
        let digest = openssl::sha::sha256(format!("{}\0{group}\0{topic}\0{number}", self.offsets).as_bytes());
        digest.first_chunk().map_or(0, |bytes| i64::from_be_bytes(*bytes) & i64::MAX)
    }

    fn condition(&self, Partition { group, topic, number, .. }: &Partition) -> String {
        let [group, topic] = [group, topic].map(|text| self.dialect.literal(text));
        format!("group_name = {group} AND topic = {topic} AND partition_number = {number}")
    }

    fn values(&self, Partition { group, topic, number, topic_id }: &Partition) -> String {
        let [group, topic, topic_id] = [group, topic, topic_id].map(|text| self.dialect.literal(text));
        format!("{FORMAT}, {group}, {topic}, {number}, {topic_id}")
    }
}

pub fn count_moved(answers: &[Answer]) -> usize {
    answers.iter().filter(|answer| answer[..] == [MOVED]).count()
}

fn read_standings(answers: Vec<Answer>) -> Result<Vec<StoredOffset>, DatabaseError> {
    let mut stored_offsets: Vec<StoredOffset> = Vec::new();
    let damaged = |what| DatabaseError::UnknownFormat(format!("a stored {what} is damaged"));
    for answer in &answers {
        match (&answer.iter().map(String::as_str).collect::<Vec<_>>()[..], stored_offsets.last_mut()) {
            (["offset", FORMAT | VERSIONED_FORMAT, topic_id, next_offset], _) => {
                let (topic_id, version) = topic_id.split_once('#').unwrap_or((topic_id, "0"));
                let [next_offset, version] =
                    [next_offset, version].map(|text| text.parse().map_err(|_| damaged("offset")));
                let (topic_id, dead_letters) = (topic_id.to_owned(), Vec::new());
                stored_offsets.push(StoredOffset {
                    topic_id,
                    next_offset: next_offset?,
                    version: version?,
                    dead_letters,
                });
            }
            (["offset", format, ..], _) => {
                return Err(DatabaseError::UnknownFormat(format!(
                    "leat_offsets has a row in format {format}, which this release does not know; run a newer one"
                )));
            }
            (["letter", topic_id, hex], Some(stored_offset)) if *topic_id == stored_offset.topic_id => {
                let stored = hex::decode(hex).map_err(|_| damaged("dead letter"))?;
                stored_offset
                    .dead_letters
                    .push(StoredLetter::from_bytes(&stored).map_err(DatabaseError::UnknownFormat)?);
            }
            _ => {}
        }
    }
    Ok(stored_offsets)
}
