//! Data Flow's way to poll: a query, and an update that takes its rows out of the next one.
//!
//! The update cannot be in Kafka's transaction. So the position has the values that it needs, and it runs once that is
//! committed. After a crash in between, the next reader runs it before any query.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use leat_core::app::{SourceBatch, SourceError, SourceReader, Start};
use leat_core::{Header, Record, Type, id, json};
use leat_sql::Error;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::database::{Database, Limit, Rows};
use crate::options::PollOptions;
use crate::schedule::Schedule;
use crate::update::Update;

const KEY: &str = "query";
/// With an update, the query is simply run again for the rest.
const WITH_UPDATE: Limit = Limit { rows: 1000, bytes: 4 << 20 };
const WITHOUT_UPDATE: Limit = Limit { rows: 1_000_000, bytes: 256 << 20 };

#[derive(Clone)]
pub struct Query {
    pub sql: String,
    pub update: Option<Update>,
    pub is_update_trusted: bool,
    pub is_split: bool,
    pub max_rows: Option<usize>,
}

impl Query {
    pub async fn check(&self, database: &mut dyn Database) -> Result<(), Error> {
        let rows = database.select(&self.sql, Limit { rows: 1, ..WITH_UPDATE }).await;
        let rows = rows.map_err(|error| error.with_advice("Check --query"))?;
        self.update.iter().flat_map(Update::names).try_for_each(|name| column_for(&rows, name).map(drop))
    }
}

/// As in Spring, letter case does not matter.
fn column_for<'r>(rows: &'r Rows, name: &str) -> Result<&'r (String, Arc<Type>), Error> {
    let found = rows.columns.iter().find(|(column, _)| column.to_lowercase() == name.to_lowercase());
    found.ok_or_else(|| Error::Setup(format!("--update has :{name}, and --query selects no such column")))
}

/// This is a stored format.
#[derive(Deserialize, Serialize)]
struct Position {
    id: String,
    records: u64,
    /// For an update that may not have run yet, by its parameters in lower case.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pending: BTreeMap<String, Values>,
}

#[derive(Deserialize, Serialize)]
struct Values {
    #[serde(rename = "type")]
    its_type: String,
    values: Vec<Box<RawValue>>,
}

#[derive(PartialEq, Eq)]
enum Pending {
    None,
    Uncommitted,
    Committed,
}

pub struct QueryReader {
    options: Arc<PollOptions>,
    query: Query,
    database: Box<dyn Database>,
    position: Position,
    pending: Pending,
    /// The rest of a result that has no update, and its types.
    waiting: (VecDeque<Vec<u8>>, String),
    schedule: Schedule,
}

impl QueryReader {
    pub fn new(
        options: Arc<PollOptions>,
        query: Query,
        database: Box<dyn Database>,
        start: &Start,
    ) -> Result<Self, SourceError> {
        let new = || Position { id: crate::new_source_id(), records: 0, pending: BTreeMap::new() };
        let position = start.position(KEY)?.unwrap_or_else(new);
        let pending = if position.pending.is_empty() { Pending::None } else { Pending::Committed };
        Ok(Self { options, query, database, position, pending, waiting: Default::default(), schedule: Schedule::now() })
    }

    async fn try_poll(&mut self, batch: &mut SourceBatch) -> Result<(), Error> {
        match self.pending {
            // The empty batch has the runner commit.
            Pending::Uncommitted => return Ok(()),
            Pending::Committed => self.run_update().await?,
            Pending::None if !self.waiting.0.is_empty() => self.send_waiting(batch),
            Pending::None if self.schedule.is_due().await => self.run_query(batch).await?,
            Pending::None => return Ok(()),
        }
        if !batch.records.is_empty() || self.pending == Pending::Committed {
            batch.set_position(KEY, &self.position);
        }
        if self.pending == Pending::Committed {
            self.pending = Pending::None;
        }
        Ok(())
    }

    async fn run_query(&mut self, batch: &mut SourceBatch) -> Result<(), Error> {
        let Query { sql, update, is_split, max_rows, .. } = &self.query;
        let most = if update.is_some() { WITH_UPDATE } else { WITHOUT_UPDATE };
        let limit = Limit { rows: most.rows.min(max_rows.unwrap_or(usize::MAX)), ..most };
        let rows = self.database.select(sql, limit).await?;
        let is_cut = rows.is_cut && Some(rows.json.len()) != *max_rows;
        if is_cut && update.is_none() {
            let advice = "Give --max-rows or --update, or follow the table with --incrementing";
            return Err(Error::Setup(format!("the query gives more than a million rows or 256 MiB. {advice}")));
        }
        let mut sent = &rows.json[..];
        if *is_split {
            self.waiting = (rows.json.iter().cloned().collect(), rows.types_header());
            self.send_waiting(batch);
            sent = &sent[..batch.records.len()];
        } else if !sent.is_empty() {
            self.push(batch, [b"[", &*sent.join(&b','), b"]"].concat(), None);
        }
        let Some(update) = self.query.update.as_ref().filter(|_| !sent.is_empty()) else {
            self.schedule = Schedule::after(self.options.delay);
            return Ok(());
        };
        for name in update.names() {
            let (column, its_type) = column_for(&rows, name)?;
            let value = |row: &Vec<u8>| {
                let mut fields = Vec::new();
                json::read_object(row, &mut fields).ok()?;
                RawValue::from_string(fields.iter().find(|(field, _)| field == column)?.1.to_owned()).ok()
            };
            let values = sent.iter().map(value).collect::<Option<_>>().filter(|_| !sent.is_empty());
            let values = values.filter(|values: &Vec<Box<RawValue>>| values.iter().all(|value| value.get() != "null"));
            // No condition matches NULL, so its row would be sent at every poll.
            let values = values
                .ok_or_else(|| Error::Setup(format!("a row has NULL for :{name}, so --update cannot find it")))?;
            self.position.pending.insert(name.to_lowercase(), Values { its_type: its_type.to_string(), values });
        }
        if !is_cut && sent.len() == rows.json.len() {
            self.schedule = Schedule::after(self.options.delay);
        }
        self.waiting.0.clear();
        self.pending = Pending::Uncommitted;
        Ok(())
    }

    fn send_waiting(&mut self, batch: &mut SourceBatch) {
        let types = self.waiting.1.clone();
        while !batch.is_full()
            && let Some(row) = self.waiting.0.pop_front()
        {
            self.push(batch, row, Some(&types));
        }
    }

    fn push(&mut self, batch: &mut SourceBatch, json: Vec<u8>, types: Option<&str>) {
        self.position.records += 1;
        let id = format!("{}-{}", self.position.id, self.position.records);
        let headers = [Header::new(id::HEADER, id.as_bytes())]
            .into_iter()
            .chain(types.map(|it| Header::new(Type::HEADER, it.as_bytes())));
        batch.push(Record { headers: headers.collect(), ..Record::of(json) });
    }

    async fn run_update(&mut self) -> Result<(), Error> {
        let unfinished = |name: &str| {
            Error::Gap(format!(
                "rows were sent, and the update that marks them had no {name}. Start once more with the former --update"
            ))
        };
        let sql = self.query.update.as_ref().ok_or_else(|| unfinished("chance to run"))?.fill(|name| {
            let Values { its_type, values } =
                self.position.pending.get(&name.to_lowercase()).ok_or_else(|| unfinished(&format!(":{name}")))?;
            let its_type = its_type.parse().unwrap_or(Type::Any);
            Ok::<_, Error>(
                values.iter().map(|json| self.database.literal(&its_type, json.get())).collect::<Vec<_>>().join(", "),
            )
        })?;
        let changed = self.database.update(&sql).await.map_err(|error| error.with_advice("Check --update"))?;
        let sent = self.position.pending.values().map(|it| it.values.len() as u64).max().unwrap_or(0);
        if changed > sent && !self.query.is_update_trusted {
            return Err(Error::Gap(format!(
                "--update would mark {changed} rows where {sent} were sent, and lose the others, so it is rolled back. If that \
                 is meant, give --trust-update=true. If not, find rows by a unique column, and run `leat offsets reset`: the \
                 {sent} are then sent again"
            )));
        }
        self.database.commit().await?;
        self.position.pending.clear();
        Ok(())
    }
}

#[async_trait]
impl SourceReader for QueryReader {
    async fn poll(&mut self, batch: &mut SourceBatch) -> Result<(), SourceError> {
        self.try_poll(batch).await.map_err(|error| error.at_work(&self.options.address))
    }

    async fn acknowledge(&mut self) -> Result<(), SourceError> {
        if self.pending == Pending::Uncommitted {
            self.pending = Pending::Committed;
        }
        Ok(())
    }
}
