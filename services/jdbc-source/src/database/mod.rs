//! What differs between the databases.

mod mysql;
mod postgres;
mod sqlite;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use leat_core::{Type, json};
use leat_sql::{Address, Error, Product};

use crate::incrementing::number_in;

pub async fn connect(address: &Address) -> Result<Box<dyn Database>, Error> {
    Ok(match address.product {
        Product::Postgres => Box::new(postgres::Postgres::connect(address).await?),
        Product::MySql => Box::new(mysql::MySql::connect(address).await?),
        Product::Sqlite => Box::new(sqlite::Sqlite::open(address)?),
    })
}

/// After an error it must be dropped.
#[async_trait]
pub trait Database: Send + Sync {
    /// The first rows of a query, as they are committed.
    async fn select(&mut self, sql: &str, limit: Limit) -> Result<Rows, Error>;

    /// Begins a transaction with a statement, and returns how many rows that has changed.
    async fn update(&mut self, sql: &str) -> Result<u64, Error>;

    async fn commit(&mut self) -> Result<(), Error>;

    fn text_literal(&self, its_type: &Type, text: &str) -> String;

    fn bytes_literal(&self, bytes: &[u8]) -> String {
        format!("x'{}'", hex::encode(bytes))
    }

    /// `None` unless the table has such a column of whole numbers.
    async fn counter(&mut self, table: &str, column: &str) -> Result<Option<Counter>, Error>;

    /// The open transactions that may have a number, where the database can name them.
    async fn writers(&mut self, _counter: &Counter) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }

    /// The number up to which no further row can appear, between the first of `numbers` and the second. That one was seen
    /// `age` ago, just before `writers` were.
    async fn settled(
        &mut self,
        counter: &Counter,
        numbers: (Option<i128>, i128),
        writers: &[String],
        age: Duration,
    ) -> Result<Option<i128>, Error>;

    /// Of a query whose one column is `n`.
    async fn numbers(&mut self, sql: &str, most: usize) -> Result<Vec<i128>, Error> {
        let rows = self.select(sql, Limit { rows: most, bytes: usize::MAX }).await?;
        Ok(rows.json.iter().filter_map(|row| number_in(row, "n")).collect())
    }

    /// The SQL for a value that [`select`](Self::select) has given. Whatever the JSON is, it stays one value.
    fn literal(&self, its_type: &Type, json: &str) -> String {
        match json::read_string(json) {
            Ok(text) if *its_type == Type::Bytes => {
                self.bytes_literal(&BASE64_STANDARD.decode(&*text).unwrap_or_default())
            }
            Ok(text) => self.text_literal(its_type, &text),
            // In brackets, since a minus after another would start a comment.
            Err(_) if json.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte)) => {
                format!("({json})")
            }
            Err(_) => self.text_literal(its_type, json),
        }
    }
}

/// A column that numbers the rows of a table.
pub struct Counter {
    /// These two are quoted for SQL.
    pub table: String,
    pub column: String,
    /// As the rows have it.
    pub name: String,
    /// Why its numbers may not be given out in order.
    pub doubt: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Limit {
    pub rows: usize,
    /// The row that goes past it is the last.
    pub bytes: usize,
}

pub struct Rows {
    pub columns: Vec<(String, Arc<Type>)>,
    /// An object for each row.
    pub json: Vec<Vec<u8>>,
    /// The query has more rows than the limit allowed.
    pub is_cut: bool,
    labels: Vec<String>,
    room: Limit,
}

impl Rows {
    fn new(columns: Vec<(String, Arc<Type>)>, limit: Limit) -> Result<Self, Error> {
        let mut seen = HashSet::new();
        if let Some((name, _)) = columns.iter().find(|(name, _)| !seen.insert(name)) {
            return Err(Error::Setup(format!("two columns are called {name}; give each a name of its own with AS")));
        }
        let labels = columns.iter().map(|(name, _)| format!("{}:", serde_json::Value::from(&**name))).collect();
        Ok(Self { columns, json: Vec::new(), is_cut: false, labels, room: limit })
    }

    /// `push_value` writes the JSON for the column with an index.
    fn add(&mut self, mut push_value: impl FnMut(&mut Vec<u8>, usize, &Type)) {
        self.is_cut = self.json.len() >= self.room.rows || self.room.bytes == 0;
        if self.is_cut {
            return;
        }
        let mut json = vec![b'{'];
        for (index, (label, (_, its_type))) in self.labels.iter().zip(&self.columns).enumerate() {
            json.extend((index > 0).then_some(b',').into_iter().chain(label.bytes()));
            push_value(&mut json, index, its_type);
        }
        json.push(b'}');
        self.room.bytes = self.room.bytes.saturating_sub(json.len());
        self.json.push(json);
    }

    pub fn types_header(&self) -> String {
        Type::Record(self.columns.iter().filter(|(_, its_type)| **its_type != Type::Any).cloned().collect()).to_header()
    }
}

fn push_string(json: &mut Vec<u8>, text: &str) {
    json.extend_from_slice(serde_json::Value::from(text).to_string().as_bytes());
}

/// A table's schema, if it is named, and its own name.
fn split_name(name: &str) -> (Option<&str>, &str) {
    let bare = |part| str::trim_matches(part, ['"', '`']);
    name.split_once('.').map_or((None, bare(name)), |(schema, table)| (Some(bare(schema)), bare(table)))
}
