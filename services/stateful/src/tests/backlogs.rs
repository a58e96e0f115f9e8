//! Input partitions that reach a task through the repartition topic, each at its own speed.

use fastrand::Rng;
use leat_core::app::InputKind;
use leat_runtime::InputPartition;

use super::rig::{OTHER, Rig, line, record};
use crate::{AGGREGATE, JOIN};

const GRACE: i64 = 4;
const END: i64 = 10_000;

/// In the order of their arrival. No two have the same time, and none is out of order by more than the grace.
fn records(random: &mut Rng) -> Vec<(i64, String)> {
    let arrival = |time| (random.u8(..3) == 0).then(|| (time + random.i64(0..=GRACE), time));
    let mut times: Vec<_> = (20..200).filter_map(arrival).collect();
    times.sort_unstable();
    times.into_iter().map(|(_, time)| (time, format!("k{} {time} {time}", random.u8(..2)))).collect()
}

/// Spreads records over partitions and reads those in bursts. The task's time is the least of those with a backlog.
fn results(mut rig: Rig, inputs: &[InputKind], records: &[(InputKind, String)], random: &mut Rng) -> Vec<String> {
    let mut partitions: Vec<_> = inputs.iter().map(|input| (InputPartition::from(*input), Vec::new())).collect();
    for (input, line) in records.iter().rev() {
        let fitting = partitions.iter_mut().filter(|(partition, _)| partition.input == *input);
        random.choice(fitting.collect::<Vec<_>>()).unwrap().1.push(line);
    }
    while partitions.iter().any(|(_, backlog)| !backlog.is_empty()) {
        let index = random.usize(..partitions.len());
        let (partition, backlog) = &mut partitions[index];
        for line in std::iter::from_fn(|| backlog.pop()).take(if inputs.len() == 1 { 1 } else { random.usize(..30) }) {
            *partition = rig.feed_from(*partition, record(line));
        }
        let behind = partitions.iter().filter(|(_, backlog)| !backlog.is_empty());
        rig.task.set_input_time(behind.map(|(partition, _)| partition.time).min().unwrap_or(Some(END)).unwrap_or(0));
        rig.wait(0);
        if random.u8(..5) == 0 {
            rig.restart();
        }
    }
    assert_eq!(rig.dead, []);
    let mut results: Vec<_> = rig.written.iter().map(|output| line(&output.record)).collect();
    results.sort();
    results
}

#[test]
fn windows_are_those_of_the_same_records_in_order() {
    for (seed, window) in (0..200).zip(["tumbling:10", "hopping:10/3", "sliding:10", "session:4"].iter().cycle()) {
        let mut random = Rng::with_seed(seed);
        let options =
            format!("--by=#key --window={window} --grace={GRACE} --emit=final --expression=#collect(payload)");
        let mut records = records(&mut random);
        let mut run = |partitions, records: &[(i64, String)]| {
            let records: Vec<_> = records.iter().map(|(_, line)| (InputKind::Main, line.clone())).collect();
            results(Rig::new(&AGGREGATE, &options), &vec![InputKind::Main; partitions], &records, &mut random)
        };
        let spread = run(3, &records);
        records.sort();
        assert!(spread.len() > 5);
        assert_eq!(spread, run(1, &records), "seed {seed}");
    }
}

#[test]
fn two_streams_give_every_pair_and_only_the_records_that_have_none() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let records = records(&mut random);
        let sides: Vec<_> = records.iter().map(|_| if random.bool() { InputKind::Main } else { OTHER }).collect();
        let mut expected = Vec::new();
        for ((time, line), side) in records.iter().zip(&sides) {
            let (key, opposite) = (&line[..2], records.iter().zip(&sides).filter(|(_, other)| *other != side));
            let near = opposite.filter(|((at, line), _)| line.starts_with(key) && (at - time).abs() <= 3);
            let pairs: Vec<_> = near.map(|((at, _), _)| format!("{key} {time}+{at} {}", time.max(at))).collect();
            match (side, pairs.is_empty()) {
                (InputKind::Main, true) => expected.push(format!("{key} {time}+? {time}")),
                (InputKind::Main, false) => expected.extend(pairs),
                (_, true) => expected.push(format!("{key} ?+{time} {time}")),
                (_, false) => {}
            }
        }
        expected.sort();
        let expression = "(payload ?: '?') + '+' + (#other ?: '?')";
        let options = format!("--stream=s --on=#key --within=3 --grace={GRACE} --type=outer --expression={expression}");
        let records: Vec<_> = sides.into_iter().zip(records).map(|(side, (_, line))| (side, line)).collect();
        let inputs = [InputKind::Main, InputKind::Main, OTHER];
        assert_eq!(results(Rig::new(&JOIN, &options), &inputs, &records, &mut random), expected, "seed {seed}");
    }
}

#[test]
fn a_record_that_is_late_in_its_own_partition_is_late_however_far_behind_the_others_are() {
    let mut rig = Rig::new(&AGGREGATE, "--by=#key --window=tumbling:10 --grace=0");
    let ahead = rig.feed_from(InputKind::Main.into(), record("a v 100"));
    rig.feed_from(ahead, record("b late 5"));
    rig.feed_from(InputKind::Main.into(), record("b v 6"));
    assert_eq!(
        rig.written.iter().map(|output| line(&output.record)).collect::<Vec<_>>(),
        ["a@100-110 1 100", "b@0-10 1 6"]
    );
    assert_eq!(rig.dead_lines(), ["b late 5"]);
}
