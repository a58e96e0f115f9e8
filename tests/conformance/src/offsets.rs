//! Stored offsets: each record once, whoever else thinks that it owns the partition.

use leat_core::app::{Batch, Claim, OffsetOverwrite, Partition, SinkError, Span, StoredLetter, StoredOffset};
use leat_core::{Record, Rejection};

use crate::{IntoEntry, Store, assert_rejected, batch_at, owner, partition, row, rows, stored_offset};

fn only_offsets(from: i64, to: i64) -> Batch {
    Batch { spans: vec![Span { partition: partition(0), from, to }], ..Batch::default() }
}

pub async fn a_batch_that_was_committed_is_fenced_when_it_comes_again(store: &mut impl Store) {
    let mut former = owner(store, "mode=insert").await.sink;
    let batches = [0..1000, 1000..1001].map(|offsets| batch_at(offsets.start, offsets.map(|n| row(n, n))));
    for batch in &batches {
        former.write(batch).await.unwrap();
        assert_eq!(former.write(batch).await.err(), Some(SinkError::Fenced));
    }
    let mut successor = owner(store, "mode=insert").await;
    assert_eq!(successor.next_offset, Some(1001));
    for batch in &batches {
        assert_eq!(successor.sink.write(batch).await.err(), Some(SinkError::Fenced));
    }
    assert_eq!(store.rows().await.len(), 1001);
}

pub async fn a_fenced_batch_leaves_no_dead_letter_and_moves_no_other_partition(store: &mut impl Store) {
    let mut sink = store.open("mode=insert").await;
    let claims = [0, 1].map(|number| Claim { partition: partition(number), start: 5, overwrite: None });
    sink.claim(&claims).await.unwrap();
    let remade = Partition { topic_id: "second".into(), ..partition(1) };
    for (partition, from) in [(partition(1), 4), (remade, 5), (partition(2), 5)] {
        let mut batch = batch_at(5, [row("good", 1), row("bad", -1), Record::of("no JSON")]);
        batch.spans.push(Span { partition, from, to: 9 });
        assert_eq!(sink.write(&batch).await.err(), Some(SinkError::Fenced));
    }
    let untouched = StoredOffset { topic_id: "first".into(), next_offset: 5, ..StoredOffset::default() };
    assert_eq!(sink.claim(&claims).await.unwrap().unwrap(), [untouched.clone(), untouched]);
    assert_eq!(store.rows().await, []);
}

pub async fn the_stored_offset_rules_until_it_is_reset(store: &mut impl Store) {
    let mut sink = owner(store, "mode=insert").await.sink;
    sink.write(&batch_at(0, ["no JSON"; 3])).await.unwrap();
    sink.write(&only_offsets(3, 3)).await.unwrap();
    sink.write(&only_offsets(3, 7)).await.unwrap();
    let mut claim = async |topic_id: &str, start, is_reset| {
        let partition = Partition { topic_id: topic_id.into(), ..partition(0) };
        let expected = sink.stored(std::slice::from_ref(&partition)).await.unwrap().remove(0).unwrap();
        let overwrite = Some(OffsetOverwrite { expected, version: start + 1 }).filter(|_| is_reset);
        let stored_offset = sink.claim(&[Claim { partition, start, overwrite }]).await.unwrap().unwrap().remove(0);
        (stored_offset.topic_id, stored_offset.next_offset, stored_offset.dead_letters.len())
    };
    assert_eq!(claim("second", 99, false).await, ("first".into(), 7, 3));
    assert_eq!(claim("first", 1, true).await, ("first".into(), 1, 1));
    assert_eq!(claim("second", 0, true).await, ("second".into(), 0, 0));
    assert_eq!(claim("first", 99, false).await, ("second".into(), 0, 0));
}

pub async fn an_overwrite_applies_once_and_shuts_out_former_owners(store: &mut impl Store) {
    let (mut former, mut successor) = (owner(store, "mode=insert").await.sink, owner(store, "mode=insert").await.sink);
    let claim = |start, expected: &StoredOffset, version| {
        [Claim {
            partition: partition(0),
            start,
            overwrite: Some(OffsetOverwrite { expected: expected.clone(), version }),
        }]
    };
    successor.write(&only_offsets(0, 9)).await.unwrap();
    let before = stored_offset(&mut former).await;
    successor.claim(&claim(0, &before, 1)).await.unwrap();
    successor.write(&only_offsets(0, 9)).await.unwrap();

    // The offset is again what the former owner has read, and still neither its write nor its reset takes effect.
    assert_eq!(former.write(&only_offsets(9, 12)).await.err(), Some(SinkError::Fenced));
    assert_eq!(former.claim(&claim(0, &before, 2)).await.err(), Some(SinkError::Fenced));
    let stored = successor.stored(&[partition(0), partition(1)]).await.unwrap();
    assert_eq!(stored, [Some(StoredOffset { version: 1, ..before }), None]);
}

pub async fn dead_letters_are_stored_until_they_are_forgotten(store: &mut impl Store) {
    let mut feeder = owner(store, "mode=insert").await;
    let records = [Record::of(vec![0xff; 1 << 20]), row("good", 1), Record::default(), row("bad", -1)];
    let mut entries = records.clone().map(IntoEntry::into_entry);
    entries[0].messages = Err(Rejection::new("it's\0bad"));
    assert_rejected(feeder.feed(entries).await, &[(2, "tombstone"), (3, "")]);
    assert_eq!(stored_offset(&mut feeder.sink).await.dead_letters[0].reason, "it's\0bad");

    for (to, left) in [(0, vec![0, 2, 3]), (3, vec![3]), (4, vec![])] {
        feeder.sink.forget_dead_letters(&[Span { partition: partition(0), from: 0, to }]).await.unwrap();
        let letters = stored_offset(&mut feeder.sink).await.dead_letters;
        assert!(letters.iter().map(|letter| letter.origin.offset).eq(left));
        assert!(letters.iter().all(|letter| letter.record.as_ref() == records.get(letter.origin.offset as usize)));
    }
    assert_eq!(rows(store).await, [("good".into(), 1)]);
}

pub async fn after_steps_a_stored_letter_has_nothing_that_they_may_have_removed(store: &mut impl Store) {
    let mut feeder = owner(store, "mode=insert").await;
    let (fused_steps, rows) = (vec!["s.filter".to_owned()], [row("a", 1), row("b", 2), row("c", -1)]);
    let mut batch = Batch { has_passed_steps: true, fused_steps, ..batch_at(0, rows) };
    batch.entries[0].messages = Err(Rejection::new("hunter2: it is no number"));
    batch.entries[1].messages = Err(Rejection::new("s.filter: hunter2 is no number"));
    let written = feeder.sink.write(&batch).await.unwrap();
    let letters = stored_offset(&mut feeder.sink).await.dead_letters;
    assert!(letters.iter().all(|letter| letter.record.is_none() && !letter.reason.contains("hunter2")));
    let starts = Vec::from_iter(letters.iter().map(|letter| StoredLetter::start_of_lost(&letter.reason)));
    assert_eq!(starts, [Some(""), Some("s.filter: "), None]);
    assert_eq!(letters[2].reason, written.rejected[0].1.reason);
}
