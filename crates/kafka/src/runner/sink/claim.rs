//! Brings the group into step with the offsets that a sink has stored.

use leat_core::app::{Claim, Overwrite, Partition, SinkError, Span, Standing};

use super::call::SinkHandle;
use super::ruling::{Expected, Ruling};
use crate::cluster::Mark;
use crate::dead_letter::Kind;
use crate::failure::Failure;
use crate::fault;
use crate::group::Lane;
use crate::runner::tenure::Tenure;
use crate::scan::Scan;
use crate::stream::Contents;

/// Returns whether the sink stores offsets. The caller must commit once more before it writes: an owner that froze
/// before its claim, and woke after its partitions had moved on, has just claimed them too.
///
/// It shuts out every former owner that did not stop cleanly, and if `distrusts_unknown`, those that kept no journal.
pub fn claim(tenure: &mut Tenure<'_>, sink: &SinkHandle, distrusts_unknown: bool) -> Result<bool, Failure> {
    let journal = &*tenure.app.journal.last_read();
    check_former_database(tenure, sink, journal)?;
    fault::boundary("before-claim");
    let Some(mut standings) = ask(tenure, sink, |_| None)? else { return Ok(false) };
    let rule = |(lane, stored)| expected(lane, sink, journal).rule_on(stored);
    let rulings = tenure.lanes.iter().zip(&standings).map(rule).collect::<Result<Vec<_>, _>>()?;
    if rulings.contains(&Ruling::Overwrite) {
        // This proves that no successor had come when the offsets were read. If one has come since, it has
        // overwritten them itself, and they are no longer the ones that are expected.
        tenure.commit_all()?;
        fault::boundary("before-overwrite");
        let overwritten = |index: usize| (rulings[index] == Ruling::Overwrite).then(|| &standings[index]);
        standings = ask(tenure, sink, overwritten)?.unwrap_or_default();
    }
    follow(tenure, sink, &standings)?;

    // A former owner that is only frozen could otherwise write one more batch after this app has left the stream.
    let needs_new_version = |(lane, stored): (&Lane, &Standing)| {
        let is_in_doubt = lane.progress.as_ref().map_or(distrusts_unknown, |it| it.unconfirmed_database().is_some());
        is_in_doubt || stored.topic_id != *lane.partition.topic_id
    };
    let renewed: Vec<_> = tenure.lanes.iter().zip(&standings).map(needs_new_version).collect();
    if renewed.contains(&true) {
        ask(tenure, sink, |index| renewed[index].then(|| &standings[index]))?;
    }
    Ok(true)
}

pub fn forget_dead_letters(tenure: &mut Tenure<'_>, sink: &SinkHandle, published: Vec<Span>) -> Result<(), Failure> {
    match sink.forget_dead_letters(published).wait_in(tenure)? {
        // They are behind the group's offset, so they do no harm until a later call removes them.
        Ok(()) | Err(SinkError::Retry(_)) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Claims every lane. Where `overwritten` gives what is stored for a lane's index, the group's offset replaces that.
fn ask<'s>(
    tenure: &mut Tenure<'_>,
    sink: &SinkHandle,
    overwritten: impl Fn(usize) -> Option<&'s Standing>,
) -> Result<Option<Vec<Standing>>, Failure> {
    let claim = |(index, lane): (usize, &Lane)| {
        let overwrite =
            overwritten(index).map(|stored| Overwrite { expected: stored.clone(), version: fastrand::i64(1..) });
        Claim { partition: lane.partition.clone(), start: lane.committed, overwrite }
    };
    Ok(sink.claim(tenure.lanes.iter().enumerate().map(claim).collect()).wait_in(tenure)??)
}

/// Moves the group to the stored offsets, and publishes the dead letters on the way.
fn follow(tenure: &mut Tenure<'_>, sink: &SinkHandle, standings: &[Standing]) -> Result<(), Failure> {
    let (mut published, mut has_news) = (Vec::new(), false);
    for (index, stored) in standings.iter().enumerate() {
        let lane = &mut tenure.lanes[index];
        has_news |= lane.bookmark.reset.take().is_some() || lane.committed != stored.next_offset;
        // Those before the group's offset were published in the transaction that moved it.
        let unpublished = lane.committed..stored.next_offset;
        if !stored.dead_letters.is_empty() {
            published.push(Span { partition: lane.partition.clone(), from: lane.committed, to: stored.next_offset });
        }
        for letter in stored.dead_letters.iter().filter(|letter| unpublished.contains(&letter.origin.offset)) {
            tenure.settle(index, letter.origin.offset);
            tenure.write_dead_letter(index, letter, &Kind::Record)?;
            if tenure.is_transaction_full(0) {
                tenure.commit()?;
            }
        }
        tenure.lanes[index].jump_to(stored.next_offset);
    }
    // A reset must be gone from the bookmarks before any row is written, or the next owner would apply it again.
    if has_news {
        tenure.commit_all()?;
    }
    if published.is_empty() { Ok(()) } else { forget_dead_letters(tenure, sink, published) }
}

/// Fails if the sink was moved from a database that may have records which the group's offset does not cover. It
/// comes before the claim, which would store offsets here and so make this database look like that one.
fn check_former_database(tenure: &mut Tenure<'_>, sink: &SinkHandle, journal: &Contents) -> Result<(), Failure> {
    if !tenure.lanes.iter().any(|lane| expected(lane, sink, journal).unconfirmed_elsewhere().is_some()) {
        return Ok(());
    }
    let stored = sink.stored(tenure.lanes.iter().map(|lane| lane.partition.clone()).collect()).wait_in(tenure)??;
    for (lane, stored) in tenure.lanes.iter().zip(stored) {
        let (expected, Partition { group, topic, number, .. }) = (expected(lane, sink, journal), &lane.partition);
        let Some(former) = expected.unconfirmed_elsewhere().filter(|_| !expected.is_same_database(stored.as_ref()))
        else {
            continue;
        };
        let end = tenure.app.cluster.locate(topic, &[*number], Mark::End)?[0];
        if Scan::has_records(&tenure.app.cluster, topic, [(*number, lane.committed..end)])? {
            return Err(Failure::Stop(format!(
                "this app did not stop cleanly while it wrote to {former}, which may have records from offset {} of \
                 {topic}[{number}] on. Start it once more with that database; or, to write them here all the same, run \
                 `leat offsets reset {group} --to-current`",
                lane.committed
            )));
        }
    }
    Ok(())
}

fn expected<'a>(lane: &'a Lane, sink: &'a SinkHandle, journal: &'a Contents) -> Expected<'a> {
    Expected {
        partition: &lane.partition,
        committed: lane.committed,
        reset: lane.bookmark.reset,
        progress: lane.progress.as_ref(),
        journal,
        database: sink.database(),
    }
}
