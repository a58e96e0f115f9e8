//! From a POST to its row, through `http | filter | transform | jdbc`. The load is open-loop: each request has its
//! time, and its latency counts from then, however late it is sent.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use leat_harness::{PATIENCE, http, unique};

use crate::programs::{self, Job, Stack};
use crate::purchases::passes_filter;
use crate::report::{self, cell};
use crate::running::Running;
use crate::servers::Bench;
use crate::topic::{PARTITIONS, Topic};

const SENDERS: usize = 64;
/// How often the table is asked for new rows, and so about the most that the asking adds.
const POLL: Duration = Duration::from_millis(2);

pub fn run(bench: &Bench) {
    let others = (0..bench.settings.against.len()).map(|index| (Stack::Against(index), "exactly-once"));
    let cases = [(Stack::Leat, "exactly-once"), (Stack::Leat, "at-least-once")].into_iter().chain(others);
    let requests = bench.settings.rate * bench.settings.seconds * 3;
    let start = |(stack, guarantee)| (Pipeline::start(bench, stack, guarantee), Vec::new());
    let mut pipelines: Vec<_> = cases.clone().map(start).collect();
    // The broker's JIT compiler has seen few small transactions before this.
    for (pipeline, _) in &pipelines {
        pipeline.round(requests * 3);
    }
    for _ in 0..bench.settings.rounds {
        pipelines.iter_mut().for_each(|(pipeline, rounds)| rounds.push(pipeline.round(requests)));
    }
    let row = |((stack, guarantee), (_, rounds)): ((Stack, &str), &(_, Vec<Vec<f64>>))| {
        let percentile =
            |share: f64| cell(rounds.iter().map(|sorted| sorted[(sorted.len() as f64 * share).ceil() as usize - 1]));
        (format!("{}, {guarantee}", stack.name(bench, Job::Rows)), [0.5, 0.99, 1.0].map(percentile).into())
    };
    report::heading(&format!("POST to row through four apps, {} requests a second", bench.settings.rate));
    report::table("Pipeline | p50, ms | p99, ms | Slowest, ms", cases.zip(&pipelines).map(row));
}

struct Pipeline<'a> {
    apps: Vec<Running>,
    _topics: [Topic<'a>; 3],
    table: String,
    bench: &'a Bench,
}

impl<'a> Pipeline<'a> {
    fn start(bench: &'a Bench, stack: Stack, guarantee: &str) -> Self {
        let table = unique("arrivals").replace('-', "_");
        let columns = "arrival bigserial PRIMARY KEY, id bigint, buyer text, amount numeric";
        bench.database.run(&format!("CREATE TABLE {table} ({columns})"));
        let topics = [(); 3].map(|()| Topic::new(&bench.kafka, PARTITIONS));
        let places = ["", &topics[0].name, &topics[1].name, &topics[2].name, &table];
        let start = |(job, ends): (Job, &[&str])| {
            let mut command = programs::command(bench, stack, job, ends[0], ends[1]);
            command.args(["--guarantee", guarantee]).args((job == Job::Rows).then_some("--columns=id,buyer,amount"));
            Running::start(&mut command)
        };
        let jobs = [Job::Ingest, Job::Filter, Job::Transform, Job::Rows];
        Self { apps: jobs.into_iter().zip(places.windows(2)).map(start).collect(), _topics: topics, table, bench }
    }

    /// The latency of each row in milliseconds, sorted.
    fn round(&self, requests: usize) -> Vec<f64> {
        let (purchases, url, next) = (self.bench.purchases(), self.apps[0].process.url(), AtomicUsize::new(0));
        let (first, gap) = (Instant::now() + Duration::from_millis(200), 1.0 / self.bench.settings.rate as f64);
        let due = |id: usize| first + Duration::from_secs_f64(gap * id as f64);
        let send = || {
            let client = http::Client::default();
            for id in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&id| id < requests) {
                std::thread::sleep(due(id).saturating_duration_since(Instant::now()));
                let headers = [("content-type", "application/json"), ("username", &purchases.buyer(id))];
                let answer = client.post(&url, &headers, purchases.json(id).as_bytes()).unwrap();
                assert_eq!(answer.status, 202, "{}", answer.body);
            }
        };
        let expected: Vec<_> = (0..requests).filter(|&id| passes_filter(id)).collect();
        let mut arrivals = std::thread::scope(|scope| {
            (0..SENDERS).for_each(|_| drop(scope.spawn(send)));
            self.watch(expected.len())
        });
        arrivals.sort();
        assert!(arrivals.iter().map(|(id, ..)| id).eq(&expected), "rows are lost or doubled");
        assert!(arrivals.iter().all(|(id, buyer, _)| *buyer == purchases.buyer(*id).to_uppercase()));
        self.bench.database.run(&format!("TRUNCATE {}", self.table));
        let mut millis: Vec<_> = arrivals.iter().map(|(id, _, at)| (*at - due(*id)).as_secs_f64() * 1000.0).collect();
        millis.sort_by(f64::total_cmp);
        millis
    }

    /// Each row's id and buyer, and when another connection first saw it. The one sink commits them in order.
    fn watch(&self, rows: usize) -> Vec<(usize, String, Instant)> {
        let mut client = self.bench.database.connect();
        // The planner takes the emptied table for small, and would read all of it each time.
        client.batch_execute("SET enable_seqscan = off").unwrap();
        let query = format!("SELECT arrival, id, buyer FROM {} WHERE arrival > $1 ORDER BY arrival", self.table);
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
