//! The tables to capture, as the database's catalog has them.

use leat_sql::Error;
use leat_sql::postgres::{Connection, literal, quoted};

use crate::options::{CdcOptions, Selection};

pub struct Table {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    pub is_partitioned: bool,
    /// The columns of its primary key, or of the index that is its replica identity, in the order of that index.
    pub key: Vec<String>,
}

impl Table {
    pub fn sql_name(&self) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(&self.name))
    }

    /// Without the tables that inherit from it, whose changes are their own.
    pub fn only(&self) -> String {
        format!("{}{}", if self.is_partitioned { "" } else { "ONLY " }, self.sql_name())
    }
}

impl std::fmt::Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.schema, self.name)
    }
}

/// In the order in which they are named.
pub async fn find(connection: &mut Connection, options: &CdcOptions) -> Result<Vec<Table>, Error> {
    let mut tables: Vec<Table> = Vec::new();
    for oid in oids(connection, &options.tables).await? {
        let table = describe(connection, &oid, options).await?;
        let is_twin = |known: &&Table| known.oid != table.oid && known.name.eq_ignore_ascii_case(&table.name);
        if let Some(twin) = tables.iter().find(is_twin).filter(|_| !options.allows_same_names) {
            return Err(Error::Setup(format!(
                "{twin} and {table} have one name, so a sink that goes by headers.cdc_table would mix their rows. Have sinks \
                 use headers.cdc_schema too, and give --allow-same-names=true"
            )));
        }
        tables.extend(tables.iter().all(|known| known.oid != table.oid).then_some(table));
    }
    Ok(tables)
}

async fn oids(connection: &mut Connection, selection: &Selection) -> Result<Vec<String>, Error> {
    match selection {
        Selection::Named(names) => {
            let mut oids = Vec::new();
            for name in names {
                // A name that finds no table in lower case is tried as it was typed.
                let as_typed: Vec<_> = name.split('.').map(|part| quoted(part.trim_matches('"'))).collect();
                let mut oid = String::new();
                for spelling in [name, &as_typed.join(".")] {
                    match connection.value(&format!("SELECT to_regclass({})::oid", literal(spelling))).await {
                        Ok(found) if oid.is_empty() => oid = found,
                        Err(Error::Setup(cause)) if cause.contains("42501") => return Err(Error::Setup(cause)),
                        Ok(_) | Err(Error::Setup(_)) => {}
                        Err(outage) => return Err(outage),
                    }
                }
                if oid.is_empty() {
                    let advice = "Fix its name in --tables, as TABLE or SCHEMA.TABLE";
                    return Err(Error::Setup(format!(
                        "there is no table {name}, or this user may not see it. {advice}"
                    )));
                }
                oids.push(oid);
            }
            Ok(oids)
        }
        Selection::Matching { included, excluded } => {
            let matches = |patterns: &[String]| {
                format!("nspname || '.' || relname ~* {}", literal(&format!("^(?:{})$", patterns.join("|"))))
            };
            let sql = format!(
                "SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                 WHERE relkind IN ('r', 'p') AND relpersistence = 'p' AND NOT relispartition AND c.oid >= 16384
                   AND ({} OR {}) AND NOT {} ORDER BY c.oid",
                included.is_empty(),
                matches(included),
                matches(excluded),
            );
            let oids = Some(connection.query(&sql).await?.concat()).filter(|oids| !oids.is_empty());
            oids.ok_or_else(|| {
                Error::Setup("no table matches table.include.list; each pattern is for SCHEMA.TABLE".into())
            })
        }
    }
}

/// A table that is published without a replica identity can no longer be updated, so that is refused first.
pub async fn describe(connection: &mut Connection, oid: &str, options: &CdcOptions) -> Result<Table, Error> {
    let sql = format!(
        "SELECT nspname, relname, relkind, relpersistence,
           EXISTS (SELECT FROM pg_class p WHERE relreplident = 'n' AND relkind = 'r'
                   AND (p.oid = c.oid OR p.oid IN (SELECT relid FROM pg_partition_tree(c.oid)))),
           has_any_column_privilege(c.oid, 'SELECT'), row_security_active(c.oid), quote_ident(current_user),
           (SELECT json_agg(attname ORDER BY part)
            FROM pg_index CROSS JOIN generate_series(0, indnkeyatts - 1) AS part
              JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[part]
            WHERE indrelid = c.oid AND indimmediate AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END
            HAVING bool_and(attgenerated = '')),
           (SELECT string_agg(attname, ', ') FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '' AND NOT attisdropped)
         FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = {oid}"
    );
    let row = connection.query(&sql).await?.pop().and_then(|row| <[String; 10]>::try_from(row).ok());
    let [schema, name, kind, persistence, lacks_identity, may_select, has_row_security, user, key, generated] =
        row.ok_or_else(|| Error::Outage("a table has just been dropped".into()))?;
    let (oid, key) = (oid.parse().unwrap_or_default(), serde_json::from_str(&key).unwrap_or_default());
    let table = Table { oid, schema, name, is_partitioned: kind == "p", key };
    let sql_name = table.sql_name();
    Err(Error::Setup(if !["r", "p"].contains(&&*kind) || persistence != "p" {
        format!("{table} is a view or an unlogged table, which is not in the log. Poll it with the `jdbc` source")
    } else if table.key.is_empty() {
        format!(
            "{table} has no primary key, or one that is deferrable or generated. Add one with ALTER TABLE {sql_name} ADD PRIMARY KEY"
        )
    } else if lacks_identity == "t" {
        format!(
            "the log has no keys for {table}. Run ALTER TABLE {sql_name} REPLICA IDENTITY DEFAULT, for its partitions too"
        )
    } else if !generated.is_empty() && !options.skips_generated_columns {
        format!(
            "the log has no values for the generated columns of {table}: {generated}. To go on without them, give \
             --skip-generated-columns=true; a mirror can generate them too"
        )
    } else if options.takes_snapshot && may_select != "t" {
        format!("this user may not read {table}. Run GRANT SELECT ON {sql_name} TO {user}")
    } else if options.takes_snapshot && has_row_security == "t" {
        format!("row security would hide rows of {table} from the snapshot. Run ALTER ROLE {user} BYPASSRLS")
    } else {
        return Ok(table);
    }))
}
