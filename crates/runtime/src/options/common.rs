//! The options that every app takes.

use leat_core::options::{Kind, OptionSpec};
use leat_topology::{fuse, topic_settings};

/// `--kafka.<property>` is passed to the Kafka client.
pub const KAFKA: &str = "kafka.";
/// `--topic.<property>` is a setting of the topics that the app creates.
pub const TOPIC: &str = topic_settings::FAMILY;
/// `--function.<name>` defines a chain of steps.
pub const FUNCTION: &str = "function.";

const SUBJECT_STRATEGIES: Kind = Kind::Choice(&["topic", "record", "topic-record"]);

macro_rules! declare {
    ($($name:ident = $spec:expr;)*) => {
        $(pub const $name: OptionSpec = $spec;)*
        pub static ALL: &[OptionSpec] = &[$($name),*];
    };
}

declare! {
    BROKERS = OptionSpec::new("brokers", Kind::List, "Kafka's bootstrap servers, each as `host:port`.");
    KAFKA_CONFIG = OptionSpec::new(
        "kafka-config",
        Kind::Path,
        "A Java client's properties file, as a provider gives it: brokers, TLS, SASL and the schema registry.",
    );
    TOPIC_PREFIX = OptionSpec::new(
        "topic-prefix",
        Kind::Text,
        "Starts the name of every topic and group that Leat makes up, as in `team-a.`. Names that you write stay as they are.",
    );
    INPUT = OptionSpec::new("input", Kind::List, "The topic to read, or several.");
    OUTPUT = OptionSpec::new("output", Kind::Text, "The topic to write.");
    GROUP = OptionSpec::new("group", Kind::Text, "The consumer group. Its instances share the input's partitions.");
    TAKE_OVER_FROM = OptionSpec::new(
        "take-over-from",
        Kind::Text,
        "A new group starts where this group has stopped. In a stream it is the stream's name. Empty means from none.",
    );
    STREAM_APPS = OptionSpec::new(
        "stream-apps",
        Kind::Text,
        "All the apps of its stream, as JSON, by which it knows an edit. `leat run`, the server and the chart set it.",
    );
    FUSED_STEPS = OptionSpec::new(
        fuse::OPTION,
        Kind::Text,
        "The steps before it in its stream that run inside it, as JSON. `--fuse` sets it.",
    );
    START_OFFSET = OptionSpec::new(
        "start-offset",
        Kind::Choice(&["earliest", "latest"]),
        "Where a new group starts otherwise.",
    )
    .default("earliest");
    GUARANTEE = OptionSpec::new(
        "guarantee",
        Kind::Choice(&["exactly-once", "at-least-once"]),
        "`at-least-once` uses no transactions and stores no offsets in a database, so a crash may repeat records.",
    )
    .default("exactly-once");
    IN_DOUBT = OptionSpec::new(
        "in-doubt",
        Kind::Choice(&["stop", "repeat", "skip"]),
        "Without a broker: what a source with a position does with a batch that may or may not have been written.",
    )
    .default("stop");

    PARTITIONS = OptionSpec::new("partitions", Kind::Number, "For topics that it creates. The default is the broker's.");
    INPUT_PARTITIONS = OptionSpec::new("input-partitions", Kind::Number, "For its input, in place of `--partitions`.");
    REPLICATION_FACTOR = OptionSpec::new(
        "replication-factor",
        Kind::Number,
        "For topics that it creates. The default is 3, or the broker's if that is more, or as many as there are brokers.",
    );
    TOPIC_SETTINGS = OptionSpec::new(
        topic_settings::OPTION,
        Kind::Text,
        "For each topic that it may create, what the apps at its two ends ask for, as JSON. A stream sets it.",
    );
    MAX_RECORD_SIZE = OptionSpec::new(
        "max-record-size",
        Kind::Size,
        "Topics that it creates get room for a value of this size. In a stream it is the largest `--max-body`.",
    );

    KEY_EXPRESSION = OptionSpec::new("key-expression", Kind::Expression, "The key of each record that it writes.");
    PARTITION_KEY_EXPRESSION = OptionSpec::new(
        "partition-key-expression",
        Kind::Expression,
        "Partitions by Java's `hashCode` of this value, as Data Flow does, in place of the key's murmur2.",
    );
    PARTITION_SELECTOR_EXPRESSION = OptionSpec::new(
        "partition-selector-expression",
        Kind::Expression,
        "Replaces that `hashCode`. Its root is the partition key.",
    );
    PARTITION_EXPRESSION =
        OptionSpec::new("partition-expression", Kind::Expression, "The number of the partition to write to.");
    ID_EXPRESSION = OptionSpec::new(
        "id-expression",
        Kind::Expression,
        "The id of each record as it enters the app or, if it has none there, of what functions make of it. Null keeps its id.",
    );
    INPUT_TYPE = OptionSpec::new("input-type", Kind::Text, "The content type of records that arrive without one.");
    OUTPUT_TYPE = OptionSpec::new("output-type", Kind::Text, "The content type of records that would leave without one.");
    FUNCTION_DEFINITION = OptionSpec::new(
        "function-definition",
        Kind::Text,
        "Functions to run inside this app, as `a|b`. Each is defined by `--function.NAME` or in the topology file.",
    );

    INPUT_FORMAT = OptionSpec::new("input-format", Kind::FORMAT, "How its input holds values. `json` takes any bytes as they are.");
    OUTPUT_FORMAT = OptionSpec::new(
        "output-format",
        Kind::FORMAT,
        "How it writes values. Without it, a decoded record that is only passed on keeps its bytes, and any other is JSON.",
    );
    KEY_FORMAT = OptionSpec::new(
        "key-format",
        Kind::FORMAT,
        "How its input holds keys. It writes keys so too, unless it writes values as plain JSON.",
    );
    OUTPUT_KEY_FORMAT = OptionSpec::new("output-key-format", Kind::FORMAT, "How it writes keys, in place of that.");
    ENVELOPE = OptionSpec::new(
        "envelope",
        Kind::Choice(&["none", "debezium"]),
        "With `debezium` it reads change events. An insert or update is its row, and a delete is a tombstone.",
    );
    SCHEMA = OptionSpec::new(
        "schema",
        Kind::Path,
        "The schema to write values with. It is registered if it is compatible. The default is the subject's latest version.",
    );
    KEY_SCHEMA = OptionSpec::new("key-schema", Kind::Path, "The same for keys.");
    RECORD_NAME = OptionSpec::new(
        "record-name",
        Kind::Text,
        "The Protobuf message to write, in place of the first. Without `--schema`, the record's full name for its subject.",
    );
    SUBJECT_STRATEGY = OptionSpec::new(
        "subject-strategy",
        SUBJECT_STRATEGIES,
        "The subject of values: `<topic>-value`, the record's full name, or `<topic>-<full name>`.",
    )
    .default("topic");
    KEY_SUBJECT_STRATEGY = OptionSpec::new("key-subject-strategy", SUBJECT_STRATEGIES, "The same for keys.").default("topic");
    FRAMING = OptionSpec::new(
        "framing",
        Kind::Choice(&["prefix", "header"]),
        "Where a record that it writes names its schema. It reads both.",
    )
    .default("prefix");
    SCHEMA_REGISTRY = OptionSpec::new("schema-registry", Kind::List, "The URL of a schema registry, or of each of its servers.")
        .aliases(&["schema.registry.url"]);
    SCHEMA_REGISTRY_BASIC_AUTH =
        OptionSpec::new("schema-registry-basic-auth", Kind::Text, "USER:PASSWORD for the registry.").secret();
    SCHEMA_REGISTRY_TOKEN = OptionSpec::new("schema-registry-token", Kind::Text, "A bearer token for the registry.").secret();
    SCHEMA_REGISTRY_TRUSTSTORE = OptionSpec::new(
        "schema-registry-truststore",
        Kind::Path,
        "The authorities of the registry's certificate, in place of the system's: PEM, PKCS#12 or JKS.",
    );
    SCHEMA_REGISTRY_TRUSTSTORE_PASSWORD =
        OptionSpec::new("schema-registry-truststore-password", Kind::Text, "That file's password.").secret();
    SCHEMA_REGISTRY_KEYSTORE = OptionSpec::new(
        "schema-registry-keystore",
        Kind::Path,
        "A certificate and its key to show the registry: PEM, PKCS#12 or JKS.",
    );
    SCHEMA_REGISTRY_KEYSTORE_PASSWORD =
        OptionSpec::new("schema-registry-keystore-password", Kind::Text, "That file's password.").secret();

    DEAD_LETTER_TOPIC =
        OptionSpec::new("dead-letter-topic", Kind::Text, "Where dead letters go, in place of `error.<topic>.<group>`.");
    MAX_DEAD_LETTERS = OptionSpec::new(
        "max-dead-letters",
        Kind::Text,
        "A rate such as `100/1m`. Past it the app pauses, and is not ready, until the rate allows as many again.",
    );

    HOST = OptionSpec::new("host", Kind::Text, "The address that listeners bind.")
        .default("127.0.0.1")
        .aliases(&["server.address"]);
    ADMIN_PORT =
        OptionSpec::new("admin-port", Kind::Number, "Serves `/health/live`, `/health/ready` and `/metrics`. 0 picks a free port.")
            .aliases(&["management.server.port", "server.port"]);
    LABEL = OptionSpec::new("label", Kind::Text, "The app's name in logs and metrics. In a stream it is `<stream>.<label>`.");
    INSTANCE_ID = OptionSpec::new(
        "instance-id",
        Kind::Text,
        "A name that no other live instance has. A replacement with the same name takes over at once, with no rebalance.",
    );
    COMMIT_HANGING = OptionSpec::new(
        "commit-hanging",
        Kind::List,
        "Hanging transactions not to wait for, each as `orders.filter[3]@812`. The next commit there commits them.",
    );
    CONCURRENCY = OptionSpec::new(
        "concurrency",
        Kind::Number,
        "On Kafka, the cores to use. An app that reads shares its partitions among so many members of its group.",
    )
    .default("1");
    DRAIN_DELAY = OptionSpec::new(
        "drain-delay",
        Kind::Duration,
        "How long a source goes on serving after SIGTERM, while not ready, so that a load balancer can let go of it.",
    )
    .default("0s");
    DRAIN_TIMEOUT =
        OptionSpec::new("drain-timeout", Kind::Duration, "How long it then has to finish its work before it exits anyway.")
            .default("20s");
    LOG_FORMAT = OptionSpec::new("log-format", Kind::Choice(&["text", "json"]), "The form of the log on standard error.")
        .default("text");
    LOG_LEVEL = OptionSpec::new("log-level", Kind::Choice(&["error", "warn", "info", "debug"]), "How much it logs.")
        .default("info");
    CONFIG = OptionSpec::new("config", Kind::Path, "A file of options: YAML, JSON, TOML or Java properties.");
}

/// Whether an option says where Kafka and its registry are, or how to log in to them.
pub fn is_for_connection(name: &str) -> bool {
    name.starts_with(KAFKA)
        || name.starts_with(SCHEMA_REGISTRY.name)
        || [BROKERS, KAFKA_CONFIG, TOPIC_PREFIX].iter().any(|option| option.name == name)
}
