//! Takes turns between the log and the snapshot. [`position`](crate::position) says why that leaves no gap.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use leat_core::app::{SourceBatch, SourceError, SourceReader};
use leat_sql::Error;
use leat_sql::postgres::Purpose;
use leat_sql::postgres::types::Types;

use crate::capture::Capture;
use crate::layout::{Difference, Layouts};
use crate::log::{Entry, Log};
use crate::metrics::SlotMetrics;
use crate::options::{CdcOptions, ObjectName};
use crate::pgoutput::{self, Event, Value};
use crate::position::{Copying, Lsn, Position};
use crate::records::{Operation, Place, RecordWriter, RowEvent, Shape};
use crate::snapshot::Snapshot;
use crate::{setup, tables};

const IDLE_WAIT: Duration = Duration::from_millis(250);
/// Once a batch has a record, a silence of this length ends it.
const QUIET: Duration = Duration::from_millis(2);
const LONGEST_BATCH: Duration = Duration::from_millis(50);
/// How often the slot and the publication are looked at, and the position is moved past the changes of other tables.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);
/// The log is not read while a snapshot waits to begin. So once rows have been sent, it waits no longer than this, and is
/// tried again later.
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_SNAPSHOT_PATIENCE: Duration = Duration::from_secs(30);

pub struct Reader {
    options: Arc<CdcOptions>,
    capture: Capture,
    /// It is closed while rows are copied.
    log: Option<Log>,
    snapshot: Option<Snapshot>,
    /// When a snapshot may next be tried, and for how long.
    next_snapshot: (Instant, Duration),
    layouts: Layouts,
    /// The table whose rows the snapshot is giving.
    selected: Option<(u32, Shape)>,
    /// What the last batch has said. `None` for a source that is new.
    reported: Option<Position>,
    acknowledged: Lsn,
    is_report_due: bool,
    last_upkeep: Instant,
    metrics: SlotMetrics,
}

impl Reader {
    pub async fn open(
        options: Arc<CdcOptions>,
        (stored, layouts): (Option<Position>, Layouts),
        is_at_latest: bool,
        label: &str,
    ) -> Result<Self, Error> {
        let (address, mut position) =
            (&options.address, stored.clone().unwrap_or_else(|| new_position(&options, label)));
        for (what, given, known) in
            [("slot", &options.slot, &position.slot), ("publication", &options.publication, &position.publication)]
        {
            if given.as_ref().is_some_and(|given| given.0 != *known) {
                return Err(Error::Gap(format!(
                    "the source's position is for the {what} {known}. Name that, or start over with `leat offsets reset`"
                )));
            }
        }
        let mut connection = setup::connect(address, Purpose::Queries, &position.id).await?;
        setup::disconnect_former_owners(&mut connection, &position.id).await?;
        setup::check_system(address, &mut position).await?;
        if stored.is_some() {
            setup::check_slot(&mut connection, &position.slot, position.lsn).await?;
        }
        let tables = tables::find(&mut connection, &options).await?;
        // The changes of a table that is no longer wanted are passed over, so it is copied anew if it comes back.
        position.copied.retain(|oid| tables.iter().any(|table| table.oid == *oid));
        position.stale.retain(|oid, _| tables.iter().any(|table| table.oid == *oid));
        if let Some(Copying { table, after }) = &position.copying {
            match tables.iter().find(|known| known.oid == *table) {
                Some(known) if known.key.iter().eq(after.iter().map(|(name, _)| name)) => {}
                Some(known) if !position.copied.contains(table) => {
                    return Err(Error::Gap(format!(
                        "the key of {known} has changed in the middle of its snapshot. Start over with `leat offsets reset`"
                    )));
                }
                _ => position.copying = None,
            }
        }
        setup::publish(&mut connection, &position, &tables).await?;
        if stored.is_none() {
            position.lsn = setup::ensure_slot(address, &mut connection, &position, is_at_latest).await?;
        }
        if is_at_latest || !options.takes_snapshot {
            (position.copied, position.copying) = (tables.iter().map(|table| table.oid).collect(), None);
            position.stale.clear();
        }
        let database = connection.value("SELECT current_database()").await?;
        let writer = RecordWriter::new(database, position.id.clone(), options.envelope.clone(), label);
        let (acknowledged, types, shapes) = (position.lsn, Types::default(), HashMap::new());
        Ok(Self {
            capture: Capture { connection, position, tables, types, writer, shapes, transaction: None },
            options,
            log: None,
            snapshot: None,
            next_snapshot: (Instant::now(), SNAPSHOT_PATIENCE),
            layouts,
            selected: None,
            reported: stored,
            acknowledged,
            is_report_due: true,
            last_upkeep: Instant::now().checked_sub(UPKEEP_INTERVAL).unwrap_or_else(Instant::now),
            metrics: SlotMetrics { app: label.to_owned() },
        })
    }

    async fn try_poll(&mut self, batch: &mut SourceBatch) -> Result<(), Error> {
        if self.last_upkeep.elapsed() >= UPKEEP_INTERVAL {
            let Capture { connection, position, tables, .. } = &mut self.capture;
            self.metrics.set(&setup::check_slot(connection, &position.slot, self.acknowledged).await?);
            setup::check_published(connection, position, tables).await?;
            // A snapshot that is open may be older than what this would find.
            if self.snapshot.is_none() {
                self.follow_alterations(batch).await?;
            }
            (self.last_upkeep, self.is_report_due) = (Instant::now(), true);
        }
        // The first batch of a new source has only its position, so that its id is settled before any record has it.
        if self.reported.is_some() {
            self.take_snapshot_if_needed().await?;
            match &self.snapshot {
                Some(snapshot) if self.capture.position.lsn >= snapshot.lsn => self.copy(batch).await?,
                _ => self.read_log(batch).await?,
            }
        }
        let position = &self.capture.position;
        let is_due = std::mem::take(&mut self.is_report_due) || !batch.records.is_empty();
        if is_due && self.reported.as_ref() != Some(position) {
            batch.set_position(Position::KEY, self.reported.insert(position.clone()));
        }
        Ok(())
    }

    async fn follow_alterations(&mut self, batch: &mut SourceBatch) -> Result<(), Error> {
        let Capture { connection, position, tables, writer, .. } = &mut self.capture;
        let mut differences = self.layouts.compare(connection, tables, position.lsn, batch).await?;
        for table in tables {
            let Difference { mut stale, removal, is_renamed } = differences.remove(&table.oid).unwrap_or_default();
            if is_renamed {
                return Err(Error::Outage(format!("{table} has been renamed, so the tables are looked up again")));
            } else if let Some(cause) = removal {
                let reason = format!(
                    "{table} {cause}, and the log has no deletes for that. If a mirror has rows that the table has not, delete \
                     them yourself. Then discard this letter"
                );
                writer.write_gap(batch, table, &reason);
            }
            if !stale.is_empty() {
                // A column of its key may have another name now, and a new column may be generated.
                *table = tables::describe(connection, &table.oid.to_string(), &self.options).await?;
            }
            stale.retain(|_| position.has_sent_rows_of(table.oid));
            if !stale.is_empty() && self.options.takes_snapshot {
                tracing::info!("{table} was altered in a way that the log does not show, so its rows are read again");
                position.read_again(table.oid, stale);
            } else if !stale.is_empty() {
                tracing::warn!(
                    "{table} was altered. With --snapshot=never, only rows that change from now on show that"
                );
            }
        }
        Ok(())
    }

    async fn take_snapshot_if_needed(&mut self) -> Result<(), Error> {
        let (Capture { position, tables, .. }, (due, patience)) = (&mut self.capture, self.next_snapshot);
        let wanted: Vec<_> = tables.iter().filter(|table| position.wants_rows_of(table.oid)).collect();
        if self.snapshot.is_some() || wanted.is_empty() || Instant::now() < due {
            return Ok(());
        }
        // The changes of a table that is partly copied cannot be read without a snapshot.
        let is_partly_copied = position.copying.as_ref().is_some_and(|it| !position.copied.contains(&it.table));
        let limit = if position.has_sent_rows() && !is_partly_copied { patience } else { Duration::ZERO };
        self.snapshot = Snapshot::take(&self.options.address, &position.id, &wanted, limit).await?;
        self.next_snapshot = match &self.snapshot {
            Some(snapshot) => {
                if !position.has_sent_rows() {
                    position.move_to(snapshot.lsn);
                }
                (Instant::now(), SNAPSHOT_PATIENCE)
            }
            None => {
                tracing::info!(
                    "the snapshot of {} waits for a transaction that is open; the log is read meanwhile",
                    wanted[0]
                );
                (Instant::now() + patience * 4, (patience * 2).min(LONGEST_SNAPSHOT_PATIENCE))
            }
        };
        Ok(())
    }

    /// With a snapshot it reads only up to that.
    async fn read_log(&mut self, batch: &mut SourceBatch) -> Result<(), Error> {
        let log = match &mut self.log {
            Some(log) => log,
            none => none.insert(Log::open(&self.options.address, &self.capture.position, self.acknowledged).await?),
        };
        let (until, began) = (self.snapshot.as_ref().map_or(Lsn(u64::MAX), |it| it.lsn), Instant::now());
        while !batch.is_full() && self.capture.position.lsn < until {
            match log.buffered()? {
                Some(Entry::Data(message)) => {
                    let malformed = || Error::Outage("the server has sent a message that cannot be read".into());
                    match pgoutput::decode(&message).ok_or_else(malformed)? {
                        Event::Begin(transaction) if transaction.commit >= until => {
                            self.capture.position.move_to(until)
                        }
                        event => {
                            self.layouts.note(&event, batch);
                            self.capture.add(event, self.snapshot.as_mut(), batch).await?;
                        }
                    }
                }
                Some(Entry::Keepalive { end, wants_reply }) => {
                    if self.capture.transaction.is_none() {
                        self.capture.position.move_to(end.min(until));
                    }
                    // A server that is shutting down waits until all that it has sent is acknowledged.
                    if wants_reply {
                        self.is_report_due = true;
                        return log.send_status(false).await;
                    }
                }
                None => {
                    let (longest, wait) =
                        if batch.records.is_empty() { (IDLE_WAIT, IDLE_WAIT) } else { (LONGEST_BATCH, QUIET) };
                    if began.elapsed() > longest || !log.receive(wait).await? {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }

    async fn copy(&mut self, batch: &mut SourceBatch) -> Result<(), Error> {
        if let Some(log) = self.log.take() {
            log.close().await?;
        }
        let Capture { position, tables, types, writer, .. } = &mut self.capture;
        let Some(snapshot) = &mut self.snapshot else { return Ok(()) };
        let (oid, shape) = match &self.selected {
            Some(selected) => selected,
            None => {
                let unfinished = position.copying.as_ref().map(|copying| copying.table);
                let mut wanted = tables.iter().filter(|table| position.wants_rows_of(table.oid));
                let Some(table) = wanted.find(|table| unfinished.is_none_or(|oid| oid == table.oid)) else {
                    return Ok(());
                };
                tracing::info!(
                    "{} the rows of {table}",
                    if unfinished.is_some() { "going on with" } else { "reading" }
                );
                self.selected.insert((table.oid, snapshot.select(table, position, types).await?))
            }
        };
        while let Some(message) = snapshot.next_row().await? {
            let row: Vec<_> = message.values().map(Value::from).collect();
            if row.len() != shape.columns.len() {
                return Err(Error::Outage(format!("a row of {} does not have the table's columns", shape.name)));
            }
            position.rows += 1;
            let place = Place { lsn: snapshot.lsn, number: position.rows, time_ms: snapshot.time_ms, xid: None };
            writer.write(batch, RowEvent::new(Operation::Read, shape, &row, place));
            if batch.is_full() {
                let part = |&at: &usize| {
                    (shape.columns[at].0.clone(), String::from_utf8_lossy(row[at].text().unwrap_or_default()).into())
                };
                position.copying = Some(Copying { table: *oid, after: shape.key.iter().map(part).collect() });
                return Ok(());
            }
        }
        position.finish_copy(*oid);
        (self.selected, self.is_report_due) = (None, true);
        if !tables.iter().any(|table| position.wants_rows_of(table.oid)) {
            tracing::info!("the snapshot is complete; reading the log from {}", position.lsn);
            self.snapshot = None;
        }
        Ok(())
    }
}

#[async_trait]
impl SourceReader for Reader {
    async fn poll(&mut self, batch: &mut SourceBatch) -> Result<(), SourceError> {
        self.try_poll(batch).await.map_err(|error| error.at_work(&self.options.address))
    }

    async fn acknowledge(&mut self) -> Result<(), SourceError> {
        self.acknowledged = self.reported.as_ref().map_or(self.acknowledged, |position| position.lsn);
        let Some(log) = &mut self.log else { return Ok(()) };
        log.acknowledge(self.acknowledged).await.map_err(|error| error.at_work(&self.options.address))
    }
}

fn new_position(options: &CdcOptions, label: &str) -> Position {
    let slot = options.slot.clone().unwrap_or_else(|| ObjectName::of_label(label));
    Position {
        id: format!("{:010x}", fastrand::u64(..1 << 40)),
        system: String::new(),
        publication: options.publication.clone().unwrap_or_else(|| slot.clone()).0,
        slot: slot.0,
        lsn: Lsn::default(),
        within: None,
        copied: BTreeSet::new(),
        copying: None,
        stale: BTreeMap::new(),
        rows: 0,
    }
}
