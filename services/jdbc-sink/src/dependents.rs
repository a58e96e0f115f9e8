//! Writes rows on which more depends than their own statement: their children, or the note of their record's id.
//!
//! Whether such a row takes effect has to be known. It does not if its record is a repeat, or its version is outdated.
//! So rows go in runs in which no key or id comes twice, and each step is done for a whole run at once.

use std::collections::{HashMap, HashSet};

use leat_core::Decimal;

use crate::convert::Cell;
use crate::database::DatabaseError;
use crate::record_ids;
use crate::rows::Row;
use crate::transaction::{Operation, Transaction};

/// Starts the answers to [`Transaction::ask`].
const ASKED: &str = "asked";
/// It keeps the queries about a run within one request of modest size.
const LONGEST_RUN: usize = 1000;

impl Transaction<'_> {
    pub async fn send_with_dependents(&mut self, mut rows: &[Row<'_>]) -> Result<(), DatabaseError> {
        while !rows.is_empty() {
            let run = rows.split_off(..self.run_length(rows)).unwrap_or_default();
            let due = self.due(run).await?;
            // A foreign key would keep a row from being deleted before its children are.
            self.send_children(due.iter().copied().filter(|row| row.is_delete)).await?;
            self.send_together(&due.iter().map(|row| row.without_children()).collect::<Vec<_>>()).await?;
            let written = self.written(due).await?;
            self.send_children(written.into_iter()).await?;
        }
        Ok(())
    }

    /// The same steps, a statement at a time, so that a refusal is known to be of one row.
    pub async fn send_each_with_dependents(&mut self, rows: &[Row<'_>]) -> Result<(), DatabaseError> {
        for (index, row) in rows.iter().enumerate() {
            self.last_operation = if row.is_delete { Operation::Delete } else { Operation::Insert };
            let row = std::slice::from_ref(row);
            let due = self.due(row).await?;
            if due.is_empty() {
                continue;
            } else if row[0].is_delete {
                self.send_each_child(index, &row[0]).await?;
            }
            self.send_singly(row).await?;
            if !self.written(due).await?.is_empty() {
                self.send_each_child(index, &row[0]).await?;
            }
        }
        Ok(())
    }

    fn run_length(&self, rows: &[Row<'_>]) -> usize {
        let (statements, mut keys, mut ids) = (self.tables[rows[0].table], HashSet::new(), HashSet::new());
        // To take two keys for one only ends a run early. The opposite would give a row the children of both records.
        let roughly = |cell: Option<&Cell<'_>>| match cell {
            Some(Cell::Bare(text) | Cell::Text(text)) => {
                Decimal::parse(text).map_or_else(|| text.trim_end().to_lowercase(), |number| number.scientific())
            }
            other => format!("{other:?}"),
        };
        let is_new = |row: &&Row<'_>| {
            let key: Vec<_> = statements.key(row).into_iter().map(roughly).collect();
            row.table == rows[0].table
                && (key.is_empty() || keys.insert(key))
                && row.id.is_none_or(|id| ids.insert(id.to_owned()))
        };
        let most = if statements.merges_keys && !statements.mapping.key.is_empty() { 1 } else { LONGEST_RUN };
        rows.iter().take(most).take_while(is_new).count()
    }

    /// Leaves out repeats, and deletes that are outdated. It stores the ids of the rest, and locks what is to be deleted.
    async fn due<'r, 'a>(&mut self, run: &'r [Row<'a>]) -> Result<Vec<&'r Row<'a>>, DatabaseError> {
        let (statements, mut due) = (self.tables[run[0].table], Vec::from_iter(run));
        let table = &statements.mapping.table;
        if let Some(ids) = self.record_ids {
            let stored = self.ask(&due, |columns, row| Some(ids.find(columns, table, row.id?))).await?;
            due.clear();
            for (index, row) in run.iter().enumerate() {
                let origin = record_ids::origin(self.batch.entries[row.entry].origin.as_ref());
                match (row.id, stored.get(&index)) {
                    (Some(id), None) => self.push(ids.store(table, id, &origin)),
                    (_, Some(first)) if origin.is_empty() || *first != origin => continue,
                    _ => {}
                }
                due.push(row);
            }
        }
        let is_asked = |row: &Row<'_>| row.is_delete || !statements.upserts && !statements.mapping.key.is_empty();
        let lock = |columns: &str, row: &Row<'_>| {
            is_asked(row).then(|| statements.lock(columns, row, row.version_of_delete.as_ref()))
        };
        let stored = self.ask(&due, lock).await?;
        let is_due = |index| stored.get(&index).is_none_or(|is_newer| statements.upserts && is_newer == "0");
        Ok(due.into_iter().enumerate().filter(|(index, _)| is_due(*index)).map(|(_, row)| row).collect())
    }

    /// Those whose children are to be written. Their rows stay locked, so another instance waits to write its own.
    async fn written<'r, 'a>(&mut self, mut sent: Vec<&'r Row<'a>>) -> Result<Vec<&'r Row<'a>>, DatabaseError> {
        sent.retain(|row| !row.children.is_empty());
        let Some(statements) = sent.first().map(|row| self.tables[row.table]).filter(|it| it.upserts) else {
            return Ok(sent);
        };
        let lock = |columns: &str, row: &Row<'_>| {
            let version = statements.mapping.version.and_then(|column| row.get(column));
            (!row.is_delete && !statements.always_overwrites(row)).then(|| statements.lock(columns, row, version))
        };
        let stored = self.ask(&sent, lock).await?;
        let is_written = |index| stored.get(&index).is_none_or(|is_newer| is_newer == "0");
        Ok(sent.into_iter().enumerate().filter(|(index, _)| is_written(*index)).map(|(_, row)| row).collect())
    }

    /// Runs a query for each row that has one. Gives the last value of each answer, by the index of its row.
    async fn ask<'a>(
        &mut self,
        rows: &[&Row<'a>],
        query: impl Fn(&str, &Row<'a>) -> Option<String>,
    ) -> Result<HashMap<usize, String>, DatabaseError> {
        let queries = rows.iter().enumerate().filter_map(|(index, row)| query(&format!("'{ASKED}', {index}"), row));
        let queries: Vec<_> = queries.collect();
        if queries.is_empty() {
            return Ok(HashMap::new());
        }
        self.extend(queries);
        let answers = self.flush().await?.into_iter().filter_map(|answer| <[String; 3]>::try_from(answer).ok());
        Ok(answers
            .filter(|[tag, ..]| tag == ASKED)
            .filter_map(|[_, index, value]| Some((index.parse().ok()?, value)))
            .collect())
    }

    /// In each table, the former children of them all are deleted before any is inserted.
    async fn send_children<'r, 'a: 'r>(
        &mut self,
        parents: impl Iterator<Item = &'r Row<'a>>,
    ) -> Result<(), DatabaseError> {
        let mut children: Vec<_> = parents.flat_map(|row| &row.children).cloned().collect();
        children.sort_by_key(Row::place_among_children);
        for alike in children.chunk_by(|one, next| one.place_among_children() == next.place_among_children()) {
            self.send_together(alike).await?;
            self.done_to_children.push((alike[0].table, alike[0].operation_of_child()));
        }
        Ok(())
    }

    async fn send_each_child(&mut self, index: usize, parent: &Row<'_>) -> Result<(), DatabaseError> {
        self.flush().await?;
        for (at, child) in parent.children.iter().enumerate() {
            self.last_child = Some((index, at));
            self.send_together(std::slice::from_ref(child)).await?;
            self.flush().await?;
            self.done_to_children.push((child.table, child.operation_of_child()));
        }
        self.last_child = None;
        Ok(())
    }
}

impl Row<'_> {
    /// A later child's table may refer to an earlier one's, so deletes go from the last to the first.
    pub fn place_among_children(&self) -> isize {
        if self.is_delete { -(self.table as isize) } else { self.table as isize }
    }

    pub fn operation_of_child(&self) -> Operation {
        if self.is_delete { Operation::Delete } else { Operation::Insert }
    }

    fn without_children(&self) -> Self {
        Self {
            cells: self.cells.clone(),
            unavailable: self.unavailable.clone(),
            ..Self::new(self.entry, self.table, self.is_delete)
        }
    }
}
