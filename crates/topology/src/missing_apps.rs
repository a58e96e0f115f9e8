//! Data Flow's apps that Leat does not have, and what to use in their place.

const REGISTER: &str = "or register Data Flow's jar on a server, with `leat app register`";

/// A trailing `*` matches any ending.
const INSTEAD: &[(&[&str], &str)] = &[
    (&["groovy*", "scriptable-transform", "python-*", "jython*"], "write it in JavaScript, with `script`"),
    (&["cdc-debezium"], "use `postgres-cdc`, or read the topics of Debezium on Kafka Connect with --envelope=debezium"),
    (&["kafka"], "name the topic, as in `:orders > log` or `http > :orders`"),
    (&["counter", "analytics", "aggregate-counter", "field-value-counter"], "count with `aggregate`"),
    (&["load-generator"], "use `time --fixed-rate=1ms --max-messages-per-poll=100`"),
    (&["trigger", "triggertask"], "use `time`, with a `transform` for the payload"),
    (&["ftp", "sftp*"], "have the files delivered to a folder or a bucket, and use `file` or `s3`"),
    (
        &["elasticsearch", "wavefront", "twitter*", "tasklauncher*", "task-launcher*"],
        "call its API with `http-request`",
    ),
    (
        &["image-recognition", "object-detection", "semantic-segmentation", "pose-estimation", "tensorflow", "pmml"],
        "serve the model over HTTP, and call it with `http-request --into`",
    ),
    (
        &[
            "cassandra",
            "gemfire*",
            "geode",
            "grpc",
            "hdfs",
            "jms",
            "loggregator",
            "mail",
            "mqtt",
            "rabbit",
            "redis*",
            "rsocket",
            "syslog",
            "tcp*",
            "websocket",
            "xmpp",
            "zeromq",
        ],
        "join its Kafka connector to a named topic, write the app with leat-sdk",
    ),
];

pub fn refusal(name: &str) -> Option<String> {
    let is_meant = |known: &&str| known.strip_suffix('*').map_or(*known == name, |start| name.starts_with(start));
    let (_, instead) = INSTEAD.iter().find(|(names, _)| names.iter().any(is_meant))?;
    Some(format!("`{name}` is one of Data Flow's apps that Leat does not have; {instead}, {REGISTER}"))
}
