//! Event time: when a record happened, and how far a task has come.

use std::ops::Range;
use std::time::Duration;

use leat_core::app::{CaughtUp, Context, State, View};
use leat_core::options::{Kind, OptionError, OptionSpec, Options};
use leat_core::{Message, Rejection, RejectionKind};
use leat_expr::{Expression, Value};

use crate::layout::{Space, load, save};
use crate::schedule::CLOSING;

/// As seconds these are the years 1985 to 2286. As milliseconds they are early 1970, and later than tests tend to use.
const LIKELY_SECONDS: Range<i64> = 500_000_000..10_000_000_000;

pub const MAX_AHEAD: OptionSpec = OptionSpec::new(
    "max-ahead",
    Kind::Duration,
    "A record whose time is further ahead of the wall clock is a dead letter, and closes no window.",
)
.default("1h");
pub const IDLE_CLOSE: OptionSpec = OptionSpec::new(
    "idle-close",
    Kind::Duration,
    "After this long with no record and no backlog, windows close by the wall clock.",
);
pub const LATE_TOPIC: OptionSpec = OptionSpec::new(
    "late-topic",
    Kind::Text,
    "Where late records go, as they were read. Otherwise they are dead letters.",
);

pub fn millis(options: &Options, spec: &OptionSpec) -> Result<Option<i64>, OptionError> {
    Ok(options.get::<Duration>(spec)?.map(|duration| duration.as_millis() as i64))
}

pub fn iso(millis: i64) -> String {
    jiff::Timestamp::from_millisecond(millis).map_or_else(|_| format!("{millis} ms"), |instant| instant.to_string())
}

/// Says when a record happened.
#[derive(Clone)]
pub struct EventTime {
    pub expression: Option<Expression>,
    /// `None` where time closes nothing.
    pub max_ahead: Option<i64>,
}

impl EventTime {
    /// A tombstone has no payload to read a time from. Its timestamp is of another clock, and could close every window.
    pub fn is_unknown(&self, message: &Message) -> bool {
        self.expression.is_some() && message.is_tombstone()
    }

    /// Makes the time the record's timestamp, and returns it.
    pub fn stamp(&self, message: &mut Message, now_ms: i64) -> Result<i64, Rejection> {
        let time = match self.expression.as_ref().filter(|_| !message.is_tombstone()) {
            Some(expression) => read_time(expression, expression.evaluate(message)?)?,
            None => message.record.timestamp.unwrap_or(now_ms),
        };
        if time < 0 {
            return Err(Rejection::new(format!("the record's time, {}, is before 1970", iso(time))));
        } else if self.max_ahead.is_some_and(|ahead| time > now_ms + ahead) {
            let reason = format!("the record's time, {}, is more than --max-ahead in the future", iso(time));
            return Err(Rejection::new(reason));
        }
        message.record.timestamp = Some(time);
        Ok(time)
    }
}

fn read_time(expression: &Expression, value: Value<'_>) -> Result<i64, Rejection> {
    let in_text = || value.to_text().trim().parse().ok().map(jiff::Timestamp::as_millisecond);
    match value.as_i64().or_else(|| value.to_text().trim().parse().ok()) {
        Some(number) if LIKELY_SECONDS.contains(&number) => Err(Rejection::new(format!(
            "`{expression}` gave \"{number}\", which as milliseconds is {:?}; if it is seconds, use #epochSeconds(…), \
             and if that time is meant, #epochMillis(…)",
            iso(number)
        ))),
        number => number.or_else(|| value.as_epoch_millis()).or_else(in_text).ok_or_else(|| {
            Rejection::new(format!(
                "`{expression}` gave {:?}, which is neither whole milliseconds nor a time with a zone, such as \
                 2025-06-01T12:00:00Z{}",
                leat_core::secret::excerpt(&value.to_text(), 60),
                if value.to_text().parse::<f64>().is_ok() { "; for seconds use #epochSeconds(…)" } else { "" }
            ))
        }),
    }
}

/// Moves a task's watermark: the greatest time seen, less the grace. What closes at or before it is closed.
///
/// That is stored, and not the time itself, so that a longer grace does not open a window again.
#[derive(Clone)]
pub struct Clock {
    pub grace: i64,
    idle_close: Option<i64>,
    /// By the wall clock. A task that has had no record counts from its first tick.
    quiet_since: Option<i64>,
}

impl Clock {
    pub fn new(options: &Options, grace: i64) -> Result<Self, OptionError> {
        Ok(Self { grace, idle_close: millis(options, &IDLE_CLOSE)?, quiet_since: None })
    }

    /// Notes a record, and returns the watermark by which it may be late.
    ///
    /// Behind a repartition topic the task's own watermark waits for the slowest input partition. A record that is
    /// far behind the others of its partition is late even so, or the outcome would depend on that wait.
    pub fn observe(&mut self, context: &mut Context<'_>, time: i64) -> Result<i64, Rejection> {
        self.quiet_since = Some(context.now_ms());
        match context.stateful().input_time {
            None => raise_watermark(context.state(), time - self.grace),
            Some(of_partition) => Ok(watermark(context.state()).max(of_partition.max(time) - self.grace)),
        }
    }

    /// How far windows may close during a tick. While idle, that is where a record from `--idle-close` ago would
    /// put the watermark, so a window that is still running stays open.
    pub fn reach(&mut self, context: &mut Context<'_>) -> Result<i64, Rejection> {
        let now = context.now_ms();
        let quiet_for = now - *self.quiet_since.get_or_insert(now);
        let is_caught_up = context.stateful().caught_up == CaughtUp::ALL;
        let idle = self.idle_close.filter(|idle| is_caught_up && quiet_for >= *idle);
        let input_time = context.stateful().input_time.unwrap_or(i64::MIN);
        let watermark = raise_watermark(context.state(), input_time.saturating_sub(self.grace))?;
        Ok(idle.map_or(i64::MIN, |idle| now - idle - self.grace).max(watermark))
    }

    /// The time at which the watermark reaches the first item of [`CLOSING`].
    pub fn next_closing(&self, state: &dyn View) -> Option<i64> {
        CLOSING.peek(state).map(|(due, _)| due + self.grace)
    }

    /// Marks the record in hand as late, and says why. `closes_at` is that of its first window.
    pub fn late(&self, context: &mut Context<'_>, time: i64, watermark: i64, closes_at: i64) -> Rejection {
        context.stateful().notes.is_late = true;
        // Without spaces, so that it can be pasted as an option.
        let grace = format!("{:#}", jiff::SignedDuration::from_millis(watermark + self.grace - closes_at + 1));
        let reason = format!(
            "the record is late: its time is {}, and windows have closed up to {}; --grace={} would have waited \
             for it",
            iso(time),
            iso(watermark),
            grace.replace(' ', "")
        );
        Rejection::of_kind(RejectionKind::Late { closes_at }, reason)
    }
}

pub fn watermark(state: &dyn View) -> i64 {
    load(state, &Space::Watermark.key()).unwrap_or(i64::MIN)
}

pub fn raise_watermark(state: &mut dyn State, time: i64) -> Result<i64, Rejection> {
    let before = watermark(state);
    if time > before {
        save(state, &Space::Watermark.key(), &time)?;
    }
    Ok(time.max(before))
}
