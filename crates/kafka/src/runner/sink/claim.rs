//! Takes a sink's partitions over in its database, and brings the group into step with the offsets that are stored
//! there.
//!
//! A database does not know the group's generation, so Kafka's fencing does not reach it. There a zombie is stopped by a
//! compare-and-set: each batch moves the stored offset from where the batch begins to where it ends, in the transaction
//! that writes its rows. If two instances write the same records, only the first succeeds. The other gets
//! [`SinkError::Fenced`], and starts again from the stored offset. So until its successor's claim a zombie can still
//! write a batch, but no batch is written twice.
//!
//! The offset alone does not do where it can return to an earlier value, as after a reset, or where the zombie's
//! successor stores its offsets under another group. So each stored offset also has a version, which a batch compares
//! too. A claim changes it whenever the former owner did not stop cleanly.

use leat_core::app::{Claim, OffsetOverwrite, Partition, SinkError, Span, StoredLetter, StoredOffset};

use super::handle::SinkHandle;
use super::offset_choice::{GroupOffset, OffsetChoice};
use super::stored_letters::{find_reason, with_records};
use crate::client::cluster::OffsetSpec;
use crate::dead_letter::DeadLetterKind;
use crate::failpoint::{self, Point};
use crate::failure::Failure;
use crate::group::PartitionProgress;
use crate::runner::tenure::Tenure;
use crate::scan::Scan;
use crate::stream::JournalContents;

/// Whether a claim fences a former owner of which the journal says nothing, as of one under release 0.1.0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnknownOwners {
    Trust,
    Fence,
}

/// Returns whether the sink stores offsets. The caller must commit once more before it writes: an instance that froze
/// before its claim, and woke after its partitions had moved on, has just claimed them too.
pub fn claim(tenure: &mut Tenure<'_>, sink: &SinkHandle, unknown_owners: UnknownOwners) -> Result<bool, Failure> {
    let journal = &*tenure.worker.journal.last_read();
    check_former_database(tenure, sink, journal)?;
    failpoint::reach(Point::BeforeClaim);
    let Some(mut stored) = claim_all(tenure, sink, |_| None)? else { return Ok(false) };
    let choose = |(index, stored)| group_offset(tenure, index, sink, journal).choose(stored);
    let choices = stored.iter().enumerate().map(choose).collect::<Result<Vec<_>, _>>()?;
    if choices.contains(&OffsetChoice::Group) {
        // A zombie must not overwrite its successor's offsets. This commit shows that there was no successor when they
        // were read. If one has come since, it has overwritten them itself, and the compare-and-set below fails.
        tenure.commit_all()?;
        failpoint::reach(Point::BeforeOverwrite);
        let overwritten = |index: usize| (choices[index] == OffsetChoice::Group).then(|| &stored[index]);
        stored = claim_all(tenure, sink, overwritten)?.unwrap_or_default();
    }
    move_group_to(tenure, sink, &stored)?;

    // A former owner that is only frozen could otherwise write one more batch after this app has left the stream.
    let needs_new_version = |(index, stored): (usize, &StoredOffset)| {
        let former = tenure.journaling.entry(index);
        former.map_or(unknown_owners == UnknownOwners::Fence, |entry| entry.unconfirmed_database().is_some())
            || stored.topic_id != *tenure.partitions[index].partition.topic_id
    };
    let renewed: Vec<_> = stored.iter().enumerate().map(needs_new_version).collect();
    if renewed.contains(&true) {
        claim_all(tenure, sink, |index| renewed[index].then(|| &stored[index]))?;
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

/// Where `overwritten` gives what is stored for a partition's index, the group's offset and a new version replace that.
fn claim_all<'s>(
    tenure: &mut Tenure<'_>,
    sink: &SinkHandle,
    overwritten: impl Fn(usize) -> Option<&'s StoredOffset>,
) -> Result<Option<Vec<StoredOffset>>, Failure> {
    let claim = |(index, owned): (usize, &PartitionProgress)| {
        let overwrite =
            overwritten(index).map(|stored| OffsetOverwrite { expected: stored.clone(), version: fastrand::i64(1..) });
        Claim { partition: owned.partition.clone(), start: owned.offsets.committed(), overwrite }
    };
    Ok(sink.claim(tenure.partitions.iter().enumerate().map(claim).collect()).wait_in(tenure)??)
}

/// Moves the group to the stored offsets. A former owner that crashed between its two commits has left dead letters in
/// the database only, and those are published on the way.
fn move_group_to(tenure: &mut Tenure<'_>, sink: &SinkHandle, stored: &[StoredOffset]) -> Result<(), Failure> {
    let (mut published, mut has_news) = (Vec::new(), false);
    for (index, StoredOffset { next_offset, dead_letters, .. }) in stored.iter().enumerate() {
        let committed = tenure.partitions[index].offsets.committed();
        let metadata = tenure.partitions.metadata_mut(index);
        let (reset, is_doubtful) = (metadata.reset.take(), std::mem::take(&mut metadata.is_doubtful));
        has_news |= reset.is_some() || is_doubtful || committed != *next_offset;
        if !dead_letters.is_empty() {
            let partition = tenure.partitions[index].partition.clone();
            published.push(Span { partition, from: committed, to: *next_offset });
        }
        // Those before the group's offset were published in the transaction that moved it.
        let unpublished: Vec<_> =
            dead_letters.iter().filter(|letter| (committed..*next_offset).contains(&letter.origin.offset)).collect();
        let partition = &tenure.partitions[index].partition;
        if let Some(StoredLetter { origin, .. }) = unpublished.first().filter(|_| is_doubtful) {
            let group = &partition.group;
            return Err(Failure::Stop(format!(
                "Kafka has forgotten the offsets of the group {group}, and the app did not stop cleanly. So it cannot \
                 tell whether the rejected record {origin} is a dead letter yet. Run `leat offsets reset {group} \
                 --to-current` to make it one, and discard any letter that `leat dlq list {group}` then shows twice"
            )));
        }
        for mut letter in with_records(&tenure.worker.cluster, partition, unpublished, reset)? {
            let passage = find_reason(tenure, &mut letter)?;
            tenure.partitions.seek(index, letter.origin.offset + 1);
            tenure.partitions.mark_done(index, letter.origin.offset)?;
            tenure.write_dead_letter(index, &letter, &DeadLetterKind::Record, &passage)?;
            // If Kafka refuses one of them, the search for it needs smaller transactions here too.
            if tenure.is_transaction_full(0) || tenure.counts.read() >= tenure.retry.bisection.limit() {
                tenure.commit()?;
            }
        }
        tenure.partitions.seek(index, *next_offset);
    }
    // A reset must be gone from the offset metadata before any row is written, or the next owner would apply it again.
    if has_news {
        tenure.commit_all()?;
    }
    if published.is_empty() { Ok(()) } else { forget_dead_letters(tenure, sink, published) }
}

/// Fails if the sink was moved from a database that may have records which the group's offset does not cover. It
/// comes before the claim, which would store offsets here and so make this database look like that one.
fn check_former_database(tenure: &mut Tenure<'_>, sink: &SinkHandle, journal: &JournalContents) -> Result<(), Failure> {
    let mut indexes = 0..tenure.partitions.len();
    if !indexes.any(|index| group_offset(tenure, index, sink, journal).unconfirmed_elsewhere().is_some()) {
        return Ok(());
    }
    let partitions = tenure.partitions.iter().map(|owned| owned.partition.clone()).collect();
    for (index, stored) in sink.stored(partitions).wait_in(tenure)??.into_iter().enumerate() {
        let expected = group_offset(tenure, index, sink, journal);
        let Partition { group, topic, number, .. } = expected.partition;
        let Some(former) = expected.unconfirmed_elsewhere().filter(|_| !expected.is_same_database(stored.as_ref()))
        else {
            continue;
        };
        let end = tenure.worker.cluster.list_offsets(topic, &[*number], OffsetSpec::Latest)?[0];
        if Scan::has_records(&tenure.worker.cluster, topic, [(*number, expected.committed..end)])? {
            return Err(Failure::Stop(format!(
                "this app did not stop cleanly while it wrote to {former}, which may have records from offset {} of \
                 {topic}[{number}] on. Start it once more with that database; or, to write them here all the same, run \
                 `leat offsets reset {group} --to-current`",
                expected.committed
            )));
        }
    }
    Ok(())
}

fn group_offset<'a>(
    tenure: &'a Tenure<'_>,
    index: usize,
    sink: &'a SinkHandle,
    journal: &'a JournalContents,
) -> GroupOffset<'a> {
    let PartitionProgress { partition, offsets, metadata, .. } = &tenure.partitions[index];
    let (committed, progress) = (offsets.committed(), tenure.journaling.entry(index));
    GroupOffset { partition, committed, reset: metadata.reset, progress, journal, database: sink.database() }
}
