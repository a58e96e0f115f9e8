//! Compares what was sent with what is in the table and the dead-letter topics.

use std::collections::HashMap;
use std::fmt;

use leat_harness::Seen;

use crate::load::{Fate, Outcome, Request, body};
use crate::pipeline::{FUSED, LABELS, Pipeline};

pub struct Evidence {
    /// `n|who|amount|size`, in the order of their insertion.
    rows: Vec<String>,
    /// Each with the app that rejected it. One that was replayed is left out, and counts by what came of that.
    dead_letters: Vec<(&'static str, String)>,
}

impl Evidence {
    pub fn gather(pipeline: &Pipeline<'_>) -> Self {
        let kafka = &pipeline.servers.kafka;
        let (topics, mut dead_letters) = (kafka.topics(), Vec::new());
        let groups =
            LABELS.iter().flat_map(|(app, labels)| labels.map(|label| (*app, format!("{}.{label}", pipeline.stream))));
        for (app, group) in groups.chain(["join", "aggregate"].map(|app| (app, pipeline.name(app)))) {
            let settled = format!("settled.{group}");
            let outcomes = if topics.contains(&settled) { kafka.latest(&settled) } else { Default::default() };
            for topic in topics.iter().filter(|topic| topic.starts_with("error.") && topic.ends_with(&group)) {
                let id = kafka.topic_id(topic);
                let letters = kafka.read(topic).into_iter().filter(|letter| {
                    outcomes
                        .get(&format!("{id}:{}:{}", letter.partition, letter.offset))
                        .is_none_or(|it| !it.contains("replayed"))
                });
                dead_letters.extend(letters.map(|letter| (blamed(pipeline, app, &letter), letter.text())));
            }
        }
        // Both numbers have a fixed width, so that the rows of both databases sort by when they came.
        let query = "SELECT to_char(at, 'YYYYMMDDHH24MISSUS') || to_char(arrival, '000000000000'), n, who, amount, size FROM events";
        let mut rows: Vec<_> = pipeline.databases.iter().flat_map(|database| database.run(query)).collect();
        rows.sort();
        Self { dead_letters, rows: rows.iter().map(|row| row.split_once('|').unwrap().1.to_owned()).collect() }
    }
}

/// The fused step that a letter names, or else the app whose letter it is.
fn blamed(pipeline: &Pipeline<'_>, app: &'static str, letter: &Seen) -> &'static str {
    let reason = letter.header("x-exception-message").unwrap();
    let mut steps = FUSED.into_iter().map(|(step, _)| step);
    steps.find(|step| reason.starts_with(&format!("{}.{step}: ", pipeline.stream))).unwrap_or(app)
}

/// Each list holds the numbers of requests, or what was found in place of one.
#[derive(Default)]
pub struct Audit {
    pub requests: usize,
    pub accepted: usize,
    rows: usize,
    dead_letters: usize,
    pub lost: Vec<usize>,
    pub doubled: Vec<usize>,
    out_of_order: Vec<usize>,
    /// Not sent, damaged, or not where it belongs.
    invented: Vec<String>,
}

impl Audit {
    pub fn of(requests: &[Request], evidence: &Evidence) -> Self {
        let mut audit = Self {
            requests: requests.len(),
            accepted: requests.iter().filter(|request| request.outcome == Outcome::Accepted).count(),
            rows: evidence.rows.len(),
            dead_letters: evidence.dead_letters.len(),
            ..Self::default()
        };
        let (mut counts, mut latest) = (vec![0; requests.len()], HashMap::new());
        for row in &evidence.rows {
            let request = row.split('|').next().and_then(|number| requests.get(number.parse::<usize>().ok()?));
            let Some(request) =
                request.filter(|request| Fate::of(request.number) == Fate::Row && *row == row_of(request))
            else {
                audit.invented.push(row.clone());
                continue;
            };
            counts[request.number] += 1;
            if request.outcome == Outcome::Accepted
                && latest.insert(&request.key, request.number) > Some(request.number)
            {
                audit.out_of_order.push(request.number);
            }
        }
        for (app, value) in &evidence.dead_letters {
            let number = serde_json::from_str::<serde_json::Value>(value).ok().and_then(|json| json["n"].as_u64());
            // The sink rejects what `transform` made. The others reject the body itself.
            let is_intact = |number| *app == "jdbc" || *value == body(number);
            match number.map(|number| number as usize) {
                Some(number) if number < counts.len() && Fate::of(number) == Fate::DeadIn(app) && is_intact(number) => {
                    counts[number] += 1;
                }
                _ => audit.invented.push(value.chars().take(100).collect()),
            }
        }
        for (request, count) in requests.iter().zip(counts) {
            if count > 1 {
                audit.doubled.push(request.number);
            } else if count == 1 && request.outcome == Outcome::Refused {
                audit.invented.push(format!("{}, which was refused", request.number));
            } else if count == 0 && request.outcome == Outcome::Accepted && Fate::of(request.number) != Fate::Filtered {
                audit.lost.push(request.number);
            }
        }
        audit
    }

    pub fn is_clean(&self) -> bool {
        self.lost.is_empty() && self.doubled.is_empty() && self.out_of_order.is_empty() && self.invented.is_empty()
    }
}

fn row_of(Request { number, key, .. }: &Request) -> String {
    format!("{number}|{key}|{}|{}", number % 1000, body(*number).len())
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn finding<T: fmt::Debug>(what: &str, cases: &[T]) -> String {
            let examples =
                if cases.is_empty() { String::new() } else { format!(" such as {:?}", &cases[..cases.len().min(3)]) };
            format!("{} {what}{examples}", cases.len())
        }
        let findings = [
            finding("lost", &self.lost),
            finding("doubled", &self.doubled),
            finding("invented or damaged", &self.invented),
            finding("out of order", &self.out_of_order),
        ];
        let Self { requests, accepted, rows, dead_letters, .. } = self;
        write!(
            f,
            "{requests} requests, {accepted} answered 202, {rows} rows, {dead_letters} dead letters; {}",
            findings.join(", ")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_fault_is_found() {
        let outcome = |number| match number {
            7 => Outcome::Refused,
            9 => Outcome::Unknown,
            _ => Outcome::Accepted,
        };
        let request =
            |number| Request { number, key: "k".to_owned(), outcome: outcome(number), took: Default::default() };
        let requests: Vec<_> = (0..11).map(request).collect();
        let mut rows: Vec<_> = [0, 5, 4, 6, 6, 7].iter().map(|&number| row_of(&requests[number])).collect();
        rows.extend([row_of(&requests[8]).replace("|k|", "|other|"), row_of(&requests[10]), "99|k|0|0".to_owned()]);
        let dead_letters = vec![("filter", body(1)), ("filter", body(2)), ("jdbc", body(3))];
        let audit = Audit::of(&requests, &Evidence { rows, dead_letters });
        assert_eq!((audit.lost, audit.doubled, audit.out_of_order), (vec![2, 8], vec![6], vec![4]));
        assert_eq!(audit.invented.len(), 5);
    }
}
