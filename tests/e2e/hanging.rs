//! Transactions that end while a partition of theirs has no leader. Kafka 4.3.0 to 4.4.0 leave them open there.

use leat_harness::{Kafka, Process, Rig, Signal, until};

use crate::support::{Wiring, numbered};

#[test]
fn an_app_waits_for_a_hanging_transaction_and_its_records_take_effect_once() {
    let rig = Rig::up(&["kafka"], &[("KAFKA_NODES", "3"), ("KAFKA_SETTINGS", "default.replication.factor=3")]);
    let [aborted, committed] = [(); 2].map(|()| Wiring::on(Kafka::at(rig.get("KAFKA_BROKERS")), 1));
    let (kafka, both) = (&aborted.kafka, [&aborted, &committed]);
    // No timeout ends a transaction or a tenure here. With its instance id, an app still takes over from itself at once.
    let options = ["--kafka.transaction.timeout.ms=300000", "--kafka.session.timeout.ms=300000", "--instance-id=a"];
    let app = |wiring: &Wiring| wiring.processor("bridge", &options);
    let fence = |wiring: &Wiring| kafka.fence(&format!("{}:retry.{}.{}:0", wiring.group, wiring.input, wiring.group));

    let [killed, mut frozen] = both.map(|wiring| {
        kafka.create_on(&wiring.output, 3);
        wiring.write(numbered(0..1));
        Process::start(app(wiring).env("LEAT_TEST_FAULT", "STOP:before-commit:1"))
    });
    [&killed, &frozen].into_iter().for_each(|process| process.until_logged("LEAT_TEST_FAULT strikes"));
    drop(killed);
    rig.signal("kafka-3", "KILL");
    fence(&aborted);
    frozen.signal(Signal::CONT);
    committed.until_caught_up();
    frozen.signal(Signal::KILL);
    frozen.exit();
    fence(&committed);
    rig.start("kafka-3");
    until("every partition to have a leader", || kafka.is_whole());

    let [waiting, mut stopped] = both.map(|wiring| Process::start(&mut app(wiring)));
    for (process, wiring) in [(&waiting, &aborted), (&stopped, &committed)] {
        process.until_logged(&format!("a transaction that is open at offset 0 of {}[0]", wiring.output));
    }
    let place = ["--topic", &aborted.output, "--partition", "0", "--start-offset", "0"];
    rig.kafka_tool("TransactionsCommand", &[&["abort"][..], &place].concat());
    stopped.stop();
    committed.tool("offsets reset", &["--to-current"], 0);
    let _again = Process::start(&mut app(&committed));
    for wiring in both {
        wiring.write(numbered(1..2));
        wiring.until_caught_up();
        assert_eq!(wiring.outputs(), numbered(0..2));
    }
}
