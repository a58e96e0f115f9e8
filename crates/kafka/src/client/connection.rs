//! Where Kafka is, and the settings of each kind of client.

use std::ops::Deref;
use std::time::Duration;

use leat_core::Position;
use leat_core::options::{OptionError, Options};
use leat_core::topic::Prefix;
use leat_formats::{RegistrySettings, Viewer};
use leat_runtime::options::common::{BROKERS, COMMIT_HANGING, KAFKA, TOPIC_PREFIX};
use leat_runtime::options::registry_settings;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};

use super::bindings::token::{Authenticated, Native};
use super::security::{Given, Security};
use super::tls_probe;
use super::tokens::Login;
use crate::failure::Failure;

/// It has no `Debug`, as it holds secrets.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Connection {
    brokers: String,
    /// For librdkafka.
    properties: Given,
    security: Security,
    pub prefix: Prefix,
    /// Where the open transactions start that an operator has found to be committed.
    pub(crate) hanging_to_commit: Vec<Position>,
    registry: RegistrySettings,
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
    // An idle app asks this often. A partition that is resumed waits this long for the fetch that is under way.
    ("fetch.wait.max.ms", "250"),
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
        let brokers = options.get::<Vec<String>>(&BROKERS).ok().flatten().unwrap_or_default().join(",");
        let (properties, security) = properties(options, &brokers)?;
        if brokers.is_empty() {
            return Err(vec![BROKERS.error("is required, here or as LEAT_BROKERS, such as localhost:9092")]);
        }
        security.read_stores().map_err(|error| vec![error])?;
        let prefix = options.get(&TOPIC_PREFIX).map_err(|error| vec![error])?.unwrap_or_default();
        Ok(Self {
            brokers,
            properties,
            security,
            prefix,
            hanging_to_commit: options.get(&COMMIT_HANGING).map_err(|error| vec![error])?.unwrap_or_default(),
            registry: registry_settings(options).map_err(|error| vec![error])?,
        })
    }

    /// The faults in `--kafka.*`. It reaches no broker, and reads no file.
    pub fn check(options: &Options) -> Vec<OptionError> {
        properties(options, "").err().unwrap_or_default()
    }

    /// Decodes this cluster's records, to show them.
    pub fn viewer(&self) -> Viewer {
        Viewer::new(self.registry.clone())
    }

    /// Why its clients have no token to log in with.
    pub(crate) fn token_failure(&self) -> Option<Failure> {
        self.security.login.as_ref()?.failure()
    }

    /// The refusal, if its clients send plain text to a broker that wants TLS.
    pub(crate) fn tls_failure(&self) -> Option<Failure> {
        let protocol = self.property("security.protocol").unwrap_or("PLAINTEXT").to_ascii_uppercase();
        let broker =
            self.brokers.split(',').take(3).find(|it| protocol.ends_with("PLAINTEXT") && tls_probe::speaks_tls(it))?;
        Some(Failure::ConnectionRefused(format!(
            "Kafka at {broker} wants TLS, and got {protocol}. Set security.protocol to SASL_SSL or SSL, in the provider's \
             file for --kafka-config or as --kafka.security.protocol"
        )))
    }

    /// A broker that wants a login does not answer a client that offers none.
    pub(crate) fn has_unused_login(&self) -> bool {
        let protocol = self.property("security.protocol").unwrap_or_default().to_ascii_uppercase();
        self.property("sasl.mechanism").is_some() && !protocol.starts_with("SASL")
    }

    pub(crate) fn brokers(&self) -> &str {
        &self.brokers
    }

    /// A property, if the user has given it.
    pub(crate) fn property(&self, property: &str) -> Option<&str> {
        self.properties.get(property).map(|value| value.trim())
    }

    /// The same, in milliseconds.
    pub(crate) fn duration(&self, property: &str) -> Option<Duration> {
        self.property(property)?.parse().ok().map(Duration::from_millis)
    }

    pub(crate) fn client<C: ClientContext, T: FromClientConfigAndContext<C> + Native>(
        &self,
        properties: Properties<'_>,
        context: C,
    ) -> Result<Authenticated<T>, Failure> {
        let mut config = ClientConfig::new();
        let given = self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let always = [("bootstrap.servers", self.brokers.as_str()), ("allow.auto.create.topics", "false")];
        let defaults = DEFAULTS.iter().chain(properties.defaults).copied();
        for (name, value) in defaults.chain(given).chain(always).chain(properties.fixed.iter().copied()) {
            config.set(name, value);
        }
        for (name, pem) in self.security.read_stores().map_err(|error| Failure::ConnectionRefused(error.to_string()))? {
            config.set(name, pem);
        }
        let refused = |reason| Failure::Stop(format!("the Kafka client refuses its --kafka.* settings: {reason}"));
        let client = config.set_log_level(RDKafkaLogLevel::Debug).create_with_context(context);
        let client = client.map_err(|error| refused(without_value(error)))?;
        Authenticated::new(client, self.security.login.as_ref().map(Login::holders))
            .map_err(|error| refused(error.text))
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

fn properties(options: &Options, brokers: &str) -> Result<(Given, Security), Vec<OptionError>> {
    let mut given = options.family(KAFKA).map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let security = Security::take_from(&mut given, brokers).map_err(|error| vec![error])?;
    let refusal = |(name, value): (&String, &String)| {
        let checked = ClientConfig::new().set(name, value).set_log_level(RDKafkaLogLevel::Emerg).create_native_config();
        Some(OptionError::new(format!("{KAFKA}{name}"), without_value(checked.err()?)))
    };
    let errors: Vec<_> = given.iter().filter_map(refusal).collect();
    if errors.is_empty() { Ok((given, security)) } else { Err(errors) }
}

/// The crate's own text for a refused setting quotes the value, which may be a password.
fn without_value(error: KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, reason, _, value) => reason.replace(&format!("\"{value}\""), "given"),
        // Kerberos is the default.
        KafkaError::ClientCreation(reason) if reason.contains("GSSAPI") => {
            "set sasl.mechanism to PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER; Kerberos is not supported".into()
        }
        KafkaError::ClientCreation(reason) => reason,
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wrong_property_is_named_without_its_value() {
        let options =
            [("kafka.sasl.pasword", "hunter2"), ("kafka.security.protocol", "hunter2"), ("kafka.linger.ms", "1")];
        let errors = Connection::check(&options.into_iter().collect());
        assert!(errors.iter().map(|error| &*error.option).eq(["kafka.sasl.pasword", "kafka.security.protocol"]));
        assert!(!format!("{errors:?}").contains("hunter2"), "{errors:?}");
    }
}
