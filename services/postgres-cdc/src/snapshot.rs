//! The tables as they were at one place in the log.

use std::time::Duration;

use leat_core::Type;
use leat_sql::postgres::types::Types;
use leat_sql::postgres::{Connection, Message, Purpose, literal, quoted};
use leat_sql::{Address, Error};
use tokio::task::JoinSet;

use crate::position::{Lsn, Position};
use crate::records::Shape;
use crate::setup;
use crate::tables::Table;

const LOCK_NOT_AVAILABLE: &str = "55P03";
const LOCK_CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub struct Snapshot {
    connection: Connection,
    /// Runs [`give_way`] until the snapshot is dropped.
    _guard: JoinSet<Result<(), Error>>,
    /// It has the transactions that commit before this place, and no others.
    pub lsn: Lsn,
    pub time_ms: i64,
}

impl Snapshot {
    /// Only the creation of a slot gives a snapshot together with its place in the log. This one is dropped at once.
    ///
    /// That waits for the server's open transactions. `None` if one outlasts `patience`, where zero is no limit.
    pub async fn take(
        address: &Address,
        id: &str,
        tables: &[&Table],
        patience: Duration,
    ) -> Result<Option<Self>, Error> {
        let mut connection = setup::connect(address, Purpose::Replication, id).await?;
        connection.query(&format!("SET lock_timeout = {}", patience.as_millis())).await?;
        match Self::begin(connection, setup::connect(address, Purpose::Queries, id).await?, tables).await {
            Err(error) if error.to_string().contains(LOCK_NOT_AVAILABLE) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    async fn begin(mut connection: Connection, beside: Connection, tables: &[&Table]) -> Result<Self, Error> {
        let mut guard = JoinSet::new();
        guard.spawn(give_way(beside, connection.value("SELECT pg_backend_pid()").await?));
        let time_ms = connection.value("SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint").await?;
        connection.query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ").await?;
        let slot = format!("leat_snapshot_{:016x}", fastrand::u64(..));
        let lsn =
            setup::create_slot(&mut connection, &format!("{slot} TEMPORARY LOGICAL pgoutput USE_SNAPSHOT")).await?;
        connection.query(&format!("SELECT pg_drop_replication_slot('{slot}')")).await?;

        // A table that is truncated or rewritten looks empty to every earlier snapshot. Reading it takes a lock that keeps
        // that from happening later, and the catalog, as the snapshot sees it, shows whether it has happened already.
        for table in tables {
            let sql = format!(
                "SELECT FROM {} LIMIT 0; SELECT 1 FROM pg_class WHERE relfilenode <> pg_relation_filenode(oid)
                 AND (oid = {oid} OR oid IN (SELECT relid FROM pg_partition_tree({oid})))",
                table.only(),
                oid = table.oid
            );
            if !connection.query(&sql).await?.is_empty() {
                return Err(Error::Outage(format!("{table} was rewritten just as the snapshot began")));
            }
        }
        Ok(Self { connection, _guard: guard, lsn, time_ms: time_ms.parse().unwrap_or_default() })
    }

    /// Asks for the rows that have yet to be sent, in the order of their keys. They have the columns that the log will have.
    pub async fn select(&mut self, table: &Table, position: &Position, types: &mut Types) -> Result<Shape, Error> {
        // Before PostgreSQL 15 the view has neither a list of columns nor a filter.
        let sql = format!(
            "SELECT attname, atttypid, atttypmod, published->>'rowfilter'
             FROM pg_attribute, (SELECT to_jsonb(t) AS published FROM pg_publication_tables t
                                 WHERE pubname = '{}' AND schemaname = {} AND tablename = {}) p
             WHERE attrelid = {} AND attnum > 0 AND NOT attisdropped AND coalesce(published->'attnames' ? attname, true)
               AND (attgenerated = '' OR current_setting('server_version_num')::int >= 180000)
             ORDER BY attnum",
            position.publication,
            literal(&table.schema),
            literal(&table.name),
            table.oid
        );
        let (mut columns, mut conditions) = (Vec::new(), vec!["true".to_owned()]);
        for row in self.connection.query(&sql).await? {
            let Ok([name, oid, modifier, filter]) = <[String; 4]>::try_from(row) else { continue };
            let type_id = (oid.parse().unwrap_or_default(), modifier.parse().unwrap_or(-1));
            conditions.extend((columns.is_empty() && !filter.is_empty()).then_some(filter));
            columns.push((name, types.get(&mut self.connection, type_id).await?));
        }
        let place = |name: &String| columns.iter().position(|(column, _)| column == name);
        let lacking =
            || Error::Setup(format!("the publication {} leaves out the key of {table}", position.publication));
        let key = table.key.iter().map(place).collect::<Option<Vec<_>>>().ok_or_else(lacking)?;
        let key_list = list(table.key.iter().map(|name| quoted(name)));
        if let Some(copying) = position.copying.as_ref().filter(|copying| copying.table == table.oid) {
            conditions
                .push(format!("({key_list}) > ({})", list(copying.after.iter().map(|(_, value)| literal(value)))));
        }
        if let Some(stale) = position.stale.get(&table.oid).filter(|_| position.copied.contains(&table.oid)) {
            let sql = format!(
                "SELECT string_agg(coalesce(pg_get_partition_constraintdef(oid), 'true'), ' OR ') FROM pg_class WHERE oid IN ({})",
                list(stale.iter().map(u32::to_string))
            );
            let bounds = self.connection.value(&sql).await?;
            conditions.push(if bounds.is_empty() { "false".to_owned() } else { bounds });
        }
        let selected = list(columns.iter().map(|(name, _)| quoted(name)));
        let sql = format!(
            "SELECT {selected} FROM {} WHERE ({}) ORDER BY {key_list}",
            table.only(),
            conditions.join(") AND (")
        );
        self.connection.send_query(&sql).await?;
        Ok(Shape::new((&table.schema, &table.name), columns, key))
    }

    /// `None` after the last row.
    pub async fn next_row(&mut self) -> Result<Option<Message>, Error> {
        loop {
            match self.connection.next().await? {
                row @ Message { tag: Message::DATA_ROW, .. } => return Ok(Some(row)),
                Message { tag: Message::READY, .. } => return Ok(None),
                _ => {}
            }
        }
    }

    /// Whether a key comes no later than `after` in the order of [`select`](Self::select). Only the server knows that for
    /// most types and collations.
    pub async fn is_up_to(
        &mut self,
        table: &Table,
        key: &[(&Type, &[u8])],
        after: &[(String, String)],
    ) -> Result<bool, Error> {
        let text = |bytes| String::from_utf8_lossy(bytes);
        if let ([(Type::Integer { .. }, key)], [(_, after)]) = (key, after)
            && let (Ok(key), Ok(after)) = (text(key).parse::<i64>(), after.parse())
        {
            return Ok(key <= after);
        }
        let columns = list(table.key.iter().map(|name| quoted(name)));
        // The first branch gives the literals their types and collations.
        let sql = format!(
            "SELECT ({columns}) <= ({}) FROM (SELECT {columns} FROM {} WHERE false UNION ALL SELECT {}) AS key",
            list(after.iter().map(|(_, value)| literal(value))),
            table.only(),
            list(key.iter().map(|(_, value)| literal(&text(value))))
        );
        Ok(self.connection.value(&sql).await? == "t")
    }
}

/// An `ALTER TABLE` that waits for the snapshot's lock has every later query of the table waiting behind it. So the snapshot
/// is ended, and the source goes on as after any lost connection.
async fn give_way(mut connection: Connection, process: String) -> Result<(), Error> {
    let sql = format!(
        "SELECT pg_terminate_backend({process}) FROM pg_locks
         WHERE locktype = 'relation' AND NOT granted AND {process} = ANY (pg_blocking_pids(pid)) LIMIT 1"
    );
    while connection.query(&sql).await?.is_empty() {
        tokio::time::sleep(LOCK_CHECK_INTERVAL).await;
    }
    tracing::info!("the snapshot has given way to a statement that needs its table, and will go on at the next key");
    Ok(())
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
