//! What JSON becomes.

use leat_core::Decimal;
use mongodb::bson::oid::ObjectId;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Bson, DateTime, RawBson, Timestamp, Uuid, bson};

use super::*;
use crate::document;

/// Stores each JSON value, and expects it back as this BSON, or rejected with these words.
async fn check(cases: &[(&str, Result<Bson, &str>)]) {
    let db = Db::new().await;
    let payloads = cases.iter().enumerate().map(|(id, (json, _))| Record::of(format!(r#"{{"_id":{id},"v":{json}}}"#)));
    let rejected = db.sink("").await.feed(payloads).await;
    let outcomes = cases.iter().map(|(_, outcome)| outcome.clone());
    assert_rejected(
        rejected,
        &outcomes.clone().enumerate().filter_map(|(id, v)| Some((id, v.err()?))).collect::<Vec<_>>(),
    );
    let stored: Vec<_> = db.documents("c").await.iter_mut().map(|document| document.remove("v").unwrap()).collect();
    assert_eq!(stored, outcomes.flatten().collect::<Vec<_>>());
}

fn decimal(text: &str) -> Result<Bson, &str> {
    Ok(Bson::Decimal128(text.parse().unwrap()))
}

#[tokio::test]
async fn numbers_keep_every_digit() {
    check(&[
        ("2147483647", Ok(Bson::Int32(i32::MAX))),
        ("9007199254740993", Ok(Bson::Int64(9_007_199_254_740_993))),
        ("18446744073709551615", decimal("18446744073709551615")),
        ("19.99", Ok(Bson::Double(19.99))),
        ("1e3", Ok(Bson::Double(1000.0))),
        ("0.1234567890123456789012", decimal("0.1234567890123456789012")),
        ("1e400", decimal("1e400")),
        ("1e-400", decimal("1e-400")),
        ("12345678901234567890123456789012345", Err("losing digits")),
        ("1e99999999999", Err("losing digits")),
    ])
    .await;
}

#[test]
fn any_number_comes_back_with_its_value_or_is_refused_for_its_size() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..5000 {
        let mut digits = |most| (0..random.usize(1..most)).map(|_| random.digit(10)).collect::<String>();
        let (whole, fraction) = (digits(24), digits(20));
        let text = [whole.clone(), format!("-{whole}.{fraction}"), format!("0.{fraction}e{}", random.i32(-6200..6200))];
        for text in text {
            let (count, point) = Decimal::parse(&text).unwrap().extent();
            let printed = match document::number(&text) {
                Ok(RawBson::Int32(number)) => vec![number.to_string()],
                Ok(RawBson::Int64(number)) => vec![number.to_string()],
                Ok(RawBson::Double(number)) => vec![format!("{number:e}"), format!("{number:.0$e}", count.max(1) - 1)],
                Ok(RawBson::Decimal128(number)) => vec![number.to_string()],
                other => {
                    assert!(other.is_err() && (count > 34 || point.abs() > 6100), "{text}");
                    continue;
                }
            };
            let value = |text: &str| Decimal::parse(text).unwrap().scientific();
            assert!(printed.iter().any(|printed| value(printed) == value(&text)), "{text} became {printed:?}");
        }
    }
}

#[tokio::test]
async fn extended_json_gives_mongodbs_own_types() {
    let (hex, uuid) = ("665af2a0c3a1b2c3d4e5f601", "3f2b8c1e-5a47-4d0b-9c6e-7b1a2d3e4f50");
    let instant = || Ok(Bson::DateTime(DateTime::from_millis(1_748_772_000_123)));
    check(&[
        (&format!(r#"{{"$oid":"{hex}"}}"#), Ok(ObjectId::parse_str(hex).unwrap().into())),
        (&format!(r#"{{"$uuid":"{uuid}"}}"#), Ok(Uuid::parse_str(uuid).unwrap().into())),
        (r#"{"$date":"2025-06-01T12:00:00.123+02:00"}"#, instant()),
        (r#"{"$date":1748772000123}"#, instant()),
        (r#"{"$date":{"$numberLong":"1748772000123"}}"#, instant()),
        (r#"{"$numberLong":"7"}"#, Ok(Bson::Int64(7))),
        (r#"{"$numberInt":"7"}"#, Ok(Bson::Int32(7))),
        (r#"{"$numberDouble":"-Infinity"}"#, Ok(Bson::Double(f64::NEG_INFINITY))),
        (r#"{"$numberDecimal":"1.10"}"#, decimal("1.10")),
        (
            r#"{"$binary":{"base64":"AP8=","subType":"00"}}"#,
            Ok(Binary { subtype: BinarySubtype::Generic, bytes: vec![0, 255] }.into()),
        ),
        (r#"{"$date":"2025-06-01T12:00:00.123456Z"}"#, Err("--round-times")),
        (r#"{"$date":"2025-06-01T12:00:00"}"#, Err("$date needs")),
        (r#"{"$numberDouble":"9007199254740993"}"#, Err("$numberDouble needs")),
        (r#"{"$numberDecimal":"ééééééééééééééééééééé1"}"#, Err("$numberDecimal needs")),
        (r#"{"$binary":{"base64":"AP8=","subType":"07"}}"#, Err("MongoDB error")),
        (
            r#"{"$binary":{"base64":"AP8=","subType":"01"}}"#,
            Ok(Binary { subtype: 1.into(), bytes: vec![0, 255] }.into()),
        ),
        (
            r#"{"$binary":{"base64":"AP8=","subType":"02"}}"#,
            Ok(Binary { subtype: 2.into(), bytes: vec![0, 255] }.into()),
        ),
        (r#"{"$timestamp":{"t":1748772000,"i":2}}"#, Ok(Timestamp { time: 1_748_772_000, increment: 2 }.into())),
        (r#"{"$timestamp":"soon"}"#, Err("$timestamp needs")),
        (r#"{"$minKey":1}"#, Ok(Bson::MinKey)),
        (r#"{"$oid":7}"#, Err("$oid needs")),
    ])
    .await;
}

#[tokio::test]
async fn text_and_structure_arrive_unchanged() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let deepest = (1..99).fold(bson!([]), |inner, _| bson!([inner]));
    check(&[
        (r#""a\u0000\"é😀\ud83d\ude00""#, Ok("a\0\"é😀😀".into())),
        (r#""2025-06-01T12:00:00.123456Z""#, Ok("2025-06-01T12:00:00.123456Z".into())),
        (
            r#"{ "b" : [ 1 , null , true ] , "a.b" : {} , "" : "$v" }"#,
            Ok(bson!({ "b": [1, null, true], "a.b": {}, "": "$v" })),
        ),
        (&nested(99), Ok(deepest)),
        (&nested(100), Err("nested more than 100 deep")),
        (&nested(20_000), Err("nested more than 100 deep")),
        (r#""\ud83d""#, Err("surrogate")),
        (r#"{"a":1,"a":2}"#, Err("twice")),
        (r#"{"a\u0000":1}"#, Err("U+0000")),
    ])
    .await;
}

#[tokio::test]
async fn a_payload_must_be_one_json_object() {
    let db = Db::new().await;
    let payloads = ["\u{feff} {\"a\":1}\r\n", "hello", "[{}]", "{\"a\":1} {}", ""];
    let not_json = "not a JSON object";
    let expected = [(1, not_json), (2, not_json), (3, not_json), (4, not_json)];
    assert_rejected(db.sink("").await.feed(payloads).await, &expected);
    assert_eq!(db.documents("c").await, [doc! { "a": 1 }]);
}

#[tokio::test]
async fn a_field_that_starts_with_a_dollar_is_stored_and_is_no_operator() {
    for db in Db::each().await {
        for (collection, mode) in [("a", ""), ("b", "mode=upsert"), ("c", "mode=upsert version-field=v")] {
            let payloads = [r#"{"_id":1,"v":1,"$schema":"old"}"#, r#"{"$set":{"a":"$v"},"_id":1,"v":2,"$schema":"s"}"#];
            assert_eq!(db.sink(&format!("collection={collection} {mode}")).await.feed(payloads).await, []);
            assert_eq!(
                db.documents(collection).await,
                [doc! { "_id": 1, "$set": { "a": "$v" }, "v": 2, "$schema": "s" }]
            );
        }
        assert_eq!(db.sink("collection=d").await.feed([r#"{"$schema":"s"}"#]).await, []);
        assert_eq!(db.documents("d").await, [doc! { "$schema": "s" }]);
    }
}

#[tokio::test]
async fn a_time_is_rounded_when_that_is_asked_for() {
    let db = Db::new().await;
    assert_eq!(db.sink("round-times=true").await.feed([r#"{"at":{"$date":"1970-01-01T00:00:00.0016Z"}}"#]).await, []);
    assert_eq!(db.documents("c").await, [doc! { "at": DateTime::from_millis(2) }]);
}

#[test]
fn no_damage_to_a_payload_causes_a_panic() {
    let whole = r#"{"a":[1.5e3,"é\n",{"$date":{"$numberLong":"1"}}],"b":{"$numberDecimal":"1e9"},"c":{"$oid":null}}"#;
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..20_000 {
        let mut damaged = whole.as_bytes().to_vec();
        for _ in 0..random.usize(1..4) {
            damaged[random.usize(..whole.len())] = whole.as_bytes()[random.usize(..whole.len())];
        }
        if let Ok(raw) = document::read(&damaged, leat_core::Fraction::Refuse) {
            Document::try_from(&*raw).unwrap();
        }
    }
}

#[tokio::test]
async fn a_batch_may_be_larger_than_a_command_but_a_document_may_not() {
    for db in Db::each().await {
        let of_size = |bytes| Record::of(format!(r#"{{"v":"{}"}}"#, "x".repeat(bytes)));
        let mut sink = db.sink("").await;
        assert_eq!(sink.feed([3 << 20, 12 << 20, 3 << 20].map(of_size)).await, []);
        // Small as JSON, so that its dead letter can be stored.
        let long_array = Record::of(format!(r#"{{"v":[{}0]}}"#, "0,".repeat(1_400_000)));
        assert_rejected(sink.feed([long_array]).await, &[(0, "16 MiB")]);
        assert_eq!(db.count("c").await, 3);
    }
}
