//! Makes dead letters of what a sink has stored of them.

use std::collections::BTreeMap;

use leat_core::app::{Partition, StoredLetter};
use leat_core::{DeadLetter, Message, RecordError, now_ms};
use leat_runtime::fused::Passage;

use crate::client::cluster::Cluster;
use crate::failure::Failure;
use crate::group::Reset;
use crate::runner::tenure::{Tenure, task_for};
use crate::scan::Scan;

/// Gives each letter its record, from the partition where the sink has stored none. They must be in offset order.
pub fn with_records(
    cluster: &Cluster,
    Partition { group, topic, number, topic_id }: &Partition,
    stored: Vec<&StoredLetter>,
    reset: Option<Reset>,
) -> Result<Vec<DeadLetter>, Failure> {
    let mut records: BTreeMap<_, _> = stored.iter().map(|it| (it.origin.offset, it.record.clone())).collect();
    let mut to_read = stored.iter().filter(|letter| letter.record.is_none()).map(|letter| letter.origin.offset);
    if let Some(first) = to_read.next() {
        let range = first..to_read.next_back().unwrap_or(first) + 1;
        let mut scan = Scan::to_ends(cluster)?;
        scan.give_ids(topic_id);
        scan.what_is_kept(cluster, topic, vec![(*number, range)], |position, record| {
            records.entry(position.offset).and_modify(|slot| *slot = Some(record));
            Ok::<_, Failure>(true)
        })?;
    }
    let mut letters = Vec::new();
    for (StoredLetter { origin, reason, .. }, record) in stored.into_iter().zip(records.into_values()) {
        match record {
            Some(record) => letters.push(DeadLetter { origin: origin.clone(), record, reason: reason.clone() }),
            // Only an operator asks for this kind of reset. `Reset::Current` also comes of an edit.
            None if reset == Some(Reset::Stored) => tracing::warn!("the rejected record {origin} is given up"),
            None => {
                return Err(Failure::Stop(format!(
                    "the rejected record {origin} was deleted, by retention or compaction, before this app made it a \
                     dead letter. To accept the loss and go on, run `leat offsets reset {group} --to-stored`"
                )));
            }
        }
    }
    Ok(letters)
}

/// Gives a letter its reason if that was a step's, by having the steps judge the record again. Returns how it has passed
/// them. After an edit they may accept it, or another step may reject it, and then the reason stays lost.
pub fn find_reason(tenure: &mut Tenure<'_>, letter: &mut DeadLetter) -> Result<Passage, Failure> {
    let Some(start) = StoredLetter::start_of_lost(&letter.reason) else { return Ok(Passage::default()) };
    let message = Message { origin: Some(letter.origin.clone()), ..letter.record.clone().into() };
    let (_, task) = task_for(&mut tenure.tasks, &message)?;
    match (task.prepare_for_sink(message, now_ms()), task.take_passage()) {
        (Err(RecordError::Rejected(rejection)), passage) if rejection.reason.starts_with(start) => {
            letter.reason = rejection.reason;
            Ok(passage)
        }
        _ => Ok(Passage::default()),
    }
}
