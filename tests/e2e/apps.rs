//! The other apps, on Kafka.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use leat_harness::{Process, server, unique, until};

use crate::support::{Stream, Wiring, crash_between_commits, numbered, sorted};

/// A web service that answers each body with the status that `status_of` gives, and the body in upper case.
fn serve(status_of: impl Fn(&str) -> u16 + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for connection in listener.incoming() {
            let mut connection = BufReader::new(connection.unwrap());
            let head: Vec<_> =
                connection.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length = head
                .iter()
                .find_map(|line| line.strip_prefix("content-length: "))
                .map_or(0, |length| length.parse().unwrap());
            let body = std::io::read_to_string(connection.by_ref().take(length)).unwrap();
            let (status, reply) = (status_of(&body), body.to_uppercase());
            let _ = write!(
                connection.get_mut(),
                "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{reply}"
            );
        }
    });
    url
}

#[test]
fn the_commit_stays_at_a_record_whose_credentials_are_refused_until_it_is_delivered() {
    let (wiring, is_refusing) = (Wiring::new(1), Arc::new(AtomicBool::new(true)));
    let refusing = is_refusing.clone();
    let url = serve(move |body| match body {
        "b" if refusing.load(Relaxed) => 401,
        "d" => 404,
        _ => 200,
    });
    wiring.write(["a", "b", "c", "d"]);
    let options = [&format!("--url-expression='{url}'"), "--http-method-expression='POST'"];
    let app = Process::ready(&mut wiring.processor("http-request", &options));
    app.until_logged("401");
    assert_eq!(
        (wiring.kafka.committed(&wiring.group, &wiring.input), wiring.outputs()),
        (vec![1], vec!["A".to_owned()])
    );
    is_refusing.store(false, Relaxed);
    wiring.until_caught_up();
    assert_eq!((wiring.outputs().concat(), wiring.dead_letters().concat()), ("ABC".to_owned(), "d".to_owned()));
}

#[test]
fn the_router_creates_its_topics_up_to_its_limit() {
    let wiring = Wiring::new(1);
    let [a, b, c] = ["a", "b", "c"].map(|route| format!("{}.{route}", wiring.output));
    wiring.write([&a, &b, "no such/topic", &a, &c]);
    let _app = Process::ready(&mut wiring.sink("router", &["--expression=payload", "--max-topics=2"]));
    wiring.until_caught_up();
    assert_eq!(
        [wiring.kafka.read(&a).len(), wiring.kafka.read(&b).len(), wiring.kafka.partitions(&c) as usize],
        [2, 1, 0]
    );
    assert_eq!(wiring.dead_letters(), ["no such/topic", &c]);
}

#[test]
fn time_runs_through_the_header_enricher() {
    let definition = r#"time --fixed-delay=50 --time-unit=MILLISECONDS --date-format=yyyy
        | header-enricher --headers=digits=payload.length() | log --expression="headers['digits'] + 1""#;
    let mut stream = Stream::run(definition, &[]);
    until("three ticks", || stream.process.logged_values().starts_with(&["5", "5", "5"].map(String::from)));
    stream.process.stop();
}

#[test]
fn every_other_database_takes_each_record_once_through_a_kill() {
    let (folder, name) = (tempfile::tempdir().unwrap(), unique("t").replace('-', "_"));
    let jdbc = |url: String| {
        ("jdbc", [format!("--url={url}"), format!("--table-name={name}"), "--columns=*".into(), "--initialize".into()])
    };
    let mongodb = [
        format!("--uri={}", server("MONGODB_URL")),
        format!("--database={name}"),
        "--collection=t".into(),
        "--mode=insert".into(),
    ];
    let sqlite = folder.path().join("t.db");
    for (app, options) in
        [jdbc(server("MARIADB_URL")), jdbc(format!("sqlite:{}", sqlite.display())), ("mongodb", mongodb)]
    {
        let (wiring, options) = (Wiring::new(2), options.each_ref().map(String::as_str));
        wiring.write(numbered(1..=1000).into_iter().chain(["bad".to_owned()]));
        let sink = || wiring.sink(app, &[&options[..], &["--instance-id=a"]].concat());
        crash_between_commits(sink());
        let _again = Process::ready(&mut sink());
        wiring.until_caught_up();
        assert_eq!(wiring.dead_letters(), ["bad"]);
    }

    let query = format!("SELECT CAST(n AS INTEGER) FROM {name}");
    let mariadb = leat_harness::mariadb_rows(&query);
    let sqlite = Process::finish(std::process::Command::new("sqlite3").arg(sqlite).arg(query), 0).stdout();
    let numbers = |rows: String| sorted(rows.lines().map(|n| n.parse::<i64>().unwrap()));
    for numbers in [numbers(mariadb), numbers(sqlite), sorted(leat_harness::documents(&name, "t", "n"))] {
        assert!(numbers.into_iter().eq(1..=1000));
    }
}
