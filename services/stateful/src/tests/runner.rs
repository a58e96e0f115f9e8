//! Whole streams in the runner that has no broker.

use leat_core::Record;
use leat_core::app::AppSpec;
use leat_core::wire::{self, HeaderValue};
use leat_runtime::local::{Event, LocalRunner, TracedRecord};

use super::rig::{NOW, instance, line, record};
use crate::{AGGREGATE, JOIN};

pub fn runner(apps: &[(&AppSpec, &str)]) -> LocalRunner {
    LocalRunner::new(apps.iter().map(|(spec, options)| instance(spec, options).unwrap()).collect()).0
}

/// Feeds records to their topics, ends the input, and returns what was written to `out` or rejected.
pub async fn run(runner: &mut LocalRunner, records: impl IntoIterator<Item = (&str, Record)>) -> Vec<String> {
    let mut seen = Vec::new();
    let mut observe = |_, traced: &TracedRecord, event: Event<'_>| match event {
        Event::Wrote if traced.topic() == Some("out") => seen.push(line(&traced.record)),
        Event::Rejected(_) => seen.push(format!("rejected {}", line(&traced.record))),
        _ => {}
    };
    for (topic, record) in records {
        runner.publish(topic.into(), TracedRecord::new(0, record));
        runner.run_until_idle(NOW, &mut observe).await;
    }
    runner.run_out(0, NOW, &mut observe).await;
    seen
}

#[tokio::test]
async fn clicks_add_up_by_region() {
    let mut runner = runner(&[
        (
            &JOIN,
            "--input=clicks --output=joined --table=regions --type=left --input-format=long \
             --expression={region: #other ?: 'UNKNOWN', clicks: payload}",
        ),
        (&AGGREGATE, "--input=joined --by=payload.region --expression=#sum(payload.clicks)"),
    ]);
    let regions = ["a americas 0", "b americas 0", "c europe 0", "b asia 0"].map(|line| ("regions", record(line)));
    let clicks = [("a", 9_i64), ("b", 10), ("c", 21), ("d", 1), ("a", 15)].map(|(user, clicks)| {
        let mut record = Record { value: Some(clicks.to_be_bytes().to_vec().into()), ..record(&format!("{user} - 1")) };
        wire::set(&mut record.headers, &[(wire::CONTENT_TYPE, HeaderValue::text("text/plain"))]);
        ("clicks", record)
    });
    let totals = run(&mut runner, regions.into_iter().chain(clicks)).await;
    assert_eq!(totals, ["americas 9 1", "asia 10 1", "europe 21 1", "UNKNOWN 1 1", "americas 24 1"]);
}

#[tokio::test]
async fn words_are_counted() {
    let mut runner = runner(&[
        (&leat_steps::SPLITTER, r"--output=words --expression=payload.toLowerCase().split('\W+')"),
        (&AGGREGATE, "--input=words --by=payload"),
    ]);
    assert_eq!(run(&mut runner, [("in", record("- To,be;to 1"))]).await, ["to 1 1", "be 1 1", "to 2 1"]);
}

#[tokio::test]
async fn the_end_of_the_input_releases_what_each_app_holds_in_turn() {
    let mut runner = runner(&[
        (&JOIN, "--output=joined --global-table=t --type=left --grace=1m --expression=#other ?: payload.n"),
        (
            &AGGREGATE,
            "--input=joined --window=tumbling:1s --grace=1s --emit=final --idle-close=1h --expression=#sum(payload)",
        ),
    ]);
    let records = [("t", "a 5 0"), ("in", "a {} 1"), ("in", r#"b {"n":2} 2"#), ("in", "c { 3")];
    let seen = run(&mut runner, records.map(|(topic, line)| (topic, record(line)))).await;
    assert_eq!(seen, ["rejected c { 3", "a@0-1000 5 1", "b@0-1000 2 2"]);
}
