//! The ids of the records that an upsert has taken, for `--id-column`.
//!
//! The row itself has only the id of its last record. A sender that repeats an earlier one would put the row back.

use leat_core::Position;

use crate::database::{Database, DatabaseError, Dialect};
use crate::new_type::NewType;
use crate::own_tables;
use crate::table::Table;

pub const NAME: &str = "leat_record_ids";
/// Stored in every row.
const FORMAT: u8 = 1;
/// MySQL indexes no longer text, so a longer id is stored as its digest.
const MAX_ID_BYTES: usize = 255;

pub struct RecordIds {
    dialect: &'static dyn Dialect,
    sql_name: String,
}

impl RecordIds {
    pub async fn open(database: &mut Database, beside: &Table) -> Result<Self, DatabaseError> {
        let (dialect, sql_name) = (database.dialect, beside.neighbour(database.dialect, NAME));
        let [name, text, instant] = [NewType::Name, NewType::Text, NewType::Instant].map(|it| dialect.type_name(it));
        let definition = format!(
            "CREATE TABLE IF NOT EXISTS {sql_name} (format smallint NOT NULL, table_name {name} NOT NULL, \
             record_id {name} NOT NULL, origin {text} NOT NULL, written_at {instant} NOT NULL, \
             PRIMARY KEY (table_name, record_id)){}",
            dialect.table_options()
        );
        let advice = format!(
            "An upsert with --id-column keeps the ids in a table. Have an administrator run this, with the sink's user \
             for USER_NAME:\n{definition};\nGRANT SELECT, INSERT ON {sql_name} TO USER_NAME;"
        );
        let probe = format!("INSERT INTO {sql_name} SELECT * FROM {sql_name} WHERE 1 = 0");
        own_tables::ensure(database, &[definition], vec![probe], &advice).await.map(|()| Self { dialect, sql_name })
    }

    /// If the id is there, the answer is `columns` and the [`origin`] that it was stored with.
    pub fn find(&self, columns: &str, table: &Table, id: &str) -> String {
        let (table, id) = (self.dialect.literal(&table.name), self.stored(id));
        format!("SELECT {columns}, origin FROM {} WHERE table_name = {table} AND record_id = {id}", self.sql_name)
    }

    /// It fails if another instance stores the same id meanwhile. The batch is then tried again, and finds it.
    pub fn store(&self, table: &Table, id: &str, origin: &str) -> String {
        let (table, id, origin) = (self.dialect.literal(&table.name), self.stored(id), self.dialect.literal(origin));
        format!(
            "INSERT INTO {} (format, table_name, record_id, origin, written_at) \
             VALUES ({FORMAT}, {table}, {id}, {origin}, CURRENT_TIMESTAMP)",
            self.sql_name
        )
    }

    fn stored(&self, id: &str) -> String {
        // What a plain producer has put in the header may be anything.
        if id.len() <= MAX_ID_BYTES && id.bytes().all(|byte| byte.is_ascii_graphic()) {
            return self.dialect.literal(id);
        }
        self.dialect.literal(&format!("sha256 {}", hex::encode(openssl::sha::sha256(id.as_bytes()))))
    }
}

/// A record that comes from the same place again is no repeat: its offsets have been reset, to write it anew.
pub fn origin(position: Option<&Position>) -> String {
    position.map(ToString::to_string).unwrap_or_default()
}
