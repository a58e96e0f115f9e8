//! The faults. Each is over when `inject` returns, though the apps may still be recovering from it.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use leat_harness::Signal;

use crate::pipeline::{Instance, POSTGRES, Pipeline};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    /// Kills an instance of this app, and deletes its local state.
    LoseDisk(&'static str),
    Freeze,
    Scale,
    KillBroker,
    FreezeBroker,
    MoveLeaders,
    RestartDatabase,
    RestartStore,
    CutKafka,
    CutDatabase,
    CutStore,
    /// A signal, at a boundary between commits, in an app.
    At(&'static str, &'static str, &'static str),
}

/// Longer than the session timeout, so that the frozen instance wakes to find that it has a successor.
const LONG_FREEZE: Duration = Duration::from_secs(8);

impl Fault {
    pub const ALL: [Self; 31] = [
        Self::Kill,
        Self::LoseDisk("join"),
        Self::LoseDisk("aggregate"),
        Self::At("STOP", "before-commit", "window"),
        Self::At("KILL", "before-apply", "aggregate"),
        Self::At("STOP", "before-commit", "aggregate"),
        Self::Freeze,
        Self::Scale,
        Self::KillBroker,
        Self::FreezeBroker,
        Self::MoveLeaders,
        Self::RestartDatabase,
        Self::CutKafka,
        Self::CutDatabase,
        Self::At("KILL", "before-answer", "http"),
        Self::At("KILL", "before-commit", "filter"),
        Self::At("KILL", "after-commit", "transform"),
        Self::At("KILL", "before-write", "jdbc"),
        Self::At("KILL", "after-write", "jdbc"),
        Self::At("KILL", "before-commit", "jdbc"),
        Self::At("KILL", "after-commit", "jdbc"),
        Self::At("STOP", "before-commit", "transform"),
        Self::At("STOP", "before-write", "jdbc"),
        Self::At("KILL", "before-write", "cdc"),
        Self::At("KILL", "after-write", "cdc"),
        Self::At("STOP", "before-write", "cdc"),
        Self::RestartStore,
        Self::CutStore,
        Self::At("KILL", "before-flush", "s3"),
        Self::At("KILL", "after-write", "s3"),
        Self::At("STOP", "before-flush", "s3"),
    ];

    /// Says what it did. The sleeps are how long a fault lasts.
    pub fn inject(self, pipeline: &mut Pipeline<'_>, random: &mut Rng) -> String {
        pipeline.assert_all_running();
        let servers = pipeline.servers;
        let (victim, broker) = (random.usize(..pipeline.instances.len()), format!("kafka-{}", random.u8(1..=3)));
        match self {
            Self::Kill => {
                let (app, number) = pipeline.remove(victim);
                sleep(Duration::from_millis(random.u64(..1000)));
                pipeline.add(app, number, None);
                format!("SIGKILL to {app}-{number}")
            }
            Self::LoseDisk(app) => {
                let victim = one_of(pipeline, app, random);
                let (_, number) = pipeline.remove(victim);
                pipeline.delete_state(app, number);
                pipeline.add(app, number, None);
                format!("SIGKILL to {app}-{number}, and its local state deleted")
            }
            Self::Freeze => {
                let (instance, length) = (&pipeline.instances[victim], Duration::from_millis(random.u64(1000..12_000)));
                instance.process.signal(Signal::STOP);
                sleep(length);
                instance.process.signal(Signal::CONT);
                format!("{}-{} frozen for {length:.1?}", instance.app, instance.number)
            }
            Self::Scale => scale(pipeline, random.choice(pipeline.apps()).unwrap(), random),
            Self::KillBroker => {
                servers.rig.signal(&broker, "KILL");
                // Until the others have noticed, the cluster would still look whole.
                leat_harness::until("the broker to be missed", || !servers.kafka.is_whole());
                servers.rig.start(&broker);
                servers.until_whole();
                format!("SIGKILL to {broker}")
            }
            Self::FreezeBroker => {
                servers.rig.signal(&broker, "STOP");
                sleep(LONG_FREEZE);
                servers.rig.signal(&broker, "CONT");
                servers.until_whole();
                format!("{broker} frozen")
            }
            Self::MoveLeaders => {
                assert!(pipeline.move_leaders().exit().success());
                "the leaders of two topics moved again and again".to_owned()
            }
            Self::RestartDatabase => {
                servers.rig.signal(POSTGRES, "QUIT");
                servers.rig.start(POSTGRES);
                pipeline.databases[0].connect();
                "PostgreSQL crashed".to_owned()
            }
            Self::RestartStore => {
                servers.rig.signal("minio", "KILL");
                sleep(Duration::from_secs(3));
                servers.rig.start("minio");
                "SIGKILL to MinIO".to_owned()
            }
            Self::CutStore => {
                // A flush is short, so one cut would seldom meet it.
                for _ in 0..40 {
                    servers.store_relay.cut();
                    sleep(Duration::from_millis(random.u64(..200)));
                }
                "connections to MinIO lost their answers and were cut, again and again".to_owned()
            }
            Self::CutKafka => {
                servers.kafka_relays.iter().for_each(|relay| relay.cut());
                "every connection to Kafka lost its answers and was cut".to_owned()
            }
            Self::CutDatabase => {
                servers.database_relay.cut();
                "every connection to PostgreSQL lost its answers and was cut".to_owned()
            }
            Self::At(signal, boundary, app) => {
                let app = pipeline.process_of(app);
                strike(pipeline, app, format!("{signal}:{boundary}:{}", random.u8(1..4)), random);
                format!("SIG{signal} to {app} at {boundary}")
            }
        }
    }
}

/// Goes to three instances, to one, and back to two.
fn scale(pipeline: &mut Pipeline<'_>, app: &'static str, random: &mut Rng) -> String {
    let add = |pipeline: &mut Pipeline<'_>| {
        let is_free =
            |number: &usize| !pipeline.instances.iter().any(|other| (other.app, other.number) == (app, *number));
        pipeline.add(app, (0..3).find(is_free).unwrap(), None);
        pipeline.instances.last_mut().unwrap().process.until_ready();
    };
    add(pipeline);
    for _ in 0..2 {
        let index = one_of(pipeline, app, random);
        pipeline.instances[index].process.stop();
        pipeline.remove(index);
    }
    add(pipeline);
    format!("{app} scaled to 3, 1 and 2")
}

/// Replaces an instance with one that carries the fault, and waits for it to strike.
fn strike(pipeline: &mut Pipeline<'_>, app: &'static str, fault: String, random: &mut Rng) {
    let index = one_of(pipeline, app, random);
    pipeline.instances[index].process.stop();
    let (_, number) = pipeline.remove(index);
    // Only one instance of `cdc` works, so the other must be away until the fault has struck.
    let away = (app == "cdc").then(|| {
        let other = one_of(pipeline, app, random);
        pipeline.instances[other].process.stop();
        pipeline.remove(other).1
    });
    let is_freeze = fault.starts_with("STOP");
    pipeline.add(app, number, Some(fault));
    let last = pipeline.instances.len() - 1;
    leat_harness::until("the fault to strike", || {
        pipeline.instances[..last].iter_mut().for_each(Instance::assert_running);
        pipeline.instances[last].process.log().contains("LEAT_TEST_FAULT strikes")
    });
    away.into_iter().for_each(|other| pipeline.add(app, other, None));
    let process = &mut pipeline.instances[last].process;
    if is_freeze {
        sleep(LONG_FREEZE);
        process.signal(Signal::CONT);
    } else {
        process.exit();
        pipeline.remove(last);
        pipeline.add(app, number, None);
    }
}

/// One that is ready, and so listens for SIGTERM.
fn one_of(pipeline: &mut Pipeline<'_>, app: &str, random: &mut Rng) -> usize {
    let indexes = pipeline.instances.iter().enumerate().filter(|(_, instance)| instance.app == app);
    let index = random.choice(indexes.map(|(index, _)| index).collect::<Vec<_>>()).unwrap();
    pipeline.instances[index].process.until_ready();
    index
}
