//! Sizes, compression, charsets and forms.

use super::rig::*;

const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

fn zstd(plain: &[u8]) -> Vec<u8> {
    zstd::encode_all(plain, 1).unwrap()
}

type Packer = fn(&[u8]) -> Vec<u8>;
const PACKERS: [(&str, Packer); 2] = [("gzip", gzip), ("zstd", zstd)];

#[tokio::test]
async fn the_limit_is_exact_with_a_length_and_chunked() {
    let app = start(&[("max-body", "100000")]).await;
    for framing in [&[][..], &[("transfer-encoding", "chunked")]] {
        app.post(framing, vec![b'x'; 100_000]).await.accepted();
        assert_eq!(value(&app.record()).len(), 100_000);
        app.post(framing, vec![b'x'; 100_001]).await.refused(413, "the limit of 100000 bytes (--max-body)");
        assert!(app.submissions().is_empty());
    }
}

#[tokio::test]
async fn any_bytes_of_any_type_are_kept() {
    let (app, mut random) = (start(&[]).await, fastrand::Rng::with_seed(1));
    for content_type in
        ["image/png; charset=binary", "application/xml; charset=latin1", "text/plain; charset=utf8", "x"]
    {
        let mut bytes = vec![0; random.usize(1..200_000)];
        random.fill(&mut bytes);
        app.post(&[("content-type", content_type)], bytes.clone()).await.accepted();
        let record = app.record();
        assert_eq!(header(&record, "contentType"), Some(content_type));
        assert!(record.value.unwrap() == bytes);
    }
}

#[tokio::test]
async fn json_under_curls_default_type_is_kept_byte_for_byte() {
    let json = r#"{"q":"a+b&c=50%"}"#;
    for form in ["keep", "json"] {
        let app = start(&[("form", form)]).await;
        app.post(&[FORM], json).await.accepted();
        let record = app.record();
        assert_eq!(value(&record), json);
        assert!(leat_core::wire::is_text(&record.headers));
    }
}

#[tokio::test]
async fn a_real_form_becomes_json_only_when_asked() {
    let form = "a=1&name=Zo%C3%AB+B&a=2&flag&eq=x=y&%5B0%5D=50%\r\n";
    let app = start(&[]).await;
    app.post(&[FORM], form).await.accepted();
    assert_eq!(value(&app.record()), form);

    let app = start(&[("form", "json"), ("max-body", "100")]).await;
    app.post(&[FORM], form).await.accepted();
    let record = app.record();
    assert_eq!(value(&record), r#"{"a":["1","2"],"name":["Zoë B"],"flag":[""],"eq":["x=y"],"[0]":["50%"]}"#);
    assert_eq!(header(&record, "contentType"), Some("application/json"));

    app.post(&[("content-type", "Application/X-WWW-Form-Urlencoded; charset=ISO-8859-1")], "a=%EB").await.accepted();
    assert_eq!(value(&app.record()), r#"{"a":["ë"]}"#);
    app.post(&[FORM], "a=%EB").await.refused(400, "not valid UTF-8");
    app.post(&[FORM], "a&".repeat(50)).await.refused(413, "--max-body");
}

#[tokio::test]
async fn text_in_a_declared_charset_becomes_utf8() {
    let app = start(&[("max-body", "10")]).await;
    for (declared, bytes, stored) in [
        ("text/plain; Charset=\"ISO-8859-1\"", &b"\xe9"[..], "text/plain;charset=UTF-8"),
        ("application/json;charset=UTF-16;v=2", b"\xfe\xff\x00\xe9", "application/json;v=2;charset=UTF-8"),
        ("text/csv;charset=utf-16le", b"\xe9\x00", "text/csv;charset=UTF-8"),
    ] {
        app.post(&[("content-type", declared)], bytes).await.accepted();
        let record = app.record();
        assert_eq!((value(&record), header(&record, "contentType")), ("é", Some(stored)));
    }
    app.post(&[("content-type", "text/plain;charset=Shift_JIS")], &b"\x82"[..]).await.refused(400, "Shift_JIS");
    app.post(&[("content-type", "text/plain;charset=klingon")], "x").await.refused(415, "\"klingon\"");
    app.post(&[("content-type", "text/plain;charset=latin1")], vec![0xe9; 6]).await.refused(413, "--max-body");
}

#[tokio::test]
async fn compressed_bodies_are_stored_plain() {
    let app = start(&[("mapped-request-headers", "*")]).await;
    for (name, pack) in PACKERS {
        let in_two_parts = [pack(b"{\"a\""), pack(b":1}")].concat();
        for packed in [pack(b"{\"a\":1}"), in_two_parts] {
            app.post(&[("content-encoding", &name.to_uppercase())], packed).await.accepted();
            let record = app.record();
            assert_eq!((value(&record), mapped(&record)), ("{\"a\":1}", vec!["host".to_owned()]));
        }
    }
}

#[tokio::test]
async fn a_compressed_body_cut_at_any_byte_or_with_a_tail_is_400() {
    let app = start(&[]).await;
    for (name, pack) in PACKERS {
        let packed = pack(b"{\"a\":1}");
        let cuts = (0..packed.len()).map(|length| packed[..length].to_vec());
        for damaged in cuts.chain([[&packed[..], b"tail"].concat()]) {
            app.post(&[("content-encoding", name)], damaged).await.refused(400, &format!("not valid {name}"));
        }
    }
    assert!(app.submissions().is_empty());
}

#[tokio::test]
async fn an_unknown_encoding_is_415() {
    let app = start(&[]).await;
    for headers in [&[("content-encoding", "br")][..], &[("content-encoding", "gzip"), ("content-encoding", "gzip")]] {
        let answer = app.post(headers, gzip(b"x")).await.refused(415, "use one of gzip, deflate, zstd");
        assert_eq!(answer.headers["accept-encoding"], "gzip, deflate, zstd");
    }
}

#[tokio::test]
async fn the_limit_is_on_what_a_body_expands_to() {
    let app = start(&[("max-body", "50000")]).await;
    let mut noise = vec![0; 50_000];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    for (name, pack) in PACKERS {
        let headers = [("content-encoding", name)];
        assert!(pack(&noise).len() > noise.len());
        app.post(&headers, pack(&noise)).await.accepted();
        app.post(&headers, pack(&[0; 50_001])).await.refused(413, "50000 bytes");
    }
}

#[tokio::test]
async fn a_body_that_expands_to_200_mb_is_not_read_to_its_end() {
    let app = start(&[]).await;
    for (name, pack) in PACKERS {
        let mut packed = pack(&vec![0; 2_000_000]).repeat(100);
        assert!(packed.len() < 1_000_000);
        // Reaching this would give 400.
        packed.extend(b"damage");
        app.post(&[("content-encoding", name)], packed).await.refused(413, "1000000 bytes");
    }
}

#[tokio::test]
async fn a_zstd_frame_cannot_ask_for_a_huge_window() {
    let frame = |window_log: u8| [&b"\x28\xb5\x2f\xfd\0"[..], &[(window_log - 10) << 3], b"\x09\0\0x"].concat();
    let app = start(&[]).await;
    app.post(&[("content-encoding", "zstd")], frame(23)).await.accepted();
    app.post(&[("content-encoding", "zstd")], frame(24)).await.refused(400, "too much memory");
}
