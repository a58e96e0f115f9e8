//! The `jdbc` source: it polls PostgreSQL, MySQL, MariaDB or SQLite.
//!
//! It either runs a `query`, and has an `update` mark the rows that are sent, or follows an `incrementing` column. What
//! differs between databases is in `database`.

mod database;
mod incrementing;
mod options;
mod query;
mod schedule;
mod update;

use std::sync::Arc;

use async_trait::async_trait;
use leat_core::app::{App, AppSpec, Image, OpenContext, PositionedSource, Role, SourceError, SourceReader, Start};

use self::incrementing::IncrementingReader;
use self::options::{Mode, PollOptions};
use self::query::QueryReader;

pub static APPS: &[&AppSpec] = &[&SPEC];

pub static SPEC: AppSpec = AppSpec {
    prefixes: &["jdbc.", "jdbc.supplier."],
    options: options::ALL,
    ignored: &[
        "driver-class-name",
        "spring.datasource.driver-class-name",
        "spring.datasource.dbcp2.*",
        "spring.datasource.hikari.*",
        "spring.datasource.tomcat.*",
    ],
    has_position: true,
    image: Image::Own("leat-jdbc-source"),
    ..AppSpec::new(
        "jdbc-source",
        Role::Source,
        "`jdbc` at the start of a stream: polls a database for rows.",
        |options| Ok(App::positioned(JdbcSource(PollOptions::read(options)?.into()))),
    )
};

struct JdbcSource(Arc<PollOptions>);

#[async_trait]
impl PositionedSource for JdbcSource {
    async fn check(&self) -> Result<(), SourceError> {
        let check = async {
            let mut database = database::connect(&self.0.address).await?;
            match &self.0.mode {
                Mode::Query(query) => query.check(&mut *database).await,
                Mode::Incrementing(column) => column.find(&mut *database).await.map(drop),
            }
        };
        check.await.map_err(|error| error.at_start(&self.0.address))
    }

    async fn read_from(&self, start: Start, _: &OpenContext) -> Result<Box<dyn SourceReader>, SourceError> {
        let (options, failed) = (self.0.clone(), |error: leat_sql::Error| error.at_work(&self.0.address));
        let mut database = database::connect(&options.address).await.map_err(failed)?;
        Ok(match &self.0.mode {
            Mode::Query(query) => Box::new(QueryReader::new(options, query.clone(), database, &start)?),
            Mode::Incrementing(column) => {
                let counter = column.find(&mut *database).await.map_err(failed)?;
                Box::new(IncrementingReader::new(options, counter, database, &start)?)
            }
        })
    }
}

/// Starts the id of each record, so that ids differ from those of other sources, and from those before a reset.
fn new_source_id() -> String {
    format!("{:010x}", fastrand::u64(..1 << 40))
}
