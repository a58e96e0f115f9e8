//! The `Idempotency-Key` of a call, and what a 409 means for a call that has one.
//!
//! A service answers 409 while an earlier call with the same key is still running (the IETF's draft "The
//! Idempotency-Key HTTP Header Field", Stripe and others). It also answers 409 for a record that it will never take,
//! and nothing standard in the response tells the two apart. Waiting out every 409 would slow a stream to a crawl, so
//! the app waits only where it knows of a call that may still be running, and only for `--conflict-timeout`.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hyper::header::{HeaderName, HeaderValue};
use leat_core::Position;
use openssl::sha::Sha1;
use uuid::{Builder, Uuid};

pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
/// How long an expired entry is kept. It outlasts the runner's backoff, or a 409 that has `Retry-After` would find its
/// entry gone, and start to wait again.
const KEPT_AFTER_EXPIRY: Duration = Duration::from_secs(60);

/// The same for each attempt at a record, and different for each app. Changing how it is made would repeat calls.
///
/// It is a UUID of version 5, since services limit a key's length, and some accept only UUIDs.
pub fn key(app: &str, record_id: &str) -> Uuid {
    let mut hasher = Sha1::new();
    for part in [Uuid::NAMESPACE_URL.as_bytes(), &b"leat:"[..], app.as_bytes(), b"/", record_id.as_bytes()] {
        hasher.update(part);
    }
    let digest = hasher.finish();
    Builder::from_sha1_bytes(std::array::from_fn(|index| digest[index])).into_uuid()
}

/// The calls that a service may still be working on, though the app has no answer coming.
pub struct UnansweredCalls {
    timeout: Duration,
    /// When the app got its partitions, and where they ended. Their former owner may have sent any record before that.
    assignment: Option<(Instant, Vec<Position>)>,
    since: Mutex<HashMap<HeaderValue, Instant>>,
}

impl UnansweredCalls {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, assignment: None, since: Mutex::default() }
    }

    pub fn partitions_assigned(&mut self, ends: Vec<Position>, now: Instant) {
        self.assignment = Some((now, ends));
    }

    pub fn add(&self, key: &HeaderValue, now: Instant) {
        self.since().insert(key.clone(), now);
    }

    /// How much longer a 409 for this key is worth waiting for.
    ///
    /// With `Retry-After`, the service says that it will end.
    pub fn time_left(
        &self,
        key: &HeaderValue,
        record: Option<&Position>,
        has_retry_after: bool,
        now: Instant,
    ) -> Option<Duration> {
        let mut since = self.since();
        if has_retry_after {
            since.entry(key.clone()).or_insert(now);
        }
        let latest = since.get(key).copied().max(record.and_then(|record| self.inherited_at(record)))?;
        self.timeout.checked_sub(now.saturating_duration_since(latest)).filter(|left| !left.is_zero())
    }

    /// Whether this process knows of an earlier call with the key whose outcome it never learnt.
    pub fn contains(&self, key: &HeaderValue) -> bool {
        self.since().contains_key(key)
    }

    pub fn forget_expired(&self, now: Instant) {
        let kept = self.timeout.saturating_add(KEPT_AFTER_EXPIRY);
        self.since().retain(|_, since| now.saturating_duration_since(*since) < kept);
    }

    fn inherited_at(&self, record: &Position) -> Option<Instant> {
        let (assigned_at, ends) = self.assignment.as_ref()?;
        let end = ends.iter().find(|end| end.topic == record.topic && end.partition == record.partition)?;
        (record.offset < end.offset).then_some(*assigned_at)
    }

    fn since(&self) -> MutexGuard<'_, HashMap<HeaderValue, Instant>> {
        self.since.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn the_key_is_the_uuid_that_the_docs_describe() {
        // Python's uuid.uuid5(uuid.NAMESPACE_URL, "leat:orders.billing/order-1").
        assert_eq!(key("orders.billing", "order-1").to_string(), "4fa943f2-405d-5feb-a938-31e6863a044e");
    }

    #[test]
    fn a_conflict_is_waited_for_only_while_an_earlier_call_may_be_running() {
        let (mut calls, start) = (UnansweredCalls::new(2 * MINUTE), Instant::now());
        let [timed_out, other] = ["a", "b"].map(HeaderValue::from_static);
        calls.add(&timed_out, start);
        assert_eq!(calls.time_left(&timed_out, None, false, start + MINUTE), Some(MINUTE));
        assert_eq!(calls.time_left(&timed_out, None, false, start + 2 * MINUTE), None);
        assert_eq!(calls.time_left(&other, None, false, start), None);

        let at = |offset| Position { topic: "t".into(), partition: 0, offset };
        calls.partitions_assigned(vec![at(5)], start + 10 * MINUTE);
        assert_eq!(calls.time_left(&other, Some(&at(4)), false, start + 11 * MINUTE), Some(MINUTE));
        assert_eq!(calls.time_left(&other, Some(&at(5)), false, start + 11 * MINUTE), None);
        assert_eq!(calls.time_left(&other, Some(&at(4)), false, start + 12 * MINUTE), None);
    }

    #[test]
    fn retry_after_starts_the_wait_once_and_old_calls_are_forgotten() {
        let (calls, start, key) = (UnansweredCalls::new(MINUTE), Instant::now(), HeaderValue::from_static("a"));
        let waits = (0..100).map(|seconds| start + Duration::from_secs(seconds)).filter(|&now| {
            calls.forget_expired(now);
            calls.time_left(&key, None, true, now).is_some()
        });
        assert_eq!(waits.count(), 60);
        calls.forget_expired(start + 2 * MINUTE);
        assert!(!calls.contains(&key));
    }
}
