//! Reads a batch's messages into rows.

mod reader;

use std::borrow::Cow;

use indexmap::IndexSet;
use leat_core::Rejection;
use leat_core::app::Entry;
use reader::Reader;

use crate::convert::Cell;
use crate::database::Dialect;
use crate::mapping::Mapping;
use crate::options::JdbcOptions;
use crate::tables::{self, Routes};

/// How many names of fields without a column are kept, to warn of.
pub const MAX_UNKNOWN_FIELDS: usize = 100;

#[derive(Clone)]
pub struct Row<'a> {
    /// An index into the batch's entries.
    pub entry: usize,
    /// An index into the batch's tables.
    pub table: usize,
    /// It has only its key, and removes the row with that key. With no cells it removes all rows.
    pub is_delete: bool,
    /// In the order of the columns. A column that is absent takes its default.
    pub cells: Vec<(usize, Cell<'a>)>,
    /// How many of the record's fields had a value and no column.
    pub ignored_fields: u64,
    /// The columns whose values a change event leaves out. The row must be there already, and keeps them.
    pub unavailable: Vec<usize>,
    /// See [`change::KEY_CHANGE`].
    pub key_change: Option<&'a [u8]>,
    /// Its record's, if an upsert keeps those.
    pub id: Option<&'a str>,
    /// A delete by `--delete-when` may have one.
    pub version_of_delete: Option<Cell<'a>>,
    /// In the order to write them in. One that is a delete has only the link, and removes all the former ones.
    pub children: Vec<Row<'a>>,
}

impl<'a> Row<'a> {
    pub fn new(entry: usize, table: usize, is_delete: bool) -> Self {
        Self {
            entry,
            table,
            is_delete,
            cells: Vec::new(),
            ignored_fields: 0,
            unavailable: Vec::new(),
            key_change: None,
            id: None,
            version_of_delete: None,
            children: Vec::new(),
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.cells.iter().map(|(column, _)| *column)
    }

    pub fn get(&self, column: usize) -> Option<&Cell<'a>> {
        self.cells.iter().find(|(filled, _)| *filled == column).map(|(_, cell)| cell)
    }

    fn has_value(&self, column: usize) -> bool {
        self.get(column).is_some_and(|cell| *cell != Cell::Null)
    }
}

#[derive(Default)]
pub struct Rows<'a> {
    pub rows: Vec<Row<'a>>,
    pub rejected: Vec<(usize, Rejection)>,
    /// Fields that had a value and no column, and were left out. Each is with its table.
    pub unknown_fields: IndexSet<(usize, Cow<'a, str>)>,
    /// An entry whose record has a key, but not that of its row, so that a tombstone with it would leave the row.
    pub stray_key: Option<usize>,
}

impl<'a> Rows<'a> {
    pub fn read(
        settings: &JdbcOptions,
        dialect: &dyn Dialect,
        mappings: &[&'a Mapping],
        routes: &'a Routes,
        entries: &'a [Entry],
    ) -> Self {
        let mut read = Self { rows: Vec::with_capacity(entries.len()), ..Self::default() };
        let reader = |(table, &mapping): (usize, &&'a Mapping)| Reader {
            settings: tables::options_of(settings, &routes.names[table]),
            mapping,
            table,
            text_holds_nul: dialect.text_holds_nul(),
            reads_fields: mapping.reads_fields(),
            fields: Vec::new(),
            last_places: Vec::new(),
            width: 0,
            unknown_fields: IndexSet::new(),
            stray_key: None,
        };
        let mut readers: Vec<_> = mappings.iter().enumerate().map(reader).collect();
        for (index, entry) in entries.iter().enumerate() {
            let start = read.rows.len();
            let outcome = entry.to_write().iter().enumerate().try_for_each(|(part, message)| {
                let table = routes.table_of(index, part)?;
                let located = |cause| match settings.table_expression {
                    Some(_) => format!("{cause} (table {})", routes.names[table]),
                    None => cause,
                };
                let Some(mut row) = readers[table].row(index, message).map_err(located)? else { return Ok(()) };
                for (child, reader) in readers.iter_mut().skip(1).take(settings.children.len()).enumerate() {
                    let linked = (mappings[0], &mappings[0].linked[child][..]);
                    reader.add_children(&mut row, linked, routes.elements(child, index, part), settings.upserts)?;
                }
                row.children.sort_by_key(Row::place_among_children);
                read.rows.push(row);
                Ok::<_, String>(())
            });
            if let Err(reason) = outcome {
                read.rows.truncate(start);
                read.rejected.push((index, Rejection::new(reason)));
            }
        }
        for Reader { table, unknown_fields, stray_key, .. } in readers {
            read.unknown_fields.extend(unknown_fields.into_iter().map(|name| (table, name)));
            read.stray_key = read.stray_key.or(stray_key);
        }
        read
    }
}
