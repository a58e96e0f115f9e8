use leat_kafka::{NeededTopic, Needs};
use leat_topology::FusedStep;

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
        loaded.report_schemas(|report, place, error| report.warn(place, error));
        require_no_errors(&loaded.report)?;
        let or_dash = |text: &str| if text.is_empty() { "-" } else { text }.to_owned();
        let rows = loaded.plan.apps.iter().flat_map(|app| {
            let (count, inside) = (app.count.to_string(), format!("(inside {})", app.name()));
            let step = |FusedStep { name, app, .. }| [name, app, count.clone(), inside.clone(), "-".into(), "-".into()];
            let own = [
                app.name(),
                app.spec.name.to_owned(),
                count.clone(),
                or_dash(&app.inputs().collect::<Vec<_>>().join(",")),
                or_dash(app.group().unwrap_or_default()),
                or_dash(app.output().unwrap_or_default()),
            ];
            Vec::from_iter(app.steps().into_iter().map(step).chain([own]))
        });
        output::table(["NAME", "APP", "COUNT", "READS", "AS GROUP", "WRITES"], rows)?;

        let mut needs = Needs::default();
        loaded.apps.iter().filter_map(|app| app.instance.as_ref()).for_each(|instance| needs.add(instance));
        let topics = needs.topics.into_iter().map(|NeededTopic { name, partitions, settings }| {
            let partitions = partitions.map(|count| count.map_or("any".to_owned(), |count| count.to_string()));
            let settings: Vec<_> = settings.iter().map(|(name, value)| format!("{name}={value}")).collect();
            [name, partitions.unwrap_or_else(|like| format!("as {like}")), or_dash(&settings.join(" "))]
        });
        output::line("")?;
        output::table(["TOPIC", "PARTITIONS", "SETTINGS"], topics)?;
        let acls = needs.acls.into_iter().map(|((kind, pattern, name), operations)| {
            [kind.to_owned(), name, pattern.to_owned(), Vec::from_iter(operations).join(",")]
        });
        output::line("")?;
        Ok(output::table(["ACL ON", "NAME", "PATTERN", "OPERATIONS"], acls)?)
    }
}
