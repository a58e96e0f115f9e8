//! A process that outlives the one that started it, and that a later one can take up again.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};

/// Becomes the program once it reads a line, and ends if its input closes first.
const GATE: &str = r#"read -r _ && exec "$0" "$@" </dev/null"#;

/// Names one process for good. Its number alone could come to mean another.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Detached {
    pub pid: u32,
    /// The machine's boot, and the clock tick at which the process began.
    birth: String,
}

/// A process that has a name but has yet to run its program. It only does once it is released, so a starter that
/// stores the name first never leaves a program running that it does not know of, whenever it is killed.
pub struct Held {
    pub process: Detached,
    gate: ChildStdin,
}

impl Held {
    /// Both outputs go to `log`. A variable with no value is removed.
    pub fn start<'a>(
        words: &[impl AsRef<OsStr>],
        environment: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
        log: File,
    ) -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", GATE]).args(words);
        for (name, value) in environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        // In a group of its own, Ctrl-C does not reach it, and a signal to it reaches what it has started too.
        let mut child = command.stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log).process_group(0).spawn()?;
        let (pid, gate) = (child.id(), child.stdin.take());
        let birth = birth(pid);
        std::thread::Builder::new().stack_size(64 << 10).spawn(move || child.wait())?;
        let (birth, gate) = birth.zip(gate).ok_or_else(|| io::Error::other("it ended at once"))?;
        Ok(Self { process: Detached { pid, birth }, gate })
    }

    pub fn release(mut self) -> io::Result<()> {
        self.gate.write_all(b"\n")
    }
}

impl Detached {
    pub fn is_alive(&self) -> bool {
        birth(self.pid).is_some_and(|birth| birth == self.birth)
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    fn signal(&self, signal: Signal) {
        if let Some(group) = Pid::from_raw(self.pid as i32).filter(|_| self.is_alive()) {
            let _ = kill_process_group(group, signal);
        }
    }
}

/// `None` for a process that has ended, even if no parent has collected it.
fn birth(pid: u32) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name in brackets may hold anything.
    let fields: Vec<_> = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace().collect();
    let (state, threads, ticks) = (*fields.first()?, *fields.get(17)?, fields.get(19)?);
    // While other threads are still ending, the files and locks of a zombie are open.
    let has_ended = matches!(state, "Z" | "X") && matches!(threads, "0" | "1");
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    (!has_ended).then(|| format!("{}:{ticks}", boot.trim()))
}
