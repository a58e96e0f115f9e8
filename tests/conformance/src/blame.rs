//! A failure belongs to the record, and makes one dead letter, or to the surroundings, and makes none.

use leat_core::app::{Entry, SinkError};
use leat_core::{Message, Record};

use crate::{IntoEntry, Store, assert_has, assert_rejected, owner, row, rows, stored_offset};

pub async fn whichever_entries_are_bad_the_others_land_whole(store: &mut impl Store) {
    let (mut random, mut feeder, mut expected) =
        (fastrand::Rng::with_seed(2), owner(store, "mode=insert").await, vec![]);
    for bad_percent in [0, 1, 10, 50, 100] {
        let (mut entries, mut bad) = (Vec::new(), Vec::new());
        for index in 0..random.usize(40..120) {
            let mut parts: Vec<_> = (0..random.i64(1..4)).map(|n| (format!("{bad_percent} {index} {n}"), n)).collect();
            if random.u8(..100) < bad_percent {
                random.choice(&mut parts).unwrap().1 = -1;
                bad.push((index, ""));
            } else {
                expected.extend(parts.clone());
            }
            let messages = Ok(parts.into_iter().map(|(key, n)| Message::from(row(key, n))).collect());
            entries.push(Entry { messages, .."{}".into_entry() });
        }
        assert_rejected(feeder.feed(entries).await, &bad);
        expected.sort();
        assert_eq!(rows(store).await, expected);
    }
}

pub async fn a_record_that_fails_alone_is_one_dead_letter_whatever_the_error(store: &mut impl Store) {
    let mut letters = 0;
    for payload in store.refuse_oddly().await {
        for mode in ["mode=insert", "mode=upsert"] {
            let good = |name| row(format!("{name} {letters}"), 1);
            let among_others = [good("before"), Record::of(payload), good("after")];
            assert_rejected(owner(store, mode).await.feed(among_others).await, &[(1, "")]);
            // A new sink has no record of its own to compare with, as when a dead letter is replayed after a restart.
            let mut feeder = owner(store, mode).await;
            assert_rejected(feeder.feed([payload]).await, &[(0, "")]);
            letters += 2;
            assert_eq!(stored_offset(&mut feeder.sink).await.dead_letters.len(), letters);
        }
    }
    assert!(letters > 0);
    assert_eq!(store.rows().await.len(), letters);
}

pub async fn what_refuses_every_row_makes_no_dead_letter(store: &mut impl Store) {
    let mut written = 0;
    for outage in store.outages() {
        for (mode, count) in [("mode=insert", 1), ("mode=insert", 120), ("mode=upsert", 1), ("mode=upsert", 3)] {
            let mut feeder = owner(store, mode).await;
            let records: Vec<_> = (written..written + count).map(|n| row(n, n)).collect();
            store.set_outage(outage, true).await;
            for _ in 0..2 {
                let outcome = feeder.offer(records.clone()).await;
                let waits = matches!(outcome, Err(SinkError::Retry(_) | SinkError::Undecided(_)));
                assert!(waits, "{outage}, {mode}, {count} records: {outcome:?}");
            }
            store.set_outage(outage, false).await;
            assert_eq!(feeder.feed(records).await, []);
            assert_eq!(stored_offset(&mut feeder.sink).await.dead_letters, []);
            written += count;
        }
    }
    assert!(written > 0);
    assert_eq!(store.rows().await.len() as i64, written);
}

pub async fn the_log_is_told_the_constraint_and_not_the_row(store: &mut impl Store) {
    let mut feeder = owner(store, "mode=insert").await;
    let records = [row("private", 1), row("private", 2), row("private too", -98765)];
    assert_rejected(feeder.feed(records).await, &[(1, ""), (2, "")]);
    let letters = stored_offset(&mut feeder.sink).await.dead_letters;
    for (letter, words) in letters.iter().zip([["duplicate", "unique"], ["constraint", "validation"]]) {
        let logged = leat_core::without_values(&letter.reason).to_lowercase();
        assert_has(&logged, words.into_iter().find(|word| logged.contains(word)).unwrap_or(words[0]));
        assert!(!logged.contains("private") && !logged.contains("98765"), "{logged}");
    }
}
