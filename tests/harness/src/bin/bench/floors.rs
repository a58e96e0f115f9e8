//! The floors. Each runs as a process of its own, so that it is measured as the services are.

use std::time::Duration;

use axum::body::Bytes;
use axum::http::StatusCode;
use leat_harness::Kafka;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientContext, Message};

/// The same as the services have.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[derive(clap::Subcommand)]
pub enum Floor {
    /// Reads each body, and answers 202
    #[command(hide = true)]
    Axum,
    /// Copies keys, values and headers, with no transaction, and commits when its input runs dry
    #[command(hide = true)]
    Copy { brokers: String, from: String, to: String },
}

impl Floor {
    pub fn run(self) {
        match self {
            Self::Axum => tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
                eprintln!("floor: listening on http://{}/\nready", listener.local_addr().unwrap());
                let routes = axum::Router::new().route("/", axum::routing::post(async |_: Bytes| StatusCode::ACCEPTED));
                axum::serve(listener, routes).await.unwrap();
            }),
            Self::Copy { brokers, from, to } => copy(&Kafka::at(&brokers), &from, &to),
        }
    }
}

struct Readiness;

impl ClientContext for Readiness {}

impl ConsumerContext for Readiness {
    fn post_rebalance(&self, _: &BaseConsumer<Self>, _: &Rebalance<'_>) {
        eprintln!("ready");
    }
}

fn copy(kafka: &Kafka, from: &str, to: &str) {
    let mut config = kafka.config();
    config.set("log_level", "3").set("group.id", from).set("auto.offset.reset", "earliest");
    config.set("queued.max.messages.kbytes", "4096").set("queue.buffering.max.kbytes", "16384");
    config.set("fetch.queue.backoff.ms", "5");
    config.set("enable.idempotence", "true").set("partitioner", "murmur2_random").set("fetch.wait.max.ms", "100");
    let consumer: BaseConsumer<_> = config.create_with_context(Readiness).unwrap();
    let producer: ThreadedProducer<DefaultProducerContext> = config.create().unwrap();
    consumer.subscribe(&[from]).unwrap();
    let mut has_copied = false;
    loop {
        let Some(message) = consumer.poll(Duration::from_millis(20)).map(Result::unwrap) else {
            if std::mem::take(&mut has_copied) {
                while producer.in_flight_count() > 0 {
                    std::thread::sleep(Duration::from_millis(1));
                }
                consumer.commit_consumer_state(CommitMode::Sync).unwrap();
            }
            continue;
        };
        let (key, payload, headers) =
            (message.key(), message.payload(), message.headers().map(|headers| headers.detach()));
        let mut record = BaseRecord { key, payload, headers, ..BaseRecord::to(to) };
        while let Err((_, returned)) = producer.send(record) {
            record = returned;
            std::thread::sleep(Duration::from_millis(1));
        }
        has_copied = true;
    }
}
