//! `ALTER TABLE` can change every row, and add or remove rows, with nothing in the log. So the source keeps what the catalog
//! says of each table, and compares.

use std::collections::{BTreeMap, BTreeSet};

use leat_core::app::{SourceBatch, SourceError, Start};
use leat_sql::Error;
use leat_sql::postgres::Connection;
use serde::{Deserialize, Serialize};

use crate::pgoutput::{Column, Event};
use crate::position::Lsn;
use crate::tables::Table;

/// A table's position is this and its OID.
const KEY_PREFIX: &str = "table.";
const PARTITION_GONE: &str = "has had a partition dropped, detached, truncated or rewritten";

/// By the table's OID.
#[derive(Default)]
pub struct Layouts(BTreeMap<u32, Layout>);

/// This is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
struct Layout {
    /// With its schema.
    name: String,
    /// The numbers of the columns of its key.
    key: Vec<u16>,
    /// The highest number that a column has had.
    width: u16,
    /// Each column's number, and the transaction that last altered it.
    columns: BTreeMap<String, (u16, String)>,
    /// The names of columns that were dropped or renamed. A mirror still has values under them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    former: BTreeSet<String>,
    /// Names that the log has had since, and that are not among those two.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    logged: BTreeSet<String>,
    /// The values of its columns' enums, by their OIDs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<u32, String>,
    /// The file of the table, or of each partition, by its OID. A rewrite or a truncation gives it another.
    files: BTreeMap<u32, u32>,
    /// All its partitions have got other files before this place. The log has a truncation only if that named the table
    /// itself, and may not have been read so far yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    emptied_by: Option<Lsn>,
    /// The log has had a truncation of it, and the catalog's side of that is still to be accounted for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_truncated: bool,
}

#[derive(Deserialize)]
struct Catalog {
    oid: u32,
    layout: Layout,
    /// The columns that were added with a default, which PostgreSQL stores in no row.
    with_default: BTreeSet<String>,
    /// The partitions that were tables of their own before, and may have brought rows along.
    attached: BTreeSet<u32>,
    end_of_log: Lsn,
}

/// What has happened to the rows of a table.
#[derive(Default)]
pub struct Difference {
    /// The table, or some partitions, by OID.
    pub stale: BTreeSet<u32>,
    /// Why a mirror may have rows that the table has not.
    pub removal: Option<&'static str>,
    /// Another table may have the name that it was opened under.
    pub is_renamed: bool,
}

impl Layouts {
    pub fn stored(start: &Start) -> Result<Self, SourceError> {
        let mut layouts = Self::default();
        for key in start.positions.keys() {
            if let Some(oid) = key.strip_prefix(KEY_PREFIX).and_then(|oid| oid.parse().ok()) {
                layouts.0.extend(start.position(key)?.map(|layout| (oid, layout)));
            }
        }
        Ok(layouts)
    }

    /// The batch gets the layouts that have changed, so it must also get all that is done about the differences.
    /// `read_to` is how far the log has been read.
    pub async fn compare(
        &mut self,
        connection: &mut Connection,
        tables: &[Table],
        read_to: Lsn,
        batch: &mut SourceBatch,
    ) -> Result<BTreeMap<u32, Difference>, Error> {
        let (mut known, mut differences) = (std::mem::take(&mut self.0), BTreeMap::new());
        let is_gone = |oid: &u32| tables.iter().all(|table| table.oid != *oid);
        let gone: Vec<_> =
            known.iter().filter(|(oid, _)| is_gone(oid)).map(|(_, layout)| layout.name.clone()).collect();
        for Catalog { oid, mut layout, with_default, attached, end_of_log } in read(connection, tables).await? {
            let before = known.remove(&oid);
            let mut difference = Difference::default();
            if let Some(before) = &before {
                let names = before.columns.keys().chain(&before.former).chain(&before.logged);
                layout.former = names.filter(|name| !layout.columns.contains_key(*name)).cloned().collect();
                difference = layout.since(before, oid, &with_default, &attached);
                if layout.has_unlogged_truncation(before, oid, end_of_log, read_to) {
                    difference.removal.get_or_insert(PARTITION_GONE);
                }
            } else if gone.contains(&layout.name) {
                difference.removal = Some("was replaced by another table of that name");
            }
            difference.is_renamed = tables.iter().any(|table| table.oid == oid && table.to_string() != layout.name);
            differences.insert(oid, difference);
            if before.as_ref() != Some(&layout) {
                batch.set_position(format!("{KEY_PREFIX}{oid}"), &layout);
            }
            self.0.insert(oid, layout);
        }
        known.keys().for_each(|oid| batch.remove_position(format!("{KEY_PREFIX}{oid}")));
        Ok(differences)
    }

    /// Keeps what only the log shows.
    pub fn note(&mut self, event: &Event<'_>, batch: &mut SourceBatch) {
        match event {
            // A column can be renamed, written and renamed back between two comparisons.
            Event::Relation(relation) => self.change(relation.oid, batch, |layout| {
                for Column { name, .. } in &relation.columns {
                    if !layout.columns.contains_key(name) && !layout.former.contains(name) {
                        layout.logged.insert(name.clone());
                    }
                }
            }),
            Event::Truncate(tables) => tables.iter().for_each(|&oid| {
                self.change(oid, batch, |layout| layout.is_truncated = !layout.files.contains_key(&oid));
            }),
            _ => {}
        }
    }

    fn change(&mut self, oid: u32, batch: &mut SourceBatch, change: impl FnOnce(&mut Layout)) {
        let Some(layout) = self.0.get_mut(&oid) else { return };
        let before = layout.clone();
        change(layout);
        if *layout != before {
            batch.set_position(format!("{KEY_PREFIX}{oid}"), layout);
        }
    }
}

impl Layout {
    /// It also carries over what is needed to tell that at a later comparison.
    fn has_unlogged_truncation(&mut self, before: &Self, table: u32, end_of_log: Lsn, read_to: Lsn) -> bool {
        let is_emptied = !self.files.contains_key(&table)
            && self.columns == before.columns
            && !before.files.is_empty()
            && before.files.iter().all(|(oid, file)| self.files.get(oid) != Some(file));
        let emptied_by = is_emptied.then_some(end_of_log).or(before.emptied_by);
        let is_decided = emptied_by.is_some_and(|lsn| lsn <= read_to);
        if !is_decided {
            (self.emptied_by, self.is_truncated) = (emptied_by, before.is_truncated);
        }
        is_decided && !before.is_truncated
    }

    fn since(
        &self,
        before: &Self,
        table: u32,
        with_default: &BTreeSet<String>,
        attached: &BTreeSet<u32>,
    ) -> Difference {
        let kept = self.files.iter().filter_map(|(oid, file)| Some(before.files.get(oid)? == file));
        let (same, replaced): (Vec<bool>, Vec<bool>) = kept.partition(|is_same| *is_same);
        // As for another type, or a default that differs from row to row.
        let is_rewritten = !replaced.is_empty() && self.columns != before.columns;
        let added = self.columns.values().filter(|(number, _)| *number > before.width).count();
        // A column that was added and dropped again may have had the name of one that is there now.
        let has_gap = added > 0 && added < usize::from(self.width.saturating_sub(before.width));
        // A column that is null in every row, under a name that is new, leaves a mirror right.
        let has_other_values = |(name, (number, _)): (&String, &(u16, String))| match before.columns.get(name) {
            Some((known, _)) => known != number,
            None => *number <= before.width || has_gap || with_default.contains(name) || before.former.contains(name),
        };
        let is_stale = is_rewritten
            || self.name != before.name
            || self.columns.iter().any(has_other_values)
            || before.logged.iter().any(|name| !self.columns.contains_key(name))
            || before.labels.iter().any(|(oid, label)| self.labels.get(oid).is_some_and(|now| now != label));
        let new_partitions = attached.iter().filter(|oid| !before.files.contains_key(oid)).copied();
        let is_altered_key = |column: &(u16, String)| {
            self.key.contains(&column.0) && before.columns.values().all(|known| known != column)
        };
        let removal = if self.key != before.key || is_rewritten && self.columns.values().any(is_altered_key) {
            Some("has had its key altered")
        // The log has a truncation only if it is of the whole table.
        } else if same.len() + replaced.len() < before.files.len()
            || !is_rewritten && !replaced.is_empty() && !same.is_empty()
        {
            Some(PARTITION_GONE)
        } else {
            None
        };
        Difference {
            stale: if is_stale { [table].into() } else { new_partitions.collect() },
            removal,
            is_renamed: false,
        }
    }
}

/// `pg_partition_tree` is not used, as it would wait for the lock of an `ALTER TABLE` that is running.
async fn read(connection: &mut Connection, tables: &[Table]) -> Result<Vec<Catalog>, Error> {
    let sql = format!(
        "WITH RECURSIVE tree AS (
           SELECT oid AS root, oid, relfilenode, false AS is_attached FROM pg_class WHERE oid IN ({})
           UNION ALL
           SELECT root, c.oid, c.relfilenode, is_attached OR NOT i.xmin = t.xmin
           FROM tree JOIN pg_inherits i ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid AND relispartition
             JOIN pg_type t ON t.oid = reltype)
         SELECT json_build_object(
           'oid', root::bigint,
           'end_of_log', pg_current_wal_insert_lsn(),
           'layout', json_build_object(
             'name', (SELECT nspname || '.' || relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = root),
             'key', ARRAY(SELECT unnest(indkey) FROM pg_index WHERE indrelid = root AND indisprimary),
             'width', (SELECT relnatts FROM pg_class c WHERE c.oid = root),
             'labels', (SELECT coalesce(json_object_agg(e.oid, enumlabel), '{{}}') FROM pg_enum e WHERE enumtypid IN (
                          SELECT unnest(ARRAY[t.oid, typelem, typbasetype]) FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
                          WHERE attrelid = root AND attnum > 0)),
             'columns', (SELECT json_object_agg(attname, json_build_array(attnum, xmin::text)) FROM pg_attribute
                         WHERE attrelid = root AND attnum > 0 AND NOT attisdropped),
             'files', coalesce(json_object_agg(oid, relfilenode::bigint) FILTER (WHERE relfilenode <> 0), '{{}}')),
           'with_default', ARRAY(SELECT DISTINCT attname FROM pg_attribute
                                 WHERE attrelid = ANY (array_agg(tree.oid)) AND atthasmissing),
           'attached', coalesce(json_agg(oid::bigint) FILTER (WHERE is_attached AND relfilenode <> 0), '[]'))
         FROM tree GROUP BY root",
        tables.iter().map(|table| table.oid.to_string()).collect::<Vec<_>>().join(", ")
    );
    let unreadable = |error| Error::Outage(format!("the catalog's account of a table cannot be read: {error}"));
    connection.query(&sql).await?.concat().iter().map(|json| serde_json::from_str(json).map_err(unreadable)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens() {
        let stored = concat!(
            r#"{"name":"public.a","key":[1],"width":2,"columns":{"id":[1,"730"]},"former":["note"],"#,
            r#""logged":["new"],"labels":{"16400":"sad"},"files":{"16384":16390},"emptied_by":"A/1","is_truncated":true}"#
        );
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Layout>(stored).unwrap()).unwrap(), stored);
    }
}
