//! Lets a test kill or freeze an app exactly between two commits, which no signal from outside can hit.
//!
//! `LEAT_TEST_FAULT=KILL:after-write:3` kills the process the third time it passes that boundary; `STOP` freezes it,
//! and `PANIC` panics there.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};

use rustix::process::{Signal, getpid, kill_process};

struct Fault {
    /// `None` for a panic.
    signal: Option<Signal>,
    boundary: String,
    passes_left: AtomicI64,
}

static FAULT: LazyLock<Option<Fault>> = LazyLock::new(|| {
    let setting = std::env::var("LEAT_TEST_FAULT").ok()?;
    let [signal, boundary, passes] = setting.split(':').collect::<Vec<_>>().try_into().ok()?;
    let signal = (signal != "PANIC").then(|| if signal == "STOP" { Signal::STOP } else { Signal::KILL });
    Some(Fault { signal, boundary: boundary.to_owned(), passes_left: AtomicI64::new(passes.parse().ok()?) })
});

pub fn boundary(name: &str) {
    if let Some(fault) = FAULT.as_ref().filter(|fault| fault.boundary == name)
        && fault.passes_left.fetch_sub(1, Ordering::Relaxed) == 1
    {
        tracing::warn!("LEAT_TEST_FAULT strikes {name}");
        let _ = kill_process(getpid(), fault.signal.expect("LEAT_TEST_FAULT asks for a panic"));
        // The signal may reach this thread a moment after the call returns.
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
}
