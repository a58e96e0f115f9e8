//! Turns the log's messages into records, and moves the position past them.

use std::collections::HashMap;
use std::time::Duration;

use leat_core::app::SourceBatch;
use leat_sql::Error;
use leat_sql::postgres::types::Types;
use leat_sql::postgres::{Connection, Message, literal, quoted};

use crate::pgoutput::{Change, Event, Relation, Transaction, Value};
use crate::position::{Position, Within};
use crate::records::{Operation, Place, RecordWriter, RowEvent, Shape};
use crate::snapshot::Snapshot;
use crate::tables::Table;

pub struct Capture {
    /// For questions beside the log.
    pub connection: Connection,
    pub position: Position,
    pub tables: Vec<Table>,
    pub types: Types,
    pub writer: RecordWriter,
    /// By the table's OID, as the log last described it.
    pub shapes: HashMap<u32, Shape>,
    /// The one that is being read, and how many of its changes have come.
    pub transaction: Option<(Transaction, u64)>,
}

impl Capture {
    /// `snapshot` is the one that it is catching up with.
    pub async fn add(
        &mut self,
        event: Event<'_>,
        snapshot: Option<&mut Snapshot>,
        batch: &mut SourceBatch,
    ) -> Result<(), Error> {
        match event {
            Event::Begin(transaction) => self.transaction = Some((transaction, 0)),
            Event::Commit(end) => {
                self.transaction = None;
                self.position.move_to(end);
            }
            Event::Relation(relation) => self.describe(relation).await?,
            Event::Change(table, change) => {
                let Some(place) = self.next_place() else { return Ok(()) };
                self.add_change(table, change, place, snapshot, batch).await?;
            }
            Event::Truncate(tables) => {
                // Each table counts as a change, since its record needs an id.
                for table in tables {
                    let Some(place) = self.next_place() else { continue };
                    if let Some(shape) = self.shapes.get(&table).filter(|_| self.position.has_sent_rows_of(table)) {
                        self.writer.write(batch, RowEvent::new(Operation::Truncate, shape, &[], place));
                    }
                }
            }
            Event::Other => {}
        }
        Ok(())
    }

    /// Counts a change. `None` if it was sent before, as the server repeats a transaction from its start.
    fn next_place(&mut self) -> Option<Place> {
        let (Transaction { commit, time_ms, xid }, number) = self.transaction.as_mut().map(|(it, count)| {
            *count += 1;
            (*it, *count)
        })?;
        let is_known = |within: Within| within.commit == commit && number <= within.changes;
        if commit < self.position.lsn || self.position.within.is_some_and(is_known) {
            return None;
        }
        self.position.within = Some(Within { commit, changes: number });
        Some(Place { lsn: commit, number, time_ms, xid: Some(xid) })
    }

    async fn describe(&mut self, relation: Relation) -> Result<(), Error> {
        let Some(table) = self.tables.iter().find(|table| table.oid == relation.oid) else { return Ok(()) };
        let mut columns = Vec::new();
        for column in &relation.columns {
            columns.push((column.name.clone(), self.types.get(&mut self.connection, column.type_id).await?));
        }
        let former = self.shapes.get(&table.oid);
        let marked: Vec<_> = (0..columns.len()).filter(|&at| relation.columns[at].is_key).collect();
        let by_name =
            table.key.iter().map(|name| columns.iter().position(|(own, _)| own == name)).collect::<Option<Vec<_>>>();
        let key = match by_name {
            Some(key)
                if relation.is_identity_full
                    || key.len() == marked.len() && key.iter().all(|at| marked.contains(at)) =>
            {
                key
            }
            _ if !relation.is_identity_full => marked,
            // A column of the key has been renamed, and the log does not mark it.
            _ => former
                .map(|former| former.key.clone())
                .filter(|key| key.iter().all(|at| *at < columns.len()))
                .unwrap_or_default(),
        };
        self.shapes.insert(table.oid, Shape::new((&relation.schema, &relation.name), columns, key));
        Ok(())
    }

    async fn add_change(
        &mut self,
        table: u32,
        Change { old, mut new, is_update }: Change<'_>,
        place: Place,
        mut snapshot: Option<&mut Snapshot>,
        batch: &mut SourceBatch,
    ) -> Result<(), Error> {
        let Some(shape) = self.shapes.get(&table) else { return Ok(()) };
        if old.iter().chain(&new).any(|row| row.len() != shape.columns.len()) {
            return Err(Error::Outage(format!("a change of {} does not have the table's columns", shape.name)));
        }
        // The old row has the large values of its key or, with a full replica identity, all of them.
        for (new, old) in new.iter_mut().flatten().zip(old.iter().flatten()) {
            if *new == Value::Unchanged && *old != Value::Null {
                *new = *old;
            }
        }
        let (mut was_sent, is_copied) = ([false; 2], self.position.copied.contains(&table));
        for (row, was_sent) in [&old, &new].into_iter().zip(&mut was_sent) {
            *was_sent = match (row, &self.position.copying, snapshot.as_deref_mut()) {
                (Some(row), Some(copying), Some(snapshot)) if copying.table == table && !is_copied => {
                    let key: Vec<_> = shape
                        .key
                        .iter()
                        .map(|&at| (&*shape.columns[at].1, row[at].text().unwrap_or_default()))
                        .collect();
                    let Some(table) = self.tables.iter().find(|known| known.oid == table) else { return Ok(()) };
                    snapshot.is_up_to(table, &key, &copying.after).await?
                }
                _ => row.is_some() && is_copied,
            };
        }
        let event = RowEvent::new(Operation::Insert, shape, &[], place);
        let deleted =
            |row, other_half| RowEvent { operation: Operation::Delete, row, before: Some(row), other_half, ..event };
        match (old.as_deref(), new.as_deref()) {
            (Some(old), Some(new)) if shape.key.iter().any(|&at| old[at] != new[at]) => {
                if was_sent[0] {
                    self.writer.write(batch, deleted(old, Some(new).filter(|_| was_sent[1])));
                }
                if was_sent[1] {
                    let stored = stored_row(&mut self.connection, shape, new, place).await?;
                    let logged = stored.as_ref().map(|_| new);
                    let (mut row, mut stored) = (new.to_vec(), stored.iter().flat_map(Message::values));
                    for value in row.iter_mut().filter(|value| **value == Value::Unchanged) {
                        *value = stored.next().map_or(Value::Unchanged, Value::from);
                    }
                    self.writer.write(
                        batch,
                        RowEvent { row: &row, logged, other_half: Some(old).filter(|_| was_sent[0]), ..event },
                    );
                }
            }
            (before, Some(row)) if was_sent[1] => {
                let operation = if is_update { Operation::Update } else { Operation::Insert };
                self.writer.write(batch, RowEvent { operation, row, before, ..event });
            }
            (Some(row), None) if was_sent[0] => self.writer.write(batch, deleted(row, None)),
            _ => {}
        }
        Ok(())
    }
}

/// The large values that a change of key leaves out, as the table has them now. `None` if the row has since gone.
///
/// A sink keeps such values in an update. But a row with a new key is a new row, and may be in another partition than the
/// old one. If a value has changed since, the change that did it is still to come.
async fn stored_row(
    connection: &mut Connection,
    shape: &Shape,
    row: &[Value<'_>],
    place: Place,
) -> Result<Option<Message>, Error> {
    let unchanged = shape.columns.iter().zip(row).filter(|(_, value)| **value == Value::Unchanged);
    let names: Vec<_> = unchanged.map(|((name, _), _)| quoted(name)).collect();
    if names.is_empty() {
        return Ok(None);
    }
    // The log has a transaction a moment before other sessions see it, or until a synchronous standby has it.
    let is_running =
        format!("SELECT 1 FROM pg_locks WHERE transactionid = '{}' AND granted", place.xid.unwrap_or_default());
    while !connection.query(&is_running).await?.is_empty() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let equal = |&at: &usize| {
        format!(
            "{} = {}",
            quoted(&shape.columns[at].0),
            literal(&String::from_utf8_lossy(row[at].text().unwrap_or_default()))
        )
    };
    let condition = shape.key.iter().map(equal).collect::<Vec<_>>().join(" AND ");
    let sql =
        format!("SELECT {} FROM {}.{} WHERE {condition}", names.join(", "), quoted(&shape.schema), quoted(&shape.name));
    match connection.messages_for(&sql).await {
        Ok(messages) => Ok(messages.into_iter().find(|message| message.tag == Message::DATA_ROW)),
        // A column has been dropped since, or this user may only read the log.
        Err(Error::Setup(_)) => Ok(None),
        Err(outage) => Err(outage),
    }
}
