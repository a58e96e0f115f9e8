//! Where each newly owned partition starts, and the checks that nothing would be skipped there.

use leat_core::app::Partition;
use leat_core::topic;
use leat_runtime::{Binding, Guarantee, Stage};

use super::offset_tracker::OffsetTracker;
use super::{OffsetMetadata, OwnedPartitions, PartitionProgress, Reset, StateMetadata};
use crate::client::cluster::{Cluster, OffsetSpec, Offsets, TopicPartition};
use crate::client::member::Member;
use crate::failure::Failure;
use crate::scan::Scan;
use crate::stream::{JournalContents, Start};
use crate::topics::{Input, Topic, Topics};
use leat_core::app::InputKind;

/// Fails if the group's offsets, or what the journal remembers of them, belong to other topics than these.
pub fn check_identities(
    cluster: &Cluster,
    group: &str,
    topics: &Topics,
    journal: &JournalContents,
) -> Result<(), Failure> {
    let partitions: Vec<_> = topics.read().flat_map(Topic::topic_partitions).collect();
    let offsets = cluster.committed_offsets(&partitions)?;
    for key @ (topic, number) in &partitions {
        let committed = offsets.get(key).map(OffsetMetadata::of).transpose()?;
        let remembered = || journal.progress(group, topic, *number).map(|progress| progress.metadata.clone());
        let Some(metadata) = committed.unwrap_or_else(remembered) else { continue };
        // What the group knew of a topic before it left it, and was given it again, no longer counts.
        let since = journal.wiring.reading(group, &metadata.input).map_or(0, |reading| reading.since);
        if journal.progress(group, topic, *number).is_none_or(|progress| progress.epoch >= since) {
            check_identity(group, topics, &metadata)?;
        }
    }
    Ok(())
}

/// Finds where each of the assigned partitions starts. It waits until no open transaction can change their offsets.
///
/// `address` is where this instance answers queries.
pub fn starting_offsets(
    cluster: &Cluster,
    member: &Member,
    (binding, stage): (&Binding, &Stage),
    (topics, journal): (&Topics, &JournalContents),
    assigned: &[TopicPartition],
    address: Option<&str>,
) -> Result<OwnedPartitions, Failure> {
    let (group, is_transactional) = (&binding.group, binding.guarantee == Guarantee::ExactlyOnce);
    let in_kafka = member.stable_offsets(cluster, assigned)?;
    let unchanged = binding.output.as_ref().map(|_| stage.unchanged()).unwrap_or_default();
    let (mut all, mut new) = (Vec::new(), Vec::new());
    for (index, Input { topic: input, kind, retries, dead_letters }) in topics.inputs.iter().enumerate() {
        for topic in [input, retries] {
            for key @ (_, number) in assigned.iter().filter(|(name, _)| **name == *topic.name) {
                let journaled = journal.progress(group, &topic.name, *number);
                let former = match in_kafka.get(key) {
                    Some(committed) => OffsetMetadata::of(committed)?,
                    None => journaled.map(|entry| entry.metadata.clone()),
                };
                let mut metadata =
                    OffsetMetadata::new(&input.name, &input.id, &dead_letters.name).under(&binding.prefix);
                metadata.kind = *kind;
                metadata.source_of = binding.output.clone().filter(|_| binding.has_position);
                metadata.overwrites = stage.overwrites(binding, &input.name);
                metadata.unchanged = unchanged.clone();
                (metadata.has_envelope, metadata.routes) = (stage.has_envelope(), binding.routes);
                metadata.writes_replies = binding.is_sink && binding.output.is_some();
                metadata.has_functions = binding.is_sink && stage.has_steps();
                metadata.stream =
                    binding.stream().filter(|it| *it != topic::stream_of(group).unwrap_or(group)).map(Into::into);
                metadata.state = topics.state.as_ref().map(|state| StateMetadata {
                    changelog_id: Some(state.changelog.id.to_string()),
                    address: address.map(str::to_owned),
                    accumulates: binding.accumulates,
                    sets_keys: stage.sets_keys(),
                    ..former.as_ref().and_then(|former| former.state.clone()).unwrap_or_default()
                });
                metadata.names_transactional_id = is_transactional && *key == assigned[0];
                metadata.is_doubtful = former.as_ref().is_some_and(|former| former.is_doubtful);
                metadata.reset = former.and_then(|former| former.reset);
                let committed = in_kafka.get(key).map(|committed| committed.offset);
                let start = match Start::of(journal, group, (&topic.name, *number), &topic.id, committed) {
                    // A table is part of the state, which a handover does not carry over.
                    Start::Inherited(_) if *kind == InputKind::Table => committed.or(journaled.map(|it| it.offset)),
                    Start::Inherited(offset) => {
                        metadata.reset = Some(Reset::Current);
                        Some(offset)
                    }
                    Start::Doubtful(offset) => {
                        let stores_offsets = journaled.is_some_and(|entry| entry.sink.is_some());
                        if is_transactional && !stores_offsets {
                            check_nothing_follows(cluster, group, key, offset)?;
                        }
                        metadata.is_doubtful = stores_offsets;
                        Some(offset)
                    }
                    start => start.offset(),
                };
                new.extend(start.is_none().then_some(all.len()));
                let (partition, offsets) = (partition(group, topic, *number), OffsetTracker::at(start.unwrap_or(0)));
                let passed_over = committed.or(journaled.map(|entry| entry.offset)).unwrap_or(0)..offsets.committed();
                all.push(PartitionProgress { partition, input: index, metadata, offsets, passed_over });
            }
        }
    }
    start_new_partitions(cluster, binding, (topics, journal), &mut all, &new)?;
    Ok(OwnedPartitions::new(all))
}

/// Sets the offsets of the partitions with the indexes in `new`, of which neither the group nor the journal has any.
fn start_new_partitions(
    cluster: &Cluster,
    binding: &Binding,
    (topics, journal): (&Topics, &JournalContents),
    all: &mut [PartitionProgress],
    new: &[usize],
) -> Result<(), Failure> {
    let key_of = |owned: &PartitionProgress| (owned.partition.topic.to_string(), owned.partition.number);
    let of_inputs: Vec<_> =
        new.iter().map(|&index| key_of(&all[index])).filter(|it| binding.inputs.contains(&it.0)).collect();
    let inherited = match binding.take_over_from.as_deref().filter(|former| !former.is_empty()) {
        Some(former) if !of_inputs.is_empty() => take_over(cluster, former, &of_inputs)?,
        _ => Offsets::new(),
    };
    if new.len() == all.len() && inherited.is_empty() && !binding.has_position {
        check_never_ran(cluster, binding, topics, journal)?;
    }
    for &index in new {
        let key @ (topic, number) = &key_of(&all[index]);
        let Input { topic: input, kind, retries, .. } = &topics.inputs[all[index].input];
        // `--start-offset=latest` must not skip the records of a partition that was added after the app's first start.
        // The retry topic has as many partitions as the input had then, and so tells them apart.
        let starts_at_latest =
            binding.starts_at_latest && kind.is_main() && **topic == *input.name && *number < retries.partitions;
        let spec = if starts_at_latest { OffsetSpec::Latest } else { OffsetSpec::Earliest };
        all[index].offsets = OffsetTracker::at(match inherited.get(key) {
            Some(committed) => committed.offset,
            None => cluster.list_offsets(topic, &[*number], spec)?[0],
        });
        all[index].passed_over = 0..all[index].offsets.committed();
    }
    Ok(())
}

/// Kafka has forgotten the group's offset, and the app may have gone past the one that the journal has. Going on from
/// there is safe only if no record follows it. Otherwise an operator has to choose.
fn check_nothing_follows(
    cluster: &Cluster,
    group: &str,
    (topic, number): &TopicPartition,
    offset: i64,
) -> Result<(), Failure> {
    let end = cluster.list_offsets(topic, &[*number], OffsetSpec::Latest)?[0];
    if Scan::has_records(cluster, topic, [(*number, offset..end)])? {
        return Err(Failure::Stop(format!(
            "Kafka has forgotten the offsets of the group {group}, and the app did not stop cleanly. It had come to \
             offset {offset} of {topic}[{number}], and perhaps further. To go on from there, which repeats what it took \
             in its last 30 s, run `leat offsets reset {group} --to-current`; or choose a place with --to-time"
        )));
    }
    Ok(())
}

/// Fails if the app has left state or output, and neither Kafka nor the journal has an offset of it. Its offsets then
/// expired under a release that kept no journal, and each record would be taken again.
fn check_never_ran(
    cluster: &Cluster,
    binding: &Binding,
    topics: &Topics,
    journal: &JournalContents,
) -> Result<(), Failure> {
    let group = &binding.group;
    let changelog = topics.state.as_ref().map(|state| &state.changelog);
    let own_output =
        topics.targets().find(|topic| *topic.name == **group && binding.take_over_from.as_deref() != Some(""));
    // A group that has had another place in the stream wrote its output from there.
    let is_known = journal.wiring.readings.iter().any(|reading| reading.group == *group && reading.is_closed)
        || journal.progress_of(group).next().is_some();
    let Some(evidence) = changelog.or(own_output).filter(|_| !is_known) else { return Ok(()) };
    // In this order, because another instance that is starting commits its offsets before it writes anything.
    let ends = cluster.list_offsets(&evidence.name, &evidence.numbers(), OffsetSpec::Latest)?;
    let offsets = cluster.committed_offsets(&topics.read().flat_map(Topic::topic_partitions).collect::<Vec<_>>())?;
    if offsets.is_empty() && ends.iter().any(|end| *end > 0) {
        return Err(Failure::Stop(format!(
            "the group {group} has written {} and has no offsets, which Kafka forgets a week after an app stops. Run \
             `leat offsets reset {group}` with --to-time or --to-latest, or with --to-earliest to take all again",
            evidence.name
        )));
    }
    Ok(())
}

/// Fails if a partition would start at an offset that it does not have, where `auto.offset.reset` would skip or repeat
/// records without a word. Returns where each ends.
pub fn check_range(cluster: &Cluster, partitions: &OwnedPartitions) -> Result<Vec<i64>, Failure> {
    let mut all_ends = Vec::new();
    for of_topic in partitions.by_topic() {
        let Partition { group, topic, .. } = &of_topic[0].partition;
        let numbers: Vec<_> = of_topic.iter().map(|owned| owned.partition.number).collect();
        let firsts = cluster.list_offsets(topic, &numbers, OffsetSpec::Earliest)?;
        let ends = cluster.list_offsets(topic, &numbers, OffsetSpec::Latest)?;
        for (((owned, number), first), end) in of_topic.iter().zip(numbers).zip(firsts).zip(ends) {
            all_ends.push(end);
            let next = owned.offsets.read();
            if next < first {
                return Err(Failure::Stop(format!(
                    "offsets {next} to {} of {topic}[{number}] were deleted, most likely by retention, before this app \
                     read them. To accept the loss and go on, run `leat offsets reset {group} --to-current`",
                    first - 1
                )));
            } else if next > end {
                return Err(Failure::Stop(format!(
                    "this app stands at offset {next} of {topic}[{number}], which ends at {end}: the topic has lost \
                     records. Run `leat offsets reset {group}` with --to-time, --to-earliest or --to-latest"
                )));
            }
        }
    }
    Ok(all_ends)
}

fn partition(group: &str, topic: &Topic, number: i32) -> Partition {
    Partition { group: group.into(), topic: topic.name.clone(), number, topic_id: topic.id.clone() }
}

fn check_identity(group: &str, topics: &Topics, metadata: &OffsetMetadata) -> Result<(), Failure> {
    let is_remade = |input: &Input| {
        *input.topic.name == metadata.input && topic::was_made_again(&metadata.input_id, &input.topic.id)
    };
    if topics.inputs.iter().any(is_remade) {
        return Err(Failure::Stop(format!(
            "the topic {} was deleted and made again, and records that this app had not read may have gone with it. \
             To read the new one, run `leat offsets reset {group} --to-earliest`",
            metadata.input
        )));
    }
    if let (Some(state), Some(StateMetadata { changelog_id: Some(id), .. })) = (&topics.state, &metadata.state)
        && topic::was_made_again(id, &state.changelog.id)
    {
        return Err(Failure::Stop(format!(
            "the topic {} was deleted, and the state with it. Run `leat offsets reset {group}` with --to-earliest to \
             work it out again, or with --to-current to go on without it",
            state.changelog.name
        )));
    }
    Ok(())
}

/// The offsets of another group, for `--take-over-from`. It fails while that group still reads, as they would move on.
pub fn take_over(cluster: &Cluster, former: &str, partitions: &[TopicPartition]) -> Result<Offsets, Failure> {
    let offsets = cluster.offsets_of_other(former, partitions).map_err(|failure| match failure {
        Failure::Pause(reason) => Failure::Pause(format!("{reason}; or start afresh with an empty --take-over-from")),
        other => other,
    })?;
    if !offsets.is_empty() {
        if let Some((topic, _)) = offsets.keys().next()
            && cluster.has_reader(former, |read| offsets.keys().any(|(topic, _)| topic == read))?
        {
            return Err(Failure::Pause(format!(
                "the group {former} is still reading {topic}; stop that app, and this one will go on where it ends"
            )));
        }
        tracing::info!("taking over from the group {former}");
    }
    Ok(offsets)
}
