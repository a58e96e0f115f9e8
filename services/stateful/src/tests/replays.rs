//! Late records that come again through the retry topic.

use std::collections::BTreeMap;

use fastrand::Rng;
use leat_core::app::InputKind;
use leat_core::id;
use leat_runtime::InputPartition;

use super::rig::{Rig, line, record};
use crate::{AGGREGATE, JOIN};

fn tumbling(retention: i64) -> String {
    format!("--window=tumbling:10 --grace=0 --emit=final --retention={retention}")
}

/// The last result of each window that has not been withdrawn.
fn latest(rig: &Rig) -> BTreeMap<String, String> {
    let lines = rig.written.iter().map(|output| line(&output.record));
    let mut all: BTreeMap<_, _> =
        lines.map(|line| line.split_once(' ').map(|(a, b)| (a.into(), b.into())).unwrap()).collect();
    all.retain(|_, result: &mut String| !result.starts_with('-'));
    all
}

#[test]
fn replays_leave_every_kind_of_window_as_if_they_had_come_in_time() {
    let windows = ["tumbling:10", "hopping:10/3", "sliding:10", "session:4"];
    for seed in 0..400 {
        let mut random = Rng::with_seed(seed);
        let (window, emit) = (windows[seed as usize % 4], if random.bool() { "final" } else { "update" });
        let by = if random.bool() { "--by=#key" } else { "" };
        let options =
            format!("--window={window} --grace=0 --emit={emit} --retention=1000 --expression=#collect(payload) {by}");
        let [mut timely, mut corrected] = [(); 2].map(|()| Rig::new(&AGGREGATE, &options));
        let mut late = Vec::new();
        for time in 0..120 {
            let line = format!("k{} {time} {time}", random.u8(..2));
            match random.u8(..8) {
                0 => late.push(line.clone()),
                1 | 2 => _ = corrected.main(&line),
                _ => continue,
            }
            timely.main(&line);
            // Some are replayed while windows around them are still open.
            if random.u8(..10) == 0 {
                late.pop().iter().for_each(|line| _ = corrected.replay(line));
            }
        }
        [&mut timely, &mut corrected].into_iter().for_each(|rig| _ = rig.main("z end 500"));
        random.shuffle(&mut late);
        for line in late {
            corrected.restart();
            corrected.replay(&line);
        }
        assert_eq!(latest(&corrected), latest(&timely), "seed {seed}: {options}");
        [&mut timely, &mut corrected].into_iter().for_each(|rig| _ = rig.main("z end 9000"));
        assert_eq!((corrected.entries(), corrected.dead.len()), (timely.entries(), 0), "seed {seed}: {options}");
    }
}

#[test]
fn a_window_can_be_corrected_until_its_retention_ends() {
    let mut rig = Rig::new(&AGGREGATE, &tumbling(50));
    assert_eq!(rig.main("k a 1; z a 59; k b 2"), "k@0-10 1 1");
    assert_eq!((rig.task.kept_after(), rig.replay("k b 2")), (Some(9), "k@0-10 2 2".into()));
    assert_eq!(rig.main("z b 60") + &rig.replay("k c 3"), "z@50-60 1 59");
    assert_eq!(rig.dead_lines(), ["k b 2", "k c 3"]);
    assert!(rig.dead[0].1.contains("--grace=50ms would"), "{}", rig.dead[0].1);
}

#[test]
fn a_longer_retention_does_not_bring_back_a_window_that_is_gone() {
    for before in [0, 5] {
        let mut rig = Rig::new(&AGGREGATE, &tumbling(before));
        rig.main("k a 1; k a 21");
        rig.restart_as(&AGGREGATE, &tumbling(1000)).unwrap();
        assert_eq!(rig.main("k a 100") + "; " + &rig.replay("k b 2; k b 22"), "k@20-30 1 21; k@20-30 2 22");
        assert_eq!(rig.dead_lines(), ["k b 2"]);
    }
}

#[test]
fn a_correction_has_another_id_than_the_result_that_it_replaces() {
    for window in ["tumbling:10", "session:5"] {
        let mut rig = Rig::new(&AGGREGATE, &format!("--window={window} --grace=0 --emit=final --retention=1h"));
        rig.main("k a 1; k a 3; z a 100");
        let mut late = record("k b 2");
        id::set_chosen(&mut late, b"late");
        rig.feed_from(InputPartition { is_retry: true, ..InputKind::Main.into() }, late);
        let ids: Vec<_> = rig.written.iter().map(|output| id::of(&output.record).unwrap()).collect();
        assert!(matches!(ids[..], [first, "late"] if first.starts_with("g/")), "{ids:?}");
    }
}

#[test]
fn a_late_record_of_two_streams_finds_the_partners_that_are_retained() {
    let mut rig = Rig::new(&JOIN, "--stream=s --within=10 --retention=100 --expression=payload + '+' + #other");
    assert_eq!(rig.other("k x 20; z z 130") + &rig.main("k a 30"), "");
    assert_eq!(rig.replay("k a 30"), "k a+x 30");
    assert_eq!(rig.other("z z 141") + &rig.replay("k b 30"), "");
    assert_eq!(rig.dead_lines(), ["k a 30", "k b 30"]);
}
