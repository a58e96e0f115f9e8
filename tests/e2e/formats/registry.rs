//! What happens when the registry is down or says no, or a record does not fit.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use leat_harness::{Process, free_port, http, server, until};

use super::{Orders, with_registry};
use crate::support::{Wiring, folder_with};

fn schema(fields: &str) -> String {
    format!(r#"{{"type":"record","name":"Count","fields":[{{"name":"n","type":"int"}}{fields}]}}"#)
}

/// Passes calls on to the registry if they have the password, and unless it is told to be down.
fn guarded_registry() -> (String, Arc<AtomicBool>) {
    let is_down = Arc::new(AtomicBool::new(false));
    let seen = is_down.clone();
    let url = http::serve(move |call| match &*call.authorization {
        _ if seen.load(Ordering::Relaxed) => (503, String::new()),
        "Basic bWU6aHVudGVyMg==" | "Bearer hunter2" => {
            let (url, json) = (server("SCHEMA_REGISTRY_URL") + &call.path, [("content-type", "application/json")]);
            let answer = http::Client::default().call(&call.method, &url, &json, call.body.as_bytes()).unwrap();
            (answer.status, answer.body)
        }
        _ => (401, String::new()),
    });
    (url, is_down)
}

#[test]
fn an_outage_pauses_a_processor_and_a_sink_and_makes_no_dead_letter() {
    let (orders, wiring, (url, is_down)) = (Orders::of("avro"), Wiring::new(1), guarded_registry());
    let options = ["--input-format=avro", "--schema-registry", &url];
    let basic = ["--output-format=json", "--schema-registry-basic-auth=me:hunter2"];
    let (group, database) = (format!("{}-sink", wiring.group), leat_harness::Database::shared());
    let mut sink = wiring.jdbc(&database, &["--initialize", "--schema-registry-token=hunter2", "--group", &group]);
    let apps = [Process::ready(wiring.processor("bridge", &options).args(basic)), Process::ready(sink.args(options))];
    orders.write(&wiring.input, 1);
    wiring.until_caught_up();
    database.until_rows("SELECT count(*) FROM t", &["200"]);

    is_down.store(true, Ordering::Relaxed);
    orders.write(&wiring.input, 2);
    apps.iter().for_each(|app| app.until_logged("answers 503"));
    until("the app to say so", || apps[0].health("", "ready").body.contains("schema registry"));
    is_down.store(false, Ordering::Relaxed);
    wiring.until_caught_up();
    orders.assert_all_in(&wiring.kafka, &wiring.output, "read-json");
    database.until_rows("SELECT count(*), count(DISTINCT token) FROM t", &["400|400"]);
    assert!(apps.iter().all(|app| !app.log().contains("hunter2") && !app.log().contains("dead letter")));

    let wrong = Process::start(wiring.processor("bridge", &options).arg("--schema-registry-token=wrong"));
    wrong.until_logged("refuses the credentials");
}

#[test]
fn a_record_that_does_not_fit_names_its_field_and_is_replayed_after_a_compatible_change() {
    let (wiring, client) = (Wiring::new(1), http::Client::default());
    let (added, breaking) = (r#",{"name":"note","type":"string","default":""}"#, r#",{"name":"must","type":"int"}"#);
    let folder = folder_with(&[("1.avsc", &schema("")), ("2.avsc", &schema(added)), ("x.avsc", &schema(breaking))]);
    let writer = |file: &str| {
        let mut command = with_registry(wiring.processor("bridge", &["--output-format=avro", "--schema", file]));
        command.current_dir(folder.path());
        command
    };
    let mut app = Process::ready(&mut writer("1.avsc"));
    wiring.write([r#"{"n":1}"#, r#"{"n":2,"note":"new"}"#, r#"{"n":"many"}"#]);
    wiring.until_caught_up();
    let listed = wiring.tool("dlq list", &[], 0).stdout();
    assert!(listed.contains("field `note`") && listed.contains("field `n`: \\\"many\\\" is not a number"), "{listed}");
    app.stop();

    let config = format!("{}/config/{}-value", server("SCHEMA_REGISTRY_URL"), wiring.output);
    client.call("PUT", &config, &[("content-type", "application/json")], br#"{"compatibility":"BACKWARD"}"#).unwrap();
    Process::finish(&mut writer("x.avsc"), 1).assert_logged("not compatible");

    // This one has no file, so it takes the version that the other registers.
    let _latest = Process::ready(&mut with_registry(wiring.processor("bridge", &["--output-format=avro"])));
    Process::ready(writer("2.avsc").args(["--group", &format!("{}-2", wiring.group), "--start-offset=latest"])).stop();
    wiring.tool("dlq replay", &[], 0);
    until("the replayed record", || wiring.outputs().len() == 2);
    let mut tap = with_registry(wiring.kafka.leat(&["tap", &wiring.output, "--from-beginning", "--limit=2"]));
    assert!(Process::finish(&mut tap, 0).stdout().contains(r#"{"n":2,"note":"new"}"#));
}

#[test]
fn a_record_is_rejected_only_by_the_version_that_is_the_latest_at_that_moment() {
    // Each answer has a new version with one more field, as if it had been registered just before.
    let (wiring, asked) = (Wiring::new(1), AtomicUsize::new(0));
    let url = http::serve(move |call| {
        let version = asked.fetch_add(usize::from(call.path.ends_with("latest")), Ordering::Relaxed) + 1;
        let added: String = (0..version).map(|n| format!(r#",{{"name":"f{n}","type":"int","default":0}}"#)).collect();
        (200, serde_json::json!({"id": version, "version": version, "schema": schema(&added)}).to_string())
    });
    let _app = Process::ready(&mut wiring.processor("bridge", &["--output-format=avro", "--schema-registry", &url]));
    wiring.write((0..20).map(|n| format!(r#"{{"n":1,"f{n}":1}}"#)));
    wiring.until_caught_up();
    assert_eq!((wiring.outputs().len(), wiring.dead_letters().len()), (20, 0));
}

#[test]
fn framed_bytes_with_no_format_name_the_option_and_their_dead_letter_is_shown_decoded() {
    let (orders, wiring) = (Orders::of("protobuf"), Wiring::new(1));
    orders.write(&wiring.input, 1);
    let _app = Process::ready(&mut wiring.processor("filter", &["--expression=payload.paid"]));
    wiring.until_caught_up();
    assert_eq!(wiring.dead_letters().len(), Orders::PER_VERSION);
    let listed = Process::finish(&mut with_registry(wiring.kafka.leat(&["dlq", "list", &wiring.group])), 0).stdout();
    assert!(listed.contains("give --input-format") && listed.contains(r#"{"id":"#), "{listed:.900}");
}

#[test]
fn leat_test_tries_a_schema_on_plain_samples_with_no_registry() {
    let samples = [r#"{"topic":"a","value":{"n":"7"}}"#, r#"{"topic":"a","value":{"m":1}}"#];
    let folder = folder_with(&[("n.avsc", &schema("")), ("samples", &samples.join("\n"))]);
    let definition =
        ":a > filter --input-format=avro --expression=true | bridge --output-format=avro --schema=n.avsc > :b";
    let mut command = leat_harness::leat(&["test", definition, "--name=s", "--input=samples"]);
    let mut tried = Process::start(command.current_dir(folder.path()));
    tried.exit();
    let all = tried.stdout() + &tried.log();
    assert!(all.contains(r#"{"n":7}"#) && all.contains("field `m`"), "{all}");
    std::fs::remove_file(folder.path().join("n.avsc")).unwrap();
    Process::finish(&mut command, 2).assert_logged("cannot read n.avsc");
}

#[test]
fn each_strategy_has_its_subject_and_a_header_names_the_schema_by_its_guid() {
    const GUID: &str = "0b0e5b7a-3c1d-4e2f-8a9b-0123456789ab";
    // Apicurio has no GUIDs, so this stands in for Confluent's registry.
    let asked = Arc::new(Mutex::new(Vec::new()));
    let noted = asked.clone();
    let url = http::serve(move |call| {
        noted.lock().unwrap().push(call.path);
        (200, serde_json::json!({"id": 1, "guid": GUID, "version": 1, "schema": schema("")}).to_string())
    });
    for (strategy, subject) in [("topic", "TOPIC-value"), ("record", "Count"), ("topic-record", "TOPIC-Count")] {
        let (wiring, registry) = (Wiring::new(1), format!("--schema-registry={url}"));
        let options =
            ["--output-format=avro", "--framing=header", "--record-name=Count", "--subject-strategy", strategy];
        let _app = Process::ready(wiring.processor("bridge", &options).arg(&registry));
        wiring.write([r#"{"n":1}"#]);
        wiring.until_caught_up();
        let [record] = wiring.kafka.read(&wiring.output).try_into().unwrap();
        let (_, id) = record.headers.iter().find(|(name, _)| name == "__value_schema_id").unwrap();
        assert_eq!((&id[..3], id.len(), record.value.unwrap()), (&[1, 0x0b, 0x0e][..], 17, vec![2]));
        let mut tap = wiring.kafka.leat(&["tap", &wiring.output, "--from-beginning", "--limit=1", &registry]);
        assert!(Process::finish(&mut tap, 0).stdout().contains(r#"{"n":1}"#));
        let latest = format!("/subjects/{}/versions/latest", subject.replace("TOPIC", &wiring.output));
        assert!([latest, format!("/schemas/guids/{GUID}")].iter().all(|path| asked.lock().unwrap().contains(path)));
    }
}

#[test]
fn over_tls_each_side_checks_the_others_certificate() {
    let read = |file| std::fs::read_to_string(format!("{}/{file}", server("TLS_DIR"))).unwrap();
    let folder = folder_with(&[("ca.pem", &read("ca.pem")), ("own.pem", &(read("server.key") + &read("server.pem")))]);
    std::fs::create_dir_all(folder.path().join("schemas/ids")).unwrap();
    std::fs::write(folder.path().join("schemas/ids/1"), serde_json::json!({"schema": schema("")}).to_string()).unwrap();
    let (address, mut openssl) = (format!("127.0.0.1:{}", free_port()), Command::new("openssl"));
    openssl.args(["s_server", "-WWW", "-cert", "own.pem", "-CAfile", "ca.pem", "-Verify", "1", "-accept", &address]);
    let registry = Process::start(openssl.current_dir(folder.path()));
    until("the registry", || registry.stdout().contains("ACCEPT"));

    let wiring = Wiring::new(1);
    wiring.write([[0, 0, 0, 0, 1, 2]]);
    let stores = ["--schema-registry-truststore=ca.pem", "--schema-registry-keystore=own.pem"];
    for (count, shown) in ["is not trusted", "cannot be reached", r#"{"n":1}"#].into_iter().enumerate() {
        let mut tap = wiring.kafka.leat(&["tap", &wiring.input, "--from-beginning", "--limit=1"]);
        tap.arg(format!("--schema-registry=https://{address}")).args(&stores[..count]).current_dir(folder.path());
        let line = Process::finish(&mut tap, 0).stdout();
        assert!(line.contains(shown), "{line}");
    }
}
