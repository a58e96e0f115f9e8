//! What fills each column of a table, given the options.

use std::collections::HashMap;

use leat_core::did_you_mean;
use leat_core::json::loose;

use crate::columns::Source;
use crate::database::{DatabaseError, Dialect};
use crate::new_type::NewType;
use crate::options::JdbcOptions;
use crate::table::{ColumnKind, Table};

/// The column that Data Flow puts the whole payload in.
pub const PAYLOAD: &str = "payload";

pub struct Mapping {
    pub table: Table,
    /// Columns that are not filled by a field of their own name.
    pub named: Vec<(usize, Source)>,
    pub by_name: ByName,
    /// What identifies a row: the key of an upsert, or the id column. Empty for a plain insert.
    pub key: Vec<usize>,
    pub version: Option<usize>,
    /// The columns of the key, or of a child's link, that the sink compares byte for byte, since the database would not.
    pub exact_key: Vec<usize>,
    /// For each child, the columns that its links take their values from, in their order.
    pub linked: Vec<Vec<usize>>,
    left_out: Vec<String>,
    /// The fields whose elements are children. They need no column of their own.
    of_children: Vec<String>,
    exact: HashMap<String, FieldSource>,
    alike: HashMap<String, FieldSource>,
}

/// Whether columns are filled from the JSON fields of their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByName {
    No,
    Yes,
    /// And a payload that is no JSON object goes whole into the `payload` column.
    OrPayload,
}

/// Where a JSON field goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FieldSource {
    Columns(Vec<usize>),
    /// `--columns` leaves it out, or fills its column from something else.
    Unwanted,
    /// The database computes its column.
    Generated,
    Unknown,
    Ambiguous,
}

impl ByName {
    /// With `--evolve` the answer must not depend on a `payload` column that records may have added, or it would
    /// change in mid-stream. Such a column is never NOT NULL.
    pub fn of(settings: &JdbcOptions, table: &Table) -> Self {
        let payload = table.find(PAYLOAD).map(|index| &table.columns[index]);
        match &settings.columns {
            Some(columns) if columns.has_star => Self::Yes,
            Some(_) => Self::No,
            None if settings.reads_rows => Self::Yes,
            None if settings.evolves && !payload.is_some_and(|column| column.is_not_null) => Self::OrPayload,
            None if payload.is_none() && !settings.children.is_empty() => Self::Yes,
            None if payload.is_some() || !table.exists() => Self::No,
            None => Self::Yes,
        }
    }
}

impl Mapping {
    pub fn new(settings: &JdbcOptions, dialect: &dyn Dialect, table: Table) -> Result<Self, DatabaseError> {
        let by_name = ByName::of(settings, &table);
        let (named, key, version, exact_key, linked, exact, alike) = Default::default();
        let left_out = settings.columns.as_ref().map(|columns| columns.left_out.clone()).unwrap_or_default();
        let of_children = settings.children.iter().filter_map(|child| child.elements.as_field()).map(loose).collect();
        let mut mapping =
            Self { table, named, by_name, key, version, exact_key, linked, left_out, of_children, exact, alike };
        if mapping.table.exists() {
            mapping.check_transactions()?;
            mapping.resolve_named(settings, dialect)?;
            mapping.place_fields();
            mapping.resolve_key(settings, dialect)?;
            mapping.resolve_links(settings, dialect)?;
        }
        Ok(mapping)
    }

    pub fn place(&self, field: &str) -> &FieldSource {
        let is_unwanted = || [&self.left_out, &self.of_children].iter().any(|all| all.contains(&loose(field)));
        let unplaced = || if is_unwanted() { &FieldSource::Unwanted } else { &FieldSource::Unknown };
        self.exact.get(field).or_else(|| self.alike.get(&loose(field))).unwrap_or_else(unplaced)
    }

    /// The stored row that a record's key has found differs from the record in this column, which it may not.
    pub fn mismatch(&self, column: &str) -> DatabaseError {
        let cause = match self.table.find(column).is_some_and(|index| self.exact_key.contains(&index)) {
            true => format!(
                "another row's {column} differs only in letter case, accents or spaces at the end, and the column's \
                 collation takes them for the same. Give it an exact collation, or merge such keys with \
                 --compare-keys=by-collation"
            ),
            false => format!(
                "the row has another {column}, which is an identity column and cannot be changed. To leave the field \
                 out, add -{column} to --columns=*"
            ),
        };
        DatabaseError::of_row("23000", cause)
    }

    /// The JSON fields that fill the key, unless an expression has a part in it.
    pub fn key_fields(&self) -> Option<Vec<String>> {
        let field = |&column: &usize| match self.named.iter().find(|(named, _)| *named == column) {
            Some((_, Source::Field(field))) => Some(field.clone()),
            Some((_, Source::Expression(expression))) => expression.as_field().map(str::to_owned),
            _ => Some(self.table.columns[column].name.clone()),
        };
        self.key.iter().map(field).collect()
    }

    /// For each part of the key: whether its values have few spellings, as text and numbers have and times have not.
    pub fn exact_key_parts(&self) -> impl Iterator<Item = bool> {
        self.key.iter().map(|&column| {
            use ColumnKind::{Any, Binary, Decimal, Integer, IntegerOrFloat, Labels, Text, TextOrNumber};
            let kind = &self.table.columns[column].kind;
            matches!(
                kind,
                Text { .. }
                    | TextOrNumber
                    | Any
                    | Binary { .. }
                    | Labels(_)
                    | Integer { .. }
                    | IntegerOrFloat
                    | Decimal { .. }
            )
        })
    }

    pub fn reads_fields(&self) -> bool {
        self.by_name != ByName::No || !self.exact.is_empty()
    }

    /// For the log.
    pub fn summary(&self, settings: &JdbcOptions) -> String {
        let table = &self.table;
        match self.by_name {
            ByName::No if settings.columns.is_some() => format!("filling {table} as --columns says"),
            ByName::No => format!("writing whole payloads to the payload column of {table}; --columns=* fills by name"),
            ByName::Yes => format!("filling {table} from JSON fields by name"),
            ByName::OrPayload => {
                format!("filling {table} from JSON fields by name, and its payload column with any other payload")
            }
        }
    }

    fn check_transactions(&self) -> Result<(), DatabaseError> {
        let Table { sql_name, lacks_transactions: true, .. } = &self.table else { return Ok(()) };
        Err(DatabaseError::Setup(format!(
            "the storage engine of {} cannot roll back, so a repeated batch would double its rows. Run: \
             ALTER TABLE {sql_name} ENGINE=InnoDB;",
            self.table
        )))
    }

    fn resolve_named(&mut self, settings: &JdbcOptions, dialect: &dyn Dialect) -> Result<(), DatabaseError> {
        let named = || settings.columns.iter().flat_map(|columns| &columns.named);
        let option =
            if named().any(|(_, source)| matches!(source, Source::Parent(_))) { "--child" } else { "--columns" };
        let mut wanted: Vec<_> =
            named().map(|(name, source)| (option, name.resolved(dialect), source.clone(), NewType::Text)).collect();
        if settings.columns.is_none() && self.by_name == ByName::No {
            wanted.push(("--columns", PAYLOAD.into(), Source::Payload, NewType::Text));
        }
        wanted.extend(settings.id_column.clone().map(|name| ("--id-column", name, Source::RecordId, NewType::Key)));
        for (option, name, source, new_type) in wanted {
            let column = self.column(dialect, option, &name, new_type)?;
            if self.named.iter().any(|(earlier, _)| *earlier == column) {
                return Err(DatabaseError::Setup(format!("{option} fills the column {name} a second time")));
            }
            self.named.push((column, source));
        }
        Ok(())
    }

    fn place_fields(&mut self) {
        for (column, source) in &self.named {
            if let Source::Field(field) = source
                && let FieldSource::Columns(columns) =
                    self.exact.entry(field.clone()).or_insert(FieldSource::Columns(Vec::new()))
            {
                columns.push(*column);
            }
        }
        for (index, column) in self.table.columns.iter().enumerate().filter(|_| self.by_name != ByName::No) {
            let is_free =
                self.named.iter().all(|(named, _)| *named != index) && !self.left_out.contains(&loose(&column.name));
            match self.exact.entry(column.name.clone()).or_insert(FieldSource::Unwanted) {
                place @ FieldSource::Unwanted if is_free && column.is_generated => *place = FieldSource::Generated,
                _ if column.is_generated => {}
                FieldSource::Columns(columns) if is_free => columns.push(index),
                place if is_free => *place = FieldSource::Columns(vec![index]),
                _ => {}
            }
        }
        for (name, place) in &self.exact {
            let alike = self.alike.entry(loose(name)).or_insert(FieldSource::Unwanted);
            match (&alike, place) {
                (_, FieldSource::Unwanted) => {}
                (FieldSource::Unwanted, _) => *alike = place.clone(),
                _ => *alike = FieldSource::Ambiguous,
            }
        }
    }

    fn resolve_key(&mut self, settings: &JdbcOptions, dialect: &dyn Dialect) -> Result<(), DatabaseError> {
        let option = if settings.upserts { "--key-columns" } else { "--id-column" };
        let names = settings.key_columns.iter().chain(settings.unique_id_column());
        self.key = names.map(|name| self.column(dialect, option, name, NewType::Key)).collect::<Result<_, _>>()?;
        let table = &self.table;
        if settings.upserts && self.key.is_empty() {
            let no_key = || format!("{table} has no primary key; name the columns that identify a row in {option}");
            self.key = table.primary_key.clone().ok_or_else(|| DatabaseError::Setup(no_key()))?;
        }
        let is_key = |index: &Vec<usize>| index.len() == self.key.len() && index.iter().all(|c| self.key.contains(c));
        if !self.key.is_empty() && !table.unique_keys.iter().any(is_key) {
            let names: Vec<_> = self.key.iter().map(|&column| table.columns[column].name.as_str()).collect();
            return Err(DatabaseError::Setup(format!(
                "{option} needs a unique index on exactly those columns. Run: CREATE UNIQUE INDEX {} ON {} ({});",
                dialect.quote(&format!("{}_{}_key", table.name, names.join("_"))),
                dialect.indexed_name(table),
                table.list(dialect, &self.key),
            )));
        }
        let is_loose = |column: &usize| settings.compares_keys_exactly && table.columns[*column].is_loosely_compared;
        self.exact_key = self.key.iter().copied().chain(self.links()).filter(is_loose).collect();
        if let Some(name) = &settings.version_column {
            let version = self.column(dialect, "--version-column", name, NewType::Number)?;
            if self.by_name == ByName::No && self.named.iter().all(|(column, _)| *column != version) {
                return Err(DatabaseError::Setup(format!(
                    "nothing fills the version column {name}; add it to --columns"
                )));
            }
            self.version = Some(version);
        }
        Ok(())
    }

    fn resolve_links(&mut self, settings: &JdbcOptions, dialect: &dyn Dialect) -> Result<(), DatabaseError> {
        for child in &settings.children {
            let linked = child.links().map(|(_, name)| self.column(dialect, "--child", name, NewType::Key));
            let linked = linked.collect::<Result<Vec<_>, _>>()?;
            // A part of the key would find the children of other rows too, and a tombstone has nothing but the key.
            let is_key = linked.iter().all(|it| self.key.contains(it)) && self.key.iter().all(|it| linked.contains(it));
            if settings.upserts && !is_key {
                return Err(DatabaseError::Setup(format!(
                    "an upsert finds a row's children by its key, so --child must link {} to {} and to nothing else",
                    child.options.table.table.text,
                    self.table.list(dialect, &self.key)
                )));
            }
            self.linked.push(linked);
        }
        Ok(())
    }

    /// In a child's table, the columns that link it to its parent, in the order of the option.
    pub fn links(&self) -> impl Iterator<Item = usize> {
        self.named.iter().filter(|(_, source)| matches!(source, Source::Parent(_))).map(|(column, _)| *column)
    }

    /// The column that an option names.
    fn column(
        &self,
        dialect: &dyn Dialect,
        option: &str,
        name: &str,
        new_type: NewType,
    ) -> Result<usize, DatabaseError> {
        let table = &self.table;
        match table.find(name) {
            Some(index) if table.columns[index].is_generated => Err(DatabaseError::Setup(format!(
                "the database generates {name} in {table}, so {option} cannot use it"
            ))),
            Some(index) => Ok(index),
            None => {
                let near = did_you_mean(name, table.columns.iter().map(|column| column.name.as_str()));
                Err(DatabaseError::Setup(format!(
                    "{table} has no column {name}{}. Fix {option}, or run: ALTER TABLE {} ADD COLUMN {} {};",
                    near.map_or(String::new(), |near| format!(" (did you mean {near}?)")),
                    table.sql_name,
                    dialect.quote(name),
                    dialect.type_name(new_type),
                )))
            }
        }
    }
}
