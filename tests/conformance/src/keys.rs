//! A key has one row, which only that key changes or deletes.

use std::collections::BTreeMap;

use crate::{Store, assert_rejected, keyed, owner, row, rows};

pub async fn upserts_and_deletes_take_effect_in_record_order(store: &mut impl Store) {
    let (mut random, mut feeder, mut model) =
        (fastrand::Rng::with_seed(3), owner(store, "mode=upsert").await, BTreeMap::new());
    for _ in 0..4 {
        let (mut records, mut bad) = (Vec::new(), Vec::new());
        for index in 0..150 {
            let (key, n) = (format!("k{}", random.u8(..20)), Some(random.i64(-2..100)).filter(|_| random.u8(..4) > 0));
            records.push(keyed(&key, n.map(|n| format!(r#"{{"n":{n}}}"#)).as_deref()));
            match n {
                Some(..0) => bad.push((index, "")),
                Some(n) => drop(model.insert(key, n)),
                None => drop(model.remove(&key)),
            }
        }
        assert_rejected(feeder.feed(records).await, &bad);
        assert_eq!(rows(store).await, Vec::from_iter(model.clone()));
    }
}

pub async fn keys_that_differ_never_share_a_row_unless_that_is_asked_for(store: &mut impl Store) {
    let mut feeder = owner(store, "mode=upsert").await;
    assert_rejected(feeder.feed([row("A1", 1), row("a1", 2)]).await, &[(1, "--compare-keys=by-collation")]);
    assert_rejected(feeder.feed([row("a1", 3)]).await, &[(0, "--compare-keys=by-collation")]);
    assert_eq!(feeder.feed([row("A1", 4), keyed("a1", None), keyed("A1 ", None), keyed("A.", None)]).await, []);
    assert_eq!(rows(store).await, [("A1".into(), 4)]);

    let mut feeder = owner(store, "mode=upsert compare-keys=by-collation").await;
    assert_eq!(feeder.feed([row("a1", 5)]).await, []);
    assert!(store.rows().await.iter().map(|(_, n)| *n).eq([5]));
    assert_eq!(feeder.feed([row("A1", 6), keyed("a1", None)]).await, []);
    assert_eq!(store.rows().await, []);
}

pub async fn a_key_that_is_a_json_string_finds_its_row(store: &mut impl Store) {
    let mut feeder = owner(store, "mode=upsert").await;
    let records = [
        keyed(r#""k1""#, Some(r#"{"k":"k1","n":1}"#)),
        keyed(r#""k\u0032""#, Some(r#"{"k":"k2","n":1}"#)),
        keyed(r#""k2""#, Some(r#"{"n":2}"#)),
        keyed(r#""k1""#, None),
    ];
    let written = feeder.offer(records).await.unwrap();
    assert_eq!((written.rejected, written.stray_key), (vec![], None));
    assert_eq!(rows(store).await, [("k2".into(), 2)]);
}

pub async fn a_key_that_could_never_delete_its_row_is_reported(store: &mut impl Store) {
    let mut feeder = owner(store, "mode=upsert").await;
    let with_key = |key| keyed(key, Some(r#"{"k":"7","n":1}"#));
    let fitting = [row("no key", 1), with_key("7"), with_key(r#"{"k":"7"}"#)];
    assert_eq!(feeder.offer(fitting).await.unwrap().stray_key, None);
    for stray in ["user-7", r#"{"id":"7"}"#, "\0\0\0\x07"] {
        assert_eq!(feeder.offer([with_key("7"), with_key(stray)]).await.unwrap().stray_key, Some(1), "{stray}");
    }
}
