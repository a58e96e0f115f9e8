use leat_core::app::{CaughtUp, InputKind};
use leat_core::{DeadLetter, Record, id};
use leat_runtime::InputPartition;

use super::rig::{NOW, Rig, instance, line, record};
use crate::AGGREGATE;
use crate::layout::Space;
use crate::schedule::ITEMS_AT_ONCE;

const TEN_SECONDS: &str = "--window=tumbling:10s --grace=0s --emit=final";

fn aggregate(options: &str) -> Rig {
    Rig::new(&AGGREGATE, options)
}

#[test]
fn a_stream_adds_up_and_a_table_stands_at_its_last_value() {
    assert_eq!(aggregate("--expression=#sum(payload)").main("k 1 1; k 3 2; k - 3"), "k 1 1; k 4 2");
    let mut table = aggregate("--expression=#sum(payload) --input-as=table");
    assert_eq!(table.main("k 1 1; k 3 2; k - 3"), "k 1 1; k 3 2; k - 3");
}

#[test]
fn silence_closes_a_window_once_also_across_a_restart() {
    let mut rig = aggregate(&format!("{TEN_SECONDS} --idle-close=5s"));
    assert_eq!(rig.main("k a 1000; k b 2000; k c 3000; k d 4000") + &rig.wait(4999), "");
    rig.restart();
    assert_eq!(rig.wait(100), "");
    assert_eq!(rig.wait(5000), "k@0-10000 4 4000");
    rig.restart();
    assert_eq!(rig.wait(0) + &rig.wait(60_000) + &rig.main("k e 5000"), "");
    assert_eq!(rig.dead_lines(), ["k e 5000"]);
    // The silence closed no more than was open, so old records of later windows still count.
    assert_eq!(rig.main("k f 11000; k g 20000"), "k@10000-20000 1 11000");
}

#[test]
fn silence_does_not_close_a_window_that_is_still_running() {
    let mut rig = aggregate(&format!("{TEN_SECONDS} --idle-close=1s"));
    assert_eq!(rig.main(&format!("k a {NOW}")) + &rig.wait(10_999), "");
    assert_eq!(rig.wait(1), format!("k@{NOW}-{} 1 {NOW}", NOW + 10_000));
}

#[test]
fn a_stalled_partition_with_a_backlog_is_not_idle() {
    let mut rig = aggregate(&format!("{TEN_SECONDS} --idle-close=5s"));
    rig.task.set_caught_up(CaughtUp { main: false, other: true });
    assert_eq!(rig.main("k a 1000") + &rig.wait(60_000) + &rig.main("k b 2000"), "");
    rig.task.set_caught_up(CaughtUp::ALL);
    assert_eq!(rig.wait(5000), "k@0-10000 2 2000");
}

#[test]
fn a_late_record_is_kept_as_it_was_read() {
    let mut rig = aggregate(TEN_SECONDS);
    rig.main("k a 100000; k b 5000");
    assert_eq!(rig.dead_lines(), ["k b 5000"]);
    assert!(rig.dead[0].1.contains("is late: its time is 1970-01-01T00:00:05Z"), "{}", rig.dead[0].1);

    let mut rig = aggregate(&format!("{TEN_SECONDS} --late-topic=late --output-format=long --key-expression='x'"));
    rig.main("k a 100000; k b 5000");
    assert_eq!((rig.written[0].topic.as_deref(), &*line(&rig.written[0].record)), (Some("late"), "k b 5000"));
    assert_eq!((rig.written.len(), rig.dead.len()), (1, 0));
}

#[test]
fn a_time_far_ahead_is_a_dead_letter_and_closes_nothing() {
    for by in ["", "--by='k'"] {
        let mut rig = aggregate(&format!("{TEN_SECONDS} --timestamp-expression=payload {by}"));
        let times = "k 1000 0; k 2099-01-01T00:00:00Z 0; k soon 0; k -5 0; k 1970-01-01T01:00:02+01:00 0; k 10000 0";
        assert_eq!(rig.main(times), "k@0-10000 2 2000");
        let reasons = ["--max-ahead", "neither whole milliseconds", "before 1970"];
        assert!(rig.dead.len() == 3 && rig.dead.iter().zip(reasons).all(|((_, reason), part)| reason.contains(part)));
    }
}

#[test]
fn a_rejected_record_changes_no_state() {
    let split = "--function.parts=splitter\t--delimiters=, --function-definition=parts";
    let mut rig = aggregate(&format!("--window=tumbling:10s --grace=0s --expression=#sum(payload) {split}"));
    rig.main("k 1 1000");
    let changes = rig.changelog.len();
    assert_eq!(rig.main("k 2,x 50000"), "");
    assert_eq!((rig.dead.len(), rig.changelog.len()), (1, changes));
    assert_eq!(rig.main("k 4 2000"), "k@0-10000 5 2000");

    rig.task.process(record("k 100 3000").into(), NOW, &mut RefusingTopic).unwrap_err();
    assert_eq!(rig.main("k 1 4000"), "k@0-10000 6 4000");
}

struct RefusingTopic;

impl leat_runtime::RecordCollector for RefusingTopic {
    fn add(&mut self, _: leat_runtime::Outgoing) -> Result<(), leat_core::RecordError> {
        Err(leat_core::Rejection::new("too large").into())
    }

    fn count(&self) -> usize {
        0
    }

    fn discard_from(&mut self, _: usize) {}
}

#[test]
fn the_record_that_makes_a_final_result_unwritable_is_the_dead_letter() {
    let mut rig = aggregate(&format!("{TEN_SECONDS} --expression=#sum(payload) --output-format=int"));
    assert_eq!(rig.main("k 7 1; k 0.5 2; k 1 10000"), "k@0-10000 \0\0\0\x07 1");
    assert_eq!(rig.dead_lines(), ["k 0.5 2"]);
}

#[test]
fn closed_windows_leave_the_state() {
    for window in ["tumbling:10", "hopping:10/3", "sliding:10", "session:10"] {
        for retention in [0, 50] {
            let options = format!("--window={window} --grace=5 --retention={retention}");
            let (mut rig, mut fresh) = (aggregate(&options), aggregate(&options));
            (0..300).for_each(|time| _ = rig.main(&format!("k{} v {}", time % 4, time * 2 - time % 5 + 5)));
            assert_eq!(rig.main("k v 9000"), fresh.main("k v 9000"));
            assert_eq!(rig.entries(), fresh.entries(), "{window}");
        }
    }
}

#[test]
fn very_many_windows_close_in_steps() {
    let mut rig = aggregate(TEN_SECONDS);
    (0..ITEMS_AT_ONCE + 3).for_each(|key| rig.feed(InputKind::Main, record(&format!("{key} v 1"))));
    assert_eq!(rig.main("k v 10000").split("; ").count(), ITEMS_AT_ONCE);
    assert_eq!(rig.wait(100).split("; ").count(), 3);
}

#[test]
fn a_tombstone_closes_no_window_whose_time_is_read_from_payloads() {
    for by in ["", "--by=#key"] {
        let mut rig = aggregate(&format!("{TEN_SECONDS} --timestamp-expression=payload {by}"));
        assert_eq!(rig.main(&format!("k 1000 {NOW}; k - {NOW}; k 2000 {NOW}; k 10000 {NOW}")), "k@0-10000 2 2000");
        assert!(rig.dead.is_empty(), "{:?}", rig.dead);
    }
}

#[test]
fn a_session_can_grow_back_over_one_that_is_retained() {
    let mut rig = aggregate("--window=session:10 --grace=0 --emit=final --retention=30");
    assert_eq!(rig.main("k v 100; k v 120; k v 110; k v 100"), "k@100-100 1 100");
    assert_eq!(rig.main("k v 130; k v 140; k v 145; k v 200"), "k@100-145 6 145");
}

#[test]
fn a_session_in_the_place_of_a_retained_one_is_retained_for_its_own_time() {
    let mut rig = aggregate("--window=session:10 --grace=0 --emit=final --retention=30");
    rig.main("k v 100; k v 120; k v 110; k v 100");
    for (record, is_kept) in [("z v 160", true), ("z v 161", false)] {
        rig.main(record);
        let stored = rig.task.store().unwrap().get(&Space::Rows.of(b"k").number(100));
        assert_eq!(stored.is_some(), is_kept, "{record}");
    }
}

#[test]
fn a_session_in_the_place_of_a_retained_one_gives_its_result_behind_very_many_others() {
    let mut rig = aggregate("--window=session:10 --grace=0 --emit=final --retention=30");
    rig.main("k v 100; k v 120; k v 110; k v 100");
    (0..ITEMS_AT_ONCE).for_each(|key| rig.feed(InputKind::Main, record(&format!("{key} v 119"))));
    assert_eq!(rig.main("z v 200").split("; ").count(), ITEMS_AT_ONCE);
    assert_eq!(rig.wait(100), "k@100-120 3 120");
}

#[test]
fn distinct_results_have_distinct_ids_and_a_final_one_always_the_same() {
    let ids = |options: &str| {
        let mut rig = aggregate(options);
        for (name, line) in [("a", "k v 7"), ("b", "k v 30")] {
            let mut record = record(line);
            id::set_chosen(&mut record, name.as_bytes());
            rig.feed(InputKind::Main, record);
        }
        rig.written.iter().map(|output| id::of(&output.record).unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(ids("--window=hopping:10/5 --grace=0"), ["a#1", "a#2", "b#1", "b#2"]);
    assert_eq!(ids("--window=hopping:10/5 --grace=0 --emit=final"), ["g/0-10/k", "g/5-15/k"]);
}

#[test]
fn a_number_is_still_a_number_after_the_repartition_topic() {
    let mut rig = aggregate("--input-format=long --by=payload % 2 --expression=#sum(payload * 2)");
    rig.feed(InputKind::Main, Record { timestamp: Some(1), ..Record::of(21_i64.to_be_bytes().to_vec()) });
    assert_eq!(line(&rig.written[0].record), "1 42 1");
}

#[test]
fn options_that_would_misread_the_state_are_refused_with_the_way_to_reset() {
    let mut rig = aggregate("--window=tumbling:1m --grace=0s --expression=#sum(payload)");
    rig.main("k 1 1; k 2 60000");
    for changed in ["--window=tumbling:2m", "--expression=#max(payload)", "--by=payload"] {
        let options = format!("--window=tumbling:1m --grace=0s --expression=#sum(payload) {changed}");
        let refusal = rig.restart_as(&AGGREGATE, &options).unwrap_err();
        assert!(refusal.contains("`leat offsets reset g --to-earliest`"), "{refusal}");
    }
    rig.restart_as(&AGGREGATE, "--window=TUMBLING:60s --grace=1h --expression={n: #sum( payload )}").unwrap();
    assert_eq!(rig.main("k 5 60001; k 9 2"), r#"k@60000-120000 {"n":7} 60001"#);
}

#[test]
fn version_1_of_the_state_opens_and_a_later_one_commits_nothing() {
    let stored = |version: u8| {
        let mut rig = aggregate("--expression=#sum(payload)");
        let group = [&[version][..], b"\0\x0a\x01\x01\x02\0\x0e\x01\x017\x02"].concat();
        rig.changelog.push(((&b"\x03k\0\0\0\0\0\0\0\0\0\0"[..]).into(), Some(group.into())));
        rig.restart();
        rig
    };
    assert_eq!(stored(1).main("k 1 2"), "k 8 5");
    let mut rig = stored(2);
    rig.task.process(record("k 1 2").into(), NOW, &mut Vec::new()).unwrap();
    assert!(rig.task.store().unwrap().changes().unwrap_err().to_string().contains("run a newer one"));
}

#[test]
fn wrong_options_name_the_fix() {
    for (options, fix) in [
        ("--window=tumbling:1m", "--grace: a window needs one"),
        ("--window=1m --grace=0", "is not like tumbling:1m"),
        ("--window=hopping:1m/5m --grace=0", "the size comes first"),
        ("--window=hopping:1d/1ms --grace=0", "advance by more"),
        ("--window=session:0s --grace=0", "less than a millisecond"),
        ("--window=session:1s --grace=0 --expression=#reduce(0, #acc + 1)", "needs a third argument"),
        ("--window=sliding:1s --grace=0 --late-topic=in", "already reads or writes `in`"),
        ("--emit=final", "add --window"),
        ("--idle-close=1s", "it needs --window"),
        ("--input-as=table --by=payload --expression=#max(payload)", "use #count, #sum or #avg"),
        ("--state-memory=1MB", "the least is 64MiB"),
        ("--state-token=", "it is empty"),
    ] {
        let error = instance(&AGGREGATE, options).err().unwrap();
        assert!(error.contains(fix), "{options}: {error}");
    }
}

#[test]
fn a_record_with_no_key_or_too_long_a_one_is_a_dead_letter() {
    let mut rig = aggregate("");
    assert_eq!(rig.main(&format!("- v 1; {} v 1", "k".repeat(9000))), "");
    assert!(rig.dead[0].1.contains("--by") && rig.dead[1].1.contains("9000 bytes"));
}

#[test]
fn a_time_in_seconds_is_a_dead_letter_that_names_the_function() {
    let options = |time: &str| format!("--window=tumbling:1m --grace=0s --timestamp-expression={time}");
    let mut rig = aggregate(&options("payload.t"));
    assert_eq!(rig.main(r#"k {"t":1000} 1; k {"t":1748779200} 1; k {"t":"1748779200"} 1"#), "k@0-60000 1 1000");
    assert!(rig.dead.len() == 2 && rig.dead.iter().all(|(_, reason)| reason.contains("#epochSeconds")));
    for (function, start) in [("#epochSeconds", 1_500_000_000_000_i64), ("#epochMillis", 1_500_000_000)] {
        let result = aggregate(&options(&format!("{function}(payload.t)"))).main(r#"k {"t":1500000000} 1"#);
        assert_eq!(result, format!("k@{start}-{} 1 {start}", start + 60_000));
    }
}

#[test]
fn a_final_result_that_cannot_be_encoded_is_set_aside_alone_and_can_be_replayed() {
    let options = |more| format!("{TEN_SECONDS} --expression=#sum(payload) --idle-close=1s {more}");
    for is_closed_by_record in [true, false] {
        let mut rig = aggregate(&options(""));
        rig.main("a 0.5 1; b 7 2");
        rig.restart_as(&AGGREGATE, &options("--output-format=int")).unwrap();
        let results = if is_closed_by_record { rig.main("c 1 10000") } else { rig.wait(0) + &rig.wait(1000) };
        assert_eq!((results, rig.dead_lines()), ("b@0-10000 \0\0\0\x07 2".into(), vec!["a@0-10000 0.5 1".into()]));

        rig.restart_as(&AGGREGATE, &options("")).unwrap();
        let (letter, retries) = (rig.dead.remove(0).0, InputPartition { is_retry: true, ..InputKind::Main.into() });
        assert_eq!(rig.output_of(|rig| _ = rig.feed_from(retries, letter)), "a@0-10000 0.5 1");
        assert_eq!(rig.written.last().unwrap().record.headers.get(DeadLetter::RESULT_HEADER), None);
    }
}
