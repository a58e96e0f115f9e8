use leat_core::app::{AppSpec, Role};
use leat_core::options::{Kind, OptionError, OptionSpec};
use leat_topology::{Arguments, Report, Translation};

use super::*;

static APP: AppSpec = AppSpec {
    prefixes: &["log.consumer.", "log."],
    options: &[
        OptionSpec::new("table-name", Kind::Text, ""),
        OptionSpec::new("level", Kind::Text, ""),
        OptionSpec::new("port", Kind::Number, ""),
        OptionSpec::new("url", Kind::Text, "").aliases(&["spring.datasource.url"]),
    ],
    ignored: &["pool.*"],
    refused: &[("script", "use an expression")],
    ..AppSpec::new("log", Role::Sink, "", |_| unreachable!())
};

fn pairs<T: FromIterator<(String, String)>>(pairs: &[(&str, &str)]) -> T {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

#[test]
fn every_spelling_finds_the_declared_option() {
    let long = "org.apache.kafka.common.serialization.LongSerializer";
    for (name, value, declared) in [
        ("tableName", "v", "table-name=v"),
        ("log.consumer.table_name", "v", "table-name=v"),
        ("log.level", "v", "level=v"),
        ("log-level", "v", "log-level=v"),
        ("server.port", "v", "admin-port=v"),
        ("outputType", "v", "output-type=v"),
        ("function.toLong", "v", "function.toLong=v"),
        ("filter.expression", "v", "filter.function.expression=v"),
        ("spring.cloud.function.definition", "v", "function-definition=v"),
        ("spring.cloud.stream.bindings.input.destination", "v", "input=v"),
        ("spring.cloud.stream.bindings.shout-out-0.destination", "v", "output=v"),
        ("spring.cloud.stream.bindings.output.producer.partitionKeyExpression", "v", "partition-key-expression=v"),
        ("spring.cloud.stream.kafka.bindings.input.consumer.dlqName", "v", "dead-letter-topic=v"),
        (
            "spring.cloud.stream.kafka.bindings.input.consumer.configuration.fetch.min.bytes",
            "v",
            "kafka.fetch.min.bytes=v",
        ),
        ("spring.cloud.stream.kafka.binder.brokers", "v", "brokers=v"),
        ("spring.cloud.stream.kafka.binder.configuration.value.serializer", long, "output-format=long"),
        ("spring.kafka.bootstrap-servers", "v", "brokers=v"),
        ("kafka.linger.ms", "v", "kafka.linger.ms=v"),
    ] {
        let (declared, value_set) = declared.split_once('=').unwrap();
        assert_eq!(translate(&APP, name, value), Ok(Translation::Set(declared.into(), value_set.into())), "{name}");
    }
}

#[test]
fn other_options_get_a_warning_a_fix_or_a_suggestion() {
    for name in
        ["logging.level.root", "log.pool.size", "kafka.acks", "spring.cloud.stream.bindings.input.consumer.maxAttempts"]
    {
        assert!(matches!(translate(&APP, name, "1"), Ok(Translation::Ignored(_))), "{name}");
    }
    for (name, message) in [
        ("tabel-name", "did you mean --table-name?"),
        ("fuse", "deployer.LABEL.fuse=true"),
        ("log.script", "use an expression"),
        ("kafka.value.subject.name.strategy", "TopicNameStrategy"),
        ("spring.cloud.stream.kafka.bindings.input.consumer.resetOffsets", "leat offsets reset"),
        ("spring.cloud.stream.bindings.input.destinatoin", "no such option"),
    ] {
        let error = translate(&APP, name, "true").unwrap_err();
        assert!(error.message.contains(message), "{error}");
    }
}

#[test]
fn flags_take_a_value_in_three_ways() {
    let words = ["--a=x=y", "--b", "-1", "--c", "--d="].map(String::from);
    assert_eq!(flags(words), Ok(pairs(&[("a", "x=y"), ("b", "-1"), ("c", "true"), ("d", "")])));
    assert!(!flags(["--password=open", "sesame"].map(String::from)).unwrap_err().contains("sesame"));
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file_in_any_format() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        (
            "o.yaml",
            "level: file\nurl: file\nlog:\n  tableName: é\nkafka:\n  linger.ms: 1\n  batch.size: 2\ninput: [a, b]\n",
        ),
        (
            "o.JSON",
            r#"{"level":"file","url":"file","table-name":"é","kafka.linger.ms":1,"kafka.batch.size":2,"input":"a,b"}"#,
        ),
        ("o.toml", "level='file'\nurl='file'\ntable-name='é'\ninput=['a','b']\n[kafka]\nlinger.ms=1\nbatch.size=2\n"),
        (
            "o.properties",
            "# note\nlevel=file\nurl: file\n\nlog.table-name=é\nkafka.linger.ms=1\nkafka.batch.size=2\ninput=a,b\n",
        ),
    ] {
        let path = folder.path().join(name);
        std::fs::write(&path, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
        let path = path.to_str().unwrap();
        let environment = pairs(&[
            ("LEAT_LEVEL", "environment"),
            ("SPRING_DATASOURCE_URL", "environment"),
            ("LEAT_KAFKA_LINGER_MS", "9"),
            ("LEAT_CONFIG", path),
            ("LEAT_FOR_ANOTHER_APP", "x"),
            ("LEAT_PORT", "tcp://10.0.0.1:80"),
            ("LEAT_KAFKA_SERVICE_HOST", "10.0.0.2"),
            ("PORT", "1"),
        ]);
        let mut report = Report::default();
        let gathered = gather(&APP, &pairs(&[("log.level", "flag")]), &environment, "", &mut report);
        let expected: Arguments = pairs(&[
            ("level", "flag"),
            ("url", "environment"),
            ("table-name", "é"),
            ("kafka.linger.ms", "9"),
            ("kafka.batch.size", "2"),
            ("input", "a,b"),
            ("config", path),
        ]);
        assert_eq!((gathered, report), (expected, Report::default()), "{name}");
    }
}

#[test]
fn placeholders_are_filled_once_and_their_values_stay_out_of_errors() {
    let environment = pairs(&[("DB_PASSWORD", "s3cret${X}")]);
    let arguments = pairs(&[("a", r"${db.password}/${PORT:x:1}/\${kept}/${open"), ("b", "${MISSING}")]);
    let (options, placeholders) = Placeholders::resolve(&arguments, &environment);
    assert_eq!(options.given("a"), Some("s3cret${X}/x:1/${kept}/${open"));
    assert_eq!(placeholders.unresolved.iter().map(|error| &*error.option).collect::<Vec<_>>(), ["b"]);
    assert_eq!(placeholders.conceal(OptionError::new("a", "bad s3cret${X}")).unwrap().message, "bad ${db.password}");
    assert_eq!(placeholders.conceal(OptionError::new("b", "not a number")), None);
}
