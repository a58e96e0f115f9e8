//! The windowed branch: requests are counted and summed in groups, for every few seconds of their timestamps.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use leat_harness::{Seen, until};
use serde_json::Value;

use crate::load::{Outcome, Request};
use crate::pipeline::Pipeline;

const GROUPS: u64 = 7;
const SIZE_MS: i64 = 5000;
/// Shorter than a stall or a takeover, so that a backlog would be late if it did not hold time back.
const GRACE: Duration = Duration::from_secs(3);

pub fn options() -> Vec<String> {
    vec![
        format!("--by=payload.n % {GROUPS}"),
        format!("--window=tumbling:{SIZE_MS}ms"),
        format!("--grace={}ms", GRACE.as_millis()),
        "--emit=final".to_owned(),
        "--idle-close=1s".to_owned(),
        "--expression={count: #count(), sum: #sum(payload.n)}".to_owned(),
    ]
}

/// Call it once the app has read all its input.
pub fn until_all_closed(pipeline: &Pipeline<'_>) {
    let kafka = &pipeline.servers.kafka;
    let expected = Windows::gather(pipeline).expected.len();
    until("the last windows to close", || kafka.read(&pipeline.name("window")).len() >= expected);
}

/// Whether each window came once, with the count and the sum of its records in the ingest topic. A record may be a dead
/// letter instead only if its request took longer than the grace: no other can be behind one that is that much newer.
pub fn are_exact(pipeline: &Pipeline<'_>, requests: &[Request]) -> bool {
    let Windows { expected, late } = Windows::gather(pipeline);
    let (mut found, mut repeats) = (BTreeMap::new(), 0);
    for result in pipeline.servers.kafka.read(&pipeline.name("window")) {
        let window = (result.key_text(), result.timestamp / SIZE_MS);
        repeats += usize::from(found.insert(window, (field(&result, "count"), field(&result, "sum"))).is_some());
    }
    let wrong = expected.iter().filter(|(window, total)| found.get(*window) != Some(total)).count();
    let was_prompt = |request: &Request| request.outcome == Outcome::Accepted && request.took < GRACE;
    let wrongly_late = late.iter().filter(|n| was_prompt(&requests[**n as usize])).count();
    println!(
        "{} windows: {wrong} wrong, {repeats} repeated; {} late records, {wrongly_late} of them within their grace",
        expected.len(),
        late.len()
    );
    found == expected && repeats == 0 && wrongly_late == 0
}

struct Windows {
    /// The count and the sum, by group and the number of the window.
    expected: BTreeMap<(String, i64), (u64, u64)>,
    late: HashSet<u64>,
}

impl Windows {
    fn gather(pipeline: &Pipeline<'_>) -> Self {
        let (kafka, group) = (&pipeline.servers.kafka, pipeline.name("window"));
        let topics = kafka.topics().into_iter().filter(|topic| topic.starts_with("error.") && topic.ends_with(&group));
        let late: HashSet<_> = topics.flat_map(|topic| kafka.read(&topic)).map(|letter| field(&letter, "n")).collect();
        let mut expected = BTreeMap::<_, (u64, u64)>::new();
        for record in kafka.read(&pipeline.name("http")) {
            let Some(n) = Some(field(&record, "n")).filter(|n| !late.contains(n)) else { continue };
            let (count, sum) = expected.entry(((n % GROUPS).to_string(), record.timestamp / SIZE_MS)).or_default();
            (*count, *sum) = (*count + 1, *sum + n);
        }
        Self { expected, late }
    }
}

fn field(record: &Seen, name: &str) -> u64 {
    serde_json::from_str::<Value>(&record.text()).unwrap()[name].as_u64().unwrap()
}
