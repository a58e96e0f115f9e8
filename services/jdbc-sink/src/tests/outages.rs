//! What is wrong with the database is never held against a record.

use std::net::Ipv4Addr;
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;

use super::*;

/// What a [`relay`] does to the next commit.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    LoseTheAnswer,
    Freeze,
}

/// Points the database's URL at a relay to its server.
async fn relay(db: &mut Db) -> Arc<Mutex<Fault>> {
    let port = Address::from_option(&db.url).unwrap().hosts[0].1;
    let (listener, fault) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(Fault::None)));
    let relayed = format!(":{}/", listener.local_addr().unwrap().port());
    db.url = db.url.replace(&format!(":{port}/"), &relayed) + "&sslmode=disable";
    let shared = fault.clone();
    tokio::spawn(async move {
        loop {
            let server = TcpStream::connect(("127.0.0.1", port));
            tokio::spawn(carry(listener.accept().await.unwrap().0, server.await.unwrap(), shared.clone()));
        }
    });
    fault
}

async fn carry(mut client: TcpStream, mut server: TcpStream, fault: Arc<Mutex<Fault>>) -> std::io::Result<()> {
    let (mut request, mut answer, mut due) = (vec![0; 1 << 16], vec![0; 1 << 16], Fault::None);
    loop {
        tokio::select! {
            length = client.read(&mut request) => {
                let request = &request[..length?];
                if request.windows(7).any(|part| part.starts_with(b"COMMIT") && part[6] != b'T') {
                    due = std::mem::replace(&mut *fault.lock().await, Fault::None);
                }
                match due {
                    Fault::Freeze => std::future::pending().await,
                    _ if request.is_empty() => return Ok(()),
                    _ => server.write_all(request).await?,
                }
            }
            length = server.read(&mut answer) => match length? {
                length if length == 0 || due == Fault::LoseTheAnswer => return Ok(()),
                length => client.write_all(&answer[..length]).await?,
            },
        }
    }
}

#[tokio::test]
async fn a_connection_lost_during_commit_is_a_retry_and_the_repeat_is_fenced() {
    for mut db in Db::servers().await {
        let fault = relay(&mut db).await;
        let (mut sink, batch) = (db.owner("initialize=true").await, batch_at(0, records(["once"])));
        *fault.lock().await = Fault::LoseTheAnswer;
        retry_reason(sink.write(&batch).await);
        assert_eq!(sink.write(&batch).await.err(), Some(SinkError::Fenced));
        assert_eq!(db.sql("SELECT * FROM t").await, ["once"]);
    }
}

#[tokio::test]
async fn a_silent_server_is_given_up_on_and_the_abandoned_transaction_is_ended() {
    for mut db in Db::servers().await {
        let fault = relay(&mut db).await;
        db.url += if db.server == Postgres { "&socketTimeout=3" } else { "&socketTimeout=3000" };
        let (mut sink, batch) = (db.owner("initialize=true").await, batch_at(0, records(["once"])));
        *fault.lock().await = Fault::Freeze;
        assert_has(&retry_reason(sink.write(&batch).await), "socketTimeout");
        sink.write(&batch).await.unwrap();
        assert_eq!(db.sql("SELECT * FROM t").await, ["once"]);
    }
}

#[tokio::test]
async fn a_server_that_is_down_or_silent_at_the_start_is_a_retry() {
    let db = Db::new(Sqlite).await;
    for (scheme, timeout) in [("postgresql", 1), ("mysql", 100)] {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let url = format!("url={scheme}://u:hunter2@{}/d?connectTimeout={timeout}", socket.local_addr().unwrap());
        let refused = retry_reason(db.open(&url, true).await);
        assert!(refused.contains("refused") && !refused.contains("hunter2"), "{refused}");
        let _silent = socket.listen(1).unwrap();
        assert_has(&retry_reason(db.open(&url, true).await), "no answer");
    }
}

#[tokio::test]
async fn wrong_credentials_or_a_missing_database_stop_the_start() {
    for mut db in Db::servers().await {
        db.sql("CREATE TABLE t (id integer)").await;
        let user = db.user().await;
        for password in ["hunter3", ""] {
            let refusal = db.refusal(&format!("{user} password={password}")).await;
            assert!(refusal.contains("--password") && !refusal.contains("hunter"), "{refusal}");
        }
        let server = db.url.rsplit_once('/').unwrap().0;
        assert_has(&db.refusal(&format!("url={server}/absent")).await, "CREATE DATABASE");
    }
}

#[tokio::test]
async fn a_user_who_may_not_insert_is_told_at_the_start_what_to_run() {
    for mut db in Db::servers().await {
        db.sql("CREATE TABLE t (id integer, other integer)").await;
        let (user, name) = (db.user().await, db.name.clone());
        let revoke = format!("REVOKE INSERT ON t FROM {name}");
        db.sql(&revoke).await;
        let refusal = db.refusal(&user).await;
        assert_has(&refusal, "may not insert");
        let grant = refusal.lines().last().unwrap().replace("USER_NAME;", &name);
        for enough in [grant, format!("{revoke}; GRANT INSERT (id) ON t TO {name}")] {
            db.sql(&enough).await;
            assert_eq!(write(&mut db.sink(&user).await, batch(numbered([1]))).await, []);
        }
    }
}

#[tokio::test]
async fn refused_credentials_or_rights_after_the_start_are_waited_out() {
    for mut db in Db::servers().await {
        db.sql("CREATE TABLE t (id integer)").await;
        let (user, name) = (db.user().await, db.name.clone());
        let (mut sink, batch) = (db.sink(&user).await, batch(numbered(0..200)));
        let keyword = if db.server == Postgres { "PASSWORD" } else { "IDENTIFIED BY" };
        db.sql(&format!("REVOKE INSERT ON t FROM {name}; ALTER USER {name} {keyword} 'rotated'")).await;
        assert_has(&retry_reason(sink.write(&batch).await), "denied");
        assert_has(&retry_reason(sink.write(&batch).await), "--password");
        db.sql(&format!("GRANT INSERT ON t TO {name}; ALTER USER {name} {keyword} 'hunter2'")).await;
        assert_eq!(write(&mut sink, batch).await, []);
        assert_eq!(db.sql("SELECT count(*) FROM t").await, ["200"]);
    }
}

#[tokio::test]
async fn a_database_that_turns_read_only_is_waited_out() {
    let mut db = Db::new(Postgres).await;
    db.sql("CREATE TABLE t (id integer)").await;
    let (user, name) = (db.user().await, db.name.clone());
    db.sql(&format!("GRANT CREATE ON SCHEMA {name} TO {name}")).await;
    let (mut sink, batch) = (db.owner(&user).await, batch_at(0, numbered(0..200)));
    db.sql(&format!("ALTER USER {name} SET default_transaction_read_only = on")).await;
    db.sql(&format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '{name}'")).await;
    db.wait_until(&format!("SELECT count(*) FROM pg_stat_activity WHERE usename = '{name}'"), &["0"]).await;
    retry_reason(sink.write(&batch).await);
    assert_has(&retry_reason(sink.write(&batch).await), "read-only");
    assert_has(&retry_reason(db.open(&user, true).await), "read-only");
    db.sql(&format!("ALTER USER {name} RESET ALL")).await;
    assert_eq!(write(&mut sink, batch).await, []);
    assert_eq!(db.sql("SELECT count(*) FROM t; SELECT count(*) FROM leat_dead_letters").await, ["200", "0"]);
}

#[tokio::test]
async fn a_table_that_goes_missing_is_waited_for() {
    for mut db in Db::each().await {
        db.sql("CREATE TABLE t (id integer)").await;
        let mut sink = db.owner("").await;
        for (from, table) in [(0, "t"), (200, "leat_offsets")] {
            let batch = batch_at(from, numbered(0..200));
            db.sql(&format!("ALTER TABLE {table} RENAME TO away")).await;
            for _ in 0..2 {
                assert_has(&retry_reason(sink.write(&batch).await), table);
            }
            db.sql(&format!("ALTER TABLE away RENAME TO {table}")).await;
            assert_eq!(write(&mut sink, batch).await, []);
        }
        assert_eq!(db.sql("SELECT count(*) FROM t").await, ["400"]);
    }
}

#[tokio::test]
async fn a_sequence_that_has_run_out_is_waited_for() {
    let mut db = Db::new(Postgres).await;
    db.sql("CREATE TABLE t (n smallserial, id integer); SELECT setval('t_n_seq', 32767)").await;
    assert_has(&retry_reason(db.owner("").await.write(&batch_at(0, numbered(0..3))).await), "2200H");
}

#[tokio::test]
async fn a_probe_tells_a_closed_connection_from_a_server_that_cannot_be_reached() {
    let mut db = Db::new(Postgres).await;
    db.sql("CREATE TABLE t (id integer)").await;
    let (user, name) = (db.user().await, db.name.clone());
    let mut sink = db.sink(&user).await;
    for login in ["LOGIN", "NOLOGIN"] {
        db.sql(&format!("ALTER USER {name} {login}")).await;
        db.sql(&format!("SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE usename = '{name}'"))
            .await;
        assert_eq!(sink.probe().await.is_ok(), login == "LOGIN");
    }
}

#[tokio::test]
async fn tls_is_used_and_verified_as_the_url_asks() {
    let tls = env("TLS_DIR");
    for mut db in Db::servers().await {
        let is_encrypted = match db.server {
            Postgres => "ssl::int FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
            MySql => "variable_value <> '' FROM performance_schema.session_status WHERE variable_name = 'ssl_cipher'",
            _ => "variable_value <> '' FROM information_schema.session_status WHERE variable_name = 'ssl_cipher'",
        };
        for (parameters, expected) in [
            ("sslmode=disable".to_owned(), "0"),
            (String::new(), "1"),
            ("sslMode=REQUIRED".to_owned(), "1"),
            (format!("sslmode=verify-full&sslrootcert={tls}/ca.pem"), "1"),
            (
                format!("sslmode=verify-ca&sslrootcert={tls}/ca.pem&sslcert={tls}/server.pem&sslkey={tls}/server.key"),
                "1",
            ),
        ] {
            let address = Address::from_option(&format!("{}&{parameters}", db.url)).unwrap();
            let mut database = Database::connect(&address, false).await.unwrap();
            assert_eq!(
                database.run(vec![format!("SELECT {is_encrypted}")]).await.unwrap(),
                [[expected]],
                "{parameters}"
            );
        }
        db.sql("CREATE TABLE t (id integer)").await;
        assert_has(&db.refusal(&format!("url={}&sslmode=verify-ca", db.url)).await, "sslrootcert");
        assert_has(&db.refusal(&format!("url={}&sslmode=require&sslrootcert={tls}/absent", db.url)).await, "absent");

        // The certificate does not name this spelling of the same address.
        let renamed = format!("url={}&sslrootcert={tls}/ca.pem", db.url.replace("127.0.0.1", "127.1"));
        assert_has(&db.refusal(&format!("{renamed}&sslmode=verify-full")).await, "certificate verify failed");
        db.sink(&format!("{renamed}&sslmode=verify-ca")).await;
    }
}
