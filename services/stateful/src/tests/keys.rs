//! Keys that are lists or maps.

use leat_core::app::{AppSpec, InputKind};
use leat_core::{Message, Record};

use super::rig::{NOW, Rig, record};
use crate::layout::Space;
use crate::{AGGREGATE, JOIN, TABLE};

#[test]
fn groups_that_print_alike_stay_apart() {
    let mut rig = Rig::new(&AGGREGATE, "--by={payload.a, payload.b}");
    for value in [r#"{"a":"x, y","b":"z"}"#, r#"{"a":"x","b":"y, z"}"#, r#"{"a":1}"#, r#"{"a":"1","b":"null"}"#] {
        rig.feed(InputKind::Main, Record::of(value));
    }
    let keys: Vec<_> = rig.written.iter().map(|output| output.record.key.clone().unwrap()).collect();
    assert_eq!(keys, [r#"["x, y","z"]"#, r#"["x","y, z"]"#, "[1,null]", r#"["1","null"]"#]);
}

#[test]
fn a_join_finds_a_json_key() {
    for side in ["table", "global-table"] {
        let mut rig =
            Rig::new(&JOIN, &format!("--{side}=t --on={{shop: payload.s, id: payload.i}} --expression=#other"));
        rig.other(r#"{"shop":"a","id":7} row 1"#);
        assert!(rig.main(r#"k {"i":7,"s":"a"} 2"#).ends_with(" row 2"));
    }
}

#[test]
fn a_json_key_is_not_dropped_for_want_of_a_row_in_a_table_with_keys_in_javas_form() {
    for side in ["table", "global-table"] {
        let mut rig = Rig::new(&JOIN, &format!("--{side}=t --on={{id: payload.i}} --expression=#other"));
        rig.other(r#"{"id":6} row 1"#);
        rig.main(r#"k {"i":7} 2"#);
        assert!(rig.dead.is_empty());
        rig.other("{id=7} row 1");
        rig.main(r#"k {"i":7} 2"#);
        assert!(rig.dead[0].1.contains("such as {id=7}"));
    }
}

/// State as release 0.1.0 would have left it after a record with this key.
fn released(spec: &AppSpec, options: &str, key: &str) -> Rig {
    let mut rig = Rig::new(spec, options);
    rig.feed_from(InputKind::Repartition.into(), Record { key: Some(key.to_owned().into()), ..record("- v 1") });
    rig.changelog.retain(|(key, _)| **key != *Space::HasJavaKeys.key());
    rig.restart();
    rig
}

fn commit_after(rig: &mut Rig, key: &str) -> Result<(), String> {
    let message = Message::from(Record { key: Some(key.to_owned().into()), ..record("- v 2") });
    rig.task.process_from(&mut InputKind::Repartition.into(), message, NOW, &mut Vec::new()).unwrap();
    rig.task.store().unwrap().changes().map(drop).map_err(|error| error.to_string())
}

#[test]
fn old_state_with_keys_in_javas_form_stops_the_app_at_the_first_json_key() {
    for (spec, options, to) in
        [(&AGGREGATE, "--by=payload.split('/')", "earliest"), (&AGGREGATE, "", "latest"), (&TABLE, "", "latest")]
    {
        for (old, new) in [("[a, b]", r#"["a","b"]"#), ("[1, 2]", "[1,2]"), ("{id=7}", r#"{"id":7}"#)] {
            let mut rig = released(spec, options, old);
            assert_eq!(commit_after(&mut rig, old), Ok(()));
            assert!(commit_after(&mut rig, new).unwrap_err().contains(&format!("`leat offsets reset g --to-{to}`")));
            assert_eq!(commit_after(&mut released(spec, options, new), new), Ok(()));
        }
    }
}

#[test]
fn new_state_takes_any_mix_of_keys() {
    let mut rig = Rig::new(&TABLE, "");
    rig.main("[error] v 1");
    rig.restart();
    assert_eq!(rig.main("[1] v 2"), "[1] v 2");
}

#[test]
fn new_state_rejects_a_key_that_it_has_had_in_javas_form() {
    let forms = [("[a, 1]", r#"["a",1]"#), (r#"{id=7, at=[1:"2,3"]}"#, r#"{"id":7,"at":["1:\"2,3\""]}"#)];
    for ((old, new), restarts) in forms.into_iter().flat_map(|pair| [(pair, false), (pair, true)]) {
        let mut rig = Rig::new(&AGGREGATE, "");
        let keyed = |key: &str| Record { key: Some(key.to_owned().into()), ..record("- v 1") };
        rig.feed(InputKind::Main, keyed(old));
        if restarts {
            rig.restart_as(&AGGREGATE, "").unwrap();
        }
        rig.feed(InputKind::Main, keyed(new));
        rig.feed(InputKind::Main, keyed(r#"["b",1]"#));
        assert_eq!((rig.dead.len(), &rig.dead[0].0.key, rig.written.len()), (1, &keyed(new).key, 2));
        assert!(rig.dead[0].1.contains("`leat offsets reset g --to-latest`"));
    }
}

#[test]
fn old_state_of_a_list_in_by_is_refused_at_the_start() {
    let mut rig = Rig::new(&AGGREGATE, "");
    rig.changelog.push((b"\0fingerprint"[..].into(), Some("aggregate --by={payload.a,payload.b} of #count()".into())));
    let refusal = rig.restart_as(&AGGREGATE, "--by={payload.a, payload.b}").unwrap_err();
    assert!(refusal.contains("as JSON") && refusal.contains("`leat offsets reset g --to-earliest`"), "{refusal}");
}
