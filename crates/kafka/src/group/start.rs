//! Where each newly owned partition starts, and the checks that nothing would be skipped there.

use leat_core::app::Partition;
use leat_core::topic;
use leat_runtime::{Binding, Guarantee, Stage};

use super::{Bookmark, Lane, Member, Reset, StateMark};
use crate::cluster::{Cluster, Mark, Offsets, Place};
use crate::failure::Failure;
use crate::outsider::Outsider;
use crate::scan::Scan;
use crate::stream::{Contents, Start};
use crate::topics::{Input, Side, Topic, Topics};
use crate::writer::Writer;

/// An owner's id comes from its first partition, so that whoever gets that partition next can fence it.
pub fn transactional_id(group: &str, (topic, number): &Place) -> String {
    format!("{group}:{topic}:{number}")
}

/// Makes sure that no former owner of these partitions has a transaction open, which would hold up their offsets and
/// every reader of the output. The caller already holds the transactional id of the first place.
pub fn fence_former_owners(cluster: &Cluster, group: &str, topics: &Topics, places: &[Place]) -> Result<(), Failure> {
    for (place, committed) in cluster.offsets(&places[1..])? {
        if Bookmark::of(&committed).map_err(Failure::Stop)?.is_some_and(|bookmark| bookmark.leads) {
            let (id, any_topic) = (transactional_id(group, &place), &topics.inputs[0].dead_letters);
            Writer::new(&cluster.connection, Some(id), &[any_topic])?;
        }
    }
    Ok(())
}

/// Fails if the group's offsets, or what the journal remembers of them, belong to other topics than these.
pub fn check_identities(cluster: &Cluster, group: &str, topics: &Topics, journal: &Contents) -> Result<(), Failure> {
    let places: Vec<_> = topics.read().flat_map(Topic::places).collect();
    let offsets = cluster.offsets(&places)?;
    for place @ (topic, number) in &places {
        let committed = offsets.get(place).map(Bookmark::of).transpose().map_err(Failure::Stop)?;
        let remembered = || journal.progress(group, topic, *number).map(|progress| progress.bookmark.clone());
        let Some(bookmark) = committed.unwrap_or_else(remembered) else { continue };
        // What the group knew of a topic before it left it, and was given it again, no longer counts.
        let since = journal.wiring.reading(group, &bookmark.input).map_or(0, |reading| reading.since);
        if journal.progress(group, topic, *number).is_none_or(|progress| progress.epoch >= since) {
            check_identity(group, topics, &bookmark)?;
        }
    }
    Ok(())
}

pub fn lanes(
    cluster: &Cluster,
    member: &Member,
    (binding, stage): (&Binding, &Stage),
    (topics, journal): (&Topics, &Contents),
    places: &[Place],
    address: Option<&str>,
) -> Result<Vec<Lane>, Failure> {
    let (group, is_transactional) = (&binding.group, binding.guarantee == Guarantee::ExactlyOnce);
    let own = member.stable_offsets(cluster, places)?;
    let unchanged = binding.output.as_ref().map(|_| stage.unchanged(binding)).unwrap_or_default();
    let (mut lanes, mut new) = (Vec::new(), Vec::new());
    for (index, Input { topic: input, side, retries, dead_letters }) in topics.inputs.iter().enumerate() {
        for topic in [input, retries] {
            for place @ (_, number) in places.iter().filter(|(name, _)| **name == *topic.name) {
                let progress = journal.progress(group, &topic.name, *number).cloned();
                let former = match own.get(place) {
                    Some(committed) => Bookmark::of(committed).map_err(Failure::Stop)?,
                    None => progress.as_ref().map(|progress| progress.bookmark.clone()),
                };
                let mut bookmark = Bookmark::new(&input.name, &input.id, &dead_letters.name);
                bookmark.side = *side;
                bookmark.overwrites = stage.overwrites(binding, &input.name);
                bookmark.unchanged = unchanged.clone();
                bookmark.stream =
                    binding.stream().filter(|it| *it != topic::stream_of(group).unwrap_or(group)).map(Into::into);
                bookmark.state = topics.state.as_ref().map(|state| StateMark {
                    changelog_id: Some(state.changelog.id.to_string()),
                    address: address.map(str::to_owned),
                    accumulates: binding.accumulates,
                    sets_keys: stage.sets_keys(),
                    ..former.as_ref().and_then(|former| former.state.clone()).unwrap_or_default()
                });
                bookmark.leads = is_transactional && *place == places[0];
                bookmark.reset = former.and_then(|former| former.reset);
                let committed = own.get(place).map(|committed| committed.offset);
                let start = match Start::of(journal, group, (&topic.name, *number), &topic.id, committed) {
                    // A table is part of the state, which a handover does not carry over.
                    Start::Inherited(_) if *side == Side::Table => committed.or(progress.as_ref().map(|it| it.offset)),
                    Start::Inherited(offset) => {
                        bookmark.reset = Some(Reset::Current);
                        Some(offset)
                    }
                    Start::Doubtful(offset) => {
                        let stores_offsets = progress.as_ref().is_some_and(|progress| progress.sink.is_some());
                        if is_transactional && !stores_offsets {
                            check_nothing_follows(cluster, group, place, offset)?;
                        }
                        Some(offset)
                    }
                    start => start.offset(),
                };
                new.extend(start.is_none().then_some(lanes.len()));
                let (partition, at) = (partition(group, topic, *number), start.unwrap_or(0));
                lanes.push(Lane {
                    partition,
                    input: index,
                    bookmark,
                    progress,
                    read: at,
                    done: at,
                    committed: at,
                    end_at_start: 0,
                    is_paused: false,
                });
            }
        }
    }
    start_anew(cluster, binding, (topics, journal), &mut lanes, &new)?;
    lanes.sort_by(|a, b| (&a.partition.topic, a.partition.number).cmp(&(&b.partition.topic, b.partition.number)));
    Ok(lanes)
}

/// Sets the lanes with these indexes, of which neither the group nor the journal has an offset.
fn start_anew(
    cluster: &Cluster,
    binding: &Binding,
    (topics, journal): (&Topics, &Contents),
    lanes: &mut [Lane],
    new: &[usize],
) -> Result<(), Failure> {
    let place = |lane: &Lane| (lane.partition.topic.to_string(), lane.partition.number);
    let of_inputs: Vec<_> =
        new.iter().map(|&index| place(&lanes[index])).filter(|it| binding.inputs.contains(&it.0)).collect();
    let inherited = match binding.take_over_from.as_deref().filter(|former| !former.is_empty()) {
        Some(former) if !of_inputs.is_empty() => take_over(cluster, former, &of_inputs)?,
        _ => Offsets::new(),
    };
    if new.len() == lanes.len() && inherited.is_empty() {
        check_never_ran(cluster, binding, topics, journal)?;
    }
    for &index in new {
        let (lane, place @ (topic, number)) = (&lanes[index], &place(&lanes[index]));
        let Input { topic: input, side, retries, .. } = &topics.inputs[lane.input];
        // The retry topic has the partitions that the input had at first. Later ones are read in full.
        let is_late =
            binding.starts_at_latest && side.is_main() && **topic == *input.name && *number < retries.partitions;
        let start = match inherited.get(place) {
            Some(committed) => committed.offset,
            None => cluster.locate(topic, &[*number], if is_late { Mark::End } else { Mark::Beginning })?[0],
        };
        lanes[index].jump_to(start);
        lanes[index].committed = start;
    }
    Ok(())
}

/// Kafka has forgotten the group's offset, and the app may have gone past the one that the journal has.
fn check_nothing_follows(cluster: &Cluster, group: &str, (topic, number): &Place, offset: i64) -> Result<(), Failure> {
    let end = cluster.locate(topic, &[*number], Mark::End)?[0];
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
fn check_never_ran(cluster: &Cluster, binding: &Binding, topics: &Topics, journal: &Contents) -> Result<(), Failure> {
    let group = &binding.group;
    let changelog = topics.state.as_ref().map(|state| &state.changelog);
    let own_output =
        topics.targets().find(|topic| *topic.name == **group && binding.take_over_from.as_deref() != Some(""));
    // A group that has had another place in the stream wrote its output from there.
    let is_known = journal.wiring.readings.iter().any(|reading| reading.group == *group && reading.is_closed)
        || journal.progress_of(group).next().is_some();
    let Some(evidence) = changelog.or(own_output).filter(|_| !is_known) else { return Ok(()) };
    // In this order, because another instance that is starting commits its offsets before it writes anything.
    let ends = cluster.locate(&evidence.name, &evidence.numbers(), Mark::End)?;
    let offsets = cluster.offsets(&topics.read().flat_map(Topic::places).collect::<Vec<_>>())?;
    if offsets.is_empty() && ends.iter().any(|end| *end > 0) {
        return Err(Failure::Stop(format!(
            "the group {group} has written {} and has no offsets, which Kafka forgets a week after an app stops. Run \
             `leat offsets reset {group}` with --to-time or --to-latest, or with --to-earliest to take all again",
            evidence.name
        )));
    }
    Ok(())
}

/// Fails if a lane would start at an offset that its partition does not have. Notes where each ends.
pub fn check_range(cluster: &Cluster, lanes: &mut [Lane]) -> Result<(), Failure> {
    for lanes in lanes.chunk_by_mut(|a, b| a.partition.topic == b.partition.topic) {
        let Partition { group, topic, .. } = &lanes[0].partition.clone();
        let numbers: Vec<_> = lanes.iter().map(|lane| lane.partition.number).collect();
        let (firsts, ends) =
            (cluster.locate(topic, &numbers, Mark::Beginning)?, cluster.locate(topic, &numbers, Mark::End)?);
        for (((lane, number), first), end) in lanes.iter_mut().zip(numbers).zip(firsts).zip(ends) {
            lane.end_at_start = end;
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

fn partition(group: &str, topic: &Topic, number: i32) -> Partition {
    Partition { group: group.into(), topic: topic.name.clone(), number, topic_id: topic.id.clone() }
}

fn check_identity(group: &str, topics: &Topics, bookmark: &Bookmark) -> Result<(), Failure> {
    let is_remade = |input: &Input| {
        *input.topic.name == bookmark.input && topic::was_made_again(&bookmark.input_id, &input.topic.id)
    };
    if topics.inputs.iter().any(is_remade) {
        return Err(Failure::Stop(format!(
            "the topic {} was deleted and made again, and records that this app had not read may have gone with it. \
             To read the new one, run `leat offsets reset {group} --to-earliest`",
            bookmark.input
        )));
    }
    if let (Some(state), Some(StateMark { changelog_id: Some(id), .. })) = (&topics.state, &bookmark.state)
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

/// Where a group that has stopped would go on.
pub fn take_over(cluster: &Cluster, former: &str, places: &[Place]) -> Result<Offsets, Failure> {
    let consumer = Outsider::of_group(&cluster.connection, former)?;
    let offsets = cluster.stable_offsets(former, &consumer, places).map_err(|failure| match failure {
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
