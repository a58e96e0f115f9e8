//! A marker in every secret option and placeholder, each kind of failure, and a search of all that comes out.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use leat_harness::{Database, Kafka, Process, http, leat, server, unique, until};
use serde_json::Value;

use crate::server::rig::Server;
use crate::support::JSON;

/// Starts every marker. The rest says where it was planted, which a failure then shows. They are short, and all letters,
/// as such a secret is the hardest to tell from the words around it.
const MARK: &str = "zqxk";

/// Secrets are either written into the definition, or come from the environment.
struct Planter {
    is_literal: bool,
    environment: BTreeMap<String, String>,
}

impl Planter {
    fn secret(&mut self, place: &str) -> String {
        if self.is_literal { format!("{MARK}{place}") } else { self.placeholder(place) }
    }

    fn placeholder(&mut self, place: &str) -> String {
        self.environment.insert(place.to_uppercase(), format!("{MARK}{place}"));
        format!("${{{}}}", place.to_uppercase())
    }

    /// A stream in which each app rejects some record, quoting as much as it can.
    fn working(&mut self, database: &Database) -> String {
        let database_url = database.url.replace('@', &format!(":{}@", self.secret("jdbcurl")));
        let echo = echo_server().replace("://", &format!("://me:{}@", self.secret("callurl")));
        [
            format!("http --port=0 --bearer-tokens={} --basic-auth=me:{}", self.secret("bearer"), self.secret("basic")),
            format!("--function.f=\"filter --expression=!payload.f.contains('{}')\"", self.placeholder("function")),
            "--function-definition=f --key-header=key".to_owned(),
            format!("| filter --expression=\"!payload.a.equalsIgnoreCase('{}')\"", self.placeholder("filter")),
            format!(
                "| transform --expression=\"payload.b ? payload : T(Long).parseLong('{}'.toUpperCase())\"",
                self.placeholder("value")
            ),
            format!("| header-enricher --headers=\"h=payload.c.contains('{}')\"", self.placeholder("header")),
            format!("| dedupe --by=\"(payload.d.concat('{}')).hashCode()\"", self.placeholder("by")),
            format!("| table --state-token={}", self.secret("state")),
            format!(
                "| http-request --url-expression=\"'{echo}/{}/' + payload.e\" --reply-expression=payload",
                self.placeholder("path")
            ),
            format!("--headers-expression=\"{{'X-Key': '{}'}}\"", self.placeholder("headers")),
            format!("| jdbc --url={database_url} --password={} --table-name=t", self.secret("jdbcpassword")),
            format!("--columns=\"n:payload.n.concat('{}').length()\"", self.placeholder("columns")),
        ]
        .join(" ")
    }

    /// Streams that cannot start, or cannot go on. `true` if that is known without a server.
    fn failing(&mut self) -> Vec<(String, bool)> {
        let mut secret = |place| self.secret(place);
        let mongodb = server("MONGODB_URL").replace("admin-secret", &secret("mongouri"));
        let mysql = server("MYSQL_URL").replace('@', &format!(":{}@", secret("mysql")));
        let bucket = format!("--bucket=leat --endpoint={} --access-key=leat-test", server("S3_ENDPOINT"));
        let port = server("POSTGRES_URL").rsplit([':', '/']).nth(1).unwrap().to_owned();
        let postgres =
            format!("--database-hostname=127.0.0.1 --database-port={port} --database-dbname=d --database-user=me");
        let http = "http --port=0";
        let mut streams = vec![
            (format!("{http} | mongodb --uri={mongodb} --collection=c"), false),
            (format!("{http} | mongodb --uri={mongodb} --password={} --collection=c", secret("mongopassword")), false),
            (format!("{http} | jdbc --url={mysql}"), false),
            (format!("jdbc --url={mysql} --query=x | log"), false),
            (format!("{http} | s3 {bucket} --secret-key={}", secret("s3")), false),
            (format!("debezium {postgres} --database-password={} | log", secret("debezium")), false),
            (format!("{http} | jdbc --url=postgresql://me:{}/x@127.0.0.1/d", secret("slash")), true),
            (format!("{http} | jdbc --url=postgresql://me:{}/x@127.0.0.1/d oops", secret("syntax")), true),
            (format!("{http} | jdbc --password {}", secret("apart")), true),
            (format!("{http} | jdbc --password={} and more", secret("space")), true),
            (format!("{http} | mongodb --uri=mongodb://me:{}?x@127.0.0.1/d --collection=c", secret("question")), true),
            (format!("{http} | http-request --url=ftp://me:{}@127.0.0.1/", secret("scheme")), true),
            (
                format!(
                    "{http} | http-request --url=http://127.0.0.1/ --headers-expression=\"{{a: '{}'\"",
                    secret("brace")
                ),
                true,
            ),
            (format!("{http} --signature=standard-webhooks --signature-secrets={}! | log", secret("signature")), true),
            (format!("{http} | transform --expression=\"'a://me:{}@h' +\" | log", secret("expression")), true),
            (format!("{http} --basic-auth={} | log", secret("colon")), true),
        ];
        let (unquoted, long) = (self.placeholder("unquoted"), self.placeholder(&"long".repeat(60)));
        streams.push((format!("{http} | filter --expression=payload=={unquoted} | log"), true));
        streams.push((format!("{http} | filter --expression=\"'{long}' +\" | log"), true));
        streams.push((format!("http --port={} | log", self.placeholder("port")), true));
        streams
    }

    fn with_environment(&self, mut command: Command) -> Command {
        command.envs(&self.environment);
        command
    }
}

/// Answers 200 under `/fine`, and otherwise 400 with the path and the headers that it was sent.
fn echo_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for connection in listener.incoming().map(Result::unwrap) {
            let mut lines = BufReader::new(&connection).lines().map_while(Result::ok);
            let target = lines.next().unwrap_or_default();
            let status = if target.contains("/fine") { 200 } else { 400 };
            let body: String =
                lines.by_ref().take_while(|line| !line.is_empty()).filter(|line| line.starts_with("x-")).collect();
            let body = target + &body;
            let _ = write!(
                &connection,
                "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
            lines.count();
        }
    });
    url
}

#[track_caller]
fn assert_clean(what: &str, text: &str) {
    let text = text.to_lowercase();
    if let Some(at) = text.find(MARK) {
        panic!(
            "{what} has a secret: {}",
            &text[text.floor_char_boundary(at.saturating_sub(200))..text.floor_char_boundary(at + 60)]
        );
    }
}

#[track_caller]
fn assert_output_clean(process: &Process) {
    assert_clean("the output", &(process.stdout() + &process.log()));
}

/// Sends a record for each app to reject, and one that passes. Returns once all are through.
fn provoke(kafka: &Kafka, name: &str, url: &str, database: &Database) {
    let token = format!("Bearer {MARK}bearer");
    let headers = [JSON[0], ("authorization", &token), ("key", "k")];
    let good = serde_json::json!({"f": "", "a": "", "b": true, "c": "", "e": "fine", "n": ""});
    for (field, bad) in [
        ("f", None),
        ("a", None),
        ("b", Some(false.into())),
        ("c", None),
        ("d", None),
        ("e", Some("x".into())),
        ("n", None),
        ("", None),
    ] {
        let mut record = good.clone();
        (record["d"], record[field]) = (field.into(), bad.unwrap_or(Value::Null));
        let answer = http::post(&format!("{url}/?token={MARK}query"), &headers, record.to_string());
        assert_eq!(answer.status, if field == "f" { 422 } else { 202 }, "{}", answer.body);
        assert_clean("an answer", &answer.body);
    }
    assert_clean("a refusal", &http::post(url, &[("authorization", &format!("Bearer {MARK}wrong"))], "1").body);
    database.until_rows("SELECT count(*) FROM t", &["1"]);
    let topics = || kafka.topics().into_iter().filter(|topic| topic.contains(name));
    until("six dead letters", || {
        topics().filter(|topic| topic.starts_with("error.")).map(|topic| kafka.size(&topic).min(1)).sum::<usize>() == 6
    });
    for topic in topics() {
        kafka.read(&topic).iter().for_each(|record| assert_clean(&topic, &record.everything()));
    }
}

fn command_line(process: u32) -> String {
    std::fs::read_to_string(format!("/proc/{process}/cmdline")).unwrap()
}

#[test]
fn no_secret_leaves_a_running_stream() {
    let (kafka, name, database) = (Kafka::shared(), unique("s"), crate::support::table("n int"));
    let mut planter = Planter { is_literal: false, environment: BTreeMap::new() };
    let definition = planter.working(&database);
    let folder = tempfile::TempDir::new().unwrap();
    let mut run = planter.with_environment(kafka.leat(&["run", &definition, "--name", &name, "--log-level=debug"]));
    let mut stream = Process::ready(run.current_dir(&folder));
    provoke(&kafka, &name, &stream.url(), &database);
    for app in ["http", "filter", "table", "http-request", "jdbc"].map(|label| format!("{name}.{label}")) {
        assert_clean("a command line", &command_line(stream.child_id(&app)));
        for path in ["metrics", "health/ready", "state"] {
            assert_clean(path, &http::get(&format!("{}/{path}", stream.said(&app, "health and metrics on"))).body);
        }
    }
    stream.stop();
    assert_output_clean(&stream);
    stream.assert_logged("equalsIgnoreCase('${FILTER}')");
}

#[test]
fn no_secret_leaves_the_server() {
    let database = crate::support::table("n int");
    let mut planter = Planter { is_literal: true, environment: BTreeMap::new() };
    let definition = planter.working(&database);
    let failing = planter.failing();
    let environment: Vec<_> = planter.environment.iter().map(|(name, value)| (&**name, &**value)).collect();
    let server = Server::with(&[], &environment);
    provoke(&server.kafka, &server.name, &server.deploy(&definition), &database);
    server.processes().iter().for_each(|(_, line)| assert_clean("a command line", line));
    for command in ["list", "info NAME", "manifest NAME", "history NAME", "logs NAME"] {
        assert_clean(command, &server.stream(&command.split(' ').collect::<Vec<_>>()));
    }
    for path in ["/leat/streams/NAME", "/streams/definitions", "/streams/deployments/NAME", "/runtime/streams/NAME"] {
        assert_clean(path, &server.get(path).to_string());
    }
    for (definition, _) in failing.iter().filter(|(_, is_known_at_once)| *is_known_at_once).chain(&failing[2..3]) {
        let mut attempt =
            Process::start(&mut server.command(&["stream", "create", &unique("f"), definition, "--deploy"]));
        assert!(!attempt.exit().success(), "{definition}");
        assert_output_clean(&attempt);
    }
    let steps = format!(r#"transform --expression="'https://me:{MARK}steps@h/'""#);
    let saved = serde_json::json!({"streams": {"saved": {"definition": "time | log", "functions": {"f": steps}}}});
    assert_clean("an answer", &server.call("POST", "/leat/apply?saveOnly=true", JSON, &saved.to_string()).body);
    assert_clean("a function", &server.get("/leat/streams/saved").to_string());
    assert_clean("the list", &server.get("/leat/streams").to_string());
    assert_output_clean(&server.process);
}

#[test]
fn no_secret_leaves_a_command_or_an_app_that_fails() {
    let mut planted = BTreeSet::new();
    for is_literal in [true, false] {
        let mut planter = Planter { is_literal, environment: BTreeMap::new() };
        let working = planter.working(&Database { url: server("POSTGRES_URL"), name: String::new() });
        for command in ["check", "graph", "helm-values", "parse"] {
            let mut command = planter.with_environment(leat(&[command, &working, "--name=s"]));
            assert_output_clean(&Process::finish(&mut command, 0));
        }
        for (definition, is_known_at_once) in planter.failing() {
            let mut run = planter.with_environment(leat(&["run", &definition, "--log-level=debug"]));
            assert_output_clean(&Process::finish(&mut run, if is_known_at_once { 2 } else { 1 }));
            planted.extend(
                definition
                    .split(" --")
                    .chain(working.split(" --"))
                    .filter_map(|option| Some(option.split_once('=')?.0.to_owned())),
            );
        }
        let password = format!("--kafka.sasl.password={}", planter.secret("sasl"));
        let login =
            ["--kafka.security.protocol=SASL_PLAINTEXT", "--kafka.sasl.mechanism=PLAIN", "--kafka.sasl.username=me"];
        let mut app =
            planter.with_environment(Kafka::shared().app("log", &["--input=t", "--group=g", "--log-level=debug"]));
        let mut app = Process::start(app.args(login).arg(password));
        app.until_logged("SASL");
        Process::kill_if_alive(app.id());
        app.exit();
        assert_output_clean(&app);
    }

    // A new secret option must get a marker here.
    let catalog: Value =
        serde_saphyr::from_str(&Process::finish(&mut leat(&["helm-values", "--catalog"]), 0).stdout()).unwrap();
    let declared = catalog["apps"].as_object().unwrap().values().filter_map(|app| app["secrets"].as_array()).flatten();
    assert_eq!(declared.filter_map(Value::as_str).find(|option| !planted.contains(*option)), None);
}

#[test]
fn what_a_placeholder_gave_to_a_schema_is_in_no_reason() {
    let folder = crate::support::folder_with(&[("in", r#"{"value": {"t": "x"}}"#)]);
    let definition = r#"http | validate --schema='{"properties":{"t":{"enum":["${K}"]}}}' | log"#;
    let mut trial = leat_harness::leat(&["test", definition, "--input=in"]);
    let printed = leat_harness::Process::finish(trial.env("K", "hunter2-of-a-schema").current_dir(&folder), 0).stdout();
    assert!(printed.contains("${K}") && !printed.contains("hunter2"), "{printed}");
}
