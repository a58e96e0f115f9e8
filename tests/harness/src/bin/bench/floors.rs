//! The floors. Each runs as a process of its own, so that it is measured as the services are.

use std::time::Duration;

use axum::body::Bytes;
use axum::http::StatusCode;
use leat_harness::Kafka;
use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, ThreadedProducer};

#[derive(clap::Subcommand)]
pub enum Floor {
    /// Reads each body, and answers 202
    #[command(hide = true)]
    Axum,
    /// Copies keys, values and headers, with no transaction and no commit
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

fn copy(kafka: &Kafka, from: &str, to: &str) {
    let mut config = kafka.config();
    config.set("log_level", "3").set("group.id", to).set("auto.offset.reset", "earliest");
    config.set("queued.max.messages.kbytes", "4096").set("enable.idempotence", "true");
    let consumer: BaseConsumer = config.create().unwrap();
    let producer: ThreadedProducer<DefaultProducerContext> = config.create().unwrap();
    consumer.subscribe(&[from]).unwrap();
    for (message, count) in consumer.iter().map(Result::unwrap).zip(0u64..) {
        if count == 0 {
            eprintln!("ready");
        }
        let (key, payload, headers) =
            (message.key(), message.payload(), message.headers().map(|headers| headers.detach()));
        let mut record = BaseRecord { key, payload, headers, ..BaseRecord::to(to) };
        while let Err((_, returned)) = producer.send(record) {
            record = returned;
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
