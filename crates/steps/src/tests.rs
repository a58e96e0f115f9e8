use leat_core::app::{App, Context};
use leat_core::wire::{self, HeaderValue};
use leat_core::{Message, Record, RecordError};

use super::*;

fn step(spec: &AppSpec, options: &[(&str, &str)]) -> impl FnMut(Record) -> Result<Vec<Message>, RecordError> + use<> {
    let Ok(App::Processor(new)) = (spec.build)(&options.iter().copied().collect()) else { panic!("it does not build") };
    let mut processor = new();
    move |record| {
        let mut outputs = Vec::new();
        processor.process(record.into(), &mut Context::new(&mut outputs, 0)).map(|()| outputs)
    }
}

fn values(outputs: Result<Vec<Message>, RecordError>) -> Vec<String> {
    outputs
        .unwrap()
        .iter()
        .map(|output| String::from_utf8(output.record.value.as_ref().unwrap().to_vec()).unwrap())
        .collect()
}

fn topics(outputs: Result<Vec<Message>, RecordError>) -> Vec<String> {
    outputs.unwrap().into_iter().map(|output| output.destination.unwrap().to_string()).collect()
}

#[test]
fn a_filter_keeps_drops_and_rejects_what_is_not_a_boolean() {
    let mut filter = step(&FILTER, &[("expression", "payload.keep")]);
    assert_eq!(values(filter(Record::of(r#"{ "keep": true }"#))), [r#"{ "keep": true }"#]);
    assert_eq!(filter(Record::of(r#"{"keep":false}"#)), Ok(vec![]));
    assert!(filter(Record::of("{}")).unwrap_err().to_string().contains("not true or false"));
}

#[test]
fn a_transform_keeps_key_and_timestamp_and_drops_null() {
    let mut transform = step(&TRANSFORM, &[("expression", "payload.name")]);
    let record = Record { key: Some("k".into()), timestamp: Some(5), ..Record::of(r#"{"name":"x"}"#) };
    assert_eq!(transform(record.clone()).unwrap()[0].record, Record { value: Some("x".into()), ..record });
    assert_eq!(transform(Record::of("{}")), Ok(vec![]));
}

#[test]
fn a_tombstone_passes_untouched() {
    let tombstone = Record { key: Some("k".into()), ..Record::default() };
    for (spec, option) in [(&FILTER, "expression"), (&TRANSFORM, "expression"), (&SPLITTER, "expression")] {
        assert_eq!(step(spec, &[(option, "payload.a > 1")])(tombstone.clone()), Ok(vec![tombstone.clone().into()]));
    }
    assert_eq!(step(&HEADER_ENRICHER, &[("headers", "h=payload.a")])(tombstone.clone()), Ok(vec![tombstone.into()]));
}

#[test]
fn a_splitter_numbers_the_elements_of_a_list() {
    let parts = step(&SPLITTER, &[("expression", "payload.items")])(Record::of(r#"{"items":[{"a":1.10},"b"]}"#));
    let second = &parts.as_ref().unwrap()[1].record.headers;
    assert_eq!(wire::get(second, "sequenceNumber"), Some(HeaderValue::int(2)));
    assert_eq!(wire::get(second, "sequenceSize"), Some(HeaderValue::int(2)));
    assert_eq!(values(parts), [r#"{"a":1.10}"#, "b"]);
}

#[test]
fn each_delimiter_separates() {
    assert_eq!(values(step(&SPLITTER, &[("delimiters", r",\r\n")])(Record::of("a,,b\r\nc\n"))), ["a", "b", "c"]);
    let too_many = step(&SPLITTER, &[("delimiters", ",")])(Record::of("a,".repeat(100_001)));
    assert!(too_many.unwrap_err().to_string().contains("more than 100000 parts"));
}

#[test]
fn with_no_rule_a_splitter_goes_by_the_content() {
    let mut splitter = step(&SPLITTER, &[]);
    assert_eq!(values(splitter(Record::of(r#" [1.10,{"a":[2]}]"#))), ["1.10", r#"{"a":[2]}"#]);
    assert_eq!(values(splitter(Record::of("[a,b]\n1,2"))), ["[a,b]\n1,2"]);

    let (mut table, rows) = (Record::of("a;b\r\n1;\"x;y\"\r\n"), [r#"{"a":"1","b":"x;y"}"#]);
    assert_eq!(values(step(&SPLITTER, &[("format", "csv")])(table.clone())), rows);
    wire::set(&mut table.headers, &[(wire::CONTENT_TYPE, HeaderValue::text("text/csv"))]);
    let parts = splitter(table.clone());
    assert_eq!(wire::content_type(&parts.as_ref().unwrap()[0].record.headers).unwrap(), "application/json");
    assert_eq!(values(parts), rows);
    table.value = Some("a,b\n1,2\n1,2,3".into());
    assert!(splitter(table).unwrap_err().to_string().contains("line 3"));
}

#[test]
fn a_router_maps_routes_and_takes_others_for_topics() {
    let mut router = step(&ROUTER, &[("expression", "payload"), ("destination-mappings", r"a=alpha \n z=nullChannel")]);
    assert_eq!(topics(router(Record::of("a, b,z,alpha"))), ["alpha", "b"]);
    assert!(router(Record::of("")).unwrap_err().to_string().contains("no route"));
}

#[test]
fn the_two_defaults_differ_on_unmapped_routes() {
    let mut channel = step(&ROUTER, &[("expression", "payload"), ("default-output-channel", "rest")]);
    let mut binding = step(&ROUTER, &[("expression", "payload"), ("default-output-binding", "rest")]);
    assert_eq!([topics(channel(Record::of(""))), topics(channel(Record::of("b")))], [["rest"], ["b"]]);
    assert_eq!([topics(binding(Record::of(""))), topics(binding(Record::of("b")))], [["rest"], ["rest"]]);
}

#[test]
fn a_record_cannot_name_an_invalid_or_reserved_topic_or_one_too_many() {
    let mut router = step(&ROUTER, &[("expression", "payload"), ("max-topics", "1")]);
    for (route, reason) in [("a/b", "not a topic name"), ("__consumer_offsets", "reserved"), ("retry.t.g", "reserved")]
    {
        assert!(router(Record::of(route)).unwrap_err().to_string().contains(reason), "{route}");
    }
    assert_eq!(topics(router(Record::of("one"))), ["one"]);
    assert!(router(Record::of("two")).unwrap_err().to_string().contains("--max-topics=1"));
    assert_eq!(topics(router(Record::of("one"))), ["one"]);
}

#[test]
fn an_enricher_sets_typed_headers_and_overwrites_only_when_told() {
    let mut record = Record::of("é\nb");
    record.headers.set("kept", b"old");
    let headers = r"kept='new' \n first = payload.split('\n')[0] \n size=payload.length() \n none=null";
    let enriched = step(&HEADER_ENRICHER, &[("headers", headers)])(record.clone()).unwrap();
    let expected =
        [("kept", HeaderValue::text("old")), ("first", HeaderValue::text("é")), ("size", HeaderValue::int(3))];
    assert!(wire::all(&enriched[0].record.headers).into_iter().eq(expected.map(|(name, value)| (name.into(), value))));

    let overwritten = step(&HEADER_ENRICHER, &[("headers", headers), ("overwrite", "true")])(record).unwrap();
    assert_eq!(overwritten[0].record.headers.get("kept"), Some(&b"new"[..]));
}

#[test]
fn a_transform_edits_fields_or_replaces_the_payload_but_not_both() {
    let options = [("set", "{'to.zip': payload.n + 1}"), ("remove", "token"), ("rename", "n:count")];
    let edited = step(&TRANSFORM, &options)(Record::of(r#"{"n":1,"token":"t","to":{"fee":1.50}}"#));
    assert_eq!(values(edited), [r#"{"count":1,"to":{"fee":1.50,"zip":2}}"#]);
    let both = (TRANSFORM.build)(&[("remove", "a"), ("expression", "payload")].into_iter().collect());
    assert_eq!(both.err().unwrap().option, "expression");
}

#[test]
fn validate_names_the_field_and_fetches_nothing() {
    let schema = r#"{"required":["id"],"properties":{"lines":{"items":{"properties":{"count":{"minimum":1}}}}}}"#;
    let mut validate = step(&VALIDATE, &[("schema", schema)]);
    assert_eq!(values(validate(Record::of(r#"{ "id": 1.50 }"#))), [r#"{ "id": 1.50 }"#]);
    assert_eq!(validate(Record::default()), Ok(vec![Record::default().into()]));
    let reason = validate(Record::of(r#"{"lines":[{"count":1},{"count":0}]}"#)).unwrap_err().to_string();
    assert!(reason.contains("id") && reason.contains("lines[1].count"), "{reason}");
    assert!(validate(Record::of("{")).is_err());

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let remote = format!(r#"{{"$ref":"http://{}/s.json"}}"#, listener.local_addr().unwrap());
    assert!((VALIDATE.build)(&[("schema", remote)].into_iter().collect()).is_err());
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[test]
fn a_header_filter_spares_the_id_and_the_content_type() {
    let mut record = Record::of("{}");
    let names = ["X-One", "x-two", "Referer", "contentType", "leat_id"];
    wire::set(&mut record.headers, &names.map(|name| (name, HeaderValue::text("1"))));
    for (option, expected) in [(("remove", "X-*"), &names[2..]), (("delete-all", "true"), &names[3..])] {
        let left = step(&HEADER_FILTER, &[option])(record.clone()).unwrap().remove(0).record.headers;
        assert_eq!(Vec::from_iter(wire::all(&left).into_keys()), expected);
    }
}

#[test]
fn a_script_is_read_as_data_flow_wrote_it() {
    for script in [r#"payload + "!" + n"#, r#""payload + ""!"" + n""#, r#"const mark = "!";\npayload + mark + n"#] {
        let options = [("script", script), ("language", "JavaScript"), ("variables", r"m=1\nn=2")];
        assert_eq!(values(step(&SCRIPT, &options)(Record::of("hi"))), ["hi!2"], "{script}");
    }
    let groovy = (SCRIPT.build)(&[("script", "payload"), ("language", "groovy")].into_iter().collect());
    assert_eq!(groovy.err().unwrap().option, "language");
}
