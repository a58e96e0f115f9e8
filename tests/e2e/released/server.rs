//! `server.db`, as after a restart of its machine: a stream is deployed, and none of its instances runs.

use std::os::unix::fs::PermissionsExt;

use leat_harness::{Process, Signal, free_port, http, until, until_some};
use serde_json::{Value, json};

use super::fixture::{Restored, sqlite};
use crate::support::JSON;

/// No app outlives it.
struct Server {
    url: String,
    process: Process,
    restored: Restored,
}

impl Server {
    fn start() -> Self {
        let (restored, port) = (Restored::new("server"), free_port());
        let folder = restored.folder.path();
        std::fs::create_dir(folder.join("leat-server")).unwrap();
        sqlite(&folder.join("leat-server/server.db"), &restored.sql().replace("/FOLDER", folder.to_str().unwrap()));
        std::fs::write(folder.join("feed-2.0"), "#!/bin/sh\nprintf '%s\\n' \"$@\"; exec sleep 600\n").unwrap();
        std::fs::set_permissions(folder.join("feed-2.0"), PermissionsExt::from_mode(0o755)).unwrap();
        let process = Process::ready(&mut restored.leat(&["server", &format!("--port={port}")]));
        Self { url: format!("http://127.0.0.1:{port}"), process, restored }
    }

    /// Runs `leat stream …`, and returns what it prints. `NAME` stands for the stream's name.
    #[track_caller]
    fn stream(&self, words: &[&str]) -> String {
        let mut command = self.restored.leat(&["stream"]);
        command.args(words.iter().map(|word| word.replace("NAME", &self.restored.name))).env("LEAT_SERVER", &self.url);
        Process::finish(&mut command, 0).stdout()
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        let answer = http::get(&format!("{}{}", self.url, path.replace("NAME", &self.restored.name)));
        assert_eq!(answer.status, 200, "{}", answer.body);
        let body = answer.body.replace(&self.restored.name, "NAME");
        serde_json::from_str(&body.replace(self.restored.folder.path().to_str().unwrap(), "/FOLDER")).unwrap()
    }

    #[track_caller]
    fn until_deployed(&self, stream: &str) -> Value {
        let status = || self.get(&format!("/leat/streams/{stream}"));
        until_some("the stream to be deployed", || Some(status()).filter(|now| now["status"] == "deployed"))
    }

    /// Posts a number, and returns all that `log` has printed once it has taken the total.
    #[track_caller]
    fn add(&self, n: u32) -> Vec<String> {
        http::send(self.until_deployed("NAME")["apps"][0]["url"].as_str().unwrap(), JSON, format!(r#"{{"n":{n}}}"#));
        self.restored.until_caught_up();
        let log = self.stream(&["logs", "NAME", "--app", "log"]);
        log.lines().filter_map(|line| Some(line.split_once(" log-sink : ")?.1.to_owned())).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.process.has_exited().is_none() {
            self.process.signal(Signal::KILL);
            self.process.exit();
        }
        // Apps outlive their server. They work in its folder, where nothing else does.
        let folder = self.restored.folder.path().canonicalize().unwrap();
        until("the apps to end", || {
            let all = std::fs::read_dir("/proc").unwrap().flatten();
            let apps = all.filter(|entry| entry.path().join("cwd").read_link().is_ok_and(|own| own == folder));
            let left: Vec<u32> = apps.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
            left.iter().copied().for_each(Process::kill_if_alive);
            left.is_empty()
        });
    }
}

/// These fields of each entry in a list.
fn fields(list: &Value, names: &[&str]) -> Value {
    list.as_array().unwrap().iter().map(|it| names.iter().map(|name| it[name].clone()).collect::<Value>()).collect()
}

#[test]
fn a_server_lists_its_streams_history_and_outside_apps_and_deploys_a_stored_stream() {
    let server = Server::start();
    server.until_deployed("NAME");
    let definition = r#"http --port=0 | aggregate --by="'all'" --expression=#sum(payload.n) | log"#;
    assert_eq!(
        fields(&server.get("/leat/streams"), &["name", "version", "definition", "properties", "description"]),
        json!([
            ["NAME", 2, definition, {"app.log.expression": "'total ' + payload"}, ""],
            ["NAME-draft", null, "time | log", {}, "Never deployed"],
            ["NAME-feed", null, "feed --greeting=hello | log", {"version.feed": "2.0"}, ""],
        ])
    );
    let history = |stream: &str| {
        let releases = server.get(&format!("/streams/deployments/history/{stream}"));
        fields(&releases, &["version", "state", "action", "created", "reason"])
    };
    assert_eq!(
        history("NAME"),
        json!([
            [2, "deployed", "update", 1_798_538_757_254_i64, null],
            [1, "superseded", "deploy", 1_798_538_756_403_i64, null],
        ])
    );
    assert_eq!(
        history("NAME-feed"),
        json!([
            [2, "failed", "update", 1_798_538_750_975_i64, "NAME-feed.feed has exited: it has said nothing"],
            [1, "undeployed", "deploy", 1_798_538_745_635_i64, null],
        ])
    );
    let apps = &server.get("/apps?search=feed")["_embedded"]["appRegistrationResourceList"];
    assert_eq!(
        fields(apps, &["type", "name", "version", "uri", "defaultVersion"]),
        json!([
            ["source", "feed", "2.0", "file:///FOLDER/feed-2.0", true],
            ["source", "feed", "1.0", "file:///FOLDER/feed-1.0", false],
        ])
    );

    server.stream(&["deploy", "NAME-feed"]);
    let apps = fields(&server.until_deployed("NAME-feed")["apps"], &["label", "version"]);
    assert_eq!(apps, json!([["feed", "2.0"], ["log", null]]));
    assert!(server.stream(&["logs", "NAME-feed", "--app", "feed"]).lines().any(|line| line == "--greeting=hello"));
}

#[test]
fn a_deployed_stream_starts_again_where_it_was_and_rolls_back_to_a_stored_release() {
    let server = Server::start();
    let instances = |app: &Value| fields(&app["instances"], &["id", "release", "restarts"])[0].clone();
    assert_eq!(
        server.until_deployed("NAME")["apps"].as_array().unwrap().iter().map(instances).collect::<Value>(),
        json!([["NAME.http-v1-0-7c74f4", 1, 1], ["NAME.aggregate-v1-0-585e8e", 1, 1], ["NAME.log-v2-0-93b91a", 2, 1]])
    );
    // The release had added 1 and 2, and left 4 unread.
    assert_eq!(server.add(8), ["total 7", "total 15"]);
    server.stream(&["rollback", "NAME"]);
    assert_eq!(server.add(16), ["total 7", "total 15", "31"]);
}
