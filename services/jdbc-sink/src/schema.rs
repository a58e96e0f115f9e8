//! Creates the table and adds columns. Nothing here drops or changes one.

use indexmap::IndexMap;
use leat_core::app::Entry;
use leat_core::json::{self, loose};

use crate::database::{Database, DatabaseError, Dialect, NewType};
use crate::mapping::{ByName, FieldSource, Mapping, PAYLOAD};
use crate::options::JdbcOptions;
use crate::table::{Name, Table};

/// Names that PostgreSQL or InnoDB keeps for itself.
const RESERVED: [&str; 10] =
    ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid", "db_row_id", "db_trx_id", "db_roll_ptr", "fts_doc_id"];

/// Columns to make, each under its [`loose`] name.
#[derive(Default)]
pub struct NewColumns(IndexMap<String, (String, NewType)>);

/// Describes the table, after making whatever the options call for and allow.
pub async fn prepare(settings: &JdbcOptions, database: &mut Database) -> Result<Table, DatabaseError> {
    let mut table = Table::describe(database, &settings.table).await?;
    if !table.exists() && !settings.initializes {
        return Err(DatabaseError::Setup(format!(
            "the table {table} does not exist, or this user may not see it. Create it, fix --table-name, \
             or add --initialize"
        )));
    }
    if !table.exists() && settings.upserts && settings.key_columns.is_empty() {
        return Err(DatabaseError::Setup(format!("to create {table} for upserts, name its key in --key-columns")));
    }
    // A table that is filled by name waits for the first records, which say what its columns are.
    while if table.exists() { settings.evolves } else { ByName::of(settings, &table) == ByName::No } {
        let mut wanted = NewColumns::default();
        wanted.add_named(settings, database.dialect, &table);
        if wanted.is_empty() {
            break;
        }
        table = wanted.make(settings, database, &table).await?;
    }
    Ok(table)
}

impl NewColumns {
    /// The columns that these entries' fields need. An entry that cannot have all of its own gets none.
    pub fn for_fields(settings: &JdbcOptions, dialect: &dyn Dialect, mapping: &Mapping, entries: &[Entry]) -> Self {
        let (mut wanted, mut fields, table) = (Self::default(), Vec::new(), &mapping.table);
        if mapping.by_name == ByName::No || (table.exists() && !settings.evolves) {
            return wanted;
        }
        let mut named = Self::default();
        named.add_named(settings, dialect, table);
        let room = settings.max_columns.saturating_sub(table.columns.len() + named.0.len());
        let payloads = entries.iter().flat_map(Entry::to_write).filter_map(|message| message.record.value.as_deref());
        for payload in payloads {
            let mut needed = Self::default();
            match json::read_object(payload, &mut fields) {
                Ok(()) => {
                    for (name, json) in fields.iter().filter(|(name, _)| *mapping.place(name) == FieldSource::Unknown) {
                        needed.extend(guess(json).map(|new_type| (name.to_string(), new_type)));
                    }
                }
                Err(_) if mapping.by_name == ByName::OrPayload && table.find(PAYLOAD).is_none() => {
                    let new_type = if str::from_utf8(payload).is_ok() { NewType::Text } else { NewType::Binary };
                    needed.extend([(PAYLOAD.into(), new_type)]);
                }
                _ => {}
            }
            // A table that was made without its version column could take no record at all.
            let has_version = |name: &String| [&needed, &named].iter().any(|new| new.0.contains_key(&loose(name)));
            if !table.exists() && !settings.version_column.iter().all(has_version) {
                continue;
            }
            needed.0.retain(|name, _| !named.0.contains_key(name));
            let added = needed.0.keys().filter(|name| !wanted.0.contains_key(*name)).count();
            if wanted.0.len() + added <= room && needed.0.values().all(|(name, _)| can_name_column(name)) {
                wanted.extend(needed.0.into_values());
            }
        }
        if !wanted.is_empty() {
            wanted.extend(named.0.into_values());
        }
        wanted
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Other instances may be making the same columns, so a statement has only failed if the table stays as it was.
    pub async fn make(
        self,
        settings: &JdbcOptions,
        database: &mut Database,
        table: &Table,
    ) -> Result<Table, DatabaseError> {
        let dialect = database.dialect;
        let statements =
            if table.exists() { self.alter(dialect, table) } else { vec![self.create(settings, dialect, table)] };
        let script = statements.join("; ");
        let outcome = database.run_alone(statements).await;
        if let Err(failure @ DatabaseError::Outage(_)) = outcome {
            return Err(failure);
        }
        let changed = Table::describe(database, &settings.table).await?;
        match outcome {
            Err(failure) if changed == *table => {
                Err(failure.with_advice(&format!("Have someone who may run: {script};")))
            }
            Ok(_) if changed == *table => Err(DatabaseError::Setup(format!("{table} is unchanged after: {script}"))),
            Ok(_) => {
                tracing::info!("ran {script}");
                Ok(changed)
            }
            // What the other instance left out is still to make.
            Err(_) => Ok(changed),
        }
    }

    /// The columns that the options name, as text like Data Flow's.
    fn add_named(&mut self, settings: &JdbcOptions, dialect: &dyn Dialect, table: &Table) {
        let named = settings.columns.iter().flat_map(|columns| &columns.named).map(|(name, _)| name.resolved(dialect));
        let payload = (settings.columns.is_none() && ByName::of(settings, table) == ByName::No).then(|| PAYLOAD.into());
        for name in named.chain(payload).filter(|name| table.find(name).is_none()) {
            let new_type = if is_version(settings, &name) { NewType::Number } else { NewType::Text };
            self.extend([(name, new_type)]);
        }
    }

    /// Text takes any value, so it settles a disagreement.
    fn extend(&mut self, columns: impl IntoIterator<Item = (String, NewType)>) {
        for (name, new_type) in columns {
            let (_, chosen) = self.0.entry(loose(&name)).or_insert((name, new_type));
            *chosen = if *chosen == new_type { new_type } else { NewType::Text };
        }
    }

    fn create(mut self, settings: &JdbcOptions, dialect: &dyn Dialect, table: &Table) -> String {
        let mut key = Vec::new();
        for name in settings.key_columns.iter().chain(&settings.id_column) {
            let new_column = (Name::unquoted(name).resolved(dialect), NewType::Key);
            let (name, new_type) = self.0.entry(loose(name)).or_insert(new_column);
            if *new_type != NewType::Number || settings.id_column.is_some() {
                *new_type = NewType::Key;
            }
            key.push(dialect.quote(name));
        }
        let define = |(name, new_type): &(String, NewType)| {
            // Versions that are text would be compared letter by letter.
            let is_instant = *new_type == NewType::Text && is_version(settings, name);
            format!(
                "{} {}",
                dialect.quote(name),
                dialect.type_name(if is_instant { NewType::Instant } else { *new_type })
            )
        };
        let mut parts: Vec<_> = self.0.values().map(define).collect();
        if !key.is_empty() {
            parts.push(format!("{} ({})", if settings.upserts { "PRIMARY KEY" } else { "UNIQUE" }, key.join(", ")));
        }
        format!("CREATE TABLE {} ({}){}", table.sql_name, parts.join(", "), dialect.table_options())
    }

    fn alter(self, dialect: &dyn Dialect, table: &Table) -> Vec<String> {
        let add = |(name, new_type): (String, NewType)| {
            format!(
                "ALTER TABLE {} ADD COLUMN {} {}",
                table.sql_name,
                dialect.quote(&name),
                dialect.type_name(new_type)
            )
        };
        self.0.into_values().map(add).collect()
    }
}

/// The widest type of a value's kind, as the next record may have 100.5 where this one has 100. Null says nothing.
fn guess(json: &str) -> Option<NewType> {
    match json.as_bytes().first()? {
        b'n' => None,
        b't' | b'f' => Some(NewType::Boolean),
        b'"' => Some(NewType::Text),
        b'{' | b'[' => Some(NewType::Json),
        _ => Some(NewType::Number),
    }
}

fn is_version(settings: &JdbcOptions, name: &str) -> bool {
    settings.version_column.as_ref().is_some_and(|version| loose(version) == loose(name))
}

/// Whether all the databases take the name as it is.
fn can_name_column(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name.trim() == name
        && name.chars().all(|character| !character.is_control() && character <= '\u{ffff}')
        && !RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(name))
}
