//! Rejects a replay that a record of its key has overtaken since `leat dlq replay` looked.
//!
//! The app keeps no keys of the records that it takes, as that would cost on every record. When a replay comes, it
//! reads again the few that the [command has not seen](crate::replay_check).

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use leat_core::{DeadLetter, Message, Rejection, RejectionKind};

use super::merge::Merge;
use super::tenure::Tenure;
use crate::cluster::Mark;
use crate::failure::Failure;
use crate::later_records::{Earlier, LaterRecords, RowKey};
use crate::replay_check::ReplayCheck;
use crate::scan::Scan;

/// Replays come in runs, which share one search. After so long without one, its client and its keys are let go.
const IDLE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct ReplayGuard(Option<Search>);

/// What has been read again so far.
struct Search {
    /// That of the replay for which the search began.
    check: ReplayCheck,
    /// By partition.
    searched_until: BTreeMap<i32, i64>,
    /// One for each of the check's `overwrites`.
    found: Vec<LaterRecords>,
    scan: Scan,
    last_used: Instant,
}

impl ReplayGuard {
    /// Call it for each record, before it is processed. Returns why the record must be a dead letter, if it must.
    pub fn verdict(
        &mut self,
        tenure: &Tenure<'_>,
        merge: &Merge,
        lane: usize,
        message: &mut Message,
    ) -> Result<Option<Rejection>, Failure> {
        let lane = &tenure.lanes[lane];
        let Some(check) = lane.is_retry().then(|| ReplayCheck::take(&mut message.record)).flatten() else {
            return Ok(None);
        };
        let is_result = message.record.headers.get(DeadLetter::RESULT_HEADER).is_some();
        let kind = if is_result { RejectionKind::Result } else { RejectionKind::Invalid };
        let reject = |reason: &str| Ok(Some(Rejection::of_kind(kind, reason)));
        let check = match check {
            Ok(check) => check,
            Err(reason) => return reject(reason),
        };
        let output = tenure.topics.target_called(&check.topic);
        let taken_until: BTreeMap<_, _> = match output {
            Some(output) => {
                if let Err(missing) = output.require_read() {
                    return reject(&format!("a replayed result is compared with the latest ones, but {missing}"));
                }
                // The results of the open transaction count too.
                tenure.writer.flush()?;
                (0..).zip(tenure.app.cluster.locate(&output.name, &output.numbers(), Mark::End)?).collect()
            }
            None => {
                let of_topic = tenure.lanes.iter().enumerate().filter(|(_, it)| *it.partition.topic == check.topic);
                of_topic.map(|(index, it)| (it.partition.number, merge.processed(tenure, index))).collect()
            }
        };
        let search = match self.0.take() {
            Some(search) if search.covers(&check, &taken_until) => search,
            former => Search::new(tenure, check, former.map(|former| former.scan))?,
        };
        let search = self.0.insert(search);
        search.extend(tenure, taken_until)?;
        // All that the search has found in the letter's partition has come after it.
        let place = (!is_result).then_some((lane.partition.number, -1));
        let is_superseded = search.check.overwrites.iter().zip(&search.found).any(|(overwrites, found)| {
            let key = RowKey::of(&message.record, overwrites).unwrap_or(RowKey::Unknown);
            found.supersede(&Earlier { record: &message.record, key, place }, overwrites.has_version)
        });
        if !is_superseded {
            return Ok(None);
        }
        reject(
            "its replay could overwrite a newer record, which came while `leat dlq replay` ran. Discard it, or replay \
             it with --out-of-order",
        )
    }

    pub fn close_if_idle(&mut self) {
        self.0.take_if(|search| search.last_used.elapsed() > IDLE);
    }
}

impl Search {
    fn new(tenure: &Tenure<'_>, check: ReplayCheck, scan: Option<Scan>) -> Result<Self, Failure> {
        let scan = scan.map_or_else(|| Scan::with_uncommitted(&tenure.app.cluster), Ok)?;
        let found = check.overwrites.iter().map(|_| LaterRecords::default()).collect();
        Ok(Self { check, searched_until: BTreeMap::new(), found, scan, last_used: Instant::now() })
    }

    /// Whether going on with it would miss no record for this check, and read none that the command has seen.
    fn covers(&self, check: &ReplayCheck, taken_until: &BTreeMap<i32, i64>) -> bool {
        let covers_partition = |(&number, &taken): (&i32, &i64)| {
            let start = check.start_in(number);
            start >= taken || (self.check.start_in(number)..=self.position_in(number)).contains(&start)
        };
        (&self.check.topic, &self.check.overwrites) == (&check.topic, &check.overwrites)
            && taken_until.iter().all(covers_partition)
    }

    fn position_in(&self, number: i32) -> i64 {
        self.check.start_in(number).max(self.searched_until.get(&number).copied().unwrap_or(0))
    }

    fn extend(&mut self, tenure: &Tenure<'_>, taken_until: BTreeMap<i32, i64>) -> Result<(), Failure> {
        let ranges: Vec<_> =
            taken_until.iter().map(|(&number, &end)| (number, self.position_in(number)..end)).collect();
        let Self { check, found, scan, .. } = self;
        scan.what_is_kept(&tenure.app.cluster, &check.topic, ranges, |at, record| {
            for (overwrites, found) in check.overwrites.iter().zip(&mut *found) {
                if let Some(key) = RowKey::of(&record, overwrites) {
                    found.add(&record, Some(key), Some((at.partition, at.offset)));
                }
            }
            Ok::<_, Failure>(true)
        })?;
        (self.searched_until, self.last_used) = (taken_until, Instant::now());
        Ok(())
    }
}
