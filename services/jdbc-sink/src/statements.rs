//! Writes rows as SQL, in as few statements as keep their order and meaning.

use std::collections::HashSet;

use bytes::Bytes;

use crate::convert::Cell;
use crate::database::{Answer, Checked, Conflict, Dialect};
use crate::mapping::Mapping;
use crate::options::JdbcOptions;
use crate::rows::Row;
use crate::table::{Column, ColumnKind};

/// A statement or request ends with the row that takes it past this size, which is well within MySQL's packet.
pub const REQUEST_BYTES: usize = 256 << 10;
/// Below this, COPY's extra round trips cost more than it saves.
const MIN_COPY_ROWS: usize = 100;
const COPY_PIECE_BYTES: usize = 32 << 10;
/// PostgreSQL plans a list of composite keys by recursion.
const MAX_DELETED_KEYS: usize = 500;
/// How many stored rows are tried in place of one that is refused.
const MAX_OTHER_ROWS: usize = 3;
/// Starts the answer of [`Statements::find`].
pub const FOUND: &str = "found";
const VALUE: &str = "value";
/// What a delete answers for a row that it has left.
pub const KEPT: &str = "kept";

#[derive(Clone, Copy)]
pub struct Statements<'m> {
    pub dialect: &'static dyn Dialect,
    pub mapping: &'m Mapping,
    pub upserts: bool,
    /// Whether an [incomplete](Self::is_incomplete) row is taken to be there already, as the last one was.
    pub updates_first: bool,
    /// Its rows go through [`dependents`](crate::dependents).
    pub has_dependents: bool,
    pub merges_keys: bool,
}

impl<'m> Statements<'m> {
    pub fn new(
        settings: &JdbcOptions,
        dialect: &'static dyn Dialect,
        mapping: &'m Mapping,
        updates_first: bool,
    ) -> Self {
        let has_versioned_deletes = settings.delete_when.is_some() && mapping.version.is_some();
        let has_dependents = !settings.children.is_empty() || settings.keeps_record_ids() || has_versioned_deletes;
        let (upserts, merges_keys) = (settings.upserts, !settings.compares_keys_exactly);
        Self { dialect, mapping, upserts, updates_first, has_dependents, merges_keys }
    }

    /// A `COPY` statement and its data, if that does for these rows what `INSERT` would.
    pub fn copy(self, rows: &[Row<'_>]) -> Option<(String, impl Iterator<Item = Bytes> + Send)> {
        let table = &self.mapping.table;
        if !table.takes_copy || !self.mapping.key.is_empty() || rows.len() < MIN_COPY_ROWS || rows[0].is_delete {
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
    pub fn next(self, rows: &mut &[Row<'_>]) -> String {
        let Some(first) = rows.first() else { return String::new() };
        if self.is_for_update(first) {
            rows.split_off_first();
            return [self.find(first)].into_iter().chain(self.update(first)).collect::<Vec<_>>().join("; ");
        }
        let (mut size, mut keys) = (0, HashSet::new());
        let can_share = |(count, row): &(usize, &Row<'_>)| {
            let is_alike = match (first.is_delete, row.is_delete) {
                (true, true) if first.cells.is_empty() || row.cells.is_empty() => *count == 0,
                (true, true) => *count < MAX_DELETED_KEYS,
                // One statement may not update a row twice, and overwrites the same columns in each.
                (false, false) if self.upserts => {
                    row.unavailable.is_empty()
                        && row.columns().eq(first.columns())
                        && keys.insert(self.key(&rows[*count]))
                }
                (false, false) => self.dialect.has_default_keyword() || self.take_same_defaults(first, row),
                _ => false,
            };
            let has_room = size < REQUEST_BYTES;
            size += row.cells.iter().map(|(_, cell)| size_in_sql(cell)).sum::<usize>();
            is_alike && has_room
        };
        let count = rows.iter().enumerate().take_while(can_share).count();
        self.insert_or_delete(rows.split_off(..count).unwrap_or_default())
    }

    /// Whether it is an upsert that lacks a column which a new row needs.
    pub fn is_incomplete(self, row: &Row<'_>) -> bool {
        let is_lacking = |(index, column): (usize, &Column)| {
            column.is_not_null && !column.has_default && !column.is_generated && row.get(index).is_none()
        };
        self.upserts && !row.is_delete && self.mapping.table.columns.iter().enumerate().any(is_lacking)
    }

    pub fn is_for_update(self, row: &Row<'_>) -> bool {
        !row.unavailable.is_empty() || self.updates_first && self.is_incomplete(row)
    }

    /// For rows that can share a statement.
    pub fn insert_or_delete(self, rows: &[Row<'_>]) -> String {
        match rows.first() {
            Some(first) if first.is_delete => self.delete(rows),
            _ => self.insert(rows, self.conflict(&self.filled_columns(rows))),
        }
    }

    pub fn plain_insert(self, row: &Row<'_>) -> String {
        self.insert(std::slice::from_ref(row), None)
    }

    pub fn insert_of_defaults(self) -> String {
        format!("INSERT INTO {} {}", self.mapping.table.sql_name, self.dialect.default_values())
    }

    /// If a stored row has this row's key, the answer is [`FOUND`] and the name of a [checked](Checked) column in which
    /// they differ, or nothing.
    pub fn find(self, row: &Row<'_>) -> String {
        let mut mismatch = "''".to_owned();
        for column in row.columns().filter(|&column| self.is_checked(column)) {
            let (stored, name) =
                (self.compared(column), self.dialect.literal(&self.mapping.table.columns[column].name));
            mismatch = format!("CASE WHEN {stored} <> {} THEN {name} ELSE {mismatch} END", self.value(row, column));
        }
        let (table, lock) = (&self.mapping.table.sql_name, if self.upserts { self.dialect.for_update() } else { "" });
        format!("SELECT '{FOUND}', {mismatch} FROM {table} WHERE {}{lock}", self.has_key_of(row))
    }

    /// Answers with `columns` if a stored row has exactly this row's key, and locks it for an upsert. A further value is
    /// 1 if its version is higher than this one.
    pub fn lock(self, columns: &str, row: &Row<'_>, version: Option<&Cell<'_>>) -> String {
        let mut is_newer = "0".to_owned();
        if let Some((column, version)) = self.mapping.version.zip(version) {
            is_newer = format!("CASE WHEN {} > ", self.name(column));
            self.push_cell(&mut is_newer, version);
            is_newer += " THEN 1 ELSE 0 END";
        }
        let exactly = |&column: &usize| format!(" AND {} = {}", self.compared(column), self.value(row, column));
        let exactly: String = self.mapping.exact_key.iter().map(exactly).collect();
        let (table, lock) = (&self.mapping.table.sql_name, if self.upserts { self.dialect.for_update() } else { "" });
        format!("SELECT {columns}, {is_newer} FROM {table} WHERE {}{exactly}{lock}", self.has_key_of(row))
    }

    /// Whether an upsert of this row is sure to take effect, and to lock what it finds.
    pub fn always_overwrites(self, row: &Row<'_>) -> bool {
        self.mapping.version.is_none() && row.columns().any(|column| self.is_updated(column))
    }

    /// `None` if the row has nothing to overwrite.
    pub fn update(self, row: &Row<'_>) -> Option<String> {
        let assignments = self.equations(row, row.columns().filter(|&column| self.is_updated(column)), ", ");
        let is_not_older = self.mapping.version.map_or(String::new(), |version| {
            format!(" AND ({0} IS NULL OR {0} <= {1})", self.name(version), self.value(row, version))
        });
        let (table, has_key) = (&self.mapping.table.sql_name, self.has_key_of(row));
        (!assignments.is_empty()).then(|| format!("UPDATE {table} SET {assignments} WHERE {has_key}{is_not_older}"))
    }

    /// Asks for a column of the stored row with this row's key. [`cell_of`](Self::cell_of) reads the answer.
    pub fn select_value(self, row: &Row<'_>, column: usize) -> String {
        let name = self.name(column);
        let value = if self.is_binary(column) { self.dialect.hex_of(&name) } else { self.dialect.literal_of(&name) };
        format!("SELECT '{VALUE}', {value} FROM {} WHERE {}", self.mapping.table.sql_name, self.has_key_of(row))
    }

    pub fn cell_of(self, column: usize, answer: Answer) -> Option<Cell<'static>> {
        let [_, value] = <[String; 2]>::try_from(answer).ok().filter(|[tag, _]| tag == VALUE)?;
        Some(if self.is_binary(column) {
            Cell::Bytes(hex::decode(value).ok()?.into())
        } else {
            Cell::Bare(value.into())
        })
    }

    fn is_binary(self, column: usize) -> bool {
        matches!(self.mapping.table.columns[column].kind, ColumnKind::Binary { .. })
    }

    /// Answers with the literals of this row's columns in a few other rows.
    pub fn select_others(self, row: &Row<'_>) -> String {
        let literals: Vec<_> = row.columns().map(|column| self.dialect.literal_of(&self.name(column))).collect();
        // The row may have been refused for a key that its column's character set cannot even be compared with.
        let differs = |&column: &usize| {
            let (name, is_text) = (self.name(column), self.mapping.table.columns[column].is_loosely_compared);
            format!("{} <> {}", if is_text { self.dialect.exactly(&name) } else { name }, self.value(row, column))
        };
        let differences: Vec<_> = self.mapping.key.iter().map(differs).collect();
        let is_other = if self.upserts { format!(" WHERE {}", differences.join(" OR ")) } else { String::new() };
        format!("SELECT {} FROM {}{is_other} LIMIT {MAX_OTHER_ROWS}", literals.join(", "), self.mapping.table.sql_name)
    }

    fn insert(self, rows: &[Row<'_>], conflict: Option<Conflict>) -> String {
        let (table, columns) = (&self.mapping.table, self.filled_columns(rows));
        let (alias, ending) = conflict.map(|conflict| self.dialect.on_conflict(&conflict)).unwrap_or_default();
        let has_identity = columns.iter().any(|&column| table.columns[column].is_identity);
        let overriding = if has_identity { self.dialect.overriding() } else { "" };
        let names = table.list(self.dialect, &columns);
        let mut sql = format!("INSERT INTO {}{alias} ({names}){overriding} VALUES ", table.sql_name);
        self.push_tuples(&mut sql, rows, &columns);
        sql + &ending
    }

    /// The first condition uses the index. A second one keeps out the rows that only a collation takes for these.
    fn delete(self, rows: &[Row<'_>]) -> String {
        let (table, columns, mut keys) = (&self.mapping.table, self.filled_columns(rows), String::new());
        let mut sql = format!("FROM {}", table.sql_name);
        if !columns.is_empty() {
            self.push_tuples(&mut keys, rows, &columns);
            sql += &format!(" WHERE ({}) IN ({keys})", table.list(self.dialect, &columns));
        }
        if !columns.is_empty() && !self.mapping.exact_key.is_empty() {
            let compared: Vec<_> = columns.iter().map(|&column| self.compared(column)).collect();
            sql += &format!(" AND ({}) IN ({keys})", compared.join(", "));
        }
        if table.is_guarded { format!("DELETE {sql}; SELECT '{KEPT}' {sql}") } else { format!("DELETE {sql}") }
    }

    fn conflict(self, columns: &[usize]) -> Option<Conflict> {
        let Mapping { key, version, exact_key, .. } = self.mapping;
        let checked = |&column: &usize| Checked { name: self.name(column), is_text: exact_key.contains(&column) };
        // A repeated id has been looked for. One that comes meanwhile must fail, or both would write their children.
        (!key.is_empty() && (self.upserts || !self.has_dependents)).then(|| Conflict {
            key: key.iter().map(|&column| self.name(column)).collect(),
            updated: columns
                .iter()
                .filter(|&&column| self.is_updated(column))
                .map(|&column| self.name(column))
                .collect(),
            version: version.map(|column| self.name(column)),
            checked: columns.iter().filter(|&&column| self.is_checked(column)).map(checked).collect(),
        })
    }

    fn is_updated(self, column: usize) -> bool {
        self.upserts && !self.mapping.key.contains(&column) && !self.mapping.table.columns[column].is_identity
    }

    fn is_checked(self, column: usize) -> bool {
        let Mapping { table, key, exact_key, .. } = self.mapping;
        exact_key.contains(&column) || (self.upserts && table.columns[column].is_identity && !key.contains(&column))
    }

    fn name(self, column: usize) -> String {
        self.dialect.quote(&self.mapping.table.columns[column].name)
    }

    /// A column in the form in which the sink compares it.
    fn compared(self, column: usize) -> String {
        if self.mapping.exact_key.contains(&column) {
            self.dialect.exactly(&self.name(column))
        } else {
            self.name(column)
        }
    }

    fn has_key_of(self, row: &Row<'_>) -> String {
        self.equations(row, self.mapping.key.iter().copied(), " AND ")
    }

    fn equations(self, row: &Row<'_>, columns: impl Iterator<Item = usize>, separator: &str) -> String {
        let equation = |column| format!("{} = {}", self.name(column), self.value(row, column));
        columns.map(equation).collect::<Vec<_>>().join(separator)
    }

    fn value(self, row: &Row<'_>, column: usize) -> String {
        let mut sql = String::new();
        self.push_cell(&mut sql, row.get(column).unwrap_or(&Cell::Null));
        sql
    }

    fn push_tuples(self, sql: &mut String, rows: &[Row<'_>], columns: &[usize]) {
        let absent = if self.dialect.has_default_keyword() { "DEFAULT" } else { "NULL" };
        for (index, row) in rows.iter().enumerate() {
            sql.push_str(if index == 0 { "(" } else { ",(" });
            for cell in cells_in(row, columns) {
                match cell {
                    None => sql.push_str(absent),
                    Some(cell) => self.push_cell(sql, cell),
                }
                sql.push(',');
            }
            sql.pop();
            sql.push(')');
        }
    }

    fn push_cell(self, sql: &mut String, cell: &Cell<'_>) {
        match cell {
            Cell::Null => sql.push_str("NULL"),
            Cell::Bare(text) => sql.push_str(text),
            Cell::Text(text) => self.dialect.push_text(sql, text),
            Cell::Bytes(bytes) => self.dialect.push_bytes(sql, bytes),
            Cell::Json { text, numbers } => {
                sql.push_str("json_set(");
                self.dialect.push_text(sql, text);
                for (path, number) in numbers {
                    sql.extend([",", &self.dialect.literal(path), ",", number]);
                }
                sql.push(')');
            }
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

    pub fn key<'r, 'a>(self, row: &'r Row<'a>) -> Vec<Option<&'r Cell<'a>>> {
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
        Cell::Json { text, numbers } => {
            text.len() + numbers.iter().map(|(path, number)| path.len() + number.len()).sum::<usize>()
        }
    }
}

fn push_copy_line(data: &mut Vec<u8>, row: &Row<'_>, columns: &[usize]) {
    for cell in cells_in(row, columns) {
        match cell {
            None | Some(Cell::Null) => data.extend(br"\N"),
            Some(Cell::Bare(text)) => data.extend(text.as_bytes()),
            Some(Cell::Text(text) | Cell::Json { text, .. }) => push_copy_text(data, text.as_bytes()),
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
