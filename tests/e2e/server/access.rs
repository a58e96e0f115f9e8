use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use leat_harness::{Kafka, Process};

use super::rig::Server;

const TOKEN: &str = "0123456789abcdef0123";

#[test]
fn requests_from_other_origins_and_host_names_are_refused() {
    let server = Server::start();
    let create = |headers: &[(&str, &str)]| {
        server.call("POST", "/streams/definitions?name=NAME&definition=time%7Clog", headers, "")
    };
    let renamed = server.url.replace("http://127.0.0.1", "rebound.example");
    for headers in [
        &[("origin", "https://elsewhere.example")][..],
        &[("origin", "http://127.0.0.1:1")],
        &[("origin", "null")],
        &[("sec-fetch-site", "same-site")],
        &[("host", &renamed), ("origin", &format!("http://{renamed}"))],
    ] {
        assert_eq!(create(headers).status, 403, "{headers:?}");
    }
    assert_eq!(create(&[("origin", &server.url), ("sec-fetch-site", "same-origin")]).status, 201);
}

/// The answer to a GET by the user `nobody`. Only root, or a user with sudo, can become another.
fn get_as_nobody(server: &Server, header: &str) -> String {
    const GET: &str = r#"exec 3<>"/dev/tcp/127.0.0.1/$0"
        printf 'GET /about HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n%s\r\n\r\n' "$1" >&3; cat <&3"#;
    let is_root = server.folder.path().metadata().unwrap().uid() == 0;
    let mut command = Command::new(if is_root { "bash" } else { "sudo" });
    if is_root {
        command.uid(65534)
    } else {
        command.args(["-n", "-u", "nobody", "bash"])
    };
    command.args(["-c", GET, server.url.rsplit(':').next().unwrap(), header]).current_dir("/");
    Process::finish(&mut command, 0).stdout()
}

fn open_to_others(path: &Path) -> Vec<String> {
    let own = (path.metadata().unwrap().mode() & 0o077 != 0).then(|| path.display().to_string());
    let inside = path.read_dir().into_iter().flatten().flat_map(|entry| open_to_others(&entry.unwrap().path()));
    own.into_iter().chain(inside).collect()
}

#[test]
fn on_loopback_another_user_needs_the_token_and_can_read_nothing_that_is_stored() {
    let mut server = Server::start();
    let refusal = get_as_nobody(&server, "accept: */*");
    assert!(refusal.starts_with("HTTP/1.1 403") && refusal.contains("only the user who started it"), "{refusal}");
    server.deploy("http --port=0 > :NAME.http");
    server.stream(&["undeploy", "NAME"]);
    let folder = server.folder.path().join("leat-server");
    let open = || Vec::from_iter(open_to_others(&folder).into_iter().filter(|path| !path.contains("/sockets")));
    assert_eq!(open(), [""; 0]);

    // A backup has been restored with other modes.
    server.kill();
    for path in ["", "server.db", "streams"] {
        std::fs::set_permissions(folder.join(path), PermissionsExt::from_mode(0o755)).unwrap();
    }
    server.start_again_with("LEAT_SERVER_TOKEN", TOKEN);
    assert_eq!(open(), [""; 0]);
    assert!(get_as_nobody(&server, "accept: */*").starts_with("HTTP/1.1 401"));
    assert!(get_as_nobody(&server, &format!("authorization: Bearer {TOKEN}")).starts_with("HTTP/1.1 200"));
}

#[test]
fn beyond_loopback_there_is_a_token_and_no_app_gets_it() {
    for option in ["--host=0.0.0.0", "--allowed-hosts=leat.example"] {
        let folder = tempfile::tempdir().unwrap();
        Process::finish(Kafka::shared().leat(&["server", "--port=0", option]).current_dir(&folder), 2)
            .assert_logged("needs a token");
    }
    let server = Server::with(&["--allowed-hosts=leat.example"], &[("LEAT_SERVER_TOKEN", TOKEN)]);
    let status =
        |token: &str| server.call("GET", "/apps", &[("host", "Leat.example"), ("authorization", token)], "").status;
    assert_eq!([status(""), status(&format!("Bearer {TOKEN}0")), status(&format!("bearer {TOKEN}"))], [401, 401, 200]);
    assert!(server.refusal(&["list"], 1).contains("set LEAT_SERVER_TOKEN"));

    let mut create = server.command(&["stream", "create", "NAME", "http --port=0 > :NAME.http", "--deploy"]);
    Process::finish(create.env("LEAT_SERVER_TOKEN", TOKEN), 0);
    let environment = std::fs::read(format!("/proc/{}/environ", server.pids(["http"])[0])).unwrap();
    let environment = String::from_utf8_lossy(&environment);
    assert!(environment.contains("LEAT_BROKERS=") && !environment.contains(TOKEN));
}

#[test]
fn a_secret_is_in_no_answer_log_or_command_line() {
    let server = Server::with(&["--kafka.ssl.key.password=hunter1"], &[]);
    let url = server.deploy("http --port=0 --bearer-tokens=hunter2 | log");
    let mut seen = server.update("app.http.basic-auth=me:hunter3,app.*.kafka.sasl.password=hunter4");
    assert!(seen.contains("+ basic-auth = ******"), "{seen}");
    seen += &server.refusal(&["create", "other", "http --bearer-tokens=hunter5 |"], 2);
    seen += &server.call("POST", "/streams/deployments/update/NAME", &[], r#"{"force": "hunter6"}"#).body;
    for command in ["info", "history", "manifest", "logs"] {
        seen += &(server.stream(&[command, "NAME"]) + &server.stream(&[command, "NAME", "--json"]));
    }
    for path in ["/streams/definitions", "/streams/deployments/NAME", "/streams/validation/NAME", "/runtime/apps"] {
        seen += &server.get(path).to_string();
    }
    seen += &(format!("{:?}", server.processes()) + &server.process.log());
    assert!(!seen.contains("hunter"), "{seen}");

    // What was shown can be sent back, and stands for what it hides.
    let status = server.status();
    let stream = serde_json::json!({"definition": status["definition"], "properties": status["properties"]});
    let answer = server.call("POST", "/leat/apply", &[], &serde_json::json!({"streams": {"NAME": stream}}).to_string());
    assert!(answer.body.contains(r#""isChanged":false"#), "{}", answer.body);
    assert_eq!(leat_harness::http::post(&url, &[("authorization", "Bearer hunter2")], "in").status, 202);
}
