//! From a POST to its row, through `http | filter | transform | jdbc`. The load is open-loop: each request has its
//! time, and its latency counts from then, however late it is sent.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use leat_harness::{PATIENCE, http};

use crate::bento::Tuning;
use crate::pipeline::{Layout, Pipeline};
use crate::programs::Stack;
use crate::purchases::passes_filter;
use crate::report::{self, cell};
use crate::running::{self, Sample};
use crate::servers::Bench;

const SENDERS: usize = 64;
/// How often the table is asked for new rows, and so about the most that the asking adds.
const POLL: Duration = Duration::from_millis(2);

/// Each pipeline runs alone, so that all that the broker does is for it.
pub fn run(bench: &Bench) {
    let mut layouts = Layout::all(bench, &[Layout::fused(Stack::Bento)]);
    layouts.insert(2, Layout { options: &["--guarantee=at-least-once"], ..Layout::four_apps(Stack::Leat) });
    let start = |layout, rate| Paced { pipeline: Pipeline::start(bench, layout, Tuning::Latency), rate, bench };
    // The broker's JIT compiler has seen few small transactions before this.
    start(Layout::four_apps(Stack::Leat), 1000).round(1000 * (bench.settings.warm_up / 4).max(1));
    for &rate in &bench.settings.rate {
        let mut rounds = vec![Vec::new(); layouts.len()];
        for _ in 0..bench.settings.rounds {
            for (&layout, rounds) in layouts.iter().zip(&mut rounds) {
                let paced = start(layout, rate);
                // Past what an app does only once, such as its first commit.
                paced.round(rate * 3);
                rounds.push(paced.round(rate * bench.settings.seconds * 3));
            }
        }
        let row = |(layout, rounds): (&Layout, Vec<(Vec<f64>, Sample)>)| {
            let percentile = |share: f64| {
                cell(rounds.iter().map(|(sorted, _)| sorted[(sorted.len() as f64 * share).ceil() as usize - 1]))
            };
            let percent = |spent: fn(&Sample) -> Option<f64>| {
                cell(rounds.iter().filter_map(|(_, sample)| Some(spent(sample)? / sample.seconds * 100.0)))
            };
            let cpu = [percent(|sample| sample.cpu_seconds), percent(|sample| sample.broker_seconds)];
            (layout.name(bench), [&[0.5, 0.99, 1.0].map(percentile)[..], &cpu].concat())
        };
        report::heading(&format!("POST to row, {rate} requests a second"));
        let columns = "Pipeline | p50, ms | p99, ms | Slowest, ms | Apps, % of a core | Broker, % of a core";
        report::table(columns, layouts.iter().zip(rounds).map(row));
    }
}

struct Paced<'a> {
    pipeline: Pipeline<'a>,
    rate: usize,
    bench: &'a Bench,
}

impl Paced<'_> {
    /// The latency of each row in milliseconds, sorted, and what they have cost.
    fn round(&self, requests: usize) -> (Vec<f64>, Sample) {
        let (purchases, url, next) = (self.bench.purchases(), self.pipeline.apps[0].url(), AtomicUsize::new(0));
        let (first, gap) = (Instant::now() + Duration::from_millis(50), 1.0 / self.rate as f64);
        let due = |id: usize| first + Duration::from_secs_f64(gap * id as f64);
        let send = || {
            let client = http::Client::default();
            for id in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&id| id < requests) {
                std::thread::sleep(due(id).saturating_duration_since(Instant::now()));
                let headers = [("content-type", "application/json"), ("username", &purchases.buyer(id))];
                let answer = client.post(&url, &headers, purchases.json(id).as_bytes()).unwrap();
                assert!(matches!(answer.status, 200 | 202), "{}", answer.body);
            }
        };
        let expected: Vec<_> = (0..requests).filter(|&id| passes_filter(id)).collect();
        let mut arrivals = Vec::new();
        let sample = running::measure(self.bench, &self.pipeline.apps, || {
            std::thread::scope(|scope| {
                (0..SENDERS).for_each(|_| drop(scope.spawn(send)));
                arrivals = self.watch(expected.len());
            });
            requests
        });
        arrivals.sort();
        assert!(arrivals.iter().map(|(id, ..)| id).eq(&expected), "rows are lost or doubled");
        assert!(arrivals.iter().all(|(id, buyer, _)| *buyer == purchases.buyer(*id).to_uppercase()));
        self.bench.database.run(&format!("TRUNCATE {}", self.pipeline.table));
        let mut millis: Vec<_> = arrivals.iter().map(|(id, _, at)| (*at - due(*id)).as_secs_f64() * 1000.0).collect();
        millis.sort_by(f64::total_cmp);
        (millis, sample)
    }

    /// Each row's id and buyer, and when another connection first saw it. The one sink commits them in order.
    fn watch(&self, rows: usize) -> Vec<(usize, String, Instant)> {
        let mut client = self.bench.database.connect();
        // The planner takes the emptied table for small, and would read all of it each time.
        client.batch_execute("SET enable_seqscan = off").unwrap();
        let query =
            format!("SELECT arrival, id, buyer FROM {} WHERE arrival > $1 ORDER BY arrival", self.pipeline.table);
        let (query, mut arrivals, mut last, mut moved) =
            (client.prepare(&query).unwrap(), Vec::new(), 0i64, Instant::now());
        while arrivals.len() < rows {
            assert!(moved.elapsed() < PATIENCE, "only {} of {rows} rows came", arrivals.len());
            std::thread::sleep(POLL);
            for row in client.query(&query, &[&last]).unwrap() {
                (last, moved) = (row.get(0), Instant::now());
                arrivals.push((row.get::<_, i64>(1) as usize, row.get(2), moved));
            }
        }
        arrivals
    }
}
