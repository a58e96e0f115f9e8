use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use leat_core::app::{App, Batch, Entry, OpenContext, Sink, Written};
use leat_core::options::OptionError;
use leat_core::{Message, Position, Record};
use tokio::net::TcpListener;

pub type Pairs<'a> = &'a [(&'a str, &'a str)];
pub type Answer = Response<Full<Bytes>>;

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub target: String,
    pub headers: HeaderMap,
    pub body: String,
}

pub struct Mock {
    /// With no slash at the end.
    pub url: String,
    pub port: u16,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl Mock {
    pub async fn start(respond: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        Self::on(listener, move |call| std::future::ready(respond(&call)))
    }

    pub async fn start_slow<F>(respond: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        Self::on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap(), respond)
    }

    pub fn on<F>(listener: TcpListener, respond: impl Fn(Call) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        let address = listener.local_addr().unwrap();
        let mock = Self { url: format!("http://{address}"), port: address.port(), calls: Arc::default() };
        let (calls, respond) = (Arc::clone(&mock.calls), Arc::new(respond));
        let service = service_fn(move |request: Request<Incoming>| {
            let (calls, respond) = (Arc::clone(&calls), Arc::clone(&respond));
            async move {
                let (head, body) = request.into_parts();
                let body = String::from_utf8_lossy(&body.collect().await.unwrap().to_bytes()).into_owned();
                let (method, target) = (head.method.to_string(), head.uri.to_string());
                let call = Call { method, target, headers: head.headers, body };
                calls.lock().unwrap().push(call.clone());
                Ok::<_, Infallible>(respond(call).await)
            }
        });
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()));
            }
        });
        mock
    }

    /// The app, posting to this server.
    pub async fn app(&self, options: Pairs<'_>) -> Box<dyn Sink> {
        open(&[&[("url", self.url.as_str()), ("http-method-expression", "POST")], options].concat()).await
    }

    /// The calls since it was last asked.
    pub fn calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    pub fn bodies(&self) -> Vec<String> {
        self.calls().into_iter().map(|call| call.body).collect()
    }
}

pub fn answer(status: u16, headers: Pairs<'_>, body: impl Into<Bytes>) -> Answer {
    let builder = Response::builder().status(status);
    let builder = headers.iter().fold(builder, |builder, (name, value)| builder.header(*name, *value));
    builder.body(Full::new(body.into())).unwrap()
}

pub fn echo(call: &Call) -> Answer {
    answer(200, &[], call.body.clone())
}

/// The app in the middle of a stream.
pub fn build(options: Pairs<'_>) -> Result<Box<dyn Sink>, OptionError> {
    for (name, _) in options.iter().filter(|(name, _)| *name != "group") {
        assert!(crate::SPEC.options.iter().any(|option| option.name == *name), "{name} is not declared");
    }
    build_last(&[options, &[("output", "replies")]].concat())
}

/// The app at the end of one.
pub fn build_last(options: Pairs<'_>) -> Result<Box<dyn Sink>, OptionError> {
    match (crate::SPEC.build)(&options.iter().copied().collect())? {
        App::Sink(sink) => Ok(sink),
        _ => panic!("not a sink"),
    }
}

pub fn open_context() -> OpenContext {
    OpenContext { label: "http-request".into(), host: Ipv4Addr::LOCALHOST.into(), stores_offsets: false }
}

pub async fn open(options: Pairs<'_>) -> Box<dyn Sink> {
    let mut sink = build(options).unwrap();
    sink.open(&open_context()).await.unwrap();
    sink
}

/// A record for each value, at offsets from 0. In `key=value` the key stays part of the value.
pub fn entries(values: &[impl AsRef<str>]) -> Vec<Entry> {
    let entry = |(value, offset): (&str, i64)| {
        let key = value.split_once('=').map(|(key, _)| Bytes::from(key.to_owned()));
        let origin = Some(Position { topic: "t".into(), partition: 0, offset });
        Message { origin, ..Record { key, ..Record::of(value.to_owned()) }.into() }.into()
    };
    values.iter().map(AsRef::as_ref).zip(0..).map(entry).collect()
}

pub async fn write(sink: &mut Box<dyn Sink>, entries: &[Entry]) -> Written {
    let batch = Batch { entries: entries.to_vec(), ..Batch::default() };
    tokio::time::timeout(Duration::from_secs(20), sink.write(&batch)).await.expect("the write hangs").unwrap()
}

/// Offers the rest again as the runner does, but with no pause and at most `offers` times.
pub async fn deliver(sink: &mut Box<dyn Sink>, entries: &[Entry], offers: usize) -> Written {
    let (mut all, mut start) = (Written::default(), 0);
    for _ in 0..offers {
        let Written { rejected, replies, unfinished, .. } = write(sink, &entries[start..]).await;
        all.rejected.extend(rejected.into_iter().map(|(index, rejection)| (start + index, rejection)));
        all.replies.extend(replies.into_iter().map(|(index, reply)| (start + index, reply)));
        all.unfinished = unfinished;
        let Some(unfinished) = &mut all.unfinished else { break };
        start += unfinished.from;
        unfinished.from = start;
    }
    all
}

pub fn replies(written: &Written) -> Vec<&str> {
    written.replies.iter().map(|(_, reply)| str::from_utf8(reply.record.value.as_ref().unwrap()).unwrap()).collect()
}

pub fn rejected(written: &Written) -> Vec<usize> {
    written.rejected.iter().map(|(index, _)| *index).collect()
}

pub fn stopped_at(written: &Written) -> Option<usize> {
    written.unfinished.as_ref().map(|unfinished| unfinished.from)
}

#[track_caller]
pub fn assert_rejected(written: &Written, words: &str) {
    let is_so = matches!(&written.rejected[..], [(_, rejection)] if rejection.reason.contains(words));
    assert!(is_so, "wanted one rejection with {words:?}, got {written:?}");
}
