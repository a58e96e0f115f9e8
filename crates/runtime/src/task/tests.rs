use bytes::Bytes;
use leat_core::Record;

use super::*;
use crate::instance::tests::instance;
use crate::{Outgoing, Placement};

fn process(options: &[(&str, &str)], value: &'static str) -> Result<Vec<Outgoing>, RecordError> {
    let mut outputs = Vec::new();
    let mut task = instance(&leat_steps::TRANSFORM, options).unwrap().stage.task();
    let result = task.process(Record::of(value).into(), 0, &mut outputs);
    assert!(result.is_ok() || outputs.is_empty(), "a rejected record left {outputs:?}");
    result.map(|()| outputs)
}

fn values(outputs: Result<Vec<Outgoing>, RecordError>) -> Vec<Bytes> {
    outputs.unwrap().into_iter().filter_map(|output| output.record.value).collect()
}

#[test]
fn functions_run_before_the_app_and_hand_on_typed_payloads() {
    let options = [
        ("function.numbers", "splitter --delimiters=, | transform --expression=T(Long).parseLong(payload)"),
        ("function-definition", "numbers"),
        ("expression", "payload * 2"),
        ("output-format", "int"),
    ];
    assert_eq!(values(process(&options, "1,20")), [&[0, 0, 0, 2][..], &[0, 0, 0, 40]]);
    assert!(process(&options, "1,2000000000").unwrap_err().to_string().contains("--output-format=int"));
}

#[test]
fn data_flows_own_function_names_place_the_app_in_the_chain() {
    let options = [
        ("function-definition", "byteArrayTextToString|spelFunction|filterFunction"),
        ("expression", "payload.toUpperCase()"),
        ("filter.function.expression", "payload == 'A'"),
    ];
    assert_eq!(values(process(&options, "a")), ["A"]);
    assert_eq!(process(&options, "b"), Ok(vec![]));
}

#[test]
fn the_parts_of_a_record_get_distinct_ids_that_extend_its_own() {
    let options = [
        ("id-expression", "payload.length()"),
        ("function.parts", "rows: splitter --delimiters=/ | cells: splitter --delimiters=,"),
        ("function-definition", "parts"),
    ];
    let outputs = process(&options, "a,b/c").unwrap();
    assert_eq!(
        outputs.iter().filter_map(|output| id::of(&output.record)).collect::<Vec<_>>(),
        ["5#1#1", "5#1#2", "5#2"]
    );
}

#[test]
fn the_parts_of_a_record_that_has_no_id_each_get_their_own() {
    let split = "splitter --expression=#jsonPath(payload,'$..[?(@.id)]')";
    let options = [("id-expression", "payload.id"), ("function.split", split), ("function-definition", "split")];
    for batch in [r#"[{"id":"a"},{"id":"b"}]"#, r#"{"events":[{"id":"a"},{"id":"b"}]}"#] {
        let outputs = process(&options, batch).unwrap();
        assert_eq!(outputs.iter().filter_map(|output| id::of(&output.record)).collect::<Vec<_>>(), ["a", "b"]);
    }
    assert!(process(&options[..1], "[1]").is_err());
}

type Places = Vec<(Option<Bytes>, Placement)>;

/// What becomes of a row with the key `user-7`, and of its tombstone.
fn row_and_tombstone(options: &[(&str, &str)]) -> [Result<Places, RecordError>; 2] {
    let mut task = instance(&leat_steps::BRIDGE, options).unwrap().stage.task();
    [Some(r#"{"id":7}"#.into()), None].map(|value| {
        let (record, mut outputs) = (Record { key: Some("user-7".into()), value, ..Record::default() }, Vec::new());
        task.process(record.into(), 0, &mut outputs)?;
        Ok(outputs.into_iter().map(|output| (output.record.key, output.placement)).collect())
    })
}

#[test]
fn a_tombstone_gets_the_key_and_the_partition_of_its_row() {
    let function = |steps| [("function.f", steps), ("function-definition", "f")];
    for options in [
        &[("key-expression", "#key.substring(5)")][..],
        &[("key-expression", "payload == null ? #key.substring(5) : payload.id")],
        &[("partition-key-expression", "#key.substring(5)")],
        &[&function("header-enricher --headers=n=#key.substring(5)")[..], &[("key-expression", "headers.n")]].concat(),
        &function("filter --expression=\"#key.startsWith('shop-') and payload.id > 0\""),
        &function("filter --expression=\"#key.startsWith('user-') and payload?.id == 7\""),
    ] {
        let [row, tombstone] = row_and_tombstone(options);
        assert_eq!(row.unwrap(), tombstone.unwrap(), "{options:?}");
    }
}

#[test]
fn a_tombstone_whose_key_or_partition_needs_the_payload_is_rejected() {
    for option in ["key-expression", "partition-key-expression", "partition-expression"] {
        for expression in ["payload.id", "payload?.id ?: 0", "#root.payload?.id ?: 0"] {
            let [row, tombstone] = row_and_tombstone(&[(option, expression)]);
            assert!(row.is_ok() && tombstone.unwrap_err().to_string().contains("tombstone"), "{option} {expression}");
        }
    }
}

#[test]
fn keys_and_ids_that_are_lists_or_maps_are_json() {
    let made = |expression| {
        let options = [("key-expression", expression), ("id-expression", expression)];
        let record = process(&options, r#"{"a":"x, y","b":7}"#).unwrap().remove(0).record;
        (String::from_utf8(record.key.clone().unwrap().into()).unwrap(), id::of(&record).unwrap().to_owned())
    };
    assert_eq!(made("{payload.a, payload.b}"), (r#"["x, y",7]"#.into(), r#"["x,%20y",7]"#.into()));
    assert_eq!(made("{b: payload.b, a: payload.a}").0, r#"{"b":7,"a":"x, y"}"#);
    assert_eq!(made("payload.a.split(', ')").0, r#"["x","y"]"#);
}

#[test]
fn keys_and_partitions_come_from_the_result() {
    let place = |options: &[(&str, &str)], value| process(options, value).map(|outputs| outputs[0].placement);
    assert_eq!(
        process(&[("key-expression", "payload.n")], r#"{"n":7}"#).unwrap()[0].record.key.as_deref(),
        Some(&b"7"[..])
    );
    assert_eq!(place(&[("partition-key-expression", "payload")], "hello"), Ok(Placement::Modulo(99162322)));
    // This word's hash is -2^31.
    assert_eq!(place(&[("partition-key-expression", "payload")], "polygenelubricants"), Ok(Placement::Modulo(0)));
    let selected = [("partition-key-expression", "payload"), ("partition-selector-expression", "length()")];
    assert_eq!(place(&selected, "abc"), Ok(Placement::Modulo(3)));
    assert_eq!(place(&[("partition-expression", "payload.n")], r#"{"n":1}"#), Ok(Placement::Exactly(1)));
    assert!(place(&[("partition-key-expression", "payload.n")], "{}").unwrap_err().to_string().contains("is null"));
}
