//! PostgreSQL. Nothing outlives a transaction, so a pooler may give each one to another session.

use std::error::Error as _;
use std::pin::pin;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::SinkExt;
use futures_util::future::join_all;
use leat_core::error_chain;
use tokio::task::JoinHandle;
use tokio_postgres::config::{ChannelBinding, SslMode, TargetSessionAttrs};
use tokio_postgres::error::DbError;
use tokio_postgres::{Client, Config, Error, SimpleQueryMessage};

use super::{
    Answer, Blame, Connection, Database, DatabaseError, Dialect, IDLE_TRANSACTION, KEEPALIVE, LOCK_WAIT, Refusal,
    push_quoted, tls,
};
use crate::new_type::NewType;
use crate::table::{ColumnKind, JsonStorage, Name, Table, TableName, Zone, split_type};
use leat_sql::{Address, TlsMode};

pub struct Postgres;

#[async_trait]
impl Dialect for Postgres {
    async fn connect(&self, address: &Address, _may_create: bool) -> Result<Box<dyn Connection>, DatabaseError> {
        let connecting = config(address).connect(tls::for_postgres(&address.tls)?).await;
        let (client, connection) = connecting.map_err(failure_to_connect)?;
        Ok(Box::new(Session { client, socket: tokio::spawn(connection) }))
    }

    fn folds_names(&self) -> bool {
        true
    }

    /// An `E` string reads the same whatever `standard_conforming_strings` says.
    fn push_text(&self, sql: &mut String, text: &str) {
        sql.push('E');
        push_quoted(sql, text, b"'\\");
    }

    fn push_bytes(&self, sql: &mut String, bytes: &[u8]) {
        sql.extend([r"E'\\x", &hex::encode(bytes), "'"]);
    }

    fn hex_of(&self, column: &str) -> String {
        format!("encode({column}, 'hex')")
    }

    fn literal_of(&self, column: &str) -> String {
        format!("quote_nullable({column})")
    }

    fn exactly(&self, text: &str) -> String {
        format!(r#"CAST({text} AS text) COLLATE "C""#)
    }

    fn failing(&self, column: &str) -> String {
        format!("CAST('unequal ' || {column} AS boolean)")
    }

    fn overriding(&self) -> &'static str {
        " OVERRIDING SYSTEM VALUE"
    }

    fn text_holds_nul(&self) -> bool {
        false
    }

    fn describe(&self, name: &TableName) -> Vec<String> {
        let table = self.oid_of(name);
        let schema = name.schema.as_ref().map_or("current_schema()".into(), |name| self.literal(&name.resolved(self)));
        vec![
            format!("SELECT 'schema', {schema}"),
            format!(
                "SELECT 'table', nspname, relname, relkind IN ('r', 'p') AND NOT relrowsecurity AND NOT relhasrules, false
                 FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = {table}"
            ),
            // The walk goes through domains and arrays to the type that reads the value.
            format!(
                "WITH RECURSIVE walk AS (
                   SELECT attnum, attname, attnotnull, attcollation,
                     CASE WHEN attgenerated <> '' THEN 'computed' WHEN attidentity = 'a' THEN 'identity' END AS made,
                     atthasdef OR attidentity <> '' AS has_default, atttypid AS type, atttypmod AS modifier,
                     '' AS brackets, 0 AS depth
                   FROM pg_attribute WHERE attrelid = {table} AND attnum > 0 AND NOT attisdropped
                   UNION ALL
                   SELECT attnum, attname, attnotnull, attcollation, made, has_default OR typdefault IS NOT NULL,
                     CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
                     CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END,
                     CASE typtype WHEN 'd' THEN brackets ELSE '[]' END, depth + 1
                   FROM walk JOIN pg_type ON pg_type.oid = type WHERE typtype = 'd' OR typcategory = 'A' AND typelem <> 0)
                 SELECT DISTINCT ON (attnum) 'column', attname, format_type(type, modifier) || brackets, attnotnull,
                   has_default, made, type = to_regtype('citext')
                     OR NOT (SELECT collisdeterministic FROM pg_collation WHERE oid = attcollation)
                 FROM walk ORDER BY attnum, depth DESC"
            ),
            format!(
                "SELECT 'key', indexrelid, indisprimary, attname
                 FROM pg_index CROSS JOIN generate_series(0, indnkeyatts - 1) AS part
                   LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[part]
                 WHERE indrelid = {table} AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL
                 ORDER BY indexrelid, part"
            ),
            // The bits of `tgtype` are 2 for BEFORE, 4 for INSERT, 8 for DELETE and 16 for UPDATE.
            format!("SELECT 'trigger', tgtype & 30 = 6 FROM pg_trigger WHERE tgrelid = {table} AND NOT tgisinternal"),
            // A trigger before a delete may keep the row on purpose, and only mark it.
            format!(
                "SELECT 'guarded' WHERE row_security_active({table})
                 AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = {table} AND tgtype & 10 = 10)"
            ),
        ]
    }

    fn shape(&self, name: &TableName) -> String {
        format!(
            "SELECT 'shape', attname, atttypid, atttypmod, attcollation FROM pg_attribute
             WHERE attrelid = {} AND attnum > 0 ORDER BY attnum",
            self.oid_of(name)
        )
    }

    fn forbids_insert(&self, table: &Table) -> Option<String> {
        Some(format!(
            "SELECT 'forbidden' WHERE NOT has_any_column_privilege({}, 'INSERT')",
            self.literal(&table.sql_name)
        ))
    }

    fn kind(&self, declared_type: &str) -> ColumnKind {
        if let Some(element) = declared_type.strip_suffix("[]") {
            return ColumnKind::Array(Box::new(self.kind(element)));
        }
        let (words, numbers) = split_type(declared_type);
        let precision = numbers.first().map_or(6, |&digits| digits as u32);
        match words.as_str() {
            "boolean" => ColumnKind::Boolean,
            "smallint" | "integer" | "bigint" => ColumnKind::Integer { is_unsigned: false },
            "numeric" => ColumnKind::Decimal { scale: numbers.get(1).copied() },
            "money" => ColumnKind::Decimal { scale: Some(2) },
            "real" => ColumnKind::Float { is_single: true },
            "double precision" => ColumnKind::Float { is_single: false },
            "character" | "character varying" => {
                ColumnKind::Text { max_chars: numbers.first().map(|&max| max as usize) }
            }
            "json" => ColumnKind::Json(JsonStorage::Text),
            "jsonb" => ColumnKind::Json(JsonStorage::Parsed),
            "bytea" => ColumnKind::Binary { length: None },
            "timestamp with time zone" => ColumnKind::Timestamp { zone: Zone::Written, precision },
            "timestamp without time zone" => ColumnKind::Timestamp { zone: Zone::None, precision },
            "date" => ColumnKind::Date,
            "time without time zone" => ColumnKind::Time { precision },
            other if other.starts_with("interval") || other == "time with time zone" => ColumnKind::Interval,
            _ => ColumnKind::Text { max_chars: None },
        }
    }

    fn type_name(&self, new_type: NewType) -> String {
        let name = match new_type {
            NewType::Boolean => "boolean",
            NewType::Integer { bytes: 2 } => "smallint",
            NewType::Integer { bytes: 4 } => "integer",
            NewType::Integer { .. } => "bigint",
            NewType::Float { is_single: true } => "real",
            NewType::Float { .. } => "double precision",
            NewType::Decimal { precision: Some(precision @ ..=1000), scale } => {
                &format!("numeric({precision},{scale})")
            }
            NewType::Decimal { .. } | NewType::Number => "numeric",
            NewType::Text | NewType::Key | NewType::Name => "text",
            NewType::Uuid => "uuid",
            NewType::Date => "date",
            NewType::Time => "time",
            NewType::TimeWithOffset => "timetz",
            NewType::Timestamp => "timestamp",
            NewType::Instant => "timestamptz",
            NewType::Interval => "interval",
            NewType::Json => "jsonb",
            NewType::Binary | NewType::BinaryKey => "bytea",
        };
        name.to_owned()
    }

    /// A commit must be on disk before Kafka hears of it.
    fn local_settings(&self, address: &Address) -> Option<String> {
        let search_path = address
            .search_path
            .as_ref()
            .map_or(String::new(), |path| format!(", set_config('search_path', {}, true)", self.literal(path)));
        Some(format!(
            "SELECT set_config('lock_timeout', '{}s', true), \
             set_config('idle_in_transaction_session_timeout', '{}s', true), \
             CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'local', true) \
             END{search_path}",
            LOCK_WAIT.as_secs(),
            IDLE_TRANSACTION.as_secs(),
        ))
    }

    fn begin(&self) -> &'static str {
        "BEGIN ISOLATION LEVEL READ COMMITTED"
    }

    fn lock(&self, key: i64) -> Option<String> {
        Some(format!("SELECT pg_advisory_xact_lock({key})"))
    }

    async fn evict(&self, database: &mut Database, keys: &[i64]) -> Result<(), DatabaseError> {
        let keys: Vec<_> = keys.iter().map(i64::to_string).collect();
        let terminate = format!(
            "SELECT pg_terminate_backend(pid) FROM pg_locks
             WHERE locktype = 'advisory' AND objsubid = 1 AND pid <> pg_backend_pid()
               AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
               AND (classid::bigint << 32 | objid::bigint) IN ({})",
            keys.join(", ")
        );
        database.run_alone(vec![terminate]).await.map(drop)
    }

    fn check_constraints_at_once(&self) -> Option<&'static str> {
        Some("SET CONSTRAINTS ALL IMMEDIATE")
    }

    fn pipelines(&self) -> bool {
        true
    }
}

impl Postgres {
    /// A name without quotes that finds no table in lower case is tried as it was typed.
    fn oid_of(&self, name: &TableName) -> String {
        let lookup = |spell: &dyn Fn(&Name) -> String| {
            let parts: Vec<_> = name.schema.iter().chain([&name.table]).map(|part| self.quote(&spell(part))).collect();
            format!("to_regclass({})", self.literal(&parts.join(".")))
        };
        format!("coalesce({}, {})", lookup(&|part| part.resolved(self)), lookup(&|part| part.text.clone()))
    }
}

fn config(address: &Address) -> Config {
    let mut config = Config::new();
    for (host, port) in &address.hosts {
        config.host(host).port(*port);
    }
    if address.hosts.len() > 1 {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
    if !address.database.is_empty() {
        config.dbname(&address.database);
    }
    if let Some(user) = &address.user {
        config.user(user);
    }
    if let Some(password) = &address.password {
        config.password(password.expose());
    }
    if let Some(options) = &address.server_options {
        config.options(options);
    }
    config.ssl_mode(match address.tls.mode {
        TlsMode::Disable => SslMode::Disable,
        TlsMode::Prefer => SslMode::Prefer,
        _ => SslMode::Require,
    });
    config.channel_binding(match address.channel_binding {
        Some(true) => ChannelBinding::Require,
        Some(false) => ChannelBinding::Disable,
        None => ChannelBinding::Prefer,
    });
    config.application_name(address.application_name.as_deref().unwrap_or("leat"));
    config.connect_timeout(address.connect_timeout).keepalives_idle(KEEPALIVE);
    config.keepalives_interval(KEEPALIVE / 3).keepalives_retries(3);
    config
}

struct Session {
    client: Client,
    socket: JoinHandle<Result<(), Error>>,
}

/// Left alone, the socket's task would wait for the answer to a request that nobody wants any more.
impl Drop for Session {
    fn drop(&mut self) {
        self.socket.abort();
    }
}

#[async_trait]
impl Connection for Session {
    async fn run(&mut self, statements: Vec<String>) -> Result<Vec<Answer>, DatabaseError> {
        let messages = self.client.simple_query(&statements.join(";\n")).await?;
        let answers = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some((0..row.len()).map(|at| row.get(at).unwrap_or("").into()).collect()),
            _ => None,
        });
        Ok(answers.collect())
    }

    /// The driver sends a request when its future is first polled, and these are polled in order.
    async fn run_each(&mut self, requests: &[String]) -> Result<Vec<Result<(), DatabaseError>>, DatabaseError> {
        Ok(join_all(requests.iter().map(async |request| Ok(self.client.batch_execute(request).await?))).await)
    }

    /// The driver prepares the statement, and closes it again before the transaction ends.
    async fn copy(
        &mut self,
        statement: &str,
        data: &mut (dyn Iterator<Item = Bytes> + Send),
    ) -> Result<(), DatabaseError> {
        let mut sink = pin!(self.client.copy_in(statement).await?);
        for piece in data {
            sink.send(piece).await?;
        }
        sink.finish().await?;
        Ok(())
    }
}

impl From<Error> for DatabaseError {
    fn from(error: Error) -> Self {
        let Some(error) = error.as_db_error() else { return Self::Outage(error_chain(&error)) };
        let (state, message) = (error.code().code(), error.message());
        let class = state.get(..2).unwrap_or_default();
        // Only a function gives an error a context, apart from COPY, which adds the line.
        let is_in_function = error.where_().is_some_and(|context| !context.starts_with("COPY"));
        let blame = match class {
            _ if is_outage(state) => return Self::Outage(format!("{message} (SQLSTATE {state})")),
            _ if is_in_function && !is_missing_right(error) => Blame::Trigger,
            "21" | "22" | "23" | "27" | "44" | "54" => Blame::Row,
            _ if is_bad_input(error) => Blame::Row,
            // With no policy at all, row security refuses every row.
            _ if error.routine() == Some("ExecWithCheckOptions") => Blame::Unknown,
            "28" | "3D" | "3F" | "42" => return Self::Setup(format!("{message} (SQLSTATE {state})")),
            _ => Blame::Unknown,
        };
        // A function can raise any code with any text.
        let has_only_names = !is_in_function && (class == "23" || error.routine() == Some("ExecWithCheckOptions"));
        Self::Refused(Refusal {
            blame,
            code: format!("SQLSTATE {state}"),
            message: message.to_owned(),
            cause: has_only_names.then(|| message.to_owned()),
            detail: error.detail().map(String::from),
        })
    }
}

/// The connection, the transaction, a lock, a resource or an operator is the cause, or a sequence has run out.
fn is_outage(state: &str) -> bool {
    ["08", "25", "40", "53", "55", "57", "58", "2200H"].iter().any(|start| state.starts_with(start))
}

/// A trigger that may not write its own table needs a grant, whichever rows lead it there.
fn is_missing_right(error: &DbError) -> bool {
    error.routine().is_some_and(|routine| routine.starts_with("aclcheck_error"))
}

/// A few types report that as a syntax error.
fn is_bad_input(error: &DbError) -> bool {
    matches!(error.file(), Some("tsvector_parser.c" | "tsquery.c" | "ltree_io.c" | "hstore_io.c"))
}

fn failure_to_connect(error: Error) -> DatabaseError {
    let text = error_chain(&error);
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let state = error.as_db_error().map_or("", |error| error.code().code());
    let is_io = error.source().is_some_and(|cause| cause.is::<std::io::Error>());
    // PgBouncer gives every refusal the same SQLSTATE, and the driver's own errors have none.
    if state.starts_with("28") || (!is_io && says(&["authentication failed", "password missing", "no such user"])) {
        DatabaseError::Setup(format!("{text}. Check --username and --password"))
    } else if state == "3D000" || says(&["no such database"]) {
        DatabaseError::Setup(format!("{text}. Create it with CREATE DATABASE, or fix --url"))
    } else if says(&["did not use channel binding"]) {
        DatabaseError::Setup(format!(
            "{text}. It needs TLS and a SCRAM password; check the server, or remove channel_binding"
        ))
    } else if says(&["certificate verify failed", "server does not support TLS"]) {
        DatabaseError::Setup(format!("{text}. {}", tls::FIX))
    } else {
        error.into()
    }
}
