use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use crate::{http, until, until_some};

/// A program of this workspace, from the folder that the caller was built into.
pub fn binary(name: &str) -> Command {
    let caller = std::env::current_exe().unwrap();
    let found =
        caller.ancestors().skip(1).take(2).map(|folder| folder.join(name)).find(|path: &PathBuf| path.is_file());
    let mut command =
        Command::new(found.unwrap_or_else(|| panic!("{name} is not built; run the tests with tests/run")));
    for (variable, _) in std::env::vars_os().filter(|(variable, _)| variable.to_string_lossy().starts_with("LEAT_")) {
        command.env_remove(variable);
    }
    command
}

pub fn leat(arguments: &[&str]) -> Command {
    let mut command = binary("leat");
    command.args(arguments);
    command
}

/// A running program, with what it has printed. It is killed when dropped.
pub struct Process {
    child: Child,
    streams: [Arc<Mutex<String>>; 2],
    readers: Vec<JoinHandle<()>>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let streams = [Arc::default(), Arc::default()];
        let readers = vec![
            collect(child.stdout.take().unwrap(), &streams[0]),
            collect(child.stderr.take().unwrap(), &streams[1]),
        ];
        Self { child, streams, readers }
    }

    #[track_caller]
    pub fn ready(command: &mut Command) -> Self {
        let mut process = Self::start(command);
        process.until_ready();
        process
    }

    /// Runs to the end, and expects this exit status.
    #[track_caller]
    pub fn finish(command: &mut Command, status: i32) -> Self {
        let mut process = Self::start(command);
        assert_eq!(process.exit().code(), Some(status), "{command:?}");
        process
    }

    pub fn stdout(&self) -> String {
        self.streams[0].lock().unwrap().clone()
    }

    pub fn log(&self) -> String {
        self.streams[1].lock().unwrap().clone()
    }

    pub fn is_ready(&self) -> bool {
        self.log().lines().any(|line| line.ends_with(": ready") || line.starts_with("ready"))
    }

    #[track_caller]
    pub fn until_ready(&mut self) {
        until("the process to be ready", || {
            assert!(self.has_exited().is_none() || self.is_ready(), "it exited before it was ready");
            self.is_ready()
        });
    }

    #[track_caller]
    pub fn until_logged(&self, text: &str) {
        until(&format!("{text:?} in the log"), || self.log().contains(text));
    }

    #[track_caller]
    pub fn assert_logged(&self, text: &str) {
        assert!(self.log().contains(text), "{text:?} is not in the log");
    }

    /// What the `log` sink has printed, without the start of each line.
    pub fn logged_values(&self) -> Vec<String> {
        self.stdout().lines().filter_map(|line| Some(line.split_once(" : ")?.1.to_owned())).collect()
    }

    /// The rest of the last line in which an app, whose name ends so, says this.
    #[track_caller]
    pub fn said(&self, app: &str, text: &str) -> String {
        let log = self.log();
        let line = log.lines().rev().find_map(|line| line.split_once(&format!("{app}: {text} ")));
        line.unwrap_or_else(|| panic!("{app} has not said {text:?}")).1.to_owned()
    }

    #[track_caller]
    pub fn url(&self) -> String {
        self.said("", "listening on")
    }

    /// The process that `leat run` last started for an app.
    #[track_caller]
    pub fn child_id(&self, app: &str) -> u32 {
        self.said(app, "started as process").parse().unwrap()
    }

    /// The sum of a metric's series.
    #[track_caller]
    pub fn metric(&self, app: &str, name: &str) -> f64 {
        let page = http::get(&format!("{}/metrics", self.said(app, "health and metrics on"))).body;
        let series = page.lines().filter(|line| line.strip_prefix(name).is_some_and(|rest| rest.starts_with('{')));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    /// `check` is `live` or `ready`.
    #[track_caller]
    pub fn health(&self, app: &str, check: &str) -> http::Answer {
        http::get(&format!("{}/health/{check}", self.said(app, "health and metrics on")))
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        Self::signal_id(self.id(), signal);
    }

    pub fn signal_id(id: u32, signal: Signal) {
        kill_process(Pid::from_raw(id as i32).unwrap(), signal).unwrap();
    }

    pub fn is_frozen(&self) -> bool {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id()));
        status.is_ok_and(|status| status.contains("T (stopped)"))
    }

    pub fn kill_if_alive(id: u32) {
        let _ = kill_process(Pid::from_raw(id as i32).unwrap(), Signal::KILL);
    }

    pub fn has_exited(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// Waits until it, and every process that shares its output, has ended.
    #[track_caller]
    pub fn exit(&mut self) -> ExitStatus {
        let status = until_some("the process to exit", || self.has_exited());
        until("its children to exit", || self.readers.iter().all(JoinHandle::is_finished));
        status
    }

    /// Sends SIGTERM, and expects a clean exit.
    #[track_caller]
    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.exit().code(), Some(0));
    }

    /// In MiB: `VmRSS` now, or `VmHWM` at its peak.
    pub fn memory(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    /// User and system time of all its threads.
    pub fn cpu_seconds(&self) -> f64 {
        cpu_seconds(self.id())
    }

    /// Each has one main thread.
    pub fn kafka_clients(&self) -> usize {
        thread_stats(self.id(), "rdk:main").count()
    }

    pub fn open_files(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap().count()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let (exit, is_frozen) = (self.child.try_wait().ok().flatten(), self.is_frozen());
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let state =
                exit.map_or_else(|| if is_frozen { "frozen" } else { "running" }.to_owned(), |it| it.to_string());
            let log = self.log();
            let (letters, mut lines): (Vec<_>, Vec<_>) =
                log.lines().partition(|line| line.contains("is a dead letter"));
            // They would crowd out the rest, but the last shows until when the app was at work.
            lines.extend(letters.last());
            let last = lines[lines.len().saturating_sub(40)..].join("\n");
            eprintln!("--- the log of process {} ({state})\n{last}", self.id());
            let output = self.stdout();
            let lines: Vec<_> = output.lines().collect();
            eprintln!("--- and its output\n{}", lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}

/// Of any process.
pub fn cpu_seconds(process: u32) -> f64 {
    cpu_seconds_in(&std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap())
}

/// The same, of the threads that have this in their name.
pub fn thread_cpu_seconds(process: u32, name: &str) -> f64 {
    thread_stats(process, name).map(|stat| cpu_seconds_in(&stat)).sum()
}

fn thread_stats(process: u32, name: &str) -> impl Iterator<Item = String> {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).unwrap();
    let stats = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("stat")).ok());
    stats.filter(move |stat| stat.contains(name))
}

fn cpu_seconds_in(stat: &str) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_SECOND
}

fn collect(stream: impl Read + Send + 'static, into: &Arc<Mutex<String>>) -> JoinHandle<()> {
    let into = into.clone();
    std::thread::spawn(move || {
        for line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
            into.lock().unwrap().extend([&*String::from_utf8_lossy(&line), "\n"]);
        }
    })
}
