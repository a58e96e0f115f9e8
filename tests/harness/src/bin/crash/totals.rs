//! The stateful branch: each request is joined with a table of regions, and counted and summed by region.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::pipeline::Pipeline;

const ROWS: u64 = 1000;
const REGIONS: u64 = 37;

pub fn table() -> impl Iterator<Item = (String, i64, String)> {
    (0..ROWS).map(|row| (row.to_string(), 1, region_of(row)))
}

fn region_of(number: u64) -> String {
    format!("region-{}", number % ROWS % REGIONS)
}

pub fn options(app: &str, table: &str) -> Vec<String> {
    match app {
        "join" => vec![
            format!("--table={table}"),
            format!("--on=payload.n % {ROWS}"),
            "--expression={region: #other, n: payload.n}".to_owned(),
        ],
        _ => ["--by=payload.region", "--expression={count: #count(), sum: #sum(payload.n)}"].map(String::from).into(),
    }
}

/// Whether each region's count went up one by one, to the count and the sum of its records in the ingest topic.
/// The audit of the rows shows that this topic has each accepted request once.
pub fn are_exact(pipeline: &Pipeline<'_>) -> bool {
    let kafka = &pipeline.servers.kafka;
    let number = |json: &str, field: &str| serde_json::from_str::<Value>(json).unwrap()[field].as_u64().unwrap();
    let mut expected = BTreeMap::<_, (u64, u64)>::new();
    for n in kafka.texts(&pipeline.name("http")).iter().map(|body| number(body, "n")) {
        let (count, sum) = expected.entry(region_of(n)).or_default();
        (*count, *sum) = (*count + 1, *sum + n);
    }
    let (mut found, mut leaps) = (BTreeMap::new(), 0);
    for update in kafka.read(&pipeline.name("aggregate")) {
        let total = (number(&update.text(), "count"), number(&update.text(), "sum"));
        leaps += usize::from(found.insert(update.key_text(), total).map_or(0, |(count, _)| count) + 1 != total.0);
    }
    let wrong = expected.iter().filter(|(region, total)| found.get(*region) != Some(total)).count();
    println!("{} totals: {wrong} wrong, {leaps} updates repeated or missed", expected.len());
    found == expected && leaps == 0
}
