//! What Leat adds to Spring: the record's key and time, and values that borrow from it.

use std::borrow::Cow;

use leat_core::{PayloadType, Position};

use super::{assert_fails, evaluate, message};
use crate::{Expression, Value};

#[test]
fn key_timestamp_and_position_are_readable() {
    let mut message = message("{}");
    assert_eq!(evaluate("{#key, #timestamp, #epochMillis(#timestamp)}", &message).unwrap(), "[null,null,null]");
    message.record.key = Some("ada".into());
    message.record.timestamp = Some(1_700_000_000_120);
    message.origin = Some(Position { topic: "orders".into(), partition: 2, offset: 9 });
    for (source, expected) in [
        ("#key.toUpperCase()", r#""ADA""#),
        ("#timestamp + 1", "1700000000121"),
        ("#epochMillis(#timestamp)", r#""2023-11-14T22:13:20.120Z""#),
        ("#epochSeconds(1700000000.5)", r#""2023-11-14T22:13:20.500Z""#),
        ("#epochSeconds('-1').atZone('UTC').year", "1969"),
        ("headers.kafka_receivedTopic + headers.kafka_receivedPartitionId + headers.kafka_offset", r#""orders29""#),
        ("new String(headers.kafka_receivedMessageKey)", r#""ada""#),
    ] {
        assert_eq!(evaluate(source, &message).unwrap(), expected);
    }
    assert_fails("#epochSeconds(#timestamp)", &message, "outside the years");
    message.record.key = Some(vec![0xff].into());
    assert_eq!(evaluate("#key.length", &message).unwrap(), "1");
}

#[test]
fn a_field_is_a_slice_of_the_payload() {
    let message = message(r#"{"skipped": [1, {"a": 2}], "to": {"city": "Oslo"}}"#);
    let payload = message.record.value.as_ref().unwrap().as_ptr_range();
    for source in ["payload.to.city", "payload['to']['city']", "#jsonPath(payload, '$.to.city')"] {
        let expression = Expression::parse(source).unwrap();
        let value = expression.evaluate(&message).unwrap();
        assert!(matches!(value, Value::Text(Cow::Borrowed("Oslo"))));
        assert!(payload.contains(&value.into_payload_of(&message).unwrap().unwrap().record.value.unwrap().as_ptr()));
    }
}

#[test]
fn a_byte_order_mark_and_line_ends_change_nothing() {
    for payload in ["{\"n\":1}", "\u{feff}{\"n\":1}", "\r\n{\r\n\t\"n\": 1\r\n}\r\n\r\n"] {
        let source = "\u{feff}{payload.n,\r\n #jsonPath(payload, '$.n'), #jsonPath(payload, '$')}\n";
        assert_eq!(evaluate(source, &message(payload)).unwrap(), r#"[1,1,{"n":1}]"#);
    }
}

#[test]
fn a_number_stays_a_number_for_the_next_step() {
    let (parse, message) = (Expression::parse("T(Long).parseLong(payload)").unwrap(), message("21\n"));
    let next = parse.evaluate(&message).unwrap().into_payload_of(&message).unwrap().unwrap();
    assert_eq!(next.payload_type, PayloadType::Long);
    assert_eq!(evaluate("payload * 2", &next).unwrap(), "42");
}

#[test]
fn a_filter_tells_long_ids_apart_when_one_is_quoted() {
    let message = message(r#"[{"id": 9007199254740992}, {"id": 9007199254740993}]"#);
    let source = r#"#jsonPath(payload, '$[?(@.id == "9007199254740993")].id')"#;
    assert_eq!(evaluate(source, &message).unwrap(), "[9007199254740993]");
}

#[test]
fn bare_names_belong_to_the_chosen_root() {
    let message = message(r#"{"to": {"city": "Oslo"}}"#);
    let column = Expression::parse_with_bare_fields("to.city + headers.contentType").unwrap();
    assert_eq!(column.evaluate(&message).unwrap().to_text(), "Osloapplication/json");
    let selector = Expression::parse_on_value("length() + #root.length()").unwrap();
    assert_eq!(selector.evaluate_on("abc".into(), &message).unwrap().as_i64(), Some(6));
}

#[test]
fn an_expression_is_constant_unless_it_reads_the_record() {
    let is_constant = |source| Expression::parse(source).unwrap().is_constant();
    assert!(["'a' + 1", "{1}.![#this]", "{a: 1}[a]"].into_iter().all(is_constant));
    assert!(!["payload", "headers.a", "#key", "#root", "{1}[payload]", "{1}.![#root]"].into_iter().any(is_constant));
}
