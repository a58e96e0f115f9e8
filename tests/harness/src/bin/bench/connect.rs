//! A standalone worker of Kafka Connect with Debezium's JDBC sink. It is at least once.

use std::process::Command;
use std::sync::LazyLock;

use leat_harness::{Rig, free_port};
use serde_json::json;

use crate::programs::{HEAP, java};
use crate::servers::Bench;

static CLASS_PATH: LazyLock<String> =
    LazyLock::new(|| Rig::up(&["connect-jdbc"], &[]).get("CONNECT_JDBC_CLASSPATH").to_owned());

/// The sink needs a schema, and has no way to put a list into a column of text. So it leaves `lines` to the column's
/// default, which is right only for the smallest purchases.
pub fn command(bench: &Bench, input: &str, table: &str) -> Command {
    bench.database.run(&format!("ALTER TABLE {table} ALTER lines SET DEFAULT '[]'"));
    let field = |name, kind| json!({"field": name, "type": kind});
    let schema = json!({"type": "struct", "fields": [
        field("id", "int64"), field("buyer", "string"), field("item", "string"),
        {"field": "at", "type": "string", "name": "io.debezium.time.ZonedTimestamp"},
        field("note", "string"), field("amount", "double"),
    ]});
    let (user, address) = bench.database.url.strip_prefix("postgresql://").unwrap().split_once('@').unwrap();
    let worker = format!(
        "bootstrap.servers={} listeners=http://127.0.0.1:{} plugin.discovery=service_load offset.flush.interval.ms=100
         offset.storage.file.filename={input}.offsets key.converter=org.apache.kafka.connect.storage.StringConverter
         value.converter=org.apache.kafka.connect.json.JsonConverter value.converter.schema.content={schema}
         consumer.group.id={input} consumer.isolation.level=read_committed consumer.max.poll.records=5000
         consumer.receive.buffer.bytes=1048576",
        bench.kafka.brokers,
        free_port()
    );
    let connector = format!(
        "name={input} connector.class=io.debezium.connector.jdbc.JdbcSinkConnector topics={input} batch.size=5000
         connection.url=jdbc:postgresql://{address}&reWriteBatchedInserts=true connection.username={user}
         connection.password=none collection.name.format={table}"
    );
    let paths = [("worker", worker), ("connector", connector)].map(|(kind, settings)| {
        let name = format!("{input}.{kind}");
        std::fs::write(bench.folder.path().join(&name), settings.replace(' ', "\n")).unwrap();
        name
    });
    let mut command = java(&CLASS_PATH, &[HEAP, "org.apache.kafka.connect.cli.ConnectStandalone"]);
    command.args(paths).current_dir(&bench.folder);
    command
}
