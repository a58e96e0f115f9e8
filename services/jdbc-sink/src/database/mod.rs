//! What differs between the databases: how to connect, how to spell things, and what an error means.
//!
//! Statements travel as text with their values as literals, several in a request. That takes the fewest round
//! trips, leaves nothing behind in a pooled session, and lets each column's own type read its value.

mod describe;
mod error;
mod mysql;
mod postgres;
mod sqlite;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

pub use self::error::{Blame, DatabaseError, Refusal};
use crate::new_type::NewType;
use crate::table::{ColumnKind, Table, TableName};
use leat_sql::{Address, KEEPALIVE, Product, tls, within};

/// How long a statement waits for a lock before the batch is tried again.
const LOCK_WAIT: Duration = Duration::from_secs(60);
/// How long the server lets a transaction stand open with its client silent.
const IDLE_TRANSACTION: Duration = Duration::from_secs(30);

/// A row of a result, as text, with NULL as nothing. Its first value says which query it answers.
pub type Answer = Vec<String>;

#[async_trait]
pub trait Connection: Send {
    /// Runs statements in order, up to the first that fails, and returns the rows of them all.
    async fn run(&mut self, statements: Vec<String>) -> Result<Vec<Answer>, DatabaseError>;

    /// Feeds a `COPY … FROM STDIN`. Only called for a table that [takes it](crate::table::Table::takes_copy).
    async fn copy(
        &mut self,
        _statement: &str,
        _data: &mut (dyn Iterator<Item = Bytes> + Send),
    ) -> Result<(), DatabaseError> {
        Err(DatabaseError::Setup("this database has no COPY".into()))
    }

    /// Sends all the requests before it waits for the first answer. Each runs whether or not the one before has failed.
    async fn run_each(&mut self, _requests: &[String]) -> Result<Vec<Result<(), DatabaseError>>, DatabaseError> {
        Err(DatabaseError::Setup("this database takes one request at a time".into()))
    }
}

/// What to do when a row with the same key is there already. Names are quoted.
pub struct Conflict {
    pub key: Vec<String>,
    /// The columns to overwrite.
    pub updated: Vec<String>,
    pub version: Option<String>,
    /// The statement must fail unless the stored row has the very same values in these.
    pub checked: Vec<Checked>,
}

/// A column that a record must match, though the database would go on without that.
pub struct Checked {
    pub name: String,
    /// It is text, and its collation takes different texts for the same.
    pub is_text: bool,
}

/// The defaults are the SQL that at least two of the databases share.
#[async_trait]
pub trait Dialect: Sync {
    async fn connect(&self, address: &Address, may_create: bool) -> Result<Box<dyn Connection>, DatabaseError>;

    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    /// Whether a name without quotes stands for its lower case.
    fn folds_names(&self) -> bool {
        false
    }

    fn push_text(&self, sql: &mut String, text: &str);

    fn push_bytes(&self, sql: &mut String, bytes: &[u8]) {
        sql.extend(["x'", &hex::encode(bytes), "'"]);
    }

    fn literal(&self, text: &str) -> String {
        let mut sql = String::new();
        self.push_text(&mut sql, text);
        sql
    }

    fn hex_of(&self, column: &str) -> String {
        format!("hex({column})")
    }

    /// An expression for a column's value as a literal.
    fn literal_of(&self, column: &str) -> String {
        format!("quote({column})")
    }

    /// A text value, in a form that is compared byte for byte whatever its collation.
    fn exactly(&self, text: &str) -> String;

    /// An expression that fails the statement if it is evaluated. It may depend on `column`, so that it is not too
    /// early.
    fn failing(&self, column: &str) -> String;

    /// What stands between the columns of an `INSERT` and its rows, if it gives values to an identity column.
    fn overriding(&self) -> &'static str {
        ""
    }

    /// What follows the table's name in an `INSERT` that gives no values.
    fn default_values(&self) -> &'static str {
        "DEFAULT VALUES"
    }

    /// What makes a `SELECT` lock its rows, and find only those that this user may update.
    fn for_update(&self) -> &'static str {
        " FOR UPDATE"
    }

    fn text_holds_nul(&self) -> bool {
        true
    }

    /// Whether a row of `VALUES` can say `DEFAULT`.
    fn has_default_keyword(&self) -> bool {
        true
    }

    /// Queries that answer, in this order:
    ///
    /// - `schema`, where the table would be created
    /// - `table`, its schema, its name, whether it takes COPY, whether it lacks transactions
    /// - for each column: `column`, its name, its type, whether it is NOT NULL, whether it has a default, `computed` or
    ///   `identity` if the database always generates it, and whether it takes different texts for the same
    /// - `guarded`, if a row security policy may keep a `DELETE` from a row, with no error
    /// - for each trigger: `trigger`, whether it runs only before an insert
    /// - for each part of each unique index: `key`, the index, whether it is primary, the column if it is a plain one
    fn describe(&self, name: &TableName) -> Vec<String>;

    /// A quick query whose answers start with `shape`, and change whenever a column or its type does.
    fn shape(&self, name: &TableName) -> String;

    /// A query that answers `forbidden` if this user may insert into none of the table's columns.
    fn forbids_insert(&self, _table: &Table) -> Option<String> {
        None
    }

    fn kind(&self, declared_type: &str) -> ColumnKind;

    fn type_name(&self, new_type: NewType) -> String;

    /// What follows the columns of a `CREATE TABLE`.
    fn table_options(&self) -> &'static str {
        ""
    }

    /// How `CREATE INDEX` names a table.
    fn indexed_name(&self, table: &Table) -> String {
        table.sql_name.clone()
    }

    /// Settings that last until the end of the transaction.
    fn local_settings(&self, _address: &Address) -> Option<String> {
        None
    }

    fn begin(&self) -> &'static str;

    /// What follows the table's name in an `INSERT` that may meet a [`Conflict`], and what follows its rows.
    fn on_conflict(&self, conflict: &Conflict) -> (&'static str, String) {
        let key = conflict.key.join(", ");
        let mut conditions = Vec::new();
        for Checked { name, is_text } in &conflict.checked {
            let [old, new] = [format!("old_row.{name}"), format!("excluded.{name}")];
            let (left, right) = if *is_text { (self.exactly(&old), self.exactly(&new)) } else { (old.clone(), new) };
            conditions.push(format!("WHEN {left} <> {right} THEN {}", self.failing(&old)));
        }
        let is_due = match &conflict.version {
            _ if conflict.updated.is_empty() => "false".into(),
            Some(version) => format!("old_row.{version} IS NULL OR old_row.{version} <= excluded.{version}"),
            None => "true".into(),
        };
        let condition = match conditions.is_empty() {
            true if conflict.updated.is_empty() => return ("", format!(" ON CONFLICT ({key}) DO NOTHING")),
            true => is_due,
            false => format!("CASE {} ELSE {is_due} END", conditions.join(" ")),
        };
        // With nothing to overwrite, the statement still needs an assignment, which never runs.
        let assigned = if conflict.updated.is_empty() { &conflict.key } else { &conflict.updated };
        let updates: Vec<_> = assigned.iter().map(|column| format!("{column} = excluded.{column}")).collect();
        (" AS old_row", format!(" ON CONFLICT ({key}) DO UPDATE SET {} WHERE {condition}", updates.join(", ")))
    }

    /// Whether this may be how [`on_conflict`](Self::on_conflict) fails on another unique index. A plain insert then
    /// gives the real error.
    fn may_hide_clash(&self, _refusal: &Refusal) -> bool {
        false
    }

    /// Makes an `UPDATE` of at most one row answer `tag` if it found that row.
    fn confirmed(&self, update: &str, tag: &str) -> String {
        format!("{update} RETURNING '{tag}'")
    }

    /// Takes the lock by which [`evict`](Self::evict) finds this transaction.
    fn lock(&self, _key: i64) -> Option<String> {
        None
    }

    /// Releases that lock, if the end of the transaction does not.
    fn unlock(&self, _key: i64) -> Option<String> {
        None
    }

    /// Ends the sessions that hold any of these locks.
    async fn evict(&self, _database: &mut Database, _keys: &[i64]) -> Result<(), DatabaseError> {
        Ok(())
    }

    /// Has deferred constraints checked after each statement, where the database can.
    fn check_constraints_at_once(&self) -> Option<&'static str> {
        None
    }

    /// Where it cannot: a query that answers with the number of violations.
    fn count_violations(&self) -> Option<&'static str> {
        None
    }

    /// Whether it has [`Connection::run_each`], and a refusal is sure to leave the savepoints before it.
    fn pipelines(&self) -> bool {
        false
    }
}

/// A connection on which no request waits for ever. Dropping it ends its transaction.
pub struct Database {
    pub dialect: &'static dyn Dialect,
    connection: Box<dyn Connection>,
    local_settings: Option<String>,
    answer_timeout: Duration,
}

impl Database {
    pub async fn connect(address: &Address, may_create: bool) -> Result<Self, DatabaseError> {
        let dialect: &'static dyn Dialect = match address.product {
            Product::Postgres => &postgres::Postgres,
            Product::MySql => &mysql::MySql,
            Product::Sqlite => &sqlite::Sqlite,
        };
        let timeout = address.connect_timeout * address.hosts.len().max(1) as u32;
        let connection = within(timeout, "connectTimeout", dialect.connect(address, may_create)).await?;
        let local_settings = dialect.local_settings(address);
        Ok(Self { dialect, connection, local_settings, answer_timeout: address.answer_timeout })
    }

    /// The statements that open a transaction.
    pub fn begin(&self) -> Vec<String> {
        [self.dialect.begin().to_owned()].into_iter().chain(self.local_settings.clone()).collect()
    }

    pub async fn run(&mut self, statements: Vec<String>) -> Result<Vec<Answer>, DatabaseError> {
        within(self.answer_timeout, "socketTimeout", self.connection.run(statements)).await
    }

    /// Runs statements outside any transaction.
    pub async fn run_alone(&mut self, statements: Vec<String>) -> Result<Vec<Answer>, DatabaseError> {
        self.run(self.local_settings.iter().cloned().chain(statements).collect()).await
    }

    pub async fn copy(
        &mut self,
        statement: &str,
        mut data: impl Iterator<Item = Bytes> + Send,
    ) -> Result<(), DatabaseError> {
        within(self.answer_timeout, "socketTimeout", self.connection.copy(statement, &mut data)).await
    }

    /// See [`Connection::run_each`].
    pub async fn run_each(&mut self, requests: &[String]) -> Result<Vec<Result<(), DatabaseError>>, DatabaseError> {
        within(self.answer_timeout, "socketTimeout", self.connection.run_each(requests)).await
    }
}

/// Appends `text` in single quotes, with each of the `doubled` characters written twice.
fn push_quoted(sql: &mut String, text: &str, doubled: &[u8]) {
    sql.push('\'');
    let mut start = 0;
    for (at, _) in text.bytes().enumerate().filter(|(_, byte)| doubled.contains(byte)) {
        sql.push_str(&text[start..=at]);
        start = at;
    }
    sql.push_str(&text[start..]);
    sql.push('\'');
}
