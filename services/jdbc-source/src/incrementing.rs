//! Follows a column in which the database numbers its rows.
//!
//! A row gets its number when it is inserted, and is seen when it commits, so a lower number can appear after a higher
//! one. A row whose number follows the last one's is sent at once. At a gap, the reader notes the highest number that it
//! can see, and waits until no transaction that is open can still fill a gap below that.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use leat_core::app::{SourceBatch, SourceError, SourceReader, Start};
use leat_core::{Header, Record, Type, change, id, json};
use leat_sql::Error;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::database::{Counter, Database, Limit};
use crate::options::PollOptions;
use crate::schedule::Schedule;

const LIMIT: Limit = Limit { rows: 2000, bytes: 1 << 20 };
const WHILE_AT_A_GAP: Duration = Duration::from_millis(100);
const LONG_WAIT: Duration = Duration::from_secs(5);

/// As the options name it.
pub struct Column {
    pub table: String,
    pub name: String,
    pub is_trusted: bool,
}

impl Column {
    pub async fn find(&self, database: &mut dyn Database) -> Result<Counter, Error> {
        let Self { table, name, .. } = self;
        let missing = || {
            Error::Setup(format!(
                "there is no table {table} with a column {name} of whole numbers, or this user may not see it"
            ))
        };
        let counter = database.counter(table, name).await?.ok_or_else(missing)?;
        if let Some(doubt) = counter.doubt.as_ref().filter(|_| !self.is_trusted) {
            return Err(Error::Setup(format!(
                "{doubt}, so a row could come after one with a higher {name}, and be missed. Use `postgres-cdc`, or --query \
                 and --update; or, if rows are committed in order all the same, give --trust-order=true"
            )));
        }
        database.select(&format!("SELECT * FROM {}", counter.table), Limit { rows: 1, ..LIMIT }).await.map(|_| counter)
    }
}

/// This is a stored format.
#[derive(Clone, PartialEq, Eq, Deserialize, Serialize)]
struct Position {
    id: String,
    /// The number of the last row that was sent.
    last: Option<i128>,
    /// The highest number up to that which the table still had. It can only rise if numbers are given out again.
    highest: Option<i128>,
}

/// A wait for the transactions that could fill a gap.
struct Gap {
    /// The highest number that was seen before `writers` were looked for.
    below: i128,
    writers: Vec<String>,
    since: Instant,
    has_warned: bool,
}

pub struct IncrementingReader {
    options: Arc<PollOptions>,
    counter: Counter,
    database: Box<dyn Database>,
    key: String,
    position: Position,
    is_at_latest: bool,
    /// No further row will appear with a number up to this.
    settled: Option<i128>,
    gap: Option<Gap>,
    schedule: Schedule,
}

impl IncrementingReader {
    pub fn new(
        options: Arc<PollOptions>,
        counter: Counter,
        database: Box<dyn Database>,
        start: &Start,
    ) -> Result<Self, SourceError> {
        let key = format!("{}.{}", counter.table, counter.name).replace(['"', '`'], "");
        let new = || Position { id: crate::new_source_id(), last: None, highest: None };
        let (position, is_at_latest) = (start.position(&key)?.unwrap_or_else(new), start.is_at_latest);
        Ok(Self {
            options,
            counter,
            database,
            key,
            position,
            is_at_latest,
            settled: None,
            gap: None,
            schedule: Schedule::now(),
        })
    }

    async fn try_poll(&mut self, batch: &mut SourceBatch) -> Result<(), Error> {
        let before = self.position.clone();
        if std::mem::take(&mut self.is_at_latest) {
            self.position.last = self.highest(None).await?;
            self.position.highest = self.position.last;
        } else if self.schedule.is_due().await {
            self.check_not_renumbered().await?;
            self.settle().await?;
            self.read(batch).await?;
        }
        if self.position != before {
            batch.set_position(&self.key, &self.position);
        }
        Ok(())
    }

    async fn read(&mut self, batch: &mut SourceBatch) -> Result<(), Error> {
        let Counter { table, column, name, .. } = &self.counter;
        let condition = self.position.last.map_or("IS NOT NULL".to_owned(), |last| format!("> {last}"));
        let sql = format!("SELECT * FROM {table} WHERE {column} {condition} ORDER BY {column}");
        let rows = self.database.select(&sql, LIMIT).await?;
        let (types, key_columns) = (
            rows.types_header(),
            Type::Record(rows.columns.iter().filter(|it| it.0 == *name).cloned().collect()).to_header(),
        );
        let mut is_at_gap = false;
        for row in &rows.json {
            let number = number_in(row, name)
                .ok_or_else(|| Error::Setup(format!("a row of {table} has no whole number in {name}")))?;
            if Some(number) == self.position.last {
                return Err(Error::Gap(format!(
                    "two rows of {table} have the {name} {number}; --incrementing needs a unique column"
                )));
            }
            is_at_gap = self.position.last != Some(number - 1) && Some(number) > self.settled;
            if is_at_gap || batch.is_full() {
                break;
            }
            let id = format!("{}-{number}", self.position.id);
            let headers = [(id::HEADER, &id), (Type::HEADER, &types), (change::KEY_COLUMNS, &key_columns)];
            let headers = headers.iter().map(|(name, value)| Header::new(name, value.as_bytes())).collect();
            batch.push(Record { key: Some(number.to_string().into()), headers, ..Record::of(row.clone()) });
            (self.position.last, self.position.highest) = (Some(number), Some(number));
        }
        if is_at_gap && self.gap.is_none() {
            let below = self.highest(None).await?.unwrap_or_default();
            let writers = self.database.writers(&self.counter).await?;
            self.gap = Some(Gap { below, writers, since: Instant::now(), has_warned: false });
        } else if is_at_gap {
            self.schedule = Schedule::after(WHILE_AT_A_GAP);
        } else if !rows.is_cut && batch.records.len() == rows.json.len() {
            self.schedule = Schedule::after(self.options.delay);
        }
        Ok(())
    }

    async fn settle(&mut self) -> Result<(), Error> {
        let Some(gap) = &mut self.gap else { return Ok(()) };
        let numbers = (self.position.last.max(self.settled), gap.below);
        let settled = self.database.settled(&self.counter, numbers, &gap.writers, gap.since.elapsed()).await?;
        if settled > self.settled {
            self.settled = settled;
        } else if gap.since.elapsed() > LONG_WAIT && !std::mem::replace(&mut gap.has_warned, true) {
            tracing::warn!(
                "new rows of {} wait for a transaction that is still open, and may add one before them",
                self.counter.table
            );
        }
        self.gap.take_if(|gap| self.settled >= Some(gap.below));
        Ok(())
    }

    async fn check_not_renumbered(&mut self) -> Result<(), Error> {
        let Some(last) = self.position.last else { return Ok(()) };
        let highest = self.highest(Some(last)).await?;
        if highest > std::mem::replace(&mut self.position.highest, highest) {
            return Err(Error::Gap(format!(
                "{} has a new row with a number up to {last}, which was sent already: its numbers have started again. To \
                 read the whole table again, run `leat offsets reset GROUP --to-earliest`",
                self.counter.table
            )));
        }
        Ok(())
    }

    async fn highest(&mut self, up_to: Option<i128>) -> Result<Option<i128>, Error> {
        let Counter { table, column, .. } = &self.counter;
        let condition = up_to.map(|last| format!(" WHERE {column} <= {last}")).unwrap_or_default();
        Ok(self.database.numbers(&format!("SELECT max({column}) AS n FROM {table}{condition}"), 1).await?.pop())
    }
}

pub fn number_in(row: &[u8], name: &str) -> Option<i128> {
    let mut number = None;
    json::scan_object(str::from_utf8(row).ok()?, |field, json| {
        number = number.or(json.parse().ok().filter(|_| field == name))
    })
    .ok()?;
    number
}

#[async_trait]
impl SourceReader for IncrementingReader {
    async fn poll(&mut self, batch: &mut SourceBatch) -> Result<(), SourceError> {
        self.try_poll(batch).await.map_err(|error| error.at_work(&self.options.address))
    }
}
