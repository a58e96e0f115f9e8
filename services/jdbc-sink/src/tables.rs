//! The tables that a sink writes, and which of them each record is for.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use leat_core::Message;
use leat_core::app::Entry;
use leat_core::secret::excerpt;
use leat_expr::{Expression, Value};

use crate::children::Child;
use crate::database::{Database, DatabaseError};
use crate::mapping::Mapping;
use crate::options::JdbcOptions;
use crate::own_tables;
use crate::rows::MAX_UNKNOWN_FIELDS;
use crate::schema;
use crate::table::{Name, Table, TableName};

/// How long a table's indexes and triggers are taken to be unchanged. Each transaction checks its columns.
const DESCRIPTION_LIFE: Duration = Duration::from_secs(2);
/// With `--initialize`, records could otherwise create tables without end.
const MAX_TABLES: usize = 1000;
/// What stands for the table of `--table-name`.
pub const FIXED: &str = "";

/// By the name that records give each. That of a child is its number.
#[derive(Default)]
pub struct Tables(HashMap<String, Target>);

pub struct Target {
    pub name: TableName,
    pub mapping: Mapping,
    /// `None` once a failure has put the description in doubt.
    described: Option<Instant>,
    /// See [`Statements::updates_first`](crate::statements::Statements::updates_first).
    pub updates_first: bool,
    warned_fields: HashSet<String>,
}

/// The tables of one batch.
pub struct Routes {
    pub names: IndexSet<String>,
    /// For each message of each entry: an index into `names`, or why it has none. Empty if there is only `--table-name`.
    by_entry: Vec<Vec<Result<usize, String>>>,
    /// For each child, which follow their parent in `names`: the elements of each message of each entry.
    children: Vec<Vec<Vec<Elements>>>,
}

/// See [`Child::messages`].
pub type Elements = Result<Option<Vec<Message>>, String>;

impl Tables {
    pub fn get(&self, name: &str) -> Option<&Target> {
        self.0.get(name)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Target> {
        self.0.get_mut(name)
    }

    pub fn routes<'e>(&mut self, settings: &JdbcOptions, entries: &'e [Entry]) -> Routes {
        let Some(expression) = &settings.table_expression else {
            let elements = |child: &Child, message| match settings.deletes(message)? {
                true => Ok(Some(Vec::new())),
                false => child.messages(message),
            };
            let of_entry = |child, entry: &'e Entry| entry.to_write().iter().map(|it| elements(child, it)).collect();
            let children = settings.children.iter().map(|child| entries.iter().map(|it| of_entry(child, it)).collect());
            return Routes {
                names: fixed_names(settings).collect(),
                by_entry: Vec::new(),
                children: children.collect(),
            };
        };
        self.0.retain(|_, target| target.mapping.table.exists());
        let (mut names, mut room) = (IndexSet::new(), MAX_TABLES.saturating_sub(self.0.len()));
        let mut route = |message| {
            let name = table_name(expression, message).map_err(|cause| format!("--table-expression: {cause}"))?;
            if !names.contains(&name) && !self.0.contains_key(&name) {
                room = room.checked_sub(1).ok_or_else(|| format!("a sink writes at most {MAX_TABLES} tables"))?;
            }
            Ok(names.insert_full(name).0)
        };
        let by_entry = entries.iter().map(|entry| entry.to_write().iter().map(&mut route).collect()).collect();
        Routes { names, by_entry, children: Vec::new() }
    }

    pub fn doubt_all(&mut self) {
        self.0.values_mut().for_each(|target| target.described = None);
    }

    pub fn is_current(&self, name: &str) -> bool {
        self.0.get(name).and_then(|target| target.described).is_some_and(|then| then.elapsed() < DESCRIPTION_LIFE)
    }

    /// Returns whether the table is not as it was known.
    pub async fn describe(
        &mut self,
        settings: &JdbcOptions,
        database: &mut Database,
        name: &str,
    ) -> Result<bool, DatabaseError> {
        let table = schema::prepare(options_of(settings, name), database, &full_name(settings, name)).await?;
        self.set(settings, database, name, table)
    }

    /// The same, for a description that is at hand.
    pub fn set(
        &mut self,
        settings: &JdbcOptions,
        database: &Database,
        name: &str,
        table: Table,
    ) -> Result<bool, DatabaseError> {
        let (name_in_sql, settings) = (full_name(settings, name), options_of(settings, name));
        let mapping = Mapping::new(settings, database.dialect, table)?;
        let (former, summary) = (self.0.remove(name), mapping.summary(settings));
        let is_worth_telling = mapping.table.exists() || settings.initializes;
        if is_worth_telling && former.as_ref().is_none_or(|former| former.mapping.summary(settings) != summary) {
            tracing::info!("{}: {summary}", settings.address.label());
        }
        let has_changed = former.as_ref().is_none_or(|former| former.mapping.table != mapping.table);
        let (updates_first, warned_fields) = former.map(|it| (it.updates_first, it.warned_fields)).unwrap_or_default();
        let described = Some(Instant::now());
        self.0.insert(name.to_owned(), Target { name: name_in_sql, mapping, described, updates_first, warned_fields });
        Ok(has_changed)
    }
}

impl Target {
    pub fn has_yet_to_warn_of(&self, field: &str) -> bool {
        self.warned_fields.len() < MAX_UNKNOWN_FIELDS && !self.warned_fields.contains(&excerpt(field, 100))
    }

    pub fn warn_of_unknown_field(&mut self, field: &str) {
        if self.has_yet_to_warn_of(field) {
            let (table, name) = (&self.mapping.table, excerpt(field, 100));
            tracing::warn!("{table} has no column for the field {name:?}, so it is left out; --evolve would add one");
            self.warned_fields.insert(name);
        }
    }
}

impl Routes {
    pub fn table_of(&self, entry: usize, part: usize) -> Result<usize, String> {
        self.by_entry.get(entry).and_then(|parts| parts.get(part)).cloned().unwrap_or(Ok(0))
    }

    pub fn elements(&self, child: usize, entry: usize, part: usize) -> &Elements {
        &self.children[child][entry][part]
    }

    pub fn messages_for<'e>(&'e self, table: usize, entries: &'e [Entry]) -> impl Iterator<Item = &'e Message> {
        let own = entries.iter().enumerate().flat_map(move |(index, entry)| {
            let parts = entry.to_write().iter().enumerate();
            parts.filter(move |(part, _)| self.table_of(index, *part) == Ok(table)).map(|(_, message)| message)
        });
        let of_child = table.checked_sub(1).and_then(|child| self.children.get(child));
        own.chain(of_child.into_iter().flatten().flatten().flatten().flatten().flatten())
    }
}

/// The table of `--table-name`, and its children.
pub fn fixed_names(settings: &JdbcOptions) -> impl Iterator<Item = String> {
    [FIXED.to_owned()].into_iter().chain((0..settings.children.len()).map(|child| child.to_string()))
}

pub fn options_of<'s>(settings: &'s JdbcOptions, name: &str) -> &'s JdbcOptions {
    name.parse().ok().and_then(|child: usize| settings.children.get(child)).map_or(settings, |child| &child.options)
}

/// A record's text is only ever the name of a table, so a dot in it does not reach another schema.
fn full_name(settings: &JdbcOptions, name: &str) -> TableName {
    match settings.table_expression {
        Some(_) => TableName { schema: None, table: Name::unquoted(name) },
        None => options_of(settings, name).table.clone(),
    }
}

fn table_name(expression: &Expression, message: &Message) -> Result<String, String> {
    let is_own = |name: &str| {
        let name = name.to_ascii_lowercase();
        own_tables::is_one(&name) || name.starts_with("pg_") || name.starts_with("sqlite_")
    };
    match expression.evaluate(message).map_err(|error| error.to_string())? {
        Value::Text(name) if is_own(&name) => {
            Err(format!("{:?} is a table of Leat's or of the database's own", excerpt(&name, 80)))
        }
        Value::Text(name) if schema::can_name(&name) => Ok(name.into_owned()),
        Value::Text(name) => {
            Err(format!("{:?} is not a name of 1 to 63 bytes that the database allows", excerpt(&name, 80)))
        }
        other => Err(format!("the value is {}, and a name is a String", other.type_name())),
    }
}
