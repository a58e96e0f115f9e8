//! The options and the declaration that the apps share.

pub use leat_core::app::clones_of;
use leat_core::app::{NewProcessor, Queries, Query, Row, Stateful, View};
use leat_core::options::{Kind, OptionError, OptionSpec, Options};
pub use leat_state::{STATE_DIR, STATE_MEMORY};

use crate::clock::LATE_TOPIC;

pub const INPUT_AS: OptionSpec = OptionSpec::new(
    "input-as",
    Kind::Choice(&["stream", "table"]),
    "In a table, a record replaces the last one with its key, and a tombstone deletes it.",
)
.default("stream");
pub const STATE_TOKEN: OptionSpec = OptionSpec::new(
    "state-token",
    Kind::Text,
    "The bearer token that `GET /state` requires. Without one, state is served only if `--host` is loopback.",
)
.secret();
pub const ADVERTISED_ADDRESS: OptionSpec = OptionSpec::new(
    "advertised-address",
    Kind::Text,
    "`HOST:PORT`, where other instances reach the admin port. The default is `--host`, or the machine's name.",
);

/// A declaration with only its main input, and no queries.
pub fn declare(options: &Options, processor: NewProcessor, fingerprint: String) -> Result<Stateful, OptionError> {
    let late_topic = options.given(LATE_TOPIC.name).map(|topic| topic.trim().into());
    Ok(Stateful { late_topic, ..leat_state::declare(options, processor, fingerprint)? })
}

pub fn queries(
    options: &Options,
    answer: fn(&dyn View, &Query) -> Vec<Row>,
    is_windowed: bool,
) -> Result<Option<Queries>, OptionError> {
    let token = options.secret::<String>(&STATE_TOKEN)?.map(|token| token.map(|text| text.trim().to_owned()));
    if token.as_ref().is_some_and(|token| token.expose().is_empty()) {
        return Err(STATE_TOKEN.error("it is empty; give a token, or leave it out"));
    }
    let address = options.given(ADVERTISED_ADDRESS.name).map(|address| address.trim().to_owned());
    let port_of = |address: &str| address.rsplit_once(':')?.1.parse::<u16>().ok();
    if address.as_deref().is_some_and(|address| port_of(address).is_none() || address.contains(['/', '@'])) {
        return Err(ADVERTISED_ADDRESS.error("give a host and a port, such as counts-0.counts:8081"));
    }
    Ok(Some(Queries { answer, is_windowed, token, address }))
}

pub fn is_table(options: &Options) -> Result<bool, OptionError> {
    Ok(options.require::<String>(&INPUT_AS)? == "table")
}
