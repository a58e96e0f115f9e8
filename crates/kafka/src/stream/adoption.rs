//! The wiring of a stream that ran before it had a journal, as far as its groups' offsets tell it.

use std::collections::{BTreeMap, BTreeSet};

use leat_core::topic;
use leat_topology::StreamApp;

use super::Journal;
use super::wiring::{KnownApp, Origin, Wiring, reached_from};
use crate::failure::Failure;
use crate::group::OffsetMetadata;
use leat_core::app::InputKind;

/// Adds an app for each group that is named after the stream, or is one of `named`.
pub fn adopt(journal: &Journal, named: &BTreeSet<&str>, wiring: &mut Wiring) -> Result<(), Failure> {
    let mut groups = journal.cluster.groups()?;
    groups.retain(|group| topic::stream_of(group) == Some(&journal.stream) || named.contains(&**group));
    if groups.is_empty() {
        return Ok(());
    }
    // Only a client that is soon closed may ask for all of a group's offsets.
    let cluster = journal.cluster.another("")?;
    let mut totals = Totals::new();
    for group in groups {
        let output = cluster.describe(&group)?.map(|_| group.clone());
        let mut place = StreamApp { name: group.clone(), group: group.clone(), output, ..StreamApp::default() };
        for ((topic, _), committed) in cluster.all_offsets(&group)? {
            let list = match OffsetMetadata::of(&committed)? {
                Some(metadata) if metadata.input != topic || metadata.kind == InputKind::Repartition => continue,
                Some(metadata) if !metadata.kind.is_main() => &mut place.others,
                Some(_) => &mut place.inputs,
                // Another program's group belongs to the stream only if it writes a topic of the stream.
                None if place.output.is_none() => continue,
                None => {
                    place.outside = true;
                    &mut place.inputs
                }
            };
            list.extend((!list.contains(&topic)).then(|| topic.clone()));
            *totals.entry((group.clone(), topic)).or_default() += committed.offset;
        }
        wiring.apps.extend((!place.is_source()).then_some(KnownApp { place, origin: Origin::Adopted }));
    }
    forget_overtaken(&mut wiring.apps, &totals);
    for KnownApp { place, .. } in wiring.apps.clone() {
        place.topics_read().for_each(|topic| wiring.reading_mut(&place.group, topic).output = place.output.clone());
    }
    Ok(())
}

/// The sum of a group's offsets in a topic, by group and topic.
pub(super) type Totals = BTreeMap<(String, String), i64>;

/// A group keeps its offsets in a topic that it no longer reads. If it seems to get a topic's records both directly
/// and through another app, then that app was put in or taken out, and whichever has come further is the present reader.
pub(super) fn forget_overtaken(apps: &mut Vec<KnownApp>, totals: &Totals) {
    let total = |app: &StreamApp, topic: &str| totals.get(&(app.group.clone(), topic.to_owned()));
    let mut overtaken = BTreeSet::new();
    for (through, direct) in apps.iter().flat_map(|a| apps.iter().map(move |b| (&a.place, &b.place))) {
        let is_fed = through.output.as_ref().is_some_and(|output| reached_from(apps, output).contains(&*direct.group));
        for topic in through.inputs.iter().filter(|topic| is_fed && through != direct && direct.inputs.contains(topic))
        {
            match total(through, topic).cmp(&total(direct, topic)) {
                std::cmp::Ordering::Greater => overtaken.insert((direct.group.clone(), topic.clone())),
                std::cmp::Ordering::Less => overtaken.insert((through.group.clone(), topic.clone())),
                // Either can go on from there.
                std::cmp::Ordering::Equal => false,
            };
        }
    }
    apps.retain_mut(|KnownApp { place, origin }| {
        place.inputs.retain(|topic| !overtaken.contains(&(place.group.clone(), topic.clone())));
        *origin != Origin::Adopted || !place.is_source()
    });
}
