//! What is wrong with the server is never held against a record.

use std::net::Ipv4Addr;

use mongodb::bson::Bson;
use tokio::sync::Mutex;

use super::*;

/// The server has one `failCommand` for all tests.
pub static FAIL_POINT: Mutex<()> = Mutex::const_new(());

/// Makes the server answer this database's sinks with `fault`, whenever they send one of `commands`.
pub async fn fail(db: &Db, commands: &[&str], mode: impl Into<Bson>, mut fault: Document) {
    fault.extend(doc! { "failCommands": commands, "appName": db.admin.name() });
    db.run_as_admin(doc! { "configureFailPoint": "failCommand", "mode": mode.into(), "data": fault }).await;
}

async fn recover(db: &Db) {
    db.run_as_admin(doc! { "configureFailPoint": "failCommand", "mode": "off" }).await;
}

#[tokio::test]
async fn a_failing_server_is_waited_out_and_makes_no_dead_letter() {
    let (db, _only_user) = (Db::new().await, FAIL_POINT.lock().await);
    let mut sink = db.sink("").await.sink;
    let (not_primary, write_conflict, disk_full, bad_value) = (10107, 112, 14031, 2);
    let faults = [not_primary, write_conflict, disk_full, bad_value].map(|code| doc! { "errorCode": code });
    for (fault, from) in faults.into_iter().chain([doc! { "closeConnection": true }]).zip((0..).step_by(3)) {
        let batch = batch_at(from, numbered(0..3));
        fail(&db, &["insert"], "alwaysOn", fault).await;
        retry_reason(sink.write(&batch).await);
        recover(&db).await;
        assert_eq!(sink.write(&batch).await.unwrap().rejected, []);
    }
    assert_eq!([db.count("c").await, db.count("leat_dead_letters").await], [15, 0]);
}

#[tokio::test]
async fn a_commit_of_unknown_outcome_is_a_retry_and_the_repeat_is_fenced() {
    let (db, _only_user) = (Db::new().await, FAIL_POINT.lock().await);
    let (mut sink, batch) = (db.sink("").await.sink, batch_at(0, numbered(0..3)));
    fail(&db, &["commitTransaction"], "alwaysOn", doc! { "writeConcernError": { "code": 64, "errmsg": "timed out" } })
        .await;
    retry_reason(sink.write(&batch).await);
    recover(&db).await;
    assert_eq!(sink.write(&batch).await.err(), Some(SinkError::Fenced));
    assert_eq!((stored_offset(&mut sink).await.next_offset, db.count("c").await), (3, 3));
}

#[tokio::test]
async fn without_offsets_a_write_is_awaited_and_says_how_far_it_got() {
    let (mut db, _only_user) = (Db::new().await, FAIL_POINT.lock().await);
    db.uri += "&w=0";
    let mut sink = db.open("", false).await.unwrap();
    assert_eq!(sink.claim(&[]).await, Ok(None));
    let batch = Batch { spans: Vec::new(), ..batch_at(0, ["{}", "bad", r#"{"_id":1}"#, "bad"]) };
    fail(&db, &["update"], "alwaysOn", doc! { "writeConcernError": { "code": 64, "errmsg": "timed out" } }).await;
    let written = sink.write(&batch).await.unwrap();
    recover(&db).await;
    let unfinished = written.unfinished.unwrap();
    assert_has(&unfinished.reason, "timed out");
    assert_eq!((unfinished.from, written.rejected.len()), (2, 1));
    assert!(sink.would_repeat());
}

#[tokio::test]
async fn a_silent_server_is_given_up_on() {
    let (mut db, _only_user) = (Db::new().await, FAIL_POINT.lock().await);
    db.uri += "&socketTimeoutMS=3000";
    let (mut sink, batch) = (db.sink("").await.sink, batch_at(0, numbered(0..3)));
    fail(&db, &["insert"], doc! { "times": 1 }, doc! { "blockConnection": true, "blockTimeMS": 7000 }).await;
    assert_has(&retry_reason(sink.write(&batch).await), "socketTimeoutMS");
    while let Err(error) = sink.write(&batch).await {
        assert_has(&error.to_string(), "socketTimeoutMS");
    }
    assert_eq!(db.count("c").await, 3);
}

#[tokio::test]
async fn a_server_that_is_down_at_the_start_is_a_retry() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let uri = format!("uri=mongodb://u:hunter2@{}/d?serverSelectionTimeoutMS=500", socket.local_addr().unwrap());
    let reason = retry_reason(Db::new().await.open(&uri, true).await);
    assert!(reason.contains("127.0.0.1") && !reason.contains("hunter2"), "{reason}");
}

#[tokio::test]
async fn a_standalone_server_is_told_what_exactly_once_needs() {
    let refusal = Db::standalone().await.refusal("").await;
    assert_has(&refusal, "--replSet");
    assert_has(&refusal, "--guarantee=at-least-once");
}

#[tokio::test]
async fn a_time_series_collection_takes_records_at_least_once() {
    let db = Db::new().await;
    db.run(doc! { "create": "c", "timeseries": { "timeField": "at" } }).await;
    let payloads = [r#"{"at":{"$date":0}}"#, "{}", r#"{"at":{"$date":1}}"#];
    assert_has(&retry_reason(db.sink("").await.sink.write(&batch_at(0, payloads)).await), "--guarantee=at-least-once");
    let mut feeder = Feeder { sink: db.open("", false).await.unwrap(), next_offset: None };
    assert_rejected(feeder.feed(payloads).await, &[(1, "'at'")]);
    assert_eq!(db.count("c").await, 2);
}

#[tokio::test]
async fn wrong_credentials_or_too_few_rights_stop_the_start() {
    let db = Db::new().await;
    let reader = db.user("read").await;
    let refusal = db.refusal(&format!("{reader} password=hunter3")).await;
    assert!(refusal.contains("--password") && !refusal.contains("hunter"), "{refusal}");
    assert_has(&db.refusal(&reader).await, "readWrite");

    let privilege = doc! { "resource": { "db": db.admin.name(), "collection": "c" }, "actions": ["insert"] };
    db.run(doc! { "createRole": "inserter", "roles": [], "privileges": [privilege] }).await;
    let inserter = db.user("inserter").await;
    assert_has(&db.refusal(&inserter).await, "--guarantee=at-least-once");
    assert_has(&db.refusal(&format!("{inserter} mode=upsert")).await, "update");
    db.open(&inserter, false).await.unwrap();
    assert_eq!(db.count("c").await, 0);
}

#[tokio::test]
async fn rights_that_go_missing_after_the_start_are_waited_for() {
    let db = Db::new().await;
    let user = db.user("readWrite").await;
    let mut sink = db.open(&user, false).await.unwrap();
    let batch = Batch { spans: Vec::new(), ..batch_at(0, [r#"{"private":1}"#]) };
    db.run(doc! { "updateUser": "readWrite", "roles": [] }).await;
    let reason = retry_reason(sink.write(&batch).await);
    assert!(reason.contains("not authorized") && !reason.contains("private"), "{reason}");
    db.run(doc! { "updateUser": "readWrite", "roles": ["readWrite"] }).await;
    assert_eq!(sink.write(&batch).await.unwrap().rejected, []);
}

#[tokio::test]
async fn the_server_and_user_may_be_given_in_parts_as_in_data_flow() {
    let db = Db::new().await;
    db.user("readWrite").await;
    let address = db.uri.split(['@', '/']).nth(3).unwrap();
    let ((host, port), name) = (address.split_once(':').unwrap(), db.admin.name());
    let user = "username=readWrite password=hunter2";
    for options in [
        format!("uri= server-host={host} port={port} database={name} replica-set-name=rs0 {user}"),
        format!("uri=mongodb://{address}/{name} {user}"),
        format!("uri=mongodb://{address}/?authSource={name} database={name} {user}"),
    ] {
        assert_eq!(db.sink(&options).await.feed(["{}"]).await, []);
    }
    assert_eq!(db.count("c").await, 3);
}

#[tokio::test]
async fn tls_is_verified_as_the_uri_asks() {
    let (db, tls) = (Db::standalone().await, env("TLS_DIR"));
    let uri = format!("uri={}&tls=true", db.uri);
    assert_eq!(db.sink(&format!("{uri}&tlsCAFile={tls}/ca.pem")).await.feed(["{}"]).await, []);
    assert_has(&db.refusal(&format!("{uri}&serverSelectionTimeoutMS=3000")).await, "tlsCAFile");
    assert_has(&db.refusal(&format!("{uri}&tlsCAFile={tls}/absent")).await, "TLS files");
}
