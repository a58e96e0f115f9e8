//! The `aggregate` app: its options, and the processors that they choose.

mod groups;
mod session;
mod sliding;
mod unwindowed;
mod window;
mod windowed;

use groups::Groups;
use leat_core::app::{App, AppSpec, Context, Processor, Role, Stateful};
use leat_core::options::{Kind, OptionError, OptionSpec, Options};
use leat_core::{Message, Rejection};
use leat_expr::{Aggregation, Expression};
use unwindowed::{ApplyChanges, RegroupRows, Unwindowed};
use window::Window;
use windowed::Windowed;

use crate::clock::{self, Clock, EventTime, IDLE_CLOSE, LATE_TOPIC, MAX_AHEAD};
use crate::common::{self, ADVERTISED_ADDRESS, INPUT_AS, STATE_DIR, STATE_MEMORY, STATE_TOKEN, clones_of};
use crate::keys::key_by;

const BY: OptionSpec = OptionSpec::new("by", Kind::Expression, "The group of a record. The default is its key.");
const EXPRESSION: OptionSpec = OptionSpec::new(
    "expression",
    Kind::Expression,
    "The result, over `#count()`, `#sum(x)`, `#avg`, `#min`, `#max`, `#first`, `#last` and `#reduce(initial, step)`.",
)
.default("#count()");
const WINDOW: OptionSpec =
    OptionSpec::new("window", Kind::Text, "`tumbling:1m`, `hopping:5m/1m`, `sliding:10s` or `session:30s`.");
const GRACE: OptionSpec =
    OptionSpec::new("grace", Kind::Duration, "How long after its end a window takes records. A window needs it.");
const EMIT: OptionSpec = OptionSpec::new(
    "emit",
    Kind::Choice(&["update", "final"]),
    "A result for every record, or one for each window when it closes.",
)
.default("update");
const TIMESTAMP_EXPRESSION: OptionSpec = OptionSpec::new(
    "timestamp-expression",
    Kind::Expression,
    "When a record happened, as milliseconds or an instant. The default is its timestamp.",
);
const RETENTION: OptionSpec =
    OptionSpec::new("retention", Kind::Duration, "How long a closed window can still be queried.").default("0s");

pub static AGGREGATE: AppSpec = AppSpec {
    options: &[
        BY,
        EXPRESSION,
        WINDOW,
        GRACE,
        EMIT,
        TIMESTAMP_EXPRESSION,
        IDLE_CLOSE,
        LATE_TOPIC,
        MAX_AHEAD,
        RETENTION,
        INPUT_AS,
        STATE_DIR,
        STATE_MEMORY,
        STATE_TOKEN,
        ADVERTISED_ADDRESS,
    ],
    also_writes: &[LATE_TOPIC.name],
    ..AppSpec::new("aggregate", Role::ProcessorOrSink, "Counts, sums or folds records by group and window.", build)
};

fn build(options: &Options) -> Result<App, OptionError> {
    let by = options.get::<Expression>(&BY)?;
    let aggregation = Aggregation::parse(&options.require::<String>(&EXPRESSION)?).map_err(|e| EXPRESSION.error(e))?;
    let (window, is_table) = (options.get::<Window>(&WINDOW)?, common::is_table(options)?);
    let is_final = options.require::<String>(&EMIT)? == "final";
    check(options, &aggregation, window, is_table, is_final)?;

    let max_ahead = window.and(clock::millis(options, &MAX_AHEAD)?);
    let time = EventTime { expression: options.get(&TIMESTAMP_EXPRESSION)?, max_ahead };
    let meaning = [
        is_table.then(|| "--input-as=table".to_owned()),
        by.as_ref().map(|by| format!("--by={}", by.canonical())),
        window.map(|window| format!("--window={window}")),
        window.and(time.expression.as_ref()).map(|time| format!("--timestamp-expression={}", time.canonical())),
        Some(format!("of {}", aggregation.calls())),
    ];
    let fingerprint = meaning.into_iter().flatten().fold("aggregate".to_owned(), |all, part| all + " " + &part);

    let groups = Groups::new(aggregation.clone(), options.given("group").unwrap_or_default());
    // Time is read before the repartition topic, whose broker would refuse a timestamp that is far ahead.
    let own_time = EventTime { expression: time.expression.clone().filter(|_| by.is_none()), max_ahead };
    let processor = match window {
        Some(window) => {
            let grace = clock::millis(options, &GRACE)?;
            let grace = grace.ok_or_else(|| GRACE.error("a window needs one; --grace=0s waits for no late record"))?;
            let (clock, retention) = (Clock::new(options, grace)?, clock::millis(options, &RETENTION)?.unwrap_or(0));
            clones_of(Windowed { groups, window, time: own_time, clock, is_final, retention })
        }
        None if is_table && by.is_some() => clones_of(ApplyChanges { groups }),
        None => clones_of(Unwindowed { groups, time: own_time, is_table }),
    };
    Ok(App::Stateful(Box::new(Stateful {
        rekey_has_state: is_table,
        rekey: by.map(|by| {
            if is_table { clones_of(RegroupRows { by, aggregation, time }) } else { clones_of(Regroup { by, time }) }
        }),
        queries: common::queries(options, groups::answer, window.is_some())?,
        ..common::declare(options, processor, fingerprint)?
    })))
}

fn check(
    options: &Options,
    aggregation: &Aggregation,
    window: Option<Window>,
    is_table: bool,
    is_final: bool,
) -> Result<(), OptionError> {
    match (window, aggregation.unmergeable_call(), aggregation.irreversible_call()) {
        (Some(_), ..) if is_table => Err(WINDOW.error("a table has no windows; leave out --input-as=table")),
        (Some(Window::Session { .. }), Some(call), _) => Err(EXPRESSION.error(format!(
            "sessions merge, so {call} needs a third argument that combines #acc and #other, as in \
             #reduce(0, #acc + payload.n, #acc + #other)"
        ))),
        (Some(_), ..) => Ok(()),
        (None, _, Some(call)) if is_table && options.given(BY.name).is_some() => Err(EXPRESSION.error(format!(
            "a row that changes is taken out of its group, which {call} cannot do; use #count, #sum or #avg"
        ))),
        (None, ..) if is_final => Err(EMIT.error("only a window has a final result; add --window")),
        (None, ..) => {
            common::refuse(options, &[GRACE, IDLE_CLOSE, LATE_TOPIC, MAX_AHEAD, RETENTION], "it needs --window")
        }
    }
}

/// Gives each record of a stream its group as key.
#[derive(Clone)]
struct Regroup {
    by: Expression,
    time: EventTime,
}

impl Processor for Regroup {
    fn process(&mut self, mut message: Message, context: &mut Context<'_>) -> Result<(), Rejection> {
        if self.time.is_unknown(&message) {
            return Ok(());
        }
        self.time.stamp(&mut message, context.now_ms())?;
        message.record.key = key_by(&self.by, &message)?;
        match message.record.key {
            Some(_) => context.emit(message),
            None if message.is_tombstone() => {}
            None => return Err(Rejection::new(format!("the record has no group, as `{}` is null", self.by))),
        }
        Ok(())
    }
}
