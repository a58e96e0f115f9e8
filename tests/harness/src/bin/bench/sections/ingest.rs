//! HTTP servers under a closed-loop load from `wrk`.

use std::cell::Cell;

use rdkafka::Message;

use crate::chart::{self, Bar};
use crate::contest::{self, Contender, Entrant};
use crate::programs::{self, Job, Stack};
use crate::purchases::{Purchases, id_in};
use crate::running::{Running, Sample};
use crate::servers::Bench;
use crate::topic::{PARTITIONS, Topic};
use crate::{report, wrk};

pub fn run(bench: &Bench) -> Vec<Bar> {
    let (connections, mut bars) = (Cell::new(0), Vec::new());
    let entrant = |stack: Stack| {
        let topic = Topic::new(&bench.kafka, PARTITIONS);
        let running = Running::start(&mut programs::command(bench, stack, Job::Ingest, "", &topic.name));
        let topic = (stack != Stack::Floor).then_some(topic);
        let server = Server { running, topic, bench, connections: &connections, before: None, unanswered: 0 };
        Entrant::new(stack.name(bench, Job::Ingest), stack.is_peer(), server)
    };
    let mut entrants: Vec<_> = Job::Ingest.stacks(bench).map(entrant).collect();
    for (index, purchases) in bench.purchases_of_each_size().enumerate() {
        for &count in &bench.settings.connections {
            connections.set(count);
            let (work, size) = (format!("Ingest, {count} connections"), report::number(purchases.size as f64));
            let outcomes = contest::hold(bench, &mut entrants, &purchases);
            report::comparison(&format!("{work}, {size}-byte records"), &outcomes);
            bars.extend(chart::bars(&work, &outcomes).into_iter().filter(|_| index == 0));
        }
    }
    bars
}

struct Server<'a> {
    running: Running,
    topic: Option<Topic<'a>>,
    bench: &'a Bench,
    connections: &'a Cell<usize>,
    /// Requests that the load cuts off as it ends may be written, even during the next round. These are their bodies,
    before: Option<Purchases>,
    /// and the most that can still come.
    unanswered: usize,
}

impl Server<'_> {
    fn check(&mut self, purchases: &Purchases, answered: usize) {
        let (Some(topic), mut written) = (&mut self.topic, 0) else { return };
        let before = self.before.replace(purchases.clone());
        topic.read_round(|record| {
            let value = str::from_utf8(record.payload().unwrap()).unwrap();
            let id = id_in(value).unwrap_or_else(|| panic!("{value} is no purchase"));
            assert!(value == purchases.json(id) || before.as_ref().is_some_and(|before| value == before.json(id)));
            assert_eq!(record.key(), Some(purchases.buyer(id).as_bytes()));
            written += 1;
        });
        let most = answered + self.unanswered + self.connections.get();
        assert!((answered..=most).contains(&written), "{answered} requests were answered, and {written} written");
        self.unanswered = most - written;
    }
}

impl Contender for Server<'_> {
    fn round(&mut self, purchases: &Purchases, _: usize) -> Sample {
        let mut seconds = 0.0;
        let sample = self.running.measure(self.bench, || {
            let answered;
            (answered, seconds) = wrk::post(self.bench, &self.running.url(), purchases, self.connections.get());
            answered
        });
        self.check(purchases, sample.records);
        Sample { seconds, ..sample }
    }

    fn start_seconds(&self) -> Option<f64> {
        Some(self.running.start_seconds)
    }
}
