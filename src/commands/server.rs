use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use leat_runtime::options::{self, common};
use leat_runtime::{lifecycle, logging};
use leat_server::{Access, ServerSettings, TOKEN_VARIABLE};
use leat_topology::Report;

use crate::error::Error;
use crate::passed_on;
use crate::programs::Programs;

#[derive(clap::Args)]
#[command(after_help = format!(
    "{}\n\nAny other option of every app, such as --partitions, is the default for all apps that it deploys. \
     They also get its environment and its working folder.",
    passed_on::FOR_KAFKA
))]
pub struct Arguments {
    /// The port of the REST API and the dashboard
    #[arg(long, default_value_t = 9393)]
    port: u16,
    /// The address to listen on. Any but loopback needs a token in LEAT_SERVER_TOKEN
    #[arg(long, default_value = "127.0.0.1")]
    host: IpAddr,
    /// The names that it is reached by, beside localhost and plain addresses
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    allowed_hosts: Vec<String>,
    /// Holds its database, and the logs and state of the apps
    #[arg(long, default_value = "leat-server", value_name = "DIR")]
    data_dir: PathBuf,
    /// How long a new instance may take to become ready, before its release has failed
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration, value_name = "DURATION")]
    ready_timeout: Duration,
    #[command(flatten)]
    programs: Programs,
}

impl Arguments {
    pub fn run(self, given: leat_topology::Arguments) -> Result<(), Error> {
        let Self { port, host, allowed_hosts, data_dir, ready_timeout, programs } = self;
        let access = Access::new(host, std::env::var(TOKEN_VARIABLE).ok(), allowed_hosts).map_err(Error::Usage)?;
        passed_on::connection(&given)?;
        // Under their declared names, and with the file read, since that is where each app's own may go.
        let mut defaults =
            options::gather(&leat_steps::BRIDGE, &given, &options::environment(), "", &mut Report::default());
        defaults.retain(|name, _| name != common::CONFIG.name && name != common::KAFKA_CONFIG.name);
        let program = std::env::current_exe().map_err(|error| format!("cannot find the leat program: {error}"))?;
        let (address, catalog) = (SocketAddr::new(host, port), programs.catalog()?);

        let is_json = defaults.get(common::LOG_FORMAT.name).is_some_and(|format| format.eq_ignore_ascii_case("json"));
        logging::init(&logging::LogSettings { is_json, level: "info".to_owned() }, "server");
        let settings = ServerSettings { address, access, data_dir, catalog, program, defaults, ready_timeout };
        Err(Error::Exit(lifecycle::block_on(leat_server::serve(settings))))
    }
}
