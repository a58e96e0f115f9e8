//! One bad document costs only its own record.

use leat_core::Rejection;

use super::*;

async fn refuse_negatives(db: &Db, collection: &str) {
    db.run(doc! { "create": collection, "validator": { "n": { "$gte": 0 } } }).await;
}

async fn numbers(db: &Db, collection: &str) -> Vec<i64> {
    db.documents(collection).await.iter().map(|document| document.get_i32("n").unwrap().into()).collect()
}

#[tokio::test]
async fn one_document_that_fails_validation_is_one_dead_letter_until_it_is_forgotten() {
    let db = Db::new().await;
    refuse_negatives(&db, "c").await;
    let mut feeder = db.sink("").await;
    let records = numbered((0..500).map(|n| if n == 250 { -1 } else { n }));
    assert_rejected(feeder.feed(records.clone()).await, &[(250, "error 121: Document failed validation")]);
    assert_eq!(db.count("c").await, 499);

    let StoredOffset { next_offset: 500, dead_letters, .. } = stored_offset(&mut feeder.sink).await else { panic!() };
    let [letter] = &dead_letters[..] else { panic!("{dead_letters:?}") };
    assert_eq!((letter.origin.offset, letter.record.as_ref()), (250, Some(&records[250])));
    assert_has(&letter.reason, "$gte");
    for (to, left) in [(250, 1), (251, 0)] {
        feeder.sink.forget_dead_letters(&[Span { partition: partition(0), from: 0, to }]).await.unwrap();
        assert_eq!(stored_offset(&mut feeder.sink).await.dead_letters.len(), left);
    }
}

#[tokio::test]
async fn whichever_entries_are_bad_the_others_land_in_order() {
    for db in Db::each().await {
        refuse_negatives(&db, "c").await;
        let (mut random, mut sink, mut expected) = (fastrand::Rng::with_seed(5), db.sink("").await, Vec::new());
        for percent_bad in [3, 30, 80, 100] {
            let values: Vec<_> = (0..60).map(|n| if random.u8(..100) < percent_bad { -1 } else { n }).collect();
            let bad: Vec<_> = (0..60).filter(|&entry| values[entry] < 0).map(|entry| (entry, "validation")).collect();
            assert_rejected(sink.feed(numbered(values.clone())).await, &bad);
            expected.extend(values.into_iter().filter(|&n| n >= 0));
            assert_eq!(numbers(&db, "c").await, expected);
        }
        assert_eq!(
            db.count("leat_dead_letters").await,
            if db.is_replica_set { 240 - expected.len() as u64 } else { 0 }
        );
    }
}

#[tokio::test]
async fn an_entry_of_several_messages_is_written_whole_or_not_at_all() {
    let split = |payloads: &[&str]| Entry {
        messages: Ok(payloads.iter().map(|payload| Record::of(payload.to_string()).into()).collect()),
        .."{}".into_entry()
    };
    for stores_offsets in [true, false] {
        let db = Db::new().await;
        refuse_negatives(&db, "b").await;
        let options = "mode=insert collection-expression=payload.to";
        let mut feeder = match stores_offsets {
            true => db.sink(options).await,
            false => Feeder { sink: db.open(options, false).await.unwrap(), next_offset: None },
        };
        let entries = [
            split(&[r#"{"to":"a","_id":1,"n":1}"#, r#"{"to":"b","n":-1}"#]),
            // It would clash with the entry before, if that were written.
            split(&[r#"{"to":"a","_id":1,"n":2}"#, r#"{"to":"b","n":3}"#]),
            split(&[r#"{"to":"a","n":4}"#, "not JSON"]),
            split(&[]),
            Entry { messages: Err(Rejection::new("a function failed")), .."{}".into_entry() },
        ];
        assert_rejected(feeder.feed(entries).await, &[(0, "validation"), (2, "JSON")]);
        assert_eq!([numbers(&db, "a").await, numbers(&db, "b").await], [[2], [3]]);
        assert_eq!(db.count("leat_dead_letters").await, if stores_offsets { 3 } else { 0 });
    }
}

#[tokio::test]
async fn a_value_that_an_index_or_an_id_cannot_hold_is_rejected() {
    for db in Db::each().await {
        let keys =
            [doc! { "a": 1, "b": 1 }, doc! { "place": "2dsphere" }, doc! { "h": "hashed" }, doc! { "t": "text" }];
        let indexes: Vec<_> = keys.iter().map(|key| doc! { "name": key.keys().next(), "key": key }).collect();
        db.run(doc! { "createIndexes": "c", "indexes": indexes }).await;
        let payloads = [
            r#"{"a":[1,2],"b":[1,2]}"#,
            r#"{"place":{"type":"Point","coordinates":[0,100]}}"#,
            r#"{"h":[1]}"#,
            r#"{"t":"x","language":"none of them"}"#,
            r#"{"_id":{"$x":1}}"#,
            r#"{"fine":true}"#,
        ];
        for mode in ["", "mode=insert"] {
            assert_rejected(db.sink(mode).await.feed(payloads).await, &[0, 1, 2, 3, 4].map(|at| (at, "MongoDB error")));
        }
        assert_eq!(db.count("c").await, 2);
    }
}
