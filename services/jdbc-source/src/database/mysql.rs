//! MySQL and MariaDB.

use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use leat_core::Type;
use leat_sql::{Address, Error, within};
use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::Queryable;
use mysql_async::{Column, Conn, Value};

use super::{Counter, Database, Limit, Rows, push_string, split_name};

const BINARY_CHARACTER_SET: u16 = 63;
/// An insert takes its number a moment before its row is in the table, where an uncommitted read finds it.
const UNTIL_INSERTED: Duration = Duration::from_secs(1);
const NUMBERS_AT_ONCE: usize = 20_000;

pub struct MySql {
    connection: Conn,
    answer_timeout: Duration,
}

impl MySql {
    pub async fn connect(address: &Address) -> Result<Self, Error> {
        let connection = leat_sql::mysql::connect::<Error>(address).await?;
        let mut database = Self { connection, answer_timeout: address.answer_timeout };
        let settings = "SET NAMES utf8mb4; SET SESSION time_zone = '+00:00', autocommit = 1; \
                        SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED";
        database.execute(settings).await.map(|()| database)
    }

    async fn execute(&mut self, sql: &str) -> Result<(), Error> {
        within(self.answer_timeout, "socketTimeout", async { Ok(self.connection.query_drop(sql).await?) }).await
    }

    async fn fetch(&mut self, sql: &str, limit: Limit) -> Result<Rows, Error> {
        self.connection.query_drop(format!("SET SESSION sql_select_limit = {}", limit.rows + 1)).await?;
        // As text, the server would round a FLOAT to six digits.
        let mut result = self.connection.exec_iter(sql, ()).await?;
        let columns =
            result.columns_ref().iter().map(|column| (column.name_str().into_owned(), type_of(column).into()));
        let mut rows = Rows::new(columns.collect(), limit)?;
        while let Some(row) = result.next().await? {
            rows.add(|json, index, its_type| push_json(json, its_type, row.as_ref(index).unwrap_or(&Value::NULL)));
        }
        result.drop_result().await?;
        Ok(rows)
    }
}

#[async_trait]
impl Database for MySql {
    async fn select(&mut self, sql: &str, limit: Limit) -> Result<Rows, Error> {
        within(self.answer_timeout, "socketTimeout", self.fetch(sql, limit)).await
    }

    async fn update(&mut self, sql: &str) -> Result<u64, Error> {
        self.execute("BEGIN").await?;
        self.execute(sql).await.map(|()| self.connection.affected_rows())
    }

    async fn commit(&mut self) -> Result<(), Error> {
        self.execute("COMMIT").await
    }

    /// What a backslash means depends on `sql_mode`, so none is ever sent.
    fn text_literal(&self, its_type: &Type, text: &str) -> String {
        let text = if let Type::Timestamp { .. } = its_type { text.trim_end_matches('Z') } else { text };
        match text.contains(['\\', '\0']) {
            true => format!("_utf8mb4 {}", self.bytes_literal(text.as_bytes())),
            false => format!("'{}'", text.replace('\'', "''")),
        }
    }

    async fn counter(&mut self, table: &str, column: &str) -> Result<Option<Counter>, Error> {
        let ((schema, table), literal) = (split_name(table), |text: &str| self.text_literal(&Type::Text, text));
        let sql = format!(
            "SELECT table_schema, table_name, column_name, CASE
                 WHEN @@read_only THEN 'the server is a replica, which does not show uncommitted rows'
                 WHEN extra NOT LIKE '%auto_increment%' THEN 'the column is not AUTO_INCREMENT' END
             FROM information_schema.columns
             WHERE table_schema = {} AND table_name = {} AND column_name = {} AND data_type LIKE '%int'",
            schema.map_or("database()".to_owned(), literal),
            literal(table),
            literal(column)
        );
        let query = async { Ok::<_, Error>(self.connection.query_first(sql).await?) };
        let row: Option<(String, String, String, Option<String>)> =
            within(self.answer_timeout, "socketTimeout", query).await?;
        let quoted = |name: &str| format!("`{}`", name.replace('`', "``"));
        Ok(row.map(|(schema, table, name, doubt)| Counter {
            table: format!("{}.{}", quoted(&schema), quoted(&table)),
            column: quoted(&name),
            name,
            doubt,
        }))
    }

    /// Up to the first row that an uncommitted read finds, and a committed one after it does not. Neither takes a lock.
    async fn settled(
        &mut self,
        Counter { table, column, .. }: &Counter,
        (after, below): (Option<i128>, i128),
        _: &[String],
        age: Duration,
    ) -> Result<Option<i128>, Error> {
        if age < UNTIL_INSERTED {
            return Ok(None);
        }
        let after = after.map(|after| format!(" AND {column} > {after}")).unwrap_or_default();
        let sql = format!("SELECT {column} AS n FROM {table} WHERE {column} <= {below}{after} ORDER BY {column}");
        self.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED").await?;
        let all = self.numbers(&sql, NUMBERS_AT_ONCE).await?;
        self.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED").await?;
        let committed = self.numbers(&sql, NUMBERS_AT_ONCE).await?;
        Ok(match all.iter().find(|number| committed.binary_search(number).is_err()) {
            Some(uncommitted) => Some(uncommitted - 1),
            None => all.get(NUMBERS_AT_ONCE - 1).copied().or(Some(below)),
        })
    }
}

fn type_of(column: &Column) -> Type {
    let (is_unsigned, digits) = (column.flags().contains(ColumnFlags::UNSIGNED_FLAG), column.decimals().min(6));
    match column.column_type() {
        ColumnType::MYSQL_TYPE_TINY | ColumnType::MYSQL_TYPE_YEAR => Type::Integer { bytes: 2 },
        ColumnType::MYSQL_TYPE_SHORT | ColumnType::MYSQL_TYPE_INT24 => Type::Integer { bytes: 4 },
        ColumnType::MYSQL_TYPE_LONG => Type::Integer { bytes: if is_unsigned { 8 } else { 4 } },
        ColumnType::MYSQL_TYPE_LONGLONG if is_unsigned => Type::Decimal { precision: Some(20), scale: Some(0) },
        ColumnType::MYSQL_TYPE_LONGLONG => Type::Integer { bytes: 8 },
        ColumnType::MYSQL_TYPE_FLOAT => Type::Float { is_single: true },
        ColumnType::MYSQL_TYPE_DOUBLE => Type::Float { is_single: false },
        ColumnType::MYSQL_TYPE_NEWDECIMAL | ColumnType::MYSQL_TYPE_DECIMAL => {
            // The length counts the sign and the point too.
            let beside_digits = u32::from(!is_unsigned) + u32::from(column.decimals() > 0);
            Type::Decimal {
                precision: column.column_length().checked_sub(beside_digits),
                scale: Some(column.decimals().into()),
            }
        }
        ColumnType::MYSQL_TYPE_DATE => Type::Date,
        ColumnType::MYSQL_TYPE_DATETIME => Type::Timestamp { digits, has_zone: false },
        ColumnType::MYSQL_TYPE_TIMESTAMP => Type::Timestamp { digits, has_zone: true },
        ColumnType::MYSQL_TYPE_JSON => Type::JsonText,
        ColumnType::MYSQL_TYPE_BIT => Type::Bits,
        // It can be negative, or longer than a day.
        ColumnType::MYSQL_TYPE_TIME => Type::Text,
        ColumnType::MYSQL_TYPE_NULL => Type::Any,
        _ if column.character_set() == BINARY_CHARACTER_SET => Type::Bytes,
        _ => Type::Text,
    }
}

fn push_json(json: &mut Vec<u8>, its_type: &Type, value: &Value) {
    let fraction = |micros: u32| format!(".{micros:06}").trim_end_matches('0').trim_end_matches('.').to_owned();
    let text = match (value, its_type) {
        (Value::NULL, _) => return json.extend_from_slice(b"null"),
        (Value::Int(number), _) => return json.extend(number.to_string().bytes()),
        (Value::UInt(number), _) => return json.extend(number.to_string().bytes()),
        (Value::Float(number), _) => return json.extend(format!("{number:?}").bytes()),
        (Value::Double(number), _) => return json.extend(format!("{number:?}").bytes()),
        // ZEROFILL gives zeros in front, which JSON does not allow.
        (Value::Bytes(digits), Type::Decimal { .. }) => {
            let zeros = digits.windows(2).take_while(|pair| pair[0] == b'0' && pair[1].is_ascii_digit()).count();
            return json.extend_from_slice(&digits[zeros..]);
        }
        (Value::Bytes(bytes), Type::Bytes) => BASE64_STANDARD.encode(bytes),
        (Value::Bytes(bytes), Type::Bits) => {
            format!("{:b}", bytes.iter().fold(0_u64, |bits, byte| bits << 8 | u64::from(*byte)))
        }
        (Value::Bytes(bytes), _) => String::from_utf8_lossy(bytes).into_owned(),
        (&Value::Date(year, month, day, hour, minute, second, micros), Type::Timestamp { has_zone, .. }) => {
            let zone = if *has_zone { "Z" } else { "" };
            format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}{}{zone}", fraction(micros))
        }
        (Value::Date(year, month, day, ..), _) => format!("{year:04}-{month:02}-{day:02}"),
        (&Value::Time(is_negative, days, hours, minute, second, micros), _) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, days * 24 + u32::from(hours));
            format!("{sign}{hours:02}:{minute:02}:{second:02}{}", fraction(micros))
        }
    };
    push_string(json, &text);
}
