//! `http | filter | transform | jdbc`, as each stack runs it.

use leat_harness::unique;

use crate::bento::{self, Tuning};
use crate::programs::{self, Job, Stack};
use crate::running::Running;
use crate::servers::Bench;
use crate::topic::{PARTITIONS, Topic};

#[derive(Clone, Copy)]
pub struct Layout {
    pub stack: Stack,
    /// It has two processes, with one topic between them.
    pub is_fused: bool,
    pub options: &'static [&'static str],
}

impl Layout {
    pub fn fused(stack: Stack) -> Self {
        Self { stack, is_fused: true, options: &[] }
    }

    pub fn four_apps(stack: Stack) -> Self {
        Self { is_fused: false, ..Self::fused(stack) }
    }

    /// Leat's two, these peers', and the four apps of other builds.
    pub fn all(bench: &Bench, peers: &[Self]) -> Vec<Self> {
        let peers = peers.iter().copied().filter(|peer| bench.settings.wants(peer.stack));
        let others = (0..bench.settings.against.len()).map(|index| Self::four_apps(Stack::Against(index)));
        [Self::fused(Stack::Leat), Self::four_apps(Stack::Leat)].into_iter().chain(peers).chain(others).collect()
    }

    pub fn name(self, bench: &Bench) -> String {
        let shape = match self.stack {
            Stack::Bento => "two processes",
            _ if self.is_fused => "fused",
            _ => "four apps",
        };
        let options = String::from_iter(self.options.iter().map(|option| format!(", `{option}`")));
        format!("{}, {shape}{options}", self.stack.name(bench, Job::Fused))
    }
}

pub struct Pipeline<'a> {
    /// The first field, so that they end before their topics go.
    pub apps: Vec<Running>,
    pub topics: Vec<Topic<'a>>,
    /// Its column `arrival` counts the rows.
    pub table: String,
}

impl<'a> Pipeline<'a> {
    pub fn start(bench: &'a Bench, Layout { stack, is_fused, options }: Layout, tuning: Tuning) -> Self {
        let table = unique("arrivals").replace('-', "_");
        let columns = "id bigint, buyer text, amount numeric, arrival bigserial PRIMARY KEY";
        bench.database.run(&format!("CREATE TABLE {table} ({columns})"));
        let jobs: &[Job] = if is_fused {
            &[Job::Ingest, Job::Fused]
        } else {
            &[Job::Ingest, Job::Filter, Job::Transform, Job::Summaries]
        };
        let topics = Vec::from_iter(jobs[1..].iter().map(|_| Topic::new(&bench.kafka, PARTITIONS)));
        let places = Vec::from_iter([""].into_iter().chain(topics.iter().map(|topic| &*topic.name)).chain([&*table]));
        let start = |(&job, &[input, output]): (&Job, &[&str; 2])| {
            let mut command = match stack {
                Stack::Bento => bento::command(bench, job, tuning, input, output),
                _ => programs::command(bench, stack, job, input, output),
            };
            Running::start(command.args(options))
        };
        Self { apps: jobs.iter().zip(places.array_windows()).map(start).collect(), topics, table }
    }
}
