use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::JoinHandle;

use leat_harness::http::{self, Answer, Client};
use leat_harness::{Kafka, Process, Signal, free_port, unique, until, until_some};
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{json_lines, sorted};

pub const TEXT: &[(&str, &str)] = &[("content-type", "text/plain")];

/// A server of one test's own, and a name for a stream. No app outlives it.
pub struct Server {
    pub kafka: Kafka,
    pub name: String,
    pub url: String,
    pub process: Process,
    pub folder: TempDir,
    command: Command,
}

impl Server {
    pub fn start() -> Self {
        Self::with(&[], &[])
    }

    pub fn with(options: &[&str], environment: &[(&str, &str)]) -> Self {
        Self::on(Kafka::shared(), options, environment)
    }

    pub fn on(kafka: Kafka, options: &[&str], environment: &[(&str, &str)]) -> Self {
        let (folder, port) = (TempDir::with_prefix("leat-server-").unwrap(), free_port());
        let mut command = kafka.leat(&["server", &format!("--port={port}")]);
        command.args(options).envs(environment.iter().copied()).current_dir(&folder);
        let process = Process::ready(&mut command);
        Self { kafka, name: unique("s"), url: format!("http://127.0.0.1:{port}"), process, folder, command }
    }

    pub fn kill(&mut self) {
        self.process.signal(Signal::KILL);
        self.process.exit();
    }

    pub fn start_again(&mut self) {
        self.process = Process::ready(&mut self.command);
    }

    pub fn start_again_with(&mut self, variable: &str, value: &str) {
        self.command.env(variable, value);
        self.start_again();
    }

    /// `NAME` in a word stands for the stream's name.
    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = self.kafka.leat(&[]);
        command.args(words.iter().map(|word| word.replace("NAME", &self.name))).env("LEAT_SERVER", &self.url);
        command
    }

    /// Runs `leat stream …`, and returns what it prints.
    #[track_caller]
    pub fn stream(&self, words: &[&str]) -> String {
        Process::finish(&mut self.command(&[&["stream"], words].concat()), 0).stdout().replace(&self.name, "NAME")
    }

    /// Runs `leat stream …`, and returns its complaint.
    #[track_caller]
    pub fn refusal(&self, words: &[&str], status: i32) -> String {
        Process::finish(&mut self.command(&[&["stream"], words].concat()), status).log().replace(&self.name, "NAME")
    }

    /// Returns the URL of its first app.
    #[track_caller]
    pub fn deploy(&self, definition: &str) -> String {
        self.stream(&["create", "NAME", definition, "--deploy"]);
        self.status()["apps"][0]["url"].as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn update(&self, properties: &str) -> String {
        self.stream(&["update", "NAME", "--properties", properties])
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let [url, body] = [&format!("{}{path}", self.url), body].map(|text| text.replace("NAME", &self.name));
        Client::default().call(method, &url, headers, body.as_bytes()).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let answer = self.call("GET", path, &[], "");
        assert_eq!(answer.status, 200, "{}", answer.body);
        serde_json::from_str(&answer.body).unwrap()
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.get("/leat/streams/NAME")
    }

    #[track_caller]
    pub fn until_status(&self, wanted: &str) -> Value {
        until_some(&format!("the stream to be {wanted}"), || {
            Some(self.status()).filter(|now| now["status"] == wanted && now["isBusy"] == false)
        })
    }

    /// The values of an app's waiting dead letters, sorted. They must be text.
    pub fn dead_letters(&self, label: &str) -> Vec<String> {
        let answer = self.call("GET", &format!("/leat/streams/NAME/apps/{label}/dead-letters"), &[], "");
        sorted(json_lines(&answer.body).iter().map(|letter| letter["value"].as_str().unwrap().to_owned()))
    }

    /// The state of each release, oldest first.
    pub fn history(&self) -> Vec<String> {
        let releases = self.get("/streams/deployments/history/NAME");
        releases.as_array().unwrap().iter().rev().map(|it| it["state"].as_str().unwrap().to_owned()).collect()
    }

    pub fn topic(&self, label: &str) -> String {
        format!("{}.{label}", self.name)
    }

    /// What the first instance of the `log` sink with this label has printed. It is read from its file, so the server
    /// need not run.
    pub fn logged(&self, label: &str) -> Vec<String> {
        let path = self.folder.path().join(format!("leat-server/streams/{}/{label}.log", self.name));
        let text = std::fs::read_to_string(path).unwrap();
        text.lines().filter_map(|line| Some(line.split_once(" log-sink : ")?.1.to_owned())).collect()
    }

    /// Posts a text, and waits for the line that `log` prints next.
    #[track_caller]
    pub fn echo(&self, url: &str, text: &str) -> String {
        let before = self.logged("log").len();
        http::send(url, TEXT, text);
        until_some("the next line of the log", || self.logged("log").get(before).cloned())
    }

    /// The processes that work in the server's folder, but for the server, each with its command line. This asks the
    /// kernel, and so also finds one that the server has lost track of.
    pub fn processes(&self) -> Vec<(u32, String)> {
        let folder = self.folder.path().canonicalize().unwrap();
        let found = std::fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| {
            let pid = entry.file_name().to_str()?.parse().ok().filter(|&pid| pid != self.process.id())?;
            (entry.path().join("cwd").read_link().ok()? == folder).then_some(())?;
            Some((pid, std::fs::read_to_string(entry.path().join("cmdline")).ok()?.replace('\0', " ")))
        });
        found.collect()
    }

    pub fn processes_of(&self, label: &str) -> Vec<(u32, String)> {
        let marks = [format!(" --label={} ", self.topic(label)), format!(".app.label={label} ")];
        self.processes().into_iter().filter(|(_, line)| marks.iter().any(|mark| line.contains(mark))).collect()
    }

    /// The one process of each of these apps. There are no others.
    #[track_caller]
    pub fn pids<const N: usize>(&self, labels: [&str; N]) -> [u32; N] {
        assert_eq!(self.processes().len(), N, "{:#?}", self.processes());
        labels.map(|label| self.processes_of(label)[0].0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.process.has_exited().is_none() {
            self.kill();
        }
        until("the apps to end", || {
            let left = self.processes();
            left.iter().for_each(|(pid, _)| Process::kill_if_alive(*pid));
            left.is_empty()
        });
        let logs = std::fs::read_dir(self.folder.path().join("leat-server/streams").join(&self.name));
        for path in logs.into_iter().flatten().flatten().map(|entry| entry.path()).filter(|_| std::thread::panicking())
        {
            let text = std::fs::read_to_string(&path).unwrap_or_default();
            let lines: Vec<_> = text.lines().filter(|line| !line.contains(" log-sink : ")).collect();
            eprintln!("--- {}\n{}", path.display(), lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}

/// Posts `{"n":0}`, `{"n":1}` and so on, with no retry: half on kept connections, and half on new ones.
pub struct Load {
    next: Arc<AtomicUsize>,
    stop: Arc<AtomicBool>,
    clients: Vec<JoinHandle<()>>,
}

impl Load {
    pub fn on(url: &str) -> Self {
        let (next, stop) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        let client = |keeps: bool| {
            let (url, next, stop) = (url.to_owned(), next.clone(), stop.clone());
            std::thread::spawn(move || {
                let mut client = Client::default();
                while !stop.load(Ordering::Relaxed) {
                    let body = format!(r#"{{"n":{}}}"#, next.fetch_add(1, Ordering::Relaxed));
                    let answer = client.post(&url, crate::support::JSON, body.as_bytes()).unwrap();
                    assert_eq!(answer.status, 202, "{}", answer.body);
                    if !keeps {
                        client = Client::default();
                    }
                    std::thread::sleep(std::time::Duration::from_millis(20));
                }
            })
        };
        let load = Self { clients: [true, true, false, false].map(client).into(), next, stop };
        load.go_on();
        load
    }

    /// Waits until more has been posted.
    #[track_caller]
    pub fn go_on(&self) {
        let before = self.next.load(Ordering::Relaxed);
        until("more posts", || {
            assert!(!self.clients.iter().any(JoinHandle::is_finished), "a request has failed");
            self.next.load(Ordering::Relaxed) > before + 20
        });
    }

    /// Returns how many were posted. Each was answered 202.
    #[track_caller]
    pub fn end(mut self) -> usize {
        self.go_on();
        self.stop.store(true, Ordering::Relaxed);
        self.clients.drain(..).for_each(|client| client.join().expect("a request has failed"));
        self.next.load(Ordering::Relaxed)
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}
