//! A program under measurement.

use std::process::Command;
use std::time::{Duration, Instant};

use leat_harness::{Process, cpu_seconds, thread_cpu_seconds};

use crate::servers::Bench;

/// Long enough to restore a large state.
const LONGEST_START: Duration = Duration::from_secs(900);

/// What Bento and Kafka Connect log in place of "ready".
const READY: [&str; 3] =
    ["Receiving HTTP messages at", "Input type kafka_franz is now active", "Sink task finished initialization"];

/// What one round cost.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub records: usize,
    pub seconds: f64,
    /// Without `compiling`. `None` where there is no process to watch.
    pub cpu_seconds: Option<f64>,
    /// The CPU time of a JVM's compilers, which a longer run would no longer spend.
    pub compiling: f64,
    /// What the broker has spent meanwhile, likewise.
    pub broker_seconds: Option<f64>,
    pub peak_mib: Option<f64>,
}

impl Sample {
    pub fn rate(&self) -> f64 {
        self.records as f64 / self.seconds
    }

    pub fn cpu_micros(&self) -> Option<f64> {
        Some(self.cpu_seconds? * 1e6 / self.records as f64)
    }

    pub fn broker_micros(&self) -> Option<f64> {
        Some(self.broker_seconds? * 1e6 / self.records as f64)
    }

    pub fn total_micros(&self) -> Option<f64> {
        Some(self.cpu_micros()? + self.broker_micros()?)
    }
}

pub struct Running {
    pub process: Process,
    /// From its launch until it says that it is ready.
    pub start_seconds: f64,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let (began, mut process) = (Instant::now(), Process::start(command));
        while !process.is_ready() && !READY.iter().any(|words| process.log().contains(words)) {
            assert!(process.has_exited().is_none() && began.elapsed() < LONGEST_START, "{command:?} did not start");
            std::thread::sleep((began.elapsed() / 100).clamp(Duration::from_millis(1), Duration::from_millis(50)));
        }
        Self { process, start_seconds: began.elapsed().as_secs_f64() }
    }

    /// Where it takes requests.
    pub fn url(&self) -> String {
        let log = self.process.log();
        let of_bento = log.split_once("Receiving HTTP messages at: ").and_then(|(_, rest)| rest.split('"').next());
        of_bento.map_or_else(|| self.process.url(), str::to_owned)
    }

    pub fn measure(&self, bench: &Bench, work: impl FnOnce() -> usize) -> Sample {
        measure(bench, std::slice::from_ref(self), work)
    }
}

/// What these programs together, and the broker, spend on `work`, which returns the number of records.
pub fn measure(bench: &Bench, programs: &[Running], work: impl FnOnce() -> usize) -> Sample {
    let ids = Vec::from_iter(programs.iter().map(|running| running.process.id()));
    // Resets the peak of resident memory.
    ids.iter().for_each(|id| std::fs::write(format!("/proc/{id}/clear_refs"), "5").unwrap());
    let spent = || [&ids[..], bench.broker.as_slice()].map(spent_by);
    let (before, began) = (spent(), Instant::now());
    let records = work();
    let (seconds, after) = (began.elapsed().as_secs_f64(), spent());
    let [(cpu, compiling), (broker, _)] =
        [0, 1].map(|at| ((after[at].0 - before[at].0).max(0.0), after[at].1 - before[at].1));
    let peak_mib = Some(programs.iter().map(|running| running.process.memory("VmHWM")).sum());
    let broker_seconds = bench.broker.map(|_| broker);
    Sample { records, seconds, cpu_seconds: Some(cpu), compiling, broker_seconds, peak_mib }
}

/// The CPU seconds of these processes so far: all but compiling, and compiling.
fn spent_by(processes: &[u32]) -> (f64, f64) {
    // The kernel keeps 15 bytes of HotSpot's "C1 CompilerThread0" and "C2 CompilerThread0".
    let compiling: f64 = processes.iter().map(|&id| thread_cpu_seconds(id, " CompilerThre")).sum();
    // The broker here checks retention every 2 s to keep the disk free, where Kafka's default is every five minutes.
    let working = processes.iter().map(|&id| cpu_seconds(id) - thread_cpu_seconds(id, "kafka-scheduler"));
    (working.sum::<f64>() - compiling, compiling)
}
