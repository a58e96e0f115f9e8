//! SQLite. It has one writer at a time, so rows commit in the order of their numbers.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use leat_core::Type;
use leat_sql::{Address, Error};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension};

use super::{Counter, Database, Limit, Rows, push_string, split_name};

pub struct Sqlite(Arc<Mutex<Connection>>);

impl Sqlite {
    pub fn open(address: &Address) -> Result<Self, Error> {
        let opened = Connection::open_with_flags(&address.database, OpenFlags::SQLITE_OPEN_READ_WRITE);
        let connection = opened.map_err(|error| Error::Setup(format!("{error}. Check the file's name in --url")))?;
        connection.busy_timeout(address.answer_timeout).map_err(failure)?;
        Ok(Self(Arc::new(connection.into())))
    }

    /// It may wait for a lock, and so has a thread of its own.
    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let connection = self.0.clone();
        let called =
            tokio::task::spawn_blocking(move || work(&connection.lock().unwrap_or_else(PoisonError::into_inner)));
        called.await.map_err(|error| Error::Outage(error.to_string()))?
    }
}

#[async_trait]
impl Database for Sqlite {
    async fn select(&mut self, sql: &str, limit: Limit) -> Result<Rows, Error> {
        let sql = sql.to_owned();
        self.call(move |connection| {
            let mut statement = connection.prepare(&sql).map_err(failure)?;
            if !statement.readonly() {
                return Err(Error::Setup("the query changes rows, and a crash would then lose them".into()));
            }
            // A column has no type but that of each value. Only Base64 needs to be told from text.
            let columns = statement.column_names().map(|name| (name.to_owned(), Arc::new(Type::Any)));
            let (mut rows, mut blobs) = (Rows::new(columns.collect(), limit)?, vec![false; statement.column_count()]);
            let mut result = statement.raw_query();
            while !rows.is_cut
                && let Some(row) = result.next().map_err(failure)?
            {
                rows.add(|json, index, _| {
                    let value = row.get_ref(index).unwrap_or(ValueRef::Null);
                    blobs[index] |= matches!(value, ValueRef::Blob(_));
                    push_json(json, value);
                });
            }
            rows.columns
                .iter_mut()
                .zip(blobs)
                .filter(|(_, is_blob)| *is_blob)
                .for_each(|(it, _)| it.1 = Type::Bytes.into());
            Ok(rows)
        })
        .await
    }

    async fn update(&mut self, sql: &str) -> Result<u64, Error> {
        let sql = format!("BEGIN IMMEDIATE; {sql}");
        self.call(move |connection| connection.execute_batch(&sql).map(|()| connection.changes()).map_err(failure))
            .await
    }

    async fn commit(&mut self) -> Result<(), Error> {
        self.call(|connection| connection.execute_batch("COMMIT").map_err(failure)).await
    }

    fn text_literal(&self, _: &Type, text: &str) -> String {
        match text.contains('\0') {
            true => format!("CAST({} AS TEXT)", self.bytes_literal(text.as_bytes())),
            false => format!("'{}'", text.replace('\'', "''")),
        }
    }

    async fn counter(&mut self, table: &str, column: &str) -> Result<Option<Counter>, Error> {
        let (table, column) = (split_name(table).1.to_lowercase(), column.to_owned());
        self.call(move |connection| {
            let sql =
                "SELECT name, lower(type) = 'integer' AND pk = 1 AND (SELECT max(pk) FROM pragma_table_info(?1)) = 1
                       FROM pragma_table_info(?1) WHERE name = ?2 COLLATE NOCASE AND type LIKE '%int%'";
            let row = connection
                .query_row(sql, [&table, &column], |row| Ok((row.get::<_, String>(0)?, row.get::<_, bool>(1)?)));
            let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
            Ok(row.optional().map_err(failure)?.map(|(name, is_row_id)| Counter {
                table: quoted(&table),
                column: quoted(&name),
                name,
                doubt: (!is_row_id).then(|| "the column is not an INTEGER PRIMARY KEY".to_owned()),
            }))
        })
        .await
    }

    async fn settled(
        &mut self,
        _: &Counter,
        numbers: (Option<i128>, i128),
        _: &[String],
        _: Duration,
    ) -> Result<Option<i128>, Error> {
        Ok(Some(numbers.1))
    }
}

fn push_json(json: &mut Vec<u8>, value: ValueRef<'_>) {
    match value {
        ValueRef::Null => json.extend_from_slice(b"null"),
        ValueRef::Integer(number) => json.extend_from_slice(number.to_string().as_bytes()),
        ValueRef::Real(number) if number.is_finite() => json.extend_from_slice(format!("{number:?}").as_bytes()),
        ValueRef::Real(number) => push_string(json, if number > 0.0 { "Infinity" } else { "-Infinity" }),
        ValueRef::Text(text) => push_string(json, &String::from_utf8_lossy(text)),
        ValueRef::Blob(bytes) => push_string(json, &BASE64_STANDARD.encode(bytes)),
    }
}

/// The text of a syntax error would have the whole statement, with the values of an update.
fn failure(error: rusqlite::Error) -> Error {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => Error::Setup(msg),
        _ if matches!(
            error.sqlite_error_code(),
            None | Some(ErrorCode::Unknown | ErrorCode::NotADatabase | ErrorCode::ReadOnly)
        ) =>
        {
            Error::Setup(error.to_string())
        }
        _ => Error::Outage(error.to_string()),
    }
}
