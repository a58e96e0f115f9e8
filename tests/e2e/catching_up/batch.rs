//! Seeded records for the [test](super), and what each app should make of them, worked out with all of them
//! at hand.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::sorted;

/// All are in milliseconds.
const SIZE: i64 = 10_000;
const ADVANCE: i64 = 4000;
const GAP: i64 = 3000;
const WITHIN: i64 = 4000;
const GRACE: i64 = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Tumbling,
    Hopping,
    Sliding,
    Session,
    Table,
    GlobalTable,
    TwoStreams,
    TwoTables,
    Dedupe,
}

pub const KINDS: [Kind; 9] = {
    use Kind::*;
    [Tumbling, Hopping, Sliding, Session, Table, GlobalTable, TwoStreams, TwoTables, Dedupe]
};

impl Kind {
    /// The app and its options. Records are grouped and joined by their key or, with a repartition, by a field.
    pub fn definition(self, repartitions: bool, topic: impl Fn(&str) -> String) -> (&'static str, Vec<String>) {
        let window = |window: String| {
            let all = "{#count(), #sum(payload.n), #countDistinct(payload.n), #percentile(payload.n, 50), #collect(payload.n)}";
            let options = [format!("--window={window}"), format!("--grace={GRACE}"), format!("--expression={all}")];
            let by = repartitions.then(|| "--by=payload.group".to_owned());
            ("aggregate", options.into_iter().chain(["--emit=final".to_owned()]).chain(by).collect())
        };
        let join = |options: String| {
            let options = options.split(' ').map(str::to_owned);
            let on = repartitions.then(|| "--on=payload.group".to_owned());
            ("join", options.chain(["--expression={payload?.id, #other?.id}".to_owned()]).chain(on).collect())
        };
        match self {
            Self::Tumbling => window(format!("tumbling:{SIZE}")),
            Self::Hopping => window(format!("hopping:{SIZE}/{ADVANCE}")),
            Self::Sliding => window(format!("sliding:{SIZE}")),
            Self::Session => window(format!("session:{GAP}")),
            Self::Table => join(format!("--table={} --type=left", topic("table"))),
            Self::GlobalTable => join(format!("--global-table={} --type=left", topic("table"))),
            Self::TwoStreams => {
                join(format!("--stream={} --type=outer --within={WITHIN} --grace={GRACE}", topic("stream")))
            }
            Self::TwoTables => join(format!("--table={} --type=outer --input-as=table", topic("table"))),
            Self::Dedupe => ("dedupe", vec!["--by=payload.n".to_owned(), format!("--per-key={}", !repartitions)]),
        }
    }

    /// The topic that its group reads beside the input.
    pub fn other_in_group(self) -> Option<&'static str> {
        match self {
            Self::Table | Self::TwoTables => Some("table"),
            Self::TwoStreams => Some("stream"),
            _ => None,
        }
    }

    /// What is compared of a result.
    pub fn result(self, key: &str, value: &str) -> String {
        match self {
            // Which of two copies in different partitions comes first is not defined.
            Self::Dedupe => serde_json::from_str::<Value>(value).unwrap()["n"].to_string(),
            _ => format!("{key} {value}"),
        }
    }
}

pub struct Event {
    /// `main`, `table` or `stream`.
    pub topic: &'static str,
    pub key: String,
    /// No two events have the same.
    pub time: i64,
    /// `None` deletes a row of the table.
    id: Option<usize>,
    group: String,
    n: i64,
}

impl Event {
    pub fn json(&self) -> Option<String> {
        self.id.map(|id| json!({"id": id, "group": self.group, "n": self.n}).to_string())
    }
}

pub struct Events {
    /// In the order in which they are written.
    pub all: Vec<Event>,
    /// Those from this time on only close the windows of the others.
    end: i64,
}

impl Events {
    /// A few minutes of records, in which a stream is out of order by up to its grace.
    pub fn generate(random: &mut Rng) -> Self {
        let keys: Vec<_> = (0..10).map(|n| format!("user{n}")).chain((0..4).map(|n| format!("group{n}"))).collect();
        let (mut all, mut times) = (Vec::new(), BTreeSet::new());
        let mut clock = jiff::Timestamp::now().as_millisecond() / 60_000 * 60_000 - 3_600_000;
        let mut add = |topic, key: &String, group: &String, mut time: i64, n: Option<i64>| {
            while !times.insert(time) {
                time += 1;
            }
            let id = n.map(|_| all.len());
            all.push(Event { topic, key: key.clone(), time, id, group: group.clone(), n: n.unwrap_or(0) });
        };
        // The first user and the last group never have a row.
        let with_rows = &keys[1..keys.len() - 1];
        with_rows.iter().for_each(|key| add("table", key, key, clock - 60_000, Some(0)));
        for _ in 0..500 {
            clock += random.i64(20..1000);
            // Some keys are rare, so that some partitions are mostly quiet.
            let (user, group) = (&keys[random.usize(..10).min(random.usize(..10))], &keys[random.usize(10..14)]);
            let (time, n) = (clock - random.i64(0..=GRACE), random.i64(0..40));
            match random.u8(..10) {
                0 => add("table", random.choice(with_rows).unwrap(), group, clock, (n > 8).then_some(n)),
                1..4 => add("stream", random.choice([user, group]).unwrap(), group, time, Some(n)),
                _ => add("main", user, group, time, Some(n)),
            }
        }
        let end = clock + 600_000;
        keys.iter().for_each(|key| add("main", key, &keys[10], end, Some(0)));
        Self { all, end }
    }

    pub fn expected(&self, kind: Kind, repartitions: bool) -> Vec<String> {
        let of = |topic| self.all.iter().filter(move |event| event.topic == topic);
        let key_of = |event: &Event| if repartitions { event.group.clone() } else { event.key.clone() };
        let pair = |key: &str, main: Option<&Event>, other: Option<&Event>| {
            format!("{key} {}", json!([main.and_then(|it| it.id), other.and_then(|it| it.id)]))
        };
        let mut results = Vec::new();
        match kind {
            Kind::Table | Kind::GlobalTable => results.extend(of("main").map(|main| {
                let row = of("table").rfind(|row| row.key == key_of(main) && row.time <= main.time);
                pair(&if kind == Kind::Table { key_of(main) } else { main.key.clone() }, Some(main), row)
            })),
            Kind::TwoStreams => {
                let meet =
                    |main: &Event, other: &Event| key_of(main) == other.key && (main.time - other.time).abs() <= WITHIN;
                for main in of("main").filter(|main| main.time < self.end) {
                    let partners: Vec<_> = of("stream").filter(|other| meet(main, other)).map(Some).collect();
                    let partners = if partners.is_empty() { vec![None] } else { partners };
                    results.extend(partners.into_iter().map(|other| pair(&key_of(main), Some(main), other)));
                }
                let alone = of("stream").filter(|other| !of("main").any(|main| meet(main, other)));
                results.extend(alone.map(|other| pair(&other.key, None, Some(other))));
            }
            // Every key has a row in the input by the end.
            Kind::TwoTables => results.extend(
                of("main")
                    .filter(|main| main.time >= self.end)
                    .map(|main| pair(&main.key, Some(main), of("table").rfind(|row| row.key == main.key))),
            ),
            Kind::Dedupe => {
                let distinct =
                    BTreeSet::from_iter(of("main").map(|main| ((!repartitions).then_some(&main.key), main.n)));
                results.extend(distinct.into_iter().map(|(_, n)| n.to_string()));
            }
            _ => {
                let mut groups = BTreeMap::<_, BTreeMap<_, _>>::new();
                for main in of("main").filter(|main| main.time < self.end) {
                    groups.entry(key_of(main)).or_default().insert(main.time, main.n);
                }
                results.extend(groups.iter().flat_map(|(key, records)| windows(kind, key, records)));
            }
        }
        sorted(results)
    }
}

/// `records` has the `n` of each time.
fn windows(kind: Kind, key: &str, records: &BTreeMap<i64, i64>) -> Vec<String> {
    let times: Vec<_> = records.keys().copied().collect();
    let hopping = |advance: i64| {
        let starts =
            times.iter().flat_map(move |time| (0..=SIZE / advance).map(move |back| (time / advance - back) * advance));
        starts.map(|start| (start, start + SIZE)).collect::<BTreeSet<_>>()
    };
    let (bounds, is_end_left_out) = match kind {
        Kind::Tumbling => (hopping(SIZE), true),
        Kind::Hopping => (hopping(ADVANCE), true),
        Kind::Sliding => {
            (times.iter().flat_map(|time| [time - SIZE, time + 1]).map(|it| (it, it + SIZE)).collect(), false)
        }
        _ => (times.chunk_by(|a, b| b - a <= GAP).map(|run| (run[0], run[run.len() - 1])).collect(), false),
    };
    let result = |(start, end): (i64, i64)| {
        let all: Vec<i64> = records.range(start..=end - i64::from(is_end_left_out)).map(|(_, n)| *n).collect();
        let median = *sorted(&all).get(all.len().div_ceil(2).checked_sub(1)?)?;
        let value = json!([all.len(), all.iter().sum::<i64>(), BTreeSet::from_iter(&all).len(), median, all]);
        Some(format!("{key}@{start}-{end} {value}"))
    };
    bounds.into_iter().filter_map(result).collect()
}
