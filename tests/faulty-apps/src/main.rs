//! Apps that fail as no shipped app does. They panic on a record whose value starts with `panic`, and end the
//! process on the value `abort`.

mod counter;

use std::path::PathBuf;

use leat_sdk::{
    App, AppSpec, Batch, CancellationToken, Context, Kind, Message, OptionSpec, Outlet, Processor, Record, RecordError,
    Role, Sink, SinkError, Source, Written, async_trait,
};

const OUTAGE: OptionSpec =
    OptionSpec::new("outage", Kind::Path, "While this file exists, a record with the value `wait` is retried.");

const VALUES: OptionSpec = OptionSpec::new("values", Kind::List, "What to submit.").required();

static SOURCE: AppSpec = AppSpec {
    options: &[VALUES],
    ..AppSpec::new("source", Role::Source, "Submits values, and prints what became of each.", |options| {
        Ok(App::source(Values(options.require(&VALUES)?)))
    })
};

static PROCESSOR: AppSpec = AppSpec {
    options: &[OUTAGE],
    ..AppSpec::new("processor", Role::Processor, "Passes records on.", |options| {
        Ok(App::processor(Faulty { outage: options.get(&OUTAGE)? }))
    })
};

static SINK: AppSpec =
    AppSpec::new("sink", Role::Sink, "Prints each value.", |_| Ok(App::sink(Faulty { outage: None })));

#[derive(Clone)]
struct Faulty {
    outage: Option<PathBuf>,
}

fn text_of(message: &Message) -> String {
    let text = String::from_utf8_lossy(message.record.value.as_deref().unwrap_or_default());
    assert!(!text.starts_with("panic"), "cannot take {text}");
    if text == "abort" {
        std::process::exit(3);
    }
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

struct Values(Vec<String>);

#[async_trait]
impl Source for Values {
    async fn run(self: Box<Self>, outlet: Outlet, stop: CancellationToken) -> Result<(), String> {
        for value in self.0 {
            println!("{value}: {:?}", outlet.submit(vec![Record::of(value.clone())]).await);
        }
        stop.cancelled().await;
        println!("the source has stopped");
        Ok(())
    }
}

leat_sdk::main!(counter::SPEC, SOURCE, PROCESSOR, SINK);
