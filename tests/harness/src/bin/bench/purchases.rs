//! The records. Everything about one follows from its id, so outputs are checked with no copy of the input.

use std::sync::LazyLock;
use std::time::SystemTime;

pub const ITEM: &str = "copper kettle, 2 litres";
pub const AT: &str = "2025-06-01T12:00:00Z";
pub const NOTE: &str = "leave the parcel with the neighbour if nobody answers the door";
pub const AMOUNTS: usize = 997;
/// A prime, so that keys take turns, in an order that gives a sorted store no help.
pub const SCATTER: usize = 2_654_435_761;

/// It keeps 99 records in 100.
pub const FILTER: &str = "payload.amount >= 10";
pub const TRANSFORM: &str = "{id: payload.id, buyer: payload.buyer.toUpperCase(), amount: payload.amount}";
/// The fields that [`TRANSFORM`] gives.
pub const SUMMARY: &str = "id,buyer,amount";
pub const SET: &str = "{buyer: payload.buyer.toUpperCase()}";
/// With this, [`SET`] gives what [`TRANSFORM`] does. So does that text as a script.
pub const REMOVE: &str = "item,at,note,lines";

/// Event time is made up, so that a window holds as many records for a slow program as for a fast one.
const PER_MILLISECOND: usize = 20;
const PER_MINUTE: usize = PER_MILLISECOND * 60_000;
/// A whole minute, a day ago: no record is in the future, and none is past retention.
static FIRST_TIME: LazyLock<i64> =
    LazyLock::new(|| (SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 / 60 - 24 * 60) * 60_000);

#[derive(Clone)]
pub struct Purchases {
    pub size: usize,
    pub keys: usize,
    /// A JSON array, as long as the size needs.
    pub lines: String,
}

impl Purchases {
    pub fn new(size: usize, keys: usize) -> Self {
        let (mut lines, mut room, mut random) = (Vec::new(), size.saturating_sub(200), fastrand::Rng::with_seed(1));
        while room > 0 {
            let (sku, count, pence) = (random.u64(..), random.u8(1..10), random.u32(100..100_000));
            let line = format!(r#"{{"sku":"{sku:016x}","title":"{ITEM}","count":{count},"pence":{pence}}}"#);
            room = room.saturating_sub(line.len() + 1);
            lines.push(line);
        }
        Self { size, keys, lines: format!("[{}]", lines.join(",")) }
    }

    /// The field that the filter reads is the last.
    pub fn json(&self, id: usize) -> String {
        let (buyer, lines, amount) = (self.buyer(id), &self.lines, id % AMOUNTS);
        format!(
            r#"{{"id":{id},"buyer":"{buyer}","item":"{ITEM}","at":"{AT}","note":"{NOTE}","lines":{lines},"amount":{amount}.25}}"#
        )
    }

    pub fn transformed(&self, id: usize) -> String {
        format!(r#"{{"id":{id},"buyer":"{}","amount":{}.25}}"#, self.buyer(id).to_uppercase(), id % AMOUNTS)
    }

    pub fn with_set_buyer(&self, id: usize) -> String {
        self.json(id).replacen("user-", "USER-", 1)
    }

    /// In the text format of `COPY`.
    pub fn row(&self, id: usize) -> String {
        format!("{id}\t{}\t{ITEM}\t{AT}\t{NOTE}\t{}\t{}.25\n", self.buyer(id), self.lines, id % AMOUNTS)
    }

    /// Also the record's key.
    pub fn buyer(&self, id: usize) -> String {
        format!("user-{}", self.key_number(id))
    }

    /// The amounts of this record's key, up to and with it. Quarters add up exactly.
    pub fn sum(&self, id: usize, is_by_minute: bool) -> f64 {
        let first = if is_by_minute { id - id % PER_MINUTE } else { 0 };
        (first..=id).rev().step_by(self.keys).map(|id| (id % AMOUNTS) as f64 + 0.25).sum()
    }

    /// Whether the next record of its key falls in a later minute.
    pub fn ends_its_minute(&self, id: usize) -> bool {
        id % PER_MINUTE + self.keys >= PER_MINUTE
    }

    /// The one record with this key and timestamp.
    pub fn id_at(&self, key: &str, timestamp: i64) -> Option<usize> {
        let number: usize = key.strip_prefix("user-")?.parse().ok()?;
        let first = usize::try_from(timestamp - *FIRST_TIME).ok()? * PER_MILLISECOND;
        (first..first + PER_MILLISECOND).find(|&id| self.key_number(id) == number)
    }

    fn key_number(&self, id: usize) -> usize {
        id * SCATTER % self.keys
    }
}

pub fn timestamp(id: usize) -> i64 {
    *FIRST_TIME + (id / PER_MILLISECOND) as i64
}

/// For a sliding window: 50 records a second, so that each is in 500 windows that end with a record.
pub const SLIDING_GAP_MS: usize = 20;

pub fn sliding_timestamp(id: usize) -> i64 {
    *FIRST_TIME + (id * SLIDING_GAP_MS) as i64
}

pub fn passes_filter(id: usize) -> bool {
    id % AMOUNTS >= 10
}

pub fn id_in(json: &str) -> Option<usize> {
    json.strip_prefix(r#"{"id":"#)?.split_once(',')?.0.parse().ok()
}
