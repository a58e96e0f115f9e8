use fastrand::Rng;
use leat_core::app::InputKind;
use leat_core::id;

use super::rig::{Rig, line, record};
use crate::DEDUPE;

#[test]
fn a_record_passes_unless_one_like_it_has_passed_within_the_time() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let (within, is_per_key) = (random.i64(0..20), random.bool());
        let mut rig = Rig::new(&DEDUPE, &format!("--by=payload --within={within} --grace=10 --per-key={is_per_key}"));
        let (mut passed, mut clock) = (Vec::new(), 10);
        for _ in 0..100 {
            clock += random.i64(0..6);
            let (key, value, time) = (random.u8(..2), random.u8(..4), clock - random.i64(0..=10));
            let like = (is_per_key.then_some(key), value);
            let is_copy = passed.iter().any(|(other, at): &(_, i64)| *other == like && (at - time).abs() <= within);
            passed.extend((!is_copy).then_some((like, time)));
            let line = format!("k{key} {value} {time}");
            assert_eq!(rig.main(&line), if is_copy { "" } else { &line }, "seed {seed}");
            if random.u8(..10) == 0 {
                rig.restart();
            }
        }
        assert_eq!(rig.dead, []);
        rig.main("k last 9000");
        assert!(rig.entries() <= 6, "seed {seed} leaves {} entries", rig.entries());
    }
}

#[test]
fn by_default_copies_have_the_same_id_and_the_first_passes_unchanged() {
    let mut rig = Rig::new(&DEDUPE, "");
    let records = [("a", "k 1 1"), ("b", "k 1 2"), ("a", "- 2 86400001"), ("b", "k - 3"), ("a", "k 3 86400002")];
    let records = records.map(|(name, line)| {
        let mut record = record(line);
        id::set_chosen(&mut record, name.as_bytes());
        rig.feed(InputKind::Main, record.clone());
        record
    });
    assert!(rig.written.iter().map(|output| &output.record).eq([0, 1, 4].map(|index| &records[index])));
}

#[test]
fn a_record_that_is_too_old_to_check_waits_until_a_replay_lets_it_pass_once() {
    let mut rig = Rig::new(&DEDUPE, "--by=payload --within=10 --grace=5");
    assert_eq!(rig.main("k a 100; k b 200; k a 101; k a 102; k c 150"), "k a 100; k b 200; k c 150");
    assert!(rig.dead.len() == 2 && rig.dead[0].1.contains("may be a copy"), "{:?}", rig.dead);
    assert_eq!(rig.replay("k a 101; k a 102"), "k a 101");
}

#[test]
fn a_record_with_nothing_to_compare_is_a_dead_letter_unless_it_is_a_tombstone() {
    let mut rig = Rig::new(&DEDUPE, "--by=payload.id");
    assert_eq!(rig.main("k {} 1; k - 2; k - 3"), "k - 2; k - 3");
    assert!(line(&rig.dead[0].0) == "k {} 1" && rig.dead[0].1.contains("`payload.id` is null"));
}

#[test]
fn a_tombstone_is_no_copy_of_its_row() {
    assert_eq!(Rig::new(&DEDUPE, "--by=#key").main("k a 1; k - 2; k - 3"), "k a 1; k - 2");
}

#[test]
fn the_time_can_change_and_the_id_cannot() {
    let mut rig = Rig::new(&DEDUPE, "--by=payload --within=10 --grace=0");
    rig.main("k a 100");
    assert!(rig.restart_as(&DEDUPE, "--by=#key").unwrap_err().contains("offsets reset"));
    rig.restart_as(&DEDUPE, "--by=payload --within=100 --grace=0").unwrap();
    assert_eq!(rig.main("k b 150; k a 200; k a 201"), "k b 150; k a 201");
}
