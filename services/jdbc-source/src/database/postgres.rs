//! PostgreSQL. Nothing outlives a transaction, so a pooler may give each one to another session.

use std::time::Duration;

use async_trait::async_trait;
use leat_core::Type;
use leat_sql::postgres::types::Types;
use leat_sql::postgres::values::push_json;
use leat_sql::postgres::{Connection, Message, Purpose, literal, output_settings, quoted, take_text};
use leat_sql::{Address, Error, within};

use super::{Counter, Database, Limit, Rows, split_name};

pub struct Postgres {
    connection: Connection,
    /// Opens a transaction.
    begin: String,
    types: Types,
}

impl Postgres {
    pub async fn connect(address: &Address) -> Result<Self, Error> {
        let connection =
            Connection::open(address, Purpose::Queries, address.application_name.as_deref().unwrap_or("leat")).await?;
        let begin = format!("BEGIN ISOLATION LEVEL READ COMMITTED; {}", output_settings("LOCAL", address));
        Ok(Self { connection, begin, types: Types::default() })
    }

    /// The rows of the last statement.
    async fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>, Error> {
        self.connection.query(&self.begin).await?;
        self.connection.query(&format!("{sql}\n; COMMIT")).await
    }

    async fn fetch(&mut self, sql: &str, limit: Limit) -> Result<Rows, Error> {
        let declare = format!("{} DECLARE leat NO SCROLL CURSOR FOR {sql}\n; FETCH 0 FROM leat", self.begin);
        let messages = self.connection.messages_for(&declare).await?;
        let mut columns = Vec::new();
        for (name, id) in
            messages.iter().rfind(|it| it.tag == Message::ROW_DESCRIPTION).into_iter().flat_map(Message::columns)
        {
            columns.push((name, self.types.get(&mut self.connection, id).await?));
        }
        let mut rows = Rows::new(columns, limit)?;
        self.connection.send_query(&format!("FETCH {} FROM leat; COMMIT", limit.rows + 1)).await?;
        loop {
            match self.connection.next().await? {
                row @ Message { tag: Message::DATA_ROW, .. } => {
                    let mut values = row.values();
                    rows.add(|json, _, its_type| push_json(json, its_type, values.next().flatten()));
                }
                Message { tag: Message::READY, .. } => return Ok(rows),
                _ => {}
            }
        }
    }
}

#[async_trait]
impl Database for Postgres {
    async fn select(&mut self, sql: &str, limit: Limit) -> Result<Rows, Error> {
        within(self.connection.answer_timeout, "socketTimeout", self.fetch(sql, limit)).await
    }

    /// An update that is lost in a crash of the server would have its rows sent again.
    async fn update(&mut self, sql: &str) -> Result<u64, Error> {
        let durably = "SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'";
        self.connection.query(&format!("{} {durably}", self.begin)).await?;
        let messages = self.connection.messages_for(sql).await?;
        let tag =
            messages.iter().rfind(|it| it.tag == Message::COMMAND_COMPLETE).and_then(|it| take_text(&mut &*it.body));
        Ok(tag.and_then(|tag| tag.rsplit(' ').next()?.parse().ok()).unwrap_or(0))
    }

    async fn commit(&mut self) -> Result<(), Error> {
        self.connection.query("COMMIT").await.map(drop)
    }

    fn text_literal(&self, _: &Type, text: &str) -> String {
        literal(text)
    }

    fn bytes_literal(&self, bytes: &[u8]) -> String {
        literal(&format!(r"\x{}", hex::encode(bytes)))
    }

    async fn counter(&mut self, table: &str, column: &str) -> Result<Option<Counter>, Error> {
        let (schema, name) = split_name(table);
        let as_typed = schema.into_iter().chain([name]).map(quoted).collect::<Vec<_>>().join(".");
        let sql = format!(
            "SELECT nspname, relname, attname, CASE
                 WHEN pg_is_in_recovery() THEN 'the server is a standby, which does not show open transactions'
                 WHEN seqrelid IS NULL THEN 'no sequence numbers the column'
                 WHEN seqcache > 1 OR seqincrement <> 1 OR seqcycle THEN 'its sequence gives out numbers in blocks, or again'
               END
             FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
               LEFT JOIN pg_sequence ON seqrelid IN ({sequences})
             WHERE c.oid = coalesce(to_regclass({}), to_regclass({})) AND lower(attname) = lower({column})
               AND atttypid = ANY('{{int2,int4,int8}}'::regtype[])
             ORDER BY attname = {column}",
            literal(&as_typed.to_lowercase()),
            literal(&as_typed),
            column = literal(column),
            sequences = SEQUENCES,
        );
        let row = self.query(&sql).await?.pop().and_then(|row| <[String; 4]>::try_from(row).ok());
        Ok(row.map(|[schema, table, name, doubt]| Counter {
            table: format!("{}.{}", quoted(&schema), quoted(&table)),
            column: quoted(&name),
            name,
            doubt: Some(doubt).filter(|doubt| !doubt.is_empty()),
        }))
    }

    /// A transaction locks the sequence as it takes a number, and the table as it inserts, and holds both to its end.
    /// One that is prepared has no process, and has changed its name.
    async fn writers(&mut self, Counter { table, name, .. }: &Counter) -> Result<Vec<String>, Error> {
        let sql = format!(
            "SELECT DISTINCT CASE WHEN pid IS NULL THEN 'prepared' ELSE virtualtransaction END
             FROM pg_locks, pg_class c JOIN pg_attribute ON attrelid = c.oid
             WHERE c.oid = {}::regclass AND attname = {} AND mode = 'RowExclusiveLock'
               AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
               AND (relation = c.oid OR relation IN (SELECT relid FROM pg_partition_tree(c.oid)) OR relation IN ({SEQUENCES}))",
            literal(table),
            literal(name)
        );
        Ok(self.query(&sql).await?.concat())
    }

    async fn settled(
        &mut self,
        counter: &Counter,
        numbers: (Option<i128>, i128),
        writers: &[String],
        _: Duration,
    ) -> Result<Option<i128>, Error> {
        let now = if writers.is_empty() { Vec::new() } else { self.writers(counter).await? };
        Ok(Some(numbers.1).filter(|_| !now.iter().any(|writer| writers.contains(writer) || writer == "prepared")))
    }
}

/// For the column `attname` of the table `c`: the sequence of its identity, and any that its default uses.
const SEQUENCES: &str = "
    SELECT objid FROM pg_depend WHERE refobjid = c.oid AND refobjsubid = attnum AND deptype = 'i' AND classid = 'pg_class'::regclass
    UNION SELECT refobjid FROM pg_depend JOIN pg_attrdef d ON objid = d.oid AND classid = 'pg_attrdef'::regclass
    WHERE adrelid = c.oid AND adnum = attnum";
