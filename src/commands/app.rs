use leat_runtime::options::help;

use super::registered;
use crate::apps::CATALOG;
use crate::client::Client;
use crate::error::Error;
use crate::output;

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
        client: Client,
    },
    /// Show an app's options or, for an outside app on a server that is named, its versions
    Info {
        name: String,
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
        let find = |name: &str| CATALOG.find(name).map_err(Error::Usage);
        match self {
            Self::List { markdown: true, .. } => output::write(help::markdown(CATALOG.apps).as_bytes())?,
            Self::List { outside: true, client, .. } => registered::table(&registered::list(&client, None)?)?,
            Self::List { client, .. } => {
                let rows = CATALOG.apps.iter().map(|app| [app.name.into(), app.role.to_string(), app.summary.into()]);
                output::table(["APP", "ROLE", "WHAT IT DOES"], rows)?;
                if client.server.is_some() {
                    output::line("")?;
                    registered::table(&registered::list(&client, None)?)?;
                }
            }
            Self::Info { name, client } => match find(&name) {
                Ok(app) => output::write(help::text(app).as_bytes())?,
                Err(unknown) if client.server.is_none() => return Err(unknown),
                Err(unknown) => {
                    let versions = Some(registered::list(&client, Some(&name))?).filter(|all| !all.is_empty());
                    registered::table(&versions.ok_or(unknown)?)?;
                }
            },
            Self::Outside(command) => command.run()?,
            Self::Run { name, options } => return Err(Error::Exit(leat_kafka::run(find(&name)?, options))),
        }
        Ok(())
    }
}
