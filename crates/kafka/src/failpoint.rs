//! Lets a test kill or freeze an app exactly between two steps of a commit, which no signal from outside can hit.
//!
//! `LEAT_TEST_FAULT=KILL:after-write:3` kills the process the third time that it reaches that point. `STOP` freezes it
//! there, and `PANIC` panics. `RETRY:before-decode:3` has a sink's third record meet an outage.
//!
//! It is in the shipped binaries, so that those are what the tests run. A process that has it set therefore says so when
//! it starts.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};

use leat_core::RecordError;
use rustix::process::{Signal, getpid, kill_process};

const VARIABLE: &str = "LEAT_TEST_FAULT";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Point {
    BeforeSend,
    BeforeAnswer,
    BeforeCommit,
    AfterCommit,
    BeforeApply,
    BeforeClaim,
    BeforeOverwrite,
    BeforeDecode,
    BeforeWrite,
    BeforeFlush,
    AfterWrite,
    AfterReplayCheck,
    BeforeSettle,
}

const POINTS: [(&str, Point); 13] = [
    ("before-send", Point::BeforeSend),
    ("before-answer", Point::BeforeAnswer),
    ("before-commit", Point::BeforeCommit),
    ("after-commit", Point::AfterCommit),
    ("before-apply", Point::BeforeApply),
    ("before-claim", Point::BeforeClaim),
    ("before-overwrite", Point::BeforeOverwrite),
    ("before-decode", Point::BeforeDecode),
    ("before-write", Point::BeforeWrite),
    ("before-flush", Point::BeforeFlush),
    ("after-write", Point::AfterWrite),
    ("after-replay-check", Point::AfterReplayCheck),
    ("before-settle", Point::BeforeSettle),
];

#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{VARIABLE}={0:?} is not ACTION:POINT:COUNT, with the action KILL, STOP, PANIC or (at before-decode) RETRY, a \
     count from 1, and one of the points {points}. It is only for Leat's own tests; unset it",
    points = POINTS.map(|(name, _)| name).join(", ")
)]
pub struct InvalidFailpoint(String);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Signal(Signal),
    Panic,
    Retry,
}

struct Failpoint {
    action: Action,
    point: Point,
    name: &'static str,
    passes_left: AtomicI64,
}

static FAILPOINT: LazyLock<Result<Option<Failpoint>, InvalidFailpoint>> = LazyLock::new(|| {
    let setting = std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().into_owned();
    (!setting.is_empty()).then(|| parse(&setting).ok_or(InvalidFailpoint(setting))).transpose()
});

fn parse(setting: &str) -> Option<Failpoint> {
    let [action, point, passes] = setting.split(':').collect::<Vec<_>>().try_into().ok()?;
    let (name, point) = POINTS.into_iter().find(|(name, _)| *name == point)?;
    let action = match action {
        "KILL" => Action::Signal(Signal::KILL),
        "STOP" => Action::Signal(Signal::STOP),
        "PANIC" => Action::Panic,
        "RETRY" if point == Point::BeforeDecode => Action::Retry,
        _ => return None,
    };
    let passes: i64 = passes.parse().ok().filter(|passes| *passes > 0)?;
    Some(Failpoint { action, point, name, passes_left: passes.into() })
}

/// Call it at the start of a process. Returns the warning to show, if a failpoint is set.
pub fn check() -> Result<Option<String>, InvalidFailpoint> {
    let warning = |Failpoint { name, .. }: &Failpoint| {
        format!("{VARIABLE} is set, so this process will fail on purpose at {name}; unset it outside Leat's own tests")
    };
    Ok(FAILPOINT.as_ref().map_err(Clone::clone)?.as_ref().map(warning))
}

pub(crate) fn reach(point: Point) {
    // Only `before-decode` can ask for a retry.
    let _ = try_to_pass(point);
}

pub(crate) fn try_to_pass(point: Point) -> Result<(), RecordError> {
    if let Ok(Some(failpoint)) = &*FAILPOINT
        && failpoint.point == point
        && failpoint.passes_left.fetch_sub(1, Ordering::Relaxed) == 1
    {
        tracing::warn!("{VARIABLE} strikes {}", failpoint.name);
        match failpoint.action {
            Action::Retry => return Err(RecordError::Retry(format!("{VARIABLE} asks for a retry"))),
            Action::Panic => panic!("{VARIABLE} asks for a panic"),
            Action::Signal(signal) => _ = kill_process(getpid(), signal),
        }
        // The signal may reach this thread a moment after the call returns.
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_action_and_point_with_a_count_are_taken() {
        assert!(
            parse("STOP:after-write:3")
                .is_some_and(|it| it.point == Point::AfterWrite && it.action == Action::Signal(Signal::STOP))
        );
        for wrong in [
            "1",
            "kill:after-write:3",
            "KILL:after-wrte:3",
            "KILL:after-write",
            "KILL:after-write:0",
            "RETRY:after-write:1",
        ] {
            assert!(parse(wrong).is_none(), "{wrong}");
        }
    }
}
