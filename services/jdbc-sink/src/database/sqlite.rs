//! SQLite, on a thread of its own, since every call into it may block.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::mpsc;

use async_trait::async_trait;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::ValueRef;
use rusqlite::{Batch, ErrorCode, OpenFlags, ffi};
use tokio::sync::oneshot;

use super::{Answer, Blame, Connection, DatabaseError, Dialect, LOCK_WAIT, Refusal, push_quoted};
use crate::new_type::NewType;
use crate::table::{ColumnKind, JsonStorage, Table, TableName, Zone, split_type};
use leat_sql::Address;

pub struct Sqlite;

#[async_trait]
impl Dialect for Sqlite {
    async fn connect(&self, address: &Address, may_create: bool) -> Result<Box<dyn Connection>, DatabaseError> {
        let path = address.database.clone();
        let (requests, inbox) = mpsc::channel::<Request>();
        let (opened, has_opened) = oneshot::channel();
        let serve = move || match open(Path::new(&path), may_create) {
            Ok(connection) => {
                let _ = opened.send(Ok(()));
                for (statements, reply) in inbox {
                    let _ = reply.send(run(&connection, &statements));
                }
            }
            Err(failure) => drop(opened.send(Err(failure))),
        };
        std::thread::Builder::new().name("sqlite".into()).spawn(serve).map_err(thread_is_gone)?;
        has_opened.await.map_err(thread_is_gone)??;
        Ok(Box::new(Worker(requests)))
    }

    fn push_text(&self, sql: &mut String, text: &str) {
        if text.contains('\0') {
            sql.push_str("CAST(");
            self.push_bytes(sql, text.as_bytes());
            sql.push_str(" AS TEXT)");
        } else {
            push_quoted(sql, text, b"'");
        }
    }

    fn for_update(&self) -> &'static str {
        ""
    }

    fn has_default_keyword(&self) -> bool {
        false
    }

    fn exactly(&self, text: &str) -> String {
        format!("{text} COLLATE BINARY")
    }

    fn failing(&self, column: &str) -> String {
        format!("json('unequal ' || {column})")
    }

    fn shape(&self, name: &TableName) -> String {
        let (schema, table) = self.literals(name);
        format!("SELECT 'shape', name, type FROM pragma_table_xinfo({table}, {schema}) ORDER BY cid")
    }

    fn describe(&self, name: &TableName) -> Vec<String> {
        let (schema, name) = self.literals(name);
        let table = format!("{name}, {schema}");
        vec![
            format!("SELECT 'schema', {schema}"),
            // Only in a strict table does ANY keep a value as it is. A collation shows only in an index.
            format!(
                "SELECT 'column', name, iif(type = 'ANY' AND (SELECT strict FROM pragma_table_list({name})), '', type),
                   \"notnull\", dflt_value IS NOT NULL, iif(hidden > 0, 'computed', ''),
                   EXISTS (SELECT 1 FROM pragma_index_list({table}) list, pragma_index_xinfo(list.name, {schema}) part
                     WHERE part.cid = own.cid AND upper(part.coll) <> 'BINARY')
                 FROM pragma_table_xinfo({table}) own ORDER BY cid"
            ),
            format!("SELECT 'key', '', 1, name FROM pragma_table_xinfo({table}) WHERE pk > 0 ORDER BY pk"),
            format!(
                "SELECT 'key', list.name, 0, part.name
                 FROM pragma_index_list({table}) list, pragma_index_info(list.name, {schema}) part
                 WHERE list.\"unique\" AND NOT list.partial ORDER BY list.name, part.seqno"
            ),
            format!(
                "SELECT 'trigger', sql LIKE '%BEFORE INSERT ON%' FROM sqlite_schema
                 WHERE type = 'trigger' AND tbl_name = {name} COLLATE NOCASE"
            ),
        ]
    }

    /// SQLite takes any words as a type, and looks for these parts in them, in this order.
    fn kind(&self, declared_type: &str) -> ColumnKind {
        let (words, _) = split_type(declared_type);
        let has = |parts: &[&str]| parts.iter().any(|part| words.contains(part));
        match words.as_str() {
            _ if has(&["int"]) => ColumnKind::Integer { is_unsigned: false },
            _ if has(&["json"]) && has(&["char", "clob", "text"]) => ColumnKind::Json(JsonStorage::Text),
            _ if has(&["json"]) => ColumnKind::Json(JsonStorage::TextOrNumber),
            _ if has(&["char", "clob", "text"]) => ColumnKind::Text { max_chars: None },
            _ if has(&["blob"]) => ColumnKind::Binary { length: None },
            _ if has(&["real", "floa", "doub"]) => ColumnKind::Float { is_single: false },
            _ if has(&["bool"]) => ColumnKind::Boolean,
            _ if has(&["timestamp", "datetime"]) => ColumnKind::Timestamp { zone: Zone::None, precision: 9 },
            _ if has(&["num", "dec"]) && !has(&["enum"]) => ColumnKind::IntegerOrFloat,
            "date" => ColumnKind::Date,
            "time" => ColumnKind::Time { precision: 9 },
            "" => ColumnKind::Any,
            _ => ColumnKind::TextOrNumber,
        }
    }

    fn type_name(&self, new_type: NewType) -> String {
        let name = match new_type {
            NewType::Boolean => "BOOLEAN",
            NewType::Integer { .. } => "INTEGER",
            NewType::Float { .. } => "REAL",
            // A double holds 15 digits. A longer decimal is only exact as text.
            NewType::Number | NewType::Decimal { precision: Some(..=15), .. } => "NUMERIC",
            NewType::Decimal { .. } | NewType::Uuid | NewType::TimeWithOffset | NewType::Interval => "TEXT",
            NewType::Text | NewType::Key | NewType::Name => "TEXT",
            NewType::Date => "DATE",
            NewType::Time => "TIME",
            NewType::Timestamp | NewType::Instant => "TIMESTAMP",
            // Without the second word, SQLite would turn a document that is one number into a float.
            NewType::Json => "JSON TEXT",
            NewType::Binary | NewType::BinaryKey => "BLOB",
        };
        name.to_owned()
    }

    fn indexed_name(&self, table: &Table) -> String {
        self.quote(&table.name)
    }

    fn begin(&self) -> &'static str {
        "BEGIN IMMEDIATE"
    }

    fn count_violations(&self) -> Option<&'static str> {
        Some("SELECT count(*) FROM pragma_foreign_key_check")
    }
}

impl Sqlite {
    /// The schema and the table, as SQL values.
    fn literals(&self, name: &TableName) -> (String, String) {
        (self.literal(name.schema.as_ref().map_or("main", |schema| &schema.text)), self.literal(&name.table.text))
    }
}

type Request = (Vec<String>, oneshot::Sender<Result<Vec<Answer>, DatabaseError>>);

/// Dropping it ends the thread, which closes the file and so rolls back.
struct Worker(mpsc::Sender<Request>);

#[async_trait]
impl Connection for Worker {
    async fn run(&mut self, statements: Vec<String>) -> Result<Vec<Answer>, DatabaseError> {
        let (reply, answers) = oneshot::channel();
        self.0.send((statements, reply)).map_err(thread_is_gone)?;
        answers.await.map_err(thread_is_gone)?
    }
}

fn thread_is_gone(cause: impl std::fmt::Display) -> DatabaseError {
    DatabaseError::Outage(format!("SQLite's thread is not running: {cause}"))
}

fn open(path: &Path, may_create: bool) -> Result<rusqlite::Connection, DatabaseError> {
    if may_create {
        // SQLite would make it readable by all. Its journals take the file's mode. Opening reports any failure.
        let _ = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let advice = if may_create { "Check that its folder exists and can be written" } else { "--initialize creates it" };
    let connection =
        rusqlite::Connection::open_with_flags(path, flags).map_err(|e| DatabaseError::from(e).with_advice(advice))?;
    connection.busy_timeout(LOCK_WAIT)?;
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
    // With a write-ahead log, readers and the sink never wait for each other. A file in use keeps its owner's choice.
    if connection.query_row("PRAGMA page_count", [], |row| row.get::<_, i64>(0))? == 0 {
        connection.query_row("PRAGMA journal_mode = WAL", [], |_| Ok(()))?;
    }
    Ok(connection)
}

fn run(connection: &rusqlite::Connection, statements: &[String]) -> Result<Vec<Answer>, DatabaseError> {
    let text = |value: ValueRef<'_>| match value {
        ValueRef::Null => String::new(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => number.to_string(),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes).into_owned(),
    };
    let mut answers = Vec::new();
    for sql in statements {
        let mut batch = Batch::new(connection, sql);
        while let Some(mut statement) = batch.next().map_err(failure_to_prepare)? {
            let mut rows = statement.raw_query();
            while let Some(row) = rows.next()? {
                let width = row.as_ref().column_count();
                answers.push((0..width).map(|at| row.get_ref(at).map(text)).collect::<rusqlite::Result<_>>()?);
            }
        }
    }
    Ok(answers)
}

/// No row has been looked at yet, so a general error means a missing table or column.
fn failure_to_prepare(error: rusqlite::Error) -> DatabaseError {
    match error {
        // This error would print the whole statement, rows and all.
        rusqlite::Error::SqlInputError { msg, .. } => DatabaseError::Setup(msg),
        _ if error.sqlite_error_code() == Some(ErrorCode::Unknown) => DatabaseError::Setup(error.to_string()),
        _ => error.into(),
    }
}

/// SQLite has no SQLSTATEs. These are PostgreSQL's for the same faults.
impl From<rusqlite::Error> for DatabaseError {
    fn from(error: rusqlite::Error) -> Self {
        let message = error.to_string();
        let Some(cause) = error.sqlite_error() else { return Self::Outage(message) };
        let (state, blame) = match (cause.code, cause.extended_code.get()) {
            (_, ffi::SQLITE_CONSTRAINT_NOTNULL) => ("23502", Blame::Column),
            (_, ffi::SQLITE_CONSTRAINT_FOREIGNKEY) => ("23503", Blame::Row),
            (_, ffi::SQLITE_CONSTRAINT_UNIQUE | ffi::SQLITE_CONSTRAINT_PRIMARYKEY) => ("23505", Blame::Row),
            (_, ffi::SQLITE_CONSTRAINT_CHECK) => ("23514", Blame::Row),
            (_, ffi::SQLITE_CONSTRAINT_TRIGGER) => ("P0001", Blame::Trigger),
            (ErrorCode::ConstraintViolation, _) => ("23000", Blame::Row),
            (ErrorCode::TypeMismatch | ErrorCode::TooBig, _) => ("22000", Blame::Row),
            // A function has failed, in a check, an index, a generated column or a trigger.
            (ErrorCode::Unknown, _) => ("38000", Blame::Unknown),
            (ErrorCode::CannotOpen | ErrorCode::NotADatabase | ErrorCode::PermissionDenied, _) => {
                return Self::Setup(message);
            }
            _ => return Self::Outage(message),
        };
        let cause = matches!(blame, Blame::Row | Blame::Column).then(|| message.clone());
        Self::Refused(Refusal { blame, code: format!("SQLSTATE {state}"), message, cause, detail: None })
    }
}
