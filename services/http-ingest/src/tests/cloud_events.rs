use super::rig::*;

const REQUIRED: [(&str, &str); 4] =
    [("Ce-Specversion", "1.0"), ("ce-id", "7"), ("ce-source", "/shop"), ("ce-type", "order.placed")];

#[tokio::test]
async fn the_attributes_of_a_binary_event_are_kept_as_the_kafka_binding_has_them() {
    let app = start(&[("mapped-request-headers", "")]).await;
    let further =
        [("ce-subject", "Euro%20%e2%82%AC 100%"), ("ce-note", r#""a \"b\"""#), ("content-type", "text/plain")];
    app.post(&[&REQUIRED[..], &further].concat(), "data").await.accepted();
    let record = app.record();
    for (name, expected) in [
        ("ce_specversion", "1.0"),
        ("ce_id", "7"),
        ("ce_source", "/shop"),
        ("ce_type", "order.placed"),
        ("ce_subject", "Euro € 100%"),
        ("ce_note", "a \"b\""),
        ("content-type", "text/plain"),
    ] {
        assert_eq!(header(&record, name), Some(expected), "{name}");
    }
    assert_eq!(value(&record), "data");
}

#[tokio::test]
async fn an_event_with_no_data_is_empty_and_no_tombstone() {
    let app = start(&[]).await;
    app.send("POST", "/?a=1", &REQUIRED).await.accepted();
    assert_eq!(value(&app.record()), "");
}

#[tokio::test]
async fn a_structured_event_has_the_header_by_which_kafka_readers_know_it() {
    let app = start(&[]).await;
    app.post(&[("content-type", "application/cloudevents+json")], "{}").await.accepted();
    assert_eq!(header(&app.record(), "content-type"), Some("application/cloudevents+json"));
}

#[tokio::test]
async fn an_attribute_that_is_not_utf8_or_has_two_values_is_400() {
    let app = start(&[]).await;
    app.post(&[("ce-subject", "%C0%A0")], "x").await.refused(400, "ce-subject is not percent-encoded UTF-8");
    app.post(&[("ce-id", "1"), ("ce-id", "2")], "x").await.refused(400, "ce-id has several values");
}
