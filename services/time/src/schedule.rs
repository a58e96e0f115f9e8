//! When the next poll is due.

use std::fmt;
use std::time::Duration;

use croner::Cron;
use croner::parser::CronParser;
use humantime::format_duration;
use jiff::{SignedDuration, Timestamp, Zoned};
use leat_sdk::tokio::time::{Instant, sleep, sleep_until};
use leat_sdk::{FromOption, OptionError, OptionSpec, Options};

use crate::options::{
    CRON, FIXED_DELAY, FIXED_RATE, INITIAL_DELAY, POLLER_FIXED_DELAY, POLLER_INITIAL_DELAY, TIME_UNIT,
};

pub struct Schedule {
    rhythm: Rhythm,
    initial_delay: Duration,
    /// When the last poll was due.
    last: Option<Instant>,
}

enum Rhythm {
    Delay(Duration),
    Rate(Duration),
    Cron(Box<Calendar>),
}

impl Schedule {
    pub fn from_options(given: &Options) -> Result<Self, OptionError> {
        at_most_one(given, &[FIXED_DELAY, POLLER_FIXED_DELAY, FIXED_RATE, CRON])?;
        at_most_one(given, &[INITIAL_DELAY, POLLER_INITIAL_DELAY])?;
        let unit = given.get::<String>(&TIME_UNIT)?;
        let time = |spec: &OptionSpec, usual_unit: &str| {
            let time = given.given(spec.name).map(|text| duration(text, unit.as_deref().unwrap_or(usual_unit)));
            time.transpose().map_err(|message| spec.error(message))
        };
        let period = |spec: &OptionSpec, usual_unit: &str| match time(spec, usual_unit)? {
            Some(period) if period < Duration::from_millis(1) => Err(spec.error("must be at least 1ms")),
            period => Ok(period),
        };
        let delay = period(&FIXED_DELAY, "s")?.or(period(&POLLER_FIXED_DELAY, "ms")?);
        let (rhythm, usual_unit) = match (given.get(&CRON)?, period(&FIXED_RATE, "ms")?) {
            (Some(calendar), _) => (Rhythm::Cron(Box::new(calendar)), "s"),
            (_, Some(rate)) => (Rhythm::Rate(rate), "ms"),
            _ => (Rhythm::Delay(delay.unwrap_or(Duration::from_secs(1))), "s"),
        };
        let initial_delay = time(&INITIAL_DELAY, usual_unit)?.or(time(&POLLER_INITIAL_DELAY, "ms")?);
        Ok(Self { rhythm, initial_delay: initial_delay.unwrap_or_default(), last: None })
    }

    pub async fn wait(&mut self) {
        let now = Instant::now();
        let due = match (self.last, &self.rhythm) {
            (None, _) => now + self.initial_delay,
            (Some(_), Rhythm::Delay(delay)) => now + *delay,
            // After an outage, a burst of polls would only repeat one time.
            (Some(last), Rhythm::Rate(rate)) => now.max(last + *rate),
            (Some(_), Rhythm::Cron(_)) => now,
        };
        self.last = Some(due);
        sleep_until(due).await;
        if let Rhythm::Cron(calendar) = &self.rhythm {
            calendar.wait().await;
        }
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.rhythm {
            Rhythm::Delay(delay) => write!(f, "with pauses of {}", format_duration(*delay)),
            Rhythm::Rate(rate) => write!(f, "every {}", format_duration(*rate)),
            Rhythm::Cron(calendar) => write!(f, "at the local times {}", calendar.0),
        }
    }
}

fn at_most_one(given: &Options, specs: &[OptionSpec]) -> Result<(), OptionError> {
    let mut present = specs.iter().filter(|spec| given.given(spec.name).is_some());
    match (present.next(), present.next()) {
        (Some(one), Some(other)) => Err(other.error(format!("cannot stand beside --{}; give one of them", one.name))),
        _ => Ok(()),
    }
}

/// A bare number of `unit`, a duration with its own unit, or ISO 8601 as Spring also takes it.
fn duration(text: &str, unit: &str) -> Result<Duration, String> {
    let text = text.trim();
    let symbol = |unit| match unit {
        "nanoseconds" => "ns",
        "microseconds" => "us",
        "milliseconds" => "ms",
        other => other,
    };
    if text.parse::<u64>().is_ok() {
        Duration::from_option(&format!("{text}{}", symbol(unit)))
    } else if let Some(iso) = text.parse::<SignedDuration>().ok().and_then(|iso| Duration::try_from(iso).ok()) {
        Duration::from_option(&format_duration(iso).to_string())
    } else {
        Duration::from_option(text)
    }
}

/// A cron expression, read as Spring reads it.
pub struct Calendar(Cron);

impl Calendar {
    pub fn next_after(&self, time: &Zoned) -> Option<Zoned> {
        self.0.find_next_occurrence(time, false).ok()
    }

    async fn wait(&self) {
        // Timers do not follow the wall clock when it is set, or while the machine is suspended.
        const LONGEST_SLEEP: Duration = Duration::from_secs(10);
        let Some(due) = self.next_after(&Zoned::now()) else { return std::future::pending().await };
        while let Ok(rest) = Duration::try_from(Timestamp::now().duration_until(due.timestamp())) {
            sleep(rest.min(LONGEST_SLEEP)).await;
        }
    }
}

impl FromOption for Calendar {
    fn from_option(text: &str) -> Result<Self, String> {
        let parser = CronParser::builder().dom_and_dow(true).sloppy_ranges(true).build();
        let calendar = parser.parse(text).map(Self).map_err(|error| {
            format!("{text:?} is not a cron expression such as '0 */5 * * * *' (quote it in a definition): {error}")
        })?;
        calendar.next_after(&Zoned::now()).map(|_| calendar).ok_or_else(|| format!("{text:?} matches no future time"))
    }
}
