//! The same seeded records, fed to every kind of window and join in five ways, must give the results of a plain
//! computation over all of them, and no dead letter.

mod batch;

use std::collections::BTreeMap;
use std::process::Command;

use fastrand::Rng;
use leat_harness::{Kafka, Process, Seen, Signal, Transactions, unique, until};
use tempfile::TempDir;

use self::batch::{Event, Events, KINDS, Kind};
use crate::support::sorted;

const STEPS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Live,
    /// And then once more, after `leat offsets reset`.
    Backlog,
    Stops,
    OneOfTwoStalled,
}

/// One test, so that its many processes do not starve those of other tests. Tests start in the order of their names, and
/// this is the longest, so its module has one that comes early.
#[test]
fn every_window_and_join_gives_the_batch_result_however_its_records_are_fed() {
    for (partitions, repartitions) in [1, 2, 6].into_iter().flat_map(|count| [(count, false), (count, true)]) {
        let mut random = Rng::with_seed(2 * partitions as u64 + u64::from(repartitions));
        let events = Events::generate(&mut random);
        for way in [Way::Live, Way::Backlog, Way::Stops, Way::OneOfTwoStalled] {
            println!("{partitions} partitions, repartitioned: {repartitions}, {way:?}");
            Run::new(partitions, repartitions, &events).feed(way, &mut random);
        }
    }
}

struct Run<'a> {
    kafka: Kafka,
    name: String,
    repartitions: bool,
    events: &'a Events,
    kinds: Vec<Kind>,
    writer: Transactions,
    folder: TempDir,
}

impl<'a> Run<'a> {
    fn new(partitions: i32, repartitions: bool, events: &'a Events) -> Self {
        let (kafka, name) = (Kafka::shared(), unique("timing"));
        ["main", "table", "stream"].iter().for_each(|topic| kafka.create(&format!("{name}-{topic}"), partitions, &[]));
        let kinds = KINDS.into_iter().filter(|kind| !repartitions || *kind != Kind::TwoTables).collect();
        Self { writer: kafka.transactions(), kafka, name, repartitions, events, kinds, folder: TempDir::new().unwrap() }
    }

    fn feed(&self, way: Way, random: &mut Rng) {
        let steps: Vec<_> = self.events.all.chunks(self.events.all.len().div_ceil(STEPS)).collect();
        let (first, rest) = steps.split_first().unwrap();
        match way {
            Way::Live => {
                let apps = self.start_all("a");
                for step in steps {
                    self.write(step);
                    self.kinds.iter().for_each(|kind| self.until_read(*kind, "main"));
                }
                self.check(apps);
            }
            Way::Backlog => {
                self.write(&self.events.all);
                self.check(self.start_all("a"));
                for &kind in &self.kinds {
                    self.kafka.delete_before(&self.group(kind), self.kafka.size(&self.group(kind)) as i64);
                    Process::finish(&mut self.kafka.leat(&["offsets", "reset", &self.group(kind), "--to-earliest"]), 0);
                }
                self.check(self.start_all("a"));
            }
            Way::Stops => {
                let mut apps: Vec<_> = self.start_all("a").into_iter().map(Some).collect();
                for step in steps {
                    self.write(step);
                    for (app, &kind) in apps.iter_mut().zip(&self.kinds) {
                        match (app.as_mut(), random.u8(..4)) {
                            (Some(process), 0) => process.stop(),
                            (Some(_), 1) => {}
                            (None, 0) => {
                                *app = Some(Process::ready(&mut self.command(kind, "a")));
                                continue;
                            }
                            _ => continue,
                        }
                        // Dropping one that still runs kills it.
                        *app = None;
                    }
                }
                let start = |kind| Process::ready(&mut self.command(kind, "a"));
                self.check(
                    apps.into_iter().zip(&self.kinds).map(|(app, kind)| app.unwrap_or_else(|| start(*kind))).collect(),
                );
            }
            Way::OneOfTwoStalled => {
                let (stalled, working) = (self.start_all("a"), self.start_all("b"));
                self.write(first);
                self.kinds.iter().for_each(|kind| self.until_read(*kind, "main"));
                stalled.iter().for_each(|process| process.signal(Signal::STOP));
                rest.iter().for_each(|step| self.write(step));
                // The other reads its own share at once, and the rest when the group has given up on the stalled one.
                self.kinds.iter().for_each(|kind| self.until_read(*kind, "main"));
                stalled.iter().for_each(|process| process.signal(Signal::CONT));
                self.check(stalled.into_iter().chain(working).collect());
            }
        }
        self.kafka.delete_all(&self.own_topics());
    }

    /// In one transaction, so that no app sees a part of it as all that there is.
    fn write(&self, events: &[Event]) {
        let record = |event: &Event| (self.topic(event.topic), event.key.clone(), event.time, event.json());
        self.writer.write(events.iter().map(record));
    }

    fn start_all(&self, instance: &str) -> Vec<Process> {
        let mut apps: Vec<_> =
            self.kinds.iter().map(|kind| Process::start(&mut self.command(*kind, instance))).collect();
        apps.iter_mut().for_each(Process::until_ready);
        apps
    }

    fn command(&self, kind: Kind, instance: &str) -> Command {
        let (group, (app, options)) = (self.group(kind), kind.definition(self.repartitions, |topic| self.topic(topic)));
        let mut command = self.kafka.app(app, &["--input", &self.topic("main"), "--group", &group, "--output", &group]);
        command.args(options).args(["--partitions=1", "--instance-id", instance]);
        command.arg("--state-dir").arg(self.folder.path().join(instance));
        command
    }

    fn check(&self, mut apps: Vec<Process>) {
        let expected: Vec<_> = self.kinds.iter().map(|kind| self.events.expected(*kind, self.repartitions)).collect();
        for (&kind, expected) in self.kinds.iter().zip(&expected) {
            ["main"].into_iter().chain(kind.other_in_group()).for_each(|topic| self.until_read(kind, topic));
            until(&format!("the results of {kind:?}"), || {
                self.results(kind).len() >= expected.len() || !self.dead_letter_topics().is_empty()
            });
        }
        apps.iter_mut().for_each(Process::until_ready);
        apps.iter().for_each(|app| app.signal(Signal::TERM));
        apps.iter_mut().for_each(|app| assert!(app.exit().success()));
        assert_eq!(self.dead_letter_topics(), [""; 0]);
        for (&kind, expected) in self.kinds.iter().zip(expected) {
            assert!(expected.len() > 5, "{kind:?} shows little");
            assert_eq!(self.results(kind), expected, "{kind:?}");
        }
    }

    fn results(&self, kind: Kind) -> Vec<String> {
        let line = |result: &Seen| {
            let millis = |name| Some(result.header(name)?.parse::<jiff::Timestamp>().unwrap().as_millisecond());
            let window = millis("windowStart").zip(millis("windowEnd")).map(|(start, end)| format!("@{start}-{end}"));
            (result.key_text() + &window.unwrap_or_default(), result.text())
        };
        let mut lines: Vec<_> = self.kafka.read(&self.group(kind)).iter().map(line).collect();
        if kind == Kind::TwoTables {
            lines = BTreeMap::from_iter(lines).into_iter().filter(|(_, value)| value != "null").collect();
        }
        sorted(lines.into_iter().map(|(key, value)| kind.result(&key, &value)))
    }

    fn until_read(&self, kind: Kind, topic: &str) {
        self.kafka.until_caught_up(&self.group(kind), &self.topic(topic));
    }

    /// Those that anything has been written to.
    fn dead_letter_topics(&self) -> Vec<String> {
        self.own_topics()
            .into_iter()
            .filter(|topic| topic.starts_with("error.") && self.kafka.size(topic) > 0)
            .collect()
    }

    fn own_topics(&self) -> Vec<String> {
        self.kafka.topics().into_iter().filter(|topic| topic.contains(&self.name)).collect()
    }

    fn topic(&self, role: &str) -> String {
        format!("{}-{role}", self.name)
    }

    /// Also its output. Each app is a stream of its own.
    fn group(&self, kind: Kind) -> String {
        format!("{}-{kind:?}.app", self.name)
    }
}
