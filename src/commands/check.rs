use crate::definition::Definition;
use crate::error::{Error, require_no_errors};
use crate::{output, passed_on};

#[derive(clap::Args)]
#[command(after_help = passed_on::FOR_APPS)]
pub struct Arguments {
    #[command(flatten)]
    definition: Definition,
}

impl Arguments {
    pub fn run(self, options: leat_topology::Arguments) -> Result<(), Error> {
        let mut loaded = self.definition.load(options)?;
        loaded.report_unresolved(|report, place, error| report.warn(place, error));
        require_no_errors(&loaded.report)?;
        let or_dash = |text: &str| if text.is_empty() { "-" } else { text }.to_owned();
        let rows = loaded.plan.apps.iter().map(|app| {
            [
                app.name(),
                app.spec.name.to_owned(),
                app.count.to_string(),
                or_dash(&app.inputs().collect::<Vec<_>>().join(",")),
                or_dash(app.group().unwrap_or_default()),
                or_dash(app.output().unwrap_or_default()),
            ]
        });
        Ok(output::table(["NAME", "APP", "COUNT", "READS", "AS GROUP", "WRITES"], rows)?)
    }
}
