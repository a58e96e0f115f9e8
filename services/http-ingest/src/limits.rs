//! What bounds the app's memory and its rate.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::http::request::Parts;
use leat_core::options::{FromOption, OptionError, OptionSpec, Options, Size};
use leat_runtime::{Rate, RateLimiter};

use crate::options;
use crate::refusal::Refusal;

#[derive(Clone, Copy)]
pub struct Limits {
    pub max_body: usize,
    pub max_batch: usize,
    pub max_header_size: usize,
    pub max_connections: usize,
    pub ack_timeout: Duration,
    pub read_timeout: Duration,
    pub idle_timeout: Duration,
}

impl Limits {
    pub fn from_options(given: &Options) -> Result<Self, OptionError> {
        let time = |spec: &OptionSpec| match given.require(spec)? {
            Duration::ZERO => Err(spec.error("must be more than 0")),
            time => Ok(time),
        };
        let max_body = size(given, &options::MAX_BODY)?;
        Ok(Self {
            max_body,
            max_batch: size(given, &options::MAX_BATCH)?.max(max_body),
            max_header_size: size(given, &options::MAX_HEADER_SIZE)?,
            max_connections: given.require::<NonZeroUsize>(&options::MAX_CONNECTIONS)?.get(),
            ack_timeout: time(&options::ACK_TIMEOUT)?,
            read_timeout: time(&options::READ_TIMEOUT)?,
            idle_timeout: time(&options::IDLE_TIMEOUT)?,
        })
    }

    pub fn for_body(&self) -> SizeLimit {
        SizeLimit { what: "the body", bytes: self.max_body, option: options::MAX_BODY.name }
    }

    pub fn for_line(&self) -> SizeLimit {
        SizeLimit { what: "the record", ..self.for_body() }
    }

    pub fn for_batch(&self) -> SizeLimit {
        SizeLimit { what: "the batch", bytes: self.max_batch, option: options::MAX_BATCH.name }
    }

    pub fn check_head(&self, head: &Parts) -> Result<(), Refusal> {
        let url = head.uri.path_and_query().map_or(0, |url| url.as_str().len());
        let headers: usize = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
        if url + headers <= self.max_header_size {
            return Ok(());
        }
        let reason =
            format!("the URL and headers are over the limit of {} bytes (--max-header-size)", self.max_header_size);
        Err(Refusal::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, reason))
    }
}

fn size(given: &Options, spec: &OptionSpec) -> Result<usize, OptionError> {
    match given.require(spec)? {
        Size(bytes @ 1..=0x4000_0000) => Ok(bytes),
        _ => Err(spec.error("must be from 1 byte to 1GiB")),
    }
}

/// A limit that can name itself to the client who passes it.
#[derive(Clone, Copy)]
pub struct SizeLimit {
    what: &'static str,
    pub bytes: usize,
    option: &'static str,
}

impl SizeLimit {
    pub fn check(&self, size: usize) -> Result<(), Refusal> {
        if size <= self.bytes { Ok(()) } else { Err(Refusal::too_large(self.what, self.bytes, self.option)) }
    }
}

/// Counts the requests in progress and their bytes.
pub struct InFlight {
    max_requests: usize,
    max_bytes: usize,
    requests: AtomicUsize,
    bytes: AtomicUsize,
}

impl InFlight {
    pub fn from_options(given: &Options, limits: &Limits) -> Result<Self, OptionError> {
        Ok(Self {
            max_requests: given.require::<NonZeroUsize>(&options::MAX_IN_FLIGHT)?.get(),
            max_bytes: size(given, &options::MAX_IN_FLIGHT_BYTES)?.max(2 * limits.max_batch),
            requests: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
        })
    }

    pub fn admit(self: &Arc<Self>) -> Result<Share, Refusal> {
        let share = Share { of: Arc::clone(self), bytes: 0 };
        if self.requests.fetch_add(1, Relaxed) >= self.max_requests {
            return Err(busy(self.max_requests, "requests", &options::MAX_IN_FLIGHT));
        }
        Ok(share)
    }
}

/// One request's part of what is in flight, given back when it is dropped.
pub struct Share {
    of: Arc<InFlight>,
    bytes: usize,
}

impl Share {
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Refusal> {
        let InFlight { max_bytes, bytes: total, .. } = &*self.of;
        // Waiting would not help a request that cannot fit even alone.
        if bytes > *max_bytes {
            let what = "the batch, with the headers of each of its records,";
            return Err(Refusal::too_large(what, *max_bytes, options::MAX_IN_FLIGHT_BYTES.name));
        }
        let more = bytes.saturating_sub(self.bytes);
        self.bytes += more;
        if total.fetch_add(more, Relaxed) + more > *max_bytes {
            return Err(busy(*max_bytes, "bytes", &options::MAX_IN_FLIGHT_BYTES));
        }
        Ok(())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.of.requests.fetch_sub(1, Relaxed);
        self.of.bytes.fetch_sub(self.bytes, Relaxed);
    }
}

fn busy(limit: usize, unit: &str, option: &OptionSpec) -> Refusal {
    Refusal::unavailable(format!("too much is in flight: the limit is {limit} {unit} (--{})", option.name))
}

pub struct RateLimit(Mutex<RateLimiter>);

impl RateLimit {
    pub fn take(&self, now: Instant) -> Result<(), Refusal> {
        let mut limiter = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        limiter.try_spend(now).map_err(|wait| {
            let reason = format!("too many requests: the limit is {} (--rate-limit)", limiter.rate);
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, reason).retry_after(wait)
        })
    }
}

/// A number alone is so many a second.
impl FromOption for RateLimit {
    fn from_option(text: &str) -> Result<Self, String> {
        let rate =
            Rate::from_option(text).or_else(|error| Rate::from_option(&format!("{text}/1s")).map_err(|_| error))?;
        Ok(Self(Mutex::new(RateLimiter::new(rate))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_allows_its_count_at_once_and_no_more_than_its_rate_after() {
        let mut random = fastrand::Rng::with_seed(1);
        for spelling in ["50/1s", "50/s", "50"] {
            let limit = RateLimit::from_option(spelling).unwrap();
            let start = Instant::now();
            assert_eq!((0..80).filter(|_| limit.take(start).is_ok()).count(), 50);

            let (mut elapsed_ms, mut taken) = (0, 0);
            while elapsed_ms < 10_000 {
                elapsed_ms += random.u64(..10);
                taken += u64::from(limit.take(start + Duration::from_millis(elapsed_ms)).is_ok());
                assert_eq!(taken, elapsed_ms / 20);
            }
        }
    }
}
