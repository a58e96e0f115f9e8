//! Edits on a model of Kafka, and the journal's records.

use std::collections::BTreeMap;

use leat_core::Record;
use leat_core::app::Destination;
use leat_topology::StreamApp;

use super::adoption::{Totals, forget_overtaken};
use super::by_hand::ByHand;
use super::edit::{Edit, Ends};
use super::wiring::TopicOffsets;
use super::*;
use crate::group::OffsetMetadata;

/// The apps of the stream `s` with these labels, from its source to its sink. In `a+b`, `a` is fused into `b`.
fn apps(labels: &[&str]) -> Vec<StreamApp> {
    let names = |index: usize| labels[index].split('+').map(|label| format!("s.{label}"));
    let name = |index: usize| names(index).next_back().unwrap();
    let app = |index: usize| StreamApp {
        steps: names(index).filter(|step| *step != name(index)).collect(),
        name: name(index),
        group: if index == 0 { String::new() } else { name(index) },
        inputs: index.checked_sub(1).map(name).into_iter().collect(),
        output: (index + 1 < labels.len()).then(|| name(index)),
        ..StreamApp::default()
    };
    (0..labels.len()).map(app).collect()
}

fn any_labels(random: &mut fastrand::Rng) -> Vec<&'static str> {
    let mut labels = vec!["a", "b", "c"];
    if random.bool() {
        random.shuffle(&mut labels);
    }
    labels.retain(|_| random.bool());
    labels.insert(0, "http");
    labels.push(["jdbc", "store"][random.usize(..2)]);
    labels
}

/// A record is its number, and the apps that it has passed.
#[derive(Default)]
struct Model {
    wiring: Wiring,
    topics: BTreeMap<String, Vec<(usize, Vec<String>)>>,
    offsets: BTreeMap<(String, String), usize>,
    taken_by_sinks: Vec<(usize, Vec<String>)>,
    posted: usize,
    ends_at_stop: BTreeMap<String, usize>,
}

impl Model {
    /// The wiring has no source that is started by hand.
    fn post(&mut self) {
        let source = self.wiring.apps.iter().find(|app| app.place.is_source());
        let source = source.map_or("s.http".to_owned(), |app| app.place.name.clone());
        self.topics.entry(source).or_default().push((self.posted, Vec::new()));
        self.posted += 1;
    }

    fn step(&mut self, app: &StreamApp) -> bool {
        let offset = self.offsets.entry((app.group.clone(), app.inputs[0].clone())).or_default();
        let Some((number, mut path)) = self.topics.get(&app.inputs[0]).and_then(|it| it.get(*offset)).cloned() else {
            return false;
        };
        *offset += 1;
        path.extend(app.steps.iter().chain([&app.name]).cloned());
        match &app.output {
            Some(output) => self.topics.entry(output.clone()).or_default().push((number, path)),
            None => self.taken_by_sinks.push((number, path)),
        }
        true
    }

    fn drain(&mut self) {
        for app in self.wiring.clone().readers() {
            while self.step(&app.place) {}
        }
    }

    /// Lets the old apps take only what the edit says that they must.
    fn edit(&mut self, labels: &[&str]) {
        self.apply(&Edit::planned("s", &self.wiring.clone(), &apps(labels)));
    }

    fn apply(&mut self, edit: &Edit<'_>) {
        let mut drained: Vec<_> = edit.all_closing().filter(|(_, topic)| edit.must_drain(topic)).collect();
        drained.extend(edit.stopping().flat_map(|app| edit.mixing(app).map(move |topic| (app, topic))));
        drained = drained.repeat(drained.len());
        for (app, topic) in drained {
            for reader in edit.between(topic).into_iter().chain([app]) {
                while self.step(reader) {}
            }
        }
        let mut ends = Ends::new();
        for (app, topic) in edit.all_closing() {
            let key = (app.group.clone(), topic.to_owned());
            let next = self.offsets.get(&key).map(|&offset| (0, offset as i64)).into_iter().collect();
            ends.insert(key, TopicOffsets { topic_id: "id".into(), next });
        }
        self.wiring = Wiring { epoch: edit.old.epoch + 1, ..edit.apply(&ends, |_, _| false) };
        for reading in self.wiring.readings.iter().filter(|it| it.since == self.wiring.epoch && !it.is_closed) {
            let offset = self.offsets.entry((reading.group.clone(), reading.topic.clone())).or_default();
            *offset = (*offset).max(reading.offsets.next.get(&0).copied().unwrap_or(0) as usize);
        }
    }

    fn rows(&self) -> Vec<usize> {
        let mut rows: Vec<_> = self.taken_by_sinks.iter().map(|(number, _)| *number).collect();
        rows.sort();
        rows
    }

    /// Returns those that could not begin.
    fn start_all_by_hand(&mut self, order: Vec<StreamApp>) -> Vec<(StreamApp, Admission)> {
        let mut waiting: Vec<_> = order.into_iter().map(|app| (app, Admission::Waits)).collect();
        let mut running = Vec::new();
        for _ in 0..4 {
            for (app, _) in std::mem::take(&mut waiting) {
                self.post();
                match self.start_by_hand(&app, &running) {
                    Admission::Begins => running.push(app),
                    admission => waiting.push((app, admission)),
                }
                while running.iter().any(|app| self.step(app)) {}
            }
        }
        waiting
    }

    /// Every sink writes the same table.
    fn start_by_hand(&mut self, place: &StreamApp, running: &[StreamApp]) -> Admission {
        let table = &Destination { database: "d".into(), table: "t".into() };
        let mut journal = JournalContents::default();
        journal.wiring = self.wiring.clone();
        for ((group, topic), &offset) in &self.offsets {
            let is_sink = self.wiring.reading(group, topic).unwrap().output.is_none();
            let sink = is_sink.then(|| SinkProgress::continued(None, table.clone(), 0, 0));
            let progress = ProgressEntry { offset: offset as i64, sink, ..serde_json::from_str(PROGRESS).unwrap() };
            let JournalEntry(key, value) = JournalEntry::progress(group, topic, 0, &progress);
            journal.add(&Record { key: Some(key.into()), value: value.map(Into::into), ..Record::default() }).unwrap();
        }
        let by_hand = ByHand {
            stream: "s",
            journal: &journal,
            place,
            destination: place.output.is_none().then_some(table),
            take_over_from: None,
            has_waited: true,
            is_running: &|app| Ok(running.contains(app)),
        };
        if !self.wiring.has(place) {
            let Ok(new) = by_hand.edit().unwrap() else { return Admission::Waits };
            let edit = Edit { stream: "s", old: &journal.wiring, new, is_afresh: false };
            let has_backlog = |(app, topic): (&StreamApp, &str)| {
                let offset = self.offsets.get(&(app.group.clone(), topic.to_owned())).copied().unwrap_or(0);
                let is_forsaken = edit.next_reader(topic).is_none() && edit.bypass(app, topic).is_none();
                edit.must_drain(topic) && offset < self.topics.get(topic).map_or(0, Vec::len)
                    || is_forsaken && offset < self.ends_at_stop.get(topic).copied().unwrap_or(0)
            };
            if edit.stopping().any(|app| running.contains(app)) {
                return Admission::Waits;
            } else if edit.all_closing().any(has_backlog) {
                return Admission::TellsOfBacklog;
            }
            self.apply(&edit);
        }
        Admission::Begins
    }
}

#[derive(Debug, PartialEq)]
enum Admission {
    Begins,
    Waits,
    TellsOfBacklog,
}

#[test]
fn through_any_edits_by_hand_in_any_order_each_record_comes_to_the_table_once_or_a_backlog_is_told_of() {
    let (mut random, mut checked) = (fastrand::Rng::with_seed(1), 0);
    'stories: for _ in 0..1000 {
        let (mut model, mut story, mut has_backlog) = (Model::default(), Vec::new(), false);
        for _ in 0..6 {
            let labels = any_labels(&mut random);
            let mut order = apps(&labels).split_off(1);
            random.shuffle(&mut order);
            story.push(format!("{labels:?} in the order {:?}", Vec::from_iter(order.iter().map(|app| &app.name))));
            let waiting = model.start_all_by_hand(order);
            if has_backlog && waiting.iter().any(|(_, admission)| *admission == Admission::TellsOfBacklog) {
                continue 'stories;
            }
            assert_eq!(waiting, [], "after {story:#?}");
            assert_eq!(model.rows(), Vec::from_iter(0..model.posted), "after {story:#?}");
            checked += 1;
            has_backlog = random.u8(..4) == 0;
            if has_backlog {
                let passed = random.usize(..labels.len() - 1);
                model.post();
                apps(&labels)[1..=passed].iter().for_each(|app| _ = model.step(app));
                story.push(format!("a record that has passed {passed} apps"));
            }
            model.ends_at_stop = model.topics.iter().map(|(topic, records)| (topic.clone(), records.len())).collect();
        }
    }
    assert!(checked > 1000);
}

#[test]
fn a_definition_takes_over_all_the_apps_of_a_stream_that_was_run_or_edited_by_hand() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let (mut model, [first, by_hand, mut last]) = (Model::default(), [(); 3].map(|()| any_labels(&mut random)));
        let first = random.bool().then_some(first).inspect(|labels| model.edit(labels));
        model.post();
        model.drain();
        last[0] = ["http", "door"][random.usize(..2)];
        let (story, readers) = (format!("{first:?}, {by_hand:?} by hand, {last:?}"), apps(&by_hand).split_off(1));
        assert_eq!(model.start_all_by_hand(readers.clone()), [], "{story}");
        for passed in (0..readers.len()).rev() {
            model.post();
            readers[..passed].iter().for_each(|app| _ = model.step(app));
        }
        model.edit(&last);
        assert_eq!(Vec::from_iter(model.wiring.apps.iter().map(|app| app.place.clone())), apps(&last), "{story}");
        model.drain();
        assert_eq!(model.rows(), Vec::from_iter(0..model.posted), "{story}");
    }
}

#[test]
fn apps_that_were_started_by_hand_beside_a_definition_stay_through_its_edits() {
    let mut model = Model::default();
    model.edit(&["http", "a", "b", "jdbc"]);
    let beside = [&["a", "tap"][..], &["http", "branch", "log"], &["web", "other"]].map(|it| apps(it).split_off(1));
    let beside = beside.concat();
    model.wiring.apps.extend(beside.iter().map(|app| KnownApp { place: app.clone(), origin: Origin::ByHand }));
    model.edit(&["http", "store"]);
    assert!(beside.iter().all(|app| model.wiring.has(app)));
}

#[test]
fn through_any_edits_with_any_backlog_each_record_passes_the_old_apps_or_the_new_once() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let (mut model, mut before) = (Model::default(), Vec::new());
        for _ in 0..8 {
            let mut labels = vec!["a", "b", "c", "d"];
            if random.bool() {
                random.shuffle(&mut labels);
            }
            labels.retain(|_| random.u8(..3) > 0);
            labels.insert(0, ["http", "http", "door"][random.usize(..3)]);
            labels.push(["jdbc", "store"][random.usize(..2)]);
            let (first, path) = (model.taken_by_sinks.len(), labels[1..].iter().map(|it| format!("s.{it}")).collect());
            let joint = |index| if (2..).contains(&index) && random.u8(..3) == 0 { "+" } else { "|" };
            let joints = Vec::from_iter((0..labels.len()).map(joint));
            let definition = String::from_iter(joints.into_iter().zip(labels).flat_map(<[_; 2]>::from));
            model.edit(&Vec::from_iter(definition.split('|').skip(1)));
            model.post();
            model.drain();
            for (number, passed) in &model.taken_by_sinks[first..] {
                assert!([&before, &path].contains(&passed), "{number} passed {passed:?}, from {before:?} to {path:?}");
            }
            let readers: Vec<_> = model.wiring.readers().map(|app| app.place.clone()).collect();
            for _ in 0..10 {
                model.post();
                readers.iter().take(random.usize(..=readers.len())).for_each(|app| _ = model.step(app));
            }
            before = path;
        }
        model.drain();
        assert!(model.taken_by_sinks.iter().map(|(number, _)| *number).eq(0..model.posted));
    }
}

#[test]
fn an_app_that_is_put_in_or_a_sink_that_is_relabelled_need_not_wait_for_a_backlog() {
    let drained = |old: &[&str], new: &[&str]| {
        let mut model = Model::default();
        model.edit(old);
        let edit = Edit::planned("s", &model.wiring, &apps(new));
        edit.all_closing().map(|(_, topic)| topic.to_owned()).filter(|topic| edit.must_drain(topic)).collect::<Vec<_>>()
    };
    assert_eq!(drained(&["http", "jdbc"], &["http", "a", "jdbc"]), [""; 0]);
    assert_eq!(drained(&["http", "a", "jdbc"], &["http", "a", "store"]), [""; 0]);
    assert_eq!(drained(&["http", "a", "jdbc"], &["http", "jdbc"]), ["s.a"]);
}

#[test]
fn of_two_adopted_ways_to_a_sink_the_one_that_has_come_further_is_the_present_one() {
    let present = |through_filter: i64, direct: i64| {
        let mut partitions = apps(&["http", "filter", "jdbc"]).split_off(1);
        partitions[1].inputs.push("s.http".into());
        let mut known = partitions.into_iter().map(|place| KnownApp { place, origin: Origin::Adopted }).collect();
        let total = |group: &str, total| ((group.to_owned(), "s.http".to_owned()), total);
        forget_overtaken(&mut known, &Totals::from([total("s.filter", through_filter), total("s.jdbc", direct)]));
        known.into_iter().filter(|app| app.place.reads("s.http")).map(|app| app.place.group).collect::<Vec<_>>()
    };
    assert_eq!([present(9, 3), present(3, 9)], [["s.filter"], ["s.jdbc"]]);
}

fn read<'a>(records: impl IntoIterator<Item = (&'a str, Option<&'a str>)>) -> Result<JournalContents, String> {
    let mut contents = JournalContents::default();
    for (key, value) in records {
        let (key, value) = (Some(key.to_owned().into()), value.map(|value| value.to_owned().into()));
        contents.add(&Record { key, value, ..Record::default() })?;
    }
    Ok(contents)
}

const WIRING: &str = r#"{"leat":1,"epoch":4,"apps":[{"name":"s.j","app":"jdbc","group":"s.j","inputs":["t"],"origin":"planned"}],"readings":[{"group":"s.j","topic":"t","output":null,"is_closed":false,"heir":null,"is_discarded":false,"since":4,"offsets":{"topic_id":"i","next":{"0":7}}}],"stopping":[]}"#;
const PROGRESS: &str = r#"{"leat":1,"epoch":4,"tenure":9,"topic_id":"i","offset":8,"activity":"drained","bookmark":{"leat":1,"input":"t","input_id":"i","dead_letters":"d"},"sink":{"destination":{"database":"b","table":"t"},"from":7,"former":[{"database":"a","from":0,"to":7,"left_at":1}]}}"#;

#[test]
fn version_1_opens_and_is_written_as_it_is_read() {
    let source = JournalEntry::source("t", "a/b", true);
    let records =
        [("wiring/4/k", Some(WIRING)), ("progress/s.j/t/0", Some(PROGRESS)), (&source.0, source.1.as_deref())];
    let contents = read(records).unwrap();
    let progress = contents.progress("s.j", "t", 0).unwrap();
    assert_eq!((progress.offset, &progress.metadata), (8, &OffsetMetadata::new("t", "i", "d")));
    assert_eq!(JournalEntry::progress("s.j", "t", 0, progress).1.as_deref(), Some(PROGRESS));
    assert_eq!(JournalEntry::wiring(&contents.wiring).1.as_deref(), Some(WIRING));
    assert!(contents.sources_of("t").eq(["a/b"]));
    assert_eq!(read(records.into_iter().chain([(&*source.0, None)])).unwrap().sources_of("t").count(), 0);
}

#[test]
fn a_record_that_is_cut_or_of_a_later_version_is_an_error() {
    for (key, value) in [("wiring/4/k", WIRING), ("progress/s.j/t/0", PROGRESS)] {
        assert!((0..value.len()).all(|end| read([(key, Some(&value[..end]))]).is_err()));
        assert!(read([(key, Some(&*value.replacen('1', "2", 1)))]).err().unwrap().contains("newer"));
    }
}

#[test]
fn the_first_wiring_of_an_epoch_counts_and_the_progress_of_the_latest_tenure() {
    let (competing, zombie) = (WIRING.replace("s.j", "s.x"), PROGRESS.replace(r#""tenure":9"#, r#""tenure":2"#));
    let zombie = zombie.replace(r#""offset":8"#, r#""offset":3"#);
    let records = [
        ("wiring/4/a", WIRING),
        ("wiring/4/b", &competing),
        ("progress/s.j/t/0", PROGRESS),
        ("progress/s.j/t/0", &zombie),
    ];
    let contents = read(records.map(|(key, value)| (key, Some(value)))).unwrap();
    assert!(contents.wiring.reader("s.j").is_some());
    assert_eq!(Start::of(&contents, "s.j", ("t", 0), "i", None), Start::Known(8));
}

#[test]
fn compaction_keeps_the_latest_tenures_progress_even_if_a_zombie_has_written_last() {
    let entry = |tenure, offset| {
        let stored = read([("progress/s.j/t/0", Some(PROGRESS))]).unwrap().progress("s.j", "t", 0).cloned().unwrap();
        JournalEntry::progress("s.j", "t", 0, &ProgressEntry { tenure, offset, ..stored })
    };
    let compacted = |log: &[JournalEntry]| {
        let latest: std::collections::BTreeMap<_, _> = log.iter().map(|it| (&*it.0, it.1.as_deref())).collect();
        read(latest.into_iter().filter(|(_, value)| value.is_some())).unwrap()
    };
    let mut log = vec![entry(2, 3)];
    let tombstones = compacted(&log).outdated_progress("s.j", "t", 0, 9);
    log.extend([entry(9, 8)].into_iter().chain(tombstones));
    assert_eq!(compacted(&log).outdated_progress("s.j", "t", 0, 20).len(), 1);
    log.push(entry(2, 3));
    assert_eq!(Start::of(&compacted(&log), "s.j", ("t", 0), "i", None), Start::Known(8));
    assert_eq!(compacted(&log).outdated_progress("s.j", "t", 0, 20).len(), 2);
}

#[test]
fn a_handover_sets_the_start_only_until_the_group_has_read_or_been_reset() {
    let start = |progress: Option<&str>, id, committed| {
        let records =
            [("wiring/4/k", Some(WIRING))].into_iter().chain(progress.map(|it| ("progress/s.j/t/0", Some(it))));
        Start::of(&read(records).unwrap(), "s.j", ("t", 0), id, committed)
    };
    let (earlier, killed) = (PROGRESS.replace(r#""epoch":4"#, r#""epoch":2"#), PROGRESS.replace("drained", "moving"));
    assert_eq!(start(None, "i", None), Start::Inherited(7));
    assert_eq!(start(Some(&earlier), "i", Some(3)), Start::Inherited(7));
    assert_eq!(start(Some(PROGRESS), "i", Some(3)), Start::Known(3));
    assert_eq!(start(Some(&killed), "i", None), Start::Doubtful(8));
    assert_eq!(start(Some(PROGRESS), "made again", None), Start::New);
}
