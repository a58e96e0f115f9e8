//! Credentials, CORS and TLS.

use std::path::Path;
use std::pin::Pin;

use hyper_util::rt::{TokioExecutor, TokioIo};
use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslConnector, SslMethod};
use openssl::symm::Cipher;
use openssl::x509::extension::{BasicConstraints, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::rig::*;
use crate::HTTP;

#[tokio::test]
async fn any_of_the_tokens_or_logins_is_let_in_and_reaches_no_record() {
    let options = [("bearer-tokens", "old, new"), ("basic-auth", "ana:p:é"), ("mapped-request-headers", "*")];
    let app = start(&options).await;
    for credentials in ["Bearer old", "bearer  new", "Basic YW5hOnA6w6k="] {
        app.post(&[("authorization", credentials)], "x").await.accepted();
        assert_eq!(mapped(&app.record()), ["host"]);
    }
    for credentials in ["Bearer ol", "Bearer old, new", "Bearer", "old", "Basic b2xk", "Basic !", "Bearer ana:p:é", ""]
    {
        app.post(&[("authorization", credentials)], "x").await.refused(401, "the credentials are wrong");
    }
    let answer = app.send("GET", "/", &[]).await.refused(401, "the Authorization header is missing");
    assert_eq!(answer.headers.get_all("www-authenticate").iter().count(), 2);
    assert!(app.submissions().is_empty());
}

#[tokio::test]
async fn by_default_no_page_may_send() {
    let app = start(&[]).await;
    // The app serves no pages, so one of its own origin has had its name pointed at the app's address.
    for origin in ["https://shop.test", "http://leat.test", "null"] {
        app.post(&[("origin", origin)], "x").await.refused(403, "is not in --cors.allowed-origins");
        app.send("OPTIONS", "/", &[("origin", origin)]).await.refused(403, "--cors.allowed-origins");
    }
    assert!(app.submissions().is_empty());
}

#[tokio::test]
async fn a_pages_image_or_link_makes_a_record_only_if_its_origin_is_allowed() {
    let app = start(&[("cors.allowed-origins", "https://shop.test")]).await;
    let from = |page| [("sec-fetch-site", "cross-site"), ("referer", page)];
    app.send("GET", "/?a=1", &from("https://other.test/shop.test")).await.refused(403, "\"https://other.test\"");
    app.send("GET", "/?a=1", &from("")[..1]).await.refused(403, "--cors.allowed-origins");
    assert!(app.submissions().is_empty());
    app.send("GET", "/?a=1", &from("https://shop.test/cart")).await.accepted();
    app.send("GET", "/?typed=1", &[("sec-fetch-site", "none")]).await.accepted();
}

#[tokio::test]
async fn a_credential_in_a_url_or_header_is_masked_unless_that_header_is_named() {
    let sent = [
        ("referer", "https://ana:hunter2@shop.test/?access_token=hunter2&page=2"),
        ("x-api-key", "hunter2"),
        ("x-original-uri", "/a?sig=hunter2"),
        ("x-original-uri", "/b"),
    ];
    let post = async |mapped| {
        let app = start(&[("mapped-request-headers", mapped)]).await;
        send(app.address, request("POST", "/?a=1&token=hunter2&to=a%3A%2F%2Fme%3Ahunter2%40h", &sent, "x"))
            .await
            .accepted();
        app.record()
    };
    let record = post("HTTP_REQUEST_HEADERS,X-*").await;
    assert_eq!(header(&record, "http_requestUrl"), Some("http://leat.test/?a=1&token=******&to=******"));
    assert_eq!(header(&record, "Referer"), Some("https://ana:******@shop.test/?access_token=******&page=2"));
    assert_eq!(header(&record, "x-api-key"), Some("******"));
    assert_eq!(header(&record, "x-original-uri"), Some(r#"["/a?sig=******","/b"]"#));
    let record = post("*").await;
    assert!(record.headers.iter().all(|header| !String::from_utf8_lossy(header.value.unwrap()).contains("hunter2")));

    let record = post("Referer,HTTP_REQUEST_HEADERS,X-Api-Key,http_requestUrl").await;
    assert_eq!(
        header(&record, "http_requestUrl"),
        Some("http://leat.test/?a=1&token=hunter2&to=a%3A%2F%2Fme%3Ahunter2%40h")
    );
    assert_eq!((header(&record, "Referer"), header(&record, "X-Api-Key")), (Some(sent[0].1), Some("hunter2")));
}

#[tokio::test]
async fn a_query_that_becomes_the_payload_stores_no_credential_and_loses_no_data() {
    let payload = |record: leat_core::Record| String::from_utf8(record.value.unwrap().into()).unwrap();
    let app = start(&[]).await;
    app.send("GET", "/?id=8&key=7&jwt=", &[]).await.accepted();
    assert_eq!(payload(app.record()), r#"{"id":["8"],"key":["7"],"jwt":[""]}"#);
    let doubtful = "token=ETH page_token=CAES %74oken=a key=0123456789abcdef a=1;token=a next=a%3A%2F%2Fu%3Ap%40h";
    for (method, query) in doubtful.split(' ').flat_map(|query| [("GET", query), ("POST", query)]) {
        app.send(method, &format!("/?{query}"), &[]).await.refused(400, "--secret-parameters");
    }

    let app = start(&[("secret-parameters", "K")]).await;
    app.send("GET", "/?k=hunter2&total_tokens=5", &[]).await.accepted();
    let record = app.record();
    assert_eq!(header(&record, "http_requestUrl"), Some("http://leat.test/?k=******&total_tokens=******"));
    assert_eq!(payload(record), r#"{"k":["******"],"total_tokens":["5"]}"#);

    app.send("GET", "/?k[]=hunter2&api%5Fkey=data", &[]).await.accepted();
    let record = app.record();
    assert_eq!(header(&record, "http_requestUrl"), Some("http://leat.test/?k[]=******&api%5Fkey=******"));
    assert_eq!(payload(record), r#"{"k[]":["******"],"api_key":["data"]}"#);

    let app = start(&[("secret-parameters", "none")]).await;
    app.send("GET", "/?token=t&none=n", &[]).await.accepted();
    assert_eq!(payload(app.record()), r#"{"token":["t"],"none":["n"]}"#);
}

#[tokio::test]
async fn with_a_star_any_page_may_send_and_read_the_answer() {
    let app = start(&[("bearer-tokens", "t"), ("cors.allowed-origins", "*")]).await;
    let origin = ("origin", "https://shop.test");
    let asked =
        [origin, ("access-control-request-method", "POST"), ("access-control-request-headers", "authorization")];
    let answer = app.send("OPTIONS", "/", &asked).await;
    assert_eq!(answer.status, 204);
    assert_eq!(answer.headers["access-control-allow-origin"], origin.1);
    assert_eq!(answer.headers["access-control-allow-methods"], "GET, POST");
    assert_eq!(answer.headers["access-control-allow-headers"], "authorization");
    assert!(!answer.headers.contains_key("access-control-allow-credentials") && app.submissions().is_empty());

    assert_eq!(app.post(&[origin], "x").await.refused(401, "").headers["access-control-allow-origin"], origin.1);
}

#[tokio::test]
async fn pages_of_other_origins_make_no_record() {
    let app = start(&[
        ("cors.allowed-origins", "https://Shop.test/, https://*.shop.test"),
        ("cors.allowed-headers", "Content-Type"),
        ("cors.allow-credentials", "true"),
    ])
    .await;
    for origin in ["https://myshop.test", "http://shop.test", "https://a.shop.test.other.test", "null"] {
        let answer = app.post(&[("origin", origin)], "x").await.refused(403, "--cors.allowed-origins");
        assert!(!answer.headers.contains_key("access-control-allow-origin"));
    }
    let asked = [("origin", "https://shop.test"), ("access-control-request-headers", "content-type, x-mine")];
    app.send("OPTIONS", "/", &asked).await.refused(403, "x-mine is not in --cors.allowed-headers");
    assert!(app.submissions().is_empty());

    let answer = app.post(&[("origin", "https://a.shop.test")], "x").await.accepted();
    assert_eq!(answer.headers["access-control-allow-credentials"], "true");
    app.post(&[], "from no page").await.accepted();
}

type Identity = (X509, PKey<Private>);

fn certify(common_name: &str, issuer: Option<&Identity>) -> Identity {
    let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
    let key = PKey::from_ec_key(EcKey::generate(&curve).unwrap()).unwrap();
    let mut name = X509Name::builder().unwrap();
    name.append_entry_by_nid(Nid::COMMONNAME, common_name).unwrap();
    let (name, mut cert) = (name.build(), X509::builder().unwrap());
    let (issuer_name, issuer_key) = issuer.map_or((&*name, &key), |(cert, key)| (cert.subject_name(), key));
    cert.set_version(2).unwrap();
    cert.set_subject_name(&name).and(cert.set_issuer_name(issuer_name)).and(cert.set_pubkey(&key)).unwrap();
    cert.set_not_before(&Asn1Time::days_from_now(0).unwrap()).unwrap();
    cert.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    cert.append_extension(BasicConstraints::new().ca().build().unwrap()).unwrap();
    let host = SubjectAlternativeName::new().dns(common_name).build(&cert.x509v3_context(None, None)).unwrap();
    cert.append_extension(host).unwrap();
    cert.sign(issuer_key, MessageDigest::sha256()).unwrap();
    (cert.build(), key)
}

fn save(folder: &Path, name: &str, content: Vec<u8>) -> String {
    std::fs::write(folder.join(name), content).unwrap();
    folder.join(name).to_str().unwrap().to_owned()
}

async fn connect(app: &Running, root: &X509, protocol: &str) -> TokioIo<SslStream<TcpStream>> {
    let mut connector = SslConnector::builder(SslMethod::tls_client()).unwrap();
    connector.cert_store_mut().add_cert(root.clone()).unwrap();
    connector.set_alpn_protos(&[&[protocol.len() as u8], protocol.as_bytes()].concat()).unwrap();
    let ssl = connector.build().configure().unwrap().into_ssl("leat.test").unwrap();
    let mut stream = SslStream::new(ssl, TcpStream::connect(app.address).await.unwrap()).unwrap();
    Pin::new(&mut stream).connect().await.unwrap();
    assert_eq!(stream.ssl().selected_alpn_protocol(), Some(protocol.as_bytes()));
    TokioIo::new(stream)
}

#[tokio::test]
async fn tls_serves_its_chain_and_both_protocols_and_drops_a_silent_client() {
    let root = certify("root", None);
    let middle = certify("middle", Some(&root));
    let (cert, key) = certify("leat.test", Some(&middle));
    let folder = tempfile::tempdir().unwrap();
    let chain = save(folder.path(), "cert.pem", [cert.to_pem().unwrap(), middle.0.to_pem().unwrap()].concat());
    let key = save(folder.path(), "key.pem", key.private_key_to_pem_pkcs8().unwrap());
    let app = start(&[("tls-cert", &chain), ("tls-key", &key)]).await;
    assert!(app.url.starts_with("https://"));

    let io = connect(&app, &root.0, "http/1.1").await;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(io).await.unwrap();
    tokio::spawn(connection);
    Answer::of(sender.send_request(request("POST", "/", &[], "1")).await.unwrap()).await.accepted();
    assert_eq!(header(&app.record(), "http_requestUrl"), Some("https://leat.test/"));

    let io = connect(&app, &root.0, "h2").await;
    let (mut sender, connection) = hyper::client::conn::http2::handshake(TokioExecutor::new(), io).await.unwrap();
    tokio::spawn(connection);
    Answer::of(sender.send_request(request("POST", "https://leat.test/", &[], "2")).await.unwrap()).await.accepted();
    assert_eq!(value(&app.record()), "2");

    let hasty = start(&[("tls-cert", &chain), ("tls-key", &key), ("read-timeout", "20ms")]).await;
    let mut silent = TcpStream::connect(hasty.address).await.unwrap();
    assert_eq!(soon(silent.read(&mut [0])).await.unwrap(), 0);
}

#[tokio::test]
async fn wrong_tls_files_stop_the_app_with_the_cause() {
    let ((cert, key), (_, other_key)) = (certify("a", None), certify("b", None));
    let folder = tempfile::tempdir().unwrap();
    let cert = save(folder.path(), "cert.pem", cert.to_pem().unwrap());
    let other_key = save(folder.path(), "other.pem", other_key.private_key_to_pem_pkcs8().unwrap());
    let locked = key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_128_cbc(), b"password").unwrap();
    let locked = save(folder.path(), "locked.pem", locked);
    for (cert, key, words) in [
        (&format!("{cert}.missing"), &locked, "--tls-cert: cannot read"),
        (&other_key, &cert, "holds no PEM certificate"),
        (&cert, &locked, "holds no unencrypted PEM key"),
        (&cert, &other_key, "not the key of the first certificate"),
    ] {
        let mut source = build(&HTTP, &[("tls-cert", cert), ("tls-key", key)]).unwrap();
        let error = source.open(&open_context("http")).await.unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}
