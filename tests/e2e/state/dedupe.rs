//! `dedupe` behind `http`, and among several instances.

use leat_harness::{Kafka, Process, http, unique, until};

use super::App;
use crate::support::{Stream, sorted};

#[test]
fn a_clients_retry_passes_once_with_default_options() {
    let (folder, output) = (tempfile::TempDir::new().unwrap(), unique("once"));
    let definition = format!("http --port=0 | dedupe --state-dir={} > :{output}", folder.path().display());
    let stream = Stream::run(&definition, &["--partitions=6", "--admin-port=0"]);
    for (id, body) in [("a", "1"), ("b", "2"), ("a", "1"), ("a", "1"), ("c", "1"), ("b", "2")] {
        http::send(&stream.process.url(), &[("idempotency-key", id)], body);
    }
    until("the copies to be counted", || stream.process.metric("dedupe", "leat_records_duplicate_total") == 3.0);
    assert_eq!(sorted(Kafka::shared().texts(&output)), ["1", "1", "2"]);
}

#[test]
fn copies_under_other_keys_are_found_and_each_key_stays_in_order() {
    let app = App::new("dedupe", 6);
    app.kafka.create(&app.output, 3, &[]);
    let _instances = ["a", "b"].map(|name| {
        let mut command = app.processor("dedupe", &["--by=payload"]);
        Process::ready(command.arg("--state-dir").arg(app.folder.path().join(name)))
    });
    let now = jiff::Timestamp::now().as_millisecond();
    app.kafka.write_events(&app.input, (0..6000).map(|n| (format!("k{}", n % 11), now, format!("{:04}", n / 2))));
    app.until_caught_up();
    app.kafka.until_caught_up(&app.group, &app.own_topic("repartition"));
    let mut passed = app.kafka.read(&app.output);
    passed.sort_by_key(|record| record.key.clone());
    assert!(passed.array_windows().all(|[a, b]| a.key != b.key || a.value < b.value));
    assert_eq!(sorted(app.outputs()), (0..3000).map(|n| format!("{n:04}")).collect::<Vec<_>>());
}
