//! Where each newly owned partition starts, and the checks that nothing would be skipped there.

use std::collections::BTreeMap;

use bytes::Buf;
use leat_core::app::Partition;
use leat_runtime::{Binding, Guarantee};

use super::{Bookmark, Lane, Member, StateMark};
use crate::cluster::{Cluster, Mark, Offsets, Place};
use crate::failure::Failure;
use crate::outsider::Outsider;
use crate::topics::{Input, Topic, Topics};
use crate::writer::Writer;

/// An owner's id comes from its first partition, so that whoever gets that partition next can fence it.
pub fn transactional_id(group: &str, (topic, number): &Place) -> String {
    format!("{group}:{topic}:{number}")
}

/// The caller already holds the transactional id of the first place.
pub fn lanes(
    cluster: &Cluster,
    member: &Member,
    binding: &Binding,
    topics: &Topics,
    places: &[Place],
    address: Option<&str>,
) -> Result<Vec<Lane>, Failure> {
    let (group, is_transactional) = (&binding.group, binding.guarantee == Guarantee::ExactlyOnce);
    for (place, committed) in standing_offsets(cluster, group, topics)? {
        let Some(bookmark) = Bookmark::of(&committed).map_err(Failure::Stop)? else { continue };
        check_identity(group, topics, &bookmark)?;
        // A frozen or dead owner's open transaction would hold up these offsets, and every reader of the output.
        if is_transactional && bookmark.leads && places[1..].contains(&place) {
            let (id, any_topic) = (transactional_id(group, &place), &topics.inputs[0].dead_letters);
            Writer::new(&cluster.connection, Some(id), &[any_topic])?;
        }
    }
    let own = member.stable_offsets(cluster, places)?;
    let is_new = |place: &&Place| binding.inputs.contains(&place.0) && !own.contains_key(place);
    let new: Vec<_> = places.iter().filter(is_new).cloned().collect();
    let inherited = match binding.take_over_from.as_deref().filter(|former| !former.is_empty()) {
        Some(former) if !new.is_empty() => take_over(cluster, former, &new)?,
        _ => BTreeMap::new(),
    };

    let mut lanes = Vec::new();
    for (index, Input { topic: input, side, retries, dead_letters }) in topics.inputs.iter().enumerate() {
        for topic in [input, retries] {
            for place @ (_, number) in places.iter().filter(|(name, _)| **name == *topic.name) {
                // The retry topic has the partitions that the input had at first. Later ones are read in full.
                let is_late =
                    binding.starts_at_latest && side.is_main() && topic == input && *number < retries.partitions;
                let start = match own.get(place).or(inherited.get(place)) {
                    Some(committed) => committed.offset,
                    None => {
                        cluster.locate(&topic.name, &[*number], if is_late { Mark::End } else { Mark::Beginning })?[0]
                    }
                };
                let former = own.get(place).and_then(|committed| Bookmark::of(committed).ok()?);
                let mut bookmark = Bookmark::new(&input.name, &input.id, &dead_letters.name);
                bookmark.side = *side;
                bookmark.state = topics.state.as_ref().map(|state| StateMark {
                    changelog_id: Some(state.changelog.id.to_string()),
                    address: address.map(str::to_owned),
                });
                bookmark.leads = is_transactional && *place == places[0];
                bookmark.reset = former.and_then(|former| former.reset);
                let partition = partition(group, topic, *number);
                lanes.push(Lane { partition, input: index, bookmark, read: start, done: start, committed: start });
            }
        }
    }
    lanes.sort_by(|a, b| (&a.partition.topic, a.partition.number).cmp(&(&b.partition.topic, b.partition.number)));
    Ok(lanes)
}

/// Fails if a lane would start at an offset that its partition does not have.
pub fn check_range(cluster: &Cluster, lanes: &[Lane]) -> Result<(), Failure> {
    for lanes in lanes.chunk_by(|a, b| a.partition.topic == b.partition.topic) {
        let Partition { group, topic, .. } = &lanes[0].partition;
        let numbers: Vec<_> = lanes.iter().map(|lane| lane.partition.number).collect();
        let (firsts, ends) =
            (cluster.locate(topic, &numbers, Mark::Beginning)?, cluster.locate(topic, &numbers, Mark::End)?);
        for (((lane, number), first), end) in lanes.iter().zip(numbers).zip(firsts).zip(ends) {
            let next = lane.read;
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
    Ok(())
}

/// Fails if there is state and no offset, as each record would then be counted again.
fn standing_offsets(cluster: &Cluster, group: &str, topics: &Topics) -> Result<Offsets, Failure> {
    let changelog = topics.state.as_ref().map(|state| &state.changelog);
    // In this order, because another instance that is starting commits its offsets before any state.
    let ends = changelog.map(|topic| cluster.locate(&topic.name, &topic.numbers(), Mark::End)).transpose()?;
    let offsets = cluster.offsets(&topics.read().flat_map(Topic::places).collect::<Vec<_>>())?;
    if offsets.is_empty() && ends.is_some_and(|ends| ends.iter().any(|end| *end > 0)) {
        let own: Vec<_> = changelog.into_iter().chain(topics.repartition()).map(|topic| &*topic.name).collect();
        return Err(Failure::Stop(format!(
            "the group {group} has state and no offsets, which Kafka forgets a week after an app stops. Set them with \
             kafka-consumer-groups.sh, or start afresh by deleting {}",
            own.join(" and ")
        )));
    }
    Ok(offsets)
}

fn partition(group: &str, topic: &Topic, number: i32) -> Partition {
    Partition { group: group.into(), topic: topic.name.clone(), number, topic_id: topic.id.clone() }
}

fn check_identity(group: &str, topics: &Topics, bookmark: &Bookmark) -> Result<(), Failure> {
    let is_remade = |input: &Input| *input.topic.name == bookmark.input && *input.topic.id != bookmark.input_id;
    if !bookmark.input_id.is_empty() && topics.inputs.iter().any(is_remade) {
        return Err(Failure::Stop(format!(
            "the topic {} was deleted and made again, and records that this app had not read may have gone with it. \
             To read the new one, run `leat offsets reset {group} --to-earliest`",
            bookmark.input
        )));
    }
    if let (Some(state), Some(StateMark { changelog_id: Some(id), .. })) = (&topics.state, &bookmark.state)
        && *state.changelog.id != **id
    {
        return Err(Failure::Stop(format!(
            "the topic {} was deleted, and the state with it. Run `leat offsets reset {group}` with --to-earliest to \
             work it out again, or with --to-current to go on without it",
            state.changelog.name
        )));
    }
    Ok(())
}

fn take_over(cluster: &Cluster, former: &str, places: &[Place]) -> Result<Offsets, Failure> {
    let consumer = Outsider::of_group(&cluster.connection, former)?;
    let offsets = cluster.stable_offsets(former, &consumer, places).map_err(|failure| match failure {
        Failure::Pause(reason) => Failure::Pause(format!("{reason}; or start afresh with an empty --take-over-from")),
        other => other,
    })?;
    if !offsets.is_empty() {
        let assigned = cluster.assignments(former)?.into_iter().filter_map(|encoded| assigned_topics(&encoded));
        if let Some(topic) = assigned.flatten().find(|topic| offsets.keys().any(|(name, _)| name == topic)) {
            return Err(Failure::Pause(format!(
                "the group {former} is still reading {topic}; stop that app, and this one will go on where it ends"
            )));
        }
        tracing::info!("taking over from the group {former}");
    }
    Ok(offsets)
}

/// Reads the consumer protocol's assignment: a version, then topics, each with its partitions.
fn assigned_topics(mut encoded: &[u8]) -> Option<Vec<String>> {
    encoded.try_get_i16().ok()?;
    let topics = 0..encoded.try_get_i32().ok()?;
    let topic = |_| {
        let length = encoded.try_get_u16().ok()?;
        let name = str::from_utf8(encoded.split_off(..length.into())?).ok()?.to_owned();
        let partitions = encoded.try_get_u32().ok()? as usize;
        encoded.split_off(..partitions * size_of::<i32>()).map(|_| name)
    };
    topics.map(topic).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_assignment_names_its_topics_and_a_cut_one_names_none() {
        let encoded = b"\0\x03\0\0\0\x02\0\x01a\0\0\0\x02\0\0\0\0\0\0\0\x01\0\x02bc\0\0\0\0";
        assert_eq!(assigned_topics(encoded), Some(vec!["a".to_owned(), "bc".to_owned()]));
        assert!((0..encoded.len()).all(|length| assigned_topics(&encoded[..length]).is_none()));
    }
}
