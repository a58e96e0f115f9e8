//! The `time` app: the local time as text, on a schedule.

mod options;
mod schedule;
#[cfg(test)]
mod tests;

use leat_sdk::{
    App, AppSpec, CancellationToken, DeliveryOutcome, Expression, FromOption, Message, OptionError, Options, Outlet,
    Record, Role, Source, async_trait, tracing,
};

use crate::schedule::Schedule;

pub static APPS: &[&AppSpec] = &[&SPEC];

pub static SPEC: AppSpec = AppSpec {
    prefixes: options::PREFIXES,
    options: options::ALL,
    ..AppSpec::new("time", Role::Source, "Emits the local time as text, each second or on a schedule.", build)
};

const MAX_RECORDS_PER_POLL: i64 = 10_000;

fn build(given: &Options) -> Result<App, OptionError> {
    let records_per_poll = match given.require(&options::MAX_MESSAGES)? {
        count @ 1..=MAX_RECORDS_PER_POLL => count as usize,
        _ => return Err(options::MAX_MESSAGES.error(format!("must be from 1 to {MAX_RECORDS_PER_POLL}"))),
    };
    Ok(App::source(Time {
        clock: given.require(&options::DATE_FORMAT)?,
        schedule: Schedule::from_options(given)?,
        records_per_poll,
    }))
}

struct Time {
    clock: Clock,
    schedule: Schedule,
    records_per_poll: usize,
}

#[async_trait]
impl Source for Time {
    async fn run(mut self: Box<Self>, outlet: Outlet, stop: CancellationToken) -> Result<(), String> {
        tracing::info!("emitting {}", self.schedule);
        while stop.run_until_cancelled(self.schedule.wait()).await.is_some() {
            let records = vec![Record::of(self.clock.read()?); self.records_per_poll];
            // Never sent again: that could double it, and the next poll has a newer time.
            match outlet.submit(records).await {
                DeliveryOutcome::Accepted => {}
                DeliveryOutcome::Rejected { rejection, .. } => {
                    tracing::warn!("a time was rejected: {}", rejection.reason)
                }
                DeliveryOutcome::Unknown(cause) => tracing::warn!("a time may not have been written: {cause}"),
            }
        }
        Ok(())
    }
}

/// The local time in a Java date pattern, which the expression language knows how to write.
struct Clock(Expression);

impl Clock {
    fn read(&self) -> Result<String, String> {
        self.0.evaluate(&Message::default()).map(|time| time.to_text().into_owned()).map_err(|error| error.to_string())
    }
}

impl FromOption for Clock {
    fn from_option(pattern: &str) -> Result<Self, String> {
        let formatter = format!("T(java.time.format.DateTimeFormatter).ofPattern('{}')", pattern.replace('\'', "''"));
        let expression = Expression::parse(&format!("T(java.time.ZonedDateTime).now().format({formatter})"));
        let clock = Self(expression.map_err(|fault| fault.message)?);
        clock.read().map(|_| clock)
    }
}
