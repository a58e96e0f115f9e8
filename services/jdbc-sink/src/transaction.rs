//! Commits a batch: its rows, its dead letters and its offsets, all or none.

use std::mem;

use leat_core::app::{Batch, Partition};
use leat_core::{Rejection, change};

use crate::database::{Answer, Blame, Database, DatabaseError, Dialect, Refusal};
use crate::offset_tables::{self, OffsetTables};
use crate::record_ids::RecordIds;
use crate::rows::Row;
use crate::statements::{FOUND, KEPT, REQUEST_BYTES, Statements};
use crate::table::SHAPE;

pub struct Transaction<'t> {
    database: &'t mut Database,
    /// For each of the batch's tables.
    pub tables: Vec<Statements<'t>>,
    offset_tables: Option<&'t OffsetTables>,
    pub record_ids: Option<&'t RecordIds>,
    pub batch: &'t Batch,
    /// Statements wait here to share a round trip.
    queue: Vec<String>,
    queued_bytes: usize,
    /// How many offsets the queued statements have to move.
    queued_moves: usize,
    /// How many stored rows the queued statements have to find, in order to update them.
    queued_finds: usize,
    /// What [`send_each`](Self::send_each) has last done, or tried to.
    pub last_operation: Operation,
    /// Set while that is a child: the index of its parent among the rows, and its own.
    pub last_child: Option<(usize, usize)>,
    /// What has been done to the tables of children, since this was last emptied.
    pub done_to_children: Vec<(usize, Operation)>,
    pub has_sent_commit: bool,
}

/// Each passes triggers and policies of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operation {
    #[default]
    Insert,
    Update,
    Delete,
}

impl<'t> Transaction<'t> {
    pub fn new(
        database: &'t mut Database,
        tables: Vec<Statements<'t>>,
        offset_tables: Option<&'t OffsetTables>,
        record_ids: Option<&'t RecordIds>,
        batch: &'t Batch,
    ) -> Self {
        let (queue, queued_bytes, queued_moves, queued_finds, last_operation) = Default::default();
        let (last_child, done_to_children) = Default::default();
        Self {
            database,
            tables,
            offset_tables,
            record_ids,
            batch,
            has_sent_commit: false,
            queue,
            queued_bytes,
            queued_moves,
            queued_finds,
            last_operation,
            last_child,
            done_to_children,
        }
    }

    pub fn dialect(&self) -> &'static dyn Dialect {
        self.database.dialect
    }

    /// The offsets move first: their rows stay locked until the end, so of two owners only one gets any further.
    pub fn begin(&mut self) {
        self.queue = self.database.begin();
        if let Some(offset_tables) = self.offset_tables {
            self.queue.extend(offset_tables.locks(&self.partitions()));
            self.queue.extend(self.batch.spans.iter().map(|span| offset_tables.advance(span)));
            self.queued_moves = self.batch.spans.len();
        }
    }

    pub async fn roll_back(&mut self) -> Result<(), DatabaseError> {
        let unlocks =
            self.offset_tables.map(|offset_tables| offset_tables.unlocks(&self.partitions())).unwrap_or_default();
        match self.database.run(["ROLLBACK".into()].into_iter().chain(unlocks).collect()).await {
            // SQLite objects if the failure has ended the transaction already.
            Ok(_) | Err(DatabaseError::Refused(_)) => Ok(()),
            Err(failure) => Err(failure),
        }
    }

    /// Begins again, and sends that by itself, so that no later failure can be that of the offset tables.
    pub async fn restart(&mut self) -> Result<(), DatabaseError> {
        self.roll_back().await?;
        self.begin();
        self.queue.extend(self.dialect().check_constraints_at_once().map(String::from));
        self.flush().await.map(drop)
    }

    /// In as few statements as can be. The last of them stay in the queue. Rows keep their order across tables too, as a
    /// foreign key may need.
    pub async fn send_rows(&mut self, rows: &[Row<'_>]) -> Result<(), DatabaseError> {
        if self.has_dependents(rows) { self.send_with_dependents(rows).await } else { self.send_together(rows).await }
    }

    pub async fn send_together(&mut self, rows: &[Row<'_>]) -> Result<(), DatabaseError> {
        for mut rows in rows.chunk_by(|one, next| one.table == next.table) {
            let statements = self.tables[rows[0].table];
            if let Some((statement, data)) = statements.copy(rows) {
                self.flush().await?;
                self.database.copy(&statement, data).await?;
                continue;
            }
            while let Some(first) = rows.first() {
                self.queued_finds += usize::from(statements.is_for_update(first));
                let statement = statements.next(&mut rows);
                self.send(statement).await?;
            }
        }
        Ok(())
    }

    /// Slowly, and so that a refusal is certain and has an exact reason. A row with a key is looked for first. If it is
    /// there, it is updated: an upsert would first check the record's own columns as if they were a whole new row.
    pub async fn send_each(&mut self, rows: &[Row<'_>]) -> Result<(), DatabaseError> {
        self.last_child = None;
        if self.has_dependents(rows) {
            self.send_each_with_dependents(rows).await
        } else {
            self.send_singly(rows).await
        }
    }

    /// Whether these are plain inserts, of which the database's answer says all, for [`try_each`](Self::try_each).
    pub fn can_try_each(&self, rows: &[Row<'_>]) -> bool {
        let is_plain = |row: &Row<'_>| !row.is_delete && self.tables[row.table].mapping.key.is_empty();
        self.dialect().pipelines() && !self.has_dependents(rows) && rows.iter().all(is_plain)
    }

    /// Inserts the rows of each entry, all or none, in one round trip for all the entries. Returns the refusal of each.
    pub async fn try_each(&mut self, entries: &[&[Row<'_>]]) -> Result<Vec<Option<Refusal>>, DatabaseError> {
        // A request begins by undoing the one before. If that has got through, it has left nothing to undo.
        let request = |rows: &&[Row<'_>]| {
            let inserts = String::from_iter(rows.iter().map(|row| self.tables[row.table].plain_insert(row) + ";"));
            format!("ROLLBACK TO SAVEPOINT entry;{inserts}RELEASE SAVEPOINT entry;SAVEPOINT entry")
        };
        let requests = Vec::from_iter(entries.iter().map(request));
        self.push("SAVEPOINT entry".into());
        self.flush().await?;
        let refusal = |outcome| match outcome {
            Err(DatabaseError::Refused(refusal)) => Ok(Some(refusal)),
            other => other.map(|()| None),
        };
        let refusals = self.database.run_each(&requests).await?.into_iter().map(refusal).collect::<Result<_, _>>()?;
        self.extend(["ROLLBACK TO SAVEPOINT entry".into(), "RELEASE SAVEPOINT entry".into()]);
        self.flush().await.map(|_| refusals)
    }

    fn has_dependents(&self, rows: &[Row<'_>]) -> bool {
        rows.iter().any(|row| self.tables[row.table].has_dependents)
    }

    pub async fn send_singly(&mut self, rows: &[Row<'_>]) -> Result<(), DatabaseError> {
        if rows.iter().all(|row| self.tables[row.table].mapping.key.is_empty()) {
            return self.send_together(rows).await;
        }
        for (index, row) in rows.iter().enumerate() {
            if index > 0 {
                self.flush().await?;
            }
            self.last_operation = if row.is_delete { Operation::Delete } else { Operation::Insert };
            let found = if row.is_delete { None } else { self.find(row).await? };
            let statements = self.tables[row.table];
            let is_incomplete = statements.is_incomplete(row);
            match (found.as_deref(), row.unavailable.first()) {
                (Some([_, column]), _) if !column.is_empty() => return Err(statements.mapping.mismatch(column)),
                (Some(_), _) if !statements.upserts => {}
                (Some(_), _) => {
                    self.last_operation = Operation::Update;
                    self.tables[row.table].updates_first |= is_incomplete;
                    self.extend(statements.update(row));
                }
                (None, Some(&column)) => {
                    let missing = change::no_earlier_value(&statements.mapping.table.columns[column].name);
                    return Err(DatabaseError::of_row("02000", missing.reason));
                }
                (None, None) => {
                    self.push(statements.insert_or_delete(std::slice::from_ref(row)));
                    match self.flush().await {
                        Err(DatabaseError::Refused(refusal)) if statements.dialect.may_hide_clash(&refusal) => {
                            self.push(statements.plain_insert(row));
                        }
                        outcome => drop(outcome?),
                    }
                    // A trigger fills what the row lacks, so such rows need not be there already.
                    self.tables[row.table].updates_first &= !is_incomplete;
                }
            }
        }
        Ok(())
    }

    async fn find(&mut self, row: &Row<'_>) -> Result<Option<Answer>, DatabaseError> {
        self.push(self.tables[row.table].find(row));
        match self.flush().await {
            // A query runs no trigger, and has nothing of the record in it but the key.
            Err(DatabaseError::Refused(refusal)) if refusal.blame == Blame::Unknown => {
                Err(DatabaseError::Refused(Refusal { blame: Blame::Row, ..refusal }))
            }
            answers => Ok(answers?.into_iter().find(|answer| answer.first().is_some_and(|tag| tag == FOUND))),
        }
    }

    /// `rejected` is in order.
    pub async fn commit(&mut self, has_rows: bool, rejected: &[(usize, Rejection)]) -> Result<(), DatabaseError> {
        // Writing to the table has locked it against changes, so what is read now is what the rows went into.
        let tables: Vec<_> =
            self.tables.iter().filter(|_| has_rows).map(|statements| &statements.mapping.table).collect();
        self.extend(tables.iter().map(|table| table.shape_query.clone()));
        // This is also where a batch learns that it is fenced, so it must be answered before the commit is sent.
        let answers = self.flush().await?;
        let shapes = answers.iter().filter(|answer| answer.first().is_some_and(|tag| tag == SHAPE));
        if !shapes.eq(tables.iter().flat_map(|table| &table.shape)) {
            return Err(DatabaseError::TableChanged);
        }
        if let Some(offset_tables) = self.offset_tables {
            let rejection =
                |index| rejected.binary_search_by_key(&index, |(entry, _)| *entry).ok().map(|at| &rejected[at].1);
            let letters =
                self.batch.dead_letters(0..self.batch.entries.len(), rejection).map_err(DatabaseError::Setup)?;
            for (partition, letter) in letters {
                self.send(offset_tables.store(partition, &letter)).await?;
            }
        }
        self.push("COMMIT".into());
        self.has_sent_commit = true;
        self.queue.extend(
            self.offset_tables.map(|offset_tables| offset_tables.unlocks(&self.partitions())).unwrap_or_default(),
        );
        self.flush().await.map(drop)
    }

    fn partitions(&self) -> Vec<&'t Partition> {
        self.batch.spans.iter().map(|span| &span.partition).collect()
    }

    pub fn push(&mut self, statement: String) {
        self.queued_bytes += statement.len();
        self.queue.push(statement);
    }

    pub fn extend(&mut self, statements: impl IntoIterator<Item = String>) {
        statements.into_iter().for_each(|statement| self.push(statement));
    }

    /// Queues a statement, and sends the queue once it is large.
    pub async fn send(&mut self, statement: String) -> Result<(), DatabaseError> {
        self.push(statement);
        if self.queued_bytes >= REQUEST_BYTES {
            self.flush().await?;
        }
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<Vec<Answer>, DatabaseError> {
        let queue = mem::take(&mut self.queue);
        let (moves, finds) = (mem::take(&mut self.queued_moves), mem::take(&mut self.queued_finds));
        self.queued_bytes = 0;
        let answers = if queue.is_empty() { Vec::new() } else { self.database.run(queue).await? };
        if offset_tables::count_moved(&answers) != moves {
            Err(DatabaseError::Fenced)
        } else if answers.iter().filter(|answer| answer[..] == [FOUND, ""]).count() < finds {
            Err(DatabaseError::of_row("02000", "a row to update is missing"))
        } else if answers.iter().any(|answer| answer[..] == [KEPT]) {
            let message = "row security keeps this user from deleting the row".to_owned();
            let (code, cause) = ("SQLSTATE 42501".to_owned(), Some(message.clone()));
            Err(DatabaseError::Refused(Refusal { blame: Blame::Unknown, code, message, cause, detail: None }))
        } else {
            Ok(answers)
        }
    }
}
