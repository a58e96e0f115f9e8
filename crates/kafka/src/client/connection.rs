//! Where Kafka is, and the settings of each kind of client.

use std::ops::Deref;
use std::time::Duration;

use leat_core::options::{OptionError, Options};
use leat_runtime::options::common::{BROKERS, KAFKA};
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};

use crate::failure::Failure;

/// It has no `Debug`, as it holds secrets.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Connection {
    brokers: String,
    properties: Vec<(String, String)>,
}

/// Settings of a client. A user's `--kafka.*` wins over the first kind, and not over the second.
pub(crate) struct Properties<'a> {
    pub defaults: &'a [(&'a str, &'a str)],
    pub fixed: &'a [(&'a str, &'a str)],
}

const DEFAULTS: &[(&str, &str)] = &[
    ("client.id", "leat"),
    ("retry.backoff.ms", "10"),
    // Half of this passes between a new client's first connection and its second.
    ("reconnect.backoff.ms", "20"),
    ("reconnect.backoff.max.ms", "1000"),
    ("socket.connection.setup.timeout.ms", "5000"),
    ("socket.keepalive.enable", "true"),
    ("topic.metadata.refresh.interval.ms", "30000"),
    // A killed instance's partitions move after this, and it is the least that brokers allow by default.
    // Clients outside any group need it too, as each checks a user's max.poll.interval.ms against it.
    ("session.timeout.ms", "6000"),
    ("heartbeat.interval.ms", "1000"),
];

/// A small prefetch bounds memory, but only with a short wait once it is full: the client's default is a second.
pub(crate) const FETCHING: &[(&str, &str)] = &[
    ("queued.max.messages.kbytes", "4096"),
    ("queued.min.messages", "10000"),
    ("fetch.max.bytes", "1048576"),
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "100"),
    ("fetch.error.backoff.ms", "100"),
];

/// Offsets move only when Leat says so, and one that is out of range is an error, never a jump.
pub(crate) const CONSUMING: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("auto.offset.reset", "error"),
    ("isolation.level", "read_committed"),
];

impl Connection {
    pub fn new(options: &Options) -> Result<Self, Vec<OptionError>> {
        let brokers = options.get::<Vec<String>>(&BROKERS).ok().flatten().filter(|brokers| !brokers.is_empty());
        let missing = || vec![BROKERS.error("is required, here or as LEAT_BROKERS, such as localhost:9092")];
        Ok(Self { properties: properties(options)?, brokers: brokers.ok_or_else(missing)?.join(",") })
    }

    /// The faults in `--kafka.*`. It reaches no broker.
    pub fn check(options: &Options) -> Vec<OptionError> {
        properties(options).err().unwrap_or_default()
    }

    pub(crate) fn brokers(&self) -> &str {
        &self.brokers
    }

    /// A property, if the user has given it.
    pub(crate) fn property(&self, property: &str) -> Option<&str> {
        self.properties.iter().find(|(name, _)| name == property).map(|(_, value)| value.trim())
    }

    /// The same, in milliseconds.
    pub(crate) fn duration(&self, property: &str) -> Option<Duration> {
        self.property(property)?.parse().ok().map(Duration::from_millis)
    }

    pub(crate) fn client<C: ClientContext, T: FromClientConfigAndContext<C>>(
        &self,
        properties: Properties<'_>,
        context: C,
    ) -> Result<T, Failure> {
        // Workaround (librdkafka 2.16): left to start by itself, OpenSSL frees its tables at exit, while the client's
        // threads still use them.
        openssl::init();
        let mut config = ClientConfig::new();
        let given = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let always = [("bootstrap.servers", self.brokers.as_str()), ("allow.auto.create.topics", "false")];
        let defaults = DEFAULTS.iter().chain(properties.defaults).copied();
        for (name, value) in defaults.chain(given).chain(always).chain(properties.fixed.iter().copied()) {
            config.set(name, value);
        }
        config.set_log_level(RDKafkaLogLevel::Debug).create_with_context(context).map_err(|error| {
            Failure::Stop(format!("the Kafka client refuses its --kafka.* settings: {}", without_value(error)))
        })
    }
}

/// The context of a client whose errors need only be logged.
pub(crate) struct Logging<T = ()>(pub T);

impl<T> Deref for Logging<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Send + Sync> ClientContext for Logging<T> {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        log(facility, message);
    }

    fn error(&self, _: KafkaError, reason: &str) {
        log("ERROR", reason);
    }
}

impl ConsumerContext for Logging {}

/// What the client says for itself is detail: failures are reported where they have an effect.
pub(crate) fn log(facility: &str, message: &str) {
    // Producers and consumers get the same properties, and each would warn of the other's.
    if facility != "CONFWARN" {
        tracing::debug!("kafka client: {facility} {message}");
    }
}

fn properties(options: &Options) -> Result<Vec<(String, String)>, Vec<OptionError>> {
    let (mut properties, mut errors) = (Vec::new(), Vec::new());
    for (name, value) in options.family(KAFKA) {
        let accepted = from_java(name, value).and_then(|translated| {
            let mut config = translated.iter().cloned().collect::<ClientConfig>();
            config.set_log_level(RDKafkaLogLevel::Emerg).create_native_config().map_err(without_value)?;
            Ok(translated)
        });
        match accepted {
            Ok(translated) => properties.extend(translated),
            Err(reason) => errors.push(OptionError::new(format!("{KAFKA}{name}"), reason)),
        }
    }
    if errors.is_empty() { Ok(properties) } else { Err(errors) }
}

/// Java's spellings that librdkafka lacks.
fn from_java(name: &str, value: &str) -> Result<Vec<(String, String)>, String> {
    let pair = |name: &str, value: &str| (name.to_owned(), value.to_owned());
    match name {
        "sasl.jaas.config" => match (jaas_field(value, "username"), jaas_field(value, "password")) {
            (Some(user), Some(password)) => Ok(vec![pair("sasl.username", &user), pair("sasl.password", &password)]),
            _ => Err("only a username and password can be read from it; use librdkafka's --kafka.sasl.*".to_owned()),
        },
        "ssl.endpoint.identification.algorithm" if value.trim().is_empty() => Ok(vec![pair(name, "none")]),
        _ => Ok(vec![pair(name, value)]),
    }
}

/// Reads `name="value"` from a JAAS login line.
fn jaas_field(line: &str, name: &str) -> Option<String> {
    let mut rest = line;
    while let Some((before, after)) = rest.split_once('=') {
        let value;
        (value, rest) = jaas_value(after.trim_start())?;
        if before.split_whitespace().last() == Some(name) {
            return Some(value);
        }
    }
    None
}

fn jaas_value(text: &str) -> Option<(String, &str)> {
    let Some(quote) = text.chars().next().filter(|first| matches!(first, '"' | '\'')) else {
        let (word, rest) = text.split_at(text.find([' ', '\n', '\r', '\t', ';']).unwrap_or(text.len()));
        return Some((word.to_owned(), rest));
    };
    let (mut value, mut rest) = (String::new(), text[1..].chars());
    loop {
        match rest.next()? {
            '\\' => value.push(rest.next()?),
            c if c == quote => return Some((value, rest.as_str())),
            c => value.push(c),
        }
    }
}

/// The crate's own text for a refused setting quotes the value, which may be a password.
fn without_value(error: KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, reason, _, value) => reason.replace(&format!("\"{value}\""), "given"),
        KafkaError::ClientCreation(reason) => reason,
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jaas_line_gives_its_user_and_password_however_they_are_quoted() {
        let line = "a.b.ScramLoginModule required\r\n password = \"username=\\\"x\\\"; y\" username='me';";
        let expected = [("sasl.username", "me"), ("sasl.password", "username=\"x\"; y")];
        assert_eq!(from_java("sasl.jaas.config", line), Ok(expected.map(|(a, b)| (a.into(), b.into())).into()));
        assert_eq!(jaas_field("M required username=me;", "username").as_deref(), Some("me"));
        for end in 0..line.find("username='").unwrap() {
            assert!(from_java("sasl.jaas.config", &line[..end]).is_err());
        }
    }

    #[test]
    fn each_wrong_property_is_named_without_its_value() {
        let options =
            [("kafka.sasl.pasword", "hunter2"), ("kafka.security.protocol", "hunter2"), ("kafka.linger.ms", "1")];
        let errors = Connection::check(&options.into_iter().collect());
        assert!(errors.iter().map(|error| &*error.option).eq(["kafka.sasl.pasword", "kafka.security.protocol"]));
        assert!(!format!("{errors:?}").contains("hunter2"), "{errors:?}");
    }
}
