//! How long each program takes to start, and what it then costs with nothing to do.

use std::time::{Duration, Instant};

use crate::outputs::{self, Output};
use crate::programs::{self, Job, Stack};
use crate::report::{self, cell};
use crate::running::Running;
use crate::servers::Bench;
use crate::topic::{PARTITIONS, Topic};

const JOBS: [Job; 6] = [Job::Ingest, Job::Filter, Job::Transform, Job::Log, Job::Rows, Job::SumByMinute];

struct Idler<'a> {
    running: Running,
    _ends: (Topic<'a>, Box<dyn Output + 'a>),
}

/// Each start is in a new group, on topics that exist, while no other program starts.
pub fn run(bench: &Bench) {
    let all = JOBS.into_iter().flat_map(|job| job.stacks(bench).map(move |stack| (stack, job)));
    // A peer's transform is the same program as its filter.
    let programs: Vec<_> =
        all.filter(|&(stack, job)| stack != Stack::Floor && !(stack.is_peer() && job == Job::Transform)).collect();
    let mut figures = vec![[const { Vec::new() }; 3]; programs.len()];
    let stretch = Duration::from_secs(bench.settings.seconds as u64 * 3);
    for _ in 0..bench.settings.rounds {
        let idlers: Vec<_> = programs.iter().map(|&(stack, job)| start(bench, stack, job)).collect();
        // Lets the last one finish what it does after saying that it is ready.
        std::thread::sleep(stretch / 3);
        let (before, began): (Vec<_>, _) = (idlers.iter().map(Idler::cpu_seconds).collect(), Instant::now());
        std::thread::sleep(stretch);
        for ((idler, before), [starts, cpu, memory]) in idlers.iter().zip(before).zip(&mut figures) {
            starts.push(idler.running.start_seconds);
            cpu.push((idler.cpu_seconds() - before) / began.elapsed().as_secs_f64() * 100.0);
            memory.push(idler.running.process.memory("VmRSS"));
        }
    }
    let row = |(&(stack, job), figures): (&(Stack, Job), [Vec<f64>; 3])| {
        (format!("{}, {}", job.title(), stack.name(bench, job)), figures.map(cell).into())
    };
    report::heading("Starting and idling");
    report::table(
        "Program | Start to ready, s | Idle CPU, % of a core | Idle MiB",
        programs.iter().zip(figures).map(row),
    );
}

fn start(bench: &Bench, stack: Stack, job: Job) -> Idler<'_> {
    let (input, output) = (Topic::new(&bench.kafka, PARTITIONS), outputs::of(bench, stack, job, PARTITIONS));
    let running = Running::start(&mut programs::command(bench, stack, job, &input.name, output.name()));
    Idler { running, _ends: (input, output) }
}

impl Idler<'_> {
    fn cpu_seconds(&self) -> f64 {
        self.running.process.cpu_seconds()
    }
}
