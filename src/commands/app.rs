use leat_runtime::options::help;

use super::registered;
use crate::apps::BUILT_IN;
use crate::client::Client;
use crate::error::Error;
use crate::output;
use crate::programs::Programs;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the apps: Leat's own and, if a server is named, those that are registered there
    List {
        /// Print every app's options, as the reference page has them
        #[arg(long)]
        markdown: bool,
        /// List only the outside apps
        #[arg(long, conflicts_with = "markdown")]
        outside: bool,
        #[command(flatten)]
        programs: Programs,
        #[command(flatten)]
        client: Client,
    },
    /// Show an app's options or, for an outside app on a server that is named, its versions
    Info {
        name: String,
        #[command(flatten)]
        programs: Programs,
        #[command(flatten)]
        client: Client,
    },
    #[command(flatten)]
    Outside(registered::Command),
    /// Run one app on Kafka, as its own binary would
    #[command(disable_help_flag = true, arg_required_else_help = true)]
    Run {
        name: String,
        /// Such as --brokers=localhost:9092 --input=orders --group=audit
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        options: Vec<String>,
    },
}

impl Command {
    pub fn run(self) -> Result<(), Error> {
        match self {
            Self::List { markdown: true, programs, .. } => {
                output::write(help::markdown(programs.catalog()?.apps).as_bytes())?
            }
            Self::List { outside: true, client, .. } => registered::table(&registered::list(&client, None)?)?,
            Self::List { client, programs, .. } => {
                let rows = programs
                    .catalog()?
                    .apps
                    .iter()
                    .map(|app| [app.name.into(), app.role.to_string(), app.summary.into()]);
                output::table(["APP", "ROLE", "WHAT IT DOES"], rows)?;
                if client.server.is_some() {
                    output::line("")?;
                    registered::table(&registered::list(&client, None)?)?;
                }
            }
            Self::Info { name, client, programs } => match programs.catalog()?.find(&name).map_err(Error::Usage) {
                Ok(app) => output::write(help::text(app).as_bytes())?,
                Err(unknown) if client.server.is_none() => return Err(unknown),
                Err(unknown) => {
                    let versions = Some(registered::list(&client, Some(&name))?).filter(|all| !all.is_empty());
                    registered::table(&versions.ok_or(unknown)?)?;
                }
            },
            Self::Outside(command) => command.run()?,
            Self::Run { name, options } => {
                return Err(Error::Exit(leat_kafka::run(BUILT_IN.find(&name).map_err(Error::Usage)?, options)));
            }
        }
        Ok(())
    }
}
