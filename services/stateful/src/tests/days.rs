//! Windows of whole days in a time zone.

use jiff::Timestamp;

use super::rig::{Rig, instance};
use crate::AGGREGATE;

fn millis(instant: &str) -> i64 {
    instant.parse::<Timestamp>().unwrap().as_millisecond()
}

#[test]
fn a_day_runs_from_midnight_to_midnight_however_long_it_is() {
    for (zone, start, end) in [
        ("Europe/Oslo", "2020-03-29T00:00+01:00", "2020-03-30T00:00+02:00"),
        ("europe/oslo", "2019-10-27T00:00+02:00", "2019-10-28T00:00+01:00"),
        ("Asia/Kolkata", "2020-01-01T00:00+05:30", "2020-01-02T00:00+05:30"),
        // This day had no midnight, and the next one two hours from 23:00.
        ("America/Sao_Paulo", "2018-11-04T01:00-02:00", "2018-11-05T00:00-02:00"),
        ("America/Sao_Paulo", "2019-02-16T00:00-02:00", "2019-02-17T00:00-03:00"),
        // A minute into this day, clocks went back to the day before.
        ("America/St_Johns", "2009-11-01T00:00-02:30", "2009-11-02T00:00-03:30"),
        ("America/New_York", "1970-01-01T00:00Z", "1970-01-02T00:00-05:00"),
    ] {
        let (start, end) = (millis(start), millis(end));
        let mut rig = Rig::new(&AGGREGATE, &format!("--window=tumbling:1d --grace=0 --emit=final --time-zone={zone}"));
        assert_eq!(rig.main(&format!("k v {start}; k v {}; k v {}", start + 600_000, end - 1)), "");
        assert_eq!(rig.main(&format!("k v {end}")), format!("k@{start}-{end} 3 {}", end - 1), "{zone}");
    }
}

#[test]
fn windows_of_several_days_hop_by_days() {
    let mut rig = Rig::new(&AGGREGATE, "--window=hopping:2d/1d --grace=0 --time-zone=Europe/Oslo");
    let [a, b, c, d] =
        ["28T00:00+01", "29T00:00+01", "30T00:00+02", "31T00:00+02"].map(|it| millis(&format!("2020-03-{it}")));
    assert_eq!(rig.main(&format!("k v {b}")), format!("k@{a}-{c} 1 {b}; k@{b}-{d} 1 {b}"));
}

#[test]
fn a_zone_needs_whole_days_and_cannot_change() {
    for (options, fix) in [
        ("--window=tumbling:1d --time-zone=Oslo", "such as Europe/Oslo"),
        ("--window=tumbling:36h --time-zone=Europe/Oslo", "whole days"),
        ("--window=sliding:1d --time-zone=Europe/Oslo", "whole days"),
    ] {
        let error = instance(&AGGREGATE, &format!("--grace=0 {options}")).err().unwrap();
        assert!(error.contains(fix), "{options}: {error}");
    }
    let mut rig = Rig::new(&AGGREGATE, "--window=tumbling:1d --grace=0");
    rig.main("k v 1");
    rig.restart_as(&AGGREGATE, "--window=tumbling:1d --grace=0 --time-zone=UTC").unwrap();
    assert!(rig.restart_as(&AGGREGATE, "--window=tumbling:1d --grace=0 --time-zone=Asia/Tokyo").is_err());
}
