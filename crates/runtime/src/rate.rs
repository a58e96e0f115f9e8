use std::fmt;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use leat_core::options::FromOption;

/// So many in so long, written `100/1m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    count: usize,
    period: Duration,
}

impl FromOption for Rate {
    fn from_option(text: &str) -> Result<Self, String> {
        let rate = text.split_once('/').and_then(|(count, period)| {
            let period =
                Duration::from_option(period).or_else(|_| Duration::from_option(&format!("1{}", period.trim())));
            Some(Self {
                count: NonZeroUsize::from_option(count).ok()?.get(),
                period: period.ok().filter(|period| !period.is_zero())?,
            })
        });
        rate.ok_or_else(|| format!("{text:?} is not a rate such as 100/1m"))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.count, humantime::format_duration(self.period))
    }
}

/// What is left of a rate. It may be overdrawn, by what was under way when it ran out.
pub struct Allowance {
    pub rate: Rate,
    /// When all that was spent will have been earned back.
    full_at: Instant,
}

impl Allowance {
    pub fn new(rate: Rate) -> Self {
        Self { rate, full_at: Instant::now() }
    }

    pub fn spend(&mut self, count: usize, now: Instant) {
        self.full_at = self.full_at.max(now) + self.rate.period.mul_f64(count as f64 / self.rate.count as f64);
    }

    /// How many more the rate allows now.
    pub fn left(&self, now: Instant) -> usize {
        let spent = self.full_at.saturating_duration_since(now).div_duration_f64(self.rate.period);
        ((1.0 - spent) * self.rate.count as f64).round() as usize
    }

    /// If the rate has been passed, the time at which it is whole again.
    pub fn overdrawn_until(&self, now: Instant) -> Option<Instant> {
        (self.full_at.saturating_duration_since(now) > self.rate.period.mul_f64(1.0 + 1e-6)).then_some(self.full_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_itself_is_allowed_and_one_more_is_not() {
        let mut allowance = Allowance::new(Rate::from_option("3/m").unwrap());
        let now = Instant::now();
        allowance.spend(1, now);
        assert_eq!(allowance.left(now), 2);
        allowance.spend(2, now);
        assert_eq!((allowance.left(now), allowance.overdrawn_until(now)), (0, None));
        allowance.spend(1, now);
        assert_eq!(allowance.overdrawn_until(now).map(|until| (until - now).as_secs_f64().round()), Some(80.0));
        assert_eq!(allowance.left(now + Duration::from_secs(81)), 3);
    }
}
