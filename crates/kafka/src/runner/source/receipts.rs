//! From delivery reports to the one answer that a submission gets.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use leat_core::app::Fate;
use leat_core::{Rejection, RejectionKind, now_ms};
use leat_runtime::metrics::Tally;
use rdkafka::Message;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{DeliveryResult, ProducerContext};
use tokio::sync::{Notify, mpsc, oneshot};

use crate::bindings::records::is_surely_unwritten;
use crate::connection::Quiet;
use crate::fault;
use crate::runner::App;
use crate::topics::{Addressed, Topic};
use crate::unpack::Unpacker;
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
    /// Those that the broker has refused for what they are, and so has surely not written.
    refused: Mutex<Vec<(Addressed, Code)>>,
    /// Where a submission goes that is refused whole, unless this was its second try.
    second_try: Option<mpsc::UnboundedSender<Refused>>,
    /// How many records it has. A receipt that is dropped before this is set, as when the app stops, must not count as
    /// accepted.
    sent: OnceLock<usize>,
}

/// A submission of which the broker has refused every record.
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
        second_try: Option<mpsc::UnboundedSender<Refused>>,
    ) -> Self {
        let (tally, failure, refused, sent) = Default::default();
        Self { tally, app, began_ms, reply: Some(reply), failure, refused, second_try, sent }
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

    pub fn all_sent(&self, count: usize) {
        let _ = self.sent.set(count);
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let Some(reply) = self.reply.take() else { return };
        let refused = std::mem::take(self.refused.get_mut().unwrap_or_else(PoisonError::into_inner));
        let fate = match (self.failure.take(), self.sent.get(), refused.first(), &self.second_try) {
            (Some(fate), ..) => fate,
            (_, None, ..) => Fate::Unknown("the app is stopping".to_owned()),
            (_, _, None, _) => Fate::Accepted,
            // A rejection promises that nothing was written.
            (_, Some(&sent), Some((first, code)), _) if refused.len() < sent => Fate::Unknown(format!(
                "{}, though it has taken other records of the request",
                not_taken(&first.topic, *code)
            )),
            (.., Some(second_try)) => {
                let records = refused.into_iter().map(|(record, _)| record).collect();
                let _ = second_try.send(Refused { records, tally: std::mem::take(&mut self.tally), reply });
                return;
            }
            (_, _, Some((first, code)), None) => {
                let is_too_large = matches!(code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge);
                let kind = if is_too_large { RejectionKind::TooLarge } else { RejectionKind::Invalid };
                Fate::Rejected { index: NO_INDEX, rejection: Rejection::of_kind(kind, not_taken(&first.topic, *code)) }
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
    unreported: AtomicUsize,
    window_opened: Notify,
    settled: mpsc::UnboundedSender<Arc<Receipt>>,
}

impl Receipts {
    pub fn new() -> Self {
        // Each reply that is sent from the client's thread costs a system call, so the runtime lets receipts go.
        let (settled, mut receipts) = mpsc::unbounded_channel();
        tokio::spawn(async move { while receipts.recv().await.is_some() {} });
        let (is_slow, unreported, window_opened) = Default::default();
        Self { last_progress: now_ms().into(), is_slow, unreported, window_opened, settled }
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

impl ProducerContext for Quiet<Receipts> {
    type DeliveryOpaque = Arc<Receipt>;

    fn delivery(&self, result: &DeliveryResult<'_>, receipt: Arc<Receipt>) {
        let now = now_ms();
        self.last_progress.store(now, Ordering::Relaxed);
        self.is_slow.store(now - receipt.began_ms > PROMPT_MS, Ordering::Relaxed);
        self.reported();
        fault::boundary("before-answer");
        if let Err((error, message)) = result {
            let (topic, code) = (message.topic(), error.rdkafka_error_code().unwrap_or(Code::Unknown));
            if (is_records_fault(code) || code == Code::InvalidDifferentRecord) && is_surely_unwritten(message) {
                let (partition, record) = (Some(message.partition()), Unpacker::alone(message));
                let addressed = Addressed { topic: topic.into(), partition, record };
                receipt.refused.lock().unwrap_or_else(PoisonError::into_inner).push((addressed, code));
            } else {
                receipt.fail_in(topic, code);
            }
        }
        let _ = self.settled.send(receipt);
    }
}
