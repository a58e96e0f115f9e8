use std::fmt;
use std::time::{Duration, Instant};

use leat_core::options::FromOption;

/// So many in so long, written `100/1m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    count: u32,
    period: Duration,
}

impl FromOption for Rate {
    fn from_option(text: &str) -> Result<Self, String> {
        let rate = text.split_once('/').and_then(|(count, period)| {
            let period =
                Duration::from_option(period).or_else(|_| Duration::from_option(&format!("1{}", period.trim())));
            Some(Self {
                count: u32::from_option(count).ok().filter(|count| *count > 0)?,
                period: period.ok().filter(|period| !period.is_zero())?,
            })
        });
        rate.ok_or_else(|| format!("{text:?} is not a rate such as 100/1s or 5000/1m"))
    }
}

impl Rate {
    /// It is rounded down, so that the whole count fits into a period.
    pub fn interval(self) -> Duration {
        self.period / self.count
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, humantime::format_duration(self.period))
    }
}

/// Allows a period's count at once, and then one at each even interval.
pub struct RateLimiter {
    pub rate: Rate,
    /// When all that was spent will have been earned back.
    full_at: Instant,
}

impl RateLimiter {
    pub fn new(rate: Rate) -> Self {
        Self { rate, full_at: Instant::now() }
    }

    /// For what has already happened, so it may overdraw the rate.
    pub fn spend(&mut self, count: u32, now: Instant) {
        self.full_at = self.full_at.max(now) + self.rate.interval() * count;
    }

    /// Spends one if the rate allows it. The error is how long that will take.
    pub fn try_spend(&mut self, now: Instant) -> Result<(), Duration> {
        match (self.full_at.max(now) + self.rate.interval()).saturating_duration_since(now + self.rate.period) {
            Duration::ZERO => {
                self.spend(1, now);
                Ok(())
            }
            wait => Err(wait),
        }
    }

    /// How many more the rate allows now.
    pub fn left(&self, now: Instant) -> usize {
        let spent = self.full_at.saturating_duration_since(now).div_duration_f64(self.rate.period);
        ((1.0 - spent) * f64::from(self.rate.count)).round() as usize
    }

    /// If the rate has been passed, the time at which it is whole again.
    pub fn overdrawn_until(&self, now: Instant) -> Option<Instant> {
        (self.full_at.saturating_duration_since(now) > self.rate.period).then_some(self.full_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_itself_is_allowed_and_one_more_is_not() {
        let mut limiter = RateLimiter::new(Rate::from_option("3/m").unwrap());
        let now = Instant::now();
        limiter.spend(1, now);
        assert_eq!(limiter.left(now), 2);
        limiter.spend(2, now);
        assert_eq!((limiter.left(now), limiter.overdrawn_until(now)), (0, None));
        limiter.spend(1, now);
        assert_eq!(limiter.overdrawn_until(now).map(|until| (until - now).as_secs_f64().round()), Some(80.0));
        assert_eq!(limiter.left(now + Duration::from_secs(81)), 3);
    }
}
