//! Apps that fail as no shipped app does. Both panic on a record whose value starts with `panic`.

use std::path::PathBuf;

use async_trait::async_trait;
use leat_core::app::{App, AppSpec, Batch, Context, Processor, Role, Sink, SinkError, Written};
use leat_core::options::{Kind, OptionSpec};
use leat_core::{Message, RecordError};

const OUTAGE: OptionSpec =
    OptionSpec::new("outage", Kind::Path, "While this file exists, a record with the value `wait` is retried.");

static PROCESSOR: AppSpec = AppSpec {
    options: &[OUTAGE],
    ..AppSpec::new("processor", Role::Processor, "Passes records on.", |options| {
        Ok(App::processor(Faulty { outage: options.get(&OUTAGE)? }))
    })
};

static SINK: AppSpec =
    AppSpec::new("sink", Role::Sink, "Prints each value.", |_| Ok(App::Sink(Box::new(Faulty { outage: None }))));

#[derive(Clone)]
struct Faulty {
    outage: Option<PathBuf>,
}

fn text_of(message: &Message) -> String {
    let text = String::from_utf8_lossy(message.record.value.as_deref().unwrap_or_default());
    assert!(!text.starts_with("panic"), "cannot take {text}");
    text.into_owned()
}

impl Processor for Faulty {
    fn process(&mut self, message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        context.emit(message.clone());
        match text_of(&message) == "wait" && self.outage.as_ref().is_some_and(|file| file.exists()) {
            true => Err(RecordError::Retry("the registry is down".to_owned())),
            false => Ok(()),
        }
    }
}

#[async_trait]
impl Sink for Faulty {
    /// As a database would, it takes a batch whole or not at all.
    async fn write(&mut self, batch: &Batch) -> Result<Written, SinkError> {
        assert!(!batch.entries.is_empty(), "a sink that stores no offsets has no use for an empty batch");
        let lines: Vec<_> = batch.entries.iter().flat_map(|entry| entry.to_write()).map(text_of).collect();
        lines.iter().for_each(|line| println!("{line}"));
        Ok(Written::default())
    }
}

fn main() -> std::process::ExitCode {
    leat_kafka::main_of_several(&[&PROCESSOR, &SINK])
}
