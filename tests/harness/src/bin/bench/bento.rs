//! Bento, tuned as its guide to performance advises: batches, many messages in flight, and a thread for each core.
//! It is at least once, and reads records of open transactions too.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use leat_harness::{free_port, unique};
use serde_json::{Value, json};

use crate::programs::{Job, reference};
use crate::purchases::SUMMARY;
use crate::servers::Bench;

const FILTER: &str = "root = if this.amount < 10 { deleted() }";
const TRANSFORM: &str = r#"root = {"id": this.id, "buyer": this.buyer.uppercase(), "amount": this.amount}"#;

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = reference("bento-peer");
    let built = Command::new("go").args(["build", "-o", "target/bento", "."]).current_dir(&folder).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    folder.join("target/bento")
});

#[derive(Clone, Copy, PartialEq)]
pub enum Tuning {
    Throughput,
    /// Batches wait a millisecond. One at a time is inserted, so that rows are committed in their order.
    Latency,
}

pub fn command(bench: &Bench, job: Job, tuning: Tuning, input: &str, output: &str) -> Command {
    let (brokers, is_prompt) = ([&bench.kafka.brokers], tuning == Tuning::Latency);
    let batching = |period| json!({"count": 1000, "period": period});
    let from_kafka = json!({"kafka_franz": {
        "seed_brokers": brokers, "topics": [input], "consumer_group": input, "commit_period": "100ms",
        "checkpoint_limit": 20_000, "batching": if is_prompt { json!({}) } else { batching("10ms") },
    }});
    let to_kafka = |key: &str, in_flight: usize| {
        json!({"kafka_franz": {
            "seed_brokers": brokers, "topic": output, "key": key, "partitioner": "murmur2_hash", "compression": "none",
            "metadata": {"include_patterns": ["^(contentType|Content-Type|leat_id)$"]}, "max_in_flight": in_flight,
        }})
    };
    let to_table = |columns: &str| {
        let value = |column| if column == "lines" { "this.lines.string()".into() } else { format!("this.{column}") };
        json!({"sql_insert": {
            "driver": "postgres", "dsn": bench.database.url, "table": output, "columns": Vec::from_iter(columns.split(',')),
            "args_mapping": format!("root = [{}]", Vec::from_iter(columns.split(',').map(value)).join(", ")),
            "max_in_flight": if is_prompt { 1 } else { 4 }, "conn_max_idle": 4,
            "batching": if is_prompt { batching("1ms") } else { json!({}) },
        }})
    };
    let from_http =
        json!({"http_server": {"address": format!("127.0.0.1:{}", free_port()), "path": "/", "timeout": "30s"}});
    let (input, mappings, output): (Value, &[&str], Value) = match job {
        Job::Ingest => (from_http, &[], to_kafka("${! @Username }", 1024)),
        Job::Filter => (from_kafka, &[FILTER], to_kafka("${! @kafka_key }", 10)),
        Job::Transform => (from_kafka, &[TRANSFORM], to_kafka("${! @kafka_key }", 10)),
        Job::Rows => (from_kafka, &[], to_table("id,buyer,item,at,note,lines,amount")),
        Job::Fused => (from_kafka, &[FILTER, TRANSFORM], to_table(SUMMARY)),
        _ => unreachable!("Bento is no peer for it"),
    };
    let processors = Vec::from_iter(mappings.iter().map(|mapping| json!({"mapping": mapping})));
    let configuration = json!({
        "http": {"enabled": false}, "metrics": {"none": {}}, "shutdown_timeout": "2s",
        "input": input, "pipeline": {"threads": -1, "processors": processors}, "output": output,
    });
    let path = bench.folder.path().join(unique("bento") + ".yaml");
    std::fs::write(&path, configuration.to_string()).unwrap();
    // It logs to standard output. By default Go collects whenever its small heap has doubled, which costs it much CPU.
    let mut command = Command::new("sh");
    command.args(["-c", r#"exec "$0" -c "$1" >&2"#]).arg(&*PROGRAM).arg(path).env("GOGC", "400");
    command
}
