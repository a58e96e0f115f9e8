//! The program's side: builds the app that the command names, and answers its calls until the command goes away.

use std::cell::OnceCell;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::ExitCode;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use bytes::Bytes;
use leat_core::app::{
    App, AppSpec, Batch, CaughtUp, Context, InputKind, NewProcessor, Notes, Outlet, PositionedSource, Processor, Sink,
    Source, SourceError, SourceReader, State, StatefulContext, StoreError, Submission, View,
};
use leat_core::options::OptionError;
use leat_core::{Message, RecordError, Rejection};
use leat_runtime::logging::{self, LogSettings};
use leat_runtime::options::common::LABEL;
use leat_runtime::panics;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::ATTACH;
use crate::channel::write_line;
use crate::protocol::{Build, Built, Method, Poll, Polled, ProcessorCall, SinkCall, SourceCall, Step};

/// How long a source may keep the command waiting, which then asks again or says to stop.
const POLL: Duration = Duration::from_millis(100);

/// The `main` of a program that was started with `--attach`.
pub fn attach(specs: &[&AppSpec]) -> ExitCode {
    let command = match Command::on_standard_input() {
        Ok(command) => command,
        Err(error) => return fail(&format!("{ATTACH} is only for the leat command: {error}")),
    };
    let Build { app, options } = command.receive();
    logging::init(&LogSettings::of(&options), options.given(LABEL.name).unwrap_or(&app));
    let missing = || OptionError::new("app", format!("the program no longer has an app called `{app}`"));
    let built = specs.iter().find(|spec| spec.name == app).ok_or_else(missing).and_then(|spec| spec.app(&options));
    command.send(&built.as_ref().map(outline));
    let runtime = || tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let served = match built {
        Ok(App::Processor(new)) => serve_processors(&command, [Some(new), None], false),
        Ok(App::Stateful(declared)) => serve_processors(&command, [Some(declared.processor), declared.rekey], true),
        Ok(App::Sink(sink)) => runtime().map(|runtime| serve_sink(&command, &runtime, sink)),
        Ok(App::Source(source)) => runtime().map(|runtime| serve_source(&command, &runtime, source)),
        Ok(App::Positioned(source)) => runtime().map(|runtime| serve_positioned(&command, &runtime, &*source)),
        Err(_) => Ok(()),
    };
    served.map_or_else(|error| fail(&format!("cannot start: {error}")), |()| ExitCode::SUCCESS)
}

fn fail(reason: &str) -> ExitCode {
    eprintln!("error: {reason}");
    ExitCode::FAILURE
}

fn outline(app: &App) -> Built {
    match app {
        App::Source(source) => Built::Source { largest_value: source.largest_value() },
        App::Positioned(_) => Built::Positioned,
        App::Processor(new) => Built::Processor { unchanged: new().unchanged() },
        App::Stateful(it) => Built::Stateful { has_rekey: it.rekey.is_some(), fingerprint: it.fingerprint.clone() },
        App::Sink(sink) => Built::Sink { batch_limit: sink.batch_limit() },
    }
}

/// The process ends when the command has gone, since nothing that it does then could take effect.
struct Command {
    socket: UnixStream,
    lines: Receiver<String>,
}

impl Command {
    fn on_standard_input() -> std::io::Result<Self> {
        let socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
        socket.peer_addr()?;
        let (reader, (sender, lines)) = (BufReader::new(socket.try_clone()?), channel());
        // A thread of its own sees the end even while the app is in a loop.
        std::thread::spawn(move || {
            reader.lines().map_while(Result::ok).for_each(|line| drop(sender.send(line)));
            std::process::exit(0)
        });
        Ok(Self { socket, lines })
    }

    fn send(&self, value: &impl Serialize) {
        write_line(&self.socket, value).unwrap_or_else(|_| std::process::exit(0));
    }

    fn receive<T: DeserializeOwned>(&self) -> T {
        serde_json::from_str(&self.lines.recv().unwrap_or_default()).unwrap_or_else(|_| std::process::exit(1))
    }
}

/// `makers` has the app's own processor, and then the one that gives records new keys.
fn serve_processors(command: &Command, makers: [Option<NewProcessor>; 2], has_state: bool) -> ! {
    let mut processors: [Option<Box<dyn Processor>>; 2] = [None, None];
    loop {
        let ProcessorCall { is_for_rekey, now_ms, method } = command.receive();
        let (slot, new) = (&mut processors[usize::from(is_for_rekey)], &makers[usize::from(is_for_rekey)]);
        let state = has_state.then(|| RemoteState { command, fault: OnceCell::new() });
        let outcome = panics::catch(|| match slot.take().or_else(|| new.as_ref().map(|new| new())) {
            // After a panic the slot stays empty, so that the next call gets a new processor.
            Some(mut processor) => {
                let outcome = call(processor.as_mut(), method, now_ms, state);
                *slot = Some(processor);
                outcome
            }
            None => Ok(Default::default()),
        });
        command.send(&Step::Done(outcome.unwrap_or_else(|panic| Err(panic.into()))));
    }
}

fn call(
    processor: &mut dyn Processor,
    method: Method,
    now_ms: i64,
    mut state: Option<RemoteState<'_>>,
) -> Result<(Vec<Message>, Notes), RecordError> {
    let (mut outputs, mut notes) = (Vec::new(), Notes::default());
    let original = if let Method::Process(message) = &method { (**message).clone() } else { Message::default() };
    let context = &mut match &mut state {
        None => Context::new(&mut outputs, now_ms),
        Some(state) => Context::with_state(
            &mut outputs,
            now_ms,
            StatefulContext {
                state,
                global: None,
                input: InputKind::Main,
                caught_up: CaughtUp::ALL,
                is_replay: false,
                input_time: None,
                original: &original,
                check_output: &|_| Ok(()),
                notes: &mut notes,
            },
        ),
    };
    match method {
        Method::Init => processor.init(context.state())?,
        Method::Process(message) => processor.process(*message, context)?,
        Method::Tick => processor.tick(context),
    }
    Ok((outputs, notes))
}

struct RemoteState<'a> {
    command: &'a Command,
    fault: OnceCell<StoreError>,
}

impl RemoteState<'_> {
    fn ask<T: DeserializeOwned>(&self, step: &Step) -> T {
        self.command.send(step);
        self.command.receive()
    }
}

impl View for RemoteState<'_> {
    fn get(&self, key: &[u8]) -> Option<Bytes> {
        self.ask(&Step::Get(key.to_vec().into()))
    }

    fn scan(&self, range: Range<&[u8]>, limit: usize) -> Vec<(Bytes, Bytes)> {
        self.ask(&Step::Scan { from: range.start.to_vec().into(), to: range.end.to_vec().into(), limit })
    }

    fn fail(&self, error: StoreError) {
        self.command.send(&Step::Fail(self.fault.get_or_init(|| error).0.clone()));
    }

    fn check(&self) -> Result<(), StoreError> {
        self.fault.get().cloned().map_or(Ok(()), Err)
    }
}

impl State for RemoteState<'_> {
    fn put(&mut self, key: &[u8], value: Bytes) -> Result<(), Rejection> {
        self.ask(&Step::Put(key.to_vec().into(), value))
    }

    fn delete(&mut self, key: &[u8]) {
        self.command.send(&Step::Delete(key.to_vec().into()));
    }
}

fn serve_sink(command: &Command, runtime: &Runtime, mut sink: Box<dyn Sink>) {
    loop {
        match command.receive() {
            SinkCall::Open(context) => command.send(&runtime.block_on(sink.open(&context))),
            SinkCall::Write(entries) => {
                let batch = Batch { entries, ..Batch::default() };
                command.send(&runtime.block_on(panics::catch_async(sink.write_through(&batch))));
            }
        }
    }
}

fn serve_positioned(command: &Command, runtime: &Runtime, source: &dyn PositionedSource) {
    let mut reader: Option<Box<dyn SourceReader>> = None;
    loop {
        let answer = async |call| match (call, &mut reader) {
            (SourceCall::Check, _) => source.check().await.map(|()| None),
            (SourceCall::ReadFrom(start, context), reader) => {
                *reader = None;
                *reader = Some(source.read_from(start, &context).await?);
                Ok(None)
            }
            (SourceCall::Poll(mut batch), Some(reader)) => reader.poll(&mut batch).await.map(|()| Some(batch)),
            (SourceCall::Acknowledge, Some(reader)) => reader.acknowledge().await.map(|()| None),
            (_, None) => Err(SourceError::Stop("the source is not open".to_owned())),
        };
        command.send(&runtime.block_on({ answer }(command.receive())));
    }
}

fn serve_source(command: &Command, runtime: &Runtime, mut source: Box<dyn Source>) {
    let opened = runtime.block_on(source.open(&command.receive()));
    command.send(&opened);
    if opened.is_err() {
        return;
    }
    let ((outlet, mut submissions), stop) = (Outlet::channel(), CancellationToken::new());
    let (mut running, mut waiting) = (runtime.spawn(source.run(outlet, stop.clone())), None);
    loop {
        let Poll { outcome, is_stopping } = command.receive();
        if let Some((Submission { reply, .. }, outcome)) = waiting.take().zip(outcome) {
            let _ = reply.send(outcome);
        }
        if is_stopping {
            stop.cancel();
        }
        let polled = runtime.block_on(async {
            tokio::select! {
                biased;
                Some(next) = submissions.recv() => Polled::Submitted(std::mem::take(&mut waiting.insert(next).records)),
                ended = &mut running => Polled::Ended(ended.unwrap_or_else(|panic| Err(panic.to_string()))),
                () = tokio::time::sleep(POLL) => Polled::Nothing,
            }
        });
        command.send(&polled);
        if matches!(polled, Polled::Ended(_)) {
            return;
        }
    }
}
