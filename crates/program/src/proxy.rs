//! The command's side: a source, processor or sink that passes each call on to the program.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use leat_core::app::{
    App, Batch, Context, Notes, OpenContext, Outlet, PositionedSource, Processor, Program, Sink, SinkError, Source,
    SourceBatch, SourceError, SourceReader, Start, State, Stateful, StoreError, Unchanged, Written, clones_of,
};
use leat_core::options::{OptionError, Options};
use leat_core::{Message, RecordError, Rejection};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::ATTACH;
use crate::channel::Channel;
use crate::protocol::{Build, Built, Method, Poll, Polled, ProcessorCall, SinkCall, SourceCall, Step};

pub struct Executable(pub PathBuf);

impl Program for Executable {
    fn path(&self) -> &Path {
        &self.0
    }

    fn build(&self, app: &str, options: &Options) -> Result<App, OptionError> {
        let failed = |fault: String| OptionError::new("app", fault);
        let mut channel = Channel::start(&self.0, ATTACH, |command, socket| command.stdin(socket)).map_err(failed)?;
        let build = Build { app: app.to_owned(), options: options.clone() };
        let built = channel.ask::<Result<Built, OptionError>>(&build).map_err(failed)??;
        let remote = Remote(Arc::new(Mutex::new(channel)));
        let processor = |is_for_rekey, has_state, unchanged| {
            clones_of(RemoteProcessor { remote: remote.clone(), is_for_rekey, has_state, unchanged })
        };
        Ok(match built {
            Built::Source { largest_value } => App::source(RemoteSource { remote, largest_value }),
            Built::Positioned => App::positioned(RemotePositioned(remote)),
            Built::Sink { batch_limit } => App::sink(RemoteSink { remote, batch_limit }),
            Built::Processor { unchanged } => App::Processor(processor(false, false, unchanged)),
            Built::Stateful { has_rekey, fingerprint } => App::Stateful(Box::new(Stateful {
                rekey: has_rekey.then(|| processor(true, true, Unchanged::default())),
                ..leat_state::declare(options, processor(false, true, Unchanged::default()), fingerprint)?
            })),
        })
    }
}

#[derive(Clone)]
struct Remote(Arc<Mutex<Channel>>);

impl Remote {
    fn channel(&self) -> MutexGuard<'_, Channel> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn ask<T: DeserializeOwned + Send + 'static>(
        &self,
        question: impl Serialize + Send + 'static,
    ) -> Result<T, String> {
        let remote = self.clone();
        let asked = tokio::task::spawn_blocking(move || remote.channel().ask(&question));
        asked.await.map_err(|error| error.to_string())?
    }
}

#[derive(Clone)]
struct RemoteProcessor {
    remote: Remote,
    is_for_rekey: bool,
    has_state: bool,
    unchanged: Unchanged,
}

impl RemoteProcessor {
    fn call(
        &self,
        method: Method,
        now_ms: i64,
        mut state: Option<&mut dyn State>,
    ) -> Result<(Vec<Message>, Notes), RecordError> {
        let mut channel = self.remote.channel();
        let mut sent = channel.send(&ProcessorCall { is_for_rekey: self.is_for_rekey, now_ms, method });
        loop {
            sent = match (sent.and_then(|()| channel.receive()).map_err(RecordError::Retry)?, &mut state) {
                (Step::Done(outcome), _) => return outcome,
                (Step::Get(key), Some(state)) => channel.send(&state.get(&key)),
                (Step::Scan { from, to, limit }, Some(state)) => channel.send(&state.scan(&*from..&*to, limit)),
                (Step::Put(key, value), Some(state)) => channel.send(&state.put(&key, value)),
                (Step::Delete(key), Some(state)) => {
                    state.delete(&key);
                    Ok(())
                }
                (Step::Fail(fault), Some(state)) => {
                    state.fail(StoreError(fault));
                    Ok(())
                }
                (_, None) => Err("the program uses state that it has not declared".to_owned()),
            };
        }
    }

    fn call_in(&self, method: Method, context: &mut Context<'_>) -> Result<(), RecordError> {
        let now_ms = context.now_ms();
        let (outputs, notes) = self.call(method, now_ms, if self.has_state { Some(context.state()) } else { None })?;
        outputs.into_iter().for_each(|output| context.emit(output));
        if self.has_state {
            let own = &mut context.stateful().notes;
            own.released.extend(notes.released);
            own.set_aside.extend(notes.set_aside);
        }
        Ok(())
    }
}

impl Processor for RemoteProcessor {
    fn init(&mut self, state: &mut dyn State) -> Result<(), Rejection> {
        self.call(Method::Init, 0, Some(state)).map(drop).map_err(|error| Rejection::new(error.to_string()))
    }

    fn process(&mut self, message: Message, context: &mut Context<'_>) -> Result<(), RecordError> {
        self.call_in(Method::Process(Box::new(message)), context)
    }

    fn unchanged(&self) -> Unchanged {
        self.unchanged.clone()
    }

    fn tick(&mut self, context: &mut Context<'_>) {
        // A tick cannot return the program's panic, and only a panic has the runner undo what it did to the state. If
        // the program has ended, the next record says so.
        if let Err(RecordError::Rejected(panic)) = self.call_in(Method::Tick, context) {
            std::panic::resume_unwind(Box::new(panic));
        }
    }
}

struct RemoteSink {
    remote: Remote,
    batch_limit: usize,
}

#[async_trait]
impl Sink for RemoteSink {
    async fn open(&mut self, context: &OpenContext) -> Result<(), SinkError> {
        self.remote.ask(SinkCall::Open(context.clone())).await.map_err(SinkError::Stop)?
    }

    async fn write(&mut self, batch: &Batch) -> Result<Written, SinkError> {
        let answer = self.remote.ask::<Result<_, Rejection>>(SinkCall::Write(batch.entries.clone())).await;
        // The runner finds the record that causes a panic by trying each alone.
        answer.map_err(SinkError::Stop)?.unwrap_or_else(|panic| std::panic::resume_unwind(Box::new(panic)))
    }

    fn batch_limit(&self) -> usize {
        self.batch_limit
    }
}

/// It stands for the source and for its one reader.
#[derive(Clone)]
struct RemotePositioned(Remote);

impl RemotePositioned {
    async fn call(&self, call: SourceCall) -> Result<Option<SourceBatch>, SourceError> {
        self.0.ask(call).await.map_err(SourceError::Stop)?
    }
}

#[async_trait]
impl PositionedSource for RemotePositioned {
    async fn check(&self) -> Result<(), SourceError> {
        self.call(SourceCall::Check).await.map(drop)
    }

    async fn read_from(&self, start: Start, context: &OpenContext) -> Result<Box<dyn SourceReader>, SourceError> {
        self.call(SourceCall::ReadFrom(start, context.clone())).await?;
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl SourceReader for RemotePositioned {
    async fn poll(&mut self, batch: &mut SourceBatch) -> Result<(), SourceError> {
        *batch = self.call(SourceCall::Poll(std::mem::take(batch))).await?.unwrap_or_default();
        Ok(())
    }

    async fn acknowledge(&mut self) -> Result<(), SourceError> {
        self.call(SourceCall::Acknowledge).await.map(drop)
    }
}

struct RemoteSource {
    remote: Remote,
    largest_value: usize,
}

#[async_trait]
impl Source for RemoteSource {
    async fn open(&mut self, context: &OpenContext) -> Result<Option<String>, String> {
        self.remote.ask(context.clone()).await?
    }

    async fn run(self: Box<Self>, outlet: Outlet, stop: CancellationToken) -> Result<(), String> {
        let mut outcome = None;
        loop {
            match self.remote.ask(Poll { outcome: outcome.take(), is_stopping: stop.is_cancelled() }).await? {
                Polled::Nothing => {}
                Polled::Submitted(records) => outcome = Some(outlet.submit(records).await),
                Polled::Ended(result) => return result,
            }
        }
    }

    fn largest_value(&self) -> usize {
        self.largest_value
    }
}
