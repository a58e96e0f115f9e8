//! One call: sent, redirected if need be, and judged by its status.

use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, LOCATION, RETRY_AFTER, USER_AGENT};
use hyper::{HeaderMap, Method, Response, StatusCode};
use leat_core::options::{OptionError, Options, Size};
use leat_core::{Message, Rejection, error_chain};
use leat_expr::{Expression, Value};
use tokio::time::timeout;
use url::{Origin, Position};

use crate::client::Client;
use crate::hosts::{Hosts, http_url};
use crate::idempotency::{IDEMPOTENCY_KEY, UnansweredCalls};
use crate::pace::Pace;
use crate::reply::ReplyMaker;
use crate::request::{Request, RequestMaker};
use crate::statuses::{Statuses, Verdict};
use crate::{body, options};

const MAX_REDIRECTS: usize = 5;
/// A slip on the server's side must not stop a stream for days.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

pub type Outcome = Result<Success, CallError>;

pub struct Success {
    /// Who answered. `None` if no call was needed.
    pub server: Option<Origin>,
    pub reply: Option<Message>,
}

/// Reasons name the server but never the path or query, where some services keep their secret.
pub enum CallError {
    /// The record is at fault.
    Rejected(Rejection),
    /// The server or the credentials are.
    Outage { reason: String, retry_after: Option<Duration> },
    /// A 500, which could be either.
    ServerError { server: Origin, reason: String },
}

impl From<Rejection> for CallError {
    fn from(rejection: Rejection) -> Self {
        Self::Rejected(rejection)
    }
}

pub struct Caller {
    pub client: Client,
    pub unanswered: UnansweredCalls,
    pub pace: Option<Pace>,
    condition: Option<Expression>,
    statuses: Statuses,
    requests: RequestMaker,
    /// `None` at the end of a stream, where nothing would read a reply.
    replies: Option<ReplyMaker>,
    hosts: Hosts,
    timeout: Duration,
    max_response: usize,
}

impl Caller {
    pub fn from_options(given: &Options) -> Result<Self, OptionError> {
        let requests = RequestMaker::from_options(given)?;
        let allowed: Vec<_> = given.get(&options::ALLOWED_HOSTS)?.unwrap_or_default();
        let hosts = Hosts { fixed: requests.fixed_origin()?, allowed };
        if hosts.fixed.is_none() && hosts.allowed.is_empty() {
            return Err(options::ALLOWED_HOSTS.error(
                "is required, as a record could choose the host. Or begin --url-expression with the whole host \
                 and the slash after it: 'https://example.com/' + …",
            ));
        }
        let timeout: Duration = given.require(&options::TIMEOUT)?;
        if timeout.is_zero() {
            return Err(options::TIMEOUT.error("must be more than 0"));
        }
        let replies = ReplyMaker::from_options(given)?;
        let wants_replies = ["output", options::REPLY_EXPRESSION.name].iter().any(|name| given.given(name).is_some());
        Ok(Self {
            unanswered: UnansweredCalls::new(given.require(&options::CONFLICT_TIMEOUT)?),
            pace: given
                .get(&options::RATE_LIMIT)?
                .map(|rate| Pace::new(given.given("group").unwrap_or_default(), rate)),
            condition: given.get(&options::WHEN)?,
            statuses: Statuses::from_options(given)?,
            client: Client::new(given.get(&options::TLS_CA)?),
            replies: wants_replies.then_some(replies),
            max_response: given.require::<Size>(&options::MAX_RESPONSE)?.0,
            requests,
            hosts,
            timeout,
        })
    }

    pub async fn call(&self, message: &Message) -> Outcome {
        if message.is_tombstone() || !self.is_wanted(message)? {
            return Ok(Success { server: None, reply: Some(message.clone()) });
        }
        let mut request = self.requests.make(message)?;
        self.hosts.check(&request.url).map_err(Rejection::new)?;
        self.replies.iter().try_for_each(|replies| replies.check(message))?;
        if let Some(pace) = &self.pace {
            pace.wait().await;
        }
        let response = match timeout(self.timeout, self.follow(&mut request)).await {
            Ok(response) => response?,
            Err(_) => return Err(self.no_answer(&request, &format!("no answer within {:?} (--timeout)", self.timeout))),
        };
        let reply = self.replies.as_ref().map(|replies| self.reply(replies, message, response)).transpose();
        let reply = reply.map_err(|cause| reject(&request, &format!("the call succeeded, but {cause}")))?;
        Ok(Success { server: Some(request.url.origin()), reply: reply.flatten() })
    }

    fn is_wanted(&self, message: &Message) -> Result<bool, Rejection> {
        match self.condition.as_ref().map(|condition| condition.evaluate(message)).transpose()? {
            None | Some(Value::Bool(true)) => Ok(true),
            Some(Value::Bool(false)) => Ok(false),
            Some(other) => Err(Rejection::new(format!("--when gave {}, not true or false", other.type_name()))),
        }
    }

    fn reply(
        &self,
        replies: &ReplyMaker,
        message: &Message,
        response: Response<Vec<u8>>,
    ) -> Result<Option<Message>, String> {
        let (head, sent) = response.into_parts();
        let body = body::decode(&head.headers, sent, self.max_response)?;
        let reply = replies.make(message, Response::from_parts(head, body.into()));
        reply.map_err(|rejection| format!("no reply can be made of its response: {}", rejection.reason))
    }

    async fn follow(&self, request: &mut Request) -> Result<Response<Vec<u8>>, CallError> {
        for _ in 0..=MAX_REDIRECTS {
            let (head, incoming) = self.send(request).await?.into_parts();
            let verdict = self.statuses.verdict(head.status);
            if verdict
                .map_or(head.status.is_success() || head.status == StatusCode::NOT_MODIFIED, |it| it == Verdict::Ok)
            {
                let sent = body::read(&head.headers, incoming, self.max_response).await;
                let sent = sent.map_err(|error| self.no_answer(request, &error_chain(&error)))?;
                return Ok(Response::from_parts(head, sent));
            } else if head.status.is_redirection() && verdict.is_none() {
                let followed = self.redirect(request, head.status, &head.headers);
                followed.map_err(|why| reject(request, &format!("{}, not followed: {why}", head.status)))?;
            } else {
                let excerpt = body::excerpt(&head.headers, incoming, &request.secrets()).await;
                return Err(self.judge(request, head.status, &head.headers, &excerpt));
            }
        }
        Err(reject(request, &format!("more than {MAX_REDIRECTS} redirects")))
    }

    async fn send(&self, request: &Request) -> Result<Response<Incoming>, CallError> {
        let Request { method, url, headers, body, .. } = request;
        let mut outgoing = hyper::Request::new(Full::new(body.clone()));
        let uri = [url.scheme(), "://", &url[Position::BeforeHost..Position::AfterQuery]].concat();
        *outgoing.uri_mut() =
            uri.parse().map_err(|error| reject(request, &format!("the URL is not valid: {error}")))?;
        *outgoing.method_mut() = method.clone();
        *outgoing.headers_mut() = headers.clone();
        // Without this header a server may choose any coding. Those that compress anyway nearly always use gzip.
        outgoing.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        // hyper states no length for an empty body, and some servers answer such a request with 411.
        if body.is_empty() && [Method::POST, Method::PUT, Method::PATCH].contains(method) {
            outgoing.headers_mut().insert(CONTENT_LENGTH, HeaderValue::from_static("0"));
        }
        let response = self.client.send(outgoing).map_err(|reason| outage(request, &reason))?;
        response.await.map_err(|error| match error.is_connect() {
            true => outage(request, &error_chain(&error)),
            false => self.no_answer(request, &error_chain(&error)),
        })
    }

    /// The request was sent, so the service may still be working on it.
    fn no_answer(&self, request: &Request, what: &str) -> CallError {
        self.note_unanswered(request);
        outage(request, what)
    }

    fn note_unanswered(&self, request: &Request) {
        request.headers.get(IDEMPOTENCY_KEY).into_iter().for_each(|key| self.unanswered.add(key, Instant::now()));
    }

    fn judge(&self, request: &Request, status: StatusCode, headers: &HeaderMap, excerpt: &str) -> CallError {
        // A gateway that gave up waiting answers 5xx, while the service behind it goes on.
        if status.is_server_error() {
            self.note_unanswered(request);
        }
        // A service often repeats what it was sent. In double quotes, that is in the dead letter and not in the log.
        let answer =
            if excerpt.is_empty() { status.to_string() } else { format!("{status} {:?}", excerpt.replace('"', "'")) };
        let wait =
            |what: &str| CallError::Outage { reason: describe(request, what), retry_after: retry_after(headers) };
        let is_dead = self.statuses.verdict(status) == Some(Verdict::DeadLetter);
        match status.as_u16() {
            // The body is left out, as it may repeat the credentials.
            401 | 403 | 407 if is_dead => reject(request, &status.to_string()),
            401 | 403 | 407 => wait(&format!("{status}; fix the credentials or their rights")),
            _ if is_dead => reject(request, &answer),
            408 | 425 | 429 => wait(&answer),
            409 => self.conflict(request, headers, &answer),
            400..500 => reject(request, &answer),
            500 => CallError::ServerError { server: request.url.origin(), reason: describe(request, &answer) },
            _ => wait(&answer),
        }
    }

    fn conflict(&self, request: &Request, headers: &HeaderMap, answer: &str) -> CallError {
        let Some(key) = request.headers.get(IDEMPOTENCY_KEY) else { return reject(request, answer) };
        match self.unanswered.time_left(key, request.record.as_ref(), headers.contains_key(RETRY_AFTER), Instant::now())
        {
            Some(left) => CallError::Outage {
                reason: describe(
                    request,
                    &format!("{answer}; an earlier call may still be running (--conflict-timeout)"),
                ),
                retry_after: retry_after(headers).map(|wait| wait.min(left)),
            },
            None if self.unanswered.contains(key) => reject(
                request,
                &format!("{answer}; still so after --conflict-timeout, and an earlier call may have taken effect"),
            ),
            None => reject(request, answer),
        }
    }

    /// Leaves the request as it is unless the redirect may be followed.
    fn redirect(&self, request: &mut Request, status: StatusCode, headers: &HeaderMap) -> Result<(), String> {
        let location = headers.get(LOCATION).and_then(|value| str::from_utf8(value.as_bytes()).ok());
        let target = http_url(request.url.join(location.ok_or("it has no Location")?))?;
        self.hosts.check(&target)?;
        if request.url.scheme() == "https" && target.scheme() != "https" {
            return Err("it leads from https to http".to_owned());
        }
        match status.as_u16() {
            301 | 307 | 308 => {}
            302 if request.method.is_safe() => {}
            // The server has taken the request, and says where the result is.
            303 => {
                (request.method, request.body) = (Method::GET, Bytes::new());
                request.headers.remove(CONTENT_TYPE);
            }
            // Browsers go on with a GET. If that reached a login page, its 200 would hide that the record is lost.
            _ => return Err("it does not say whether the request took effect".to_owned()),
        }
        if target.origin() != request.url.origin() {
            // Any header that the definition adds may be a credential.
            let kept = [CONTENT_TYPE, USER_AGENT, IDEMPOTENCY_KEY].into_iter();
            request.headers =
                kept.filter_map(|name| request.headers.remove(&name).map(|value| (name, value))).collect();
        }
        request.url = target;
        Ok(())
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    let wait = text.parse().ok().map(Duration::from_secs).or_else(until_date);
    // With no wait at all, the runner's own backoff has to apply.
    wait.filter(|wait| !wait.is_zero()).map(|wait| wait.min(MAX_RETRY_AFTER))
}

fn describe(request: &Request, what: &str) -> String {
    format!("{} {}: {}", request.method, request.url.origin().ascii_serialization(), what.trim_end())
}

fn reject(request: &Request, what: &str) -> CallError {
    Rejection::new(describe(request, what)).into()
}

fn outage(request: &Request, what: &str) -> CallError {
    CallError::Outage { reason: describe(request, what), retry_after: None }
}
