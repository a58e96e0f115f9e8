//! Whole pipelines under as many requests as they take. A round ends with its last row.

use std::time::{Duration, Instant};

use leat_harness::{PATIENCE, until};
use rdkafka::Message;

use crate::bento::Tuning;
use crate::contest::{self, Contender, Entrant};
use crate::pipeline::{Layout, Pipeline};
use crate::programs::Stack;
use crate::purchases::{AMOUNTS, Purchases, SCATTER, id_in, passes_filter};
use crate::running::{self, Sample};
use crate::servers::Bench;
use crate::{report, wrk};

pub fn run(bench: &Bench) {
    let entrant = |layout: Layout| {
        let pipeline = Pipeline::start(bench, layout, Tuning::Throughput);
        Entrant::new(&layout.name(bench), layout.stack.is_peer(), Loaded { bench, pipeline, rows: 0 })
    };
    let layouts = Layout::all(bench, &[Layout::four_apps(Stack::Spring), Layout::fused(Stack::Bento)]);
    let outcomes = contest::hold(bench, &mut Vec::from_iter(layouts.into_iter().map(entrant)), &bench.purchases());
    report::comparison(&format!("POST to row at full load, {} connections", bench.settings.connections[0]), &outcomes);
}

struct Loaded<'a> {
    bench: &'a Bench,
    pipeline: Pipeline<'a>,
    /// Those of the rounds before.
    rows: usize,
}

impl Contender for Loaded<'_> {
    fn round(&mut self, purchases: &Purchases, _: usize) -> Sample {
        let Self { bench, pipeline: Pipeline { apps, topics, table }, rows } = self;
        let mut client = bench.database.connect();
        let query = format!("SELECT coalesce(max(arrival), 0) FROM {table}");
        let mut last_row = || client.query_one(&query, &[]).unwrap().get::<_, i64>(0) as usize;
        let sample = running::measure(bench, apps, || {
            let (answered, _) = wrk::post(bench, &apps[0].url(), purchases, bench.settings.connections[0]);
            // The filter drops one in a hundred, and may have had a few more among the requests that were cut off.
            let (least, began) = (*rows + (answered * 99 / 100).saturating_sub(10), Instant::now());
            while last_row() < least {
                assert!(began.elapsed() < PATIENCE, "the rows have not come");
                std::thread::sleep(Duration::from_millis(10));
            }
            answered
        });
        let mut kept = 0;
        until("the rows to be those of the first topic", || {
            topics[0].read_round(|record| {
                kept += usize::from(passes_filter(id_in(str::from_utf8(record.payload().unwrap()).unwrap()).unwrap()));
            });
            let is_right =
                format!("buyer = 'USER-' || id * {SCATTER} % {} AND amount = id % {AMOUNTS} + 0.25", purchases.keys);
            let counts =
                bench.database.run(&format!("SELECT count(*), count(*) FILTER (WHERE {is_right}) FROM {table}"));
            counts == [format!("{kept}|{kept}")]
        });
        *rows += kept;
        bench.database.run(&format!("TRUNCATE {table}"));
        topics[1..].iter_mut().for_each(|topic| topic.end_round(topic.ends()));
        sample
    }

    fn start_seconds(&self) -> Option<f64> {
        None
    }
}
