use leat_core::secret::replace_ranges;
use leat_runtime::options::common::FUNCTION;
use leat_runtime::options::secrets::{option_of, secret_parts};
use leat_topology::{Catalog, Report, Topology};

use crate::definition::Definition;
use crate::error::{Error, require_no_errors};
use crate::output;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    definition: Definition,
    /// Print passwords and tokens as they are written. Otherwise each becomes a ${VARIABLE}
    #[arg(long)]
    show_secrets: bool,
}

impl Arguments {
    pub fn run(self) -> Result<(), Error> {
        let mut report = Report::default();
        let mut topology = self.definition.read(Default::default(), &mut report)?;
        if !self.show_secrets {
            replace_secrets(self.definition.programs.catalog()?, &mut topology, &mut report);
        }
        require_no_errors(&report)?;
        Ok(output::line(serde_json::to_string_pretty(&topology).map_err(|error| error.to_string())?)?)
    }
}

/// What is printed may be saved and run. A mask would then be taken for the password, while a variable that is not set
/// stops the app.
fn replace_secrets(catalog: &Catalog, topology: &mut Topology, report: &mut Report) {
    let mut count = 0;
    let mut replace = |place: &str, option: &str, value: &mut String| {
        let variables = secret_parts(catalog, option, value).into_iter().map(|secret| {
            count += 1;
            let part = if secret.len() == value.len() { "the value of" } else { "the secret in" };
            report.warn(place, format!("set SECRET_{count} to {part} --{option}, or give --show-secrets"));
            (secret, format!("${{SECRET_{count}}}"))
        });
        *value = replace_ranges(value, variables).into_owned();
    };
    for stream in &mut topology.streams {
        let start = stream.name.as_ref().map(|name| format!("{name}.")).unwrap_or_default();
        for (option, value) in &mut stream.from_options {
            replace(stream.from.as_deref().unwrap_or_default(), option, value);
        }
        for app in &mut stream.apps {
            for (option, value) in &mut app.options {
                replace(&format!("{start}{}", app.label), option, value);
            }
        }
        for (property, value) in &mut stream.properties {
            replace(property, option_of(property), value);
        }
    }
    for (name, steps) in &mut topology.functions {
        replace("", &format!("{FUNCTION}{name}"), steps);
    }
}
