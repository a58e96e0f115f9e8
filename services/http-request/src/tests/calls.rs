//! What is sent, where to, and what comes back.

use std::io::{Read, Write};
use std::sync::Arc;

use leat_core::app::{Entry, SinkError};
use leat_core::wire::{self, HeaderValue};
use leat_core::{Message, Record, Rejection, id};
use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};
use tokio::sync::Barrier;

use super::rig::*;

fn typed(value: &str, content_type: &str) -> Record {
    let mut record = Record::of(value.to_owned());
    wire::set(&mut record.headers, &[(wire::CONTENT_TYPE, HeaderValue::text(content_type))]);
    record
}

fn only(record: Record) -> [Entry; 1] {
    [Message::from(record).into()]
}

#[tokio::test]
async fn the_payload_is_sent_with_its_id_and_the_reply_keeps_all_but_value_and_type() {
    let server = Mock::start(|_| answer(201, &[("content-type", "application/json")], "{}")).await;
    let mut input = Record { key: Some("k".into()), timestamp: Some(7), ..typed("hello", "text/plain") };
    id::set_chosen(&mut input, b"order-1");
    input.headers.set("traceparent", b"00-a-b-01");
    input.headers.set("private", b"x");
    let written = write(&mut server.app(&[]).await, &only(input)).await;

    let [call] = server.calls().try_into().unwrap();
    assert_eq!((&*call.method, &*call.body), ("POST", "hello"));
    assert_eq!(call.headers["content-type"], "text/plain");
    assert_eq!(call.headers["idempotency-key"], crate::idempotency::key("", "order-1").to_string());
    assert_eq!(call.headers["traceparent"], "00-a-b-01");
    assert!(!call.headers.contains_key("private"));

    assert_eq!(replies(&written), ["{}"]);
    let reply = &written.replies[0].1.record;
    assert_eq!((reply.key.as_deref(), reply.timestamp, id::of(reply)), (Some(&b"k"[..]), Some(7), Some("order-1")));
    assert_eq!(wire::content_type(&reply.headers).unwrap(), "application/json");
    assert_eq!(reply.headers.get("private"), Some(&b"x"[..]));
}

#[tokio::test]
async fn expressions_shape_the_request() {
    let server = Mock::start(echo).await;
    let url = format!("'http://me:p%40ss@127.0.0.1:{}/users/' + payload.name + '?v=1'", server.port);
    let mut app = open(&[
        ("url-expression", &url),
        ("http-method-expression", "payload.method"),
        ("body-expression", "{n: payload.n}"),
        ("headers-expression", "{'X-N': payload.n, 'X-None': null, 'X-List': {1, 2}, Host: 'x', 'Content-Length': 1}"),
    ])
    .await;
    write(&mut app, &only(typed(r#"{"name":"Zoë B","method":"put","n":5}"#, "text/plain"))).await;

    let [call] = server.calls().try_into().unwrap();
    assert_eq!((&*call.method, &*call.target, &*call.body), ("PUT", "/users/Zo%C3%AB%20B?v=1", r#"{"n":5}"#));
    assert_eq!(call.headers["content-type"], "application/json");
    assert_eq!(call.headers["authorization"], "Basic bWU6cEBzcw==");
    assert_eq!(call.headers["host"], format!("127.0.0.1:{}", server.port));
    assert_eq!(call.headers["x-n"], "5");
    assert_eq!(call.headers.get_all("x-list").iter().collect::<Vec<_>>(), ["1", "2"]);
    assert!(!call.headers.contains_key("x-none"));
}

#[tokio::test]
async fn the_method_is_get_unless_given_and_a_null_body_sends_none() {
    let server = Mock::start(echo).await;
    let url = format!("'{}'", server.url);
    let written =
        write(&mut open(&[("url-expression", &url), ("body-expression", "null")]).await, &entries(&["x"])).await;
    let [call] = server.calls().try_into().unwrap();
    assert_eq!((&*call.method, &*call.body, call.headers.get("content-type")), ("GET", "", None));
    assert!(written.replies.is_empty() && written.rejected.is_empty() && written.unfinished.is_none());
}

#[tokio::test]
async fn a_method_that_expects_a_body_states_the_length_of_an_empty_one() {
    let server = Mock::start(echo).await;
    for (method, length) in [("POST", Some("0")), ("PUT", Some("0")), ("PATCH", Some("0")), ("GET", None)] {
        let options = [("url", server.url.as_str()), ("http-method-expression", method), ("body-expression", "null")];
        write(&mut open(&options).await, &entries(&["x"])).await;
        let [call] = server.calls().try_into().unwrap();
        assert_eq!(call.headers.get("content-length").map(|value| value.to_str().unwrap()), length, "{method}");
    }
}

#[tokio::test]
async fn the_reply_expression_reads_the_response() {
    let headers = [("content-type", "text/plain"), ("etag", "\"v1\"")];
    let server = Mock::start(move |_| answer(201, &headers, r#"{"id":9007199254740993}"#)).await;
    let expression = "{id: body.id, status: statusCode, tag: headers['ETag'][0], key: #key}";
    let written = write(&mut server.app(&[("reply-expression", expression)]).await, &entries(&["k=1"])).await;
    assert_eq!(replies(&written), [r#"{"id":9007199254740993,"status":201,"tag":"\"v1\"","key":"k"}"#]);
    assert_eq!(wire::content_type(&written.replies[0].1.record.headers).unwrap(), "application/json");
}

#[tokio::test]
async fn the_reply_expression_reads_the_records_payload_too() {
    let server = Mock::start(|_| answer(200, &[], r#"{"tier":"gold"}"#)).await;
    let mut app =
        server.app(&[("reply-expression", "{id: payload.id, tier: body.tier, n: {1}.![#root.payload.id]}")]).await;
    assert_eq!(replies(&write(&mut app, &entries(&[r#"{"id":7}"#])).await), [r#"{"id":7,"tier":"gold","n":[7]}"#]);
}

#[tokio::test]
async fn text_from_a_record_reaches_the_resource_that_it_names_or_none() {
    let server = Mock::start(|call| answer(200, &[], call.target.clone())).await;
    let mut app = open(&[("url-expression", &format!("'{}/users/' + payload", server.url))]).await;
    let written = write(&mut app, &entries(&["a#1", "a\tb ", "..\\x", "a/b?up=../c"])).await;
    assert_eq!(replies(&written), ["/users/a%231", "/users/a%09b%20", "/users/..%5Cx", "/users/a/b?up=../c"]);
    assert_eq!(rejected(&write(&mut app, &entries(&["../admin", "%2e%2E/admin", "."])).await), [0, 1, 2]);

    let mut app = open(&[("url-expression", &format!("'{}?q=' + #urlEncode(payload)", server.url))]).await;
    assert_eq!(replies(&write(&mut app, &entries(&["AT&T/é 100%"])).await), ["/?q=AT%26T%2F%C3%A9%20100%25"]);
}

#[tokio::test]
async fn a_response_in_another_charset_becomes_utf8_unless_bytes_are_expected() {
    let server =
        Mock::start(|_| answer(200, &[("content-type", "text/plain; charset=ISO-8859-1")], &b"\xe9"[..])).await;
    for (class, value, content_type) in [
        ("java.lang.String", "é".as_bytes(), "text/plain;charset=UTF-8"),
        ("byte[]", b"\xe9", "text/plain; charset=ISO-8859-1"),
    ] {
        let written = write(&mut server.app(&[("expected-response-type", class)]).await, &entries(&["x"])).await;
        let reply = &written.replies[0].1.record;
        assert_eq!(reply.value.as_deref(), Some(value));
        assert_eq!(wire::content_type(&reply.headers).unwrap(), content_type);
    }
}

#[tokio::test]
async fn tombstones_pass_and_filtered_or_rejected_records_are_skipped_without_a_call() {
    let server = Mock::start(echo).await;
    let tombstone = Message::from(Record { key: Some("k".into()), ..Record::default() });
    let mut batch = entries(&["filtered", "rejected", "k=1"]);
    batch[0].messages = Ok([].into_iter().collect());
    batch[1].messages = Err(Rejection::new("earlier"));
    batch.push(tombstone.clone().into());
    let written = write(&mut server.app(&[]).await, &batch).await;
    assert_eq!(server.bodies(), ["k=1"]);
    assert_eq!((written.replies[0].0, &written.replies[1..]), (2, &[(3, tombstone)][..]));
    assert!(written.rejected.is_empty() && written.unfinished.is_none());
}

#[tokio::test]
async fn as_many_calls_as_allowed_are_made_at_once() {
    let barrier = Arc::new(Barrier::new(4));
    let server = Mock::start_slow(move |call| {
        let barrier = Arc::clone(&barrier);
        async move {
            barrier.wait().await;
            echo(&call)
        }
    })
    .await;
    let values = ["a=1", "b=1", "no key", "nor this", "a=2", "b=2", "c=1", "d=1"];
    assert_eq!(replies(&write(&mut server.app(&[("max-in-flight", "4")]).await, &entries(&values)).await), values);
}

#[tokio::test]
async fn a_record_cannot_send_a_call_to_a_host_that_is_not_allowed() {
    let (allowed, other) = (Mock::start(echo).await, Mock::start(echo).await);
    let host = format!("127.0.0.1:{}", allowed.port);
    let mut app = open(&[("url-expression", "payload"), ("allowed-hosts", &host)]).await;
    let urls = [allowed.url.clone(), other.url.clone(), format!("{}@127.0.0.1:{}", allowed.url, other.port)];
    let written = write(&mut app, &entries(&urls)).await;
    assert_eq!(rejected(&written), [1, 2]);
    assert_eq!(written.rejected[1].1.reason, format!("{} is not in --allowed-hosts", other.url));
    assert_eq!((allowed.calls().len(), other.calls().len()), (1, 0));
    assert_rejected(&write(&mut app, &entries(&[host])).await, "does not begin with http://");
}

#[tokio::test]
async fn a_redirect_reaches_only_allowed_hosts_and_carries_no_credentials_there() {
    let other = Mock::start(echo).await;
    let location = other.url.clone();
    let server = Mock::start(move |_| answer(307, &[("location", &location)], "")).await;
    let secret = ("headers-expression", "{'X-Api-Key': 'secret'}");

    assert_rejected(&write(&mut server.app(&[secret]).await, &entries(&["x"])).await, "is not in --allowed-hosts");
    assert!(other.calls().is_empty());

    let host = format!("127.0.0.1:{}", other.port);
    assert_eq!(
        replies(&write(&mut server.app(&[secret, ("allowed-hosts", &host)]).await, &entries(&["x"])).await),
        ["x"]
    );
    let [call] = other.calls().try_into().unwrap();
    assert_eq!((&*call.method, call.headers.get("x-api-key")), ("POST", None));
}

#[tokio::test]
async fn a_redirect_is_followed_only_where_the_record_cannot_get_lost() {
    let server = Mock::start(|call| match (&*call.target, &*call.body) {
        (_, "loop") => answer(308, &[("location", "/")], ""),
        ("/", status) => answer(status.parse().unwrap(), &[("location", "there")], ""),
        _ => answer(200, &[], format!("{} {}", call.method, call.body)),
    })
    .await;
    let mut app = server.app(&[]).await;
    let written = write(&mut app, &entries(&["301", "303", "307", "308"])).await;
    assert_eq!(replies(&written), ["POST 301", "GET ", "POST 307", "POST 308"]);
    assert_rejected(&write(&mut app, &entries(&["302"])).await, "302 Found, not followed");
    assert_rejected(&write(&mut app, &entries(&["loop"])).await, "more than 5 redirects");
    let mut getter = open(&[("url", &server.url)]).await;
    assert_eq!(replies(&write(&mut getter, &entries(&["302"])).await), ["GET 302"]);
}

/// Answers `ok` over TLS. Returns its URL and its certificate.
fn secure_server() -> (String, Vec<u8>) {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
    let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
    let mut name = X509Name::builder().unwrap();
    name.append_entry_by_nid(Nid::COMMONNAME, "test").unwrap();
    let (name, mut cert) = (name.build(), X509::builder().unwrap());
    cert.set_version(2).unwrap();
    cert.set_subject_name(&name).and(cert.set_issuer_name(&name)).and(cert.set_pubkey(&key)).unwrap();
    cert.set_not_before(&Asn1Time::days_from_now(0).unwrap()).unwrap();
    cert.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    let address = SubjectAlternativeName::new().ip("127.0.0.1").build(&cert.x509v3_context(None, None)).unwrap();
    cert.append_extension(address).and(cert.sign(&key, MessageDigest::sha256())).unwrap();
    let (cert, mut acceptor) = (cert.build(), SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap());
    acceptor.set_certificate(&cert).and(acceptor.set_private_key(&key)).unwrap();

    let (acceptor, listener) = (acceptor.build(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("https://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().filter_map(|socket| acceptor.accept(socket.unwrap()).ok()) {
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok").unwrap();
        }
    });
    (url, cert.to_pem().unwrap())
}

#[tokio::test]
async fn https_needs_a_certificate_that_it_trusts() {
    let (url, pem) = secure_server();
    let written = write(&mut open(&[("url", &url)]).await, &entries(&["x"])).await;
    assert!(written.unfinished.unwrap().reason.contains("certificate"));

    let file = tempfile::NamedTempFile::new().unwrap();
    let options = [("url", url.as_str()), ("tls-ca", file.path().to_str().unwrap())];
    let error = build(&options).unwrap().open(&open_context()).await.unwrap_err();
    assert!(matches!(error, SinkError::Stop(reason) if reason.ends_with("holds no PEM certificate")));
    std::fs::write(&file, pem).unwrap();
    assert_eq!(replies(&write(&mut open(&options).await, &entries(&["x"])).await), ["ok"]);
}

#[test]
fn wrong_options_are_refused_by_name_and_quote_no_secret() {
    let url = ("url", "http://a.test/");
    for (options, start) in [
        (&[][..], "--url-expression: is required"),
        (&[url, ("url-expression", "'http://a.test/'")], "--url: cannot stand beside"),
        (&[("url", "ftp://me:hunter2@a.test")], "--url: the URL does not begin with http://"),
        (&[("url-expression", "'a.test/hunter2'")], "--url-expression: the URL does not begin with http://"),
        (&[("url-expression", "'http://' + payload")], "--allowed-hosts: is required"),
        (&[url, ("allowed-hosts", "http://a.test")], "--allowed-hosts: \"http://a.test\" is not a host"),
        (&[url, ("allowed-hosts", "a*.test")], "--allowed-hosts: \"a*.test\" is not a host"),
        (&[url, ("http-method-expression", "'SEND'")], "--http-method-expression: \"SEND\" is not GET"),
        (&[url, ("headers-expression", "{Authorization: Bearer hunter2}")], "--headers-expression: is not valid at"),
        (&[url, ("expected-response-type", "com.example.User")], "--expected-response-type: \"com.example.User\""),
        (&[url, ("reply-expression", "status == 200")], "--reply-expression: there is no `status` here"),
        (&[url, ("timeout", "0")], "--timeout: must be"),
    ] {
        let error = build(options).err().unwrap().to_string();
        assert!(error.starts_with(start) && !error.contains("hunter2"), "{error}");
    }
}
