use serde_json::{Value, json};

use super::message;
use crate::{Edit, Expression};

fn edit(set: &str, remove: &str, rename: &str) -> Result<Edit, String> {
    let mut edit = Edit::default();
    if !set.is_empty() {
        edit.set(Expression::parse(set).unwrap())?;
    }
    edit.remove(remove).and_then(|()| edit.rename(rename)).map(|()| edit)
}

fn applied(edit: &Edit, payload: &str) -> Result<String, String> {
    let edited = edit.apply(message(payload.to_owned())).map_err(|error| error.to_string())?;
    Ok(String::from_utf8(edited.record.value.unwrap().to_vec()).unwrap())
}

#[test]
fn paths_reach_into_objects_and_arrays_and_the_rest_keeps_its_digits_and_order() {
    let payload = r#"{"z":1.10,"to":{"a.b":1e3,"c":2},"all":[{"n":1,"x":0},{"n":2}]}"#;
    for ([set, remove, rename], expected) in [
        (
            ["{'to.c': payload.z, 'new.deep': 0, 'absent.too': null, mask: #sha256(payload.absent)}", "all", ""],
            r#"{"z":1.10,"to":{"a.b":1e3,"c":1.10},"new":{"deep":0}}"#,
        ),
        (["", "to['a.b'], all[*].x, absent.too", ""], r#"{"z":1.10,"to":{"c":2},"all":[{"n":1},{"n":2}]}"#),
        (["{'all[*].m': #this.n * 2}", "to,all[*].n", ""], r#"{"z":1.10,"all":[{"x":0,"m":2},{"m":4}]}"#),
        (["", "all[0]", "z:y,to.c:c"], r#"{"y":1.10,"to":{"a.b":1e3},"all":[{"n":2}],"c":2}"#),
        (["", "all", "z:to,to:z"], r#"{"to":1.10,"z":{"a.b":1e3,"c":2}}"#),
    ] {
        assert_eq!(applied(&edit(set, remove, rename).unwrap(), payload).as_deref(), Ok(expected));
    }
}

#[test]
fn a_field_is_removed_however_it_is_spelt_and_however_often() {
    let payload = "\u{feff} {\"token\": 1, \"t\\u006fken\": 2, \"a\": 3, \"token\": 4}\r\n";
    assert_eq!(applied(&edit("", "token", "").unwrap(), payload).as_deref(), Ok(r#"{"a":3}"#));
}

#[test]
fn contradictions_are_refused_and_misfits_rejected() {
    for [set, remove, rename] in
        [["{a: 1}", "a", ""], ["", "a", "a:b"], ["", "", "a:c,b:c"], ["payload", "", ""], ["", "payload.a", ""]]
    {
        assert!(edit(set, remove, rename).is_err(), "{set} {remove} {rename}");
    }
    for ([set, rename], payload) in
        [(["{'a.b': 1}", ""], r#"{"a":5}"#), (["", "a:b"], r#"{"a":1,"b":2}"#), (["{a: 1}", ""], "text")]
    {
        assert!(applied(&edit(set, "", rename).unwrap(), payload).is_err(), "{payload}");
    }
}

fn document(random: &mut fastrand::Rng, depth: u8) -> Value {
    let field = |name: &str| match random.u8(..4) {
        0 => None,
        1 if depth > 0 => Some((name.to_owned(), json!([random.u8(..), "},\"{"]))),
        _ if depth < 2 => Some((name.to_owned(), document(random, depth + 1))),
        _ => Some((name.to_owned(), json!(random.u8(..)))),
    };
    Value::Object(["a", "b", "c"].into_iter().filter_map(field).collect())
}

#[test]
fn any_edit_gives_what_the_same_changes_to_a_tree_give() {
    let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..3000 {
        let [set, removed] =
            [(); 2].map(|()| Vec::from_iter((0..random.usize(1..4)).map(|_| ["a", "b", "c"][random.usize(..3)])));
        let Ok(edit) = edit(&format!("{{'{}': 7}}", set.join(".")), &removed.join("."), "") else {
            assert!(set.starts_with(&removed) || removed.starts_with(&set), "{set:?} {removed:?}");
            continue;
        };
        let mut tree = document(&mut random, 0);
        let text = if random.bool() { tree.to_string() } else { format!("{tree:#}") };
        let result = applied(&edit, &text).ok().map(|json| serde_json::from_str::<Value>(&json).unwrap());

        // A name in a list is a slip for a name in each element.
        let meets_a_list = |path: &[&str]| {
            (1..path.len()).any(|end| tree.pointer(&format!("/{}", path[..end].join("/"))).is_some_and(Value::is_array))
        };
        if meets_a_list(&removed) && !removed.starts_with(&set) {
            assert_eq!(result, None, "{removed:?} {text}");
            continue;
        }
        let (name, parent) = removed.split_last().unwrap();
        let parent = parent.iter().try_fold(&mut tree, |value, name| value.get_mut(name));
        parent.and_then(Value::as_object_mut).map(|object| object.remove(*name));
        let place = set
            .iter()
            .try_fold(&mut tree, |value, name| Some(value.as_object_mut()?.entry(*name).or_insert(json!({}))));
        let expected = place.map(|place| *place = json!(7)).map(|()| tree);
        compared += usize::from(expected.is_some());
        assert_eq!(result, expected, "{set:?} {removed:?} {text}");
    }
    assert!(compared > 1000);
}
