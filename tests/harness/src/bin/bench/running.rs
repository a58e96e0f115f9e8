//! A program under measurement.

use std::process::Command;
use std::time::{Duration, Instant};

use leat_harness::Process;

/// Long enough to restore a large state.
const LONGEST_START: Duration = Duration::from_secs(900);

/// What one round cost.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub records: usize,
    pub seconds: f64,
    /// Without `compiling`. `None` where there is no process to watch.
    pub cpu_seconds: Option<f64>,
    /// The CPU time of a JVM's compilers, which a longer run would no longer spend.
    pub compiling: f64,
    pub peak_mib: Option<f64>,
}

impl Sample {
    pub fn rate(&self) -> f64 {
        self.records as f64 / self.seconds
    }

    pub fn cpu_micros(&self) -> Option<f64> {
        Some(self.cpu_seconds? * 1e6 / self.records as f64)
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
        while !process.is_ready() {
            assert!(process.has_exited().is_none() && began.elapsed() < LONGEST_START, "{command:?} did not start");
            std::thread::sleep((began.elapsed() / 100).clamp(Duration::from_millis(1), Duration::from_millis(50)));
        }
        Self { process, start_seconds: began.elapsed().as_secs_f64() }
    }

    /// `work` returns the number of records.
    pub fn measure(&self, work: impl FnOnce() -> usize) -> Sample {
        // Resets the peak of resident memory.
        std::fs::write(format!("/proc/{}/clear_refs", self.process.id()), "5").unwrap();
        let (compiled, cpu, began) = (self.compiler_seconds(), self.process.cpu_seconds(), Instant::now());
        let records = work();
        let (seconds, cpu) = (began.elapsed().as_secs_f64(), self.process.cpu_seconds() - cpu);
        let compiling = self.compiler_seconds() - compiled;
        let (cpu_seconds, peak_mib) = (Some((cpu - compiling).max(0.0)), Some(self.process.memory("VmHWM")));
        Sample { records, seconds, cpu_seconds, compiling, peak_mib }
    }

    fn compiler_seconds(&self) -> f64 {
        // The kernel keeps 15 bytes of HotSpot's "C1 CompilerThread0" and "C2 CompilerThread0".
        self.process.thread_cpu_seconds(" CompilerThre")
    }
}
