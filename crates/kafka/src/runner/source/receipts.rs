//! From delivery reports to the one answer that a submission gets.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use leat_core::app::Fate;
use leat_core::{Rejection, RejectionKind, now_ms};
use leat_runtime::metrics::Tally;
use rdkafka::Message;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::producer::{DeliveryResult, ProducerContext};
use tokio::sync::{Notify, mpsc, oneshot};

use crate::connection::Quiet;
use crate::fault;
use crate::runner::App;
use crate::writer::is_records_fault;

/// With so many records of a partition in flight, librdkafka sends it no more, and spins while any are queued.
const CLIENT_WINDOW: usize = 5;
/// A broker that answers sooner is kept busier by letting the client queue.
const PROMPT_MS: i64 = 5;
/// The most that one slow partition holds up the others.
const LONGEST_HOLD: Duration = Duration::from_millis(100);

/// Each record of a submission holds its receipt until Kafka has answered. The last to let go sends the reply.
pub struct Receipt {
    pub tally: Tally,
    app: Arc<App>,
    began_ms: i64,
    reply: Option<oneshot::Sender<Fate>>,
    failure: OnceLock<Fate>,
    /// A receipt that is dropped before this, as when the app stops, must not count as accepted.
    is_sent: AtomicBool,
}

impl Receipt {
    pub(super) fn new(app: Arc<App>, reply: oneshot::Sender<Fate>, began_ms: i64) -> Self {
        let (tally, failure, is_sent) = Default::default();
        Self { tally, app, began_ms, reply: Some(reply), failure, is_sent }
    }

    pub fn fail(&self, fate: Fate) {
        let _ = self.failure.set(fate);
    }

    pub fn all_sent(&self) {
        self.is_sent.store(true, Ordering::Relaxed);
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let unfailed =
            || if *self.is_sent.get_mut() { Fate::Accepted } else { Fate::Unknown("the app is stopping".to_owned()) };
        let fate = self.failure.take().unwrap_or_else(unfailed);
        if fate != Fate::Accepted {
            self.tally = Tally::default();
        }
        if matches!(fate, Fate::Rejected { .. }) {
            self.tally.rejected();
        }
        self.app.metrics.commit(&mut self.tally, now_ms());
        self.reply.take().map(|reply| reply.send(fate));
    }
}

pub fn fate_of(topic: &str, code: Code) -> Fate {
    let reason = format!("Kafka does not take the record for {topic}: {code}");
    let kind = if code == Code::MessageSizeTooLarge { RejectionKind::TooLarge } else { RejectionKind::Invalid };
    if is_records_fault(code) {
        Fate::Rejected { index: 0, rejection: Rejection::of_kind(kind, reason) }
    } else {
        Fate::Unknown(reason)
    }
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
            receipt.fail(fate_of(message.topic(), error.rdkafka_error_code().unwrap_or(Code::Unknown)));
        }
        let _ = self.settled.send(receipt);
    }
}
