//! How much is measured.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;

use crate::programs::Stack;

#[derive(clap::Args)]
pub struct Settings {
    /// Runs only Leat's own programs and the floors
    #[arg(long)]
    pub no_peers: bool,
    /// Leaves the other peers out
    #[arg(long, value_delimiter = ',', conflicts_with = "no_peers")]
    pub peer: Vec<Stack>,
    /// Also runs the binaries in this folder, to compare a change with what was before it
    #[arg(long, value_name = "FOLDER")]
    pub against: Vec<PathBuf>,
    /// Measured rounds of each program, after its warm-up
    #[arg(long, default_value_t = 3, value_parser = at_least(1))]
    pub rounds: usize,
    /// About how long a round lasts. Those of `latency` and `idle` last three times as long
    #[arg(long, default_value_t = 2, value_parser = at_least(1))]
    pub seconds: usize,
    /// The most records in a round. `scaling` reads a fifth of this, and twice this
    #[arg(long, default_value_t = 1_000_000, value_parser = at_least(100))]
    pub records: usize,
    /// The most seconds of load that a JVM gets to warm up
    #[arg(long, default_value_t = 180)]
    pub warm_up: usize,
    /// Of the JSON records, in bytes
    #[arg(long, value_delimiter = ',', default_value = "200,10000", value_parser = at_least(200))]
    pub sizes: Vec<usize>,
    /// For `ingest`. `pipeline` takes the first
    #[arg(long, value_delimiter = ',', default_value = "64,512", value_parser = at_least(1))]
    pub connections: Vec<usize>,
    /// Of the records. `state` has ten and a hundred times as many
    #[arg(long, default_value_t = 100_000, value_parser = at_least(100))]
    pub keys: usize,
    /// Requests a second, for `latency`
    #[arg(long, value_delimiter = ',', default_value = "1000,50", value_parser = at_least(20))]
    pub rate: Vec<usize>,
}

impl Settings {
    pub fn wants(&self, stack: Stack) -> bool {
        !stack.is_peer() || !self.no_peers && (self.peer.is_empty() || self.peer.contains(&stack))
    }
}

fn at_least(least: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..)
}
