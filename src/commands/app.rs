use leat_runtime::options::help;

use crate::apps::CATALOG;
use crate::error::Error;
use crate::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the apps
    List {
        /// Print every app's options, as the reference page has them
        #[arg(long)]
        markdown: bool,
    },
    /// Show an app's options
    Info { name: String },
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
            Self::List { markdown: true } => output::write(help::markdown(CATALOG.apps).as_bytes())?,
            Self::List { markdown: false } => {
                let rows = CATALOG.apps.iter().map(|app| [app.name.into(), app.role.to_string(), app.summary.into()]);
                output::table(["APP", "ROLE", "WHAT IT DOES"], rows)?;
            }
            Self::Info { name } => output::write(help::text(find(&name)?).as_bytes())?,
            Self::Run { name, options } => return Err(Error::Exit(leat_kafka::run(find(&name)?, options))),
        }
        Ok(())
    }
}
