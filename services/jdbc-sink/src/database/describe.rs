//! Asks a database about a table, and names the table's parts in that database's SQL.

use indexmap::IndexMap;

use super::{Database, DatabaseError, Dialect};
use crate::table::{Column, Name, SHAPE, Table, TableName, Triggers};

impl Name {
    /// What the name would mean in a SQL statement.
    pub fn resolved(&self, dialect: &dyn Dialect) -> String {
        if dialect.folds_names() && !self.is_quoted { self.text.to_ascii_lowercase() } else { self.text.clone() }
    }
}

impl Table {
    pub async fn describe(database: &mut Database, name: &TableName) -> Result<Self, DatabaseError> {
        let dialect = database.dialect;
        let mut table =
            Self { name: name.table.resolved(dialect), shape_query: dialect.shape(name), ..Self::default() };
        let mut indexes: IndexMap<(String, bool), Vec<Option<usize>>> = IndexMap::new();
        // The shape is read first, so that a change in between makes it out of date, and not the rest.
        let queries = [table.shape_query.clone()].into_iter().chain(dialect.describe(name));
        for row in database.run_alone(queries.collect()).await? {
            match row.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["schema", schema] => table.schema = schema.into(),
                ["table", schema, name, takes_copy, lacks_transactions] => {
                    (table.schema, table.name) = (schema.into(), name.into());
                    (table.takes_copy, table.lacks_transactions) = (is_true(takes_copy), is_true(lacks_transactions));
                }
                ["column", name, declared_type, is_not_null, has_default, made, is_loose] => {
                    table.columns.push(Column {
                        name: name.into(),
                        declared_type: declared_type.into(),
                        kind: dialect.kind(declared_type),
                        is_not_null: is_true(is_not_null),
                        has_default: is_true(has_default),
                        is_generated: made == "computed",
                        is_identity: made == "identity",
                        is_loosely_compared: is_true(is_loose),
                    })
                }
                ["trigger", is_before_insert] => {
                    let kind = if is_true(is_before_insert) { Triggers::BeforeInsert } else { Triggers::Other };
                    table.triggers = table.triggers.max(kind);
                }
                ["guarded"] => table.is_guarded = true,
                [SHAPE, ..] => table.shape.push(row),
                ["key", index, is_primary, column] => {
                    let column = table.columns.iter().position(|known| known.name == column);
                    indexes.entry((index.into(), is_true(is_primary))).or_default().push(column);
                }
                _ => {}
            }
        }
        if table.schema.is_empty() {
            return Err(DatabaseError::Setup(format!(
                "no schema is selected; name one that exists in the URL, or as --table-name=SCHEMA.{}",
                table.name
            )));
        }
        for ((_, is_primary), columns) in indexes {
            let Some(columns) = columns.into_iter().collect::<Option<Vec<_>>>() else { continue };
            table.primary_key = is_primary.then(|| columns.clone()).or(table.primary_key);
            table.unique_keys.push(columns);
        }
        table.sql_name = table.neighbour(dialect, &table.name);
        Ok(table)
    }

    /// Finds a missing right at the start, and not when the first record comes.
    pub async fn check_rights(&self, database: &mut Database) -> Result<(), DatabaseError> {
        let Some(query) = database.dialect.forbids_insert(self).filter(|_| self.exists()) else { return Ok(()) };
        if database.run_alone(vec![query]).await?.iter().any(|answer| answer[..] == ["forbidden"]) {
            return Err(DatabaseError::Setup(format!(
                "this user may not insert into {self}. Have an administrator run this, with the sink's user for \
                 USER_NAME:\nGRANT INSERT ON {} TO USER_NAME;",
                self.sql_name
            )));
        }
        Ok(())
    }

    /// The SQL name of a table in the same schema.
    pub fn neighbour(&self, dialect: &dyn Dialect, name: &str) -> String {
        format!("{}.{}", dialect.quote(&self.schema), dialect.quote(name))
    }

    /// The quoted names of some columns, with commas between.
    pub fn list(&self, dialect: &dyn Dialect, columns: &[usize]) -> String {
        columns.iter().map(|&index| dialect.quote(&self.columns[index].name)).collect::<Vec<_>>().join(", ")
    }
}

fn is_true(text: &str) -> bool {
    matches!(text, "t" | "1")
}
