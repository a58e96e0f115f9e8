//! Programs that are written with the SDK, under each command that takes `--app`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use leat_harness::{Process, Signal, binary, http, leat, until};
use serde_json::{Value, json};

use crate::deploy::helm::{Namespace, container, render};
use crate::server::rig::Server;
use crate::support::{JSON, NDJSON, Stream, folder_with, json_lines, project};

const BUDGET: &str = "http --port=0 | budget --by=payload.account --limit=5000 | jdbc --table-name=t";

#[track_caller]
fn succeed(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Builds `examples/12-own-app` as a user would, from a git URL that has this working tree.
fn build_example() -> PathBuf {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let (repository, example) = (target.join("own-app/leat.git"), tempfile::TempDir::new().unwrap());
    let _ = std::fs::remove_dir_all(&repository);
    succeed(Command::new("git").args(["init", "--quiet", "--bare"]).arg(&repository));
    // With these, the same files give the same commit, which Cargo then need not build again.
    let identity = [("NAME", "test"), ("EMAIL", "test@example.com"), ("DATE", "2025-01-01T00:00:00Z")];
    let identity =
        ["AUTHOR", "COMMITTER"].map(|role| identity.map(|(name, value)| (format!("GIT_{role}_{name}"), value)));
    for words in ["add Cargo.toml build.rs src crates services tests", "commit --quiet --message=test"] {
        let mut git = Command::new("git");
        git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", project("")).env("GIT_CONFIG_GLOBAL", "/dev/null");
        succeed(git.envs(identity.concat()).args(words.split(' ')).current_dir(project("")));
    }
    let manifest = std::fs::read_to_string(project("examples/12-own-app/Cargo.toml")).unwrap();
    let manifest = manifest.replace("https://git.example.com/leat.git", &format!("file://{}", repository.display()));
    std::fs::create_dir(example.path().join("src")).unwrap();
    std::fs::write(example.path().join("Cargo.toml"), manifest).unwrap();
    for (from, to) in [("examples/12-own-app/src/main.rs", "src/main.rs"), ("Cargo.lock", "Cargo.lock")] {
        std::fs::copy(project(from), example.path().join(to)).unwrap();
    }
    // The other tests wait for their servers meanwhile, and must get the processor when they want it.
    let mut cargo = Command::new("nice");
    cargo.args(["-n", "19", env!("CARGO"), "build", "--config=profile.dev.debug=false", "--manifest-path"]);
    cargo.arg(example.path().join("Cargo.toml")).arg("--target-dir").arg(target.join("own-app"));
    succeed(cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env("CARGO_INCREMENTAL", "0").current_dir(&example));
    target.join("own-app/debug/budget")
}

/// One test, as the build takes minutes.
#[test]
fn the_example_builds_from_a_git_url_and_is_treated_as_a_built_in_app() {
    let program = build_example();
    let program = program.to_str().unwrap();
    takes_each_record_once_through_kills(program);
    is_checked_drawn_and_tried(program);
    runs_under_the_server(program);
    runs_under_helm(program);
}

fn takes_each_record_once_through_kills(program: &str) {
    let (database, state) = (crate::support::table("account text, cents int, spent int"), folder_with(&[]));
    let definition = format!("{BUDGET} --url={}", database.url);
    let state_dir = format!("app.budget.state-dir={}", state.path().display());
    let mut stream = Stream::run(&definition, &["--app", program, "--partitions=3", "--properties", &state_dir]);
    let batch: String = (0..1200).map(|n| format!("{{\"account\":\"a{}\",\"cents\":3}}\n", n % 4)).collect();
    for round in 0..6 {
        http::send(&stream.process.url(), NDJSON, &batch);
        if round % 2 == 1 {
            let (app, log) = (stream.topic("budget"), || stream.process.log());
            let starts = log().matches("started as process").count();
            Process::signal_id(stream.process.child_id(&app), Signal::KILL);
            until("the app to be started again", || log().matches("started as process").count() > starts);
        }
    }
    // Each account has 1,800 payments, of which 1,666 fit its limit.
    let letters = format!("error.{0}-repartition.{0}", stream.topic("budget"));
    until("the dead letters", || stream.kafka.topics().contains(&letters) && stream.kafka.size(&letters) >= 4 * 134);
    stream.until_through(&["http", "budget"]);
    stream.kafka.until_caught_up(&stream.topic("budget"), &stream.topic("budget-repartition"));
    stream.until_through(&["budget", "jdbc"]);
    let sums = "SELECT DISTINCT count(*), count(DISTINCT spent), max(spent) FROM t GROUP BY account";
    assert_eq!((database.run(sums), stream.kafka.texts(&letters).len()), (vec!["1666|1666|4998".to_owned()], 4 * 134));
    assert!(stream.process.metric(&stream.topic("jdbc"), "leat_records_in_total") > 0.0);
    stream.process.stop();
}

fn is_checked_drawn_and_tried(program: &str) {
    let run = |words: &[&str], status| Process::finish(leat(words).env("LEAT_APPS", program), status);
    assert!(run(&["check", BUDGET], 0).stdout().contains("main.budget-changelog"));
    run(&["check", "http | budget --limit=much | log"], 2).assert_logged("--limit: \"much\" is not a whole number");
    run(&["check", "http | budget --limt=1 | log"], 2).assert_logged("did you mean --limit");
    assert!(run(&["graph", BUDGET], 0).stdout().contains("budget"));
    assert!(run(&["app", "info", "budget"], 0).stdout().contains("What an account may spend"));

    let payment = format!("{}\n", json!({"value": {"account": "a", "cents": 2000}}));
    let folder = folder_with(&[("in.jsonl", &payment.repeat(3))]);
    let lines =
        json_lines(&run(&["test", BUDGET, "--input", folder.path().join("in.jsonl").to_str().unwrap()], 0).stdout());
    let of_app = lines.iter().filter(|line| line["topic"] != "main.http");
    let outcomes: Vec<_> = of_app.map(|line| line.get("reason").unwrap_or(&line["value"]["spent"]).clone()).collect();
    assert_eq!(outcomes, [json!(2000), json!(4000), json!("the payment is over the account's limit")]);
}

fn runs_under_the_server(program: &str) {
    let mut server = Server::with(&[], &[("LEAT_APPS", program)]);
    let definition = "http --port=0 | budget --by=payload.account --limit=5 | log";
    let url = server.deploy(definition);
    assert_eq!(server.echo(&url, r#"{"account":"a","cents":4}"#), r#"{"account":"a","cents":4,"spent":4}"#);
    server.update("app.budget.limit=10");
    assert_eq!(server.echo(&url, r#"{"account":"a","cents":4}"#), r#"{"account":"a","cents":4,"spent":8}"#);

    let records = json!({"value": {"account": "a", "cents": 1}}).to_string();
    let draft = json!({"name": "NAME", "stream": {"definition": definition}, "records": records});
    let answer = server.call("POST", "/leat/try", JSON, &draft.to_string());
    assert!(answer.body.contains(r#""spent":1"#), "{}", answer.body);

    server.kill();
    let without = Process::finish(server.kafka.leat(&["server", "--port=0"]).current_dir(&server.folder), 1);
    without.assert_logged("has the app `budget`; name its program with --app");
}

fn runs_under_helm(program: &str) {
    let written =
        Process::finish(&mut leat(&["helm-values", "--name=s", "--brokers=k:1", "--app", program, BUDGET]), 0);
    written.assert_logged("set catalog.budget.image");
    let image = ["--set", "catalog.budget.image=registry.example.com/budget:3"];
    Namespace::new().validate(&written.stdout(), &image, 0);
    let objects = render(&written.stdout(), &image);
    let container = container(objects.all("StatefulSet").next().unwrap());
    assert_eq!(
        [&container["image"], &container["command"]],
        [&json!("registry.example.com/budget:3"), &json!(["budget", "budget"])]
    );
    let arguments: Vec<_> = container["args"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
    assert!(
        ["--limit=5000", "--input=s.http", "--output=s.budget"].iter().all(|it| arguments.contains(it)),
        "{arguments:?}"
    );
}

fn with_faulty_apps(words: &[&str]) -> Command {
    let mut command = leat(words);
    command.arg("--app").arg(binary("faulty-apps").get_program());
    command
}

#[test]
fn without_a_broker_a_programs_source_processor_and_sink_work_as_any_do() {
    for (between, app) in [("processor", "main.processor"), ("bridge", "main.sink")] {
        let definition = format!("source --values=a,panic,b | {between} | sink");
        let mut run = Process::ready(&mut with_faulty_apps(&["run", &definition]));
        until("the last value", || run.stdout().contains("b: Accepted"));
        run.stop();
        let printed = run.stdout();
        let outcomes: BTreeMap<_, _> = printed.lines().filter_map(|line| line.split_once(": ")).collect();
        assert!(outcomes["panic"].contains(&format!("{app}: the app panicked")), "{printed}");
        assert!(
            printed.lines().filter(|line| !line.contains(": ")).eq(["a", "b", "the source has stopped"]),
            "{printed}"
        );
    }
}

#[test]
fn a_program_that_is_none_or_that_ends_is_named() {
    for (program, expected) in
        [("/bin/true", "does not seem to be built with leat-sdk"), ("/no/such", "cannot run /no/such")]
    {
        Process::finish(&mut leat(&["check", "http | log", "--app", program]), 2).assert_logged(expected);
    }
    let mut twice =
        with_faulty_apps(&["check", "http | log", "--app", binary("leat-filter").get_program().to_str().unwrap()]);
    Process::finish(&mut twice, 2).assert_logged("has an app called `filter`, and so has Leat");

    let folder = folder_with(&[("in.jsonl", r#"{"value": "abort"}"#)]);
    let mut trial = with_faulty_apps(&["test", "http | processor | log", "--input=in.jsonl"]);
    Process::finish(trial.current_dir(&folder), 1).assert_logged("faulty-apps has ended");
}
