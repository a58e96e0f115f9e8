//! What an operator does to a running stream. A SIGKILL lands in the middle of each.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::time::Instant;

use fastrand::Rng;
use leat_harness::{Process, Signal, until};

use crate::load::Load;
use crate::pipeline::{FUSED, Instance, LABELS, Pipeline};

#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// Puts a `bridge` in somewhere, or takes it out if there is one.
    EditAddOrRemove,
    EditRelabel,
    /// Fuses the filter and the transform into the sink, or takes them out again.
    EditFuse,
    /// Moves the sink to the other database, and then rolls that back or leaves it so.
    MoveDatabase,
    FailUpdate,
    ExpireOffsets,
    ChangeLimits,
    Replay,
    WipeBroker,
}

impl Action {
    /// An app has to be added before it can be removed, so that kind comes twice, and so does fusing.
    pub const ALL: [Self; 11] = [
        Self::EditAddOrRemove,
        Self::EditAddOrRemove,
        Self::EditRelabel,
        Self::EditFuse,
        Self::EditFuse,
        Self::MoveDatabase,
        Self::FailUpdate,
        Self::ExpireOffsets,
        Self::ChangeLimits,
        Self::Replay,
        Self::WipeBroker,
    ];

    /// Says what it did.
    pub fn take(self, pipeline: &mut Pipeline<'_>, load: &Load, random: &mut Rng) -> String {
        until_all_ready(pipeline);
        let mut steps = pipeline.steps.clone();
        match self {
            Self::EditAddOrRemove => {
                match steps.iter().position(|(app, _)| *app == "bridge") {
                    Some(index) => drop(steps.remove(index)),
                    None => steps.insert(random.usize(1..steps.len()), ("bridge", "bridge")),
                }
                edit(pipeline, steps, random)
            }
            Self::EditRelabel => {
                let (app, label) = &mut steps[random.usize(1..pipeline.steps.len())];
                let (_, labels) = LABELS.iter().find(|(known, _)| known == app).unwrap();
                *label = labels[usize::from(*label == labels[0])];
                edit(pipeline, steps, random)
            }
            Self::EditFuse => {
                if pipeline.is_fused() {
                    steps.splice(1..1, FUSED.map(|(app, _)| (app, app)));
                } else {
                    steps.retain(|(app, _)| FUSED.iter().all(|(step, _)| step != app));
                }
                edit(pipeline, steps, random)
            }
            Self::MoveDatabase => {
                let moves = [(); 2].map(|()| move_database(pipeline, load, random));
                let third =
                    random.bool().then(|| format!(", and moved again{}", move_database(pipeline, load, random)));
                format!(
                    "the sink moved to another database{} and back{}{}",
                    moves[0],
                    moves[1],
                    third.unwrap_or_default()
                )
            }
            Self::FailUpdate => fail_update(pipeline, random),
            Self::ExpireOffsets => expire_offsets(pipeline, random),
            Self::ChangeLimits => change_limits(pipeline, load, random),
            Self::Replay => replay(pipeline, random),
            Self::WipeBroker => {
                let (servers, broker) = (pipeline.servers, format!("kafka-{}", random.u8(1..=3)));
                servers.until_whole();
                servers.rig.signal(&broker, "KILL");
                until("the broker to be missed", || !servers.kafka.is_whole());
                servers.rig.wipe(&broker);
                kill_one(pipeline, random);
                servers.rig.start(&broker);
                servers.until_whole();
                format!("{broker} lost its disk")
            }
        }
    }
}

/// As a rolling update does it: the new instances start beside the old ones, which then stop from the source on.
fn edit(pipeline: &mut Pipeline<'_>, steps: Vec<(&'static str, &'static str)>, random: &mut Rng) -> String {
    let places = |pipeline: &Pipeline<'_>| {
        pipeline.steps.iter().map(|&(app, _)| (app, pipeline.name(app), pipeline.input(app))).collect::<Vec<_>>()
    };
    let (old, was_fused) = (places(pipeline), pipeline.is_fused());
    pipeline.steps = steps;
    // Only a plan fuses steps, and so it lists the apps.
    let gets_other_steps = pipeline.is_fused() != was_fused;
    pipeline.lists_apps = random.bool() || gets_other_steps;
    let new = places(pipeline);
    let differs =
        |place: &&(&str, _, _), others: &[_]| !others.contains(*place) || gets_other_steps && place.0 == "jdbc";
    let leaving: Vec<_> =
        old.iter().filter(|place| differs(place, &new)).map(|place| (place, pipeline.take(place.0))).collect();
    for (app, ..) in new.iter().filter(|place| differs(place, &old)) {
        (0..2).for_each(|number| pipeline.add(app, number, None));
    }

    let (kafka, mut killed) = (&pipeline.servers.kafka, Vec::new());
    for (index, ((_, group, input), mut instances)) in leaving.into_iter().enumerate() {
        kill_one(pipeline, random);
        // The one before it has stopped, so its input has an end.
        input.iter().filter(|_| index > 0).for_each(|input| kafka.until_caught_up(group, input));
        kafka.until_caught_up(group, &format!("retry.{}.{group}", input.as_ref().unwrap()));
        if random.bool() {
            instances.iter().for_each(|instance| instance.process.signal(Signal::KILL));
            killed.push(&**group);
        } else {
            instances.iter_mut().for_each(|instance| instance.process.stop());
        }
        instances.iter().for_each(|instance| pipeline.logs += &instance.process.log());
    }

    // Planted records keep failing, so each old app has dead letters. The audit counts the discarded ones too.
    let stream = pipeline.stream.clone();
    let is_handed_over = |pipeline: &Pipeline<'_>| {
        let journal = kafka.read(&format!("{stream}.leat.journal"));
        let wirings = journal.iter().filter(|record| record.key_text().starts_with("wiring/"));
        let wirings = wirings.map(|record| serde_json::from_str::<serde_json::Value>(&record.text()).unwrap());
        let latest = wirings.rev().max_by_key(|wiring| wiring["epoch"].as_u64()).unwrap();
        let readers = latest["apps"].as_array().unwrap().iter().filter(|app| app["inputs"][0].is_string());
        let readers: BTreeSet<_> =
            readers.map(|app| (app["group"].to_string(), app["inputs"][0].to_string())).collect();
        let wanted = places(pipeline)
            .into_iter()
            .filter_map(|(_, group, input)| Some((format!("{group:?}"), format!("{:?}", input?))));
        readers == wanted.collect()
    };
    until("the new apps to take over", || {
        pipeline.assert_all_running();
        for (_, group, _) in old.iter().filter(|place| !new.contains(place)) {
            let asked = format!("`leat dlq discard {group}`");
            let last_line = |instance: &Instance| instance.process.log().lines().last().map(str::to_owned);
            if pipeline.instances.iter().filter_map(last_line).any(|line| line.contains(&asked)) {
                let began = Instant::now();
                let said = Process::finish(&mut pipeline.leat(&["dlq", "discard", group]), 0).log();
                if !said.contains("discarded 0 ") {
                    println!("{:26}{} in {:.1?}", "", said.trim(), began.elapsed());
                }
            }
        }
        is_handed_over(pipeline)
    });
    kill_one(pipeline, random);
    until_all_ready(pipeline);
    let labels: Vec<_> = pipeline.steps.iter().map(|(_, label)| *label).collect();
    let (how, killed) = (if pipeline.lists_apps { "as by Helm" } else { "by hand" }, killed.join(" and "));
    let kills = if killed.is_empty() {
        killed
    } else {
        format!(", with SIGKILL to {}", killed.replace(&format!("{stream}."), ""))
    };
    format!("edited {how} to `{}`{kills}", labels.join(" | "))
}

/// Says so if the sink refused to move before its old database had been asked.
fn move_database(pipeline: &mut Pipeline<'_>, load: &Load, random: &mut Rng) -> &'static str {
    let (mut is_killed, mut note) = (random.bool(), "");
    loop {
        for mut instance in pipeline.take("jdbc") {
            if is_killed {
                instance.process.signal(Signal::KILL)
            } else {
                instance.process.stop()
            }
            pipeline.logs += &instance.process.log();
        }
        pipeline.databases.swap(0, 1);
        pipeline.add("jdbc", 0, None);
        let last = &mut pipeline.instances.last_mut().unwrap().process;
        until("the sink to work or to refuse", || last.is_ready() || last.has_exited().is_some());
        if last.is_ready() {
            break;
        }
        last.until_logged("Start it once more with that database");
        pipeline.remove(pipeline.instances.len() - 1);
        pipeline.databases.swap(0, 1);
        pipeline.add("jdbc", 0, None);
        until_all_ready(pipeline);
        (is_killed, note) = (false, " (after one more start on the old one)");
    }
    pipeline.add("jdbc", 1, None);
    load.until_sent(load.sent() + 200);
    until_all_ready(pipeline);
    note
}

/// Its filter would drop every record, and its sink would write to the other database.
fn fail_update(pipeline: &mut Pipeline<'_>, random: &mut Rng) -> String {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for (port, table) in [(taken.local_addr().unwrap().port(), "events"), (0, "missing")] {
        let definition = format!("http --port={port} | filter --expression=false | jdbc --table-name={table}");
        let mut command = pipeline.leat(&["run", "--name", &pipeline.stream, "--partitions=6", &definition]);
        let mut update = Process::start(command.env("LEAT_URL", &pipeline.databases[1].url));
        kill_one(pipeline, random);
        assert_eq!(update.exit().code(), Some(1));
    }
    "an update failed on a port that is taken, and one on a missing table".to_owned()
}

fn expire_offsets(pipeline: &mut Pipeline<'_>, random: &mut Rng) -> String {
    let app =
        random.choice(Vec::from_iter(pipeline.apps().into_iter().filter(|app| pipeline.input(app).is_some()))).unwrap();
    let (group, input) = (pipeline.name(app), pipeline.input(app).unwrap());
    let (kafka, mut note) = (&pipeline.servers.kafka, "");
    let journal = format!("{}.leat.journal", group.rsplit_once('.').unwrap().0);
    let is_moving = |(key, value): (String, String)| {
        key.starts_with(&format!("progress/{group}/{input}/")) && value.contains(r#""activity":"moving""#)
    };
    // An app that is stopped while it recovers from the last fault cannot journal its offsets. It would rightly refuse
    // to go on without Kafka's.
    until("a stop that journals the offsets", || {
        for mut instance in pipeline.take(app) {
            instance.process.stop();
            pipeline.logs += &instance.process.log();
        }
        let is_in_doubt = kafka.latest(&journal).into_iter().any(is_moving);
        if is_in_doubt {
            (0..2).for_each(|number| pipeline.add(app, number, None));
            until_all_ready(pipeline);
            note = " (after one more start, as it could not commit)";
        }
        !is_in_doubt
    });
    kill_one(pipeline, random);
    until("the offsets to expire", || {
        // Each look costs a client, and the wait is a minute.
        std::thread::sleep(std::time::Duration::from_secs(1));
        kafka.committed(&group, &input).iter().all(|offset| *offset < 0)
    });
    (0..2).for_each(|number| pipeline.add(app, number, None));
    until_all_ready(pipeline);
    format!("{app} stopped until its offsets expired{note}")
}

/// Only the source's topic and those before `transform` have records that are larger than the lower limit.
fn change_limits(pipeline: &mut Pipeline<'_>, load: &Load, random: &mut Rng) -> String {
    let (kafka, topics) = (&pipeline.servers.kafka, pipeline.two_topics());
    // A batch that is refused while another waits for its new leader is what makes a client start a new epoch.
    let mut mover = pipeline.move_leaders();
    mover.until_logged("moved");
    for limit in ["3000", "2000000"] {
        topics.iter().for_each(|topic| kafka.set(topic, "max.message.bytes", limit));
        kill_one(pipeline, random);
        load.until_sent(load.sent() + 1000);
    }
    assert!(mover.exit().success());
    "the topics' max.message.bytes lowered to 3,000 and raised, while their leaders moved".to_owned()
}

/// Each fails again, and so must be one new dead letter.
fn replay(pipeline: &mut Pipeline<'_>, random: &mut Rng) -> String {
    let app = pipeline.process_of(random.choice(["filter", "transform", "jdbc"]).unwrap());
    let mut command = pipeline.leat(&["dlq", "replay", &pipeline.name(app), "--limit=2000"]);
    let boundary = random.choice(["before-commit", "after-commit"]).unwrap();
    Process::start(command.env("LEAT_TEST_FAULT", format!("KILL:{boundary}:1"))).exit();
    kill_one(pipeline, random);
    let said = Process::finish(command.env_remove("LEAT_TEST_FAULT"), 0).log();
    let count = said.split(" of ").next().unwrap_or_default();
    format!("a replay to {app} killed at {boundary}, and the next {count}")
}

fn kill_one(pipeline: &mut Pipeline<'_>, random: &mut Rng) {
    pipeline.assert_all_running();
    let index = random.usize(..pipeline.instances.len());
    let log = pipeline.instances[index].restart();
    pipeline.logs += &log;
}

fn until_all_ready(pipeline: &mut Pipeline<'_>) {
    pipeline.instances.iter_mut().for_each(|instance| instance.process.until_ready());
}
