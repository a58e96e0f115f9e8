//! The `jdbc` app: records become rows in PostgreSQL, MySQL, MariaDB or SQLite.
//!
//! A batch takes one path for every database. `tables` has those that it writes, `mapping` says what fills each column
//! of a `table`, `rows` reads the messages, `convert` fits each value to its column, `statements` writes the SQL, and
//! `transaction` commits it together with the `offset_tables` of offsets and dead letters. Rows that have `children` or
//! `record_ids` go through `dependents`. If the database refuses a batch, `bisection` finds the rows at fault. What
//! differs between databases is in `database`.

mod batch;
mod bisection;
mod children;
mod columns;
mod convert;
mod database;
mod datum;
mod dependents;
mod key_change;
mod mapping;
mod metrics;
mod new_type;
mod offset_tables;
mod options;
mod own_tables;
mod pgcopy;
mod record_ids;
mod rows;
mod schema;
mod sink;
mod statements;
mod table;
mod tables;
#[cfg(test)]
mod tests;
mod transaction;

use leat_core::app::{App, AppSpec, Image, Role};

pub static APPS: &[&AppSpec] = &[&SPEC, &pgcopy::SPEC];

pub static SPEC: AppSpec = AppSpec {
    prefixes: &["jdbc.", "jdbc.consumer."],
    options: options::ALL,
    ignored: &[
        "batch-size",
        "idle-timeout",
        "driver-class-name",
        "spring.datasource.driver-class-name",
        "spring.datasource.type",
        "spring.datasource.name",
        "spring.datasource.platform",
        "spring.datasource.initialization-mode",
        "spring.datasource.dbcp2.*",
        "spring.datasource.hikari.*",
        "spring.datasource.tomcat.*",
        "spring.sql.init.mode",
    ],
    refused: &[
        ("spring.datasource.jndi-name", "give the database's address in --url"),
        ("spring.datasource.schema", "run the script yourself, or let --initialize create the table"),
        ("spring.datasource.data", "run the script yourself"),
        ("spring.sql.init.schema-locations", "run the script yourself, or let --initialize create the table"),
        ("spring.sql.init.data-locations", "run the script yourself"),
    ],
    trial_defaults: &[("url", "jdbc:sqlite:leat.db"), ("initialize", "true"), ("evolve", "true")],
    takes_truncations: true,
    image: Image::Own("leat-jdbc-sink"),
    ..AppSpec::new("jdbc", Role::Sink, "Writes records as rows into PostgreSQL, MySQL, MariaDB or SQLite.", |options| {
        Ok(App::Sink(Box::new(sink::JdbcSink::new(options::JdbcOptions::read(options)?))))
    })
};
