//! Compares what was sent with what is in the table and the dead-letter topics.

use std::collections::HashMap;
use std::fmt;

use crate::load::{Fate, Request, body};
use crate::pipeline::Pipeline;

pub struct Evidence {
    /// `n|who|amount|size`, in the order of their insertion.
    rows: Vec<String>,
    /// Each with the app that rejected it.
    dead_letters: Vec<(&'static str, String)>,
}

impl Evidence {
    pub fn gather(pipeline: &Pipeline<'_>) -> Self {
        let dead_letters =
            pipeline.apps().filter_map(|(app, before)| Some((app, before?))).flat_map(|(app, before)| {
                let topic = format!("error.{}.{}", pipeline.name(before), pipeline.name(app));
                pipeline.servers.kafka.texts(&topic).into_iter().map(move |value| (app, value))
            });
        Self {
            dead_letters: dead_letters.collect(),
            rows: pipeline.database.run("SELECT n, who, amount, size FROM events ORDER BY arrival"),
        }
    }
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
            accepted: requests.iter().filter(|request| request.is_accepted).count(),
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
            if request.is_accepted && latest.insert(&request.key, request.number) > Some(request.number) {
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
            } else if count == 0 && request.is_accepted && Fate::of(request.number) != Fate::Filtered {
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
        let request = |number| Request { number, key: "k".to_owned(), is_accepted: number != 9 };
        let requests: Vec<_> = (0..11).map(request).collect();
        let mut rows: Vec<_> = [0, 5, 4, 6, 6, 7].iter().map(|&number| row_of(&requests[number])).collect();
        rows.extend([row_of(&requests[8]).replace("|k|", "|other|"), row_of(&requests[10]), "99|k|0|0".to_owned()]);
        let dead_letters = vec![("filter", body(1)), ("filter", body(2)), ("jdbc", body(3))];
        let audit = Audit::of(&requests, &Evidence { rows, dead_letters });
        assert_eq!((audit.lost, audit.doubled, audit.out_of_order), (vec![2, 8], vec![6], vec![4]));
        assert_eq!(audit.invented.len(), 4);
    }
}
