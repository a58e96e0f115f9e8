//! Writes rows as SQL, in as few statements as keep their order and meaning.

use std::collections::HashSet;

use bytes::Bytes;

use crate::convert::Cell;
use crate::database::{Conflict, Dialect};
use crate::mapping::Mapping;
use crate::rows::Row;

/// A statement or request ends with the row that takes it past this size, which is well within MySQL's packet.
pub const REQUEST_BYTES: usize = 256 << 10;
/// Below this, COPY's extra round trips cost more than it saves.
const MIN_COPY_ROWS: usize = 100;
const COPY_PIECE_BYTES: usize = 32 << 10;
/// PostgreSQL plans a list of composite keys by recursion.
const MAX_DELETED_KEYS: usize = 500;

#[derive(Clone, Copy)]
pub struct Statements<'m> {
    pub dialect: &'static dyn Dialect,
    pub mapping: &'m Mapping,
    pub upserts: bool,
}

impl Statements<'_> {
    /// A `COPY` statement and its data, if that does for these rows what `INSERT` would.
    pub fn copy(self, rows: &[Row<'_>]) -> Option<(String, impl Iterator<Item = Bytes> + Send)> {
        let table = &self.mapping.table;
        if !table.takes_copy || !self.mapping.key.is_empty() || rows.len() < MIN_COPY_ROWS {
            return None;
        }
        if !rows.iter().all(|row| self.take_same_defaults(&rows[0], row)) {
            return None;
        }
        let columns = self.filled_columns(rows);
        let statement = format!("COPY {} ({}) FROM STDIN", table.sql_name, table.list(self.dialect, &columns));
        let mut rows = rows.iter();
        let pieces = std::iter::from_fn(move || {
            let mut piece = Vec::with_capacity(COPY_PIECE_BYTES + (COPY_PIECE_BYTES >> 3));
            while piece.len() < COPY_PIECE_BYTES
                && let Some(row) = rows.next()
            {
                push_copy_line(&mut piece, row, &columns);
            }
            (!piece.is_empty()).then(|| piece.into())
        });
        Some((statement, pieces))
    }

    /// A statement for the first row and as many of the next as can share it, which are all taken off `rows`.
    pub fn next(self, rows: &mut &[Row<'_>]) -> Option<String> {
        let first = rows.first()?;
        let (mut size, mut keys) = (0, HashSet::new());
        let can_share = |(count, row): &(usize, &Row<'_>)| {
            let is_alike = match (first.is_delete, row.is_delete) {
                (true, true) => *count < MAX_DELETED_KEYS,
                // One statement may not update a row twice, and overwrites the same columns in each.
                (false, false) if self.upserts => {
                    row.columns().eq(first.columns()) && keys.insert(self.key(&rows[*count]))
                }
                (false, false) => self.dialect.has_default_keyword() || self.take_same_defaults(first, row),
                _ => false,
            };
            let has_room = size < REQUEST_BYTES;
            size += row.cells.iter().map(|(_, cell)| size_in_sql(cell)).sum::<usize>();
            is_alike && has_room
        };
        let count = rows.iter().enumerate().take_while(can_share).count();
        let shared = rows.split_off(..count)?;
        Some(if first.is_delete { self.delete(shared) } else { self.insert(shared) })
    }

    fn insert(self, rows: &[Row<'_>]) -> String {
        let (table, columns) = (&self.mapping.table, self.filled_columns(rows));
        let (alias, ending) = self.conflict(&columns).map(|c| self.dialect.on_conflict(&c)).unwrap_or_default();
        let mut sql = format!("INSERT INTO {}{alias} ({}) VALUES ", table.sql_name, table.list(self.dialect, &columns));
        self.push_tuples(&mut sql, rows, &columns);
        sql + &ending
    }

    fn delete(self, rows: &[Row<'_>]) -> String {
        let (table, columns) = (&self.mapping.table, self.filled_columns(rows));
        let mut sql = format!("DELETE FROM {} WHERE ({}) IN (", table.sql_name, table.list(self.dialect, &columns));
        self.push_tuples(&mut sql, rows, &columns);
        sql + ")"
    }

    fn conflict(self, columns: &[usize]) -> Option<Conflict> {
        let Mapping { table, key, version, .. } = self.mapping;
        let quote = |column: &usize| self.dialect.quote(&table.columns[*column].name);
        (!key.is_empty()).then(|| Conflict {
            key: key.iter().map(quote).collect(),
            updated: columns.iter().filter(|column| self.upserts && !key.contains(column)).map(quote).collect(),
            version: version.as_ref().map(quote),
            is_id: !self.upserts,
        })
    }

    fn push_tuples(self, sql: &mut String, rows: &[Row<'_>], columns: &[usize]) {
        let absent = if self.dialect.has_default_keyword() { "DEFAULT" } else { "NULL" };
        for (index, row) in rows.iter().enumerate() {
            sql.push_str(if index == 0 { "(" } else { ",(" });
            for cell in cells_in(row, columns) {
                match cell {
                    None => sql.push_str(absent),
                    Some(Cell::Null) => sql.push_str("NULL"),
                    Some(Cell::Bare(text)) => sql.push_str(text),
                    Some(Cell::Text(text)) => self.dialect.push_text(sql, text),
                    Some(Cell::Bytes(bytes)) => self.dialect.push_bytes(sql, bytes),
                }
                sql.push(',');
            }
            sql.pop();
            sql.push(')');
        }
    }

    /// Those that any of the rows fills, in order.
    fn filled_columns(self, rows: &[Row<'_>]) -> Vec<usize> {
        let mut is_filled = vec![false; self.mapping.table.columns.len()];
        rows.iter().flat_map(Row::columns).for_each(|column| is_filled[column] = true);
        (0..is_filled.len()).filter(|&column| is_filled[column]).collect()
    }

    /// If so, NULL can stand for every column that only one of them fills.
    fn take_same_defaults(self, one: &Row<'_>, other: &Row<'_>) -> bool {
        let has_default = |column: &usize| self.mapping.table.columns[*column].has_default;
        one.columns().filter(has_default).eq(other.columns().filter(has_default))
    }

    fn key<'r, 'a>(self, row: &'r Row<'a>) -> Vec<Option<&'r Cell<'a>>> {
        self.mapping.key.iter().map(|&column| row.get(column)).collect()
    }
}

/// The row's cell, if it has one, for each of `columns`, which are in order and include all that it fills.
fn cells_in<'r, 'a>(row: &'r Row<'a>, columns: &[usize]) -> impl Iterator<Item = Option<&'r Cell<'a>>> {
    let mut cells = row.cells.iter().peekable();
    columns.iter().map(move |column| cells.next_if(|(filled, _)| filled == column).map(|(_, cell)| cell))
}

/// Roughly.
fn size_in_sql(cell: &Cell<'_>) -> usize {
    4 + match cell {
        Cell::Null => 0,
        Cell::Bare(text) | Cell::Text(text) => text.len(),
        Cell::Bytes(bytes) => 2 * bytes.len(),
    }
}

fn push_copy_line(data: &mut Vec<u8>, row: &Row<'_>, columns: &[usize]) {
    for cell in cells_in(row, columns) {
        match cell {
            None | Some(Cell::Null) => data.extend(br"\N"),
            Some(Cell::Bare(text)) => data.extend(text.as_bytes()),
            Some(Cell::Text(text)) => push_copy_text(data, text.as_bytes()),
            Some(Cell::Bytes(bytes)) => data.extend(br"\\x".iter().chain(hex::encode(bytes).as_bytes())),
        }
        data.push(b'\t');
    }
    data.pop();
    data.push(b'\n');
}

fn push_copy_text(data: &mut Vec<u8>, text: &[u8]) {
    // With no early exit the compiler checks many bytes at a time, and most text has nothing to escape.
    if !text.iter().fold(false, |found, &byte| found | (byte == b'\\') | (byte <= b'\r')) {
        return data.extend(text);
    }
    for &byte in text {
        match byte {
            b'\\' => data.extend(br"\\"),
            b'\t' => data.extend(br"\t"),
            b'\n' => data.extend(br"\n"),
            b'\r' => data.extend(br"\r"),
            _ => data.push(byte),
        }
    }
}
