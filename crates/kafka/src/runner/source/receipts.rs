//! From delivery reports to the one answer that a submission gets.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use leat_core::app::Fate;
use leat_core::{Rejection, RejectionKind, now_ms};
use leat_runtime::metrics::Tally;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, Message};
use tokio::sync::{Notify, mpsc, oneshot};

use crate::bindings::records::is_marked_unwritten;
use crate::connection;
use crate::fault;
use crate::runner::App;
use crate::topics::{Addressed, Topic};
use crate::writer::is_records_fault;

/// With so many records of a partition in flight, librdkafka sends it no more, and spins while any are queued.
const CLIENT_WINDOW: usize = 5;
/// A broker that answers sooner is kept busier by letting the client queue.
const PROMPT_MS: i64 = 5;
/// The most that one slow partition holds up the others.
const LONGEST_HOLD: Duration = Duration::from_millis(100);

/// In a rejection, for when it is not known which of a submission's records is at fault.
pub const NO_INDEX: usize = usize::MAX;

/// Each record of a submission holds its receipt until Kafka has answered. The last to let go sends the reply.
pub struct Receipt {
    pub tally: Tally,
    app: Arc<App>,
    began_ms: i64,
    reply: Option<oneshot::Sender<Fate>>,
    failure: OnceLock<Fate>,
    /// How many of its records have failed, and are surely not written.
    unwritten: AtomicUsize,
    /// The first that the broker has refused for what it is, with its topic. The others were purged along with a refusal.
    refusal: OnceLock<(String, Code)>,
    /// Where a submission goes of which nothing was written.
    tries_again: mpsc::UnboundedSender<Refused>,
    /// Whether each record has a batch of its own, so that a refusal is final.
    pub is_careful: bool,
    /// A receipt that is dropped before this is set, as when the app stops, must not count as accepted.
    sent: OnceLock<Vec<Addressed>>,
}

/// A submission of which no record was written, because the broker refused a batch.
pub struct Refused {
    pub records: Vec<Addressed>,
    pub tally: Tally,
    pub reply: oneshot::Sender<Fate>,
}

impl Receipt {
    pub(super) fn new(
        app: Arc<App>,
        reply: oneshot::Sender<Fate>,
        began_ms: i64,
        tries_again: mpsc::UnboundedSender<Refused>,
    ) -> Self {
        let (tally, failure, unwritten, refusal, is_careful, sent) = Default::default();
        Self { tally, app, began_ms, reply: Some(reply), failure, unwritten, refusal, tries_again, is_careful, sent }
    }

    pub fn fail(&self, fate: Fate) {
        let _ = self.failure.set(fate);
    }

    /// A record was not written, or may not have been, for a reason that is not its own.
    pub fn fail_in(&self, topic: &str, code: Code) {
        self.fail(Fate::Unknown(match code {
            Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed => {
                self.app.monitor.report_change();
                Topic::forbidden(topic, "Write").to_string()
            }
            _ => not_taken(topic, code),
        }));
    }

    pub fn all_sent(&self, records: Vec<Addressed>) {
        let _ = self.sent.set(records);
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let Some(reply) = self.reply.take() else { return };
        let (unwritten, refusal) = (*self.unwritten.get_mut(), self.refusal.take());
        let fate = match (self.failure.take(), self.sent.take(), refusal) {
            (Some(fate), ..) => fate,
            (_, None, _) => Fate::Unknown("the app is stopping".to_owned()),
            _ if unwritten == 0 => Fate::Accepted,
            // A rejection promises that nothing was written.
            (_, Some(sent), refusal) if unwritten < sent.len() => Fate::Unknown(format!(
                "{}, though it has taken other records of the request",
                refusal.map_or("Kafka has refused a batch".to_owned(), |(topic, code)| not_taken(&topic, code))
            )),
            (.., Some((topic, code))) if self.is_careful => {
                let is_too_large = matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge);
                let kind = if is_too_large { RejectionKind::TooLarge } else { RejectionKind::Invalid };
                Fate::Rejected { index: NO_INDEX, rejection: Rejection::of_kind(kind, not_taken(&topic, code)) }
            }
            (_, Some(records), _) => {
                let _ = self.tries_again.send(Refused { records, tally: std::mem::take(&mut self.tally), reply });
                return;
            }
        };
        if fate != Fate::Accepted {
            self.tally = Tally::default();
        }
        if matches!(fate, Fate::Rejected { .. }) {
            self.tally.rejected();
        }
        self.app.metrics.commit(&mut self.tally, now_ms());
        let _ = reply.send(fate);
    }
}

fn not_taken(topic: &str, code: Code) -> String {
    format!("Kafka does not take the record for {topic}: {code}")
}

/// What one producer's reports have shown.
pub struct Receipts {
    /// When Kafka last answered, or had nothing to answer.
    pub last_progress: AtomicI64,
    /// Whether its last answer took longer than [`PROMPT_MS`].
    is_slow: AtomicBool,
    /// When a batch last went to a broker that no longer led its partition.
    leader_lost: AtomicI64,
    unreported: AtomicUsize,
    window_opened: Notify,
    settled: mpsc::UnboundedSender<Arc<Receipt>>,
}

impl Receipts {
    pub fn new() -> Self {
        // Each reply that is sent from the client's thread costs a system call, so the runtime lets receipts go.
        let (settled, mut receipts) = mpsc::unbounded_channel();
        tokio::spawn(async move { while receipts.recv().await.is_some() {} });
        let (is_slow, leader_lost, unreported, window_opened) = Default::default();
        Self { last_progress: now_ms().into(), is_slow, leader_lost, unreported, window_opened, settled }
    }

    /// Submissions wait here and not in the client, and then go on as one batch.
    pub async fn until_window_opens(&self) {
        let opened = self.window_opened.notified();
        if self.is_slow.load(Ordering::Relaxed) && self.unreported.load(Ordering::SeqCst) >= CLIENT_WINDOW {
            let _ = tokio::time::timeout(LONGEST_HOLD, opened).await;
        }
    }

    pub fn expect(&self) {
        self.unreported.fetch_add(1, Ordering::SeqCst);
    }

    pub fn reported(&self) {
        if self.unreported.fetch_sub(1, Ordering::SeqCst) == CLIENT_WINDOW {
            self.window_opened.notify_waiters();
        }
    }
}

impl ClientContext for Receipts {
    /// A leader that loses its place answers NOT_LEADER_OR_FOLLOWER for a batch that it has already appended, and
    /// librdkafka 2.16 marks that batch as not persisted. The only sign of it is this line of `debug=topic`, which is
    /// logged before the batch is reported.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if facility == "BROKERUA" {
            // Each broker's thread logs for itself, and one that is held up must not set the time back.
            self.leader_lost.fetch_max(now_ms(), Ordering::Relaxed);
        }
        connection::log(facility, message);
    }

    fn error(&self, _: KafkaError, reason: &str) {
        connection::log("ERROR", reason);
    }
}

impl ProducerContext for Receipts {
    type DeliveryOpaque = Arc<Receipt>;

    fn delivery(&self, result: &DeliveryResult<'_>, receipt: Arc<Receipt>) {
        let now = now_ms();
        self.last_progress.store(now, Ordering::Relaxed);
        self.is_slow.store(now - receipt.began_ms > PROMPT_MS, Ordering::Relaxed);
        self.reported();
        fault::boundary("before-answer");
        if let Err((error, message)) = result {
            let (topic, code) = (message.topic(), error.rdkafka_error_code().unwrap_or(Code::Unknown));
            let is_refused = is_records_fault(code) || code == Code::InvalidDifferentRecord;
            let is_unwritten =
                is_marked_unwritten(message) && self.leader_lost.load(Ordering::Relaxed) < receipt.began_ms;
            if is_unwritten && (is_refused || code == Code::PurgeQueue) {
                receipt.unwritten.fetch_add(1, Ordering::Relaxed);
            } else {
                receipt.fail_in(topic, code);
            }
            if is_refused {
                receipt.refusal.get_or_init(|| (topic.to_owned(), code));
            }
        }
        let _ = self.settled.send(receipt);
    }
}
