use std::net::TcpListener;

use leat_harness::{Process, Signal, free_port, http, until};

use super::rig::{Load, Server, TEXT};
use crate::support::{assert_each_once, table};

const APPS: [&str; 4] = ["http", "filter", "transform", "jdbc"];
const STREAM: &str =
    "http --port=0 --partitions=2 | filter | transform --partitions=2 | jdbc --table-name=t --url=${DATABASE}";

fn until_through(server: &Server) {
    APPS.windows(2).for_each(|pair| server.kafka.until_caught_up(&server.topic(pair[1]), &server.topic(pair[0])));
}

#[test]
fn under_steady_posts_each_app_is_updated_and_rolled_back_with_no_failure_loss_or_repeat() {
    let database = table("n int");
    let server = Server::with(&[], &[("DATABASE", &database.url)]);
    let load = Load::on(&server.deploy(STREAM));
    for (label, change) in APPS.into_iter().zip([
        "path-pattern=/**",
        "expression=payload.n >= 0",
        "expression={n: payload.n}",
        "columns=n",
    ]) {
        for words in [&["update", "NAME", "--properties", &format!("app.{label}.{change}")][..], &["rollback", "NAME"]]
        {
            let before = server.pids(APPS);
            server.stream(words);
            let restarted = APPS.iter().zip(before).zip(server.pids(APPS)).filter(|((_, old), new)| old != new);
            assert_eq!(restarted.map(|((label, _), _)| *label).collect::<Vec<_>>(), [label]);
            load.go_on();
        }
    }
    let posted = load.end();
    until_through(&server);
    assert_each_once(&database, posted);
}

#[test]
fn a_source_with_a_fixed_admin_port_or_several_instances_fails_no_request_either() {
    let (server, admin) = (Server::start(), free_port());
    let load = Load::on(&server.deploy(&format!("http --port={} > :NAME.http", free_port())));
    for properties in ["deployer.http.count=2", "app.http.methods=POST", "deployer.http.count=1"] {
        server.update(properties);
    }
    server.update(&format!("app.http.admin-port={admin}"));
    server.update("app.http.methods=POST,PUT");
    assert_eq!(http::get(&format!("http://127.0.0.1:{admin}/health/ready")).status, 200);
    let posted = load.end();
    assert_eq!(server.kafka.read(&server.topic("http")).len(), posted);
    server.pids(["http"]);
}

#[test]
fn a_stateful_app_keeps_its_state_over_an_update_and_over_one_that_fails() {
    let server = Server::start();
    let url = server.deploy("http --port=0 | aggregate --by=payload | log");
    let count_one_more = |count: usize| {
        http::send(&url, TEXT, "a");
        until("the count", || server.logged("log").last() == Some(&count.to_string()));
        until("the look-up", || server.get("/leat/streams/NAME/apps/aggregate/state?key=a")["value"] == count);
    };
    count_one_more(1);
    server.update("app.aggregate.state-memory=64MiB");
    count_one_more(2);
    let refusal = server.refusal(&["update", "NAME", "--properties", "app.aggregate.expression=#first(payload)"], 1);
    assert!(refusal.contains("leat offsets reset NAME.aggregate") && refusal.contains("is at release 2"), "{refusal}");
    count_one_more(3);
}

#[test]
fn a_server_killed_in_mid_update_ends_with_every_app_once_at_one_release() {
    let database = table("n int");
    let mut server = Server::with(&[], &[("DATABASE", &database.url)]);
    let load = Load::on(&server.deploy(STREAM));
    // Apps are replaced from the last to the first, so these are early, in the middle and late.
    for (round, label) in (2..).zip(["jdbc", "filter", "http"]) {
        let mark = format!("--drain-timeout={round}0s");
        let properties = format!("app.*.{}", &mark[2..]);
        let mut update =
            Process::start(&mut server.command(&["stream", "update", "NAME", "--properties", &properties]));
        // The old instance cannot end, so the update is held at this app for the kill.
        let old = server.processes_of(label)[0].0;
        if label != "http" {
            Process::signal_id(old, Signal::STOP);
        }
        until("the new instance", || server.processes_of(label).iter().any(|(_, line)| line.contains(&mark)));
        server.kill();
        if label != "http" {
            Process::signal_id(old, Signal::CONT);
        }
        assert_eq!(update.exit().code(), Some(1));
        load.go_on();

        server.start_again();
        server.process.until_logged("finishing what the last server began");
        assert_eq!(server.until_status("deployed")["version"], round);
        server.pids(APPS);
        assert!(server.processes().iter().all(|(_, line)| line.contains(&mark)), "{:#?}", server.processes());
    }
    let posted = load.end();
    until_through(&server);
    assert_each_once(&database, posted);
    assert_eq!(server.history(), ["superseded", "superseded", "superseded", "deployed"]);
}

#[test]
fn streams_outlive_the_server_and_the_next_one_starts_only_what_has_ended() {
    let mut server = Server::start();
    let url = server.deploy("http --port=0 | bridge | log");
    let [source, bridge, log] = server.pids(["http", "bridge", "log"]);
    server.process.stop();
    assert_eq!(server.echo(&url, "alone"), "alone");
    Process::signal_id(bridge, Signal::KILL);
    until("its end", || server.processes().len() == 2);

    server.start_again();
    server.until_status("deployed");
    let [same_source, _, same_log] = server.pids(["http", "bridge", "log"]);
    assert_eq!([same_source, same_log], [source, log]);
    assert_eq!(server.echo(&url, "together"), "together");
}

#[test]
fn a_release_that_does_not_become_ready_brings_back_the_old_one_and_says_why() {
    let database = table("n int");
    let mut server = Server::with(&["--ready-timeout=10s"], &[("DATABASE", &database.url)]);
    let load = Load::on(&server.deploy(STREAM));
    let [source, filter, _, sink] = server.pids(APPS);

    // The transform has been replaced by the time that the source finds its port taken.
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let properties =
        format!("app.transform.expression={{n: payload.n}},app.http.port={}", taken.local_addr().unwrap().port());
    let refusal = server.refusal(&["update", "NAME", "--properties", &properties], 1);
    assert!(
        refusal.contains("NAME.http has exited: cannot listen on") && refusal.contains("is at release 1"),
        "{refusal}"
    );
    assert!(!server.processes_of("transform")[0].1.contains("--expression"));

    // A port that is bound and does not listen refuses every connection.
    let nobody = tokio::net::TcpSocket::new_v4().unwrap();
    nobody.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let properties = format!("app.jdbc.url=postgresql://u:hunter2@{}/d", nobody.local_addr().unwrap());
    let _update = Process::start(&mut server.command(&["stream", "update", "NAME", "--properties", &properties]));
    until("the new sink", || server.processes_of("jdbc").len() == 2);
    assert!(server.refusal(&["undeploy", "NAME"], 1).contains("is already being changed"));
    server.kill();
    server.start_again();
    let status = server.until_status("deployed");
    let reason = status["latest"]["reason"].as_str().unwrap();
    assert!(reason.contains("jdbc is not ready after 10s: paused: ") && !reason.contains("hunter2"), "{reason}");

    let [same_source, same_filter, _, same_sink] = server.pids(APPS);
    assert_eq!([same_source, same_filter, same_sink], [source, filter, sink]);
    assert_eq!(server.history(), ["deployed", "failed", "failed"]);
    let posted = load.end();
    until_through(&server);
    assert_each_once(&database, posted);
}
