//! Brings the group into step with the offsets that a sink has stored.

use leat_core::app::{Claim, Partition, SinkError, Span, Standing};

use super::call::SinkHandle;
use crate::failure::Failure;
use crate::group::{Lane, Reset};
use crate::runner::tenure::Tenure;

/// Returns whether the sink stores offsets.
pub fn claim(tenure: &mut Tenure<'_>, sink: &SinkHandle) -> Result<bool, Failure> {
    let ask = |tenure: &mut Tenure<'_>, resets: &[bool]| {
        let claims = tenure.lanes.iter().zip(resets);
        let claims =
            claims.map(|(lane, &is_reset)| Claim { partition: lane.partition.clone(), start: lane.read, is_reset });
        Ok::<_, Failure>(sink.claim(claims.collect()).wait_in(tenure)??)
    };
    let moved: Vec<_> = tenure.lanes.iter().map(|lane| lane.bookmark.reset == Some(Reset::Moved)).collect();
    let Some(mut standings) = ask(tenure, &moved)? else { return Ok(false) };
    let catches_up =
        |(lane, stored): (&Lane, &Standing)| lane.bookmark.reset == Some(Reset::Current) && is_behind(stored, lane);
    let behind: Vec<_> = tenure.lanes.iter().zip(&standings).map(catches_up).collect();
    if behind.contains(&true) {
        standings = ask(tenure, &behind)?.unwrap_or_default();
    }

    let (mut published, mut has_news) = (Vec::new(), false);
    for (index, stored) in standings.iter().enumerate() {
        let lane = &mut tenure.lanes[index];
        check(stored, lane)?;
        has_news |= lane.bookmark.reset.take().is_some() || lane.committed != stored.next_offset;
        // Those before the group's offset were published in the transaction that moved it.
        let unpublished = lane.committed..stored.next_offset;
        if !stored.dead_letters.is_empty() {
            published.push(Span { partition: lane.partition.clone(), from: lane.committed, to: stored.next_offset });
        }
        lane.jump_to(stored.next_offset);
        for letter in stored.dead_letters.iter().filter(|letter| unpublished.contains(&letter.origin.offset)) {
            tenure.write_dead_letter(index, letter)?;
        }
    }
    // A reset must be gone from the bookmarks before any row is written, or the next owner would apply it again.
    if has_news {
        tenure.commit_all()?;
    }
    if !published.is_empty() {
        forget_dead_letters(tenure, sink, published)?;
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

fn is_behind(stored: &Standing, lane: &Lane) -> bool {
    stored.topic_id != *lane.partition.topic_id || stored.next_offset < lane.committed
}

fn check(stored: &Standing, lane: &Lane) -> Result<(), Failure> {
    let Partition { group, topic, number, topic_id } = &lane.partition;
    if stored.topic_id != **topic_id {
        Err(Failure::Stop(format!(
            "the database has offsets for an earlier topic called {topic}, which was deleted and made again. \
             To read the new one, run `leat offsets reset {group} --to-earliest`"
        )))
    } else if is_behind(stored, lane) && lane.bookmark.reset != Some(Reset::Stored) {
        Err(Failure::Stop(format!(
            "the group stands at offset {} of {topic}[{number}], but the database has its records only up to {}: \
             it was restored, or another consumer has moved the group. To write what is missing, run \
             `leat offsets reset {group} --to-stored`; to skip it, `leat offsets reset {group} --to-current`",
            lane.committed, stored.next_offset
        )))
    } else {
        Ok(())
    }
}
