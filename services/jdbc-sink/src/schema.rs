//! Creates the table and adds columns. Nothing here drops or changes one.

use indexmap::IndexMap;
use leat_core::json::{self, loose};
use leat_core::{Message, Type};

use crate::columns::Source;
use crate::database::{Database, DatabaseError, Dialect};
use crate::mapping::{ByName, FieldSource, Mapping, PAYLOAD};
use crate::new_type::NewType;
use crate::options::JdbcOptions;
use crate::table::{ColumnKind, Name, Table, TableName};

/// Names that PostgreSQL or InnoDB keeps for itself.
const RESERVED: [&str; 10] =
    ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid", "db_row_id", "db_trx_id", "db_roll_ptr", "fts_doc_id"];

/// Columns to make, each under its [`loose`] name.
#[derive(Default)]
pub struct NewColumns {
    columns: IndexMap<String, (String, NewType)>,
    /// The key of a table that is to be created, as its records have it.
    key: Vec<String>,
    /// The columns that link a child which is to be created, each with its type in SQL.
    links: Vec<(String, String)>,
}

/// Describes the table, after making whatever the options call for and allow.
pub async fn prepare(
    settings: &JdbcOptions,
    database: &mut Database,
    name: &TableName,
) -> Result<Table, DatabaseError> {
    let mut table = Table::describe(database, name).await?;
    if !table.exists() && !settings.initializes {
        let missing = format!(
            "the table {table} does not exist, or this user may not see it. Create it, fix its name, or add --initialize"
        );
        // A record that names a table which is missing is rejected, and those of other tables go on.
        return if settings.table_expression.is_some() { Ok(table) } else { Err(DatabaseError::Setup(missing)) };
    }
    if !table.exists() && settings.upserts && settings.key_columns.is_empty() && !settings.reads_keys {
        // Rows from a database bring their key in a header, so only the first record can tell.
        if !settings.evolves {
            return Err(DatabaseError::Setup(format!(
                "to create {table} for upserts, name its key in --key-columns. To mirror a table of `postgres-cdc`, with its \
                 columns and its key, give --evolve=true"
            )));
        }
        tracing::info!("{table} will get the key of its first row; records that are no rows need --key-columns");
    }
    // A table that is filled by name, or has a schema's types, waits for the first records to say what its columns are.
    while if table.exists() { settings.evolves } else { !waits_for_records(settings, &table) } {
        let mut wanted = NewColumns::default();
        wanted.add_named(settings, database.dialect, &table, None);
        if wanted.is_empty() {
            break;
        }
        table = wanted.make(settings, database, name, &table).await?;
    }
    Ok(table)
}

fn waits_for_records(settings: &JdbcOptions, table: &Table) -> bool {
    ByName::of(settings, table) != ByName::No || settings.reads_rows || settings.reads_keys && settings.upserts
}

impl NewColumns {
    /// The columns that these messages' fields need. One that cannot have all of its own gets none.
    pub fn for_fields<'m>(
        settings: &JdbcOptions,
        dialect: &dyn Dialect,
        mapping: &Mapping,
        messages: impl Iterator<Item = &'m Message>,
    ) -> Self {
        let (mut wanted, table) = (Self::default(), &mapping.table);
        if if table.exists() { !settings.evolves || mapping.by_name == ByName::No } else { !settings.initializes } {
            return wanted;
        }
        for message in messages.filter(|message| settings.deletes(message) == Ok(false)) {
            let (mut named, mut needed) = (Self::default(), Self::of_message(mapping, message));
            named.add_named(settings, dialect, table, message.types.payload.as_deref());
            // A table that was made without its key, its version or what its children link to could take no record.
            let has = |name: &str| [&needed, &named].iter().any(|new| new.columns.contains_key(&loose(name)));
            let linked = settings.children.iter().flat_map(|child| child.links()).map(|(_, name)| name);
            let mut required =
                settings.version_column.as_deref().into_iter().chain(linked.filter(|_| !settings.upserts));
            let key = if table.exists() { Vec::new() } else { key_of(settings, message) };
            let is_id = |name: &str| settings.id_column.as_deref() == Some(name);
            if !table.exists() && (!required.all(|name| has(name) || is_id(name)) || settings.upserts && key.is_empty())
            {
                continue;
            }
            needed.columns.retain(|name, _| !named.columns.contains_key(name));
            let is_new = |name: &&String| !wanted.columns.contains_key(*name);
            let added = needed.columns.keys().chain(named.columns.keys()).filter(is_new).count();
            let has_room = table.columns.len() + wanted.columns.len() + added <= settings.max_columns;
            let has_columns = !needed.is_empty() || mapping.by_name == ByName::No;
            if has_room && has_columns && needed.columns.values().all(|(name, _)| can_name(name)) {
                wanted.extend(needed.columns.into_values().chain(named.columns.into_values()));
                wanted.key = if wanted.key.is_empty() { key } else { wanted.key };
            }
        }
        wanted
    }

    /// With a schema, a field has its type even if it is null, and a new table gets those that this record lacks too.
    fn of_message(mapping: &Mapping, message: &Message) -> Self {
        let (mut needed, mut fields) = (Self::default(), Vec::new());
        let (payload, its_type) =
            (message.record.value.as_deref().unwrap_or_default(), message.types.payload.as_deref());
        let is_unknown = |name: &str| mapping.by_name != ByName::No && *mapping.place(name) == FieldSource::Unknown;
        match json::read_object(payload, &mut fields) {
            Ok(()) => {
                for (at, (name, json)) in fields.iter().enumerate().filter(|(_, (name, _))| is_unknown(name)) {
                    let of_schema = its_type.and_then(|it| it.field_at(at, name)).map(|it| NewType::of(it));
                    needed.extend(of_schema.or(NewType::guess(json)).map(|new_type| (name.to_string(), new_type)));
                }
                let declared = its_type.filter(|_| !mapping.table.exists()).into_iter().flat_map(Type::fields);
                needed.extend(
                    declared.filter(|(name, _)| is_unknown(name)).map(|(name, it)| (name.clone(), NewType::of(it))),
                );
            }
            Err(_) if mapping.by_name == ByName::OrPayload && mapping.table.find(PAYLOAD).is_none() => {
                let new_type = if str::from_utf8(payload).is_ok() { NewType::Text } else { NewType::Binary };
                needed.extend([(PAYLOAD.into(), new_type)]);
            }
            _ => {}
        }
        needed
    }

    /// Gives the links of a child that is to be created the types of its parent's columns, so that they can be joined.
    pub fn link_to(&mut self, parent: &Table, settings: &JdbcOptions, dialect: &dyn Dialect) {
        for (name, source) in settings.columns.iter().flat_map(|columns| &columns.named) {
            let Source::Parent(linked) = source else { continue };
            let Some(linked) = parent.find(linked).map(|index| &parent.columns[index]) else {
                return self.columns.clear();
            };
            let is_text = matches!(linked.kind, ColumnKind::Text { .. }) && linked.declared_type != "uuid";
            let its_type = if is_text { dialect.type_name(NewType::Key) } else { linked.declared_type.clone() };
            self.links.push((name.resolved(dialect), its_type));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    /// Other instances may be making the same columns, so a statement has only failed if the table stays as it was.
    pub async fn make(
        self,
        settings: &JdbcOptions,
        database: &mut Database,
        name: &TableName,
        table: &Table,
    ) -> Result<Table, DatabaseError> {
        let dialect = database.dialect;
        let statements =
            if table.exists() { self.alter(dialect, table) } else { self.create(settings, dialect, table) };
        let script = statements.join("; ");
        let outcome = database.run_alone(statements).await;
        if let Err(failure @ DatabaseError::Outage(_)) = outcome {
            return Err(failure);
        }
        let changed = Table::describe(database, name).await?;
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

    /// The columns that the options name. They are text like Data Flow's, unless a schema has the field that fills one.
    fn add_named(&mut self, settings: &JdbcOptions, dialect: &dyn Dialect, table: &Table, payload_type: Option<&Type>) {
        let named = settings.columns.iter().flat_map(|columns| &columns.named);
        // In a table that is there, a link that is missing is a slip, and to add it would leave its rows with no parent.
        let named = named.filter(|(_, source)| !table.exists() || !matches!(source, Source::Parent(_)));
        let id = settings
            .id_column
            .iter()
            .filter(|_| settings.upserts)
            .map(|name| (Name::unquoted(name).resolved(dialect), None));
        let named = named.map(|(name, source)| (name.resolved(dialect), source.type_in(payload_type))).chain(id);
        let payload =
            (settings.columns.is_none() && ByName::of(settings, table) == ByName::No).then(|| (PAYLOAD.into(), None));
        for (name, its_type) in named.chain(payload).filter(|(name, _)| table.find(name).is_none()) {
            let otherwise = if is_version(settings, &name) { NewType::Number } else { NewType::Text };
            self.extend([(name, its_type.map_or(otherwise, NewType::of))]);
        }
    }

    fn extend(&mut self, columns: impl IntoIterator<Item = (String, NewType)>) {
        for (name, new_type) in columns {
            let (_, chosen) = self.columns.entry(loose(&name)).or_insert((name, new_type));
            *chosen = chosen.widened(new_type);
        }
    }

    fn create(mut self, settings: &JdbcOptions, dialect: &dyn Dialect, table: &Table) -> Vec<String> {
        let mut key = Vec::new();
        let of_records = self.key.iter().filter(|_| settings.key_columns.is_empty());
        for name in settings.key_columns.iter().chain(settings.unique_id_column()).chain(of_records) {
            let new_column = (Name::unquoted(name).resolved(dialect), NewType::Key);
            let (name, new_type) = self.columns.entry(loose(name)).or_insert(new_column);
            *new_type = if settings.unique_id_column().is_some() { NewType::Key } else { new_type.as_key() };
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
        self.columns.retain(|name, _| self.links.iter().all(|(link, _)| loose(link) != *name));
        let links = self.links.iter().map(|(name, its_type)| format!("{} {its_type} NOT NULL", dialect.quote(name)));
        let mut parts: Vec<_> = links.chain(self.columns.values().map(define)).collect();
        if !key.is_empty() {
            parts.push(format!("{} ({})", if settings.upserts { "PRIMARY KEY" } else { "UNIQUE" }, key.join(", ")));
        }
        let mut statements =
            vec![format!("CREATE TABLE {} ({}){}", table.sql_name, parts.join(", "), dialect.table_options())];
        if !self.links.is_empty() {
            let links: Vec<_> = self.links.iter().map(|(name, _)| dialect.quote(name)).collect();
            let index = dialect.quote(&format!("{:.56}_parent", table.name));
            statements.push(format!("CREATE INDEX {index} ON {} ({})", dialect.indexed_name(table), links.join(", ")));
        }
        statements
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
        self.columns.into_values().map(add).collect()
    }
}

/// The columns that identify a row in an upsert: those that were named, or else the fields of a decoded key.
fn key_of(settings: &JdbcOptions, message: &Message) -> Vec<String> {
    if !settings.upserts || !settings.key_columns.is_empty() {
        return settings.key_columns.clone();
    }
    let mut fields = Vec::new();
    let key = message.record.key.as_deref().filter(|_| message.types.key.is_some());
    let _ = json::read_object(key.unwrap_or_default(), &mut fields);
    fields.into_iter().map(|(name, _)| name.into_owned()).collect()
}

fn is_version(settings: &JdbcOptions, name: &str) -> bool {
    settings.version_column.as_ref().is_some_and(|version| loose(version) == loose(name))
}

/// Whether all the databases take the name as it is.
pub fn can_name(name: &str) -> bool {
    (1..=63).contains(&name.len())
        && name.trim() == name
        && name.chars().all(|character| !character.is_control() && character <= '\u{ffff}')
        && !RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(name))
}
