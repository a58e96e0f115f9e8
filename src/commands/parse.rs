use leat_topology::Report;

use crate::definition::Definition;
use crate::error::{Error, heed};
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    definition: Definition,
}

impl Arguments {
    pub fn run(self) -> Result<(), Error> {
        let mut report = Report::default();
        let topology = self.definition.read(Default::default(), &mut report)?;
        heed(&report)?;
        Ok(output::line(serde_json::to_string_pretty(&topology).map_err(|error| error.to_string())?)?)
    }
}
