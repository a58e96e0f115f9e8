//! MySQL and MariaDB. Only MariaDB runs what stands in a `/*M! … */` comment, and only MySQL a `/*!80017 … */`.

use async_trait::async_trait;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Error, IoError, Row, Value};

use super::{
    Answer, Blame, Conflict, Connection, Database, DatabaseError, Dialect, IDLE_TRANSACTION, LOCK_WAIT, Refusal,
    push_quoted, tls,
};
use crate::new_type::NewType;
use crate::table::{ColumnKind, JsonStorage, Table, TableName, Zone, split_type};
use leat_sql::Address;

const ER_NO_SUCH_THREAD: u16 = 1094;
const ER_SUBQUERY_NO_1_ROW: &str = "error 1242,";
const ER_DUP_ENTRY: u16 = 1062;
const ER_SIGNAL_EXCEPTION: u16 = 1644;
/// Errors that say that the server cannot work just now: a full disk, table or counter, no memory, a limit on
/// connections, a lock, a read-only server, a killed or timed out statement, a failed commit.
const OUTAGES: &[u16] = &[
    3, 167, 1021, 1026, 1030, 1036, 1037, 1038, 1040, 1041, 1114, 1180, 1197, 1203, 1205, 1206, 1213, 1226, 1290, 1317,
    1412, 1467, 1836, 1927, 1969, 3024, 3100, 3101,
];
/// Errors that say that a right, table, column or routine is missing, or that TLS is required.
const SETUP_FAULTS: &[u16] = &[1046, 1054, 1064, 1142, 1143, 1146, 1227, 1305, 1370, 1449, 3159];
/// Errors that name a constraint, and no value: foreign keys and checks.
const BROKEN_CONSTRAINTS: &[u16] = &[1451, 1452, 3819, 4025];
/// Errors that name a column, and no value: null, out of range, truncated, no default, too long.
const UNFIT_COLUMNS: &[u16] = &[1048, 1264, 1265, 1364, 1406];
/// Errors that name a column, and quote the value: a bad date, bad characters, bad JSON.
const UNFIT_VALUES: &[u16] = &[1292, 1366, 3140];

pub struct MySql;

#[async_trait]
impl Dialect for MySql {
    async fn connect(&self, address: &Address, _may_create: bool) -> Result<Box<dyn Connection>, DatabaseError> {
        Ok(Box::new(with_settings(leat_sql::mysql::connect::<DatabaseError>(address).await?).await?))
    }

    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    /// What a backslash means depends on `sql_mode`, so none is ever sent.
    fn push_text(&self, sql: &mut String, text: &str) {
        if text.contains(['\\', '\0']) {
            sql.push_str("_utf8mb4 ");
            self.push_bytes(sql, text.as_bytes());
        } else {
            push_quoted(sql, text, b"'");
        }
    }

    fn exactly(&self, text: &str) -> String {
        format!("CAST(CONVERT({text} USING utf8mb4) AS BINARY)")
    }

    fn failing(&self, _column: &str) -> String {
        "(SELECT 1 UNION ALL SELECT 1)".into()
    }

    fn default_values(&self) -> &'static str {
        "() VALUES ()"
    }

    fn shape(&self, name: &TableName) -> String {
        let (schema, table) = self.literals(name);
        format!(
            "SELECT 'shape', column_name, column_type, collation_name FROM information_schema.columns
             WHERE table_schema = {schema} AND table_name = {table} ORDER BY ordinal_position"
        )
    }

    fn describe(&self, name: &TableName) -> Vec<String> {
        let (schema, table) = self.literals(name);
        let this_table = format!("table_schema = {schema} AND table_name = {table}");
        vec![
            format!("SELECT 'schema', {schema}"),
            format!(
                "SELECT 'table', table_schema, table_name, 0, transactions = 'NO'
                 FROM information_schema.tables LEFT JOIN information_schema.engines USING (engine) WHERE {this_table}"
            ),
            // In MariaDB a JSON column is text with a check.
            format!(
                "SELECT 'column', column_name,
                   /*M! IF(concat('json_valid(`', column_name, '`)') IN (SELECT check_clause
                     FROM information_schema.check_constraints WHERE constraint_schema = {schema}
                     AND table_name = {table}), 'json text', */ column_type /*M! ) */,
                   is_nullable = 'NO', coalesce(column_default, 'NULL') <> 'NULL' OR extra LIKE '%auto_increment%',
                   IF(generation_expression <> '', 'computed', ''),
                   collation_name NOT IN ('utf8mb4_0900_bin', 'utf8mb4_nopad_bin') AND data_type NOT IN ('enum', 'set')
                 FROM information_schema.columns WHERE {this_table} ORDER BY ordinal_position"
            ),
            format!(
                "SELECT 'key', index_name, index_name = 'PRIMARY', IF(sub_part IS NULL, column_name, NULL)
                 FROM information_schema.statistics WHERE {this_table} AND non_unique = 0
                 ORDER BY index_name, seq_in_index"
            ),
            format!(
                "SELECT 'trigger', action_timing = 'BEFORE' AND event_manipulation = 'INSERT'
                 FROM information_schema.triggers WHERE event_object_schema = {schema} AND event_object_table = {table}"
            ),
        ]
    }

    fn forbids_insert(&self, table: &Table) -> Option<String> {
        Some(format!(
            "SELECT 'forbidden' FROM information_schema.columns WHERE table_schema = {} AND table_name = {}
             HAVING sum(privileges LIKE '%insert%') = 0",
            self.literal(&table.schema),
            self.literal(&table.name)
        ))
    }

    fn kind(&self, declared_type: &str) -> ColumnKind {
        let (words, numbers) = split_type(declared_type);
        let precision = numbers.first().map_or(0, |&digits| digits as u32);
        match (words.split(' ').next().unwrap_or_default(), &numbers[..]) {
            ("tinyint" | "bit", [1]) => ColumnKind::Boolean,
            ("tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "year" | "bit", _) => {
                ColumnKind::Integer { is_unsigned: words.contains("unsigned") }
            }
            ("decimal" | "float" | "double", &[_, scale]) => ColumnKind::Decimal { scale: Some(scale) },
            ("float", _) => ColumnKind::Float { is_single: true },
            ("double", _) => ColumnKind::Float { is_single: false },
            ("char" | "varchar", &[max]) => ColumnKind::Text { max_chars: Some(max as usize) },
            ("json", _) if words == "json" => ColumnKind::Json(JsonStorage::ParsedWithDoubles),
            ("json", _) => ColumnKind::Json(JsonStorage::Text),
            ("binary", &[length]) => ColumnKind::Binary { length: Some(length as usize) },
            ("varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob", _) => ColumnKind::Binary { length: None },
            ("timestamp", _) => ColumnKind::Timestamp { zone: Zone::Session, precision },
            ("datetime", _) => ColumnKind::Timestamp { zone: Zone::None, precision },
            ("date", _) => ColumnKind::Date,
            ("time", _) => ColumnKind::Time { precision },
            ("enum" | "set", _) => ColumnKind::Labels(declared_type.into()),
            _ => ColumnKind::Text { max_chars: None },
        }
    }

    fn type_name(&self, new_type: NewType) -> String {
        let name = match new_type {
            NewType::Boolean => "boolean",
            NewType::Integer { bytes: 2 } => "smallint",
            NewType::Integer { bytes: 4 } => "int",
            NewType::Integer { .. } => "bigint",
            // It prints a `float` to six digits, and so would not give every value back.
            NewType::Float { .. } => "double",
            NewType::Decimal { precision, scale: scale @ ..=30 } => {
                &format!("decimal({},{scale})", precision.unwrap_or(65).min(65))
            }
            NewType::Decimal { .. } | NewType::Number => "decimal(65,30)",
            NewType::Text | NewType::TimeWithOffset | NewType::Interval => "longtext CHARACTER SET utf8mb4",
            // `utf8mb4_bin` ignores spaces at the end.
            NewType::Key => {
                "varchar(255) CHARACTER SET utf8mb4 /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */"
            }
            NewType::Name => "varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
            NewType::Uuid => "char(36)",
            NewType::Date => "date",
            NewType::Time => "time(6)",
            NewType::Timestamp | NewType::Instant => "datetime(6)",
            NewType::Json => "json",
            NewType::Binary => "longblob",
            NewType::BinaryKey => "varbinary(255)",
        };
        name.to_owned()
    }

    fn table_options(&self) -> &'static str {
        " ENGINE=InnoDB"
    }

    fn begin(&self) -> &'static str {
        "START TRANSACTION"
    }

    /// `ON DUPLICATE KEY` fires for any unique index, and would overwrite the row of another key. So the first
    /// assignment fails, by a subquery with two rows, unless the row that was met has this key.
    fn on_conflict(&self, conflict: &Conflict) -> (&'static str, String) {
        let is_same = |column: &String| {
            let new = format!("VALUES({column})");
            match conflict.checked.iter().any(|checked| checked.name == *column) {
                true => format!("{} = {}", self.exactly(column), self.exactly(&new)),
                false => format!("{column} = {new}"),
            }
        };
        let is_same_key = conflict.key.iter().map(is_same).collect::<Vec<_>>().join(" AND ");
        let first = conflict.key.first().map_or("", String::as_str);
        let failing = self.failing(first);
        let mut sql = format!(" ON DUPLICATE KEY UPDATE {first} = IF(IF({is_same_key}, 1, {failing}), {first}, NULL)");
        // Each assignment sees those before it, but overwriting the version leaves the comparison true.
        for column in &conflict.updated {
            sql += &match &conflict.version {
                Some(version) => format!(", {column} = IF({version} > VALUES({version}), {column}, VALUES({column}))"),
                None => format!(", {column} = VALUES({column})"),
            };
        }
        ("", sql)
    }

    fn may_hide_clash(&self, refusal: &Refusal) -> bool {
        refusal.code.starts_with(ER_SUBQUERY_NO_1_ROW)
    }

    fn confirmed(&self, update: &str, tag: &str) -> String {
        format!("{update}; SELECT IF(row_count() = 1, '{tag}', '')")
    }

    fn lock(&self, key: i64) -> Option<String> {
        Some(format!("DO get_lock('leat {key}', {})", LOCK_WAIT.as_secs()))
    }

    fn unlock(&self, key: i64) -> Option<String> {
        Some(format!("DO release_lock('leat {key}')"))
    }

    async fn evict(&self, database: &mut Database, keys: &[i64]) -> Result<(), DatabaseError> {
        let holders = keys.iter().map(|key| format!("SELECT nullif(is_used_lock('leat {key}'), connection_id())"));
        let holders = database.run_alone(holders.collect()).await?;
        for holder in holders.iter().flatten().filter_map(|id| id.parse::<u64>().ok()) {
            match database.run_alone(vec![format!("KILL CONNECTION {holder}")]).await {
                Err(DatabaseError::SessionGone) => {}
                outcome => drop(outcome?),
            }
        }
        Ok(())
    }
}

impl MySql {
    /// The schema and the table, as SQL values.
    fn literals(&self, name: &TableName) -> (String, String) {
        let schema = name.schema.as_ref().map_or("database()".into(), |schema| self.literal(&schema.text));
        (schema, self.literal(&name.table.text))
    }
}

async fn with_settings(mut connection: Conn) -> Result<Conn, DatabaseError> {
    // Outside strict mode the server cuts a value to fit, and takes an id of 0 as a request for the next one.
    let (lock_wait, idle) = (LOCK_WAIT.as_secs(), IDLE_TRANSACTION.as_secs());
    let settings = vec![
        "SET NAMES utf8mb4".into(),
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED".into(),
        format!(
            "SET SESSION sql_mode = 'STRICT_ALL_TABLES,NO_ZERO_DATE,NO_ZERO_IN_DATE,NO_AUTO_VALUE_ON_ZERO,\
             NO_ENGINE_SUBSTITUTION', time_zone = '+00:00', autocommit = 1, lock_wait_timeout = {lock_wait}, \
             innodb_lock_wait_timeout = {lock_wait} /*M! , idle_transaction_timeout = {idle} */"
        ),
    ];
    Connection::run(&mut connection, settings).await?;
    Ok(connection)
}

#[async_trait]
impl Connection for Conn {
    async fn run(&mut self, statements: Vec<String>) -> Result<Vec<Answer>, DatabaseError> {
        let text = |value| match value {
            Value::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            _ => String::new(),
        };
        let mut answers = Vec::new();
        let mut results = self.query_iter(statements.join(";\n")).await?;
        while !results.is_empty() {
            results.for_each(|row: Row| answers.push(row.unwrap().into_iter().map(text).collect())).await?;
        }
        results.drop_result().await?;
        Ok(answers)
    }
}

impl From<Error> for DatabaseError {
    fn from(error: Error) -> Self {
        let error = match error {
            Error::Server(error) => error,
            Error::Driver(DriverError::NoClientSslFlagFromServer) => {
                return Self::Setup(format!("the server does not support TLS. {}", tls::FIX));
            }
            Error::Io(IoError::Tls(error)) if error.to_string().contains("certificate verify failed") => {
                return Self::Setup(format!("{error}. {}", tls::FIX));
            }
            Error::Driver(DriverError::PacketTooLarge) => {
                return Self::Outage("a row is larger than the server's max_allowed_packet; raise that".into());
            }
            other => return Self::Outage(other.to_string()),
        };
        let (number, code) = (error.code, format!("error {}, SQLSTATE {}", error.code, error.state));
        let whole = format!("{} ({code})", error.message);
        let (blame, cause) = match number {
            1044 | 1045 | 1130 | 1698 => {
                return Self::Setup(format!("{whole}. Check --url, --username and --password"));
            }
            ER_NO_SUCH_THREAD => return Self::SessionGone,
            1049 => return Self::Setup(format!("{whole}. Create it with CREATE DATABASE, or fix --url")),
            _ if SETUP_FAULTS.contains(&number) => return Self::Setup(whole),
            _ if OUTAGES.contains(&number) || ["08", "25", "40"].iter().any(|class| error.state.starts_with(class)) => {
                return Self::Outage(whole);
            }
            ER_DUP_ENTRY => (
                Blame::Row,
                error.message.rsplit_once("' for key ").map(|(_, key)| format!("Duplicate entry for key {key}")),
            ),
            ER_SIGNAL_EXCEPTION => (Blame::Trigger, None),
            _ if BROKEN_CONSTRAINTS.contains(&number) => (Blame::Row, Some(error.message.clone())),
            _ if UNFIT_COLUMNS.contains(&number) => (Blame::Column, Some(error.message.clone())),
            _ if UNFIT_VALUES.contains(&number) => (Blame::Column, None),
            _ => (Blame::Unknown, None),
        };
        Self::Refused(Refusal { blame, code, message: error.message, cause, detail: None })
    }
}
