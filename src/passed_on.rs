//! Options that a command only passes on, to every app or to the Kafka client. Their names are open-ended, as in
//! `--kafka.linger.ms`, so they are taken out before clap sees the rest.

use std::ffi::OsString;

use leat_core::options::OptionSpec;
use leat_kafka::Connection;
use leat_runtime::options::{self, Placeholders, common};
use leat_topology::{Arguments, Report};

use crate::error::{Error, require_no_errors};

pub const TAKERS: &[&str] =
    &["run", "check", "graph", "test", "tap", "trace", "send", "dlq", "offsets", "helm-values", "server"];
/// It takes only `--function.NAME`.
const STREAM: &str = "stream";
/// These belong to one app, and the first is also an option of `leat test`.
const WIRING: [&str; 7] = ["input", "output", "group", "label", "stream-apps", "fused-steps", "topic-settings"];

pub const FOR_APPS: &str = "An option of every app, such as --partitions, --guarantee, --kafka.PROPERTY, \
    --topic.PROPERTY or --function.NAME, is passed on to all the apps. `leat app info bridge` lists those options.";
pub const FOR_KAFKA: &str = "Kafka is found through --brokers or LEAT_BROKERS. --kafka-config FILE, \
    --kafka.PROPERTY, LEAT_KAFKA_PROPERTY and --config FILE set up TLS and SASL, as they do for an app. So do \
    --schema-registry URL and --topic-prefix.";

/// The options of every app that one of the [`TAKERS`] passes on. The server has a `--host` of its own.
pub fn taken_by(command: &str) -> impl Iterator<Item = &'static OptionSpec> + use<> {
    let own = (command == "server").then_some(common::HOST.name);
    common::ALL.iter().filter(move |option| !WIRING.contains(&option.name) && own != Some(option.name))
}

pub fn split(words: impl Iterator<Item = OsString>) -> Result<(Vec<String>, Arguments), Error> {
    let words = words.map(|word| word.into_string().map_err(|_| Error::Usage("an argument is not UTF-8".to_owned())));
    let words = words.collect::<Result<Vec<_>, _>>()?;
    let Some(command) =
        TAKERS.iter().chain([&STREAM]).find(|command| words.get(1).is_some_and(|word| word == *command))
    else {
        return Ok((words, Arguments::new()));
    };
    let (mut own, mut passed, mut words) = (Vec::new(), Vec::new(), words.into_iter());
    while let Some(word) = words.next() {
        let name = word.strip_prefix("--").and_then(|flag| flag.split('=').next()).unwrap_or_default();
        let is_passed_on = match *command {
            STREAM => name.starts_with(common::FUNCTION),
            _ => name.contains('.') || taken_by(command).any(|option| option.name == name),
        };
        if is_passed_on {
            let missing = || Error::Usage(format!("{word} needs a value"));
            passed.push(if word.contains('=') {
                word
            } else {
                format!("{word}={}", words.next().ok_or_else(missing)?)
            });
        } else {
            own.push(word);
        }
    }
    Ok((own, options::flags(passed).map_err(Error::Usage)?))
}

/// For the commands that reach Kafka themselves.
pub fn connection(flags: &Arguments) -> Result<Connection, Error> {
    let (environment, mut report) = (options::environment(), Report::default());
    // The bridge has no options of its own, and so takes exactly those of every app.
    let arguments = options::gather(&leat_steps::BRIDGE, flags, &environment, "", &mut report);
    let (options, placeholders) = Placeholders::resolve(&arguments, &environment);
    let connection = Connection::new(&options);
    let errors =
        connection.as_ref().err().into_iter().flatten().filter_map(|error| placeholders.conceal(error.clone()));
    errors.chain(placeholders.unresolved.clone()).for_each(|error| report.error("", error));
    require_no_errors(&report)?;
    connection.map_err(|_| Error::Usage("Kafka's settings are wrong".to_owned()))
}
