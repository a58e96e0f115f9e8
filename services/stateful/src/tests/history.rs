//! A table as of a record's time.

use fastrand::Rng;
use leat_core::app::CaughtUp;

use super::rig::Rig;
use crate::JOIN;

const SIDES: [&str; 2] = ["--table=t", "--global-table=t"];

fn join(options: &str) -> Rig {
    Rig::new(&JOIN, &format!("--type=left --expression=#other ?: '?' {options}"))
}

#[test]
fn a_record_gets_the_last_row_that_is_no_later_than_itself_in_whatever_order_rows_come() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let (mut rig, mut rows) = (join(SIDES[seed as usize % 2]), vec![(1, "first".to_owned())]);
        rig.other("k first 1; other first 1");
        for number in 0..random.i64(1..25) {
            let time = if random.u8(..4) == 0 { random.i64(2..60) } else { 2 + 2 * number + random.i64(0..2) };
            let value = if random.u8(..3) == 0 { "-".to_owned() } else { format!("r{number}") };
            rig.other(&format!("k {value} {time}; other {value} {}", random.i64(2..60)));
            rows.push((time, value));
        }
        rig.restart();
        for time in 0..62 {
            let (_, value) = rows.iter().rfind(|(since, _)| *since <= time).unwrap_or(&rows[0]);
            assert_eq!(rig.main(&format!("k v {time}")), format!("k {} {time}", value.replace('-', "?")), "{rows:?}");
        }
    }
}

#[test]
fn a_deleted_row_that_comes_back_within_the_grace_is_found_live_and_in_a_backlog() {
    let [mut live, mut behind] = [(); 2].map(|()| join("--table=t --grace=10"));
    behind.other("k old 1; k - 5; k new 30");
    assert_eq!(behind.main("k v 19; k v 20") + &behind.wait(10), "k new 20k ? 19");
    live.other("k old 1; k - 5");
    assert_eq!(live.main("k v 19; k v 20") + &live.other("k new 30") + &live.wait(10), "k new 20k ? 19");
}

#[test]
fn earlier_rows_are_kept_for_the_retention_and_while_the_input_has_a_backlog() {
    let [mut rig, mut fresh] = [(); 2].map(|()| join("--table=t --retention=1h"));
    rig.other("k old 1; gone old 1; k new 5; gone - 5");
    assert_eq!(rig.wait(3_599_999) + &rig.main("k v 2"), "k old 2");
    rig.task.set_caught_up(CaughtUp { main: false, other: true });
    assert_eq!(rig.wait(1_000_000_000) + &rig.main("k v 2; gone v 2"), "k old 2; gone old 2");
    rig.task.set_caught_up(CaughtUp::ALL);
    assert_eq!(rig.wait(0) + &rig.main("k v 2; gone v 2"), "k new 2; gone ? 2");
    // Only the time at which a row last ended remains.
    fresh.other("k new 5");
    assert_eq!(rig.entries(), fresh.entries() + 1);
}
