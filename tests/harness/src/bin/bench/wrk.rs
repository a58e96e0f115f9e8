//! A closed-loop load of purchases.

use std::ops::Range;
use std::process::Command;

use leat_harness::Process;

use crate::purchases::Purchases;
use crate::servers::Bench;

/// These take turns, which spreads them over the partitions. The filter drops the first.
const IDS: Range<usize> = 9..109;

/// Posts for the length of a round. Returns how many requests were answered, and in how many seconds.
pub fn post(bench: &Bench, url: &str, purchases: &Purchases, connections: usize) -> (usize, f64) {
    let (path, mut wrk) = (bench.folder.path().join("post.lua"), Command::new("wrk"));
    let entries: String = IDS.map(|id| format!("{{'{}', '{}'}},\n", purchases.buyer(id), purchases.json(id))).collect();
    std::fs::write(&path, format!("local purchases = {{\n{entries}}}\n{}", include_str!("post.lua"))).unwrap();
    wrk.args([format!("-c{connections}"), format!("-d{}", bench.settings.seconds)]);
    let printed = Process::finish(wrk.args(["-t1", "--timeout=30", "-s"]).arg(path).arg(url), 0).stdout();
    assert!(!printed.contains("Non-2xx") && !printed.contains("Socket errors"), "{printed}");
    let (answered, micros) = printed.lines().last().unwrap().split_once(' ').unwrap();
    (answered.parse().unwrap(), micros.parse::<f64>().unwrap() / 1e6)
}
