//! The `postgres-cdc` app: the rows of some tables, and then each change of them, from PostgreSQL's log.
//!
//! `setup` checks the server and makes the publication and the slot. `reader` takes turns between the `snapshot` and the
//! `log`, by the rule that `position` explains. `pgoutput` decodes the log, and `records` writes what both have read.
//! `layout` finds what an `ALTER TABLE` has changed, which is not in the log.

mod capture;
mod data_flow;
mod layout;
mod log;
mod metrics;
mod options;
mod pgoutput;
mod position;
mod reader;
mod records;
mod setup;
mod snapshot;
mod tables;

use std::sync::Arc;

use async_trait::async_trait;
use leat_core::app::{App, AppSpec, Image, OpenContext, PositionedSource, Role, SourceError, SourceReader, Start};

use self::layout::Layouts;
use self::options::CdcOptions;
use self::position::Position;
use self::reader::Reader;

pub static APPS: &[&AppSpec] = &[&SPEC, &data_flow::SPEC];

pub static SPEC: AppSpec = AppSpec {
    options: options::ALL,
    has_position: true,
    leaves_behind: Some(
        "its replication slot, which fills the database's disk while nothing reads it. Find it in pg_replication_slots, and \
         run SELECT pg_drop_replication_slot('NAME')",
    ),
    image: Image::Own("leat-postgres-cdc"),
    ..AppSpec::new(
        "postgres-cdc",
        Role::Source,
        "Reads the rows of PostgreSQL tables, and then each change.",
        |options| Ok(App::positioned(PostgresCdc(CdcOptions::read(options)?.into()))),
    )
};

struct PostgresCdc(Arc<CdcOptions>);

#[async_trait]
impl PositionedSource for PostgresCdc {
    async fn check(&self) -> Result<(), SourceError> {
        setup::check(&self.0).await.map_err(|error| error.at_start(&self.0.address))
    }

    async fn read_from(&self, start: Start, context: &OpenContext) -> Result<Box<dyn SourceReader>, SourceError> {
        let position = start.position::<Position>(Position::KEY)?;
        let reader =
            Reader::open(self.0.clone(), (position, Layouts::stored(&start)?), start.is_at_latest, &context.label)
                .await;
        Ok(Box::new(reader.map_err(|error| error.at_work(&self.0.address))?))
    }
}
