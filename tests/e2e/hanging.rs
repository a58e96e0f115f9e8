//! Transactions that end while a partition of theirs has no leader. Kafka 4.3.0 to 4.4.0 leave them open there.

use std::process::Command;

use leat_harness::{Kafka, Process, Rig, Signal, until};

use crate::support::{Wiring, folder_with, numbered};

/// No timeout ends a transaction or a tenure here. With its instance id, an app still takes over from itself at once.
const PATIENT: [&str; 3] =
    ["--kafka.transaction.timeout.ms=300000", "--kafka.session.timeout.ms=300000", "--instance-id=a"];

fn frozen_before_commit(mut command: Command) -> Process {
    let process = Process::start(command.env("LEAT_TEST_FAULT", "STOP:before-commit:1"));
    until("the process to freeze", || process.is_frozen());
    process
}

fn until_waiting_for(topic: &str, process: &Process) {
    process.until_logged(&format!("is open at {topic}[0]@0"));
}

/// The cases share one cluster and one outage, in which each has one topic with no leader.
#[test]
fn apps_and_commands_wait_for_a_hanging_transaction_and_its_records_take_effect_once() {
    let rig = Rig::up(&["kafka"], &[("KAFKA_NODES", "3"), ("KAFKA_SETTINGS", "default.replication.factor=3")]);
    let [committed, routed, replayed, sent] = [(); 4].map(|()| Wiring::on(Kafka::at(rig.get("KAFKA_BROKERS")), 1));
    let kafka = &committed.kafka;
    let retries = |wiring: &Wiring| format!("retry.{}.{}", wiring.input, wiring.group);
    let fence_app = |wiring: &Wiring| kafka.fence(&format!("{}:{}:0", wiring.group, retries(wiring)));
    let aborted_in = [&routed.output, &retries(&replayed), &sent.output];
    aborted_in.iter().chain([&&committed.output]).for_each(|topic| kafka.create_on(topic, 3));
    [&committed, &routed, &replayed].iter().for_each(|wiring| wiring.write(numbered(0..1)));

    let bridge = || committed.processor("bridge", &PATIENT);
    let route = format!("--expression='{}'.trim()", routed.output);
    let router = || routed.sink("router", &[&PATIENT[..], &[&route]].concat());
    let mut rejecting = Process::ready(&mut replayed.processor("transform", &["--expression=payload.absent.name"]));
    replayed.until_caught_up();
    rejecting.stop();
    let replay = || kafka.leat(&["dlq", "replay", &replayed.group, PATIENT[0]]);
    let folder = folder_with(&[("lines", &numbered(0..1)[0])]);
    let file = format!("--input={}", folder.path().join("lines").display());
    let send = || kafka.leat(&["send", &sent.output, &file, PATIENT[0]]);
    // Its first commit has only the count, whose key gives away its transactional id.
    Process::start(send().env("LEAT_TEST_FAULT", "KILL:after-commit:1")).exit();
    let counts = format!("{}.leat.sent", sent.output);
    let digest = kafka.read(&counts)[0].key_text().rsplit_once('/').unwrap().1.to_owned();

    let mut frozen = frozen_before_commit(bridge());
    drop([router(), replay(), send()].map(frozen_before_commit));
    rig.signal("kafka-3", "KILL");
    fence_app(&routed);
    kafka.fence(&format!("{}:dlq", replayed.group));
    kafka.fence(&format!("{counts}:{digest}"));
    frozen.signal(Signal::CONT);
    committed.until_caught_up();
    frozen.signal(Signal::KILL);
    frozen.exit();
    fence_app(&committed);
    rig.start("kafka-3");
    until("every partition to have a leader", || kafka.is_whole());

    let commands = [replay(), send()].map(|mut command| Process::start(&mut command));
    let apps = [bridge(), router()].map(|mut command| Process::start(&mut command));
    for (mut app, wiring) in apps.into_iter().zip([&committed, &routed]) {
        until_waiting_for(&wiring.output, &app);
        app.stop();
    }
    // A reset must not make the app forget its crash.
    routed.tool("offsets reset", &["--to-current"], 0);
    let router = Process::start(&mut router());
    until_waiting_for(&routed.output, &router);
    for (mut command, topic) in commands.into_iter().zip(&aborted_in[1..]) {
        until_waiting_for(topic, &command);
        assert_eq!(command.exit().code(), Some(1));
    }

    for topic in aborted_in {
        rig.kafka_tool("TransactionsCommand", &["abort", "--topic", topic, "--partition", "0", "--start-offset", "0"]);
    }
    let _bridge = Process::start(bridge().arg(format!("--commit-hanging={}[0]@0", committed.output)));
    for wiring in [&committed, &routed] {
        wiring.write(numbered(1..2));
        wiring.until_caught_up();
        assert_eq!(wiring.outputs(), numbered(0..2));
    }
    for (mut command, topic) in [replay(), send()].into_iter().zip(&aborted_in[1..]) {
        Process::finish(&mut command, 0);
        assert_eq!(kafka.texts(topic), numbered(0..1));
    }
}
