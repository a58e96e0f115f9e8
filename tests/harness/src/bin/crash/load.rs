//! Numbered requests, at a steady rate.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use leat_harness::{http, until};

use crate::pipeline::MAX_BODY;

const KEYS_PER_CLIENT: usize = 4;

/// What the pipeline should make of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Row,
    Filtered,
    DeadIn(&'static str),
}

impl Fate {
    pub fn of(number: usize) -> Self {
        match number % 200 {
            1 => Self::DeadIn("filter"),
            2 => Self::DeadIn("transform"),
            3 => Self::DeadIn("jdbc"),
            other if other % 20 == 10 => Self::Filtered,
            _ => Self::Row,
        }
    }
}

/// In every 10,000, the first is a row at the size limit, and the next two are dead letters at it.
pub fn body(number: usize) -> String {
    let (keep, cents, per) = match Fate::of(number) {
        Fate::Row => ("true", number as i64 % 1000 * 100, 100),
        Fate::Filtered => ("false", 0, 1),
        Fate::DeadIn("filter") => ("\"perhaps\"", 0, 1),
        Fate::DeadIn("transform") => ("true", 1, 0),
        Fate::DeadIn(_) => ("true", -100, 1),
    };
    let start = format!(r#"{{"n":{number},"keep":{keep},"cents":{cents},"per":{per},"padding":""#);
    let padding = if number % 10_000 < 3 { MAX_BODY - start.len() - 2 } else { number % 100 };
    format!("{start}{}\"}}", "x".repeat(padding))
}

pub struct Request {
    pub number: usize,
    /// Only one client uses it, and that one waits for each answer. So its numbers rise in the order of answers.
    pub key: String,
    pub outcome: Outcome,
    /// Until the answer.
    pub took: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Accepted,
    /// It was too large while its topic's limit was lowered, and must have left no trace.
    Refused,
    Unknown,
}

pub struct Load {
    next: Arc<AtomicUsize>,
    is_stopping: Arc<AtomicBool>,
    clients: Vec<JoinHandle<Vec<Request>>>,
}

impl Load {
    pub fn start(urls: Vec<String>, rate: u32, clients: u32) -> Self {
        let mut load = Self { next: Arc::default(), is_stopping: Arc::default(), clients: Vec::new() };
        for client in 0..clients {
            let (urls, next, is_stopping) = (urls.clone(), load.next.clone(), load.is_stopping.clone());
            load.clients.push(std::thread::spawn(move || {
                let (interval, http, mut requests) =
                    (Duration::from_secs(clients.into()) / rate, http::Client::default(), Vec::new());
                let (mut due, mut url) = (Instant::now() + interval * client / clients, client as usize);
                while !is_stopping.load(Relaxed) {
                    std::thread::sleep(due.saturating_duration_since(Instant::now()));
                    let number = next.fetch_add(1, Relaxed);
                    let key = format!("user-{client}-{}", number % KEYS_PER_CLIENT);
                    // Now and then a client moves, so that a key's records pass through different instances.
                    url += usize::from(requests.len() % 16 == 0);
                    let (began, outcome) = (Instant::now(), send(&http, &urls, &mut url, &key, &body(number)));
                    requests.push(Request { number, key, outcome, took: began.elapsed() });
                    due = if outcome != Outcome::Unknown {
                        (due + interval).max(Instant::now() - interval)
                    } else {
                        Instant::now() + RETRY_AFTER
                    };
                }
                requests
            }));
        }
        load
    }

    pub fn sent(&self) -> usize {
        self.next.load(Relaxed)
    }

    pub fn until_sent(&self, count: usize) {
        until("more requests", || self.sent() >= count);
    }

    /// Returns the requests, each at the index of its number.
    pub fn stop(self) -> Vec<Request> {
        self.is_stopping.store(true, Relaxed);
        let mut requests: Vec<_> = self.clients.into_iter().flat_map(|client| client.join().unwrap()).collect();
        requests.sort_by_key(|request| request.number);
        requests
    }
}

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A refused connection has sent nothing, so the next instance is tried, as a load balancer would.
fn send(http: &http::Client, urls: &[String], url: &mut usize, key: &str, body: &str) -> Outcome {
    for _ in urls {
        match http.post(
            &urls[*url % urls.len()],
            &[("username", key), ("content-type", "application/json")],
            body.as_bytes(),
        ) {
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => *url += 1,
            Err(_) => break,
            Ok(answer) => match answer.status {
                202 => return Outcome::Accepted,
                413 if body.len() == MAX_BODY => return Outcome::Refused,
                503 => break,
                _ => panic!("{answer:?}"),
            },
        }
    }
    Outcome::Unknown
}
