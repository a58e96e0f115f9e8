//! What the source needs on the server: its settings and rights, a publication, and a slot.

use std::collections::BTreeSet;
use std::time::Duration;

use leat_sql::postgres::{Connection, Message, Purpose, literal, output_settings};
use leat_sql::{Address, Error};

use crate::options::CdcOptions;
use crate::position::{Lsn, Position};
use crate::tables::{self, Table};

/// `publish_via_partition_root` came with it.
const OLDEST_VERSION: u32 = 13;
const START_OVER: &str = "To take a new snapshot, stop the source and run `leat offsets reset GROUP --to-earliest`; to go \
                          on without the missing changes, use --to-latest";

/// `id` is that of the position.
pub async fn connect(address: &Address, purpose: Purpose, id: &str) -> Result<Connection, Error> {
    let connected = Connection::open(address, purpose, &application_name(id)).await;
    let mut connection = connected.map_err(|error| match purpose {
        Purpose::Queries => error,
        Purpose::Replication => error.with_advice(
            "The user needs ALTER ROLE … REPLICATION, or rds_replication on RDS, and the URL must not name a pooler",
        ),
    })?;
    // A snapshot is one long statement, in a transaction that may first stand idle.
    let timeouts = "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0";
    connection.query(&format!("{} {timeouts}", output_settings("SESSION", address))).await?;
    Ok(connection)
}

fn application_name(id: &str) -> String {
    format!("leat postgres-cdc {id}").trim_end().to_owned()
}

/// It changes nothing.
pub async fn check(options: &CdcOptions) -> Result<(), Error> {
    let mut connection = connect(&options.address, Purpose::Queries, "").await?;
    let sql = "SELECT current_setting('server_version_num')::int / 10000, current_setting('wal_level'),
                 least(current_setting('max_replication_slots')::int, current_setting('max_wal_senders')::int) >= 2,
                 pg_is_in_recovery()";
    let fault = match &connection.query(sql).await?.concat()[..] {
        [version, ..] if version.parse().is_ok_and(|version: u32| version < OLDEST_VERSION) => {
            format!("this is PostgreSQL {version}, and the oldest that works is {OLDEST_VERSION}")
        }
        [_, level, ..] if level != "logical" => format!(
            "wal_level is {level}. Run ALTER SYSTEM SET wal_level = logical, or set rds.logical_replication on RDS, and \
             restart the server"
        ),
        [.., has_room, _] if has_room != "t" => {
            "max_replication_slots and max_wal_senders must each be at least 2. Set them, and restart the server".into()
        }
        [.., is_standby] if is_standby == "t" => "the server is a standby. Name its primary in --url".into(),
        _ => {
            tables::find(&mut connection, options).await?;
            return connect(&options.address, Purpose::Replication, "").await.map(drop);
        }
    };
    Err(Error::Setup(fault))
}

/// A former owner that is frozen still holds the slot, and the locks of its snapshot.
pub async fn disconnect_former_owners(connection: &mut Connection, id: &str) -> Result<(), Error> {
    let others = format!(
        "FROM pg_stat_activity WHERE application_name = {} AND usename = current_user AND pid <> pg_backend_pid()",
        literal(&application_name(id))
    );
    for _ in 0..100 {
        if connection.query(&format!("SELECT pg_terminate_backend(pid) {others}")).await?.is_empty() {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Err(Error::Outage("the connections of this source's former owner do not end".into()))
}

/// Fails if changes of a table whose rows have been sent may be missing from the log.
pub async fn check_published(
    connection: &mut Connection,
    position: &Position,
    tables: &[Table],
) -> Result<BTreeSet<u32>, Error> {
    let publication = &position.publication;
    let sql = format!(
        "SELECT format('%I.%I', schemaname, tablename)::regclass::oid FROM pg_publication_tables JOIN pg_publication USING (pubname)
         WHERE pubname = '{publication}' AND pubinsert AND pubupdate AND pubdelete AND pubtruncate"
    );
    let published: BTreeSet<u32> =
        connection.query(&sql).await?.concat().iter().filter_map(|oid| oid.parse().ok()).collect();
    match tables.iter().find(|table| position.has_sent_rows_of(table.oid) && !published.contains(&table.oid)) {
        Some(table) => Err(Error::Gap(format!(
            "{table} was dropped, or the publication {publication} no longer has all of its changes. {START_OVER}"
        ))),
        None => Ok(published),
    }
}

/// It comes before the slot and the snapshot, since the log has a table's changes only from here on.
pub async fn publish(connection: &mut Connection, position: &Position, tables: &[Table]) -> Result<(), Error> {
    let (publication, published) = (&position.publication, check_published(connection, position, tables).await?);
    let missing: Vec<_> = tables.iter().filter(|table| !published.contains(&table.oid)).collect();
    let Some(first) = missing.first() else { return Ok(()) };
    let list = missing.iter().map(|table| table.only()).collect::<Vec<_>>().join(", ");
    let sql = format!(
        "SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate AND (pubviaroot OR NOT {}) FROM pg_publication
         WHERE pubname = '{publication}'",
        missing.iter().any(|table| table.is_partitioned)
    );
    let statement = match &*connection.value(&sql).await? {
        "" => format!("CREATE PUBLICATION \"{publication}\" FOR TABLE {list} WITH (publish_via_partition_root = true)"),
        "t" => format!("ALTER PUBLICATION \"{publication}\" ADD TABLE {list}"),
        _ => {
            return Err(Error::Setup(format!(
                "the publication {publication} would leave out changes of {first}. Run ALTER PUBLICATION {publication} SET \
                 (publish = 'insert, update, delete, truncate', publish_via_partition_root = true), or name another"
            )));
        }
    };
    connection
        .query(&statement)
        .await
        .map_err(|error| error.with_advice(&format!("Have the tables' owner run: {statement}")))?;
    let published = check_published(connection, position, tables).await?;
    match missing.iter().find(|table| !published.contains(&table.oid)) {
        Some(table) => {
            Err(Error::Setup(format!("{table} is a partition of a table that is published; name only that")))
        }
        None => Ok(()),
    }
}

pub struct Slot {
    /// What its reader has acknowledged.
    pub confirmed: Lsn,
    pub is_lost: bool,
    /// The process that reads it.
    reader: String,
    /// The end of the log, and the start of what the slot keeps of it.
    pub end: Lsn,
    pub kept_from: Lsn,
}

pub async fn find_slot(connection: &mut Connection, name: &str) -> Result<Option<Slot>, Error> {
    let sql = format!(
        "SELECT plugin = 'pgoutput' AND database = current_database(), coalesce(confirmed_flush_lsn, '0/0'),
           wal_status = 'lost', active_pid, pg_current_wal_lsn(), coalesce(restart_lsn, '0/0')
         FROM pg_replication_slots WHERE slot_name = '{name}'"
    );
    match &connection.query(&sql).await?.concat()[..] {
        [fits, confirmed, is_lost, reader, end, kept_from] if fits == "t" => Ok(Some(Slot {
            confirmed: confirmed.parse()?,
            is_lost: is_lost == "t",
            reader: reader.clone(),
            end: end.parse()?,
            kept_from: kept_from.parse()?,
        })),
        [] => Ok(None),
        _ => Err(Error::Setup(format!("the slot {name} is for another database or plugin. Name another in --slot"))),
    }
}

/// Fails unless the slot still has every change after the position. `acknowledged` is the most that was confirmed to it.
pub async fn check_slot(connection: &mut Connection, name: &str, acknowledged: Lsn) -> Result<Slot, Error> {
    let fault = match find_slot(connection, name).await? {
        None => "is gone, as after a failover or a DROP",
        Some(slot) if slot.is_lost => "has lost its log, most likely to max_slot_wal_keep_size",
        Some(slot) if slot.confirmed > acknowledged => "has been read by something else, or made again",
        Some(slot) if slot.end < acknowledged => "is on a server that has been restored to an earlier time",
        Some(slot) => return Ok(slot),
    };
    Err(Error::Gap(format!("the slot {name} {fault}, so changes are missing. {START_OVER}")))
}

/// For a source with no position. Returns where the slot stands, or where the log ends if `skips_backlog`.
pub async fn ensure_slot(
    address: &Address,
    connection: &mut Connection,
    position: &Position,
    skips_backlog: bool,
) -> Result<Lsn, Error> {
    let name = &position.slot;
    match find_slot(connection, name).await? {
        Some(Slot { reader, .. }) if !reader.is_empty() => {
            return Err(Error::Outage(format!(
                "process {reader} is using the slot {name}. Stop that, or name another in --slot"
            )));
        }
        Some(slot) if !slot.is_lost => return Ok(if skips_backlog { slot.end } else { slot.confirmed }),
        Some(_) => drop(connection.query(&format!("SELECT pg_drop_replication_slot('{name}')")).await?),
        None => {}
    }
    let mut replication = connect(address, Purpose::Replication, &position.id).await?;
    let start = create_slot(&mut replication, &format!("\"{name}\" LOGICAL pgoutput NOEXPORT_SNAPSHOT")).await?;
    tracing::info!(
        "created the slot {name}. It keeps the server's log while this source is stopped, so when that is for good, run \
         SELECT pg_drop_replication_slot('{name}')"
    );
    Ok(start)
}

/// Returns the first place in the log that the slot has. It waits for all transactions that are open on the server.
pub async fn create_slot(replication: &mut Connection, definition: &str) -> Result<Lsn, Error> {
    replication.send_query(&format!("CREATE_REPLICATION_SLOT {definition}")).await?;
    let mut start = String::new();
    loop {
        match replication.next().await? {
            row @ Message { tag: Message::DATA_ROW, .. } => {
                start = String::from_utf8_lossy(row.values().nth(1).flatten().unwrap_or_default()).into_owned();
            }
            Message { tag: Message::READY, .. } => return start.parse(),
            _ => {}
        }
    }
}

pub async fn check_system(address: &Address, position: &mut Position) -> Result<(), Error> {
    let system = connect(address, Purpose::Replication, &position.id).await?.value("IDENTIFY_SYSTEM").await?;
    if position.system.is_empty() {
        position.system = system;
    } else if position.system != system {
        return Err(Error::Gap(format!(
            "the source's position is in the log of another server. Fix --url. {START_OVER}"
        )));
    }
    Ok(())
}
