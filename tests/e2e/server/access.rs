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
